//! Each of helm's options does what it does under plain helm, or says why it cannot.

use helm_job_tests::*;
use serde_json::{Value, json};

use super::{fixtures::*, stage::*};

every_way!(options_in_the_spec_reach_helm);
alone!(a_crd_with_a_misplaced_key_is_installed_and_upgraded, a_rollback_takes_back_an_object_that_was_kept);

fn history(stage: &Stage) -> Vec<Value> {
    yaml(&stage.ns.helm(stage.helm, &["history", APP, "-o", "json"]).ok()).as_array().unwrap().clone()
}

fn options_in_the_spec_reach_helm(stage: &Stage) {
    let chart = Chart::settings("demo")
        .file("values.schema.json", r#"{"required": ["absent"]}"#)
        .template("job", job("work", &busybox(), "sleep 2"))
        .template("dns", config_map("dns", "{address: '{{ getHostByName `localhost` }}'}"));
    let spec = |team| {
        let release = json!({"description": "for the shop", "labels": {"team": team}});
        json!({"skipSchemaValidation": true, "waitForJobs": true, "enableDNS": true, "release": release})
    };
    stage.apply(&chart, spec("a"), 0, "Installed");
    assert_eq!(stage.ns.object("jobs", "work")["status"]["succeeded"], 1);
    assert_ne!(stage.ns.object("configmaps", "dns")["data"]["address"], "");
    assert_eq!(history(stage)[0]["description"], "for the shop");
    stage.apply(&chart, spec("b"), 0, "Unchanged");
    assert_eq!(stage.ns.helm(stage.helm, &["list", "--short", "--selector=team=b"]).ok().trim(), APP);
}

#[test]
fn helm_4_can_apply_and_wait_as_helm_3_does() {
    let stage = Stage::alone(Helm::V4);
    let widgets = Widgets::new(&stage.ns, "slow");
    let mut crd = widgets.crd(&[]);
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["x-kubernetes-preserve-unknown-fields"] =
        true.into();
    let never_ready = widgets.widget("w", "{}") + "status: {conditions: [{type: Ready, status: 'False'}]}";
    let chart =
        Chart::settings("demo").file("crds/crd.json", crd.to_string()).template("widget", never_ready);
    let method =
        || yaml(&stage.ns.helm(Helm::V4, &["get", "metadata", APP, "-o", "json"]).ok())["applyMethod"].take();

    stage.apply(&chart, json!({"timeout": "2s"}), 1, "NotReady");
    stage.apply(&chart, json!({"waitStrategy": "Legacy", "serverSide": false}), 0, "Installed");
    stage.apply(&chart, json!({"waitStrategy": "Legacy"}), 0, "Unchanged");
    assert_eq!(method(), "csa");
    stage
        .command("apply", &chart, json!({}))
        .args(&["--wait=legacy", "--server-side=true"])
        .run()
        .reports(0, "Upgraded");
    assert_eq!(method(), "ssa");
}

#[test]
fn an_option_that_can_do_nothing_is_refused_or_warned_of() {
    let (stage, chart) = (Stage::alone(Helm::V3), Chart::settings("demo"));
    assert_contains!(stage.refuses(&chart, json!({"serverSide": true}), 2, "InvalidSpec"), "needs Helm 4");
    for (label, problem) in [
        ("owner", "is reserved"),
        ("plugin-helm-chart.kloudlite.github.com/inputs", "is reserved"),
        ("a,b", "not a valid"),
    ] {
        assert_contains!(
            stage.refuses(&chart, json!({"release": {"labels": {label: "x"}}}), 2, "InvalidSpec"),
            problem
        );
    }
    stage.apply(&chart, json!({"waitStrategy": "Watcher", "serverSide": false}), 0, "Installed");
    assert_contains!(stage.log(), "Watcher needs Helm 4");
    stage.apply(&chart, json!({"wait": false, "waitForJobs": true}), 0, "Unchanged");
    assert_contains!(stage.log(), "do nothing while wait is false");
}

#[test]
fn helms_variable_limits_the_history_and_a_post_renderers_argument_is_its_own() {
    let stage = Stage::alone(Helm::V4);
    let renderer = ["--post-renderer", &script(&stage.ns, "pass", "cat"), "--post-renderer-args", "-oyaml"];
    for reason in ["Installed", "Upgraded", "Upgraded"] {
        let command =
            stage.command("apply", &Chart::settings("demo"), json!({})).args(&renderer).args(&["--force"]);
        command.env("HELM_MAX_HISTORY", "2").run().reports(0, reason);
    }
    assert_eq!(stage.revisions(), ["superseded", "deployed"]);
}

fn a_crd_with_a_misplaced_key_is_installed_and_upgraded(stage: &Stage) {
    let widgets = Widgets::new(&stage.ns, "stray");
    let chart = |fields| {
        let mut crd = widgets.crd(fields);
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["size"] = json!({"type": "string"});
        Chart::settings("demo").file("crds/crd.json", crd.to_string())
    };
    stage.apply(&chart(&["a"]), json!({}), 0, "Installed");
    assert_contains!(stage.log(), "does not fit its schema", "size");
    stage.apply(&chart(&["a", "b"]), json!({}), 0, "Upgraded");
    assert_eq!(widgets.live_fields(), ["a", "b"]);

    let mut wrong = Widgets::new(&stage.ns, "wrong").crd(&[]);
    wrong["spec"]["versions"][0]["served"] = "maybe".into();
    let fresh = Stage::alone(stage.helm);
    fresh.refuses(
        &Chart::settings("demo").file("crds/crd.json", wrong.to_string()),
        json!({}),
        1,
        "ApplyFailed",
    );
}

fn a_rollback_takes_back_an_object_that_was_kept(stage: &Stage) {
    let kept = annotated(&config_map("old", "{}"), "helm.sh/resource-policy: keep");
    stage.apply(&Chart::settings("demo").template("old", kept), json!({}), 0, "Installed");
    let failing = json!({"helmValues": {"greeting": "bad"}, "postInstall": "false", "onFailure": "Rollback"});
    stage.apply(&Chart::settings("demo"), failing, 1, "RolledBack");
    assert_eq!(stage.setting("greeting"), "hello");
}
