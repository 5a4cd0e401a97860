//! Which parts of a release's objects depend on a secret.
//!
//! Each render is compared with one that had [stand-ins](super::stand_ins), and so knew no secret. Where the two
//! differ, a diff shows only what that one has too. With no such render, every part differs.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};

use serde_json::Value;

use super::stand_ins::StandIn;
use crate::{
    formats::{digest, manifest::Document, pointer},
    redact::MASK,
};

/// The lines of an object's scalars by their place, and its keys.
#[derive(Default)]
struct Lines {
    by_place: HashMap<String, BTreeSet<String>>,
    keys: HashSet<String>,
}

#[derive(Default)]
struct Renders {
    real: Lines,
    with_stand_ins: Lines,
    /// A stand-in had separators of a secret, so part of its line may tell something.
    hides_whole_lines: bool,
}

#[derive(Default)]
pub struct SecretParts {
    /// By kind and name. Old and new revisions are together.
    objects: HashMap<(String, String), Renders>,
    /// The words of the chart and of its plain values. A key or a name that is made of these is shown.
    words: HashSet<String>,
    plain_values: HashSet<String>,
}

/// For one object.
pub(super) struct Mask<'a> {
    all: &'a SecretParts,
    renders: &'a Renders,
    /// For each place with a secret, the lines that stand for it.
    places: HashMap<&'a str, BTreeSet<&'a str>>,
    /// The API server may copy a value to another place.
    lines: HashSet<&'a str>,
}

const NEIGHBOURS: usize = 8;
const NAME: &str = "/metadata/name";
const NAMESPACE: &str = "/metadata/namespace";

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty())
}

/// An earlier revision is rendered with today's image lock, and so with other digests.
fn is_pinned_image(line: &str) -> bool {
    let is_of_name = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || "./-_:".contains(it);
    line.split_once('@').is_some_and(|(name, pin)| name.chars().all(is_of_name) && digest::is_valid(pin))
}

fn text_of(scalar: &Value) -> String {
    scalar.as_str().map_or_else(|| scalar.to_string(), Into::into)
}

/// The API server may reorder a list, so an item goes by its name, if it has one.
fn item_place(list: &str, item: &Value) -> String {
    pointer::child(list, &format!("[{}]", item["name"].as_str().unwrap_or_default()))
}

impl Lines {
    fn add(&mut self, node: &Value, place: &str) {
        match node {
            Value::Object(fields) => {
                self.keys.extend(fields.keys().cloned());
                fields.iter().for_each(|(key, child)| self.add(child, &pointer::child(place, key)));
            }
            Value::Array(items) => items.iter().for_each(|item| self.add(item, &item_place(place, item))),
            Value::Null => {}
            scalar => self
                .by_place
                .entry(place.into())
                .or_default()
                .extend(text_of(scalar).split('\n').map(Into::into)),
        }
    }

    fn has(&self, place: &str, line: &str) -> bool {
        self.by_place.get(place).is_some_and(|lines| lines.contains(line))
    }
}

/// How many bytes at the start of `line` are whole words, or what is between words, that `other` starts with too.
fn shared(line: impl Iterator<Item = char>, mut other: impl Iterator<Item = char>) -> usize {
    let (mut length, mut whole) = (0, 0);
    for character in line {
        if other.next() != Some(character) {
            // A word that is followed by a secret's punctuation may be that secret's start.
            return whole;
        }
        length += character.len_utf8();
        whole = if character.is_alphanumeric() { whole } else { length };
    }
    whole
}

impl SecretParts {
    pub fn add_public_text(&mut self, text: &str) {
        for word in words(text) {
            if !self.words.contains(word) {
                self.words.insert(word.into());
            }
        }
    }

    pub fn add_plain_value(&mut self, value: &Value) {
        self.plain_values.insert(text_of(value));
    }

    /// For a render that no secret went into.
    pub fn add_plain(&mut self, documents: &[Document]) {
        self.add(documents, documents, StandIn::Opaque);
    }

