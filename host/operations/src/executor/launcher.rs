//! The executor as transfers see it, and the task that keeps an operation running while they need one.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use ytferry_engine::remote::{Executor, Kit, Watcher};
use ytferry_engine::{Error, Fault, Report, Result, Sink, Source, cleanup};

use super::dispatch::{Order, Queue};
use super::plan::Task;
use super::spec::ClusterSpec;
use super::vanilla::Vanilla;
use crate::Job;

#[derive(Debug)]
pub struct Launcher {
    kit: Arc<Kit>,
    capacity: usize,
    /// Bounds the tasks in memory and in Cypress, however many transfers run at once.
    slots: Semaphore,
    orders: mpsc::UnboundedSender<Order>,
}

/// Dropping it aborts the operation.
pub struct Supervisor {
    finished: CancellationToken,
    task: AbortOnDropHandle<()>,
}

impl Launcher {
    /// No operation starts before the first range, so a run that finds everything unchanged starts none.
    pub fn new(job: &Job, spec: &ClusterSpec, operation: &str) -> Result<(Self, Supervisor)> {
        let vanilla = Vanilla::new(job, spec, operation)?;
        let (kit, capacity) = (vanilla.kit.clone(), vanilla.share.job_count * vanilla.share.tasks_per_job());
        let ((orders, arriving), finished) = (mpsc::unbounded_channel(), CancellationToken::new());
        let mut queue = Queue::new(arriving, finished.clone());
        let supervise = async move {
            while queue.wait().await {
                if let Err(error) = vanilla.serve(&mut queue).await {
                    // The scheduler has made its retries, and a walk gives up after a few faults of this kind.
                    let fault = if error.fault == Fault::Restart { Fault::Restart } else { Fault::Exhausted };
                    queue.fail(&error.with_fault(fault));
                }
            }
        };
        let task = AbortOnDropHandle::new(tokio::spawn(cleanup::track(supervise)));
        Ok((Self { kit, capacity, slots: Semaphore::new(capacity), orders }, Supervisor { finished, task }))
    }
}

#[async_trait]
impl Executor for Launcher {
    fn kit(&self) -> &Kit {
        &self.kit
    }

    fn capacity(&self) -> usize {
        self.capacity
    }

    async fn move_range(&self, source: &dyn Source, sink: &dyn Sink, index: u64, watcher: Watcher) -> Result<Report> {
        let _slot = self.slots.acquire().await.map_err(Error::failed)?;
        let task = Task { source: source.recipe(index, &self.kit).await?, sink: sink.recipe(index, &self.kit).await? };
        let (reply, outcome) = oneshot::channel();
        // If the supervisor is gone, the order is dropped here with its `reply`.
        drop(self.orders.send(Order { task, edition: self.kit.edition(), watcher, reply }));
        outcome.await.map_err(|_| Error::failed("the jobs were stopped"))?
    }
}

impl Supervisor {
    /// Lets the jobs end by themselves, so that the operation shows as completed.
    pub async fn finish(self) {
        self.finished.cancel();
        if let Err(error) = self.task.await {
            tracing::warn!("the jobs did not end cleanly: {error}");
        }
    }
}
