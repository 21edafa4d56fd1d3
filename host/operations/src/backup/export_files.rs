//! `s3_export` with `layout = files`: each table as a directory of plain files that other programs read.

use std::sync::Arc;

use async_trait::async_trait;
use futures::TryStreamExt;
use tokio::task::spawn_blocking;
use ytferry_archive::names::encode_path;
use ytferry_archive::sha256;
use ytferry_archive::store::{Condition, Location, StoreUrl};
use ytferry_connectors::cypress::{NodeInfo, NodeKind, NodeSource, Selection, child_count, children};
use ytferry_connectors::dynamic::TabletSettings;
use ytferry_connectors::files::{FileSink, Manifest};
use ytferry_engine::tree::{self, Visited, Visitor};
use ytferry_engine::{Count, Error, Payload, Result, Route, Sink, Source, block, transfer};
use ytferry_model::batch::encode_all;
use ytferry_model::schema::Schema;
use ytferry_model::ypath::Path;
use ytferry_model::yson::{self, Node};
use ytferry_yt::Client;

use super::rows::{RowPath, TableName};
use super::{FilesExportSpec, attributes, reader, spec};
use crate::Job;
use crate::files::Compression;
use crate::transforms::{LoadedFormat, TablePlan};

const DEFAULT_FILE_SIZE: u64 = 128 << 20;
/// How much of a table is encoded to learn how large its rows come out.
const TRIAL_BYTES: u64 = 8 << 20;
/// A table lighter than this share of a file needs no trial.
const ONE_FILE_SHARE: u64 = 4;
/// Keeps the manifest small enough to be read whole.
const MOST_FILES: u64 = 100_000;

struct Exporter {
    job: Job,
    spec: FilesExportSpec,
    client: Client,
    prefix: Location,
    rows: RowPath,
    format: LoadedFormat,
}

struct Entry {
    path: Path,
    /// The number of steps from the root to the input that it lies in.
    depth: usize,
    kind: NodeKind,
    selection: Selection,
    /// As its parent's listing counted them.
    children: usize,
}

pub async fn run(job: &Job, spec: &FilesExportSpec) -> Result<()> {
    let client = job.cluster()?;
    let prefix = StoreUrl::parse(&spec.output_url, &job.directory)?.open(&spec.s3, &job.run.retry).await?;
    job.check_reach(&prefix).await?;
    let rows = RowPath::load(job, &spec.transforms, &spec.copy_unchanged, Some(&client)).await?;
    let (format, _) = spec.packing().0.load(&job.directory).await?;
    job.run.progress.set_route(Route::Transcode, format!("rows are written as {}", format.format().name));
    let mut roots = Vec::new();
    for input in &spec.input_paths.0 {
        let (path, selection) = (input.path.clone(), input.selection.clone());
        let (kind, depth) = (NodeInfo::require(&client, &path).await?.kind, spec::names(&path)?.len());
        roots.push(Entry { path, depth, kind, selection, children: 0 });
    }
    let exporter = Exporter { job: job.clone(), spec: spec.clone(), client, prefix, rows, format };
    tree::walk(&job.run, Arc::new(exporter), roots).await
}

#[async_trait]
impl Visitor for Exporter {
    type Node = Entry;

    fn name(&self, entry: &Entry) -> String {
        entry.path.to_string()
    }

    fn may_have_children(&self, entry: &Entry) -> bool {
        entry.kind == NodeKind::Directory
    }

    fn expected_children(&self, entry: &Entry) -> usize {
        entry.children
    }

    async fn visit(&self, entry: &Entry) -> Result<Visited<Entry>> {
        let names = spec::names(&entry.path)?;
        let relative = reader::joined(&names[entry.depth..]);
        if !relative.is_empty() && self.job.excludes(&self.spec.exclude, &relative, entry.path.as_str()) {
            return Ok(Visited::UNCOUNTED);
        }
        match &entry.kind {
            NodeKind::Table => {
                let name = TableName::new(&relative, entry.path.as_str());
                self.export(entry, name, self.prefix.join(&encode_path(&names))).await
            }
            NodeKind::Directory if entry.selection.is_whole() => {
                let child = |(name, kind, attributes)| Entry {
                    path: entry.path.child(&name),
                    depth: entry.depth,
                    kind,
                    selection: Selection::default(),
                    children: child_count(&attributes),
                };
                let listing = children(&self.client, &entry.path, &["count"]).await?;
                Ok(Visited::Children(listing.into_iter().map(child).collect()))
            }
            NodeKind::Directory => Err(Error::spec("a directory has no rows or columns to select")),
            other => Err(Error::failed(format!("it is a {other}, and `layout = files` holds only tables"))
                .with_hint("leave it out with `exclude`")),
        }
    }
}

