//! The user's values, merged in order as helm merges `-f` files.

use super::Workspace;
use helm_job_api::{Reason, source::DataKind};
use serde_json::{Value, json};

use crate::{
    Failure, Result,
    formats::yaml,
    input::{DataRef, Declaration},
    os::redact,
};

/// Stands for an export that an earlier step has yet to write.
const NOT_YET_EXPORTED: &str = "known-after-apply";

pub struct Values {
    pub merged: Value,
    /// The part that came from Secrets.
    secret: Value,
}

impl Values {
    pub async fn load(declared: &Declaration, workspace: &Workspace<'_>) -> Result<Self> {
        let (spec, store) = (&declared.chart.spec, workspace.store);
        let mut values = Self { merged: json!({}), secret: json!({}) };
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
        merge(&mut values.merged, spec.helm_values.clone().into());
        for (name, bytes) in &declared.flags.values_files {
            values.add_file(name, bytes, false)?;
        }
        for (path, text, is_secret) in at_paths {
            if is_secret {
                set(&mut values.secret, &path, text.as_str().into());
            }
            set(&mut values.merged, &path, text.into());
        }
        redact::register_leaves(&values.secret);
        Ok(values)
    }

    fn add_file(&mut self, name: &str, bytes: &[u8], is_secret: bool) -> Result<()> {
        for document in yaml::load(name, bytes)? {
            if !document.value.is_object() {
                let message = format!("{name}:{}: values must be a map of keys", document.line(""));
                return Err(Failure::invalid(
                    message,
                    "to use the text as one value, set targetPath or --set-file",
                ));
            }
            if is_secret {
                redact::register_leaves(&document.value);
                merge(&mut self.secret, document.value.clone());
            }
            merge(&mut self.merged, document.value);
        }
        Ok(())
    }

    pub fn has_secrets(&self) -> bool {
        self.secret != json!({})
    }

    /// Redacts what an earlier revision had and these values lack, as when a password has moved elsewhere.
    pub fn register_removed(&self, earlier: &Value) {
        fn walk(earlier: &Value, now: &Value) {
            match earlier.as_object() {
                Some(fields) => fields.iter().for_each(|(key, child)| walk(child, &now[key])),
                None if now.is_null() || now == "" => redact::register_leaves(earlier),
                None => {}
            }
        }
        walk(earlier, &self.merged);
    }

    /// Redacts what an earlier revision had where Secrets now give the values, as after a rotation.
    pub fn register_earlier_secrets(&self, earlier: &Value) {
        fn walk(secret: &Value, earlier: &Value) {
            match secret.as_object() {
                Some(fields) => fields.iter().for_each(|(key, child)| walk(child, &earlier[key])),
                None => redact::register_leaves(earlier),
            }
        }
        walk(&self.secret, earlier);
    }
}

fn as_text(name: &str, bytes: Vec<u8>) -> Result<String> {
    String::from_utf8(bytes)
        .map_err(|_| Failure::invalid(format!("{name} is not UTF-8 text"), "store it as base64 text"))
}

/// Maps merge; anything else replaces, `null` too, so that helm can remove a default with it.
fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (base, over) => *base = over,
    }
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
            None if steps.len() <= crate::limits::NESTING => return Ok(steps),
            Some('.') => {}
            _ => return Err(invalid()),
        }
    }
}

fn set(mut node: &mut Value, path: &[Segment], value: Value) {
    for step in path {
        node = match step {
            Segment::Key(key) => {
                if !node.is_object() {
                    *node = json!({});
                }
                &mut node[key]
            }
            Segment::Index(index) => {
                let mut items = node.as_array_mut().map(std::mem::take).unwrap_or_default();
                items.resize(items.len().max(index + 1), Value::Null);
                *node = items.into();
                &mut node[index]
            }
        };
    }
    *node = value;
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::formats::yaml::tests::any_value;

    #[test]
    fn a_target_path_sets_one_place() {
        let mut values = json!({"a": {"kept": 1, "b": "replaced"}});
        set(&mut values, &parse_path(r"a.b[1].c\.d").unwrap(), "x".into());
        assert_eq!(values, json!({"a": {"kept": 1, "b": [null, {"c.d": "x"}]}}));
        for path in ["", "a.", ".a", "a[", "a[x]", "a[1]b", "a[99999999]", "a\\"] {
            assert_eq!(parse_path(path).unwrap_err().reason, Reason::InvalidSpec, "{path}");
        }
    }

    fn assert_layered(merged: &Value, base: &Value, over: &Value) {
        let (Some(below), Some(above)) = (base.as_object(), over.as_object()) else {
            return assert_eq!(merged, over);
        };
        for (key, value) in merged.as_object().unwrap() {
            match above.get(key) {
                Some(over) => assert_layered(value, &base[key], over),
                None => assert_eq!(Some(value), below.get(key)),
            }
        }
        assert!(below.keys().chain(above.keys()).all(|key| merged.get(key).is_some()));
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn the_later_layer_wins_and_the_rest_stays(base in any_value(), over in any_value()) {
            let mut merged = base.clone();
            merge(&mut merged, over.clone());
            assert_layered(&merged, &base, &over);
        }

        #[test]
        fn any_key_can_be_escaped(keys in proptest::collection::vec("[a.\\[\\]\\\\,= ]{1,5}", 1..4)) {
            let escaped: Vec<String> = keys.iter().map(|key| key.chars().flat_map(|c| ['\\', c]).collect()).collect();
            prop_assert_eq!(parse_path(&escaped.join(".")).unwrap(), keys.into_iter().map(Segment::Key).collect::<Vec<_>>());
        }
    }
}
