//! Fields that controllers look after are left alone, and the records keep the chart's own values.

use helm_job_tests::*;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{fixtures::*, stage::*};

alone!(every_operation_leaves_them_until_the_chart_changes_them, a_retry_over_a_foreign_revision_leaves_them);
on_both_helms!(a_change_while_helm_runs_stays_and_a_killed_run_misleads_no_other);

#[test]
fn helm_4_leaves_them_on_the_client_side_too() {
    let stage = Stage::alone(Helm::V4);
    let apply = |greeting: &str, is_server_side: bool, reason: &str| {
        let spec = json!({"wait": false, "serverSide": is_server_side, "helmValues": {"greeting": greeting}});
        stage.apply(&chart(), spec, 0, reason);
    };
    apply("first", false, "Installed");
    fill_secret(&stage, "private");
    let generation = web(&stage)["metadata"]["generation"].take();
    for (greeting, is_server_side) in [("second", false), ("third", true), ("fourth", false)] {
        apply(greeting, is_server_side, "Upgraded");
        assert_eq!(stage.ns.secret_text("serving", "key"), "private");
        assert_eq!(web(&stage)["metadata"]["generation"], generation);
    }
}

/// Its autoscaler has no metrics, and so scales nothing by itself.
fn chart() -> Chart {
    let web = deployment("web", &busybox(), "sleep 9999")
        .replace("replicas: 1", "replicas: {{ .Values.replicas | default 2 }}\n  paused: true");
    let autoscaler = "{{ if not .Values.fixed }}\n{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, \
        metadata: {name: web}, spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web} } }\n\
        {{ end }}";
    let serving =
        "{apiVersion: v1, kind: Secret, metadata: {name: serving}, stringData: {key: '{{ .Values.key }}'} }";
    Chart::settings("demo")
        .template("web", web)
        .template("autoscaler", autoscaler)
        .template("serving", serving)
}

fn web(stage: &Stage) -> Value {
    stage.ns.object("deployments", "web")
}

fn as_controller(stage: &Stage, object: &str, patch: Value, flags: &[&str]) {
    let args = ["patch", object, "--field-manager=controller", "--type=merge", "-p", &patch.to_string()];
    stage.ns.kubectl(&args).args(flags).ok();
}

fn fill_secret(stage: &Stage, key: &str) {
    as_controller(stage, "secret/serving", json!({"stringData": {"key": key}}), &[]);
}

/// Gives the generation afterwards.
fn scale(stage: &Stage, replicas: u32) -> Value {
    as_controller(stage, "deployment/web", json!({"spec": {"replicas": replicas}}), &["--subresource=scale"]);
    web(stage)["metadata"]["generation"].take()
}

#[track_caller]
fn assert_records_are_the_charts(stage: &Stage) {
    for revision in 1..=stage.revisions().len() as u32 {
        stage.ns.edited_record(APP, revision, |body| {
            let manifest = body["manifest"].as_str().unwrap();
            let objects: Vec<Value> = serde_saphyr::from_multiple(manifest).unwrap();
            let of_kind = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap();
            assert_eq!(of_kind("Deployment")["spec"]["replicas"], 2, "{manifest}");
            assert_eq!(of_kind("Secret")["stringData"], json!({"key": ""}), "{manifest}");
            assert!(!manifest.contains("private") && !manifest.contains("job-runner"), "{manifest}");
        });
    }
}

