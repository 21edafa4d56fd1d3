//! Values in the binary log, written as the text that a query gives for them.

use std::io::Write;

use jiff::Timestamp;
use ytferry_engine::{Error, Result};

use super::json;
use crate::database::reader::{Reader, malformed, sign_extend};
use crate::database::{Column, Table};

/// The `log_type` of an unsigned number. That of a string is its character set.
pub const UNSIGNED: &str = "unsigned";

const TINY: u8 = 1;
const SHORT: u8 = 2;
const LONG: u8 = 3;
const FLOAT: u8 = 4;
const DOUBLE: u8 = 5;
const LONG_LONG: u8 = 8;
const INT24: u8 = 9;
const DATE: u8 = 10;
const YEAR: u8 = 13;
const VARCHAR: u8 = 15;
const BIT: u8 = 16;
const TIMESTAMP: u8 = 17;
const DATETIME: u8 = 18;
const TIME: u8 = 19;
const VECTOR: u8 = 242;
const JSON: u8 = 245;
const DECIMAL: u8 = 246;
const ENUM: u8 = 247;
const SET: u8 = 248;
const BLOB: u8 = 252;
const STRING: u8 = 254;
const GEOMETRY: u8 = 255;

const NAMES_FIELD: u8 = 4;
const SET_LABELS_FIELD: u8 = 5;
const ENUM_LABELS_FIELD: u8 = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Charset {
    Binary,
    Utf8,
    Latin1,
    /// Only the server converts it faithfully.
    Other,
}

impl Charset {
    pub fn of(column: &Column) -> Self {
        match column.log_type.as_str() {
            "" | "binary" | UNSIGNED => Self::Binary,
            "utf8mb4" | "utf8mb3" | "utf8" | "ascii" => Self::Utf8,
            "latin1" => Self::Latin1,
            _ => Self::Other,
        }
    }

    fn write(self, bytes: &[u8], out: &mut Vec<u8>) -> bool {
        match self {
            Self::Latin1 => out.extend(encoding_rs::WINDOWS_1252.decode_without_bom_handling(bytes).0.bytes()),
            _ => out.extend_from_slice(bytes),
        }
        // Bytes that are not UTF-8 were written before the column was converted to it.
        self != Self::Other && (self != Self::Utf8 || str::from_utf8(bytes).is_ok())
    }
}

/// A column as the log has it at this point.
pub struct LoggedColumn {
    /// The present column of its name.
    pub present: Option<usize>,
    kind: u8,
    /// A length, a width or a precision.
    size: usize,
    scale: usize,
    is_unsigned: bool,
    charset: Charset,
    labels: Vec<Vec<u8>>,
}

/// Reads the rest of a table map. `None` if it lacks the names of the columns, and their number has changed.
pub fn describe_columns(mut body: Reader<'_>, table: &Table) -> Result<Option<Vec<LoggedColumn>>> {
    let (kinds, mut sizes) = (body.packed_string()?, Reader(body.packed_string()?));
    body.take(kinds.len().div_ceil(8))?;
    let mut columns = kinds.iter().map(|&kind| LoggedColumn::new(kind, &mut sizes)).collect::<Result<Vec<_>>>()?;
    let mut has_names = false;
    while !body.0.is_empty() {
        let (field, mut content) = (body.byte()?, Reader(body.packed_string()?));
        has_names |= field == NAMES_FIELD;
        for column in &mut columns {
            match (field, column.kind) {
                (NAMES_FIELD, _) => {
                    let name = content.packed_string()?;
                    column.present = table.columns.iter().position(|present| present.name.as_bytes() == name);
                }
                (SET_LABELS_FIELD, SET) | (ENUM_LABELS_FIELD, ENUM) => {
                    let labels = (0..content.packed()?).map(|_| content.packed_string().map(Vec::from));
                    column.labels = labels.collect::<Result<_>>()?;
                }
                _ => {}
            }
        }
    }
    if !has_names && columns.len() != table.columns.len() {
        return Ok(None);
    }
    for (index, column) in columns.iter_mut().enumerate() {
        column.present = if has_names { column.present } else { Some(index) };
        if let Some(present) = column.present.map(|index| &table.columns[index]) {
            (column.is_unsigned, column.charset) = (present.log_type == UNSIGNED, Charset::of(present));
            if column.labels.is_empty() && matches!(column.kind, ENUM | SET) {
                (column.labels, column.charset) = (declared_labels(&present.source_type), Charset::Utf8);
            }
        }
    }
    Ok(Some(columns))
}

