//! Writing one chunk file.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use super::{Chunk, ChunkMeta, ChunkStore, MAGIC};
use crate::records::{self, FRAME_BYTES, Framer, HEADER_BYTES};

/// Keeps a chunk's indexes, which every read loads, under a megabyte.
const MAX_DECODED_BYTES: u64 = 1 << 30;

pub(crate) struct ChunkWriter {
    chunk: Chunk,
    records: Records,
    framer: Framer,
    marks: Vec<[u64; 2]>,
}

struct Records {
    file: BufWriter<File>,
    /// Decoded offset and file offset of each written record.
    starts: Vec<[u64; 2]>,
    end: [u64; 2],
}

impl Records {
    fn write(&mut self, frame: &[u8], decoded: usize) -> io::Result<()> {
        self.starts.push(self.end);
        self.end = [self.end[0] + decoded as u64, self.end[1] + (HEADER_BYTES + frame.len()) as u64];
        // The codec id is filled in when the record is served.
        records::write_record(&mut self.file, 0, frame, decoded)
    }
}

impl ChunkWriter {
    pub fn new(store: &Arc<ChunkStore>) -> io::Result<Self> {
        let (chunk, file) = store.create()?;
        let records = Records { file: BufWriter::with_capacity(256 << 10, file), starts: Vec::new(), end: [0, 0] };
        Ok(Self { chunk, records, framer: Framer::default(), marks: vec![[0, 0]] })
    }

    /// For chunks that a client waits for and that are soon rewritten.
    pub fn hasty(store: &Arc<ChunkStore>) -> io::Result<Self> {
        Ok(Self { framer: Framer::hasty(), ..Self::new(store)? })
    }

    /// Appends `decoded`, as `frame` if that is how it came and otherwise by compressing it.
    pub fn write(&mut self, decoded: &[u8], frame: Option<&[u8]>) -> io::Result<()> {
        let Some(frame) = frame else {
            return self.framer.push(decoded, |frame, size| self.records.write(frame, size));
        };
        self.framer.flush(|frame, size| self.records.write(frame, size))?;
        self.records.write(frame, decoded.len())
    }

    /// Notes that `row` starts at the decoded `offset`. About one such mark is kept for each frame.
    #[inline]
    pub fn mark(&mut self, row: u64, offset: u64) {
        if self.marks.last().is_some_and(|[_, last]| offset - last >= FRAME_BYTES as u64) {
            self.marks.push([row, offset]);
        }
    }

    pub fn is_full(&self, desired_bytes: u64) -> bool {
        self.records.end[0] >= MAX_DECODED_BYTES || self.records.end[1] >= desired_bytes
    }

    /// Completes the file and puts it on disk. The sizes in `meta` are filled in here.
    pub fn finish(mut self, meta: ChunkMeta) -> io::Result<Arc<Chunk>> {
        self.framer.flush(|frame, size| self.records.write(frame, size))?;
        let Records { mut file, mut starts, end } = self.records;
        starts.push(end);
        let counts = [starts.len() as u64, self.marks.len() as u64];
        let numbers = starts.iter().chain(&self.marks).chain([&counts]).flatten();
        let tail: Vec<u8> = numbers.flat_map(|number| number.to_le_bytes()).chain(MAGIC).collect();
        file.write_all(&tail)?;
        file.into_inner()?.sync_data()?;
        self.chunk.meta = ChunkMeta { decoded_bytes: end[0], file_bytes: end[1] + tail.len() as u64, ..meta };
        Ok(Arc::new(self.chunk))
    }
}
