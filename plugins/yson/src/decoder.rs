//! Cuts a stream into rows and batches.

use ytferry_sdk::model::MAX_ROW_BYTES;
use ytferry_sdk::yson::{Kind, Lexer, Parser, SyntaxError, Token};
use ytferry_sdk::{BATCH_BYTES, Batch, Decoded, Decoder, Fault, Reject, Result, Schema, Values, wire};

use crate::binary_rows::BinaryRows;
use crate::general_rows::{self, Item};

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// The start of a row, or the white space before it.
#[derive(Clone, Copy)]
struct Cursor {
    at: usize,
    /// Counted in text only.
    line: u64,
}

pub struct YsonDecoder {
    schema: Schema,
    binary_rows: BinaryRows,
    batch: Batch,
    rejects: Vec<Reject>,
    max_rows: usize,
    buffer: Vec<u8>,
    /// How much of the stream lies before `buffer`.
    dropped: u64,
    cursor: Cursor,
    /// How many bytes must be waiting before an unfinished row is tried again.
    wanted: usize,
    finished: bool,
}

impl YsonDecoder {
    pub fn new(schema: &Schema) -> Self {
        Self {
            schema: schema.clone(),
            binary_rows: BinaryRows::new(schema),
            batch: Batch::new(schema),
            rejects: Vec::new(),
            max_rows: Batch::max_rows(schema),
            buffer: Vec::new(),
            dropped: 0,
            cursor: Cursor { at: 0, line: 1 },
            wanted: 0,
            finished: false,
        }
    }

    /// Reads rows until the batch is full or the buffer has no whole row left.
    fn fill(&mut self, use_fast_path: bool) -> Result<()> {
        // What one push brought is better taken whole than with a sliver left over.
        let end = self.buffer.len().min(self.cursor.at + BATCH_BYTES + BATCH_BYTES / 4);
        while self.cursor.at < end && self.batch.rows + self.rejects.len() < self.max_rows {
            if use_fast_path && matches!(self.buffer[self.cursor.at..], [b'{', wire::STRING, ..]) {
                if let Some(next) = self.binary_rows.read(&mut self.batch, &self.buffer, self.cursor.at) {
                    self.cursor.at = next;
                    self.batch.rows += 1;
                    continue;
                }
                self.batch.abandon_row();
            }
            if !self.step()? {
                break;
            }
        }
        Ok(())
    }

    /// Steps over white space, or one item and its `;`. Gives false if more input is needed first.
    #[inline(never)]
    fn step(&mut self) -> Result<bool> {
        let rest = &self.buffer[self.cursor.at..];
        let blank = rest.iter().take_while(|byte| matches!(byte, b' ' | b'\t'..=b'\r')).count();
        if blank > 0 {
            return Ok(self.advance(blank));
        }
        if self.dropped == 0 && self.cursor.at == 0 {
            if rest.starts_with(BYTE_ORDER_MARK) {
                return Ok(self.advance(BYTE_ORDER_MARK.len()));
            } else if BYTE_ORDER_MARK.starts_with(rest) && !self.finished {
                return Ok(false);
            }
        }
        let mut parser = Parser::new(rest, Kind::ListFragment);
        let item = general_rows::read(&mut parser, &self.schema, &self.binary_rows, &mut self.batch);
        let item_end = if item.is_ok() { Ok(parser.position()) } else { item_end(rest) };
        let ends = item_end.and_then(|end| Ok((end, separator_end(rest, end, self.finished)?)));
        if item.is_err() || ends.is_err() {
            self.batch.abandon_row();
        }
        let (end, next) = match ends {
            Ok(ends) => ends,
            Err(error) => return self.wait_or_fail(&error).map(|()| false),
        };
        match item {
            Ok(Item::Row) => self.batch.rows += 1,
            Ok(Item::Control) => {}
            Err(fault) => {
                let fault = fault.in_row(self.batch.rows).at(self.place(0));
                self.rejects.push(Reject { fault, raw: rest[..end].to_vec() });
            }
        }
        Ok(self.advance(next))
    }

