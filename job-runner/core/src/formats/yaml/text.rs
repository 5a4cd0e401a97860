//! From a file's bytes to text.

use encoding_rs::UTF_8;

use crate::{Failure, Result};

/// UTF-8, or what the byte order mark says.
pub fn decode(name: &str, bytes: &[u8]) -> Result<String> {
    let (text, encoding, is_malformed) = UTF_8.decode(bytes);
    let refusal = |at: usize, problem: &str| {
        let line = text[..at].matches('\n').count() + 1;
        Failure::invalid(format!("{name}:{line}: {problem}"), "save the file as UTF-8")
    };
    if let Some(at) = text.find('\0') {
        return Err(refusal(at, "the text has a zero byte, as UTF-16 without a byte order mark has"));
    }
    if is_malformed {
        let at = text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0);
        return Err(refusal(at, &format!("the text is not {}", encoding.name())));
    }
    // Joining files with cat leaves a mark at the start of each.
    Ok(text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n"))
}
