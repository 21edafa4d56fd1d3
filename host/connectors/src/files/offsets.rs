//! A file as a codec reads it at offsets. Every call blocks.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;

use futures::TryStreamExt;
use tokio::runtime::Handle;
use ytferry_engine::{Result, Retry, lock};
use ytferry_model::batch::{Fault, Input};

use super::InputFile;
use super::input::{Content, check_unchanged};

/// A request takes as long as a good many bytes, so a small read fetches those after it too.
const LEAST_FETCH_BYTES: u64 = 1 << 20;
/// Reads that follow one another fetch twice as much each time, up to this.
const MOST_FETCH_BYTES: u64 = 16 << 20;

pub(super) struct Offsets {
    file: InputFile,
    /// The length of a byte order mark, which the codec does not see.
    skipped: u64,
    retry: Retry,
    runtime: Handle,
    /// What was last fetched from a bucket, and from where.
    held: Mutex<(u64, Vec<u8>)>,
}

impl Offsets {
    pub fn new(file: InputFile, skipped: u64, retry: Retry) -> Self {
        Self { file, skipped, retry, runtime: Handle::current(), held: Mutex::default() }
    }

    fn read_span(&self, span: Range<u64>) -> Result<Vec<u8>> {
        let read_local = |file: &File| {
            let mut bytes = vec![0; (span.end - span.start) as usize];
            file.read_exact_at(&mut bytes, span.start).map(|()| bytes)
        };
        match &self.file.content {
            Content::Spooled(file) => Ok(read_local(file)?),
            Content::Stored(location, tag) if location.is_local() => {
                let bytes = read_local(&File::open(&location.key)?);
                self.runtime.block_on(check_unchanged(location, tag))?;
                Ok(bytes?)
            }
            _ => self.read_remote(span),
        }
    }

    fn read_remote(&self, span: Range<u64>) -> Result<Vec<u8>> {
        let mut held = lock(&self.held);
        let (from, length, size) = (held.0, held.1.len() as u64, self.file.size());
        if span.start < from || span.end > from + length {
            let follows = (from..=from + length).contains(&span.start);
            let ahead = if follows { 2 * length } else { 0 }.clamp(LEAST_FETCH_BYTES, MOST_FETCH_BYTES);
            let start = span.start.min(size.saturating_sub(LEAST_FETCH_BYTES));
            let wanted = start..span.end.max(start + ahead).min(size);
            if wanted == span {
                return self.fetch(span);
            }
            *held = (start, self.fetch(wanted)?);
        }
        Ok(held.1[(span.start - held.0) as usize..(span.end - held.0) as usize].to_vec())
    }

    fn fetch(&self, span: Range<u64>) -> Result<Vec<u8>> {
        let length = (span.end - span.start) as usize;
        let attempt = |_| async {
            let (mut pieces, mut bytes) = (self.file.saved(span.clone()).await?, Vec::with_capacity(length));
            while let Some(piece) = pieces.try_next().await? {
                bytes.extend_from_slice(&piece);
            }
            if bytes.len() == length { Ok(bytes) } else { Err(super::input::changed()) }
        };
        self.runtime.block_on(self.retry.run(attempt))
    }
}

impl Input for Offsets {
    fn size(&self) -> u64 {
        self.file.size() - self.skipped
    }

    fn read(&self, offset: u64, length: usize) -> Result<Vec<u8>, Fault> {
        let start = offset.min(self.size()) + self.skipped;
        self.read_span(start..self.file.size().min(start + length as u64)).map_err(Fault::data)
    }
}
