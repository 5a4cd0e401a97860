//! The user's values, merged in order as helm merges `-f` files.

use helm_job_api::{
    Reason,
    json::{Json, ListBuilder, MapBuilder, Node, RESERVED_KEY, side_by_side},
    source::DataKind,
};
use serde_json::Value;
use sha2::{Digest, Sha256};
use url::Url;

use super::Workspace;
use crate::{
    Failure, Result,
    formats::yaml,
    input::{DataRef, Declaration, ValuesFile},
    limits,
    net::{
        Credentials,
        http::{self, Http},
        proxy,
    },
    os::redact,
};

/// Stands for an export that an earlier step has yet to write.
const NOT_YET_EXPORTED: &str = "known-after-apply";

#[derive(Default)]
pub struct Values {
    pub merged: Json,
    /// The part that came from Secrets.
    secret: Json,
}

impl Values {
    pub async fn load(declared: &Declaration, workspace: &Workspace<'_>) -> Result<Self> {
        let (spec, store) = (&declared.chart.spec, workspace.store);
        let mut values = Self::default();
        let mut at_paths = Vec::new();
        for source in &spec.values_from {
            let Some((kind, reference)) = source.reference() else { continue };
            let data = DataRef {
                kind,
                namespace: reference.namespace.as_deref().unwrap_or(declared.chart.own_namespace()),
                name: &reference.name,
            };
            let key = reference.key.as_deref().unwrap_or("values.yaml");
            let name = format!("{data} key `{key}`");
            let bytes = match store.key(data, key).await {
                Ok(bytes) => bytes,
                Err(failure) if failure.reason != Reason::ValuesNotFound => return Err(failure),
                Err(_) if store.is_future_export(data) => {
                    workspace
                        .progress
                        .warn(format!("{name} is exported by an earlier step and is not known yet"));
                    source.target_path.as_ref().map_or("", |_| NOT_YET_EXPORTED).into()
                }
                Err(_) if source.optional => continue,
                Err(failure) => return Err(failure),
            };
            let is_secret = kind == DataKind::Secret;
            match &source.target_path {
                Some(path) => at_paths.push((parse_path(path)?, as_text(&name, bytes)?, is_secret)),
                None => values.add_file(&name, &bytes, is_secret)?,
            }
        }
        values.add_file("spec.helmValuesYAML", spec.helm_values_yaml.as_bytes(), false)?;
        values.merged.merge(&spec.helm_values);
        for file in &*declared.flags.values_files {
            match file {
                ValuesFile::Read(name, bytes) => values.add_file(name, bytes, false)?,
                ValuesFile::AtUrl(url) => {
                    values.add_file(&http::shown(url), &download(url, workspace).await?, false)?
                }
            }
        }
        for (path, text, is_secret) in at_paths {
            if is_secret {
                redact::register(&text);
                set(&mut values.secret, &path, &text);
            }
            set(&mut values.merged, &path, &text);
            values.check_size()?;
        }
        if values.merged.as_str().contains(&format!("\"{RESERVED_KEY}\":")) {
            let message = format!("the values have the key `{RESERVED_KEY}`, which is reserved");
            return Err(Failure::invalid(message, "rename that key"));
        }
        Ok(values)
    }

    fn add_file(&mut self, name: &str, bytes: &[u8], is_secret: bool) -> Result<()> {
        let documents = yaml::load(name, bytes)?;
        // Each is merged with all before it, so their number multiplies the work.
        if documents.len() > limits::VALUES_DOCUMENTS {
            let message = format!("{name} has more than the limit of {} documents", limits::VALUES_DOCUMENTS);
            return Err(Failure::invalid(message, "check that this is a values file"));
        }
        for document in documents {
            if !document.json.node().is_map() {
                let message = format!("{name}:{}: values must be a map of keys", document.line(""));
                return Err(Failure::invalid(
                    message,
                    "to use the text as one value, set targetPath or --set-file",
                ));
            }
            if is_secret {
                redact::register_leaves(document.json.node());
                self.secret.merge(&document.json);
            }
            self.merged.merge(&document.json);
        }
        self.check_size()
    }

    fn check_size(&self) -> Result<()> {
        if self.merged.as_str().len() as u64 <= limits::VALUES_BYTES {
            return Ok(());
        }
        let message = limits::exceeded("the sum of the release's values", limits::VALUES_BYTES);
        Err(Failure::invalid(message, "check the values files and each targetPath"))
    }

    /// A hash of the places that Secrets give, if there are any.
    pub fn secret_paths(&self) -> Option<String> {
        fn walk(node: Node, hasher: &mut Sha256) {
            for (key, child) in node.fields() {
                hasher.update(format!("{key:?}("));
                walk(child, hasher);
                hasher.update(")");
            }
        }
        let mut hasher = Sha256::new();
        walk(self.secret.node(), &mut hasher);
        (self.secret != Json::default()).then(|| hex::encode(&hasher.finalize()[..8]))
    }

    /// Masks whatever an earlier revision had and these values do not have in the same place.
    pub fn register_changed(&self, earlier: &Json) {
        fn walk(earlier: Node, now: Option<Node>) {
            match now {
                Some(now) if now.as_str() == earlier.as_str() => {}
                Some(now) if earlier.is_map() => {
                    side_by_side(earlier, now)
                        .for_each(|(_, earlier, now)| earlier.into_iter().for_each(|it| walk(it, now)));
                }
                _ => redact::register_leaves(earlier),
            }
        }
        walk(earlier.node(), Some(self.merged.node()));
    }

