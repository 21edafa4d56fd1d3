use ytferry_rows::Presence;
use ytferry_sdk::schema::cell::{Respeller, Spelling};
use ytferry_sdk::{Batch, Cell, Encoder, Fault, Format, Result, Schema, wire};

use crate::plan::{Field, Plan, Step};
use crate::scalars;
use crate::writer::{close_size, open_size, write_field};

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
        let write_slowly = |field: &Field, out: &mut Vec<u8>| {
            write_field(field, cell_of(field), out).map_err(|fault| fault.in_column(&selection.names[field.index]))
        };
        let mut size_at = None;
        out.extend_from_slice(&[0, 0]);
        for step in &self.plan.steps {
            match step {
                Step::Dense(fields) => {
                    let mut rest = &fields[..];
                    while let [field, later @ ..] = &rest[scalars::write_dense(rest, &batch.columns, row, out)..] {
                        write_slowly(field, out)?;
                        rest = later;
                    }
                }
                Step::Sparse(fields) => {
                    spare.sparse.for_each(row, |tag| {
                        let field = &fields[tag];
                        if field.column.is_none() && matches!(cell_of(field), Cell::Null) {
                            return Ok(());
                        }
                        out.extend_from_slice(&(tag as u16).to_le_bytes());
                        scalars::write(field, &batch.columns, row, out).map_or_else(|| write_slowly(field, out), Ok)
                    })?;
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

    #[inline(never)]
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
struct Spare<'a> {
    sparse: Presence,
    cells: Vec<Cell<'a>>,
    left_over: Vec<(&'a [u8], Cell<'a>)>,
}

impl Encoder for SkiffEncoder {
    fn encode(&mut self, batch: &Batch, out: &mut Vec<u8>) -> Result<()> {
        out.reserve(batch.byte_size() + batch.rows * (2 + batch.columns.len()) + 64);
        let sparse =
            self.plan.steps.iter().find_map(|step| if let Step::Sparse(all) = step { Some(&all[..]) } else { None });
        let columns = sparse.unwrap_or_default().iter().map(|field| field.column.map(|index| &batch.columns[index]));
        let mut spare = Spare { sparse: Presence::new(columns, batch.rows), cells: Vec::new(), left_over: Vec::new() };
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
