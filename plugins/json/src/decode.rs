//! Finds the rows of a stream, and steps over those that cannot be read.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use ytferry_rows::lines::{check_utf8, count_newlines, utf8_length};
use ytferry_rows::{Pending, Rows};
use ytferry_sdk::{Cell, Decoded, Decoder, Fault, Result, Schema};

use crate::Options;
use crate::plain_rows::{Cursor, Slot};
use crate::shape::Shape;
use crate::untyped::Untyped;
use crate::value::{Composite, Context, Scalar};

/// What may come next between rows.
#[derive(Clone, Copy, PartialEq)]
enum Expect {
    Start,
    Line,
    FirstItem,
    Item,
    Comma,
    Nothing,
}

struct RowReader {
    context: Context,
    shapes: Vec<Shape>,
    slots: Vec<Slot>,
    rows: Rows,
    scratch: Vec<u8>,
    /// The column that is being read.
    column: Option<usize>,
}

impl<'de> Visitor<'de> for &mut RowReader {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let RowReader { context, shapes, rows, scratch: out, column, .. } = self;
        while let Some(key) = map.next_key()? {
            let name = context.key(key).map_err(|fault| context.refuse(fault))?;
            *column = rows.find(&name);
            let shape = column.map_or(&Shape::Any, |index| &shapes[index]);
            if let (Shape::Scalar(form), Some(index)) = (shape, *column) {
                map.next_value_seed(Scalar { form, context, take: |cell: Cell<'_>| rows.push(index, cell) })?;
            } else {
                out.clear();
                match shape {
                    Shape::Any => map.next_value_seed(Untyped { context, out })?,
                    _ => map.next_value_seed(Nullable(Composite { shape, is_nullable: true, context, out }))?,
                }
                match *column {
                    Some(_) if out.starts_with(b"<") => Err(Fault::data("a cell cannot have attributes")),
                    Some(index) => rows.push(index, Cell::Yson(out)),
                    None => rows.push_other(&name, Cell::Yson(out)),
                }
                .map_err(|fault| context.refuse(fault))?;
            }
            *column = None;
        }
        Ok(())
    }
}

struct Nullable<'a>(Composite<'a>);

impl<'de> DeserializeSeed<'de> for Nullable<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self.0)
    }
}

enum Outcome {
    /// So many bytes were a row.
    Row(usize),
    /// The same, on the fast path, which takes no line break.
    PlainRow(usize),
    Reject(usize, Fault),
    Unfinished,
}

impl RowReader {
    /// Gives the row's length.
    #[inline]
    fn attempt(&mut self, input: &[u8]) -> serde_json::Result<usize> {
        let mut deserializer = serde_json::Deserializer::from_slice(input);
        deserializer.deserialize_map(&mut *self)?;
        let length = deserializer.into_iter::<IgnoredAny>().byte_offset();
        self.rows.end_row(length).map(|()| length).map_err(|fault| self.context.refuse(fault))
    }

    #[inline]
    fn read(&mut self, input: &[u8], has_ended: bool, is_line: bool) -> Result<Outcome> {
        if !self.context.options.encode_utf8 {
            let mut cursor = Cursor { context: &self.context, rest: input };
            let length = cursor
                .row(&self.slots, &self.shapes, &mut self.rows, &mut self.scratch)
                .map(|()| input.len() - cursor.rest.len());
            if let Some(length) = length.filter(|length| self.rows.end_row(*length).is_ok()) {
                return Ok(Outcome::PlainRow(length));
            }
            self.rows.abandon_row();
        }
        self.read_fully(input, has_ended, is_line)
    }

    #[inline(never)]
    fn read_fully(&mut self, input: &[u8], has_ended: bool, is_line: bool) -> Result<Outcome> {
        match self.attempt(input) {
            Ok(length) => Ok(Outcome::Row(length)),
            Err(error) => {
                self.rows.abandon_row();
                if error.is_eof() && !has_ended {
                    Ok(Outcome::Unfinished)
                } else {
                    self.retry(input, has_ended, is_line)
                }
            }
        }
    }

    fn retry(&mut self, input: &[u8], has_ended: bool, is_line: bool) -> Result<Outcome> {
        let mut values = serde_json::Deserializer::from_slice(input).into_iter::<IgnoredAny>();
        let length = match values.next() {
            // serde_json calls a number invalid if it stops after its sign, point or `e`.
            Some(Err(error))
                if !has_ended && (error.is_eof() || matches!(input, [.., b'-' | b'+' | b'.' | b'e' | b'E'])) =>
            {
                return Ok(Outcome::Unfinished);
            }
            Some(Err(error)) => return broken_line(input, &error, has_ended, is_line),
            _ if values.byte_offset() == input.len() && !has_ended && input[0] != b'{' => {
                return Ok(Outcome::Unfinished);
            }
            _ => values.byte_offset(),
        };
        check_utf8(&input[..length])?;
        if input[0] != b'{' {
            return Ok(Outcome::Reject(length, Fault::data("a row must be a JSON object")));
        }
        let was_careful = std::mem::replace(&mut self.context.is_careful, true);
        (self.column, *self.context.fault.get_mut()) = (None, None);
        // Rows that need care seldom come alone, so after a success it stays on.
        let Err(error) = self.attempt(&input[..length]) else { return Ok(Outcome::Row(length)) };
        self.context.is_careful = was_careful;
        let fault = self.context.fault.take().unwrap_or_else(|| Fault::data(reason(&error)));
        let column = self.column.map(|index| &self.rows.schema().columns[index].name);
        Ok(Outcome::Reject(length, column.into_iter().fold(fault, Fault::in_column)))
    }
}

