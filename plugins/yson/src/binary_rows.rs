//! The fast path: rows spelled as a cluster writes them.
//!
//! It explains nothing. A row that it does not take, for whatever reason, goes to `general_rows`. The ranges and the
//! UTF-8 of scalars are left for one check of the whole batch.

use std::collections::HashMap;

use ytferry_sdk::schema::cell::{Respeller, Spelling};
use ytferry_sdk::{Batch, Column, Schema, Type, Values, skip_typed, wire};

pub const TO_CANONICAL: Respeller = Respeller { from: None, to: Spelling::POSITIONAL, convert_numbers: true };

/// How much of `name=` is compared at once.
const WINDOW: usize = 32;

struct Slot {
    /// `name=` as it is spelled in binary, and which of its first bytes count.
    key: Vec<u8>,
    pattern: [u128; 2],
    mask: [u128; 2],
    ty: Type,
    may_be_null: bool,
    /// The column that came next last time, when the order was not the schema's.
    successor: usize,
}

impl Slot {
    /// Gives the position of the value if this column's key stands at `at`.
    #[inline(always)]
    fn after_key(&self, bytes: &[u8], at: usize) -> Option<usize> {
        let window = bytes.get(at..at + WINDOW)?.as_chunks::<16>().0;
        let differs = |half: usize| (u128::from_le_bytes(window[half]) ^ self.pattern[half]) & self.mask[half] != 0;
        if differs(0)
            || self.key.len() > 16 && (differs(1) || self.key.len() > WINDOW && !bytes[at..].starts_with(&self.key))
        {
            return None;
        }
        Some(at + self.key.len())
    }

    /// Reads `value;` into the column.
    #[inline(always)]
    fn read(&self, column: &mut Column, bytes: &[u8], at: usize) -> Option<usize> {
        let end = match (&mut column.values, *bytes.get(at)?) {
            (_, b'#') if self.may_be_null => {
                column.push_null();
                at + 1
            }
            (Values::String(strings), _) => {
                let (string, end) = wire::read_string(bytes, at)?;
                strings.push_from(bytes, end - string.len(), string.len());
                end
            }
            (Values::Int64(values), wire::INT64) => {
                let (value, end) = wire::read_varint(bytes, at + 1)?;
                values.push(wire::unzigzag(value));
                end
            }
            (Values::Uint64(values), wire::UINT64) => {
                let (value, end) = wire::read_varint(bytes, at + 1)?;
                values.push(value);
                end
            }
            (Values::Double(values), wire::DOUBLE) => {
                values.push(f64::from_le_bytes(*bytes.get(at + 1..)?.first_chunk()?));
                at + 9
            }
            (Values::Boolean(values), marker @ (wire::FALSE | wire::TRUE)) => {
                values.push(marker == wire::TRUE);
                at + 1
            }
            (Values::Yson(nodes), marker) if marker != b'<' => match skip_typed(&self.ty, bytes, at) {
                Some(end) => {
                    nodes.push_from(bytes, at, end - at);
                    end
                }
                None => {
                    let end = wire::skip_within(bytes, at, wire::MAX_DEPTH - 1)?;
                    TO_CANONICAL.value(&self.ty, &bytes[at..end], &mut nodes.data).ok()?;
                    nodes.end_string();
                    end
                }
            },
            _ => return None,
        };
        wire::expect(bytes, end, b';')
    }
}

pub struct BinaryRows {
    slots: Vec<Slot>,
    positions: HashMap<Vec<u8>, usize>,
    other_names: OtherNames,
}

impl BinaryRows {
    pub fn new(schema: &Schema) -> Self {
        let halves = |bytes: &[u8]| {
            [0, 16].map(|half| u128::from_le_bytes(std::array::from_fn(|at| *bytes.get(half + at).unwrap_or(&0))))
        };
        let slots = schema.columns.iter().enumerate().map(|(index, column)| {
            let mut key = Vec::new();
            wire::write_key(&mut key, &column.name);
            Slot {
                pattern: halves(&key),
                mask: halves(&vec![0xFF; key.len()]),
                key,
                ty: column.ty.non_null().clone(),
                may_be_null: column.ty.is_nullable() || column.is_computed(),
                successor: index + 1,
            }
        });
        let positions = schema.columns.iter().enumerate().map(|(index, column)| (column.name.to_vec(), index));
        Self { slots: slots.collect(), positions: positions.collect(), other_names: OtherNames::default() }
    }

