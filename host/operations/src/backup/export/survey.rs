//! What the source holds. It is kept whole, so a node has only its name and its state, and its path is derived.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use futures::{StreamExt, stream};
use tokio::sync::Semaphore;
use ytferry_archive::names;
use ytferry_connectors::cypress::{NodeInfo, NodeKind, child_count, children};
use ytferry_engine::{Error, Result};
use ytferry_model::BString;
use ytferry_model::ypath::Path;
use ytferry_model::yson::{Map, Node};

use super::Export;
use crate::backup::reader::{below, joined};

const LISTED: &[&str] = &["id", "content_revision", "attribute_revision", "dynamic", "count"];
const DIRECTORIES_AT_ONCE: usize = 32;
/// A node takes ten times the memory in a reply that it takes here, so large directories are listed one at a time.
const CHILDREN_AT_ONCE: u32 = 10_000;

/// Which input, and the node's key below it.
pub type Place = (usize, String);

#[derive(Debug, Clone, PartialEq)]
pub struct State {
    pub kind: NodeKind,
    pub id: String,
    /// 0 for a directory, whose children speak for themselves.
    pub content_revision: u64,
    pub attribute_revision: Option<u64>,
    pub dynamic: bool,
}

impl State {
    pub fn new(kind: NodeKind, attributes: &Map) -> Self {
        let number = |key| attributes.get(key).and_then(Node::as_u64);
        Self {
            id: attributes.get("id").and_then(Node::as_str).unwrap_or_default().to_owned(),
            content_revision: number("content_revision").filter(|_| kind != NodeKind::Directory).unwrap_or(0),
            attribute_revision: number("attribute_revision"),
            dynamic: attributes.get("dynamic").and_then(Node::as_bool) == Some(true),
            kind,
        }
    }
}

/// A node with all that says where it is.
pub struct Found {
    pub place: Place,
    pub path: Path,
    /// Below the input.
    pub names: Vec<BString>,
    /// An error for an input that is missing, or a directory that cannot be listed.
    pub state: Result<State>,
}

pub struct Listed {
    parent: Option<usize>,
    name: BString,
    /// In the order of their names.
    children: Range<usize>,
    /// As its parent's listing counted them.
    expected_children: u32,
    /// `None` for a node among the failures.
    pub state: Option<State>,
    /// Whether the archive holds this state already.
    pub is_current: bool,
}

#[derive(Default)]
pub struct Survey {
    inputs: Vec<Path>,
    /// The inputs, and then level after level.
    pub nodes: Vec<Listed>,
    failures: HashMap<usize, Error>,
    excluded: HashSet<(usize, BString)>,
}

impl Survey {
    pub async fn take(export: &Export) -> Result<Self> {
        let mut survey = Self { inputs: export.spec.inputs().cloned().collect(), ..Self::default() };
        for path in export.spec.inputs() {
            match NodeInfo::require(&export.client, path).await {
                Ok(node) => survey.push(None, BString::default(), Some(State::new(node.kind, &node.attributes)), 0),
                // With nothing else to export, the archive is not even opened for writing.
                Err(error) if survey.inputs.len() == 1 => return Err(error),
                Err(error) => {
                    survey.failures.insert(survey.nodes.len(), error);
                    survey.push(None, BString::default(), None, 0);
                }
            }
        }
        let mut level = 0..survey.nodes.len();
        while !level.is_empty() {
            let address = |index: usize| {
                let directory = survey.nodes[index].state.as_ref().filter(|state| state.kind == NodeKind::Directory);
                Some((index, Path::object(&directory?.id), survey.nodes[index].expected_children))
            };
            let directories: Vec<_> = level.clone().filter_map(address).collect();
            let room = &Semaphore::new(CHILDREN_AT_ONCE as usize);
            let list = |(index, path, expected)| async move {
                let share = room.acquire_many(CHILDREN_AT_ONCE.min(expected)).await;
                (index, children(&export.client, &path, LISTED).await, share)
            };
            let mut listings = stream::iter(directories).map(list).buffered(DIRECTORIES_AT_ONCE);
            while let Some((index, listing, _share)) = listings.next().await {
                match listing {
                    Ok(listing) => survey.add_children(export, index, listing),
                    Err(error) => {
                        survey.nodes[index].state = None;
                        survey.failures.insert(index, error);
                    }
                }
            }
            level = level.end..survey.nodes.len();
        }
        Ok(survey)
    }

