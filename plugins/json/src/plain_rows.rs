//! The fast path: rows in which every value is plainly spelled and plainly of its column's type.
//!
//! It explains nothing. Any other row goes to serde_json, which has the last word on what is JSON. In WebAssembly its
//! loop over every byte runs at half the speed of this path, which compares keys whole and reads digits by the word.

use ytferry_rows::lines::find_any;
use ytferry_rows::text::{Form, read_plain_double, read_plain_integer};
use ytferry_rows::{Rows, same_name, write_cell};
use ytferry_sdk::{Cell, Primitive};

use crate::shape::Shape;
use crate::value::Context;

/// How deep an untyped value may be here.
const MOST_DEPTH: u32 = 32;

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
    pub(crate) fn row(&mut self, shapes: &[Shape], rows: &mut Rows, scratch: &mut Vec<u8>) -> Option<()> {
        self.each(
            *b"{}",
            #[inline(always)]
            |this| {
                let name = this.key()?;
                let Some(index) = rows.find(name) else {
                    scratch.clear();
                    this.item(&Shape::Any, MOST_DEPTH, scratch)?;
                    return rows.push_other(name, Cell::Yson(&scratch[..scratch.len() - 1])).ok();
                };
                match &shapes[index] {
                    _ if this.word(b"null") => rows.push(index, Cell::Null).ok(),
                    Shape::Scalar(form) => this.scalar(
                        form,
                        #[inline(always)]
                        |cell| rows.push(index, cell).ok(),
                    ),
                    shape => {
                        let (columns, lane) = rows.cells();
                        let cells = Some(&mut columns[index]).filter(|cells| !cells.is_taken(lane))?;
                        this.node(shape, MOST_DEPTH, &mut cells.data).map(|()| cells.put_appended(lane))
                    }
                }
            },
        )
    }
}
