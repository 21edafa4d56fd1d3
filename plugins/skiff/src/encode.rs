use ytferry_sdk::schema::cell::{Respeller, Spelling};
use ytferry_sdk::{Batch, Cell, Encoder, Fault, Format, Result, Schema, wire};

use crate::layout::Layout;
use crate::plan::{Field, Plan, Step};

pub struct SkiffEncoder {
    plan: Plan,
    schema: Schema,
    row_index: i64,
    range_index: i64,
    /// The next row does not follow from the last, so it states its indexes.
    has_jumped: bool,
}

impl SkiffEncoder {
    pub fn new(format: &Format, schema: &Schema) -> Result<Self> {
        let plan = crate::plan(format, schema)?;
        if let Some(&column) = plan.unnamed.first().filter(|_| !plan.has_other()) {
            return Err(undescribed(&schema.columns[column].name, Fault::options));
        }
        Ok(Self { plan, schema: schema.clone(), row_index: 0, range_index: 0, has_jumped: true })
    }

    /// Sets the `$row_index` and `$range_index` of the next row. Both start at 0.
    pub fn seek(&mut self, row_index: i64, range_index: i64) {
        (self.row_index, self.range_index, self.has_jumped) = (row_index, range_index, true);
    }

    #[inline(always)]
    fn write_row<'a>(&self, batch: &'a Batch, row: usize, spare: &mut Spare<'a>, out: &mut Vec<u8>) -> Result<()> {
        let selection = &self.plan.selection;
        spare.left_over.clear();
        selection.sort_other(batch, row, &mut spare.cells, |name, cell| spare.left_over.push((name, cell)));
        let cell_of = |field: &Field| selection.cell(batch, row, field.index, &spare.cells);
        let in_column = |fault: Fault, field: &Field| fault.in_column(&selection.names[field.index]);
        let mut size_at = None;
        out.extend_from_slice(&[0, 0]);
        for step in &self.plan.steps {
            match step {
                Step::Dense(field) => {
                    write_cell(&field.layout, cell_of(field), out).map_err(|it| in_column(it, field))?
                }
                Step::Sparse(fields) => {
                    for (tag, field) in (0_u16..).zip(fields) {
                        let cell = cell_of(field);
                        if !matches!(cell, Cell::Null) {
                            out.extend_from_slice(&tag.to_le_bytes());
                            write_cell(&field.layout, cell, out).map_err(|fault| in_column(fault, field))?;
                        }
                    }
                    out.extend_from_slice(&[0xFF, 0xFF]);
                }
                Step::Other => self.write_other(batch, row, &spare.left_over, out)?,
                Step::KeySwitch => out.push(0),
                Step::Index { of_row, .. } if self.has_jumped => {
                    out.push(1);
                    out.extend_from_slice(&if *of_row { self.row_index } else { self.range_index }.to_le_bytes());
                }
                Step::Index { .. } => out.push(0),
                Step::RemainingBytes => size_at = Some(open_size(out)),
            }
        }
        if let Some(at) = size_at {
            close_size(out, at);
        }
        match spare.left_over.first() {
            Some((name, _)) if !self.plan.has_other() => Err(undescribed(name, Fault::data)),
            _ => Ok(()),
        }
    }

    fn write_other(&self, batch: &Batch, row: usize, left_over: &[(&[u8], Cell)], out: &mut Vec<u8>) -> Result<()> {
        let size_at = open_size(out);
        out.push(b'{');
        for &index in &self.plan.unnamed {
            let declared = &self.schema.columns[index];
            wire::write_key(out, &declared.name);
            match batch.columns[index].get(row) {
                Cell::Yson(node) if Spelling::NAMED.affects(&declared.ty) => {
                    let naming =
                        Respeller { from: Some(Spelling::POSITIONAL), to: Spelling::NAMED, convert_numbers: false };
                    naming
                        .value(&declared.ty, node, out)
                        .map_err(|error| Fault::data(error).in_column(&declared.name))?;
                }
                cell => wire::write_cell(out, cell),
            }
            out.push(b';');
        }
        left_over.iter().for_each(|(name, cell)| wire::write_pair(out, name, *cell));
        out.push(b'}');
        close_size(out, size_at);
        Ok(())
    }
}

/// Room that one row after another uses.
#[derive(Default)]
struct Spare<'a> {
    cells: Vec<Cell<'a>>,
    left_over: Vec<(&'a [u8], Cell<'a>)>,
}

impl Encoder for SkiffEncoder {
    fn encode(&mut self, batch: &Batch, out: &mut Vec<u8>) -> Result<()> {
        out.reserve(batch.byte_size());
        let mut spare = Spare::default();
        for row in 0..batch.rows {
            self.write_row(batch, row, &mut spare, out).map_err(|fault| fault.in_row(row))?;
            (self.row_index, self.has_jumped) = (self.row_index + 1, false);
        }
        Ok(())
    }
}

