use std::borrow::Cow;

use super::binary::{self, VarintError};
use super::{SyntaxError, text};

/// A value that holds no other values.
#[derive(Debug, Clone, PartialEq)]
pub enum Scalar<'a> {
    Entity,
    Bool(bool),
    Int64(i64),
    Uint64(u64),
    Double(f64),
    String(Cow<'a, [u8]>),
}

impl Scalar<'_> {
    /// The kind, as messages name it.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Entity => "null",
            Self::Bool(_) => "a boolean",
            Self::Int64(_) => "an int64",
            Self::Uint64(_) => "a uint64",
            Self::Double(_) => "a double",
            Self::String(_) => "a string",
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Token<'a> {
    Scalar(Scalar<'a>),
    /// One of `[ ] { } < > ; =`, or of `( ) , :`, which only rich paths use.
    Mark(u8),
    End,
}

/// Cuts bytes into tokens, borrowing strings from the input where it can.
#[derive(Debug, Clone)]
pub struct Lexer<'a> {
    input: &'a [u8],
    position: usize,
    token_start: usize,
    more_may_follow: bool,
}

impl<'a> Lexer<'a> {
    pub fn new(input: &'a [u8]) -> Self {
        Self::resume(input, 0, false)
    }

    /// Starts at `position`. With `more_may_follow`, a token that touches the end of the input is truncated.
    pub fn resume(input: &'a [u8], position: usize, more_may_follow: bool) -> Self {
        Self { input, position, token_start: position, more_may_follow }
    }

    /// The offset after the last token.
    pub fn position(&self) -> usize {
        self.position
    }

    /// The offset at which the last token, or the one that failed, begins.
    pub fn token_start(&self) -> usize {
        self.token_start
    }

