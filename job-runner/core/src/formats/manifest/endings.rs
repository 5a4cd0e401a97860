//! The line breaks at the end of a block scalar (`|` or `>`) that ends a document.
//!
//! Helm trims documents and adds line breaks to them, by rules that differ between its versions. With a post-renderer,
//! Helm 4 also reads each document before that is done, and writes it anew, so that `|` may arrive as `|-`. So the ending
//! is taken from a render with no post-renderer.

use serde_json::Value;

use super::{Document, SOURCE_ANNOTATION};
use crate::formats::yaml::{self, Scalar, ScalarStyle};

/// The keys that helm may have added above its annotation, from the inside out.
const ADDED_KEYS: [&str; 2] = ["annotations", "metadata"];

/// Whether Go's writer may have been given this as a block. It quotes one that it thinks unfit.
fn may_have_been_block(Scalar { text, style }: &Scalar) -> bool {
    let is_special = |character: char| !matches!(character, '\n' | ' '..='~');
    match style {
        ScalarStyle::Literal | ScalarStyle::Folded => true,
        ScalarStyle::DoubleQuoted => {
            text.is_empty() || text.ends_with(' ') || text.contains(" \n") || text.contains(is_special)
        }
        _ => false,
    }
}

/// The text that ended a document before helm annotated it, if that may have been a block.
pub(super) fn final_block(document: &str) -> Option<String> {
    let mut scalars = yaml::last_scalars(document, ADDED_KEYS.len() + 3);
    if scalars.iter().rev().nth(1).is_some_and(|key| key.text == SOURCE_ANNOTATION) {
        scalars.truncate(scalars.len() - 2);
        for key in ADDED_KEYS {
            scalars.pop_if(|last| last.text == key && last.style == ScalarStyle::Plain);
        }
    }
    scalars.pop().filter(may_have_been_block).map(|scalar| scalar.text)
}

fn has_same_words(one: &str, other: &str) -> bool {
    one.split_whitespace().eq(other.split_whitespace())
}

/// Where the part of a generated block starts that helm decides.
#[derive(Clone, Copy)]
pub enum Ending {
    AfterLastWord,
    /// Helm leaves the blanks that it shows after the last word, and they may be generated too.
    AfterLastLine,
}

impl Ending {
    fn split(self, text: &str) -> (&str, &str) {
        let word_end = text.trim_end().len();
        let line_end = text[word_end..].find('\n').map_or(text.len(), |at| word_end + at);
        text.split_at(match self {
            Self::AfterLastWord => word_end,
            Self::AfterLastLine => line_end,
        })
    }

    /// What a chart generates stays that of the first render, as other objects may hold it too.
    fn take(self, text: &str, plain: &str) -> String {
        if has_same_words(text, plain) {
            return plain.into();
        }
        [self.split(text).0, self.split(plain).1].concat()
    }
}

/// Gives each string that is `block` the ending of the one at its place in `plain`. Gives whether each had one there.
fn restore_below(node: &mut Value, plain: &Value, block: &str, ending: Ending) -> bool {
    let mut is_complete = true;
    match node {
        Value::String(text) if has_same_words(text, block) => match plain.as_str() {
            Some(plain) => *text = ending.take(text, plain),
            None => is_complete = false,
        },
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                is_complete &= restore_below(item, &plain[index], block, ending);
            }
        }
        Value::Object(fields) => {
            // A key may be generated too.
            let unmatched =
                plain.as_object().into_iter().flatten().filter(|(key, _)| !fields.contains_key(*key));
            let unmatched: Vec<_> = unmatched.map(|(_, field)| field).collect();
            let renamed = if let [only] = unmatched[..] { only } else { &Value::Null };
            for (key, field) in fields {
                is_complete &= restore_below(field, plain.get(key).unwrap_or(renamed), block, ending);
            }
        }
        _ => {}
    }
    is_complete
}

impl Document {
    /// In what Helm 4 hands to a post-renderer: the text that ends this document, if its ending may be wrong.
    pub fn final_block(&self) -> Option<&str> {
        self.final_block.as_deref()
    }

    /// `plain` is the same document, rendered with no post-renderer. Gives whether the ending is now known to be right.
    pub(super) fn restore_ending(&mut self, plain: Option<&Self>, ending: Ending) -> bool {
        let Some(block) = self.final_block.take() else { return true };
        let mut value = self.value.to_value();
        let is_restored =
            restore_below(&mut value, &plain.map(Self::read).unwrap_or_default(), &block, ending);
        self.replace(value);
        // Helm drops a hook of an event that it does not know.
        let is_dropped = self.is_hook() && self.hook().events.is_empty();
        is_restored || is_dropped || block.is_empty()
    }

