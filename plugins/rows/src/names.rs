//! Finding columns by name.

use indexmap::{Equivalent, IndexSet};

/// Spares short names a call to `memcmp`, which is dear in WebAssembly.
#[inline(always)]
pub fn same_name(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len()
        && match a.len() {
            0 => true,
            length @ 1..4 => a[0] == b[0] && a[length / 2] == b[length / 2] && a[length - 1] == b[length - 1],
            4..8 => a.first_chunk::<4>() == b.first_chunk() && a.last_chunk::<4>() == b.last_chunk(),
            8..=16 => a.first_chunk::<8>() == b.first_chunk() && a.last_chunk::<8>() == b.last_chunk(),
            17..=32 => a.first_chunk::<16>() == b.first_chunk() && a.last_chunk::<16>() == b.last_chunk(),
            _ => a == b,
        }
}

#[derive(Hash)]
struct Name<'a>(&'a [u8]);

impl Equivalent<Vec<u8>> for Name<'_> {
    #[inline(always)]
    fn equivalent(&self, known: &Vec<u8>) -> bool {
        same_name(self.0, known)
    }
}

/// Numbered names. Rows tend to repeat the order of the row before, so the next name is tried before any lookup.
#[derive(Default)]
pub(crate) struct Names {
    all: IndexSet<Vec<u8>, foldhash::fast::FixedState>,
    pub expected: usize,
    /// The index last found for a cheap hash of a name. A sparse row's names are not the expected ones, and the set's
    /// own hash multiplies 128 bits, which WebAssembly does in software.
    recent: Vec<u16>,
}

const RECENT_BITS: u32 = 12;

#[inline(always)]
fn cheap_hash(name: &[u8]) -> usize {
    let (head, tail) = match (name.first_chunk(), name.last_chunk()) {
        (Some(head), Some(tail)) => (u64::from_le_bytes(*head), u64::from_le_bytes(*tail)),
        _ => (name.iter().fold(0, |word, byte| word << 8 | u64::from(*byte)), 0),
    };
    const ODD: u64 = 0x9E37_79B9_7F4A_7C15;
    ((head.wrapping_mul(ODD).rotate_left(32) ^ tail ^ name.len() as u64).wrapping_mul(ODD) >> (64 - RECENT_BITS))
        as usize
}

impl Names {
    #[inline(always)]
    pub(crate) fn find(&mut self, name: &[u8]) -> Option<usize> {
        let index = if self.is_at(self.expected, name) {
            self.expected
        } else {
            match self.recent.get(cheap_hash(name)) {
                Some(&recent) if self.is_at(recent.into(), name) => recent.into(),
                _ => self.look_up(name)?,
            }
        };
        self.expected = index + 1;
        Some(index)
    }

    #[inline(always)]
    fn is_at(&self, index: usize, name: &[u8]) -> bool {
        matches!(self.all.get_index(index), Some(known) if same_name(known, name))
    }

    #[inline(never)]
    fn look_up(&mut self, name: &[u8]) -> Option<usize> {
        let index = self.all.get_index_of(&Name(name))?;
        self.recent.resize(1 << RECENT_BITS, 0);
        self.recent[cheap_hash(name)] = index as u16;
        Some(index)
    }

    pub(crate) fn add(&mut self, name: &[u8]) -> usize {
        self.all.insert_full(name.to_vec()).0
    }
}

/// Finds an undeclared column that occurs twice in a row.
#[derive(Default)]
pub(crate) struct OtherNames {
    names: Names,
    /// For each name, the last row that had it, counted from 1.
    last_rows: Vec<u64>,
    rows_before: u64,
}

impl OtherNames {
    #[inline]
    pub(crate) fn next_row(&mut self) {
        // Names may be as many as the rows.
        if self.last_rows.len() > 4096 {
            *self = Self::default();
        }
        self.rows_before += 1;
        self.names.expected = 0;
    }

    /// Whether the name is new to this row.
    #[inline]
    pub(crate) fn add(&mut self, name: &[u8]) -> bool {
        let index = self.names.find(name).unwrap_or_else(|| {
            self.last_rows.push(0);
            self.names.add(name)
        });
        std::mem::replace(&mut self.last_rows[index], self.rows_before + 1) <= self.rows_before
    }
}
