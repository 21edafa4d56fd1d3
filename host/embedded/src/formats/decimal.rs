//! Decimals of any width, between their stored bytes and their text.

/// The magnitude that stands for NaN; one less stands for infinity.
fn special_magnitude(width: usize, infinite: bool) -> Vec<u8> {
    let mut bytes = vec![0xff; width];
    (bytes[0], bytes[width - 1]) = (0x7f, 0xff - u8::from(infinite));
    bytes
}

fn negate(bytes: &mut [u8]) {
    let mut carry = true;
    bytes.iter_mut().rev().for_each(|byte| (*byte, carry) = (!*byte).overflowing_add(carry.into()));
}

pub(super) fn print(stored: &[u8], scale: usize) -> Option<String> {
    let mut magnitude = stored.to_vec();
    *magnitude.first_mut()? ^= 0x80;
    let sign = if magnitude[0] >= 0x80 { "-" } else { "" };
    if !sign.is_empty() {
        negate(&mut magnitude);
    }
    if let Some(infinite) = [false, true].into_iter().find(|&it| magnitude == special_magnitude(stored.len(), it)) {
        return Some(if infinite { format!("{sign}inf") } else { "nan".to_owned() });
    }
    let mut digits = String::new();
    while digits.len() <= scale || magnitude.iter().any(|&byte| byte != 0) {
        let digit = magnitude.iter_mut().fold(0, |rest, byte| {
            let value = rest << 8 | u32::from(*byte);
            *byte = (value / 10) as u8;
            value % 10
        });
        digits.insert(0, char::from_digit(digit, 10)?);
    }
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    Some(format!("{sign}{whole}{}{fraction}", if scale > 0 { "." } else { "" }))
}

pub(super) fn parse(text: &str, width: usize, scale: usize) -> Option<Vec<u8>> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text).to_ascii_lowercase();
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((&unsigned, ""));
    let mut bytes = vec![0; width];
    if unsigned == "inf" || text.eq_ignore_ascii_case("nan") {
        bytes = special_magnitude(width, unsigned == "inf");
    } else if fraction.len() > scale || whole.len() + fraction.len() == 0 {
        return None;
    } else {
        for digit in format!("{whole}{fraction:0<scale$}").chars() {
            let overflow = bytes.iter_mut().rfold(digit.to_digit(10)?, |carry, byte| {
                let value = u32::from(*byte) * 10 + carry;
                *byte = value as u8;
                value >> 8
            });
            (overflow == 0 && bytes[0] < 0x7f).then_some(())?;
        }
    }
    if text.starts_with('-') {
        negate(&mut bytes);
    }
    bytes[0] ^= 0x80;
    Some(bytes)
}
