use std::fmt;

use ytferry_engine::{Context, Error, Result};
use ytferry_model::BString;
use ytferry_model::schema::Schema;
use ytferry_model::ypath::Path;
use ytferry_model::yson::{Map, Node};
use ytferry_yt::Client;

use super::cut::FROZEN_ATTRIBUTE;
use super::{LOAD_ATTRIBUTE, STATE_ATTRIBUTE, staging};

/// What decides how new chunks are stored.
pub const STORAGE_ATTRIBUTES: &[&str] = &["compression_codec", "erasure_codec", "optimize_for"];

/// Attributes in which ytferry and ytclone keep their own notes. They describe one copy, so they are never copied.
const BOOKKEEPING: [&str; 4] = [FROZEN_ATTRIBUTE, STATE_ATTRIBUTE, LOAD_ATTRIBUTE, "yt_s3_state"];

const DESCRIPTION: &[&str] = &[
    "account",
    "acl",
    "attribute_revision",
    "chunk_count",
    "chunk_row_count",
    "compressed_data_size",
    "content_revision",
    "data_weight",
    "dynamic",
    "executable",
    "file_name",
    "id",
    "inherit_acl",
    "owner",
    "path",
    "primary_medium",
    "row_count",
    "schema",
    "schema_mode",
    "target_path",
    "type",
    "uncompressed_data_size",
    "user_attribute_keys",
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum NodeKind {
    Table,
    File,
    Document,
    Directory,
    Link,
    Other(String),
}

impl NodeKind {
    pub fn from_type(name: &str) -> Self {
        let known = [Self::Table, Self::File, Self::Document, Self::Directory, Self::Link];
        known.into_iter().find(|kind| kind.type_name() == name).unwrap_or_else(|| Self::Other(name.to_owned()))
    }

    /// The value of `@type`.
    pub fn type_name(&self) -> &str {
        match self {
            Self::Table => "table",
            Self::File => "file",
            Self::Document => "document",
            Self::Directory => "map_node",
            Self::Link => "link",
            Self::Other(name) => name,
        }
    }

    /// Where a document or a scalar node at `node` has its value.
    pub(super) fn value_path(&self, node: Path) -> Path {
        // At the document's own path, the value's attributes would mix with the node's.
        if *self == Self::Document { node.attribute("value") } else { node }
    }

    /// The attribute that counts a table's rows or a file's bytes.
    pub(super) fn length_attribute(&self) -> &'static str {
        if *self == Self::File { "uncompressed_data_size" } else { "row_count" }
    }
}

impl fmt::Display for NodeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Directory { "directory" } else { self.type_name() })
    }
}

/// A schema with its mode. A weak one declares only the columns by which the table happens to be sorted.
#[derive(Debug, Clone, PartialEq)]
pub struct TableSchema {
    pub schema: Schema,
    pub strong: bool,
}

impl TableSchema {
    pub fn strong(schema: Schema) -> Self {
        Self { schema, strong: true }
    }

    pub fn schemaless() -> Self {
        Self { schema: Schema::schemaless(), strong: false }
    }

    #[must_use]
    pub fn unsorted(self) -> Self {
        if self.strong { Self::strong(self.schema.unsorted()) } else { Self::schemaless() }
    }

    /// The schema that rows have after a change, which is weak only if a weak one can say as much.
    #[must_use]
    pub fn changed_to(&self, schema: Schema) -> Self {
        let only_former_keys = self.schema.key_columns().starts_with(&schema.columns);
        Self { strong: self.strong || schema.strict || !only_former_keys, schema }
    }
}

/// A node's system attributes at one moment.
#[derive(Debug, Clone)]
pub struct NodeInfo {
    /// As it was asked for; messages name it so.
    pub path: Path,
    pub id: String,
    pub kind: NodeKind,
    /// Schemaless for anything but a table.
    pub schema: TableSchema,
    /// The usual system attributes that the node has, with ytferry's and ytclone's notes.
    pub attributes: Map,
}

impl NodeInfo {
    /// `None` if there is no such node. A link at the end of the path is followed.
    pub async fn fetch(client: &Client, path: &Path) -> Result<Option<Self>> {
        Self::fetch_as(client, path, path).await
    }

    /// As [`NodeInfo::fetch`], but a link describes itself.
    pub async fn fetch_exactly(client: &Client, path: &Path) -> Result<Option<Self>> {
        Self::fetch_as(client, &path.no_follow(), path).await
    }

    /// As [`NodeInfo::fetch`], for a node that must exist.
    pub async fn require(client: &Client, path: &Path) -> Result<Self> {
        match Self::fetch(client, path).await? {
            Some(node) => Ok(node),
            None => Err(explain_missing(client, path).await),
        }
    }

    pub(super) async fn fetch_as(client: &Client, address: &Path, path: &Path) -> Result<Option<Self>> {
        let keys = [DESCRIPTION, STORAGE_ATTRIBUTES, &BOOKKEEPING].concat();
        let Some(attributes) = client.attributes_optional(address, &keys).await? else { return Ok(None) };
        let text = |key| {
            let value = attributes.get(key).and_then(Node::as_str);
            value.ok_or_else(|| Error::failed(format!("{path} on {} shows no @{key}", client.name())))
        };
        let (id, kind) = (text("id")?.to_owned(), NodeKind::from_type(text("type")?));
        let schema = match attributes.get("schema").filter(|_| kind == NodeKind::Table) {
            Some(schema) => TableSchema {
                schema: Schema::from_node(schema).with_context(|| format!("the schema of {path}"))?,
                strong: text("schema_mode")? == "strong",
            },
            None => TableSchema::schemaless(),
        };
        Ok(Some(Self { path: path.clone(), id, kind, schema, attributes }))
    }

