//! Checks cells against their types, and batches that come from a plugin against their schema.

use std::collections::HashSet;

use super::{Batch, Cell, Column, Fault, Kind, Plan, Result, Strings, Transformed, Values, wire};
use crate::schema::cell::{Respeller, Spelling, check_decimal, check_scalar, check_string};
use crate::schema::{Primitive, Schema, Type};
use crate::yson::ShapeError;

/// Checks that a cell is a value of `ty`: its kind, range, UTF-8, shape and spelling, and whether it may be null.
pub fn check_cell(ty: &Type, cell: Cell<'_>) -> Result<()> {
    match (ty.non_null(), cell.unwrapped().as_scalar()) {
        _ if cell == Cell::Null && ty.is_nullable() => Ok(()),
        _ if cell == Cell::Null => Err(ShapeError::new(format!("a value of type {ty} cannot be null"))),
        (Type::Primitive(primitive), Some(scalar)) if *primitive != Primitive::Yson => {
            check_scalar(*primitive, &scalar)
        }
        _ => check_as_node(ty, cell),
    }
    .map_err(|error| Fault::data(error).with_value(cell))
}

fn check_as_node(ty: &Type, cell: Cell<'_>) -> Result<(), ShapeError> {
    let mut written = Vec::new();
    let node = match (ty.non_null(), cell) {
        (Type::Decimal { precision, .. }, Cell::String(bytes)) => return check_decimal(*precision, bytes),
        (_, Cell::Yson(node)) => node,
        _ => {
            wire::write_cell(&mut written, cell);
            &written
        }
    };
    if is_cell_node(ty, node) {
        return Ok(());
    }
    if node.starts_with(b"<") {
        return Err(ShapeError::new("a cell cannot have attributes"));
    }
    // The slower checker says what is wrong.
    let positional = Respeller { from: Some(Spelling::POSITIONAL), to: Spelling::POSITIONAL, convert_numbers: false };
    positional.value(ty, node, &mut Vec::new())?;
    Err(ShapeError::new("the value is not canonical binary YSON"))
}

#[inline]
fn is_cell_node(ty: &Type, node: &[u8]) -> bool {
    !matches!(node, [b'#' | b'<', ..]) && skip_typed(ty, node, 0) == Some(node.len())
}

/// Steps over one canonical value of `ty`, or gives `None` if none stands at `at`.
#[inline(always)]
pub fn skip_typed(ty: &Type, bytes: &[u8], at: usize) -> Option<usize> {
    // The common scalars are settled here, without a call.
    let (Type::Primitive(primitive), marker) = (ty, *bytes.get(at)?) else { return skip_other(ty, bytes, at) };
    match (marker, primitive) {
        (wire::STRING, Primitive::String) => wire::read_string(bytes, at).map(|(_, end)| end),
        (wire::STRING, Primitive::Utf8) => {
            let (text, end) = wire::read_string(bytes, at)?;
            (wire::is_short_ascii(bytes, end - text.len(), text.len()) || is_utf8(text)).then_some(end)
        }
        (wire::INT64, Primitive::Int64) | (wire::UINT64, Primitive::Uint64) => {
            wire::read_varint(bytes, at + 1).map(|(_, end)| end)
        }
        (wire::INT64, Primitive::Int32) => {
            wire::read_varint(bytes, at + 1).filter(|(zigzag, _)| zigzag >> 32 == 0).map(|(_, end)| end)
        }
        (wire::DOUBLE, Primitive::Double) => (at + 9 <= bytes.len()).then_some(at + 9),
        (wire::FALSE | wire::TRUE, Primitive::Bool) => Some(at + 1),
        _ => skip_other(ty, bytes, at),
    }
}

fn is_utf8(bytes: &[u8]) -> bool {
    bytes.is_ascii() || simdutf8::basic::from_utf8(bytes).is_ok()
}

