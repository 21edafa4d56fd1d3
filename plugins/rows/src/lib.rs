//! What the codecs that work row by row have in common.
//!
//! [`Pending`] holds input until a row is whole, [`Rows`] gathers cells into batches, [`text`] spells values as text,
//! and [`lines`] samples and cuts files of lines.

mod builder;
mod infer;
pub mod lines;
mod pending;
mod selection;
pub mod text;

pub use builder::{Rows, same_name};
pub use infer::{Inference, Source};
pub use pending::Pending;
pub use selection::Selection;
use ytferry_sdk::{Cell, wire};

/// A map from column names, which come from the schema and so cannot be chosen to collide by the data.
pub type NameMap<V> = std::collections::HashMap<Vec<u8>, V, foldhash::fast::FixedState>;

/// `extend_from_slice` that copies a short slice as two blocks of fixed size, which may overlap. In WebAssembly any
/// other copy is a call into the host. Unlike [`ytferry_sdk::wire::append`] it reads nothing past the slice.
#[inline(always)]
pub fn append(out: &mut Vec<u8>, bytes: &[u8]) {
    #[inline(always)]
    fn both_ends<const N: usize>(out: &mut Vec<u8>, bytes: &[u8]) {
        if let (Some(first), Some(last)) = (bytes.first_chunk::<N>(), bytes.last_chunk::<N>()) {
            let tail = out.len() + bytes.len() - N;
            out.extend_from_slice(first);
            out.truncate(tail);
            out.extend_from_slice(last);
        }
    }
    match bytes.len() {
        0 => {}
        1 => out.push(bytes[0]),
        2..4 => both_ends::<2>(out, bytes),
        4..8 => both_ends::<4>(out, bytes),
        8..16 => both_ends::<8>(out, bytes),
        16..32 => both_ends::<16>(out, bytes),
        32..=64 => both_ends::<32>(out, bytes),
        _ => out.extend_from_slice(bytes),
    }
}

/// [`wire::write_cell`](ytferry_sdk::wire::write_cell) with [`append`] for short strings.
#[inline(always)]
pub fn write_cell(out: &mut Vec<u8>, cell: Cell<'_>) {
    match cell {
        Cell::String(short) if short.len() < 64 => {
            out.extend_from_slice(&[wire::STRING, 2 * short.len() as u8]);
            append(out, short);
        }
        _ => wire::write_cell(out, cell),
    }
}
