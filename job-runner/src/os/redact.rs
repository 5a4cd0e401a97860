//! Keeps secrets out of everything that the runner prints or reports.
//!
//! Whatever reads a secret registers it here, and `ui` and the report pass all text through [`text`].

use std::{cmp::Reverse, collections::BTreeSet, sync::Mutex};

use base64::prelude::*;
use serde_json::Value;

const MASK: &str = "***";
/// Anything shorter would mask digits and letters all over a message.
const SHORTEST: usize = 3;
/// Shorter secrets are masked only as whole words.
const DISTINCTIVE: usize = 6;

/// Spellings of secrets, longest first.
#[derive(Default)]
struct Secrets(BTreeSet<(Reverse<usize>, String)>);

static SECRETS: Mutex<Secrets> = Mutex::new(Secrets(BTreeSet::new()));

fn secrets() -> std::sync::MutexGuard<'static, Secrets> {
    SECRETS.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

impl Secrets {
    fn add_spelling(&mut self, spelling: &str) {
        if spelling.len() >= SHORTEST && !["true", "false", "null"].contains(&spelling) {
            self.0.insert((Reverse(spelling.len()), spelling.to_owned()));
        }
    }

    fn add(&mut self, secret: &[u8]) {
        if secret.len() >= SHORTEST {
            self.add_spelling(&BASE64_STANDARD.encode(secret));
        }
        if secret.len() >= DISTINCTIVE {
            // Inside a longer base64 text, the secret can start at any of three offsets.
            for skipped in 0..3 {
                let whole_groups = (secret.len() - skipped) / 3 * 3;
                self.add_spelling(&BASE64_STANDARD.encode(&secret[skipped..skipped + whole_groups]));
            }
        }
        let Ok(secret) = std::str::from_utf8(secret) else { return };
        // Output is redacted line by line, and YAML indents each line of a block.
        let lines = secret.lines().map(str::trim).filter(|line| line.len() >= DISTINCTIVE);
        for part in lines.chain([secret.trim()]) {
            self.add_spelling(part);
            self.add_spelling(&part.replace('\'', "''"));
            self.add_spelling(&url::form_urlencoded::byte_serialize(part.as_bytes()).collect::<String>());
            let once = escaped(part);
            let as_go_json = once.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026");
            for spelling in [escaped(&once), escaped(&as_go_json), once, as_go_json] {
                self.add_spelling(&spelling);
            }
        }
        if secret.len() > 10 {
            // Go's YAML errors quote the first seven bytes.
            self.add_spelling(&format!("{}...", &secret[..secret.floor_char_boundary(7)]));
        }
    }

    fn mask(&self, text: &str) -> String {
        let is_word = |c: Option<char>| c.is_some_and(char::is_alphanumeric);
        let mut hidden = vec![false; text.len()];
        for (_, secret) in &self.0 {
            for (start, _) in text.match_indices(secret) {
                let end = start + secret.len();
                let in_a_word =
                    is_word(text[..start].chars().next_back()) || is_word(text[end..].chars().next());
                if secret.len() >= DISTINCTIVE || !in_a_word {
                    hidden[start..end].fill(true);
                }
            }
        }
        let mut masked = String::new();
        for (index, character) in text.char_indices() {
            if !hidden[index] {
                masked.push(character);
            } else if index == 0 || !hidden[index - 1] {
                masked.push_str(MASK);
            }
        }
        masked
    }
}

fn escaped(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

pub fn register(secret: impl AsRef<[u8]>) {
    secrets().add(secret.as_ref());
}

/// Registers every string and number in a tree of values.
pub fn register_leaves(value: &Value) {
    match value {
        Value::String(text) => register(text),
        Value::Number(number) => {
            register(number.to_string());
            // Templates print large numbers as 1.234567e+06.
            let scientific = format!("{:e}", number.as_f64().unwrap_or_default());
            if let Some((digits, _)) =
                scientific.split_once('e').filter(|(digits, _)| digits.len() > DISTINCTIVE)
            {
                register(digits);
            }
        }
        Value::Array(items) => items.iter().for_each(register_leaves),
        Value::Object(fields) => fields.values().for_each(register_leaves),
        Value::Null | Value::Bool(_) => {}
    }
}

/// Registers the data of an object if it is a Secret.
pub fn register_if_secret(object: &Value) {
    if object["kind"] != "Secret" {
        return;
    }
    register_leaves(&object["stringData"]);
    for encoded in object["data"].as_object().into_iter().flat_map(|data| data.values()) {
        match encoded.as_str().and_then(|text| BASE64_STANDARD.decode(text.replace('\n', "")).ok()) {
            Some(decoded) => register(decoded),
            None => register_leaves(encoded),
        }
    }
}

pub fn text(text: &str) -> String {
    secrets().mask(text)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn masked(secret: &str, text: &str) -> String {
        let mut secrets = Secrets::default();
        secrets.add(secret.as_bytes());
        secrets.mask(text)
    }

    #[test]
    fn short_secrets_are_masked_as_words_only() {
        assert_eq!(masked("app", "cannot apply `app`"), "cannot apply `***`");
        assert_eq!(masked("1", "revision 1"), "revision 1");
    }

    #[test]
    fn each_line_and_the_start_that_go_quotes_are_masked() {
        assert_eq!(masked("first line\nsecond line", "  second line"), "  ***");
        assert_eq!(masked("hunter2-and-more", "!!str `hunter2...` into"), "!!str `***` into");
    }

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn no_spelling_survives(secret in "[A-Z]{6}[\"\\\\<&' é]{0,4}[A-Z]{6}", before in "[a-z]{0,5}") {
            let once = escaped(&secret);
            for spelling in [&secret, &once, &escaped(&once)] {
                prop_assert_eq!(masked(&secret, &format!("got {spelling}.")), "got ***.");
            }
            let embedded = masked(&secret, &BASE64_STANDARD.encode(format!("{before}{secret}")));
            prop_assert!(embedded.len() <= 15, "{}", embedded);
        }
    }
}
