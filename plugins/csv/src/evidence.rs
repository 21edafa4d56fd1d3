//! What a sample of a column's values says about its type and its author's habits.

use ytferry_rows::text::{DateOrder, DecimalMark, Habits, Moment, Numeral, is_code, read_plain_double, read_special};
use ytferry_sdk::Primitive;

use crate::Options;
use crate::record::{Dialect, Record, RecordReader};

/// A double has at most this many digits that matter.
const DOUBLE_DIGITS: usize = 17;

/// With more words than this, a column is plainly one of text.
const MOST_STRAY_WORDS: usize = 5;

/// Which of two readings the values have shown.
#[derive(Clone, Copy, Default)]
struct Votes([bool; 2]);

impl Votes {
    fn see(&mut self, first_fits: bool, second_fits: bool) {
        self.0 = [self.0[0] | (first_fits && !second_fits), self.0[1] | (second_fits && !first_fits)];
    }

    fn winner<T: Copy>(self, readings: [T; 2]) -> Option<T> {
        (self.0[0] != self.0[1]).then_some(readings[usize::from(self.0[1])])
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Evidence {
    text: bool,
    boolean: bool,
    number: bool,
    special: bool,
    moment: bool,
    /// Under a decimal point, and under a decimal comma: whether some number has a fraction.
    fraction: [bool; 2],
    negative: bool,
    past_doubles: bool,
    past_int64: bool,
    has_time: bool,
    is_wide: bool,
    has_codes: bool,
    /// How many values look like numbers or dates, and how many like words.
    typed: usize,
    words: usize,
    /// How many lines lie before the first word.
    first_word: u64,
    marks: Votes,
    orders: Votes,
    habits: Habits,
}

impl Evidence {
    pub(crate) fn of(text: &[u8]) -> Self {
        let mut evidence = Self::default();
        evidence.see(text);
        evidence
    }

    fn see(&mut self, text: &[u8]) {
        self.has_codes |= is_code(text);
        if self.words > MOST_STRAY_WORDS || text.is_empty() {
            return;
        }
        self.typed += 1;
        if self.see_plain(text) {
            return;
        }
        let numerals = [DecimalMark::Point, DecimalMark::Comma].map(|mark| Numeral::parse(text, mark));
        if let Some(numeral) = numerals.iter().flatten().next() {
            self.marks.see(numerals[0].is_some(), numerals[1].is_some());
            for (fraction, numeral) in self.fraction.iter_mut().zip(&numerals) {
                *fraction |= numeral.as_ref().is_some_and(|it| it.fraction_digits.is_some() || it.exponent.is_some());
            }
            return self.see_number(numeral);
        }
        match [DateOrder::Dmy, DateOrder::Mdy].map(|order| Moment::parse(text, Some(order)).and_then(Result::ok)) {
            [day_first @ Some(moment), month_first] | [day_first @ None, month_first @ Some(moment)] => {
                self.orders.see(day_first.is_some(), month_first.is_some());
                self.moment = true;
                self.has_time |= moment.has_time;
                self.is_wide |= moment.to_cell(Primitive::Timestamp).is_err();
            }
            _ if read_special(text).is_some() => self.special = true,
            _ => (self.text, self.typed, self.words) = (true, self.typed - 1, self.words + 1),
        }
    }

    /// Booleans, and the short numbers that have only one reading, which are most cells of most files.
    fn see_plain(&mut self, text: &[u8]) -> bool {
        if text.eq_ignore_ascii_case(b"true") || text.eq_ignore_ascii_case(b"false") {
            self.boolean = true;
            return true;
        }
        let is_plain = text.len() <= 15 && read_plain_double(text).is_some_and(|(_, length)| length == text.len());
        match text.iter().rev().position(|byte| !byte.is_ascii_digit() && *byte != b'-') {
            _ if !is_plain || text.iter().any(u8::is_ascii_alphabetic) => return false,
            None => {}
            // The point may set thousands apart.
            Some(3) => return false,
            Some(_) => {
                self.marks.see(true, false);
                self.fraction[0] = true;
            }
        }
        self.number = true;
        self.negative |= text.starts_with(b"-");
        true
    }

    fn see_number(&mut self, numeral: &Numeral) {
        self.number = true;
        self.negative |= numeral.negative;
        let whole_digits = numeral.digits.len() - numeral.fraction_digits.unwrap_or(0);
        let is_whole = numeral.fraction_digits.is_none() && numeral.exponent.is_none();
        // Codes and phone numbers, which would lose their zeros or their sign.
        self.text |= whole_digits > 1 && numeral.digits[0] == b'0' || self.has_codes;
        if is_whole {
            let value = numeral.to_integer().unwrap_or(i128::MAX);
            self.past_doubles |= value.abs() > 1 << 53;
            self.past_int64 |= i64::try_from(value).is_err();
            self.text |= !(i128::from(i64::MIN)..=i128::from(u64::MAX)).contains(&value);
        } else {
            self.text |= numeral.significant_digits() > DOUBLE_DIGITS || numeral.to_double(false).is_err();
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        !(self.text || self.boolean || self.number || self.special || self.moment)
    }

    /// If a few words, such as a total or a unit, make text of numbers or dates: how many lines lie before the first.
    pub(crate) fn stray_word(&self) -> Option<u64> {
        ((1..=MOST_STRAY_WORDS).contains(&self.words) && self.typed > self.words).then_some(self.first_word)
    }

    pub(crate) fn has_one_word(&self) -> bool {
        self.words == 1
    }

    pub(crate) fn has_typed_values(&self) -> bool {
        self.typed > 0
    }

    pub(crate) fn habits(&self) -> Habits {
        self.habits
    }

    pub(crate) fn primitive(&self) -> Primitive {
        let has_fraction = match self.habits.decimal_mark {
            Some(DecimalMark::Point) => self.fraction[0],
            Some(DecimalMark::Comma) => self.fraction[1],
            None => self.fraction[0] || self.fraction[1],
        };
        match (self.boolean, self.number || self.special, self.moment) {
            _ if self.text => Primitive::Utf8,
            (true, false, false) => Primitive::Bool,
            (false, true, false) if !self.number || self.marks.0 == [true; 2] => Primitive::Utf8,
            (false, true, false) => match (has_fraction || self.special, self.past_int64) {
                (true, _) if !self.past_doubles => Primitive::Double,
                (false, false) => Primitive::Int64,
                (false, true) if !self.negative => Primitive::Uint64,
                _ => Primitive::Utf8,
            },
            (false, false, true) => match (self.has_time, self.is_wide) {
                (false, false) => Primitive::Date,
                (false, true) => Primitive::Date32,
                (true, false) => Primitive::Timestamp,
                (true, true) => Primitive::Timestamp64,
            },
            _ => Primitive::Utf8,
        }
    }
}

/// Looks at the first `most_rows` records of `data`.
pub(crate) fn gather(
    options: &Options,
    dialect: Dialect,
    mut data: &[u8],
    is_whole: bool,
    width: usize,
    most_rows: usize,
) -> Vec<Evidence> {
    let (mut columns, mut reader) = (vec![Evidence::default(); width], RecordReader::new(dialect));
    let mut lines_before = 0;
    for _ in 0..most_rows {
        let Record::Whole { length: length @ 1.., lines } = reader.read(data, is_whole) else { break };
        // A short record, such as a footer, is an error later; it should not turn a column into text first.
        if reader.len() >= width {
            let fields = columns.iter_mut().zip(reader.fields(data)).filter(|(_, field)| !options.is_null(field.text));
            for (column, field) in fields {
                if column.words == 0 {
                    column.first_word = lines_before;
                }
                column.see(field.text.trim_ascii());
            }
        }
        (data, lines_before) = (&data[length..], lines_before + lines);
    }
    let typed = || columns.iter().filter(|column| !column.text);
    let anywhere = |votes: fn(&Evidence) -> Votes| Votes([0, 1].map(|at| typed().any(|column| votes(column).0[at])));
    let (marks, orders) = (anywhere(|column| column.marks), anywhere(|column| column.orders));
    for column in &mut columns {
        let both_marks = [DecimalMark::Point, DecimalMark::Comma];
        // With no sign of a decimal comma, `1.234` is what it is everywhere; `1,234` needs a sign of either.
        let has_only_points = column.fraction[0] && !column.fraction[1] && !marks.0[1];
        let usual_mark = match marks.winner(both_marks) {
            _ if has_only_points || column.fraction == [false; 2] && !marks.0[1] && dialect.delimiter == b',' => {
                Some(DecimalMark::Point)
            }
            Some(DecimalMark::Comma) if column.fraction[0] && dialect.delimiter == b',' => None,
            mark => mark,
        };
        let both_orders = [DateOrder::Dmy, DateOrder::Mdy];
        column.habits = Habits {
            decimal_mark: options.decimal_separator.or(column.marks.winner(both_marks)).or(usual_mark),
            date_order: options.date_order.or(column.orders.winner(both_orders)).or(orders.winner(both_orders)),
            // Inference would have made this column text, so if it is one of numbers, somebody has said so.
            leading_zeros: options.leading_zeros.unwrap_or(column.has_codes),
        };
    }
    columns
}
