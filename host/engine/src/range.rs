//! The two ends of a transfer.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use ytferry_model::batch::Part;
use ytferry_model::yson::Node;

use crate::remote::{Kit, Recipe, out_of_reach};
use crate::{BlockStream, Error, Result};

/// What a source counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Unit {
    Rows,
    Bytes,
}

impl Unit {
    pub const fn name(self) -> &'static str {
        match self {
            Self::Rows => "rows",
            Self::Bytes => "bytes",
        }
    }
}

/// What is known of a range before it is read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    /// Its place in the source, in the source's unit, if that is known.
    pub span: Option<Range<u64>>,
    /// An estimate of its decoded size, for progress and the memory budget.
    pub bytes: u64,
}

/// The rows, or for a file the bytes, that a payload holds. It is set before the payload's stream ends.
#[derive(Debug, Clone, Default)]
pub struct Count(Arc<OnceLock<u64>>);

impl Count {
    pub fn known(count: u64) -> Self {
        Self(Arc::new(count.into()))
    }

    /// Only the first call has an effect.
    pub fn set(&self, count: u64) {
        let _ = self.0.set(count);
    }

    pub fn get(&self) -> Option<u64> {
        self.0.get().copied()
    }

    /// The count of a payload that has been read to its end.
    pub fn settled(&self) -> Result<u64> {
        self.get().ok_or_else(|| Error::failed("the source did not say how much it sent, so it cannot be checked"))
    }
}

/// One reading of one range. For a table it holds whole rows.
pub struct Payload {
    pub blocks: BlockStream,
    pub count: Count,
}

/// Fixed content cut into numbered ranges.
#[async_trait]
pub trait Source: Send + Sync {
    /// As messages name it.
    fn name(&self) -> String;

    /// As messages name where one range comes from, which for several files is one of them.
    fn range_name(&self, _index: u64) -> String {
        self.name()
    }

    /// Whether the range starts a file or a table, so that its rows can be numbered from there.
    fn starts_input(&self, index: u64) -> bool {
        index == 0
    }

    fn unit(&self) -> Unit;

    fn range_count(&self) -> u64;

    fn extent(&self, index: u64) -> Extent;

    /// The estimated size of all ranges together.
    fn estimated_bytes(&self) -> u64 {
        (0..self.range_count()).map(|index| self.extent(index).bytes).sum()
    }

    /// The most memory that reading one range holds, apart from its largest row.
    fn stream_memory(&self) -> u64;

    /// What a decoder needs for a range besides its bytes. Only files that are split or read at offsets have any.
    fn part(&self, _index: u64) -> Part {
        Part::default()
    }

    /// The small files that a range bundles, as a source with a range for each. A pipeline reads those instead of it,
    /// each with a decoder of its own.
    fn members(&self, _index: u64) -> Option<Arc<dyn Source>> {
        None
    }

    /// Makes one attempt. Every call for a range gives the same rows, and calls may run at the same time.
    async fn read(&self, index: u64) -> Result<Payload>;

    /// How a job can read a range, for as long as this source lives.
    async fn recipe(&self, _index: u64, _kit: &Kit) -> Result<Recipe> {
        Err(out_of_reach(self.name()))
    }
}

/// Takes ranges in any order, and shows nothing of them until it publishes.
///
/// Ranges come in windows of [`WINDOW`](crate::WINDOW), so that neither side lists them all at once.
#[async_trait]
pub trait Sink: Send + Sync {
    /// The most memory that writing one range holds.
    fn stream_memory(&self) -> u64;

    /// The ranges of `window` that an earlier run of the same work has already stored.
    async fn finished(&self, window: Range<u64>) -> Result<HashSet<u64>>;

    /// Makes one attempt to store a range, and checks it against the payload's count.
    ///
    /// After an error nothing of the attempt counts, and it may be repeated. After success the range is durable,
    /// unless it is the only one.
    async fn write(&self, index: u64, payload: Payload) -> Result<()>;

    /// How a job can store a range, as a [`RangeWriter`](crate::remote::RangeWriter).
    async fn recipe(&self, _index: u64, _kit: &Kit) -> Result<Recipe> {
        Err(out_of_reach("this kind of destination"))
    }

    /// The ranges of `window` that are stored now. This is all that the sink learns of what jobs have written.
    async fn stored_by_jobs(&self, window: Range<u64>) -> Result<HashSet<u64>> {
        self.finished(window).await
    }

    /// Called when every range of `window` is stored, for each window in order. Jobs may be storing later ones.
    async fn seal(&self, _window: Range<u64>) -> Result<()> {
        Ok(())
    }

    /// Checks the whole and makes it visible in one step. It does its own retries.
    async fn publish(&self) -> Result<()>;
}

/// Equal ranges over spans of rows or bytes. They are computed on demand, so their number costs no memory.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cuts {
    spans: Vec<Range<u64>>,
    step: u64,
    total_bytes: u64,
}

impl Cuts {
    /// Cuts `spans`, which weigh `total_bytes` together, into ranges of about `range_bytes`.
    pub fn new(mut spans: Vec<Range<u64>>, total_bytes: u64, range_bytes: u64) -> Self {
        spans.retain(|span| !span.is_empty());
        let mut cuts = Self { spans, step: 1, total_bytes };
        cuts.step = scale(range_bytes, cuts.units(), total_bytes).max(1);
        cuts
    }

    /// Cuts `spans`, none of them empty, into ranges of `step` units.
    pub fn with_step(spans: Vec<Range<u64>>, total_bytes: u64, step: u64) -> Self {
        Self { spans, step, total_bytes }
    }

    /// Small enough for several streams and cheap retries, large enough to be worth a request and a chunk.
    pub fn default_range_bytes(total_bytes: u64) -> u64 {
        total_bytes.div_ceil(16).clamp(16 << 20, 256 << 20)
    }

    /// The length of all spans together.
    pub fn units(&self) -> u64 {
        self.spans.iter().map(|span| span.end - span.start).sum()
    }

    /// Equal for two cuts only if their ranges are.
    pub fn identity(&self) -> Node {
        Node::list(self.spans.iter().flat_map(|span| [span.start, span.end]).chain([self.step]))
    }

    pub fn count(&self) -> u64 {
        self.spans.iter().map(|span| (span.end - span.start).div_ceil(self.step)).sum()
    }

    /// Empty past the last range.
    pub fn span(&self, mut index: u64) -> Range<u64> {
        for span in &self.spans {
            let ranges = (span.end - span.start).div_ceil(self.step);
            if index < ranges {
                let start = span.start + index * self.step;
                return start..start.saturating_add(self.step).min(span.end);
            }
            index -= ranges;
        }
        0..0
    }

    pub fn extent(&self, index: u64) -> Extent {
        let span = self.span(index);
        Extent { bytes: scale(self.total_bytes, span.end - span.start, self.units()), span: Some(span) }
    }
}

fn scale(value: u64, numerator: u64, denominator: u64) -> u64 {
    (u128::from(value) * u128::from(numerator) / u128::from(denominator.max(1))).try_into().unwrap_or(u64::MAX)
}
