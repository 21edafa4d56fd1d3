//! Rows from files or from a table, in order, to one file or stream.
//!
//! Several ranges are decoded at once, and where the format allows it several batches are encoded at once.

mod encoders;
mod ordered;
mod verbatim;

use std::path::Path;
use std::sync::Arc;

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use ytferry_connectors::cypress::{NodeKind, NodeSource, Snapshot};
use ytferry_connectors::files::Output;
use ytferry_engine::pipeline::Batches;
use ytferry_engine::{Error, Fault, Result, Source};
use ytferry_model::batch::Batch;
use ytferry_model::schema::Schema;

use crate::Job;
use crate::files::{Compression, FileFormat, Files, FilesSpec};
use crate::paths::InputPath;
use crate::transforms::{LoadedFormat, Surroundings, Table, TransformKeys, Transforms};

/// Small enough for the batches of a range to wait in memory until its turn comes.
const FILE_RANGE_BYTES: u64 = 8 << 20;
const TABLE_RANGE_BYTES: u64 = 16 << 20;
/// These hold any value in any column, so between them nothing is inferred that a later row could contradict.
const SELF_DESCRIBING: [&str; 2] = ["json", "yson"];

/// Rows that have yet to be decoded.
pub struct Input {
    source: Arc<dyn Source>,
    format: LoadedFormat,
    schema: Schema,
    is_inferred: bool,
}

impl Input {
    /// The rows of one snapshot of a table.
    pub async fn table(job: &Job, InputPath { path, selection }: &InputPath) -> Result<Self> {
        let transaction = job.cluster()?.start_transaction(&format!("read {path}")).await?;
        let snapshot = Snapshot::take(transaction.into(), path).await?;
        if snapshot.node.kind != NodeKind::Table {
            return Err(Error::failed(format!("{path} is a {}, not a table", snapshot.node.kind)));
        }
        let source = NodeSource::open(snapshot, selection, Some(TABLE_RANGE_BYTES)).await?;
        let (schema, format) = (source.schema.schema.clone(), LoadedFormat::table_yson().await?);
        Ok(Self { source: Arc::new(source), format, schema, is_inferred: false })
    }

    /// For a reader of the first rows only, since cutting a file reads all of it.
    pub async fn start_of_files(job: &Job, spec: &FilesSpec) -> Result<Self> {
        Self::files(&open_files(job, spec).await?, spec.schema.clone(), u64::MAX).await
    }

    async fn files(files: &Files, schema: Option<Schema>, range_bytes: u64) -> Result<Self> {
        let is_inferred = schema.is_none() && !files.format.description().random_access;
        let schema = async { if let Some(schema) = schema { Ok(schema) } else { files.schema(None).await } };
        let (schema, source) = tokio::try_join!(schema, files.source(range_bytes))?;
        Ok(Self { source: Arc::new(source), format: files.format.clone(), schema, is_inferred })
    }

