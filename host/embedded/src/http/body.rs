//! The body of an incoming message.

use std::io::{self, BufRead, Read};

use http::HeaderMap;
use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};

use super::malformed;

const MAX_LINE_BYTES: u64 = 1 << 20;

/// Yields a body's bytes. A body that is cut short is an error, never an early end.
pub(crate) struct Body<R> {
    reader: R,
    /// Bytes left in the current chunk, or in the whole of a sized body.
    left: u64,
    more_chunks: bool,
    first_chunk: bool,
}

impl<R: BufRead> Body<R> {
    pub fn new(reader: R, headers: &HeaderMap) -> io::Result<Self> {
        let (left, more_chunks) = match (headers.get(TRANSFER_ENCODING), headers.get(CONTENT_LENGTH)) {
            (Some(coding), _) if coding.as_bytes().eq_ignore_ascii_case(b"chunked") => (0, true),
            (Some(_), _) => return Err(malformed("unknown Transfer-Encoding")),
            (None, Some(length)) => (length.to_str().map_err(malformed)?.parse().map_err(malformed)?, false),
            (None, None) => (0, false),
        };
        Ok(Self { reader, left, more_chunks, first_chunk: true })
    }

    fn line(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        (&mut self.reader).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
        if line.ends_with(b"\r\n") { Ok(line) } else { Err(cut_short()) }
    }

    fn next_chunk(&mut self) -> io::Result<()> {
        if !std::mem::take(&mut self.first_chunk) && self.line()? != b"\r\n" {
            return Err(malformed("a chunk is longer than its size"));
        }
        let Ok(httparse::Status::Complete((_, size))) = httparse::parse_chunk_size(&self.line()?) else {
            return Err(malformed("bad chunk size"));
        };
        if size == 0 {
            while self.line()? != b"\r\n" {}
            self.more_chunks = false;
        }
        self.left = size;
        Ok(())
    }
}

impl<R: BufRead> Read for Body<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.left == 0 && self.more_chunks {
            self.next_chunk()?;
        }
        if self.left == 0 || buffer.is_empty() {
            return Ok(0);
        }
        let count = (&mut self.reader).take(self.left).read(buffer)?;
        self.left -= count as u64;
        if count == 0 { Err(cut_short()) } else { Ok(count) }
    }
}

fn cut_short() -> io::Error {
    io::Error::new(io::ErrorKind::UnexpectedEof, "the connection closed inside the HTTP body")
}
