//! The fast path: scalars of declared columns, in both directions.
//!
//! Numbers of every type and the lengths of strings are read by the same arithmetic. The loops are functions of their
//! own, since in a larger one the compiled WebAssembly keeps their variables on the stack.

use ytferry_rows::{Cells, Lane};
use ytferry_sdk::{Column, Values, wire};

use crate::layout::Layout;
use crate::plan::Field;
use crate::writer::write_fixed;

/// The number that a scalar starts with.
#[derive(Clone, Copy)]
pub(crate) struct Scalar {
    column: usize,
    width: usize,
    is_string: bool,
    mask: u64,
    /// The sign bit, if there is one.
    sign: u64,
    least: u64,
    span: u64,
}

impl Scalar {
    pub(crate) fn new(column: usize, layout: &Layout) -> Option<Self> {
        let (width, least, most) = match *layout {
            Layout::Signed { width, min, max } => (width, min.cast_unsigned(), max.cast_unsigned()),
            Layout::Unsigned { width, max } => (width, 0, max),
            Layout::Double(_) => (8, 0, u64::MAX),
            Layout::Boolean => (1, 0, 1),
            Layout::String(_) => (4, 0, i32::MAX as u64),
            _ => return None,
        };
        let (mask, is_string) = (u64::MAX >> (64 - 8 * width), matches!(layout, Layout::String(_)));
        let sign = if matches!(layout, Layout::Signed { .. }) { mask / 2 + 1 } else { 0 };
        Some(Self { column, width, is_string, mask, sign, least, span: most.wrapping_sub(least) })
    }

    #[inline(always)]
    fn fitting(&self, bits: u64) -> Option<u64> {
        (bits.wrapping_sub(self.least) <= self.span).then_some(bits)
    }

    /// Moves a value into its column, and gives the input after it. A string's UTF-8 is left for a check of the batch.
    #[inline(always)]
    fn store<'a>(&self, input: &'a [u8], cells: &mut Cells, lane: Lane) -> Option<&'a [u8]> {
        let word = u64::from_le_bytes(*input.first_chunk()?);
        let bits = self.fitting((word & self.mask ^ self.sign).wrapping_sub(self.sign))?;
        let rest = input.get(self.width..)?;
        if !self.is_string {
            cells.put(lane, bits);
            return Some(rest);
        }
        let after = rest.get(bits as usize..)?;
        cells.put_from(lane, rest, 0, bits as usize);
        Some(after)
    }
}

/// Stores dense fields for as long as it can, and gives their number.
#[inline(never)]
pub(crate) fn store_dense(fields: &[Field], input: &mut &[u8], (columns, lane): (&mut [Cells], Lane)) -> usize {
    let mut rest = *input;
    let mut store = |field: &Field| {
        let scalar = field.scalar.as_ref()?;
        let mut value = rest;
        if field.is_optional {
            let (&flag, after) = rest.split_first()?;
            if flag != 1 {
                return (flag == 0).then(|| rest = after);
            }
            value = after;
        }
        scalar.store(value, columns.get_mut(scalar.column)?, lane).map(|after| rest = after)
    };
    let count = fields.iter().position(|field| store(field).is_none()).unwrap_or(fields.len());
    *input = rest;
    count
}

/// Stores tagged fields for as long as it can, and gives the input from the next tag on.
#[inline(never)]
pub(crate) fn store_sparse<'a>(
    fields: &[Field],
    mut input: &'a [u8],
    (columns, lane): (&mut [Cells], Lane),
) -> &'a [u8] {
    while let Some((tag, value)) = input.split_first_chunk()
        && let Some(Field { scalar: Some(scalar), is_optional: false, .. }) =
            fields.get(usize::from(u16::from_le_bytes(*tag)))
        && let Some(cells) = columns.get_mut(scalar.column).filter(|cells| !cells.is_taken(lane))
        && let Some(rest) = scalar.store(value, cells, lane)
    {
        input = rest;
    }
    input
}

/// Writes a scalar that fits. On `None` nothing has been written.
#[inline(always)]
pub(crate) fn write(field: &Field, columns: &[Column], row: usize, out: &mut Vec<u8>) -> Option<()> {
    let scalar = field.scalar.as_ref()?;
    let column = columns.get(scalar.column)?;
    if column.is_null(row) {
        return field.is_optional.then(|| out.push(0));
    }
    let bits = match &column.values {
        Values::Int64(values) => values.get(row)?.cast_unsigned(),
        Values::Uint64(values) => *values.get(row)?,
        Values::Double(values) => values.get(row)?.to_bits(),
        Values::Boolean(values) => (*values.get(row)?).into(),
        Values::String(strings) | Values::Yson(strings) => strings.span(row).1 as u64,
    };
    scalar.fitting(bits)?;
    if field.is_optional {
        out.push(1);
    }
    write_fixed(bits, scalar.width, out);
    if let Values::String(strings) = &column.values {
        wire::append(out, &strings.data, strings.span(row).0, bits as usize);
    }
    Some(())
}

/// Writes dense fields for as long as it can, and gives their number.
#[inline(never)]
pub(crate) fn write_dense(fields: &[Field], columns: &[Column], row: usize, out: &mut Vec<u8>) -> usize {
    fields.iter().position(|field| write(field, columns, row, out).is_none()).unwrap_or(fields.len())
}
