//! One moment of a database, read in parallel ranges.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_util::sync::{CancellationToken, DropGuard};
use ytferry_engine::remote::{Kit, Recipe};
use ytferry_engine::{Block, Context, Count, Error, Extent, Fault, Payload, Result, Source, Unit, lock};

use super::connection::PIECE_BYTES;
use super::postgres::{RangePlan, SharedRange};
use super::{Connection, Database, Row, Table, TupleCodec};

pub(super) const STREAM_MEMORY: u64 = 8 * PIECE_BYTES as u64;

/// Dropping it ends the reading and lets go of the moment.
pub struct Snapshot {
    database: Arc<dyn Database>,
    pool: Arc<Pool>,
    /// Where the log goes on, if it was asked for.
    pub position: Option<String>,
    _close: DropGuard,
}

/// Which rows of a table to read.
pub struct Condition {
    pub sql: String,
    /// Whether it leaves so few that one query with an index beats parallel ranges.
    pub is_narrow: bool,
}

impl Default for Condition {
    fn default() -> Self {
        Self { sql: "TRUE".to_owned(), is_narrow: false }
    }
}

/// The connections that see the moment. None can be opened later, so they are kept through every failure but theirs.
struct Pool {
    idle: Mutex<Vec<Box<dyn Connection>>>,
    turns: Arc<Semaphore>,
    is_lost: AtomicBool,
    closed: CancellationToken,
    /// The moment's name for jobs.
    exported: OnceCell<String>,
}

struct Lease {
    connection: Box<dyn Connection>,
    _turn: OwnedSemaphorePermit,
}

impl Pool {
    async fn lease(&self) -> Result<Lease> {
        let lost = || Error::failed("the snapshot is lost");
        let turn = self.turns.clone().acquire_owned().await.map_err(|_| lost())?;
        let connection = lock(&self.idle).pop().ok_or_else(lost)?;
        Ok(Lease { connection, _turn: turn })
    }

    /// Takes a connection back. After a passing failure no single range can be retried, only the whole snapshot.
    fn settle<T>(&self, lease: Lease, outcome: Result<T>) -> Result<T> {
        match outcome {
            Err(error) if error.fault == Fault::Transient => {
                self.is_lost.store(true, Relaxed);
                self.turns.close();
                Err(error.with_fault(Fault::Final))
            }
            outcome => {
                lock(&self.idle).push(lease.connection);
                outcome
            }
        }
    }
}

impl Snapshot {
    /// See [`Database::open_snapshot`].
    pub async fn open(
        database: Arc<dyn Database>,
        tables: &[Arc<Table>],
        connections: usize,
        with_position: bool,
    ) -> Result<Self> {
        let moment = database.open_snapshot(tables, connections, with_position).await?;
        let present = database.tables(&mut *database.connect().await?).await?;
        if let Some(altered) = tables.iter().find(|table| !present.iter().any(|present| present.is_like(table))) {
            return Err(Error::new(Fault::Restart, format!("{} was altered just now", altered.full_name())));
        }
        let (turns, closed) = (Semaphore::new(moment.connections.len()).into(), CancellationToken::new());
        let pool = Pool {
            idle: moment.connections.into(),
            turns,
            is_lost: false.into(),
            closed: closed.clone(),
            exported: OnceCell::new(),
        };
        Ok(Self { database, pool: pool.into(), position: moment.position, _close: closed.drop_guard() })
    }

    /// Makes the error of work on this snapshot ask for a restart, if a new snapshot may do better.
    pub fn explain(&self, error: Error) -> Error {
        if self.pool.is_lost.load(Relaxed) { error.with_fault(Fault::Restart) } else { error }
    }

    /// A small answer, as of the snapshot.
    pub async fn query(&self, query: &str) -> Result<Vec<Row>> {
        let mut lease = self.pool.lease().await?;
        let answer = lease.connection.query(query).await;
        self.pool.settle(lease, answer)
    }