    /// The path that stays with this very node, whatever happens to its name.
    pub fn address(&self) -> Path {
        let object = Path::object(&self.id);
        if self.kind == NodeKind::Link { object.no_follow() } else { object }
    }

    /// Where the node really is, if `path` led through links.
    pub fn resolved_path(&self) -> Path {
        self.attributes.get("path").and_then(Node::as_bytes).map_or_else(|| self.path.clone(), Path::from_bytes)
    }

    /// Where a link points.
    pub fn link_target(&self) -> Option<Path> {
        self.attributes.get("target_path").and_then(Node::as_bytes).map(Path::from_bytes)
    }

    /// 0 if the node has no such attribute.
    pub fn number(&self, key: &str) -> u64 {
        self.attributes.get(key).and_then(Node::as_u64).unwrap_or(0)
    }

    pub fn is_dynamic(&self) -> bool {
        self.attributes.get("dynamic").and_then(Node::as_bool) == Some(true)
    }

    /// The rows of a static table, or the bytes of a file. A count that is hidden is not taken for 0.
    pub fn length(&self) -> Result<u64> {
        let key = self.kind.length_attribute();
        let length = self.attributes.get(key).and_then(Node::as_u64);
        length.ok_or_else(|| Error::failed(format!("{} shows no @{key}, so a copy could not be checked", self.path)))
    }

    /// About how many bytes the content takes when it is not compressed.
    pub fn weight(&self) -> u64 {
        self.number("data_weight").max(self.number("uncompressed_data_size"))
    }

    /// Those of `keys` that the node has.
    pub fn pick(&self, keys: &[&str]) -> Map {
        keys.iter().filter_map(|key| Some((*key, self.attributes.get(key)?.clone()))).collect()
    }

    /// Sizes that a commit leaves as they are, and that almost any write changes.
    pub fn content_measures(&self) -> Map {
        self.pick(&["row_count", "chunk_count", "data_weight", "compressed_data_size", "uncompressed_data_size"])
    }

    /// The attributes that describe how the content is stored, and so travel with it.
    pub fn storage(&self) -> Map {
        match self.kind {
            NodeKind::Table => self.pick(STORAGE_ATTRIBUTES),
            NodeKind::File => self.pick(&["compression_codec", "erasure_codec"]),
            _ => Map::new(),
        }
    }

    /// Without ytferry's and ytclone's own.
    pub fn user_attribute_keys(&self) -> Vec<BString> {
        let keys = self.attributes.get("user_attribute_keys").and_then(Node::as_list).unwrap_or_default();
        let keys = keys.iter().filter_map(Node::as_bytes).map(BString::from);
        keys.filter(|key| !BOOKKEEPING.iter().any(|name| key == name)).collect()
    }

    /// Of a document or a scalar node.
    pub async fn value(&self, client: &Client) -> Result<Node> {
        client.get(&self.kind.value_path(self.address())).await
    }

    pub async fn user_attributes(&self, client: &Client) -> Result<Map> {
        match self.user_attribute_keys() {
            keys if keys.is_empty() => Ok(Map::new()),
            keys => client.attributes(&self.address(), &keys).await,
        }
    }
}

/// The names in a directory, in order, with their kinds and those of `keys` that they have. Staging is left out.
pub async fn children(client: &Client, directory: &Path, keys: &[&str]) -> Result<Vec<(BString, NodeKind, Map)>> {
    let listing = client.list(directory, &[&["type"], keys].concat()).await?;
    let describe = |(name, attributes): (BString, Map)| {
        let kind = NodeKind::from_type(attributes.get("type").and_then(Node::as_str).unwrap_or_default());
        (name, kind, attributes)
    };
    Ok(listing.into_iter().filter(|(name, _)| !staging::is_staging(name)).map(describe).collect())
}

/// How many children a node has, from a listing of its parent that asked for `count`.
pub fn child_count(listed: &Map) -> usize {
    listed.get("count").and_then(Node::as_u64).unwrap_or(0) as usize
}

pub(super) async fn explain_missing(client: &Client, path: &Path) -> Error {
    let missing = Error::failed(format!("{path} does not exist on {}", client.name()));
    let Some((parent, name)) = path.split_last() else { return missing };
    let Ok(siblings) = client.outside_transaction().list(&parent, &[]).await else {
        return missing.with_hint(format!("check the path and the cluster; {parent} cannot be listed either"));
    };
    let names: Vec<_> = siblings.iter().map(|(name, _)| name.to_string()).collect();
    match ytferry_model::nearest_name(&name.to_string(), names.iter().map(String::as_str)) {
        Some(nearest) => missing.with_hint(format!("did you mean {}?", parent.child(nearest))),
        None => missing.with_hint("check the path and the cluster"),
    }
}
