//! What the API server would reject is found before the first write.

use helm_job_tests::*;
use serde_json::{Value, json};

use super::{fixtures::*, stage::*};

every_way!(an_immutable_field_is_refused_until_the_object_may_be_recreated);
alone!(
    a_rejected_object_is_shown_in_a_line_and_changes_nothing,
    a_recreated_set_keeps_its_pods_and_claims,
    less_plain_rejections_are_found_too,
    what_the_run_itself_provides_is_no_rejection,
    a_webhook_that_is_down_is_no_rejection,
);

fn changed_settings() -> Value {
    json!({"wait": false, "helmValues": {"greeting": "changed"}})
}

fn an_immutable_field_is_refused_until_the_object_may_be_recreated(stage: &Stage) {
    let chart = |command| Chart::settings("demo").template("job", job("once", &busybox(), command));
    stage.apply(&chart("true"), json!({"wait": false}), 0, "Installed");
    let uid = stage.uid("jobs", "once");
    let retried = merged(changed_settings(), json!({"retries": 3}));
    let message = stage.refuses(&chart("echo"), retried, 3, "ImmutableField");
    assert_contains!(message, "Job `once`: spec.template: field is immutable");
    assert!(message.len() < 400 && stage.uid("jobs", "once") == uid, "{message}");
    if stage.in_job {
        assert_eq!(stage.ns.runs(APP), 2);
    }

    stage.apply(
        &chart("echo"),
        merged(changed_settings(), json!({"recreate": [{"kind": "Job"}]})),
        0,
        "Upgraded",
    );
    assert_ne!(stage.uid("jobs", "once"), uid);
}

fn a_rejected_object_is_shown_in_a_line_and_changes_nothing(stage: &Stage) {
    let kind = Widgets::new(&stage.ns, "a");
    stage.apply(&Chart::settings("demo"), json!({}), 0, "Installed");
    let chart = Chart::settings("demo")
        .file("crds/w.yaml", kind.crd_yaml(&["a"]))
        .template("hook", as_hook(&config_map("ran", "{}"), "pre-upgrade"))
        .template(
            "bad",
            "{apiVersion: v1, kind: Service, metadata: {name: bad}, spec: {ports: [{port: 70000}]}}",
        );
    let planned = stage.command("plan", &chart, changed_settings()).run().reports(1, "ApplyFailed");
    let message = stage.refuses(&chart, changed_settings(), 1, "ApplyFailed");
    assert_contains!(message, "\n  Service `bad`: spec.ports[0].port: Invalid value: 70000");
    assert_eq!(planned["message"], message);
    assert!(kind.live().is_none() && stage.ns.get("configmaps", "ran").is_none());
}

fn a_recreated_set_keeps_its_pods_and_claims(stage: &Stage) {
    let set = stateful_set("db", 1, "whenDeleted: Delete");
    let chart = |set: &str| Chart::settings("demo").template("db", set);
    let no_wait = json!({"wait": false});
    stage.apply(&chart(&set), no_wait.clone(), 0, "Installed");
    let uids = || {
        [("pods", "db-0"), ("persistentvolumeclaims", "data-db-0")]
            .map(|(resource, name)| stage.await_uid(resource, name))
    };
    let (before, old_set) = (uids(), stage.uid("statefulsets", "db"));

    let changed = chart(&set.replace("storage\":\"1Gi", "storage\":\"2Gi"));
    assert_contains!(stage.refuses(&changed, no_wait, 3, "ImmutableField"), "StatefulSet `db`");
    let recreate = json!({"wait": false, "recreate": [{"kind": "StatefulSet", "name": "db"}]});
    let plan = stage.command("plan", &changed, recreate.clone()).run().reports(0, "Planned");
    assert_eq!(changes(&plan), ["replace StatefulSet"]);
    stage.apply(&changed, recreate, 0, "Upgraded");
    let new_set = stage.uid("statefulsets", "db");
    wait_until("the new StatefulSet to adopt the pod", || {
        stage.ns.object("pods", "db-0")["metadata"]["ownerReferences"][0]["uid"] == new_set
    });
    assert!(new_set != old_set && uids() == before);
}

