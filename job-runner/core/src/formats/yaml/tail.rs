//! How a text's last scalars are written.

use std::collections::VecDeque;

use serde_json::Value;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

use super::{Reader, options};

pub struct Scalar {
    pub text: String,
    pub style: ScalarStyle,
}

/// Up to `count` of them, keys included, in the order of the text. An alias counts as an empty plain scalar.
pub fn last_scalars(text: &str, count: usize) -> Vec<Scalar> {
    let mut reader = Reader::<_, Value>::new(Parser::new_from_str_with_options(text, options()));
    let mut last = VecDeque::new();
    loop {
        match reader.event() {
            Ok(Event::Scalar(text, style, ..)) => last.push_back((text, style)),
            Ok(Event::Alias(_)) => last.push_back(("".into(), ScalarStyle::Plain)),
            Ok(Event::StreamEnd) | Err(_) => break,
            Ok(_) => {}
        }
        if last.len() > count {
            last.pop_front();
        }
    }
    last.into_iter().map(|(text, style)| Scalar { text: text.into(), style }).collect()
}
