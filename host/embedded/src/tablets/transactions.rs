//! Tablet transactions, which hold runs back until they commit together.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ytferry_model::schema::Schema;

use super::view::find_versions;
use super::{Atomicity, Merge, Version};
use crate::chunks::Chunk;
use crate::error::{Result, bail, error};
use crate::guid::Guid;
use crate::master::Master;
use crate::rows::KeyOrder;

const MAX_ROWS: usize = 100_000;
const MAX_LIFETIME: Duration = Duration::from_secs(60);

/// What one request does to one table.
pub(crate) struct Write {
    pub table: Guid,
    pub schema: Arc<Schema>,
    pub runs: Vec<Arc<Chunk>>,
}

pub(crate) struct TabletTransaction {
    /// The only proxy that knows it.
    pub proxy: Guid,
    pub user: String,
    /// `None` for the transaction of a single request, which takes no time and so meets no conflict.
    pub start: Option<u64>,
    atomicity: Atomicity,
    timeout: Duration,
    started: Instant,
    renewed: Instant,
    writes: Vec<Write>,
}

pub(super) fn check_row_count(rows: usize) -> Result<()> {
    if rows > MAX_ROWS {
        bail!(TOO_MANY_ROWS, "Transaction affects too many rows: the limit is {MAX_ROWS}");
    }
    Ok(())
}

impl TabletTransaction {
    pub fn new(proxy: Guid, user: &str, atomicity: Atomicity, timeout: Duration) -> Self {
        let (user, now) = (user.to_owned(), Instant::now());
        Self { proxy, user, start: None, atomicity, timeout, started: now, renewed: now, writes: Vec::new() }
    }

    pub fn has_expired(&self) -> bool {
        self.renewed.elapsed() > self.timeout || self.started.elapsed() > MAX_LIFETIME
    }

    pub fn renew(&mut self) {
        self.renewed = Instant::now();
    }

    pub fn add(&mut self, write: Write) {
        self.writes.push(write);
    }

    pub fn commit(self, master: &mut Master) -> Result<()> {
        check_row_count(self.writes.iter().flat_map(|write| &write.runs).map(|run| run.meta.rows as usize).sum())?;
        self.writes.iter().try_for_each(|write| self.check(master, write))?;
        for Write { table, runs, .. } in self.writes {
            for mut run in runs {
                // Each run has a timestamp of its own, and no reader can get one between them.
                let timestamp = master.next_timestamp();
                Arc::get_mut(&mut run).expect("an uncommitted run has one owner").meta.stamp.timestamp = timestamp;
                master.edit_tablets(table, |tablets, chunks| {
                    tablets.unflushed.get_or_insert(timestamp);
                    chunks.push(run);
                });
            }
        }
        Ok(())
    }

    fn check(&self, master: &Master, write: &Write) -> Result<()> {
        let found = master.dynamic_table(write.table);
        let (data, tablets) = found.ok_or_else(|| error!(NO_SUCH_TABLET, "No such tablet: the table is gone"))?;
        tablets.expect_serving(true)?;
        let is_beyond = |run: &Arc<Chunk>| run.meta.stamp.tablet >= tablets.list.len();
        if data.schema != write.schema || write.runs.iter().any(is_beyond) {
            bail!(STALE_MOUNT, "Invalid mount revision: the table has changed since the rows were sent");
        }
        if tablets.settings.atomicity != self.atomicity {
            bail!("Invalid atomicity mode: {:?} instead of {:?}", self.atomicity, tablets.settings.atomicity);
        }
        let Some(start) = self.start.filter(|_| self.atomicity == Atomicity::Full && data.schema.is_sorted()) else {
            return Ok(());
        };
        let (order, mut version, mut keys) = (KeyOrder::of(&data.schema), Version::default(), Vec::new());
        let precedes = |a: &Chunk, b: &Chunk| order.compare(&a.meta.last_key, &b.meta.first_key).is_lt();
        let is_rival = |run: &&Arc<Chunk>| {
            run.meta.stamp.timestamp > start && write.runs.iter().any(|own| !precedes(own, run) && !precedes(run, own))
        };
        let rivals: Vec<_> = data.chunks.iter().filter(is_rival).cloned().collect();
        let mut own = Merge::new(&write.runs, &data.schema, &order, None);
        while !rivals.is_empty() && own.next(&mut version)? {
            keys.push(version.key.clone());
        }
        match find_versions(&rivals, &data.schema, &keys)?.iter().flatten().find(|rival| rival.timestamp > start) {
            Some(rival) => bail!(ROW_LOCK_CONFLICT, "Row lock conflict on the key {}", rival.key.to_node()),
            None => Ok(()),
        }
    }
}