    pub fn name(&self) -> String {
        self.source.name()
    }

    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// Dropping the stream stops the reading.
    pub async fn batches(&self, job: &Job) -> Result<BoxStream<'static, Result<Batch>>> {
        let batches = self.plan(job, &TransformKeys::default(), &LoadedFormat::table_yson().await?).await?;
        Ok(self.rows(job, &batches).map_ok(|(_, rows)| rows.batch).boxed())
    }

    async fn plan(&self, job: &Job, keys: &TransformKeys, output: &LoadedFormat) -> Result<Batches> {
        let progress = &job.run.progress;
        let around = Surroundings::without_clusters(&job.directory, progress);
        let (transforms, full) = (Transforms::load(keys, around).await?, &self.name());
        let relative = full.rsplit('/').next().unwrap_or(full);
        if !keys.is_empty() && !transforms.matches(relative, full) {
            return Err(Error::spec(format!("no transform's `tables` matches {full}")));
        }
        let plan = transforms.plan(Table { relative, full, schema: &self.schema, input: &self.format, output }).await?;
        Ok(plan.into_batches(self.source.clone()))
    }

    fn rows(&self, job: &Job, batches: &Batches) -> BoxStream<'static, Result<ordered::Item>> {
        let is_inferred = self.is_inferred;
        let advise = move |error: Error| match error {
            Error { fault: Fault::Final, hint: None, .. } if is_inferred && error.message.contains("column ") => {
                error.with_hint("the schema was inferred from the first rows; --schema gives another")
            }
            _ => error,
        };
        ordered::rows(batches.clone(), &job.run).map_err(advise).boxed()
    }

    /// A file appears whole or not at all.
    async fn write(self, job: &Job, transforms: &TransformKeys, to: &Destination) -> Result<()> {
        let batches = self.plan(job, transforms, &to.format).await?;
        let has_secrets = transforms.transforms.iter().any(|spec| !spec.secrets.is_empty());
        let progress = job.run.progress.clone();
        let rows = self.rows(job, &batches).inspect_ok(move |(_, rows)| {
            progress.update(|report| report.rows += rows.batch.rows as u64);
        });
        let progress = job.run.progress.clone();
        let bytes = encoders::encode(rows.boxed(), batches, &to.format, has_secrets).await?;
        let bytes = bytes.inspect_ok(move |piece| progress.update(|report| report.bytes += piece.len() as u64));
        to.output.write(ordered::ahead(bytes, 2)).await
    }
}

/// Where rows go, and in what form.
pub struct Destination {
    format: LoadedFormat,
    output: Output,
}

impl Destination {
    /// `url` is a file or `-`. Its name gives the format and the compression, unless they are stated.
    pub async fn new(
        job: &Job,
        url: &str,
        format: Option<FileFormat>,
        compression: Option<Compression>,
    ) -> Result<Self> {
        let format = format.or_else(|| FileFormat::of_name(url)).ok_or_else(|| {
            Error::spec(format!("the output's name, {url}, does not tell its format")).with_hint("name it with --to")
        })?;
        let (format, text) = format.load(&job.directory).await?;
        let mut output = Output::new(url, text, &Default::default(), &job.run.retry).await?;
        output.compression = compression.unwrap_or(output.compression);
        Ok(Self { format, output })
    }
}

async fn open_files(job: &Job, spec: &FilesSpec) -> Result<Files> {
    let files = spec.open_keeping_streams(job, true).await?;
    if files.is_empty() {
        return Err(Error::failed(format!("no file matches {}", files.name())));
    }
    Ok(files)
}

pub async fn convert(job: &Job, from: &FilesSpec, transforms: &TransformKeys, to: &Destination) -> Result<()> {
    let files = open_files(job, from).await?;
    if let Some(output) = to.output.location.as_ref().map(|location| location.url()) {
        let is_output = |name| name == output || Path::new(name).canonicalize().is_ok_and(|real| real == *output);
        if files.inputs.iter().any(|file| is_output(file.name())) {
            return Err(Error::spec(format!("{output} is both an input and the output")));
        }
    }
    let describes_itself =
        |format: &LoadedFormat| format.is_built_in() && SELF_DESCRIBING.contains(&&*format.format().name);
    let needs_no_schema = transforms.is_empty() && describes_itself(&files.format) && describes_itself(&to.format);
    let schema = from.schema.clone().or(needs_no_schema.then(Schema::schemaless));
    Input::files(&files, schema, FILE_RANGE_BYTES).await?.write(job, transforms, to).await
}

/// Writes the rows of one snapshot of a table.
pub async fn read(job: &Job, path: &InputPath, to: impl Future<Output = Result<Destination>>) -> Result<()> {
    let (to, table) = tokio::try_join!(to, Input::table(job, path))?;
    if to.format.is_built_in() && verbatim::is_as_stored(to.format.format(), &table.schema) {
        let rows = ordered::rows(verbatim::Verbatim(table.source), &job.run);
        return to.output.write(rows).await;
    }
    table.write(job, &TransformKeys::default(), &to).await
}

/// How many threads do one stage's work. The bound keeps memory the same on any machine.
fn workers() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from).min(4)
}
