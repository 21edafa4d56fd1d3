//! From the ranges on a path to row numbers.

use std::ops::Range;
use std::sync::Arc;

use ytferry_model::ypath::{self, Limit, RichPath};
use ytferry_model::yson::Node;

use super::{Key, KeyOrder};
use crate::chunks::{Chunk, ChunkMeta, ChunkReader};
use crate::error::{Error, Result, bail, error};
use crate::fields::Fields;
use crate::master::Data;

/// The rows that each of the path's ranges selects. A range may be empty.
pub(crate) fn row_ranges(path: &RichPath, table: &Data) -> Result<Vec<Range<u64>>> {
    let (lower_limit, upper_limit) =
        (path.attributes.optional("lower_limit")?, path.attributes.optional("upper_limit")?);
    let ranges = match path.ranges()? {
        Some(_) if lower_limit.is_some() || upper_limit.is_some() => {
            bail!("YPath cannot be annotated with both multiple (\"ranges\") and single (\"lower_limit\") ranges")
        }
        Some(ranges) => ranges,
        None => vec![ypath::Range { lower_limit, upper_limit, exact: None }],
    };
    let finder = Finder { table, order: KeyOrder::of(&table.schema), rows: table.total(|meta| meta.rows) };
    ranges.iter().map(|range| finder.range(range)).collect()
}

/// The chunks that `range` touches, each with its own part of it, counted in what `size` counts.
pub(crate) fn slices(
    chunks: &[Arc<Chunk>],
    range: Range<u64>,
    size: fn(&ChunkMeta) -> u64,
) -> impl Iterator<Item = (&Chunk, Range<u64>)> {
    let mut end = 0;
    chunks.iter().filter_map(move |chunk| {
        let start = end;
        end += size(&chunk.meta);
        let part = range.start.clamp(start, end) - start..range.end.clamp(start, end) - start;
        (!part.is_empty()).then_some((&**chunk, part))
    })
}

struct Finder<'a> {
    table: &'a Data,
    order: KeyOrder,
    rows: u64,
}

impl Finder<'_> {
    fn range(&self, range: &ypath::Range) -> Result<Range<u64>> {
        let (start, end) = match range {
            ypath::Range { exact: Some(exact), lower_limit: None, upper_limit: None } => match exact {
                Limit { row_index: Some(row), key: None, key_bound: None, tablet_index: None } => {
                    (self.row(*row), self.row(row.saturating_add(1)))
                }
                Limit { row_index: None, key: Some(key), key_bound: None, tablet_index: None } => {
                    (self.legacy_key(key)?, self.first_from(key, true)?)
                }
                _ => bail!("Exact read limit must have exactly one of \"row_index\" and \"key\""),
            },
            ypath::Range { exact: Some(_), .. } => bail!("Exact limit cannot be specified with lower or upper limits"),
            ypath::Range { lower_limit, upper_limit, .. } => {
                let starts = lower_limit.as_ref().map(|limit| self.positions(limit, '>')).transpose()?;
                let ends = upper_limit.as_ref().map(|limit| self.positions(limit, '<')).transpose()?;
                (starts.into_iter().flatten().max().unwrap_or(0), ends.into_iter().flatten().min().unwrap_or(self.rows))
            }
        };
        Ok(start..end.max(start))
    }

    /// The position that each selector of a limit stands for. `direction` is how its relation must begin.
    fn positions(&self, limit: &Limit, direction: char) -> Result<Vec<u64>> {
        let by_key = match (&limit.key, &limit.key_bound) {
            _ if limit.tablet_index.is_some() => return Err(Error::unsupported("\"tablet_index\"")),
            (Some(_), Some(_)) => bail!("Key and key bound cannot be specified in the same read limit"),
            (Some(key), None) => Some(self.legacy_key(key)?),
            (None, Some((relation, key))) => {
                if !matches!(relation.strip_prefix(direction), Some("" | "=")) {
                    bail!("Key bound relation {relation:?} does not suit this side of a range");
                }
                if key.len() > self.order.len() || key.iter().any(is_sentinel) {
                    bail!("A key bound must be a prefix of a sorted table's key, without sentinels");
                }
                Some(self.first_from(key, matches!(relation.as_str(), ">" | "<="))?)
            }
            (None, None) => None,
        };
        Ok(limit.row_index.map(|row| self.row(row)).into_iter().chain(by_key).collect())
    }

    fn row(&self, index: i64) -> u64 {
        u64::try_from(index).unwrap_or(0).min(self.rows)
    }

    fn legacy_key(&self, key: &[Node]) -> Result<u64> {
        let longer = key.len() > self.order.len();
        if self.order.has_descending() && (longer || key.iter().any(is_sentinel)) {
            bail!("Sentinels and long keys are not allowed in read limits of a table with a descending column");
        }
        // A row's key sorts before a longer one that it is a prefix of.
        self.first_from(key, longer)
    }

    /// The first row whose key is past `prefix`, or also starts with it unless `strictly`.
    fn first_from(&self, prefix: &[Node], strictly: bool) -> Result<u64> {
        if self.order.len() == 0 {
            bail!("Cannot use key or key bound in read limit for an unsorted object");
        }
        let prefix = Key::from_nodes(prefix);
        let is_before = |key: &Key| self.order.compare(key, &prefix) < strictly.cmp(&false);
        let chunks = &self.table.chunks;
        let (passed, rest) = chunks.split_at(chunks.partition_point(|chunk| is_before(&chunk.meta.last_key)));
        let passed_rows: u64 = passed.iter().map(|chunk| chunk.meta.rows).sum();
        let Some(chunk) = rest.first() else { return Ok(passed_rows) };
        let mut reader = ChunkReader::open(chunk)?;
        let (mut low, mut high) = (0, chunk.meta.rows);
        while low < high {
            let middle = low.midpoint(high);
            let mut before = None;
            reader.rows(middle..middle + 1, |row, _| {
                before = Some(is_before(&Key::of_row(row, self.order.len())));
                Ok(())
            })?;
            match before.ok_or_else(|| error!("Chunk {} lacks row {middle}", chunk.id))? {
                true => low = middle + 1,
                false => high = middle,
            }
        }
        Ok(passed_rows + low)
    }
}

fn is_sentinel(value: &Node) -> bool {
    value.attribute("type").is_some()
}
