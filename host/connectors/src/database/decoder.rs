//! Turns [`Tuples`] into batches.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use ytferry_model::batch::{
    self, BATCH_BYTES, Batch, Cell, Codec, Decoded, Decoder, Description, Encoder, Fault, Format, Part, Reject, Result,
};
use ytferry_model::schema::Schema;

use super::tuples::{Field, split_tuple};
use super::{Column, Table, Tuples};

/// Decodes the rows of one table. It runs natively, since it reads what the driver has already read.
#[derive(Clone)]
pub struct TupleCodec {
    table: Arc<Table>,
    is_binary: bool,
}

impl TupleCodec {
    pub fn text(table: Arc<Table>) -> Self {
        Self { table, is_binary: false }
    }

    /// For rows that have PostgreSQL's binary form of each shape that has one.
    pub fn binary(table: Arc<Table>) -> Self {
        Self { table, is_binary: true }
    }
}

impl Serialize for TupleCodec {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        (&*self.table, self.is_binary).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for TupleCodec {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let (table, is_binary): (Table, _) = Deserialize::deserialize(deserializer)?;
        Ok(Self { table: table.into(), is_binary })
    }
}

impl Codec for TupleCodec {
    fn describe(&self) -> Vec<Description> {
        vec![Description::new("tuples", "Rows as a database sends them")]
    }

    fn decoder(&self, _: &Format, schema: &Schema, _: Part) -> Result<Box<dyn Decoder>> {
        let (batch, max_rows) = (Batch::new(schema), Batch::max_rows(schema));
        Ok(Box::new(TupleDecoder { codec: self.clone(), batch, max_rows, input: Vec::new(), consumed: 0 }))
    }

    fn encoder(&self, _: &Format, _: &Schema) -> Result<Box<dyn Encoder>> {
        Err(Fault::options("a database is only read"))
    }
}

struct TupleDecoder {
    codec: TupleCodec,
    batch: Batch,
    max_rows: usize,
    input: Vec<u8>,
    consumed: usize,
}

impl Decoder for TupleDecoder {
    fn push(&mut self, bytes: Vec<u8>) -> Result<()> {
        self.input.drain(..std::mem::take(&mut self.consumed));
        if self.input.is_empty() {
            self.input = bytes;
        } else {
            self.input.extend_from_slice(&bytes);
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        if self.consumed == self.input.len() { Ok(()) } else { Err(Fault::data("the last row is cut short")) }
    }

    fn next_batch(&mut self) -> Result<Option<Decoded>> {
        let Self { codec: TupleCodec { table, is_binary }, batch, .. } = self;
        let (mut fields, mut scratch, mut rejects) = (Vec::new(), Vec::new(), Vec::new());
        let (mut rest, end) = (&self.input[self.consumed..], self.consumed + BATCH_BYTES);
        while batch.rows + rejects.len() < self.max_rows
            && self.consumed < end
            && let Some(after) = split_tuple(rest, &mut fields)
        {
            if fields.len() != table.columns.len() {
                return Err(Fault::data("a row has the wrong number of columns"));
            }
            let mut cells = table.columns.iter().zip(&mut batch.columns).zip(&fields);
            match cells.try_for_each(|((column, out), field)| push_cell(column, *field, *is_binary, &mut scratch, out))
            {
                Ok(()) => batch.rows += 1,
                Err(fault) => {
                    batch.abandon_row();
                    let key = describe_key(table, &fields, *is_binary);
                    let mut fault = fault.in_row(batch.rows);
                    // Where a value goes, so that it is hidden when the run has secrets.
                    if let Some(key) = key {
                        let value = fault.value.take().unwrap_or_else(|| "the one".to_owned());
                        fault.value = Some(format!("{value} in the row with the key {key}"));
                    }
                    rejects.push(Reject { fault, raw: rest[..rest.len() - after.len()].to_vec() });
                }
            }
            (self.consumed, rest) = (self.input.len() - after.len(), after);
        }
        Ok((batch.rows > 0 || !rejects.is_empty()).then(|| Decoded { batch: batch.take(), rejects }))
    }
}

#[inline(always)]
fn read<'a>(column: &Column, field: Field<'a>, is_binary: bool, scratch: &'a mut Vec<u8>) -> Result<Cell<'a>> {
    match field {
        Some(bytes) if is_binary => column.shape.read_binary(bytes, scratch),
        Some(text) => column.shape.read_text(text, scratch),
        None if column.is_nullable => Ok(Cell::Null),
        None => Err(Fault::data("it is null, which the column does not allow")),
    }
}

#[inline(always)]
fn push_cell(
    column: &Column,
    field: Field<'_>,
    is_binary: bool,
    scratch: &mut Vec<u8>,
    out: &mut batch::Column,
) -> Result<()> {
    read(column, field, is_binary, scratch).and_then(|cell| Ok(out.push(cell)?)).map_err(|f| f.in_column(&column.name))
}

#[cold]
fn describe_key(table: &Table, fields: &[Field<'_>], is_binary: bool) -> Option<String> {
    let describe = |&index: &usize| {
        let mut scratch = Vec::new();
        let cell = read(&table.columns[index], fields[index], is_binary, &mut scratch).ok()?;
        Fault::data("").with_value(cell).value.take()
    };
    let parts: Vec<_> = table.key.iter().map(describe).collect::<Option<_>>()?;
    (!parts.is_empty()).then(|| parts.join(", "))
}

/// Rows as they were before a change. Only the `wanted` columns are read; the others, and bad values, become nulls.
pub fn decode_old_rows(table: &Table, tuples: &Tuples, wanted: &[bool]) -> Batch {
    let mut batch = Batch::new(&table.schema());
    let (mut rest, mut fields, mut scratch) = (&tuples.bytes[..], Vec::new(), Vec::new());
    while let Some(after) = split_tuple(rest, &mut fields) {
        for (index, (column, out)) in table.columns.iter().zip(&mut batch.columns).enumerate() {
            let field = fields.get(index).copied().flatten().filter(|_| wanted[index]);
            if field.is_none() || push_cell(column, field, false, &mut scratch, out).is_err() {
                out.push_null();
            }
        }
        batch.rows += 1;
        rest = after;
    }
    batch
}
