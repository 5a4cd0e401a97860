//! Finding the strings of a manifest that may be images.

use serde_json::Value;

use super::rules::{Rule, Segment, Strategy};
use crate::{formats::yaml, registry::Reference};

/// Where a string was found, which tells how sure it is to be an image.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    Container,
    /// A search rule matched it.
    Rule,
    /// Under a key `image` anywhere else.
    ImageKey,
    /// A word of a container's command, args or env.
    Argument,
}

impl Place {
    /// Whether strict mode should insist that this is locked.
    pub fn is_surely_image(self, text: &str) -> bool {
        const PICTURES: [&str; 7] = [".png", ".jpg", ".jpeg", ".gif", ".svg", ".ico", ".webp"];
        match self {
            // Istio's injector replaces `auto`.
            Self::Container => !text.is_empty() && text != "auto",
            Self::Rule => Reference::parse(text).is_some(),
            Self::ImageKey => {
                text.contains([':', '/'])
                    && Reference::parse(text).is_some()
                    && !PICTURES.iter().any(|end| text.ends_with(end))
            }
            Self::Argument => false,
        }
    }
}

type Replace<'a> = &'a mut dyn FnMut(&str, Place) -> Option<String>;

/// Offers each possible image to `replace`, and takes its answer as the new text.
pub fn visit_images(object: &mut Value, rules: &[Rule], replace: Replace) {
    Search { rules, uses_defaults: true, replace }.walk(object, &mut Vec::new());
}

struct Search<'a> {
    rules: &'a [Rule],
    /// False inside a string, where only the nested rules count.
    uses_defaults: bool,
    replace: Replace<'a>,
}

fn default_place(path: &[Segment]) -> Option<Place> {
    use Segment::{Index, Key};
    match path {
        // A digest is no valid label.
        [.., Key("labels" | "matchLabels" | "selector" | "nodeSelector"), _] => None,
        [.., Key("containers" | "initContainers" | "ephemeralContainers"), Index(_), Key("image")] => {
            Some(Place::Container)
        }
        [.., Key("image")] => Some(Place::ImageKey),
        [.., Key("args" | "command"), Index(_)] | [.., Key("env"), Index(_), Key("value")] => {
            Some(Place::Argument)
        }
        _ => None,
    }
}

impl Search<'_> {
    fn walk<'v>(&mut self, node: &'v mut Value, path: &mut Vec<Segment<'v>>) {
        let mut descend = |step, child| {
            path.push(step);
            self.walk(child, path);
            path.pop();
        };
        match node {
            Value::Object(fields) => {
                fields.iter_mut().for_each(|(key, child)| descend(Segment::Key(key), child))
            }
            Value::Array(items) => {
                items.iter_mut().enumerate().for_each(|(index, item)| descend(Segment::Index(index), item))
            }
            Value::String(text) => {
                if let Some(new) = self.replacement(text, path) {
                    *text = new;
                }
            }
            _ => {}
        }
    }

    fn replacement(&mut self, text: &str, path: &[Segment]) -> Option<String> {
        match self.rules.iter().find(|rule| rule.matches(path, text)).map(Rule::strategy) {
            Some(Strategy::EntireValue {}) => (self.replace)(text, Place::Rule),
            Some(Strategy::None {}) => None,
            Some(Strategy::Json { search_rules }) => self.within(text, search_rules, false),
            Some(Strategy::Yaml { search_rules }) => self.within(text, search_rules, true),
            None => match default_place(path).filter(|_| self.uses_defaults)? {
                Place::Argument => Some(self.word_by_word(text)),
                place => (self.replace)(text, place),
            },
        }
    }

    /// A bare word such as `nginx` is more often a program than an image.
    fn word_by_word(&mut self, text: &str) -> String {
        let is_separator = |c: char| !c.is_ascii_alphanumeric() && !"._-/:@".contains(c);
        let mut result = String::new();
        for piece in text.split_inclusive(is_separator) {
            let word = piece.trim_end_matches(is_separator);
            let new = word.contains([':', '/']).then(|| (self.replace)(word, Place::Argument)).flatten();
            result.extend([new.as_deref().unwrap_or(word), &piece[word.len()..]]);
        }
        result
    }

    /// Searches the JSON or YAML in a string, and writes it anew only if an image changed.
    fn within(&mut self, text: &str, rules: &[Rule], allows_yaml: bool) -> Option<String> {
        let json = serde_json::from_str::<Value>(text).ok();
        let is_json = json.is_some();
        let original =
            json.map(|value| vec![value]).or_else(|| yaml::documents(text).ok().filter(|_| allows_yaml))?;
        let mut documents = original.clone();
        for document in &mut documents {
            Search { rules, uses_defaults: false, replace: self.replace }.walk(document, &mut Vec::new());
        }
        let write = if is_json { Value::to_string } else { yaml::to_string };
        (documents != original).then(|| documents.iter().map(write).collect::<Vec<_>>().join("---\n"))
    }
}
