use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures::{StreamExt, TryStreamExt};
use tokio::task::JoinSet;

use crate::{Block, Context, Payload, Progress, Result, Run, Sink, Source, Unit, cleanup};

/// How many ranges are listed, stored and sealed together.
pub const WINDOW: u64 = 1000;

/// Charged for any stream, since a small range still needs its connections and buffers.
const LEAST_STREAM_MEMORY: u64 = 1 << 20;

/// Moves every range that `sink` lacks, then publishes. Dropping the future stops all of them.
pub async fn transfer(run: &Run, source: Arc<dyn Source>, sink: Arc<dyn Sink>) -> Result<()> {
    let ranges = source.range_count();
    let mut owed = Owed::new(&run.progress, (0..ranges).map(|index| source.extent(index).bytes).sum());
    for start in (0..ranges).step_by(WINDOW as usize) {
        let window = start..ranges.min(start + WINDOW);
        let finished = sink.finished(window.clone()).await?;
        let mut moving = JoinSet::new();
        for index in window.clone() {
            if finished.contains(&index) {
                run.progress.update(|report| report.resumed_ranges += 1);
                run.progress.forget(owed.settle(source.extent(index).bytes));
                continue;
            }
            if moving.len() >= run.budget.max_streams()
                && let Some(moved) = moving.join_next().await
            {
                owed.settle(moved??);
            }
            moving.spawn(cleanup::track(move_range(run.clone(), source.clone(), sink.clone(), index)));
        }
        while let Some(moved) = moving.join_next().await {
            owed.settle(moved??);
        }
        sink.seal(window).await?;
    }
    run.progress.timed("publish", sink.publish()).await
}

/// Gives the range's estimated size.
async fn move_range(run: Run, source: Arc<dyn Source>, sink: Arc<dyn Sink>, index: u64) -> Result<u64> {
    let extent = source.extent(index);
    // A stream holds several copies of its data at once, but no more than its buffers take.
    let memory = (source.stream_memory() + sink.stream_memory()).min(extent.bytes.saturating_mul(8));
    let _admission = run.budget.admit(memory.max(LEAST_STREAM_MEMORY)).await?;

    let attempt = |_| async {
        let Payload { blocks, count } = source.read(index).await?;
        let meter = Arc::new(Meter::new(run.progress.clone(), extent.bytes));
        let watcher = Arc::downgrade(&meter);
        let blocks = blocks.inspect_ok(move |block| watcher.upgrade().iter().for_each(|meter| meter.pass(block)));
        sink.write(index, Payload { blocks: blocks.boxed(), count: count.clone() }).await?;
        meter.complete(if source.unit() == Unit::Rows { count.settled()? } else { 0 });
        Ok(extent.bytes)
    };
    run.progress.timed("transfer", run.retry.run(attempt)).await.with_context(|| match &extent.span {
        Some(span) if source.range_count() > 1 => {
            format!("{}, {} {} to {}", source.name(), source.unit().name(), span.start, span.end)
        }
        _ => source.name(),
    })
}

/// The part of the progress bar's length that a transfer has yet to cover. A failed transfer gives it back.
struct Owed<'a> {
    progress: &'a Progress,
    bytes: u64,
}

impl<'a> Owed<'a> {
    fn new(progress: &'a Progress, bytes: u64) -> Self {
        progress.expect(bytes);
        Self { progress, bytes }
    }

    fn settle(&mut self, bytes: u64) -> u64 {
        self.bytes -= bytes;
        bytes
    }
}

impl Drop for Owed<'_> {
    fn drop(&mut self) {
        self.progress.forget(self.bytes);
    }
}

/// Shows one attempt's bytes as progress, and takes them back unless the attempt completes.
struct Meter {
    progress: Arc<Progress>,
    estimate: u64,
    shown: AtomicU64,
    decoded: AtomicU64,
    encoded: AtomicU64,
}

impl Meter {
    fn new(progress: Arc<Progress>, estimate: u64) -> Self {
        Self { progress, estimate, shown: 0.into(), decoded: 0.into(), encoded: 0.into() }
    }

    fn pass(&self, block: &Block) {
        let length = block.decoded_len() as u64;
        let shown = (self.decoded.fetch_add(length, Relaxed) + length).min(self.estimate);
        self.encoded.fetch_add(block.encoded_len() as u64, Relaxed);
        self.progress.advance(shown - self.shown.swap(shown, Relaxed));
    }

    fn complete(&self, rows: u64) {
        self.progress.advance(self.estimate - self.shown.swap(0, Relaxed));
        self.progress.update(|report| {
            report.ranges += 1;
            report.rows += rows;
            report.bytes += self.decoded.load(Relaxed);
            report.compressed_bytes += self.encoded.load(Relaxed);
        });
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.progress.retreat(*self.shown.get_mut());
    }
}