/// The labels in `enum('a','b')`, or none if the catalog may not spell them exactly.
fn declared_labels(source_type: &str) -> Vec<Vec<u8>> {
    let list = source_type.split_once("('").and_then(|(_, rest)| rest.strip_suffix("')"));
    let plain = list.filter(|list| !list.contains(['?', '\\']) && !list.contains("''"));
    plain.into_iter().flat_map(|list| list.split("','")).map(Vec::from).collect()
}

impl LoggedColumn {
    fn new(kind: u8, sizes: &mut Reader<'_>) -> Result<Self> {
        let mut byte = || sizes.byte().map(usize::from);
        let (kind, size, scale) = match kind {
            TINY | YEAR => (kind, 1, 0),
            SHORT => (kind, 2, 0),
            INT24 | DATE => (kind, 3, 0),
            LONG => (kind, 4, 0),
            LONG_LONG => (kind, 8, 0),
            FLOAT | DOUBLE | JSON | BLOB | GEOMETRY | VECTOR => (kind, byte()?, 0),
            TIMESTAMP | DATETIME | TIME => (kind, 0, byte()?.min(6)),
            VARCHAR => (kind, byte()? + 256 * byte()?, 0),
            BIT => (kind, (byte()? + 8 * byte()?).div_ceil(8), 0),
            DECIMAL => (kind, byte()?, byte()?),
            // Two bits of the length hide, inverted, in the byte that holds the real type.
            STRING => {
                let real = byte()?;
                (real as u8 | 0x30, ((real & 0x30) ^ 0x30) << 4 | byte()?, 0)
            }
            _ => return Err(Error::failed(format!("the binary log has a column of the unknown type {kind}"))),
        };
        Ok(Self { present: None, kind, size, scale, is_unsigned: false, charset: Charset::Binary, labels: Vec::new() })
    }

    /// Reads one value. False if only the server can spell it.
    pub fn write_text(&self, body: &mut Reader<'_>, out: &mut Vec<u8>) -> Result<bool> {
        let size = self.size;
        match self.kind {
            VARCHAR | STRING => {
                let length = body.little_endian(if size > 255 { 2 } else { 1 })? as usize;
                let is_known = self.charset.write(body.take(length)?, out);
                if self.kind == STRING && self.charset == Charset::Binary {
                    out.resize(out.len() + size.saturating_sub(length), 0);
                }
                return Ok(is_known);
            }
            BLOB | GEOMETRY | VECTOR | JSON => {
                let length = body.little_endian(size)?;
                let bytes = body.take(length as usize)?;
                return Ok(if self.kind == JSON {
                    json::write(bytes, out).is_some()
                } else {
                    self.charset.write(bytes, out)
                });
            }
            ENUM | SET if self.labels.is_empty() => return body.take(size).map(|_| false),
            ENUM => {
                let label =
                    (body.little_endian(size)? as usize).checked_sub(1).and_then(|index| self.labels.get(index));
                return Ok(self.charset.write(label.map_or(&[], |label| label), out));
            }
            SET => {
                let bits = body.little_endian(size)?;
                let chosen = self.labels.iter().zip(0..64).filter(|(_, bit)| bits >> bit & 1 == 1);
                return Ok(self
                    .charset
                    .write(&chosen.map(|(label, _)| &label[..]).collect::<Vec<_>>().join(&b','), out));
            }
            FLOAT => write!(out, "{:e}", f64::from(f32::from_bits(body.little_endian(4)? as u32)))?,
            DOUBLE => write!(out, "{:e}", f64::from_bits(body.little_endian(8)?))?,
            DECIMAL => write_decimal(body, size, self.scale, out)?,
            BIT => write!(out, "{}", body.big_endian(size)?)?,
            YEAR => {
                write!(out, "{}", Some(body.little_endian(1)?).filter(|&year| year > 0).map_or(0, |year| year + 1900))?
            }
            DATE => {
                let packed = body.little_endian(3)?;
                write!(out, "{:04}-{:02}-{:02}", packed >> 9, packed >> 5 & 15, packed & 31)?;
            }
            TIMESTAMP | DATETIME | TIME => self.write_time(body, out)?,
            _ if self.is_unsigned => write!(out, "{}", body.little_endian(size)?)?,
            _ => write!(out, "{}", sign_extend(body.little_endian(size)?, size))?,
        }
        Ok(true)
    }

