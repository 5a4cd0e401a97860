//! Putting part of an object back to the chart's, where what someone added is invalid beside the chart's values.

use serde_json::Value;

use super::merge::{Lists, counterpart};

/// `spec` as a whole is never reset: that would undo every default and every controller's field.
const SHALLOWEST: usize = 2;

#[derive(Clone, Debug, PartialEq)]
pub struct Reset {
    /// As the API server spells it.
    pub field: String,
    /// The live object afterwards.
    pub object: Value,
}

/// The steps of `spec.containers[0].labels[a.b/c]`, each with the length of the path up to its end.
fn steps(field: &str) -> Vec<(&str, usize)> {
    let (mut steps, mut at) = (Vec::new(), 0);
    while let Some(rest) = field.get(at..).filter(|rest| !rest.is_empty()) {
        let (step, length) = match rest.strip_prefix('[').and_then(|inner| inner.split_once(']')) {
            Some((step, _)) => (step, step.len() + 2),
            None => {
                let name = rest.strip_prefix('.').unwrap_or(rest);
                let step = name.split(['.', '[']).next().unwrap_or_default();
                (step, (rest.len() - name.len() + step.len()).max(1))
            }
        };
        at += length;
        steps.push((step, at));
    }
    steps
}

/// Gives `live` the wanted node at a path. List indexes are those of `merged`, which the server saw.
fn replace(
    live: &mut Value,
    merged: &Value,
    wanted: &Value,
    path: &[(&str, usize)],
    field: &str,
    lists: Lists,
) {
    let Some(((step, _), rest)) = path.split_first() else { return live.clone_from(wanted) };
    let key = lists.key(field, [live, wanted]);
    match (live, key) {
        (Value::Object(fields), _) if wanted[step].is_null() => drop(fields.remove(*step)),
        (Value::Object(fields), _) => {
            if let Some(child) = fields.get_mut(*step) {
                replace(child, &merged[step], &wanted[step], rest, step, lists);
            }
        }
        (Value::Array(items), Some(key)) => {
            let item = step.parse().map_or(&Value::Null, |index: usize| &merged[index]);
            let Some(index) = items.iter().position(|other| other[key] == item[key]) else { return };
            match counterpart(wanted, key, item) {
                Value::Null => drop(items.remove(index)),
                wanted => replace(&mut items[index], item, wanted, rest, "", lists),
            }
        }
        (live, _) => live.clone_from(wanted),
    }
}

/// What to try when the server rejects `merged` for these fields. A field's parent comes first, because it
/// usually holds both sides of the conflict.
pub fn candidates(
    live: &Value,
    merged: &Value,
    wanted: &Value,
    rejected: &[&str],
    lists: Lists,
) -> Vec<Reset> {
    let mut found: Vec<Reset> = Vec::new();
    for levels_up in [1, 2, 0] {
        let (mut object, mut fields) = (live.clone(), Vec::new());
        for field in rejected {
            let path = steps(field);
            let path = &path[..path.len().saturating_sub(levels_up).max(SHALLOWEST).min(path.len())];
            if let [_, .., (_, end)] = path {
                replace(&mut object, merged, wanted, path, "", lists);
                fields.push(&field[..*end]);
            }
        }
        fields.dedup();
        if object != *live && found.iter().all(|reset| reset.object != object) {
            found.push(Reset { field: fields.join(", "), object });
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{any_value, parse};

    const KEYED: Lists = Lists::Keyed { is_service: false };

    #[test]
    fn the_smallest_part_that_holds_both_sides_is_tried_first() {
        let pod = |resources: &str| {
            parse(&format!("spec: {{containers: [{{name: sidecar}}, {{name: m, resources: {resources}}}]}}"))
        };
        let (live, merged) = (pod("{limits: 100, requests: 50}"), pod("{limits: 20, requests: 50}"));
        let wanted = parse("spec: {containers: [{name: m, resources: {limits: 20}}]}");
        let found = candidates(&live, &merged, &wanted, &["spec.containers[1].resources.requests"], KEYED);
        assert_eq!(
            found[0],
            Reset { field: "spec.containers[1].resources".into(), object: pod("{limits: 20}") }
        );
        assert_eq!(candidates(&live, &merged, &wanted, &["spec", ""], KEYED), []);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn no_path_panics(field in "[ab0é.\\[\\]]{0,12}", live in any_value(), wanted in any_value()) {
            prop_assert!(candidates(&live, &live, &wanted, &[&field], KEYED).iter().all(|reset| reset.object != live));
        }
    }
}
