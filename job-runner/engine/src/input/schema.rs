//! Checks a manifest against the CRD's own schema, as the API server would, with better messages.

use helm_job_api::json::Node;
use job_runner_core::{
    Failure,
    formats::{manifest::each, pointer},
};
use serde_json::{Map, Value};

pub struct Problem {
    pub pointer: String,
    pub failure: Failure,
}

/// The object's own fields with nulls dropped, or its first problem. Text is never quoted: it may be a secret.
pub fn conform(object: Node, schema: &Value) -> Result<Value, Problem> {
    let own = object
        .fields()
        .filter(|(key, _)| !["apiVersion", "kind", "metadata", "status"].contains(&key.as_str()));
    let mut own = own.map(|(key, value)| (key, value.to_value())).collect();
    check(&mut own, schema, "", "")?;
    Ok(own)
}

fn problem(pointer: &str, message: String, hint: impl Into<String>) -> Problem {
    Problem { pointer: pointer.into(), failure: Failure::invalid(message, hint) }
}

fn check(value: &mut Value, schema: &Value, pointer: &str, path: &str) -> Result<(), Problem> {
    let expected = schema["type"].as_str().unwrap_or("string");
    let is_count = value.as_i64().is_some_and(|number| {
        (schema["minimum"].as_i64().unwrap_or(i64::MIN)..=schema["maximum"].as_i64().unwrap_or(i64::MAX))
            .contains(&number)
    });
    match (expected, &mut *value) {
        ("object", Value::Object(_)) if schema["x-kubernetes-preserve-unknown-fields"] == true => Ok(()),
        ("object", Value::Object(fields)) => check_fields(fields, schema, pointer, path),
        ("array", Value::Array(items)) => items.iter_mut().enumerate().try_for_each(|(index, item)| {
            check(item, &schema["items"], &format!("{pointer}/{index}"), &format!("{path}[{index}]"))
        }),
        ("string", Value::String(text)) => {
            let choices: Vec<_> = each(&schema["enum"]).filter_map(Value::as_str).collect();
            if choices.is_empty() || choices.contains(&text.as_str()) {
                return Ok(());
            }
            Err(problem(
                pointer,
                format!("{path} cannot be `{text}`"),
                format!("use one of {}", choices.join(", ")),
            ))
        }
        ("boolean", Value::Bool(_)) => Ok(()),
        _ if is_count && (expected == "integer" || schema["x-kubernetes-int-or-string"] == true) => Ok(()),
        ("string", Value::Number(_) | Value::Bool(_)) => {
            let found = if value.is_number() { "a number" } else { "a boolean" };
            Err(problem(
                pointer,
                format!("{path} must be a string, but YAML reads it as {found}"),
                "put it in quotes",
            ))
        }
        _ => {
            let wanted = match expected {
                "object" => "a map",
                "array" => "a list",
                "boolean" => "true or false",
                "integer" => "a whole number in range",
                _ => "a string",
            };
            Err(problem(pointer, format!("{path} must be {wanted}"), "check its quotes and indentation"))
        }
    }
}

fn check_fields(
    fields: &mut Map<String, Value>,
    schema: &Value,
    pointer: &str,
    path: &str,
) -> Result<(), Problem> {
    let path_of = |key: &str| if path.is_empty() { key.to_owned() } else { format!("{path}.{key}") };
    for (key, value) in fields.iter_mut() {
        let pointer = pointer::child(pointer, key);
        match schema["properties"].get(key).or(schema.get("additionalProperties")) {
            Some(_) if value.is_null() => {}
            Some(schema) => check(value, schema, &pointer, &path_of(key))?,
            None => {
                return Err(problem(
                    &pointer,
                    format!("unknown field {}", path_of(key)),
                    suggest(key, schema),
                ));
            }
        }
    }
    fields.retain(|_, value| !value.is_null());
    match each(&schema["required"]).filter_map(Value::as_str).find(|key| !fields.contains_key(*key)) {
        Some(key) => Err(problem(pointer, format!("{} is required", path_of(key)), "add it")),
        None => Ok(()),
    }
}

fn suggest(unknown: &str, schema: &Value) -> String {
    let known: Vec<_> =
        schema["properties"].as_object().into_iter().flat_map(Map::keys).map(String::as_str).collect();
    let distance = |key: &&str| strsim::damerau_levenshtein(&key.to_lowercase(), &unknown.to_lowercase());
    match known.iter().copied().min_by_key(distance).filter(|key| distance(key) <= 2) {
        Some(key) => format!("did you mean `{key}`?"),
        None => format!("the fields here are {}", known.join(", ")),
    }
}
