//! YAML as helm and kubectl read it: YAML 1.1 scalars, merge keys, and the last duplicate winning.
//!
//! Errors give a line and a cause, and never quote the text, which may be a secret.

mod build;
mod emit;
mod file;
mod placeholders;
mod scalar;
mod tail;
mod text;
mod tree;

pub use build::Build;
pub use emit::{to_flow, to_readable, to_string};
pub use file::{Located, load, load_with_placeholders};
use helm_job_api::json::Json;
pub use placeholders::UNQUOTED;
pub use scalar::resolve;
use serde_json::Value;
pub use serde_saphyr::granit_parser::ScalarStyle;
use serde_saphyr::granit_parser::{self, Options, Parser};
pub use tail::{Scalar, last_scalars};
pub use text::decode;
pub use tree::Reader;

use crate::limits;

#[derive(Clone, Debug, PartialEq)]
pub struct Error {
    pub line: usize,
    pub cause: String,
}

impl Error {
    /// Whether helm may well read the text.
    pub fn is_past_limit(&self) -> bool {
        self.cause.contains(" the limit of ")
    }

    /// As invalid input in the named file.
    pub fn in_file(&self, file: &str) -> crate::Failure {
        crate::Failure::invalid(
            format!("{file}:{}: {}", self.line, self.cause),
            "correct the YAML at that line",
        )
    }
}

/// For every parser. One that reports comments gives up on a long block of them.
pub fn options() -> Options {
    granit_parser::options! { emit_comments: false }
}

/// Every document that is not empty.
pub fn documents(text: &str) -> Result<Vec<Value>, Error> {
    documents_as(text)
}

/// Refuses a text whose trees would be too large, before any is made.
pub fn check_size(text: &str) -> Result<(), Error> {
    // A map takes two bytes at least, unless an alias repeats it.
    if text.len() < 2 * limits::DOCUMENT_MAPS && !(text.contains('&') && text.contains('*')) {
        return Ok(());
    }
    let mut reader = Reader::<_, Json>::new(Parser::new_from_str_with_options(text, options()));
    let (mut maps, mut values) = (0, 0);
    while let Some(document) = reader.document()? {
        for token in document.node().tokens() {
            maps += usize::from(token == "{");
            values += usize::from(["{", "[", ","].contains(&token));
        }
    }
    let cause = match (maps > limits::DOCUMENT_MAPS, values > limits::DOCUMENT_VALUES) {
        (true, _) => format!("a document has more maps than the limit of {}", limits::DOCUMENT_MAPS),
        (_, true) => format!("a document has more values than the limit of {}", limits::DOCUMENT_VALUES),
        _ => return Ok(()),
    };
    Err(Error { line: 1, cause })
}

/// The same as another kind of tree.
pub fn documents_as<T: Build>(text: &str) -> Result<Vec<T>, Error> {
    let mut reader = Reader::new(Parser::new_from_str_with_options(text, options()));
    std::iter::from_fn(|| reader.document().transpose()).collect()
}

/// The values that Go's writer was given, where it wrote this document.
pub fn before_go_wrote(text: &str) -> Option<Value> {
    let mut reader = Reader::new(Parser::new_from_str_with_options(text, options()));
    reader.undoes_go_folding = true;
    reader.document().ok()?
}

