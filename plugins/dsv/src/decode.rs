use ytferry_rows::lines::find_any;
use ytferry_rows::text::{Form, Habits};
use ytferry_rows::{Pending, Rows};
use ytferry_sdk::{Cell, Decoded, Decoder, Fault, Result, Schema};

use crate::{Missing, Options};

pub(crate) struct DsvDecoder {
    reader: RecordReader,
    pending: Pending,
    line: u64,
    /// A raw carriage return is data, unless the first line ends with one too.
    has_crlf: Option<bool>,
}

struct RecordReader {
    options: Options,
    /// For a schemaful record, each value's name and its place in the schema.
    order: Option<Vec<(Vec<u8>, Option<usize>)>>,
    forms: Vec<Form>,
    rows: Rows,
    key: Vec<u8>,
    value: Vec<u8>,
    scratch: Vec<u8>,
}

/// Takes the text up to the next `mark` off `rest`, which becomes `None` when there is no mark. Gives the text
/// without its escapes, in `spare` if it had any.
#[inline(always)]
fn take<'a, 'r: 'a>(
    options: &Options,
    rest: &mut Option<&'r [u8]>,
    marks: [u8; 2],
    spare: &'a mut Vec<u8>,
) -> Result<(&'a [u8], Option<u8>)> {
    let mut input = rest.unwrap_or_default();
    let escape = if options.enable_escaping { options.escaping_symbol.0 } else { marks[0] };
    spare.clear();
    loop {
        let (plain, after) = input.split_at(find_any(input, [marks[0], marks[1], escape]));
        match after {
            [first, tail @ ..] if *first == escape && options.enable_escaping => {
                let (escaped, tail) =
                    tail.split_first().ok_or_else(|| Fault::data("the line ends inside an escape"))?;
                spare.extend_from_slice(plain);
                spare.push(match escaped {
                    b't' => b'\t',
                    b'n' => b'\n',
                    b'r' => b'\r',
                    b'0' => 0,
                    other => *other,
                });
                input = tail;
            }
            _ => {
                *rest = after.get(1..);
                if spare.is_empty() {
                    return Ok((plain, after.first().copied()));
                }
                spare.extend_from_slice(plain);
                return Ok((spare, after.first().copied()));
            }
        }
    }
}

#[inline(always)]
fn store(
    rows: &mut Rows,
    forms: &[Form],
    (name, column): (&[u8], Option<usize>),
    text: &[u8],
    scratch: &mut Vec<u8>,
) -> Result<()> {
    match column {
        Some(index) => rows
            .push(index, forms[index].read(text, Habits::default(), scratch).map_err(|fault| fault.in_column(name))?),
        None => rows.push_other(name, Cell::String(text)),
    }
}

impl RecordReader {
    fn read(&mut self, record: &[u8]) -> Result<()> {
        let Self { options, order, forms, rows, key, value, scratch } = self;
        let (field_mark, pair_mark) = (options.field_separator.0, options.key_value_separator.0);
        let mut rest = Some(record);
        if let Some(order) = order {
            let miscount = |how| Fault::data(format!("the line has {how} than {} fields", order.len()));
            let sentinel = (options.missing_value_mode == Missing::PrintSentinel)
                .then_some(options.missing_value_sentinel.as_bytes());
            for (name, column) in order.iter() {
                rest.ok_or_else(|| miscount("fewer"))?;
                let (text, _) = take(options, &mut rest, [field_mark; 2], value)?;
                if Some(text) != sentinel {
                    store(rows, forms, (name, *column), text, scratch)?;
                }
            }
            return if rest.is_some() { Err(miscount("more")) } else { rows.end_row(record.len()) };
        }
        if let Some(prefix) = &options.line_prefix
            && take(options, &mut rest, [field_mark; 2], key)?.0 != prefix.as_bytes()
        {
            return Err(Fault::data(format!("the line does not start with the field `{prefix}`")));
        }
        while rest.is_some() {
            match take(options, &mut rest, [field_mark, pair_mark], key)? {
                (name, mark) if mark == Some(pair_mark) => {
                    let column = rows.find(name);
                    store(rows, forms, (name, column), take(options, &mut rest, [field_mark; 2], value)?.0, scratch)?;
                }
                (b"" | b"tskv", _) => {}
                (text, _) => {
                    return Err(Fault::data("a field has no key; see line_prefix").with_value(Cell::String(text)));
                }
            }
        }
        rows.end_row(record.len())
    }
}

impl DsvDecoder {
    pub(crate) fn new(
        options: Options,
        order: Option<Vec<Vec<u8>>>,
        schema: &Schema,
        (line, context): (u64, Option<&[u8]>),
    ) -> Self {
        let placed = |name: Vec<u8>| {
            let column = schema.position(&name);
            (name, column)
        };
        let reader = RecordReader {
            order: order.map(|names| names.into_iter().map(placed).collect()),
            forms: schema.columns.iter().map(|column| options.form(&column.ty)).collect(),
            rows: Rows::new(schema),
            options,
            key: Vec::new(),
            value: Vec::new(),
            scratch: Vec::new(),
        };
        Self { reader, pending: Pending::default(), line, has_crlf: context.map(|context| context == [1]) }
    }

    fn next_record(&mut self) -> Result<()> {
        let (input, options) = (self.pending.rest(), &self.reader.options);
        let (mut record, length) = match options.find(options.record_separator, input) {
            Some(end) => (&input[..end], end + 1),
            None if self.pending.has_ended() => (input, input.len()),
            None => return self.pending.wait(),
        };
        if *self.has_crlf.get_or_insert(record.ends_with(b"\r") && options.record_separator.0 == b'\n') {
            record = record.strip_suffix(b"\r").unwrap_or(record);
        }
        let is_header = self.line == 1 && options.enable_column_names_header;
        let is_blank = record.is_empty() && self.reader.order.as_ref().is_some_and(|order| order.len() > 1);
        if !is_header
            && !is_blank
            && let Err(fault) = self.reader.read(record)
        {
            self.reader.rows.reject(fault.at(format_args!("line {}", self.line)), record);
        }
        self.pending.consume(length)?;
        self.line += 1;
        Ok(())
    }
}

impl Decoder for DsvDecoder {
    ytferry_rows::keep_input_pending!();

    fn next_batch(&mut self) -> Result<Option<Decoded>> {
        while self.pending.is_ready() && !self.reader.rows.is_full() {
            self.next_record().map_err(|fault| fault.at(format_args!("line {}", self.line)))?;
        }
        Ok(self.reader.rows.take())
    }
}
