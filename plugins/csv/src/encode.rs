use ytferry_rows::Selection;
use ytferry_rows::lines::any_byte;
use ytferry_rows::text::Form;
use ytferry_sdk::wire::append_slice;
use ytferry_sdk::{Batch, Cell, Encoder, Fault, Primitive, Result, Schema, wire};

use crate::Options;
use crate::survey::DELIMITERS;

/// Besides what would break the row: an empty string would read as null, and a row of spaces as blank.
#[inline(always)]
pub(crate) fn needs_quotes(text: &[u8], delimiter: u8) -> bool {
    text.first().is_none_or(u8::is_ascii_whitespace)
        || any_byte(text, |byte| (byte == delimiter) | (byte == b'"') | (byte == b'\n') | (byte == b'\r'))
}

pub(crate) struct CsvEncoder {
    options: Options,
    schema: Schema,
    delimiter: u8,
    /// With one column, no delimiter tells a reader that the other candidates are data.
    is_one_column: bool,
    /// Chosen at the first batch, whose undeclared columns get a place too.
    columns: Option<(Selection, Vec<Form>)>,
}

impl CsvEncoder {
    pub(crate) fn new(options: Options, schema: &Schema) -> Result<Self> {
        if let Some(unknown) =
            options.columns.iter().flatten().find(|name| schema.strict && schema.position(name).is_none())
        {
            return Err(Fault::options(schema.unknown_column(unknown)));
        }
        let delimiter = options.delimiter.map_or(options.usual_delimiter, |mark| mark.0);
        Ok(Self { options, schema: schema.clone(), delimiter, is_one_column: false, columns: None })
    }

    fn start(&mut self, first: &Batch, out: &mut Vec<u8>) -> Result<()> {
        if self.columns.is_some() {
            return Ok(());
        }
        let names = match &self.options.columns {
            Some(names) => names.iter().map(|name| name.clone().into_bytes()).collect(),
            None => {
                let others = first.other.iter().flat_map(|other| other.iter()).flat_map(wire::pairs).flatten();
                let declared = self.schema.columns.iter().map(|column| column.name.as_slice());
                let mut seen = std::collections::HashSet::new();
                declared
                    .chain(others.map(|(name, _)| name))
                    .filter(|name| seen.insert(*name))
                    .map(<[u8]>::to_vec)
                    .collect()
            }
        };
        let selection = Selection::new(&self.schema, names);
        self.is_one_column = selection.names.len() == 1;
        let form = |(index, declared): (usize, &Option<usize>)| match declared {
            Some(_) => Form::new(&selection.type_of(&self.schema, index), self.options.modes()),
            None => Form::Bytes(Primitive::String),
        };
        let forms = selection.declared.iter().enumerate().map(form).collect();
        if self.options.header != Some(false) && !selection.names.is_empty() {
            for name in &selection.names {
                self.text(name, out).map_err(|fault| fault.in_column(name))?;
                out.push(self.delimiter);
            }
            end_record(out);
        }
        self.columns = Some((selection, forms));
        Ok(())
    }

    #[inline(always)]
    fn text(&self, text: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let delimiter = self.delimiter;
        // One pass settles most texts: ASCII without control characters, quotes or delimiters.
        let is_special = |byte: u8| (byte.cast_signed() < 0x20) | (byte == b'"') | (byte == delimiter);
        let is_plain = text.first().is_some_and(|first| *first != b' ') && !any_byte(text, is_special);
        if is_plain && !self.is_one_column && !self.options.is_null(text) {
            append_slice(out, text);
            return Ok(());
        }
        self.awkward_text(text, out)
    }

