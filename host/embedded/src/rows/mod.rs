//! Table rows on their way into chunks and out of them.
//!
//! Chunks hold *canonical* rows: what a proxy writes for `<format=binary;complex_type_mode=positional>yson`, with
//! every schema column present and in order, and any other columns after them.

mod check;
mod intake;
mod key;
mod normalize;
mod ranges;
mod table_writer;

pub(crate) use check::{CheckedRow, RowChecker, weight_of};
pub(crate) use intake::Intake;
pub(crate) use key::{Cut, Key, KeyOrder, compare_cells, sort_columns};
pub(crate) use normalize::{Absent, Normalizer, layout_of};
pub(crate) use ranges::{key_cuts, path_ranges, row_ranges, slices};
pub(crate) use table_writer::TableWriter;
