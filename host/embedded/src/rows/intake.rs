//! Taking in a stream of YSON rows.
//!
//! While rows are canonical, the frames that they came in are stored untouched. From the first row that is not, the
//! rest of the stream is parsed, normalised and compressed anew.

use std::collections::VecDeque;
use std::sync::Arc;

use ytferry_model::MAX_ROW_BYTES;
use ytferry_model::yson::{ItemSplitter, Kind, Parser};

use super::TableWriter;
use super::normalize::Normalizer;
use crate::chunks::Chunk;
use crate::error::{Result, bail};
use crate::fields::count;
use crate::formats::ValueModes;
use crate::records::Piece;

/// Bytes are checked in runs of this size, which stay in the processor's cache after decompression.
const SCAN_BYTES: usize = 128 << 10;
/// The heaviest row, with room for its column names.
const MAX_ROW_LENGTH: usize = MAX_ROW_BYTES + (16 << 20);

pub(crate) struct Intake<'a> {
    writer: TableWriter<'a>,
    modes: ValueModes,
    /// Decoded bytes that are not stored yet, and the pieces that they came in.
    buffer: Vec<u8>,
    pieces: VecDeque<(usize, Piece)>,
    /// How much of `buffer` is accepted rows.
    accepted: usize,
}

impl<'a> Intake<'a> {
    pub fn new(writer: TableWriter<'a>, modes: ValueModes) -> Self {
        Self { writer, modes, buffer: Vec::new(), pieces: VecDeque::new(), accepted: 0 }
    }

    /// Writes all rows. `source` appends more of the stream to its argument, and gives `None` at the end.
    pub fn run(mut self, mut source: impl FnMut(&mut Vec<u8>) -> Result<Option<Piece>>) -> Result<Vec<Arc<Chunk>>> {
        let mut write = || {
            let as_stored = !self.writer.schema.columns.iter().any(|column| self.modes.affects(&column.ty));
            let ended = as_stored && self.keep_canonical(&mut source)?;
            self.store_accepted(true)?;
            self.normalize_rest(ended, &mut source)
        };
        write().map_err(|error| error.with("row_index", count(self.writer.row_count())))?;
        self.writer.finish()
    }

    /// Runs until a row is not canonical, and tells whether the stream has ended.
    fn keep_canonical(&mut self, source: &mut impl FnMut(&mut Vec<u8>) -> Result<Option<Piece>>) -> Result<bool> {
        loop {
            // A long row is scanned again only when twice as much of it has come.
            let wanted = (2 * (self.buffer.len() - self.accepted)).clamp(SCAN_BYTES, MAX_ROW_LENGTH + 1);
            let mut ended = false;
            while !ended && self.buffer.len() - self.accepted < wanted {
                let before = self.buffer.len();
                match source(&mut self.buffer)? {
                    Some(piece) => self.pieces.push_back((self.buffer.len() - before, piece)),
                    None => ended = true,
                }
            }
            self.accepted += self.writer.accept(&self.buffer[self.accepted..])?.bytes;
            let rest = &self.buffer[self.accepted..];
            if ended || !awaits_more(rest) {
                return Ok(ended);
            }
            if rest.len() > MAX_ROW_LENGTH {
                bail!(ROW_WEIGHT, "Row weight is too large: a row is over 128 MiB");
            }
            self.store_accepted(false)?;
            if self.writer.is_chunk_full() {
                self.store_accepted(true)?;
                self.writer.end_chunk()?;
            }
        }
    }

    /// Stores the pieces that hold only accepted rows. With `all`, a piece that holds more is taken apart.
    fn store_accepted(&mut self, all: bool) -> Result<()> {
        let mut at = 0;
        while let Some((length, piece)) = self.pieces.pop_front_if(|(length, _)| at + *length <= self.accepted) {
            self.writer.store(&self.buffer[at..at + length], piece.frame())?;
            at += length;
        }
        if let Some((length, piece)) = self.pieces.front_mut().filter(|_| all && at < self.accepted) {
            self.writer.store(&self.buffer[at..self.accepted], None)?;
            (*length, *piece) = (*length - (self.accepted - at), Piece::Plain);
            at = self.accepted;
        }
        self.buffer.drain(..at);
        self.accepted -= at;
        Ok(())
    }

    fn normalize_rest(
        &mut self,
        mut ended: bool,
        source: &mut impl FnMut(&mut Vec<u8>) -> Result<Option<Piece>>,
    ) -> Result<()> {
        let mut normalizer = Normalizer::new(self.writer.schema, self.modes);
        let mut splitter = ItemSplitter::default();
        let mut row = Vec::new();
        loop {
            splitter.push(&self.buffer);
            if ended {
                splitter.end();
            }
            while let Some(item) = splitter.next_item()? {
                self.writer.push_item(&mut normalizer, item, &mut row)?;
            }
            if ended {
                return Ok(());
            }
            self.buffer.clear();
            ended = source(&mut self.buffer)?.is_none();
        }
    }
}

/// Whether the checker may have stopped only because the row that `rest` starts with is not all there.
fn awaits_more(rest: &[u8]) -> bool {
    let mut parser = Parser::new(rest, Kind::Node);
    let walked = parser.event().and_then(|first| parser.walk_value(first, |_| {}));
    walked.map_or_else(|error| error.truncated, |()| parser.position() == rest.len())
}
