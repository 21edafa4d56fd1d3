//! Merging a table's runs in the background, and removing what its retention settings release.

use std::collections::HashSet;
use std::sync::Arc;

use ytferry_model::schema::Schema;

use super::{Change, Merge, MountSettings, RunWriter, Stamp, TabletState, Tablets, Version, now, timestamp_before};
use crate::chunks::{Chunk, ChunkStore};
use crate::cluster::Cluster;
use crate::error::Result;
use crate::guid::Guid;
use crate::master::Data;
use crate::rows::KeyOrder;

/// This many runs are merged, the smallest ones, once that many are small or the table has `MOST_RUNS`.
const GROUP: usize = 32;
const SMALL_RUN_BYTES: u64 = 256 << 10;
/// A reader may need a file open for each.
const MOST_RUNS: usize = 600;

struct Compaction {
    table: Guid,
    schema: Arc<Schema>,
    runs: Vec<Arc<Chunk>>,
    /// Whether these are all the runs, without which no deletion may be forgotten and nothing may expire.
    is_full: bool,
    /// No reader may ask for an earlier state afterwards.
    horizon: u64,
    /// Versions before this have expired.
    expiry: u64,
    created: u64,
}

impl MountSettings {
    fn expiry(&self) -> u64 {
        let released_after = if self.max_data_versions == 0 { 0 } else { self.max_data_ttl };
        if self.min_data_versions == 0 { timestamp_before(released_after.max(self.min_data_ttl)) } else { 0 }
    }
}

/// Does the compaction that is the longest overdue, if any is due.
pub(crate) fn compact(cluster: &Cluster) -> Result<()> {
    let next = cluster.with_master(|master| {
        let due =
            master.dynamic_tables().filter_map(|(id, data, it)| Some((it.compacted, Compaction::plan(id, data, it)?)));
        Ok(due.min_by_key(|(compacted, _)| *compacted))
    })?;
    next.map_or(Ok(()), |(_, compaction)| compaction.run(cluster))
}

impl Compaction {
    fn plan(table: Guid, data: &Data, tablets: &Tablets) -> Option<Self> {
        let settings = &tablets.settings;
        let is_full = settings.forced_compaction_revision > tablets.compacted
            || settings.auto_compaction_period.is_some_and(|period| tablets.compacted <= timestamp_before(period));
        let small = data.chunks.iter().filter(|run| run.meta.decoded_bytes < SMALL_RUN_BYTES).count();
        let is_crowded = data.schema.is_sorted() && (small >= GROUP || data.chunks.len() >= MOST_RUNS);
        if !(is_full || is_crowded) || !tablets.are_all(&[TabletState::Mounted]) {
            return None;
        }
        let (mut runs, mut horizon) = (data.chunks.clone(), timestamp_before(settings.min_data_ttl));
        if !is_full {
            runs.sort_by_key(|run| run.meta.decoded_bytes);
            runs.truncate(GROUP);
            horizon = horizon.min(tablets.unflushed.map_or(u64::MAX, |first| first - 1));
        }
        let expiry = if is_full { settings.expiry() } else { 0 };
        Some(Self { table, schema: data.schema.clone(), runs, is_full, horizon, expiry, created: tablets.created })
    }

    fn run(self, cluster: &Cluster) -> Result<()> {
        let merged = if self.schema.is_sorted() { self.merge(&cluster.chunks)? } else { None };
        cluster.with_master(|master| {
            let ids: HashSet<_> = self.runs.iter().map(|run| run.id).collect();
            // Tablets that have stopped may be locked or altered, so the work is then thrown away.
            let is_current = master.dynamic_table(self.table).is_some_and(|(data, tablets)| {
                tablets.are_all(&[TabletState::Mounted])
                    && data.chunks.iter().filter(|run| ids.contains(&run.id)).count() == self.runs.len()
            });
            if !is_current {
                return Ok(());
            }
            master.edit_tablets(self.table, |tablets, chunks| {
                if self.is_full {
                    (tablets.compacted, tablets.unflushed) = (now(), None);
                }
                if !self.schema.is_sorted() {
                    return self.trim_expired(tablets, chunks);
                }
                chunks.retain(|run| !ids.contains(&run.id));
                chunks.extend(merged);
                tablets.retained = tablets.retained.max(self.horizon);
                Ok(())
            })
        })
    }

    fn has_expired(&self, timestamp: u64) -> bool {
        (if timestamp == 0 { self.created } else { timestamp }) < self.expiry
    }

    fn trim_expired(&self, tablets: &mut Tablets, chunks: &mut Vec<Arc<Chunk>>) -> Result<()> {
        (0..tablets.list.len()).try_for_each(|index| {
            let own = chunks.iter().map(|chunk| &chunk.meta).filter(|meta| meta.stamp.tablet == index);
            let rows: u64 = own.take_while(|meta| self.has_expired(meta.stamp.timestamp)).map(|meta| meta.rows).sum();
            tablets.trim(chunks, index, tablets.list[index].dropped_rows + rows)
        })
    }

    fn merge(&self, store: &Arc<ChunkStore>) -> Result<Option<Arc<Chunk>>> {
        let order = KeyOrder::of(&self.schema);
        let mut merge = Merge::new(&self.runs, &self.schema, &order, None);
        let mut writer = RunWriter::new(store, &self.schema, Stamp { is_versioned: true, ..Stamp::default() })?;
        let (mut version, mut kept) = (Version::default(), Vec::<Version>::new());
        while merge.next(&mut version)? {
            if kept.first().is_some_and(|first| order.compare(&first.key, &version.key).is_ne()) {
                kept.drain(..).try_for_each(|version| writer.push_version(&version))?;
            }
            let hides_older =
                version.timestamp <= self.horizon && matches!(version.change, Change::Write | Change::Delete);
            if hides_older {
                kept.clear();
            }
            let is_spent_deletion = hides_older && self.is_full && version.change == Change::Delete;
            if !is_spent_deletion && !self.has_expired(version.timestamp) {
                kept.push(std::mem::take(&mut version));
            }
        }
        kept.iter().try_for_each(|version| writer.push_version(version))?;
        writer.finish()
    }
}
