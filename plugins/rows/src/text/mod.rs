//! Values as text.
//!
//! A [`Form`] is a column's type as a text format sees it. Reading is lenient about how people spell a value, and
//! strict about what it means: where a spelling has two meanings, [`Habits`] has to say which.

mod decimal;
mod number;
mod plain;
mod time;
mod uuid;

use serde::{Deserialize, Serialize};
use ytferry_sdk::schema::cell::{Respeller, Spelling, check_decimal, check_string};
use ytferry_sdk::wire::append_slice;
use ytferry_sdk::yson::{self, Parser, Writer};
use ytferry_sdk::{Cell, Fault, Primitive, Result, Type, check_cell};

pub use number::{DecimalMark, Numeral, is_code, is_ordinary, read_special, write_double, write_integer};
pub use plain::{read_plain_double, read_plain_integer};
pub use time::{DateOrder, Moment};
pub use uuid::UuidMode;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Binary,
    Text,
}

/// YTsaurus's `time_mode`, `decimal_mode` and `uuid_mode`.
#[derive(Clone, Copy, Debug)]
pub struct Modes {
    pub time: Mode,
    pub decimal: Mode,
    pub uuid: UuidMode,
}

impl Modes {
    /// What other tools expect.
    pub const TEXT: Self = Self { time: Mode::Text, decimal: Mode::Text, uuid: UuidMode::Text };
    /// What a cluster writes.
    pub const BINARY: Self = Self { time: Mode::Binary, decimal: Mode::Binary, uuid: UuidMode::Binary };

    pub fn with(self, time: Option<Mode>, decimal: Option<Mode>, uuid: Option<UuidMode>) -> Self {
        Self {
            time: time.unwrap_or(self.time),
            decimal: decimal.unwrap_or(self.decimal),
            uuid: uuid.unwrap_or(self.uuid),
        }
    }
}

/// How a column's author writes what has two readings. `None` makes such a value an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Habits {
    pub decimal_mark: Option<DecimalMark>,
    pub date_order: Option<DateOrder>,
    /// `007` and `+7` are numbers, and not codes that a number would garble.
    pub leading_zeros: bool,
}

impl Default for Habits {
    fn default() -> Self {
        Self { decimal_mark: Some(DecimalMark::Point), date_order: None, leading_zeros: true }
    }
}

#[derive(Clone, Debug)]
pub enum Form {
    Signed {
        primitive: Primitive,
        min: i64,
        max: i64,
    },
    Unsigned {
        primitive: Primitive,
        max: u64,
    },
    Float,
    Double,
    Boolean,
    /// A type whose bytes are written as they are.
    Bytes(Primitive),
    BinaryDecimal {
        precision: u8,
    },
    Decimal {
        precision: u8,
        scale: u8,
    },
    Uuid(UuidMode),
    Time(Primitive),
    /// A composite or `yson`, spelled as text YSON.
    Node(Type),
}

impl Form {
    pub fn new(ty: &Type, modes: Modes) -> Self {
        use ytferry_sdk::schema::Physical;
        match *ty.non_null() {
            Type::Decimal { precision, .. } if modes.decimal == Mode::Binary => Self::BinaryDecimal { precision },
            Type::Decimal { precision, scale } => Self::Decimal { precision, scale },
            Type::Primitive(Primitive::Uuid) if modes.uuid != UuidMode::Binary => Self::Uuid(modes.uuid),
            Type::Primitive(Primitive::Float) => Self::Float,
            Type::Primitive(primitive) if modes.time == Mode::Text && time::unit(primitive).is_some() => {
                Self::Time(primitive)
            }
            Type::Primitive(primitive) => match primitive.physical() {
                Physical::Int64 => {
                    let (min, max) = primitive.signed_range().into_inner();
                    Self::Signed { primitive, min, max }
                }
                Physical::Uint64 => Self::Unsigned { primitive, max: primitive.unsigned_max() },
                Physical::Double => Self::Double,
                Physical::Boolean => Self::Boolean,
                Physical::String => Self::Bytes(primitive),
                Physical::Any | Physical::Null => Self::Node(ty.clone()),
            },
            _ => Self::Node(ty.clone()),
        }
    }

