//! Changing the tree: adding, copying and removing nodes, and replacing their content.

use std::collections::HashMap;
use std::sync::Arc;

use ytferry_model::yson::{Map, Node};
use ytferry_model::{BStr, ByteSlice};

use super::node::State;
use super::security::Access;
use super::{Actor, Content, CypressNode, Data, Master, NodeType, Permission, Scope, parse_schema};
use crate::chunks::Chunk;
use crate::error::{Result, bail, error};
use crate::fields::Fields;
use crate::guid::Guid;
use crate::tablets::{self, TabletState, Tablets};

const MAX_CHILDREN: usize = 50_000;
const MAX_KEY_BYTES: usize = 4096;
const MAX_STRING_BYTES: usize = 65_536;
const MAX_TREE_DEPTH: usize = 256;

impl Master {
    /// Adds an empty node under a free key. The caller has checked the permissions on `parent`.
    pub fn add_node(
        &mut self,
        actor: Actor,
        parent: Guid,
        key: &BStr,
        kind: NodeType,
        mut attributes: Map,
    ) -> Result<Guid> {
        let content = match kind {
            NodeType::Link => Content::Link(attributes.required("target_path")?),
            NodeType::Table => Content::Data(table_data(&attributes)?),
            kind => kind.initial_content(),
        };
        let settings = self.initial_settings(kind, parent, actor.transaction);
        match kind {
            NodeType::Link => attributes.retain(|key, _| key != "target_path"),
            NodeType::Table => {
                if attributes.flag("dynamic")? && !attributes.contains_key("tablet_cell_bundle") {
                    self.require_bundle(
                        actor.user,
                        &settings.required::<String>("tablet_cell_bundle")?,
                        Permission::Use,
                    )?;
                }
                attributes
                    .retain(|key, _| !["schema", "dynamic", "pivot_keys", "tablet_count"].iter().any(|it| key == it));
            }
            _ => {}
        }
        if !attributes.contains_key("account") {
            self.require_account(actor.user, &settings.required::<String>("account")?)?;
        }
        let id = self.attach(actor, parent, key, kind, settings, content.into())?;
        attributes.into_iter().try_for_each(|(key, value)| self.store_attribute(actor, id, &key, Some(value)))?;
        Ok(id)
    }

