use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use tokio::sync::Notify;
use ytferry_engine::remote::{Executor, Kit, Watcher};
use ytferry_engine::{
    Block, Budget, Count, Cuts, Error, Extent, Fault, Frame, Payload, Report, Result, Retry, Run, Sink, Source, Unit,
    WINDOW, block, transfer,
};

/// One byte a row. The first `failures` readings break after their data.
struct Bytes {
    cuts: Cuts,
    failures: AtomicU64,
}

fn source(rows: u64, rows_a_range: u64, failures: u64) -> Arc<Bytes> {
    Arc::new(Bytes {
        cuts: Cuts::new(std::iter::once(0..rows).collect(), rows, rows_a_range),
        failures: failures.into(),
    })
}

#[async_trait]
impl Source for Bytes {
    fn name(&self) -> String {
        "bytes".into()
    }

    fn unit(&self) -> Unit {
        Unit::Rows
    }

    fn range_count(&self) -> u64 {
        self.cuts.count()
    }

    fn extent(&self, index: u64) -> Extent {
        self.cuts.extent(index)
    }

    fn stream_memory(&self) -> u64 {
        1 << 20
    }

    async fn read(&self, index: u64) -> Result<Payload> {
        let rows: Vec<u8> = self.cuts.span(index).map(|row| row as u8).collect();
        let breaks = self.failures.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok();
        let items = [Ok(Block::Zstd(vec![Frame::compress(&rows, 1)?]))];
        let blocks = futures::stream::iter(items.into_iter().chain(breaks.then(|| Err(Error::transient("cut")))));
        Ok(Payload { blocks: blocks.boxed(), count: Count::known(rows.len() as u64) })
    }
}

#[derive(Default)]
struct Memory {
    ranges: Mutex<BTreeMap<u64, Vec<u8>>>,
    seals: AtomicU64,
    writing: AtomicU64,
    most_writing: AtomicU64,
    published: AtomicBool,
}

#[async_trait]
impl Sink for Memory {
    fn stream_memory(&self) -> u64 {
        0
    }

    async fn finished(&self, window: Range<u64>) -> Result<HashSet<u64>> {
        Ok(self.ranges.lock().unwrap().range(window).map(|(index, _)| *index).collect())
    }

    async fn write(&self, index: u64, payload: Payload) -> Result<()> {
        self.most_writing.fetch_max(self.writing.fetch_add(1, SeqCst) + 1, SeqCst);
        let rows = block::collect(payload.blocks).await;
        self.writing.fetch_sub(1, SeqCst);
        self.ranges.lock().unwrap().insert(index, rows?);
        Ok(())
    }

    async fn seal(&self, _: Range<u64>) -> Result<()> {
        self.seals.fetch_add(1, SeqCst);
        Ok(())
    }

    async fn publish(&self) -> Result<()> {
        self.published.store(true, SeqCst);
        Ok(())
    }
}

#[tokio::test]
async fn every_row_arrives_once_despite_failures_and_within_the_budget() {
    let run = Run { budget: Budget::new(3 << 20, 64).into(), ..Run::default() };
    let sink = Arc::new(Memory::default());
    sink.ranges.lock().unwrap().insert(1, vec![2, 3]);
    transfer(&run, source(4101, 2, 5), sink.clone()).await.unwrap();

    let rows: Vec<u8> = sink.ranges.lock().unwrap().values().flatten().copied().collect();
    assert_eq!(rows, (0..4101).map(|row| row as u8).collect::<Vec<_>>());
    assert!(sink.published.load(SeqCst) && sink.most_writing.load(SeqCst) <= 3);
    let report = run.report();
    assert_eq!((report.rows, report.resumed_ranges, report.retries, sink.seals.load(SeqCst)), (4099, 1, 5, 3));
    assert_eq!(run.progress.position(), (4099, 4099));
}

#[tokio::test]
async fn a_range_that_keeps_failing_is_named_and_nothing_is_published() {
    let run = Run { retry: Retry::new(Duration::ZERO), budget: Budget::new(1 << 20, 1).into(), ..Run::default() };
    let sink = Arc::new(Memory::default());
    let error = transfer(&run, source(10, 5, u64::MAX), sink.clone()).await.unwrap_err();
    assert!(error.message.starts_with("bytes, rows 0 to 5: cut (gave up after 3 attempts"), "{error}");
    assert_eq!((error.fault, sink.published.load(SeqCst), run.progress.position()), (Fault::Exhausted, false, (0, 0)));
}

/// The first range takes until the next window has begun. The `lost` one is reported but not stored.
#[derive(Debug, Default)]
struct Jobs {
    kit: Kit,
    next_window: Notify,
    lost: Option<u64>,
}

#[async_trait]
impl Executor for Jobs {
    fn kit(&self) -> &Kit {
        &self.kit
    }

    fn capacity(&self) -> usize {
        4
    }

    async fn move_range(&self, source: &dyn Source, sink: &dyn Sink, index: u64, _: Watcher) -> Result<Report> {
        match index {
            0 => self.next_window.notified().await,
            WINDOW => self.next_window.notify_one(),
            _ => {}
        }
        if self.lost != Some(index) {
            sink.write(index, source.read(index).await?).await?;
        }
        Ok(Report { ranges: 1, ..Report::default() })
    }
}

#[tokio::test]
async fn jobs_do_not_wait_at_the_end_of_a_window() {
    let (run, sink) =
        (Run { executor: Some(Arc::new(Jobs::default())), ..Run::default() }, Arc::new(Memory::default()));
    let moved = tokio::time::timeout(Duration::from_secs(60), transfer(&run, source(3500, 1, 0), sink.clone()));
    moved.await.unwrap().unwrap();
    assert_eq!((run.report().ranges, sink.seals.load(SeqCst), run.progress.position()), (3500, 4, (3500, 3500)));
}

#[tokio::test]
async fn a_range_that_a_job_only_reports_is_not_published() {
    let run = Run { executor: Some(Arc::new(Jobs { lost: Some(1200), ..Jobs::default() })), ..Run::default() };
    let sink = Arc::new(Memory::default());
    let error = transfer(&run, source(1500, 1, 0), sink.clone()).await.unwrap_err();
    assert!(error.message.contains("range 1200") && !sink.published.load(SeqCst), "{error}");
}

#[test]
fn cuts_cover_their_spans_in_order_at_any_size() {
    let cuts = Cuts::new(vec![7..12, 3..3, 0..2], 700, 200);
    assert_eq!((0..cuts.count()).map(|index| cuts.span(index)).collect::<Vec<_>>(), [7..9, 9..11, 11..12, 0..2]);
    let petabyte = Cuts::new(std::iter::once(0..1 << 44).collect(), 1 << 50, 1 << 28);
    assert_eq!((petabyte.count(), petabyte.span((1 << 22) - 1).end), (1 << 22, 1 << 44));
}

#[test]
fn a_frame_that_misstates_its_size_is_refused() {
    for decoded_len in [2, 4, 1 << 30] {
        let frame = Frame { decoded_len, ..Frame::compress(b"abc", 1).unwrap() };
        assert!(frame.decode_into(&mut Vec::new()).is_err());
    }
}
