use std::collections::BTreeMap;
use std::num::{NonZeroU64, NonZeroUsize};

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use ytferry_connectors::cypress::NodeAttributes;
use ytferry_engine::{Context, Error, Result};
use ytferry_model::ypath::{Path, RichPath};
use ytferry_model::yson::{self, Map, Node, from_node};
use ytferry_model::{MAX_ROW_BYTES, map};
use ytferry_yt::{Atomicity, MAX_ROWS_PER_TRANSACTION, Sharding};

use super::SourceSpec;
use crate::paths::node_path;
use crate::spec::{Keys, OneOrMany, Patterns, Period, Size};
use crate::transforms::TransformKeys;

/// The longest string or YSON value of a dynamic table.
const MAX_DYNAMIC_VALUE_BYTES: u64 = 16 << 20;
const MAX_TABLETS: u64 = 10_000;
/// Attributes that no transaction may change.
const ACCESS_ATTRIBUTES: &[&str] =
    &["account", "acl", "inherit_acl", "media", "primary_medium", "replication_factor", "vital"];
const REFUSED_ATTRIBUTES: &[&str] = &["dynamic", "owner", "pivot_keys", "schema", "tablet_count"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cleanup {
    /// The new rows replace the table.
    Drop,
    /// The table is kept, and the new rows are added.
    Disabled,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LoadMode {
    #[default]
    Auto,
    Direct,
    ViaStatic,
}

#[derive(Debug, Clone)]
pub enum Output {
    Table(Path),
    Directory(Path),
}

#[derive(Clone)]
pub enum Kind {
    Static(StaticKeys),
    Dynamic(DynamicKeys),
}

#[derive(Clone)]
pub struct LoadSpec {
    pub kind: Kind,
    pub source: SourceSpec,
    pub output: Output,
    pub key_columns: KeyColumns,
    pub cleanup_policy: Option<Cleanup>,
    pub allow_empty: bool,
    pub schema_migration: bool,
    pub discard_large_values: bool,
    pub max_value_bytes: u64,
    /// Every setting of the tables that the spec gives, under its attribute's name.
    pub attributes: NodeAttributes,
    /// For the sort operation.
    pub operation_spec: Map,
    pub transforms: TransformKeys,
    pub copy_unchanged: Patterns,
}

#[derive(Deserialize)]
struct CommonKeys {
    source: SourceSpec,
    #[serde(alias = "output_path")]
    output_table_path: Option<RichPath>,
    output_directory: Option<RichPath>,
    #[serde(default)]
    key_columns: KeyColumns,
    cleanup_policy: Option<Cleanup>,
    #[serde(default)]
    allow_empty: bool,
    schema_migration: Option<bool>,
    #[serde(default)]
    discard_large_values: bool,
    max_value_size: Option<Size>,
    optimize_for: Option<OptimizeFor>,
    primary_medium: Option<String>,
    #[serde(default)]
    attributes: Map,
    #[serde(default)]
    copy_unchanged: Patterns,
    pool: Option<String>,
    #[serde(default)]
    operation_spec: Map,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct StaticKeys {
    /// By the source's own primary key.
    pub sorted: bool,
    pub sort_by: OneOrMany<String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct DynamicKeys {
    pub load_mode: LoadMode,
    atomicity: Option<Atomicity>,
    ttl: Option<Period>,
    tablet_cell_bundle: Option<String>,
    in_memory_mode: Option<InMemoryMode>,
    pub hash_columns: OneOrMany<String>,
    tablet_count: Option<NonZeroU64>,
    pivot_keys: Option<Vec<Vec<Node>>>,
    batch_rows: Option<NonZeroUsize>,
    batch_size: Option<Size>,
    parallel_writes: Option<NonZeroUsize>,
}

#[derive(Clone, Copy, Deserialize, serde::Serialize)]
#[serde(rename_all = "snake_case")]
enum OptimizeFor {
    Lookup,
    Scan,
}

#[derive(Clone, Copy, Deserialize, serde::Serialize)]
#[serde(rename_all = "snake_case")]
enum InMemoryMode {
    None,
    Compressed,
    Uncompressed,
}

/// One key for every table, or a key for each of some tables.
#[derive(Clone, Default)]
pub struct KeyColumns {
    all: Vec<String>,
    pub by_table: BTreeMap<String, Vec<String>>,
}

impl KeyColumns {
    /// Refuses a table that is not among these, each given by its name and its full name.
    pub fn check<'a>(&self, tables: impl Iterator<Item = (&'a str, String)>) -> Result<()> {
        let (names, full): (Vec<_>, Vec<_>) = tables.unzip();
        match self.by_table.keys().find(|name| !names.contains(&name.as_str()) && !full.contains(name)) {
            Some(name) => {
                Err(Error::spec(yson::ShapeError::unknown("table", name, &names)).context("in `key_columns`"))
            }
            None => Ok(()),
        }
    }

    pub fn of(&self, name: &str, full: &str) -> &[String] {
        self.by_table.get(name).or(self.by_table.get(full)).unwrap_or(&self.all)
    }
}

impl<'de> Deserialize<'de> for KeyColumns {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let node = Node::deserialize(deserializer)?;
        let read = match node.as_map() {
            Some(_) => from_node(&node).map(|by_table| Self { by_table, all: Vec::new() }),
            None => from_node(&node).map(|OneOrMany(all)| Self { all, by_table: BTreeMap::new() }),
        };
        read.map_err(D::Error::custom)
    }
}

impl LoadSpec {
    /// `name` is `static_load` or `dynamic_load`.
    pub fn new(name: &str, mut keys: Keys) -> Result<Self> {
        let kind = if name == "dynamic_load" { Kind::Dynamic(keys.take()?) } else { Kind::Static(keys.take()?) };
        let transforms = keys.take()?;
        let common: CommonKeys = keys.finish()?;

        let output = match (&common.output_table_path, &common.output_directory) {
            (Some(table), None) => Output::Table(plain_path(table).context("in `output_table_path`")?),
            (None, Some(directory)) => Output::Directory(plain_path(directory).context("in `output_directory`")?),
            _ => return Err(Error::spec("give `output_table_path` for one table, or `output_directory` for many")),
        };
        let mut settings = Map::new();
        settings.extend(
            common
                .optimize_for
                .map(|layout| yson::to_node(&layout))
                .transpose()?
                .map(|layout| ("optimize_for", layout)),
        );
        settings.extend(common.primary_medium.map(|medium| ("primary_medium", medium)));
        let longest_value = match &kind {
            Kind::Dynamic(dynamic) => {
                dynamic.check()?;
                settings.extend(dynamic.settings()?);
                MAX_DYNAMIC_VALUE_BYTES
            }
            Kind::Static(keys)
                if !keys.sort_by.0.is_empty()
                    && (keys.sorted
                        || !common.key_columns.all.is_empty()
                        || !common.key_columns.by_table.is_empty()) =>
            {
                return Err(Error::spec("`sort_by` cannot go with a primary key, which sorts the table too"));
            }
            Kind::Static(_) => MAX_ROW_BYTES as u64,
        };
        let max_value_bytes = common.max_value_size.map_or(longest_value, |size| size.0);
        if max_value_bytes > longest_value {
            return Err(Error::spec(format!("`max_value_size` is at most {}MiB here", longest_value >> 20)));
        }
        let mut operation_spec = common.operation_spec;
        operation_spec.extend(common.pool.map(|pool| ("pool", pool)));
        Ok(Self {
            kind,
            source: common.source,
            output,
            key_columns: common.key_columns,
            cleanup_policy: common.cleanup_policy,
            allow_empty: common.allow_empty,
            schema_migration: common.schema_migration.unwrap_or(true),
            discard_large_values: common.discard_large_values,
            max_value_bytes,
            attributes: attributes(common.attributes, settings)?,
            operation_spec,
            transforms,
            copy_unchanged: common.copy_unchanged,
        })
    }

    pub fn name(&self) -> &'static str {
        if self.dynamic().is_some() { "dynamic_load" } else { "static_load" }
    }

    pub fn dynamic(&self) -> Option<&DynamicKeys> {
        if let Kind::Dynamic(keys) = &self.kind { Some(keys) } else { None }
    }
}

