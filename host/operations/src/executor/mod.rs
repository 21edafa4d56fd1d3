//! The cluster executor: ranges are moved by the jobs of a vanilla operation, which run this same binary.
//!
//! The operation itself runs in the launcher as it does without jobs, holding the snapshots and the destination's
//! lock. For each range the [`launcher`] writes a task, and the [`dispatch`] puts it into the inbox of one job's
//! cookie in the [`mailbox`]. The [`worker`] there follows the task's [`recipes`] and posts the outcome.

mod dispatch;
mod launcher;
mod mailbox;
mod plan;
mod recipes;
mod spec;
mod vanilla;
mod worker;

use std::num::NonZeroUsize;
use std::sync::Arc;

pub use spec::{ExecutorSpec, SCHEDULING_KEYS};
pub use worker::run_job;
use ytferry_archive::store::Location;
use ytferry_engine::Result;

use self::launcher::Launcher;
use crate::{Job, Operation};

impl Job {
    /// Runs `operation` with the executor that the spec names. Dropping the future stops the jobs too.
    pub async fn execute(&self, operation: &Operation) -> Result<()> {
        let ExecutorSpec::Cluster(spec) = &self.settings.executor else { return operation.run(self).await };
        let mut job = self.clone();
        if let Operation::Load(transfer) = operation
            && let Some(database) = transfer.load.source.database()
        {
            let connections = NonZeroUsize::new(database.connections_for(spec.job_count.get()));
            job.settings.max_streams = job.settings.max_streams.into_iter().chain(connections).min();
        }
        let (launcher, supervisor) = Launcher::new(&job, spec, operation.name())?;
        job.run.executor = Some(Arc::new(launcher));
        let outcome = operation.run(&job).await;
        // After a failure the jobs are aborted, since some may be in the middle of a range.
        if outcome.is_ok() {
            supervisor.finish().await;
        }
        outcome
    }

    /// Refuses, before anything is written, a store that the executor's jobs could not open.
    pub(crate) async fn check_reach(&self, place: &Location) -> Result<()> {
        let Some(executor) = &self.run.executor else { return Ok(()) };
        place.pack(executor.kit()).await.map(drop)
    }
}