    #[inline]
    pub fn next_token(&mut self) -> Result<Token<'a>, SyntaxError> {
        let first = loop {
            self.token_start = self.position;
            let Some(&byte) = self.input.get(self.position) else {
                return if self.more_may_follow { Err(self.cut("a value")) } else { Ok(Token::End) };
            };
            self.position += 1;
            if !matches!(byte, b' ' | b'\t'..=b'\r') {
                break byte;
            }
        };
        Ok(Token::Scalar(match first {
            b'[' | b']' | b'{' | b'}' | b'<' | b'>' | b';' | b'=' | b'(' | b')' | b',' | b':' => {
                return Ok(Token::Mark(first));
            }
            b'#' => Scalar::Entity,
            binary::STRING => {
                let length = i32::try_from(binary::unzigzag(self.varint()?)).ok().and_then(|n| usize::try_from(n).ok());
                let length = length.ok_or_else(|| self.fault("a binary string has an impossible length"))?;
                Scalar::String(Cow::Borrowed(self.take(length, "a binary string")?))
            }
            binary::INT64 => Scalar::Int64(binary::unzigzag(self.varint()?)),
            binary::UINT64 => Scalar::Uint64(self.varint()?),
            binary::DOUBLE => {
                let bytes = self.input[self.position..].first_chunk().ok_or_else(|| self.cut("a binary double"))?;
                self.position += 8;
                Scalar::Double(f64::from_le_bytes(*bytes))
            }
            binary::FALSE => Scalar::Bool(false),
            binary::TRUE => Scalar::Bool(true),
            _ => self.text_scalar(first)?,
        }))
    }

    fn text_scalar(&mut self, first: u8) -> Result<Scalar<'a>, SyntaxError> {
        match first {
            b'"' => self.quoted(),
            b'0'..=b'9' | b'-' | b'+' => self.number(),
            b'%' => match self.word(|byte| byte.is_ascii_alphanumeric() || b"+-".contains(&byte))? {
                b"%true" => Ok(Scalar::Bool(true)),
                b"%false" => Ok(Scalar::Bool(false)),
                b"%nan" => Ok(Scalar::Double(f64::from_bits(0x7ff8 << 48))),
                b"%inf" | b"%+inf" => Ok(Scalar::Double(f64::INFINITY)),
                b"%-inf" => Ok(Scalar::Double(f64::NEG_INFINITY)),
                _ => Err(self.fault("expected %true, %false, %nan, %inf or %-inf")),
            },
            b'a'..=b'z' | b'A'..=b'Z' | b'_' => {
                let word = self.word(|byte| byte.is_ascii_alphanumeric() || b"_.%-".contains(&byte))?;
                Ok(Scalar::String(Cow::Borrowed(word)))
            }
            _ if first.is_ascii_graphic() => Err(self.fault(format!("unexpected `{}`", char::from(first)))),
            _ => Err(self.fault(format!("unexpected byte 0x{first:02X}"))),
        }
    }

    fn quoted(&mut self) -> Result<Scalar<'a>, SyntaxError> {
        let start = self.position;
        let (mut at, mut escaped) = (start, false);
        loop {
            let found = self.input.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest));
            at += found.ok_or_else(|| self.cut("a quoted string"))?;
            if self.input[at] == b'"' {
                self.position = at + 1;
                let raw = &self.input[start..at];
                return Ok(Scalar::String(if escaped { Cow::Owned(text::unescape(raw)) } else { Cow::Borrowed(raw) }));
            }
            escaped = true;
            at += 2;
        }
    }

    fn number(&mut self) -> Result<Scalar<'a>, SyntaxError> {
        let word = self.word(|byte| byte.is_ascii_alphanumeric() || b"+-._".contains(&byte))?;
        let text = std::str::from_utf8(word).unwrap_or_default();
        let scalar = if let Some(digits) = text.strip_suffix('u') {
            digits.parse().ok().map(Scalar::Uint64)
        } else if text.contains(['.', 'e', 'E']) {
            text.parse().ok().map(Scalar::Double)
        } else {
            text.parse().ok().map(Scalar::Int64)
        };
        scalar.ok_or_else(|| self.fault("a number is malformed or out of range"))
    }

    /// The current token, extended over the bytes that `belongs` accepts.
    fn word(&mut self, belongs: impl Fn(u8) -> bool) -> Result<&'a [u8], SyntaxError> {
        self.position += self.input[self.position..].iter().take_while(|&&byte| belongs(byte)).count();
        if self.more_may_follow && self.position == self.input.len() {
            return Err(self.cut("a value"));
        }
        Ok(&self.input[self.token_start..self.position])
    }

    #[inline]
    fn varint(&mut self) -> Result<u64, SyntaxError> {
        match binary::read_varint(&self.input[self.position..]) {
            Ok((value, length)) => {
                self.position += length;
                Ok(value)
            }
            Err(VarintError::Truncated) => Err(self.cut("a binary number")),
            Err(VarintError::Overflow) => Err(self.fault("a binary number has more than 64 bits")),
        }
    }

    #[inline]
    fn take(&mut self, length: usize, what: &str) -> Result<&'a [u8], SyntaxError> {
        let bytes = self.input[self.position..].get(..length).ok_or_else(|| self.cut(what))?;
        self.position += length;
        Ok(bytes)
    }

    #[cold]
    fn cut(&self, what: &str) -> SyntaxError {
        SyntaxError::truncated(self.token_start, format!("the input ends inside {what}"))
    }

    /// An error at the last token.
    #[cold]
    pub fn fault(&self, reason: impl Into<String>) -> SyntaxError {
        SyntaxError::new(self.token_start, reason)
    }

    /// The error for meeting `found` where `expected` should stand.
    #[cold]
    pub fn unexpected(&self, found: &Token<'_>, expected: &str) -> SyntaxError {
        match found {
            Token::End => SyntaxError::truncated(self.token_start, format!("expected {expected}, but the input ends")),
            Token::Mark(mark) => self.fault(format!("expected {expected}, found `{}`", char::from(*mark))),
            Token::Scalar(Scalar::Entity) => self.fault(format!("expected {expected}, found `#`")),
            Token::Scalar(scalar) => self.fault(format!("expected {expected}, found {}", scalar.kind())),
        }
    }
}
