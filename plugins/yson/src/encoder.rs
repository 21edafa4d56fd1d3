//! Writes rows byte for byte as a cluster does.

use std::borrow::Cow;
use std::convert::Infallible;
use std::mem::MaybeUninit;

use ytferry_rows::{Presence, marked_varint};
use ytferry_sdk::schema::cell::{Respeller, Spelling};
use ytferry_sdk::yson::{Format, Kind, Parser, Writer};
use ytferry_sdk::{Batch, Cell, Column, Encoder, Fault, Result, Schema, Strings, Type, Values, wire};

use crate::Options;
use crate::structs::Shape;

/// Short keys and values are copied in blocks of this size, whatever their length; what follows overwrites the excess.
const BLOCK: usize = 32;
/// The most that a marker, a varint and a `;` take.
const CELL_OVERHEAD: usize = 12;

struct Field {
    name: Vec<u8>,
    /// `name=` in binary, padded to at least two blocks.
    key: Vec<u8>,
    key_length: usize,
    /// Its type, if that is spelled differently in the output.
    respelled: Option<Type>,
    /// The quick way to do so.
    shape: Option<Shape>,
}

pub struct YsonEncoder {
    fields: Vec<Field>,
    format: Format,
    respeller: Respeller,
    skip_nulls: bool,
}

impl YsonEncoder {
    pub fn new(options: &Options, schema: &Schema) -> Self {
        let spelling = options.spelling();
        let fields = schema.columns.iter().map(|column| {
            let mut key = Vec::new();
            wire::write_key(&mut key, &column.name);
            let key_length = key.len();
            key.resize(key_length.max(2 * BLOCK), 0);
            let respelled = spelling.affects(&column.ty).then(|| column.ty.clone());
            let shape = Shape::new(&column.ty).filter(|_| spelling == Spelling::NAMED);
            Field { name: column.name.to_vec(), key, key_length, respelled, shape }
        });
        Self {
            fields: fields.collect(),
            format: options.format,
            respeller: Respeller { from: Some(Spelling::POSITIONAL), to: spelling, convert_numbers: false },
            skip_nulls: options.skip_null_values,
        }
    }

    fn respell<'a>(&self, field: &Field, column: &'a Column) -> Result<Cow<'a, Column>> {
        let Some(ty) = &field.respelled else { return Ok(Cow::Borrowed(column)) };
        let mut nodes = Strings::default();
        nodes.data.reserve(2 * column.byte_size());
        for (row, cell) in column.iter().enumerate() {
            let respelled = match (cell, &field.shape, &column.values) {
                (Cell::Yson(_), Some(shape), Values::Yson(all)) => {
                    let end = shape.copy::<true>(&all.data, all.span(row).0, &mut nodes.data);
                    end.map(drop).ok_or_else(|| Fault::data("the value is not of the column's type"))
                }
                (Cell::Yson(node), ..) => self.respeller.value(ty, node, &mut nodes.data).map_err(Fault::data),
                _ => Ok(()),
            };
            respelled.map_err(|fault| fault.in_row(row).in_column(&field.name))?;
            nodes.end_string();
        }
        Ok(Cow::Owned(Column { validity: column.validity.clone(), values: Values::Yson(nodes) }))
    }

    fn binary(&self, batch: &Batch) -> Result<Vec<u8>> {
        let columns = self.fields.iter().zip(&batch.columns).map(|(field, column)| self.respell(field, column));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let cells: Vec<(&Field, &Column)> = self.fields.iter().zip(columns.iter().map(|column| &**column)).collect();
        let most_bytes = |(field, column): &(&Field, &Column)| {
            let nulls = if self.skip_nulls { column.validity.0.iter().map(|bits| bits.count_zeros()).sum() } else { 0 };
            // Bits past the last row may be clear too.
            let spare_bits = (8 * column.validity.0.len()).saturating_sub(batch.rows);
            let written = batch.rows - (nulls as usize).saturating_sub(spare_bits);
            written * (field.key_length + CELL_OVERHEAD)
                + match &column.values {
                    Values::String(strings) | Values::Yson(strings) => strings.data.len(),
                    _ => 0,
                }
        };
        let other_bytes = batch.other.as_ref().map_or(0, |other| other.data.len());
        let room = 3 * batch.rows + cells.iter().map(most_bytes).sum::<usize>() + other_bytes + 4 * BLOCK;
        let mut bytes = Vec::with_capacity(room);
        let mut out = Output { bytes: bytes.spare_capacity_mut(), at: 0 };
        let presence = self.skip_nulls.then(|| Presence::new(batch.columns.iter().map(Some), batch.rows));
        for row in 0..batch.rows {
            out.put([b'{'], 1);
            if let Some(presence) = &presence {
                let Ok(()) = presence.for_each(row, |index| {
                    out.pair(cells[index], row, false);
                    Ok::<_, Infallible>(())
                });
            } else {
                for &cell in &cells {
                    out.pair(cell, row, cell.1.is_null(row));
                }
            }
            if let Some(other) = &batch.other {
                let (start, length) = other.span(row);
                out.copy(&other.data, start + 1, length - 2);
            }
            out.put(*b"};", 2);
        }
        let length = out.at;
        #[allow(unsafe_code, reason = "zeroing the buffer first is a sixth of the encoder's time")]
        // SAFETY: `Output` steps only over bytes that it has just written, so all below `at` are initialised.
        unsafe {
            bytes.set_len(length);
        }
        Ok(bytes)
    }
}