    /// `others` is the same render with that kind of stand-ins, or empty if it failed. One whose name differs is
    /// known by its place among those of its kind.
    pub fn add(&mut self, real: &[Document], others: &[Document], kind: StandIn) {
        let key = |document: &Document| (document.kind().to_owned(), document.name().to_owned());
        let names: HashSet<_> = real.iter().map(key).collect();
        let (mut renamed, mut matched) = (HashMap::<_, VecDeque<_>>::new(), HashSet::new());
        for other in others {
            if names.contains(&key(other)) {
                self.objects.entry(key(other)).or_default().with_stand_ins.add(&other.object(), "");
                matched.insert(key(other));
            } else {
                renamed.entry(other.kind()).or_default().push_back(other);
            }
        }
        for document in real {
            let renders = self.objects.entry(key(document)).or_default();
            renders.real.add(&document.object(), "");
            renders.hides_whole_lines |= kind == StandIn::Alike;
            let unmatched = renamed.get_mut(document.kind()).filter(|_| !matched.contains(&key(document)));
            if let Some(other) = unmatched.and_then(VecDeque::pop_front) {
                renders.with_stand_ins.add(&other.object(), "");
            }
        }
    }

    pub(super) fn mask(&self, kind: &str, name: &str) -> Option<Mask<'_>> {
        let renders = self.objects.get(&(kind.into(), name.into()))?;
        let mut mask = Mask { all: self, renders, places: HashMap::new(), lines: HashSet::new() };
        for (place, lines) in &renders.real.by_place {
            let mut secret = lines.iter().filter(|line| !renders.with_stand_ins.has(place, line)).peekable();
            if secret.peek().is_some() {
                mask.lines.extend(secret.map(String::as_str));
                let others = renders.with_stand_ins.by_place.get(place).into_iter().flatten();
                mask.places
                    .insert(place, others.filter(|it| !lines.contains(*it)).map(String::as_str).collect());
            }
        }
        Some(mask)
    }

    fn has_words_of(&self, text: &str) -> bool {
        words(text).next().is_some() && words(text).all(|word| self.words.contains(word))
    }
}

