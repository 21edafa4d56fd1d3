//! Rows in columns, as they pass between codecs and transforms, and the traits that those implement.
//!
//! A [`Batch`] has a [`Column`] for each column of a [`Schema`], which travels apart from it. Composite and `yson`
//! cells have one spelling, described in [`wire`]. `wit/plugin.wit` is the same contract for other languages.

mod bridge;
mod cell;
mod check;
mod codec;
mod column;
mod exchange;
mod fault;
mod options;
mod transform;
pub mod wire;

pub use cell::{Cell, Kind};
pub use check::{check_cell, skip_typed};
pub use codec::{Codec, Decoder, Encoder, Part, decode_all, encode_all};
pub use column::{Bitmap, Column, KindMismatch, Strings, Values};
pub use exchange::{Decoded, Description, Head, Input, Plan, Reject, Split, Transformed};
pub use fault::{Fault, FaultDetails, FaultKind, Result};
pub use options::{Format, Options};
pub use transform::{Setup, Transform, Transformer};

use crate::schema::Schema;
use crate::schema::cell::{Respeller, Spelling};
use crate::yson::{self, Map, ShapeError};

/// Where a decoder should end a batch: large enough to make a call free, small enough to stay in the CPU's cache.
pub const BATCH_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    Insert,
    Update,
    Delete,
}

/// What turns the rows of a batch into entries of a change log.
#[derive(Clone, Debug, PartialEq)]
pub struct Changes {
    pub kinds: Vec<ChangeKind>,
    /// The key columns before the change. All are null in a row whose key has not changed.
    pub old_key: Vec<Column>,
    /// For each column, which rows have its cell. An update may leave cells out.
    pub present: Vec<Bitmap>,
}

/// To build a batch, push one cell to every column, and to `other` if there is one, then add 1 to `rows`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Batch {
    pub rows: usize,
    /// In the order of the schema. A cell that a row leaves out is null.
    pub columns: Vec<Column>,
    /// For a non-strict schema, each row's undeclared columns as one canonical map, `{}` if it has none.
    pub other: Option<Strings>,
    pub changes: Option<Changes>,
    /// For each row, the name of the output table that it belongs in.
    pub labels: Option<Strings>,
}

impl Batch {
    pub fn new(schema: &Schema) -> Self {
        let columns = schema.columns.iter().map(|column| Column::new(Kind::of(&column.ty))).collect();
        Self { columns, other: (!schema.strict).then(Strings::default), ..Self::default() }
    }

    /// Where a decoder should end a batch of short rows, since a cell takes room even where the input leaves it out.
    pub fn max_rows(schema: &Schema) -> usize {
        (2 * BATCH_BYTES / 8 / schema.columns.len().max(1)).clamp(1, 32_768)
    }

    /// Gives the rows built so far, and starts again with room for as many.
    pub fn take(&mut self) -> Self {
        let columns = self.columns.iter().map(Column::empty_like).collect();
        let other = self.other.as_ref().map(|_| Strings::default());
        std::mem::replace(self, Self { columns, other, ..Self::default() })
    }

    /// Takes back the cells of a row that has not been counted in `rows`.
    pub fn abandon_row(&mut self) {
        self.columns.iter_mut().for_each(|column| column.truncate(self.rows));
        self.other.iter_mut().for_each(|other| other.truncate(self.rows));
    }

    /// The given rows, which may repeat.
    pub fn gather(&self, rows: &[u32]) -> Self {
        let gather = |columns: &[Column]| columns.iter().map(|column| column.gather(rows)).collect();
        Self {
            rows: rows.len(),
            columns: gather(&self.columns),
            other: self.other.as_ref().map(|other| other.gather(rows)),
            changes: self.changes.as_ref().map(|changes| Changes {
                kinds: rows.iter().map(|&row| changes.kinds[row as usize]).collect(),
                old_key: gather(&changes.old_key),
                present: changes.present.iter().map(|present| present.gather(rows)).collect(),
            }),
            labels: self.labels.as_ref().map(|labels| labels.gather(rows)),
        }
    }

    pub fn byte_size(&self) -> usize {
        self.columns.iter().map(Column::byte_size).chain(self.other.iter().map(Strings::byte_size)).sum()
    }

    /// One row as a cluster's clients see it, with names in its structs.
    pub fn named_row(&self, schema: &Schema, row: usize) -> Result<Map, ShapeError> {
        let to_named = Respeller { from: Some(Spelling::POSITIONAL), to: Spelling::NAMED, convert_numbers: false };
        let mut bytes = Vec::new();
        self.write_row(schema, row, &mut bytes);
        let mut cells = yson::parse(&bytes)?.into_map().unwrap_or_default();
        for (declared, column) in schema.columns.iter().zip(&self.columns) {
            if let Cell::Yson(node) = column.get(row) {
                bytes.clear();
                to_named.value(&declared.ty, node, &mut bytes)?;
                cells.insert(declared.name.clone(), yson::parse(&bytes)?);
            }
        }
        Ok(cells)
    }

    /// Appends one row as a canonical map.
    pub fn write_row(&self, schema: &Schema, row: usize, out: &mut Vec<u8>) {
        out.push(b'{');
        for (declared, column) in schema.columns.iter().zip(&self.columns) {
            wire::write_pair(out, &declared.name, column.get(row));
        }
        out.extend_from_slice(self.other.as_ref().map_or(b"}", |other| &other.get(row)[1..]));
    }
}
