//! The layouts here imitate Go's. `tests/e2e/runner/secrets.rs` has helm itself make them.

use proptest::{collection, prelude::*};

use super::*;

fn masked(secret: &str, text: &str) -> String {
    let mut secrets = Secrets::default();
    secrets.add(secret.as_bytes());
    secrets.mask(text, 0..text.len())
}

#[test]
fn short_secrets_are_masked_as_words_only() {
    assert_eq!(masked("app", "cannot apply `app`, éapp or a\\napp"), "cannot apply `***`, éapp or a\\n***");
    assert_eq!(masked("1", "revision 1"), "revision 1");
    assert_eq!(masked("true", "it is true"), "it is true");
}

#[test]
fn each_line_a_long_part_and_the_start_that_go_quotes_are_masked() {
    assert_eq!(masked("first line\nsecond line", "  second line"), "  ***");
    assert_eq!(masked("hunter2-and-more", "!!str `hunter2...` into"), "!!str `***` into");
    let long: String = (0..100).map(|number| number.to_string()).collect();
    assert_eq!(masked(&long, &format!("{}...", &long[..61])), "***...");
    assert_eq!(masked("newpassword", r"DOMAIN\newpassword"), r"DOMAIN\***");
}

#[test]
fn indentation_in_a_secret_masks_no_other() {
    let (secret, text) = (format!("a:\n{0}b: 1\n{0}c", " ".repeat(40)), format!("{}d", " ".repeat(80)));
    assert_eq!(masked(&secret, &text), text);
}

#[test]
fn a_secret_is_masked_wherever_a_stream_or_a_tail_cuts_it() {
    register("STREAMED SECRET WORDS");
    for padding in (5 * CONTEXT - 40..5 * CONTEXT).step_by(7).chain([0]) {
        let lines = [&".\n".repeat(padding / 2), "STREAMED\n", "  SECRET\n", "  WORDS\n"];
        let mut stream = Stream::default();
        let shown: String =
            lines.iter().flat_map(|text| text.split_inclusive('\n')).map(|line| stream.push(line)).collect();
        assert_eq!((shown + &stream.flush()).replace(['.', '\n'], ""), MASK);
        assert_eq!(last_lines(&lines.concat(), 1), MASK);
    }
}

#[derive(Clone, Copy, Debug)]
enum Layout {
    Json,
    /// As `toJson`, `toYaml` and `%q` spell characters by number.
    Numbered,
    SingleQuoted,
    Folded,
    Indented,
}

fn lay_out(text: &str, layout: Layout) -> String {
    let numbered = |character: char| match u32::from(character) {
        0x22 | 0x5c => format!("\\{character}"),
        0x1b => "\\e".into(),
        0xa0 => "\\_".into(),
        number @ (0..0x20 | 0x7f..0xa0) => format!("\\x{number:02X}"),
        number @ (0x26 | 0x3c | 0x3e | 0xa1..0x10000) => format!("\\u{number:04x}"),
        number @ 0x10000.. => format!("\\U{number:08X}"),
        _ => character.into(),
    };
    match layout {
        Layout::Json => Value::from(text).to_string(),
        Layout::Numbered => format!("\"{}\"", text.chars().map(numbered).collect::<String>()),
        Layout::SingleQuoted => format!("'{}'", text.replace('\'', "''")),
        Layout::Folded => text.replace("  ", "\n    \\ ").replace(' ', "\n    "),
        Layout::Indented => text.replace('\n', "\n      "),
    }
}

proptest! {
    #![proptest_config(crate::testing::seeded(512))]

    /// The secret's letters are the only ones of their kind in any layout.
    #[test]
    fn no_layout_lets_a_secret_through(
        secret in "[G-K]{3}([G-K]{0,12}[ \n\t\"'\\\\<&é🦀\u{1b}\u{85}\u{a0}\u{2028}nx]{0,3}){0,8}[G-K]{3}",
        layouts in collection::vec(prop::sample::select(&[Layout::Json, Layout::Numbered, Layout::SingleQuoted, Layout::Folded, Layout::Indented][..]), 0..4),
        before in "[a-z]{0,5}",
    ) {
        let laid_out = layouts.iter().fold(secret.clone(), |text, layout| lay_out(&text, *layout));
        let shown = masked(&secret, &format!("got {laid_out} here"));
        prop_assert!(shown.starts_with("got ") && shown.ends_with(" here") && !shown.contains(['G', 'H', 'I', 'J', 'K']), "{}", shown);

        let encoded = masked(&secret, &BASE64_STANDARD.encode(format!("{before}:{laid_out}")));
        for part in encoded.split(MASK).flat_map(|part| (0..4).filter_map(|skipped| part.get(skipped..))) {
            let decoded = BASE64_STANDARD.decode(&part[..part.len() / 4 * 4]).unwrap_or_default();
            prop_assert!(!decoded.windows(2).any(|pair| pair.iter().all(|byte| (b'G'..=b'K').contains(byte))), "{}", encoded);
        }
    }

    #[test]
    fn other_text_stays_as_it_is(secret in "[G-K \n\"]{0,5}[G-K]{6,40}", text in "[a-z \n\"\\\\é]{0,200}") {
        prop_assert_eq!(masked(&secret, &text), text);
    }
}
