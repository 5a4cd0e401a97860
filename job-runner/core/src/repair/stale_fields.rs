//! Fields that helm's client-side apply would leave wrong.
//!
//! It compares the new manifest with the last good one. A field that only a failed revision changed looks
//! unchanged, and so does a hand edit of a custom resource, or anything on one that helm adopts.

use serde_json::Value;

use super::merge::{self, Lists};

/// The live object with those fields set right, and all that helm will change left to it.
pub fn corrected(
    live: &Value,
    others: &[Value],
    base: Option<&Value>,
    wanted: &Value,
    lists: Lists,
) -> Value {
    let (helms_original, mut corrected) = (base.unwrap_or(wanted), live.clone());
    if lists == Lists::Whole {
        let previous: Vec<_> = others.iter().chain(base).collect();
        let mut by_helm = live.clone();
        merge::apply_patch(&mut by_helm, &merge::patch(helms_original, wanted));
        merge::apply_patch(
            &mut corrected,
            &merge::patch(&by_helm, &merge::three_way(live, &previous, wanted, lists)),
        );
    } else {
        others.iter().rev().for_each(|other| undo(&mut corrected, other, helms_original, wanted));
    }
    corrected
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
            if (failed.is_object() || failed.is_null() && new.is_object())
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
    use crate::testing::{any_value, parse};

    #[test]
    fn only_what_helm_would_miss_is_undone() {
        for [live, failed, base, new, expected] in [
            ["{a: bad, server: 1}", "{a: bad}", "{a: good}", "{a: good}", "{a: good, server: 1}"],
            ["{a: bad}", "{a: bad}", "{a: good}", "{a: newer}", "{a: bad}"],
            ["{m: {added: 1}, k: 1}", "{m: {added: 1}}", "{}", "{}", "{k: 1}"],
            ["{m: {added: 1, server: 1}}", "{m: {added: 1}}", "{}", "{}", "{m: {server: 1}}"],
            ["{m: {a: 1, theirs: 1}}", "{}", "{m: {a: 1}}", "{m: {a: 1}}", "{m: {a: 1, theirs: 1}}"],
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

    #[test]
    fn a_custom_resource_gets_what_helm_would_not_send_and_no_more() {
        let live = parse("{edited: by-hand, changing: old, theirs: 1}");
        let (base, wanted) =
            (parse("{edited: chart, changing: old}"), parse("{edited: chart, changing: new}"));
        let expected = |changing| parse(&format!("{{edited: chart, changing: {changing}, theirs: 1}}"));
        assert_eq!(corrected(&live, &[], Some(&base), &wanted, Lists::Whole), expected("old"));
        assert_eq!(corrected(&live, &[], None, &wanted, Lists::Whole), expected("new"));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn returning_to_the_good_manifest_leaves_no_difference(failed in any_value(), good in any_value()) {
            let mut live = failed.clone();
            undo(&mut live, &failed, &good, &good);
            let is_blank = |pointer: &String| live.pointer(pointer).is_some_and(Value::is_object) && good.pointer(pointer).is_none_or(Value::is_null);
            prop_assert!(crate::formats::diff::pointers(&live, &good).iter().all(is_blank), "{} {}", live, good);
        }
    }
}