    fn push(&mut self, parent: Option<usize>, name: BString, state: Option<State>, expected_children: u32) {
        self.nodes.push(Listed { parent, name, children: 0..0, expected_children, state, is_current: false });
    }

    fn add_children(&mut self, export: &Export, parent: usize, listing: Vec<(BString, NodeKind, Map)>) {
        let (Found { path, names, .. }, start) = (self.found(parent), self.nodes.len());
        for (name, kind, attributes) in listing {
            let relative = joined(&[&names[..], std::slice::from_ref(&name)].concat());
            if export.spec.exclude.matches(&relative, path.child(&name).as_str()) {
                self.excluded.insert((parent, name));
            } else {
                self.push(Some(parent), name, Some(State::new(kind, &attributes)), child_count(&attributes) as u32);
            }
        }
        self.nodes[parent].children = start..self.nodes.len();
    }

    pub fn found(&self, index: usize) -> Found {
        let (mut input, mut names) = (index, Vec::new());
        while let Some(parent) = self.nodes[input].parent {
            names.insert(0, self.nodes[input].name.clone());
            input = parent;
        }
        let state = self.nodes[index].state.clone().ok_or_else(|| self.failures[&index].clone());
        Found { place: (input, names::encode_path(&names)), path: below(&self.inputs[input], &names), names, state }
    }

    fn child(&self, parent: usize, name: &BString) -> Option<usize> {
        let children = self.nodes[parent].children.clone();
        Some(children.start + self.nodes[children].binary_search_by(|child| child.name.cmp(name)).ok()?)
    }

    /// The node at `place`, or else the nearest one above it, with the name that it lacks.
    fn descend(&self, (input, key): &Place) -> Result<usize, (usize, BString)> {
        key.split_terminator('/').try_fold(*input, |parent, step| {
            let name = names::decode(step).unwrap_or_default();
            self.child(parent, &name).ok_or((parent, name))
        })
    }

    pub fn find(&mut self, place: &Place) -> Option<&mut Listed> {
        let index = self.descend(place).ok()?;
        Some(&mut self.nodes[index])
    }

    /// Nothing is known of what lies below a node that is excluded or could not be listed.
    pub fn lacks(&self, place: &Place) -> bool {
        self.descend(place).is_err_and(|end| self.nodes[end.0].state.is_some() && !self.excluded.contains(&end))
    }

    /// Takes over what is known of the nodes that are as they were `earlier`, and gives the paths of the others.
    ///
    /// A dynamic table is not read from the tree's snapshot, so its changes do not count.
    pub fn follow(&mut self, earlier: &Self) -> Vec<Path> {
        let (mut twins, mut moved) = (Vec::<Option<usize>>::with_capacity(self.nodes.len()), Vec::new());
        let mut is_gone = vec![true; earlier.nodes.len()];
        let fixed = |node: &Listed| node.state.clone().filter(|state| !state.dynamic);
        for index in 0..self.nodes.len() {
            let node = &self.nodes[index];
            let twin = node.parent.map_or(Some(index), |parent| earlier.child(twins[parent]?, &node.name));
            match twin.map(|twin| &earlier.nodes[twin]) {
                Some(before) if fixed(before) == fixed(node) => self.nodes[index].is_current = before.is_current,
                _ => moved.push(self.found(index).path),
            }
            twin.into_iter().for_each(|twin| is_gone[twin] = false);
            twins.push(twin);
        }
        moved.extend((0..is_gone.len()).filter(|index| is_gone[*index]).map(|index| earlier.found(index).path));
        moved
    }
}
