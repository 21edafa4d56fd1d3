//! Reading one chunk file, by bytes or by rows.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use ytferry_model::batch::wire;
use zstd::bulk::Decompressor;

use super::{Chunk, MAGIC};
use crate::error::{Error, Result, error};
use crate::proxy::Output;
use crate::records::{self, HEADER_BYTES};

const FOOTER_BYTES: u64 = 24;
const SEND_BYTES: u64 = 256 << 10;

pub(crate) struct ChunkReader<'a> {
    chunk: &'a Chunk,
    file: File,
    /// Decoded offset and file offset of each record, and of the end.
    starts: Vec<[u64; 2]>,
    /// Row and decoded offset.
    marks: Vec<[u64; 2]>,
    decompressor: Decompressor<'static>,
    stored: Vec<u8>,
    decoded: Vec<u8>,
    /// The record that `decoded` holds.
    cached: Option<usize>,
}

impl<'a> ChunkReader<'a> {
    pub fn open(chunk: &'a Chunk) -> Result<Self> {
        let open = || {
            let file = chunk.open()?;
            let (starts, marks) = read_indexes(chunk, &file)?.ok_or_else(|| error!("Its index is damaged"))?;
            let decompressor = Decompressor::new()?;
            Ok(Self { chunk, file, starts, marks, decompressor, stored: Vec::new(), decoded: Vec::new(), cached: None })
        };
        open().map_err(|cause: Error| unreadable(chunk).caused_by(cause))
    }

    /// Sends decoded bytes. Records that lie wholly inside the range go as they are, if the output allows it.
    pub fn send(&mut self, bytes: Range<u64>, output: &mut Output) -> Result<()> {
        let mut first = self.starts.partition_point(|start| start[0] < bytes.start);
        let end = self.starts.partition_point(|start| start[0] <= bytes.end) - 1;
        if first >= end || output.record_sink()?.is_none() {
            return self.read(bytes, |part| Ok(output.write(part)?));
        }
        self.read(bytes.start..self.starts[first][0], |part| Ok(output.write(part)?))?;
        while let Some((sink, codec)) = output.record_sink()?.filter(|_| first < end) {
            let offset = self.starts[first][1];
            let count = self.starts[first..end].partition_point(|start| start[1] - offset < SEND_BYTES);
            let stored = self.load(first..first + count)?;
            for start in &self.starts[first..first + count] {
                self.stored[(start[1] - offset) as usize..][..2].copy_from_slice(&codec.to_le_bytes());
            }
            sink.write_all(&self.stored[..stored])?;
            first += count;
        }
        self.read(self.starts[end][0]..bytes.end, |part| Ok(output.write(part)?))
    }

    /// Passes decoded bytes to `consume`, a record at a time.
    pub fn read(&mut self, mut bytes: Range<u64>, mut consume: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        while !bytes.is_empty() {
            let record = self.starts.partition_point(|start| start[0] <= bytes.start) - 1;
            let (start, end) = (self.starts[record][0], self.starts[record + 1][0]);
            if self.cached.take() != Some(record) {
                let stored = self.load(record..record + 1)?;
                self.decoded.clear();
                records::decode(
                    &mut self.decompressor,
                    &self.stored[HEADER_BYTES..stored],
                    end - start,
                    &mut self.decoded,
                )
                .map_err(|cause| unreadable(self.chunk).caused_by(cause))?;
            }
            self.cached = Some(record);
            consume(&self.decoded[(bytes.start - start) as usize..(bytes.end.min(end) - start) as usize])?;
            bytes.start = end;
        }
        Ok(())
    }

