//! The rows of a dynamic table as of one timestamp.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use ytferry_model::batch::{Cell, wire};
use ytferry_model::schema::Schema;
use ytferry_model::ypath::{self, Limit, RichPath};
use ytferry_model::yson::{Map, Node};

use super::runs::Cursor;
use super::schema::Aggregate;
use super::{Atomicity, Change, Merge, Tablets, Version, now};
use crate::chunks::Chunk;
use crate::error::{Result, bail};
use crate::fields::Fields;
use crate::rows::{Cut, Key, KeyOrder, compare_cells, key_cuts, path_ranges};

/// This and all above it mean "the latest".
const FIRST_SPECIAL_TIMESTAMP: u64 = 0x3fff_ffff_ffff_ff00;

pub(crate) struct View {
    pub schema: Arc<Schema>,
    pub order: KeyOrder,
    chunks: Vec<Arc<Chunk>>,
    tablets: Tablets,
    timestamp: u64,
}

/// One range of a path.
pub(crate) enum Span {
    Keys(Option<Cut>, Option<Cut>),
    /// Between two pairs of a tablet and a row.
    Queued(Range<(i64, i64)>),
}

const EVERY_ROW: Range<(i64, i64)> = (0, 0)..(i64::MAX, 0);

impl View {
    /// What lookups and queries see.
    pub fn of_tablets(schema: Arc<Schema>, chunks: Vec<Arc<Chunk>>, tablets: Tablets, at: Option<u64>) -> Result<Self> {
        tablets.expect_serving(false)?;
        let limit = tablets.settings.max_unversioned_block_size;
        if let Some(chunk) = chunks.iter().find(|chunk| schema.is_sorted() && chunk.meta.largest_block > limit) {
            bail!(
                "Maximum block size limit violated: chunk {} has a block of {} bytes, over \"max_unversioned_block_size\"",
                chunk.id,
                chunk.meta.largest_block
            );
        }
        Self::new(schema, chunks, tablets, at.unwrap_or(u64::MAX))
    }

    /// What `read_table` and operations see. `options` are the attributes of the path.
    pub fn of_chunks(schema: Arc<Schema>, chunks: Vec<Arc<Chunk>>, tablets: Tablets, options: &Map) -> Result<Self> {
        let hidden_from = tablets.unflushed.filter(|_| !tablets.settings.enable_dynamic_store_read);
        let timestamp = match options.optional::<u64>("timestamp")?.filter(|&at| at < FIRST_SPECIAL_TIMESTAMP) {
            None => hidden_from.map_or(u64::MAX, |first| first - 1),
            Some(_) if !schema.is_sorted() || tablets.settings.atomicity == Atomicity::None => {
                bail!("Only a sorted table with full atomicity can be read at a timestamp")
            }
            Some(at) if at >= hidden_from.unwrap_or_else(now) => {
                bail!(TIMESTAMP_OUT_OF_RANGE, "Requested timestamp {at} is not below \"unflushed_timestamp\"")
            }
            Some(at) => at,
        };
        Self::new(schema, chunks, tablets, timestamp)
    }

    fn new(schema: Arc<Schema>, chunks: Vec<Arc<Chunk>>, tablets: Tablets, timestamp: u64) -> Result<Self> {
        if timestamp < tablets.retained {
            bail!(TIMESTAMP_OUT_OF_RANGE, "Requested timestamp {timestamp} is below \"retained_timestamp\"");
        }
        Ok(Self { order: KeyOrder::of(&schema), schema, chunks, tablets, timestamp })
    }

    pub fn spans(&self, path: &RichPath) -> Result<Vec<Span>> {
        let span = |range: &ypath::Range| {
            let mut limits = [&range.lower_limit, &range.upper_limit, &range.exact].into_iter().flatten();
            if !self.schema.is_sorted() {
                return queued_span(range).map(Span::Queued);
            }
            if limits.any(|limit| limit.row_index.is_some() || limit.tablet_index.is_some()) {
                bail!("Row index and tablet index selectors are not supported for sorted dynamic tables");
            }
            key_cuts(&self.order, range).map(|(start, end)| Span::Keys(start, end))
        };
        path_ranges(path)?.iter().map(span).collect()
    }

