//! Keeps secrets out of everything that the runner prints or reports.
//!
//! Whatever reads a secret registers it here, and `Progress` and the report pass all text through [`text`].
//! Mask a text before cutting it: the rest of a short secret no longer matches.

mod normalize;
mod pieces;
mod secrets;
#[cfg(test)]
mod tests;

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use base64::{Engine, prelude::BASE64_STANDARD};
use helm_job_api::json::{Json, Node};
pub use secrets::MASK;
use secrets::Secrets;
use serde_json::Value;

/// How much text on each side of a part is enough to tell a secret that reaches into it.
const CONTEXT: usize = 4 << 10;

fn secrets() -> MutexGuard<'static, Secrets> {
    static SECRETS: LazyLock<Mutex<Secrets>> = LazyLock::new(Mutex::default);
    SECRETS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn register(secret: impl AsRef<[u8]>) {
    secrets().add(secret.as_ref());
}

/// Registers every string and number in some values.
pub fn register_leaves(values: Node) {
    for leaf in values.leaves() {
        match leaf {
            Value::String(text) => register(text),
            Value::Number(number) => {
                register(number.to_string());
                // Templates print large numbers as 1.234567e+06.
                let scientific = format!("{:e}", number.as_f64().unwrap_or_default());
                let digits = scientific.split('e').next();
                digits.filter(|digits| digits.len() > pieces::DISTINCTIVE).into_iter().for_each(register);
            }
            _ => {}
        }
    }
}

/// Registers the data of an object if it is a Secret.
pub fn register_if_secret(object: &Value) {
    if object["kind"] != "Secret" {
        return;
    }
    register_leaves(Json::from(&object["stringData"]).node());
    for encoded in object["data"].as_object().into_iter().flat_map(|data| data.values()) {
        match encoded.as_str().and_then(|text| BASE64_STANDARD.decode(text.replace('\n', "")).ok()) {
            Some(decoded) => register(decoded),
            None => register_leaves(Json::from(encoded).node()),
        }
    }
}

pub fn text(text: &str) -> String {
    secrets().mask(text, 0..text.len())
}

/// The last lines of some output that are not blank, masked.
pub fn last_lines(output: &str, count: usize) -> String {
    let mut lines = output.split_inclusive('\n').rev().filter(|line| !line.trim().is_empty());
    let first = lines.nth(count - 1).map_or(0, |line| line.as_ptr().addr() - output.as_ptr().addr());
    let with_context = output.floor_char_boundary(first.saturating_sub(CONTEXT));
    let masked = secrets().mask(&output[with_context..], first - with_context..output.len() - with_context);
    masked.lines().filter(|line| !line.trim().is_empty()).collect::<Vec<_>>().join("\n")
}

/// Masks output as it comes, line by line, though a secret may be folded over several.
#[derive(Default)]
pub struct Stream {
    /// The end of what was given out, and then what is held back.
    text: String,
    given: usize,
}

impl Stream {
    pub fn is_holding_back(&self) -> bool {
        self.given < self.text.len()
    }

    /// Takes a line, and gives earlier ones once enough has followed them.
    pub fn push(&mut self, line: &str) -> String {
        self.text += line;
        let Some(end) = self.text.len().checked_sub(CONTEXT).filter(|end| *end > self.given + 4 * CONTEXT)
        else {
            return String::new();
        };
        let end = self.text.floor_char_boundary(end);
        self.give(self.text[self.given..end].rfind('\n').map_or(end, |at| self.given + at + 1))
    }

    /// Gives the rest, when the program has gone quiet.
    pub fn flush(&mut self) -> String {
        self.give(self.text.len())
    }

    fn give(&mut self, end: usize) -> String {
        let masked = secrets().mask(&self.text, self.given..end);
        let forgotten = self.text.floor_char_boundary(end.saturating_sub(CONTEXT));
        self.text.drain(..forgotten);
        self.given = end - forgotten;
        masked
    }
}
