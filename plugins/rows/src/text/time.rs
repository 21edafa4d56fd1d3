//! Dates and times in their common spellings. A time without a zone is UTC.

use chrono::{Datelike, NaiveDate};
use serde::{Deserialize, Serialize};
use ytferry_sdk::{Cell, Fault, Primitive, Result};

use super::{integer_cell, write_integer};

const SECOND: i64 = 1_000_000;
const DAY: i64 = 86_400 * SECOND;
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// Which comes first in `01/02/2024`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DateOrder {
    Dmy,
    Mdy,
}

/// The microseconds in one unit of a date or time type.
pub(super) fn unit(primitive: Primitive) -> Option<i64> {
    match primitive {
        Primitive::Date | Primitive::Date32 => Some(DAY),
        Primitive::Datetime | Primitive::Datetime64 => Some(SECOND),
        Primitive::Timestamp | Primitive::Timestamp64 => Some(1),
        _ => None,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    /// Since 1970.
    pub micros: i64,
    pub has_time: bool,
}

/// A run of digits.
#[derive(Clone, Copy)]
struct Field {
    value: u32,
    width: usize,
}

struct Scanner<'a>(&'a [u8]);

impl<'a> Scanner<'a> {
    fn run(&mut self, accept: impl Fn(&u8) -> bool) -> &'a [u8] {
        let (run, rest) = self.0.split_at(self.0.iter().take_while(|byte| accept(byte)).count());
        self.0 = rest;
        run
    }

    fn field(&mut self, most_digits: usize) -> Option<Field> {
        let digits = self.run(u8::is_ascii_digit);
        let value = || digits.iter().fold(0, |value, digit| value * 10 + u32::from(digit - b'0'));
        (1..=most_digits).contains(&digits.len()).then(|| Field { value: value(), width: digits.len() })
    }

    fn mark(&mut self, marks: &[u8]) -> Option<u8> {
        let (first, rest) = self.0.split_first().filter(|(first, _)| marks.iter().any(|mark| mark == *first))?;
        self.0 = rest;
        Some(*first)
    }

    fn word(&mut self, word: &str) -> bool {
        let rest = self.0.trim_ascii_start();
        let found = rest.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()));
        if found {
            self.0 = &rest[word.len()..];
        }
        found
    }

    fn month_name(&mut self) -> Option<u32> {
        let word = self.run(u8::is_ascii_alphabetic).to_ascii_lowercase();
        let index = MONTHS.iter().position(|month| word.len() >= 3 && month.as_bytes().starts_with(&word))?;
        self.run(|byte| b" .-/,".contains(byte));
        Some(index as u32 + 1)
    }

    /// The year that ends a date.
    fn closing_year(&mut self) -> Option<Result<i32>> {
        match self.field(4)? {
            Field { value, width: 4 } => Some(Ok(value as i32)),
            Field { width: 2, .. } => Some(Err(Fault::data("the year has two digits, so its century is not known"))),
            _ => None,
        }
    }

    /// The year, the month and the day.
    fn date(&mut self, order: Option<DateOrder>) -> Option<Result<(i32, u32, u32)>> {
        if self.0.first()?.is_ascii_alphabetic() {
            let (month, day) = (self.month_name()?, self.field(2)?.value);
            self.run(|byte| b" ,-".contains(byte));
            return Some(self.closing_year()?.map(|year| (year, month, day)));
        }
        let sign = self.mark(b"+-");
        let first = self.field(if sign.is_some() { 6 } else { 4 })?;
        let separator = self.mark(b"-/. ")?;
        if first.width <= 2 && sign.is_none() && self.0.first()?.is_ascii_alphabetic() {
            let month = self.month_name()?;
            return Some(self.closing_year()?.map(|year| (year, month, first.value)));
        }
        let second = self.field(2).filter(|_| separator != b' ')?.value;
        self.mark(&[separator])?;
        if first.width >= 4 {
            let year = if sign == Some(b'-') { -(first.value as i32) } else { first.value as i32 };
            return Some(Ok((year, second, self.field(2)?.value)));
        }
        let (first, year) = ((first.width <= 2 && sign.is_none()).then_some(first.value)?, self.closing_year()?);
        let order = match order {
            Some(order) => Ok(order),
            None if separator == b'.' || first > 12 || first == second => Ok(DateOrder::Dmy),
            None if second > 12 => Ok(DateOrder::Mdy),
            None => Err(Fault::data(
                "either the day or the month may come first; set the format's date_order to dmy or mdy",
            )),
        };
        Some(
            year.and_then(|year| {
                Ok(if order? == DateOrder::Dmy { (year, second, first) } else { (year, first, second) })
            }),
        )
    }

    /// Nanoseconds from midnight, UTC.
    fn time(&mut self) -> Option<i64> {
        let mut hour = self.field(2)?.value;
        self.mark(b":")?;
        let minute = self.field(2)?.value;
        let second = if self.mark(b":").is_some() { self.field(2)?.value } else { 0 };
        let fraction = if self.mark(b".,").is_some() { self.field(9)? } else { Field { value: 0, width: 0 } };
        if let Some(half) = [("am", 0), ("pm", 12)].into_iter().find(|(word, _)| self.word(word)) {
            hour = (1..=12).contains(&hour).then_some(hour % 12 + half.1)?;
        }
        (hour < 24 && minute < 60 && second < 60).then_some(())?;
        let seconds = i64::from(hour * 3600 + minute * 60 + second) - self.zone()?;
        Some(seconds * 1_000_000_000 + i64::from(fraction.value) * 10_i64.pow(9 - fraction.width as u32))
    }

    /// Seconds east of UTC.
    fn zone(&mut self) -> Option<i64> {
        let _ = self.word("z") || self.word("utc") || self.word("gmt");
        self.run(|byte| *byte == b' ');
        let Some(sign) = self.mark(b"+-") else { return Some(0) };
        let (hours, minutes) = match self.field(4)? {
            Field { value, width: 4 } => (value / 100, value % 100),
            Field { value, .. } => (value, if self.mark(b":").is_some() { self.field(2)?.value } else { 0 }),
        };
        (hours < 24 && minutes < 60).then(|| i64::from(hours * 3600 + minutes * 60) * if sign == b'-' { -1 } else { 1 })
    }
}

