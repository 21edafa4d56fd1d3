//! Runs: chunks whose rows are in key order, and reading several as one.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use ytferry_model::batch::{Cell, wire};
use ytferry_model::schema::Schema;

use crate::chunks::{Chunk, ChunkMeta, ChunkReader, ChunkStore, ChunkWriter};
use crate::error::{Result, error};
use crate::rows::{Absent, Cut, Key, KeyOrder, Normalizer, layout_of};

/// What a row does to its key. Only the rows of a `Write` have every column.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Change {
    #[default]
    Write,
    Update,
    Aggregate,
    Delete,
}

const CHANGES: [Change; 4] = [Change::Write, Change::Update, Change::Aggregate, Change::Delete];

/// The commit that a chunk came from. The default suits a static table's, which is older than any commit.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub timestamp: u64,
    pub change: Change,
    /// Each item is then `[timestamp; change; row]`, and `timestamp` is the newest of them.
    pub is_versioned: bool,
    /// In an ordered table.
    pub tablet: usize,
}

/// A canonical row, without its `;`, as one commit wrote it.
#[derive(Clone, Default)]
pub(crate) struct Version {
    pub key: Key,
    pub row: Vec<u8>,
    pub timestamp: u64,
    pub change: Change,
}

pub(crate) struct RunWriter {
    writer: ChunkWriter,
    meta: ChunkMeta,
    item: Vec<u8>,
}

impl RunWriter {
    pub fn new(store: &Arc<ChunkStore>, schema: &Schema, stamp: Stamp) -> Result<Self> {
        let meta = ChunkMeta { stamp, layout: layout_of(schema), ..ChunkMeta::default() };
        Ok(Self { writer: ChunkWriter::hasty(store)?, meta, item: Vec::new() })
    }

    /// Counts an item of `length` bytes, which the caller [stores](Self::store) later.
    pub(super) fn note(&mut self, key: &[u8], length: usize, weight: usize) {
        let meta = &mut self.meta;
        if meta.rows == 0 {
            meta.first_key = Key(key.to_vec());
        }
        key.clone_into(&mut meta.last_key.0);
        self.writer.mark(meta.rows, meta.decoded_bytes);
        meta.rows += 1;
        meta.decoded_bytes += length as u64;
        meta.data_weight += weight as u64;
    }

    pub(super) fn store(&mut self, decoded: &[u8], frame: Option<&[u8]>) -> Result<()> {
        Ok(self.writer.write(decoded, frame)?)
    }

    /// Adds a row with its `;`.
    pub fn push(&mut self, key: &[u8], row: &[u8], weight: usize) -> Result<()> {
        self.note(key, row.len(), weight);
        self.store(row, None)
    }

    pub(super) fn push_version(&mut self, version: &Version) -> Result<()> {
        let mut item = std::mem::take(&mut self.item);
        item.clear();
        item.push(b'[');
        for cell in [Cell::Uint64(version.timestamp), Cell::Uint64(version.change as u64), Cell::Yson(&version.row)] {
            wire::write_cell(&mut item, cell);
            item.push(b';');
        }
        item.extend_from_slice(b"];");
        self.meta.stamp.timestamp = self.meta.stamp.timestamp.max(version.timestamp);
        self.push(&version.key.0, &item, crate::rows::weight_of(&version.row))?;
        self.item = item;
        Ok(())
    }

    /// `None` if there are no rows.
    pub fn finish(self) -> Result<Option<Arc<Chunk>>> {
        Ok(if self.meta.rows == 0 { None } else { Some(self.writer.finish(self.meta)?) })
    }
}

/// A place in one run. Its rows come in the table's present schema, whatever schema they were written in.
pub(super) struct Cursor<'a> {
    pub version: Version,
    chunk: &'a Chunk,
    reader: ChunkReader<'a>,
    order: &'a KeyOrder,
    arranger: Option<Normalizer<'a>>,
    /// Decides between equal keys with equal timestamps.
    rank: usize,
    stretch: Vec<u8>,
    at: usize,
    next_stretch: usize,
}

impl<'a> Cursor<'a> {
    /// It stands before the first row.
    pub fn open(chunk: &'a Chunk, schema: &'a Schema, order: &'a KeyOrder) -> Result<Self> {
        let arranger = (chunk.meta.layout != layout_of(schema)).then(|| Normalizer::of_stored(schema));
        let (reader, version) = (ChunkReader::open(chunk)?, Version::default());
        Ok(Self { version, chunk, reader, order, arranger, rank: 0, stretch: Vec::new(), at: 0, next_stretch: 0 })
    }