    fn attach(
        &mut self,
        actor: Actor,
        parent: Guid,
        key: &BStr,
        kind: NodeType,
        attributes: Map,
        content: Arc<Content>,
    ) -> Result<Guid> {
        if !self.node(parent).kind.has_children() {
            return Err(self.no_child(parent, key));
        }
        if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
            bail!(KEY_TOO_LONG, "A node's name must have 1 to {MAX_KEY_BYTES} bytes");
        }
        if self.child_count(parent, actor.transaction) >= MAX_CHILDREN {
            bail!(TOO_MANY_CHILDREN, "Node {} cannot have more than {MAX_CHILDREN} children", self.path_of(parent));
        }
        if self.lineage(parent).count() >= MAX_TREE_DEPTH {
            bail!("Nodes cannot be nested more than {MAX_TREE_DEPTH} deep");
        }
        let id = Guid::new(kind as u16);
        self.set_child(parent, actor.transaction, key, Some(id))?;
        let revision = self.last_revision;
        let state =
            State { attributes: attributes.into(), content, content_revision: revision, attribute_revision: revision };
        self.nodes
            .insert(id, CypressNode::new(kind, Some(parent), key.to_owned(), Access::owned_by(actor.user), state));
        self.released.insert(id);
        self.change(id, actor.transaction, Scope::Exclusive)?;
        Ok(id)
    }

    fn set_child(&mut self, parent: Guid, transaction: Option<Guid>, key: &BStr, child: Option<Guid>) -> Result<()> {
        let revision = self.next_revision();
        let change = self.change(parent, transaction, Scope::Child(key.to_owned()))?;
        change.children.insert(key.to_owned(), child);
        change.added_children += if child.is_some() { 1 } else { -1 };
        change.content_revision = revision;
        Ok(())
    }

    /// Adds the node, or the tree of nodes, that `set` makes of a value.
    pub fn add_value(&mut self, actor: Actor, parent: Guid, key: &BStr, mut value: Node) -> Result<Guid> {
        let kind = NodeType::of_value(&value).ok_or_else(|| error!("Entity nodes cannot be created inside Cypress"))?;
        let attributes = value.take_attributes();
        self.require_to_set_acl(actor.user, parent, &attributes)?;
        let id = self.add_node(actor, parent, key, kind, attributes)?;
        self.set_value(actor, id, value).map(|()| id)
    }

    /// Replaces what a directory, a document or a scalar holds.
    pub fn set_value(&mut self, actor: Actor, id: Guid, value: Node) -> Result<()> {
        let kind = self.node(id).kind;
        if kind != NodeType::Document && NodeType::of_value(&value) != Some(kind) {
            bail!("Cannot set node {} of type {} to {}", self.path_of(id), kind.name(), value.kind());
        }
        if kind == NodeType::StringNode && value.as_bytes().is_some_and(|text| text.len() > MAX_STRING_BYTES) {
            bail!(STRING_TOO_LONG, "String node length limit of {MAX_STRING_BYTES} exceeded");
        }
        if kind != NodeType::MapNode {
            return self.set_content(id, actor.transaction, Content::Value(value));
        }
        self.children(id, actor.transaction).into_values().try_for_each(|child| self.remove_node(actor, child))?;
        let mut children = value.into_map().into_iter().flatten();
        children.try_for_each(|(key, child)| self.add_value(actor, id, key.as_bstr(), child).map(drop))
    }

    /// Giving a new node its own ACL takes `administer` on the node above.
    pub fn require_to_set_acl(&self, user: &str, parent: Guid, attributes: &Map) -> Result<()> {
        match attributes.contains_key("acl") || attributes.contains_key("inherit_acl") {
            true => self.require(user, parent, Permission::Administer),
            false => Ok(()),
        }
    }

    /// Removes a node with all below it.
    pub fn remove_node(&mut self, actor: Actor, id: Guid) -> Result<()> {
        let node = self.node(id);
        let (parent, key) = (node.parent.ok_or_else(|| error!("The root cannot be removed"))?, node.key.clone());
        let subtree = self.subtree(id, actor.transaction);
        subtree.iter().try_for_each(|&id| self.require(actor.user, id, Permission::Remove))?;
        subtree.iter().try_for_each(|&id| self.change(id, actor.transaction, Scope::Exclusive).map(drop))?;
        // A node that is seen through a snapshot may have lost its place to another.
        if self.lineage(id).nth(1).and_then(|parent| self.child(parent, &key, actor.transaction)) != Some(id) {
            bail!(RESOLVE, "No such object {id}");
        }
        self.require_to_modify_children(actor.user, parent)?;
        self.set_child(parent, actor.transaction, key.as_bstr(), None)
    }

    /// Copies `sources`, which is a [`Master::subtree`], to a free key. `preserves` tells which of `acl`, `owner`,
    /// `account`, `creation_time`, `expiration_time` and `expiration_timeout` carry over.
    pub fn copy_nodes(
        &mut self,
        actor: Actor,
        sources: &[(Guid, State)],
        (parent, key): (Guid, &BStr),
        preserves: impl Fn(&str) -> bool,
    ) -> Result<Guid> {
        let mut copies = HashMap::new();
        for (source, state) in sources {
            let node = self.node(*source);
            let (kind, access, created) = (node.kind, node.access.clone(), node.created);
            let (parent, key) = match node.parent.and_then(|parent| copies.get(&parent)) {
                Some(&parent) => (parent, node.key.clone()),
                None => (parent, key.to_owned()),
            };
            let mut attributes = Map::clone(&state.attributes);
            for key in ["expiration_time", "expiration_timeout"].into_iter().filter(|key| !preserves(key)) {
                attributes.remove(key);
            }
            if !preserves("account") {
                attributes.insert("account", self.attribute(parent, actor.transaction, b"account"));
            }
            self.require_account(actor.user, &attributes.required::<String>("account")?)?;
            let mut state = state.clone();
            if let Some(tablets) = state.tablets_mut() {
                tablets.expect_state(&[TabletState::Frozen, TabletState::Unmounted], "copy the table")?;
                *tablets = tablets.clone().unmounted();
            }
            let id = self.attach(actor, parent, key.as_bstr(), kind, attributes, state.content)?;
            let copy = self.node_mut(id);
            if preserves("acl") {
                (copy.access.acl, copy.access.inherit_acl) = (access.acl, access.inherit_acl);
            }
            if preserves("owner") {
                copy.access.owner = access.owner;
            }
            if preserves("creation_time") {
                copy.created = created;
            }
            copies.insert(*source, id);
        }
        sources.first().map(|(top, _)| copies[top]).ok_or_else(|| error!("Nothing to copy"))
    }

    pub fn set_content(&mut self, id: Guid, transaction: Option<Guid>, content: Content) -> Result<()> {
        let revision = self.next_revision();
        let change = self.change(id, transaction, Scope::Exclusive)?;
        (change.content, change.appended, change.content_revision) = (Some(content.into()), None, revision);
        Ok(())
    }

    /// Adds chunks under a shared lock, which unsorts a weak table and forgets a file's MD5.
    pub fn append_chunks(&mut self, id: Guid, transaction: Option<Guid>, chunks: Vec<Arc<Chunk>>) -> Result<()> {
        let revision = self.next_revision();
        let change = self.change(id, transaction, Scope::Shared)?;
        change.appended.get_or_insert_default().extend(chunks);
        change.content_revision = revision;
        Ok(())
    }
}

fn table_data(attributes: &Map) -> Result<Data> {
    attributes.refuse(&["schema_id"])?;
    let is_sharded = ["pivot_keys", "tablet_count"].iter().any(|key| attributes.node(key).is_some());
    let (schema, tablets) =
        match (attributes.node("schema").map(parse_schema).transpose()?, attributes.flag("dynamic")?) {
            (None, true) => bail!("\"schema\" is mandatory for dynamic tables"),
            (_, false) if is_sharded => bail!("Only a dynamic table can have \"pivot_keys\" or \"tablet_count\""),
            (None, false) => return Ok(Data::default()),
            (Some(schema), false) => (schema, None),
            (Some(mut schema), true) => {
                schema.unique_keys = schema.is_sorted();
                tablets::schema::check(&schema)?;
                let mut tablets = Tablets::new();
                if is_sharded {
                    tablets.reshard(&schema, &[], attributes)?;
                }
                (schema, Some(tablets))
            }
        };
    Ok(Data { schema: schema.into(), strong: true, tablets, ..Data::default() })
}