impl Moment {
    /// `None` if the text does not look like a date, and an error if it does but names no one moment.
    pub fn parse(text: &[u8], order: Option<DateOrder>) -> Option<Result<Self>> {
        if let Some(moment) = Self::parse_iso(text) {
            return Some(Ok(moment));
        }
        let mut scanner = Scanner(text);
        let date = scanner.date(order)?;
        let has_time = !scanner.run(|byte| matches!(byte, b'T' | b't' | b' ' | b',')).is_empty();
        let nanos = if has_time { scanner.time()? } else { 0 };
        scanner.0.is_empty().then(|| Self::new(date?, nanos, has_time))
    }

    /// The fast path: `2024-01-31`, perhaps with `T09:30:00`, six digits of a fraction and `Z`.
    fn parse_iso(text: &[u8]) -> Option<Self> {
        #[inline(always)]
        fn number<const N: usize>(digits: [u8; N]) -> Option<u32> {
            digits.into_iter().try_fold(0, |value, digit| Some(10 * value + char::from(digit).to_digit(10)?))
        }
        let [y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1, ref time @ ..] = *text else { return None };
        let date = NaiveDate::from_ymd_opt(number([y0, y1, y2, y3])? as i32, number([m0, m1])?, number([d0, d1])?)?;
        let midnight = i64::from(date.to_epoch_days()) * DAY;
        let [b'T' | b' ', h0, h1, b':', m0 @ ..b'6', m1, b':', s0 @ ..b'6', s1, ref fraction @ ..] = *time else {
            return time.is_empty().then_some(Self { micros: midnight, has_time: false });
        };
        let seconds = number([h0, h1]).filter(|hour| *hour < 24)? * 3600 + number([m0, m1])? * 60 + number([s0, s1])?;
        let micros = match *fraction {
            [] | [b'Z'] => 0,
            [b'.', a, b, c, d, e, f] | [b'.', a, b, c, d, e, f, b'Z'] => number([a, b, c, d, e, f])?,
            _ => return None,
        };
        Some(Self { micros: midnight + i64::from(seconds) * SECOND + i64::from(micros), has_time: true })
    }

    /// `20240131`, which only a schema can tell from a number.
    pub(super) fn compact(text: &[u8]) -> Option<Result<Self>> {
        let Field { value, .. } = Scanner(text).field(8).filter(|field| field.width == 8 && text.len() == 8)?;
        Some(Self::new((value as i32 / 10_000, value / 100 % 100, value % 100), 0, false))
    }

    fn new((year, month, day): (i32, u32, u32), nanos: i64, has_time: bool) -> Result<Self> {
        let date = NaiveDate::from_ymd_opt(year, month, day).ok_or_else(|| Fault::data("there is no such date"))?;
        if nanos % 1000 != 0 {
            return Err(Fault::data("a timestamp holds nothing finer than microseconds"));
        }
        Ok(Self { micros: i64::from(date.to_epoch_days()) * DAY + nanos / 1000, has_time })
    }

    pub fn to_cell(self, primitive: Primitive) -> Result<Cell<'static>> {
        let unit = unit(primitive).unwrap_or(1);
        if self.micros % unit != 0 {
            let lost = if unit == DAY { "a time of day" } else { "a fraction of a second" };
            return Err(Fault::data(format!("a {} cannot hold {lost}", primitive.name())));
        }
        integer_cell(primitive, (self.micros / unit).into())
    }
}

#[inline(always)]
fn digits<const N: usize>(mut value: u32) -> [u8; N] {
    let mut digits = [0; N];
    for digit in digits.iter_mut().rev() {
        (*digit, value) = (b'0' + (value % 10) as u8, value / 10);
    }
    digits
}

/// ISO 8601, as a cluster's `time_mode=text` has it.
pub(super) fn write(primitive: Primitive, value: i64, out: &mut Vec<u8>) -> Result<()> {
    let unit = unit(primitive).unwrap_or(1);
    let micros = value.saturating_mul(unit);
    let date = NaiveDate::from_epoch_days(micros.div_euclid(DAY) as i32);
    let date = date.ok_or_else(|| Fault::data(format!("it is out of range for {}", primitive.name())))?;
    if date.year() < 0 || date.year() > 9999 {
        out.push(if date.year() < 0 { b'-' } else { b'+' });
    }
    match date.year().unsigned_abs() {
        year @ ..=9999 => out.extend_from_slice(&digits::<4>(year)),
        year => write_integer(year, out),
    }
    let mut field = |mark, value| {
        let [tens, ones] = digits(value);
        out.extend_from_slice(&[mark, tens, ones]);
    };
    field(b'-', date.month());
    field(b'-', date.day());
    if unit < DAY {
        let seconds = (micros.rem_euclid(DAY) / SECOND) as u32;
        field(b'T', seconds / 3600);
        field(b':', seconds / 60 % 60);
        field(b':', seconds % 60);
        if unit < SECOND {
            out.push(b'.');
            out.extend_from_slice(&digits::<6>(micros.rem_euclid(SECOND) as u32));
        }
        out.push(b'Z');
    }
    Ok(())
}
