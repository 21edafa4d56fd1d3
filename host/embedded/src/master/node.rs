//! A Cypress node, and how a transaction's changes lie over it.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use ytferry_model::BString;
use ytferry_model::schema::Schema;
use ytferry_model::ypath::{Path, RichPath};
use ytferry_model::yson::{Map, Node, Value, to_node};

use super::locks::LockTable;
use super::security::Access;
use crate::chunks::{Chunk, ChunkMeta};
use crate::error::Result;
use crate::guid::Guid;
use crate::tablets::{Tablets, View};

/// The discriminants are YTsaurus's own, and appear in ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum NodeType {
    StringNode = 300,
    Int64Node = 301,
    DoubleNode = 302,
    MapNode = 303,
    ListNode = 304,
    BooleanNode = 305,
    Uint64Node = 306,
    File = 400,
    Table = 401,
    TransactionMap = 407,
    DomesticMedium = 408,
    Link = 417,
    Document = 421,
    Account = 500,
    User = 501,
    Group = 502,
    TabletCellBundle = 706,
    SchedulerPool = 1000,
    SchedulerPoolTree = 1001,
}

impl NodeType {
    pub fn name(self) -> Node {
        to_node(&self).unwrap_or_default()
    }

    pub fn has_children(self) -> bool {
        matches!(self, Self::MapNode | Self::SchedulerPool | Self::SchedulerPoolTree)
    }

    pub fn has_chunks(self) -> bool {
        matches!(self, Self::Table | Self::File)
    }

    /// The type of the node that `set` makes of a value.
    pub fn of_value(value: &Node) -> Option<Self> {
        Some(match value.value {
            Value::Entity => return None,
            Value::Bool(_) => Self::BooleanNode,
            Value::Int64(_) => Self::Int64Node,
            Value::Uint64(_) => Self::Uint64Node,
            Value::Double(_) => Self::DoubleNode,
            Value::String(_) => Self::StringNode,
            Value::List(_) => Self::ListNode,
            Value::Map(_) => Self::MapNode,
        })
    }

    pub fn initial_content(self) -> Content {
        Content::Value(match self {
            Self::Table | Self::File => return Content::Data(Data::default()),
            Self::StringNode => "".into(),
            Self::Int64Node => 0.into(),
            Self::Uint64Node => 0_u64.into(),
            Self::DoubleNode => 0.0.into(),
            Self::BooleanNode => false.into(),
            Self::ListNode => Vec::new().into(),
            Self::Document => Node::ENTITY,
            _ => return Content::None,
        })
    }
}

#[derive(Clone)]
pub(crate) enum Content {
    None,
    /// A document, a list or a scalar.
    Value(Node),
    Link(Path),
    Data(Data),
}

/// What a table or a file holds.
#[derive(Clone)]
pub(crate) struct Data {
    pub chunks: Vec<Arc<Chunk>>,
    pub schema: Arc<Schema>,
    /// Whether the schema was given, rather than following from the writes.
    pub strong: bool,
    pub md5: Option<String>,
    /// Only a dynamic table has them.
    pub tablets: Option<Tablets>,
}

impl Default for Data {
    fn default() -> Self {
        Self { chunks: Vec::new(), schema: Schema::schemaless().into(), strong: false, md5: None, tablets: None }
    }
}

impl Data {
    /// What a read of `path` sees, if the table is dynamic.
    pub fn view(&self, path: &RichPath) -> Result<Option<View>> {
        let view = |tablets| View::of_chunks(self.schema.clone(), self.chunks.clone(), tablets, &path.attributes);
        self.tablets.clone().map(view).transpose()
    }

    /// Leaves out the chunks that a real dynamic table would still hold in memory.
    pub fn flushed_total(&self, size: fn(&ChunkMeta) -> u64) -> u64 {
        let unflushed = self.tablets.as_ref().and_then(|tablets| tablets.unflushed).unwrap_or(u64::MAX);
        self.chunks.iter().filter(|chunk| chunk.meta.stamp.timestamp < unflushed).map(|chunk| size(&chunk.meta)).sum()
    }

    pub fn total(&self, size: fn(&ChunkMeta) -> u64) -> u64 {
        self.chunks.iter().map(|chunk| size(&chunk.meta)).sum()
    }
}

