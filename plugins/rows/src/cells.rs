//! One column under construction.
//!
//! Cells go into a block of 64 rows, which joins the column all at once. A cell that a row leaves out therefore costs
//! nothing, and one that is there costs a store and a bit.

use ytferry_sdk::{BATCH_BYTES, Column, Kind, Values, wire};

pub(crate) const BLOCK_ROWS: usize = 64;

/// A row's place in the block.
#[derive(Clone, Copy)]
pub struct Lane(pub(crate) usize);

impl Lane {
    #[inline(always)]
    fn bit(self) -> u64 {
        1 << (self.0 % BLOCK_ROWS)
    }
}

/// What is put here must be of the column's kind.
pub struct Cells {
    /// The bytes of strings and nodes.
    pub data: Vec<u8>,
    values: u64,
    nulls: u64,
    /// A number's bits, or where a string ends in `data`; 0 for a null.
    block: [u64; BLOCK_ROWS],
    column: Column,
    pub(crate) kind: Kind,
}

impl Cells {
    pub(crate) fn new(kind: Kind) -> Self {
        Self { data: Vec::new(), values: 0, nulls: 0, block: [0; BLOCK_ROWS], column: Column::new(kind), kind }
    }

    /// Puts the bits of a number or a boolean.
    #[inline(always)]
    pub fn put(&mut self, lane: Lane, bits: u64) {
        self.block[lane.0 % BLOCK_ROWS] = bits;
        self.values |= lane.bit();
    }

    /// Puts `source[start..start + length]`.
    #[inline(always)]
    pub fn put_from(&mut self, lane: Lane, source: &[u8], start: usize, length: usize) {
        wire::append(&mut self.data, source, start, length);
        self.put_appended(lane);
    }

    /// Puts what has been appended to `data` since the last string.
    #[inline(always)]
    pub fn put_appended(&mut self, lane: Lane) {
        self.put(lane, self.data.len() as u64);
    }

    #[inline(always)]
    pub fn put_null(&mut self, lane: Lane) {
        self.nulls |= lane.bit();
    }

    /// Whether the row has given this column a value or a null.
    #[inline(always)]
    pub fn is_taken(&self, lane: Lane) -> bool {
        (self.values | self.nulls) & lane.bit() != 0
    }

    #[inline(always)]
    pub(crate) fn has_value(&self, lane: Lane) -> bool {
        self.values & lane.bit() != 0
    }

    /// Forgets the last row.
    pub(crate) fn take_back(&mut self, lane: Lane) {
        self.block[lane.0 % BLOCK_ROWS] = 0;
        self.values &= !lane.bit();
        self.nulls &= !lane.bit();
        if let Values::String(strings) | Values::Yson(strings) = &self.column.values {
            let flushed = strings.offsets[strings.len()].into();
            self.data.truncate(self.values.checked_ilog2().map_or(flushed, |last| self.block[last as usize]) as usize);
        }
    }

    /// Moves the block's first `rows` to the column.
    pub(crate) fn flush(&mut self, rows: usize) {
        let (before, block) = (self.column.len(), &self.block);
        let valid = self.values | u64::MAX.checked_shl(rows as u32).unwrap_or(0);
        if valid != u64::MAX {
            self.column.validity.0.resize(before / 8, 0xFF);
            self.column.validity.0.extend_from_slice(&valid.to_le_bytes());
        }
        match &mut self.column.values {
            Values::Int64(values) => values.extend(block.iter().map(|bits| bits.cast_signed())),
            Values::Uint64(values) => values.extend_from_slice(block),
            Values::Double(values) => values.extend(block.iter().map(|bits| f64::from_bits(*bits))),
            Values::Boolean(values) => values.extend(block.iter().map(|bits| *bits != 0)),
            Values::String(strings) | Values::Yson(strings) if self.values == u64::MAX => {
                strings.offsets.extend(block.iter().map(|bits| *bits as u32));
            }
            Values::String(strings) | Values::Yson(strings) => {
                let mut end = strings.offsets[before];
                strings.offsets.extend(block.iter().map(move |bits| {
                    end = end.max(*bits as u32);
                    end
                }));
            }
        }
        (self.block, self.values, self.nulls) = ([0; BLOCK_ROWS], 0, 0);
    }

    /// Gives the column of `rows` cells, and starts again with room for as many.
    pub(crate) fn take(&mut self, rows: usize) -> Column {
        if !rows.is_multiple_of(BLOCK_ROWS) {
            self.flush(rows % BLOCK_ROWS);
        }
        let next = self.column.empty_like();
        let mut column = std::mem::replace(&mut self.column, next);
        if let Values::String(strings) | Values::Yson(strings) = &mut column.values {
            let next = Vec::with_capacity(room_after(&self.data));
            strings.data = std::mem::replace(&mut self.data, next);
        }
        column.truncate(rows);
        column
    }
}

/// For the next batch. A large row gets its room when it comes, and so can reuse that of the one before.
pub(crate) fn room_after(data: &[u8]) -> usize {
    (data.len() + data.len() / 8 + 64).min(4 * BATCH_BYTES)
}
