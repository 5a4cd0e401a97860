//! What a chart generates: the values that differ between two renders of the same inputs.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::effects::marks;
use crate::formats::{manifest::Document, pointer};

const NAME: &str = "/metadata/name";

/// How much of one value is generated. Plans store this.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Part {
    Whole,
    /// These lines of a text, from 0, counting a PEM block as one.
    Lines(Vec<usize>),
    /// The keys of a map, but for these.
    KeysBut(Vec<String>),
}

/// The generated parts of one document, by JSON pointer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Generated(BTreeMap<String, Part>);

fn trim_texts(node: &mut Value) {
    match node {
        Value::Object(fields) => fields.values_mut().for_each(trim_texts),
        Value::Array(items) => items.iter_mut().for_each(trim_texts),
        Value::String(text) => text.truncate(text.trim_end_matches('\n').len()),
        _ => {}
    }
}

/// A document as renders are compared. A Secret's data is decoded, so that its lines can be told apart.
pub(super) fn content_of(document: &Document) -> Value {
    let mut content = marks::as_stored(document);
    let data = content.get_mut("data").and_then(Value::as_object_mut).filter(|_| document.is(("", "Secret")));
    for value in data.into_iter().flat_map(|data| data.values_mut()) {
        let decoded = value.as_str().and_then(|text| BASE64_STANDARD.decode(text).ok());
        if let Some(text) = decoded.and_then(|bytes| String::from_utf8(bytes).ok()) {
            *value = text.into();
        }
    }
    // `helm template` adds a line break to each hook.
    if document.is_hook() {
        trim_texts(&mut content);
    }
    content
}

/// Two certificates agree on some lines by chance, and may differ in how many they have.
fn lines(text: &str) -> Vec<String> {
    let mut found: Vec<String> = Vec::new();
    let mut is_in_pem = false;
    for line in text.split_inclusive('\n') {
        match found.last_mut() {
            Some(block) if is_in_pem => block.push_str(line),
            _ => found.push(line.into()),
        }
        is_in_pem = (is_in_pem || line.contains("-----BEGIN ")) && !line.contains("-----END ");
    }
    found
}

fn part_of_text(one: &str, other: &str) -> Part {
    let (one, other) = (lines(one), lines(other));
    if one.len() != other.len() || one.len() == 1 {
        return Part::Whole;
    }
    Part::Lines((0..one.len()).filter(|index| one[*index] != other[*index]).collect())
}

impl Part {
    /// What is generated according to either.
    fn union(self, other: Self) -> Self {
        match (self, other) {
            (Self::Lines(one), Self::Lines(other)) => {
                Self::Lines(BTreeSet::from_iter(one.into_iter().chain(other)).into_iter().collect())
            }
            (Self::KeysBut(one), Self::KeysBut(other)) => {
                Self::KeysBut(one.into_iter().filter(|key| other.contains(key)).collect())
            }
            _ => Self::Whole,
        }
    }
}

impl Generated {
    #[cfg(test)]
    pub fn between(one: &Value, other: &Value) -> Self {
        let mut generated = Self::default();
        generated.add_differences(one, other);
        generated
    }

    /// `first` must be the same each time.
    pub fn add_differences(&mut self, first: &Value, other: &Value) {
        self.compare(first, other, "");
    }