/// One version of a node, apart from its children.
#[derive(Clone)]
pub(crate) struct State {
    /// User attributes, and the system ones that can be set.
    pub attributes: Arc<Map>,
    pub content: Arc<Content>,
    pub content_revision: u64,
    pub attribute_revision: u64,
}

pub(super) type Children = HashMap<BString, Guid>;

/// What one transaction has done to a node. `None` under a key removes it.
#[derive(Default)]
pub(super) struct Change {
    pub attributes: Vec<(BString, Option<Node>)>,
    pub children: HashMap<BString, Option<Guid>>,
    pub added_children: isize,
    pub content: Option<Arc<Content>>,
    /// Chunks added under a shared lock, after any new `content`.
    pub appended: Option<Vec<Arc<Chunk>>>,
    pub content_revision: u64,
    pub attribute_revision: u64,
}

impl Change {
    pub fn apply_to(&self, state: &mut State) {
        for (key, value) in &self.attributes {
            let attributes = Arc::make_mut(&mut state.attributes);
            match value {
                Some(value) => attributes.insert(key.clone(), value.clone()),
                None => attributes.remove(key),
            };
        }
        if let Some(content) = &self.content {
            state.content = content.clone();
        }
        if let Some(appended) = &self.appended
            && let Content::Data(data) = Arc::make_mut(&mut state.content)
        {
            data.chunks.extend(appended.iter().cloned());
            data.md5 = None;
            if !data.strong {
                data.schema = Schema::schemaless().into();
            }
        }
        state.content_revision = state.content_revision.max(self.content_revision);
        state.attribute_revision = state.attribute_revision.max(self.attribute_revision);
    }

    pub fn apply_to_children(&self, children: &mut Children) {
        for (key, child) in &self.children {
            match child {
                Some(child) => children.insert(key.clone(), *child),
                None => children.remove(key),
            };
        }
    }

    /// Adds a change that came after this one.
    pub fn absorb(&mut self, later: Self) {
        self.attributes.retain(|(key, _)| later.attributes.iter().all(|(changed, _)| changed != key));
        self.attributes.extend(later.attributes);
        self.children.extend(later.children);
        self.added_children += later.added_children;
        if later.content.is_some() {
            (self.content, self.appended) = (later.content, None);
        }
        if let Some(appended) = later.appended {
            self.appended.get_or_insert_default().extend(appended);
        }
        self.content_revision = self.content_revision.max(later.content_revision);
        self.attribute_revision = self.attribute_revision.max(later.attribute_revision);
    }
}

pub(super) struct Version {
    pub state: State,
    pub children: Children,
}

/// A node never changes its parent or its name: `move` makes a new node, as on a real cluster.
pub(crate) struct CypressNode {
    pub kind: NodeType,
    pub parent: Option<Guid>,
    pub key: BString,
    pub(super) access: Access,
    pub(super) created: Timestamp,
    pub(super) accessed: Timestamp,
    pub(super) trunk: Version,
    /// By transaction.
    pub(super) changes: HashMap<Guid, Change>,
    pub(super) snapshots: HashMap<Guid, Version>,
    pub(super) locks: LockTable,
}

impl CypressNode {
    pub(super) fn new(kind: NodeType, parent: Option<Guid>, key: BString, access: Access, state: State) -> Self {
        let now = Timestamp::now();
        Self {
            kind,
            parent,
            key,
            access,
            created: now,
            accessed: now,
            trunk: Version { state, children: Children::new() },
            changes: HashMap::new(),
            snapshots: HashMap::new(),
            locks: LockTable::default(),
        }
    }
}

impl State {
    pub fn tablets(&self) -> Option<&Tablets> {
        match &*self.content {
            Content::Data(data) => data.tablets.as_ref(),
            _ => None,
        }
    }

    pub fn tablets_mut(&mut self) -> Option<&mut Tablets> {
        self.tablets()?;
        match Arc::make_mut(&mut self.content) {
            Content::Data(data) => data.tablets.as_mut(),
            _ => None,
        }
    }

    pub fn revision(&self) -> u64 {
        self.content_revision.max(self.attribute_revision)
    }
}
