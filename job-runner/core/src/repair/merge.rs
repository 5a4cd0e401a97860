//! Merging a chart's object into a live one, much as helm and the API server do.

use std::collections::HashSet;

pub use json_patch::merge as apply_patch;
use serde_json::{Map, Value};

use crate::formats::manifest::{Document, each};

/// The groups whose types helm knows, and so patches item by item.
const BUILT_IN: [&str; 16] = [
    "",
    "admissionregistration.k8s.io",
    "apps",
    "autoscaling",
    "batch",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "policy",
    "rbac.authorization.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
];

/// How an object's lists are merged.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lists {
    /// A custom resource's are replaced.
    Whole,
    /// Some of a built-in kind's are merged by a key of their items.
    Keyed { is_service: bool },
}

impl Lists {
    pub fn of(document: &Document) -> Self {
        match BUILT_IN.contains(&document.group()) {
            true => Self::Keyed { is_service: document.kind() == "Service" },
            false => Self::Whole,
        }
    }

    /// The key that tells the items of a field apart, if it does so in each of these lists.
    pub fn key(self, field: &str, lists: [&Value; 2]) -> Option<&'static str> {
        let Self::Keyed { is_service } = self else { return None };
        let key = match field {
            "containers" | "initContainers" | "env" | "volumes" | "imagePullSecrets" | "secrets"
            | "webhooks" => "name",
            "ports" if is_service => "port",
            "ports" => "containerPort",
            "volumeMounts" => "mountPath",
            "volumeDevices" => "devicePath",
            "hostAliases" => "ip",
            "topologySpreadConstraints" => "topologyKey",
            "ownerReferences" => "uid",
            _ => return None,
        };
        let is_keyed = |list: &&Value| {
            let mut seen = HashSet::new();
            each(list).all(|item| !item[key].is_null() && seen.insert(&item[key]))
        };
        lists.iter().all(is_keyed).then_some(key)
    }
}

/// The item of a list with the same key, or null.
pub fn counterpart<'a>(list: &'a Value, key: &str, item: &Value) -> &'a Value {
    each(list).find(|other| other[key] == item[key]).unwrap_or(&Value::Null)
}

fn present<'a>(nodes: &[&'a Value], step: impl Fn(&'a Value) -> &'a Value) -> Vec<&'a Value> {
    nodes.iter().map(|node| step(node)).filter(|node| !node.is_null()).collect()
}

/// `live`, with what `wanted` sets, and without what only `previous` manifests set.
pub fn three_way(live: &Value, previous: &[&Value], wanted: &Value, lists: Lists) -> Value {
    merge("", live, previous, wanted, lists)
}

fn merge(field: &str, live: &Value, previous: &[&Value], wanted: &Value, lists: Lists) -> Value {
    // The server's defaults for one strategy are invalid under the other.
    let is_new_strategy = field == "strategy"
        && lists != Lists::Whole
        && !wanted["type"].is_null()
        && live["type"] != wanted["type"];
    match (live, wanted) {
        (Value::Object(live_fields), Value::Object(wanted_fields)) if !is_new_strategy => {
            let mut merged = live_fields.clone();
            merged.retain(|key, _| !wanted[key].is_null() || previous.iter().all(|node| node[key].is_null()));
            for (key, child) in wanted_fields.iter().filter(|(_, child)| !child.is_null()) {
                merged.insert(
                    key.clone(),
                    merge(key, &live[key], &present(previous, |node| &node[key]), child, lists),
                );
            }
            merged.into()
        }
        (Value::Array(live_items), Value::Array(wanted_items))
            if let Some(key) = lists.key(field, [live, wanted]) =>
        {
            let earlier = |item: &Value| present(previous, |list| counterpart(list, key, item));
            let mut merged: Vec<_> = wanted_items
                .iter()
                .map(|item| merge("", counterpart(live, key, item), &earlier(item), item, lists))
                .collect();
            for (index, item) in live_items.iter().enumerate() {
                if counterpart(wanted, key, item).is_null() && earlier(item).is_empty() {
                    merged.insert(index.min(merged.len()), item.clone());
                }
            }
            merged.into()
        }
        (Value::Array(live_items), Value::Array(wanted_items))
            if field == "finalizers" && lists != Lists::Whole =>
        {
            let stays = |item: &&Value| {
                wanted_items.contains(item) || !previous.iter().any(|list| each(list).any(|old| old == *item))
            };
            let added = wanted_items.iter().filter(|item| !live_items.contains(item));
            live_items.iter().filter(stays).chain(added).cloned().collect()
        }
        _ => wanted.clone(),
    }
}

