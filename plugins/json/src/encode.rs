use ytferry_rows::lines::any_byte;
use ytferry_rows::text::Form;
use ytferry_sdk::wire::append_slice;
use ytferry_sdk::{Batch, Cell, Encoder, Fault, Primitive, Result, Schema, wire};

use crate::shape::Shape;
use crate::{Layout, Naming, Options};

struct Field {
    name: Vec<u8>,
    /// `"name":`
    key: Vec<u8>,
    shape: Shape,
}

pub(crate) struct JsonEncoder {
    writer: Writer,
    fields: Vec<Field>,
    has_rows: bool,
}

impl JsonEncoder {
    pub(crate) fn new(options: Options, schema: &Schema) -> Result<Self> {
        let writer = Writer(options);
        let fields = schema.columns.iter().map(|column| {
            let mut key = Vec::new();
            writer.key(&column.name, &mut key).map_err(|fault| fault.in_column(&column.name))?;
            Ok(Field { name: column.name.to_vec(), key, shape: Shape::of_column(&column.ty, writer.0.modes()) })
        });
        Ok(Self { fields: fields.collect::<Result<_>>()?, writer, has_rows: false })
    }

    fn write_row(&self, batch: &Batch, row: usize, out: &mut Vec<u8>) -> Result<()> {
        out.push(b'{');
        for (field, column) in self.fields.iter().zip(&batch.columns) {
            let cell = column.get(row);
            if !(self.writer.0.skip_null_values && matches!(cell, Cell::Null)) {
                append_slice(out, &field.key);
                self.writer.cell(&field.shape, cell, out).map_err(|fault| fault.in_column(&field.name))?;
                out.push(b',');
            }
        }
        for (name, cell) in batch.other.iter().flat_map(|other| wire::pairs(other.get(row))).flatten() {
            let written = self.writer.key(name, out).and_then(|()| self.writer.cell(&Shape::Any, cell, out));
            written.map_err(|fault| fault.in_column(name))?;
            out.push(b',');
        }
        close(out, b'}');
        Ok(())
    }
}

impl Encoder for JsonEncoder {
    fn encode(&mut self, batch: &Batch, out: &mut Vec<u8>) -> Result<()> {
        out.reserve(2 * batch.byte_size());
        let Options { array, format, .. } = self.writer.0;
        for row in 0..batch.rows {
            if array {
                out.extend_from_slice(if std::mem::replace(&mut self.has_rows, true) { b",\n" } else { b"[\n" });
            }
            let start = out.len();
            self.write_row(batch, row, out).map_err(|fault| fault.in_row(row))?;
            if format == Layout::Pretty {
                indent(&out.split_off(start), out);
            }
            out.extend((!array).then_some(b'\n'));
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        if self.writer.0.array {
            out.extend_from_slice(if self.has_rows { b"\n]\n" } else { b"[]\n" });
        }
        Ok(())
    }
}

/// Every item is followed by a comma, and the last one gives way to the bracket.
#[inline]
fn close(out: &mut Vec<u8>, bracket: u8) {
    match out.last_mut() {
        Some(last @ b',') => *last = bracket,
        _ => out.push(bracket),
    }
}

fn indent(compact: &[u8], out: &mut Vec<u8>) {
    let (mut depth, mut in_string, mut is_escaped) = (0, false, false);
    let new_line =
        |depth: usize, out: &mut Vec<u8>| out.extend([b'\n'].into_iter().chain(std::iter::repeat_n(b' ', 4 * depth)));
    for (at, &byte) in compact.iter().enumerate() {
        let mark = if in_string { 0 } else { byte };
        in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        if matches!(mark, b'}' | b']') && compact[at - 1] != mark - 2 {
            depth -= 1;
            new_line(depth, out);
        }
        out.push(byte);
        match mark {
            b'{' | b'[' if compact[at + 1] != mark + 2 => {
                depth += 1;
                new_line(depth, out);
            }
            b',' => new_line(depth, out),
            b':' => out.push(b' '),
            _ => {}
        }
    }
}

#[cold]
fn malformed() -> Fault {
    Fault::data("the value is not of the column's type")
}

struct Writer(Options);

impl Writer {
    #[inline(always)]
    fn string(&self, bytes: &[u8], out: &mut Vec<u8>) -> Result<()> {
        if any_byte(bytes, |byte| (byte as i8) < 0x20 || byte == b'"' || byte == b'\\') {
            return self.escaped_string(bytes, out);
        }
        out.push(b'"');
        append_slice(out, bytes);
        out.push(b'"');
        Ok(())
    }

    fn escaped_string(&self, bytes: &[u8], out: &mut Vec<u8>) -> Result<()> {
        if self.0.encode_utf8 {
            return serde_json::to_writer(out, &bytes.iter().copied().map(char::from).collect::<String>())
                .map_err(Fault::data);
        }
        let text = str::from_utf8(bytes).map_err(|_| {
            Fault::data(
                "JSON cannot hold bytes that are not UTF-8; <encode_utf8=%true>json writes a character for each",
            )
        })?;
        serde_json::to_writer(out, text).map_err(Fault::data)
    }

    #[inline]
    fn key(&self, name: &[u8], out: &mut Vec<u8>) -> Result<()> {
        if self.0.escapes(name) {
            self.string(&[b"$", name].concat(), out)?
        } else {
            self.string(name, out)?
        }
        out.push(b':');
        Ok(())
    }

