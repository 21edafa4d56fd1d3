use ytferry_rows::{Pending, Rows, write_cell};
use ytferry_sdk::schema::cell::{Respeller, Spelling, check_decimal, check_string};
use ytferry_sdk::yson::{self, Event, Parser};
use ytferry_sdk::{Cell, Decoded, Decoder, Fault, Primitive, Result, Schema, Type, check_cell, skip_typed};

use crate::layout::Layout;
use crate::plan::{Field, Plan, Step};

const END_OF_STREAM: u64 = 0xFFFF;
const RESPELLER: Respeller = Respeller { from: None, to: Spelling::POSITIONAL, convert_numbers: false };

/// Why a row was not read: `None` if the input ends inside it.
type Stop = Option<Fault>;

#[cold]
fn bad<T>(reason: impl std::fmt::Display) -> Result<T, Stop> {
    Err(Some(Fault::data(reason)))
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    #[inline(always)]
    fn bytes(&mut self, length: usize) -> Result<&'a [u8], Stop> {
        let (bytes, rest) = self.0.split_at_checked(length).ok_or(None)?;
        self.0 = rest;
        Ok(bytes)
    }

    #[inline(always)]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], Stop> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(None)?;
        self.0 = rest;
        Ok(*bytes)
    }

    #[inline(always)]
    fn unsigned(&mut self, width: usize) -> Result<u64, Stop> {
        Ok(match width {
            8 => u64::from_le_bytes(self.array()?),
            1 => u8::from_le_bytes(self.array()?).into(),
            2 => u16::from_le_bytes(self.array()?).into(),
            _ => u32::from_le_bytes(self.array()?).into(),
        })
    }

    #[inline(always)]
    fn flag(&mut self) -> Result<bool, Stop> {
        match self.array()? {
            [flag @ ..2] => Ok(flag == 1),
            [other] => bad(format_args!("expected the byte 0 or 1, found {other}")),
        }
    }

    #[inline(always)]
    fn string(&mut self) -> Result<&'a [u8], Stop> {
        let length = u32::from_le_bytes(self.array()?) as usize;
        Pending::check_size(length)?;
        self.bytes(length)
    }

    /// Reads a value that a cell can borrow from the input; any other is left unread.
    #[inline(always)]
    fn scalar(&mut self, layout: &Layout) -> Result<Option<Cell<'a>>, Stop> {
        let out_of_range = |cell| Err(Some(Fault::data("it is out of range for the column").with_value(cell)));
        Ok(Some(match *layout {
            Layout::Nothing => Cell::Null,
            Layout::Boolean => Cell::Boolean(self.flag()?),
            Layout::Signed { width, min, max } => {
                let spare = 64 - 8 * width;
                match (self.unsigned(width)? as i64) << spare >> spare {
                    value if (min..=max).contains(&value) => Cell::Int64(value),
                    value => return out_of_range(Cell::Int64(value)),
                }
            }
            Layout::Unsigned { width, max } => match self.unsigned(width)? {
                value if value <= max => Cell::Uint64(value),
                value => return out_of_range(Cell::Uint64(value)),
            },
            Layout::Double(primitive) => {
                let cell = Cell::Double(f64::from_le_bytes(self.array()?));
                if primitive != Primitive::Double {
                    check_cell(&primitive.into(), cell)?;
                }
                cell
            }
            Layout::String(primitive) => {
                let bytes = self.string()?;
                if primitive != Primitive::String {
                    check_string(primitive, bytes).map_err(Fault::data)?;
                }
                Cell::String(bytes)
            }
            _ => return Ok(None),
        }))
    }

    /// Appends any value as canonical YSON.
    #[inline(always)]
    fn node(&mut self, layout: &Layout, out: &mut Vec<u8>) -> Result<(), Stop> {
        match self.scalar(layout)? {
            Some(cell) => write_cell(out, cell),
            None => self.composite(layout, out)?,
        }
        Ok(())
    }

    fn composite(&mut self, layout: &Layout, out: &mut Vec<u8>) -> Result<(), Stop> {
        match layout {
            Layout::Reversed { width, precision } => {
                let bytes = self.bytes(*width)?;
                write_cell(out, Cell::String(bytes));
                let start = out.len() - width;
                out[start..].reverse();
                if let Some(precision) = precision {
                    out[start] ^= 0x80;
                    check_decimal(*precision, &out[start..]).map_err(Fault::data)?;
                }
            }
            Layout::Yson(ty) => write_canonical(ty, self.string()?, out)?,
            Layout::Optional { .. } if !self.flag()? => out.push(b'#'),
            Layout::Optional { item, wrapped: false } => self.node(item, out)?,
            Layout::Optional { item, wrapped: true } => self.tuple(std::slice::from_ref(item), out)?,
            Layout::Tuple(items) => self.tuple(items, out)?,
            Layout::List(item) => {
                out.push(b'[');
                loop {
                    match self.array()? {
                        [0] => self.node(item, out)?,
                        [0xFF] => break,
                        [tag] => return bad(format_args!("a list has no child {tag}")),
                    }
                    out.push(b';');
                    // Items without bytes on the wire still take room here.
                    Pending::check_size(out.len())?;
                }
                out.push(b']');
            }
            Layout::Variant { tag_width, alternatives } => {
                let tag = self.unsigned(*tag_width)?;
                let Some(item) = alternatives.get(tag as usize) else {
                    return bad(format_args!("the variant has no child {tag}"));
                };
                out.push(b'[');
                write_cell(out, Cell::Int64(tag as i64));
                out.push(b';');
                self.node(item, out)?;
                out.extend_from_slice(b";]");
            }
            _ => {}
        }
        Ok(())
    }

    fn tuple(&mut self, items: &[Layout], out: &mut Vec<u8>) -> Result<(), Stop> {
        out.push(b'[');
        for item in items {
            self.node(item, out)?;
            out.push(b';');
        }
        out.push(b']');
        Ok(())
    }
}

