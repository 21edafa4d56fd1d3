//! `max_bytes_per_second`.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use tokio::time::Instant;
use ytferry_model::batch::{Fault, Input};

use crate::{BlockStream, lock};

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
        let mut settled = lock(&self.settled);
        let idle = settled.elapsed().saturating_sub(BURST);
        *settled += idle + Duration::from_secs_f64(bytes as f64 / self.bytes_per_second as f64);
        *settled
    }
}

/// What a decoder has read at offsets and not yet waited for. Waiting inside its call would use up a plugin's time.
#[derive(Default)]
pub(crate) struct Debt {
    throttle: Throttle,
    bytes: Arc<AtomicUsize>,
}

struct Counted(Arc<dyn Input>, Arc<AtomicUsize>);

impl Debt {
    pub fn new(throttle: Throttle) -> Self {
        Self { throttle, bytes: Arc::default() }
    }

    pub fn watch(&self, input: Arc<dyn Input>) -> Arc<dyn Input> {
        Arc::new(Counted(input, self.bytes.clone()))
    }

    /// When the reading may go on, if it has to wait.
    pub fn settle(&self) -> Option<Instant> {
        let (pace, bytes) = (self.throttle.0.as_ref()?, self.bytes.swap(0, Relaxed));
        (bytes > 0).then(|| pace.charge(bytes))
    }
}

impl Input for Counted {
    fn size(&self) -> u64 {
        self.0.size()
    }

    fn is_complete(&self) -> bool {
        self.0.is_complete()
    }

    fn read(&self, offset: u64, length: usize) -> Result<Vec<u8>, Fault> {
        let bytes = self.0.read(offset, length)?;
        self.1.fetch_add(bytes.len(), Relaxed);
        Ok(bytes)
    }
}
