//! Text as other programs save it.

use super::{PEOPLE, PEOPLE_AS_JSON};
use crate::support::Scratch;

fn utf16(text: &str, bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{FEFF}{text}").encode_utf16().flat_map(bytes).collect()
}

#[test]
fn a_byte_order_mark_says_how_to_read() {
    let scratch = Scratch::new();
    for (name, text) in [("a.csv", PEOPLE), ("a.jsonl", PEOPLE_AS_JSON)] {
        for saved in [format!("\u{FEFF}{text}").into(), utf16(text, u16::to_le_bytes), utf16(text, u16::to_be_bytes)] {
            scratch.write(name, saved);
            assert_eq!(scratch.rows_as_json(name), PEOPLE_AS_JSON);
        }
    }
    scratch.write("a.csv", [&utf16(PEOPLE, u16::to_le_bytes)[..], b"4"].concat());
    scratch.ytferry(&["convert", "a.csv", "b.csv"]).fails(1, "line 6: the text is not valid UTF-16LE");
}

#[test]
fn another_encoding_is_named_and_never_guessed() {
    let scratch = Scratch::new();
    scratch.write("a.csv", b"id,name\n1,\xC6\xE0\xED\n");
    scratch.ytferry(&["convert", "a.csv", "b.csv"]).fails(1, "encoding");
    scratch.ytferry(&["convert", "a.csv", "b.csv", "--from", "<encoding=windows-1251>csv"]).succeeds();
    assert_eq!(scratch.bytes_of("b.csv"), "id,name\n1,Жан\n".as_bytes());

    let write = |format| scratch.ytferry(&["convert", "b.csv", "c.csv", "--to", format]);
    write("<encoding=cp1251>csv").succeeds();
    assert_eq!(scratch.bytes_of("c.csv"), scratch.bytes_of("a.csv"));
    write("<encoding=utf-16le>csv").succeeds();
    assert_eq!(scratch.bytes_of("c.csv"), utf16("id,name\n1,Жан\n", u16::to_le_bytes));
    write("<encoding=windows-1252>csv").fails(1, "cannot hold the character 'Ж'");
    write("<encoding=klingon>csv").fails(2, "not a known encoding");
}
