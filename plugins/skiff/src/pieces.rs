//! Lays columns out as rows, 64 rows at a time.
//!
//! Each column is a short loop of its own, which in WebAssembly is twice as fast as asking every cell for its kind.
//! The rows are measured first. Values are then merged into zeros with `|`, so that a block of fixed size can be stored
//! without harm to the next row.

use ytferry_rows::set_bits;
use ytferry_sdk::{Bitmap, Column, Strings, Values};

const TILE_ROWS: usize = 64;
const BLOCK: usize = 32;
/// A longer string is worth a call to the host's `memcpy`.
const MOST_BLOCK_BYTES: usize = 8 * BLOCK;
/// Its last `BLOCK + n` bytes start with a mask for `n` bytes.
static MASKS: [[u8; BLOCK]; 2] = [[0xFF; BLOCK], [0; BLOCK]];

/// What stands before a value.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Prefix {
    None,
    /// 1, or just a 0 for a null.
    Flag,
    /// A null is left out.
    Tag(u16),
}

impl Prefix {
    /// Its length before a value, and in place of a null.
    fn lengths(self) -> (usize, usize) {
        match self {
            Self::None => (0, 0),
            Self::Flag => (1, 1),
            Self::Tag(_) => (2, 0),
        }
    }

    #[inline(always)]
    fn write(self, out: &mut [u8], at: usize) {
        match self {
            Self::None => {}
            Self::Flag => out[at] = 1,
            Self::Tag(tag) => out[at..at + 2].copy_from_slice(&tag.to_le_bytes()),
        }
    }
}

/// A part of every row.
#[derive(Clone, Copy)]
pub(crate) enum Piece<'a> {
    Constant(&'static [u8]),
    /// The number of bytes that follow it in the row.
    RemainingBytes,
    /// Numbers that fit in `width` bytes, or strings whose lengths do.
    Scalars {
        column: &'a Column,
        width: usize,
        prefix: Prefix,
    },
    /// Each row's bytes, as they are.
    Spelled(&'a Strings),
}

/// A place in each row of a tile: `own[row] + shared`.
struct Places {
    own: [usize; TILE_ROWS],
    shared: usize,
}

#[derive(Clone, Copy)]
struct Tile {
    first: usize,
    /// A bit for each of its rows.
    rows: u64,
}

impl Tile {
    fn present(self, validity: &Bitmap) -> u64 {
        let bytes = validity.0.get(self.first / 8..).unwrap_or_default();
        let padded = || std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0xFF));
        self.rows & u64::from_le_bytes(bytes.first_chunk().copied().unwrap_or_else(padded))
    }

    #[inline(never)]
    fn measure(self, piece: &Piece, places: &mut Places) {
        let (present, fixed, strings) = match *piece {
            Piece::Constant(bytes) => (self.rows, bytes.len(), None),
            Piece::RemainingBytes => (self.rows, 4, None),
            Piece::Spelled(strings) => (self.rows, 0, Some(strings)),
            Piece::Scalars { column, width, prefix } => {
                let (before_value, for_null) = prefix.lengths();
                places.shared += for_null;
                let strings = if let Values::String(strings) = &column.values { Some(strings) } else { None };
                (self.present(&column.validity), before_value - for_null + width, strings)
            }
        };
        match strings {
            None if present == self.rows => places.shared += fixed,
            None => set_bits(present).for_each(|row| places.own[row] += fixed),
            Some(strings) if present == self.rows => {
                let offsets = &strings.offsets[self.first..];
                let spans = offsets.iter().zip(&offsets[1..]);
                places.own.iter_mut().zip(spans).for_each(|(own, (start, end))| *own += fixed + (end - start) as usize);
            }
            Some(strings) => {
                set_bits(present).for_each(|row| places.own[row] += fixed + strings.span(self.first + row).1)
            }
        }
    }

    fn write(self, piece: &Piece, places: &mut Places, ends: &[usize; TILE_ROWS], out: &mut [u8]) {
        match *piece {
            Piece::Constant(bytes) => {
                for (index, &byte) in bytes.iter().enumerate().filter(|(_, byte)| **byte != 0) {
                    set_bits(self.rows).for_each(|row| out[places.own[row] + places.shared + index] = byte);
                }
                places.shared += bytes.len();
            }
            Piece::RemainingBytes => {
                places.shared += 4;
                for (row, after) in set_bits(self.rows).map(|row| (row, places.own[row] + places.shared)) {
                    out[after - 4..after].copy_from_slice(&((ends[row] - after) as u32).to_le_bytes());
                }
            }
            Piece::Spelled(strings) => self.write_strings::<0>(strings, self.rows, Prefix::None, places, out),
            Piece::Scalars { column, width, prefix } => {
                let present = self.present(&column.validity);
                let cells = (present, width, prefix);
                match &column.values {
                    Values::Int64(values) => self.write_numbers(values, i64::cast_unsigned, cells, places, out),
                    Values::Uint64(values) => self.write_numbers(values, u64::from, cells, places, out),
                    Values::Double(values) => self.write_numbers(values, f64::to_bits, cells, places, out),
                    Values::Boolean(values) => self.write_numbers(values, u64::from, cells, places, out),
                    Values::String(strings) | Values::Yson(strings) => {
                        self.write_strings::<4>(strings, present, prefix, places, out);
                    }
                }
                places.shared += prefix.lengths().1;
            }
        }
    }

    #[inline(never)]
    fn write_numbers<T: Copy>(
        self,
        values: &[T],
        bits: impl Fn(T) -> u64,
        (present, width, prefix): (u64, usize, Prefix),
        places: &mut Places,
        out: &mut [u8],
    ) {
        let (values, mask, shared) = (&values[self.first..], u64::MAX >> (64 - 8 * width), places.shared);
        let (before_value, for_null) = prefix.lengths();
        let length = before_value - for_null + width;
        if present == self.rows && prefix == Prefix::None {
            for (own, value) in places.own.iter().zip(values) {
                merge_word(out, own + shared, bits(*value) & mask);
            }
            places.shared += length;
            return;
        }
        for row in set_bits(present) {
            let at = places.own[row] + shared;
            merge_word(out, at + before_value, bits(values[row]) & mask);
            prefix.write(out, at);
            places.own[row] += length;
        }
    }

    /// `WIDTH` is that of the length.
    #[inline(never)]
    fn write_strings<const WIDTH: usize>(
        self,
        strings: &Strings,
        present: u64,
        prefix: Prefix,
        places: &mut Places,
        out: &mut [u8],
    ) {
        let ((before_value, for_null), shared) = (prefix.lengths(), places.shared);
        for row in set_bits(present) {
            let (at, (start, length)) = (places.own[row] + shared, strings.span(self.first + row));
            merge_bytes(&mut out[at + before_value + WIDTH..], &strings.data[start..], length);
            out[at + before_value..][..WIDTH].copy_from_slice(&(length as u32).to_le_bytes()[..WIDTH]);
            prefix.write(out, at);
            places.own[row] += before_value - for_null + WIDTH + length;
        }
    }
}

