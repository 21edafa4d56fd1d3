//! A new cluster's tree, and the objects under `//sys`: users, groups, accounts, media, bundles and pools.

use std::collections::HashMap;

use ytferry_model::yson::{self, Map, Node};
use ytferry_model::{ByteSlice, map};

use super::node::State;
use super::security::Access;
use super::{Actor, Content, CypressNode, Master, NodeType, Permission, ROOT_USER};
use crate::error::{Error, Result, bail, error};
use crate::fields::Fields;
use crate::guid::Guid;

const USABLE: &str = "{acl=[{action=allow;subjects=[users];permissions=[use]}]}";

/// Each node's path, type and attributes, parents first.
const TREE: &[(&str, NodeType, &str)] = &[
    ("sys", NodeType::MapNode, "{}"),
    ("sys/accounts", NodeType::MapNode, "{}"),
    ("sys/groups", NodeType::MapNode, "{}"),
    ("sys/groups/everyone", NodeType::Group, "{}"),
    ("sys/groups/users", NodeType::Group, "{}"),
    ("sys/groups/superusers", NodeType::Group, "{}"),
    ("sys/accounts/sys", NodeType::Account, USABLE),
    ("sys/accounts/tmp", NodeType::Account, USABLE),
    ("sys/users", NodeType::MapNode, "{}"),
    ("sys/users/root", NodeType::User, "{}"),
    ("sys/media", NodeType::MapNode, "{}"),
    ("sys/media/default", NodeType::DomesticMedium, USABLE),
    ("sys/tablet_cell_bundles", NodeType::MapNode, "{}"),
    (
        "sys/tablet_cell_bundles/default",
        NodeType::TabletCellBundle,
        "{health=good;acl=[{action=allow;subjects=[users];permissions=[use]}]}",
    ),
    ("sys/clusters", NodeType::Document, "{value={}}"),
    ("sys/transactions", NodeType::TransactionMap, "{}"),
    ("sys/pool_trees", NodeType::MapNode, "{default_tree=default}"),
    (
        "sys/pool_trees/default",
        NodeType::SchedulerPoolTree,
        "{config={};acl=[{action=allow;subjects=[users];permissions=[use]}]}",
    ),
    ("home", NodeType::MapNode, "{}"),
    ("tmp", NodeType::MapNode, "{account=tmp;acl=[{action=allow;subjects=[users];permissions=[read;write;remove]}]}"),
];

impl Master {
    pub(super) fn bootstrap() -> Result<Self> {
        let root = Guid::new(NodeType::MapNode as u16);
        let attributes = map! { "account" => "sys" }.into();
        let state = State { attributes, content: Content::None.into(), content_revision: 1, attribute_revision: 1 };
        let node = CypressNode::new(NodeType::MapNode, None, "".into(), Access::owned_by(ROOT_USER), state);
        let mut master = Self::new(root, HashMap::from([(root, node)]));
        for &(path, kind, attributes) in TREE {
            let names: Vec<_> = path.split('/').collect();
            let (key, parents) = names.split_last().ok_or_else(|| error!("An empty path"))?;
            let parent = master.find(parents).ok_or_else(|| error!("No parent for {path}"))?;
            let attributes = yson::parse(attributes)?.into_map().unwrap_or_default();
            master.atomically(Actor::ROOT, |master, actor| {
                master.add_node(actor, parent, (*key).into(), kind, attributes)
            })?;
        }
        let readable = yson::parse("[{action=allow;subjects=[users];permissions=[read]}]")?;
        master.set_attribute(Actor::ROOT, root, b"acl", Some(readable))?;
        Ok(master)
    }

    pub fn ensure_user(&mut self, name: &str) -> Result<()> {
        self.create_object(ROOT_USER, NodeType::User, map! { "name" => name }, true).map(drop)
    }

    /// Creates an object that is known by its `name` attribute rather than by a path.
    pub fn create_object(
        &mut self,
        user: &str,
        kind: NodeType,
        mut attributes: Map,
        ignore_existing: bool,
    ) -> Result<Guid> {
        let name: String = attributes.required("name")?;
        let registry = match kind {
            NodeType::User => self.find(&["sys", "users"]),
            NodeType::Group => self.find(&["sys", "groups"]),
            NodeType::Account => self.find(&["sys", "accounts"]),
            NodeType::DomesticMedium => self.find(&["sys", "media"]),
            NodeType::TabletCellBundle => {
                attributes.get_or_insert("health", "good");
                self.find(&["sys", "tablet_cell_bundles"])
            }
            NodeType::SchedulerPool => {
                let tree = self.find(&["sys", "pool_trees", &attributes.required::<String>("pool_tree")?]);
                match attributes.optional::<String>("parent_name")? {
                    Some(parent) => tree.and_then(|tree| self.find_pool(tree, &parent)),
                    None => tree,
                }
            }
            _ => return Err(Error::unsupported(format_args!("creating a {} without a path", kind.name()))),
        };
        let registry = registry.ok_or_else(|| error!(RESOLVE, "There is no place for {} {name:?}", kind.name()))?;
        let existing = match kind {
            NodeType::User | NodeType::Group => self.subject(&name).ok(),
            _ => self.child(registry, name.as_bytes(), None),
        };
        match existing {
            Some(id) if ignore_existing && self.node(id).kind == kind => return Ok(id),
            Some(id) => bail!(ALREADY_EXISTS, "Object {} already exists", self.path_of(id)),
            None => self.require_to_modify_children(user, registry)?,
        }
        attributes.retain(|key, _| key != "pool_tree" && key != "parent_name");
        let key = name.as_bytes().as_bstr();
        self.atomically(Actor { user, transaction: None }, |master, actor| {
            master.add_node(actor, registry, key, kind, attributes)
        })
    }

    pub fn find_pool(&self, tree: Guid, name: &str) -> Option<Guid> {
        self.subtree(tree, None).into_iter().skip(1).find(|&pool| self.node(pool).key == name)
    }

    pub fn set_membership(&mut self, user: &str, group: &str, member: &str, is_member: bool) -> Result<()> {
        let id = self.find(&["sys", "groups", group]).ok_or_else(|| error!("No such group {group:?}"))?;
        self.require(user, id, Permission::Write)?;
        self.subject(member)?;
        let mut members = self.members(id);
        match (members.iter().position(|known| known == member), is_member) {
            (None, true) if self.is_within(group, member) => bail!("Adding {member:?} to {group:?} would make a cycle"),
            (None, true) => members.push(member.to_owned()),
            (Some(position), false) => drop(members.remove(position)),
            (Some(_), true) => bail!("Member {member:?} is already present in group {group:?}"),
            (None, false) => bail!("Member {member:?} is not present in group {group:?}"),
        }
        self.atomically(Actor { user, transaction: None }, |master, actor| {
            master.write_attribute(id, actor.transaction, "members".into(), Some(Node::list(members)))
        })
    }
}
