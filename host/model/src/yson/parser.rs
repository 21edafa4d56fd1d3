use std::borrow::Cow;

use super::{Lexer, Map, Node, Scalar, SyntaxError, Token, Value};

/// The most lists, maps and attribute maps that may be open at once.
pub const MAX_DEPTH: usize = 255;

/// What a stream holds at its top level.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Node,
    ListFragment,
    MapFragment,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Event<'a> {
    Scalar(Scalar<'a>),
    Key(Cow<'a, [u8]>),
    BeginList,
    EndList,
    BeginMap,
    EndMap,
    BeginAttributes,
    EndAttributes,
}

impl Event<'_> {
    /// What begins with this event, as messages name it.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Scalar(scalar) => scalar.kind(),
            Self::Key(_) => "a key",
            Self::BeginList => "a list",
            Self::BeginMap => "a map",
            Self::BeginAttributes => "a value with attributes",
            Self::EndList | Self::EndMap | Self::EndAttributes => "no more values",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Expect {
    ItemOrClose,
    Equals,
    Value,
    ValueAfterAttributes,
    SeparatorOrClose,
}

/// Where a parser stands in the grammar. It holds no input, so it outlives a buffer that is refilled.
#[derive(Debug, Clone)]
pub(super) struct Grammar {
    kind: Kind,
    expect: Expect,
    depth: usize,
    /// The closing mark of each open container.
    closers: [u8; MAX_DEPTH],
}

impl Grammar {
    pub(super) fn new(kind: Kind) -> Self {
        let expect = if kind == Kind::Node { Expect::Value } else { Expect::ItemOrClose };
        Self { kind, expect, depth: 0, closers: [0; MAX_DEPTH] }
    }

    /// Whether the last event completed a value with `depth` containers around it.
    #[inline]
    pub(super) fn completed_value_at(&self, depth: usize) -> bool {
        self.depth == depth && self.expect == Expect::SeparatorOrClose
    }

    /// After a truncated token, the call can be repeated from [`Lexer::token_start`] with more input.
    #[inline]
    pub(super) fn next<'a>(&mut self, lexer: &mut Lexer<'a>) -> Result<Option<Event<'a>>, SyntaxError> {
        loop {
            let token = lexer.next_token()?;
            let closer = self.depth.checked_sub(1).map(|innermost| self.closers[innermost]);
            let may_close = matches!(self.expect, Expect::ItemOrClose | Expect::SeparatorOrClose);
            match token {
                Token::Mark(mark) if may_close && Some(mark) == closer => return Ok(Some(self.close(mark))),
                Token::End if may_close && closer.is_none() => return Ok(None),
                _ => {}
            }
            let keyed = closer.map_or(self.kind == Kind::MapFragment, |closer| closer != b']');
            match (self.expect, token) {
                (Expect::SeparatorOrClose, token) if closer.is_none() && self.kind == Kind::Node => {
                    return Err(lexer.unexpected(&token, "nothing after the value"));
                }
                (Expect::SeparatorOrClose, Token::Mark(b';')) => self.expect = Expect::ItemOrClose,
                (Expect::SeparatorOrClose, token) => {
                    let or_closer = closer.map(|closer| format!(" or `{}`", char::from(closer))).unwrap_or_default();
                    return Err(lexer.unexpected(&token, &format!("`;`{or_closer}")));
                }
                (Expect::Equals, Token::Mark(b'=')) => self.expect = Expect::Value,
                (Expect::Equals, token) => return Err(lexer.unexpected(&token, "`=`")),
                (Expect::ItemOrClose, Token::Scalar(Scalar::String(key))) if keyed => {
                    self.expect = Expect::Equals;
                    return Ok(Some(Event::Key(key)));
                }
                (Expect::ItemOrClose, token) if keyed => return Err(lexer.unexpected(&token, "a key")),
                (_, Token::Scalar(scalar)) => {
                    self.expect = Expect::SeparatorOrClose;
                    return Ok(Some(Event::Scalar(scalar)));
                }
                (_, Token::Mark(b'[')) => return self.open(b']', Event::BeginList, lexer),
                (_, Token::Mark(b'{')) => return self.open(b'}', Event::BeginMap, lexer),
                (expect, Token::Mark(b'<')) if expect != Expect::ValueAfterAttributes => {
                    return self.open(b'>', Event::BeginAttributes, lexer);
                }
                (_, token) => return Err(lexer.unexpected(&token, "a value")),
            }
        }
    }

    #[inline]
    fn open<'a>(&mut self, closer: u8, event: Event<'a>, lexer: &Lexer<'_>) -> Result<Option<Event<'a>>, SyntaxError> {
        let Some(slot) = self.closers.get_mut(self.depth) else {
            return Err(lexer.fault(format!("values are nested more than {MAX_DEPTH} deep")));
        };
        *slot = closer;
        self.depth += 1;
        self.expect = Expect::ItemOrClose;
        Ok(Some(event))
    }

    #[inline]
    fn close(&mut self, mark: u8) -> Event<'static> {
        self.depth -= 1;
        self.expect = if mark == b'>' { Expect::ValueAfterAttributes } else { Expect::SeparatorOrClose };
        match mark {
            b']' => Event::EndList,
            b'}' => Event::EndMap,
            _ => Event::EndAttributes,
        }
    }
}

