//! Cutting a dynamic table into ranges. It has no row numbers and no row count, so its keys are read once beforehand.
//! That gives ranges of even size, each with a count to check its copy against.

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use ytferry_engine::{Cuts, Result, block};
use ytferry_model::batch::Format;
use ytferry_model::ypath::{Limit, Range, RichPath};
use ytferry_model::yson::{self, ItemSplitter, Node, from_node};

use super::{Selection, Snapshot};

const SCANS_AT_ONCE: usize = 8;
/// For a table whose rows are all unflushed, and so have no known weight.
const GUESSED_ROW_BYTES: u64 = 512;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct KeyRanges {
    timestamp: Option<u64>,
    /// The index of the first of `ranges`.
    first: u64,
    ranges: Vec<Range>,
}

impl KeyRanges {
    pub(super) async fn find(
        snapshot: &Snapshot,
        selection: &Selection,
        range_bytes: Option<u64>,
    ) -> Result<(Self, Cuts)> {
        let node = &snapshot.node;
        let row_bytes = node.weight().checked_div(node.number("chunk_row_count")).unwrap_or(GUESSED_ROW_BYTES).max(1);
        let range_bytes = range_bytes.unwrap_or_else(|| Cuts::default_range_bytes(node.weight()));
        // An ordered table is cut only between its tablets.
        let step = if node.schema.schema.is_sorted() { (range_bytes / row_bytes).max(1) } else { u64::MAX >> 1 };
        let mut found = Self { timestamp: node.cut_timestamp(), first: 0, ranges: Vec::new() };
        let wanted = match &selection.ranges {
            Some(_) => selection.key_ranges(node)?,
            None => tablets(snapshot).await?,
        };
        let scanner = &found.clone();
        let scan = |range: Range| async move {
            snapshot.transaction.options().retry.run(|_| scanner.split(snapshot, range.clone(), step)).await
        };
        let splits: Vec<_> = stream::iter(wanted).map(scan).buffered(SCANS_AT_ONCE).try_collect().await?;
        let (mut spans, mut rows) = (Vec::new(), 0);
        for (ranges, count) in splits.into_iter().filter(|(_, count)| *count > 0) {
            found.ranges.extend(ranges);
            spans.push(rows..rows + count);
            rows += count;
        }
        Ok((found, Cuts::with_step(spans, rows * row_bytes, step)))
    }

    /// Pieces of `step` rows, and the rows of all of them.
    async fn split(&self, snapshot: &Snapshot, range: Range, step: u64) -> Result<(Vec<Range>, u64)> {
        let schema = &snapshot.node.schema.schema;
        let names: Vec<_> =
            schema.columns.iter().take(schema.key_columns().len().max(1)).map(|it| it.name.clone()).collect();
        let keys = Selection { columns: Some(names.clone()), ranges: Some(vec![range.clone()]) };
        let path = self.at_timestamp(keys.applied_to(snapshot.node.address().into()));
        let download = snapshot.transaction.read_table(&path, &Format::table_yson().to_node(), None).await?;
        let (mut pieces, mut items) = (block::decoded(download.blocks), ItemSplitter::default());
        let (mut ranges, mut rest, mut rows) = (Vec::new(), range, 0);
        loop {
            let piece = pieces.try_next().await?;
            match &piece {
                Some(piece) => items.push(piece),
                None => items.end(),
            }
            while let Some(item) = items.next_item()? {
                if rows > 0 && rows % step == 0 {
                    let row = yson::parse(item)?;
                    let limit =
                        Some(Limit::key(names.iter().map(|name| row.get(name).cloned().unwrap_or_default()).collect()));
                    ranges.push(Range { upper_limit: limit.clone(), ..rest.clone() });
                    rest.lower_limit = limit;
                }
                rows += 1;
            }
            if piece.is_none() {
                ranges.push(rest);
                return Ok((ranges, rows));
            }
        }
    }

    fn at_timestamp(&self, mut path: RichPath) -> RichPath {
        path.attributes.extend(self.timestamp.map(|timestamp| ("timestamp", timestamp)));
        path
    }

    /// `table` with the rows of one range.
    pub(super) fn path(&self, table: RichPath, index: u64) -> RichPath {
        self.at_timestamp(table.with_ranges(&self.only(index).ranges))
    }

    /// As much as reading one range needs.
    pub(super) fn only(&self, index: u64) -> Self {
        let range = self.ranges.get((index - self.first) as usize).cloned();
        Self { timestamp: self.timestamp, first: index, ranges: range.into_iter().collect() }
    }
}

/// One range for each tablet, so that they are scanned in parallel.
async fn tablets(Snapshot { transaction, node }: &Snapshot) -> Result<Vec<Range>> {
    let list = |name| async move { transaction.get(&node.address().attribute(name)).await };
    let (starts, ends): (Vec<_>, Vec<_>) = if node.schema.schema.is_sorted() {
        let keys: Vec<Vec<Node>> = from_node(&list("pivot_keys").await?)?;
        keys.into_iter()
            .map(|key| Some(Limit::key(key.clone())).filter(|_| !key.is_empty()))
            .map(|limit| (limit.clone(), limit))
            .unzip()
    } else {
        // A read shows trimmed rows for as long as their chunk holds others.
        let limit = |tablet, row_index| Some(Limit { tablet_index: Some(tablet), row_index, ..Limit::default() });
        let trimmed = |tablet: &Node| tablet.get("trimmed_row_count").and_then(Node::as_i64);
        let tablets: Vec<Node> = from_node(&list("tablets").await?)?;
        (0..).zip(&tablets).map(|(index, tablet)| (limit(index, trimmed(tablet)), limit(index, None))).unzip()
    };
    let range = |index: usize| Range {
        lower_limit: starts.get(index).cloned().flatten(),
        upper_limit: ends.get(index + 1).cloned().flatten(),
        exact: None,
    };
    Ok((0..starts.len().max(1)).map(range).collect())
}
