//! Files of lines: sampling them, cutting them, and saying where in them something is.

use ytferry_sdk::{Fault, Input, Result, Split};

/// How much of an input its schema is inferred from.
pub const SAMPLE_BYTES: usize = 4 << 20;
/// Cutting reads the whole input in one call, to number its lines. A larger input might pass the time limit.
const MOST_CUT_BYTES: u64 = 4 << 30;
const SCAN_BYTES: usize = 1 << 20;

/// The head of the input, and whether that is all of it.
pub fn sample(input: &dyn Input, bytes: usize) -> Result<(Vec<u8>, bool)> {
    let head = input.read(0, bytes)?;
    let is_whole = input.is_complete() && head.len() as u64 == input.size();
    Ok((head, is_whole))
}

pub fn count_newlines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}

/// How many of the first bytes are UTF-8.
pub fn utf8_length(bytes: &[u8]) -> usize {
    simdutf8::compat::from_utf8(bytes).map_or_else(|error| error.valid_up_to(), str::len)
}

/// Refuses bytes that are not UTF-8, naming the option that reads them.
#[inline]
pub fn check_utf8(bytes: &[u8]) -> Result<()> {
    // In WebAssembly `is_ascii` takes four bytes at a time, which suits only short texts.
    if bytes.len() < 32 && bytes.is_ascii() || simdutf8::basic::from_utf8(bytes).is_ok() {
        return Ok(());
    }
    Err(Fault::data(
        "the text is not UTF-8; name its encoding among the format's options, as in <encoding=windows-1251>",
    ))
}

/// Cuts the input from `start` on, which is on line `line`, into splits of about `target_bytes`.
///
/// `boundary` is shown every byte once, block by block, and gives an offset in the block at which a record begins.
/// Each split's context is its first line's number, for [`read_context`], followed by `context`.
pub fn splits(
    input: &dyn Input,
    (start, mut line): (u64, u64),
    target_bytes: u64,
    context: &[u8],
    mut boundary: impl FnMut(&[u8]) -> Option<usize>,
) -> Result<Vec<Split>> {
    let size = input.size();
    if size <= target_bytes || size > MOST_CUT_BYTES || !input.is_complete() {
        return Ok(Vec::new());
    }
    let split_from = |start, line: u64| Split { start, end: size, context: [&line.to_le_bytes(), context].concat() };
    let (mut splits, mut open) = (Vec::new(), split_from(start, line));
    let step = SCAN_BYTES.min(target_bytes.max(1) as usize);
    for offset in (start..size).step_by(step) {
        let block = input.read(offset, step)?;
        if let Some(at) = boundary(&block)
            && (open.start + target_bytes..size).contains(&(offset + at as u64))
        {
            let next = split_from(offset + at as u64, line + count_newlines(&block[..at]));
            splits.push(Split { end: next.start, ..std::mem::replace(&mut open, next) });
        }
        line += count_newlines(&block);
    }
    splits.push(open);
    Ok(splits)
}

/// The number of a split's first line, and the codec's own context.
pub fn read_context(split: Option<&Split>) -> (u64, Option<&[u8]>) {
    match split.and_then(|split| split.context.split_first_chunk()) {
        Some((line, context)) => (u64::from_le_bytes(*line), Some(context)),
        None => (1, None),
    }
}

/// The offset of the first of three bytes, or the length. On short fields it beats `memchr3`, which is a call.
#[inline(always)]
pub fn find_any(bytes: &[u8], needles: [u8; 3]) -> usize {
    let mut at = 0;
    while let Some(block) = bytes[at..].first_chunk() {
        if let found @ ..16 = find_in_block(block, needles) {
            return at + found;
        }
        at += 16;
    }
    at + bytes[at..].iter().take_while(|&&byte| byte != needles[0] && byte != needles[1] && byte != needles[2]).count()
}

/// At least 16 if there is none.
#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
#[inline(always)]
fn find_in_block(block: &[u8; 16], needles: [u8; 3]) -> usize {
    use std::arch::wasm32::{u8x16_bitmask, u8x16_eq, u8x16_splat, u64x2, v128_or};
    let halves = block.as_chunks::<8>().0;
    let block = u64x2(u64::from_le_bytes(halves[0]), u64::from_le_bytes(halves[1]));
    let equal = |needle| u8x16_eq(block, u8x16_splat(needle));
    u8x16_bitmask(v128_or(v128_or(equal(needles[0]), equal(needles[1])), equal(needles[2]))).trailing_zeros() as usize
}

#[cfg(not(all(target_arch = "wasm32", target_feature = "simd128")))]
#[inline(always)]
fn find_in_block(block: &[u8; 16], needles: [u8; 3]) -> usize {
    let equal = block.map(|byte| u8::from((byte == needles[0]) | (byte == needles[1]) | (byte == needles[2])) * 0xFF);
    u128::from_le_bytes(equal).trailing_zeros() as usize / 8
}

/// Whether any byte passes `test`. It looks at them all, which lets the compiler do so sixteen at a time.
#[inline(always)]
pub fn any_byte(bytes: &[u8], test: impl Fn(u8) -> bool) -> bool {
    let in_block = |block: &[u8; 16]| block.iter().fold(0, |found, byte| found | u8::from(test(*byte))) != 0;
    match bytes.last_chunk() {
        Some(last) => in_block(last) || bytes.as_chunks().0.iter().any(in_block),
        None => bytes.iter().any(|byte| test(*byte)),
    }
}

/// An option that is one ASCII character.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Mark(pub u8);

impl TryFrom<String> for Mark {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if let [byte] = text.as_bytes() { Ok(Self(*byte)) } else { Err("expected one ASCII character") }
    }
}
