//! What the source holds, and one moment at which all of it is frozen.
//!
//! No lock freezes a tree. But if a listing before the locks and one after them show the same nodes at the same
//! revisions, then every node had that state during the whole time between the two.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures::{StreamExt, stream};
use ytferry_connectors::cypress::{NodeInfo, NodeKind, children};
use ytferry_engine::{Error, Result};
use ytferry_model::BString;
use ytferry_model::ypath::Path;
use ytferry_model::yson::{Map, Node};
use ytferry_yt::{LockMode, Transaction};

use super::Export;
use super::comparison::Comparison;
use crate::backup::Moment;
use crate::backup::reader::joined;

const LISTED: &[&str] = &["id", "content_revision", "attribute_revision", "dynamic"];
const COMMANDS_AT_ONCE: usize = 256;
/// Half of what a cluster allows.
const LOCKS_IN_A_TRANSACTION: usize = 50_000;
const ATTEMPTS: usize = 3;

/// Which input, and the node's key below it.
pub type Place = (usize, String);

#[derive(Debug, Clone, PartialEq)]
pub struct State {
    pub kind: NodeKind,
    pub id: String,
    /// 0 for a directory, whose children speak for themselves.
    pub content_revision: u64,
    pub attribute_revision: Option<u64>,
    pub dynamic: bool,
}

impl State {
    pub fn new(kind: NodeKind, attributes: &Map) -> Self {
        let number = |key| attributes.get(key).and_then(Node::as_u64);
        Self {
            id: attributes.get("id").and_then(Node::as_str).unwrap_or_default().to_owned(),
            content_revision: number("content_revision").filter(|_| kind != NodeKind::Directory).unwrap_or(0),
            attribute_revision: number("attribute_revision"),
            dynamic: attributes.get("dynamic").and_then(Node::as_bool) == Some(true),
            kind,
        }
    }
}

pub struct Found {
    pub place: Place,
    pub path: Path,
    /// Below the input.
    pub names: Vec<BString>,
    /// An error for an input that is missing, or a directory that cannot be listed.
    pub state: Result<State>,
}

#[derive(Default)]
pub struct Survey {
    /// Parents come first.
    pub nodes: Vec<Found>,
    /// Where in `nodes` each place is. An excluded node has no index.
    pub index: BTreeMap<Place, Option<usize>>,
}

pub struct TreeSnapshot {
    pub survey: Survey,
    pub time: Moment,
    /// By node id.
    pub locks: HashMap<String, Result<Arc<Transaction>>>,
}

impl Survey {
    pub async fn take(export: &Export) -> Result<Self> {
        let (mut survey, mut level) = (Self::default(), Vec::new());
        for (input, path) in export.spec.inputs().enumerate() {
            let state =
                NodeInfo::require(&export.client, path).await.map(|node| State::new(node.kind, &node.attributes));
            // With nothing else to export, the archive is not even opened for writing.
            let state = if export.spec.inputs().count() == 1 { Ok(state?) } else { state };
            level.push(Found { place: (input, String::new()), path: path.clone(), names: Vec::new(), state });
        }
        while !level.is_empty() {
            let mut listings =
                stream::iter(std::mem::take(&mut level)).map(|node| list(export, node)).buffered(COMMANDS_AT_ONCE);
            while let Some((node, children)) = listings.next().await {
                survey.index.insert(node.place.clone(), Some(survey.nodes.len()));
                survey.nodes.push(node);
                for child in children {
                    if export.spec.exclude.matches(&joined(&child.names), child.path.as_str()) {
                        survey.index.insert(child.place, None);
                    } else {
                        level.push(child);
                    }
                }
            }
        }
        Ok(survey)
    }

    pub fn state(&self, place: &Place) -> Option<&State> {
        self.nodes[(*self.index.get(place)?)?].state.as_ref().ok()
    }

    /// For a run that reads no content.
    pub fn unlocked(self) -> TreeSnapshot {
        TreeSnapshot { survey: self, time: Moment::now(), locks: HashMap::new() }
    }

    /// Locks every node that is to be read. A tree that will not hold still is reported, and exported all the same.
    pub async fn lock(mut self, export: &Export, comparison: &Comparison) -> Result<TreeSnapshot> {
        let mut attempts = 0;
        loop {
            let (locks, time) = (self.take_locks(export, comparison).await?, Moment::now());
            let again = if self.nodes.len() > 1 { Some(Self::take(export).await?) } else { None };
            let Some((moved, again)) = again.and_then(|again| Some((self.differences(&again)?, again))) else {
                return Ok(TreeSnapshot { survey: self, time, locks });
            };
            attempts += 1;
            if attempts == ATTEMPTS {
                export.job.run.progress.count("nodes that changed during the snapshot", moved.len() as u64);
                export.job.run.progress.note(format!(
                    "the tree kept changing, for instance at {}, so each node is whole but they are not all from one moment",
                    moved[0]
                ));
                return Ok(TreeSnapshot { survey: self, time, locks });
            }
            tracing::info!("{} changed while the tree was being locked; locking it again", moved[0]);
            self = again;
        }
    }

    async fn take_locks(
        &self,
        export: &Export,
        comparison: &Comparison,
    ) -> Result<HashMap<String, Result<Arc<Transaction>>>> {
        let changed = self.nodes.iter().filter(|node| !comparison.is_current(node));
        let states = changed.filter_map(|node| node.state.as_ref().ok());
        let ids: Vec<_> = states.filter(|state| !state.dynamic).map(|state| state.id.clone()).collect();
        let mut locks = HashMap::new();
        for group in ids.chunks(LOCKS_IN_A_TRANSACTION) {
            let transaction = &Arc::new(export.client.start_transaction("snapshot for an export").await?);
            let lock = |id: String| async move {
                let locked = transaction.lock(&Path::object(&id).no_follow(), LockMode::Snapshot).await;
                (id, locked.map(|_| transaction.clone()))
            };
            locks.extend(
                stream::iter(group.to_vec()).map(lock).buffer_unordered(COMMANDS_AT_ONCE).collect::<Vec<_>>().await,
            );
        }
        Ok(locks)
    }

    /// `None` if there are none. Dynamic tables are not read, so their changes do not count.
    fn differences(&self, other: &Self) -> Option<Vec<Path>> {
        let seen = |survey: &Self, place| survey.state(place).filter(|state| !state.dynamic).cloned();
        let nodes = self.nodes.iter().chain(other.nodes.iter().filter(|node| !self.index.contains_key(&node.place)));
        let moved: Vec<_> = nodes
            .filter(|node| seen(self, &node.place) != seen(other, &node.place))
            .map(|node| node.path.clone())
            .collect();
        (!moved.is_empty()).then_some(moved)
    }
}

async fn list(export: &Export, mut node: Found) -> (Found, Vec<Found>) {
    let Some(state) = node.state.as_ref().ok().filter(|state| state.kind == NodeKind::Directory) else {
        return (node, Vec::new());
    };
    let listing = children(&export.client, &Path::object(&state.id), LISTED).await;
    let listing = listing.unwrap_or_else(|error: Error| {
        node.state = Err(error);
        Vec::new()
    });
    let child = |(name, kind, attributes): (BString, NodeKind, Map)| {
        let (path, names) = (node.path.child(&name), [&node.names[..], &[name]].concat());
        let place = (node.place.0, ytferry_archive::names::encode_path(&names));
        Found { place, path, names, state: Ok(State::new(kind, &attributes)) }
    };
    let children = listing.into_iter().map(child).collect();
    (node, children)
}