    fn compare(&mut self, one: &Value, other: &Value, pointer: &str) {
        let part = match (one, other) {
            _ if one == other => return,
            (Value::Object(one), Value::Object(other)) => {
                let shared: Vec<_> = one.keys().filter(|key| other.contains_key(*key)).cloned().collect();
                for key in &shared {
                    self.compare(&one[key], &other[key], &pointer::child(pointer, key));
                }
                if shared.len() == one.len().max(other.len()) {
                    return;
                }
                Part::KeysBut(shared)
            }
            (Value::Array(one), Value::Array(other)) if one.len() == other.len() => {
                for (index, (one, other)) in one.iter().zip(other).enumerate() {
                    self.compare(one, other, &format!("{pointer}/{index}"));
                }
                return;
            }
            (Value::String(one), Value::String(other)) => part_of_text(one, other),
            _ => Part::Whole,
        };
        let known = self.0.remove(pointer);
        self.0.insert(pointer.into(), known.into_iter().fold(part, Part::union));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_name(&self) -> bool {
        self.0.contains_key(NAME)
    }

    /// Whether a field is one of these, or is within one.
    pub fn holds(&self, field: &str) -> bool {
        self.0.keys().any(|pointer| {
            field.strip_prefix(pointer.as_str()).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        })
    }

    /// Any render of the document without its generated parts.
    pub fn remainder(&self, content: &Value) -> Value {
        let mut rest = content.clone();
        for (pointer, part) in &self.0 {
            match (part, rest.pointer_mut(pointer)) {
                (Part::Whole, Some(node)) => *node = Value::Null,
                (Part::Lines(generated), Some(Value::String(text))) => {
                    let kept = |(index, line)| if generated.contains(&index) { "\n".into() } else { line };
                    *text = lines(text).into_iter().enumerate().map(kept).collect();
                }
                (Part::KeysBut(shared), Some(Value::Object(fields))) => {
                    fields.retain(|key, _| shared.contains(key))
                }
                _ => {}
            }
        }
        rest
    }

    /// Each part, for people.
    pub fn described(&self) -> Vec<String> {
        let described = |(pointer, part): (&String, &Part)| match part {
            Part::Whole => pointer.clone(),
            Part::Lines(lines) => format!("{} of the lines of {pointer}", lines.len()),
            Part::KeysBut(_) => format!("some keys of {pointer}"),
        };
        self.0.iter().map(described).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing::{any_value, seeded};

    #[test]
    fn further_renders_add_to_what_is_generated() {
        let render = |text: &str, order: &str| json!({"text": text, "order": order, "fixed": 1});
        let first = render("a\nb\nc\n", "x,y");
        let mut generated = Generated::between(&first, &render("A\nb\nc\n", "x,y"));
        generated.add_differences(&first, &render("a\nB\nc\n", "y,x"));
        assert_eq!(generated.remainder(&first), json!({"text": "\n\nc\n", "order": null, "fixed": 1}));
    }

    #[test]
    fn only_what_two_renders_disagree_on_is_exempt() {
        let pem = |body: &str| format!("host: db\n-----BEGIN X-----\nsame\n{body}\n-----END X-----\n");
        for (first, second, later, is_same) in [
            (json!({"a": "1", "b": "x"}), json!({"a": "2", "b": "x"}), json!({"a": "3", "b": "x"}), true),
            (json!({"a": "1", "b": "x"}), json!({"a": "2", "b": "x"}), json!({"a": "3", "b": "y"}), false),
            (json!({"a": "1"}), json!({"a": "2"}), json!({"a": "3", "new": "x"}), false),
            (json!({"a": "1"}), json!({"a": "2"}), json!({}), false),
            (json!({"r1": "", "b": "x"}), json!({"r2": "", "b": "x"}), json!({"r3": "", "b": "x"}), true),
            (json!({"r1": "", "b": "x"}), json!({"r2": "", "b": "x"}), json!({"r3": "", "b": "y"}), false),
            (json!(["key=1\nhost=a"]), json!(["key=2\nhost=a"]), json!(["key=3\nhost=a"]), true),
            (json!(["key=1\nhost=a"]), json!(["key=2\nhost=a"]), json!(["key=3\nhost=b"]), false),
            (json!(["key=1\nhost=a"]), json!(["key=2\nhost=a"]), json!(["key=3\nmore\nhost=a"]), false),
            (json!([pem("1")]), json!([pem("2")]), json!([pem("3\n4").replace("same", "other")]), true),
            (json!([pem("1")]), json!([pem("2")]), json!([pem("3").replace("db", "other")]), false),
        ] {
            let generated = Generated::between(&first, &second);
            assert_eq!(generated.remainder(&first) == generated.remainder(&later), is_same, "{later}");
        }
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn both_renders_leave_the_same_remainder(first in any_value(), second in any_value()) {
            let generated = Generated::between(&first, &second);
            prop_assert_eq!(generated.remainder(&first), generated.remainder(&second));
            prop_assert_eq!(Generated::between(&first, &first).remainder(&second), second);
        }
    }
}
