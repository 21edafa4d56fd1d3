//! From a spec file as someone saved it to its YSON map.

use std::io::{self, Read};

use ytferry_engine::{Error, Result};
use ytferry_model::ByteSlice;
use ytferry_model::yson::{self, Event, Kind, Map, Parser, SyntaxError};

/// A spec is typed or generated, never data, so a larger file is the wrong file.
const MAX_SPEC_BYTES: u64 = 16 << 20;

/// Reads just enough to tell that a file is too large.
pub fn read_text(input: impl Read) -> io::Result<Vec<u8>> {
    let mut saved = Vec::new();
    input.take(MAX_SPEC_BYTES + 1).read_to_end(&mut saved).map(|_| saved)
}

/// `origin` names the file in messages.
pub fn parse_text(saved: &[u8], origin: &str) -> Result<Map> {
    if saved.len() as u64 > MAX_SPEC_BYTES {
        return Err(Error::spec(format!("{origin} is larger than 16 MiB, which is too large for a spec")));
    }
    // Without a BOM the bytes stay as they are: YSON strings need not be text.
    let decoded = encoding_rs::Encoding::for_bom(saved).map(|encoding| encoding.0.decode_with_bom_removal(saved).0);
    let text = decoded.as_deref().map_or(saved, str::as_bytes);
    if text.trim_ascii().is_empty() {
        return Err(Error::spec(format!("{origin} is empty")));
    }
    let node = yson::parse(text).and_then(|node| refuse_repeated_keys(text).map(|()| node));
    let node = node.map_err(|error| explain(&error, text, origin))?;
    let kind = node.kind();
    node.into_map().ok_or_else(|| Error::spec(format!("{origin}: a spec is a map in {{ }}, but this is {kind}")))
}

/// The parser would keep the last value, and the user may have meant the first.
fn refuse_repeated_keys(text: &[u8]) -> Result<(), SyntaxError> {
    let mut parser = Parser::new(text, Kind::Node);
    let mut open_maps = Vec::new();
    while let Some(event) = parser.next_event()? {
        match event {
            Event::BeginMap | Event::BeginAttributes => open_maps.push(std::collections::HashSet::new()),
            Event::EndMap | Event::EndAttributes => drop(open_maps.pop()),
            Event::Key(key) if open_maps.last_mut().is_some_and(|keys| !keys.insert(key.clone())) => {
                return Err(SyntaxError::new(
                    parser.event_start(),
                    format!("the key `{}` is given twice", key.as_bstr()),
                ));
            }
            _ => {}
        }
    }
    Ok(())
}

fn explain(error: &SyntaxError, text: &[u8], origin: &str) -> Error {
    let (line, column) = error.line_and_column(text);
    let explained = Error::spec(format!("{origin}:{line}:{column}: {}", error.reason));
    match likely_cause(error, text) {
        Some(hint) => explained.with_hint(hint),
        None => explained,
    }
}

fn likely_cause(error: &SyntaxError, text: &[u8]) -> Option<&'static str> {
    const COMMENTS: &str = "YSON has no comments; remove them";
    let (before, rest) = text.split_at(error.offset.min(text.len()));
    let line_before = before.rsplit_str("\n").next().unwrap_or_default();
    let after_equals = before.trim_ascii_end().ends_with(b"=");
    Some(match rest {
        [b':', ..] if before.trim_ascii_end().ends_with(b"\"") && !line_before.contains(&b'=') => {
            "this is JSON, and a spec is YSON: write `key = value;` for `\"key\": value,`, and %true for true"
        }
        [b':', ..] if !line_before.contains(&b'=') => "a spec is YSON, not YAML or JSON: write `key = value;`",
        [b'/', b'/', next, ..]
            if !next.is_ascii_whitespace() && (after_equals || before.trim_ascii_end().ends_with(b"[")) =>
        {
            "put paths in double quotes, as in \"//home/table\""
        }
        [b'#', ..] | [b'/', b'/' | b'*', ..] | [b'-', b'-', ..] if !after_equals => COMMENTS,
        // `#` alone is a value, so the parser stops only at the comment's first word.
        _ if line_before.trim_ascii_end().ends_with(b"#") || before.trim_ascii_start().starts_with(b"#") => COMMENTS,
        [b':' | b'/' | b'.' | b'*' | b'~', ..] => "put this value in double quotes",
        [b',', ..] => "YSON separates items with `;`, not with commas",
        [b'\'', ..] | [0xe2, 0x80, 0x98..=0x9e, ..] => "YSON strings take plain double quotes",
        [b'=', ..] if !before.contains(&b'{') => "a spec is one map: put { } around its keys",
        _ if error.reason.starts_with("expected `;`") && !error.truncated => {
            "is a `;` or a closing quote missing before this?"
        }
        _ if error.reason.starts_with("a number") => {
            "text that starts with a digit needs double quotes, as in \"64MiB\""
        }
        _ => return None,
    })
}
