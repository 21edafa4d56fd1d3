//! The fast path: records with a field for every column, each plainly spelled. It reads a value where it stands,
//! without cutting the record up first, and explains nothing.

use ytferry_rows::Rows;
use ytferry_rows::lines::find_any;
use ytferry_rows::text::{DecimalMark, Form, read_plain_double, read_plain_integer};
use ytferry_sdk::Primitive;

use crate::decode::Target;
use crate::record::Dialect;

/// Reads the line at the start of `input`, and gives its length. On `None` the row has to be abandoned.
#[inline(never)]
pub(crate) fn read(
    targets: &[Target],
    Dialect { delimiter, quoting, .. }: Dialect,
    input: &[u8],
    rows: &mut Rows,
    scratch: &mut Vec<u8>,
) -> Option<usize> {
    let (mut rest, mut mark, mut is_blank) = (input, delimiter, true);
    for target in targets {
        let (first, index) = (*rest.first().filter(|_| mark == delimiter)?, target.column?);
        if first == delimiter || first == b'\n' || first == b'\r' {
            target.is_nullable.then_some(())?;
            (mark, rest) = (first, &rest[1..]);
            continue;
        }
        is_blank &= first <= b' ';
        let (columns, lane) = rows.cells();
        let cells = columns.get_mut(index)?;
        let (bits, length) = match target.form {
            Form::Signed { min, max, .. } => {
                let (value, length) = read_plain_integer(rest).filter(|(value, _)| (min..=max).contains(value))?;
                (Some(value.cast_unsigned()), length)
            }
            Form::Unsigned { max, .. } => {
                let (value, length) = read_plain_integer(rest)?;
                (Some(u64::try_from(value).ok().filter(|value| *value <= max)?), length)
            }
            Form::Double if target.habits.decimal_mark == Some(DecimalMark::Point) => {
                read_plain_double(rest).map(|(value, length)| (Some(value.to_bits()), length))?
            }
            Form::Boolean if rest.first_chunk() == Some(b"true") => (Some(1), 4),
            Form::Boolean if rest.first_chunk() == Some(b"false") => (Some(0), 5),
            Form::Bytes(Primitive::String) if first == b'"' && quoting => {
                let inside = find_any(&rest[1..], [b'"', b'\n', b'"']);
                (*rest.get(1 + inside)? == b'"').then(|| cells.put_from(lane, rest, 1, inside))?;
                (None, inside + 2)
            }
            Form::Bytes(Primitive::String) => {
                let length = find_any(rest, [delimiter, b'\n', b'\r']);
                cells.put_from(lane, rest, 0, length);
                (None, length)
            }
            _ if first == b'"' || first <= b' ' => return None,
            ref form => {
                let text = &rest[..find_any(rest, [delimiter, b'\n', b'\r'])];
                rows.push(index, form.read(text, target.habits, scratch).ok()?).ok()?;
                (mark, rest) = rest[text.len()..].split_first().map(|(mark, rest)| (*mark, rest))?;
                continue;
            }
        };
        if let Some(bits) = bits {
            cells.put(lane, bits);
        }
        (mark, rest) = rest.get(length..)?.split_first().map(|(mark, rest)| (*mark, rest))?;
    }
    let length = match (mark, rest) {
        _ if is_blank => return None,
        (b'\n', _) => input.len() - rest.len(),
        (b'\r', [b'\n', after @ ..]) => input.len() - after.len(),
        _ => return None,
    };
    rows.end_row(length).ok().map(|()| length)
}