fn skip_other(ty: &Type, bytes: &[u8], start: usize) -> Option<usize> {
    let open = |at| wire::expect(bytes, at, b'[');
    let item = |ty, at| wire::expect(bytes, skip_typed(ty, bytes, at)?, b';');
    let close = |at| wire::expect(bytes, at, b']');
    let alternative = || {
        let (Cell::Int64(index), at) = wire::read_scalar(bytes, open(start)?)? else { return None };
        Some((usize::try_from(index).ok()?, wire::expect(bytes, at, b';')?))
    };
    match ty {
        // The row's own map is one of the open brackets.
        Type::Primitive(Primitive::Yson) => wire::skip_within(bytes, start, wire::MAX_DEPTH - 1),
        Type::Primitive(primitive) => {
            let (cell, end) = wire::read_scalar(bytes, start)?;
            check_scalar(*primitive, &cell.as_scalar()?).is_ok().then_some(end)
        }
        Type::Decimal { precision, .. } => {
            let (decimal, end) = wire::read_string(bytes, start)?;
            check_decimal(*precision, decimal).is_ok().then_some(end)
        }
        Type::Optional(_) if bytes.get(start) == Some(&b'#') => Some(start + 1),
        Type::Optional(inner) if inner.is_nullable() => close(item(inner, open(start)?)?),
        Type::Optional(inner) | Type::Tagged { item: inner, .. } => skip_typed(inner, bytes, start),
        Type::List(inner) => {
            let mut at = open(start)?;
            while *bytes.get(at)? != b']' {
                at = wire::expect(bytes, skip_typed(inner, bytes, at)?, b';')?;
            }
            Some(at + 1)
        }
        Type::Dict { key, value } => {
            let mut at = open(start)?;
            while *bytes.get(at)? != b']' {
                at = wire::expect(bytes, close(item(value, item(key, open(at)?)?)?)?, b';')?;
            }
            Some(at + 1)
        }
        Type::Tuple(elements) => close(elements.iter().try_fold(open(start)?, |at, element| item(element, at))?),
        Type::Struct(members) => {
            let mut at = open(start)?;
            for member in members {
                at = wire::expect(bytes, skip_typed(&member.ty, bytes, at)?, b';')?;
            }
            close(at)
        }
        Type::VariantTuple(elements) => alternative().and_then(|(index, at)| close(item(elements.get(index)?, at)?)),
        Type::VariantStruct(members) => alternative().and_then(|(index, at)| close(item(&members.get(index)?.ty, at)?)),
    }
}

fn ensure(holds: bool, otherwise: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Fault::data(otherwise())) }
}

fn ensure_length(what: &str, found: usize, expected: usize) -> Result<()> {
    ensure(found == expected, || format!("the number of {what} is {found}, not {expected}"))
}

impl Strings {
    fn validate(&self, count: usize) -> Result<()> {
        ensure_length("offsets", self.offsets.len(), count + 1)?;
        let ascending = self.offsets.windows(2).fold(true, |so_far, pair| so_far & (pair[0] <= pair[1]));
        let spans_data = self.offsets[0] == 0 && self.offsets[count] as usize == self.data.len();
        ensure(ascending && spans_data, || "the offsets do not ascend from 0 to the length of the data".into())
    }

    fn are_utf8(&self) -> bool {
        // In ASCII every byte starts a character. The fold takes 16 bytes at a time, in WebAssembly too.
        let (blocks, tail) = self.data.as_chunks::<256>();
        let is_ascii = |block: &[u8; 256]| block.iter().fold(0, |all, byte| all | byte) < 0x80;
        let has_whole_characters = |text: &str| self.offsets.iter().all(|&at| text.is_char_boundary(at as usize));
        blocks.iter().all(is_ascii) && tail.is_ascii()
            || simdutf8::basic::from_utf8(&self.data).is_ok_and(has_whole_characters)
    }

    fn validate_labels(&self, rows: usize) -> Result<()> {
        self.validate(rows)?;
        ensure(self.are_utf8(), || "a label is not UTF-8".into())
    }
}

impl Column {
    /// Checks that this is `rows` values of `ty`, or nulls. Afterwards no accessor panics for those rows.
    pub fn validate(&self, rows: usize, ty: &Type) -> Result<()> {
        let (kind, expected) = (self.kind(), Kind::of(ty));
        ensure(kind == expected, || format!("the cells are {}, but the type is {ty}", kind.name()))?;
        ensure_length("cells", self.len(), rows)?;
        if let Values::String(strings) | Values::Yson(strings) = &self.values {
            strings.validate(rows)?;
        }
        if self.is_plainly_of(ty.non_null()) {
            return Ok(());
        }
        let mut cells = self.iter().enumerate().filter(|(_, cell)| *cell != Cell::Null);
        cells.try_for_each(|(row, cell)| match cell {
            Cell::Yson(node) => check_as_node(ty, Cell::Yson(node)).map_err(|error| Fault::data(error).in_row(row)),
            // The value is left out, since the host shows this whether or not the run has secrets.
            _ => check_cell(ty, cell).map_err(|fault| Fault::data(&fault.message).in_row(row)),
        })
    }

    /// A quick test that looks at the values in null places too, so it may say no to a good column.
    fn is_plainly_of(&self, ty: &Type) -> bool {
        let primitive = match (ty, &self.values) {
            (_, Values::Yson(nodes)) => {
                // A node is read in its place, where the readers have room to look ahead.
                let is_good = |(start, length)| {
                    !matches!(nodes.data.get(start), Some(b'#' | b'<'))
                        && skip_typed(ty, &nodes.data, start) == Some(start + length)
                };
                return (0..nodes.len()).all(|row| self.is_null(row) || is_good(nodes.span(row)));
            }
            (Type::Decimal { precision, .. }, Values::String(strings)) => {
                return (0..strings.len())
                    .all(|row| self.is_null(row) || check_decimal(*precision, strings.get(row)).is_ok());
            }
            (Type::Primitive(primitive), _) => *primitive,
            _ => return false,
        };
        match &self.values {
            Values::Int64(values) => {
                let (low, high) = primitive.signed_range().into_inner();
                primitive == Primitive::Int64 || values.iter().fold(true, |all, v| all & (low..=high).contains(v))
            }
            Values::Uint64(values) => {
                primitive == Primitive::Uint64 || values.iter().fold(0, |a, b| a.max(*b)) <= primitive.unsigned_max()
            }
            Values::Double(values) => {
                primitive == Primitive::Double || values.iter().fold(true, |all, v| all & (v.abs() <= f32::MAX.into()))
            }
            Values::Boolean(_) => true,
            Values::String(strings) => match primitive {
                Primitive::String => true,
                Primitive::Utf8 | Primitive::Json => strings.are_utf8(),
                _ => {
                    (0..strings.len()).all(|row| self.is_null(row) || check_string(primitive, strings.get(row)).is_ok())
                }
            },
            Values::Yson(_) => false,
        }
    }

