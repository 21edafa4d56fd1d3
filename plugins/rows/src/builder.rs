use std::ops::Range;

use ytferry_sdk::{BATCH_BYTES, Batch, Cell, Column, Decoded, Fault, Reject, Result, Schema, Values};

use crate::NameMap;

struct Slot {
    /// How many cells the column has. Nulls are filled in only before a value and at the end of the batch.
    filled: usize,
    /// One more than the last row that gave this column a cell.
    seen_until: usize,
    required: bool,
}

/// Gathers rows whose cells come in any order, or not at all.
pub struct Rows {
    schema: Schema,
    batch: Batch,
    rejects: Vec<Reject>,
    slots: Vec<Slot>,
    positions: NameMap<usize>,
    next_column: usize,
    required: usize,
    required_seen: usize,
    /// Where the names of the current row's undeclared columns stand in `batch.other`.
    other_names: Vec<Range<usize>>,
    most_rows: usize,
    input_bytes: usize,
}

impl Rows {
    pub fn new(schema: &Schema) -> Self {
        let slots: Vec<_> = (schema.columns.iter())
            .map(|column| Slot {
                filled: 0,
                seen_until: 0,
                required: !column.ty.is_nullable() && !column.is_computed(),
            })
            .collect();
        Self {
            batch: Batch::new(schema),
            rejects: Vec::new(),
            positions: schema.columns.iter().enumerate().map(|(index, column)| (column.name.to_vec(), index)).collect(),
            next_column: 0,
            required: slots.iter().filter(|slot| slot.required).count(),
            required_seen: 0,
            other_names: Vec::new(),
            most_rows: Batch::max_rows(schema),
            input_bytes: 0,
            slots,
            schema: schema.clone(),
        }
    }

    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The position of a declared column. It is quickest when names come in the schema's order.
    #[inline]
    pub fn find(&mut self, name: &[u8]) -> Option<usize> {
        let index = match self.schema.columns.get(self.next_column) {
            Some(expected) if same_name(&expected.name, name) => self.next_column,
            _ => *self.positions.get(name)?,
        };
        self.next_column = index + 1;
        Some(index)
    }

    /// Gives a declared column its cell, which the caller has checked against the type.
    #[inline(always)]
    pub fn push(&mut self, index: usize, cell: Cell<'_>) -> Result<()> {
        let (slot, row) = (&mut self.slots[index], self.batch.rows);
        if slot.seen_until > row {
            return Err(self.fault(index, "it occurs twice in the row"));
        }
        slot.seen_until = row + 1;
        if matches!(cell, Cell::Null | Cell::Yson(b"#")) {
            return if slot.required {
                Err(self.fault(index, "it is required, and the value is null"))
            } else {
                Ok(())
            };
        }
        let column = &mut self.batch.columns[index];
        if slot.filled < row {
            pad(column, slot.filled..row);
        }
        slot.filled = row + 1;
        self.required_seen += usize::from(slot.required);
        if let (Values::String(strings), Cell::String(bytes)) | (Values::Yson(strings), Cell::Yson(bytes)) =
            (&mut column.values, cell)
        {
            crate::append(&mut strings.data, bytes);
            strings.end_string();
            return Ok(());
        }
        column.push(cell).map_err(|mismatch| self.fault(index, mismatch))
    }

    /// Gives the row a column that the schema does not declare.
    pub fn push_other(&mut self, name: &[u8], cell: Cell<'_>) -> Result<()> {
        let Some(other) = &mut self.batch.other else {
            return Err(Fault::data(format!("the schema is strict: {}", self.schema.unknown_column(name))));
        };
        if matches!(cell, Cell::Yson([b'<', ..])) {
            return Err(Fault::data("a cell cannot have attributes").in_column(name));
        }
        if self.other_names.is_empty() {
            other.data.push(b'{');
        }
        crate::write_cell(&mut other.data, Cell::String(name));
        other.data.push(b'=');
        let name_end = other.data.len() - 1;
        self.other_names.push(name_end - name.len()..name_end);
        crate::write_cell(&mut other.data, cell);
        other.data.push(b';');
        Ok(())
    }

