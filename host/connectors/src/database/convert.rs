//! Values as servers send them, turned into cells exactly or not at all.

use std::str::FromStr;

use ytferry_model::batch::{Cell, Fault, Result, wire};
use ytferry_model::schema::{Physical, Primitive, Type};

use super::Shape;
use super::reader::{Reader, sign_extend};

const MICROS_A_SECOND: i64 = 1_000_000;
const MICROS_A_DAY: i64 = 86_400 * MICROS_A_SECOND;
/// 2000-01-01, from which PostgreSQL counts.
const POSTGRES_EPOCH_DAY: i64 = 10_957;
pub const POSTGRES_EPOCH_MICROS: i64 = POSTGRES_EPOCH_DAY * MICROS_A_DAY;

impl Shape {
    /// Whether [`Shape::read_binary`] takes PostgreSQL's binary form, rather than the text.
    pub(super) fn has_binary_form(&self) -> bool {
        !matches!(self, Self::Text | Self::Json | Self::Money { .. } | Self::Interval | Self::List(_))
    }

    /// The cell borrows from `bytes` or from `scratch`.
    #[inline(always)]
    pub(super) fn read_binary<'a>(&self, bytes: &'a [u8], scratch: &'a mut Vec<u8>) -> Result<Cell<'a>> {
        let integer = || match *bytes {
            [a, b] => Some(i16::from_be_bytes([a, b]).into()),
            [a, b, c, d] => Some(i32::from_be_bytes([a, b, c, d]).into()),
            _ => bytes.try_into().ok().map(i64::from_be_bytes),
        };
        let cell = match *self {
            Self::Integer(_) | Self::Time => integer().map(Cell::Int64),
            Self::Float => integer().map(|bits| Cell::Double(f32::from_bits(bits as u32).into())),
            Self::Double => integer().map(|bits| Cell::Double(f64::from_bits(bits as u64))),
            Self::Boolean => Some(Cell::Boolean(bytes != [0])),
            Self::HexBytes => Some(Cell::String(bytes)),
            Self::Date => integer().and_then(|days| within(Primitive::Date32, days + POSTGRES_EPOCH_DAY)),
            Self::Timestamp => {
                integer().and_then(|micros| within(Primitive::Timestamp64, micros.checked_add(POSTGRES_EPOCH_MICROS)?))
            }
            Self::Decimal { precision, scale } => binary_numeric(bytes, scale).map(|n| decimal(n, precision, scratch)),
            _ => return self.read_text(bytes, scratch),
        };
        cell.ok_or_else(|| self.unfaithful())
    }

    #[inline]
    pub(super) fn read_text<'a>(&self, text: &'a [u8], scratch: &'a mut Vec<u8>) -> Result<Cell<'a>> {
        let cell = match *self {
            Self::Text | Self::Json => (text.is_ascii() || str::from_utf8(text).is_ok()).then_some(Cell::String(text)),
            Self::Bytes => Some(Cell::String(text)),
            Self::Integer(primitive) if primitive.physical() == Physical::Uint64 => {
                number(text).filter(|value| *value <= primitive.unsigned_max()).map(Cell::Uint64)
            }
            Self::Integer(primitive) => number(text).and_then(|value| within(primitive, value)),
            Self::Float => number::<f32>(text).map(|value| Cell::Double(value.into())),
            Self::Double => number(text).map(Cell::Double),
            Self::Boolean => Some(Cell::Boolean(text == b"t")),
            Self::HexBytes => text.strip_prefix(b"\\x").and_then(|digits| {
                scratch.resize(digits.len() / 2, 0);
                hex::decode_to_slice(digits, scratch).ok().map(|()| Cell::String(scratch))
            }),
            Self::Decimal { precision, scale } => text_numeric(text, scale).map(|n| decimal(n, precision, scratch)),
            Self::Money { .. } => money(text).map(|cents| decimal(Some(cents), Self::MONEY_PRECISION, scratch)),
            Self::Date => moment(text).and_then(|(days, _)| within(Primitive::Date32, days)),
            Self::Timestamp => moment(text).and_then(|(days, micros)| {
                within(Primitive::Timestamp64, days.checked_mul(MICROS_A_DAY)?.checked_add(micros)?)
            }),
            Self::Time => str::from_utf8(text).ok().and_then(clock).map(Cell::Int64),
            Self::Interval => interval(text).map(|parts| {
                scratch.clear();
                scratch.push(b'[');
                parts.into_iter().for_each(|part| push_item(scratch, Cell::Int64(part)));
                scratch.push(b']');
                Cell::Yson(scratch)
            }),
            Self::List(ref item) => list(item, text, scratch).map(|()| Cell::Yson(scratch)),
        };
        cell.ok_or_else(|| self.unfaithful().with_value(Cell::String(text)))
    }

