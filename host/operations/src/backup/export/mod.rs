//! `s3_export`: trees of a cluster into an archive, as they were at one moment.

mod comparison;
mod node;
mod snapshot;
mod survey;
mod writer;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use ytferry_archive::store::{Condition, Location};
use ytferry_archive::{Catalog, Cipher, EXTENSION_VERSION, Folder, Settings, names};
use ytferry_engine::{Error, Fault, Result, Route, tree};
use ytferry_yt::{Client, ZstdSupport};

use self::comparison::Comparison;
use self::node::Exporter;
use self::snapshot::TreeSnapshot;
use self::survey::Survey;
use self::writer::Writer;
use super::rows::RowPath;
use super::{ExportSpec, Moment, REQUESTS_AT_ONCE, prune, spec};
use crate::Job;

const DEFAULT_COMPRESSION_LEVEL: i32 = 3;
const DEFAULT_PART_SIZE: u64 = 256 << 20;

/// What stays the same throughout an export.
pub struct Export {
    job: Job,
    spec: ExportSpec,
    client: Client,
    settings: Settings,
    rows: RowPath,
}

/// The part of the archive that holds one of the inputs.
struct Subtree {
    folder: Folder,
    catalog: Catalog,
    /// `None` until there is something to write.
    writer: Option<Writer>,
}

/// An export whose transactions have expired starts again from a new snapshot, and keeps what it has stored.
pub async fn run(job: &Job, spec: &ExportSpec) -> Result<()> {
    job.run.retry.run_restarting(|_| Box::pin(attempt(job, spec))).await
}

async fn attempt(job: &Job, spec: &ExportSpec) -> Result<()> {
    let progress = &job.run.progress;
    progress.update(|report| (report.copied_nodes, report.unchanged_nodes, report.failed_nodes) = (0, 0, 0));
    let prefix = spec.archive.open(&spec.output_url, &job.directory, &job.run.retry).await?;
    job.check_reach(&prefix.location).await?;
    let export = Arc::new(Export::new(job, spec, &prefix).await?);
    let subtrees = try_join_all(
        spec.inputs()
            .map(async |input| export.open_subtree(prefix.below(&names::encode_path(&spec::names(input)?))).await),
    );
    let looking = async { tokio::try_join!(Survey::take(&export), subtrees, export.check_prefix(&prefix.location)) };
    let (mut survey, mut subtrees, needs_marker) = progress.timed("plan", looking).await?;
    let comparison = progress.timed("plan", Comparison::make(&export, &subtrees, &mut survey)).await?;

    let skips_dynamic = spec.dynamic_tables == spec::DynamicTables::Skip;
    let snapshot = if job.dry_run || comparison.finds_nothing_new(&survey, skips_dynamic) {
        TreeSnapshot::unlocked(survey)
    } else {
        for subtree in subtrees.iter_mut().filter(|subtree| subtree.writer.is_none()) {
            subtree.writer = Some(Writer::acquire(&export.client, &subtree.folder.location).await?);
        }
        if needs_marker {
            put_mark(&prefix.location.join(names::TRANSFORMED)).await?;
        }
        progress.timed("snapshot", TreeSnapshot::take(&export, survey)).await?
    };
    let deleted = comparison.deleted(&snapshot.survey);
    let exporter =
        Arc::new(Exporter { export: export.clone(), subtrees, comparison, snapshot, has_expired: false.into() });
    let outcome = tree::walk(&job.run, exporter.clone(), (0..exporter.snapshot.survey.nodes.len()).collect()).await;
    if exporter.has_expired.load(Ordering::Relaxed) {
        return outcome.map_err(|error| error.with_fault(Fault::Restart));
    }
    if job.dry_run || outcome.as_ref().is_err_and(|error| error.fault == Fault::Exhausted) {
        return outcome;
    }
    let finished = progress.timed("finish", export.finish(&exporter, deleted, outcome.is_ok())).await;
    outcome.and(finished)
}

