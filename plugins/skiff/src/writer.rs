//! Writes the values of a row.

use ytferry_sdk::{Cell, Fault, Result, wire};

use crate::layout::Layout;
use crate::plan::Field;

/// Leaves room for the size of what follows.
#[inline]
pub(crate) fn open_size(out: &mut Vec<u8>) -> usize {
    out.extend_from_slice(&[0; 4]);
    out.len()
}

#[inline]
pub(crate) fn close_size(out: &mut [u8], start: usize) {
    let size = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&size.to_le_bytes());
}

#[inline(always)]
fn write_fixed(value: u64, width: usize, out: &mut Vec<u8>) {
    wire::append_block(out, value.to_le_bytes(), width);
}

#[cold]
fn misfit(cell: Cell<'_>) -> Fault {
    Fault::data(format!("the column's wire type cannot hold this {}", cell.kind_name())).with_value(cell)
}

#[inline(never)]
pub(crate) fn write_field(field: &Field, cell: Cell<'_>, out: &mut Vec<u8>) -> Result<()> {
    if field.is_optional {
        out.push(u8::from(cell != Cell::Null));
    }
    write_cell(if field.is_optional && cell == Cell::Null { &Layout::Nothing } else { &field.layout }, cell, out)
}

#[inline(always)]
fn write_cell(mut layout: &Layout, cell: Cell<'_>, out: &mut Vec<u8>) -> Result<()> {
    if let Layout::Optional { item, wrapped: false } = layout {
        out.push(u8::from(!matches!(cell, Cell::Null)));
        layout = if matches!(cell, Cell::Null) { &Layout::Nothing } else { item };
    }
    match (layout, cell) {
        (&Layout::Signed { width, min, max }, Cell::Int64(value)) if (min..=max).contains(&value) => {
            write_fixed(value as u64, width, out);
        }
        (&Layout::Unsigned { width, max }, Cell::Uint64(value)) if value <= max => write_fixed(value, width, out),
        (Layout::Double(_), Cell::Double(value)) => write_fixed(value.to_bits(), 8, out),
        (Layout::Boolean, Cell::Boolean(value)) => out.push(value.into()),
        (Layout::String(_), Cell::String(bytes)) => {
            write_fixed(bytes.len() as u64, 4, out);
            wire::append_slice(out, bytes);
        }
        (Layout::Nothing, Cell::Null) => {}
        _ => return write_uncommon(layout, cell, out),
    }
    Ok(())
}

fn write_uncommon(layout: &Layout, cell: Cell<'_>, out: &mut Vec<u8>) -> Result<()> {
    match (layout, cell) {
        (Layout::Yson(_), cell) => {
            let size_at = open_size(out);
            wire::write_cell(out, cell);
            close_size(out, size_at);
        }
        (Layout::Reversed { width, precision }, Cell::String(bytes)) if bytes.len() == *width => {
            out.extend(bytes.iter().rev());
            if let (Some(top), Some(_)) = (out.last_mut(), precision) {
                *top ^= 0x80;
            }
        }
        (Layout::Optional { .. }, Cell::Null) => out.push(0),
        (_, Cell::Yson(node)) => drop(write_node(layout, node, 0, out).ok_or_else(|| misfit(cell.unwrapped()))?),
        _ => return Err(misfit(cell)),
    }
    Ok(())
}

/// Writes the value that stands at `at`, and gives the position after it; `None` if it does not fit the layout.
fn write_node(layout: &Layout, node: &[u8], at: usize, out: &mut Vec<u8>) -> Option<usize> {
    match wire::read_scalar(node, at) {
        Some((cell, end)) => write_cell(layout, cell, out).ok().map(|()| end),
        None => write_composite(layout, node, at, out),
    }
}

/// As `write_node`, stepping over the `;` too.
#[inline(always)]
fn write_item(layout: &Layout, node: &[u8], at: usize, out: &mut Vec<u8>) -> Option<usize> {
    let end = match (layout, *node.get(at)?) {
        (Layout::String(_), wire::STRING) => {
            let (string, end) = wire::read_string(node, at)?;
            write_fixed(string.len() as u64, 4, out);
            wire::append(out, node, end - string.len(), string.len());
            end
        }
        (&Layout::Signed { width, min, max }, wire::INT64) => {
            let (value, end) = wire::read_varint(node, at + 1).map(|(value, end)| (wire::unzigzag(value), end))?;
            (min..=max).contains(&value).then(|| write_fixed(value as u64, width, out))?;
            end
        }
        (Layout::Double(_), wire::DOUBLE) => {
            wire::append_block(out, *node.get(at + 1..)?.first_chunk::<8>()?, 8);
            at + 9
        }
        (_, b'[') => write_composite(layout, node, at, out)?,
        _ => write_node(layout, node, at, out)?,
    };
    wire::expect(node, end, b';')
}

fn write_composite(layout: &Layout, node: &[u8], start: usize, out: &mut Vec<u8>) -> Option<usize> {
    let mut at = wire::expect(node, start, b'[');
    match layout {
        Layout::Yson(_) => {
            let end = wire::skip(node, start)?;
            return write_uncommon(layout, Cell::Yson(&node[start..end]), out).ok().map(|()| end);
        }
        Layout::Optional { item: inner, wrapped } => {
            out.push(1);
            if !wrapped {
                return write_composite(inner, node, start, out);
            }
            at = write_item(inner, node, at?, out);
        }
        Layout::List(inner) => {
            while *node.get(at?)? != b']' {
                out.push(0);
                at = write_item(inner, node, at?, out);
            }
            out.push(0xFF);
        }
        Layout::Tuple(items) => at = items.iter().try_fold(at?, |at, inner| write_item(inner, node, at, out)),
        Layout::Variant { tag_width, alternatives } => {
            let (Cell::Int64(tag), end) = wire::read_scalar(node, at?)? else { return None };
            write_fixed(tag as u64, *tag_width, out);
            at = write_item(alternatives.get(usize::try_from(tag).ok()?)?, node, end + 1, out);
        }
        _ => return None,
    }
    wire::expect(node, at?, b']')
}
