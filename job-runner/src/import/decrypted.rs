//! What helmfile has decrypted or fetched for an environment. Its output has that in plain text, in `renderedvalues` and
//! wherever a template has put it.

use std::{collections::HashSet, path::Path};

use helm_job_api::json::Json;
use job_runner_core::{
    formats::{manifest::each, yaml},
    redact::{self, MASK},
};
use job_runner_engine::os::read_file;
use serde_json::{Map, Value};

use super::{Definition, fields::as_text};

/// These say which release it is, and a plain word of a secret may well be in them.
const IDENTITY: [&str; 8] =
    ["name", "namespace", "chart", "version", "needs", "kubeContext", "condition", "labels"];
/// A shorter word of a secret is in other texts by chance.
const SHORTEST_WORD: usize = 4;

/// The secrets' texts, and their words, which are left when a template escapes a secret or cuts it up.
#[derive(Default)]
pub struct Decrypted(HashSet<String>);

/// Whether it has an address of vals, such as `ref+vault://`, which helmfile resolves.
pub fn has_address(text: &str) -> bool {
    text.split("ref+")
        .skip(1)
        .any(|rest| rest.trim_start_matches(|it: char| it.is_ascii_alphanumeric()).starts_with("://"))
}

pub fn file_has_address(bytes: &[u8]) -> bool {
    yaml::load("", bytes).is_ok_and(|documents| documents.iter().any(|it| has_address(it.json.as_str())))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_alphanumeric()).filter(|word| word.len() >= SHORTEST_WORD)
}

fn leaves(value: &Value) -> Vec<String> {
    let scalars = Json::from(value).node().leaves().collect::<Vec<_>>();
    scalars.iter().filter(|leaf| leaf.is_string() || leaf.is_number()).map(as_text).collect()
}

/// The values of an environment's entry, or of its file. `None` if that cannot be read.
fn contents(entry: &Value, folder: &Path) -> Option<Value> {
    let Some(file) = entry.as_str() else { return Some(entry.clone()) };
    Some(yaml::load(file, &read_file(&folder.join(file)).ok()?).ok()?.first()?.value())
}

/// A file that is not at hand may.
fn may_fetch(entry: &Value, folder: &Path) -> bool {
    let as_template = || {
        let bytes = read_file(&folder.join(entry.as_str()?)).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    };
    let text = contents(entry, folder).map(|it| it.to_string()).or_else(as_template);
    text.is_none_or(|text| has_address(&text) || text.contains("fetchSecretValue"))
}

/// The scalars of `rendered` at the places that an encrypted file has.
fn at_places_of(file: &Value, rendered: &Value) -> Vec<String> {
    match file.as_object().filter(|_| rendered.is_object()) {
        Some(fields) => fields.iter().flat_map(|(key, child)| at_places_of(child, &rendered[key])).collect(),
        None => leaves(rendered),
    }
}

impl Decrypted {
    /// An encrypted file shows which values are its. Without that, each may be one that no plain file has.
    pub fn of(state: &Definition) -> Self {
        let (folder, rendered) =
            (state.file.parent().unwrap_or(Path::new("")), &state.value["renderedvalues"]);
        let entries = |list: &'static str| {
            let environments = state.value["environments"].as_object().into_iter().flat_map(Map::values);
            environments.chain([&state.value]).flat_map(move |it| each(&it[list]))
        };
        let plain: Vec<_> = entries("values").filter_map(|entry| contents(entry, folder)).collect();
        let is_fetched = entries("values").any(|entry| may_fetch(entry, folder));
        let encrypted: Option<Vec<_>> = entries("secrets").map(|entry| contents(entry, folder)).collect();
        let secrets = match encrypted.filter(|_| !is_fetched) {
            Some(files) => files.iter().flat_map(|file| at_places_of(file, rendered)).collect(),
            None => {
                let public: HashSet<_> = plain.iter().flat_map(leaves).collect();
                Vec::from_iter(leaves(rendered).into_iter().filter(|text| !public.contains(text)))
            }
        };
        secrets.iter().for_each(redact::register);
        let all = secrets.iter().flat_map(|text| words(text).chain([text.as_str()]));
        Self(all.filter(|text| !text.is_empty()).map(Into::into).collect())
    }

    fn is_in(&self, text: &str) -> bool {
        // An escape such as %40 runs into the word after it.
        let ends = |word: &str| {
            (0..4).any(|start| {
                word.get(start..).is_some_and(|end| end.len() >= SHORTEST_WORD && self.0.contains(end))
            })
        };
        self.0.contains(text) || redact::text(text) != text || words(text).any(ends)
    }

    fn withhold_in(&self, node: &mut Value, name: &str, found: &mut Vec<String>) {
        match node {
            Value::Object(fields) if fields.keys().all(|key| redact::text(key) == *key) => fields
                .iter_mut()
                .for_each(|(key, child)| self.withhold_in(child, &format!("{name}.{key}"), found)),
            Value::Array(items) => items
                .iter_mut()
                .enumerate()
                .for_each(|(at, item)| self.withhold_in(item, &format!("{name}[{at}]"), found)),
            Value::Null | Value::Bool(_) => {}
            // The name of a file.
            Value::String(text)
                if name.matches(['.', '[']).count() == 1
                    && name.starts_with("values")
                    && redact::text(text) == *text => {}
            other if other.is_object() || self.is_in(&as_text(other)) => {
                *other = if other.is_object() { Map::new().into() } else { MASK.into() };
                found.push(name.into());
            }
            _ => {}
        }
    }

    /// Masks the secrets in a release, and gives their places.
    pub fn withhold(&self, release: &mut Map<String, Value>) -> Vec<String> {
        let mut found = Vec::new();
        let fields =
            release.iter_mut().filter(|(key, _)| !self.0.is_empty() && !IDENTITY.contains(&key.as_str()));
        fields
            .filter(|(_, field)| !field.is_number())
            .for_each(|(key, field)| self.withhold_in(field, key, &mut found));
        found
    }
}