/// `live` without the single values that `previous` manifests set and `wanted` does not. What others have
/// put beside them stays, and so does what a controller wrote over an empty placeholder.
pub fn without_dropped(live: &Value, previous: &[&Value], wanted: &Value, lists: Lists) -> Value {
    strip("", live, previous, wanted, lists).unwrap_or_else(|| live.clone())
}

/// `None` if nothing of the node is left.
fn strip(field: &str, live: &Value, previous: &[&Value], wanted: &Value, lists: Lists) -> Option<Value> {
    let unless_emptied =
        |left: Value, is_empty: bool| (!is_empty || !wanted.is_null() || left == *live).then_some(left);
    match live {
        _ if previous.is_empty() => Some(live.clone()),
        Value::Object(fields) => {
            let left = |(key, child): (&String, &Value)| {
                // Server-side apply stores a null in a map of texts as an empty text.
                if *child == "" && wanted.get(key).is_some() {
                    return Some((key.clone(), child.clone()));
                }
                Some((
                    key.clone(),
                    strip(key, child, &present(previous, |node| &node[key]), &wanted[key], lists)?,
                ))
            };
            let left: Map<_, _> = fields.iter().filter_map(left).collect();
            let is_empty = left.is_empty();
            unless_emptied(left.into(), is_empty)
        }
        Value::Array(items) if let Some(key) = lists.key(field, [live, wanted]) => {
            let left = |item: &Value| {
                let (earlier, wanted) =
                    (present(previous, |list| counterpart(list, key, item)), counterpart(wanted, key, item));
                if wanted.is_null() && !earlier.is_empty() {
                    None
                } else {
                    strip("", item, &earlier, wanted, lists)
                }
            };
            let left: Vec<_> = items.iter().filter_map(left).collect();
            let is_empty = left.is_empty();
            unless_emptied(left.into(), is_empty)
        }
        _ if !wanted.is_null() => Some(live.clone()),
        Value::Array(_) => (!previous.contains(&live)).then(|| live.clone()),
        // An autoscaler takes the count over from a chart that drops it.
        _ => (field == "replicas" || previous.iter().all(|old| *old == "") && *live != "")
            .then(|| live.clone()),
    }
}

/// The JSON merge patch from one value to another.
pub fn patch(from: &Value, to: &Value) -> Value {
    let (Some(from_fields), Some(to_fields)) = (from.as_object(), to.as_object()) else { return to.clone() };
    let changed = from_fields.keys().chain(to_fields.keys()).filter(|key| from[*key] != to[*key]);
    changed.map(|key| (key.clone(), patch(&from[key], &to[key]))).collect()
}

/// What a reader of a change needs of `object`: the parts that a manifest mentions or that differ in `other`.
pub fn excerpt(object: &Value, other: &Value, manifests: &[&Value], lists: Lists) -> Value {
    cut_down("", object, other, manifests, lists)
}

