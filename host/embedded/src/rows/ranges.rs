//! From the ranges on a path to row numbers.

use std::ops::Range;
use std::sync::Arc;

use ytferry_model::ypath::{self, Limit, RichPath};
use ytferry_model::yson::Node;

use super::{Cut, Key, KeyOrder};
use crate::chunks::{Chunk, ChunkMeta, ChunkReader};
use crate::error::{Result, bail, error};
use crate::fields::Fields;
use crate::master::Data;

/// The rows that each of the path's ranges selects. A range may be empty.
pub(crate) fn row_ranges(path: &RichPath, table: &Data) -> Result<Vec<Range<u64>>> {
    let finder = Finder { table, order: KeyOrder::of(&table.schema), rows: table.total(|meta| meta.rows) };
    path_ranges(path)?.iter().map(|range| finder.range(range)).collect()
}

pub(crate) fn path_ranges(path: &RichPath) -> Result<Vec<ypath::Range>> {
    let (lower_limit, upper_limit) =
        (path.attributes.optional("lower_limit")?, path.attributes.optional("upper_limit")?);
    Ok(match path.ranges()? {
        Some(_) if lower_limit.is_some() || upper_limit.is_some() => {
            bail!("YPath cannot be annotated with both multiple (\"ranges\") and single (\"lower_limit\") ranges")
        }
        Some(ranges) => ranges,
        None => vec![ypath::Range { lower_limit, upper_limit, exact: None }],
    })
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
        if [&range.lower_limit, &range.upper_limit, &range.exact]
            .into_iter()
            .flatten()
            .any(|it| it.tablet_index.is_some())
        {
            bail!("Tablet index selectors are only supported for ordered dynamic tables");
        }
        let (first_key, last_key) = key_cuts(&self.order, range)?;
        let index = |limit: &Option<Limit>| limit.as_ref()?.row_index;
        let first_row = index(&range.lower_limit).or(index(&range.exact));
        let last_row = index(&range.upper_limit).or(index(&range.exact).map(|row| row.saturating_add(1)));
        let positions = |row: Option<i64>, cut: Option<Cut>| -> Result<_> {
            let by_key = cut.map(|cut| self.first_from(&cut)).transpose()?;
            Ok(row.map(|row| u64::try_from(row).unwrap_or(0).min(self.rows)).into_iter().chain(by_key))
        };
        let start = positions(first_row, first_key)?.max().unwrap_or(0);
        Ok(start..positions(last_row, last_key)?.min().unwrap_or(self.rows).max(start))
    }

    /// The first row after `cut`.
    fn first_from(&self, cut: &Cut) -> Result<u64> {
        let is_before = |key: &Key| cut.is_after(&self.order, key);
        let chunks = &self.table.chunks;
        let (passed, rest) = chunks.split_at(chunks.partition_point(|chunk| is_before(&chunk.meta.last_key)));
        let passed_rows: u64 = passed.iter().map(|chunk| chunk.meta.rows).sum();
        let Some(chunk) = rest.first() else { return Ok(passed_rows) };
        let mut reader = ChunkReader::open(chunk)?;
        let (mut low, mut high, mut key) = (0, chunk.meta.rows, Key::default());
        while low < high {
            let middle = low.midpoint(high);
            let mut before = None;
            reader.rows(middle..middle + 1, |row, _| {
                key.read_row(row, self.order.len());
                before = Some(is_before(&key));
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

/// Where the keys of a range start and end.
pub(crate) fn key_cuts(order: &KeyOrder, range: &ypath::Range) -> Result<(Option<Cut>, Option<Cut>)> {
    match range {
        ypath::Range { exact: Some(exact), lower_limit: None, upper_limit: None } => match exact {
            Limit { row_index: Some(_), key: None, key_bound: None, .. } => Ok((None, None)),
            Limit { row_index: None, key: Some(key), key_bound: None, .. } => {
                Ok((Some(legacy_cut(order, key)?), Some(cut(order, key, true)?)))
            }
            _ => bail!("Exact read limit must have exactly one of \"row_index\" and \"key\""),
        },
        ypath::Range { exact: Some(_), .. } => bail!("Exact limit cannot be specified with lower or upper limits"),
        _ => {
            Ok((limit_cut(order, range.lower_limit.as_ref(), '>')?, limit_cut(order, range.upper_limit.as_ref(), '<')?))
        }
    }
}

/// `direction` is how the relation of a key bound must begin.
fn limit_cut(order: &KeyOrder, limit: Option<&Limit>, direction: char) -> Result<Option<Cut>> {
    match limit.map(|limit| (&limit.key, &limit.key_bound)) {
        Some((Some(_), Some(_))) => bail!("Key and key bound cannot be specified in the same read limit"),
        Some((Some(key), None)) => legacy_cut(order, key).map(Some),
        Some((None, Some((relation, key)))) => {
            if !matches!(relation.strip_prefix(direction), Some("" | "=")) {
                bail!("Key bound relation {relation:?} does not suit this side of a range");
            }
            if key.len() > order.len() || key.iter().any(is_sentinel) {
                bail!("A key bound must be a prefix of a sorted table's key, without sentinels");
            }
            cut(order, key, matches!(relation.as_str(), ">" | "<=")).map(Some)
        }
        _ => Ok(None),
    }
}

fn legacy_cut(order: &KeyOrder, key: &[Node]) -> Result<Cut> {
    let longer = key.len() > order.len();
    if order.has_descending() && (longer || key.iter().any(is_sentinel)) {
        bail!("Sentinels and long keys are not allowed in read limits of a table with a descending column");
    }
    // A row's key sorts before a longer one that it is a prefix of.
    cut(order, key, longer)
}

fn cut(order: &KeyOrder, prefix: &[Node], passes_prefix: bool) -> Result<Cut> {
    if order.len() == 0 {
        bail!("Cannot use key or key bound in read limit for an unsorted object");
    }
    Ok(Cut { prefix: Key::from_nodes(prefix), passes_prefix })
}

fn is_sentinel(value: &Node) -> bool {
    value.attribute("type").is_some()
}
