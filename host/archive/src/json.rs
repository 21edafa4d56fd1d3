//! JSON spelled as ytclone spells it: keys sorted at every depth, and nothing but printable ASCII in strings.

use std::fmt::Write;

use serde_json::Value;

pub(crate) fn compact(mut value: Value) -> Vec<u8> {
    value.sort_all_objects();
    ascii(&value.to_string())
}

pub(crate) fn indented(mut value: Value) -> Vec<u8> {
    value.sort_all_objects();
    ascii(&format!("{value:#}"))
}

fn ascii(json: &str) -> Vec<u8> {
    let mut out = String::with_capacity(json.len());
    for character in json.chars() {
        if character <= '~' {
            out.push(character);
        } else {
            character.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(out, "\\u{unit:04x}"));
        }
    }
    out.into()
}