fn cut_down(field: &str, node: &Value, other: &Value, manifests: &[&Value], lists: Lists) -> Value {
    let part = |field: &str, child: &Value, other: &Value, manifests: Vec<&Value>| {
        (child != other || !manifests.is_empty()).then(|| cut_down(field, child, other, &manifests, lists))
    };
    match node {
        Value::Object(fields) => (fields.iter())
            .filter_map(|(key, child)| {
                Some((key.clone(), part(key, child, &other[key], present(manifests, |node| &node[key]))?))
            })
            .collect(),
        Value::Array(items) if let Some(key) = lists.key(field, [node, other]) => (items.iter())
            .filter_map(|item| {
                part(
                    "",
                    item,
                    counterpart(other, key, item),
                    present(manifests, |list| counterpart(list, key, item)),
                )
            })
            .collect(),
        _ => node.clone(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_value, parse};

    const KEYED: Lists = Lists::Keyed { is_service: false };

    #[test]
    fn the_chart_wins_and_what_others_added_stays() {
        for (lists, [live, previous, wanted, expected]) in [
            (KEYED, ["{a: hand, b: old, c: theirs}", "{a: 1, b: old}", "{a: 1}", "{a: 1, c: theirs}"]),
            (KEYED, ["{a: default}", "{a: null}", "{a: null}", "{a: default}"]),
            (
                KEYED,
                [
                    "{env: [{name: injected}, {name: a, x: default}, {name: b}]}",
                    "{env: [{name: a}, {name: b}]}",
                    "{env: [{name: a, v: 1}]}",
                    "{env: [{name: injected}, {name: a, v: 1, x: default}]}",
                ],
            ),
            (
                KEYED,
                [
                    "{env: [{name: a}]}",
                    "{}",
                    "{env: [{name: b}, {name: b}]}",
                    "{env: [{name: b}, {name: b}]}",
                ],
            ),
            (
                KEYED,
                ["{subjects: [{name: hand}]}", "{}", "{subjects: [{name: a}]}", "{subjects: [{name: a}]}"],
            ),
            (
                KEYED,
                [
                    "{finalizers: [theirs, old]}",
                    "{finalizers: [old]}",
                    "{finalizers: [new]}",
                    "{finalizers: [theirs, new]}",
                ],
            ),
            (KEYED, ["{strategy: {type: A, a: 1}}", "{}", "{strategy: {type: B}}", "{strategy: {type: B}}"]),
            (Lists::Whole, ["{env: [{name: hand}]}", "{}", "{env: [{name: a}]}", "{env: [{name: a}]}"]),
        ] {
            assert_eq!(
                three_way(&parse(live), &[&parse(previous)], &parse(wanted), lists),
                parse(expected),
                "{live}"
            );
        }
    }

    #[test]
    fn only_what_the_chart_dropped_is_stripped() {
        for [live, previous, wanted, expected] in [
            ["{data: {a: 1, revoked: 2}}", "{data: {a: 1, revoked: 2}}", "{data: {a: 1}}", "{data: {a: 1}}"],
            ["{m: {ours: edited, theirs: 1}}", "{m: {ours: 1}}", "{}", "{m: {theirs: 1}}"],
            ["{m: {ours: 1}, k: 1}", "{m: {ours: 1}}", "{}", "{k: 1}"],
            [
                "{replicas: 5, caBundle: injected}",
                "{replicas: 1, caBundle: ''}",
                "{}",
                "{replicas: 5, caBundle: injected}",
            ],
            ["{env: [{name: a, v: edited}, {name: b}]}", "{env: [{name: a}]}", "{}", "{env: [{name: b}]}"],
        ] {
            assert_eq!(
                without_dropped(&parse(live), &[&parse(previous)], &parse(wanted), KEYED),
                parse(expected),
                "{live}"
            );
        }
    }

    #[test]
    fn an_excerpt_leaves_out_what_the_chart_neither_mentions_nor_changes() {
        let before = parse("{a: 1, default: 1, env: [{name: ours}, {name: by-hand}], removed: 1}");
        let after = parse("{a: 1, default: 1, env: [{name: ours}, {name: by-hand}]}");
        let manifest = parse("{a: 1, env: [{name: ours}]}");
        assert_eq!(
            excerpt(&before, &after, &[&manifest], KEYED),
            parse("{a: 1, env: [{name: ours}], removed: 1}")
        );
    }

    /// Outside lists, where a merge patch cannot carry one.
    fn without_nulls(value: &Value) -> Value {
        let mut cleaned = Value::Null;
        apply_patch(&mut cleaned, value);
        cleaned
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn a_patch_leads_from_one_value_to_the_other(from in any_value(), to in any_value()) {
            let [mut from, to] = [from, to].map(|value| without_nulls(&value));
            let changes = patch(&from, &to);
            apply_patch(&mut from, &changes);
            prop_assert_eq!(from, to);
        }

        #[test]
        fn merging_twice_changes_nothing_more(live in any_value(), previous in any_value(), wanted in any_value()) {
            let once = three_way(&live, &[&previous], &without_nulls(&wanted), KEYED);
            prop_assert_eq!(&three_way(&once, &[&previous], &without_nulls(&wanted), KEYED), &once);
            prop_assert_eq!(&without_dropped(&once, &[&wanted], &wanted, KEYED), &once);
        }
    }
}