    fn advance(&mut self, length: usize) -> bool {
        self.cursor.line = self.line(length);
        self.cursor.at += length;
        true
    }

    fn line(&self, offset: usize) -> u64 {
        self.cursor.line + memchr::memchr_iter(b'\n', &self.buffer[self.cursor.at..][..offset]).count() as u64
    }

    /// Names the place `offset` bytes after the cursor.
    fn place(&self, offset: usize) -> String {
        match self.buffer[self.cursor.at..] {
            [b'{', wire::STRING, ..] => format!("byte {}", self.dropped + (self.cursor.at + offset) as u64),
            _ => format!("line {}", self.line(offset)),
        }
    }

    fn wait_or_fail(&mut self, error: &SyntaxError) -> Result<()> {
        let rest = &self.buffer[self.cursor.at..];
        // `%tr` is no YSON, but the next push may make it `%true`.
        let cut = error.truncated || Lexer::resume(rest, error.offset, true).next_token().is_err_and(|e| e.truncated);
        let claimed = wire::expect(rest, error.offset, wire::STRING).and_then(|at| wire::read_varint(rest, at));
        if cut && (rest.len() > MAX_ROW_BYTES || claimed.is_some_and(|(length, _)| length / 2 > MAX_ROW_BYTES as u64)) {
            return Err(Fault::data("a row is larger than 128 MiB").at(self.place(0)));
        }
        if !cut || self.finished {
            return Err(Fault::data(&error.reason).at(self.place(error.offset)));
        }
        // Doubling keeps the work on a long row linear.
        self.wanted = if rest.len() > 4096 { (2 * rest.len()).min(MAX_ROW_BYTES + 1) } else { 0 };
        Ok(())
    }

    /// The checks that the fast path leaves out.
    fn scalars_fit(&self) -> bool {
        let columns = self.schema.columns.iter().zip(&self.batch.columns);
        let mut scalars = columns.filter(|(_, column)| !matches!(column.values, Values::Yson(_)));
        scalars.all(|(declared, column)| column.validate(self.batch.rows, &declared.ty).is_ok())
    }
}

fn item_end(bytes: &[u8]) -> Result<usize, SyntaxError> {
    let mut parser = Parser::new(bytes, Kind::ListFragment);
    let first = parser.event()?;
    parser.walk_value(first, |_| {})?;
    Ok(parser.position())
}

fn separator_end(bytes: &[u8], at: usize, finished: bool) -> Result<usize, SyntaxError> {
    let mut lexer = Lexer::resume(bytes, at, !finished);
    match lexer.next_token()? {
        Token::Mark(b';') | Token::End => Ok(lexer.position()),
        other => Err(lexer.unexpected(&other, "`;` after the row")),
    }
}

impl Decoder for YsonDecoder {
    fn push(&mut self, bytes: Vec<u8>) -> Result<()> {
        self.dropped += self.cursor.at as u64;
        self.buffer.drain(..std::mem::take(&mut self.cursor.at));
        self.buffer.extend_from_slice(&bytes);
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        self.finished = true;
        Ok(())
    }

    fn next_batch(&mut self) -> Result<Option<Decoded>> {
        loop {
            let start = self.cursor;
            if self.buffer.len() - start.at < self.wanted && !self.finished {
                return Ok(None);
            }
            self.wanted = 0;
            let mut outcome = self.fill(true);
            if !self.scalars_fit() {
                (self.cursor, self.batch, self.rejects) = (start, Batch::new(&self.schema), Vec::new());
                outcome = self.fill(false);
            }
            // The rows before an error go out first. The next call meets it again.
            if self.batch.rows + self.rejects.len() > 0 {
                return Ok(Some(Decoded { batch: self.batch.take(), rejects: std::mem::take(&mut self.rejects) }));
            }
            outcome?;
            if self.cursor.at == start.at {
                return Ok(None);
            }
        }
    }
}
