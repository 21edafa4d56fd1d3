use ytferry_sdk::{
    BATCH_BYTES, Batch, Cell, Decoded, Fault, Kind, KindMismatch, Reject, Result, Schema, Strings, wire,
};

use crate::cells::{BLOCK_ROWS, Cells, Lane, room_after};
use crate::names::{Names, OtherNames};

/// Gathers rows whose cells come in any order, or not at all.
pub struct Rows {
    schema: Schema,
    columns: Vec<Cells>,
    /// Its `data` ends with the opening brace of the next row's map.
    other: Option<Strings>,
    rejects: Vec<Reject>,
    names: Names,
    other_names: OtherNames,
    /// The columns in which every row needs a value.
    required: Vec<usize>,
    rows: usize,
    most_rows: usize,
    input_bytes: usize,
}

fn open_map(room: usize) -> Strings {
    let mut maps = Strings::default();
    maps.data.reserve(room);
    maps.data.push(b'{');
    maps
}

impl Rows {
    pub fn new(schema: &Schema) -> Self {
        let mut names = Names::default();
        let mut required = Vec::new();
        for column in &schema.columns {
            let index = names.add(&column.name);
            required.extend((!column.ty.is_nullable() && !column.is_computed()).then_some(index));
        }
        Self {
            columns: schema.columns.iter().map(|column| Cells::new(Kind::of(&column.ty))).collect(),
            other: (!schema.strict).then(|| open_map(0)),
            rejects: Vec::new(),
            names,
            other_names: OtherNames::default(),
            required,
            rows: 0,
            // Whole blocks, and enough of them that a wide table's many vectors are worth their cost.
            most_rows: Batch::max_rows(schema).next_multiple_of(BLOCK_ROWS),
            input_bytes: 0,
            schema: schema.clone(),
        }
    }

    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The position of a declared column. It is quickest when names come in the schema's order.
    #[inline(always)]
    pub fn find(&mut self, name: &[u8]) -> Option<usize> {
        self.names.find(name)
    }

    /// The column after the one that was last found.
    #[inline(always)]
    pub fn expected(&self) -> usize {
        self.names.expected
    }

    #[inline(always)]
    pub fn expect(&mut self, column: usize) {
        self.names.expected = column;
    }

    /// The declared columns and the current row's place in them, for a reader that knows each cell's kind.
    #[inline(always)]
    pub fn cells(&mut self) -> (&mut [Cells], Lane) {
        (&mut self.columns, Lane(self.rows))
    }

    /// Gives a declared column its cell, which the caller has checked against the type.
    #[inline(always)]
    pub fn push(&mut self, index: usize, cell: Cell<'_>) -> Result<()> {
        let (cells, lane) = (&mut self.columns[index], Lane(self.rows));
        if cells.is_taken(lane) {
            return Err(self.fault(index, "it occurs twice in the row"));
        }
        match (cells.kind, cell) {
            (Kind::Int64, Cell::Int64(value)) => cells.put(lane, value.cast_unsigned()),
            (Kind::Uint64, Cell::Uint64(value)) => cells.put(lane, value),
            (Kind::Double, Cell::Double(value)) => cells.put(lane, value.to_bits()),
            (Kind::Boolean, Cell::Boolean(value)) => cells.put(lane, value.into()),
            (_, Cell::Null | Cell::Yson(b"#")) => cells.put_null(lane),
            (Kind::String, Cell::String(bytes)) | (Kind::Yson, Cell::Yson(bytes)) => {
                wire::append_slice(&mut cells.data, bytes);
                cells.put_appended(lane);
            }
            (Kind::Yson, scalar) => {
                wire::write_cell(&mut cells.data, scalar);
                cells.put_appended(lane);
            }
            (expected, cell) => {
                return Err(self.fault(index, KindMismatch { expected, found: cell.kind().unwrap_or(Kind::Yson) }));
            }
        }
        Ok(())
    }

    /// Gives the row a column that the schema does not declare.
    pub fn push_other(&mut self, name: &[u8], cell: Cell<'_>) -> Result<()> {
        if matches!(cell, Cell::Yson([b'<', ..])) {
            return Err(Fault::data("a cell cannot have attributes").in_column(name));
        }
        let map = self.other_map(name)?;
        crate::write_cell(map, Cell::String(name));
        map.push(b'=');
        crate::write_cell(map, cell);
        map.push(b';');
        Ok(())
    }

