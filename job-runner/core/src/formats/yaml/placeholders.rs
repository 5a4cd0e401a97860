//! Lets `${NAME}` stand where YAML allows no braces, as in `{replicas: ${COUNT}}`.
//!
//! Its braces pass the parser as noncharacters, which Unicode sets aside for such use.

const OPEN: char = '\u{fdd0}';
const CLOSE: char = '\u{fdd1}';
/// Put before a scalar that starts with `${` and had no quotes, and so may become a number or a boolean.
pub const UNQUOTED: char = '\u{fdd2}';

pub(super) fn hide_braces(text: &str) -> String {
    let is_harmless = |c: char| c.is_alphanumeric() || "_-:=./@+".contains(c);
    let mut parts = text.split("${");
    let mut hidden = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        match part.split_once('}').filter(|(inner, _)| inner.chars().all(is_harmless)) {
            Some((inner, rest)) => hidden += &format!("${OPEN}{inner}{CLOSE}{rest}"),
            None => hidden.extend(["${", part]),
        }
    }
    hidden
}

pub(super) fn with_braces(scalar: &str, is_unquoted: bool) -> String {
    let text = scalar.replace(OPEN, "{").replace(CLOSE, "}");
    if is_unquoted && text.starts_with("${") { format!("{UNQUOTED}{text}") } else { text }
}
