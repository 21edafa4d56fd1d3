use ytferry_sdk::schema::cell::{Respeller, Spelling};
use ytferry_sdk::{Batch, Cell, Encoder, Fault, Format, Result, Schema, Strings, wire};

use crate::pieces::{self, Piece, Prefix};
use crate::plan::{Field, Plan, Step};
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

    /// The parts of a row, for this batch.
    fn parts<'a>(&'a self, batch: &'a Batch) -> Vec<Part<'a>> {
        let mut parts = vec![Part::Plain(Piece::Constant(&[0, 0]))];
        let mut add = |piece: Result<Piece<'a>, Slow<'a>>| match (piece, parts.last_mut()) {
            (Ok(piece), _) => parts.push(Part::Plain(piece)),
            (Err(slow), Some(Part::Slow(run, _))) => run.push(slow),
            (Err(slow), _) => parts.push(Part::Slow(vec![slow], Strings::default())),
        };
        let piece = |field: &Field, prefix| field.scalar.as_ref()?.piece(batch, prefix);
        for step in &self.plan.steps {
            match step {
                Step::Dense(fields) => fields.iter().for_each(|field| {
                    let prefix = if field.is_optional { Prefix::Flag } else { Prefix::None };
                    add(piece(field, prefix).ok_or(Slow::Field(field, None)));
                }),
                Step::Sparse(fields) => {
                    for (field, tag) in fields.iter().zip(0..) {
                        let piece = piece(field, Prefix::Tag(tag)).filter(|_| !field.is_optional);
                        add(piece.ok_or(Slow::Field(field, Some(tag))));
                    }
                    add(Ok(Piece::Constant(&[0xFF, 0xFF])));
                }
                Step::Other => add(Err(Slow::Other)),
                Step::Index { of_row, .. } if self.has_jumped => {
                    add(Err(Slow::Index(if *of_row { self.row_index } else { self.range_index })));
                }
                Step::KeySwitch | Step::Index { .. } => add(Ok(Piece::Constant(&[0]))),
                Step::RemainingBytes => add(Ok(Piece::RemainingBytes)),
            }
        }
        parts
    }

    #[inline(always)]
    fn spell_row<'a>(
        &self,
        batch: &'a Batch,
        row: usize,
        spare: &mut Spare<'a>,
        parts: &mut [(&[Slow], &mut Strings)],
    ) -> Result<()> {
        let selection = &self.plan.selection;
        spare.left_over.clear();
        selection.sort_other(batch, row, &mut spare.cells, |name, cell| spare.left_over.push((name, cell)));
        for (run, spelled) in parts {
            let out = &mut spelled.data;
            for slow in *run {
                match *slow {
                    Slow::Field(field, tag) => {
                        let cell = selection.cell(batch, row, field.index, &spare.cells);
                        match tag {
                            Some(_) if matches!(cell, Cell::Null) => continue,
                            Some(tag) => wire::append_block(out, tag.to_le_bytes(), 2),
                            None => {}
                        }
                        write_field(field, cell, out)
                            .map_err(|fault| fault.in_column(&selection.names[field.index]))?;
                    }
                    Slow::Other => self.write_other(batch, row, &spare.left_over, out)?,
                    Slow::Index(index) if row == 0 => out.extend([1].into_iter().chain(index.to_le_bytes())),
                    Slow::Index(_) => out.push(0),
                }
            }
            spelled.end_string();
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

enum Part<'a> {
    Plain(Piece<'a>),
    /// A run that is written row by row, and its bytes.
    Slow(Vec<Slow<'a>>, Strings),
}

/// What is not a column of scalars that are known to fit.
enum Slow<'a> {
    /// With its tag, if it is sparse.
    Field(&'a Field, Option<u16>),
    Other,
    /// Stated in the first row.
    Index(i64),
}

/// Room that one row after another uses.
#[derive(Default)]
struct Spare<'a> {
    cells: Vec<Cell<'a>>,
    left_over: Vec<(&'a [u8], Cell<'a>)>,
}

impl Encoder for SkiffEncoder {
    fn encode(&mut self, batch: &Batch, out: &mut Vec<u8>) -> Result<()> {
        let (mut parts, mut spare) = (self.parts(batch), Spare::default());
        let slow = parts.iter_mut().filter_map(|part| match part {
            Part::Slow(run, spelled) => Some((&run[..], spelled)),
            Part::Plain(_) => None,
        });
        let mut slow: Vec<_> = slow.collect();
        if !slow.is_empty() || batch.other.is_some() {
            for row in 0..batch.rows {
                self.spell_row(batch, row, &mut spare, &mut slow).map_err(|fault| fault.in_row(row))?;
            }
        }
        let pieces = parts.iter().map(|part| match part {
            Part::Plain(piece) => *piece,
            Part::Slow(_, spelled) => Piece::Spelled(spelled),
        });
        out.reserve(batch.byte_size() + batch.rows * (2 + batch.columns.len()) + 64);
        pieces::write_rows(&pieces.collect::<Vec<_>>(), batch.rows, out);
        self.row_index += batch.rows as i64;
        self.has_jumped &= batch.rows == 0;
        Ok(())
    }
}

fn undescribed(column: &[u8], fault: fn(&'static str) -> Fault) -> Fault {
    fault("the Skiff schema does not describe it, and has no $other_columns").in_column(column)
}
