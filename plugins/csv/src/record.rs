//! Cuts text into records and fields.

use csv_core::{ReadFieldResult, Reader, ReaderBuilder};
use serde::{Deserialize, Serialize};
use ytferry_rows::lines::{count_newlines, find_any};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Dialect {
    pub delimiter: u8,
    pub quoting: bool,
    /// Fields are set off by spaces, as in `a, b`.
    pub is_padded: bool,
    /// Every field is quoted, so `""` is all that there is for null.
    pub quotes_all: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Bare,
    Quoted,
    /// In the reader's own buffer.
    Unescaped,
}

#[derive(Clone, Copy)]
struct Span {
    start: usize,
    end: usize,
    place: Place,
}

#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    pub text: &'a [u8],
    pub is_quoted: bool,
}

pub(crate) enum Record {
    Whole { length: usize, lines: u64 },
    Unfinished,
    Broken(&'static str),
}

pub(crate) struct RecordReader {
    dialect: Dialect,
    core: Reader,
    spans: Vec<Span>,
    unescaped: Vec<u8>,
}

impl RecordReader {
    pub(crate) fn new(dialect: Dialect) -> Self {
        let core = ReaderBuilder::new().delimiter(dialect.delimiter).build();
        Self { dialect, core, spans: Vec::new(), unescaped: Vec::new() }
    }

    pub(crate) fn len(&self) -> usize {
        self.spans.len()
    }

    /// The fields of the record that was last read from `input`.
    #[inline(always)]
    pub(crate) fn fields<'a>(&'a self, input: &'a [u8]) -> impl Iterator<Item = Field<'a>> + Clone {
        self.spans.iter().map(move |span| Field {
            text: &if span.place == Place::Unescaped { &self.unescaped } else { input }[span.start..span.end],
            is_quoted: span.place != Place::Bare,
        })
    }

    /// Reads the record at the start of `input`. A field that needs no unquoting is only located, which in
    /// WebAssembly is several times faster than passing it through csv-core.
    #[inline]
    pub(crate) fn read(&mut self, input: &[u8], has_ended: bool) -> Record {
        let Dialect { delimiter, quoting, is_padded, .. } = self.dialect;
        let (ends, mut at, mut lines) = ([delimiter, b'\n', b'\r'], 0, 1);
        self.spans.clear();
        self.unescaped.clear();
        loop {
            if is_padded {
                at += input[at..].iter().take_while(|byte| **byte == b' ').count();
            }
            if quoting && input.get(at) == Some(&b'"') {
                let Some(end) = self.read_quoted(input, at) else {
                    let unclosed = "a quote is never closed; if it is an ordinary character, set quoting=%false";
                    return if has_ended { Record::Broken(unclosed) } else { Record::Unfinished };
                };
                lines += count_newlines(&input[at..end]);
                at = end + input[end..].iter().take_while(|byte| **byte == b' ' && delimiter != b' ').count();
            } else {
                let end = at + find_any(&input[at..], ends);
                let kept = if is_padded { at + input[at..end].trim_ascii_end().len() } else { end };
                self.spans.push(Span { start: at, end: kept, place: Place::Bare });
                at = end;
            }
            match input[at..] {
                [byte, ..] if byte == delimiter => at += 1,
                [] | [b'\r'] if !has_ended => return Record::Unfinished,
                [] => return Record::Whole { length: at, lines },
                [b'\r', b'\n', ..] => return Record::Whole { length: at + 2, lines },
                [b'\r' | b'\n', ..] => return Record::Whole { length: at + 1, lines },
                _ => {
                    return Record::Broken(
                        "text follows a closing quote; double a quote inside quotes, or set quoting=%false",
                    );
                }
            }
        }
    }

    /// Gives the position after the closing quote.
    fn read_quoted(&mut self, input: &[u8], open: usize) -> Option<usize> {
        let next_quote = |from: usize| Some(from + find_any(&input[from..], [b'"'; 3])).filter(|at| *at < input.len());
        let first = next_quote(open + 1)?;
        let mut close = first;
        while input.get(close + 1) == Some(&b'"') {
            close = next_quote(close + 2)?;
        }
        if close == first {
            self.spans.push(Span { start: open + 1, end: close, place: Place::Quoted });
        } else {
            let start = self.unescaped.len();
            self.unescaped.resize(start + close - open, 0);
            self.core.reset();
            let (result, _, written) = self.core.read_field(&input[open..=close], &mut self.unescaped[start..]);
            debug_assert_eq!(result, ReadFieldResult::InputEmpty);
            self.spans.push(Span { start, end: start + written, place: Place::Unescaped });
        }
        Some(close + 1)
    }
}

/// Follows the quotes of a stream as [`RecordReader`] does, to tell a newline that ends a record from one in a field.
pub(crate) struct QuoteTracker {
    dialect: Dialect,
    is_inside: bool,
    /// A quote here would open a field, or be the second of a pair.
    may_open: bool,
}

impl QuoteTracker {
    pub(crate) fn new(dialect: Dialect) -> Self {
        Self { dialect, is_inside: false, may_open: true }
    }

    pub(crate) fn first_record_start(&mut self, block: &[u8]) -> Option<usize> {
        let (mut found, mut at) = (None, 0);
        for quote in memchr::memchr_iter(b'"', block).filter(|_| self.dialect.quoting).chain([block.len()]) {
            let between = &block[at..quote];
            if !self.is_inside {
                found = found.or_else(|| memchr::memchr(b'\n', between).map(|newline| at + newline + 1));
                if let Some(last) = between.iter().rfind(|byte| !self.dialect.is_padded || **byte != b' ') {
                    self.may_open = [self.dialect.delimiter, b'\n', b'\r'].contains(last);
                }
            }
            if quote < block.len() {
                self.is_inside = !self.is_inside && self.may_open;
            }
            at = quote + 1;
        }
        found
    }
}
