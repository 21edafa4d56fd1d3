//! Work that must outlive a dropped future, such as aborting a transaction or an upload.
//!
//! An interrupt drops the operation's future. Guards in it hand their last request to [`spawn`], and the process
//! calls [`finish`] before it exits.

use std::sync::LazyLock;
use std::time::Duration;

use tokio_util::task::TaskTracker;

use crate::{Error, Result};

static PENDING: LazyLock<TaskTracker> = LazyLock::new(TaskTracker::new);

/// Runs `work` in the background. Outside a runtime it is dropped, and the server's timeout does the job.
pub fn spawn(work: impl Future<Output = ()> + Send + 'static) {
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        PENDING.spawn_on(work, &runtime);
    }
}

/// Wraps a task that holds guards, so that [`finish`] also waits until the task is dropped.
pub fn track<F: Future>(task: F) -> impl Future<Output = F::Output> {
    PENDING.track_future(task)
}

/// As [`track`], for a thread.
pub fn spawn_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> tokio::task::JoinHandle<T> {
    PENDING.spawn_blocking(work)
}

/// Runs `opening` to its end even if the caller is dropped, in which case the guard that it gives is dropped too.
///
/// Otherwise an interrupt between a request and its reply would leave open something whose id nobody knows.
pub async fn open_guarded<G: Send + 'static>(opening: impl Future<Output = Result<G>> + Send + 'static) -> Result<G> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    spawn(async move { drop(sender.send(opening.await)) });
    receiver.await.map_err(Error::failed)?
}

/// Waits for the background work, for at most `limit`.
pub async fn finish(limit: Duration) {
    PENDING.close();
    if tokio::time::timeout(limit, PENDING.wait()).await.is_err() {
        tracing::warn!("some transactions or uploads could not be aborted; they are left to expire");
    }
}