/// Every document with each scalar as it is written, so that `0755` stays `0755`.
pub fn documents_of_text(text: &str) -> Result<Vec<Value>, Error> {
    let mut reader = Reader::new(Parser::new_from_str_with_options(text, options()));
    reader.keeps_scalars_as_text = true;
    std::iter::from_fn(|| reader.document().transpose()).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing::{any_value, parse};

    #[test]
    fn any_number_of_comments_may_follow_a_key() {
        let text = format!("a:\n{0}b:\n{0}- 1\n", "  # commented: out\n".repeat(500));
        let expected = json!({"a": null, "b": [1]});
        assert_eq!([&parse(&text), &load("file", text.as_bytes()).unwrap()[0].value()], [&expected; 2]);
    }

    #[test]
    fn scalars_read_as_helm_reads_them() {
        let text = "[on, No, 'on', ~, 0755, 0o17, 089, 0x1F, -0b11, 1_000, 1.10, 1e3, .5, 1:30, 2001-01-01, \
                    12345678901234567890, !!str 1, !!binary aGk=, 1.2.3, +1, 1e999]";
        let expected = json!([
            true,
            false,
            "on",
            null,
            493,
            15,
            89,
            31,
            -3,
            1000,
            1.1,
            1000,
            0.5,
            "1:30",
            "2001-01-01",
            12345678901234567890u64,
            "1",
            "hi",
            "1.2.3",
            1,
            "1e999"
        ]);
        assert_eq!(parse(text), expected);
        assert_eq!(parse("on: 1\n2: a\n2: b"), json!({"true": 1, "2": "b"}));
    }

    #[test]
    fn a_merge_key_wins_over_keys_before_it_only() {
        let value = parse("base: &b {x: 1, z: 1}\nmore: &m {x: 2, w: 2}\nuse: {x: 0, <<: [*b, *m], z: 3}");
        assert_eq!(value["use"], json!({"x": 1, "z": 3, "w": 2}));
    }

    #[test]
    fn bombs_and_deep_nesting_are_refused_with_a_line() {
        let mut bomb = "a0: &a0 [x, x, x, x, x, x, x, x]\n".to_owned();
        for level in 1..12 {
            bomb += &format!("a{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 8].join(", "));
        }
        assert!(documents(&bomb).unwrap_err().cause.contains("aliases"));
        let deep: String = (0..200).map(|depth| format!("{}a:\n", " ".repeat(depth))).collect();
        assert_eq!(documents(&deep).unwrap_err().line, 121);
    }

    #[test]
    fn errors_do_not_quote_the_text() {
        for text in ["a: *hunter2", "a: \"hunter2", "a: !hunter2!x b", "a: hunter2: b", "a: !!int hunter2"] {
            let error = documents(text).unwrap_err();
            assert!(!error.cause.contains("hunter2"), "{error:?}");
        }
    }

    #[test]
    fn files_read_the_same_in_every_encoding() {
        let text = "# c\r\n---\r\n---\r\na: |\r\n  é\r\n  b\r\n";
        let utf16 =
            |order: fn(u16) -> [u8; 2], text: &str| text.encode_utf16().flat_map(order).collect::<Vec<_>>();
        let marked = format!("\u{feff}{text}");
        let files = [
            marked.clone().into_bytes(),
            utf16(u16::to_le_bytes, &marked),
            utf16(u16::to_be_bytes, &marked),
            r#"{"a":"\u00e9\nb\n"}"#.into(),
        ];
        for bytes in files {
            assert_eq!(load("f", &bytes).unwrap()[0].value(), json!({"a": "é\nb\n"}));
        }
        let unmarked = "f:1: the text has a zero byte, as UTF-16 without a byte order mark has";
        for (bytes, expected) in [
            (b"a: b\nc: \xe9".to_vec(), "f:2: the text is not UTF-8"),
            (b"\xff\xfea\0\n\0b".to_vec(), "f:2: the text is not UTF-16LE"),
            (utf16(u16::to_le_bytes, text), unmarked),
            (utf16(u16::to_be_bytes, text), unmarked),
        ] {
            assert_eq!(load("f", &bytes).err().unwrap().message, expected);
        }
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn emitted_values_read_back(value in any_value()) {
            let wrapped = json!({"value": value});
            let json = Json::from(&wrapped);
            for text in [to_string(&wrapped), to_readable(&wrapped), to_flow(&json)] {
                prop_assert_eq!(&parse(&text), &wrapped);
                prop_assert_eq!(&load("f", text.as_bytes()).unwrap()[0].json, &json);
            }
        }

        #[test]
        fn no_text_panics(text in "[-a1&*<:{}\\[\\]|>!?'\" \n]{0,40}") {
            prop_assert!(documents(&text).err().is_none_or(|error| error.line >= 1));
        }
    }
}