    #[inline(always)]
    fn cell(&self, shape: &Shape, cell: Cell<'_>, out: &mut Vec<u8>) -> Result<()> {
        match (shape, cell) {
            (_, Cell::Null) => {
                out.extend_from_slice(b"null");
                Ok(())
            }
            (_, Cell::Yson(node)) => self.node(shape, node, 0, out).map(drop),
            (Shape::Scalar(form), cell) if !self.0.annotate_with_types => self.scalar(form, cell, out),
            (shape, cell) => self.loose_scalar(shape, cell, out),
        }
    }

    #[inline(always)]
    fn scalar(&self, form: &Form, cell: Cell<'_>, out: &mut Vec<u8>) -> Result<()> {
        let is_quoted = match (form, cell) {
            (Form::Time(_) | Form::Decimal { .. } | Form::Uuid(_), _) => true,
            (_, Cell::String(bytes)) => return self.string(bytes, out),
            (_, Cell::Double(value)) if value.is_finite() => false,
            (_, Cell::Double(_)) if self.0.stringify_nan_and_infinity || self.0.annotate_ambiguous => true,
            (_, Cell::Double(_)) => {
                return Err(Fault::data(
                    "JSON has no NaN or infinity; stringify_nan_and_infinity=%true writes them as strings",
                ));
            }
            _ => false,
        };
        out.extend(is_quoted.then_some(b'"'));
        form.write(cell, out)?;
        out.extend(is_quoted.then_some(b'"'));
        Ok(())
    }

    /// A scalar that has no declared type, or may have to state it.
    fn loose_scalar(&self, shape: &Shape, cell: Cell<'_>, out: &mut Vec<u8>) -> Result<()> {
        let is_ambiguous = match cell {
            Cell::Uint64(value) => i64::try_from(value).is_ok(),
            Cell::Double(value) => !value.is_finite(),
            _ => false,
        };
        let (form, is_annotated) = match shape {
            Shape::Scalar(form) => (form, self.0.annotate_with_types),
            _ => (
                &Form::Bytes(Primitive::String),
                self.0.annotate_with_types || self.0.annotate_ambiguous && is_ambiguous,
            ),
        };
        if is_annotated {
            let kind = if matches!(form, Form::Time(_)) { "string" } else { cell.kind_name() };
            out.extend(["{\"$type\":\"", kind, "\",\"$value\":"].into_iter().flat_map(str::bytes));
        }
        self.scalar(form, cell, out)?;
        out.extend(is_annotated.then_some(b'}'));
        Ok(())
    }

    /// Writes the canonical value at `at`, and gives the position after it and its `;`.
    fn node(&self, shape: &Shape, node: &[u8], start: usize, out: &mut Vec<u8>) -> Result<usize> {
        let shape = if let Shape::Optional(item) = shape { item } else { shape };
        if let Some((scalar, end)) = wire::read_scalar(node, start) {
            return self.cell(shape, scalar, out).map(|()| end + 1);
        }
        let open = *node.get(start).ok_or_else(malformed)?;
        if open == b'<' {
            out.extend_from_slice(b"{\"$attributes\":");
            let value = self.pairs(node, start, out)?;
            let key = out.len() + 1;
            out.extend_from_slice(b",\"$value\":");
            let inner = out.len();
            let end = self.node(shape, node, value, out)?;
            // A scalar that states its type does so in the same object.
            if out[inner] == b'{' && node[value] != b'{' {
                out.drain(key..=inner);
            } else {
                out.push(b'}');
            }
            return Ok(end);
        } else if open == b'{' {
            return Ok(self.pairs(node, start, out)? + 1);
        }
        let names_structs = self.0.complex_type_mode != Some(Naming::Positional);
        let is_object = match shape {
            Shape::Record { names, .. } => names_structs && !names.is_empty(),
            Shape::Dict { has_string_keys, .. } => {
                *has_string_keys && self.0.string_keyed_dict_mode == Some(Naming::Named)
            }
            _ => false,
        };
        out.push(if is_object { b'{' } else { b'[' });
        let (mut at, mut index) = (start + 1, 0);
        while node.get(at) != Some(&b']') {
            at = match shape {
                Shape::Dict { pair, .. } if is_object => {
                    let (key, end) = wire::read_string(node, at + 1).ok_or_else(malformed)?;
                    self.key(key, out)?;
                    self.node(&pair.items()[1], node, end + 1, out)? + 2
                }
                Shape::List(item) | Shape::Dict { pair: item, .. } => self.node(item, node, at, out)?,
                Shape::Record { names, items } => {
                    let item = items.get(index).ok_or_else(malformed)?;
                    if is_object {
                        self.key(names[index].as_bytes(), out)?;
                    }
                    self.node(item, node, at, out)?
                }
                Shape::Variant { names, items } => {
                    let Some((tag @ Cell::Int64(index), end)) = wire::read_scalar(node, at) else {
                        return Err(malformed());
                    };
                    match names.get(index as usize).filter(|_| names_structs) {
                        Some(name) => self.string(name.as_bytes(), out)?,
                        None => self.scalar(&Form::Double, tag, out)?,
                    }
                    out.push(b',');
                    self.node(items.get(index as usize).ok_or_else(malformed)?, node, end + 1, out)?
                }
                _ => self.node(&Shape::Any, node, at, out)?,
            };
            out.push(b',');
            index += 1;
        }
        close(out, if is_object { b'}' } else { b']' });
        Ok(at + 2)
    }

    /// Writes the map or the attributes at `start`, and gives the position after the closing bracket.
    fn pairs(&self, node: &[u8], start: usize, out: &mut Vec<u8>) -> Result<usize> {
        let mut at = start + 1;
        out.push(b'{');
        while let Some((key, end)) = wire::read_string(node, at) {
            self.key(key, out)?;
            at = self.node(&Shape::Any, node, end + 1, out)?;
            out.push(b',');
        }
        close(out, b'}');
        Ok(at + 1)
    }
}
