use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UuidMode {
    Binary,
    /// The sixteen bytes in order, in groups of 8-4-4-4-12 digits.
    Text,
    /// The bytes in order, in four groups of eight digits.
    TextYt,
    /// As `Text`, with each of the first three groups reversed.
    TextYql,
}

/// Its own inverse.
fn reorder(mut bytes: [u8; 16], mode: UuidMode) -> [u8; 16] {
    if mode == UuidMode::TextYql {
        [0..4, 4..6, 6..8].into_iter().for_each(|group| bytes[group].reverse());
    }
    bytes
}

pub(super) fn read(text: &[u8], mode: UuidMode) -> Option<[u8; 16]> {
    let bare = text.strip_prefix(b"{").and_then(|rest| rest.strip_suffix(b"}")).unwrap_or(text);
    let mut digits = bare.iter().filter(|byte| **byte != b'-').map(|byte| char::from(*byte).to_digit(16));
    let mut bytes = [0; 16];
    for byte in &mut bytes {
        *byte = (digits.next()?? << 4 | digits.next()??) as u8;
    }
    digits.next().is_none().then(|| reorder(bytes, mode))
}

pub(super) fn write(bytes: &[u8], mode: UuidMode, out: &mut Vec<u8>) {
    let dashes: &[usize] = if mode == UuidMode::TextYt { &[4, 8, 12] } else { &[4, 6, 8, 10] };
    for (index, byte) in reorder(bytes.try_into().unwrap_or_default(), mode).into_iter().enumerate() {
        if dashes.contains(&index) {
            out.push(b'-');
        }
        out.extend([byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)]));
    }
}
