//! A CRD in a plan, by its versions and the fields that change. Its whole schema is thousands of lines.

use std::collections::BTreeSet;

use helm_job_api::text::{abridged, one_line};
use serde_json::{Map, Value};

use crate::formats::manifest::{each, text_at};

/// For one CRD. Fields that go come first, so they are the last to be left out.
const MOST_FIELDS: usize = 30;
const LONGEST_VALUE: usize = 30;
const MEMBERS: [&str; 2] = ["items", "additionalProperties"];

#[derive(Default)]
struct Differences {
    removed: Vec<String>,
    changed: Vec<String>,
    added: Vec<String>,
    descriptions: usize,
}

fn keys<'a>(one: &'a Value, other: &'a Value) -> BTreeSet<&'a str> {
    [one, other].into_iter().filter_map(Value::as_object).flat_map(Map::keys).map(String::as_str).collect()
}

fn brief(value: &Value) -> String {
    match value {
        Value::Null => "unset".into(),
        Value::String(text) => abridged(text, LONGEST_VALUE),
        other => abridged(&other.to_string(), LONGEST_VALUE),
    }
}

/// A list of words, such as `enum`, or of CEL rules, is told by what it loses and gains.
fn keyword_change(keyword: &str, before: &Value, after: &Value) -> String {
    let word = |item: &Value| item.as_str().or(item["rule"].as_str()).map(String::from);
    let words_of = |list: &Value| -> Option<BTreeSet<_>> {
        (list.is_null() || list.is_array()).then(|| each(list).map(word).collect())?
    };
    if let (Some(old), Some(new)) = (words_of(before), words_of(after)) {
        let lost = old.difference(&new).map(|word| format!("-{}", abridged(word, LONGEST_VALUE)));
        let words =
            lost.chain(new.difference(&old).map(|word| format!("+{}", abridged(word, LONGEST_VALUE))));
        let words = helm_job_api::text::listed(words, 5);
        return format!("{keyword} {words}").trim_end().into();
    }
    match [before, after].iter().any(|value| value.is_array() || value.is_object()) {
        true => keyword.into(),
        false => format!("{keyword} {} -> {}", brief(before), brief(after)),
    }
}

impl Differences {
    fn find(&mut self, path: &str, before: &Value, after: &Value) {
        match (before, after) {
            _ if before == after => return,
            (Value::Null, _) => return self.added.push(format!("+ {path}")),
            (_, Value::Null) => return self.removed.push(format!("- {path}")),
            _ => {}
        }
        let mut keywords = Vec::new();
        for key in keys(before, after).into_iter().filter(|key| before[key] != after[key]) {
            let (old, new) = (&before[key], &after[key]);
            match key {
                "description" => self.descriptions += 1,
                "properties" => {
                    for name in keys(old, new) {
                        self.find(&format!("{path}.{name}"), &old[name], &new[name]);
                    }
                }
                _ if MEMBERS.contains(&key) && old.is_object() && new.is_object() => {
                    self.find(&format!("{path}[*]"), old, new);
                }
                _ => keywords.push(keyword_change(key, old, new)),
            }
        }
        if !keywords.is_empty() {
            self.changed.push(format!("~ {path}: {}", keywords.join("; ")));
        }
    }

    fn text(self) -> String {
        let (removed, changed, added) = (self.removed.len(), self.changed.len(), self.added.len());
        if removed + changed + added + self.descriptions == 0 {
            return String::new();
        }
        let fields = self.removed.into_iter().chain(self.changed).chain(self.added);
        let lines: String = fields.take(MOST_FIELDS).map(|line| one_line(&line) + "\n").collect();
        let rest = (removed + changed + added).saturating_sub(MOST_FIELDS);
        let rest = if rest > 0 { format!("  and {rest} more\n") } else { String::new() };
        format!(
            "@@ fields: {removed} removed, {changed} changed, {added} added; {} descriptions; --full shows them @@\n{lines}{rest}",
            self.descriptions
        )
    }
}

/// For a CRD that is created or deleted: each version, after this sign.
pub fn versions(crd: &Value, sign: char) -> String {
    let line = |version: &Value| {
        let flags = ["served", "storage", "deprecated"].into_iter().filter(|flag| version[flag] == true);
        let flags: String = flags.map(|flag| format!(", {flag}")).collect();
        format!("{sign} version {}{flags}\n", one_line(text_at(version, "/name")))
    };
    each(&crd["spec"]["versions"]).map(line).collect()
}

/// Takes the schemas out of both, and tells how those of the versions in both differ.
pub fn take_schemas(before: &mut Value, after: &mut Value) -> String {
    let [old, new] = [before, after].map(|crd| {
        let versions = crd.pointer_mut("/spec/versions").and_then(Value::as_array_mut).into_iter().flatten();
        let take = |version: &mut Value| {
            let schema = version.as_object_mut().and_then(|fields| fields.remove("schema"));
            (text_at(version, "/name").to_owned(), schema.unwrap_or_default())
        };
        Map::from_iter(versions.map(take))
    });
    let mut differences = Differences::default();
    for (version, schema) in &new {
        if let Some(earlier) = old.get(version) {
            differences.find(version, &earlier["openAPIV3Schema"], &schema["openAPIV3Schema"]);
        }
    }
    differences.text()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn crd(spec: Value) -> Value {
        let schema = json!({"openAPIV3Schema": {"properties": {"spec": spec}}});
        json!({"spec": {"versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}]}})
    }

    #[test]
    fn fields_that_go_come_first_and_descriptions_are_counted() {
        let port = |kind| json!({"items": {"properties": {"port": {"type": kind}}}});
        let mut before = crd(json!({"description": "a", "properties": {
            "mode": {"enum": ["a", "b"]}, "ports": port("string"), "zone": {"properties": {"x": {}}},
        }}));
        let mut after = crd(json!({"description": "b", "required": ["mode"], "properties": {
            "added": {}, "mode": {"enum": ["b", "c"]}, "ports": port("integer"),
        }}));
        assert_eq!(
            Vec::from_iter(take_schemas(&mut before, &mut after).lines()),
            [
                "@@ fields: 1 removed, 3 changed, 1 added; 1 descriptions; --full shows them @@",
                "- v1.spec.zone",
                "~ v1.spec.mode: enum -a, +c",
                "~ v1.spec.ports[*].port: type string -> integer",
                "~ v1.spec: required +mode",
                "+ v1.spec.added",
            ]
        );
        assert_eq!(before, after);
        assert_eq!(versions(&after, '+'), "+ version v1, served, storage\n");
    }

    #[test]
    fn a_new_rule_is_quoted() {
        let rules = json!([{"rule": "self.size > 3", "message": "too small"}]);
        assert_eq!(keyword_change("validations", &Value::Null, &rules), "validations +self.size > 3");
    }

    fn schemas() -> impl Strategy<Value = Value> {
        let leaf = ("string|integer", "a|b", proptest::option::of(0..2u8))
            .prop_map(|(kind, text, least)| json!({"type": kind, "description": text, "minimum": least}));
        leaf.prop_recursive(3, 200, 8, |inner| {
            prop_oneof![
                proptest::collection::btree_map("[a-h\n]", inner.clone(), 0..8)
                    .prop_map(|all| json!({"properties": all})),
                inner.prop_map(|item| json!({"items": item})),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn every_difference_shows_in_few_lines(one in schemas(), other in schemas()) {
            let text = take_schemas(&mut crd(one.clone()), &mut crd(other.clone()));
            prop_assert_eq!(text.is_empty(), one == other);
            prop_assert!(text.lines().count() <= MOST_FIELDS + 2);
        }
    }
}