/// serde_json's words, without its place, which counts from the start of the row.
fn reason(error: &serde_json::Error) -> String {
    error.to_string().split(" at line ").next().unwrap_or_default().to_owned()
}

/// What people and programs write that JSON does not have.
fn likely_cause(input: &[u8], error: &serde_json::Error) -> Option<&'static str> {
    let line = input.split(|byte| *byte == b'\n').nth(error.line().checked_sub(1)?)?;
    Some(match line.split_at_checked(error.column().checked_sub(1)?)? {
        (_, [b'N', b'a', b'N', ..] | [b'I', b'n', b'f', ..]) => "NaN or Infinity without quotes",
        (_, [b'/' | b'#', ..]) => "a comment",
        (_, [b'\'', ..]) => "a single quote",
        (_, [b'`', ..]) => "a Markdown fence",
        (before, [b'}' | b']', ..]) if before.trim_ascii_end().ends_with(b",") => "a comma before the bracket",
        _ => return None,
    })
}

/// A line that is not JSON can be stepped over if the next one starts a row.
fn broken_line(input: &[u8], error: &serde_json::Error, has_ended: bool, is_line: bool) -> Result<Outcome> {
    let length = memchr::memchr(b'\n', input).unwrap_or(input.len());
    let next = input[length..].trim_ascii_start();
    if next.is_empty() && !has_ended {
        return Ok(Outcome::Unfinished);
    }
    check_utf8(&input[..length])?;
    let place = match error.line() {
        ..=1 => format!("byte {} of the row", error.column()),
        line => format!("line {line} of the row"),
    };
    let fault = Fault::data(if error.is_eof() {
        "the input ends inside the row".into()
    } else {
        format!("not JSON: {} at {place}", likely_cause(input, error).map_or_else(|| reason(error), String::from))
    });
    let starts_row = next.is_empty() || input[length..input.len() - next.len() + 1].ends_with(b"\n{");
    if is_line && starts_row { Ok(Outcome::Reject(length, fault)) } else { Err(fault) }
}

pub(crate) struct JsonDecoder {
    reader: RowReader,
    pending: Pending,
    expect: Expect,
    line: u64,
}

impl JsonDecoder {
    pub(crate) fn new(options: Options, schema: &Schema, line: u64) -> Self {
        let shapes: Vec<_> =
            schema.columns.iter().map(|column| Shape::of_column(&column.ty, options.modes())).collect();
        let (context, rows) = (Context::new(options), Rows::new(schema));
        let reader =
            RowReader { context, slots: Slot::all(schema, &shapes), shapes, rows, scratch: Vec::new(), column: None };
        Self { reader, pending: Pending::default(), expect: Expect::Start, line }
    }

    /// Reads rows until the batch is full. Gives the bytes used, and whether an unfinished row follows.
    fn fill(&mut self) -> Result<(usize, bool)> {
        let (input, has_ended) = (self.pending.rest(), self.pending.has_ended());
        let (mut at, mut is_cut) = (0, false);
        while at < input.len() && !is_cut && !self.reader.rows.is_full() {
            let (line, mut line_breaks) = (self.line, 0);
            let place = || format!("line {line}");
            let (expect, length) = match (self.expect, input[at]) {
                (same, space @ (b' ' | b'\t' | b'\r' | b'\n')) => {
                    line_breaks = u64::from(space == b'\n');
                    (same, 1)
                }
                (Expect::Start, b'[') => (Expect::FirstItem, 1),
                (Expect::FirstItem | Expect::Comma, b']') => (Expect::Nothing, 1),
                (Expect::Comma, b',') => (Expect::Item, 1),
                (Expect::Comma, _) => return Err(Fault::data("not JSON: expected `,` or `]`").at(place())),
                (Expect::Nothing, _) => return Err(Fault::data("there is more after the array of rows").at(place())),
                (expect, _) => {
                    let is_line = matches!(expect, Expect::Start | Expect::Line);
                    let next = if is_line { Expect::Line } else { Expect::Comma };
                    match self.reader.read(&input[at..], has_ended, is_line).map_err(|fault| fault.at(place()))? {
                        Outcome::PlainRow(length) => (next, length),
                        Outcome::Row(length) => {
                            line_breaks = count_newlines(&input[at..at + length]);
                            (next, length)
                        }
                        Outcome::Reject(length, fault) => {
                            line_breaks = count_newlines(&input[at..at + length]);
                            self.reader.rows.reject(fault.at(place()), &input[at..at + length]);
                            (next, length)
                        }
                        Outcome::Unfinished => {
                            is_cut = true;
                            (expect, 0)
                        }
                    }
                }
            };
            Pending::check_size(length).map_err(|fault| fault.at(place()))?;
            (self.expect, at, self.line) = (expect, at + length, line + line_breaks);
        }
        let line_of = |line: u64, offset: usize| line - count_newlines(&input[offset..at]);
        check_utf8(&input[..at])
            .map_err(|fault| fault.at(format_args!("line {}", line_of(self.line, utf8_length(&input[..at])))))?;
        Ok((at, is_cut))
    }
}

impl Decoder for JsonDecoder {
    ytferry_rows::keep_input_pending!();

    fn next_batch(&mut self) -> Result<Option<Decoded>> {
        if self.pending.is_ready() {
            let (used, is_cut) = self.fill()?;
            self.pending.skip(used);
            if is_cut {
                self.pending.wait().map_err(|fault| fault.at(format_args!("line {}", self.line)))?;
            }
        }
        let is_open = matches!(self.expect, Expect::FirstItem | Expect::Item | Expect::Comma);
        if is_open && self.pending.has_ended() && self.pending.rest().is_empty() {
            return Err(Fault::data("the input ends inside the array of rows").at(format_args!("line {}", self.line)));
        }
        Ok(self.reader.rows.take())
    }
}
