//! The fast path: rows in which every value is plainly spelled and plainly of its column's type.
//!
//! It explains nothing. Any other row goes to serde_json, which has the last word on what is JSON. In WebAssembly its
//! loop over every byte runs at half the speed of this path, which compares keys whole and reads digits by the word.

use ytferry_rows::lines::find_any;
use ytferry_rows::text::{Form, read_plain_double, read_plain_integer};
use ytferry_rows::{Cells, Lane, Literal, Rows, same_name, write_cell};
use ytferry_sdk::{Cell, Primitive, Schema};

use crate::shape::Shape;
use crate::value::Context;

/// How deep an untyped value may be here.
const MOST_DEPTH: u32 = 32;

/// One of the leading columns that need no more than a literal key and a plain value.
pub(crate) struct Slot {
    /// `"name":`
    key: Literal,
    value: Plain,
}

#[derive(Clone, Copy)]
enum Plain {
    Text,
    Integer {
        min: i64,
        max: i64,
    },
    Double,
    Boolean,
    /// Only its null is plain.
    Other,
}

impl Slot {
    pub(crate) fn all(schema: &Schema, shapes: &[Shape]) -> Vec<Self> {
        let is_literal =
            |name: &[u8]| !name.starts_with(b"$") && !name.iter().any(|byte| matches!(byte, ..b' ' | b'"' | b'\\'));
        let columns = schema.columns.iter().zip(shapes).take_while(|(column, _)| is_literal(&column.name));
        let slots = columns.map(|(column, shape)| Self {
            key: Literal::new([b"\"", &column.name[..], b"\":"].concat()),
            value: match *shape {
                Shape::Scalar(Form::Bytes(Primitive::String | Primitive::Utf8)) => Plain::Text,
                Shape::Scalar(Form::Signed { min, max, .. }) => Plain::Integer { min, max },
                Shape::Scalar(Form::Unsigned { max, .. }) => {
                    Plain::Integer { min: 0, max: max.try_into().unwrap_or(i64::MAX) }
                }
                Shape::Scalar(Form::Double) => Plain::Double,
                Shape::Scalar(Form::Boolean) => Plain::Boolean,
                _ => Plain::Other,
            },
        });
        slots.collect()
    }

    /// Reads `"name":value,` and a space after either mark. The last pair's `}` is left unread.
    #[inline(always)]
    fn read(&self, cells: &mut Cells, lane: Lane, input: &[u8], at: usize) -> Option<usize> {
        let at = self.key.skip(input, at)?;
        let at = at + usize::from(*input.get(at)? == b' ');
        let (head, rest) = (input.get(at..)?.first_chunk::<5>()?, &input[at..]);
        let (bits, length) = match (self.value, head) {
            (Plain::Text, [b'"', ..]) => {
                let length = find_any(&rest[1..], [b'"', b'\\', b'\n']);
                (*rest.get(1 + length)? == b'"').then_some((Some(0), length + 2))?
            }
            (_, [b'n', b'u', b'l', b'l', _]) => (None, 4),
            (Plain::Integer { min, max }, _) => {
                let (value, length) = read_plain_integer(rest).filter(|(value, _)| (min..=max).contains(value))?;
                (Some(value.cast_unsigned()), length)
            }
            (Plain::Double, _) => read_plain_double(rest).map(|(value, length)| (Some(value.to_bits()), length))?,
            (Plain::Boolean, _) => {
                let is_true = head.starts_with(b"true");
                (is_true | (head == b"false")).then_some((Some(is_true.into()), 5 - usize::from(is_true)))?
            }
            _ => return None,
        };
        let next = match *rest.get(length..)?.first_chunk()? {
            [b',', b'"', _] => length + 1,
            [b',', b' ', b'"'] => length + 2,
            [b'}', ..] => length,
            _ => return None,
        };
        match (self.value, bits) {
            (_, None) => cells.put_null(lane),
            (Plain::Text, _) => cells.put_from(lane, rest, 1, length - 2),
            (_, Some(bits)) => cells.put(lane, bits),
        }
        Some(at + next)
    }
}