fn plain_path(rich: &RichPath) -> Result<Path> {
    if !rich.attributes.is_empty() {
        return Err(Error::spec("the path of a load takes no attributes, ranges or columns").with_hint(
            "`cleanup_policy = disabled` adds to a table, `attributes` has its settings, and `source` its `schema`",
        ));
    }
    node_path(&rich.path)
}

fn attributes(mut custom: Map, settings: Map) -> Result<NodeAttributes> {
    if let Some(key) = REFUSED_ATTRIBUTES.iter().find(|key| custom.contains_key(key)) {
        return Err(Error::spec(format!("`attributes` cannot give `{key}`, which the load decides")));
    }
    if let Some(key) = settings.keys().find(|key| custom.contains_key(key)) {
        return Err(Error::spec(format!("`{key}` in `attributes` is already set by another key of the spec")));
    }
    custom.extend(settings);
    let access = ACCESS_ATTRIBUTES.iter().filter_map(|key| Some((*key, custom.remove(key)?))).collect();
    Ok(NodeAttributes { plain: custom, access, remove_others: false })
}

impl DynamicKeys {
    fn check(&self) -> Result<()> {
        Err(Error::spec(if self.batch_rows() > MAX_ROWS_PER_TRANSACTION {
            format!("`batch_rows` is at most {MAX_ROWS_PER_TRANSACTION}")
        } else if self.tablet_count.is_some_and(|count| count.get() > MAX_TABLETS) {
            format!("`tablet_count` is at most {MAX_TABLETS}")
        } else if self.pivot_keys.is_some() && (self.tablet_count.is_some() || !self.hash_columns.0.is_empty()) {
            "`pivot_keys` cannot go with `tablet_count` or `hash_columns`".to_owned()
        } else if self.pivot_keys.as_ref().is_some_and(|keys| keys.first().is_none_or(|first| !first.is_empty())) {
            "the first of `pivot_keys` is the empty key, as in [[]; [100]; [200]]".to_owned()
        } else if self.ttl.is_some_and(|ttl| ttl.0.as_secs() == 0) {
            "`ttl` is at least a second; leave it out to keep rows for good".to_owned()
        } else {
            return Ok(());
        }))
    }