    /// Passes each row of `span`, without its `;`, to `visit`.
    pub fn scan(&self, span: &Span, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        match span {
            Span::Keys(start, end) => self.scan_keys(start.as_ref(), |key, row| match end {
                Some(end) if !end.is_after(&self.order, key) => Ok(ControlFlow::Break(())),
                _ => visit(row).map(ControlFlow::Continue),
            }),
            Span::Queued(range) => {
                self.scan_queues(Some(range.clone()), |_, row| visit(row).map(ControlFlow::Continue))
            }
        }
    }

    pub fn scan_keys(
        &self,
        start: Option<&Cut>,
        mut visit: impl FnMut(&Key, &[u8]) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let mut merge = Merge::new(&self.chunks, &self.schema, &self.order, start);
        let (mut version, mut key, mut row) = (Version::default(), Key::default(), Vec::new());
        loop {
            let has_more = merge.next(&mut version)?;
            if !row.is_empty() && (!has_more || self.order.compare(&key, &version.key).is_ne()) {
                if visit(&key, &row)?.is_break() {
                    return Ok(());
                }
                row.clear();
            }
            if !has_more {
                return Ok(());
            }
            std::mem::swap(&mut key, &mut version.key);
            self.apply(&mut version, &mut row)?;
        }
    }

    /// Passes the rows of an ordered table to `visit`, each with its tablet's index and its own. Only a query, which
    /// has no range, hides the trimmed rows of a chunk that is still there.
    pub fn scan_queues(
        &self,
        range: Option<Range<(i64, i64)>>,
        mut visit: impl FnMut((i64, i64), &[u8]) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let (is_query, range) = (range.is_none(), range.unwrap_or(EVERY_ROW));
        for (index, tablet) in (0..).zip(&self.tablets.list) {
            let start = range.start.max((index, if is_query { tablet.trimmed_rows.cast_signed() } else { 0 }));
            let mut end = tablet.dropped_rows.cast_signed();
            for chunk in self.chunks.iter().filter(|chunk| chunk.meta.stamp.tablet as i64 == index) {
                let rows = end..end + chunk.meta.rows.cast_signed();
                end = rows.end;
                if (index, end) <= start
                    || (index, rows.start) >= range.end
                    || chunk.meta.stamp.timestamp > self.timestamp
                {
                    continue;
                }
                let mut cursor = Cursor::open(chunk, &self.schema, &self.order)?;
                for place in rows.map(|row| (index, row)) {
                    if cursor.advance()?
                        && (start..range.end).contains(&place)
                        && visit(place, &cursor.version.row)?.is_break()
                    {
                        return Ok(());
                    }
                }
            }
        }
        Ok(())
    }

    /// The row of each key, which is empty where there is none.
    pub fn lookup(&self, keys: &[Key]) -> Result<Vec<Vec<u8>>> {
        let found = find_versions(&self.chunks, &self.schema, keys)?;
        let fold = |mut versions: Vec<Version>| {
            let mut row = Vec::new();
            versions.sort_by_key(|version| version.timestamp);
            versions.iter_mut().try_for_each(|version| self.apply(version, &mut row)).map(|()| row)
        };
        found.into_iter().map(fold).collect()
    }

    /// Lays the next version of a key over its `row`, which is empty while the key is absent.
    fn apply(&self, version: &mut Version, row: &mut Vec<u8>) -> Result<()> {
        match version.change {
            _ if version.timestamp > self.timestamp => {}
            Change::Write => std::mem::swap(row, &mut version.row),
            Change::Delete => row.clear(),
            Change::Update | Change::Aggregate => *row = self.patched(row, version)?,
        }
        Ok(())
    }