    #[cold]
    fn unfaithful(&self) -> Fault {
        let reason = match self {
            Self::Text | Self::Json => return Fault::data("it is not valid UTF-8"),
            Self::Date | Self::Timestamp => "an infinite, zero or out-of-range date has no faithful form",
            Self::Interval => "an infinite interval has no faithful form",
            Self::List(_) => "a list holds only an array of one dimension that starts at 1, with faithful items",
            _ => "it does not fit the column's type",
        };
        Fault::data(format!("{reason}; `text_columns` in `source` takes a column as text"))
    }
}

#[inline]
fn number<T: FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}

#[inline]
fn within(primitive: Primitive, value: i64) -> Option<Cell<'static>> {
    primitive.signed_range().contains(&value).then_some(Cell::Int64(value))
}

/// A decimal's scaled integer, or `None` for NaN.
type Numeric = Option<i128>;

#[inline]
fn decimal(value: Numeric, precision: u8, scratch: &mut Vec<u8>) -> Cell<'_> {
    let width = Type::decimal_width(precision);
    let nan = i128::MAX >> (128 - 8 * width);
    scratch.clear();
    scratch.extend_from_slice(&value.unwrap_or(nan).to_be_bytes()[16 - width..]);
    scratch[0] ^= 0x80;
    Cell::String(scratch)
}

/// PostgreSQL's form: a count, the first digit's weight, a sign, a scale, then digits in base 10,000.
#[inline]
fn binary_numeric(bytes: &[u8], scale: u8) -> Option<Numeric> {
    let mut reader = Reader(bytes);
    let mut word = || reader.big_endian(2).ok();
    let (count, weight, sign, _) = (word()?, sign_extend(word()?, 2), word()?, word()?);
    let mut value = 0i128;
    for _ in 0..count {
        value = value.checked_mul(10_000)?.checked_add(word()?.into())?;
    }
    // Zero and NaN have no digits, and at the largest scale their power of ten would overflow.
    let shift = if count == 0 { 0 } else { 4 * (weight + 1 - count as i64) + i64::from(scale) };
    let power = 10i128.checked_pow(shift.unsigned_abs() as u32)?;
    let value =
        if shift >= 0 { value.checked_mul(power)? } else { Some(value / power).filter(|q| q * power == value)? };
    match sign {
        0 => Some(Some(value)),
        0x4000 => Some(Some(-value)),
        0xC000 => Some(None),
        _ => None,
    }
}

fn text_numeric(text: &[u8], scale: u8) -> Option<Numeric> {
    if text == b"NaN" { Some(None) } else { scaled(str::from_utf8(text).ok()?, scale).map(Some) }
}

/// A number such as `-12.5`, times ten to the `scale`, if that is whole.
fn scaled(text: &str, scale: u8) -> Option<i128> {
    let magnitude = text.trim_start_matches(['-', '+']);
    let (whole, fraction) = magnitude.split_once('.').unwrap_or((magnitude, ""));
    let padding = std::iter::repeat_n('0', usize::from(scale).checked_sub(fraction.len())?);
    let value = from_digits(whole.chars().chain(fraction.chars()).chain(padding))?;
    Some(if text.starts_with('-') { -value } else { value })
}

fn from_digits(mut digits: impl Iterator<Item = char>) -> Option<i128> {
    digits.try_fold(0i128, |value, digit| value.checked_mul(10)?.checked_add(digit.to_digit(10)?.into()))
}

