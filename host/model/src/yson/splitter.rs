use std::ops::Range;

use super::parser::Grammar;
use super::{Kind, Lexer, SyntaxError};
use crate::MAX_ROW_BYTES;
use crate::batch::wire;

/// Cuts a list fragment that arrives in arbitrary pieces into whole items, checking their syntax.
///
/// No byte is scanned more than twice, so an item much larger than the pieces costs no more than a small one.
#[derive(Debug)]
pub struct ItemSplitter {
    grammar: Grammar,
    buffer: Vec<u8>,
    scanned: usize,
    item_start: Option<usize>,
    /// How many bytes of the stream lie before `buffer`.
    dropped: usize,
    ended: bool,
}

impl Default for ItemSplitter {
    fn default() -> Self {
        let grammar = Grammar::new(Kind::ListFragment);
        Self { grammar, buffer: Vec::new(), scanned: 0, item_start: None, dropped: 0, ended: false }
    }
}

impl ItemSplitter {
    pub fn push(&mut self, piece: &[u8]) {
        let consumed = self.item_start.unwrap_or(self.scanned);
        self.buffer.drain(..consumed);
        self.dropped = self.dropped.wrapping_add(consumed);
        self.scanned -= consumed;
        self.item_start = self.item_start.map(|_| 0);
        self.buffer.extend_from_slice(piece);
    }

    /// Declares that no more pieces follow. An unfinished item is then an error.
    pub fn end(&mut self) {
        self.ended = true;
    }

    /// The quick way to a row that follows another and is spelled as a cluster does. It leaves the grammar as it is.
    fn next_canonical_row(&self) -> Option<Range<usize>> {
        let start = self.scanned + 1;
        let follows_item = self.grammar.completed_value_at(0) && self.buffer[self.scanned..].starts_with(b";{");
        follows_item.then(|| Some(start..wire::skip(&self.buffer, start)?))?
    }

    /// The next whole item without its `;`, or `None` when the pieces so far hold no more.
    pub fn next_item(&mut self) -> Result<Option<&[u8]>, SyntaxError> {
        if let Some(row) = self.next_canonical_row() {
            self.scanned = row.end;
            return Ok(Some(&self.buffer[row]));
        }
        let mut lexer = Lexer::resume(&self.buffer, self.scanned, !self.ended);
        loop {
            match self.grammar.next(&mut lexer) {
                Ok(Some(_)) => {
                    let start = *self.item_start.get_or_insert(lexer.token_start());
                    if self.grammar.completed_value_at(0) {
                        self.scanned = lexer.position();
                        self.item_start = None;
                        return Ok(Some(&self.buffer[start..self.scanned]));
                    }
                }
                Ok(None) => {
                    self.scanned = lexer.position();
                    return Ok(None);
                }
                Err(error) if error.truncated && !self.ended => {
                    self.scanned = lexer.token_start();
                    let start = self.item_start.unwrap_or(self.scanned);
                    // Escapes make text up to four times as long as the row that it spells.
                    if self.buffer.len() - start > 4 * MAX_ROW_BYTES {
                        return Err(SyntaxError::new(self.dropped.wrapping_add(start), "a row is larger than 128 MiB"));
                    }
                    return Ok(None);
                }
                Err(error) => return Err(SyntaxError { offset: self.dropped.wrapping_add(error.offset), ..error }),
            }
        }
    }
}
