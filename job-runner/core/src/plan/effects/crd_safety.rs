//! Whether a change to a CRD can lose data. `observe` fetches the objects.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    address::Collection,
    formats::manifest::{each, text_at},
};

/// The objects of a CRD's kind, in one of its versions.
pub fn instances(crd: &Value, version: &str, namespace: Option<&str>) -> Collection {
    Collection::new(
        &format!("{}/{version}", text_at(crd, "/spec/group")),
        text_at(crd, "/spec/names/plural"),
        namespace,
    )
}

pub fn version<'a>(crd: &'a Value, name: &str) -> Option<&'a Value> {
    each(&crd["spec"]["versions"]).find(|version| version["name"] == name)
}

pub fn storage_version(crd: &Value) -> Option<&Value> {
    each(&crd["spec"]["versions"]).find(|version| version["storage"] == true)
}

/// Versions that objects may be stored in, and that the new CRD lacks.
pub fn dropped_versions<'a>(live: &'a Value, new: &Value) -> Vec<&'a str> {
    each(&live["status"]["storedVersions"])
        .filter_map(Value::as_str)
        .filter(|name| version(new, name).is_none())
        .collect()
}

/// A schema that objects will be pruned to, and the version to read them in for a check.
pub struct Narrowing<'a> {
    pub version: &'a str,
    pub schema: &'a Value,
    pub removed: BTreeSet<String>,
}

pub fn narrowings<'a>(live: &'a Value, new: &'a Value) -> Vec<Narrowing<'a>> {
    let schema = |version: &'a Value| &version["schema"]["openAPIV3Schema"];
    let converts = text_at(new, "/spec/conversion/strategy") == "Webhook"
        || text_at(live, "/spec/conversion/strategy") == "Webhook";
    let mut found = Vec::new();
    for old in each(&live["spec"]["versions"]).filter(|old| old["served"] == true) {
        let name = text_at(old, "/name");
        // Without a webhook, an object is rewritten as it is in the new storage version.
        let new_storage = storage_version(new)
            .filter(|storage| !converts && old["storage"] == true && storage["name"] != name);
        for new in version(new, name).into_iter().chain(new_storage) {
            let mut removed = BTreeSet::new();
            removed_fields(schema(old), schema(new), "", &mut removed);
            if !removed.is_empty() {
                found.push(Narrowing { version: name, schema: schema(new), removed });
            }
        }
    }
    found
}

fn keeps_unknown(schema: &Value) -> bool {
    schema["x-kubernetes-preserve-unknown-fields"] == true || schema["additionalProperties"] == true
}

fn field<'a>(schema: &'a Value, key: &str) -> Option<&'a Value> {
    schema["properties"].get(key).or(schema.get("additionalProperties").filter(|any| any.is_object()))
}

/// The API server never prunes these at the root or in an embedded resource.
fn is_implicit(schema: &Value, path: &str, key: &str) -> bool {
    (path.is_empty() || schema["x-kubernetes-embedded-resource"] == true)
        && ["apiVersion", "kind", "metadata"].contains(&key)
}

fn removed_fields(old: &Value, new: &Value, path: &str, removed: &mut BTreeSet<String>) {
    if old == new {
        return;
    }
    for (key, old_field) in
        old["properties"].as_object().into_iter().flatten().filter(|(key, _)| !is_implicit(new, path, key))
    {
        match field(new, key) {
            Some(new_field) => removed_fields(old_field, new_field, &format!("{path}.{key}"), removed),
            None if keeps_unknown(new) => {}
            None => drop(removed.insert(format!("{path}.{key}"))),
        }
    }
    let (old_any, new_any) = (&old["additionalProperties"], &new["additionalProperties"]);
    if old_any.is_object() && new_any.is_object() {
        removed_fields(old_any, new_any, &format!("{path}.*"), removed);
    } else if (keeps_unknown(old) || old_any.is_object())
        && (!keeps_unknown(new) || old["properties"] != new["properties"])
    {
        removed.insert(format!("{path}.*"));
    }
    if old["items"].is_object() && (new["items"].is_object() || !keeps_unknown(new)) {
        removed_fields(&old["items"], &new["items"], &format!("{path}[]"), removed);
    }
}

/// The fields of an object that a schema would prune.
pub fn pruned_fields(value: &Value, schema: &Value, path: &str, pruned: &mut BTreeSet<String>) {
    if schema["items"].is_object() || !keeps_unknown(schema) {
        each(value).for_each(|item| pruned_fields(item, &schema["items"], &format!("{path}[]"), pruned));
    }
    for (key, child) in
        value.as_object().into_iter().flatten().filter(|(key, _)| !is_implicit(schema, path, key))
    {
        match field(schema, key) {
            Some(schema) => pruned_fields(child, schema, &format!("{path}.{key}"), pruned),
            None if keeps_unknown(schema) => {}
            None => drop(pruned.insert(format!("{path}.{key}"))),
        }
    }
}

/// The paths and texts of a schema's rules that compare an object with its old self.
fn transition_rules<'a>(node: &'a Value, path: &str, found: &mut BTreeSet<(String, &'a str)>) {
    let rules = each(&node["x-kubernetes-validations"]).map(|validation| text_at(validation, "/rule"));
    found.extend(rules.filter(|rule| rule.contains("oldSelf")).map(|rule| (path.to_owned(), rule)));
    for (key, child) in node.as_object().into_iter().flatten().filter(|(_, child)| child.is_object()) {
        transition_rules(child, &format!("{path}/{key}"), found);
    }
}

/// Whether `live` has rules that can make a field immutable, and `new` has them all too.
pub fn keeps_transition_rules(live: &Value, new: &Value) -> bool {
    let [before, after] = [live, new].map(|crd| {
        let mut found = BTreeSet::new();
        for version in each(&crd["spec"]["versions"]) {
            transition_rules(&version["schema"], text_at(version, "/name"), &mut found);
        }
        found
    });
    !before.is_empty() && before.is_subset(&after)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::parse;

    #[test]
    fn a_removed_field_is_found_in_the_schema_and_in_objects() {
        let open = "{x-kubernetes-preserve-unknown-fields: true}";
        for (old, new, object, removed, pruned) in [
            ("{properties: {a: {}, b: {}}}", "{properties: {a: {}, c: {}}}", "{a: 1}", ".spec.b", ""),
            (
                "{items: {properties: {a: {}}}}",
                "{items: {properties: {}}}",
                "[{a: 1}]",
                ".spec[].a",
                ".spec[].a",
            ),
            (
                "{additionalProperties: {properties: {a: {}}}}",
                "{additionalProperties: {}}",
                "{k: {a: 1}}",
                ".spec.*.a",
                ".spec.k.a",
            ),
            (open, "{properties: {a: {}}}", "{a: 1, b: 2}", ".spec.*", ".spec.b"),
            ("{properties: {a: {}}}", open, "{a: {b: [{c: 1}]}}", "", ""),
        ] {
            let schema = |spec| parse(&format!("properties: {{spec: {spec}}}"));
            let (mut in_schema, mut in_object) = (BTreeSet::new(), BTreeSet::new());
            removed_fields(&schema(old), &schema(new), "", &mut in_schema);
            pruned_fields(
                &parse(&format!("{{kind: K, metadata: {{name: x}}, spec: {object}}}")),
                &schema(new),
                "",
                &mut in_object,
            );
            assert_eq!(
                (String::from_iter(in_schema), String::from_iter(in_object)),
                (removed.into(), pruned.into()),
                "{old} {new}"
            );
        }
    }
}