impl Mask<'_> {
    /// Whether it is shown at a place that no render with stand-ins has.
    fn is_public(&self, place: &str, line: &str) -> bool {
        ["/apiVersion", "/kind"].contains(&place)
            || [NAME, NAMESPACE].contains(&place) && self.all.has_words_of(line)
            || self.all.plain_values.contains(line)
    }

    fn line(&self, place: &str, line: &str) -> String {
        let (safe, others) = (&self.renders.with_stand_ins, self.places.get(place));
        let is_secret = others.is_some() || self.lines.contains(line);
        if !is_secret
            || line.trim().is_empty()
            || safe.has(place, line)
            || is_pinned_image(line)
            || !safe.by_place.contains_key(place) && self.is_public(place, line)
        {
            return line.into();
        }
        // In a sorted set, the lines with the longest start in common are beside where this one would be.
        let others = others.filter(|_| !self.renders.hides_whole_lines).into_iter();
        let near = others.flat_map(|all| {
            all.range::<&str, _>(..&line)
                .rev()
                .take(NEIGHBOURS)
                .chain(all.range::<&str, _>(&line..).take(NEIGHBOURS))
        });
        let ends = |other: &&str| {
            let start = shared(line.chars(), other.chars());
            (start, shared(line[start..].chars().rev(), other[start..].chars().rev()))
        };
        let (start, end) = near.map(ends).max_by_key(|(start, end)| start + end).unwrap_or_default();
        format!("{}{MASK}{}", &line[..start], &line[line.len() - end..])
    }

    pub fn name(&self, name: &str) -> String {
        self.line(NAME, name)
    }

    pub fn namespace(&self, name: &str) -> String {
        if self.places.contains_key(NAMESPACE) { self.line(NAMESPACE, name) } else { name.into() }
    }

    pub fn hides_key(&self, key: &str) -> bool {
        let Renders { real, with_stand_ins, .. } = self.renders;
        real.keys.contains(key) && !with_stand_ins.keys.contains(key) && !self.all.has_words_of(key)
    }

    /// `is_masked` tells the places that are masked in another way.
    pub fn apply(&self, node: &mut Value, place: &str, is_masked: &impl Fn(&str) -> bool) {
        match node {
            Value::Object(fields) => {
                let mut hidden = 0;
                for (key, mut child) in std::mem::take(fields) {
                    self.apply(&mut child, &pointer::child(place, &key), is_masked);
                    hidden += usize::from(self.hides_key(&key));
                    let key = match hidden {
                        _ if !self.hides_key(&key) => key,
                        1 => MASK.into(),
                        _ => format!("{MASK} ({hidden})"),
                    };
                    fields.insert(key, child);
                }
            }
            Value::Array(items) => {
                items.iter_mut().for_each(|item| self.apply(item, &item_place(place, item), is_masked))
            }
            Value::Null => {}
            _ if is_masked(place) => {}
            scalar => {
                let text = text_of(scalar);
                let shown = Vec::from_iter(text.split('\n').map(|line| self.line(place, line))).join("\n");
                if shown != text {
                    *scalar = shown.into();
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing::seeded;

    fn config_map(data: &Value) -> Document {
        Document::new(json!({"kind": "ConfigMap", "metadata": {"name": "app"}, "data": data}))
    }

    /// `live` as it is shown, given the data of a render and of the same with stand-ins.
    fn shown(real: &Value, other: Option<(&Value, StandIn)>, live: &Value) -> Value {
        let mut parts = SecretParts::default();
        parts.add_public_text("kind metadata name data app url plain");
        let others = Vec::from_iter(other.map(|(data, _)| config_map(data)));
        parts.add(&[config_map(real)], &others, other.map_or(StandIn::Opaque, |(_, kind)| kind));
        let mut object = config_map(live).object();
        parts.mask("ConfigMap", "app").unwrap().apply(&mut object, "", &|_| false);
        assert_eq!(object["metadata"]["name"], "app");
        object["data"].take()
    }

    #[test]
    fn only_what_differs_from_the_render_with_stand_ins_is_masked() {
        let render = |secret: &str| {
            json!({
                "url": format!("pg://app:{secret}@db/app"), "plain": "as it is", secret: 1,
                "file": format!("a: 1\n  password: {secret}\nb: 2\n"), "env": [{"name": "A", "value": secret}, {"name": "B", "value": "b"}],
            })
        };
        let (real, other) = (render("p%40ss!"), render("STANDIN"));
        let mut expected = render(MASK);
        expected[MASK] = MASK.into();
        assert_eq!(shown(&real, Some((&other, StandIn::Opaque)), &real), expected);

        let drifted = json!({"url": "pg://app:by-hand@db/app", "plain": "edited", "copy": "p%40ss!"});
        let expected = json!({"url": "pg://app:***@db/app", "plain": "edited", "copy": MASK});
        assert_eq!(shown(&real, Some((&other, StandIn::Opaque)), &drifted), expected);
        assert_eq!(shown(&real, Some((&render("b-77bb"), StandIn::Alike)), &real)["url"], MASK);
    }

    #[test]
    fn with_no_render_to_compare_with_nothing_is_shown() {
        let real = json!({"url": "pg://app:secret@db", "plain": 3, "secret": true, "other": "a\nb"});
        let expected = json!({"url": MASK, "plain": MASK, MASK: "***\n***", "*** (2)": MASK});
        assert_eq!(shown(&real, None, &real), expected);
    }

    proptest! {
        #![proptest_config(seeded(256))]

        #[test]
        fn no_character_of_a_secret_is_shown(before in "[a-c:/ \n]{0,8}", secret in "[x-zé$%][x-zé$%\n]{0,8}", after in "[a-c@ \n]{0,8}") {
            let [real, other] = [&secret, "STANDIN"].map(|text| json!({"url": format!("{before}{text}{after}")}));
            let masked = shown(&real, Some((&other, StandIn::Opaque)), &real)["url"].to_string();
            prop_assert!(!masked.contains(['x', 'y', 'z', 'é', '$', '%']), "{}", masked);
        }
    }
}
