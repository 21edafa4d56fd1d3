use ytferry_sdk::{Batch, Cell, Primitive, Schema, Type, wire};

use crate::NameMap;

/// Columns that an encoder writes by name, whether the schema declares them or they ride among a row's other columns.
pub struct Selection {
    pub names: Vec<Vec<u8>>,
    /// For each name, its position in the schema.
    pub declared: Vec<Option<usize>>,
    undeclared: NameMap<usize>,
}

impl Selection {
    pub fn new(schema: &Schema, names: Vec<Vec<u8>>) -> Self {
        let positions: NameMap<_> = schema.columns.iter().map(|column| column.name.to_vec()).zip(0..).collect();
        let declared: Vec<_> = names.iter().map(|name| positions.get(name).copied()).collect();
        let undeclared = names.iter().cloned().zip(0..).filter(|(_, index)| declared[*index].is_none()).collect();
        Self { names, declared, undeclared }
    }

    /// The type of a selected column; an undeclared one may hold anything.
    pub fn type_of(&self, schema: &Schema, index: usize) -> Type {
        self.declared[index].map_or_else(|| Type::optional(Primitive::Yson), |at| schema.columns[at].ty.clone())
    }

    /// Sorts a row's other columns: the selected ones go to their places in `cells`, and the rest to `left_over`.
    #[inline]
    pub fn sort_other<'a>(
        &self,
        batch: &'a Batch,
        row: usize,
        cells: &mut Vec<Cell<'a>>,
        mut left_over: impl FnMut(&'a [u8], Cell<'a>),
    ) {
        let Some(other) = &batch.other else { return };
        cells.clear();
        cells.resize(if self.undeclared.is_empty() { 0 } else { self.names.len() }, Cell::Null);
        for (name, cell) in wire::pairs(other.get(row)).into_iter().flatten() {
            match self.undeclared.get(name) {
                Some(&index) => cells[index] = cell,
                None => left_over(name, cell),
            }
        }
    }

    /// The cell of a selected column, given the `cells` that [`sort_other`](Self::sort_other) filled for the row.
    #[inline(always)]
    pub fn cell<'a>(&self, batch: &'a Batch, row: usize, index: usize, cells: &[Cell<'a>]) -> Cell<'a> {
        match self.declared[index] {
            Some(column) => batch.columns[column].get(row),
            None => cells.get(index).copied().unwrap_or(Cell::Null),
        }
    }
}
