use proptest::prelude::*;

use super::*;
use crate::testing::{any_value, parse};

const DEPLOYMENT: &str = "{apiVersion: apps/v1, kind: Deployment}";
const SECRET: &str = "{apiVersion: v1, kind: Secret}";
const SERVICE: &str = "{apiVersion: v1, kind: Service}";
const WIDGET: &str = "{apiVersion: a.io/v1, kind: Widget}";
const WEBHOOKS: &str = "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration}";
const API_SERVICE: &str = "{apiVersion: apiregistration.k8s.io/v1, kind: APIService}";
const CRD: &str = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition}";

/// Objects are given without their kind. What is left empty is as in `chart`.
#[derive(Clone, Copy, Default)]
struct Case {
    kind: &'static str,
    chart: &'static str,
    /// `none` if no revision has the object.
    settled: &'static str,
    failed: Option<&'static str>,
    live: &'static str,
    /// The fields of each manager. A list in here is merged by name, and a scalar stands for a whole value.
    owners: &'static str,
    ignored: &'static [&'static str],
    is_autoscaled: bool,
    is_server_side: bool,
    follows_hooks: bool,
    /// What helm is given.
    sent: &'static str,
}

fn field_set(fields: &Value) -> Value {
    match fields {
        Value::Object(map) => map.iter().map(|(key, child)| (format!("f:{key}"), field_set(child))).collect(),
        Value::Array(items) => items
            .iter()
            .map(|item| (format!("k:{}", json!({"name": item["name"]})), field_set(item)))
            .collect(),
        _ => json!({}),
    }
}

#[track_caller]
fn check(cases: &[(&str, Case)]) {
    for (name, case) in cases {
        let object = |text: &str| {
            let mut object = parse(if text.is_empty() { case.chart } else { text });
            object.as_object_mut().unwrap().append(parse(case.kind).as_object_mut().unwrap());
            object
        };
        let wanted = object(case.chart);
        let settled = (case.settled != "none").then(|| object(case.settled));
        let failed = case.failed.map(object);
        let mut live = object(case.live);
        let entry = |(manager, fields)| json!({"manager": manager, "fieldsV1": field_set(fields)});
        live["metadata"]["managedFields"] =
            parse(case.owners).as_object().unwrap().iter().map(entry).collect();
        let preserved = Preserved::find(&Evidence {
            document: &Document::new(wanted.clone()),
            wanted: &wanted,
            settled: settled.as_ref(),
            previous: failed.iter().chain(&settled).collect(),
            live: &live,
            ignored: case.ignored.into(),
            autoscaled: case.is_autoscaled.then(|| vec![Step::key("spec"), Step::key("replicas")]),
            is_server_side: case.is_server_side,
            follows_hooks: case.follows_hooks,
        });
        let mut sent = wanted;
        preserved.carry(&mut sent, &live);
        preserved.omit(&mut sent);
        assert_eq!(sent, object(case.sent), "{name}");
    }
}

#[test]
fn autoscaled_replicas_are_left_until_the_chart_changes_them() {
    let undone = Case {
        kind: DEPLOYMENT,
        chart: "spec: {replicas: 1}",
        live: "spec: {replicas: 3}",
        owners: "kube-controller-manager: {spec: {replicas: x}}",
        is_autoscaled: true,
        ..Case::default()
    };
    let left = Case { sent: "spec: {}", ..undone };
    let by_helm = "helm: {spec: {replicas: x}}";
    check(&[
        ("scaled", left),
        ("about to be scaled", Case { live: "", owners: by_helm, ..left }),
        ("scaled by hand", Case { owners: "kubectl: {spec: {replicas: x}}", ..left }),
        ("adopted", Case { settled: "none", ..left }),
        ("null in the chart", Case { chart: "spec: {replicas: null}", ..left }),
        ("a failed change that was never applied", Case { failed: Some("spec: {replicas: 5}"), ..left }),
        ("no autoscaler", Case { is_autoscaled: false, ..undone }),
        ("changed", Case { settled: "spec: {replicas: 2}", ..undone }),
        ("newly set", Case { settled: "spec: {}", ..undone }),
        ("a change tried again", Case { settled: "spec: {replicas: 2}", failed: Some(""), ..undone }),
        (
            "a failed change that was applied",
            Case { failed: Some("spec: {replicas: 3}"), owners: by_helm, ..undone },
        ),
    ]);
}

