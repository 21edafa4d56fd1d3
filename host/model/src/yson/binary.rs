//! The binary spelling of scalars.

pub const STRING: u8 = 1;
pub const INT64: u8 = 2;
pub const DOUBLE: u8 = 3;
pub const FALSE: u8 = 4;
pub const TRUE: u8 = 5;
pub const UINT64: u8 = 6;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum VarintError {
    Truncated,
    Overflow,
}

/// Reads a varint from the start of `input`, and gives its value and its length.
#[inline]
pub fn read_varint(input: &[u8]) -> Result<(u64, usize), VarintError> {
    let mut value = 0;
    for (index, &byte) in input.iter().enumerate() {
        if index == 9 && byte > 1 {
            return Err(VarintError::Overflow);
        }
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Ok((value, index + 1));
        }
    }
    Err(VarintError::Truncated)
}

#[inline]
pub fn write_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline]
pub const fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

#[inline]
pub const fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

#[inline]
pub fn write_string(out: &mut Vec<u8>, value: &[u8]) {
    out.push(STRING);
    write_varint(out, zigzag(value.len() as i64));
    out.extend_from_slice(value);
}

#[inline]
pub fn write_int64(out: &mut Vec<u8>, value: i64) {
    out.push(INT64);
    write_varint(out, zigzag(value));
}

#[inline]
pub fn write_uint64(out: &mut Vec<u8>, value: u64) {
    out.push(UINT64);
    write_varint(out, value);
}

#[inline]
pub fn write_double(out: &mut Vec<u8>, value: f64) {
    out.push(DOUBLE);
    out.extend_from_slice(&value.to_le_bytes());
}

#[inline]
pub fn write_bool(out: &mut Vec<u8>, value: bool) {
    out.push(if value { TRUE } else { FALSE });
}

#[inline]
pub fn write_scalar(out: &mut Vec<u8>, scalar: &super::Scalar<'_>) {
    use super::Scalar;
    match scalar {
        Scalar::Entity => out.push(b'#'),
        Scalar::Bool(value) => write_bool(out, *value),
        Scalar::Int64(value) => write_int64(out, *value),
        Scalar::Uint64(value) => write_uint64(out, *value),
        Scalar::Double(value) => write_double(out, *value),
        Scalar::String(value) => write_string(out, value),
    }
}