    /// Completes a row that took `input_bytes`. After an error the row has to be abandoned.
    #[inline]
    pub fn end_row(&mut self, input_bytes: usize) -> Result<()> {
        if self.required_seen != self.required {
            let lacking = self.slots.iter().position(|slot| slot.required && slot.filled <= self.batch.rows);
            return Err(self.fault(lacking.unwrap_or(0), "it is required, and the row lacks it"));
        }
        if self.batch.other.is_some() {
            self.end_other()?;
        }
        self.batch.rows += 1;
        self.input_bytes += input_bytes;
        (self.next_column, self.required_seen) = (0, 0);
        Ok(())
    }

    fn end_other(&mut self) -> Result<()> {
        let Some(other) = &mut self.batch.other else { return Ok(()) };
        let name = |span: &Range<usize>| &other.data[span.clone()];
        self.other_names.sort_unstable_by(|a, b| a.len().cmp(&b.len()).then_with(|| name(a).cmp(name(b))));
        if let Some(pair) = self.other_names.windows(2).find(|pair| name(&pair[0]) == name(&pair[1])) {
            return Err(Fault::data("it occurs twice in the row").in_column(name(&pair[0])));
        }
        if self.other_names.is_empty() {
            other.data.push(b'{');
        }
        other.data.push(b'}');
        other.end_string();
        self.other_names.clear();
        Ok(())
    }

    /// Takes back the cells of the unfinished row.
    pub fn abandon_row(&mut self) {
        self.batch.abandon_row();
        for slot in &mut self.slots {
            slot.filled = slot.filled.min(self.batch.rows);
            slot.seen_until = 0;
        }
        self.other_names.clear();
        (self.next_column, self.required_seen) = (0, 0);
    }

    /// Abandons the row, and hands it to the host with the reason.
    pub fn reject(&mut self, fault: Fault, raw: &[u8]) {
        self.abandon_row();
        // Counted as large, so that a file of bad rows is reported without delay.
        self.input_bytes += raw.len() + 1024;
        self.rejects.push(Reject { fault: fault.in_row(self.batch.rows), raw: raw.to_vec() });
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.input_bytes >= BATCH_BYTES || self.batch.rows >= self.most_rows
    }

    /// The finished rows and rejects, if there are any.
    pub fn take(&mut self) -> Option<Decoded> {
        if self.batch.rows == 0 && self.rejects.is_empty() {
            return None;
        }
        for (slot, column) in self.slots.iter_mut().zip(&mut self.batch.columns) {
            pad(column, slot.filled..self.batch.rows);
            (slot.filled, slot.seen_until) = (0, 0);
        }
        self.input_bytes = 0;
        Some(Decoded { batch: self.batch.take(), rejects: std::mem::take(&mut self.rejects) })
    }

    #[cold]
    fn fault(&self, index: usize, reason: impl std::fmt::Display) -> Fault {
        Fault::data(reason).in_column(&self.schema.columns[index].name)
    }
}

/// Spares short names a call to `memcmp`, which is dear in WebAssembly.
#[inline(always)]
pub fn same_name(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len()
        && match a.len() {
            0 => true,
            length @ 1..4 => a[0] == b[0] && a[length / 2] == b[length / 2] && a[length - 1] == b[length - 1],
            4..8 => a.first_chunk::<4>() == b.first_chunk() && a.last_chunk::<4>() == b.last_chunk(),
            8..=16 => a.first_chunk::<8>() == b.first_chunk() && a.last_chunk::<8>() == b.last_chunk(),
            _ => a == b,
        }
}

/// Appends nulls for `rows`.
fn pad(column: &mut Column, rows: Range<usize>) {
    if rows.len() <= 2 {
        return rows.for_each(|_| column.push_null());
    }
    column.validity.clear(rows.end - 1);
    let (bits, first, last) = (&mut column.validity.0, rows.start / 8, (rows.end - 1) / 8);
    let (before, after) = (!(0xFF << (rows.start % 8)), 0xFE << ((rows.end - 1) % 8));
    if first == last {
        bits[first] &= before | after;
    } else {
        bits[first] &= before;
        bits[first + 1..last].fill(0);
        bits[last] &= after;
    }
    match &mut column.values {
        Values::Int64(values) => values.resize(rows.end, 0),
        Values::Uint64(values) => values.resize(rows.end, 0),
        Values::Double(values) => values.resize(rows.end, 0.0),
        Values::Boolean(values) => values.resize(rows.end, false),
        Values::String(values) | Values::Yson(values) => values.offsets.resize(rows.end + 1, values.data.len() as u32),
    }
}
