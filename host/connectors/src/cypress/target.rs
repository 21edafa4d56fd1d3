use ytferry_model::batch::Format;
use ytferry_model::yson::{Map, Node};

use super::{NodeAttributes, NodeKind, TableSchema};

/// What a table or file is to be after a write.
#[derive(Debug, Clone)]
pub struct Target {
    pub kind: NodeKind,
    /// For an append, the schema that the table already has.
    pub schema: TableSchema,
    /// In which a table's rows arrive.
    pub format: Node,
    pub append: bool,
    /// Appends even if the destination remembers the same append.
    pub repeat_append: bool,
    /// Publishes nothing if the source turns out to be empty.
    pub needs_rows: bool,
    pub attributes: NodeAttributes,
    /// Equal for two writes only if each of their ranges holds the same. A rerun resumes by it.
    pub fingerprint: String,
    /// The rows or bytes that the source holds, if that is known beforehand.
    pub expected_length: Option<u64>,
    /// An attribute that is committed with the content. Its map gains `node_id`, and the node's sizes as `content`.
    pub note: Option<(String, Map)>,
}

impl Target {
    pub fn new(kind: NodeKind, schema: TableSchema, fingerprint: String) -> Self {
        Self {
            kind,
            schema,
            format: Format::table_yson().to_node(),
            append: false,
            repeat_append: false,
            needs_rows: false,
            attributes: NodeAttributes::default(),
            fingerprint,
            expected_length: None,
            note: None,
        }
    }

    /// The attribute that gives a new table this schema.
    pub(super) fn schema_attribute(&self) -> Map {
        self.schema.strong.then(|| ("schema", self.schema.schema.to_node())).into_iter().collect()
    }
}
