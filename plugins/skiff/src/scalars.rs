//! The fast path: scalars of declared columns, in both directions.
//!
//! Numbers of every type and the lengths of strings are read by the same arithmetic. The loops are functions of their
//! own, since in a larger one the compiled WebAssembly keeps their variables on the stack.

use ytferry_rows::{Cells, Lane};
use ytferry_sdk::{Batch, Values};

use crate::layout::Layout;
use crate::pieces::{Piece, Prefix};
use crate::plan::Field;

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

    /// The batch's column as a part of its rows, if it plainly fits.
    pub(crate) fn piece<'a>(&self, batch: &'a Batch, prefix: Prefix) -> Option<Piece<'a>> {
        let column = batch.columns.get(self.column)?;
        let fits = |so_far, bits: u64| so_far & self.fitting(bits).is_some();
        let all_fit = match &column.values {
            _ if prefix == Prefix::None && column.validity.0.iter().any(|bits| *bits != 0xFF) => false,
            Values::Yson(_) => false,
            Values::Int64(values) if self.span < u64::MAX => {
                values.iter().map(|it| it.cast_unsigned()).fold(true, fits)
            }
            Values::Uint64(values) if self.span < u64::MAX => values.iter().copied().fold(true, fits),
            _ => true,
        };
        all_fit.then_some(Piece::Scalars { column, width: self.width, prefix })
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