fn undescribed(column: &[u8], fault: fn(&'static str) -> Fault) -> Fault {
    fault("the Skiff schema does not describe it, and has no $other_columns").in_column(column)
}

/// Leaves room for the size of what follows.
#[inline]
fn open_size(out: &mut Vec<u8>) -> usize {
    out.extend_from_slice(&[0; 4]);
    out.len()
}

#[inline]
fn close_size(out: &mut [u8], start: usize) {
    let size = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&size.to_le_bytes());
}

#[inline(always)]
fn write_fixed(value: u64, width: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(&value.to_le_bytes());
    out.truncate(out.len() - 8 + width);
}

#[cold]
fn misfit(cell: Cell<'_>) -> Fault {
    Fault::data(format!("the column's wire type cannot hold this {}", cell.kind_name())).with_value(cell)
}

#[inline(always)]
fn write_cell(mut layout: &Layout, cell: Cell<'_>, out: &mut Vec<u8>) -> Result<()> {
    if let Layout::Optional { item, wrapped: false } = layout {
        out.push(u8::from(!matches!(cell, Cell::Null)));
        layout = if matches!(cell, Cell::Null) { &Layout::Nothing } else { item };
    }
    match (layout, cell) {
        (&Layout::Signed { width, min, max }, Cell::Int64(value)) if (min..=max).contains(&value) => {
            write_fixed(value as u64, width, out);
        }
        (&Layout::Unsigned { width, max }, Cell::Uint64(value)) if value <= max => write_fixed(value, width, out),
        (Layout::Double(_), Cell::Double(value)) => out.extend_from_slice(&value.to_le_bytes()),
        (Layout::Boolean, Cell::Boolean(value)) => out.push(value.into()),
        (Layout::String(_), Cell::String(bytes)) => {
            out.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
            ytferry_rows::append(out, bytes);
        }
        (Layout::Nothing, Cell::Null) => {}
        _ => return write_uncommon(layout, cell, out),
    }
    Ok(())
}

fn write_uncommon(layout: &Layout, cell: Cell<'_>, out: &mut Vec<u8>) -> Result<()> {
    match (layout, cell) {
        (Layout::Yson(_), cell) => {
            let size_at = open_size(out);
            wire::write_cell(out, cell);
            close_size(out, size_at);
        }
        (Layout::Reversed { width, precision }, Cell::String(bytes)) if bytes.len() == *width => {
            out.extend(bytes.iter().rev());
            if let (Some(top), Some(_)) = (out.last_mut(), precision) {
                *top ^= 0x80;
            }
        }
        (Layout::Optional { .. }, Cell::Null) => out.push(0),
        (_, Cell::Yson(node)) => drop(write_node(layout, node, 0, out).ok_or_else(|| misfit(cell.unwrapped()))?),
        _ => return Err(misfit(cell)),
    }
    Ok(())
}

/// Writes the value that stands at `at`, and gives the position after it; `None` if it does not fit the layout.
#[inline(always)]
fn write_node(layout: &Layout, node: &[u8], at: usize, out: &mut Vec<u8>) -> Option<usize> {
    match wire::read_scalar(node, at) {
        Some((cell, end)) => write_cell(layout, cell, out).ok().map(|()| end),
        None => write_composite(layout, node, at, out),
    }
}

fn write_composite(layout: &Layout, node: &[u8], start: usize, out: &mut Vec<u8>) -> Option<usize> {
    let item = |layout, at, out: &mut Vec<u8>| wire::expect(node, write_node(layout, node, at, out)?, b';');
    let mut at = wire::expect(node, start, b'[');
    match layout {
        Layout::Yson(_) => {
            let end = wire::skip(node, start)?;
            return write_uncommon(layout, Cell::Yson(&node[start..end]), out).ok().map(|()| end);
        }
        Layout::Optional { item: inner, wrapped } => {
            out.push(1);
            if !wrapped {
                return write_composite(inner, node, start, out);
            }
            at = item(inner, at?, out);
        }
        Layout::List(inner) => {
            while *node.get(at?)? != b']' {
                out.push(0);
                at = item(inner, at?, out);
            }
            out.push(0xFF);
        }
        Layout::Tuple(items) => at = items.iter().try_fold(at?, |at, inner| item(inner, at, out)),
        Layout::Variant { tag_width, alternatives } => {
            let (Cell::Int64(tag), end) = wire::read_scalar(node, at?)? else { return None };
            write_fixed(tag as u64, *tag_width, out);
            at = item(alternatives.get(usize::try_from(tag).ok()?)?, end + 1, out);
        }
        _ => return None,
    }
    wire::expect(node, at?, b']')
}
