//! Upserts a source's rows in parallel, with the outcome of writing them one by one.
//!
//! Several ranges are decoded at once, but their requests are taken up in source order. A request starts only when no
//! earlier one that shares a key with it is still under way.

use std::collections::{HashSet, VecDeque};
use std::hash::{BuildHasher, Hasher};
use std::time::{Duration, Instant};

use foldhash::fast::FixedState;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use ytferry_connectors::cypress::{LOAD_ATTRIBUTE, LoadMark};
use ytferry_connectors::dynamic::key_names;
use ytferry_engine::pipeline::{Batches, Order, Rows};
use ytferry_engine::{Block, Context, Error, Result, Run, cleanup};
use ytferry_model::batch::{Batch, Cell};

use super::shaped::key_cell;
use super::writer::{Change, DynamicWriter};

/// Ranges that are read ahead wait in memory, so they are small.
pub const RANGE_BYTES: u64 = 16 << 20;
const QUEUED_REQUESTS: usize = 5;
const QUEUE_MEMORY: u64 = 16 << 20;
const MARK_EVERY: Duration = Duration::from_secs(1);

/// Hashes of keys. Two keys with one hash only make a request wait.
type Keys = HashSet<u64, FixedState>;

#[derive(Default)]
struct Request {
    blocks: Vec<Block>,
    keys: Keys,
    rows: usize,
    bytes: usize,
}

/// What a range held.
#[derive(Default)]
struct Totals {
    rows: u64,
    stubs: u64,
    bytes: u64,
    compressed_bytes: u64,
}

enum Item {
    Request(Request),
    End(Totals),
}

enum Flight {
    Request(Keys, AbortOnDropHandle<Result<()>>),
    End(Totals),
}

/// Writes the ranges that `mark` does not cover, and keeps the table's mark up to date. Gives the final one.
pub async fn upsert(run: &Run, writer: &DynamicWriter, batches: Batches, mark: LoadMark) -> Result<LoadMark> {
    let source = batches.source();
    run.progress.update(|report| report.resumed_ranges += mark.ranges);
    run.progress.expect((mark.ranges..source.range_count()).map(|range| source.extent(range).bytes).sum());

    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let (ranges_in, ranges) = mpsc::channel(cores.saturating_sub(1).max(1));
    let reader = Reader { run: run.clone(), writer: writer.clone(), batches: batches.clone() };
    let starting = reader.start_ranges(mark.ranges, ranges_in);
    let mut sequencer = Sequencer { run, writer, batches: &batches, flights: VecDeque::new(), mark, marked: None };
    sequencer.save_mark().await?;
    sequencer.marked = None;
    tokio::try_join!(starting, sequencer.write(ranges))?;
    sequencer.mark.is_complete = true;
    sequencer.save_mark().await.map(|()| sequencer.mark)
}

/// A range's items, and the task that sends them.
type Range = (Receiver<Item>, AbortOnDropHandle<Result<()>>);

#[derive(Clone)]
struct Reader {
    run: Run,
    writer: DynamicWriter,
    batches: Batches,
}

impl Reader {
    /// Ranges get their memory and their connections in order, or a later one could starve the one it waits for.
    async fn start_ranges(self, first: u64, ranges: Sender<Range>) -> Result<()> {
        for range in first..self.batches.source().range_count() {
            let room = ranges.reserve().await.map_err(Error::failed)?;
            let ((items_in, items), reader, opened) =
                (mpsc::channel(QUEUED_REQUESTS), self.clone(), CancellationToken::new());
            let signal = opened.clone();
            let reading = async move {
                let _also_after_a_failure = signal.clone().drop_guard();
                reader.read(range, &signal, &items_in).await.with_context(|| reader.batches.source().range_name(range))
            };
            room.send((items, AbortOnDropHandle::new(tokio::spawn(cleanup::track(reading)))));
            opened.cancelled().await;
        }
        Ok(())
    }

    /// A retry sends the range from its start, which ends in the same rows.
    async fn read(&self, range: u64, opened: &CancellationToken, items: &Sender<Item>) -> Result<()> {
        let source = self.batches.source();
        let memory = (source.stream_memory() + QUEUE_MEMORY).min(source.extent(range).bytes.saturating_mul(8));
        let _admission = self.run.budget.admit(memory).await?;
        let attempt = |_| async {
            let rows = self.run.budget.limit_reading(self.batches.read(range, Order::InTurn)).await?;
            opened.cancel();
            self.send_requests(rows, items).await
        };
        self.run.retry.run(attempt).await
    }

