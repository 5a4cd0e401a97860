//! Lock files: imgpkg's `ImagesLock` and kbld's `Config`.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use job_runner_core::{
    Failure, Result,
    formats::{
        digest,
        manifest::{each, text_at},
        pointer, yaml,
    },
};
use serde_json::{Value, json};

use super::rules::{Rule, repository_of};
use crate::{os::Progress, registry::Reference};

const KBLD: &str = "kbld.k14s.io/v1alpha1";
const IMGPKG: &str = "imgpkg.carvel.dev/v1alpha1";
const ID_ANNOTATION: &str = "kbld.carvel.dev/id";
/// Starts a line with one of [`Lock::look_alikes`]. It is a comment, as imgpkg refuses fields that it does not know.
pub const LOOK_ALIKE: &str = "# not an image: ";
const KBLD_KINDS: [&str; 5] = ["Config", "ImageOverrides", "ImageKeys", "Sources", "ImageDestinations"];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Format {
    #[default]
    Imgpkg,
    Kbld,
}

#[derive(Default)]
pub struct Lock {
    pub name: String,
    pub format: Format,
    /// Of the content, whatever its comments and encoding.
    pub digest: String,
    pub rules: Vec<Rule>,
    /// Texts that look like images and are none.
    pub look_alikes: BTreeSet<String>,
    /// The replacement of each image as it is spelt in the lock, with its place there: the first wins.
    images: HashMap<String, (usize, String)>,
    repositories: HashMap<String, (usize, String)>,
    /// The same by canonical spelling, for when no entry matches to the letter.
    canonical: HashMap<String, String>,
    /// Replacements that have no digest.
    movable: Vec<String>,
    /// What a rewritten kbld lock must keep.
    keys: Vec<Value>,
    search_rules: Vec<Value>,
    repository_overrides: Vec<Value>,
}

pub fn is_kbld_document(value: &Value) -> bool {
    let kind = text_at(value, "/kind");
    value["apiVersion"] == KBLD && KBLD_KINDS.contains(&kind)
        || value["apiVersion"] == IMGPKG && kind == "ImagesLock"
}

/// A problem, and the JSON pointer of the entry that has it.
type Problem = (String, String);

fn entries<'a>(
    document: &'a Value,
    field: &'a str,
) -> Result<impl Iterator<Item = (String, &'a Value)>, Problem> {
    if !document[field].is_array() && !document[field].is_null() {
        return Err((format!("/{field}"), "it must be a list".into()));
    }
    Ok(each(&document[field]).enumerate().map(move |(index, entry)| (format!("/{field}/{index}"), entry)))
}

fn by_digest(image: &str) -> Option<String> {
    Reference::parse(image)
        .filter(|reference| reference.digest.is_some())
        .map(|reference| reference.canonical())
}

impl Lock {
    pub fn of_look_alikes(look_alikes: BTreeSet<String>) -> Self {
        Self { look_alikes, ..Self::default() }
    }

    pub fn parse(name: &str, bytes: &[u8], progress: &Progress) -> Result<Self> {
        const HINT: &str = "correct the entry, or write the lock again with `job-runner lock`";
        let documents = yaml::load(name, bytes)?;
        if documents.is_empty() {
            return Err(Failure::invalid(format!("{name} is empty, and so is not an image lock"), HINT));
        }
        let content = Value::from_iter(documents.iter().map(|document| document.value()));
        let mut lock = Self { name: name.into(), digest: digest::of(content.to_string()), ..Self::default() };
        let text = yaml::decode(name, bytes)?;
        lock.look_alikes.extend(
            text.split(['\n', '\r']).filter_map(|line| Some(line.trim().strip_prefix(LOOK_ALIKE)?.into())),
        );
        for document in &documents {
            lock.add(&document.value()).map_err(|(pointer, problem)| {
                let entry = pointer[1..]
                    .split_once('/')
                    .map_or(pointer[1..].into(), |(list, index)| format!("{list}[{index}]"));
                Failure::invalid(format!("{name}:{}: {entry}: {problem}", document.line(&pointer)), HINT)
            })?;
        }
        for tag in &lock.movable {
            progress.warn(format!("{name} replaces an image with `{tag}`, which is a tag and can move"));
        }
        Ok(lock)
    }