    /// Passes each row, without its `;`, to `visit` along with its decoded offset.
    pub fn rows(&mut self, rows: Range<u64>, mut visit: impl FnMut(&[u8], u64) -> Result<()>) -> Result<()> {
        let first_mark = self.marks.partition_point(|mark| mark[0] <= rows.start) - 1;
        let mut stretch = Vec::new();
        for mark in first_mark..self.marks.partition_point(|mark| mark[0] < rows.end) {
            let [first_row, offset] = self.marks[mark];
            let end_row = self.marks.get(mark + 1).map_or(self.chunk.meta.rows, |next| next[0]);
            self.stretch(mark, &mut stretch)?;
            let mut at = 0;
            for row in first_row..end_row.min(rows.end) {
                let row_end = wire::skip(&stretch, at).ok_or_else(|| unreadable(self.chunk))?;
                if row >= rows.start {
                    visit(&stretch[at..row_end], offset + at as u64)?;
                }
                at = row_end + 1;
            }
        }
        Ok(())
    }

    pub fn stretch_count(&self) -> usize {
        self.marks.len()
    }

    /// Puts the whole rows between one mark and the next in `out`.
    pub fn stretch(&mut self, mark: usize, out: &mut Vec<u8>) -> Result<()> {
        let end = self.marks.get(mark + 1).map_or(self.chunk.meta.decoded_bytes, |next| next[1]);
        out.clear();
        self.read(self.marks[mark][1]..end, |part| {
            out.extend_from_slice(part);
            Ok(())
        })
    }

    /// The decoded offset at which `row` starts.
    pub fn offset_of(&mut self, row: u64) -> Result<u64> {
        let mut found = if row == 0 { 0 } else { self.chunk.meta.decoded_bytes };
        if (1..self.chunk.meta.rows).contains(&row) {
            self.rows(row..row + 1, |_, offset| {
                found = offset;
                Ok(())
            })?;
        }
        Ok(found)
    }

    /// Reads whole records into the start of `stored`, and gives their size.
    fn load(&mut self, records: Range<usize>) -> Result<usize> {
        let offset = self.starts[records.start][1];
        let size = (self.starts[records.end][1] - offset) as usize;
        self.stored.resize(size.max(self.stored.len()), 0);
        let read = self.file.read_exact_at(&mut self.stored[..size], offset);
        read.map(|()| size).map_err(|cause| unreadable(self.chunk).caused_by(cause))
    }
}

type Index = Vec<[u64; 2]>;

/// `None` unless the indexes are consistent, so that their numbers can be used without further checks.
fn read_indexes(chunk: &Chunk, file: &File) -> Result<Option<(Index, Index)>> {
    let pairs = |offset: u64, count: u64| -> Result<Index> {
        let mut bytes = vec![0; count as usize * 16];
        file.read_exact_at(&mut bytes, offset)?;
        let numbers = bytes.as_chunks::<8>().0.as_chunks::<2>().0;
        Ok(numbers.iter().map(|pair| pair.map(u64::from_le_bytes)).collect())
    };
    let meta = &chunk.meta;
    if file.metadata()?.len() != meta.file_bytes || meta.file_bytes < FOOTER_BYTES {
        return Ok(None);
    }
    let footer = meta.file_bytes - FOOTER_BYTES;
    let mut magic = [0; 8];
    file.read_exact_at(&mut magic, footer + 16)?;
    let [start_count, mark_count] = pairs(footer, 1)?[0];
    let index_bytes = start_count.saturating_add(mark_count).saturating_mul(16);
    let Some(index) = footer.checked_sub(index_bytes).filter(|_| magic == MAGIC) else { return Ok(None) };
    let (starts, marks) = (pairs(index, start_count)?, pairs(index + 16 * start_count, mark_count)?);
    let rises = |index: &Index, step: u64| {
        index.first() == Some(&[0, 0]) && index.is_sorted_by(|a, b| a[0] < b[0] && a[1].saturating_add(step) < b[1])
    };
    let consistent = rises(&starts, HEADER_BYTES as u64)
        && rises(&marks, 0)
        && starts.last() == Some(&[meta.decoded_bytes, index])
        && marks.last().is_some_and(|mark| mark[0] <= meta.rows && mark[1] <= meta.decoded_bytes);
    Ok(consistent.then_some((starts, marks)))
}

fn unreadable(chunk: &Chunk) -> Error {
    error!("Chunk {} cannot be read", chunk.id)
}
