//! The rows or keys of one request: checked whole, in memory, before any of them is stored.

use std::ops::Range;
use std::sync::Arc;

use ytferry_model::batch::{Cell, wire};
use ytferry_model::schema::{Column, Primitive, Schema, Type};
use ytferry_model::yson::ItemSplitter;
use ytferry_model::{ByteSlice, MAX_ROW_BYTES};

use super::transactions::check_row_count;
use super::{Change, RunWriter, Stamp};
use crate::chunks::{Chunk, ChunkStore};
use crate::error::{Error, Result, bail, error};
use crate::fields::count;
use crate::formats::{Format, row_source};
use crate::proxy::Input;
use crate::records::Piece;
use crate::rows::{Absent, CheckedRow, Key, KeyOrder, Normalizer, RowChecker};

const MAX_VALUE_BYTES: usize = 16 << 20;
const MAX_VALUES: usize = 1024;
const MAX_LOOKUP_KEYS: usize = 5 << 20;
const MAX_BODY_BYTES: usize = 1 << 30;
const TABLET_INDEX: &str = "$tablet_index";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Insert { update: bool, aggregate: bool },
    Delete,
    Lookup,
}

struct Entry {
    /// In `bytes`, with its `;`.
    row: Range<usize>,
    /// In `keys`.
    key: Range<usize>,
    weight: usize,
    tablet: Option<i64>,
}

pub(crate) struct Batch {
    purpose: Purpose,
    /// The body, and after it the rows that had to be spelled anew.
    bytes: Vec<u8>,
    /// The pieces that the body came in, each with its decoded length.
    pieces: Vec<(usize, Piece)>,
    keys: Vec<u8>,
    entries: Vec<Entry>,
}

