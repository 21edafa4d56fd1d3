//! What a transaction sees: versions of nodes, and the nodes that paths lead to.

use ytferry_model::ypath::{Path, Root, Step};
use ytferry_model::{BStr, ByteSlice};

use super::node::{Change, Children, State, Version};
use super::{Content, Data, Master};
use crate::error::{Error, Result, bail, error};
use crate::guid::Guid;

const MAX_LINK_HOPS: usize = 64;

/// Whether a link at the very end of a path stands for its target. Links before the end always do.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Follow {
    LastLink,
    InnerLinks,
}

/// The deepest node on a path, and the steps that are left.
pub(crate) struct Resolved {
    pub id: Guid,
    pub rest: Vec<Step>,
}

impl Master {
    /// The version that `transaction` starts from, and the changes over it, innermost first.
    fn layers(&self, id: Guid, transaction: Option<Guid>) -> (&Version, Vec<&Change>) {
        let node = self.node(id);
        let mut changes = Vec::new();
        for transaction in self.ancestry(transaction) {
            if let Some(snapshot) = node.snapshots.get(&transaction) {
                return (snapshot, changes);
            }
            changes.extend(node.changes.get(&transaction));
        }
        (&node.trunk, changes)
    }

    pub fn state(&self, id: Guid, transaction: Option<Guid>) -> State {
        let (base, changes) = self.layers(id, transaction);
        let mut state = base.state.clone();
        changes.iter().rev().for_each(|change| change.apply_to(&mut state));
        state
    }

    pub fn children(&self, id: Guid, transaction: Option<Guid>) -> Children {
        let (base, changes) = self.layers(id, transaction);
        let mut children = base.children.clone();
        changes.iter().rev().for_each(|change| change.apply_to_children(&mut children));
        children
    }

    pub fn child(&self, id: Guid, key: &[u8], transaction: Option<Guid>) -> Option<Guid> {
        let (base, changes) = self.layers(id, transaction);
        let changed = changes.iter().find_map(|change| change.children.get(key.as_bstr()).copied());
        changed.unwrap_or_else(|| base.children.get(key.as_bstr()).copied())
    }

    pub fn child_count(&self, id: Guid, transaction: Option<Guid>) -> usize {
        let (base, changes) = self.layers(id, transaction);
        base.children.len().saturating_add_signed(changes.iter().map(|change| change.added_children).sum())
    }

    /// `id` and everything below it, parents first.
    pub fn subtree(&self, id: Guid, transaction: Option<Guid>) -> Vec<Guid> {
        let mut nodes = vec![id];
        let mut next = 0;
        while let Some(&id) = nodes.get(next) {
            nodes.extend(self.children(id, transaction).into_values());
            next += 1;
        }
        nodes
    }

    /// `id` and its ancestors, as far as they still exist.
    pub fn lineage(&self, id: Guid) -> impl Iterator<Item = Guid> {
        let parent = |id: &Guid| self.node(*id).parent.filter(|parent| self.nodes.contains_key(parent));
        std::iter::successors(Some(id).filter(|id| self.nodes.contains_key(id)), parent)
    }

    /// Whether the node is in the tree, or in a snapshot, that `transaction` sees.
    pub(super) fn is_visible(&self, id: Guid, transaction: Option<Guid>) -> bool {
        for id in self.lineage(id) {
            let node = self.node(id);
            if id == self.root || self.ancestry(transaction).any(|holder| node.snapshots.contains_key(&holder)) {
                return true;
            }
            let parent = node.parent.filter(|parent| self.nodes.contains_key(parent));
            if parent.and_then(|parent| self.child(parent, &node.key, transaction)) != Some(id) {
                break;
            }
        }
        false
    }

    pub fn path_of(&self, id: Guid) -> Path {
        let mut lineage: Vec<_> = self.lineage(id).collect();
        match lineage.pop() {
            Some(top) if top == self.root => {
                lineage.iter().rfold(Path::root(), |path, &id| path.child(&self.node(id).key))
            }
            _ => Path::object(&id.to_string()),
        }
    }

    pub fn resolve(&self, path: &Path, transaction: Option<Guid>, follow: Follow) -> Result<Resolved> {
        let (mut root, mut steps) = path.steps()?;
        for _ in 0..MAX_LINK_HOPS {
            let mut id = match &root {
                Root::Cypress => self.root,
                Root::Object(id) => Some(id.parse()?)
                    .filter(|&id| self.is_visible(id, transaction))
                    .ok_or_else(|| error!(RESOLVE, "No such object {id}"))?,
            };
            let mut rest = steps.as_slice();
            let target = loop {
                if let [Step::NoFollow, after @ ..] = rest {
                    rest = after;
                } else if let Content::Link(target) = &*self.node(id).trunk.state.content
                    && (follow == Follow::LastLink || !rest.is_empty())
                {
                    break target;
                }
                match rest {
                    [Step::Child(key), after @ ..] if let Some(child) = self.child(id, key, transaction) => {
                        (id, rest) = (child, after);
                    }
                    _ => return Ok(Resolved { id, rest: rest.to_vec() }),
                }
            };
            let (target_root, target_steps) = target.steps()?;
            (root, steps) = (target_root, [&target_steps, rest].concat());
        }
        bail!(RESOLVE, "Path {path} exceeds resolve depth limit")
    }

    /// The node that `path` names, through any links.
    pub fn resolve_node(&self, path: &Path, transaction: Option<Guid>) -> Result<Guid> {
        let Resolved { id, rest } = self.resolve(path, transaction, Follow::LastLink)?;
        match rest.first() {
            None => Ok(id),
            Some(Step::Child(key)) => Err(self.no_child(id, key.as_bstr())),
            Some(_) => bail!("Path {path} does not name a node"),
        }
    }

    pub fn no_child(&self, id: Guid, key: &BStr) -> Error {
        match self.node(id).kind.has_children() {
            true => error!(RESOLVE, "Node {} has no child with key {key:?}", self.path_of(id)),
            false => error!(RESOLVE, "Node {} cannot have children", self.path_of(id)),
        }
    }

    /// A node in the committed tree, by its names from the root.
    pub fn find(&self, names: &[&str]) -> Option<Guid> {
        names.iter().try_fold(self.root, |id, name| self.child(id, name.as_bytes(), None))
    }

    /// The content of a table or a file.
    pub fn data(&self, id: Guid, transaction: Option<Guid>) -> Result<Data> {
        let state = self.state(id, transaction);
        match &*state.content {
            // Rows that are readable before their flush are not held still by a snapshot.
            Content::Data(data)
                if data
                    .tablets
                    .as_ref()
                    .is_some_and(|it| it.settings.enable_dynamic_store_read && it.expect_serving(true).is_ok())
                    && self.ancestry(transaction).any(|holder| self.node(id).snapshots.contains_key(&holder))
                    && let Some((live, _)) = self.dynamic_table(id).filter(|(live, _)| live.schema == data.schema) =>
            {
                Ok(live.clone())
            }
            Content::Data(data) => Ok(data.clone()),
            _ => bail!(
                "Invalid type of {}: expected a table or a file, found {}",
                self.path_of(id),
                self.node(id).kind.name()
            ),
        }
    }
}
