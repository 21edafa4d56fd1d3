use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use crate::{Fault, Result};

/// The one retry policy. Clones count their retries together.
#[derive(Debug, Clone)]
pub struct Retry {
    /// How long failures may go on, from the first one, before they are final.
    pub patience: Duration,
    /// How long a store may neither send nor take a byte before an attempt counts as failed.
    pub idle_timeout: Duration,
    pub first_pause: Duration,
    pub longest_pause: Duration,
    retries: Arc<AtomicU64>,
}

/// A slow attempt must not use up the patience alone, so this many are always made.
const FEWEST_ATTEMPTS: u32 = 3;

impl Default for Retry {
    fn default() -> Self {
        Self::new(Duration::from_secs(300))
    }
}

impl Retry {
    pub fn new(patience: Duration) -> Self {
        let (first_pause, longest_pause) = (Duration::from_millis(50), Duration::from_secs(5));
        Self { patience, idle_timeout: Duration::from_secs(180), first_pause, longest_pause, retries: Arc::default() }
    }

    pub fn retries(&self) -> u64 {
        self.retries.load(Ordering::Relaxed)
    }

    /// Repeats `attempt`, which is given its number from 0, while it fails with [`Fault::Transient`].
    ///
    /// The error that it gives up on is no longer transient, so that loops inside loops do not multiply.
    pub async fn run<T, F: Future<Output = Result<T>>>(&self, attempt: impl FnMut(u32) -> F) -> Result<T> {
        self.repeat(&[Fault::Transient], attempt).await
    }

    /// As [`Retry::run`], for work that starts its own transactions and so can also answer [`Fault::Restart`].
    pub async fn run_restarting<T, F: Future<Output = Result<T>>>(&self, attempt: impl FnMut(u32) -> F) -> Result<T> {
        self.repeat(&[Fault::Transient, Fault::Restart], attempt).await
    }

    async fn repeat<T, F: Future<Output = Result<T>>>(
        &self,
        on: &[Fault],
        mut attempt: impl FnMut(u32) -> F,
    ) -> Result<T> {
        let (mut made, mut pause, mut first_failure) = (0, self.first_pause, None);
        loop {
            let mut error = match attempt(made).await {
                Err(error) if on.contains(&error.fault) => error,
                settled => return settled,
            };
            made += 1;
            let failing_for = first_failure.get_or_insert_with(Instant::now).elapsed();
            if failing_for >= self.patience && made >= FEWEST_ATTEMPTS {
                error.message += &format!(" (gave up after {made} attempts in {} s)", failing_for.as_secs());
                return Err(error.with_fault(Fault::Exhausted));
            }
            if pause < Duration::from_secs(1) {
                tracing::debug!("trying again: {error}");
            } else {
                tracing::warn!("trying again: {error}");
            }
            self.retries.fetch_add(1, Ordering::Relaxed);
            tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
            pause = (pause * 2).min(self.longest_pause);
        }
    }
}
