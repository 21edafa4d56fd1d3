//! Writes rows byte for byte as a cluster does.

use std::borrow::Cow;

use ytferry_sdk::schema::cell::{Respeller, Spelling};
use ytferry_sdk::yson::{Format, Kind, Parser, Writer};
use ytferry_sdk::{Batch, Cell, Column, Encoder, Fault, Result, Schema, Strings, Type, Values, wire};

use crate::Options;

/// Short keys and values are copied in blocks of this size, whatever their length; what follows overwrites the excess.
const BLOCK: usize = 32;
/// The most that a marker, a varint and a `;` take.
const CELL_OVERHEAD: usize = 12;

struct Field {
    name: Vec<u8>,
    /// `name=` in binary, padded to at least a block.
    key: Vec<u8>,
    key_length: usize,
    /// Its type, if that is spelled differently in the output.
    respelled: Option<Type>,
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
            key.resize(key_length.max(BLOCK), 0);
            let respelled = spelling.affects(&column.ty).then(|| column.ty.clone());
            Field { name: column.name.to_vec(), key, key_length, respelled }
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
        for (row, cell) in column.iter().enumerate() {
            if let Cell::Yson(node) = cell {
                let respelled = self.respeller.value(ty, node, &mut nodes.data);
                respelled.map_err(|error| Fault::data(error).in_row(row).in_column(&field.name))?;
            }
            nodes.end_string();
        }
        Ok(Cow::Owned(Column { validity: column.validity.clone(), values: Values::Yson(nodes) }))
    }

    fn binary(&self, batch: &Batch) -> Result<Vec<u8>> {
        let columns = self.fields.iter().zip(&batch.columns).map(|(field, column)| self.respell(field, column));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let cells: Vec<(&Field, &Column)> = self.fields.iter().zip(columns.iter().map(|column| &**column)).collect();
        let row_overhead = 3 + self.fields.iter().map(|field| field.key_length + CELL_OVERHEAD).sum::<usize>();
        let data = columns.iter().map(|column| match &column.values {
            Values::String(strings) | Values::Yson(strings) => strings.data.len(),
            _ => 0,
        });
        let data = data.sum::<usize>() + batch.other.as_ref().map_or(0, |other| other.data.len());
        let mut bytes = vec![0; batch.rows * row_overhead + data + 4 * BLOCK];
        let mut out = Output { bytes: &mut bytes, at: 0 };
        for row in 0..batch.rows {
            out.put([b'{'], 1);
            for &(field, column) in &cells {
                let is_null = column.is_null(row);
                if is_null && self.skip_nulls {
                    continue;
                }
                out.copy(&field.key, 0, field.key_length);
                match &column.values {
                    _ if is_null => out.put([b'#'], 1),
                    Values::String(strings) => {
                        let (start, length) = strings.span(row);
                        out.varint(wire::STRING, (length as u64) << 1);
                        out.copy(&strings.data, start, length);
                    }
                    Values::Int64(values) => out.varint(wire::INT64, wire::zigzag(values[row])),
                    Values::Uint64(values) => out.varint(wire::UINT64, values[row]),
                    Values::Double(values) => {
                        out.put([wire::DOUBLE], 1);
                        out.put(values[row].to_le_bytes(), 8);
                    }
                    Values::Boolean(values) => out.put([wire::FALSE + u8::from(values[row])], 1),
                    Values::Yson(nodes) => {
                        let (start, length) = nodes.span(row);
                        out.copy(&nodes.data, start, length);
                    }
                }
                out.put([b';'], 1);
            }
            if let Some(other) = &batch.other {
                let (start, length) = other.span(row);
                out.copy(&other.data, start + 1, length - 2);
            }
            out.put(*b"};", 2);
        }
        let length = out.at;
        bytes.truncate(length);
        Ok(bytes)
    }
}

/// A buffer known to be large enough. Copies of a fixed size become single instructions; others are calls.
struct Output<'a> {
    bytes: &'a mut [u8],
    at: usize,
}

impl Output<'_> {
    #[inline(always)]
    fn put<const N: usize>(&mut self, block: [u8; N], length: usize) {
        self.bytes[self.at..self.at + N].copy_from_slice(&block);
        self.at += length;
    }

    #[inline(always)]
    fn copy(&mut self, source: &[u8], start: usize, length: usize) {
        if length <= BLOCK
            && let Some(block) = source.get(start..start + BLOCK)
        {
            self.bytes[self.at..self.at + BLOCK].copy_from_slice(block);
        } else if length <= 2 * BLOCK
            && let Some(block) = source.get(start..start + 2 * BLOCK)
        {
            self.bytes[self.at..self.at + 2 * BLOCK].copy_from_slice(block);
        } else {
            self.bytes[self.at..self.at + length].copy_from_slice(&source[start..start + length]);
        }
        self.at += length;
    }

    #[inline(always)]
    fn varint(&mut self, marker: u8, value: u64) {
        const CONTINUES: u64 = 0x8080_8080_8080_8080;
        if value < 0x80 {
            return self.put([marker, value as u8], 2);
        }
        self.put([marker], 1);
        let septets = (value & 0x0FFF_FFFF) | (value & 0x00FF_FFFF_F000_0000) << 4;
        let septets = (septets & 0x0000_3FFF_0000_3FFF) | (septets & 0x0FFF_C000_0FFF_C000) << 2;
        let septets = (septets & 0x007F_007F_007F_007F) | (septets & 0x3F80_3F80_3F80_3F80) << 1;
        if value >> 56 == 0 {
            let length = 8 - septets.leading_zeros() as usize / 8;
            self.put((septets | CONTINUES >> (72 - 8 * length)).to_le_bytes(), length);
        } else {
            // The top bit of the ninth byte is bit 63 of the value, and just then a tenth byte follows.
            self.put((septets | CONTINUES).to_le_bytes(), 8);
            self.put([(value >> 56) as u8, 1], 1 + (value >> 63) as usize);
        }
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
