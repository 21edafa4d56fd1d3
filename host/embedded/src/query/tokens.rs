//! Reading a query's text, token by token.

use ytferry_model::BString;
use ytferry_model::yson::{self, Map, Node};

use crate::error::{Error, Result, error};

pub(super) struct Tokens<'a> {
    rest: &'a str,
}

fn is_word_part(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { rest: text.trim_start() }
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest.trim_start();
        taken
    }

    /// Passes a keyword or a symbol if it comes next.
    pub fn skip(&mut self, token: &str) -> bool {
        let found = self.rest.split_at_checked(token.len()).is_some_and(|(head, rest)| {
            head.eq_ignore_ascii_case(token) && !(token.ends_with(is_word_part) && rest.starts_with(is_word_part))
        });
        self.take(if found { token.len() } else { 0 });
        found
    }

    pub fn expect(&mut self, token: &str) -> Result<()> {
        if self.skip(token) { Ok(()) } else { Err(self.unexpected(&format!("{token:?}"))) }
    }

    pub fn finish(&self) -> Result<()> {
        if self.rest.is_empty() { Ok(()) } else { Err(self.unexpected("the end")) }
    }

    pub fn unexpected(&self, expected: &str) -> Error {
        let place: String = self.rest.chars().take(40).collect();
        Error::unsupported(format_args!("this query or expression: expected {expected} at {place:?}"))
    }

    /// Items with commas between them.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.skip(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// One item, or a list in parentheses.
    pub fn tuple<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if !self.skip("(") {
            return Ok(vec![item(self)?]);
        }
        let items = self.list(item)?;
        self.expect(")").map(|()| items)
    }

    /// A bare word, or any text in brackets or backticks.
    pub fn name(&mut self) -> Result<BString> {
        if self.rest.starts_with('`') {
            return Ok(self.quoted('`')?.as_bytes().unwrap_or_default().into());
        }
        if self.rest.starts_with('[') {
            let mut depth = 0;
            let end = self.rest.bytes().position(|byte| {
                depth += i32::from(byte == b'[') - i32::from(byte == b']');
                depth == 0
            });
            let end = end.ok_or_else(|| self.unexpected("a closing bracket"))?;
            return Ok(self.take(end + 1)[1..end].into());
        }
        match self.rest.find(|character| !is_word_part(character)).unwrap_or(self.rest.len()) {
            0 => Err(self.unexpected("a name")),
            length => Ok(self.take(length).into()),
        }
    }

    pub fn literal(&mut self, placeholders: &Map) -> Result<Node> {
        if self.skip("{") {
            let name = self.name()?;
            self.expect("}")?;
            return placeholders.get(&name).cloned().ok_or_else(|| error!("Unknown placeholder {name:?}"));
        }
        if let Some(quote) = self.rest.chars().next().filter(|first| matches!(first, '"' | '\'')) {
            return self.quoted(quote);
        }
        let is_part = |character| is_word_part(character) || "+-.#%".contains(character);
        let length = self.rest.find(|character| !is_part(character)).unwrap_or(self.rest.len());
        let value = match self.rest[..length].to_ascii_lowercase().as_str() {
            "null" => Some(Node::ENTITY),
            word @ ("true" | "false") => Some((word == "true").into()),
            other => yson::parse(other).ok().filter(|value| value.as_bytes().is_none()),
        };
        let value = value.ok_or_else(|| self.unexpected("a literal"))?;
        self.take(length);
        Ok(value)
    }

    /// Quoted text has the escapes of a YSON string.
    fn quoted(&mut self, quote: char) -> Result<Node> {
        let (mut text, mut is_escaped) = (String::from('"'), false);
        for (at, character) in self.rest.char_indices().skip(1) {
            if character == quote && !is_escaped {
                self.take(at + 1);
                return Ok(yson::parse(text + "\"")?);
            }
            text.extend((character == '"' && !is_escaped).then_some('\\').into_iter().chain([character]));
            is_escaped = character == '\\' && !is_escaped;
        }
        Err(self.unexpected("a closing quote"))
    }
}
