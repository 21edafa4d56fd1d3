//! MySQL's binary JSON, written as the server writes it.

use std::io::Write;

use super::values::write_decimal;
use crate::database::reader::{Reader, sign_extend};

const MAX_DEPTH: usize = 100;
const OPAQUE_DECIMAL: u8 = 246;

/// `None` for the rare documents whose exact text only the server knows.
pub fn write(document: &[u8], out: &mut Vec<u8>) -> Option<()> {
    let (kind, data) = document.split_first()?;
    write_value(*kind, data, 0, out)
}

fn write_value(kind: u8, data: &[u8], depth: usize, out: &mut Vec<u8>) -> Option<()> {
    let mut data = Reader(data);
    match kind {
        0..=3 if depth < MAX_DEPTH => write_container(kind < 2, if kind & 1 == 1 { 4 } else { 2 }, data.0, depth, out),
        4 => out.write_all(["null", "true", "false"].get(usize::from(data.byte().ok()?))?.as_bytes()).ok(),
        5..=10 => {
            let width = 2 << ((kind - 5) / 2);
            let bits = data.little_endian(width).ok()?;
            if kind % 2 == 1 { write!(out, "{}", sign_extend(bits, width)) } else { write!(out, "{bits}") }.ok()
        }
        11 => {
            let number = f64::from_bits(data.little_endian(8).ok()?);
            // Outside this span the server has rules of its own for when to use an exponent.
            (number == 0.0 || (1e-4..1e15).contains(&number.abs())).then(|| write!(out, "{number:?}").ok())?
        }
        12 => write_string(counted(data)?, out),
        15 if data.byte().ok()? == OPAQUE_DECIMAL => {
            let ([precision, scale], digits) = counted(data)?.split_first_chunk()?;
            write_decimal(&mut Reader(digits), (*precision).into(), (*scale).into(), out).ok()
        }
        _ => None,
    }
}

fn counted(data: Reader<'_>) -> Option<&[u8]> {
    let (length, start) = ytferry_model::batch::wire::read_varint(data.0, 0)?;
    data.0[start..].get(..length as usize)
}

/// A count and a size, an entry for each key, an entry for each value, and then what the entries point at.
fn write_container(is_object: bool, width: usize, data: &[u8], depth: usize, out: &mut Vec<u8>) -> Option<()> {
    let mut values = Reader(data);
    let (count, _size) = (values.little_endian(width).ok()? as usize, values.take(width).ok()?);
    let mut keys = Reader(values.take(if is_object { count * (width + 2) } else { 0 }).ok()?);
    out.push(if is_object { b'{' } else { b'[' });
    for index in 0..count {
        out.extend_from_slice(if index > 0 { b", " } else { b"" });
        if is_object {
            let (offset, length) = (keys.little_endian(width).ok()? as usize, keys.little_endian(2).ok()? as usize);
            write_string(data.get(offset..offset + length)?, out)?;
            out.extend_from_slice(b": ");
        }
        let (kind, entry) = (values.byte().ok()?, values.take(width).ok()?);
        let is_inline = matches!((kind, width), (4..=6, _) | (7 | 8, 4));
        let value = if is_inline { entry } else { data.get(Reader(entry).little_endian(width).ok()? as usize..)? };
        write_value(kind, value, depth + 1, out)?;
    }
    out.push(if is_object { b'}' } else { b']' });
    Some(())
}

fn write_string(text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    serde_json::to_writer(out, str::from_utf8(text).ok()?).ok()
}