    #[inline(never)]
    fn awkward_text(&self, text: &[u8], out: &mut Vec<u8>) -> Result<()> {
        if ytferry_rows::lines::check_utf8(text).is_err() {
            return Err(Fault::data("CSV cannot hold bytes that are not UTF-8"));
        }
        let misleads = self.is_one_column && text.iter().any(|byte| DELIMITERS.contains(byte));
        if !needs_quotes(text, self.delimiter) && !self.options.is_null(text) && !misleads {
            append_slice(out, text);
        } else if self.options.quoting != Some(false) {
            out.push(b'"');
            let start = out.len();
            if memchr::memchr(b'"', text).is_none() {
                append_slice(out, text);
            } else {
                out.resize(start + 2 * text.len(), 0);
                let (_, _, written) = csv_core::quote(text, &mut out[start..], b'"', b'\\', true);
                out.truncate(start + written);
            }
            out.push(b'"');
        } else if text.is_empty()
            || self.options.is_null(text)
            || text.iter().any(|byte| [self.delimiter, b'\n', b'\r'].contains(byte))
        {
            return Err(Fault::data("it cannot be written without quotes, and quoting is off"));
        } else {
            append_slice(out, text);
        }
        Ok(())
    }

    #[inline(always)]
    fn cell(&self, form: &Form, cell: Cell<'_>, scratch: &mut Vec<u8>, out: &mut Vec<u8>) -> Result<()> {
        let form = match (form, cell) {
            (_, Cell::Null) => {
                out.extend(self.options.null_values.first().into_iter().flat_map(|null| null.bytes()));
                return Ok(());
            }
            (Form::Bytes(_), Cell::String(text)) => return self.text(text, out),
            (Form::Bytes(_), Cell::Yson(_)) => &Form::Node(Primitive::Yson.into()),
            (Form::Node(_), _) => form,
            _ if matches!(self.delimiter, b',' | b';' | b'\t' | b'|') && !form.is_bytes() => {
                return form.write(cell, out);
            }
            _ => form,
        };
        scratch.clear();
        form.write(cell, scratch)?;
        self.text(scratch, out)
    }

    /// A reader skips a row of bare delimiters, so one of its fields is written `""`, where that too means null.
    fn mark_null_row(&self, forms: &[Form], out: &mut Vec<u8>) -> Result<()> {
        match forms.iter().rposition(|form| !form.is_bytes()) {
            _ if self.options.keep_blank_rows || forms.len() == 1 => {}
            Some(index) if self.options.quoting != Some(false) => {
                let at = out.len() - (forms.len() - index);
                out.splice(at..at, *b"\"\"");
            }
            _ => {
                return Err(Fault::data(
                    "a row of only nulls would be skipped as blank; set keep_blank_rows=%true to write it and to read it",
                ));
            }
        }
        Ok(())
    }
}

/// Every field is followed by a delimiter, and the last one gives way to the line break.
fn end_record(out: &mut Vec<u8>) {
    out.pop();
    out.push(b'\n');
}

impl Encoder for CsvEncoder {
    fn encode(&mut self, batch: &Batch, out: &mut Vec<u8>) -> Result<()> {
        if batch.rows == 0 {
            // Without rows, only a header that does not depend on them can be written.
            return if self.schema.strict || self.options.columns.is_some() { self.start(batch, out) } else { Ok(()) };
        }
        self.start(batch, out)?;
        let Some((selection, forms)) = self.columns.as_ref().filter(|(_, forms)| !forms.is_empty()) else {
            return Err(Fault::data("CSV cannot hold rows without columns"));
        };
        out.reserve(batch.byte_size() + batch.byte_size() / 2);
        let (mut cells, mut scratch) = (Vec::new(), Vec::new());
        for row in 0..batch.rows {
            let (start, mut stray) = (out.len(), None);
            selection.sort_other(batch, row, &mut cells, |name, cell| {
                stray = stray.or((cell != Cell::Null).then_some(name))
            });
            if let Some(name) = stray.filter(|_| self.options.columns.is_none()) {
                let late = "the header was written before it came; list every column, as in <columns=[a;b]>csv";
                return Err(Fault::data(late).in_column(name).in_row(row));
            }
            for (index, form) in forms.iter().enumerate() {
                let written = self.cell(form, selection.cell(batch, row, index, &cells), &mut scratch, out);
                written.map_err(|fault| fault.in_column(&selection.names[index]).in_row(row))?;
                out.push(self.delimiter);
            }
            if out.len() - start == forms.len() {
                self.mark_null_row(forms, out).map_err(|fault| fault.in_row(row))?;
            }
            end_record(out);
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.start(&Batch::default(), out)
    }
}