/// Reads pairs for as long as they come in the schema's order, and gives their number and what follows. It is a
/// function of its own so that its variables stay in registers.
#[inline(never)]
fn read_in_order<'a>(slots: &[Slot], columns: &mut [Cells], lane: Lane, input: &'a [u8]) -> (usize, &'a [u8]) {
    let (mut at, mut count) = (0, 0);
    for (slot, cells) in slots.iter().zip(columns) {
        if cells.is_taken(lane) {
            break;
        }
        let Some(next) = slot.read(cells, lane, input, at) else { break };
        (at, count) = (next, count + 1);
    }
    (count, &input[at..])
}

pub(crate) struct Cursor<'a> {
    pub context: &'a Context,
    pub rest: &'a [u8],
}

impl<'a> Cursor<'a> {
    /// Takes one byte, and a space after it.
    #[inline(always)]
    fn mark(&mut self) -> Option<u8> {
        let (&mark, rest) = self.rest.split_first()?;
        self.rest = if let [b' ', after @ ..] = rest { after } else { rest };
        Some(mark)
    }

    #[inline(always)]
    fn word<const N: usize>(&mut self, word: &[u8; N]) -> bool {
        self.rest.split_first_chunk().filter(|(found, _)| *found == word).map(|(_, rest)| self.rest = rest).is_some()
    }

