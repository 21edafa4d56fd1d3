//! The fast path: rows spelled as a cluster writes them.
//!
//! It explains nothing. A row that it does not take, for whatever reason, goes to `general_rows`. The ranges and the
//! UTF-8 of scalars are left for one check of the whole batch.

use ytferry_rows::{Cells, Lane, Literal, Rows};
use ytferry_sdk::schema::cell::{Respeller, Spelling};
use ytferry_sdk::{Kind, Schema, Type, skip_typed, wire};

use crate::structs::Shape;

pub const TO_CANONICAL: Respeller = Respeller { from: None, to: Spelling::POSITIONAL, convert_numbers: true };

struct Slot {
    /// `name=` as it is spelled in binary.
    key: Literal,
    kind: Kind,
    may_be_null: bool,
    ty: Type,
    shape: Option<Shape>,
}

impl Slot {
    /// Reads `value;` into the column.
    #[inline(always)]
    fn read(&self, cells: &mut Cells, lane: Lane, bytes: &[u8], at: usize) -> Option<usize> {
        let (bits, end) = match (self.kind, *bytes.get(at)?) {
            (Kind::String, wire::STRING) => {
                let (string, end) = wire::read_string(bytes, at)?;
                wire::append(&mut cells.data, bytes, end - string.len(), string.len());
                (cells.data.len() as u64, end)
            }
            (Kind::Int64, wire::INT64) => {
                wire::read_varint(bytes, at + 1).map(|(value, end)| (wire::unzigzag(value).cast_unsigned(), end))?
            }
            (Kind::Uint64, wire::UINT64) => wire::read_varint(bytes, at + 1)?,
            (Kind::Double, wire::DOUBLE) => (u64::from_le_bytes(*bytes.get(at + 1..)?.first_chunk()?), at + 9),
            (Kind::Boolean, marker @ (wire::FALSE | wire::TRUE)) => (u64::from(marker == wire::TRUE), at + 1),
            (_, b'#') => {
                self.may_be_null.then(|| cells.put_null(lane))?;
                return wire::expect(bytes, at + 1, b';');
            }
            (Kind::Yson, marker) if marker != b'<' => {
                let end = self.read_node(&mut cells.data, bytes, at)?;
                (cells.data.len() as u64, end)
            }
            _ => return None,
        };
        cells.put(lane, bits);
        wire::expect(bytes, end, b';')
    }

    #[inline(never)]
    fn read_node(&self, out: &mut Vec<u8>, bytes: &[u8], at: usize) -> Option<usize> {
        if let Some(end) = skip_typed(&self.ty, bytes, at) {
            wire::append(out, bytes, at, end - at);
            return Some(end);
        }
        let start = out.len();
        self.shape.as_ref().and_then(|shape| shape.copy::<false>(bytes, at, out)).or_else(|| {
            out.truncate(start);
            let end = wire::skip_within(bytes, at, wire::MAX_DEPTH - 1)?;
            TO_CANONICAL.value(&self.ty, &bytes[at..end], out).ok().map(|()| end)
        })
    }
}

pub struct BinaryRows(Vec<Slot>);

impl BinaryRows {
    pub fn new(schema: &Schema) -> Self {
        let slots = schema.columns.iter().map(|column| {
            let mut key = Vec::new();
            wire::write_key(&mut key, &column.name);
            Slot {
                key: Literal::new(key),
                kind: Kind::of(&column.ty),
                may_be_null: column.ty.is_nullable() || column.is_computed(),
                ty: column.ty.non_null().clone(),
                shape: Shape::new(column.ty.non_null()),
            }
        });
        Self(slots.collect())
    }

    /// Reads pairs for as long as they come in the schema's order. Gives where it has stopped, and whether that is
    /// after the last column. It is a function of its own so that its variables stay in registers.
    #[inline(never)]
    fn read_in_order(
        &self,
        (columns, lane): (&mut [Cells], Lane),
        bytes: &[u8],
        mut at: usize,
    ) -> Option<(usize, bool)> {
        for (slot, cells) in self.0.iter().zip(columns) {
            let Some(value) = slot.key.skip(bytes, at) else { return Some((at, false)) };
            at = slot.read(cells, lane, bytes, value)?;
        }
        Some((at, true))
    }

    /// Reads the `{...};` that starts at `start`. On `None` the row has to be abandoned.
    #[inline(always)]
    pub fn read(&self, rows: &mut Rows, bytes: &[u8], start: usize) -> Option<usize> {
        let (at, is_whole) = self.read_in_order(rows.cells(), bytes, start + 1)?;
        if !is_whole || bytes.get(at..)?.first_chunk() != Some(b"};") {
            return self.read_rest(rows, bytes, start, at);
        }
        rows.end_whole_row(at + 2 - start);
        Some(at + 2)
    }

    /// Reads pairs in any order, from `at` to the end of the row.
    #[inline(never)]
    fn read_rest(&self, rows: &mut Rows, bytes: &[u8], start: usize, mut at: usize) -> Option<usize> {
        while let Some((name, end)) = wire::read_string(bytes, at) {
            let value = wire::expect(bytes, end, b'=')?;
            at = match rows.find(name) {
                Some(index) => {
                    let (columns, lane) = rows.cells();
                    let cells = Some(&mut columns[index]).filter(|cells| !cells.is_taken(lane))?;
                    self.0[index].read(cells, lane, bytes, value)?
                }
                None if *bytes.get(value)? == b'<' => return None,
                None => {
                    let end = wire::expect(bytes, wire::skip_within(bytes, value, wire::MAX_DEPTH - 1)?, b';')?;
                    wire::append(rows.other_map(name).ok()?, bytes, at, end - at);
                    end
                }
            };
        }
        let end = wire::expect(bytes, wire::expect(bytes, at, b'}')?, b';')?;
        rows.end_row(end - start).ok().map(|()| end)
    }
}
