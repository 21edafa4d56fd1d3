//! What the codecs that work row by row have in common.
//!
//! [`Pending`] holds input until a row is whole, [`Rows`] gathers cells into batches, [`text`] spells values as text,
//! and [`lines`] samples and cuts files of lines.

mod builder;
mod cells;
mod infer;
pub mod lines;
mod literal;
mod names;
mod pending;
mod presence;
mod selection;
pub mod text;

pub use builder::Rows;
pub use cells::{Cells, Lane};
pub use infer::{Source, infer_schema};
pub use literal::Literal;
pub use names::same_name;
pub use pending::Pending;
pub use presence::{Presence, set_bits};
pub use selection::Selection;
use ytferry_sdk::{Cell, wire};

/// A map from column names, which come from the schema and so cannot be chosen to collide by the data.
pub type NameMap<V> = std::collections::HashMap<Vec<u8>, V, foldhash::fast::FixedState>;

/// A marker and a varint at the start of a block, and their length. It has no loop, which is dear in WebAssembly.
#[inline(always)]
pub fn marked_varint(marker: u8, value: u64) -> ([u8; 16], usize) {
    const CONTINUES: u64 = 0x8080_8080_8080_8080;
    let septets = (value & 0x0FFF_FFFF) | (value & 0x00FF_FFFF_F000_0000) << 4;
    let septets = (septets & 0x0000_3FFF_0000_3FFF) | (septets & 0x0FFF_C000_0FFF_C000) << 2;
    let septets = (septets & 0x007F_007F_007F_007F) | (septets & 0x3F80_3F80_3F80_3F80) << 1;
    let (low, high, length) = if value >> 56 == 0 {
        let last = (septets | 1).ilog2() / 8;
        (septets | CONTINUES & ((1 << (8 * last)) - 1), 0, last as usize + 1)
    } else {
        // The top bit of the ninth byte is bit 63 of the value, and just then a tenth byte follows.
        (septets | CONTINUES, value >> 56 | 1 << 8, 9 + (value >> 63) as usize)
    };
    ((u128::from(marker) | u128::from(low) << 8 | u128::from(high) << 72).to_le_bytes(), 1 + length)
}

/// [`wire::write_cell`](ytferry_sdk::wire::write_cell) with copies of fixed size.
#[inline(always)]
pub fn write_cell(out: &mut Vec<u8>, cell: Cell<'_>) {
    let (marker, value) = match cell {
        Cell::String(short) if short.len() < 64 => {
            wire::append_block(out, [wire::STRING, 2 * short.len() as u8], 2);
            return wire::append_slice(out, short);
        }
        Cell::Yson(node) => return wire::append_slice(out, node),
        Cell::Int64(value) => (wire::INT64, wire::zigzag(value)),
        Cell::Uint64(value) => (wire::UINT64, value),
        Cell::String(long) => {
            out.push(wire::STRING);
            wire::write_varint(out, 2 * long.len() as u64);
            return wire::append_any(out, long);
        }
        Cell::Double(value) => {
            out.push(wire::DOUBLE);
            return wire::append_block(out, value.to_le_bytes(), 8);
        }
        Cell::Boolean(value) => return out.push(wire::FALSE + u8::from(value)),
        Cell::Null => return out.push(b'#'),
    };
    let (block, length) = marked_varint(marker, value);
    wire::append_block(out, block, length);
}