    /// A string without escapes.
    #[inline(always)]
    fn string(&mut self) -> Option<&'a [u8]> {
        let [b'"', inside @ ..] = self.rest else { return None };
        let (text, [b'"', rest @ ..]) = inside.split_at(find_any(inside, [b'"', b'\\', b'\n'])) else { return None };
        self.rest = rest;
        Some(text)
    }

    #[inline(always)]
    fn key(&mut self) -> Option<&'a [u8]> {
        let key = self.string().filter(|key| key.first() != Some(&b'$'))?;
        (self.mark()? == b':').then_some(key)
    }

    /// Reads what stands between two brackets.
    #[inline(always)]
    fn each(&mut self, [open, close]: [u8; 2], mut item: impl FnMut(&mut Self) -> Option<()>) -> Option<()> {
        (self.mark()? == open).then_some(())?;
        while !self.word(&[close]) {
            item(self)?;
            if *self.rest.first()? != close {
                (self.mark()? == b',' && *self.rest.first()? != close).then_some(())?;
            }
        }
        Some(())
    }

    /// Whatever follows a number has to be a mark, so a part of one is never taken for the whole.
    #[inline(always)]
    fn number<T>(&mut self, read: impl Fn(&[u8]) -> Option<(T, usize)>) -> Option<T> {
        let (value, length) = read(self.rest)?;
        self.rest = self.rest.get(length..)?;
        Some(value)
    }

    /// Hands a scalar other than null to `take`.
    #[inline(always)]
    fn scalar(&mut self, form: &Form, take: impl FnOnce(Cell<'_>) -> Option<()>) -> Option<()> {
        let cell = match *form {
            Form::Bytes(Primitive::String | Primitive::Utf8) => Cell::String(self.string()?),
            Form::Signed { min, max, .. } => {
                Cell::Int64(self.number(read_plain_integer).filter(|value| (min..=max).contains(value))?)
            }
            Form::Unsigned { max, .. } => {
                Cell::Uint64(self.number(read_plain_integer)?.try_into().ok().filter(|value| *value <= max)?)
            }
            Form::Double => Cell::Double(self.number(read_plain_double)?),
            Form::Boolean if self.word(b"true") => Cell::Boolean(true),
            Form::Boolean if self.word(b"false") => Cell::Boolean(false),
            _ => return self.context.read_text(form, self.string()?, |cell| Ok(take(cell))).ok()?,
        };
        take(cell)
    }

    /// Appends a value as canonical YSON, and a `;`.
    #[inline(always)]
    fn item(&mut self, shape: &Shape, depth: u32, out: &mut Vec<u8>) -> Option<()> {
        match if let Shape::Optional(item) = shape { item } else { shape } {
            _ if self.word(b"null") => (shape.is_nullable() || matches!(shape, Shape::Any)).then(|| out.push(b'#'))?,
            Shape::Scalar(form) => self.scalar(form, |cell| {
                write_cell(out, cell);
                Some(())
            })?,
            other => self.node(other, depth.checked_sub(1)?, out)?,
        }
        out.push(b';');
        Some(())
    }

    /// Appends a value that is neither null nor a typed scalar.
    fn node(&mut self, shape: &Shape, depth: u32, out: &mut Vec<u8>) -> Option<()> {
        match (shape, *self.rest.first()?) {
            (Shape::List(_) | Shape::Any, b'[') => {
                let item = if let Shape::List(item) = shape { item } else { shape };
                out.push(b'[');
                self.each(*b"[]", |this| this.item(item, depth, out))?;
                out.push(b']');
            }
            (Shape::Record { names, items }, b'{') if names.len() == items.len() => {
                let mut members = names.iter().zip(items);
                out.push(b'[');
                self.each(*b"{}", |this| {
                    let (name, item) = members.next()?;
                    same_name(this.key()?, name.as_bytes()).then_some(())?;
                    this.item(item, depth, out)
                })?;
                members.next().is_none().then(|| out.push(b']'))?;
            }
            (Shape::Any, b'{') => {
                out.push(b'{');
                self.each(*b"{}", |this| {
                    write_cell(out, Cell::String(this.key()?));
                    out.push(b'=');
                    this.item(shape, depth, out)
                })?;
                out.push(b'}');
            }
            (Shape::Any, b'"') => write_cell(out, Cell::String(self.string()?)),
            (Shape::Any, _) if self.word(b"true") => write_cell(out, Cell::Boolean(true)),
            (Shape::Any, _) if self.word(b"false") => write_cell(out, Cell::Boolean(false)),
            (Shape::Any, _) => match read_plain_integer(self.rest) {
                Some((_, length)) if self.rest.get(length) != Some(&b'.') => {
                    write_cell(out, Cell::Int64(self.number(read_plain_integer)?));
                }
                _ => write_cell(out, Cell::Double(self.number(read_plain_double)?)),
            },
            _ => return None,
        }
        Some(())
    }

    /// Reads the cells of an object. On `None` the row has to be abandoned.
    #[inline(never)]
    pub(crate) fn row(
        &mut self,
        slots: &[Slot],
        shapes: &[Shape],
        rows: &mut Rows,
        scratch: &mut Vec<u8>,
    ) -> Option<()> {
        (self.mark()? == b'{').then_some(())?;
        let mut is_in_order = true;
        loop {
            if is_in_order {
                let (first, (columns, lane)) = (rows.expected(), rows.cells());
                let (count, rest) =
                    read_in_order(slots.get(first..).unwrap_or_default(), &mut columns[first..], lane, self.rest);
                self.rest = rest;
                rows.expect(first + count);
            }
            if self.word(b"}") {
                return Some(());
            }
            let expected = rows.expected();
            self.pair(shapes, rows, scratch)?;
            // After a value that is not plain, the order may go on. After a gap it seldom does.
            is_in_order = rows.expected() == expected + 1;
            if *self.rest.first()? != b'}' {
                (self.mark()? == b',' && *self.rest.first()? != b'}').then_some(())?;
            }
        }
    }

    #[inline(always)]
    fn pair(&mut self, shapes: &[Shape], rows: &mut Rows, scratch: &mut Vec<u8>) -> Option<()> {
        let name = self.key()?;
        let Some(index) = rows.find(name) else {
            scratch.clear();
            self.item(&Shape::Any, MOST_DEPTH, scratch)?;
            return rows.push_other(name, Cell::Yson(&scratch[..scratch.len() - 1])).ok();
        };
        match &shapes[index] {
            _ if self.word(b"null") => rows.push(index, Cell::Null).ok(),
            Shape::Scalar(form) => self.scalar(
                form,
                #[inline(always)]
                |cell| rows.push(index, cell).ok(),
            ),
            shape => {
                let (columns, lane) = rows.cells();
                let cells = Some(&mut columns[index]).filter(|cells| !cells.is_taken(lane))?;
                self.node(shape, MOST_DEPTH, &mut cells.data).map(|()| cells.put_appended(lane))
            }
        }
    }
}
