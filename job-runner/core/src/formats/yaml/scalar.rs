//! What an unquoted scalar means to Go's YAML 1.1 reader.

use serde_json::Value;

/// `Err` for infinity and NaN, which JSON, and so helm, cannot hold.
pub fn resolve(text: &str) -> Result<Value, &'static str> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => false.into(),
        _ if is_not_finite(text) => {
            return Err("infinity and NaN are not allowed; quote the value if it is text");
        }
        _ => number(text).unwrap_or_else(|| text.into()),
    })
}

fn is_not_finite(text: &str) -> bool {
    matches!(text.strip_prefix(['+', '-']).unwrap_or(text), ".inf" | ".Inf" | ".INF")
        || matches!(text, ".nan" | ".NaN" | ".NAN")
}

fn number(text: &str) -> Option<Value> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
        return None;
    }
    let digits = if text.starts_with('.') { text.to_owned() } else { text.replace('_', "") };
    integer(&digits).or_else(|| float(&digits))
}

fn integer(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let magnitude = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?;
    if text.starts_with('-') {
        0i64.checked_sub_unsigned(magnitude).map(Value::from)
    } else {
        Some(magnitude.into())
    }
}

fn float(text: &str) -> Option<Value> {
    let is_decimal = text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte));
    let number = text.parse::<f64>().ok().filter(|number| is_decimal && number.is_finite())?;
    // Go writes a whole float to JSON as an integer.
    let is_whole = number.fract() == 0.0 && number.abs() < 2f64.powi(53);
    Some(if is_whole { (number as i64).into() } else { number.into() })
}

/// Go's writer adds a line break to a folded (`>`) scalar wherever an unindented line is followed by an
/// indented one or by kept blank lines. This takes it out again.
pub fn without_added_breaks(text: &str) -> String {
    let mut original = String::new();
    let mut rest = text;
    while let Some((line, after)) = rest.split_once('\n') {
        let next = after.trim_start_matches('\n');
        let is_unindented = !line.is_empty() && !line.starts_with([' ', '\t']);
        let got_one = is_unindented && (next.starts_with([' ', '\t']) || next.is_empty() && after.len() >= 2);
        original.extend([line, "\n"]);
        rest = after.strip_prefix('\n').filter(|_| got_one).unwrap_or(after);
    }
    original + rest
}
