use ytferry_rows::Selection;
use ytferry_rows::lines::any_byte;
use ytferry_rows::text::Form;
use ytferry_sdk::wire::append_slice;
use ytferry_sdk::{Batch, Cell, Encoder, Fault, Primitive, Result, Schema};

use crate::{Missing, Options};

/// What is being escaped.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Key,
    Value,
    /// A schemaful value, in which NUL and the carriage return stay raw.
    Bare,
}

pub(crate) struct DsvEncoder {
    options: Options,
    selection: Selection,
    forms: Vec<Form>,
    is_schemaful: bool,
    owes_header: bool,
}

impl DsvEncoder {
    pub(crate) fn new(options: Options, order: Option<Vec<Vec<u8>>>, schema: &Schema) -> Self {
        let is_schemaful = order.is_some();
        let declared = || schema.columns.iter().map(|column| column.name.to_vec()).collect();
        let selection = Selection::new(schema, order.unwrap_or_else(declared));
        let forms = (0..selection.names.len()).map(|index| options.form(&selection.type_of(schema, index))).collect();
        Self {
            owes_header: is_schemaful && options.enable_column_names_header,
            options,
            selection,
            forms,
            is_schemaful,
        }
    }

    /// Escapes what has been written since `start`.
    #[inline(always)]
    fn escape(&self, role: Role, start: usize, out: &mut Vec<u8>) -> Result<()> {
        let Options { field_separator: field, record_separator: record, escaping_symbol: escape, .. } = self.options;
        let pair = if role == Role::Key { self.options.key_value_separator } else { field };
        let separates = |byte| (byte == field.0) | (byte == record.0) | (byte == pair.0);
        if !any_byte(&out[start..], |byte| separates(byte) | (byte == escape.0) | (byte <= b'\r')) {
            return Ok(());
        }
        if !self.options.enable_escaping {
            let is_cut = out[start..].iter().any(|byte| separates(*byte));
            return if is_cut { Err(Fault::data("it holds a separator, and enable_escaping is off")) } else { Ok(()) };
        }
        let raw = out.split_off(start);
        for (at, &byte) in raw.iter().enumerate() {
            match byte {
                b'\t' if separates(byte) => out.extend([escape.0, b't']),
                b'\n' if separates(byte) => out.extend([escape.0, b'n']),
                // At the end of a line it would pass for half of a CRLF.
                b'\r' if role != Role::Bare || at + 1 == raw.len() || separates(byte) => out.extend([escape.0, b'r']),
                0 if role != Role::Bare || separates(byte) => out.extend([escape.0, b'0']),
                _ if separates(byte) || byte == escape.0 => out.extend([escape.0, byte]),
                _ => out.push(byte),
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn field(&self, name: &[u8], form: &Form, cell: Cell<'_>, out: &mut Vec<u8>) -> Result<()> {
        if !self.is_schemaful {
            let start = out.len();
            append_slice(out, name);
            self.escape(Role::Key, start, out)?;
            out.push(self.options.key_value_separator.0);
        }
        let start = out.len();
        match cell.unwrapped() {
            _ if matches!(form, Form::Node(_)) => return Err(Fault::data("DSV cannot hold a composite value")),
            scalar => form.write(scalar, out)?,
        }
        if self.options.missing_value_mode == Missing::PrintSentinel
            && !self.options.missing_value_sentinel.is_empty()
            && out[start..] == *self.options.missing_value_sentinel.as_bytes()
        {
            return Err(Fault::data("the value is the missing_value_sentinel, and would read back as null"));
        }
        self.escape(if self.is_schemaful { Role::Bare } else { Role::Value }, start, out)?;
        out.push(self.options.field_separator.0);
        Ok(())
    }

    /// Every field is followed by a separator, and the last one gives way to the end of the record.
    fn end_record(&self, start: usize, out: &mut Vec<u8>) {
        out.truncate(out.len().saturating_sub(1).max(start));
        out.push(self.options.record_separator.0);
    }

    fn bare(&self, text: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        out.extend_from_slice(text);
        self.escape(Role::Bare, start, out)?;
        out.push(self.options.field_separator.0);
        Ok(())
    }

    fn write_row<'a>(&self, batch: &'a Batch, row: usize, cells: &mut Vec<Cell<'a>>, out: &mut Vec<u8>) -> Result<()> {
        let (start, mut others) = (out.len(), Vec::new());
        self.selection
            .sort_other(batch, row, cells, |name, cell| others.extend((!self.is_schemaful).then_some((name, cell))));
        if let Some(prefix) = self.options.line_prefix.as_ref().filter(|_| !self.is_schemaful) {
            self.bare(prefix.as_bytes(), out)?;
        }
        for (index, (name, form)) in self.selection.names.iter().zip(&self.forms).enumerate() {
            match (self.selection.cell(batch, row, index, cells), self.options.missing_value_mode) {
                (Cell::Null, _) if !self.is_schemaful => Ok(()),
                (Cell::Null, Missing::Fail) => Err(Fault::data("schemaful DSV has no null; see missing_value_mode")),
                (Cell::Null, Missing::PrintSentinel) => self.bare(self.options.missing_value_sentinel.as_bytes(), out),
                (Cell::Null, Missing::SkipRow) => {
                    out.truncate(start);
                    return Ok(());
                }
                (cell, _) => self.field(name, form, cell, out),
            }
            .map_err(|fault| fault.in_column(name))?;
        }
        for (name, cell) in others.into_iter().filter(|(_, cell)| !matches!(cell, Cell::Null)) {
            self.field(name, &Form::Bytes(Primitive::String), cell, out).map_err(|fault| fault.in_column(name))?;
        }
        self.end_record(start, out);
        Ok(())
    }

    fn write_header(&mut self, out: &mut Vec<u8>) -> Result<()> {
        if std::mem::take(&mut self.owes_header) {
            let start = out.len();
            self.selection.names.iter().try_for_each(|name| self.bare(name, out))?;
            self.end_record(start, out);
        }
        Ok(())
    }
}

impl Encoder for DsvEncoder {
    fn encode(&mut self, batch: &Batch, out: &mut Vec<u8>) -> Result<()> {
        self.write_header(out)?;
        out.reserve(2 * batch.byte_size());
        let mut cells = Vec::new();
        (0..batch.rows)
            .try_for_each(|row| self.write_row(batch, row, &mut cells, out).map_err(|fault| fault.in_row(row)))
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.write_header(out)
    }
}