#[test]
fn a_blank_is_left_once_a_program_has_filled_it_in() {
    let undone = Case {
        kind: SECRET,
        chart: "data: {key: '', other: a}",
        live: "data: {key: filled, other: edited}",
        owners: "rotator: {data: {key: x, other: x}}",
        ..Case::default()
    };
    let left = Case { sent: "data: {other: a}", ..undone };
    let by_helm = "helm: {data: {key: x}}";
    let widget = Case {
        kind: WIDGET,
        chart: "spec: {text: '', none: null, list: [], map: {}, flag: false, count: 0}",
        live: "spec: {text: a, none: {a: 1}, list: [a], map: {a: 1}, flag: true, count: 1}",
        owners: "operator: {spec: {text: x, none: {a: x}, list: x, map: x, flag: x, count: x}}",
        sent: "spec: {flag: false, count: 0}",
        ..undone
    };
    check(&[
        ("filled in, beside another edit", left),
        ("adopted", Case { settled: "none", ..left }),
        ("a failed change that was never applied", Case { failed: Some("data: {key: new}"), ..left }),
        ("made again by helm", Case { owners: by_helm, ..left }),
        ("still blank", Case { live: "", ..undone }),
        ("still blank before hooks", Case { live: "", follows_hooks: true, ..left }),
        ("by kubectl", Case { owners: "kubectl-edit: {data: {key: x}}", ..undone }),
        ("by kubectl's stringData", Case { owners: "kubectl: {stringData: {key: x}}", ..undone }),
        ("emptied by the chart", Case { settled: "data: {key: old}", ..undone }),
        ("filled by the chart", Case { chart: "data: {key: new}", settled: "data: {key: ''}", ..undone }),
        ("by a failed revision", Case { failed: Some("data: {key: filled}"), owners: by_helm, ..undone }),
        ("no data", Case { chart: "data: null", sent: "{}", ..undone }),
        ("keys that are merged anyway", Case { chart: "data: {}", ..undone }),
        ("every kind of blank", widget),
        (
            "the server's default",
            Case {
                kind: SERVICE,
                chart: "spec: {clusterIP: ''}",
                live: "spec: {clusterIP: a}",
                owners: "{}",
                ..undone
            },
        ),
    ]);
}

#[test]
fn items_are_found_by_key_and_a_list_that_must_change_carries_the_live_value() {
    let whole = Case {
        kind: WIDGET,
        chart: "spec: {users: [{name: a, token: ''}, {name: b, token: ''}]}",
        live: "spec: {users: [{name: a, token: ''}, {name: b, token: t}]}",
        owners: "operator: {spec: {users: x}}",
        sent: "spec: {}",
        ..Case::default()
    };
    let reordered = Case {
        chart: "spec: {users: [{name: b, token: ''}, {name: c, token: ''}]}",
        settled: whole.chart,
        sent: "spec: {users: [{name: b, token: t}, {name: c, token: ''}]}",
        ..whole
    };
    let keyed = Case { owners: "operator: {spec: {users: [{name: b, token: x}]}}", ..reordered };
    check(&[
        ("an unchanged list", whole),
        ("a changed list", reordered),
        ("a list that helm has written since", Case { owners: "helm: {spec: {users: x}}", ..whole }),
        ("a list that only the server merges", keyed),
        (
            "the same on the server",
            Case { is_server_side: true, sent: "spec: {users: [{name: b}, {name: c, token: ''}]}", ..keyed },
        ),
        (
            "another key",
            Case {
                chart: "spec: {users: [{host: b, token: ''}, {host: c, token: ''}]}",
                settled: "spec: {users: [{host: a, token: ''}, {host: b, token: ''}]}",
                live: "spec: {users: [{host: a, token: s}, {host: b, token: t}]}",
                sent: "spec: {users: [{host: b, token: t}, {host: c, token: ''}]}",
                ..whole
            },
        ),
        (
            "no key",
            Case { chart: "spec: {users: [{token: ''}]}", live: "spec: {users: [{token: t}]}", ..whole },
        ),
    ]);
}

#[test]
fn an_injected_ca_bundle_is_left() {
    let undone = Case {
        kind: API_SERVICE,
        chart: "spec: {caBundle: b3du}",
        live: "spec: {caBundle: injected}",
        owners: "cainjector: {spec: {caBundle: x}}",
        ..Case::default()
    };
    let left = Case { sent: "spec: {}", ..undone };
    let by_hand = "kubectl-patch: {spec: {caBundle: x}}";
    let certificate = "spec: {caBundle: QkVHSU4gQ0VSVElGSUNBVEU=}";
    check(&[
        ("over the chart's", left),
        (
            "over a line break, by a hook's kubectl",
            Case { chart: "spec: {caBundle: Cg==}", owners: by_hand, ..left },
        ),
        ("over a placeholder in crds/", Case { kind: CRD, settled: "none", ..left }),
        ("over the chart's, by hand", Case { owners: by_hand, ..undone }),
        ("changed", Case { settled: "spec: {caBundle: b2xk}", ..undone }),
        ("a certificate in crds/", Case { kind: CRD, chart: certificate, settled: "none", ..undone }),
        (
            "in the second of two webhooks",
            Case {
                kind: WEBHOOKS,
                chart: "webhooks: [{name: new, caBundle: ''}, {name: a, caBundle: ''}]",
                settled: "webhooks: [{name: a, caBundle: ''}]",
                live: "webhooks: [{name: a, caBundle: injected}]",
                owners: "cainjector: {webhooks: [{name: a, caBundle: x}]}",
                sent: "webhooks: [{name: new, caBundle: ''}, {name: a}]",
                ..undone
            },
        ),
    ]);
}