    fn write_time(&self, body: &mut Reader<'_>, out: &mut Vec<u8>) -> Result<()> {
        let width = self.scale.div_ceil(2);
        let fraction = match self.kind {
            TIMESTAMP => {
                match body.big_endian(4)? {
                    0 => out.extend_from_slice(b"0000-00-00 00:00:00"),
                    seconds => write!(
                        out,
                        "{}",
                        Timestamp::from_second(seconds as i64).map_err(Error::failed)?.strftime("%F %T")
                    )?,
                }
                body.big_endian(width)?
            }
            DATETIME => {
                let packed = body.big_endian(5)?;
                let months = packed >> 22 & 0x1_FFFF;
                write!(out, "{:04}-{:02}-{:02} ", months / 13, months % 13, packed >> 17 & 31)?;
                write_clock(packed & 0x1_FFFF, out)?;
                body.big_endian(width)?
            }
            _ => {
                let signed = body.big_endian(3 + width)? as i64 - (0x80_0000 << (8 * width));
                out.extend((signed < 0).then_some(b'-'));
                write_clock(signed.unsigned_abs() >> (8 * width), out)?;
                signed.unsigned_abs() & ((1 << (8 * width)) - 1)
            }
        };
        if self.scale > 0 {
            write!(out, ".{:01$}", fraction / if self.scale % 2 == 1 { 10 } else { 1 }, self.scale)?;
        }
        Ok(())
    }
}

fn write_clock(packed: u64, out: &mut Vec<u8>) -> Result<()> {
    Ok(write!(out, "{:02}:{:02}:{:02}", packed >> 12, packed >> 6 & 63, packed & 63)?)
}

/// Groups of nine digits in four bytes, with a shorter one at each end. A negative number has every bit inverted.
pub fn write_decimal(body: &mut Reader<'_>, precision: usize, scale: usize, out: &mut Vec<u8>) -> Result<()> {
    const GROUP_BYTES: [usize; 10] = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];
    let whole = precision.checked_sub(scale).ok_or_else(malformed)?;
    let is_negative = body.0.first().ok_or_else(malformed)? & 0x80 == 0;
    out.extend(is_negative.then_some(b'-'));
    let start = out.len();
    out.push(b'0');
    let groups = [whole % 9].into_iter().chain(std::iter::repeat_n(9, whole / 9 + scale / 9)).chain([scale % 9]);
    for (index, digits) in groups.filter(|&digits| digits > 0).enumerate() {
        let bits = 8 * GROUP_BYTES[digits];
        let sign = if index == 0 { 1 << (bits - 1) } else { 0 };
        let group = body.big_endian(GROUP_BYTES[digits])? ^ sign ^ if is_negative { (1 << bits) - 1 } else { 0 };
        write!(out, "{group:0digits$}")?;
    }
    if scale > 0 {
        out.insert(start + 1 + whole, b'.');
    }
    let zeros = out[start..start + whole].iter().take_while(|&&digit| digit == b'0').count();
    out.drain(start..start + zeros);
    Ok(())
}
