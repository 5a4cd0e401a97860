//! `spec.defaults`. They are merged into the steps as text, as a typed spec cannot tell `false` or `[]` from unset.

use schemars::{Schema, SchemaGenerator};
use serde_json::{Value, json};

use crate::{
    HelmChartSpec, answer,
    chart::DeletionPolicy,
    json::{Json, Node},
    resource::fields,
};

fields! {
    /// What is left of them once the steps have theirs. These two also hold for a step that is removed.
    pub struct Defaults {
        pub suspend: Option<bool>,
        pub deletion_policy: Option<DeletionPolicy>,
    }
}

/// Lets a spec leave out what another may supply.
pub(super) fn make_partial(spec: &mut Schema) {
    spec.remove("required");
    if let Some(chart) = spec.pointer_mut("/properties/chart").and_then(|chart| chart.as_object_mut()) {
        chart.remove("x-kubernetes-validations");
    }
}

pub(super) fn schema(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = generator.subschema_for::<HelmChartSpec>();
    make_partial(&mut schema);
    schema
}

fn has(object: &Json, path: [&str; 2]) -> bool {
    object.node().get(path[0]).and_then(|inner| inner.get(path[1])).is_some()
}

fn without(object: Node, keys: &[&str]) -> Json {
    Json::of_part(Node::of_valid(&answer::with_fields(object, |key| !keys.contains(&key))))
}

/// The defaults, but for one field of a map in them.
fn without_inner(defaults: &Json, [outer, inner]: [&str; 2]) -> Json {
    let Some(map) = defaults.node().get(outer) else { return defaults.clone() };
    let mut rest = without(defaults.node(), &[outer]);
    rest.merge(&(&json!({outer: without(map, &[inner])})).into());
    rest
}

/// The API server drops a field that is null, but for one in the values, which has helm drop the chart's own.
fn without_nulls(spec: &Json) -> Json {
    fn drop_nulls(value: &mut Value) {
        let Value::Object(fields) = value else { return };
        fields.retain(|_, field| !field.is_null());
        fields.values_mut().for_each(drop_nulls);
    }
    let is_values =
        |key: &str| key == "helmValues" && spec.node().get(key).is_some_and(|it| it.as_str() != "null");
    let Ok(mut rest) = serde_json::from_str(&answer::with_fields(spec.node(), |key| !is_values(key))) else {
        return spec.clone();
    };
    drop_nulls(&mut rest);
    let mut whole = Json::from(&rest);
    whole.merge(&Json::of_part(Node::of_valid(&answer::with_fields(spec.node(), is_values))));
    whole
}

/// The step over the defaults. Where it says in another way which chart or which place is meant, it wins too.
pub(super) fn merged(defaults: &Json, step: &Json) -> Json {
    let step = &without_nulls(step);
    let mut unused = vec!["suspend", "deletionPolicy"];
    unused.extend(has(step, ["chart", "configMapRef"]).then_some("chart"));
    unused.extend(step.node().get("forEach").map(|_| "kubeConfig"));
    let mut defaults = without(defaults.node(), &unused);
    if has(step, ["chart", "url"]) {
        defaults = without_inner(&defaults, ["chart", "configMapRef"]);
    }
    if has(step, ["forEach", "namespaces"]) {
        defaults = without_inner(&defaults, ["release", "namespace"]);
    }
    let mut whole = Json::from(&json!({"chart": {}}));
    whole.merge(&without_nulls(&defaults));
    whole.merge(step);
    whole
}
