use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use ytferry_engine::remote::{Kit, Recipe};
use ytferry_engine::{Count, Cuts, Error, Extent, Payload, Result, Retry, Source, Unit};
use ytferry_model::batch::Format;
use ytferry_model::ypath::{Path, Range, RichPath};
use ytferry_model::yson::{Map, Node};
use ytferry_model::{BString, map};
use ytferry_yt::{LockMode, PackedClient, Transaction, code};

use super::key_ranges::KeyRanges;
use super::node::explain_missing;
use super::{Freezing, NodeInfo, NodeKind, Selection, TableSchema, cut};

/// The buffers of one response: the HTTP client's, and a block or two on their way.
const STREAM_MEMORY: u64 = 8 << 20;

/// One version of one node, readable for as long as the transaction lives.
#[derive(Debug, Clone)]
pub struct Snapshot {
    pub transaction: Arc<Transaction>,
    pub node: NodeInfo,
}

impl Snapshot {
    /// Several snapshots may share a transaction. A link at the end of the path is followed.
    pub async fn take(transaction: Arc<Transaction>, path: &Path) -> Result<Self> {
        Self::take_freezing(transaction, path, Freezing::Refuse).await
    }

    /// A dynamic table gets a transaction of its own, and the moment of its cut as its `content_revision`.
    pub async fn take_freezing(transaction: Arc<Transaction>, path: &Path, freezing: Freezing) -> Result<Self> {
        match Self::lock(transaction.clone(), path).await {
            Ok(snapshot) if !snapshot.node.is_dynamic() => Ok(snapshot),
            Err(error) if !error.has_code(code::INVALID_TABLET_STATE) => Err(error),
            _ => cut::take(&transaction, path, freezing).await,
        }
    }

    pub(super) async fn lock(transaction: Arc<Transaction>, path: &Path) -> Result<Self> {
        let node = match transaction.lock(path, LockMode::Snapshot).await {
            Ok(lock) => NodeInfo::fetch_as(&transaction, &Path::object(&lock.node_id), path).await?,
            Err(error) if error.has_code(code::NO_SUCH_PATH) => None,
            Err(error) => return Err(error),
        };
        match node {
            Some(node) => Ok(Self { transaction, node }),
            None => Err(explain_missing(&transaction, path).await),
        }
    }
}

/// How the proxy is asked to send the content.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Reading {
    /// For a table.
    pub format: Node,
    /// A proxy that cannot compress sends plain bytes all the same.
    pub zstd_level: i32,
}

impl Default for Reading {
    /// What costs the proxy least.
    fn default() -> Self {
        Self { format: Format::table_yson().to_node(), zstd_level: 1 }
    }
}

/// The selected rows of a table, or the bytes of a file.
#[derive(Debug, Clone)]
pub struct NodeSource {
    pub snapshot: Snapshot,
    /// Of the selected rows.
    pub schema: TableSchema,
    pub columns: Option<Vec<BString>>,
    pub cuts: Cuts,
    pub reading: Reading,
    /// Where a dynamic table's ranges lie.
    pub keys: Option<KeyRanges>,
}

/// As much of a [`NodeSource`] as reading needs.
#[derive(Serialize, Deserialize)]
struct Packed {
    client: PackedClient,
    path: Path,
    id: String,
    kind: String,
    columns: Option<Vec<Node>>,
    cuts: Cuts,
    reading: Reading,
    keys: Option<KeyRanges>,
}

impl NodeSource {
    pub const RECIPE: &str = "Cypress node";

    pub async fn rebuild(recipe: &Recipe, kit: &Kit, retry: &Retry) -> Result<Self> {
        let Packed { client, path, id, kind, columns, cuts, reading, keys } = recipe.fields()?;
        let transaction = Transaction::joined(client.unpack(kit, retry).await?).into();
        let (kind, schema) = (NodeKind::from_type(&kind), TableSchema::schemaless());
        let node = NodeInfo { path, id, kind, schema: schema.clone(), attributes: Map::new() };
        let columns = columns.map(|names| names.iter().filter_map(Node::as_bytes).map(BString::from).collect());
        Ok(Self { snapshot: Snapshot { transaction, node }, schema, columns, cuts, reading, keys })
    }

