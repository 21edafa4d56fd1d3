//! A hash of a sequence that does not depend on how the sequence is cut into ranges.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::TryStreamExt;
use sha2::{Digest as _, Sha256};
use ytferry_archive::canonical;
use ytferry_engine::{Error, Payload, Result, Run, Sink, Source, Unit, block, lock, transfer};
use ytferry_model::yson::{self, ItemSplitter};

const STREAM_MEMORY: u64 = 16 << 20;
/// A prime, and the base of the polynomial whose coefficients are the items.
const MODULUS: u128 = (1 << 61) - 1;
const BASE: u128 = 0x0f3a_9c41_d7e2_5b87;

/// Of rows, whatever the order of their keys, or of bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Digest {
    pub count: u64,
    hash: u128,
    /// The base to the power of `count`.
    shift: u128,
}

impl Digest {
    const EMPTY: Self = Self { count: 0, hash: 0, shift: 1 };

    fn item(value: u64) -> Self {
        Self { count: 1, hash: u128::from(value) % MODULUS, shift: BASE }
    }

    fn then(self, next: Self) -> Self {
        let (hash, shift) = ((self.hash * next.shift + next.hash) % MODULUS, self.shift * next.shift % MODULUS);
        Self { count: self.count + next.count, hash, shift }
    }

    /// Reads all of `source`, whose rows are YSON, and checks each range's count. Without `hashed` it only counts.
    pub async fn of(run: &Run, source: Arc<dyn Source>, hashed: bool) -> Result<Self> {
        let sink = Arc::new(DigestSink { unit: source.unit(), hashed, ranges: Mutex::default() });
        transfer(run, source, sink.clone()).await?;
        let ranges = lock(&sink.ranges);
        Ok(ranges.values().fold(Self::EMPTY, |all, range| all.then(*range)))
    }
}

struct DigestSink {
    unit: Unit,
    hashed: bool,
    ranges: Mutex<BTreeMap<u64, Digest>>,
}

struct Reading {
    unit: Unit,
    hashed: bool,
    rows: ItemSplitter,
    digest: Digest,
}

impl Reading {
    /// `None` is the end.
    fn take(&mut self, piece: Option<&[u8]>) -> Result<()> {
        match (self.unit, piece) {
            (Unit::Bytes, Some(bytes)) if self.hashed => {
                self.digest = bytes.iter().fold(self.digest, |all, byte| all.then(Digest::item((*byte).into())));
            }
            (Unit::Bytes, bytes) => self.digest.count += bytes.unwrap_or_default().len() as u64,
            (Unit::Rows, Some(piece)) => self.rows.push(piece),
            (Unit::Rows, None) => self.rows.end(),
        }
        while let Some(row) = self.rows.next_item()? {
            let hash = if self.hashed { Sha256::digest(canonical(yson::parse(row)?)).into() } else { [0; 32] };
            self.digest = self.digest.then(Digest::item(hash.first_chunk().copied().map_or(0, u64::from_le_bytes)));
        }
        Ok(())
    }
}

#[async_trait]
impl Sink for DigestSink {
    fn stream_memory(&self) -> u64 {
        STREAM_MEMORY
    }

    async fn finished(&self, _: Range<u64>) -> Result<HashSet<u64>> {
        Ok(HashSet::new())
    }

    async fn write(&self, index: u64, payload: Payload) -> Result<()> {
        let mut reading =
            Reading { unit: self.unit, hashed: self.hashed, rows: ItemSplitter::default(), digest: Digest::EMPTY };
        let mut pieces = block::decoded(payload.blocks);
        while let Some(piece) = pieces.try_next().await? {
            reading = tokio::task::spawn_blocking(move || reading.take(Some(&piece)).map(|()| reading)).await??;
        }
        reading.take(None)?;
        let (found, expected) = (reading.digest.count, payload.count.settled()?);
        if found != expected {
            return Err(Error::failed(format!("it holds {found} {} instead of {expected}", self.unit.name())));
        }
        lock(&self.ranges).insert(index, reading.digest);
        Ok(())
    }

    async fn publish(&self) -> Result<()> {
        Ok(())
    }
}
