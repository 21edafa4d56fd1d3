//! Sorting more rows than memory holds.

use std::ops::Range;
use std::sync::Arc;

use ytferry_model::schema::Schema;

use crate::chunks::{Chunk, ChunkStore};
use crate::error::Result;
use crate::rows::{Absent, Key, KeyOrder, Normalizer};
use crate::tablets::{Merge, RunWriter, Stamp, Version};

const HELD_BYTES: usize = 32 << 20;

pub(super) struct Sorter<'a> {
    store: &'a Arc<ChunkStore>,
    schema: &'a Schema,
    order: KeyOrder,
    arranger: Normalizer<'a>,
    /// A real sort keeps no order among equal keys. Reversing them exposes a client that counts on one.
    reverses_ties: bool,
    /// Each held row and then its key, with their places in `entries`.
    bytes: Vec<u8>,
    entries: Vec<(Range<usize>, Range<usize>)>,
    key: Key,
    runs: Vec<Arc<Chunk>>,
}

impl<'a> Sorter<'a> {
    pub fn new(store: &'a Arc<ChunkStore>, schema: &'a Schema, reverses_ties: bool) -> Self {
        let (order, arranger, key) = (KeyOrder::of(schema), Normalizer::of_stored(schema), Key::default());
        Self {
            store,
            schema,
            order,
            arranger,
            reverses_ties,
            bytes: Vec::new(),
            entries: Vec::new(),
            key,
            runs: Vec::new(),
        }
    }

    pub fn push(&mut self, row: &[u8]) -> Result<()> {
        let start = self.bytes.len();
        self.arranger.arrange(row, Absent::Null, &mut self.bytes)?;
        let end = self.bytes.len();
        self.key.read_row(&self.bytes[start..], self.order.len());
        self.bytes.extend_from_slice(&self.key.0);
        self.entries.push((start..end, end..self.bytes.len()));
        if self.bytes.len() >= HELD_BYTES { self.spill() } else { Ok(()) }
    }

    pub fn has_spilled(&self) -> bool {
        !self.runs.is_empty()
    }

    fn spill(&mut self) -> Result<()> {
        if self.reverses_ties {
            self.entries.reverse();
        }
        self.entries.sort_by(|a, b| self.order.compare_bytes(&self.bytes[a.1.clone()], &self.bytes[b.1.clone()]));
        let mut run = RunWriter::new(self.store, self.schema, Stamp::default())?;
        self.entries.drain(..).try_for_each(|(row, key)| run.push(&self.bytes[key], &self.bytes[row], 0))?;
        self.bytes.clear();
        self.runs.extend(run.finish()?);
        Ok(())
    }

    pub fn finish(mut self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.spill()?;
        let (mut merge, mut version) = (Merge::new(&self.runs, self.schema, &self.order, None), Version::default());
        while merge.next(&mut version)? {
            visit(&version.row)?;
        }
        Ok(())
    }
}
