//! The rows and columns that a rich path selects. Key limits are turned into row numbers, so that every range can be
//! cut for parallel reading and counted afterwards.

use futures::TryStreamExt;
use ytferry_engine::{Error, Result, block};
use ytferry_model::ypath::{Limit, Range, RichPath};
use ytferry_model::yson::{self, ItemSplitter, Node};
use ytferry_model::{BString, map};
use ytferry_yt::{Client, Command};

use super::{NodeInfo, NodeKind, TableSchema};

#[derive(Debug, Clone, Default)]
pub struct Selection {
    pub columns: Option<Vec<BString>>,
    pub ranges: Option<Vec<Range>>,
}

type Span = std::ops::Range<u64>;

impl Selection {
    pub fn new(columns: Option<Vec<BString>>, ranges: Option<Vec<Range>>) -> Result<Self> {
        ranges.iter().flatten().try_for_each(check_range)?;
        Ok(Self { columns, ranges })
    }

    pub fn is_whole(&self) -> bool {
        self.columns.is_none() && self.ranges.is_none()
    }

    /// `path` with this selection, for the cluster to apply.
    pub fn applied_to(&self, mut path: RichPath) -> RichPath {
        path.attributes.extend(self.columns.clone().map(|names| ("columns", Node::list(names))));
        match &self.ranges {
            Some(ranges) => path.with_ranges(ranges),
            None => path,
        }
    }

    /// The schema of the selected rows, which `ascend` if they are read in the table's order.
    pub(super) fn schema(&self, node: &NodeInfo, ascend: bool) -> Result<TableSchema> {
        let mut selected = node.schema.clone();
        if let Some(names) = &self.columns {
            // A cluster gives no error for a column that it lacks.
            let whole = &node.schema.schema;
            if let Some(unknown) = names.iter().find(|name| whole.strict && whole.position(name).is_none()) {
                return Err(Error::failed(whole.unknown_column(unknown)).context(&node.path));
            }
            selected.schema = whole.project(|column| names.contains(&column.name));
            // Without its arguments an expression is no longer valid, so the values are kept as they are.
            selected.schema.columns.iter_mut().for_each(|column| drop(column.extra.remove("expression")));
            if !selected.strong {
                selected.schema.columns.retain(|column| column.sort_order.is_some());
            }
        }
        Ok(if ascend { selected } else { selected.unsorted() })
    }

    /// The ranges of a dynamic table, each with limits that can be moved.
    pub(super) fn key_ranges(&self, node: &NodeInfo) -> Result<Vec<Range>> {
        let with_limits = |range: &Range| {
            for limit in [&range.lower_limit, &range.upper_limit, &range.exact].into_iter().flatten() {
                if limit.row_index.is_some() {
                    return Err(Error::failed(format!(
                        "{} is a dynamic table, so its rows have no numbers",
                        node.path
                    ))
                    .with_hint("select its rows by key"));
                }
                limit
                    .key
                    .iter()
                    .chain(limit.key_bound.iter().map(|(_, key)| key))
                    .try_for_each(|key| check_key(node, key))?;
            }
            Ok(match range.exact.as_ref().and_then(|exact| exact.key.as_deref()) {
                Some(key) => Range {
                    lower_limit: range.exact.clone(),
                    upper_limit: Some(Limit::key(after_prefix(key))),
                    exact: None,
                },
                None => range.clone(),
            })
        };
        self.ranges.iter().flatten().map(with_limits).collect()
    }

    /// The selected row numbers, or all of a file's bytes, in the order in which they are read.
    pub(super) async fn spans(&self, client: &Client, node: &NodeInfo) -> Result<Vec<Span>> {
        if node.kind != NodeKind::Table && !self.is_whole() {
            return Err(Error::failed(format!(
                "{} is a {}, so it has no rows or columns to select",
                node.path, node.kind
            )));
        }
        let table = Table { client, node, rows: node.length()? };
        let mut spans = Vec::new();
        for range in self.ranges.as_deref().unwrap_or(&[Range::default()]) {
            spans.push(table.span(range).await?);
        }
        spans.retain(|span| !span.is_empty());
        Ok(spans)
    }
}

