//! Rich paths in specs. A cluster ignores attributes that it does not know, so that a misspelt `append` replaces a
//! table; here they are refused.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use ytferry_connectors::cypress::{STORAGE_ATTRIBUTES, Selection};
use ytferry_engine::{Error, Result};
use ytferry_model::schema::Schema;
use ytferry_model::ypath::{Path, RichPath, Root, Step};
use ytferry_model::yson::{Map, ShapeError};

/// A node to read, and perhaps only some of its rows and columns.
#[derive(Debug, Clone)]
pub struct InputPath {
    pub path: Path,
    pub selection: Selection,
}

/// A node to write, and how.
#[derive(Debug, Clone)]
pub struct OutputPath {
    pub path: Path,
    pub append: bool,
    pub schema: Option<Schema>,
    /// Codecs and `optimize_for`.
    pub storage: Map,
}

impl InputPath {
    pub fn new(rich: &RichPath) -> Result<Self> {
        refuse_others(rich, &["columns", "ranges"])?;
        let selection = Selection::new(rich.columns()?, rich.ranges()?)?;
        Ok(Self { path: node_path(&rich.path)?, selection })
    }
}

impl OutputPath {
    pub fn new(rich: &RichPath) -> Result<Self> {
        if rich.attributes.contains_key("columns") || rich.attributes.contains_key("ranges") {
            return Err(Error::spec("an output path cannot select rows or columns; a write replaces the whole table"));
        }
        // RemoteCopy asks for `create`; here a missing output is always created.
        refuse_others(rich, &[&["append", "schema", "create"], STORAGE_ATTRIBUTES].concat())?;
        let mut storage = rich.attributes.clone();
        storage.retain(|key, _| STORAGE_ATTRIBUTES.iter().any(|name| key == name));
        let output =
            Self { path: node_path(&rich.path)?, append: rich.append()?, schema: rich.attribute("schema")?, storage };
        if output.append && (output.schema.is_some() || !output.storage.is_empty()) {
            return Err(Error::spec("`append` keeps the table's schema and codecs, so the path cannot give them"));
        }
        Ok(output)
    }
}

impl From<Path> for OutputPath {
    fn from(path: Path) -> Self {
        Self { path, append: false, schema: None, storage: Map::new() }
    }
}

fn refuse_others(rich: &RichPath, known: &[&str]) -> Result<()> {
    match rich.attributes.keys().find(|key| !known.iter().any(|name| *key == name)) {
        Some(key) if key == "cluster" => {
            Err(Error::spec("name the cluster with its own key in the spec, not before the path"))
        }
        Some(key) => Err(ShapeError::unknown("path attribute", &key.to_string(), known).into()),
        None => Ok(()),
    }
}

/// The last step of `path`, as patterns and tables are named by it. It is empty for an id.
pub(crate) fn own_name(path: &Path) -> String {
    path.split_last().map(|(_, name)| name.to_string()).unwrap_or_default()
}

/// The path of one node, in its usual spelling. A `/` at the end, as completion leaves it, is dropped.
pub fn node_path(typed: &Path) -> Result<Path> {
    let (root, steps) = typed.steps().or_else(|error| match typed.as_str().strip_suffix('/') {
        Some(trimmed) if !trimmed.is_empty() => Path::new(trimmed).steps(),
        _ => Err(error),
    })?;
    if !steps.iter().all(|step| matches!(step, Step::Child(_))) {
        return Err(Error::spec(format!(
            "`{typed}` does not name one node; put a backslash before @, & or * in a name"
        )));
    }
    if root == Root::Cypress && steps.is_empty() {
        return Err(Error::spec("the root of a cluster cannot be read or written whole"));
    }
    Ok(Path::from_steps(&root, &steps))
}

impl<'de> Deserialize<'de> for InputPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(&RichPath::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}

impl<'de> Deserialize<'de> for OutputPath {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::new(&RichPath::deserialize(deserializer)?).map_err(D::Error::custom)
    }
}
