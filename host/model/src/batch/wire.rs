//! Canonical YSON, the one spelling of `yson` cells, composite cells and other-column maps in a batch.
//!
//! It is what a cluster writes for `<format=binary;complex_type_mode=positional>yson`: binary scalars and keys, no
//! white space, and a `;` after every item and pair. Structs are lists of all their members, and
//! variants are `[index;value;]`.
//!
//! Readers take a buffer and a position and give the position after what they read. They return `None` for anything
//! that is cut short or not canonical, and never panic.

use super::Cell;
use crate::yson::binary;
pub use crate::yson::binary::{DOUBLE, FALSE, INT64, STRING, TRUE, UINT64, unzigzag, write_varint, zigzag};

/// The most brackets that may be open at once.
pub const MAX_DEPTH: u32 = crate::yson::MAX_DEPTH as u32;

#[inline(always)]
pub fn read_varint(bytes: &[u8], at: usize) -> Option<(u64, usize)> {
    // Up to eight bytes are decoded without a loop, whose branches and back edges are dear in WebAssembly.
    if let Some(word) = bytes.get(at..at + 8) {
        let word = u64::from_le_bytes(word.try_into().ok()?);
        let stops = !word & 0x8080_8080_8080_8080;
        if stops != 0 {
            return Some((pack_septets(word & (stops ^ (stops - 1))), at + 1 + stops.trailing_zeros() as usize / 8));
        }
        match *bytes.get(at + 8..)? {
            [ninth @ ..0x80, ..] => return Some((pack_septets(word) | u64::from(ninth) << 56, at + 9)),
            [ninth, tenth @ ..2, ..] => {
                return Some((pack_septets(word) | u64::from(ninth & 0x7F) << 56 | u64::from(tenth) << 63, at + 10));
            }
            _ => return None,
        }
    }
    binary::read_varint(bytes.get(at..)?).ok().map(|(value, length)| (value, at + length))
}

#[inline(always)]
fn pack_septets(word: u64) -> u64 {
    let word = (word & 0x007F_007F_007F_007F) | (word & 0x7F00_7F00_7F00_7F00) >> 1;
    let word = (word & 0x0000_3FFF_0000_3FFF) | (word & 0x3FFF_0000_3FFF_0000) >> 2;
    (word & 0x0FFF_FFFF) | (word >> 32) << 28
}

/// Reads a string whose marker stands at `at`.
#[inline(always)]
pub fn read_string(bytes: &[u8], at: usize) -> Option<(&[u8], usize)> {
    let (length, start) = match *bytes.get(at..at + 2)? {
        [STRING, short @ ..0x80] => (u64::from(short), at + 2),
        [STRING, _] => read_varint(bytes, at + 1)?,
        _ => return None,
    };
    if length & !0xFFFF_FFFE != 0 {
        return None;
    }
    let end = start.checked_add((length >> 1) as usize)?;
    Some((bytes.get(start..end)?, end))
}

/// Reads a scalar or `#`.
#[inline(always)]
pub fn read_scalar(bytes: &[u8], at: usize) -> Option<(Cell<'_>, usize)> {
    match *bytes.get(at)? {
        STRING => read_string(bytes, at).map(|(string, end)| (Cell::String(string), end)),
        INT64 => read_varint(bytes, at + 1).map(|(value, end)| (Cell::Int64(unzigzag(value)), end)),
        UINT64 => read_varint(bytes, at + 1).map(|(value, end)| (Cell::Uint64(value), end)),
        DOUBLE => Some((Cell::Double(f64::from_le_bytes(bytes.get(at + 1..at + 9)?.try_into().ok()?)), at + 9)),
        FALSE => Some((Cell::Boolean(false), at + 1)),
        TRUE => Some((Cell::Boolean(true), at + 1)),
        b'#' => Some((Cell::Null, at + 1)),
        _ => None,
    }
}

/// Reads any node: a scalar as itself, anything else as [`Cell::Yson`].
#[inline]
pub fn read_cell(bytes: &[u8], at: usize) -> Option<(Cell<'_>, usize)> {
    read_scalar(bytes, at).or_else(|| skip(bytes, at).map(|end| (Cell::Yson(&bytes[at..end]), end)))
}