    /// Masks what an earlier revision had where Secrets now give the values, as after a rotation.
    pub fn register_earlier_secrets(&self, earlier: &Json) {
        fn walk(secret: Node, earlier: Node) {
            if !secret.is_map() || !earlier.is_map() {
                return redact::register_leaves(earlier);
            }
            let in_both =
                side_by_side(secret, earlier).filter_map(|(_, secret, earlier)| secret.zip(earlier));
            in_both.for_each(|(secret, earlier)| walk(secret, earlier));
        }
        walk(self.secret.node(), earlier.node());
    }
}

/// As in helm, with no login but the URL's own.
async fn download(url: &Url, workspace: &Workspace<'_>) -> Result<Vec<u8>> {
    let http = Http::new(url.clone(), Credentials::default(), &workspace.progress);
    proxy::login(url).into_iter().for_each(|(_, password)| redact::register(password));
    let fetch = async { http::body(http.get(url, ("accept", "*/*")).await?, limits::FILE_BYTES).await };
    workspace.cancellation.unless_requested(fetch).await.map_err(|failure| match failure.reason {
        Reason::ChartNotFound => {
            Failure::new(Reason::ValuesNotFound, failure.message, "check the URL of the values")
        }
        _ => failure,
    })
}

fn as_text(name: &str, bytes: Vec<u8>) -> Result<String> {
    String::from_utf8(bytes)
        .map_err(|_| Failure::invalid(format!("{name} is not UTF-8 text"), "store it as base64 text"))
}

#[derive(Debug, PartialEq)]
enum Segment {
    Key(String),
    Index(usize),
}

/// A path as `--set` writes it: `a.b[0].c\.d`.
fn parse_path(path: &str) -> Result<Vec<Segment>> {
    let invalid = || {
        let hint = r"write it as db.hosts[0].name, with \. for a dot inside a key";
        Failure::invalid(format!("targetPath `{path}` is not a path"), hint)
    };
    let mut steps = Vec::new();
    let mut characters = path.chars().peekable();
    loop {
        let mut key = String::new();
        while let Some(character) = characters.next_if(|c| !".[".contains(*c)) {
            key.push(if character == '\\' { characters.next().ok_or_else(invalid)? } else { character });
        }
        steps.push(Some(key).filter(|key| !key.is_empty()).map(Segment::Key).ok_or_else(invalid)?);
        while characters.next_if_eq(&'[').is_some() {
            let digits: String = std::iter::from_fn(|| characters.next_if(char::is_ascii_digit)).collect();
            characters.next_if_eq(&']').ok_or_else(invalid)?;
            steps.push(Segment::Index(digits.parse::<u16>().map_err(|_| invalid())?.into()));
        }
        match characters.next() {
            None if steps.len() <= limits::NESTING => return Ok(steps),
            Some('.') => {}
            _ => return Err(invalid()),
        }
    }
}

/// `node` with a value put at a path. What is in its way is replaced, and a short list is filled with nulls.
fn with_value_at(node: Option<Node>, path: &[Segment], value: &Json) -> Json {
    let Some((step, rest)) = path.split_first() else { return value.clone() };
    match step {
        Segment::Key(key) => {
            let mut map = MapBuilder::default();
            node.into_iter()
                .flat_map(Node::fields)
                .for_each(|(key, child)| map.insert(&key, &Json::of_part(child)));
            map.insert(key, &with_value_at(node.and_then(|node| node.get(key)), rest, value));
            map.finish()
        }
        Segment::Index(index) => {
            let (mut list, mut items) = (ListBuilder::default(), node.into_iter().flat_map(Node::items));
            let null = Json::from(&Value::Null);
            (0..*index).for_each(|_| list.push(&items.next().map_or_else(|| null.clone(), Json::of_part)));
            list.push(&with_value_at(items.next(), rest, value));
            items.for_each(|item| list.push(&Json::of_part(item)));
            list.finish()
        }
    }
}

fn set(values: &mut Json, path: &[Segment], text: &str) {
    *values = with_value_at(Some(values.node()), path, &(&Value::from(text)).into());
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_target_path_sets_one_place() {
        let mut values = Json::from(&json!({"a": {"kept": 1, "b": "replaced"}}));
        set(&mut values, &parse_path(r"a.b[1].c\.d").unwrap(), "x");
        assert_eq!(values.node().to_value(), json!({"a": {"kept": 1, "b": [null, {"c.d": "x"}]}}));
        for path in ["", "a.", ".a", "a[", "a[x]", "a[1]b", "a[99999999]", "a\\"] {
            assert_eq!(parse_path(path).unwrap_err().reason, Reason::InvalidSpec, "{path}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn any_key_can_be_escaped(keys in proptest::collection::vec("[a.\\[\\]\\\\,= ]{1,5}", 1..4)) {
            let escaped: Vec<String> = keys.iter().map(|key| key.chars().flat_map(|c| ['\\', c]).collect()).collect();
            prop_assert_eq!(parse_path(&escaped.join(".")).unwrap(), keys.into_iter().map(Segment::Key).collect::<Vec<_>>());
        }
    }
}