fn every_operation_leaves_them_until_the_chart_changes_them(stage: &Stage) {
    // So that the records are sealed.
    stage.ns.admit_tenant();
    let kind = Widgets::new(&stage.ns, "a");
    let mut crd = kind.crd(&[]);
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"] =
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let users = "{users: [{name: a, token: '', greeting: {{ .Values.greeting }} }] }";
    let chart = chart()
        .file("crds/w.json", crd.to_string())
        .template("widget", kind.widget("w", users))
        .template("tuned", config_map("tuned", "{ignored: chart, other: chart}"));
    let spec = |values: Value| {
        let ignore = json!([{"name": "tuned", "paths": ["/data/ignored"]}]);
        json!({"wait": false, "helmValues": values, "drift": {"mode": "Correct", "ignore": ignore}})
    };
    stage.apply(&chart, spec(json!({})), 0, "Installed");
    fill_secret(stage, "private");
    let filled = json!([{"name": "a", "token": "private", "greeting": "hello"}]);
    as_controller(stage, &format!("{}/w", kind.name()), json!({"spec": {"users": filled}}), &[]);
    let edit =
        || stage.ns.patch("configmaps", "tuned", json!({"data": {"ignored": "edit", "other": "edit"}}));
    let assert_left = |generation: &Value, greeting: &str| {
        assert_eq!(&web(stage)["metadata"]["generation"], generation);
        assert_eq!(stage.ns.secret_text("serving", "key"), "private");
        assert_eq!(
            stage.ns.object("configmaps", "tuned")["data"],
            json!({"ignored": "edit", "other": "chart"})
        );
        let users = json!([{"name": "a", "token": "private", "greeting": greeting}]);
        assert_eq!(stage.ns.object(&kind.resource(), "w")["spec"]["users"], users);
    };

    // The count is still helm's own here.
    let generation = web(stage)["metadata"]["generation"].take();
    edit();
    stage.apply(&chart, spec(json!({"greeting": "second"})), 0, "Upgraded");
    assert_left(&generation, "second");

    let generation = scale(stage, 4);
    let failing =
        merged(spec(json!({"greeting": "third"})), json!({"onFailure": "Rollback", "postInstall": "false"}));
    let plan = stage.command("plan", &chart, failing.clone()).run().reports(0, "Planned");
    assert_eq!(changes(&plan), ["update ConfigMap", "update Widget"]);
    stage.apply(&chart, failing, 1, "RolledBack");
    assert!(!stage.log().contains("warning"), "{}", stage.log());
    assert_left(&generation, "second");

    stage.apply(&chart, spec(json!({})), 0, "Upgraded");
    edit();
    stage.ns.patch(
        "deployments",
        "web",
        json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "x"}}}),
    );
    let drift = stage.command("check", &chart, spec(json!({}))).run().reports(0, "Unchanged")["drift"].take();
    assert_eq!(drift["message"].as_str().unwrap().matches("differs").count(), 2, "{drift}");
    assert_left(&generation, "hello");
    assert_records_are_the_charts(stage);

    stage.apply(&chart, spec(json!({"replicas": 3, "key": "chart"})), 0, "Upgraded");
    assert_eq!(web(stage)["spec"]["replicas"], 3);
    assert_eq!(stage.ns.secret_text("serving", "key"), "chart");
    scale(stage, 5);
    stage.apply(&chart, spec(json!({"replicas": 3, "fixed": true})), 0, "Upgraded");
    assert_eq!(web(stage)["spec"]["replicas"], 3);
}

fn a_change_while_helm_runs_stays_and_a_killed_run_misleads_no_other(helm: Helm) {
    let stage = Stage::alone(helm);
    let mut hook = yaml(&as_hook(&pod("gated", &busybox(), "true"), "pre-upgrade"));
    hook["spec"]["containers"][0]["envFrom"] = json!([{"configMapRef": {"name": "gate"}}]);
    let gated = chart().template("gated", serde_saphyr::to_string(&hook).unwrap());
    let spec = |greeting: &str| json!({"wait": false, "helmValues": {"greeting": greeting}});
    stage.apply(&chart(), spec("first"), 0, "Installed");
    fill_secret(&stage, "private");

    // Helm goes on from the hook, and then waits for pods that a paused Deployment never gets.
    let waiting = merged(spec("second"), json!({"wait": true}));
    let running = stage.command("apply", &gated, waiting).spawn();
    stage.await_uid("pods", "gated");
    fill_secret(&stage, "private, rotated");
    let generation = scale(&stage, 4);
    stage.ns.apply(config_map("gate", "{}"));
    wait_until("helm to write", || stage.setting("greeting") == "second");
    running.signal(Signal::SIGKILL);
    running.wait();

    stage.apply(&chart(), spec("third"), 0, "Upgraded");
    stage.ns.job_runner(helm, &["rollback", APP, "1", "--no-wait"]).ok();
    assert_eq!(stage.ns.secret_text("serving", "key"), "private, rotated");
    assert_eq!(web(&stage)["metadata"]["generation"], generation);
    assert_records_are_the_charts(&stage);
}

#[test]
fn a_rollback_by_name_leaves_what_drift_ignore_names_also_after_a_failed_upgrade() {
    let stage = Stage::alone(Helm::V4);
    let chart =
        Chart::settings("demo").template("tuned", config_map("tuned", "{ignored: chart, other: chart}"));
    let ignoring = json!({"drift": {"ignore": [{"name": "tuned", "paths": ["/data/ignored"]}]}});
    stage.apply(&chart, ignoring.clone(), 0, "Installed");
    let broken = chart.template("bad", as_hook(&config_map("BAD", "{}"), "post-upgrade"));
    stage.apply(&broken, ignoring, 1, "HookFailed");
    for _ in 0..2 {
        stage.ns.patch("configmaps", "tuned", json!({"data": {"ignored": "mine", "other": "mine"}}));
        stage.ns.job_runner(stage.helm, &["rollback", APP, "1"]).ok();
        assert_eq!(
            stage.ns.object("configmaps", "tuned")["data"],
            json!({"ignored": "mine", "other": "chart"})
        );
    }
}

/// The first attempt rewrites that revision's manifest.
fn a_retry_over_a_foreign_revision_leaves_them(stage: &Stage) {
    stage.ns.admit_tenant();
    stage.plain_helm(stage.helm, &chart(), &[]).ok();
    scale(stage, 5);
    let broken = chart().template("bad", as_hook(&config_map("BAD", "{}"), "post-upgrade"));
    stage.apply(&broken, json!({"wait": false}), 1, "HookFailed");
    assert_contains!(stage.log(), "--trust-records");
    stage.apply(&chart(), json!({"wait": false}), 0, "Upgraded");
    assert_eq!(web(stage)["spec"]["replicas"], 5);
}
