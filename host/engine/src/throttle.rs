//! `max_bytes_per_second`.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use tokio::time::Instant;

use crate::BlockStream;

/// Lost time that may be made up for, so that the timer's coarseness does not lower the rate.
const BURST: Duration = Duration::from_millis(50);

/// Holds all streams that pass it to one rate together. It counts bytes as they travel, so compressed ones as such.
#[derive(Debug, Clone, Default)]
pub(crate) struct Throttle(Option<Arc<Pace>>);

#[derive(Debug)]
struct Pace {
    bytes_per_second: u64,
    /// When all bytes let through so far are paid for.
    settled: Mutex<Instant>,
}

tokio::task_local! {
    /// For what a source reads in order to make its payload, which can be far more than the payload holds.
    pub(crate) static INPUT: Throttle;
}

impl Throttle {
    pub fn new(bytes_per_second: u64) -> Self {
        Self(Some(Arc::new(Pace { bytes_per_second: bytes_per_second.max(1), settled: Instant::now().into() })))
    }

    /// That of the range which the current task moves.
    pub fn of_input() -> Self {
        INPUT.try_with(Self::clone).unwrap_or_default()
    }

    pub fn apply(&self, blocks: BlockStream) -> BlockStream {
        let Some(pace) = self.0.clone() else { return blocks };
        let hold = move |block: crate::Block| {
            let due = pace.charge(block.encoded_len());
            async move {
                tokio::time::sleep_until(due).await;
                Ok(block)
            }
        };
        blocks.and_then(hold).boxed()
    }
}

impl Pace {
    fn charge(&self, bytes: usize) -> Instant {
        let mut settled = self.settled.lock().unwrap_or_else(PoisonError::into_inner);
        let idle = settled.elapsed().saturating_sub(BURST);
        *settled += idle + Duration::from_secs_f64(bytes as f64 / self.bytes_per_second as f64);
        *settled
    }
}
