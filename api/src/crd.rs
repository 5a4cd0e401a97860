//! The CustomResourceDefinitions, generated from the Rust types.

use kube_core::Resource;
use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::{Value, json};

use crate::{HelmChart, HelmPipeline, names::GROUP};

/// The structural OpenAPI schema of a resource, without `apiVersion`, `kind` and `metadata`.
pub fn schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::openapi3().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
        settings.transforms.clear();
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>().to_value();
    make_structural(&mut schema);
    schema
}

/// Turns "this or null" into "this": the API server drops nulls from fields that are not nullable.
fn make_structural(schema: &mut Value) {
    let Some(node) = schema.as_object_mut() else { return };
    if node.contains_key("x-kubernetes-int-or-string") {
        node.retain(|key, _| !["anyOf", "oneOf", "type", "format"].contains(&key.as_str()));
    }
    if let Some(Value::Array(options)) = node.remove("anyOf")
        && let Some(Value::Object(first)) = options.into_iter().next()
    {
        for (key, value) in first {
            node.entry(key).or_insert(value);
        }
        return make_structural(schema);
    }
    if let Some(Value::Array(types)) = node.get("type") {
        node.insert("type".into(), types[0].clone());
    }
    if let Some(Value::Array(choices)) = node.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    if node.get("format").and_then(Value::as_str) == Some("uint32") {
        node.extend([("format".into(), json!("int32")), ("maximum".into(), json!(i32::MAX))]);
    }
    if node.get("format").and_then(Value::as_str) == Some("uint64") {
        node.insert("format".into(), json!("int64"));
    }
    node.retain(|key, _| key != "title" && key != "default");
    for (key, child) in node {
        match (key.as_str(), child) {
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(make_structural),
            ("items" | "additionalProperties", child) => make_structural(child),
            _ => {}
        }
    }
}

fn column(name: &str, kind: &str, path: &str) -> Value {
    json!({"name": name, "type": kind, "jsonPath": path})
}

fn condition_column(kind: &str) -> Value {
    column(kind, "string", &format!(r#".status.conditions[?(@.type=="{kind}")].status"#))
}

fn definition<T>(short_name: &str, own_columns: Vec<Value>, rules: Option<Value>) -> Value
where
    T: JsonSchema + Resource<DynamicType = ()>,
{
    let mut schema = schema::<T>();
    // kstatus then reads a new object as in progress before the operator has seen it.
    schema["properties"]["status"]["default"] = json!({"observedGeneration": -1});
    if let Some(rules) = rules {
        schema["x-kubernetes-validations"] = rules;
    }
    let mut columns = vec![condition_column("Ready")];
    columns.extend(own_columns);
    columns.extend(["Healthy", "Drifted"].map(condition_column));
    columns.push(column("Suspended", "boolean", ".spec.suspend"));
    columns.push(column("Message", "string", ".status.summary"));
    columns.push(column("Age", "date", ".metadata.creationTimestamp"));
    let (kind, plural) = (T::kind(&()), T::plural(&()));
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{GROUP}")},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural, "singular": kind.to_lowercase(), "shortNames": [short_name]},
            "versions": [{
                "name": "v1", "served": true, "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": columns,
                "schema": {"openAPIV3Schema": schema},
            }],
        },
    })
}

fn release_rules() -> Value {
    let is_set = |object, field| {
        format!("has({object}.spec) && has({object}.spec.release) && has({object}.spec.release.{field})")
    };
    let fixed = |field, name: &str| {
        let value = |object| format!("({} ? {object}.spec.release.{field} : '')", is_set(object, field));
        json!({
            "rule": format!("{} == {}", value("self"), value("oldSelf")),
            "message": format!("spec.release.{name} cannot be added, changed or removed; create another HelmChart"),
        })
    };
    json!([
        fixed("name", "name"),
        fixed("__namespace__", "namespace"),
        {
            "rule": "(has(self.spec) && has(self.spec.kubeConfig)) == (has(oldSelf.spec) && has(oldSelf.spec.kubeConfig))",
            "message": "spec.kubeConfig cannot be added or removed; create another HelmChart",
        },
        // Only on create, so that an object stored under a looser schema can still be deleted.
        {
            "rule": format!("oldSelf.hasValue() || size(self.metadata.name) <= 53 || ({})", is_set("self", "name")),
            "optionalOldSelf": true,
            "message": "metadata.name is the release name and Helm allows 53 characters; set a shorter spec.release.name",
        },
    ])
}

/// The definitions of HelmChart and HelmPipeline.
pub fn definitions() -> [Value; 2] {
    let chart_columns = vec![
        column("Chart", "string", ".status.chart.name"),
        column("Version", "string", ".status.shown.version"),
        column("Revision", "integer", ".status.shown.revision"),
    ];
    [
        definition::<HelmChart>("hchart", chart_columns, Some(release_rules())),
        definition::<HelmPipeline>("hpipe", vec![column("Phase", "string", ".status.phase")], None),
    ]
}
