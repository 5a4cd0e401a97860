//! Where two values differ.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::formats::pointer::child;

/// JSON pointers to the differences. Lists of unequal length differ as a whole.
pub fn pointers(left: &Value, right: &Value) -> Vec<String> {
    let mut found = Vec::new();
    walk(left, right, "", &mut found);
    found
}

fn walk(left: &Value, right: &Value, pointer: &str, found: &mut Vec<String>) {
    match (left, right) {
        _ if left == right => {}
        (Value::Object(left_fields), Value::Object(right_fields)) => {
            for key in left_fields.keys().chain(right_fields.keys()).collect::<BTreeSet<_>>() {
                walk(&left[key], &right[key], &child(pointer, key), found);
            }
        }
        (Value::Array(left), Value::Array(right)) if left.len() == right.len() => {
            for (index, (left, right)) in left.iter().zip(right).enumerate() {
                walk(left, right, &format!("{pointer}/{index}"), found);
            }
        }
        _ => found.push(pointer.into()),
    }
}
