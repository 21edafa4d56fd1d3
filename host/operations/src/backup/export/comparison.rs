//! The archive's manifests against the source's listing, before anything is locked or written.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures::{StreamExt, stream};
use tokio_util::task::AbortOnDropHandle;
use ytferry_archive::{Archived, Contents, Identity, Kind, history};
use ytferry_engine::{Error, Result};
use ytferry_yt::Address;

use super::survey::{Listed, Place, State, Survey};
use super::{Export, Subtree, mixed_copies};
use crate::backup::REQUESTS_AT_ONCE;

#[derive(Default)]
pub struct Comparison {
    /// The nodes that the archive takes to exist. It is empty if no history is kept.
    alive: Vec<Place>,
    history_bytes: AtomicU64,
}

/// The spellings of clusters that manifests name.
#[derive(Default)]
struct Clusters {
    ours: BTreeSet<String>,
    of_nodes_in_the_source: BTreeSet<String>,
    all: BTreeSet<String>,
}

impl Comparison {
    /// Marks the nodes that are up to date. Refuses an archive of another cluster, or of the other kind of copy.
    pub async fn make(export: &Export, subtrees: &[Subtree], survey: &mut Survey) -> Result<Self> {
        let mut places = Vec::new();
        for (input, subtree) in subtrees.iter().enumerate() {
            let archived = subtree.catalog.nodes().filter(|(_, contents)| !contents.manifests.is_empty());
            places.extend(archived.map(|(node, _)| (input, node.to_owned())));
        }
        let load = |place: Place| {
            let Subtree { folder, catalog, .. } = &subtrees[place.0];
            let (folder, contents) = (folder.below(&place.1), catalog.contents(&place.1).clone());
            AbortOnDropHandle::new(tokio::spawn(async move { (folder.manifests(&contents).await, place, contents) }))
        };
        let mut loaded = stream::iter(places).map(load).buffer_unordered(REQUESTS_AT_ONCE);
        let (mut comparison, mut clusters) = (Self::default(), Clusters::default());
        while let Some((found, place, contents)) = loaded.next().await.transpose()? {
            // A manifest that cannot be read fails its own node later.
            let Some(archived) = found.unwrap_or_default().pop() else { continue };
            if archived.transforms().is_some() != export.settings.transforms.is_some() {
                let url = subtrees[place.0].folder.location.join(&place.1).url();
                return Err(mixed_copies(&url, archived.transforms().is_some()));
            }
            let listed = survey.find(&place);
            clusters.add(export, &archived, listed.as_ref().and_then(|listed| listed.state.as_ref()));
            comparison.add(export, place, &archived, &contents, listed);
        }
        clusters.check(export).map(|()| comparison)
    }

    fn add(
        &mut self,
        export: &Export,
        place: Place,
        archived: &Archived,
        contents: &Contents,
        listed: Option<&mut Listed>,
    ) {
        let past: BTreeSet<_> = contents.history.iter().map(|past| &past.generation).collect();
        let old = past.into_iter().filter(|generation| **generation != archived.manifest.generation);
        self.add_history(old.map(|generation| contents.size_of(generation)).sum());
        if history::is_deleted(contents, archived.time, i64::MAX) {
            return;
        }
        if let Some(Listed { state: Some(state), is_current, .. }) = listed {
            *is_current = holds(export, archived, state) && contents.lacks(&archived.manifest).is_none();
        }
        self.alive.extend(export.spec.keeps_history().then_some(place));
    }

    pub fn finds_nothing_new(&self, survey: &Survey, skips_dynamic: bool) -> bool {
        let is_unreadable = |node: &Listed| node.state.as_ref().is_none_or(|state| state.dynamic && skips_dynamic);
        survey.nodes.iter().all(|node| node.is_current || is_unreadable(node)) && self.deleted(survey).is_empty()
    }

    pub fn deleted(&self, survey: &Survey) -> Vec<Place> {
        self.alive.iter().filter(|place| survey.lacks(place)).cloned().collect()
    }

    pub fn add_history(&self, bytes: u64) {
        self.history_bytes.fetch_add(bytes, Relaxed);
    }

    /// What the generations that are no longer current occupy.
    pub fn history_bytes(&self) -> u64 {
        self.history_bytes.load(Relaxed)
    }
}

/// ytclone's test for a node that needs no look at its attributes.
fn holds(export: &Export, archived: &Archived, state: &State) -> bool {
    let (manifest, origin) = (&archived.manifest, &archived.manifest.source);
    let identity = Identity {
        kind: manifest.kind,
        node_id: &state.id,
        content_revision: state.content_revision,
        attributes_sha256: manifest.attributes.content_sha256(),
        table_format: manifest.table_format.as_ref(),
    };
    // Whether the transforms still leave a table alone, or treat it alike, takes its schema to tell.
    let is_comparable = manifest.kind != Kind::Table
        || export.rows.is_empty() && manifest.row_format().name == export.spec.table_format;
    is_comparable
        && !state.dynamic
        && manifest.kind.name() == state.kind.type_name()
        && origin.attribute_revision.is_some()
        && origin.attribute_revision == state.attribute_revision
        && (archived.extension.is_some() || !export.spec.keeps_history())
        && manifest.fingerprint == export.settings.fingerprint(identity)
}

impl Clusters {
    /// An address is ours if it is the same but for its spelling, or if a node id shows that it led here.
    fn add(&mut self, export: &Export, archived: &Archived, state: Option<&State>) {
        let origin = &archived.manifest.source;
        let is_same = |ours: &String| {
            ours.trim_end_matches('/') == origin.cluster
                || ours.parse::<Address>().is_ok_and(|ours| origin.cluster.parse().is_ok_and(|theirs| ours == theirs))
        };
        let mut spellings = std::iter::once(&export.settings.cluster).chain(&export.spec.former_proxies.0);
        if state.is_some_and(|state| state.id == origin.node_id) || spellings.any(is_same) {
            self.ours.insert(origin.cluster.clone());
        }
        self.of_nodes_in_the_source.extend(state.map(|_| origin.cluster.clone()));
        self.all.insert(origin.cluster.clone());
    }

    /// A node that is gone from the source keeps the address of its day, so it counts only if there is no other.
    fn check(&self, export: &Export) -> Result<()> {
        let telling = if self.ours.is_empty() { &self.all } else { &self.of_nodes_in_the_source };
        let Some(other) = telling.difference(&self.ours).next() else { return Ok(()) };
        let (url, ours) = (&export.spec.output_url, &export.settings.cluster);
        Err(Error::failed(format!("{url} holds an archive of another cluster, {other}, and this is {ours}")).with_hint(
            "export to another prefix; if that is an old address of this cluster, list it in a spec's `former_proxies`",
        ))
    }
}
