//! Finding the strings of a manifest that may be images.

use job_runner_core::formats::yaml;
use serde_json::{Map, Value};

use super::{
    Lock,
    rules::{Rule, Segment, Strategy},
    shapes::{self, has_version, names_image},
};
use crate::registry::Reference;

/// Where a string was found, which tells how it can be pinned.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// A container's image, under a key `image`, or where a search rule matches: all that kbld pins.
    Image,
    /// A word of a container's command, args or env.
    Argument,
    /// An image volume, a ConfigMap's value, or a map of parts with a field for the digest.
    Setting,
    /// Under a key such as `imageName`. Its reader may take the version from the tag, so that stays.
    Field,
    /// Pinning it could change what it means, as when its version is given apart.
    Unsafe,
}

#[derive(Clone, Copy)]
pub struct Sighting<'a> {
    pub text: &'a str,
    pub place: Place,
    /// It counts as an image even if no lock knows it.
    pub is_likely: bool,
    /// Its key, its variable or its flag says that it is one.
    pub is_named: bool,
}

impl Sighting<'_> {
    /// Whether it is an image whatever a registry says.
    pub fn is_certain(self) -> bool {
        self.place == Place::Image && self.is_likely
    }

    /// Whether strict mode insists that it is locked, as it does for all that `job-runner lock` would add.
    pub fn is_required(self, lock: &Lock) -> bool {
        self.is_certain()
            || self.is_likely && self.place != Place::Unsafe && !lock.look_alikes.contains(self.text)
    }
}

type Replace<'a> = &'a mut dyn FnMut(Sighting) -> Option<String>;

/// Offers each possible image to `replace`, and takes its answer as the new text.
pub fn visit_images(object: &mut Value, rules: &[Rule], replace: Replace) {
    let scope = match object["kind"].as_str() {
        Some("Secret" | "CustomResourceDefinition") => Scope::Usual,
        Some("ConfigMap") => Scope::ConfigMap { is_immutable: object["immutable"] == true },
        _ => Scope::Everywhere,
    };
    Search { rules, scope, replace }.walk(object, &mut Vec::new(), Surroundings::default());
}

#[derive(Clone, Copy, PartialEq)]
enum Scope {
    /// Inside a string.
    RulesOnly,
    /// Only `image` keys and arguments: a Secret's text must not be quoted, and a schema's is about no image in use.
    Usual,
    ConfigMap {
        is_immutable: bool,
    },
    Everywhere,
}

#[derive(Clone, Copy, Default)]
struct Surroundings {
    /// Its key, its variable or the flag before it is for an image.
    is_named: bool,
    /// Its own map, or one above, gives a version.
    has_version_nearby: bool,
}

struct Search<'a> {
    rules: &'a [Rule],
    scope: Scope,
    replace: Replace<'a>,
}