impl Export {
    async fn new(job: &Job, spec: &ExportSpec, prefix: &Folder) -> Result<Self> {
        let client = job.cluster()?;
        let rows = RowPath::load(job, &spec.transforms, &spec.copy_unchanged, Some(&client)).await?;
        let settings = Settings {
            cluster: job.proxy()?.0.trim_end_matches('/').to_owned(),
            compression_level: spec.compression_level.unwrap_or(DEFAULT_COMPRESSION_LEVEL),
            part_size: spec.part_size.map_or(DEFAULT_PART_SIZE, |size| size.0),
            encryption: prefix.cipher.as_ref().map(Cipher::settings),
            // Marks every node of a transformed archive; a table whose rows change gets its own digest instead.
            transforms: (!rows.is_empty()).then(|| "none".to_owned()),
        };
        match rows.is_empty() {
            true => job.run.progress.set_route(Route::Relay, "the proxy's zstd frames are stored as they come"),
            false => job.run.progress.set_route(Route::Transcode, "the spec has transforms"),
        }
        Ok(Self { job: job.clone(), spec: spec.clone(), client, settings, rows })
    }

    /// An export without transforms stores the proxy's own frames.
    async fn require_frames(&self) -> Result<()> {
        match self.client.zstd_support().await? {
            ZstdSupport::Refused(reason) if self.rows.is_empty() => Err(Error::failed(reason).with_hint(
                "an archive holds the proxy's own zstd frames; name a proxy that sends them, or bypass the balancer",
            )),
            _ => Ok(()),
        }
    }

    async fn open_subtree(&self, folder: Folder) -> Result<Subtree> {
        let mut subtree = Subtree { catalog: Catalog::list(&folder.location).await?, folder, writer: None };
        if subtree.catalog.contents("").has_writer && !self.job.dry_run {
            // What an earlier run left can be judged only by a listing made after that run has ended.
            subtree.writer = Some(Writer::acquire(&self.client, &subtree.folder.location).await?);
            subtree.catalog = Catalog::list(&subtree.folder.location).await?;
        }
        Ok(subtree)
    }

    /// Keeps transformed and plain copies apart. Says whether the prefix has yet to be marked as transformed.
    async fn check_prefix(&self, prefix: &Location) -> Result<bool> {
        let holds = async |directory: &Location, ending| {
            prefix.store.list(&directory.key).try_any(|entry| std::future::ready(entry.key.ends_with(ending))).await
        };
        let is_marked = holds(&prefix.join(names::PRIVATE), names::TRANSFORMED).await?;
        let is_transformed = !self.rows.is_empty();
        if is_marked != is_transformed && (is_marked || holds(prefix, "manifest.json").await?) {
            return Err(mixed_copies(&prefix.url(), is_marked));
        }
        Ok(is_transformed && !is_marked)
    }

    /// History is pruned only after a `complete` run.
    async fn finish(&self, exporter: &Exporter, deleted: Vec<(usize, String)>, complete: bool) -> Result<()> {
        let (time, progress) = (exporter.snapshot.time.0, &self.job.run.progress);
        progress.count("nodes gone from the source", deleted.len() as u64);
        let places: Vec<_> = (deleted.iter())
            .map(|(subtree, node)| exporter.subtrees[*subtree].folder.location.join(node).join(&names::deletion(time)))
            .collect();
        stream::iter(places)
            .map(Ok)
            .try_for_each_concurrent(REQUESTS_AT_ONCE, async |place| put_mark(&place).await)
            .await?;

        let mut history_bytes = exporter.comparison.history_bytes();
        for Subtree { folder, writer, .. } in &exporter.subtrees {
            if complete && self.spec.keeps_history() {
                put_mark(&folder.location.join(&names::run(time))).await?;
            }
            if let Some(writer) = writer {
                writer.release(folder, complete).await?;
            }
            if let Some(retention) = self.spec.retention.filter(|_| complete) {
                let pruned = prune(folder, retention.resolve()?, false).await?;
                progress.count("versions pruned", pruned.versions.len() as u64);
                history_bytes = history_bytes.saturating_sub(pruned.bytes);
            }
        }
        progress.count("bytes of history", history_bytes);
        if complete && self.spec.keeps_history() {
            tracing::info!("this run can be restored with as_of = \"{}\"", Moment(time));
        }
        Ok(())
    }
}

/// An object whose name says everything.
async fn put_mark(place: &Location) -> Result<()> {
    place.put(format!("{{\"version\":{EXTENSION_VERSION}}}"), Condition::Always).await.map(drop)
}

fn mixed_copies(url: &str, holds_transformed: bool) -> Error {
    let (theirs, ours) = if holds_transformed { ("transformed", "plain") } else { ("plain", "transformed") };
    Error::failed(format!("{url} holds a {theirs} copy, and this export would add a {ours} one"))
        .with_hint("export to another prefix, so that one kind is never taken for the other")
}
