//! Transforms for the tables of an export or a restore.

use ytferry_archive::{RowFormat, TableFormat};
use ytferry_engine::{Error, Result};
use ytferry_model::batch::Format;
use ytferry_model::schema::Schema;
use ytferry_yt::Client;

use crate::Job;
use crate::spec::Patterns;
use crate::transforms::{LoadedFormat, Surroundings, Table, TablePlan, TransformKeys, Transforms};

pub struct RowPath {
    transforms: Transforms,
    is_empty: bool,
    copy_unchanged: Patterns,
}

/// A table as patterns name it: below the input, or by its own name if it is the input; and in full.
#[derive(Clone, Copy)]
pub struct TableName<'a> {
    pub relative: &'a str,
    pub full: &'a str,
}

impl<'a> TableName<'a> {
    pub fn new(relative: &'a str, full: &'a str) -> Self {
        Self { relative: if relative.is_empty() { full.rsplit('/').next().unwrap_or(full) } else { relative }, full }
    }
}

impl RowPath {
    pub async fn load(
        job: &Job,
        keys: &TransformKeys,
        copy_unchanged: &Patterns,
        cluster: Option<&Client>,
    ) -> Result<Self> {
        let around =
            Surroundings { directory: &job.directory, cluster, source_cluster: cluster, progress: &job.run.progress };
        let transforms = Transforms::load(keys, around).await?;
        Ok(Self { transforms, is_empty: keys.is_empty(), copy_unchanged: copy_unchanged.clone() })
    }

    pub fn is_empty(&self) -> bool {
        self.is_empty
    }

    /// Whether the table's rows change. With transforms, a table that none matches must be listed as unchanged.
    pub fn changes(&self, table: TableName<'_>) -> Result<bool> {
        if self.is_empty { Ok(false) } else { self.transforms.covers(table.relative, table.full, &self.copy_unchanged) }
    }

    /// For rows that change their format even if no transform applies.
    pub async fn plan_conversion(
        &self,
        table: TableName<'_>,
        schema: &Schema,
        input: &LoadedFormat,
        output: &LoadedFormat,
    ) -> Result<TablePlan> {
        let transforms = if self.changes(table)? { self.transforms.clone() } else { self.transforms.none() };
        transforms.plan(Table { relative: table.relative, full: table.full, schema, input, output }).await
    }

    pub async fn plan(
        &self,
        table: TableName<'_>,
        schema: &Schema,
        input: &TableFormat,
        output: &TableFormat,
    ) -> Result<TablePlan> {
        let (input, output) = (&codec(input).await?, &codec(output).await?);
        self.transforms.plan(Table { relative: table.relative, full: table.full, schema, input, output }).await
    }
}

async fn codec(format: &TableFormat) -> Result<LoadedFormat> {
    match format.name {
        // An archive's YSON only spells out the defaults of this one.
        RowFormat::Yson => LoadedFormat::table_yson().await,
        RowFormat::Skiff => {
            LoadedFormat::load(Format::from_node(&format.to_node()?).map_err(Error::failed)?, "".as_ref()).await
        }
    }
}
