use tokio::sync::{Semaphore, SemaphorePermit};

use crate::throttle::{self, Throttle};
use crate::{BlockStream, Error, Result};

/// A stream that is held to less would leave its connections idle for long enough to be cut.
const SLOWEST_STREAM_BYTES_PER_SECOND: u64 = 64 << 10;

/// Admits streams while their number and their memory stay within the limits.
#[derive(Debug)]
pub struct Budget {
    memory_limit: u64,
    max_streams: usize,
    kibibytes: Semaphore,
    streams: Semaphore,
    reading: Throttle,
    writing: Throttle,
}

/// A stream's share of the budget, returned on drop.
#[derive(Debug)]
pub struct Admission<'a> {
    _permits: [SemaphorePermit<'a>; 2],
}

impl Budget {
    pub const DEFAULT_MEMORY_LIMIT: u64 = 256 << 20;
    /// Only small ranges come near it: large ones run out of memory budget first.
    pub const DEFAULT_MAX_STREAMS: usize = 64;

    pub fn new(memory_limit: u64, max_streams: usize) -> Self {
        let max_streams = max_streams.clamp(1, Semaphore::MAX_PERMITS);
        let kibibytes = Semaphore::new(kibibytes(memory_limit) as usize);
        let (reading, writing) = Default::default();
        Self { memory_limit, max_streams, kibibytes, streams: Semaphore::new(max_streams), reading, writing }
    }

    /// Also limits what all streams read together, and what they write.
    #[must_use]
    pub fn throttled(self, bytes_per_second: Option<u64>) -> Self {
        let Some(rate) = bytes_per_second else { return self };
        let streams = (self.max_streams as u64).min(rate / SLOWEST_STREAM_BYTES_PER_SECOND) as usize;
        Self { reading: Throttle::new(rate), writing: Throttle::new(rate), ..Self::new(self.memory_limit, streams) }
    }

    /// Holds what a pipeline's source reads for this call of `read` to the rate limit.
    pub async fn limit_reading<T>(&self, read: impl Future<Output = T>) -> T {
        throttle::INPUT.scope(self.reading.clone(), read).await
    }

    pub fn limit_writing(&self, blocks: BlockStream) -> BlockStream {
        self.writing.apply(blocks)
    }

    pub fn memory_limit(&self) -> u64 {
        self.memory_limit
    }

    pub fn max_streams(&self) -> usize {
        self.max_streams
    }

    /// Waits for room. A stream that needs more than the whole limit runs alone.
    pub async fn admit(&self, bytes: u64) -> Result<Admission<'_>> {
        let stream = self.streams.acquire().await.map_err(Error::failed)?;
        let memory =
            self.kibibytes.acquire_many(kibibytes(bytes.min(self.memory_limit))).await.map_err(Error::failed)?;
        Ok(Admission { _permits: [stream, memory] })
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self::new(Self::DEFAULT_MEMORY_LIMIT, Self::DEFAULT_MAX_STREAMS)
    }
}

fn kibibytes(bytes: u64) -> u32 {
    bytes.div_ceil(1024).try_into().unwrap_or(u32::MAX)
}
