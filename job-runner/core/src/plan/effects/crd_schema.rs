//! Whether a schema that the cluster serves has all that a chart's CRD asks for.

use serde_json::Value;

use crate::formats::manifest::{each, text_at};

/// Those that decide what is stored or accepted, and that the API server publishes as they were given.
const KEYWORDS: [&str; 14] = [
    "type",
    "default",
    "nullable",
    "pattern",
    "minimum",
    "maximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "minProperties",
    "maxProperties",
    "x-kubernetes-preserve-unknown-fields",
    "x-kubernetes-list-type",
];

fn is_same(wanted: &Value, served: &Value) -> bool {
    wanted == served || wanted.is_number() && wanted.as_f64() == served.as_f64()
}

fn lacking_keyword(wanted: &Value, served: &Value) -> Option<&'static str> {
    let is_given = |keyword: &&str| !wanted[keyword].is_null() && wanted[keyword] != "";
    let differs = |keyword: &&str| {
        let is_left_out = wanted[keyword] == false && served[keyword].is_null() && *keyword != "default";
        !is_same(&wanted[keyword], &served[keyword]) && !is_left_out
    };
    let lacks_item = |keyword: &&str| {
        let item = |item: &Value| item.get("rule").unwrap_or(item).clone();
        each(&wanted[keyword])
            .any(|own| !each(&served[keyword]).any(|other| is_same(&item(own), &item(other))))
    };
    let lists = ["enum", "required", "x-kubernetes-validations"];
    KEYWORDS.into_iter().filter(is_given).find(differs).or(lists.into_iter().find(lacks_item))
}

fn first_gap(wanted: &Value, served: &Value, path: &str) -> Option<String> {
    if !served.is_object() {
        return Some(format!("field `{path}`"));
    }
    if let Some(keyword) = lacking_keyword(wanted, served) {
        return Some(format!("the `{keyword}` of `{path}`"));
    }
    // The API server puts its own schemas in their place.
    let is_resource = path.is_empty() || wanted["x-kubernetes-embedded-resource"] == true;
    let fields = wanted["properties"].as_object().into_iter().flatten();
    let mut fields = fields
        .filter(|(name, _)| !is_resource || !["apiVersion", "kind", "metadata"].contains(&name.as_str()));
    let in_members = |key: &&str| {
        wanted[key].is_object().then(|| first_gap(&wanted[key], &served[key], &format!("{path}[*]")))?
    };
    fields
        .find_map(|(name, field)| first_gap(field, &served["properties"][name], &format!("{path}.{name}")))
        .or_else(|| ["items", "additionalProperties"].iter().find_map(in_members))
}

/// The first thing of one version of a CRD that the OpenAPI v3 document of that version lacks. The cluster may have
/// more, as from a newer chart.
pub fn gap(crd: &Value, version: &Value, published: &Value) -> Option<String> {
    let (kind, name) = (text_at(crd, "/spec/names/kind"), text_at(version, "/name"));
    let is_its = |schema: &&Value| {
        each(&schema["x-kubernetes-group-version-kind"])
            .any(|it| it["kind"] == kind && it["group"] == crd["spec"]["group"])
    };
    let mut schemas = published["components"]["schemas"].as_object().into_iter().flat_map(|all| all.values());
    match schemas.find(is_its) {
        Some(served) => {
            first_gap(&version["schema"]["openAPIV3Schema"], served, "").map(|gap| format!("{gap} in {name}"))
        }
        None => Some(format!("version {name}")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_served_schema_may_have_more_and_not_less() {
        let with = |field: Value| json!({"type": "object", "properties": {"a": field}});
        let served =
            with(json!({"type": "array", "maxItems": 3.0, "items": {"type": "string", "enum": ["x", "y"]}}));
        for (wanted, expected) in [
            (json!({"type": "object", "properties": {"metadata": {"type": "object"}}}), None),
            (with(json!({"type": "array", "maxItems": 3, "nullable": false, "description": "new"})), None),
            (with(json!({"items": {"enum": ["x"]}})), None),
            (with(json!({"items": {"enum": ["z"]}})), Some("the `enum` of `.a[*]`")),
            (with(json!({"maxItems": 4})), Some("the `maxItems` of `.a`")),
            (with(json!({"default": false})), Some("the `default` of `.a`")),
            (
                with(json!({"x-kubernetes-validations": [{"rule": "true"}]})),
                Some("the `x-kubernetes-validations` of `.a`"),
            ),
            (json!({"properties": {"added": {"type": "string"}}}), Some("field `.added`")),
        ] {
            assert_eq!(first_gap(&wanted, &served, "").as_deref(), expected, "{wanted}");
        }
    }
}