    /// Tells whether there was another row.
    pub fn advance(&mut self) -> Result<bool> {
        while self.at >= self.stretch.len() {
            if self.next_stretch == self.reader.stretch_count() {
                return Ok(false);
            }
            self.load(self.next_stretch)?;
        }
        let damaged = || error!("Chunk {} is damaged", self.chunk.id);
        let (stamp, version) = (self.chunk.meta.stamp, &mut self.version);
        let end = wire::skip(&self.stretch, self.at).ok_or_else(damaged)?;
        let item = &self.stretch[self.at..end];
        let row;
        (version.timestamp, version.change, row) = match stamp.is_versioned {
            true => read_version(item).ok_or_else(damaged)?,
            false => (stamp.timestamp, stamp.change, item),
        };
        version.row.clear();
        match &mut self.arranger {
            Some(arranger) => {
                let absent = if version.change == Change::Write { Absent::Null } else { Absent::LeftOut };
                arranger.arrange(row, absent, &mut version.row)?;
                version.row.pop();
            }
            None => version.row.extend_from_slice(row),
        }
        version.key.read_row(&version.row, self.order.len());
        self.at = end + 1;
        Ok(true)
    }

    /// Moves on to the first row that is not before `cut`, and tells whether there is one.
    pub fn seek(&mut self, cut: &Cut) -> Result<bool> {
        let is_before = |cursor: &Self| cut.is_after(cursor.order, &cursor.version.key);
        if !self.version.row.is_empty() && !is_before(self) {
            return Ok(true);
        }
        while self.at < self.stretch.len() && self.advance()? {
            if !is_before(self) {
                return Ok(true);
            }
        }
        let (first, mut high) = (self.next_stretch, self.reader.stretch_count());
        let mut low = first;
        while low < high {
            let middle = low.midpoint(high);
            self.load(middle)?;
            if self.advance()? && is_before(self) { low = middle + 1 } else { high = middle }
        }
        (self.next_stretch, self.at) = (low.saturating_sub(1).max(first), self.stretch.len());
        while self.advance()? {
            if !is_before(self) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn load(&mut self, stretch: usize) -> Result<()> {
        (self.at, self.next_stretch) = (0, stretch + 1);
        self.reader.stretch(stretch, &mut self.stretch)
    }
}

fn read_version(item: &[u8]) -> Option<(u64, Change, &[u8])> {
    let (timestamp, at) = wire::read_varint(item, 2)?;
    let (change, at) = wire::read_varint(item, at + 2)?;
    Some((timestamp, *CHANGES.get(change as usize)?, item.get(at + 1..item.len() - 2)?))
}

/// The least version is the greatest cursor, which a heap keeps on top.
impl Ord for Cursor<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        let age = |cursor: &Self| (cursor.version.timestamp, cursor.rank);
        self.order.compare(&other.version.key, &self.version.key).then_with(|| age(other).cmp(&age(self)))
    }
}

impl PartialOrd for Cursor<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Cursor<'_> {}

/// The versions in several runs, by key, then by timestamp, then in the order of the runs.
pub(crate) struct Merge<'a> {
    schema: &'a Schema,
    order: &'a KeyOrder,
    start: Option<&'a Cut>,
    /// Each with its first key and its rank, the next to open last. A run is open only while its keys are current.
    waiting: Vec<(Key, usize, &'a Chunk)>,
    open: BinaryHeap<Box<Cursor<'a>>>,
}

impl<'a> Merge<'a> {
    pub fn new(runs: &'a [Arc<Chunk>], schema: &'a Schema, order: &'a KeyOrder, start: Option<&'a Cut>) -> Self {
        let is_passed =
            |run: &Chunk| start.is_some_and(|cut| cut.is_after(order, &run.meta.last_key.padded(order.len())));
        let runs = runs.iter().enumerate().filter(|(_, run)| !is_passed(run));
        let mut waiting: Vec<_> =
            runs.map(|(rank, run)| (run.meta.first_key.padded(order.len()), rank, &**run)).collect();
        waiting.sort_by(|a, b| order.compare(&b.0, &a.0));
        Self { schema, order, start, waiting, open: BinaryHeap::new() }
    }

    /// Puts the next version in `version`, and tells whether there was one.
    pub fn next(&mut self, version: &mut Version) -> Result<bool> {
        while let Some((_, rank, run)) = self.waiting.pop_if(|(first, ..)| {
            self.open.peek().is_none_or(|least| self.order.compare(first, &least.version.key).is_le())
        }) {
            let mut cursor = Box::new(Cursor { rank, ..Cursor::open(run, self.schema, self.order)? });
            let has_rows = match self.start {
                Some(cut) => cursor.seek(cut)?,
                None => cursor.advance()?,
            };
            self.open.extend(has_rows.then_some(cursor));
        }
        let Some(mut least) = self.open.peek_mut() else { return Ok(false) };
        std::mem::swap(version, &mut least.version);
        if !least.advance()? {
            PeekMut::pop(least);
        }
        Ok(true)
    }
}
