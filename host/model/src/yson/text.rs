//! The text spelling of scalars, as YTsaurus reads and writes it.

use std::io::Write;

use super::Scalar;
use crate::batch::wire::append_slice;

pub(super) fn write_scalar(out: &mut Vec<u8>, scalar: &Scalar<'_>) {
    match scalar {
        Scalar::Entity => out.push(b'#'),
        Scalar::Bool(value) => append_slice(out, if *value { b"%true" } else { b"%false" }),
        Scalar::Int64(value) => append_slice(out, itoa::Buffer::new().format(*value).as_bytes()),
        Scalar::Uint64(value) => {
            append_slice(out, itoa::Buffer::new().format(*value).as_bytes());
            out.push(b'u');
        }
        Scalar::Double(value) => write_double(out, *value),
        Scalar::String(value) => write_quoted(out, value),
    }
}

fn write_double(out: &mut Vec<u8>, value: f64) {
    // Writing to a vector cannot fail.
    let _ = if value.is_nan() {
        write!(out, "%nan")
    } else if value.is_infinite() {
        write!(out, "%{value}")
    } else if value == 0.0 || (1e-10..1e21).contains(&value.abs()) {
        write!(out, "{value}{}", if value.fract() == 0.0 { "." } else { "" })
    } else if value.abs() >= 1.0 {
        write!(out, "{}", format!("{value:e}").replace('e', "e+"))
    } else {
        write!(out, "{value:e}")
    };
}

pub(super) fn write_quoted(out: &mut Vec<u8>, value: &[u8]) {
    const HEX: &[u8; 16] = b"0123456789ABCDEF";
    out.push(b'"');
    let plain = value.iter().take_while(|byte| matches!(byte, b' ' | b'!' | b'#'..=b'[' | b']'..=b'~')).count();
    append_slice(out, &value[..plain]);
    for (index, &byte) in value.iter().enumerate().skip(plain) {
        // A short numeric escape is used only where the next byte cannot be read as part of it.
        let next = || value.get(index + 1).copied().unwrap_or(b' ');
        match byte {
            b'"' | b'\\' => append_slice(out, &[b'\\', byte]),
            0x20..=0x7e => out.push(byte),
            b'\n' => append_slice(out, b"\\n"),
            b'\r' => append_slice(out, b"\\r"),
            b'\t' => append_slice(out, b"\\t"),
            0..=7 if !matches!(next(), b'0'..=b'7') => append_slice(out, &[b'\\', b'0' + byte]),
            _ if !next().is_ascii_hexdigit() => {
                append_slice(out, &[b'\\', b'x', HEX[usize::from(byte >> 4)], HEX[usize::from(byte & 15)]]);
            }
            _ => append_slice(out, &[b'\\', b'0' + (byte >> 6), b'0' + (byte >> 3 & 7), b'0' + (byte & 7)]),
        }
    }
    out.push(b'"');
}

/// Undoes the escapes of a quoted string. As in YTsaurus, a malformed escape is not an error.
pub(super) fn unescape(mut rest: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(rest.len());
    while let Some(backslash) = memchr::memchr(b'\\', rest) {
        out.extend_from_slice(&rest[..backslash]);
        rest = &rest[backslash + 1..];
        rest = &rest[unescape_one(rest, &mut out)..];
    }
    out.extend_from_slice(rest);
    out
}

/// Decodes the escape that follows a backslash, and gives its length.
fn unescape_one(escape: &[u8], out: &mut Vec<u8>) -> usize {
    let Some((&letter, after)) = escape.split_first() else { return 0 };
    let (byte, length) = match letter {
        b'a' => (7, 1),
        b'b' => (8, 1),
        b'f' => (12, 1),
        b'n' => (b'\n', 1),
        b'r' => (b'\r', 1),
        b't' => (b'\t', 1),
        b'v' => (11, 1),
        b'x' => match leading_digits(after, 16, 2) {
            (_, 0) => (letter, 1),
            (value, digits) => (value as u8, 1 + digits),
        },
        b'0'..=b'7' => {
            let (value, digits) = leading_digits(escape, 8, if letter <= b'3' { 3 } else { 2 });
            (value as u8, digits)
        }
        b'u' | b'U' => match code_point(escape) {
            Some((code, length)) => {
                push_code_point(out, code);
                return length;
            }
            None => (letter, 1),
        },
        _ => (letter, 1),
    };
    out.push(byte);
    length
}

fn leading_digits(input: &[u8], radix: u32, most: usize) -> (u32, usize) {
    let digits = input.iter().take(most).map_while(|&byte| char::from(byte).to_digit(radix));
    digits.fold((0, 0), |(value, count), digit| (value * radix + digit, count + 1))
}

fn code_point(escape: &[u8]) -> Option<(u32, usize)> {
    let wanted = if escape[0] == b'u' { 4 } else { 8 };
    let (code, digits) = leading_digits(&escape[1..], 16, wanted);
    if digits < wanted {
        return None;
    }
    if let (0xd800..0xdc00, Some(next)) = (code, escape[1 + wanted..].strip_prefix(b"\\u"))
        && let (low @ 0xdc00..0xe000, 4) = leading_digits(next, 16, 4)
    {
        return Some((0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00), wanted + 7));
    }
    Some((code, wanted + 1))
}

fn push_code_point(out: &mut Vec<u8>, code: u32) {
    let continuation = |shift: u32| 0x80 | (code >> shift & 0x3f) as u8;
    match char::from_u32(code) {
        Some(character) => out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
        // Lone surrogates and numbers past Unicode are encoded all the same.
        None if code < 0x10000 => out.extend_from_slice(&[0xe0 | (code >> 12) as u8, continuation(6), continuation(0)]),
        None => out.extend_from_slice(&[0xf0 | (code >> 18) as u8, continuation(12), continuation(6), continuation(0)]),
    }
}
