//! Documents of every shape become the objects and hooks that they do under plain helm.

use helm_job_tests::*;
use serde_json::{Value, json};

use super::{fixtures::*, stage::*};

on_both_helms!(every_document_shape_does_what_it_does_under_plain_helm);

fn list(annotations: &str, items: &[&str]) -> String {
    format!(
        "apiVersion: v1\nkind: List\nmetadata: {{annotations: {{ {annotations} }} }}\nitems: [{}]\n",
        items.join(", ")
    )
}

fn item(name: &str, annotations: &str) -> String {
    format!(
        "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}, annotations: {{ {annotations} }} }} }}"
    )
}

fn chart() -> Chart {
    let at_delete = "helm.sh/hook: pre-delete";
    let templates = [
        list("", &[&item("in-list-1", ""), &item("in-list-2", "")]),
        list(at_delete, &[&item("in-delete-hook", "")]),
        list("helm.sh/hook: post-upgrade", &[&item("in-upgrade-hook", "")]),
        list("helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded", &[&item("passing", "")]),
        list("helm.sh/resource-policy: keep", &[&item("in-kept-list", "")]),
        list("", &[&item("hook-in-list", at_delete)]),
        list("", &[]),
        list("helm.sh/hook: post-upgrade", &[&item("anchor", "a: &shared b"), &item("alias", "a: *shared")]),
        format!("apiVersion: v1\nkind: ConfigMapList\nitems: [{}]", item("in-typed-list", "")),
        format!("{}---\n{}", list(at_delete, &[&item("second-delete-hook", "")]), config_map("beside", "{}")),
        as_hook(&config_map("unknown-event", "{}"), "crd-install"),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "json"}}).to_string(),
        format!("# a comment alone\n---\n---\n{}...\n", config_map("after-empty", "{}")),
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  <<: {annotations: {helm.sh/hook: pre-delete}}\n  name: merged-hook\n".into(),
    ];
    let add = |chart: Chart, (index, template)| chart.template(&format!("t{index}"), template);
    templates.into_iter().enumerate().fold(Chart::empty("demo"), add)
}

/// The name of each ConfigMap, and whether it is marked as the release's.
fn config_maps(stage: &Stage) -> Vec<(Value, bool)> {
    let describe = |mut map: Value| {
        (map["metadata"]["name"].take(), map["metadata"]["annotations"]["meta.helm.sh/release-name"] == APP)
    };
    stage
        .ns
        .list("configmaps")
        .into_iter()
        .map(describe)
        .filter(|(name, _)| name != "kube-root-ca.crt")
        .collect()
}

fn every_document_shape_does_what_it_does_under_plain_helm(helm: Helm) {
    let (ours, plain, chart) = (Stage::alone(helm), Stage::alone(helm), chart());
    for (version, reason) in [("1.0.0", "Installed"), ("2.0.0", "Upgraded")] {
        let chart = chart.clone().version(version);
        plain.plain_helm(helm, &chart, &[]).ok();
        ours.apply(&chart, json!({}), 0, reason);
        assert_eq!(config_maps(&ours), config_maps(&plain), "{reason}");
        assert!(ours.ns.get("configmaps", "in-delete-hook").is_none());
    }
    plain.ns.helm(helm, &["uninstall", APP]).ok();
    ours.uninstall();
    assert_eq!(config_maps(&ours), config_maps(&plain));
    assert!(ours.ns.get("configmaps", "in-delete-hook").is_some());
}
