//! Builds a transform's answer row by row.

use crate::{Cell, Column, Kind, Plan, Result, Strings, Transformed, Transformer};

/// Takes the output rows of one input row: push a cell to each written column, then end the row.
pub struct Output {
    columns: Vec<Column>,
    labels: Option<Strings>,
    origins: Vec<u32>,
    input_row: u32,
}

impl Output {
    /// `column` is a position in the plan's `writes`.
    #[inline(always)]
    pub fn push(&mut self, column: usize, cell: Cell<'_>) -> Result<()> {
        Ok(self.columns[column].push(cell)?)
    }

    /// Names the table that the row belongs in, if the plan has `labels`.
    pub fn label(&mut self, table: &str) {
        self.labels.iter_mut().for_each(|labels| labels.push(table.as_bytes()));
    }

    #[inline(always)]
    pub fn end_row(&mut self) {
        self.origins.push(self.input_row);
    }

    #[cold]
    fn truncate(&mut self, rows: usize) {
        self.origins.truncate(rows);
        self.columns.iter_mut().for_each(|column| column.truncate(rows));
        self.labels.iter_mut().for_each(|labels| labels.truncate(rows));
    }
}

/// What [`Transform::open`](crate::Transform::open) returns for a transform that goes row by row.
///
/// `transform` is given the plan's `reads` and the index of a row. An error makes that row a bad one, and takes
/// back its output.
pub fn by_row(
    plan: Plan,
    mut transform: impl FnMut(&[Column], usize, &mut Output) -> Result<()> + Send + 'static,
) -> Result<(Plan, Box<dyn Transformer>)> {
    let declared = plan.clone();
    let apply =
        move |rows, columns: Vec<Column>| Ok(each_row(&plan, rows, |row, output| transform(&columns, row, output)));
    Ok((declared, Box::new(apply)))
}

#[inline]
fn each_row(plan: &Plan, rows: usize, mut transform: impl FnMut(usize, &mut Output) -> Result<()>) -> Transformed {
    let columns = plan.writes.iter().map(|(_, ty)| Column::new(Kind::of(ty))).collect();
    let labels = plan.labels.then(Strings::default);
    let mut output = Output { columns, labels, origins: Vec::with_capacity(rows), input_row: 0 };
    let mut faults = Vec::new();
    for row in 0..rows {
        let before = output.origins.len();
        output.input_row = row as u32;
        if let Err(fault) = transform(row, &mut output) {
            output.truncate(before);
            faults.push(fault.in_row(row));
        }
    }
    let is_one_to_one = output.origins.iter().copied().eq(0..rows as u32);
    let origins = (!is_one_to_one).then_some(output.origins);
    Transformed { origins, columns: output.columns, labels: output.labels, faults }
}