impl Search<'_> {
    fn offer(&mut self, text: &str, place: Place, is_likely: bool) -> Option<String> {
        (self.replace)(Sighting { text, place, is_likely, is_named: is_likely })
    }

    fn walk<'v>(&mut self, node: &'v mut Value, path: &mut Vec<Segment<'v>>, around: Surroundings) {
        if let Some(fields) = node.as_object_mut().filter(|_| self.scope == Scope::Everywhere) {
            self.in_parts(fields, around.is_named);
        }
        let mut descend = |step, child, around| {
            path.push(step);
            self.walk(child, path, around);
            path.pop();
        };
        match node {
            Value::Object(fields) => {
                let has_version_nearby = around.has_version_nearby || shapes::gives_version(fields);
                let is_variable_for_image =
                    fields.get("name").and_then(Value::as_str).is_some_and(names_image);
                for (key, child) in fields {
                    let is_named = names_image(key) || key == "value" && is_variable_for_image;
                    descend(Segment::Key(key), child, Surroundings { is_named, has_version_nearby });
                }
            }
            Value::Array(items) => {
                let mut follows_flag = false;
                for (index, item) in items.iter_mut().enumerate() {
                    let is_flag =
                        item.as_str().is_some_and(|text| text.starts_with('-') && names_image(text));
                    let is_named = std::mem::replace(&mut follows_flag, is_flag) || around.is_named;
                    descend(Segment::Index(index), item, Surroundings { is_named, ..around });
                }
            }
            Value::String(text) => {
                if let Some(new) = self.replacement(text, path, around) {
                    *text = new;
                }
            }
            _ => {}
        }
    }

    fn in_parts(&mut self, fields: &mut Map<String, Value>, is_named: bool) {
        let Some(text) = shapes::joined(fields, is_named) else { return };
        let Some(old) = Reference::parse(&text) else { return };
        let place =
            if old.tag.is_some() && shapes::takes_digest(fields) { Place::Setting } else { Place::Unsafe };
        if let Some(new) = self.offer(&text, place, true).as_deref().and_then(Reference::parse) {
            shapes::set_digest(fields, &old, new);
        }
    }

    fn replacement(&mut self, text: &str, path: &[Segment], around: Surroundings) -> Option<String> {
        match self.rules.iter().find(|rule| rule.matches(path, text)).map(Rule::strategy) {
            Some(Strategy::EntireValue {}) => {
                self.whole_image(text, Reference::parse(text).is_some(), around)
            }
            Some(Strategy::None {}) => None,
            Some(Strategy::Json { search_rules }) => self.within(text, search_rules, false),
            Some(Strategy::Yaml { search_rules }) => self.within(text, search_rules, true),
            None => self.by_default(text, path, around),
        }
    }

    fn by_default(&mut self, text: &str, path: &[Segment], around: Surroundings) -> Option<String> {
        use Segment::{Index, Key};
        match (path, self.scope) {
            (_, Scope::RulesOnly) => None,
            // A digest is no valid label.
            ([.., Key("labels" | "matchLabels" | "selector" | "nodeSelector"), _], _) => None,
            (
                [.., Key("containers" | "initContainers" | "ephemeralContainers"), Index(_), Key("image")],
                _,
            ) => {
                // Istio's injector replaces `auto`.
                self.whole_image(text, !text.is_empty() && text != "auto", around)
            }
            ([.., Key("image")], _) => self.whole_image(text, shapes::reference(text).is_some(), around),
            ([.., Key("args" | "command"), Index(_)] | [.., Key("env"), Index(_), Key("value")], _) => {
                self.word_by_word(text, around, |_| Place::Argument)
            }
            (_, Scope::Usual) => None,
            ([.., Key("volumes"), Index(_), Key("image"), Key("reference")], _) => {
                self.offer(text, Place::Setting, Reference::parse(text).is_some())
            }
            ([Key("data"), Key(_)], Scope::ConfigMap { is_immutable }) => {
                self.word_by_word(text, around, |is_set| {
                    if is_set && !is_immutable { Place::Setting } else { Place::Unsafe }
                })
            }
            _ => {
                let is_field = around.is_named && shapes::reference(text).is_some();
                self.word_by_word(text, around, |_| if is_field { Place::Field } else { Place::Unsafe })
            }
        }
    }

    /// With no tag it means `latest`, unless its reader adds a version.
    fn whole_image(&mut self, text: &str, is_likely: bool, around: Surroundings) -> Option<String> {
        let is_partial =
            around.has_version_nearby && Reference::parse(text).is_some_and(|it| !has_version(&it));
        self.offer(text, if is_partial { Place::Unsafe } else { Place::Image }, is_likely)
    }

    /// `place` is told whether the word is the whole text or the value of a key for an image.
    fn word_by_word(
        &mut self,
        text: &str,
        around: Surroundings,
        place: impl Fn(bool) -> Place,
    ) -> Option<String> {
        let is_separator = |c: char| !c.is_ascii_alphanumeric() && !"._-/:@".contains(c);
        if !text.contains([':', '/']) {
            return None;
        }
        let trimmed = text.trim();
        let (mut result, mut copied) = (String::new(), 0);
        for whole_word in text.split(is_separator) {
            // As in `docker://IMAGE` and `${NAME:-IMAGE}`.
            let word = ["docker://", ":-"]
                .iter()
                .find_map(|lead| whole_word.split_once(lead))
                .map_or(whole_word, |(_, rest)| rest);
            // A bare word such as `nginx` is more often a program than an image.
            let Some(reference) = shapes::reference(word) else { continue };
            let start = word.as_ptr().addr() - text.as_ptr().addr();
            let (before, after) = (&text[..start], &text[start + word.len()..]);
            let is_whole = word == trimmed;
            let is_named = around.is_named && (is_whole || has_version(&reference))
                || before.ends_with(['=', ' ', '"', '\'']) && names_image(before);
            let is_safe =
                has_version(&reference) && word == whole_word && shapes::stands_alone(before, after);
            let place = if is_safe { place(is_whole || is_named) } else { Place::Unsafe };
            let is_likely = is_named
                || shapes::is_telling(word, &reference)
                || place == Place::Argument && word.contains('/');
            if let Some(new) = (self.replace)(Sighting { text: word, place, is_likely, is_named }) {
                result.extend([&text[copied..start], &new]);
                copied = start + word.len();
            }
        }
        (copied > 0).then(|| result + &text[copied..])
    }

    /// Searches the JSON or YAML in a string, and writes it anew only if an image changed.
    fn within(&mut self, text: &str, rules: &[Rule], allows_yaml: bool) -> Option<String> {
        let json = serde_json::from_str::<Value>(text).ok();
        let is_json = json.is_some();
        let original =
            json.map(|value| vec![value]).or_else(|| yaml::documents(text).ok().filter(|_| allows_yaml))?;
        let mut documents = original.clone();
        for document in &mut documents {
            let mut search = Search { rules, scope: Scope::RulesOnly, replace: self.replace };
            search.walk(document, &mut Vec::new(), Surroundings::default());
        }
        let write = if is_json { Value::to_string } else { yaml::to_string };
        (documents != original).then(|| documents.iter().map(write).collect::<Vec<_>>().join("---\n"))
    }
}
