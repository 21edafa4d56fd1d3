//! Follows the plan over a stream of rows.

use ytferry_rows::{Pending, Rows};
use ytferry_sdk::yson::{self, Event, Parser};
use ytferry_sdk::{Cell, Decoded, Decoder, Fault, Primitive, Result, Schema, Type, check_cell, wire};

use crate::layout::Layout;
use crate::plan::{Field, Plan, Step};
use crate::reader::{RESPELLER, Reader, Stop, bad};
use crate::scalars::{store_dense, store_sparse};

const END_OF_STREAM: u64 = 0xFFFF;

pub(crate) struct SkiffDecoder {
    reader: RowReader,
    pending: Pending,
}

impl SkiffDecoder {
    pub(crate) fn new(plan: Plan, schema: &Schema) -> Self {
        let is_required = |index: &usize| !schema.columns[*index].ty.is_nullable();
        let dense = plan.steps.iter().flat_map(|step| if let Step::Dense(fields) = step { &fields[..] } else { &[] });
        let certain =
            dense.filter(|field| !field.is_optional && field.scalar.is_some()).filter_map(|field| field.column);
        let has_all_required =
            certain.filter(is_required).count() == (0..schema.columns.len()).filter(is_required).count();
        let rows = Rows::new(schema);
        let reader = RowReader { plan, rows, scratch: Vec::new(), rows_read: 0, saw_end: false, has_all_required };
        Self { reader, pending: Pending::default() }
    }
}

struct RowReader {
    plan: Plan,
    rows: Rows,
    scratch: Vec<u8>,
    rows_read: u64,
    saw_end: bool,
    /// The wire has no way to leave out a required column.
    has_all_required: bool,
}

impl RowReader {
    /// Gives the row's length.
    #[inline(always)]
    fn read(&mut self, input: &[u8]) -> Result<usize, Stop> {
        let mut reader = Reader(input);
        match reader.unsigned(2)? {
            _ if self.saw_end => return bad("there is more after the end-of-stream mark"),
            0 => {}
            END_OF_STREAM => {
                self.saw_end = true;
                return Ok(2);
            }
            table => {
                return bad(format_args!("the table index is {table}, not 0; the Skiff schema may not fit the data"));
            }
        }
        let (rows, scratch, names) = (&mut self.rows, &mut self.scratch, &self.plan.selection.names);
        for step in &self.plan.steps {
            match step {
                Step::Dense(fields) => {
                    let mut rest = &fields[..];
                    while let [field, later @ ..] = &rest[store_dense(rest, &mut reader.0, rows.cells())..] {
                        (reader, rest) = (read_field(reader, field, names, rows, scratch)?, later);
                    }
                }
                Step::Sparse(fields) => loop {
                    reader.0 = store_sparse(fields, reader.0, rows.cells());
                    let tag = reader.unsigned(2)?;
                    match fields.get(tag as usize) {
                        Some(field) => reader = read_field(reader, field, names, rows, scratch)?,
                        None if tag == 0xFFFF => break,
                        None => return bad(format_args!("$sparse_columns has no child {tag}")),
                    }
                },
                Step::Other => read_other(reader.string()?, rows, scratch)?,
                Step::KeySwitch => drop(reader.flag()?),
                Step::RemainingBytes => drop(reader.array::<4>()?),
                Step::Index { tags, .. } => match reader.array()? {
                    [1] => drop(reader.array::<8>()?),
                    [tag] if tag < *tags => {}
                    [tag] => return bad(format_args!("the index has no child {tag}")),
                },
            }
        }
        let length = input.len() - reader.0.len();
        Pending::check_size(length)?;
        if self.has_all_required {
            rows.end_whole_row(length);
        } else {
            rows.end_row(length)?;
        }
        self.rows_read += 1;
        Ok(length)
    }

    /// Reads rows until the batch is full. Gives the bytes used, and why it stopped short if it did.
    #[inline(never)]
    fn fill(&mut self, input: &[u8]) -> (usize, Result<(), Stop>) {
        let mut at = 0;
        while at < input.len() && !self.rows.is_full() {
            match self.read(&input[at..]) {
                Ok(length) => at += length,
                Err(stop) => return (at, Err(stop)),
            }
        }
        (at, Ok(()))
    }
}

