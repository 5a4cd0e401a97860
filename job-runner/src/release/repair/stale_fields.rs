//! Undoing what a failed revision set, where helm will not.
//!
//! With client-side apply, helm compares the new manifest with the last good one. A field that only the
//! failed revision changed looks unchanged, so the release would stay broken after the values are fixed.

use serde_json::Value;

use crate::{Result, formats::manifest::Document, release::Reviewer};

impl Reviewer<'_> {
    pub(in crate::release) async fn undo_stale_fields(&self, documents: &[Document]) -> Result<()> {
        let (run, namespace) = (self.run, self.run.namespace());
        for document in
            documents.iter().filter(|document| !document.is_hook() && !document.holds_other_objects())
        {
            let id = document.id(namespace);
            let find = |revision: &[Document]| {
                revision.iter().find(|other| other.id(namespace) == id).map(Document::object)
            };
            let new = document.object();
            let failed: Vec<_> = self
                .failed
                .iter()
                .filter_map(|revision| find(revision))
                .filter(|failed| *failed != new)
                .collect();
            let Some(path) = run.cluster.path_of(document, namespace).await?.filter(|_| !failed.is_empty())
            else {
                continue;
            };
            let Some(live) = run.cluster.get(&path).await? else { continue };
            let base = find(&self.base).unwrap_or_else(|| new.clone());
            let mut repaired = live.clone();
            failed.iter().rev().for_each(|failed| undo(&mut repaired, failed, &base, &new));
            if repaired != live {
                run.changed.set(true);
                let patch = merge_patch(&live, &repaired);
                if let Err(error) = run.cluster.merge_patch(&path, &patch).await {
                    crate::os::ui::warn(format!(
                        "{document} may keep fields of a failed revision: {}",
                        error.message
                    ));
                }
            }
        }
        Ok(())
    }
}

fn merge_patch(from: &Value, to: &Value) -> Value {
    let (Some(from_fields), Some(to_fields)) = (from.as_object(), to.as_object()) else { return to.clone() };
    let changed = from_fields.keys().chain(to_fields.keys()).filter(|key| from[*key] != to[*key]);
    changed.map(|key| (key.clone(), merge_patch(&from[key], &to[key]))).collect()
}

fn has_named_items(list: &Value) -> bool {
    list.as_array().is_some_and(|items| items.iter().all(|item| item["name"].is_string()))
}

/// Puts `live` back to `new` wherever `failed` left the value on which `base` and `new` agree.
fn undo(live: &mut Value, failed: &Value, base: &Value, new: &Value) {
    let is_map = |value: &Value| value.is_object() || value.is_null();
    match live {
        _ if failed == new => {}
        Value::Object(fields)
            if failed.is_object()
                && is_map(new)
                && !(new.is_null() && base.is_null() && failed.as_object() == Some(fields)) =>
        {
            let keys = [failed, new].into_iter().filter_map(Value::as_object).flat_map(|map| map.keys());
            for key in keys.filter(|key| failed[*key] != new[*key]) {
                let field = fields.entry(key).or_insert(Value::Null);
                undo(field, &failed[key], &base[key], &new[key]);
                if field.is_null() {
                    fields.remove(key);
                }
            }
        }
        Value::Array(items) if has_named_items(failed) && has_named_items(new) && base != new => {
            let named = |list: &Value, name: &Value| {
                crate::formats::manifest::each(list)
                    .find(|item| item["name"] == *name)
                    .cloned()
                    .unwrap_or_default()
            };
            items.retain_mut(|item| {
                let [failed, base, new] = [failed, base, new].map(|list| named(list, &item["name"]));
                if !failed.is_null() && !new.is_null() {
                    undo(item, &failed, &base, &new);
                }
                failed.is_null() || !new.is_null() || !base.is_null()
            });
        }
        _ if base == new => live.clone_from(new),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::formats::yaml::tests::{any_value, parse};

    #[test]
    fn only_what_helm_would_miss_is_undone() {
        for [live, failed, base, new, expected] in [
            ["{a: bad, server: 1}", "{a: bad}", "{a: good}", "{a: good}", "{a: good, server: 1}"],
            ["{a: bad}", "{a: bad}", "{a: good}", "{a: newer}", "{a: bad}"],
            ["{m: {added: 1}, k: 1}", "{m: {added: 1}}", "{}", "{}", "{k: 1}"],
            ["{m: {added: 1, server: 1}}", "{m: {added: 1}}", "{}", "{}", "{m: {server: 1}}"],
            ["{}", "{}", "{a: good}", "{a: good}", "{a: good}"],
            [
                "{l: [{name: a, v: 2, x: 1}, {name: b}, {name: injected}]}",
                "{l: [{name: a, v: 2, x: 1}, {name: b}]}",
                "{l: [{name: a, v: 1}]}",
                "{l: [{name: a, v: 3}]}",
                "{l: [{name: a, v: 2}, {name: injected}]}",
            ],
        ] {
            let mut repaired = parse(live);
            undo(&mut repaired, &parse(failed), &parse(base), &parse(new));
            assert_eq!(repaired, parse(expected), "{live}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn returning_to_the_good_manifest_leaves_no_difference(failed in any_value(), good in any_value()) {
            let mut live = failed.clone();
            undo(&mut live, &failed, &good, &good);
            let is_blank = |pointer: &String| live.pointer(pointer).is_some_and(Value::is_object) && good.pointer(pointer).is_none_or(Value::is_null);
            prop_assert!(crate::formats::diff::pointers(&live, &good).iter().all(is_blank), "{} {}", live, good);
        }
    }
}
