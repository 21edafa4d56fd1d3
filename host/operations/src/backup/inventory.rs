//! What an archive holds, for `ytferry archive list`.

use futures::{StreamExt, stream};
use ytferry_archive::{Contents, Folder, history};
use ytferry_engine::{Error, Result};

use super::reader::Reader;
use super::{Moment, REQUESTS_AT_ONCE};

pub struct Inventory {
    pub nodes: Vec<ListedNode>,
    /// The complete runs, each with the key of its input.
    pub runs: Vec<(Moment, String)>,
    /// What no manifest and no history names: the work of exports that are running or were interrupted.
    pub unfinished_bytes: u64,
}

pub struct ListedNode {
    /// Below the listed URL.
    pub key: String,
    pub current: Result<ListedVersion>,
    /// Newest first: from when, until when, and the bytes that no later version shares.
    pub history: Vec<(Moment, Moment, u64)>,
}

pub struct ListedVersion {
    pub kind: &'static str,
    pub rows: u64,
    pub stored_bytes: u64,
    pub time: Moment,
    pub remarks: Vec<&'static str>,
}

pub async fn inventory(root: Folder) -> Result<Inventory> {
    let Reader { root, catalog, .. } = &Reader::open(root, None).await?;
    let stored = catalog.nodes().filter(|(_, contents)| !contents.manifests.is_empty() || !contents.objects.is_empty());
    let listing: Vec<_> = stored.map(|(key, contents)| list_node(root.below(key), key, contents)).collect();
    let listed: Vec<_> = stream::iter(listing).buffered(REQUESTS_AT_ONCE).collect().await;
    let mut runs: Vec<_> = catalog
        .nodes()
        .flat_map(|(key, contents)| contents.runs.iter().map(|time| (Moment(*time), key.to_owned())))
        .collect();
    runs.sort();
    let unfinished_bytes = listed.iter().map(|(_, unfinished)| unfinished).sum();
    Ok(Inventory { nodes: listed.into_iter().map(|(node, _)| node).collect(), runs, unfinished_bytes })
}

async fn list_node(folder: Folder, key: &str, contents: &Contents) -> (ListedNode, u64) {
    let (found, mut uncounted) = (folder.manifests(contents).await, contents.generations());
    let mut count = |generation| if uncounted.remove(generation) { contents.size_of(generation) } else { 0 };
    let current = found.as_ref().map_err(Error::clone).and_then(|found| {
        let archived = found.last().ok_or_else(|| Error::failed("its first export has not finished"))?;
        let manifest = &archived.manifest;
        let remarks = [
            (manifest.encryption.is_some(), "encrypted"),
            (archived.transforms().is_some(), "transformed"),
            (history::is_deleted(contents, archived.time, i64::MAX), "deleted from the source"),
            (contents.lacks(manifest).is_some(), "DAMAGED"),
        ];
        Ok(ListedVersion {
            kind: manifest.kind.name(),
            rows: manifest.row_count,
            stored_bytes: count(&manifest.generation),
            time: Moment(archived.time),
            remarks: remarks.into_iter().filter_map(|(holds, remark)| holds.then_some(remark)).collect(),
        })
    });
    let mut past: Vec<_> = contents.history.iter().collect();
    past.sort_unstable_by(|a, b| b.cmp(a));
    let history =
        past.into_iter().map(|past| (Moment(past.from), Moment(past.until), count(&past.generation))).collect();
    let unfinished = uncounted.iter().filter(|_| found.is_ok()).map(|generation| contents.size_of(generation)).sum();
    (ListedNode { key: key.to_owned(), current, history }, unfinished)
}
