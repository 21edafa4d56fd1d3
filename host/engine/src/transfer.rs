use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use futures::{StreamExt, TryFutureExt, TryStreamExt};
use tokio::task::JoinSet;

use crate::{Block, Context, Error, Payload, Progress, Result, Run, Sink, Source, Unit, cleanup};

/// How many ranges are listed, stored and sealed together.
pub const WINDOW: u64 = 1000;

/// Charged for any stream, since a small range still needs its connections and buffers.
const LEAST_STREAM_MEMORY: u64 = 1 << 20;

/// Moves every range that `sink` lacks, then publishes. Dropping the future stops all of them.
pub async fn transfer(run: &Run, source: Arc<dyn Source>, sink: Arc<dyn Sink>) -> Result<()> {
    let ranges = source.range_count();
    let owed = Owed::new(&run.progress, source.estimated_bytes());
    // Jobs go on to the next windows while the last ranges of one are moved, or most would stand idle at each end.
    let (at_once, windows_at_once) = match &run.executor {
        Some(executor) => (executor.capacity(), executor.capacity().div_ceil(WINDOW as usize) + 1),
        None => (run.budget.max_streams(), 1),
    };
    let mut flight = Flight { run, sink: &*sink, owed, moving: JoinSet::new(), windows: VecDeque::new() };
    for start in (0..ranges).step_by(WINDOW as usize) {
        while flight.windows.len() >= windows_at_once {
            flight.advance().await?;
        }
        let window = start..ranges.min(start + WINDOW);
        let finished = sink.finished(window.clone()).await?;
        let (kept, missing): (Vec<_>, Vec<_>) = window.clone().partition(|index| finished.contains(index));
        run.progress.update(|report| report.resumed_ranges += kept.len() as u64);
        run.progress.forget(flight.owed.settle(kept.iter().map(|index| source.extent(*index).bytes).sum()));
        flight.windows.push_back((window, missing.len()));
        for index in missing {
            while flight.moving.len() >= at_once {
                flight.advance().await?;
            }
            let moved = move_anywhere(run.clone(), source.clone(), sink.clone(), index);
            flight.moving.spawn(cleanup::track(moved.map_ok(move |bytes| (index, bytes))));
        }
    }
    while !flight.windows.is_empty() {
        flight.advance().await?;
    }
    // Its snapshot is let go of meanwhile.
    drop(source);
    run.progress.timed("publish", sink.publish()).await
}

/// The ranges of a transfer that are under way.
struct Flight<'a> {
    run: &'a Run,
    sink: &'a dyn Sink,
    owed: Owed<'a>,
    /// Each gives its index and its estimated size.
    moving: JoinSet<Result<(u64, u64)>>,
    /// Those not yet sealed, in order, with how many ranges each still lacks.
    windows: VecDeque<(Range<u64>, usize)>,
}

impl Flight<'_> {
    /// Seals the oldest window if it is full, and otherwise waits for one range.
    async fn advance(&mut self) -> Result<()> {
        if let Some((window, _)) = self.windows.pop_front_if(|(_, lacking)| *lacking == 0) {
            if self.run.executor.is_some() {
                confirm_stored(self.sink, window.clone()).await?;
            }
            return self.sink.seal(window).await;
        }
        let (index, bytes) =
            self.moving.join_next().await.ok_or_else(|| Error::failed("a range was never started"))???;
        self.owed.settle(bytes);
        self.windows.iter_mut().filter(|(window, _)| window.contains(&index)).for_each(|(_, lacking)| *lacking -= 1);
        Ok(())
    }
}

/// Gives the range's estimated size.
async fn move_anywhere(run: Run, source: Arc<dyn Source>, sink: Arc<dyn Sink>, index: u64) -> Result<u64> {
    let estimate = source.extent(index).bytes;
    let Some(executor) = &run.executor else {
        let write = |payload| sink.write(index, payload);
        // Boxed, so that the thousands of ranges that wait for jobs do not each make room for it.
        return Box::pin(move_range(&run, &*source, index, sink.stream_memory(), write)).await.map(|()| estimate);
    };
    let meter = Arc::new(Meter::new(run.progress.clone(), estimate));
    let watched = Arc::downgrade(&meter);
    let watcher = Box::new(move |bytes| watched.upgrade().iter().for_each(|meter| meter.show(bytes)));
    let figures = executor.move_range(&*source, &*sink, index, watcher).await?;
    let allowed = executor.kit().charge(&figures);
    meter.fill();
    run.progress.absorb(figures);
    allowed.map(|()| estimate)
}

/// Hands one range to `write` in this process, with retries and within the run's budget.
pub async fn move_range<F: Future<Output = Result<()>>>(
    run: &Run,
    source: &dyn Source,
    index: u64,
    write_memory: u64,
    write: impl Fn(Payload) -> F,
) -> Result<()> {
    let extent = source.extent(index);
    // A stream holds several copies of its data at once, but no more than its buffers take.
    let memory = (source.stream_memory() + write_memory).min(extent.bytes.saturating_mul(8));
    let _admission = run.budget.admit(memory.max(LEAST_STREAM_MEMORY)).await?;

    let attempt = |_| async {
        let Payload { blocks, count } = run.budget.limit_reading(source.read(index)).await?;
        let meter = Arc::new(Meter::new(run.progress.clone(), extent.bytes));
        let watcher = Arc::downgrade(&meter);
        let blocks = run.budget.limit_writing(blocks);
        let blocks = blocks.inspect_ok(move |block| watcher.upgrade().iter().for_each(|meter| meter.pass(block)));
        write(Payload { blocks: blocks.boxed(), count: count.clone() }).await?;
        meter.complete(if source.unit() == Unit::Rows { count.settled()? } else { 0 });
        Ok(())
    };
    run.progress.timed("transfer", run.retry.run(attempt)).await.with_context(|| match &extent.span {
        Some(span) if source.range_count() > 1 => {
            format!("{}, {} {} to {}", source.name(), source.unit().name(), span.start, span.end)
        }
        _ => source.range_name(index),
    })
}

/// A job's word is not enough: the sink has to find the ranges itself.
async fn confirm_stored(sink: &dyn Sink, mut window: Range<u64>) -> Result<()> {
    let stored = sink.stored_by_jobs(window.clone()).await?;
    match window.find(|index| !stored.contains(index)) {
        Some(index) => Err(Error::failed(format!("a job reported range {index} as stored, but it is not there"))),
        None => Ok(()),
    }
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
        self.encoded.fetch_add(block.encoded_len() as u64, Relaxed);
        self.show(self.decoded.fetch_add(length, Relaxed) + length);
    }

    fn show(&self, bytes: u64) {
        let shown = bytes.min(self.estimate);
        self.progress.advance(shown.saturating_sub(self.shown.fetch_max(shown, Relaxed)));
    }

    /// Shows the whole range, for good.
    fn fill(&self) {
        self.progress.advance(self.estimate - self.shown.swap(0, Relaxed));
    }

    fn complete(&self, rows: u64) {
        self.fill();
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