    fn add(&mut self, document: &Value) -> Result<(), Problem> {
        if !is_kbld_document(document) {
            return Err((
                "/kind".into(),
                format!("a lock is an ImagesLock of {IMGPKG} or a Config of {KBLD}"),
            ));
        }
        if document["kind"] == "ImagesLock" {
            return self.add_images_lock(document);
        }
        self.format = Format::Kbld;
        if let Some(field) = ["sources", "destinations"].iter().find(|field| each(&document[field]).len() > 0)
        {
            return Err((
                format!("/{field}"),
                "building and pushing images needs kbld itself, as an `exec` post-renderer".into(),
            ));
        }
        for (pointer, key) in entries(document, "keys")? {
            self.rules.push(Rule::for_key(key.as_str().ok_or((pointer, "a key must be a string".into()))?));
            self.keys.push(key.clone());
        }
        for (pointer, rule) in entries(document, "searchRules")? {
            self.rules.push(Rule::parse(rule).map_err(|problem| (pointer, problem))?);
            self.search_rules.push(rule.clone());
        }
        entries(document, "overrides")?
            .try_for_each(|(pointer, entry)| self.add_override(entry).map_err(|problem| (pointer, problem)))
    }

    fn add_images_lock(&mut self, document: &Value) -> Result<(), Problem> {
        let unknown = |node: &Value, known: &[&str]| {
            node.as_object()?.keys().find(|key| !known.contains(&key.as_str())).cloned()
        };
        if let Some(field) = unknown(document, &["apiVersion", "kind", "images"]) {
            return Err((pointer::child("", &field), "an ImagesLock has no such field".into()));
        }
        for (pointer, entry) in entries(document, "images")? {
            let image = text_at(entry, "/image");
            let problem = match (
                unknown(entry, &["image", "annotations"]),
                entry["annotations"][ID_ANNOTATION].as_str(),
                by_digest(image),
            ) {
                (Some(field), ..) => format!("unknown field `{field}`"),
                (_, None | Some(""), _) => {
                    format!("`{image}` has no {ID_ANNOTATION} annotation to say what it replaces")
                }
                (_, _, None) => format!("`{image}` is not a reference with a sha256 digest"),
                (_, Some(id), Some(new)) => {
                    self.add_image(id, new);
                    continue;
                }
            };
            return Err((pointer, problem));
        }
        Ok(())
    }

    fn add_override(&mut self, entry: &Value) -> Result<(), String> {
        if let Some(field) =
            ["tagSelection", "platformSelection"].iter().find(|field| !entry[field].is_null())
        {
            return Err(format!("{field} needs a registry; use kbld itself as an `exec` post-renderer"));
        }
        let new = text_at(entry, "/newImage");
        let new = match (Reference::parse(new), entry["preresolved"] == true) {
            (None, _) => return Err(format!("newImage `{new}` is not an image reference")),
            (Some(_), false) => by_digest(new)
                .ok_or(format!("newImage `{new}` has no digest, and imageLock asks no registry"))?,
            (Some(reference), true) => {
                if reference.digest.is_none() {
                    self.movable.push(new.to_owned());
                }
                new.to_owned()
            }
        };
        match (text_at(entry, "/image"), text_at(entry, "/imageRepo")) {
            ("", "") => return Err("it needs image or imageRepo".into()),
            ("", repository) => {
                let position = self.images.len() + self.repositories.len();
                self.canonical.extend(
                    Reference::parse(repository)
                        .map(|r| r.name())
                        .filter(|name| !self.canonical.contains_key(name))
                        .map(|name| (name, new.clone())),
                );
                self.repositories.entry(repository.into()).or_insert((position, new));
                self.repository_overrides.push(entry.clone());
            }
            (image, _) => self.add_image(image, new),
        }
        Ok(())
    }

    fn add_image(&mut self, image: &str, new: String) {
        if let Some(reference) = Reference::parse(image) {
            self.canonical.entry(reference.canonical()).or_insert_with(|| new.clone());
        }
        let position = self.images.len() + self.repositories.len();
        self.images.entry(image.into()).or_insert((position, new));
    }

    /// What kbld would choose, else the entry for another spelling of the same image.
    pub fn replacement(&self, image: &str) -> Option<&str> {
        let literal =
            [self.images.get(image), self.repositories.get(repository_of(image))].into_iter().flatten().min();
        let of_repository = || self.canonical.get(&Reference::parse(image)?.name()).map(String::as_str);
        literal.map(|(_, new)| new.as_str()).or_else(|| self.exact_replacement(image)).or_else(of_repository)
    }

