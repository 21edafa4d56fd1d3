//! Numbers, with a decimal point or a decimal comma, and perhaps with their thousands set apart.

use serde::{Deserialize, Serialize};
use ytferry_sdk::wire::append_slice;
use ytferry_sdk::{Fault, Primitive, Result};

use super::expected;

/// Every whole number up to this is exactly a double.
const EXACT_DOUBLES: f64 = (1_u64 << 53) as f64;
const GROUP_SPACES: [&str; 5] = [" ", "\u{a0}", "\u{202f}", "'", "\u{2019}"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DecimalMark {
    #[serde(rename = ".")]
    Point,
    #[serde(rename = ",")]
    Comma,
}

/// A number's digits, whatever their spelling.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Numeral {
    pub negative: bool,
    /// ASCII digits: those of the whole part, then those of the fraction.
    pub digits: Vec<u8>,
    pub fraction_digits: Option<usize>,
    pub exponent: Option<i32>,
}

impl Numeral {
    /// `None` if `text` is not a number when `mark` is the decimal mark.
    pub fn parse(text: &[u8], mark: DecimalMark) -> Option<Self> {
        let (mark, group) = if mark == DecimalMark::Point { (b'.', ",") } else { (b',', ".") };
        let unsigned = text.strip_prefix(b"-").or_else(|| text.strip_prefix("\u{2212}".as_bytes()));
        let mut rest = unsigned.or_else(|| text.strip_prefix(b"+")).unwrap_or(text);
        let mut numeral = Self { negative: unsigned.is_some(), ..Self::default() };
        let mut take_digits = |rest: &mut &[u8]| {
            let count = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
            numeral.digits.extend_from_slice(&rest[..count]);
            *rest = &rest[count..];
            count
        };
        let starts_with_zero = rest.starts_with(b"0");
        if (1..=3).contains(&take_digits(&mut rest))
            && !starts_with_zero
            && let Some(separator) = GROUP_SPACES.into_iter().chain([group]).find(|it| rest.starts_with(it.as_bytes()))
        {
            while let Some(after) = rest.strip_prefix(separator.as_bytes()) {
                rest = after;
                (take_digits(&mut rest) == 3).then_some(())?;
            }
        }
        if let Some(after) = rest.strip_prefix(&[mark]) {
            rest = after;
            numeral.fraction_digits = Some(take_digits(&mut rest));
        }
        match rest {
            [] => {}
            [b'e' | b'E', exponent @ ..] => numeral.exponent = Some(lexical_core::parse::<i16>(exponent).ok()?.into()),
            _ => return None,
        }
        (!numeral.digits.is_empty()).then_some(numeral)
    }

    /// As `parse`. Without a `mark`, the text must mean the same under both, or be a number under only one.
    pub(super) fn read(text: &[u8], mark: Option<DecimalMark>, wanted: &Primitive) -> Result<Self> {
        let (point, comma) = (Self::parse(text, DecimalMark::Point), Self::parse(text, DecimalMark::Comma));
        match (mark, point, comma) {
            (_, None, None) => Err(expected(format_args!("a number ({})", wanted.name()))),
            (None, Some(point), Some(comma)) if point != comma => Err(Fault::data(
                "the mark may set apart either thousands or a fraction; \
                 set the format's decimal_separator to \".\" or \",\"",
            )),
            (None | Some(DecimalMark::Point), Some(numeral), _)
            | (None | Some(DecimalMark::Comma), _, Some(numeral)) => Ok(numeral),
            _ => Err(Fault::data("its decimal mark is not that of the column; see the format's decimal_separator")),
        }
    }

    /// The power of ten by which `digits`, read as a whole number, is multiplied.
    pub(super) fn power(&self) -> i64 {
        i64::from(self.exponent.unwrap_or(0)) - self.fraction_digits.unwrap_or(0) as i64
    }

    /// Takes `5.0`, as data frames write it, but not `1.2E+17`, which is how a spreadsheet loses digits.
    pub fn to_integer(&self) -> Result<i128> {
        let (whole, fraction) = self.digits.split_at(self.digits.len() - self.fraction_digits.unwrap_or(0));
        if self.exponent.is_some() || fraction.iter().any(|digit| *digit != b'0') {
            return Err(expected("a whole number"));
        }
        let append = |value: i128, digit: &u8| value.saturating_mul(10).saturating_add(i128::from(digit - b'0'));
        Ok(whole.iter().fold(0, append) * if self.negative { -1 } else { 1 })
    }

    /// How many digits lie between the first and the last that are not zero.
    pub fn significant_digits(&self) -> usize {
        let is_set = |digit: &u8| *digit != b'0';
        self.digits.iter().rposition(is_set).zip(self.digits.iter().position(is_set)).map_or(0, |(z, a)| z - a + 1)
    }

    /// The nearest double or float. A whole number has to be held exactly, for it may be an id.
    pub fn to_double(&self, is_float: bool) -> Result<f64> {
        let mut plain = self.digits.clone();
        plain.push(b'e');
        write_integer(self.power(), &mut plain);
        let parsed =
            if is_float { lexical_core::parse::<f32>(&plain).map(f64::from) } else { lexical_core::parse(&plain) };
        let name = if is_float { "float" } else { "double" };
        let in_range = |value: &f64| value.is_finite() && (*value != 0.0 || self.significant_digits() == 0);
        let value =
            parsed.ok().filter(in_range).ok_or_else(|| Fault::data(format!("it is out of range for {name}")))?;
        let is_whole = self.fraction_digits.is_none() && self.exponent.is_none();
        if is_whole && self.significant_digits() > 15 && self.to_integer()?.abs() != value as i128 {
            return Err(Fault::data(format!("a {name} cannot hold this whole number exactly")));
        }
        Ok(if self.negative { -value } else { value })
    }
}

/// Whether a parsed double can have come from nothing that `to_double` refuses.
#[inline]
pub fn is_ordinary(value: f64) -> bool {
    value != 0.0 && value.abs() < EXACT_DOUBLES
}

/// Whether the digits have a leading zero or plus, as codes and phone numbers do.
#[inline]
pub fn is_code(text: &[u8]) -> bool {
    matches!(text, [b'0' | b'+', rest @ ..] if !rest.is_empty() && rest.iter().all(u8::is_ascii_digit))
}

/// `nan`, `inf` and `-inf` in their usual spellings.
pub fn read_special(text: &[u8]) -> Option<f64> {
    let word = text.strip_prefix(b"%").unwrap_or(text);
    word.last().is_some_and(u8::is_ascii_alphabetic).then(|| str::from_utf8(word).ok()?.parse().ok())?
}

pub(super) fn read_double(text: &[u8], mark: Option<DecimalMark>, is_float: bool) -> Result<f64> {
    let wanted = if is_float { Primitive::Float } else { Primitive::Double };
    read_special(text).map_or_else(|| Numeral::read(text, mark, &wanted)?.to_double(is_float), Ok)
}

#[inline]
pub fn write_integer(value: impl itoa::Integer, out: &mut Vec<u8>) {
    append_slice(out, itoa::Buffer::new().format(value).as_bytes());
}

/// The shortest digits that read back as the same value, always with a point or an exponent.
#[inline]
pub fn write_double(value: f64, is_float: bool, out: &mut Vec<u8>) {
    let mut buffer = zmij::Buffer::new();
    let text = match value {
        _ if value.is_nan() => "nan",
        _ if is_float => buffer.format(value as f32),
        _ => buffer.format(value),
    };
    append_slice(out, text.as_bytes());
}