fn what_the_run_itself_provides_is_no_rejection(stage: &Stage) {
    let (kind, other) = (Widgets::new(&stage.ns, "a"), Namespace::absent());
    let first =
        Chart::settings("demo").template("crd", kind.crd_yaml(&["a"])).template("w", kind.widget("w", "{}"));
    stage.apply(&first, json!({}), 0, "Installed");
    let mut needs_account = yaml(&pod("user", &busybox(), "true"));
    needs_account["spec"]["serviceAccountName"] = "new".into();
    let second = first
        .template("crd", kind.crd_yaml(&["a", "b"]))
        .template("w", kind.widget("w", "{b: new}"))
        .template("namespace", namespace_template(&other.name))
        .template("inside", config_map(&format!("inside\n  namespace: {}", other.name), "{}"))
        .template("account", "{apiVersion: v1, kind: ServiceAccount, metadata: {name: new}}")
        .template("pod", serde_saphyr::to_string(&needs_account).unwrap());
    stage.command("plan", &second, changed_settings()).run().reports(0, "Planned");
    stage.apply(&second, changed_settings(), 0, "Upgraded");
    assert_eq!(stage.ns.object(&kind.resource(), "w")["spec"]["b"], "new");
    assert!(other.get("configmaps", "inside").is_some() && stage.ns.get("pods", "user").is_some());
}

fn a_webhook_that_is_down_is_no_rejection(stage: &Stage) {
    let (ns, chart) = (&stage.ns, Chart::settings("demo"));
    stage.apply(&chart, json!({}), 0, "Installed");
    let uid = get_cluster_wide("namespaces", &ns.name).unwrap()["metadata"]["uid"].take();
    let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": ns.name, "uid": uid});
    ns.apply(json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": ns.name, "ownerReferences": [owner]},
        "webhooks": [{
            "name": "down.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"service": {"namespace": ns.name, "name": "absent"}},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["configmaps"]}],
        }],
    }));
    let label = || ns.kubectl(&["label", "configmap", APP, "a=b", "--dry-run=server"]).run();
    wait_until("the webhook to be called", || label().code != 0);
    let plan = stage.command("plan", &chart, changed_settings()).run().reports(0, "Planned");
    assert_contains!(plan["warnings"], "ConfigMap `app`", "failed calling webhook");
}

fn less_plain_rejections_are_found_too(stage: &Stage) {
    let kind = Widgets::new(&stage.ns, "a");
    let chart = |keys: Value, fields: &[&str], widget: &str| {
        let mut crd = kind.crd(fields);
        let field =
            crd.pointer_mut("/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/a").unwrap();
        field["x-kubernetes-validations"] = json!([{"rule": "self == oldSelf"}]);
        Chart::settings("demo")
            .file("crds/w.yaml", crd.to_string())
            .template("w", kind.widget("w", widget))
            .template("sealed", merged(secret("sealed", keys), json!({"immutable": true})).to_string())
    };
    let both = || json!({"one": "first", "two": "second"});
    stage.apply(&chart(both(), &["a"], "{a: old}"), json!({}), 0, "Installed");
    let not_base64 = "{apiVersion: v1, kind: Secret, metadata: {name: bad}, data: {key: '?'}}";
    for (next, code, reason, object) in [
        (chart(json!({"one": "first"}), &["a"], "{a: old}"), 3, "ImmutableField", "Secret `sealed`"),
        (chart(both(), &["a", "b"], "{a: new}"), 3, "ImmutableField", "Widget `w`"),
        (chart(both(), &["a"], "{a: old}").template("bad", not_base64), 1, "ApplyFailed", "Secret `bad`"),
    ] {
        assert_contains!(stage.refuses(&next, changed_settings(), code, reason), object);
    }
}

#[test]
fn a_service_cannot_be_renamed_around_its_node_port_but_can_hand_it_to_a_later_one() {
    let stage = Stage::alone(Helm::V4);
    let service = |name: &str, port: &serde_json::Value| {
        format!(
            "{{apiVersion: v1, kind: Service, metadata: {{name: {name}}}, spec: {{type: NodePort, ports: [{{port: 80, nodePort: {port}}}]}} }}"
        )
    };
    let chart = Chart::settings("demo");
    stage.apply(&chart.clone().template("a", service("old", &json!(0))), json!({}), 0, "Installed");
    let port = stage.ns.object("services", "old")["spec"]["ports"][0]["nodePort"].take();
    let renamed = chart.version("2.0.0").template("b", service("new", &port));
    assert_contains!(
        stage.refuses(&renamed, json!({}), 1, "ApplyFailed"),
        "Service `new`",
        "already allocated"
    );

    let internal = "{apiVersion: v1, kind: Service, metadata: {name: old}, spec: {type: ClusterIP, ports: [{port: 80}]} }";
    stage.apply(&renamed.template("a", internal), json!({}), 0, "Upgraded");
    assert_eq!(stage.ns.object("services", "new")["spec"]["ports"][0]["nodePort"], port);
}