    fn settings(&self) -> Result<Map> {
        let mut settings = Map::new();
        settings.extend(self.atomicity.map(|atomicity| ("atomicity", atomicity.name())));
        settings.extend(self.tablet_cell_bundle.clone().map(|bundle| ("tablet_cell_bundle", bundle)));
        if let Some(mode) = self.in_memory_mode {
            settings.insert("in_memory_mode", yson::to_node(&mode)?);
        }
        if let Some(ttl) = self.ttl {
            // `max_data_ttl` alone removes nothing, and rows go only when a compaction comes.
            let millis = i64::try_from(ttl.0.as_millis()).unwrap_or(i64::MAX);
            settings.extend(map! {
                "min_data_versions" => 0_i64,
                "max_data_versions" => 1_i64,
                "min_data_ttl" => 0_i64,
                "max_data_ttl" => millis,
                "auto_compaction_period" => millis,
            });
        }
        Ok(settings)
    }

    pub fn sharding(&self) -> Option<Sharding> {
        match (&self.pivot_keys, self.tablet_count.map(NonZeroU64::get)) {
            (Some(keys), _) => Some(Sharding::PivotKeys(keys.iter().cloned().map(Node::list).collect())),
            (_, Some(count)) if self.hash_columns.0.is_empty() => Some(Sharding::TabletCount(count)),
            (_, Some(count)) => {
                let pivot = |index: u64| Node::list((index > 0).then_some(u64::MAX / count * index));
                Some(Sharding::PivotKeys((0..count).map(pivot).collect()))
            }
            (None, None) => None,
        }
    }

    pub fn batch_rows(&self) -> usize {
        self.batch_rows.map_or(50_000, NonZeroUsize::get)
    }

    pub fn batch_bytes(&self) -> usize {
        self.batch_size.map_or(4 << 20, |size| size.0 as usize)
    }

    pub fn parallel_writes(&self) -> usize {
        self.parallel_writes.map_or(8, NonZeroUsize::get)
    }
}
