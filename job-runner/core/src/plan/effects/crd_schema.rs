//! Whether a schema that the cluster serves has all that a chart's CRD asks for.

use serde_json::{Value, json};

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

/// A difference in one of these does not tell which schema is the newer.
const OTHER_RULES: [&str; 9] = [
    "format",
    "oneOf",
    "anyOf",
    "allOf",
    "not",
    "multipleOf",
    "enum",
    "required",
    "x-kubernetes-validations",
];
/// The API server puts its own schemas in their place.
const OF_RESOURCES: [&str; 3] = ["apiVersion", "kind", "metadata"];
const MEMBERS: [&str; 2] = ["items", "additionalProperties"];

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
    let is_resource = path.is_empty() || wanted["x-kubernetes-embedded-resource"] == true;
    let fields = wanted["properties"].as_object().into_iter().flatten();
    let mut fields = fields.filter(|(name, _)| !is_resource || !OF_RESOURCES.contains(&name.as_str()));
    let in_members = |key: &&str| {
        wanted[key].is_object().then(|| first_gap(&wanted[key], &served[key], &format!("{path}[*]")))?
    };
    fields
        .find_map(|(name, field)| first_gap(field, &served["properties"][name], &format!("{path}.{name}")))
        .or_else(|| MEMBERS.iter().find_map(in_members))
}

fn served_schema<'a>(crd: &Value, published: &'a Value) -> Option<&'a Value> {
    let is_its = |schema: &&Value| {
        each(&schema["x-kubernetes-group-version-kind"])
            .any(|it| it["kind"] == crd["spec"]["names"]["kind"] && it["group"] == crd["spec"]["group"])
    };
    published["components"]["schemas"].as_object()?.values().find(is_its)
}

/// The first thing of one version of a CRD that the OpenAPI v3 document of that version lacks. The cluster may have
/// more, as from a newer chart.
pub fn gap(crd: &Value, version: &Value, published: &Value) -> Option<String> {
    let name = text_at(version, "/name");
    let Some(served) = served_schema(crd, published) else { return Some(format!("version {name}")) };
    let is_lacking = |subresource: &&String| {
        let end = format!("/{}/{{name}}/{subresource}", text_at(crd, "/spec/names/plural"));
        !published["paths"].as_object().is_some_and(|paths| paths.keys().any(|path| path.ends_with(&end)))
    };
    let subresource = || version["subresources"].as_object()?.keys().find(is_lacking);
    let gap = first_gap(&version["schema"]["openAPIV3Schema"], served, "");
    gap.or_else(|| Some(format!("the subresource `{}`", subresource()?)))
        .map(|gap| format!("{gap} in {name}"))
}

fn differs_in_rules(wanted: &Value, served: &Value, is_root: bool) -> bool {
    // The API server spells such a type out with `anyOf` or `allOf`.
    let is_spelled_out =
        |keyword: &str| wanted["x-kubernetes-int-or-string"] == true && keyword.ends_with("Of");
    let is_unset = |value: &Value| value.is_null() || *value == false || *value == "" || *value == json!([]);
    let differs = |keyword: &&str| {
        let (own, other) = (&wanted[keyword], &served[keyword]);
        !(is_same(own, other) || is_unset(own) && is_unset(other) || is_spelled_out(keyword))
    };
    let is_resource = is_root || wanted["x-kubernetes-embedded-resource"] == true;
    let mut fields = wanted["properties"].as_object().into_iter().flatten();
    let in_field = |(name, field): (&String, &Value)| {
        (!is_resource || !OF_RESOURCES.contains(&name.as_str()))
            && differs_in_rules(field, &served["properties"][name], false)
    };
    let in_members =
        |key: &&str| wanted[key].is_object() && differs_in_rules(&wanted[key], &served[key], false);
    let is_added_to = |keyword: &&&str| is_resource && **keyword == "required";
    KEYWORDS.iter().chain(&OTHER_RULES).filter(|keyword| !is_added_to(keyword)).any(differs)
        || fields.any(in_field)
        || MEMBERS.iter().any(in_members)
}

/// Whether a schema with no [`gap`] judges one of the chart's fields by other rules. It may be newer or older.
pub fn has_other_rules(crd: &Value, version: &Value, published: &Value) -> bool {
    served_schema(crd, published)
        .is_some_and(|served| differs_in_rules(&version["schema"]["openAPIV3Schema"], served, true))
}

#[cfg(test)]
mod tests {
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

    #[test]
    fn a_subresource_is_a_gap_and_a_stricter_rule_a_doubt() {
        let crd = json!({"spec": {"group": "g", "names": {"kind": "W", "plural": "ws"}}});
        let published = |field: Value| {
            let schema = json!({"x-kubernetes-group-version-kind": [{"group": "g", "kind": "W"}], "properties": {"a": field}});
            json!({"components": {"schemas": {"w": schema}}, "paths": {"/apis/g/v1/ws/{name}/status": {}}})
        };
        let version = |subresource: &str| {
            let schema = json!({"openAPIV3Schema": {"properties": {"a": {"type": "string"}}}});
            json!({"name": "v1", "schema": schema, "subresources": {subresource: {}}})
        };
        let [same, stricter] =
            [json!({"type": "string"}), json!({"type": "string", "maxLength": 3})].map(published);
        assert_eq!(gap(&crd, &version("status"), &stricter), None);
        assert_eq!(gap(&crd, &version("scale"), &same).unwrap(), "the subresource `scale` in v1");
        assert_eq!([&same, &stricter].map(|it| has_other_rules(&crd, &version("status"), it)), [false, true]);
    }
}
