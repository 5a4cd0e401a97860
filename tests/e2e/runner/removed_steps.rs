//! Steps that a pipeline on the command line no longer has.

use helm_job_tests::*;
use serde_json::{Value, json};

use super::{fixtures::*, stage::*};

#[test]
fn a_removed_step_stays_while_its_pipeline_is_suspended_and_for_good_with_orphan() {
    let stage = Stage::alone(Helm::V4);
    let chart = stage.server.publish(&Chart::settings("demo"));
    let run = |verb, names: &[&str], fields: Value| {
        let steps: Value =
            names.iter().map(|name| json!({"release": {"name": name}, "chart": chart})).collect();
        let spec = merged(json!({"pipeline": steps}), fields);
        let pipeline = json!({"apiVersion": API_VERSION, "kind": "HelmPipeline", "metadata": {"name": "p"}, "spec": spec});
        stage.ns.run_manifest(stage.helm, verb, pipeline).ok()
    };
    let installed = || ["a", "b", "c"].map(|name| stage.ns.get("configmaps", name).is_some());
    run("apply", &["a", "b", "c"], json!({}));

    run("apply", &["a"], json!({"suspend": true}));
    assert_contains!(run("plan", &["a", "b"], json!({})), r#""action":"delete""#);
    assert_eq!(installed(), [true; 3]);

    assert_contains!(run("apply", &["a", "b"], json!({"deletionPolicy": "Orphan"})), "is left installed");
    run("apply", &["a", "b"], json!({}));
    assert_eq!(installed(), [true; 3]);
    run("apply", &["a"], json!({}));
    assert_eq!(installed(), [true, false, true]);
}

#[test]
fn a_label_alone_gets_no_release_in_another_namespace_uninstalled() {
    let (stage, away) = (Stage::alone(Helm::V4), Stage::alone(Helm::V4));
    let chart = stage.server.publish(&Chart::settings("demo"));
    let apply = |names: &[&str]| {
        let step =
            |name: &&str| json!({"release": {"name": name, "namespace": away.ns.name}, "chart": chart});
        let spec = json!({"pipeline": Value::from_iter(names.iter().map(step))});
        let pipeline = json!({"apiVersion": API_VERSION, "kind": "HelmPipeline", "metadata": {"name": "p"}, "spec": spec});
        stage.ns.run_manifest(stage.helm, "apply", pipeline).ok()
    };
    let installed = || ["a", "b", "c", APP].map(|name| away.ns.get("configmaps", name).is_some());
    away.ns.admit_tenant();
    let label = &sha256(format!("{}/p", stage.ns.name).as_bytes())["sha256:".len()..][..32];
    let label = format!("--labels=plugin-helm-chart.kloudlite.github.com/step-of={label}");
    away.plain_helm(Helm::V4, &Chart::settings("theirs"), &["--kube-as-user=tenant", &label]).ok();

    assert_contains!(apply(&["a", "b", "c"]), "/app` is labelled as a step", "left as it is");
    assert_contains!(apply(&["a", "b"]), "Uninstalled");
    assert_eq!(installed(), [true, true, false, true]);

    // An earlier version kept no list.
    stage.ns.delete("secrets", "job-runner.steps.p");
    assert_contains!(apply(&["a"]), format!("run `job-runner uninstall b -n {}`", away.ns.name));
    apply(&[]);
    assert_eq!(installed(), [false, true, false, true]);
    let kept =
        Value::from_iter(stage.ns.list("secrets").iter().map(|secret| secret["metadata"]["name"].clone()));
    assert_eq!(kept, json!([format!("job-runner.seals.{}.b", away.ns.name)]));
}

#[test]
fn dependents_go_first_and_a_failure_stops_the_rest() {
    let stage = Stage::alone(Helm::V4);
    let plain = stage.server.publish(&Chart::settings("demo"));
    let refusing =
        Chart::settings("refusing").template("bad", as_hook(&config_map("BAD", "{}"), "pre-delete"));
    let apply = |steps: Value| {
        stage.ns.run_manifest(stage.helm, "apply", helm_pipeline("p", json!({"pipeline": steps}))).run()
    };
    let step = |name, chart: &Value, needs: Value| json!({"release": {"name": name}, "chart": chart, "needs": needs});
    let stays = step("stays", &plain, json!([]));
    let api = step("api", &stage.server.publish(&refusing), json!(["db"]));
    apply(json!([stays, step("web", &plain, json!(["api"])), api, step("db", &plain, json!([]))])).exits(0);

    let failed = apply(json!([stays])).exits(1);
    assert_eq!(failed.report_summaries(), ["stays Unchanged", "web Uninstalled", "api HookFailed"]);
    assert_eq!(stage.ns.revisions("db"), ["deployed"]);
}

#[test]
fn a_step_whose_kubeconfig_leads_home_is_removed_once_and_as_it_was_listed() {
    let stage = Stage::alone(Helm::V4);
    let chart = stage.server.publish(&Chart::settings("demo").template("claim", claim("data")));
    let config = cmd("kubectl", &["config", "view", "--raw", "--minify", "--flatten"]).ok();
    stage.ns.apply(secret("home", json!({"config": config})));
    let apply = |steps: Value| {
        stage.ns.run_manifest(stage.helm, "apply", helm_pipeline("p", json!({"pipeline": steps}))).ok()
    };
    let way = json!({"secretRef": {"name": "home", "key": "config"}});
    apply(
        json!([{"release": {"name": APP}, "chart": chart, "kubeConfig": way, "pruneVolumes": true, "wait": false}]),
    );
    assert!(stage.ns.get("persistentvolumeclaims", "data").is_some());

    let reports = apply(json!([]));
    assert!(reports.contains("Uninstalled") && !reports.contains("is not installed"), "{reports}");
    assert_eq!(stage.revisions(), [""; 0]);
    wait_until("the claim to go", || stage.ns.get("persistentvolumeclaims", "data").is_none());
}
