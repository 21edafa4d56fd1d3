use tokio::sync::{Semaphore, SemaphorePermit};

use crate::{Error, Result};

/// Admits streams while their number and their memory stay within the limits.
#[derive(Debug)]
pub struct Budget {
    memory_limit: u64,
    max_streams: usize,
    kibibytes: Semaphore,
    streams: Semaphore,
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
        Self { memory_limit, max_streams, kibibytes, streams: Semaphore::new(max_streams) }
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