    fn patched(&self, row: &[u8], patch: &Version) -> Result<Vec<u8>> {
        let mut old_cells = wire::pairs(row).into_iter().flatten();
        let mut new_cells = wire::pairs(&patch.row).into_iter().flatten().peekable();
        let mut out = vec![b'{'];
        for column in &self.schema.columns {
            let old = old_cells.next().map_or(Cell::Null, |(_, cell)| cell);
            let aggregate = if patch.change == Change::Aggregate { column.extra.optional("aggregate")? } else { None };
            let cell = match (new_cells.next_if(|(name, _)| column.name == *name), aggregate) {
                (None, _) => old,
                (Some((_, new)), None) => new,
                (Some((_, new)), Some(aggregate)) => aggregated(aggregate, old, new),
            };
            wire::write_pair(&mut out, &column.name, cell);
        }
        out.push(b'}');
        Ok(out)
    }
}

/// Every version that `runs` hold of each key.
pub(super) fn find_versions(runs: &[Arc<Chunk>], schema: &Schema, keys: &[Key]) -> Result<Vec<Vec<Version>>> {
    let order = KeyOrder::of(schema);
    let mut sorted: Vec<_> = (0..keys.len()).collect();
    sorted.sort_by(|&a, &b| order.compare(&keys[a], &keys[b]));
    let equals: Vec<_> = sorted.chunk_by(|&a, &b| order.compare(&keys[a], &keys[b]).is_eq()).collect();
    let mut found = vec![Vec::new(); keys.len()];
    for run in runs {
        let first = equals.partition_point(|same| order.compare(&keys[same[0]], &run.meta.first_key).is_lt());
        let end = equals.partition_point(|same| order.compare(&keys[same[0]], &run.meta.last_key).is_le());
        if first >= end {
            continue;
        }
        let mut cursor = Cursor::open(run, schema, &order)?;
        for &same in &equals[first..end] {
            let key = &keys[same[0]];
            let mut has_row = cursor.seek(&Cut { prefix: key.clone(), passes_prefix: false })?;
            while has_row && order.compare(&cursor.version.key, key).is_eq() {
                same.iter().for_each(|&index| found[index].push(cursor.version.clone()));
                has_row = cursor.advance()?;
            }
        }
    }
    Ok(found)
}

fn aggregated<'a>(aggregate: Aggregate, old: Cell<'a>, new: Cell<'a>) -> Cell<'a> {
    match (aggregate, old, new) {
        (_, Cell::Null, cell) | (_, cell, Cell::Null) | (Aggregate::First, cell, _) => cell,
        (Aggregate::Min, ..) => std::cmp::min_by(old, new, |a, b| compare_cells(*a, *b)),
        (Aggregate::Max, ..) => std::cmp::max_by(old, new, |a, b| compare_cells(*a, *b)),
        (Aggregate::Sum, Cell::Int64(a), Cell::Int64(b)) => Cell::Int64(a.wrapping_add(b)),
        (Aggregate::Sum, Cell::Uint64(a), Cell::Uint64(b)) => Cell::Uint64(a.wrapping_add(b)),
        (Aggregate::Sum, Cell::Double(a), Cell::Double(b)) => Cell::Double(a + b),
        (Aggregate::Sum, ..) => new,
    }
}

fn queued_span(range: &ypath::Range) -> Result<Range<(i64, i64)>> {
    let place = |limit: &Option<Limit>| match limit {
        None | Some(Limit { tablet_index: None, row_index: None, key: None, key_bound: None }) => Ok(None),
        Some(Limit { tablet_index: Some(tablet), row_index, key: None, key_bound: None }) => {
            Ok(Some((*tablet, row_index.unwrap_or(0))))
        }
        Some(limit) => {
            let limit: Node = ytferry_model::yson::to_node(limit)?;
            bail!("A limit of an ordered dynamic table needs \"tablet_index\" and takes no key, unlike {limit}")
        }
    };
    Ok(match (place(&range.exact)?, range.exact.as_ref().and_then(|exact| exact.row_index)) {
        (Some((tablet, row)), Some(_)) => (tablet, row)..(tablet, row.saturating_add(1)),
        (Some((tablet, _)), None) => (tablet, 0)..(tablet, i64::MAX),
        (None, _) => {
            place(&range.lower_limit)?.unwrap_or(EVERY_ROW.start)..place(&range.upper_limit)?.unwrap_or(EVERY_ROW.end)
        }
    })
}
