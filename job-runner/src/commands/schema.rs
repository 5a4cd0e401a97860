//! `schema`.

use helm_job_api::{HelmChart, HelmPipeline, crd, names::API_VERSION};
use job_runner_core::Result;
use job_runner_engine::os::terminal;
use serde_json::{Value, json};

use crate::cli::SchemaKind;

const VARIABLE: &str = r"\$\{[A-Za-z_][^}]*\}";

/// From a CRD's schema to one that also finds a misspelt field, and takes null for unset and variables, as job-runner does.
fn make_strict(schema: &mut Value) {
    let Some(node) = schema.as_object_mut() else { return };
    if node.contains_key("x-kubernetes-int-or-string") {
        node.insert("type".into(), json!(["integer", "string"]));
    }
    if node.contains_key("properties") {
        node.entry("additionalProperties").or_insert(false.into());
    }
    node.retain(|key, _| !key.starts_with("x-kubernetes-") && key != "format");
    let required = node.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    for (name, field) in node.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        make_strict(field);
        if !required.contains(&name.as_str().into()) {
            allow_null(field);
        }
        allow_variable(field);
    }
    ["items", "additionalProperties"]
        .iter()
        .for_each(|key| node.get_mut(*key).into_iter().for_each(make_strict));
}

fn allow_null(field: &mut Value) {
    match field.get_mut("type") {
        Some(Value::Array(types)) => types.push("null".into()),
        Some(one) => *one = json!([one, "null"]),
        None => {}
    }
    field
        .get_mut("enum")
        .and_then(Value::as_array_mut)
        .into_iter()
        .for_each(|choices| choices.push(Value::Null));
}

/// For a number, a boolean, a choice or a text with a pattern. Its description stays where editors look for it.
fn allow_variable(field: &mut Value) {
    let Some(node) = field.as_object_mut() else { return };
    let main_type = node.get("type").map(|types| types.get(0).unwrap_or(types)).and_then(Value::as_str);
    if !matches!(main_type, Some("integer" | "boolean"))
        && !node.contains_key("enum")
        && !node.contains_key("pattern")
    {
        return;
    }
    let description = node.remove("description");
    *field = json!({"anyOf": [field.take(), {"type": "string", "pattern": VARIABLE}]});
    if let Some(description) = description {
        field["description"] = description;
    }
}

fn of_kind(kind: SchemaKind) -> Value {
    let (name, mut schema, specs) = match kind {
        SchemaKind::Chart => ("HelmChart", crd::schema::<HelmChart>(), &["/properties/spec"][..]),
        SchemaKind::Pipeline => (
            "HelmPipeline",
            crd::schema::<HelmPipeline>(),
            &["/properties/spec/properties/pipeline/items", "/properties/spec/properties/defaults"][..],
        ),
    };
    make_strict(&mut schema);
    // The CRD says these in CEL.
    let one_of = |names: &[&str]| Value::from_iter(names.iter().map(|name| json!({"required": [name]})));
    for spec in specs {
        for (place, names) in [
            ("chart", &["url", "configMapRef"][..]),
            ("valuesFrom/items", &["secretRef", "configMapRef", "path"]),
            ("postRenderers/items", &["patches", "exec", "imageLock"]),
        ] {
            // A step's chart may be only what differs from the defaults.
            if place != "chart" || name == "HelmChart" {
                schema.pointer_mut(&format!("{spec}/properties/{place}")).expect("the spec has it")["oneOf"] =
                    one_of(names);
            }
        }
    }
    let fields = &mut schema["properties"];
    (fields["apiVersion"], fields["kind"]) = (json!({"const": API_VERSION}), json!({"const": name}));
    fields["metadata"] =
        json!({"type": "object", "required": ["name"], "properties": {"name": {"type": "string"}}});
    fields["status"] = json!({"type": ["object", "null"]});
    (schema["title"], schema["required"]) = (name.into(), json!(["apiVersion", "kind", "metadata", "spec"]));
    schema
}

pub fn run(kind: Option<SchemaKind>) -> Result<()> {
    let mut schema = kind.map(of_kind).unwrap_or_else(|| {
        json!({
            "title": "HelmChart or HelmPipeline",
            "if": {"properties": {"kind": {"const": "HelmPipeline"}}, "required": ["kind"]},
            "then": of_kind(SchemaKind::Pipeline),
            "else": of_kind(SchemaKind::Chart),
        })
    });
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    terminal::data(&format!("{schema:#}\n"))
}