    /// Checks that no cell is null, unless `ty` allows it.
    pub fn validate_nulls(&self, ty: &Type, is_exempt: impl Fn(usize) -> bool) -> Result<()> {
        if ty.is_nullable() || self.validity.0.is_empty() {
            return Ok(());
        }
        let first_null = (0..self.len()).find(|&row| self.is_null(row) && !is_exempt(row));
        first_null.map_or(Ok(()), |row| check_cell(ty, Cell::Null).map_err(|fault| fault.in_row(row)))
    }
}

impl Batch {
    /// Checks every length, offset and value. Afterwards no accessor panics for rows below `rows`.
    pub fn validate(&self, schema: &Schema) -> Result<()> {
        ensure_length("columns", self.columns.len(), schema.columns.len())?;
        for (declared, column) in schema.columns.iter().zip(&self.columns) {
            let in_column = |fault: Fault| fault.in_column(&declared.name);
            column.validate(self.rows, &declared.ty).map_err(in_column)?;
            // A change leaves cells out, and the cluster fills in a computed column.
            if self.changes.is_none() && !declared.is_computed() {
                column.validate_nulls(&declared.ty, |_| false).map_err(in_column)?;
            }
        }
        ensure(self.other.is_none() == schema.strict, || {
            "`other` belongs with a non-strict schema, and only there".into()
        })?;
        if let Some(other) = &self.other {
            other.validate(self.rows)?;
            let declared: HashSet<&[u8]> = schema.columns.iter().map(|column| &column.name[..]).collect();
            if let Some(row) = other.iter().position(|map| skip_other_columns(map, &declared).is_none()) {
                return Err(Fault::data("the other columns are not a canonical map of undeclared cells").in_row(row));
            }
        }
        if let Some(changes) = &self.changes {
            ensure_length("change kinds", changes.kinds.len(), self.rows)?;
            ensure_length("presence bitmaps", changes.present.len(), schema.columns.len())?;
            ensure_length("old key columns", changes.old_key.len(), schema.key_columns().len())?;
            changes.old_key.iter().zip(&schema.columns).try_for_each(|(old, key)| old.validate(self.rows, &key.ty))?;
        }
        self.labels.as_ref().map_or(Ok(()), |labels| labels.validate_labels(self.rows))
    }
}

impl Transformed {
    /// Checks that this is an answer to `rows` rows that keeps to the plan.
    pub fn validate(&self, plan: &Plan, rows: usize) -> Result<()> {
        let mut is_bad = vec![false; if self.faults.is_empty() { 0 } else { rows }];
        for fault in &self.faults {
            let row = fault.row.and_then(|row| is_bad.get_mut(row as usize));
            *row.ok_or_else(|| Fault::data("the row index of a fault is missing or out of range"))? = true;
        }
        if let Some(origins) = &self.origins {
            let ascending = origins.is_sorted_by(|a, b| a < b || a == b && plan.multiplies);
            let in_range = origins.last().is_none_or(|&last| (last as usize) < rows);
            ensure(ascending && in_range, || "the row indexes are out of range, out of order or repeated".into())?;
        }
        let count = self.origins.as_ref().map_or(rows, Vec::len);
        let origin = |row: usize| self.origins.as_ref().map_or(row, |origins| origins[row] as usize);
        ensure_length("columns", self.columns.len(), plan.writes.len())?;
        for ((name, ty), column) in plan.writes.iter().zip(&self.columns) {
            (column.validate(count, ty))
                .and_then(|()| column.validate_nulls(ty, |row| is_bad.get(origin(row)) == Some(&true)))
                .map_err(|fault| fault.in_column(name))?;
        }
        ensure(self.labels.is_some() == plan.labels, || "labels must be returned just when the plan says so".into())?;
        self.labels.as_ref().map_or(Ok(()), |labels| labels.validate_labels(count))
    }
}

fn skip_other_columns(map: &[u8], declared: &HashSet<&[u8]>) -> Option<()> {
    let mut at = wire::expect(map, 0, b'{')?;
    while map.get(at..)? != b"}" {
        let (name, end) = wire::read_string(map, at)?;
        let value = wire::expect(map, end, b'=')?;
        if declared.contains(name) || *map.get(value)? == b'<' {
            return None;
        }
        at = wire::expect(map, wire::skip_within(map, value, wire::MAX_DEPTH - 1)?, b';')?;
    }
    Some(())
}