/// A buffer known to be large enough. Copies of a fixed size become single instructions; others are calls.
struct Output<'a> {
    bytes: &'a mut [MaybeUninit<u8>],
    at: usize,
}

impl Output<'_> {
    #[inline(always)]
    fn put<const N: usize>(&mut self, block: [u8; N], length: usize) {
        self.bytes[self.at..self.at + N].write_copy_of_slice(&block);
        self.at += length.min(N);
    }

    #[inline(always)]
    fn copy(&mut self, source: &[u8], start: usize, length: usize) {
        /// If this were inlined, the compiler would merge it with the copies of fixed size.
        #[inline(never)]
        fn copy_any(to: &mut [MaybeUninit<u8>], from: &[u8]) {
            to[..from.len()].write_copy_of_slice(from);
        }
        match source.get(start..start + 2 * BLOCK).filter(|_| length <= 2 * BLOCK) {
            Some(blocks) => {
                self.bytes[self.at..self.at + BLOCK].write_copy_of_slice(&blocks[..BLOCK]);
                if length > BLOCK {
                    self.bytes[self.at + BLOCK..self.at + 2 * BLOCK].write_copy_of_slice(&blocks[BLOCK..]);
                }
            }
            None => copy_any(&mut self.bytes[self.at..], &source[start..start + length]),
        }
        self.at += length;
    }

    #[inline(always)]
    fn varint(&mut self, marker: u8, value: u64) {
        if value < 0x80 {
            return self.put([marker, value as u8], 2);
        }
        let (block, length) = marked_varint(marker, value);
        self.put(block, length);
    }

    /// Writes `name=value;`.
    #[inline(always)]
    fn pair(&mut self, (field, column): (&Field, &Column), row: usize, is_null: bool) {
        self.copy(&field.key, 0, field.key_length);
        match &column.values {
            _ if is_null => self.put([b'#'], 1),
            Values::String(strings) => {
                let (start, length) = strings.span(row);
                self.varint(wire::STRING, (length as u64) << 1);
                self.copy(&strings.data, start, length);
            }
            Values::Int64(values) => self.varint(wire::INT64, wire::zigzag(values[row])),
            Values::Uint64(values) => self.varint(wire::UINT64, values[row]),
            Values::Double(values) => {
                self.put([wire::DOUBLE], 1);
                self.put(values[row].to_le_bytes(), 8);
            }
            Values::Boolean(values) => self.put([wire::FALSE + u8::from(values[row])], 1),
            Values::Yson(nodes) => {
                let (start, length) = nodes.span(row);
                self.copy(&nodes.data, start, length);
            }
        }
        self.put([b';'], 1);
    }
}

impl Encoder for YsonEncoder {
    fn encode(&mut self, batch: &Batch, out: &mut Vec<u8>) -> Result<()> {
        let binary = self.binary(batch)?;
        if self.format != Format::Binary {
            let mut parser = Parser::new(&binary, Kind::ListFragment);
            let mut writer = Writer::new(out, self.format, Kind::ListFragment);
            while let Some(event) = parser.next_event().map_err(Fault::data)? {
                writer.event(&event);
            }
        } else if out.is_empty() {
            *out = binary;
        } else {
            out.extend_from_slice(&binary);
        }
        Ok(())
    }
}