    async fn send_requests(&self, mut input: BoxStream<'static, Result<Rows>>, items: &Sender<Item>) -> Result<()> {
        let send = |item| async { items.send(item).await.map_err(|_| Error::failed("the writing has stopped")) };
        let key = key_names(&self.writer.table().schema);
        let key: Vec<_> = key.iter().filter_map(|name| self.batches.schema().position(name)).collect();
        let (encoder, mut request, mut totals) = (self.writer.encoder().await?, Request::default(), Totals::default());
        while let Some(rows) = input.try_next().await? {
            let (batch, stubs) = self.writer.prepare(rows.batch);
            totals.stubs += stubs;
            for piece in self.writer.cut(batch) {
                let (rows, bytes) = (piece.rows, piece.byte_size());
                if request.rows > 0 && !self.writer.fits_a_request(request.rows + rows, request.bytes + bytes) {
                    let keys = Keys::with_capacity_and_hasher(request.rows, FixedState::default());
                    send(Item::Request(std::mem::replace(&mut request, Request { keys, ..Request::default() })))
                        .await?;
                }
                request.keys.extend((0..rows).map(|row| hash_key(&piece, &key, row)));
                let block = self.run.progress.timed("encode", encoder.encode(piece)).await?;
                totals.rows += rows as u64;
                totals.bytes += block.decoded_len() as u64;
                totals.compressed_bytes += block.encoded_len() as u64;
                (request.rows, request.bytes) = (request.rows + rows, request.bytes + bytes);
                request.blocks.push(block);
            }
        }
        if request.rows > 0 {
            send(Item::Request(request)).await?;
        }
        send(Item::End(totals)).await
    }
}

fn hash_key(batch: &Batch, key: &[usize], row: usize) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    for &column in key {
        match key_cell(&batch.columns[column], row) {
            Cell::Null => {}
            Cell::Int64(value) => hasher.write_i64(value),
            Cell::Uint64(value) => hasher.write_u64(value),
            Cell::Double(value) => hasher.write_u64(value.to_bits()),
            Cell::Boolean(value) => hasher.write_u8(value.into()),
            Cell::String(bytes) | Cell::Yson(bytes) => hasher.write(bytes),
        }
    }
    hasher.finish()
}

struct Sequencer<'a> {
    run: &'a Run,
    writer: &'a DynamicWriter,
    batches: &'a Batches,
    /// In source order.
    flights: VecDeque<Flight>,
    mark: LoadMark,
    marked: Option<Instant>,
}

impl Sequencer<'_> {
    async fn write(&mut self, mut ranges: Receiver<Range>) -> Result<()> {
        while let Some((mut items, reading)) = ranges.recv().await {
            while let Some(item) = items.recv().await {
                match item {
                    Item::Request(request) => self.start(request).await?,
                    Item::End(totals) => self.flights.push_back(Flight::End(totals)),
                }
            }
            reading.await??;
        }
        self.land(self.flights.len()).await
    }

    async fn start(&mut self, Request { blocks, keys, .. }: Request) -> Result<()> {
        let is_over = |flight: &&Flight| !matches!(flight, Flight::Request(_, task) if !task.is_finished());
        let clashes = |flight: &Flight| matches!(flight, Flight::Request(theirs, _) if !theirs.is_disjoint(&keys));
        // Requests that have ended keep their keys in memory for as long as an earlier one lags.
        let surplus = self.flights.len().saturating_sub(4 * self.writer.pace().most);
        self.land(self.flights.iter().take_while(is_over).count().max(surplus)).await?;
        let clashing = self.flights.iter().rposition(clashes).map_or(0, |last| last + 1);
        self.land(clashing).await?;

        let (slot, writer) = (self.writer.pace().slot().await?, self.writer.clone());
        let task = tokio::spawn(cleanup::track(async move { writer.send(Change::Upsert, blocks, slot).await }));
        self.flights.push_back(Flight::Request(keys, AbortOnDropHandle::new(task)));
        Ok(())
    }

    /// Waits for the first `count` flights.
    async fn land(&mut self, count: usize) -> Result<()> {
        for _ in 0..count {
            match self.flights.pop_front() {
                Some(Flight::Request(_, task)) => task.await??,
                Some(Flight::End(totals)) => self.finish_range(&totals).await?,
                None => break,
            }
        }
        Ok(())
    }

    async fn finish_range(&mut self, totals: &Totals) -> Result<()> {
        let progress = &self.run.progress;
        progress.advance(self.batches.source().extent(self.mark.ranges).bytes);
        progress.update(|report| {
            report.ranges += 1;
            report.rows += totals.rows;
            report.bytes += totals.bytes;
            report.compressed_bytes += totals.compressed_bytes;
        });
        self.writer.count_stubs(totals.stubs);
        (self.mark.ranges, self.mark.rows) = (self.mark.ranges + 1, self.mark.rows + totals.rows);
        let is_due = self.marked.is_none_or(|marked| marked.elapsed() >= MARK_EVERY);
        // The last range's mark is the final one.
        if is_due && self.mark.ranges < self.batches.source().range_count() { self.save_mark().await } else { Ok(()) }
    }

    async fn save_mark(&mut self) -> Result<()> {
        self.marked = Some(Instant::now());
        let table = self.writer.table();
        table.client.set(&table.address.attribute(LOAD_ATTRIBUTE), self.mark.to_node()?).await
    }
}
