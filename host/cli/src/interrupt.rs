//! Ctrl-C and SIGTERM.

use tokio::signal::unix::{SignalKind, signal};
use ytferry_engine::{Error, Fault, Result};

/// Waits for the next signal.
pub async fn requested() -> Result<()> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    tokio::select! {
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    }
}

/// Runs `work`, and drops it when a signal comes, which makes its guards abort what it had open.
pub async fn interruptible<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        biased;
        signal = requested() => signal.and(Err(Error::new(Fault::Interrupted, "interrupted"))),
        outcome = work => outcome,
    }
}
