//! Local files, S3 objects and standard input.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use ytferry_connectors::cypress::NodeInfo;
use ytferry_connectors::dynamic::key_names;
use ytferry_engine::{Error, Fault, Result};
use ytferry_model::batch::Format;
use ytferry_model::schema::Schema;
use ytferry_model::yson::{Map, Node, ShapeError, from_node};

use super::LoadTable;
use crate::files::{Files, FilesSpec, InputFile, loose_name};
use crate::load::{Cleanup, Loader, Output, layout};
use crate::paths::own_name;

/// These declare their types, where other formats only suggest them.
const TYPED_FORMATS: &[&str] = &["arrow", "parquet"];
/// These match a header to a column whatever its case and spacing.
const HEADED_FORMATS: &[&str] = &["csv", "tsv"];
const OPENED_AT_ONCE: usize = 8;

#[derive(Clone)]
pub struct FilesSource {
    pub files: FilesSpec,
    /// Under `output_directory`, the one table for all files. Without it each has its own.
    table: Option<String>,
}

impl FilesSource {
    pub(super) fn read(mut keys: Map) -> Result<Self, ShapeError> {
        let table = keys.remove("table").map(|name| from_node(&name).map_err(|error| error.inside("table")));
        Ok(Self { table: table.transpose()?, files: from_node(&keys.into())? })
    }

    /// `files` are all that the source names, or some of them.
    pub async fn tables(&self, loader: &Loader, files: &Files) -> Result<Vec<LoadTable>> {
        let would_lose_rows = files.is_empty() || loader.spec.cleanup_policy == Some(Cleanup::Drop);
        if let Some(url) = files.unmatched.as_ref().filter(|_| would_lose_rows && !loader.spec.allow_empty) {
            return Err(Error::failed(format!("no file matches {url}"))
                .with_hint("a relative path starts at the spec's file; `allow_empty = %true` loads no rows"));
        }
        let mut groups = BTreeMap::<String, Vec<InputFile>>::new();
        match (&self.table, &loader.spec.output) {
            (Some(name), _) => groups.extend([(name.clone(), files.inputs.clone())]),
            (None, Output::Table(path)) => {
                let name = own_name(path);
                groups.insert(name, files.inputs.clone());
            }
            (None, Output::Directory(_)) => {
                files
                    .inputs
                    .iter()
                    .for_each(|file| groups.entry(file.stem().to_owned()).or_default().push(file.clone()));
            }
        }
        let opening: Vec<_> =
            groups.into_iter().map(|(name, inputs)| self.open(loader, name, files.with(inputs))).collect();
        let tables: Vec<_> = stream::iter(opening).buffered(OPENED_AT_ONCE).try_collect().await?;
        Ok(tables.into_iter().flatten().collect())
    }

    /// `None` if there is neither a file nor a schema to make a table of.
    async fn open(&self, loader: &Loader, name: String, files: Files) -> Result<Option<LoadTable>> {
        let old = NodeInfo::fetch(&loader.cluster, &loader.path_of(&name, None)?).await?;
        let format = files.format.format().name.as_str();
        let declares_types = self.files.schema.is_some() || TYPED_FORMATS.contains(&format);
        // After transforms, the table's types say nothing of the files'.
        let is_guide = |old: &Schema| old.strict && !loader.transforms.matches(&name, files.name());
        let old = old.map(|old| old.schema.schema).filter(is_guide);
        let schema = match (files.schema(None).await, old.as_ref()) {
            (declared, _) if declares_types && (self.files.schema.is_some() || !files.is_empty()) => declared?,
            (_, None) if files.is_empty() => return Ok(None),
            (inferred, None) => inferred?,
            (Err(unsuited_options), _) if unsuited_options.fault == Fault::Spec => return Err(unsuited_options),
            (Ok(inferred), Some(old)) if !lacks_names(files.format.format()) => {
                guided_by(old, inferred, HEADED_FORMATS.contains(&format))
            }
            // What defeats a guess, such as dates that can be read in two ways, may not matter to the table's types.
            (_, Some(old)) => as_rows(old),
        };
        let range_bytes = loader.range_bytes(files.inputs.iter().map(InputFile::size).sum());
        let source = Arc::new(files.source(range_bytes).await?.bundled(range_bytes));
        Ok(Some(LoadTable {
            key: if schema.unique_keys || loader.spec.dynamic().is_some() { key_names(&schema) } else { Vec::new() },
            identity: files.identity().map(|files| Node::list([files, range_bytes.into()])),
            is_inferred: !declares_types,
            ..LoadTable::new(name, files.name().to_owned(), schema.unsorted(), files.format.clone(), source)
        }))
    }
}

fn lacks_names(format: &Format) -> bool {
    let options = &format.options.0;
    options.get("header").and_then(Node::as_bool) == Some(false) && !options.contains_key("columns")
}

fn as_rows(table: &Schema) -> Schema {
    layout::plain(&table.project(|column| !column.is_computed() && column.name != layout::DUMMY_COLUMN))
}

/// The inferred columns, each with the name and type that the table has for it.
fn guided_by(table: &Schema, mut inferred: Schema, matches_loosely: bool) -> Schema {
    let known = as_rows(table);
    let exact: Vec<_> = inferred.columns.iter().map(|column| column.name.clone()).collect();
    for column in &mut inferred.columns {
        let alike = || {
            known.columns.iter().find(|other| {
                matches_loosely && !exact.contains(&other.name) && loose_name(&other.name) == loose_name(&column.name)
            })
        };
        if let Some(there) = known.column(&column.name).or_else(alike) {
            *column = there.clone();
        }
    }
    if inferred.strict { inferred } else { known }
}