    /// Has a final block written in quotes, if Helm 4 would change its ending after the post-renderer.
    pub fn protect_ending(&mut self) {
        if self.edited || !self.text.contains(['|', '>']) {
            return;
        }
        let Some(block) = final_block(&self.text) else { return };
        let ending = &block[block.trim_end().len()..];
        if !["", "\n"].contains(&ending) || block == "\n" {
            self.edit();
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::formats::manifest::{join, parse, parse_from_helm, restore};

    fn from_helm(text: &str) -> Vec<Document> {
        let annotation = format!("{SOURCE_ANNOTATION}: a");
        parse_from_helm(&text.replace("SOURCE", &annotation)).collect::<Result<_, _>>().unwrap()
    }

    #[test]
    fn only_what_may_have_ended_the_charts_document_as_a_block_is_in_doubt() {
        let head = "metadata:\n  annotations:\n    SOURCE\n";
        for (text, expected) in [
            (format!("{head}a: |-\n  text\n"), Some("text")),
            (format!("{head}a:\n- >\n  text\n"), Some("text\n")),
            (format!("{head}a: \"trailing \\nblank\"\n"), Some("trailing \nblank")),
            (format!("{head}a: \"\\U0001F980\"\n"), Some("🦀")),
            (format!("{head}a: \"\"\n"), Some("")),
            (format!("a: |-\n  text\n{head}"), Some("text")),
            (
                "metadata:\n  labels:\n    a: |-\n      text\n  annotations:\n    SOURCE\n".into(),
                Some("text"),
            ),
            ("metadata:\n  annotations:\n    a: |-\n      text\n    SOURCE\n".into(), Some("text")),
            ("a: |\n  text\nmetadata:\n  name: b\n  annotations:\n    SOURCE\n".into(), None),
            (format!("{head}a: |\n  text\nb: {{}}\n"), None),
            (format!("{head}a: &a |\n  text\nb: *a\n"), None),
            (format!("{head}a: \"two\\nlines\"\n"), None),
            (format!("{head}a: 'text'\n"), None),
            ("a: |\n  not from Helm 4\n".into(), None),
        ] {
            assert_eq!(from_helm(&text)[0].final_block(), expected, "{text}");
        }
    }

    #[test]
    fn an_ending_comes_from_the_plain_render_and_generated_text_does_not() {
        for (cut, plain, expected) in [
            ("a", "a\n", "a\n"),
            ("a\n\n", "a\n", "a\n"),
            ("a ", "a\n", "a\n"),
            ("a", "a", "a"),
            ("first", "second\n\n", "first\n\n"),
            ("first ", "second\n", "first \n"),
            ("first\n ", "second \n \n", "first\n \n"),
            ("first\n", "second", "first"),
        ] {
            assert_eq!(Ending::AfterLastLine.take(cut, plain), expected);
        }
        assert_eq!(Ending::AfterLastWord.take("first \n", "second\n"), "first\n");
    }

    #[test]
    fn a_document_is_found_again_whatever_its_name_and_key_or_else_is_named() {
        let cut = "kind: A\nmetadata:\n  name: one\n  annotations: {SOURCE}\ndata:\n  one: |-\n    one\n";
        let plain = "# Source: a\nkind: A\nmetadata: {name: two}\ndata:\n  two: |\n    two\n";
        let mut documents = from_helm(cut);
        assert!(restore(&mut documents, &parse(plain).unwrap(), Ending::AfterLastLine).is_empty());
        assert_eq!(documents[0].value()["data"], json!({"one": "one\n"}));
        assert_eq!(restore(&mut from_helm(cut), &[], Ending::AfterLastLine), ["A `one`"]);
        let dropped = cut.replace("{SOURCE}", "{SOURCE, helm.sh/hook: crd-install}");
        assert!(restore(&mut from_helm(&dropped), &[], Ending::AfterLastLine).is_empty());
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn a_protected_document_means_the_same_however_helm_trims_it(
            text in "a: [|>][-+]?\n(  [ab]{1,2} ?\n( {0,3}\n){0,2}){0,2}\n?",
        ) {
            let mut documents = parse(&text).unwrap();
            documents[0].protect_ending();
            let trimmed = format!("{}\n", join(&documents).trim_end());
            prop_assert_eq!(yaml::documents(&trimmed).unwrap(), [documents[0].object()]);
        }
    }
}
