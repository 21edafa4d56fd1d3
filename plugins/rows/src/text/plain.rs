//! Numbers as programs write them, read eight digits at a time.
//!
//! Each reader takes the number at the start of its input and gives its length. It declines a plus, a leading zero and
//! all else that is unusual. It is quickest if the input goes on past the number.

const POWERS_OF_TEN: [u64; 20] = {
    let (mut powers, mut index) = ([1; 20], 1);
    while index < powers.len() {
        powers[index] = 10 * powers[index - 1];
        index += 1;
    }
    powers
};

/// The value and the number of the digits, up to eight, that start `bytes`.
#[inline(always)]
fn word_of_digits(bytes: &[u8]) -> (u64, usize) {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    let padded = || std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0));
    let digits = u64::from_le_bytes(bytes.first_chunk().copied().unwrap_or_else(padded)) ^ (ONES * u64::from(b'0'));
    let count = ((digits.wrapping_add(ONES * (0x80 - 10)) | digits) & (ONES << 7)).trailing_zeros() / 8;
    let digits = digits.checked_shl(64 - 8 * count).unwrap_or(0);
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00FF_00FF_00FF_00FF;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_FFFF_0000_FFFF;
    (fours.wrapping_mul(10_000 << 32 | 1) >> 32, count as usize)
}

/// A run of one to nineteen digits.
#[inline(always)]
fn digits(bytes: &[u8]) -> Option<(u64, usize)> {
    let (mut value, mut length) = word_of_digits(bytes);
    for whole_words in [8, 16] {
        if length < whole_words {
            break;
        }
        let (more, count) = word_of_digits(&bytes[length..]);
        (value, length) = (value.wrapping_mul(POWERS_OF_TEN[count]).wrapping_add(more), length + count);
    }
    (1..20).contains(&length).then_some((value, length))
}

/// Whether there is a minus, the digits' value, and where they end.
#[inline(always)]
fn whole_part(bytes: &[u8]) -> Option<(bool, u64, usize)> {
    let sign = usize::from(*bytes.first()? == b'-');
    let (value, length) = digits(&bytes[sign..])?;
    (length == 1 || bytes[sign] != b'0').then_some((sign == 1, value, sign + length))
}

#[inline(always)]
pub fn read_plain_integer(bytes: &[u8]) -> Option<(i64, usize)> {
    let (is_negative, magnitude, length) = whole_part(bytes)?;
    let magnitude = i64::try_from(magnitude).ok().filter(|magnitude| *magnitude != 0 || !is_negative)?;
    Some((if is_negative { -magnitude } else { magnitude }, length))
}

#[inline(always)]
pub fn read_plain_double(bytes: &[u8]) -> Option<(f64, usize)> {
    let (is_negative, whole, point) = whole_part(bytes)?;
    let (fraction, places) = if bytes.get(point) == Some(&b'.') { digits(&bytes[point + 1..])? } else { (0, 0) };
    let length = point + places + usize::from(places > 0);
    if point + places > 15 || matches!(bytes.get(length), Some(b'e' | b'E')) {
        return lexical_core::parse_partial(bytes)
            .ok()
            .filter(|(value, end)| super::is_ordinary(*value) && *end >= length);
    }
    // Both numbers are exact as doubles, so their quotient is correctly rounded.
    let scale = POWERS_OF_TEN[places];
    let magnitude = (whole * scale + fraction).cast_signed() as f64 / scale.cast_signed() as f64;
    Some((if is_negative { -magnitude } else { magnitude }, length))
}