/// Whatever the locale, the text has every digit of the scaled integer.
fn money(text: &[u8]) -> Option<i128> {
    let value = from_digits(text.iter().filter(|byte| byte.is_ascii_digit()).map(|&digit| digit.into()))?;
    Some(if text.contains(&b'-') || text.contains(&b'(') { -value } else { value })
}

/// `[-]H:MM:SS[.F]` in microseconds.
fn clock(text: &str) -> Option<i64> {
    let (hours, rest) = text.trim_start_matches(['-', '+']).split_once(':')?;
    let (minutes, seconds) = rest.split_once(':')?;
    let minutes = i128::from(hours.parse::<i64>().ok()?) * 60 + i128::from(minutes.parse::<u8>().ok()?);
    let micros = (minutes * 60 * i128::from(MICROS_A_SECOND)).checked_add(scaled(seconds, 6)?)?;
    if text.starts_with('-') { -micros } else { micros }.try_into().ok()
}

/// `Y-MM-DD[ HH:MM:SS[.F][+00]][ BC]` as days since 1970 and microseconds. Every session is in UTC.
fn moment(text: &[u8]) -> Option<(i64, i64)> {
    let text = str::from_utf8(text).ok()?;
    let (text, is_before_christ) = text.strip_suffix(" BC").map_or((text, false), |text| (text, true));
    let (date, micros) = match text.split_once(' ') {
        Some((date, time)) => (date, clock(time.strip_suffix("+00").unwrap_or(time))?),
        None => (text, 0),
    };
    let mut parts = date.split('-');
    let year = i64::from(parts.next()?.parse::<u32>().ok()?);
    let year = if is_before_christ { 1 - year } else { year };
    // The calendar repeats every 400 years, which brings any year within the library's range.
    let date =
        jiff::civil::Date::new(year.rem_euclid(400) as i16, parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
    let days = date.ok()?.duration_since(jiff::civil::date(1970, 1, 1)).as_secs() / 86_400;
    Some((days + year.div_euclid(400) * 146_097, micros))
}

/// As in `1 year 2 mons -3 days +04:05:06.5`.
fn interval(text: &[u8]) -> Option<[i64; 3]> {
    let [mut months, mut days, mut micros] = [0; 3];
    let mut words = str::from_utf8(text).ok()?.split(' ');
    while let Some(word) = words.next() {
        let Ok(amount) = word.parse::<i32>().map(i64::from) else {
            micros = clock(word)?;
            continue;
        };
        match words.next()?.trim_end_matches('s') {
            "year" => months += 12 * amount,
            "mon" => months += amount,
            "day" => days += amount,
            _ => return None,
        }
    }
    Some([months, days, micros])
}

fn push_item(list: &mut Vec<u8>, cell: Cell<'_>) {
    wire::write_cell(list, cell);
    list.push(b';');
}

/// As in `{1,NULL,"a \"b\""}`.
fn list(item: &Shape, text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    thread_local!(static BUFFERS: std::cell::RefCell<[Vec<u8>; 2]> = Default::default());
    let mut rest = text.strip_prefix(b"{")?.strip_suffix(b"}").filter(|items| !items.starts_with(b"{"))?;
    out.clear();
    out.push(b'[');
    BUFFERS.with_borrow_mut(|[unquoted, scratch]| {
        while let Some(&first) = rest.first() {
            let cell = if first == b'"' {
                unquoted.clear();
                let mut bytes = rest[1..].iter();
                while let Some(&byte) = bytes.next().filter(|&&byte| byte != b'"') {
                    unquoted.push(if byte == b'\\' { *bytes.next()? } else { byte });
                }
                rest = bytes.as_slice();
                item.read_text(unquoted, scratch).ok()?
            } else {
                match rest.split_off(..rest.iter().position(|&byte| byte == b',').unwrap_or(rest.len()))? {
                    b"NULL" => Cell::Null,
                    bare => item.read_text(bare, scratch).ok()?,
                }
            };
            push_item(out, cell);
            rest = rest.strip_prefix(b",").unwrap_or(rest);
        }
        out.push(b']');
        Some(())
    })
}
