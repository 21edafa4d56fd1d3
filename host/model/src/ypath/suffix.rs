//! The `{columns}[ranges]` that may end a rich path.

use super::{Limit, Range};
use crate::yson::{Lexer, Node, Scalar, SyntaxError, Token};

#[derive(Default)]
pub(super) struct Suffix {
    pub columns: Option<Vec<Node>>,
    pub ranges: Option<Vec<Range>>,
}

pub(super) fn parse(text: &[u8]) -> Result<Suffix, SyntaxError> {
    let mut lexer = Lexer::new(text);
    let token = lexer.next_token()?;
    let mut tokens = Tokens { lexer, token };
    let mut suffix = Suffix::default();
    if tokens.skip(b'{')? {
        suffix.columns = Some(tokens.scalars_until(b'}', "a column name", |name| matches!(name, Scalar::String(_)))?);
    }
    if tokens.skip(b'[')? {
        let mut ranges = vec![tokens.range()?];
        while !tokens.skip(b']')? {
            tokens.require(b',', "`:`, `,` or `]`")?;
            ranges.push(tokens.range()?);
        }
        suffix.ranges = Some(ranges);
    }
    match tokens.token {
        Token::End => Ok(suffix),
        _ => Err(tokens.unexpected("the end of the path")),
    }
}

struct Tokens<'a> {
    lexer: Lexer<'a>,
    token: Token<'a>,
}

impl<'a> Tokens<'a> {
    fn advance(&mut self) -> Result<(), SyntaxError> {
        self.token = self.lexer.next_token()?;
        Ok(())
    }

    fn skip(&mut self, mark: u8) -> Result<bool, SyntaxError> {
        let found = self.token == Token::Mark(mark);
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    fn require(&mut self, mark: u8, expected: &str) -> Result<(), SyntaxError> {
        if self.skip(mark)? { Ok(()) } else { Err(self.unexpected(expected)) }
    }

    fn unexpected(&self, expected: &str) -> SyntaxError {
        self.lexer.unexpected(&self.token, expected)
    }

    fn scalar(&mut self, expected: &str, allowed: fn(&Scalar<'a>) -> bool) -> Result<Node, SyntaxError> {
        match self.token.clone() {
            Token::Scalar(scalar) if allowed(&scalar) => self.advance().map(|()| scalar.into()),
            _ => Err(self.unexpected(expected)),
        }
    }

    fn scalars_until(
        &mut self,
        end: u8,
        item: &str,
        allowed: fn(&Scalar<'a>) -> bool,
    ) -> Result<Vec<Node>, SyntaxError> {
        let mut items = Vec::new();
        while !self.skip(end)? {
            items.push(self.scalar(item, allowed)?);
            if self.token != Token::Mark(end) {
                self.require(b',', &format!("`,` or `{}`", char::from(end)))?;
            }
        }
        Ok(items)
    }

    fn range(&mut self) -> Result<Range, SyntaxError> {
        let first = self.limit()?;
        if self.skip(b':')? {
            return Ok(Range { lower_limit: first, upper_limit: self.limit()?, exact: None });
        }
        Ok(Range { exact: first, ..Range::default() })
    }

    fn limit(&mut self) -> Result<Option<Limit>, SyntaxError> {
        Ok(Some(match self.token {
            Token::Scalar(Scalar::Entity) => {
                self.advance()?;
                let index = self.scalar("a row number", |index| matches!(index, Scalar::Int64(_)))?;
                Limit { row_index: index.as_i64(), ..Limit::default() }
            }
            Token::Scalar(_) => Limit::key(vec![self.scalar("a key", |_| true)?]),
            Token::Mark(b'(') => {
                self.advance()?;
                Limit::key(self.scalars_until(b')', "a key", |_| true)?)
            }
            _ => return Ok(None),
        }))
    }
}