    pub fn position(&self, name: &[u8]) -> Option<usize> {
        self.positions.get(name).copied()
    }

    /// Reads the `{...};` that starts at `at`. On `None` the batch may hold part of the row.
    #[inline(always)]
    pub fn read(&mut self, batch: &mut Batch, bytes: &[u8], mut at: usize) -> Option<usize> {
        at += 1;
        let mut in_order = 0;
        for (slot, column) in self.slots.iter().zip(&mut batch.columns) {
            let Some(value) = slot.after_key(bytes, at) else { break };
            at = slot.read(column, bytes, value)?;
            in_order += 1;
        }
        if in_order < self.slots.len() || batch.other.is_some() {
            at = self.read_rest(batch, bytes, at, in_order)?;
        }
        (*bytes.get(at..)?.first_chunk()? == *b"};").then_some(at + 2)
    }

    /// Reads pairs in any order up to the `}`, and makes the missing cells null.
    #[inline(never)]
    fn read_rest(&mut self, batch: &mut Batch, bytes: &[u8], mut at: usize, in_order: usize) -> Option<usize> {
        let mut previous = in_order.saturating_sub(1);
        if let Some(other) = &mut batch.other {
            other.data.push(b'{');
            self.other_names.start_row();
        }
        while *bytes.get(at)? != b'}' {
            let Some((index, value)) = self.find_slot(bytes, at, previous) else {
                let (name, end) = wire::read_string(bytes, at)?;
                let value = wire::expect(bytes, end, b'=').filter(|&value| bytes.get(value) != Some(&b'<'))?;
                let end = wire::expect(bytes, wire::skip_within(bytes, value, wire::MAX_DEPTH - 1)?, b';')?;
                self.other_names.add(name).then_some(())?;
                wire::append(&mut batch.other.as_mut()?.data, bytes, at, end - at);
                at = end;
                continue;
            };
            let column = Some(&mut batch.columns[index]).filter(|column| column.len() == batch.rows)?;
            at = self.slots[index].read(column, bytes, value)?;
            self.slots[previous].successor = index;
            previous = index;
        }
        for (slot, column) in self.slots.iter().zip(&mut batch.columns).skip(in_order) {
            if column.len() == batch.rows {
                slot.may_be_null.then(|| column.push_null())?;
            }
        }
        if let Some(other) = &mut batch.other {
            other.data.push(b'}');
            other.end_string();
        }
        Some(at)
    }

    /// Tries the column that came next last time, then those that follow in the schema, and only then a lookup.
    #[inline(always)]
    fn find_slot(&self, bytes: &[u8], at: usize, previous: usize) -> Option<(usize, usize)> {
        const LOOK_AHEAD: usize = 32;
        let candidates = previous + 1..self.slots.len().min(previous + LOOK_AHEAD);
        let matches = |index: usize| Some((index, self.slots.get(index)?.after_key(bytes, at)?));
        matches(self.slots.get(previous)?.successor).or_else(|| candidates.clone().find_map(matches)).or_else(|| {
            let (name, end) = wire::read_string(bytes, at)?;
            Some((self.position(name)?, wire::expect(bytes, end, b'=')?))
        })
    }
}

/// Finds an undeclared column that occurs twice in a row. Rows tend to repeat the names of the row before.
#[derive(Default)]
struct OtherNames {
    names: Vec<Vec<u8>>,
    places: HashMap<Vec<u8>, usize>,
    /// For each name, the last row that had it.
    last_rows: Vec<u64>,
    row: u64,
    expected: usize,
}

impl OtherNames {
    fn start_row(&mut self) {
        // Names may be as many as the rows.
        if self.names.len() > 4096 {
            *self = Self::default();
        }
        self.row += 1;
        self.expected = 0;
    }

    /// Whether the name is new to this row.
    #[inline]
    fn add(&mut self, name: &[u8]) -> bool {
        let place = match self.names.get(self.expected) {
            Some(expected) if expected == name => self.expected,
            _ => self.places.get(name).copied().unwrap_or_else(|| {
                self.places.insert(name.to_vec(), self.names.len());
                self.names.push(name.to_vec());
                self.last_rows.push(0);
                self.names.len() - 1
            }),
        };
        self.expected = place + 1;
        std::mem::replace(&mut self.last_rows[place], self.row) != self.row
    }
}