    pub async fn open(snapshot: Snapshot, selection: &Selection, range_bytes: Option<u64>) -> Result<Self> {
        let node = &snapshot.node;
        let (columns, reading) = (selection.columns.clone(), Reading::default());
        if node.is_dynamic() {
            let schema = selection.schema(node, selection.ranges.as_ref().is_none_or(|ranges| ranges.len() < 2))?;
            let (keys, cuts) = KeyRanges::find(&snapshot, selection, range_bytes).await?;
            return Ok(Self { snapshot, schema, columns, cuts, reading, keys: Some(keys) });
        }
        if !matches!(node.kind, NodeKind::Table | NodeKind::File) {
            return Err(Error::failed(format!("{} is a {}, not a table or a file", node.path, node.kind)));
        }
        let spans = selection.spans(&snapshot.transaction, node).await?;
        let schema = selection.schema(node, spans.windows(2).all(|pair| pair[0].end <= pair[1].start))?;
        let selected: u64 = spans.iter().map(|span| span.end - span.start).sum();
        let bytes = (node.weight() as f64 * selected as f64 / node.length()?.max(1) as f64) as u64;
        let cuts = Cuts::new(spans, bytes, range_bytes.unwrap_or_else(|| Cuts::default_range_bytes(bytes)));
        Ok(Self { snapshot, schema, columns, cuts, reading, keys: None })
    }

    /// Equal for two sources only if each of their ranges holds the same rows in the same format.
    pub fn identity(&self) -> Node {
        let node = &self.snapshot.node;
        Node::from(map! {
            "node" => node.pick(&["id", "content_revision", "row_count", "uncompressed_data_size"]),
            "schema" => self.schema.schema.to_node(),
            "columns" => self.columns.clone().map(Node::list),
            "cuts" => self.cuts.identity(),
            "format" => self.reading.format.clone(),
        })
    }
}

#[async_trait]
impl Source for NodeSource {
    fn name(&self) -> String {
        self.snapshot.node.path.to_string()
    }

    fn unit(&self) -> Unit {
        if self.snapshot.node.kind == NodeKind::File { Unit::Bytes } else { Unit::Rows }
    }

    fn range_count(&self) -> u64 {
        self.cuts.count()
    }

    fn extent(&self, index: u64) -> Extent {
        self.cuts.extent(index)
    }

    fn stream_memory(&self) -> u64 {
        STREAM_MEMORY
    }

    async fn recipe(&self, index: u64, kit: &Kit) -> Result<Recipe> {
        let Snapshot { transaction, node } = &self.snapshot;
        let packed = Packed {
            client: transaction.pack(kit)?,
            path: node.path.clone(),
            id: node.id.clone(),
            kind: node.kind.type_name().to_owned(),
            columns: self.columns.clone().map(|names| names.into_iter().map(Node::from).collect()),
            cuts: self.cuts.clone(),
            reading: self.reading.clone(),
            keys: self.keys.as_ref().map(|keys| keys.only(index)),
        };
        Recipe::new(Self::RECIPE, index, &packed)
    }

    async fn read(&self, index: u64) -> Result<Payload> {
        let Snapshot { transaction, node } = &self.snapshot;
        let (span, level) = (self.cuts.span(index), Some(self.reading.zstd_level));
        let count = Count::known(span.end - span.start);
        let download = match self.unit() {
            Unit::Bytes => transaction.read_file(&node.address(), Some(span), level).await?,
            Unit::Rows => {
                let selection = Selection { columns: self.columns.clone(), ranges: Some(vec![Range::rows(span)]) };
                let path = selection.applied_to(RichPath::from(node.address()));
                let path = match &self.keys {
                    Some(keys) => keys.path(path, index),
                    None => path,
                };
                transaction.read_table(&path, &self.reading.format, level).await?
            }
        };
        Ok(Payload { blocks: download.blocks, count })
    }
}
