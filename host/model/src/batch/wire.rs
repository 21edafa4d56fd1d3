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

/// Whether `bytes[start..start + length]` is known to be ASCII, from a look at the 32 bytes there.
#[inline(always)]
pub fn is_short_ascii(bytes: &[u8], start: usize, length: usize) -> bool {
    let Some(block) = bytes[start..].first_chunk::<32>().filter(|_| length <= 32) else { return false };
    let mask = &[[0x80_u8; 32], [0; 32]].as_flattened()[32 - length..][..32];
    let (block, mask) = (block.as_chunks::<8>().0, mask.as_chunks::<8>().0);
    (0..4).fold(0, |high, at| high | u64::from_ne_bytes(block[at]) & u64::from_ne_bytes(mask[at])) == 0
}

/// Appends the first `length` bytes of a block. In WebAssembly a copy of any other than a fixed size is a call into the
/// host, and in large functions the compiler makes one even of `extend_from_slice` with an array.
#[inline(always)]
#[allow(unsafe_code, reason = "it is a sixth of the time of decoding nested values")]
pub fn append_block<const N: usize>(out: &mut Vec<u8>, block: [u8; N], length: usize) {
    #[cold]
    #[inline(never)]
    fn grow(out: &mut Vec<u8>, room: usize) {
        out.reserve(room);
    }
    assert!(length <= N);
    let start = out.len();
    if out.capacity() - start < N {
        grow(out, N);
    }
    // SAFETY: there is room for `N` more bytes, all of which are written, and the length grows by at most `N`.
    unsafe {
        out.as_mut_ptr().add(start).cast::<[u8; N]>().write(block);
        out.set_len(start + length);
    }
}

/// Appends `source[start..start + length]`. A short piece is copied in blocks, which may reach past it.
#[inline(always)]
pub fn append(out: &mut Vec<u8>, source: &[u8], start: usize, length: usize) {
    let (mut rest, mut left) = (&source[start..], length);
    while let (..=256, Some((block, after))) = (left, rest.split_first_chunk::<32>()) {
        if left <= 32 {
            return append_block(out, *block, left);
        }
        append_block(out, *block, 32);
        (rest, left) = (after, left - 32);
    }
    append_any(out, &rest[..left]);
}

/// `extend_from_slice` that copies a short slice as two blocks of fixed size, which may overlap. Unlike
/// [`append`] it reads nothing past the slice.
#[inline(always)]
pub fn append_slice(out: &mut Vec<u8>, bytes: &[u8]) {
    #[inline(always)]
    fn both_ends<const N: usize>(out: &mut Vec<u8>, bytes: &[u8]) {
        if let (Some(first), Some(last)) = (bytes.first_chunk::<N>(), bytes.last_chunk::<N>()) {
            append_block(out, *first, bytes.len() - N);
            append_block(out, *last, N);
        }
    }
    match bytes.len() {
        0 => {}
        1 => out.push(bytes[0]),
        2..4 => both_ends::<2>(out, bytes),
        4..8 => both_ends::<4>(out, bytes),
        8..16 => both_ends::<8>(out, bytes),
        16..=32 => both_ends::<16>(out, bytes),
        33..=64 => {
            both_ends::<16>(out, &bytes[..bytes.len() / 2]);
            both_ends::<16>(out, &bytes[bytes.len() / 2..]);
        }
        _ => append_any(out, bytes),
    }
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
