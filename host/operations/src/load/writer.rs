//! Requests to a dynamic table: their size, their retries and their pace.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use ytferry_connectors::dynamic::{DynamicTable, key_names};
use ytferry_engine::{Block, Error, Fault, Report, Result, Run};
use ytferry_model::batch::{Batch, Column, Kind};
use ytferry_model::schema::Schema;
use ytferry_yt::{Atomicity, Client, code};

use super::encoder::RowEncoder;
use super::limits::DISCARDED_VALUES;
use super::spec::DynamicKeys;
use super::{Limits, Loader, layout};
use crate::transforms::LoadedFormat;

/// How many requests have to go through at once for one more to be allowed at a time.
const SUCCESSES_FOR_A_SLOT: usize = 4;

/// A cluster ends a tablet transaction after a minute.
const SLOWEST_FENCED_WRITE: Duration = Duration::from_secs(50);

/// Limits the requests that a run has under way. Each one that meets back-pressure takes a slot away.
pub struct Pace {
    slots: Arc<Semaphore>,
    pub most: usize,
    withheld: AtomicUsize,
    successes: AtomicUsize,
}

impl Pace {
    pub fn new(most: usize) -> Self {
        let most = most.min(Semaphore::MAX_PERMITS);
        Self { slots: Semaphore::new(most).into(), most, withheld: 0.into(), successes: 0.into() }
    }

    pub async fn slot(&self) -> Result<OwnedSemaphorePermit> {
        self.slots.clone().acquire_owned().await.map_err(Error::failed)
    }

    fn release(&self, slot: OwnedSemaphorePermit, was_pressed: bool) {
        let change = |to: &dyn Fn(usize) -> Option<usize>| self.withheld.fetch_update(Relaxed, Relaxed, to).is_ok();
        if was_pressed {
            self.successes.store(0, Relaxed);
            if change(&|withheld| Some(withheld + 1).filter(|more| *more < self.most)) {
                slot.forget();
            }
        } else if (self.successes.fetch_add(1, Relaxed) + 1).is_multiple_of(SUCCESSES_FOR_A_SLOT)
            && change(&|withheld| withheld.checked_sub(1))
        {
            self.slots.add_permits(1);
        }
    }
}

#[derive(Clone, Copy)]
pub enum Change {
    Upsert,
    Delete,
}

/// Encoded rows, for a caller that has its own transactions and retries.
pub struct Request {
    writer: DynamicWriter,
    change: Change,
    blocks: Vec<Block>,
    pub rows: u64,
}

impl Request {
    pub fn atomicity(&self) -> Atomicity {
        self.writer.table().atomicity
    }

    /// Makes one attempt, in the client's tablet transaction if it has one.
    pub async fn send(&self, client: &Client) -> Result<()> {
        let table = DynamicTable { client: client.clone(), ..self.writer.table().clone() };
        self.writer.send_once(&table, self.change, &self.blocks).await
    }

    pub fn count_in(&self, report: &mut Report) {
        report.rows += self.rows;
        for block in &self.blocks {
            report.bytes += block.decoded_len() as u64;
            report.compressed_bytes += block.encoded_len() as u64;
        }
    }
}

/// Writes rows of one schema to a mounted table. It is cheap to clone.
#[derive(Clone)]
pub struct DynamicWriter(Arc<Shared>);

struct Shared {
    run: Run,
    table: DynamicTable,
    /// With a column of nulls, if the source's rows are all key.
    written: Schema,
    limits: Limits,
    keys: DynamicKeys,
    pace: Arc<Pace>,
    format: LoadedFormat,
    /// Whether requests go in tablet transactions.
    fences: AtomicBool,
}

impl DynamicWriter {
    pub(super) fn new(loader: &Loader, table: DynamicTable, rows: &Schema) -> Self {
        let key = key_names(&table.schema);
        Self(Arc::new(Shared {
            run: loader.job.run.clone(),
            written: layout::with_value_column(layout::plain(rows), &key),
            limits: Limits::new(&loader.spec, rows, &key).within(&table.schema),
            keys: loader.spec.dynamic().cloned().unwrap_or_default(),
            pace: loader.pace.clone(),
            format: loader.table_yson.clone(),
            fences: (table.atomicity == Atomicity::Full).into(),
            table,
        }))
    }

    pub fn table(&self) -> &DynamicTable {
        &self.0.table
    }

    /// Rows have to pass its step before they are written.
    pub fn limits(&self) -> &Limits {
        &self.0.limits
    }

    /// All of `batches` as one request, if they have any row. For a delete they have the key columns that are not
    /// computed, in the table's order.
    pub async fn request(&self, change: Change, batches: Vec<Batch>) -> Result<Option<Request>> {
        let rows = batches.iter().map(|batch| batch.rows as u64).sum();
        if rows == 0 {
            return Ok(None);
        }
        let encoder = match change {
            Change::Upsert => self.encoder().await?,
            Change::Delete => {
                let key = self.0.table.schema.project(|column| column.sort_order.is_some() && !column.is_computed());
                RowEncoder::new(&self.0.format, &layout::plain(&key)).await?
            }
        };
        let mut blocks = Vec::new();
        for batch in batches {
            let (batch, stubs) = if let Change::Upsert = change { self.prepare(batch) } else { (batch, 0) };
            self.count_stubs(stubs);
            blocks.push(encoder.encode(batch).await?);
        }
        Ok(Some(Request { writer: self.clone(), change, blocks, rows }))
    }