/// Reads events from a slice, checking the grammar as it goes. It allocates only for strings with escapes.
#[derive(Debug, Clone)]
pub struct Parser<'a> {
    lexer: Lexer<'a>,
    grammar: Grammar,
}

impl<'a> Parser<'a> {
    #[inline]
    pub fn new(input: &'a [u8], kind: Kind) -> Self {
        Self { lexer: Lexer::new(input), grammar: Grammar::new(kind) }
    }

    /// The offset after the last event.
    pub fn position(&self) -> usize {
        self.lexer.position()
    }

    /// The offset at which the last event begins.
    pub fn event_start(&self) -> usize {
        self.lexer.token_start()
    }

    /// The next event, or `None` at a proper end of the input.
    #[inline]
    pub fn next_event(&mut self) -> Result<Option<Event<'a>>, SyntaxError> {
        self.grammar.next(&mut self.lexer)
    }

    /// The next event, which must exist.
    #[inline]
    pub fn event(&mut self) -> Result<Event<'a>, SyntaxError> {
        self.next_event()?.ok_or_else(|| self.lexer.unexpected(&Token::End, "a value"))
    }

    /// Checks that the input holds nothing more.
    pub fn finish(&mut self) -> Result<(), SyntaxError> {
        match self.next_event()? {
            None => Ok(()),
            Some(_) => Err(self.lexer.fault("expected nothing after the value")),
        }
    }

    /// Hands `visit` every event of the value that began with `first`, the last event read.
    #[inline]
    pub fn walk_value(&mut self, first: Event<'a>, mut visit: impl FnMut(&Event<'a>)) -> Result<(), SyntaxError> {
        let opened = matches!(first, Event::BeginList | Event::BeginMap | Event::BeginAttributes);
        let depth = self.grammar.depth - usize::from(opened);
        visit(&first);
        while !self.grammar.completed_value_at(depth) {
            visit(&self.event()?);
        }
        Ok(())
    }

    /// Reads the next value whole.
    pub fn node(&mut self) -> Result<Node, SyntaxError> {
        let first = self.event()?;
        self.node_from(first)
    }

    /// Reads the rest of the value that began with `first`.
    pub fn node_from(&mut self, first: Event<'a>) -> Result<Node, SyntaxError> {
        match first {
            Event::Scalar(scalar) => Ok(scalar.into()),
            Event::BeginMap => Ok(self.pairs()?.into()),
            Event::BeginAttributes => {
                let attributes = self.pairs()?;
                Ok(self.node()?.with_attributes(attributes))
            }
            Event::BeginList => {
                let mut items = Vec::new();
                loop {
                    match self.event()? {
                        Event::EndList => return Ok(Value::List(items).into()),
                        first => items.push(self.node_from(first)?),
                    }
                }
            }
            _ => Err(self.lexer.fault("expected a value")),
        }
    }

    /// Reads pairs up to the end of the open map, attribute map or fragment. A repeated key keeps its last value.
    pub fn pairs(&mut self) -> Result<Map, SyntaxError> {
        let mut map = Map::new();
        while let Some(Event::Key(key)) = self.next_event()? {
            map.insert(key.into_owned(), self.node()?);
        }
        Ok(map)
    }
}
