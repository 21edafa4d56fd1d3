use ytferry_sdk::model::MAX_ROW_BYTES;
use ytferry_sdk::{Fault, Result};

/// An unfinished row up to this size is tried again after every push.
const SMALL_ROW_BYTES: usize = 4 << 10;

/// The `push` and `finish` of a decoder whose field `pending` is a [`Pending`].
#[macro_export]
macro_rules! keep_input_pending {
    () => {
        fn push(&mut self, bytes: Vec<u8>) -> ytferry_sdk::Result<()> {
            self.pending.push(bytes);
            Ok(())
        }

        fn finish(&mut self) -> ytferry_sdk::Result<()> {
            self.pending.end();
            Ok(())
        }
    };
}

/// Input that has been pushed and not yet decoded.
#[derive(Debug, Default)]
pub struct Pending {
    buffer: Vec<u8>,
    at: usize,
    dropped: u64,
    wanted: usize,
    ended: bool,
}

impl Pending {
    pub fn push(&mut self, bytes: Vec<u8>) {
        self.dropped += self.at as u64;
        if self.at == self.buffer.len() {
            self.buffer = bytes;
        } else {
            self.buffer.drain(..self.at);
            self.buffer.extend_from_slice(&bytes);
        }
        self.at = 0;
    }

    pub fn end(&mut self) {
        self.ended = true;
    }

    pub fn has_ended(&self) -> bool {
        self.ended
    }

    /// How many bytes have been consumed.
    pub fn offset(&self) -> u64 {
        self.dropped + self.at as u64
    }

    #[inline]
    pub fn rest(&self) -> &[u8] {
        &self.buffer[self.at..]
    }

    /// Whether there is enough input to try the next row.
    #[inline]
    pub fn is_ready(&self) -> bool {
        self.at < self.buffer.len() && (self.ended || self.buffer.len() - self.at >= self.wanted)
    }

    #[inline]
    pub fn skip(&mut self, length: usize) {
        self.at += length;
        self.wanted = 0;
    }

    /// Steps over one row.
    #[inline]
    pub fn consume(&mut self, length: usize) -> Result<()> {
        self.skip(length);
        Self::check_size(length)
    }

    /// Says that the rest is an unfinished row. A long one waits until it has doubled, which keeps the work linear.
    pub fn wait(&mut self) -> Result<()> {
        let length = self.rest().len();
        self.wanted = if length <= SMALL_ROW_BYTES { length + 1 } else { (2 * length).min(MAX_ROW_BYTES + 1) };
        Self::check_size(length)
    }

    #[inline]
    pub fn check_size(row_bytes: usize) -> Result<()> {
        if row_bytes > MAX_ROW_BYTES { Err(Fault::data("the row is longer than the limit of 128 MiB")) } else { Ok(()) }
    }
}
