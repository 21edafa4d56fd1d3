//! Keys and their order.

use std::cmp::Ordering;

use ytferry_model::batch::{Cell, wire};
use ytferry_model::map;
use ytferry_model::schema::{Schema, SortOrder};
use ytferry_model::yson::{self, Format, Node};

use crate::error::{Result, error};

/// Canonical values laid end to end.
#[derive(Clone, Debug, Default)]
pub(crate) struct Key(pub Vec<u8>);

impl Key {
    pub fn from_nodes(values: &[Node]) -> Self {
        Self(values.iter().flat_map(|value| value.to_bytes(Format::Binary)).collect())
    }

    /// Becomes the first `length` cells of a canonical row.
    pub fn read_row(&mut self, row: &[u8], length: usize) {
        self.0.clear();
        wire::pairs(row).into_iter().flatten().take(length).for_each(|(_, cell)| wire::write_cell(&mut self.0, cell));
    }

    /// With a null for each key column that was added after the key was written.
    pub fn padded(&self, length: usize) -> Self {
        Self(
            self.0
                .iter()
                .copied()
                .chain(std::iter::repeat_n(b'#', length.saturating_sub(self.cells().count())))
                .collect(),
        )
    }

    #[inline]
    pub fn cells(&self) -> impl Iterator<Item = Cell<'_>> {
        cells(&self.0)
    }

    pub fn has_nan(&self) -> bool {
        self.cells().any(|cell| matches!(cell, Cell::Double(value) if value.is_nan()))
    }

    pub fn to_node(&self) -> Node {
        Node::list(self.cells().map(|cell| {
            let mut value = Vec::new();
            wire::write_cell(&mut value, cell);
            yson::parse(value).unwrap_or_default()
        }))
    }
}

#[inline]
fn cells(key: &[u8]) -> impl Iterator<Item = Cell<'_>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let (cell, end) = wire::read_cell(key, at)?;
        at = end;
        Some(cell)
    })
}

/// A place between keys: before all that start with `prefix`, or after them.
pub(crate) struct Cut {
    pub prefix: Key,
    pub passes_prefix: bool,
}

impl Cut {
    pub fn is_after(&self, order: &KeyOrder, key: &Key) -> bool {
        order.compare(key, &self.prefix) < self.passes_prefix.cmp(&false)
    }
}

/// The `{name; sort_order}` of each key column.
pub(crate) fn sort_columns(schema: &Schema) -> Vec<Node> {
    let columns = schema.key_columns().iter();
    columns
        .map(|c| map! { "name" => c.name.clone(), "sort_order" => c.sort_order.map(SortOrder::name) }.into())
        .collect()
}

/// How a table's keys compare.
#[derive(Clone)]
pub(crate) struct KeyOrder {
    descending: Vec<bool>,
    unique: bool,
}

impl KeyOrder {
    pub fn of(schema: &Schema) -> Self {
        let descending = schema.key_columns().iter().map(|column| column.sort_order == Some(SortOrder::Descending));
        Self { descending: descending.collect(), unique: schema.unique_keys }
    }

    pub fn len(&self) -> usize {
        self.descending.len()
    }

    pub fn has_descending(&self) -> bool {
        self.descending.contains(&true)
    }

    /// Compares as many cells as both keys and the table's key have.
    #[inline]
    pub fn compare(&self, a: &Key, b: &Key) -> Ordering {
        self.compare_bytes(&a.0, &b.0)
    }

    #[inline]
    pub fn compare_bytes(&self, a: &[u8], b: &[u8]) -> Ordering {
        for ((&descending, a), b) in self.descending.iter().zip(cells(a)).zip(cells(b)) {
            match compare_cells(a, b) {
                Ordering::Equal => {}
                order => return if descending { order.reverse() } else { order },
            }
        }
        Ordering::Equal
    }

    /// Checks that a row with the key `next` may come after one with `previous`.
    #[inline]
    pub fn check_succession(&self, previous: &Key, next: &Key) -> Result<()> {
        match self.compare(previous, next) {
            Ordering::Greater => {
                Err(error!(SORT_ORDER, "Sort order violation: {} > {}", previous.to_node(), next.to_node()))
            }
            Ordering::Equal if self.unique => Err(error!(DUPLICATE_KEY, "Duplicate key {}", next.to_node())),
            _ => Ok(()),
        }
    }
}

#[inline]
pub(crate) fn compare_cells(a: Cell, b: Cell) -> Ordering {
    match (a, b) {
        (Cell::Int64(a), Cell::Int64(b)) => a.cmp(&b),
        (Cell::Uint64(a), Cell::Uint64(b)) => a.cmp(&b),
        // NaN sorts after every number.
        (Cell::Double(a), Cell::Double(b)) => a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan())),
        (Cell::Boolean(a), Cell::Boolean(b)) => a.cmp(&b),
        (Cell::String(a), Cell::String(b)) => a.cmp(b),
        (Cell::Yson(a @ [b'[', ..]), Cell::Yson(b @ [b'[', ..])) => compare_lists(a, b),
        _ => rank(a).cmp(&rank(b)),
    }
}

fn compare_lists(a: &[u8], b: &[u8]) -> Ordering {
    let items = |list| wire::items(list).into_iter().flatten();
    let mut orders = items(a).zip(items(b)).map(|(a, b)| compare_cells(a, b));
    orders.find(|order| order.is_ne()).unwrap_or_else(|| items(a).count().cmp(&items(b).count()))
}

fn rank(cell: Cell) -> u8 {
    match cell {
        Cell::Yson(b"<\x01\x08type=\x01\x06min;>#") => 0,
        Cell::Null => 1,
        Cell::Int64(_) => 2,
        Cell::Uint64(_) => 3,
        Cell::Double(_) => 4,
        Cell::Boolean(_) => 5,
        Cell::String(_) => 6,
        Cell::Yson(b"<\x01\x08type=\x01\x06max;>#") => 8,
        Cell::Yson(_) => 7,
    }
}

/// Whether a value has a place in the order: maps and attributes have none.
pub(super) fn is_comparable(cell: Cell) -> bool {
    match cell {
        Cell::Yson(node) => wire::items(node).is_some_and(|mut items| items.all(is_comparable)),
        _ => true,
    }
}