#[test]
fn what_is_ignored_is_left_where_the_chart_has_not_changed() {
    let data = Case {
        kind: SECRET,
        chart: "data: {a: '1', b: '1', c: '1'}",
        live: "data: {a: edited, b: edited}",
        owners: "kubectl: {data: {a: x, b: x}}",
        ..Case::default()
    };
    let pod = Case {
        kind: DEPLOYMENT,
        chart: "containers: [{name: app, image: a}]",
        live: "containers: [{name: injected, image: i}, {name: app, image: edited}]",
        owners: "kubectl: {containers: [{name: app, image: x}]}",
        sent: "containers: [{name: app}]",
        ..data
    };
    let rules = Case {
        kind: WIDGET,
        chart: "rules: [{host: a}, {host: b}]",
        live: "rules: [{host: edited}, {host: b}]",
        owners: "kubectl: {rules: x}",
        sent: "{}",
        ..data
    };
    let marks = "metadata: {name: a, annotations: {helm.sh/resource-policy: keep}}";
    check(&[
        ("nothing", data),
        ("a key", Case { ignored: &["/data/a"], sent: "data: {b: '1', c: '1'}", ..data }),
        ("as stringData", Case { ignored: &["/stringData/a"], sent: "data: {b: '1', c: '1'}", ..data }),
        (
            "about to be edited",
            Case { ignored: &["/data/a"], live: "", sent: "data: {b: '1', c: '1'}", ..data },
        ),
        (
            "gone with its map",
            Case { ignored: &["/data/a"], live: "{}", sent: "data: {b: '1', c: '1'}", ..data },
        ),
        ("a map", Case { ignored: &["/data"], sent: "data: {}", ..data }),
        ("the object", Case { ignored: &[""], sent: "data: {}", ..data }),
        (
            "changed",
            Case {
                ignored: &[""],
                settled: "data: {a: '0', b: '1'}",
                sent: "data: {a: '1', c: '1'}",
                ..data
            },
        ),
        ("adopted", Case { ignored: &[""], settled: "none", ..data }),
        (
            "helm's marks",
            Case { ignored: &[""], chart: marks, live: "metadata: {name: a, annotations: {}}", ..data },
        ),
        ("by the live index", Case { ignored: &["/containers/1/image"], ..pod }),
        ("by the chart's index", Case { ignored: &["/containers/0/image"], ..pod }),
        ("an item's key", Case { ignored: &["/containers/1/name"], sent: "", ..pod }),
        ("a list", Case { ignored: &["/rules"], ..rules }),
        ("what was taken for a key", Case { ignored: &["/rules/0/host"], ..rules }),
    ]);
}

#[test]
fn a_secrets_string_data_is_left_out_with_its_data() {
    let preserved =
        Preserved { omissible: vec![vec![Step::key("data"), Step::key("a")]], ..Preserved::default() };
    let mut secret = parse("{kind: Secret, stringData: {a: '', b: c}}");
    preserved.omit(&mut secret);
    assert_eq!(secret, parse("{kind: Secret, data: {}, stringData: {b: c}}"));
}

proptest! {
    #![proptest_config(crate::testing::seeded(512))]

    #[test]
    fn an_ignored_and_unchanged_value_is_never_sent_and_a_changed_one_always(
        own in any_value(),
        found in any_value(),
        is_ignored: bool,
    ) {
        let wanted = json!({"apiVersion": "a.io/v1", "kind": "A", "spec": {"any": own, "changed": 2}});
        let settled = json!({"apiVersion": "a.io/v1", "kind": "A", "spec": {"any": own, "changed": 1}});
        let owners = json!([{"manager": "operator", "fieldsV1": {"f:spec": {"f:any": {}, "f:changed": {}}}}]);
        let live = json!({"metadata": {"managedFields": owners}, "spec": {"any": found, "changed": 3}});
        let preserved = Preserved::find(&Evidence {
            document: &Document::new(wanted.clone()),
            wanted: &wanted,
            settled: Some(&settled),
            previous: vec![&settled],
            live: &live,
            ignored: if is_ignored { vec![""] } else { Vec::new() },
            autoscaled: None,
            is_server_side: true,
            follows_hooks: false,
        });
        let mut sent = wanted.clone();
        preserved.carry(&mut sent, &live);
        prop_assert!(!is_ignored || sent["spec"]["any"] == found);
        preserved.omit(&mut sent);
        prop_assert!(!is_ignored || own == found || sent["spec"].get("any").is_none());
        prop_assert_eq!(&sent["spec"]["changed"], 2);
    }
}