fn check_range(range: &Range) -> Result<()> {
    let limits = || [&range.lower_limit, &range.upper_limit, &range.exact].into_iter().flatten();
    let row = |limit: &Option<Limit>| limit.as_ref()?.row_index;
    let has_relation = |limit: &Option<Limit>, allowed: &[&str]| {
        limit.iter().flat_map(|limit| &limit.key_bound).all(|(relation, _)| allowed.contains(&relation.as_str()))
    };
    let fault = if range.exact.is_some() && limits().count() > 1 {
        "a range is either `exact` or has limits"
    } else if limits().any(|limit| limit.row_index.is_some_and(i64::is_negative)) {
        "a row number cannot be negative"
    } else if row(&range.lower_limit).zip(row(&range.upper_limit)).is_some_and(|(lower, upper)| lower > upper) {
        "a range ends before it starts"
    } else if limits().any(|limit| limit.tablet_index.is_some()) {
        "`tablet_index` limits are not supported"
    } else if !has_relation(&range.lower_limit, &[">", ">="])
        || !has_relation(&range.upper_limit, &["<", "<="])
        || !has_relation(&range.exact, &[])
    {
        "a `key_bound` has > or >= in a lower limit, and < or <= in an upper one"
    } else {
        return Ok(());
    };
    Err(Error::spec(fault))
}

struct Table<'a> {
    client: &'a Client,
    node: &'a NodeInfo,
    rows: u64,
}

impl Table<'_> {
    async fn span(&self, range: &Range) -> Result<Span> {
        let after_exact = range.exact.as_ref().map(|exact| Limit {
            row_index: exact.row_index.map(|index| index.saturating_add(1)),
            key: exact.key.as_deref().map(after_prefix),
            ..Limit::default()
        });
        let start = self.positions(range.lower_limit.as_ref().or(range.exact.as_ref())).await?.into_iter().max();
        let end = self.positions(range.upper_limit.as_ref().or(after_exact.as_ref())).await?.into_iter().min();
        Ok(start.unwrap_or(0)..end.unwrap_or(self.rows))
    }

    /// For each part of the limit, the number of the first row at or after it.
    async fn positions(&self, limit: Option<&Limit>) -> Result<Vec<u64>> {
        let Some(limit) = limit else { return Ok(Vec::new()) };
        let mut positions = Vec::from_iter(limit.row_index.map(|index| index.unsigned_abs().min(self.rows)));
        let bound = limit.key_bound.as_ref().map(|(relation, key)| match relation.as_str() {
            ">" | "<=" => after_prefix(key),
            _ => key.clone(),
        });
        for key in limit.key.iter().chain(&bound) {
            check_key(self.node, key)?;
            positions.push(self.client.options().retry.run(|_| self.first_row_from(key)).await?);
        }
        Ok(positions)
    }

    async fn first_row_from(&self, key: &[Node]) -> Result<u64> {
        let range = Range { lower_limit: Some(Limit::key(key.to_vec())), ..Range::default() };
        let path = RichPath::from(self.node.address()).with("columns", Vec::new()).with_ranges(&[range]);
        let parameters = map! {
            "path" => path.to_node(),
            "output_format" => "yson",
            "control_attributes" => map! { "enable_row_index" => true },
        };
        let mut pieces =
            block::decoded(self.client.download(Command::query("read_table", parameters), None).await?.blocks);
        let mut items = ItemSplitter::default();
        while let Some(piece) = pieces.try_next().await? {
            items.push(&piece);
            if let Some(first) = items.next_item()? {
                let index = yson::parse(first)?.attribute("row_index").and_then(Node::as_u64);
                return index.ok_or_else(|| Error::failed("the proxy did not number the rows of a key range"));
            }
        }
        Ok(self.rows)
    }
}

/// Keys compare by type first, so `100` against a uint64 column would select all rows or none without an error.
fn check_key(node: &NodeInfo, key: &[Node]) -> Result<()> {
    let (path, columns) = (&node.path, node.schema.schema.key_columns());
    if columns.is_empty() {
        return Err(Error::failed(format!("{path} is not sorted, so a range cannot use keys"))
            .with_hint("row numbers are written with #, as in [#10:#20]"));
    }
    for (value, column) in key.iter().zip(columns).filter(|(value, _)| !value.is_entity()) {
        let physical = column.ty.physical();
        if value.as_scalar().is_some_and(|scalar| !physical.holds(&scalar)) {
            let (kind, name, ty) = (value.kind(), &column.name, &column.ty);
            return Err(Error::failed(format!("a range of {path} gives {kind} for the key `{name}`, which is {ty}"))
                .with_hint("an unsigned number ends in u, a double has a dot, and text goes in double quotes"));
        }
    }
    Ok(())
}

/// The key that follows every key that starts with `prefix`.
fn after_prefix(prefix: &[Node]) -> Vec<Node> {
    [prefix, &[Node::ENTITY.with_attributes(map! { "type" => "max" })]].concat()
}
