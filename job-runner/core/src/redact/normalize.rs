//! What stays the same of a text however it is quoted, escaped, folded or indented, and however many times.
//!
//! YAML, JSON, TOML and Go's `%q` differ only in white space, quotes, backslashes and how they spell a character
//! by its number. A secret is looked for with all that taken out of both it and the text.

use std::ops::Range;

/// After a backslash, each stands for a control character or a space.
const SHORT_ESCAPES: &[u8] = b"0abefnrtvLNP_";

fn is_layout(character: char) -> bool {
    character.is_whitespace() || character.is_control() || "\"'\\".contains(character)
}

/// The character that a text starts with, and its length. An invalid byte is `None`.
pub fn first_character(text: &[u8]) -> (Option<char>, usize) {
    if text[0].is_ascii() {
        return (Some(text[0].into()), 1);
    }
    let first = text[..text.len().min(4)].utf8_chunks().next().and_then(|chunk| chunk.valid().chars().next());
    (first, first.map_or(1, char::len_utf8))
}

/// What follows a backslash: the character that it stands for, and the length of its spelling.
fn escaped(text: &[u8]) -> Option<(char, usize)> {
    let digits = match text.first()? {
        b'x' => 2,
        b'u' => 4,
        b'U' => 8,
        letter => return SHORT_ESCAPES.contains(letter).then_some((' ', 1)),
    };
    let number = text
        .get(1..=digits)?
        .iter()
        .try_fold(0, |sum, digit| Some(sum << 4 | char::from(*digit).to_digit(16)?))?;
    Some((char::from_u32(number)?, 1 + digits))
}

/// Visits each byte of the normalized text, with its place in the original.
pub fn visit(text: &[u8], mut visit: impl FnMut(u8, Range<usize>)) {
    let mut at = 0;
    while at < text.len() {
        let start = at;
        let backslashes = text[at..].iter().take_while(|byte| **byte == b'\\').count();
        let (character, length) = match backslashes {
            0 => first_character(&text[at..]),
            _ => {
                escaped(&text[at + backslashes..]).map_or((Some('\\'), 0), |(it, length)| (Some(it), length))
            }
        };
        at += backslashes + length;
        match character {
            Some(character) if is_layout(character) => {}
            Some(character) => {
                character.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| visit(byte, start..at))
            }
            None => visit(text[start], start..at),
        }
    }
}

pub fn of(text: &[u8]) -> Vec<u8> {
    let mut normalized = Vec::with_capacity(text.len());
    visit(text, |byte, _| normalized.push(byte));
    normalized
}
