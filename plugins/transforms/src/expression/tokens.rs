//! Cuts an expression into tokens.

use ytferry_sdk::{Fault, Result};

const SYMBOLS: [&str; 17] = ["<=", ">=", "<>", "!=", "==", "||", "<", ">", "=", "+", "-", "*", "/", "%", "(", ")", ","];

#[derive(Clone, PartialEq)]
pub enum Token<'a> {
    /// A keyword, a function or a column.
    Word(&'a str),
    /// A column in backticks.
    Name(String),
    Number(&'a str),
    Text(String),
    Symbol(&'static str),
    End,
}

/// `rest` is the part of `text` from the mistake on.
pub fn mistake(text: &str, rest: &str, message: impl std::fmt::Display) -> Fault {
    let character = text[..text.len() - rest.len()].chars().count() + 1;
    Fault::options(format!("in `expression`, at character {character}: {message}"))
}

/// Each token with the text from its start on.
pub fn tokens(text: &str) -> Result<Vec<(Token<'_>, &str)>> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let word_end = rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
        let (token, length) = if let Some(symbol) = SYMBOLS.into_iter().find(|symbol| rest.starts_with(symbol)) {
            (Token::Symbol(symbol), symbol.len())
        } else if "'\"`".contains(first) {
            let (content, length) =
                quoted(rest, first).ok_or_else(|| mistake(text, rest, "the quote is not closed"))?;
            (if first == '`' { Token::Name(content) } else { Token::Text(content) }, length)
        } else if first.is_ascii_digit() {
            let is_exponent_sign = |at: usize, c| "+-".contains(c) && rest[..at].ends_with(['e', 'E']);
            let end = rest.char_indices().find(|&(at, c)| !c.is_alphanumeric() && c != '.' && !is_exponent_sign(at, c));
            let length = end.map_or(rest.len(), |(at, _)| at);
            (Token::Number(&rest[..length]), length)
        } else if word_end > 0 {
            (Token::Word(&rest[..word_end]), word_end)
        } else {
            return Err(mistake(text, rest, format!("unexpected `{first}`")));
        };
        tokens.push((token, rest));
        rest = rest[length..].trim_start();
    }
    tokens.push((Token::End, rest));
    Ok(tokens)
}

/// A doubled quote stands for one.
fn quoted(text: &str, quote: char) -> Option<(String, usize)> {
    let (mut content, mut at) = (String::new(), 1);
    loop {
        let length = text[at..].find(quote)?;
        content.push_str(&text[at..at + length]);
        at += length + 1;
        if !text[at..].starts_with(quote) {
            return Some((content, at));
        }
        content.push(quote);
        at += 1;
    }
}
