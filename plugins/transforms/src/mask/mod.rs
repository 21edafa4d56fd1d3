//! `mask`: replaces values with their HMAC-SHA256, in lower-case hex.

mod hmac;
mod lanes;

use std::borrow::Cow;

use ytferry_sdk::{
    Cell, Column, Description, Plan, Primitive, Result, Setup, Strings, Transform, Transformed, Transformer, Type,
    Values,
};

const DIGEST_DIGITS: usize = 64;

pub struct Mask;

impl Transform for Mask {
    fn describe(&self) -> Description {
        Description::new("mask", "Replaces values with their HMAC-SHA256 under the secret `key`; nulls stay null")
            .option("columns", "the columns to mask")
    }

    fn open(&self, setup: &Setup) -> Result<(Plan, Box<dyn Transformer>)> {
        let columns: Vec<String> = crate::columns::named(setup)?;
        let key = hmac::Key::new(setup.secret("key")?);
        let writes = columns.iter().map(|name| Ok((name.clone(), masked_type(setup.column_type(name)?))));
        let plan = Plan { writes: writes.collect::<Result<_>>()?, reads: columns, ..Plan::default() };
        let apply = move |_, columns: Vec<Column>| {
            let columns = columns.into_iter().map(|column| mask(&key, column)).collect();
            Ok(Transformed { columns, ..Transformed::default() })
        };
        Ok((plan, Box::new(apply)))
    }
}

fn masked_type(ty: Type) -> Type {
    match ty.non_null() {
        Type::Primitive(Primitive::String | Primitive::Utf8) => ty,
        _ if ty.is_nullable() => Type::optional(Primitive::Utf8),
        _ => Primitive::Utf8.into(),
    }
}

/// A number is signed as its text, so that the id 42 masks alike whether it is stored as a number or as a string.
#[inline]
fn message(cell: Cell<'_>) -> Cow<'_, [u8]> {
    match cell.unwrapped() {
        Cell::String(bytes) | Cell::Yson(bytes) => bytes.into(),
        Cell::Int64(value) => itoa::Buffer::new().format(value).as_bytes().to_vec().into(),
        Cell::Uint64(value) => itoa::Buffer::new().format(value).as_bytes().to_vec().into(),
        Cell::Double(value) => value.to_string().into_bytes().into(),
        Cell::Boolean(value) => value.to_string().into_bytes().into(),
        Cell::Null => Cow::default(),
    }
}

fn mask(key: &hmac::Key, column: Column) -> Column {
    let mut masked = Strings::default();
    let mut rows = Vec::with_capacity(column.len());
    for row in 0..column.len() {
        if !column.is_null(row) {
            rows.push(row);
        }
        masked.offsets.push((rows.len() * DIGEST_DIGITS) as u32);
    }
    masked.data = vec![0; rows.len() * DIGEST_DIGITS];
    for (rows, out) in rows.chunks(4).zip(masked.data.as_chunks_mut::<DIGEST_DIGITS>().0.chunks_mut(4)) {
        let [a, b, c, d] = [0, 1, 2, 3].map(|lane| message(rows.get(lane).map_or(Cell::Null, |&row| column.get(row))));
        for (digest, out) in key.sign([&a, &b, &c, &d]).iter().zip(out) {
            write_hex(digest, out);
        }
    }
    Column { validity: column.validity, values: Values::String(masked) }
}

/// Eight digits at a time: digit by digit would cost as much as the hash.
#[inline]
fn write_hex(digest: &[u8; 32], out: &mut [u8; DIGEST_DIGITS]) {
    const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
    for (bytes, digits) in digest.as_chunks::<4>().0.iter().zip(out.as_chunks_mut::<8>().0) {
        let spread = u64::from(u32::from_le_bytes(*bytes));
        let spread = (spread | spread << 16) & 0x0000_FFFF_0000_FFFF;
        let spread = (spread | spread << 8) & 0x00FF_00FF_00FF_00FF;
        let nibbles = (spread >> 4 | spread << 8) & (0x0F * EACH_BYTE);
        let letters = ((nibbles + 6 * EACH_BYTE) >> 4) & EACH_BYTE;
        *digits = (nibbles + u64::from(b'0') * EACH_BYTE + letters * u64::from(b'a' - b'9' - 1)).to_le_bytes();
    }
}
