//! Committed nodes as records in binary YSON, and back. A directory's children are found by their `parent`.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use ytferry_model::map;
use ytferry_model::schema::Schema;
use ytferry_model::yson::{self, Format, Map, Node, to_node};

use super::node::State;
use super::{Content, CypressNode, Data, Master, NodeType};
use crate::chunks::{Chunk, ChunkMeta, ChunkStore};
use crate::error::{Result, bail, error};
use crate::fields::{Fields, instant, parse_instant};
use crate::guid::Guid;

impl Master {
    /// Rebuilds the tree, or makes a new cluster's when there are no records. Also gives the chunks in use.
    pub fn load(records: Vec<(Guid, Vec<u8>)>, store: &Arc<ChunkStore>) -> Result<(Self, HashSet<Guid>)> {
        let mut chunks = HashMap::new();
        let mut nodes = HashMap::new();
        for (id, record) in records {
            let node = decode(&record, store, &mut chunks);
            nodes.insert(id, node.map_err(|cause| error!("the record of node {id} is damaged").caused_by(cause))?);
        }
        if nodes.is_empty() {
            return Ok((Self::bootstrap()?, HashSet::new()));
        }
        let mut root = None;
        for (id, parent, key) in nodes.iter().map(|(&id, node)| (id, node.parent, node.key.clone())).collect::<Vec<_>>()
        {
            match parent.map(|parent| nodes.get_mut(&parent)) {
                Some(Some(parent)) => drop(parent.trunk.children.insert(key, id)),
                Some(None) => bail!("the parent of node {id} is missing"),
                None => root = Some(id),
            }
        }
        Ok((Self::new(root.ok_or_else(|| error!("the root node is missing"))?, nodes), chunks.into_keys().collect()))
    }

    pub(super) fn new(root: Guid, nodes: HashMap<Guid, CypressNode>) -> Self {
        Self {
            root,
            last_revision: nodes.values().map(|node| node.trunk.state.revision()).max().unwrap_or(0),
            expiring: nodes.keys().copied().collect(),
            dynamic: nodes.keys().copied().collect(),
            last_timestamp: nodes.values().filter_map(last_commit).max().unwrap_or(0),
            tablet_transactions: HashMap::new(),
            nodes,
            transactions: HashMap::new(),
            locks: HashMap::new(),
            commit_count: 0,
            unsaved: HashSet::new(),
            released: HashSet::new(),
            answers: HashMap::new(),
            operations: HashMap::new(),
        }
    }

    /// The records to write, with `None` for a node that is not in the committed tree.
    pub fn take_unsaved(&mut self) -> Vec<(Guid, Option<Vec<u8>>)> {
        let unsaved = std::mem::take(&mut self.unsaved).into_iter();
        unsaved.map(|id| (id, self.is_visible(id, None).then(|| encode(self.node(id))))).collect()
    }
}

fn last_commit(node: &CypressNode) -> Option<u64> {
    let Content::Data(data) = &*node.trunk.state.content else { return None };
    data.chunks.iter().map(|chunk| chunk.meta.stamp.timestamp).max()
}

fn encode(node: &CypressNode) -> Vec<u8> {
    let state = &node.trunk.state;
    let mut record = map! {
        "type" => node.kind.name(),
        "parent" => node.parent,
        "key" => node.key.clone(),
        "access" => to_node(&node.access).ok(),
        "created" => instant(node.created),
        "accessed" => instant(node.accessed),
        "content_revision" => state.content_revision,
        "attribute_revision" => state.attribute_revision,
        "attributes" => Map::clone(&state.attributes),
    };
    let with_id = |chunk: &Arc<Chunk>| Map::from_iter(chunk.meta.to_map().into_iter().chain(map! { "id" => chunk.id }));
    record.extend(match &*state.content {
        Content::None => map! {},
        Content::Value(value) => map! { "value" => value.clone() },
        Content::Link(target) => map! { "target" => target },
        Content::Data(data) => map! {
            "chunks" => Node::list(data.chunks.iter().map(with_id)),
            "schema" => data.schema.to_node(),
            "strong" => data.strong,
            "md5" => data.md5.clone(),
            "tablets" => to_node(&data.tablets).ok(),
        },
    });
    Node::from(record).to_bytes(Format::Binary)
}

fn decode(record: &[u8], store: &Arc<ChunkStore>, chunks: &mut HashMap<Guid, Arc<Chunk>>) -> Result<CypressNode> {
    let mut record = yson::parse(record)?.into_map().unwrap_or_default();
    let kind: NodeType = record.required("type")?;
    let mut shared_chunk = |chunk: &Map| {
        let (id, meta) = (chunk.required("id")?, ChunkMeta::from_map(chunk)?);
        Ok(chunks.entry(id).or_insert_with(|| store.adopt(id, meta).into()).clone())
    };
    let content = match record.remove("value") {
        Some(value) => Content::Value(value),
        None if kind == NodeType::Link => Content::Link(record.required("target")?),
        None if kind.has_chunks() => Content::Data(Data {
            chunks: record.required::<Vec<Map>>("chunks")?.iter().map(&mut shared_chunk).collect::<Result<_>>()?,
            schema: record.required::<Schema>("schema")?.into(),
            strong: record.required("strong")?,
            md5: record.optional("md5")?,
            tablets: record.optional("tablets")?,
        }),
        None => Content::None,
    };
    let state = State {
        attributes: record.section("attributes")?.into(),
        content: content.into(),
        content_revision: record.required("content_revision")?,
        attribute_revision: record.required("attribute_revision")?,
    };
    let key = record.bytes("key")?.unwrap_or_default();
    let mut node = CypressNode::new(kind, record.optional("parent")?, key, record.required("access")?, state);
    node.created = parse_instant(&record.required("created")?)?;
    node.accessed = parse_instant(&record.required("accessed")?)?;
    Ok(node)
}
