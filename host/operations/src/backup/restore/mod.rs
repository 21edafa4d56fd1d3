//! `s3_restore`: an archived node or tree onto a cluster. Nodes that the archive lacks stay as they are.

mod files;
mod marker;
mod node;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;
use ytferry_archive::Archived;
use ytferry_connectors::cypress::{Destination, NodeKind};
use ytferry_engine::tree::{self, Visited, Visitor};
use ytferry_engine::{Error, Fault, Result, Route};
use ytferry_yt::{Client, ZstdSupport};

use self::node::NodeRestore;
use super::reader::{self, Reader};
use super::rows::RowPath;
use super::spec::Preserve;
use super::{Layout, RestoreSpec};
use crate::Job;

struct Restorer {
    job: Job,
    spec: RestoreSpec,
    client: Client,
    reader: Reader,
    rows: RowPath,
    found_any: AtomicBool,
    found_transformed: AtomicBool,
}

struct Entry {
    /// The key below the input.
    node: String,
    /// A directory fails as an entry of its own, so that its children are restored all the same.
    failure: Option<Error>,
}

pub async fn run(job: &Job, spec: &RestoreSpec) -> Result<()> {
    let progress = &job.run.progress;
    let root = spec.archive.open(&spec.input_url, &job.directory, &job.run.retry).await?;
    job.check_reach(&root.location).await?;
    let location = root.location.clone();
    let archive = match spec.layout {
        Some(Layout::Files) => Err(Error::failed(format!("no table is kept as files at or below {}", location.url()))),
        _ => progress.timed("plan", Reader::open(root, spec.as_of)).await,
    };
    let reader = match archive {
        Err(error) if error.fault == Fault::Final && spec.layout != Some(Layout::Archive) => {
            return files::run(job, spec, files::Listing::take(&location).await?.ok_or(error)?).await;
        }
        archive => archive?,
    };
    let client = job.destination_cluster()?;
    let rows = RowPath::load(job, &spec.transforms, &spec.copy_unchanged, Some(&client));
    let opening = async { tokio::try_join!(client.zstd_support(), rows) };
    let (zstd, rows) = progress.timed("plan", opening).await?;
    match zstd {
        _ if !rows.is_empty() => progress.set_route(Route::Transcode, "the spec has transforms"),
        ZstdSupport::Works => progress.set_route(Route::Relay, "the stored zstd frames go to the proxy as they are"),
        ZstdSupport::Refused(reason) => {
            progress.set_route(Route::Transcode, format!("{reason}, so parts are decompressed"))
        }
    }
    let (found_any, found_transformed) = Default::default();
    let restorer =
        Arc::new(Restorer { job: job.clone(), spec: spec.clone(), client, reader, rows, found_any, found_transformed });
    tree::walk(&job.run, restorer.clone(), vec![Entry { node: String::new(), failure: None }]).await?;
    match spec.as_of {
        Some(time) if !restorer.found_any.load(Relaxed) => {
            Err(Error::failed(format!("{} held no node as of {time}", spec.input_url))
                .with_hint("`ytferry archive list` shows when each was exported"))
        }
        _ => Ok(()),
    }
}

#[async_trait]
impl Visitor for Restorer {
    type Node = Entry;

    fn name(&self, entry: &Entry) -> String {
        match reader::decode(&entry.node) {
            Ok(names) => reader::below(&self.spec.output_path.path, &names).to_string(),
            Err(_) => self.reader.url(&entry.node),
        }
    }

    fn may_have_children(&self, entry: &Entry) -> bool {
        self.reader.has_children(&entry.node)
    }

    async fn visit(&self, Entry { node, failure }: &Entry) -> Result<Visited<Entry>> {
        failure.clone().map_or(Ok(()), Err)?;
        let names = reader::decode(node)?;
        let (path, relative) = (reader::below(&self.spec.output_path.path, &names), reader::joined(&names));
        if !names.is_empty() && self.job.excludes(&self.spec.exclude, &relative, path.as_str()) {
            return Ok(Visited::UNCOUNTED);
        }
        let (archived, destination) =
            tokio::join!(self.reader.version(node), Destination::inspect_exactly(&self.client, &path));
        let mut destination = destination?;
        let is_link = archived.iter().flatten().any(|archived| archived.manifest.kind == ytferry_archive::Kind::Link);
        if names.is_empty() && !is_link && destination.existing.as_ref().is_some_and(|node| node.kind == NodeKind::Link)
        {
            // Only a link that the user typed is followed.
            destination = Destination::inspect(&self.client, &path).await?;
        }
        let is_parent = self.reader.has_children(node)
            && archived.as_ref().map_or(true, |found| reader::may_hold_nodes(found.as_ref()));
        if is_parent {
            destination.check_kind(&NodeKind::Directory)?;
        }
        let outcome = match archived {
            Ok(Some(archived)) => {
                self.notice(node, &archived);
                async { NodeRestore::prepare(self, node, &names, archived).await?.apply(destination).await }.await
            }
            Ok(None) => Ok(Visited::UNCOUNTED),
            Err(error) => Err(error),
        };
        if is_parent { self.descend(node, outcome) } else { outcome }
    }
}

impl Restorer {
    fn notice(&self, node: &str, archived: &Archived) {
        let progress = &self.job.run.progress;
        self.found_any.store(true, Relaxed);
        if archived.transforms().is_some() && !self.found_transformed.swap(true, Relaxed) {
            progress.note("this archive was written through transforms, so it is not a plain copy of its source");
        }
        if self.reader.is_deleted(node, archived) {
            progress.count("nodes since deleted from the source, which `as_of = now` leaves out", 1);
        }
    }

    fn descend(&self, node: &str, own: Result<Visited<Entry>>) -> Result<Visited<Entry>> {
        let mut entries: Vec<_> =
            self.reader.catalog.children(node).map(|node| Entry { node, failure: None }).collect();
        match own {
            Ok(Visited::Copied) => self.job.run.progress.update(|report| report.copied_nodes += 1),
            Ok(Visited::Unchanged) => self.job.run.progress.update(|report| report.unchanged_nodes += 1),
            Ok(Visited::Children(_)) => {}
            // Without their directory's ACL the children would be more readable than was asked for.
            Err(error) if error.fault != Fault::Final || self.spec.preserve.contains(&Preserve::Acl) => {
                return Err(error);
            }
            Err(error) => entries.insert(0, Entry { node: node.to_owned(), failure: Some(error) }),
        }
        Ok(Visited::Children(entries))
    }
}