    /// Whether the empty text is a value, and spaces are part of one.
    #[inline]
    pub fn is_bytes(&self) -> bool {
        matches!(self, Self::Bytes(_) | Self::BinaryDecimal { .. })
    }

    /// Reads a value that is not null. The cell borrows from `text` or from `scratch`.
    #[inline(always)]
    pub fn read<'a>(&self, text: &'a [u8], habits: Habits, scratch: &'a mut Vec<u8>) -> Result<Cell<'a>> {
        let is_plain = habits.decimal_mark == Some(DecimalMark::Point);
        let quick = match *self {
            Self::Bytes(Primitive::String) => Some(Cell::String(text)),
            _ if matches!(text, [b'0', _, ..] | [b'+', ..]) && is_code(text) => None,
            Self::Signed { min, max, .. } => {
                lexical_core::parse(text).ok().filter(|value| (min..=max).contains(value)).map(Cell::Int64)
            }
            Self::Unsigned { max, .. } => {
                lexical_core::parse(text).ok().filter(|value| *value <= max).map(Cell::Uint64)
            }
            Self::Double if is_plain => {
                lexical_core::parse::<f64>(text).ok().filter(|value| number::is_ordinary(*value)).map(Cell::Double)
            }
            Self::Boolean if text == b"true" || text == b"false" => Some(Cell::Boolean(text.len() == 4)),
            _ => None,
        };
        match quick {
            Some(cell) => Ok(cell),
            None => self.read_fully(text, habits, scratch).map_err(|fault| fault.with_value(Cell::String(text))),
        }
    }

    fn read_fully<'a>(&self, text: &'a [u8], habits: Habits, scratch: &'a mut Vec<u8>) -> Result<Cell<'a>> {
        let trimmed = text.trim_ascii();
        scratch.clear();
        match self {
            Self::Signed { .. } | Self::Unsigned { .. } | Self::Double if !habits.leading_zeros && is_code(trimmed) => {
                Err(Fault::data(
                    "as a number it would lose its leading zero or plus; \
                     give a schema in which it is text, or set the format's leading_zeros to %true",
                ))
            }
            Self::Bytes(primitive) => check_string(*primitive, text).map(|()| Cell::String(text)).map_err(Fault::data),
            Self::BinaryDecimal { precision } => {
                check_decimal(*precision, text).map(|()| Cell::String(text)).map_err(Fault::data)
            }
            Self::Signed { primitive, .. } | Self::Unsigned { primitive, .. } => {
                match (Moment::parse(trimmed, habits.date_order), time::unit(*primitive)) {
                    (Some(moment), Some(_)) => moment?.to_cell(*primitive),
                    _ => {
                        integer_cell(*primitive, Numeral::read(trimmed, habits.decimal_mark, primitive)?.to_integer()?)
                    }
                }
            }
            Self::Float | Self::Double => {
                number::read_double(trimmed, habits.decimal_mark, matches!(self, Self::Float)).map(Cell::Double)
            }
            Self::Boolean => read_boolean(trimmed).map(Cell::Boolean).ok_or_else(|| expected("true or false")),
            Self::Decimal { precision, scale } => {
                decimal::read(trimmed, habits.decimal_mark, *precision, *scale, scratch)?;
                Ok(Cell::String(scratch))
            }
            Self::Uuid(mode) => {
                scratch.extend(uuid::read(trimmed, *mode).ok_or_else(|| expected("a uuid of 32 hex digits"))?);
                Ok(Cell::String(scratch))
            }
            Self::Time(primitive) => {
                match Moment::parse(trimmed, habits.date_order).or_else(|| Moment::compact(trimmed)) {
                    Some(moment) => moment?.to_cell(*primitive),
                    None => Err(expected(
                        "a date such as 2024-01-31 or 2024-01-31T09:30:00Z; time_mode=binary reads numbers",
                    )),
                }
            }
            Self::Node(ty) => {
                let respeller = Respeller { from: None, to: Spelling::POSITIONAL, convert_numbers: true };
                respeller
                    .value(ty, text, scratch)
                    .map_err(|error| Fault::data(format!("not {ty} as YSON: {error}")))?;
                let cell = if scratch == b"#" { Cell::Null } else { Cell::Yson(scratch) };
                check_cell(ty, cell).map(|()| cell)
            }
        }
    }

