//! The pages of the two resources, from their OpenAPI schemas.

use serde_json::Value;

use crate::markdown::{code_list, sentence};

/// The types of Kubernetes and kustomize, which their references describe.
const FOREIGN: [&str; 9] = [
    "clusters",
    "namespaces",
    "affinity",
    "tolerations",
    "env",
    "imagePullSecrets",
    "rules",
    "conditions",
    "target",
];

/// The fields of an object, or of each item of a list.
fn fields(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let object = schema.get("items").unwrap_or(schema);
    object["properties"].as_object().into_iter().flatten()
}

fn is_required(parent: &Value, name: &str) -> bool {
    let object = parent.get("items").unwrap_or(parent);
    object["required"].as_array().is_some_and(|names| names.iter().any(|it| it == name))
}

/// Whether it only points at an object, or at a key of one.
fn is_reference(schema: &Value) -> bool {
    schema["type"] == "object"
        && schema["properties"].get("name").is_some()
        && fields(schema).all(|(name, _)| ["name", "key", "namespace"].contains(&name.as_str()))
        && fields(schema).all(|(name, field)| name != "name" || field.get("description").is_none())
}

fn type_of(schema: &Value) -> String {
    if let Some(choices) = schema["enum"].as_array() {
        return code_list(choices.iter().filter_map(Value::as_str));
    }
    match schema["type"].as_str() {
        Some("array") => "list".into(),
        Some("object") if is_reference(schema) => {
            format!("`{{{}}}`", fields(schema).map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", "))
        }
        Some("object") if schema.get("properties").is_none() => "map".into(),
        Some(other) => other.into(),
        None => "string or number".into(),
    }
}

/// The list item of one field, with its own fields below it down to `levels`.
fn item(parent: &Value, (name, schema): (&String, &Value), indent: usize, levels: usize) -> String {
    let required = if is_required(parent, name) { ", required" } else { "" };
    let description = sentence(schema["description"].as_str());
    let line = format!("{:indent$}- **{name}** ({}{required}): {description}\n", "", type_of(schema));
    if levels == 1 || FOREIGN.contains(&name.as_str()) || is_reference(schema) {
        return line;
    }
    fields(schema).fold(line, |text, field| text + &item(schema, field, indent + 2, levels - 1))
}

fn list(parent: &Value, levels: usize, is_listed: impl Fn(&str) -> bool) -> String {
    fields(parent).filter(|(name, _)| is_listed(name)).map(|field| item(parent, field, 0, levels)).collect()
}

pub fn chart_page(chart: &Value) -> String {
    let part = |name: &str| &chart["properties"][name];
    format!(
        "# HelmChart fields\n\n\
         `plugin-helm-chart.kloudlite.github.com/v1`, namespaced, short name `hchart`. `kubectl explain hchart` has the same text.\n\
         [Charts, values and scripts](inputs.md) says how the fields work together.\n\n\
         ## spec\n\n{}\n## export\n\nThis stands beside `spec`. See [Exports](../guides/ordering.md#exports).\n\n{}\n\
         ## status\n\n[Runs](../concepts/runs.md#conditions) explains the conditions.\n\n{}",
        list(part("spec"), usize::MAX, |_| true),
        list(part("export"), 1, |_| true),
        list(part("status"), 1, |_| true),
    )
}

pub fn pipeline_page(pipeline: &Value, chart: &Value) -> String {
    let (spec, status) = (&pipeline["properties"]["spec"], &pipeline["properties"]["status"]);
    let is_own = |name: &str| chart["properties"]["spec"]["properties"].get(name).is_none();
    format!(
        "# HelmPipeline fields\n\n\
         `plugin-helm-chart.kloudlite.github.com/v1`, namespaced, short name `hpipe`. See [Order releases](../guides/ordering.md) and [Roll-outs](../concepts/rollouts.md).\n\n\
         ## spec\n\n{}\n## A step\n\nA step has every field of a [HelmChart's spec](helmchart.md#spec), and these:\n\n{}\n## status\n\n{}",
        list(spec, 1, |_| true),
        list(&spec["properties"]["pipeline"], 2, is_own),
        list(status, 3, |_| true),
    )
}