    /// Leaves `imageRepo` entries aside, by which `redis:6379` would be an image.
    pub fn exact_replacement(&self, image: &str) -> Option<&str> {
        let literal = self.images.get(image).map(|(_, new)| new);
        literal.or_else(|| self.canonical.get(&Reference::parse(image)?.canonical())).map(String::as_str)
    }

    /// The entries for single images.
    pub fn entries(&self) -> BTreeMap<String, String> {
        self.images.iter().map(|(image, (_, new))| (image.clone(), new.clone())).collect()
    }

    /// A lock of these entries with this lock's rules and look-alikes.
    pub fn write(&self, entries: &BTreeMap<String, String>, format: Format) -> Result<String> {
        let has_rules = !self.rules.is_empty() || !self.repository_overrides.is_empty();
        let document = match format {
            Format::Imgpkg if has_rules || entries.values().any(|new| by_digest(new).is_none()) => {
                let message = format!(
                    "{} has search rules, imageRepo entries or tags, which an ImagesLock cannot hold",
                    self.name
                );
                return Err(Failure::invalid(message, "use --format kbld"));
            }
            Format::Imgpkg => {
                let images = entries
                    .iter()
                    .map(|(image, new)| json!({"annotations": {ID_ANNOTATION: image}, "image": new}));
                json!({"apiVersion": IMGPKG, "kind": "ImagesLock", "images": Value::from_iter(images)})
            }
            Format::Kbld => {
                let overrides = entries
                    .iter()
                    .map(|(image, new)| json!({"image": image, "newImage": new, "preresolved": true}));
                let overrides = Value::from_iter(overrides.chain(self.repository_overrides.clone()));
                let mut config = json!({"apiVersion": KBLD, "kind": "Config", "overrides": overrides});
                for (field, kept) in [("keys", &self.keys), ("searchRules", &self.search_rules)] {
                    if !kept.is_empty() {
                        config[field] = kept.clone().into();
                    }
                }
                config
            }
        };
        let look_alikes: String =
            self.look_alikes.iter().map(|text| format!("{LOOK_ALIKE}{text}\n")).collect();
        Ok(format!("---\n{look_alikes}{}", yaml::to_string(&document)))
    }

    /// The same rules, for a lock whose entries are all spelt out.
    pub fn without_repository_entries(mut self) -> Self {
        self.repository_overrides.clear();
        self
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::btree_map, prelude::*};

    use super::*;

    #[test]
    fn a_malformed_lock_names_its_file_line_and_entry() {
        let imgpkg = format!("apiVersion: {IMGPKG}\nkind: ImagesLock\n");
        let kbld = format!("apiVersion: {KBLD}\nkind: Config\n");
        for (text, expected) in [
            (
                format!("{imgpkg}images:\n- {{image: 'a:1', annotations: {{{ID_ANNOTATION}: a}}}}"),
                "l:4: images[0]: `a:1` is not",
            ),
            (format!("{imgpkg}images:\n- image: a"), "l:4: images[0]: `a` has no kbld.carvel.dev/id"),
            (format!("{imgpkg}imagse: []"), "l:3: imagse: "),
            (
                format!("{kbld}overrides:\n- {{image: a, newImage: 'b:1'}}"),
                "l:4: overrides[0]: newImage `b:1` has no digest",
            ),
            (format!("{kbld}sources: [{{path: .}}]"), "l:3: sources: "),
            (format!("{kbld}searchRules: [{{}}]"), "l:3: searchRules[0]: it needs"),
            ("kind: ConfigMap".into(), "l:1: kind: "),
            ("# nothing".into(), "l is empty"),
        ] {
            let message = Lock::parse("l", text.as_bytes(), &Progress::default()).err().unwrap().message;
            assert!(message.starts_with(expected), "{message}");
        }
    }

    proptest! {
        #![proptest_config(job_runner_core::testing::seeded(64))]

        #[test]
        fn written_locks_read_back(entries in btree_map("(no|a|r\\.io/b)(:[01]\\.0)?", "r\\.io/c@sha256:[0-9]{64}", 0..5)) {
            for format in [Format::Imgpkg, Format::Kbld] {
                let written = Lock::of_look_alikes(entries.keys().map(|it| format!("not/{it}")).collect());
                let lock = Lock::parse("l", written.write(&entries, format).unwrap().as_bytes(), &Progress::default()).unwrap();
                prop_assert_eq!((lock.entries(), lock.format), (entries.clone(), format));
                prop_assert_eq!(lock.look_alikes, written.look_alikes);
            }
        }
    }
}