    /// Appends a value that is not null, without quotes or escapes.
    #[inline(always)]
    pub fn write(&self, cell: Cell<'_>, out: &mut Vec<u8>) -> Result<()> {
        match (self, cell) {
            (Self::Node(ty), cell) => return write_node(ty, cell, out),
            (Self::Time(primitive), Cell::Int64(value)) => return time::write(*primitive, value, out),
            (Self::Time(primitive), Cell::Uint64(value)) => return time::write(*primitive, value as i64, out),
            (Self::Decimal { scale, .. }, Cell::String(bytes)) => decimal::write(bytes, *scale, out),
            (Self::Uuid(mode), Cell::String(bytes)) => uuid::write(bytes, *mode, out),
            (_, Cell::Int64(value)) => write_integer(value, out),
            (_, Cell::Uint64(value)) => write_integer(value, out),
            (_, Cell::Double(value)) => write_double(value, matches!(self, Self::Float), out),
            (_, Cell::Boolean(true)) => out.extend_from_slice(b"true"),
            (_, Cell::Boolean(false)) => out.extend_from_slice(b"false"),
            (_, Cell::String(bytes)) => append_slice(out, bytes),
            (_, Cell::Null | Cell::Yson(_)) => return Err(Fault::data("this format cannot hold a list or a map")),
        }
        Ok(())
    }
}

fn expected(what: impl std::fmt::Display) -> Fault {
    Fault::data(format!("expected {what}"))
}

/// The cell of an integer or time type that holds `value`.
pub fn integer_cell(primitive: Primitive, value: i128) -> Result<Cell<'static>> {
    let cell = if primitive.physical() == ytferry_sdk::schema::Physical::Int64 {
        i64::try_from(value).ok().filter(|value| primitive.signed_range().contains(value)).map(Cell::Int64)
    } else {
        u64::try_from(value).ok().filter(|value| *value <= primitive.unsigned_max()).map(Cell::Uint64)
    };
    cell.ok_or_else(|| {
        let wider = match primitive {
            Primitive::Date => ", which spans 1970 to 2105; date32 is wider",
            Primitive::Datetime => ", which spans 1970 to 2105; datetime64 is wider",
            Primitive::Timestamp => ", which spans 1970 to 2105; timestamp64 is wider",
            _ => "",
        };
        Fault::data(format!("it is out of range for {}{wider}", primitive.name()))
    })
}

fn read_boolean(text: &[u8]) -> Option<bool> {
    match str::from_utf8(text).ok()?.to_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "1" | "%true" | "истина" => Some(true),
        "false" | "f" | "no" | "n" | "0" | "%false" | "ложь" => Some(false),
        _ => None,
    }
}

fn write_node(ty: &Type, cell: Cell<'_>, out: &mut Vec<u8>) -> Result<()> {
    let (mut positional, mut named) = (Vec::new(), Vec::new());
    ytferry_sdk::wire::write_cell(&mut positional, cell);
    let respeller = Respeller { from: Some(Spelling::POSITIONAL), to: Spelling::NAMED, convert_numbers: false };
    respeller.value(ty, &positional, &mut named).map_err(Fault::data)?;
    let mut parser = Parser::new(&named, yson::Kind::Node);
    let mut writer = Writer::new(out, yson::Format::Text, yson::Kind::Node);
    let first = parser.event().map_err(Fault::data)?;
    parser.walk_value(first, |event| writer.event(event)).map_err(Fault::data)
}
