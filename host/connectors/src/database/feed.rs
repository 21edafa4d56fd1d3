//! Reads the change log ahead of whoever applies it.
//!
//! A log may lack some of a new row: an unchanged TOAST value, a generated column, a column added since. Such a row is
//! read again from its table. That may be ahead of the log, which does no harm, since the log then brings the rest.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::TryStreamExt;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;
use ytferry_engine::{Error, Fault, Result};

use super::{Chunk, Connection, Database, Followed, Tuples};

const KEYS_A_QUERY: usize = 500;
/// How often the server hears from us, and is asked to answer.
const HEARTBEAT: Duration = Duration::from_secs(1);
/// A server may be silent for long while it sorts a large transaction out.
const SILENCE_LIMIT: Duration = Duration::from_secs(300);

/// A connection that streams the log.
#[async_trait]
pub trait Log: Send {
    /// Waits for more of it. Dropping the future loses nothing.
    async fn receive(&mut self) -> Result<()>;

    /// Moves what has been received into `chunk`, until that is full.
    fn parse(&mut self, chunk: &mut Chunk) -> Result<()>;

    /// The end of the last whole transaction that has been parsed.
    fn position(&self) -> String;

    fn is_inside_transaction(&self) -> bool;

    /// Tells the server that the log up to `position` is needed no more.
    async fn confirm(&mut self, _position: &str) -> Result<()> {
        Ok(())
    }

    /// A commit is in the log a moment before queries see it. This waits until they see all that has been parsed.
    async fn wait_until_visible(&mut self, connection: &mut dyn Connection) -> Result<()>;
}

/// The log from a position on. It is read ahead by a chunk or two, which grow while their reader is busy.
pub struct Feed {
    chunks: mpsc::Receiver<Chunk>,
    confirmed: watch::Sender<String>,
    task: AbortOnDropHandle<Error>,
}

impl Feed {
    pub async fn open(
        database: Arc<dyn Database>,
        log_name: &str,
        position: &str,
        tables: &[Followed],
        most_changes: usize,
    ) -> Result<Self> {
        let log = database.open_log(log_name, position, tables).await?;
        let ((output, chunks), (confirmed, stored)) = (mpsc::channel(1), watch::channel(position.to_owned()));
        let connection = database.connect().await?;
        let mut pump = Pump { database, connection, log, tables: tables.to_vec(), output, stored };
        let task = tokio::spawn(async move {
            let Err(error) = pump.run(most_changes.max(1) as u64).await;
            error
        });
        Ok(Self { chunks, confirmed, task: AbortOnDropHandle::new(task) })
    }

    /// One comes about every second at least, if only to say that nothing has happened. An error ends the feed.
    pub async fn next(&mut self) -> Result<Chunk> {
        match self.chunks.recv().await {
            Some(chunk) => Ok(chunk),
            None => Err((&mut self.task).await?),
        }
    }

    /// Lets the server discard the log up to a position that has been stored.
    pub fn confirm(&self, position: &str) {
        self.confirmed.send_replace(position.to_owned());
    }
}

struct Pump {
    database: Arc<dyn Database>,
    connection: Box<dyn Connection>,
    log: Box<dyn Log>,
    tables: Vec<Followed>,
    output: mpsc::Sender<Chunk>,
    stored: watch::Receiver<String>,
}

impl Pump {
    async fn run(&mut self, most_changes: u64) -> Result<std::convert::Infallible> {
        let mut chunk = Chunk::new(self.tables.len(), most_changes);
        let (mut next_beat, mut heard, mut is_due) = (Instant::now(), Instant::now(), false);
        loop {
            self.log.parse(&mut chunk)?;
            let is_ready = chunk.is_full() || !self.log.is_inside_transaction() && (chunk.changes > 0 || is_due);
            tokio::select! {
                biased;
                () = sleep_until(next_beat) => {
                    let stored = self.stored.borrow().clone();
                    self.log.confirm(&stored).await?;
                    (next_beat, is_due) = (Instant::now() + HEARTBEAT, true);
                    if chunk.is_full() {
                        heard = Instant::now();
                    } else if heard.elapsed() > SILENCE_LIMIT {
                        return Err(Error::transient("the database has stopped sending its log"));
                    }
                }
                () = has_room(&self.output), if is_ready => {
                    let (started, next) = (Instant::now(), chunk.next());
                    self.hand_over(std::mem::replace(&mut chunk, next)).await?;
                    heard += started.elapsed();
                    is_due = false;
                }
                received = self.log.receive(), if !chunk.is_full() => heard = received.map(|()| Instant::now())?,
            }
        }
    }

    async fn hand_over(&mut self, mut chunk: Chunk) -> Result<()> {
        let keys: Vec<_> = chunk.tables.iter_mut().map(|changes| std::mem::take(&mut changes.incomplete)).collect();
        let needs_copy: Vec<_> = chunk.tables.iter_mut().map(|table| std::mem::take(&mut table.needs_copy)).collect();
        let is_incomplete = keys.iter().any(|keys| keys.rows > 0);
        if is_incomplete || chunk.doubts_tables || needs_copy.contains(&true) {
            self.log.wait_until_visible(&mut *self.connection).await?;
        }
        if is_incomplete {
            let mut closing = chunk.next();
            closing.committed_at = chunk.committed_at.take();
            send(&self.output, std::mem::replace(&mut chunk, closing)).await?;
            for (index, keys) in keys.iter().enumerate().filter(|(index, _)| !needs_copy[*index]) {
                self.read_again(index, keys).await?;
            }
        }
        chunk.tables.iter_mut().zip(needs_copy).for_each(|(table, needs_copy)| table.needs_copy = needs_copy);
        chunk.position = Some(self.log.position());
        send(&self.output, chunk).await
    }

    async fn read_again(&mut self, index: usize, keys: &Tuples) -> Result<()> {
        let table = self.tables[index].table.clone();
        let columns = || table.key.iter().map(|&key| &table.columns[key]);
        let spell = |key: Vec<Option<&[u8]>>| {
            let values =
                columns().zip(key).map(|(column, value)| self.database.literal(column, value.unwrap_or_default()));
            format!("({})", values.collect::<Vec<_>>().join(", "))
        };
        let mut keys: Vec<_> = keys.iter().map(spell).collect();
        keys.sort_unstable();
        keys.dedup();
        let names = columns().map(|column| column.sql_name.as_str()).collect::<Vec<_>>().join(", ");
        for keys in keys.chunks(KEYS_A_QUERY) {
            // The table may have been altered or dropped just now, which a new start finds out.
            let restart = |error: Error| error.with_fault(Fault::Restart);
            let query = table.select(&format!("({names}) IN ({})", keys.join(", ")));
            let mut pieces = self.connection.stream(&query).await.map_err(restart)?;
            while let Some(rows) = pieces.try_next().await.map_err(restart)? {
                send(&self.output, Chunk::replacing(self.tables.len(), index, rows)).await?;
            }
            let stored = self.stored.borrow().clone();
            self.log.confirm(&stored).await?;
        }
        Ok(())
    }
}

async fn send(output: &mpsc::Sender<Chunk>, chunk: Chunk) -> Result<()> {
    output.send(chunk).await.map_err(|_| Error::failed("the log has no reader"))
}

async fn has_room(output: &mpsc::Sender<Chunk>) {
    drop(output.reserve().await);
}
