//! Reading attributes: those that are stored, and those computed from a node.

use jiff::Timestamp;
use ytferry_model::yson::{Map, Node, to_node};
use ytferry_model::{BString, ByteSlice, map};

use super::node::State;
use super::settings::is_setting;
use super::{Content, Data, Master, NodeType};
use crate::fields::{count, instant};
use crate::guid::Guid;
use crate::tablets::Tablets;

#[rustfmt::skip]
const OF_EVERY_NODE: &[&str] = &[
    "id", "type", "key", "path", "parent_id", "revision", "content_revision", "attribute_revision", "creation_time",
    "modification_time", "access_time", "owner", "acl", "inherit_acl", "effective_acl", "locks", "lock_count",
    "resource_usage", "user_attribute_keys", "user_attributes",
];
const OF_CHUNK_OWNERS: &[&str] = &["chunk_ids", "chunk_count", "uncompressed_data_size", "compressed_data_size"];
#[rustfmt::skip]
const OF_TABLES: &[&str] = &[
    "row_count", "chunk_row_count", "data_weight", "schema", "schema_mode", "sorted", "sorted_by", "key_columns",
    "dynamic", "tablet_state",
];
/// These are dear, so they show as `#` unless asked for by name.
const OPAQUE: &[&str] = &["schema", "chunk_ids", "effective_acl", "user_attributes", "value", "tablets", "pivot_keys"];

fn computed_names(kind: NodeType) -> impl Iterator<Item = &'static str> {
    let own: &[&str] = match kind {
        NodeType::Table => OF_TABLES,
        NodeType::File => &["md5"],
        NodeType::Link => &["target_path", "broken"],
        NodeType::Document => &["value"],
        kind if kind.has_children() => &["count"],
        _ => &[],
    };
    let of_tablets = if kind == NodeType::Table { Tablets::ATTRIBUTES } else { &[] };
    OF_EVERY_NODE
        .iter()
        .chain(if kind.has_chunks() { OF_CHUNK_OWNERS } else { &[] })
        .chain(own)
        .chain(of_tablets)
        .copied()
}

pub(super) fn is_computed(kind: NodeType, key: &[u8]) -> bool {
    computed_names(kind).any(|name| name.as_bytes() == key)
}

impl Master {
    pub fn attribute(&self, id: Guid, transaction: Option<Guid>, key: &[u8]) -> Option<Node> {
        self.attribute_in(id, transaction, &self.state(id, transaction), key)
    }

    /// Those of `keys` that the node has, or all of its attributes.
    pub fn attributes(&self, id: Guid, transaction: Option<Guid>, keys: Option<&[BString]>) -> Map {
        let state = self.state(id, transaction);
        let read = |key: &BString| match OPAQUE.iter().any(|name| key == name) {
            true if keys.is_none() && is_computed(self.node(id).kind, key) => (state.tablets().is_some()
                || !Tablets::ATTRIBUTES.iter().any(|name| key == name))
            .then(|| (key.clone(), Node::ENTITY)),
            _ => Some((key.clone(), self.attribute_in(id, transaction, &state, key)?)),
        };
        match keys {
            Some(keys) => keys.iter().filter_map(read).collect(),
            None => {
                let keys =
                    computed_names(self.node(id).kind).map(BString::from).chain(state.attributes.keys().cloned());
                keys.filter_map(|key| read(&key)).collect()
            }
        }
    }

    pub fn user_attributes(&self, id: Guid, transaction: Option<Guid>) -> Map {
        let kind = self.node(id).kind;
        let mut attributes = Map::clone(&self.state(id, transaction).attributes);
        attributes.retain(|key, _| !is_setting(kind, key) && !is_computed(kind, key));
        attributes
    }

    fn attribute_in(&self, id: Guid, transaction: Option<Guid>, state: &State, key: &[u8]) -> Option<Node> {
        let node = self.node(id);
        if !is_computed(node.kind, key) {
            return state.attributes.get(key).cloned();
        }
        Some(match (key.to_str().ok()?, &*state.content) {
            ("id", _) => id.into(),
            ("type", _) => node.kind.name(),
            ("key", _) => node.parent.map(|_| node.key.clone())?.into(),
            ("path", _) => (&self.path_of(id)).into(),
            ("parent_id", _) => node.parent?.into(),
            ("revision", _) => state.revision().into(),
            ("content_revision", _) => state.content_revision.into(),
            ("attribute_revision", _) => state.attribute_revision.into(),
            ("creation_time", _) => instant(node.created),
            ("modification_time", _) => instant(Timestamp::from_microsecond(state.revision().try_into().ok()?).ok()?),
            ("access_time", _) => instant(node.accessed),
            ("owner", _) => node.access.owner.as_str().into(),
            ("acl", _) => to_node(&node.access.acl).ok()?,
            ("inherit_acl", _) => node.access.inherit_acl.into(),
            ("effective_acl", _) => self.effective_acl(id),
            ("locks", _) => self.describe_locks(id).into(),
            ("lock_count", _) => count(self.describe_locks(id).len()),
            ("user_attribute_keys", _) => Node::list(self.user_attributes(id, transaction).keys().cloned()),
            ("user_attributes", _) => self.user_attributes(id, transaction).into(),
            ("count", _) => count(self.child_count(id, transaction)),
            ("value", Content::Value(value)) => value.clone(),
            ("target_path", Content::Link(target)) => target.into(),
            ("broken", Content::Link(target)) => self.resolve_node(target, transaction).is_err().into(),
            (key, Content::Data(data)) => data_attribute(data, key)?,
            ("resource_usage", _) => resource_usage(0, 0),
            _ => return None,
        })
    }
}

fn data_attribute(data: &Data, key: &str) -> Option<Node> {
    let dynamic = data.tablets.is_some();
    let key_names = || Node::list(data.schema.key_columns().iter().map(|column| column.name.clone()));
    Some(match key {
        "resource_usage" => resource_usage(data.chunks.len(), data.total(|meta| meta.file_bytes)),
        "chunk_ids" => Node::list(data.chunks.iter().map(|chunk| chunk.id)),
        "chunk_count" => count(data.chunks.len()),
        "uncompressed_data_size" => count(data.total(|meta| meta.decoded_bytes)),
        "compressed_data_size" => count(data.total(|meta| meta.file_bytes)),
        "md5" => data.md5.clone()?.into(),
        "row_count" if dynamic => return None,
        "row_count" | "chunk_row_count" => count(data.flushed_total(|meta| meta.rows)),
        "data_weight" => count(data.flushed_total(|meta| meta.data_weight)),
        "schema" => data.schema.to_node(),
        "schema_mode" => if data.strong { "strong" } else { "weak" }.into(),
        "sorted" => data.schema.is_sorted().into(),
        "sorted_by" if data.schema.is_sorted() => key_names(),
        "key_columns" => key_names(),
        "dynamic" => dynamic.into(),
        "tablet_state" if !dynamic => "none".into(),
        _ => data.tablets.as_ref()?.attribute(key, data.schema.is_sorted())?,
    })
}

fn resource_usage(chunks: usize, bytes: u64) -> Node {
    map! { "node_count" => 1, "chunk_count" => count(chunks), "disk_space" => count(bytes) }.into()
}
