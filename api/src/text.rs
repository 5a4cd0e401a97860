//! Text for people, some of which a chart or a tenant wrote.

/// Whether a terminal would act on a character, or use it to reorder those around it.
pub fn is_active(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(text: &str, kept: &[char]) -> String {
    let mut plain = String::with_capacity(text.len());
    for character in text.chars() {
        match is_active(character) && !kept.contains(&character) {
            true => plain.extend(character.escape_default()),
            false => plain.push(character),
        }
    }
    plain
}

/// With control characters spelt out, as in `\u{1b}`. Line feeds and tabs stay.
pub fn plain(text: &str) -> String {
    escape(&text.replace("\r\n", "\n"), &['\n', '\t'])
}

/// The same for a name, which must not start a line of its own.
pub fn one_line(text: &str) -> String {
    escape(text, &[])
}

/// At most `limit` characters, ending in `...` if there were more.
pub fn abridged(text: &str, limit: usize) -> String {
    if text.chars().nth(limit).is_none() {
        return text.to_owned();
    }
    text.chars().take(limit.saturating_sub(3)).chain("...".chars()).collect()
}

/// To the second, in UTC.
pub fn time(time: jiff::Timestamp) -> String {
    time.strftime("%FT%TZ").to_string()
}

/// The first `most` items with commas between them, and how many more there are.
pub fn listed(items: impl IntoIterator<Item = String>, most: usize) -> String {
    let mut items = items.into_iter();
    let first = Vec::from_iter(items.by_ref().take(most)).join(", ");
    match items.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}

/// An error and its causes, on one line.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_is_left_for_a_terminal_to_act_on() {
        let text = "é\u{1b}[2J\u{9b}\u{202e}\rb\r\n\tc";
        assert_eq!(plain(text), "é\\u{1b}[2J\\u{9b}\\u{202e}\\rb\n\tc");
        assert_eq!(one_line("a\n# b"), "a\\n# b");
    }
}