    /// The table's rows that meet `condition`, and the codec for them.
    pub async fn source(
        &self,
        table: &Arc<Table>,
        condition: &Condition,
        range_bytes: u64,
    ) -> Result<(Arc<dyn Source>, TupleCodec)> {
        let ranges = table.bytes.div_ceil(range_bytes);
        let mut conditions = vec!["TRUE".to_owned()];
        if ranges > 1 && !condition.is_narrow {
            let mut lease = self.pool.lease().await?;
            let cut = self.database.cut(&mut *lease.connection, table, ranges).await;
            conditions = self.pool.settle(lease, cut).context(table.full_name())?;
        }
        conditions.iter_mut().for_each(|range| *range += &format!(" AND {}", condition.sql));
        let (_, codec) = self.database.bulk_query(table, "TRUE");
        let source =
            Ranges { database: self.database.clone(), pool: self.pool.clone(), table: table.clone(), conditions };
        Ok((Arc::new(source), codec))
    }
}

struct Ranges {
    database: Arc<dyn Database>,
    pool: Arc<Pool>,
    table: Arc<Table>,
    conditions: Vec<String>,
}

#[async_trait]
impl Source for Ranges {
    fn name(&self) -> String {
        self.table.full_name()
    }

    fn unit(&self) -> Unit {
        Unit::Rows
    }

    fn range_count(&self) -> u64 {
        self.conditions.len() as u64
    }

    fn extent(&self, _index: u64) -> Extent {
        Extent { span: None, bytes: self.table.bytes / self.range_count() }
    }

    fn stream_memory(&self) -> u64 {
        STREAM_MEMORY
    }

    async fn recipe(&self, index: u64, kit: &Kit) -> Result<Recipe> {
        let export = || async {
            let mut lease = self.pool.lease().await?;
            let exported = self.database.export_snapshot(&mut *lease.connection).await;
            self.pool.settle(lease, exported)
        };
        let plan = RangePlan {
            snapshot: self.pool.exported.get_or_try_init(export).await?.clone(),
            name: self.name(),
            sql_name: self.table.sql_name.clone(),
            query: self.database.bulk_query(&self.table, &self.conditions[index as usize]).0,
            extent: self.extent(index),
        };
        Recipe::new(SharedRange::RECIPE, 0, &(self.database.address().pack(kit)?, plan))
    }

    async fn read(&self, index: u64) -> Result<Payload> {
        let (query, _) = self.database.bulk_query(&self.table, &self.conditions[index as usize]);
        let (pool, mut lease) = (self.pool.clone(), self.pool.lease().await?);
        Ok(payload(|sender| async move {
            let sent = pool.closed.run_until_cancelled(send_rows(&mut *lease.connection, &query, sender)).await;
            pool.settle(lease, sent.unwrap_or_else(|| Err(Error::transient("the snapshot is closed"))))
        }))
    }
}

/// What `read` sends from a task of its own. It gives the number of rows.
pub(super) fn payload<F>(read: impl FnOnce(mpsc::Sender<Block>) -> F) -> Payload
where
    F: Future<Output = Result<u64>> + Send + 'static,
{
    let (sender, mut blocks) = mpsc::channel(2);
    let reading = tokio::spawn(read(sender));
    let count = Count::default();
    let settled = count.clone();
    let verdict = async move { reading.await?.map(|rows| settled.set(rows)) };
    let errors = stream::once(verdict).filter_map(async |verdict: Result<()>| verdict.err().map(Err));
    Payload { blocks: stream::poll_fn(move |context| blocks.poll_recv(context)).map(Ok).chain(errors).boxed(), count }
}

/// Reads to the end even if nobody listens any more, so that the connection can serve the retry.
pub(super) async fn send_rows(
    connection: &mut dyn Connection,
    query: &str,
    sender: mpsc::Sender<Block>,
) -> Result<u64> {
    let (mut pieces, mut rows) = (connection.stream(query).await?, 0);
    while let Some(piece) = pieces.try_next().await? {
        rows += piece.rows as u64;
        let _ = sender.send(Block::Plain(piece.bytes.into())).await;
    }
    Ok(rows)
}

/// Conditions that share the values of `column` out at rising `bounds`.
pub(super) fn between(column: &str, bounds: Vec<String>) -> Vec<String> {
    let lower = std::iter::once("TRUE".to_owned()).chain(bounds.iter().map(|bound| format!("{column} >= {bound}")));
    let upper = bounds.iter().map(|bound| format!("{column} < {bound}")).chain(["TRUE".to_owned()]);
    lower.zip(upper).map(|(lower, upper)| format!("{lower} AND {upper}")).collect()
}
