//! From a file's bytes to text.

use crate::{Failure, Result};

/// UTF-8 or UTF-16, with or without a byte order mark.
pub fn decode(name: &str, bytes: &[u8]) -> Result<String> {
    let malformed = |valid: &str| {
        let line = valid.matches('\n').count() + 1;
        Failure::invalid(
            format!("{name}:{line}: the text is neither UTF-8 nor UTF-16"),
            "save the file as UTF-8",
        )
    };
    let from_utf16 = |unit: fn([u8; 2]) -> u16| {
        let (pairs, rest) = bytes.as_chunks();
        let mut text = String::new();
        for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
            text.push(character.map_err(|_| malformed(&text))?);
        }
        if rest.is_empty() { Ok(text) } else { Err(malformed(&text)) }
    };
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => from_utf16(u16::from_le_bytes)?,
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => from_utf16(u16::from_be_bytes)?,
        _ => String::from_utf8(bytes.to_vec()).map_err(|error| {
            malformed(&String::from_utf8_lossy(&bytes[..error.utf8_error().valid_up_to()]))
        })?,
    };
    if let Some(at) = text.find('\0') {
        return Err(malformed(&text[..at]));
    }
    // Joining files with cat leaves a mark at the start of each.
    Ok(text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n"))
}
