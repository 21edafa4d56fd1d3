//! Cuts a stream into rows and batches.

use ytferry_rows::lines::count_newlines;
use ytferry_rows::{Pending, Rows};
use ytferry_sdk::model::MAX_ROW_BYTES;
use ytferry_sdk::yson::{Kind, Lexer, Parser, SyntaxError, Token};
use ytferry_sdk::{Decoded, Decoder, Fault, Result, Schema, wire};

use crate::binary_rows::BinaryRows;
use crate::general_rows::{self, Item};

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

pub struct YsonDecoder {
    binary_rows: BinaryRows,
    rows: Rows,
    pending: Pending,
    /// How much of the pending input is in the batch. It stays pending until the batch has been checked.
    at: usize,
    /// The line at `at`, counted in text only.
    line: u64,
    scratch: Vec<u8>,
}

impl YsonDecoder {
    pub fn new(schema: &Schema) -> Self {
        let (binary_rows, rows) = (BinaryRows::new(schema), Rows::new(schema));
        Self { binary_rows, rows, pending: Pending::default(), at: 0, line: 1, scratch: Vec::new() }
    }

    /// Reads rows until the batch is full. Gives false if it stops at an unfinished row.
    #[inline(never)]
    fn fill(&mut self, use_fast_path: bool) -> Result<bool> {
        loop {
            let (input, mut at) = (self.pending.rest(), self.at);
            while use_fast_path && matches!(input[at..], [b'{', wire::STRING | b'}', ..]) && !self.rows.is_full() {
                // A row past the limit is cut short here, and so left to `step`.
                let allowed = &input[..input.len().min(at + MAX_ROW_BYTES)];
                let Some(next) = self.binary_rows.read(&mut self.rows, allowed, at) else {
                    self.rows.abandon_row();
                    break;
                };
                at = next;
            }
            self.at = at;
            if at == input.len() || self.rows.is_full() {
                return Ok(true);
            } else if !self.step()? {
                return Ok(false);
            }
        }
    }

    /// Steps over white space, or one item and its `;`. Gives false if more input is needed first.
    #[inline(never)]
    fn step(&mut self) -> Result<bool> {
        let (rest, has_ended) = (&self.pending.rest()[self.at..], self.pending.has_ended());
        let blank = rest.iter().take_while(|byte| matches!(byte, b' ' | b'\t'..=b'\r')).count();
        if blank > 0 {
            return Ok(self.advance(blank));
        }
        if self.pending.offset() == 0 && self.at == 0 {
            if rest.starts_with(BYTE_ORDER_MARK) {
                return Ok(self.advance(BYTE_ORDER_MARK.len()));
            } else if BYTE_ORDER_MARK.starts_with(rest) && !has_ended {
                return Ok(false);
            }
        }
        let mut parser = Parser::new(rest, Kind::ListFragment);
        let item = general_rows::read(&mut parser, &mut self.rows, &mut self.scratch);
        let item_end = if item.is_ok() { Ok(parser.position()) } else { item_end(rest) };
        let (end, next) = match item_end.and_then(|end| Ok((end, separator_end(rest, end, has_ended)?))) {
            Ok(ends) => ends,
            Err(error) => {
                self.rows.abandon_row();
                return self.wait_or_fail(&error).map(|()| false);
            }
        };
        if let Err(fault) = Pending::check_size(end) {
            self.rows.abandon_row();
            return Err(fault.at(self.place(0)));
        }
        let stored = match item {
            Ok(Item::Row) => self.rows.end_row(next),
            other => other.map(drop),
        };
        if let Err(fault) = stored {
            self.rows.reject(fault.at(self.place(0)), &rest[..end]);
        }
        Ok(self.advance(next))
    }

    fn advance(&mut self, length: usize) -> bool {
        self.line = self.line(length);
        self.at += length;
        true
    }

    fn line(&self, offset: usize) -> u64 {
        self.line + count_newlines(&self.pending.rest()[self.at..][..offset])
    }

    /// Names the place `offset` bytes after the start of the row.
    fn place(&self, offset: usize) -> String {
        match self.pending.rest()[self.at..] {
            [b'{', wire::STRING, ..] => format!("byte {}", self.pending.offset() + (self.at + offset) as u64),
            _ => format!("line {}", self.line(offset)),
        }
    }

    fn wait_or_fail(&self, error: &SyntaxError) -> Result<()> {
        let rest = &self.pending.rest()[self.at..];
        // `%tr` is no YSON, but the next push may make it `%true`.
        let cut = error.truncated || Lexer::resume(rest, error.offset, true).next_token().is_err_and(|e| e.truncated);
        let claimed = wire::expect(rest, error.offset, wire::STRING).and_then(|at| wire::read_varint(rest, at));
        if let Some((length, _)) = claimed.filter(|_| cut) {
            Pending::check_size((length / 2).try_into().unwrap_or(usize::MAX))
                .map_err(|fault| fault.at(self.place(0)))?;
        }
        if !cut || self.pending.has_ended() {
            return Err(Fault::data(&error.reason).at(self.place(error.offset)));
        }
        Ok(())
    }
}

fn item_end(bytes: &[u8]) -> Result<usize, SyntaxError> {
    let mut parser = Parser::new(bytes, Kind::ListFragment);
    let first = parser.event()?;
    parser.walk_value(first, |_| {})?;
    Ok(parser.position())
}

fn separator_end(bytes: &[u8], at: usize, has_ended: bool) -> Result<usize, SyntaxError> {
    let mut lexer = Lexer::resume(bytes, at, !has_ended);
    match lexer.next_token()? {
        Token::Mark(b';') | Token::End => Ok(lexer.position()),
        other => Err(lexer.unexpected(&other, "`;` after the row")),
    }
}

impl Decoder for YsonDecoder {
    ytferry_rows::keep_input_pending!();

    fn next_batch(&mut self) -> Result<Option<Decoded>> {
        if !self.pending.is_ready() {
            return Ok(None);
        }
        let first_line = self.line;
        let mut outcome = self.fill(true);
        let mut decoded = self.rows.take();
        if decoded.as_ref().is_some_and(|decoded| self.rows.check_scalars(&decoded.batch).is_err()) {
            (self.at, self.line) = (0, first_line);
            outcome = self.fill(false);
            decoded = self.rows.take();
        }
        self.pending.skip(std::mem::take(&mut self.at));
        match outcome {
            Ok(false) => self.pending.wait().map_err(|fault| fault.at(self.place(0)))?,
            // The rows before an error go out first. The next call meets it again.
            Err(fault) if decoded.is_none() => return Err(fault),
            _ => {}
        }
        Ok(decoded)
    }
}
