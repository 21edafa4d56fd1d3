//! The `source` key of a load. Each kind of source is a function that gives [`LoadTable`]s.

mod cluster;
pub mod database;
mod files;

use std::sync::Arc;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use ytferry_engine::{Result, Source};
use ytferry_model::schema::Schema;
use ytferry_model::yson::{Map, Node, ShapeError, from_node};
use ytferry_yt::Client;

use self::cluster::ClusterSource;
use self::database::DatabaseSource;
pub use self::files::FilesSource;
use crate::Job;
use crate::transforms::{LoadedFormat, TablePlan};

#[derive(Clone)]
pub enum SourceSpec {
    Files(FilesSource),
    Cluster(ClusterSource),
    Database(DatabaseSource),
}

impl SourceSpec {
    const TYPES: &[&str] = &["files", "stdin", "yt", "postgresql", "mysql"];

    fn read(node: &Node) -> Result<Self, ShapeError> {
        let mut keys: Map = from_node(node)?;
        let kind = keys.remove("type").ok_or_else(|| ShapeError::new("a source needs a `type`, such as `files`"))?;
        match from_node::<String>(&kind)?.as_str() {
            "files" => FilesSource::read(keys).map(Self::Files),
            "stdin" if keys.insert("url", "-").is_none() => FilesSource::read(keys).map(Self::Files),
            "stdin" => Err(ShapeError::new("standard input has no `url`")),
            "yt" => from_node(&keys.into()).map(Self::Cluster),
            kind @ ("postgresql" | "mysql") => DatabaseSource::read(kind, keys).map(Self::Database),
            other => Err(ShapeError::unknown("source type", other, Self::TYPES)),
        }
    }

    /// The cluster that the rows come from, if they come from one.
    pub(super) fn cluster(&self, job: &Job, destination: &Client) -> Result<Option<Client>> {
        if let Self::Cluster(source) = self { source.connect(job, destination).map(Some) } else { Ok(None) }
    }

    pub fn database(&self) -> Option<&DatabaseSource> {
        if let Self::Database(source) = self { Some(source) } else { None }
    }

    pub fn files(&self) -> Option<&FilesSource> {
        if let Self::Files(source) = self { Some(source) } else { None }
    }
}

impl<'de> Deserialize<'de> for SourceSpec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::read(&Node::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

/// One table of a source.
#[derive(Clone)]
pub struct LoadTable {
    /// Its path below `output_directory`.
    pub name: String,
    /// As messages name it. A transform's `tables` match this or the name.
    pub full: String,
    pub schema: Schema,
    pub format: LoadedFormat,
    pub source: Arc<dyn Source>,
    /// The source's own primary key, if it has one.
    pub key: Vec<String>,
    pub has_unique_keys: bool,
    /// Equal for two runs only if each range holds the same rows. Without one, nothing is resumed.
    pub identity: Option<Node>,
    /// Set on a static table by the transaction that publishes the rows.
    pub attributes: Map,
    /// Whether the types are a guess from some of the rows.
    pub is_inferred: bool,
    /// Whether a cluster has checked the rows against the schema, so that another can take them as they are.
    pub is_verbatim: bool,
    /// Rows that come back from a workspace have been through the transforms, which may have given them a label.
    pub(crate) label: Option<Vec<u8>>,
}

impl LoadTable {
    pub fn new(name: String, full: String, schema: Schema, format: LoadedFormat, source: Arc<dyn Source>) -> Self {
        Self {
            name,
            full,
            schema,
            format,
            source,
            key: Vec::new(),
            has_unique_keys: false,
            identity: None,
            attributes: Map::new(),
            is_inferred: false,
            is_verbatim: false,
            label: None,
        }
    }

    /// The source's key under the names that the transforms give it.
    pub(super) fn key_after(&self, plan: &TablePlan) -> Vec<String> {
        plan.steps().iter().fold(self.key.clone(), |key, step| renamed(key, &step.declared().renames))
    }

    /// Whether no two rows can have one `key` after the transforms.
    pub(super) fn keeps_unique_keys(&self, plan: &TablePlan, key: &[String]) -> bool {
        let mut own = self.key.clone();
        for step in plan.steps().iter().map(|step| step.declared()) {
            let is_touched =
                |name: &String| step.drops.contains(name) || step.writes.iter().any(|(new, _)| new == name);
            if step.multiplies || own.iter().any(is_touched) {
                return false;
            }
            own = renamed(own, &step.renames);
        }
        self.has_unique_keys && !own.is_empty() && own.iter().all(|name| key.contains(name))
    }
}

fn renamed(names: Vec<String>, renames: &[(String, String)]) -> Vec<String> {
    let rename = |name: String| renames.iter().find(|(old, _)| *old == name).map_or(name, |(_, new)| new.clone());
    names.into_iter().map(rename).collect()
}