    /// `table` is this one, perhaps seen from a transaction.
    async fn send_once(&self, table: &DynamicTable, change: Change, blocks: &[Block]) -> Result<()> {
        let Shared { run, written, .. } = &*self.0;
        let is_unwritten = |column: &ytferry_model::schema::Column| {
            column.sort_order.is_none() && written.position(&column.name).is_none()
        };
        let rows = run.budget.limit_writing(stream::iter(blocks.to_owned()).map(Ok).boxed());
        let sent = match change {
            Change::Upsert => table.upsert(rows, table.schema.columns.iter().any(is_unwritten)).await,
            Change::Delete => table.delete(rows).await,
        };
        sent.map_err(
            |error| if error.has_code(code::TOO_MANY_ROWS) { error.with_hint("lower `batch_rows`") } else { error },
        )
    }

    /// A proxy may apply a request long after it was given up, and so undo a later one with the same key. In a
    /// transaction it cannot: it is never committed, or its commit conflicts with the repeat's.
    async fn send_fenced(&self, change: Change, blocks: &[Block]) -> Result<()> {
        let (Shared { run, table, fences, .. }, started) = (&*self.0, Instant::now());
        if !fences.load(Relaxed) {
            return self.send_once(table, change, blocks).await;
        }
        let transaction = table.client.start_tablet_transaction(Atomicity::Full).await?;
        let inside = DynamicTable { client: Client::clone(&transaction), ..table.clone() };
        let outcome = match self.send_once(&inside, change, blocks).await {
            Ok(()) => transaction.commit().await,
            failed => failed,
        };
        let Err(error) = outcome else { return Ok(()) };
        if error.has_code(code::NO_SUCH_TRANSACTION)
            && (started.elapsed() > SLOWEST_FENCED_WRITE || !table.client.has_tablet_transactions().await?)
            && fences.swap(false, Relaxed)
        {
            run.progress.note("tablet transactions do not last on this connection, so upserts go without them");
        }
        Err(if error.fault == Fault::Restart { error.with_fault(Fault::Transient) } else { error })
    }

    pub(super) fn pace(&self) -> &Pace {
        &self.0.pace
    }

    pub(super) async fn encoder(&self) -> Result<RowEncoder> {
        let mut encoder = RowEncoder::new(&self.0.format, &self.0.written).await?;
        // Tablets do not keep the frames, so compression pays only on a network.
        encoder.compresses = !self.0.table.client.options().address.is_loopback();
        Ok(encoder)
    }

    /// Gives the rows as they are written, and the number of stubs among them.
    pub(super) fn prepare(&self, mut batch: Batch) -> (Batch, u64) {
        let stubs = self.0.limits.stub(&mut batch);
        if batch.columns.len() < self.0.written.columns.len() {
            let mut nulls = Column::new(Kind::Yson);
            (0..batch.rows).for_each(|_| nulls.push_null());
            batch.columns.push(nulls);
        }
        (batch, stubs)
    }

    pub(super) fn count_stubs(&self, stubs: u64) {
        if stubs > 0 {
            self.0.run.progress.count(DISCARDED_VALUES, stubs);
        }
    }

    pub(super) fn fits_a_request(&self, rows: usize, bytes: usize) -> bool {
        rows <= self.0.keys.batch_rows() && bytes <= self.0.keys.batch_bytes()
    }

    /// Pieces that each fit a request, or are a single row.
    pub(super) fn cut(&self, batch: Batch) -> Vec<Batch> {
        let bytes = batch.byte_size();
        if batch.rows <= 1 || self.fits_a_request(batch.rows, bytes) {
            return Vec::from_iter((batch.rows > 0).then_some(batch));
        }
        let step = batch.rows.div_ceil(bytes.div_ceil(self.0.keys.batch_bytes()).max(1)).min(self.0.keys.batch_rows());
        let all: Vec<u32> = (0..batch.rows as u32).collect();
        all.chunks(step).flat_map(|rows| self.cut(batch.gather(rows))).collect()
    }

    /// One request, which is repeated until the table has taken it.
    pub(super) async fn send(&self, change: Change, blocks: Vec<Block>, slot: OwnedSemaphorePermit) -> Result<()> {
        let (Shared { run, pace, .. }, was_pressed) = (&*self.0, AtomicBool::new(false));
        let attempt = |_| async {
            self.send_fenced(change, &blocks).await.inspect_err(|error| {
                was_pressed.fetch_or(error.has_code(code::WRITES_DISABLED) || error.has_code(code::THROTTLED), Relaxed);
            })
        };
        let sent = run.progress.timed("write", run.retry.run(attempt)).await;
        if was_pressed.load(Relaxed) {
            run.progress.count("writes_slowed_down", 1);
        }
        pace.release(slot, was_pressed.into_inner());
        sent
    }
}