    /// Where the caller is to append `name=value;` for an undeclared column.
    #[inline(always)]
    pub fn other_map(&mut self, name: &[u8]) -> Result<&mut Vec<u8>> {
        match &mut self.other {
            None => Err(Fault::data(format!("the schema is strict: {}", self.schema.unknown_column(name)))),
            Some(other) if self.other_names.add(name) => Ok(&mut other.data),
            Some(_) => Err(Fault::data("it occurs twice in the row").in_column(name)),
        }
    }

    /// Completes a row that took `input_bytes`. After an error the row has to be abandoned.
    #[inline(always)]
    pub fn end_row(&mut self, input_bytes: usize) -> Result<()> {
        if let Some(&lacking) = self.required.iter().find(|&&index| !self.columns[index].has_value(Lane(self.rows))) {
            return Err(self.fault(lacking, "it is required, so it cannot be null or left out"));
        }
        self.end_whole_row(input_bytes);
        Ok(())
    }

    /// As [`end_row`](Self::end_row), if the caller knows that every required column has its value.
    #[inline(always)]
    pub fn end_whole_row(&mut self, input_bytes: usize) {
        if let Some(other) = &mut self.other {
            other.data.extend_from_slice(b"}{");
            other.offsets.push(other.data.len() as u32 - 1);
            self.other_names.next_row();
        }
        self.rows += 1;
        self.input_bytes += input_bytes;
        self.names.expected = 0;
        if self.rows.is_multiple_of(BLOCK_ROWS) {
            self.flush();
        }
    }

    #[inline(never)]
    fn flush(&mut self) {
        self.columns.iter_mut().for_each(|cells| cells.flush(BLOCK_ROWS));
    }

    /// Takes back the cells of the unfinished row.
    pub fn abandon_row(&mut self) {
        self.columns.iter_mut().for_each(|cells| cells.take_back(Lane(self.rows)));
        if let Some(other) = &mut self.other {
            other.data.truncate(other.offsets[self.rows] as usize + 1);
            self.other_names.next_row();
        }
        self.names.expected = 0;
    }

    /// Abandons the row, and hands it to the host with the reason.
    pub fn reject(&mut self, fault: Fault, raw: &[u8]) {
        self.abandon_row();
        // Counted as large, so that a file of bad rows is reported without delay.
        self.input_bytes += raw.len() + 1024;
        self.rejects.push(Reject { fault: fault.in_row(self.rows), raw: raw.to_vec() });
    }

    /// What one push brought is better taken whole than with a sliver left over, hence the margin.
    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.input_bytes >= BATCH_BYTES + BATCH_BYTES / 4 || self.rows >= self.most_rows
    }

    /// The finished rows and rejects, if there are any.
    pub fn take(&mut self) -> Option<Decoded> {
        if self.rows == 0 && self.rejects.is_empty() {
            return None;
        }
        let rows = std::mem::take(&mut self.rows);
        let columns = self.columns.iter_mut().map(|cells| cells.take(rows)).collect();
        let other = self.other.as_mut().map(|other| {
            let mut maps = std::mem::replace(other, open_map(room_after(&other.data)));
            maps.truncate(rows);
            maps
        });
        self.input_bytes = 0;
        Some(Decoded {
            batch: Batch { rows, columns, other, ..Batch::default() },
            rejects: std::mem::take(&mut self.rejects),
        })
    }

    /// Checks the ranges and the UTF-8 of a batch's scalars, which is much quicker than doing so cell by cell.
    pub fn check_scalars(&self, batch: &Batch) -> Result<()> {
        let mut scalars = self.schema.columns.iter().zip(&batch.columns).filter(|(_, it)| it.kind() != Kind::Yson);
        scalars.try_for_each(|(declared, column)| {
            column.validate(batch.rows, &declared.ty).map_err(|fault| fault.in_column(&declared.name))
        })
    }

    #[cold]
    fn fault(&self, index: usize, reason: impl std::fmt::Display) -> Fault {
        Fault::data(reason).in_column(&self.schema.columns[index].name)
    }
}
