//! Writing YAML that every reader, 1.1 or 1.2, takes the same way. JSON would not do: helm reads it as
//! YAML, and trips over some of its escapes and raw characters.

use std::fmt::Write;

use helm_job_api::{json::Json, text::is_active};
use serde_json::Value;

/// Go's reader takes a longer key only after `? `.
const LONGEST_SIMPLE_KEY: usize = 120;

/// Block style, ending in a newline.
pub fn to_string(value: &Value) -> String {
    let mut out = String::new();
    write_node(&mut out, value, 0, false);
    out
}

/// The same for a file that people keep: a text of several lines has them in the file too, where that is safe.
pub fn to_readable(value: &Value) -> String {
    let mut out = String::new();
    write_node(&mut out, value, 0, true);
    out
}

/// Without quotes, a variable may become a number.
fn is_placeholder(text: &str) -> bool {
    let inner = text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    inner.is_some_and(|inner| inner.chars().all(|c| c.is_ascii_alphanumeric() || "_-:=.".contains(c)))
}

/// Whether a literal block needs no indicator of its indentation or its last lines, and no escape.
fn fits_literal_block(text: &str) -> bool {
    let is_tidy = |line: &str| {
        !line.ends_with([' ', '\t']) && !line.starts_with('\t') && !line.chars().any(needs_escape)
    };
    text.contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.ends_with("\n\n")
        && text.split('\n').all(is_tidy)
}

fn is_block(value: &Value) -> bool {
    value.as_object().is_some_and(|fields| !fields.is_empty())
        || value.as_array().is_some_and(|items| !items.is_empty())
}

/// The cursor is at column `indent` already.
fn write_node(out: &mut String, value: &Value, indent: usize, has_literals: bool) {
    let pad = |out: &mut String, width| out.extend(std::iter::repeat_n(' ', width));
    match value {
        Value::Object(fields) if is_block(value) => {
            for (index, (key, child)) in fields.iter().enumerate() {
                pad(out, if index == 0 { 0 } else { indent });
                if key.len() > LONGEST_SIMPLE_KEY {
                    out.push_str("? ");
                    write_text(out, key);
                    out.push('\n');
                    pad(out, indent);
                } else {
                    write_text(out, key);
                }
                let child_indent = if child.is_array() { indent } else { indent + 2 };
                out.push_str(if is_block(child) { ":\n" } else { ": " });
                pad(out, if is_block(child) { child_indent } else { 0 });
                write_node(out, child, child_indent, has_literals);
            }
        }
        Value::Array(items) if is_block(value) => {
            for (index, item) in items.iter().enumerate() {
                pad(out, if index == 0 { 0 } else { indent });
                out.push_str("- ");
                write_node(out, item, indent + 2, has_literals);
            }
        }
        Value::String(text) if has_literals && is_placeholder(text) => out.extend([text, "\n"]),
        Value::String(text) if has_literals && indent > 0 && fits_literal_block(text) => {
            out.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
            for line in text.lines() {
                pad(out, if line.is_empty() { 0 } else { indent });
                out.extend([line, "\n"]);
            }
        }
        Value::String(text) => {
            write_text(out, text);
            out.push('\n');
        }
        other => drop(writeln!(out, "{other}")),
    }
}

/// Flow style, whose size does not grow with the depth, and with one field or item to a line.
pub fn to_flow(json: &Json) -> String {
    let (mut out, mut tokens) = (String::new(), json.node().tokens().peekable());
    while let Some(token) = tokens.next() {
        if token.len() > LONGEST_SIMPLE_KEY && tokens.peek() == Some(&":") {
            out.push_str("? ");
        }
        match token {
            "," => out.push_str(",\n "),
            ":" => out.push_str(": "),
            _ => token.chars().for_each(|character| write_character(&mut out, character)),
        }
    }
    out + "\n"
}

fn needs_escape(character: char) -> bool {
    is_active(character) || matches!(character, '\u{a0}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

/// Within double quotes.
fn write_character(out: &mut String, character: char) {
    if needs_escape(character) {
        let _ = write!(out, "\\u{:04x}", u32::from(character));
    } else {
        out.push(character);
    }
}

fn write_text(out: &mut String, text: &str) {
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic())
        && !text.ends_with(':')
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./:@".contains(&byte))
        && (text.len() > 5 || super::scalar::resolve(text).is_ok_and(|value| value.is_string()));
    if is_plain {
        return out.push_str(text);
    }
    out.push('"');
    for character in text.chars() {
        match character {
            '"' => out.push_str("\\\""),
            '\\' => out.push_str("\\\\"),
            '\n' => out.push_str("\\n"),
            _ => write_character(out, character),
        }
    }
    out.push('"');
}
