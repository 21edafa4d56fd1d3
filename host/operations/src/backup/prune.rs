//! Removes the versions that a retention no longer needs. A node's current version always stays.

use futures::{StreamExt, TryStreamExt, stream};
use ytferry_archive::history::{PastVersion, Pruning, Retention};
use ytferry_archive::{Catalog, Contents, Folder, names};
use ytferry_engine::Result;

use super::REQUESTS_AT_ONCE;

#[derive(Debug, Default)]
pub struct Pruned {
    /// Each with the URL of its node.
    pub versions: Vec<(String, PastVersion)>,
    pub bytes: u64,
    /// Nodes whose history stays whole, since fewer complete runs cover them than the retention keeps.
    pub spared_nodes: u64,
}

pub async fn prune(root: &Folder, retention: Retention, dry_run: bool) -> Result<Pruned> {
    let catalog = Catalog::list(&root.location).await?;
    let mut pruned = Pruned::default();
    let mut due = Vec::new();
    for (node, contents) in catalog.nodes() {
        // Each export that covers the node keeps its own latest runs restorable.
        let exports = Catalog::lineage(node).map(|above| &catalog.contents(above).runs).filter(|runs| !runs.is_empty());
        match exports.map(|runs| retention.horizon(runs)).min().flatten() {
            Some(horizon) => due.push((root.below(node), contents, horizon)),
            None => pruned.spared_nodes += u64::from(!contents.history.is_empty()),
        }
    }
    let work: Vec<_> =
        due.iter().map(|(folder, contents, horizon)| prune_node(folder, contents, *horizon, dry_run)).collect();
    let mut results = stream::iter(work).buffered(REQUESTS_AT_ONCE);
    while let Some(Pruned { versions, bytes, .. }) = results.try_next().await? {
        pruned.versions.extend(versions);
        pruned.bytes += bytes;
    }
    for (node, contents) in catalog.nodes().filter(|_| !dry_run) {
        let is_old = |time: &&i64| retention.horizon(&contents.runs).is_some_and(|horizon| **time < horizon);
        root.below(node).delete(contents.runs.iter().filter(is_old).map(|time| names::run(*time)).collect()).await?;
    }
    Ok(pruned)
}

async fn prune_node(folder: &Folder, contents: &Contents, horizon: i64, dry_run: bool) -> Result<Pruned> {
    if contents.history.iter().all(|past| past.until > horizon) {
        return Ok(Pruned::default());
    }
    let found = folder.manifests(contents).await?;
    if found.last().is_none_or(|current| contents.lacks(&current.manifest).is_some()) {
        // The current version is lost or damaged, so the history is all that is left of the node.
        return Ok(Pruned::default());
    }
    let live: Vec<_> = found.into_iter().map(|archived| archived.manifest.generation).collect();
    let Pruning { versions, generations } = Pruning::plan(contents, &live, horizon);
    let objects: Vec<_> = generations.iter().flat_map(|generation| contents.objects_of(generation)).collect();
    if !dry_run {
        folder.delete(objects.iter().map(|(name, _)| (*name).to_owned()).collect()).await?;
        folder.delete(versions.iter().map(PastVersion::name).collect()).await?;
    }
    let versions = versions.into_iter().map(|version| (folder.location.url(), version)).collect();
    Ok(Pruned { versions, bytes: objects.iter().map(|(_, size)| size).sum(), spared_nodes: 0 })
}