#[inline(always)]
fn merge_word(out: &mut [u8], at: usize, bits: u64) {
    let word = &mut out[at..at + 8].as_chunks_mut().0[0];
    *word = (u64::from_le_bytes(*word) | bits).to_le_bytes();
}

#[inline(always)]
fn merge_bytes(mut out: &mut [u8], mut source: &[u8], mut length: usize) {
    while let (..=MOST_BLOCK_BYTES, Some(from), Some(to)) =
        (length, source.first_chunk::<BLOCK>().copied(), out.first_chunk_mut::<BLOCK>())
    {
        if length <= BLOCK {
            let mask = MASKS.as_flattened()[BLOCK - length..][..BLOCK].as_chunks().0;
            for (at, (word, mask)) in from.as_chunks().0.iter().zip(mask).enumerate() {
                merge_word(to, 8 * at, u64::from_le_bytes(*word) & u64::from_le_bytes(*mask));
            }
            return;
        }
        *to = from;
        (out, source, length) = (&mut out[BLOCK..], &source[BLOCK..], length - BLOCK);
    }
    out[..length].copy_from_slice(&source[..length]);
}

pub(crate) fn write_rows(pieces: &[Piece], rows: usize, out: &mut Vec<u8>) {
    for first in (0..rows).step_by(TILE_ROWS) {
        let count = TILE_ROWS.min(rows - first);
        let tile = Tile { first, rows: u64::MAX >> (TILE_ROWS - count) };
        let mut places = Places { own: [0; TILE_ROWS], shared: 0 };
        pieces.iter().for_each(|piece| tile.measure(piece, &mut places));

        let (mut end, mut ends, shared) = (out.len(), [0; TILE_ROWS], std::mem::take(&mut places.shared));
        for (own, row_end) in places.own.iter_mut().zip(&mut ends).take(count) {
            end += std::mem::replace(own, end) + shared;
            *row_end = end;
        }
        out.resize(end + BLOCK, 0);
        pieces.iter().for_each(|piece| tile.write(piece, &mut places, &ends, out));
        out.truncate(end);
    }
}
