//! One moment at which the whole source is frozen.
//!
//! No lock freezes a tree. But if a listing before the locks and one after them show the same nodes at the same
//! revisions, then every node had that state during the whole time between the two.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{StreamExt, stream};
use ytferry_engine::{Error, Result};
use ytferry_model::ypath::Path;
use ytferry_yt::{LockMode, Transaction};

use super::Export;
use super::survey::Survey;
use crate::backup::Moment;

const LOCKS_AT_ONCE: usize = 256;
/// Half of what a cluster allows.
const LOCKS_IN_A_TRANSACTION: usize = 50_000;
const ATTEMPTS: usize = 3;

pub struct TreeSnapshot {
    pub survey: Survey,
    pub time: Moment,
    /// By the node's index in the survey.
    locks: Vec<Option<Arc<Transaction>>>,
    refusals: HashMap<usize, Error>,
}

impl TreeSnapshot {
    /// For a run that reads no content.
    pub fn unlocked(survey: Survey) -> Self {
        Self { locks: vec![None; survey.nodes.len()], survey, time: Moment::now(), refusals: HashMap::new() }
    }

    /// Locks every node that is to be read. A tree that will not hold still is reported, and exported all the same.
    pub async fn take(export: &Export, survey: Survey) -> Result<Self> {
        let (mut snapshot, progress) = (Self::lock(export, survey).await?, &export.job.run.progress);
        for attempt in 1..=ATTEMPTS {
            let mut again = Survey::take(export).await?;
            let moved = again.follow(&snapshot.survey);
            let Some(example) = moved.first() else { break };
            if attempt < ATTEMPTS {
                tracing::info!("{example} changed while the tree was being locked; locking it again");
                snapshot = Self::lock(export, again).await?;
            } else if again.nodes.len() > 1 {
                progress.count("nodes that changed during the snapshot", moved.len() as u64);
                progress.note(format!(
                    "the tree kept changing, as at {example}, so each node is whole but they are not from one moment"
                ));
            }
        }
        Ok(snapshot)
    }

    async fn lock(export: &Export, survey: Survey) -> Result<Self> {
        let Self { survey, mut locks, mut refusals, .. } = Self::unlocked(survey);
        let changed = survey.nodes.iter().enumerate().filter(|(_, node)| !node.is_current);
        let states = changed.filter_map(|(index, node)| Some((index, node.state.as_ref()?)));
        let wanted: Vec<_> = states.filter(|(_, state)| !state.dynamic).collect();
        for group in wanted.chunks(LOCKS_IN_A_TRANSACTION) {
            let transaction = &Arc::new(export.client.start_transaction("snapshot for an export").await?);
            let requests = group.iter().map(|(index, state)| (*index, Path::object(&state.id).no_follow()));
            let lock = |(index, path)| async move { (index, transaction.lock(&path, LockMode::Snapshot).await) };
            let mut answers = stream::iter(requests).map(lock).buffer_unordered(LOCKS_AT_ONCE);
            while let Some((index, answer)) = answers.next().await {
                locks[index] = Some(transaction.clone());
                refusals.extend(answer.err().map(|error| (index, error)));
            }
        }
        Ok(Self { survey, time: Moment::now(), locks, refusals })
    }

    /// `None` for a node that was not to be locked.
    pub fn transaction(&self, index: usize) -> Result<Option<Arc<Transaction>>> {
        self.refusals.get(&index).cloned().map_or_else(|| Ok(self.locks[index].clone()), Err)
    }
}