impl Batch {
    pub fn receive(format: &Format, input: Input, table: &Schema, purpose: Purpose) -> Result<Self> {
        let mut schema = table.clone();
        match purpose {
            Purpose::Insert { update: false, aggregate: false } if !table.is_sorted() => {}
            _ if !table.is_sorted() => bail!(TABLE_NOT_SORTED, "Table is not sorted"),
            Purpose::Insert { .. } => {}
            Purpose::Delete | Purpose::Lookup => schema.columns.truncate(table.key_columns().len()),
        }
        let mut batch = Self { purpose, bytes: Vec::new(), pieces: Vec::new(), keys: Vec::new(), entries: Vec::new() };
        let mut source = row_source(format, input, &schema.project(|column| !column.is_computed()))?;
        let mut received = 0;
        while let Some(piece) = source(&mut batch.bytes)? {
            batch.pieces.push((batch.bytes.len() - received, piece));
            received = batch.bytes.len();
            if received > MAX_BODY_BYTES {
                return Err(Error::unsupported("row requests of over 1 GiB"));
            }
        }
        batch.parse(format, &schema).map_err(|error| error.with("row_index", count(batch.len())))?;
        Ok(batch)
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn keys(&self) -> Vec<Key> {
        self.entries.iter().map(|entry| Key(self.keys[entry.key.clone()].to_vec())).collect()
    }

    /// Takes rows as they lie while they are canonical and complete, and spells the others anew.
    fn parse(&mut self, format: &Format, schema: &Schema) -> Result<()> {
        let (end, mut at, mut key) = (self.bytes.len(), 0, Key::default());
        let is_as_stored = !schema.columns.iter().any(|column| format.modes.affects(&column.ty));
        if is_as_stored && !schema.columns.iter().any(Column::is_computed) {
            let mut checker = RowChecker::new(schema);
            while let Ok(row) = checker.check(&self.bytes[at..end], &mut key) {
                let values = schema.columns.len();
                at += row.length;
                self.add(at - row.length..at, &key, &row, values, None)?;
            }
        }
        let mut schema = schema.clone();
        if !schema.is_sorted() {
            schema.columns.push(Column::new(TABLET_INDEX, Type::optional(Primitive::Int64)));
        }
        let normalizer = Normalizer::new(&schema, format.modes);
        let mut completer =
            Completer { schema: &schema, normalizer, checker: RowChecker::new(&schema), key, row: Vec::new() };
        while is_as_stored
            && let Some(next) = completer.normalizer.read_canonical(&self.bytes[..end], at)
            && let Some(next) = wire::expect(&self.bytes[..end], next, b';')
            && let Ok(row) = completer.check(self.purpose)
        {
            self.add_completed(&mut completer, &row)?;
            at = next;
        }
        let mut splitter = ItemSplitter::default();
        splitter.push(&self.bytes[at..end]);
        splitter.end();
        while let Some(item) = splitter.next_item()? {
            if completer.normalizer.read(item)? {
                let row = completer.check(self.purpose)?;
                self.add_completed(&mut completer, &row)?;
            }
        }
        Ok(())
    }

    fn add_completed(&mut self, completer: &mut Completer, checked: &CheckedRow) -> Result<()> {
        let (start, mut tablet) = (self.bytes.len(), None);
        if matches!(self.purpose, Purpose::Insert { update: true, .. }) {
            completer.normalizer.assemble(Absent::LeftOut, &mut self.bytes)?;
        } else if completer.schema.is_sorted() {
            self.bytes.extend_from_slice(&completer.row);
        } else {
            self.bytes.push(b'{');
            for (name, cell) in wire::pairs(&completer.row).into_iter().flatten() {
                match cell {
                    _ if name != TABLET_INDEX.as_bytes() => wire::write_pair(&mut self.bytes, name, cell),
                    Cell::Int64(index) => tablet = Some(index),
                    _ => {}
                }
            }
            self.bytes.extend_from_slice(b"};");
        }
        let values = completer.normalizer.columns().filter(|(_, is_given)| *is_given).count();
        self.add(start..self.bytes.len(), &completer.key, checked, values, tablet)
    }

    fn add(
        &mut self,
        row: Range<usize>,
        key: &Key,
        checked: &CheckedRow,
        values: usize,
        tablet: Option<i64>,
    ) -> Result<()> {
        if values > MAX_VALUES {
            bail!(TOO_MANY_VALUES, "Too many values in row: {values} is over {MAX_VALUES}");
        }
        if key.has_nan() {
            bail!(INVALID_DOUBLE, "Value of type \"double\" is not a number, which a key cannot hold");
        }
        if checked.weight > MAX_VALUE_BYTES {
            check_sizes(&self.bytes[row.clone()], checked.weight)?;
        }
        match self.purpose {
            Purpose::Lookup if self.len() >= MAX_LOOKUP_KEYS => bail!(TOO_MANY_KEYS, "Too many rows in rowset"),
            Purpose::Lookup => {}
            _ => check_row_count(self.len() + 1)?,
        }
        self.keys.extend_from_slice(&key.0);
        let key = self.keys.len() - key.0.len()..self.keys.len();
        self.entries.push(Entry { row, key, weight: checked.weight, tablet });
        Ok(())
    }

    /// Makes a run, or one for each tablet of an ordered table. Rows with one key stay in their order.
    pub fn store(mut self, store: &Arc<ChunkStore>, schema: &Schema, tablet_count: usize) -> Result<Vec<Arc<Chunk>>> {
        let change = match self.purpose {
            Purpose::Insert { aggregate: true, .. } => Change::Aggregate,
            Purpose::Insert { update: true, .. } => Change::Update,
            Purpose::Insert { .. } => Change::Write,
            _ => Change::Delete,
        };
        let any_tablet = if schema.is_sorted() { 0 } else { fastrand::usize(..tablet_count) as i64 };
        let (order, tablet_of) = (KeyOrder::of(schema), |entry: &Entry| entry.tablet.unwrap_or(any_tablet));
        self.entries.sort_by(|a, b| {
            let by_key = || order.compare_bytes(&self.keys[a.key.clone()], &self.keys[b.key.clone()]);
            tablet_of(a).cmp(&tablet_of(b)).then_with(by_key)
        });
        // Rows that came in order, as they are stored, keep their frames.
        let body_end: usize = self.pieces.iter().map(|(length, _)| length).sum();
        let covered = self.entries.iter().try_fold(0, |at, entry| (entry.row.start == at).then_some(entry.row.end));
        let mut runs = Vec::new();
        for entries in self.entries.chunk_by(|a, b| tablet_of(a) == tablet_of(b)) {
            let index = tablet_of(&entries[0]);
            let tablet = usize::try_from(index).ok().filter(|&tablet| tablet < tablet_count);
            let tablet = tablet.ok_or_else(|| error!("Invalid tablet index {index}: the table has {tablet_count}"))?;
            let mut run = RunWriter::new(store, schema, Stamp { change, tablet, ..Stamp::default() })?;
            for Entry { row, key, weight, .. } in entries {
                match covered == Some(body_end) {
                    true => run.note(&self.keys[key.clone()], row.len(), *weight),
                    false => run.push(&self.keys[key.clone()], &self.bytes[row.clone()], *weight)?,
                }
            }
            let mut at = 0;
            for (length, piece) in self.pieces.iter().filter(|_| covered == Some(body_end)) {
                run.store(&self.bytes[at..at + length], piece.frame())?;
                at += length;
            }
            runs.extend(run.finish()?);
        }
        Ok(runs)
    }
}

/// Turns what the normalizer has read into a complete, checked row.
struct Completer<'a> {
    schema: &'a Schema,
    normalizer: Normalizer<'a>,
    checker: RowChecker,
    key: Key,
    row: Vec<u8>,
}

impl Completer<'_> {
    fn check(&mut self, purpose: Purpose) -> Result<CheckedRow> {
        let mut has_value = false;
        for (column, is_given) in self.normalizer.columns() {
            if is_given && column.is_computed() {
                bail!(
                    SCHEMA_VIOLATION,
                    "Column {:?} is computed automatically and should not be provided",
                    column.name
                );
            }
            if !is_given && !column.ty.is_nullable() {
                bail!(MISSING_REQUIRED_COLUMN, "Missing required column {:?}", column.name);
            }
            has_value |= is_given && column.sort_order.is_none();
        }
        if matches!(purpose, Purpose::Insert { update: true, .. }) && !has_value {
            bail!("At least one non-key column must be given in an update");
        }
        self.row.clear();
        self.normalizer.assemble(Absent::Null, &mut self.row)?;
        self.checker.check(&self.row, &mut self.key).map_err(|fault| self.normalizer.explain(&self.row, fault))
    }
}

fn check_sizes(row: &[u8], weight: usize) -> Result<()> {
    for (name, cell) in wire::pairs(row).into_iter().flatten() {
        if let Cell::String(bytes) | Cell::Yson(bytes) = cell
            && bytes.len() > MAX_VALUE_BYTES
        {
            let (name, length) = (name.as_bstr(), bytes.len());
            bail!(VALUE_TOO_LONG, "Value of column {name:?} is too long: {length} is over {MAX_VALUE_BYTES}");
        }
    }
    if weight >= MAX_ROW_BYTES {
        bail!(ROW_WEIGHT, "Row is too large: {weight} is not under {MAX_ROW_BYTES}");
    }
    Ok(())
}