/// Steps over the punctuation mark that must stand at `at`.
#[inline(always)]
pub fn expect(bytes: &[u8], at: usize, mark: u8) -> Option<usize> {
    (*bytes.get(at)? == mark).then_some(at + 1)
}

/// Steps over one node, checking that it is canonical.
#[inline]
pub fn skip(bytes: &[u8], at: usize) -> Option<usize> {
    skip_within(bytes, at, MAX_DEPTH)
}

/// As [`skip`], for a node that may open only `depth` brackets at once.
#[inline(always)]
pub fn skip_within(bytes: &[u8], at: usize, depth: u32) -> Option<usize> {
    match *bytes.get(at)? {
        b'[' | b'{' | b'<' => skip_brackets(bytes, at, depth),
        _ => read_scalar(bytes, at).map(|(_, end)| end),
    }
}

fn skip_brackets(bytes: &[u8], mut at: usize, depth: u32) -> Option<usize> {
    let inner = depth.checked_sub(1)?;
    let open = *bytes.get(at)?;
    // In ASCII each of the three closing brackets comes two after its opening one.
    let close = open + 2;
    at += 1;
    while *bytes.get(at)? != close {
        if open != b'[' {
            at = expect(bytes, read_string(bytes, at)?.1, b'=')?;
        }
        at = expect(bytes, skip_within(bytes, at, inner)?, b';')?;
    }
    match open {
        b'<' if *bytes.get(at + 1)? == b'<' => None,
        b'<' => skip_within(bytes, at + 1, depth),
        _ => Some(at + 1),
    }
}

/// The items of a canonical list, or `None` if the node is not a list.
pub fn items(node: &[u8]) -> Option<impl Iterator<Item = Cell<'_>>> {
    let mut at = expect(node, 0, b'[')?;
    Some(std::iter::from_fn(move || {
        let (item, end) = read_cell(node, at)?;
        at = end + 1;
        Some(item)
    }))
}

/// The keys and values of a canonical map, or `None` if the node is not a map.
pub fn pairs(node: &[u8]) -> Option<impl Iterator<Item = (&[u8], Cell<'_>)>> {
    let mut at = expect(node, 0, b'{')?;
    Some(std::iter::from_fn(move || {
        let (key, end) = read_string(node, at)?;
        let (value, end) = read_cell(node, end + 1)?;
        at = end + 1;
        Some((key, value))
    }))
}

/// Appends `source[start..start + length]`. A short piece is copied as a block of fixed size and then trimmed, because
/// in WebAssembly any other copy is a call into the host.
#[inline(always)]
pub fn append(out: &mut Vec<u8>, source: &[u8], start: usize, length: usize) {
    let Some(block) = source.get(start..).and_then(<[u8]>::first_chunk::<64>).filter(|_| length <= 64) else {
        return append_any(out, &source[start..start + length]);
    };
    let end = out.len() + length;
    out.extend_from_slice(&block[..16]);
    if length > 16 {
        out.extend_from_slice(&block[16..]);
    }
    out.truncate(end);
}

/// The alternative to a copy of fixed size. If it were inlined, the compiler would merge the two into one call.
#[inline(never)]
pub fn append_any(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend_from_slice(bytes);
}

#[inline]
pub fn write_cell(out: &mut Vec<u8>, cell: Cell<'_>) {
    match cell {
        Cell::Null => out.push(b'#'),
        Cell::Int64(value) => binary::write_int64(out, value),
        Cell::Uint64(value) => binary::write_uint64(out, value),
        Cell::Double(value) => binary::write_double(out, value),
        Cell::Boolean(value) => binary::write_bool(out, value),
        Cell::String(bytes) => binary::write_string(out, bytes),
        Cell::Yson(node) => out.extend_from_slice(node),
    }
}

/// Writes `key=`.
#[inline]
pub fn write_key(out: &mut Vec<u8>, key: &[u8]) {
    write_cell(out, Cell::String(key));
    out.push(b'=');
}

/// Writes `key=value;`.
#[inline]
pub fn write_pair(out: &mut Vec<u8>, key: &[u8], value: Cell<'_>) {
    write_key(out, key);
    write_cell(out, value);
    out.push(b';');
}