impl Exporter {
    async fn export(&self, entry: &Entry, name: TableName<'_>, directory: Location) -> Result<Visited<Entry>> {
        let (run, (format, compression)) = (&self.job.run, self.spec.packing());
        let transaction = self.client.start_transaction(&format!("read {}", entry.path)).await?;
        let snapshot = self.job.snapshot(transaction.into(), &entry.path, self.spec.allow_freeze).await?;
        let sample = NodeSource::open(snapshot.clone(), &entry.selection, Some(TRIAL_BYTES)).await?;
        let plan = self.plan(name, &sample).await?;
        let schema = match plan.steps() {
            [] => sample.schema.clone(),
            _ => sample.schema.changed_to(plan.output_schema().clone()),
        };
        if !schema.schema.strict && matches!(&*format.0.name, "csv" | "tsv") {
            return Err(Error::failed("it has no strict schema, and CSV would lose the types of its values")
                .with_hint("use parquet or json"));
        }
        let file_size = self.spec.file_size.map_or(DEFAULT_FILE_SIZE, |size| size.0);
        let mut attributes =
            attributes::of_node(&snapshot.node, snapshot.node.user_attributes(&snapshot.transaction).await?);
        attributes.remove("schema");
        let attributes = Node::from(attributes);
        let work = [
            sample.identity(),
            plan.identity().into(),
            compression.name().into(),
            file_size.into(),
            attributes.clone(),
        ];
        let manifest = Manifest {
            version: Manifest::VERSION,
            source: entry.path.to_string(),
            fingerprint: sha256(Node::list(work).to_bytes(yson::Format::Binary)),
            format: format.to_string(),
            compression,
            schema: schema.schema.to_node().to_string(),
            weak_schema: !schema.strong,
            attributes: attributes.to_string(),
            tablets: TabletSettings::of(&snapshot)
                .await?
                .map(|tablets| tablets.for_copy(!plan.steps().is_empty()).to_node().to_string()),
            files: Vec::new(),
        };

        let (current, listed) = tokio::try_join!(Manifest::read(&directory), FileSink::list(&directory))?;
        if let Some((current, _)) = &current {
            let is_whole = current.files.iter().all(|file| listed.get(&file.name) == Some(&file.bytes));
            if current.fingerprint == manifest.fingerprint && is_whole {
                if !self.job.dry_run {
                    FileSink::tidy(&directory, listed, current).await?;
                }
                return Ok(Visited::Unchanged);
            }
            if current.fingerprint != manifest.fingerprint && !self.spec.overwrite {
                return Err(Error::failed(format!("{} holds an export of other content", directory.url()))
                    .with_hint("export to another prefix, or set `overwrite = %true` to replace it"));
            }
        }
        if self.job.dry_run {
            let (verb, rows) = (if current.is_some() { "replace" } else { "create" }, sample.cuts.units());
            run.progress.plan(format!("{verb} {} from {} ({rows} rows)", directory.url(), entry.path));
            return Ok(Visited::UNCOUNTED);
        }

        let range_bytes = self.range_bytes(name, sample, file_size, compression).await?;
        let source = NodeSource::open(snapshot, &entry.selection, Some(range_bytes)).await?;
        let sink = FileSink {
            directory,
            manifest,
            condition: current.map_or(Condition::Absent, |(_, version)| Condition::Is(version)),
            extension: format.extension(),
            ranges: source.range_count().max(1),
            expected_rows: (plan.steps().is_empty()).then(|| source.cuts.units()),
        };
        match source.range_count() {
            0 => self.write_empty(&sink, schema.schema).await?,
            _ => transfer(run, plan.wrap(Arc::new(source)), Arc::new(sink)).await?,
        }
        Ok(Visited::Copied)
    }

    async fn plan(&self, name: TableName<'_>, source: &NodeSource) -> Result<TablePlan> {
        let input = LoadedFormat::table_yson().await?;
        Ok(self.rows.plan_conversion(name, &source.schema.schema, &input, &self.format).await?.uncompressed())
    }

    /// How much of the table makes one file. It is the same in every run, so a rerun can keep finished files.
    async fn range_bytes(
        &self,
        name: TableName<'_>,
        sample: NodeSource,
        file_size: u64,
        compression: Compression,
    ) -> Result<u64> {
        let weight = sample.snapshot.node.weight();
        if weight <= file_size / ONE_FILE_SHARE || sample.range_count() == 0 {
            return Ok(file_size);
        }
        let taken = sample.extent(0).bytes;
        let trial = self.plan(name, &sample).await?.for_trial().wrap(Arc::new(sample));
        let attempt = |_| async {
            let packed = compression.compress(block::decoded(trial.read(0).await?.blocks));
            packed.try_fold(0, |size, piece| std::future::ready(Ok(size + piece.len() as u64))).await
        };
        let made = self.job.run.retry.run(attempt).await?;
        Ok(((file_size as f64 * taken as f64 / made.max(1) as f64) as u64).max(weight / MOST_FILES))
    }

    /// Readers learn the columns from a file, so a table without rows gets one too.
    async fn write_empty(&self, sink: &FileSink, schema: Schema) -> Result<()> {
        let format = self.format.clone();
        let encode = move || {
            let encoder = format.codec().encoder(format.format(), &schema);
            encoder.and_then(|mut encoder| encode_all(&mut *encoder, [])).map_err(|fault| format.error(fault))
        };
        let bytes = spawn_blocking(encode).await??;
        sink.write(0, Payload { blocks: block::once(bytes), count: Count::known(0) }).await?;
        sink.publish().await
    }
}