/// Reads what the fast path does not, or says why it cannot be read.
#[inline(never)]
fn read_field<'a>(
    mut reader: Reader<'a>,
    field: &Field,
    names: &[Vec<u8>],
    rows: &mut Rows,
    scratch: &mut Vec<u8>,
) -> Result<Reader<'a>, Stop> {
    let in_column = |stop: Stop| stop.map(|fault| fault.in_column(&names[field.index]));
    let layout = if !field.is_optional || reader.flag().map_err(in_column)? { &field.layout } else { &Layout::Nothing };
    let cell = match reader.scalar(layout).map_err(in_column)? {
        Some(cell) => cell,
        None => {
            scratch.clear();
            reader.composite(layout, scratch).map_err(in_column)?;
            if scratch.starts_with(b"<") {
                return bad("a cell cannot have attributes").map_err(in_column);
            }
            Cell::Yson(scratch).unwrapped()
        }
    };
    match field.column {
        Some(column) => rows.push(column, cell)?,
        None if cell == Cell::Null && rows.schema().strict => {}
        None => rows.push_other(&names[field.index], cell)?,
    }
    Ok(reader)
}

#[inline(never)]
fn read_other(map: &[u8], rows: &mut Rows, scratch: &mut Vec<u8>) -> Result<()> {
    if wire::skip(map, 0) == Some(map.len())
        && let Some(mut pairs) = wire::pairs(map)
        && pairs.all(|(name, _)| rows.find(name).is_none())
    {
        return wire::pairs(map).into_iter().flatten().try_for_each(|(name, cell)| rows.push_other(name, cell));
    }
    let malformed = |error| Fault::data(format!("$other_columns: {error}"));
    let mut parser = Parser::new(map, yson::Kind::Node);
    if parser.event().map_err(malformed)? != Event::BeginMap {
        return Err(Fault::data("$other_columns is not a map"));
    }
    let any = Type::optional(Primitive::Yson);
    while let Event::Key(name) = parser.event().map_err(malformed)? {
        let column = rows.find(&name);
        let ty = column.map_or(&any, |column| &rows.schema().columns[column].ty);
        let first = parser.event().map_err(malformed)?;
        scratch.clear();
        RESPELLER.value_from(ty, first, &mut parser, scratch).map_err(|error| Fault::data(error).in_column(&name))?;
        let cell = Cell::Yson(scratch).unwrapped();
        match column {
            Some(column) => {
                check_cell(ty, cell).map_err(|fault| fault.in_column(&name))?;
                rows.push(column, cell)?;
            }
            None => rows.push_other(&name, cell)?,
        }
    }
    parser.finish().map_err(malformed)
}

impl Decoder for SkiffDecoder {
    ytferry_rows::keep_input_pending!();

    fn next_batch(&mut self) -> Result<Option<Decoded>> {
        if !self.pending.is_ready() {
            return Ok(None);
        }
        let first_row = self.reader.rows_read + 1;
        let (used, outcome) = self.reader.fill(self.pending.rest());
        self.pending.skip(used);
        let RowReader { rows, rows_read, .. } = &mut self.reader;
        rows.abandon_row();
        let decoded = rows.take();
        if let Some(Err(mut fault)) = decoded.as_ref().map(|decoded| rows.check_scalars(&decoded.batch)) {
            let row = first_row + u64::from(fault.row.take().unwrap_or(0));
            return Err(fault.at(format_args!("row {row}")));
        }
        match outcome {
            Ok(()) => Ok(()),
            Err(Some(fault)) => Err(fault),
            Err(None) if self.pending.has_ended() => Err(Fault::data("the input ends inside the row")),
            Err(None) => self.pending.wait(),
        }
        .map_err(|fault| {
            fault.at(format_args!("row {}, which starts at byte {}", *rows_read + 1, self.pending.offset()))
        })?;
        Ok(decoded)
    }
}
