//! Decimals of up to 76 digits, between text and YTsaurus's binary form: big-endian, with the top bit flipped.

use ytferry_sdk::{Fault, Primitive, Result, Type};

use super::number::{DecimalMark, Numeral, read_special};

/// A 256-bit integer, low limb first.
type Limbs = [u64; 4];

fn negate(limbs: &mut Limbs) {
    let mut carry = true;
    for limb in limbs {
        (*limb, carry) = (!*limb).overflowing_add(carry.into());
    }
}

/// The last byte of NaN, infinity and minus infinity; the others are all the same.
const NAN: (u8, u8) = (0xFF, 0xFF);
const INFINITY: (u8, u8) = (0xFF, 0xFE);
const MINUS_INFINITY: (u8, u8) = (0x00, 0x02);

pub(super) fn read(text: &[u8], mark: Option<DecimalMark>, precision: u8, scale: u8, out: &mut Vec<u8>) -> Result<()> {
    let width = Type::decimal_width(precision);
    if let Some(special) = read_special(text) {
        let (fill, last) = match special {
            f64::INFINITY => INFINITY,
            f64::NEG_INFINITY => MINUS_INFINITY,
            _ => NAN,
        };
        out.extend(std::iter::repeat_n(fill, width - 1).chain([last]));
        return Ok(());
    }
    let numeral = Numeral::read(text, mark, &Primitive::Double)?;
    let shift = numeral.power() + i64::from(scale);
    let digits = &numeral.digits[numeral.digits.iter().take_while(|digit| **digit == b'0').count()..];
    let (kept, cut) = digits.split_at(digits.len().saturating_sub((-shift).max(0) as usize));
    if cut.iter().any(|digit| *digit != b'0') {
        return Err(Fault::data(format!("it has more than {scale} digits after the point")));
    }
    let zeros = if kept.is_empty() { 0 } else { shift.max(0) as usize };
    if kept.len() + zeros > precision.into() {
        return Err(Fault::data(format!("it has more than {} digits before the point", precision - scale)));
    }
    let mut limbs = Limbs::default();
    for digit in kept.iter().copied().chain(std::iter::repeat_n(b'0', zeros)) {
        let mut carry = u128::from(digit - b'0');
        for limb in &mut limbs[..width.div_ceil(8)] {
            carry += u128::from(*limb) * 10;
            (*limb, carry) = (carry as u64, carry >> 64);
        }
    }
    if numeral.negative {
        negate(&mut limbs);
    }
    let start = out.len();
    out.extend(limbs.iter().rev().flat_map(|limb| limb.to_be_bytes()).skip(32 - width));
    out[start] ^= 0x80;
    Ok(())
}

pub(super) fn write(binary: &[u8], scale: u8, out: &mut Vec<u8>) {
    let Some((last, leading)) = binary.split_last().filter(|_| binary.len() <= 32) else { return };
    for ((fill, end), name) in [(NAN, "nan"), (INFINITY, "inf"), (MINUS_INFINITY, "-inf")] {
        if *last == end && leading.iter().all(|byte| *byte == fill) {
            return out.extend_from_slice(name.as_bytes());
        }
    }
    let negative = binary[0] < 0x80;
    let mut bytes = [if negative { 0xFF } else { 0 }; 32];
    bytes[32 - binary.len()..].copy_from_slice(binary);
    bytes[32 - binary.len()] ^= 0x80;
    let mut limbs: Limbs = std::array::from_fn(|limb| u64::from_be_bytes(bytes.as_chunks().0[3 - limb]));
    if negative {
        negate(&mut limbs);
        out.push(b'-');
    }
    let start = out.len();
    let mut written = 0;
    while limbs != Limbs::default() || written <= scale {
        if written == scale && scale > 0 {
            out.push(b'.');
        }
        let mut remainder = 0;
        for limb in limbs.iter_mut().rev().skip_while(|limb| **limb == 0) {
            // By halves, since WebAssembly has no 128-bit division.
            let high = remainder << 32 | *limb >> 32;
            let low = (high % 10) << 32 | *limb & 0xFFFF_FFFF;
            (*limb, remainder) = (((high / 10) << 32) | (low / 10), low % 10);
        }
        out.push(b'0' + remainder as u8);
        written += 1;
    }
    out[start..].reverse();
}
