//! Which fields of a live object helm wrote, by the API server's own account in `managedFields`.

use serde_json::Value;

use crate::formats::manifest::{FIELD_MANAGER, each, text_at};

/// The field sets of helm's entries. Helm 3 goes by the name of its file, such as `helm3`.
pub fn by_helm(live: &Value) -> Vec<&Value> {
    let entries = each(&live["metadata"]["managedFields"]);
    entries
        .filter(|entry| text_at(entry, "/manager").starts_with(FIELD_MANAGER))
        .map(|entry| &entry["fieldsV1"])
        .collect()
}

/// Whether a member of a field set, such as `k:{"name":"web"}`, names a list's item. The server fills in defaults.
fn names_item(member: &str, item: &Value) -> bool {
    let named = |prefix| serde_json::from_str::<Value>(member.strip_prefix(prefix)?).ok();
    match named("k:") {
        Some(Value::Object(keys)) => {
            keys.iter().all(|(key, value)| item.get(key).is_none_or(|own| own == value))
        }
        _ => named("v:").as_ref() == Some(item),
    }
}

/// Gives whether any of `sets` has the node.
fn keep_managed(node: &mut Value, sets: &[&Value]) -> bool {
    let members =
        || sets.iter().filter_map(|set| set.as_object()).flatten().filter(|(member, _)| *member != ".");
    match node {
        // It is owned as a whole.
        _ if members().next().is_none() => {}
        Value::Object(fields) => fields.retain(|key, child| {
            let member = format!("f:{key}");
            keep_managed(child, &Vec::from_iter(sets.iter().filter_map(|set| set.get(&member))))
        }),
        Value::Array(items) => items.retain_mut(|item| {
            let own: Vec<_> =
                members().filter(|(member, _)| names_item(member, item)).map(|(_, set)| set).collect();
            keep_managed(item, &own)
        }),
        _ => {}
    }
    !sets.is_empty()
}

/// Leaves a stored object with its identity and the fields in `sets`.
pub fn restrict(stored: &mut Value, sets: &[&Value]) {
    let mut identity = serde_json::json!({"f:apiVersion": {}, "f:kind": {}, "f:metadata": {"f:name": {}, "f:namespace": {}}});
    // The server keeps these under `data`.
    let data = sets.iter().filter_map(|set| set["f:data"].as_object()).flatten();
    identity["f:stringData"] =
        data.map(|(member, set)| (member.clone(), set.clone())).chain([("f:".into(), Value::Null)]).collect();
    keep_managed(stored, &[sets, &[&identity]].concat());
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_helm_wrote_is_left() {
        let fields = json!({"f:hard": {".": {}, "f:pods": {}}, "f:args": {}, "f:ports": {r#"k:{"port":1,"protocol":"TCP"}"#: {"f:port": {}}}});
        let live = json!({"metadata": {"managedFields": [
            {"manager": "helm3", "fieldsV1": {"f:spec": fields}},
            {"manager": "kubectl", "fieldsV1": {"f:spec": {"f:hard": {"f:services": {}}}}},
        ]}});
        let mut stored = json!({"kind": "A", "metadata": {"name": "a", "labels": {"b": "c"}},
            "spec": {"hard": {"pods": 1, "services": 9}, "args": [1, 2], "ports": [{"port": 1, "name": "x"}, {"port": 2}]}});
        restrict(&mut stored, &by_helm(&live));
        let spec = json!({"hard": {"pods": 1}, "args": [1, 2], "ports": [{"port": 1}]});
        assert_eq!(stored, json!({"kind": "A", "metadata": {"name": "a"}, "spec": spec}));
    }
}