/// A `yson32` may be spelled in any way.
fn write_canonical(ty: &Type, node: &[u8], out: &mut Vec<u8>) -> Result<()> {
    if skip_typed(ty, node, 0) == Some(node.len()) {
        out.extend_from_slice(node);
        return Ok(());
    }
    let start = out.len();
    RESPELLER.value(ty, node, out).map_err(Fault::data)?;
    skip_typed(ty, out, start).map(drop).ok_or_else(|| Fault::data("values are nested more than 255 deep"))
}

pub(crate) struct SkiffDecoder {
    plan: Plan,
    pending: Pending,
    rows: Rows,
    scratch: Vec<u8>,
    rows_read: u64,
    saw_end: bool,
}

impl SkiffDecoder {
    pub(crate) fn new(plan: Plan, schema: &Schema) -> Self {
        let rows = Rows::new(schema);
        Self { plan, pending: Pending::default(), rows, scratch: Vec::new(), rows_read: 0, saw_end: false }
    }

    /// Gives the row's length.
    #[inline(always)]
    fn read_row(&mut self) -> Result<usize, Stop> {
        let input = self.pending.rest();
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
                Step::Dense(field) => read_field(&mut reader, field, names, rows, scratch)?,
                Step::Sparse(fields) => loop {
                    let tag = reader.unsigned(2)?;
                    match fields.get(tag as usize) {
                        Some(field) => read_field(&mut reader, field, names, rows, scratch)?,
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
        rows.end_row(length)?;
        self.rows_read += 1;
        Ok(length)
    }
}

#[inline(always)]
fn read_field(
    reader: &mut Reader,
    field: &Field,
    names: &[Vec<u8>],
    rows: &mut Rows,
    scratch: &mut Vec<u8>,
) -> Result<(), Stop> {
    let in_column = |stop: Stop| stop.map(|fault| fault.in_column(&names[field.index]));
    let layout = match &field.layout {
        Layout::Optional { item, wrapped: false } if reader.flag().map_err(in_column)? => item,
        Layout::Optional { wrapped: false, .. } => &Layout::Nothing,
        layout => layout,
    };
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
        Some(column) => Ok(rows.push(column, cell)?),
        None if cell == Cell::Null && rows.schema().strict => Ok(()),
        None => Ok(rows.push_other(&names[field.index], cell)?),
    }
}

fn read_other(map: &[u8], rows: &mut Rows, scratch: &mut Vec<u8>) -> Result<()> {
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
    fn push(&mut self, bytes: Vec<u8>) -> Result<()> {
        self.pending.push(bytes);
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.pending.end();
        Ok(())
    }

    fn next_batch(&mut self) -> Result<Option<Decoded>> {
        while self.pending.is_ready() && !self.rows.is_full() {
            let (row, offset) = (self.rows_read + 1, self.pending.offset());
            match self.read_row() {
                Ok(length) => self.pending.consume(length),
                Err(Some(fault)) => Err(fault),
                Err(None) if self.pending.has_ended() => Err(Fault::data("the input ends inside the row")),
                Err(None) => {
                    self.rows.abandon_row();
                    self.pending.wait()
                }
            }
            .map_err(|fault| fault.at(format_args!("row {row}, which starts at byte {offset}")))?;
        }
        Ok(self.rows.take())
    }
}
