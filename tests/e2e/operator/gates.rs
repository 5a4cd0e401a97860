//! A gate opens only on what is true now, and nothing of ours keeps a HelmChart stuck.

use super::*;
use crate::runner::stage::merged;

#[test]
fn health_follows_a_workload_with_no_job_and_closes_a_gate() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    scene.install("db", json!({"chart": scene.repository.publish(&Chart::settings("db").with_deployment())}));
    let set_image = |image: &str| {
        ns.patch(
            "deployments",
            "web",
            json!({"spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}}}),
        );
        ns.kubectl(&["set", "image", "deployment/web", &format!("main={image}")]).ok();
    };
    set_image("node.test:5000/absent:1");
    let chart = await_condition(ns, "db", "Healthy", "False");
    assert_contains!(condition(&chart, "Healthy")["message"], "Deployment `web`");
    assert_eq!((&condition(&chart, "Ready")["status"], ns.runs("db")), (&json!("True"), 1));

    scene.create("app", json!({"dependsOn": [{"name": "db", "healthy": true}]}));
    assert_contains!(ready_message(&ns.await_reason("app", "DependencyNotReady")), "is not Healthy");
    assert!(ns.revisions("app").is_empty());
    set_image(&busybox());
    ns.await_ready("app");
}

#[test]
fn a_canary_that_is_rolled_back_or_gone_holds_production() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    scene.install("canary", json!({}));
    scene.install("production", json!({"dependsOn": [{"name": "canary"}]}));
    let greet =
        |name: &str, greeting: &str| ns.edit_chart(name, json!({"helmValues": {"greeting": greeting}}));
    greet("canary", "bad");
    ns.await_revision("canary", 2);
    scene.cli(&["rollback", "canary"]).ok();
    greet("production", "bad");
    assert_contains!(ready_message(&ns.await_reason("production", "DependencyNotReady")), "was rolled back");
    assert_eq!(scene.greeting("production"), "hello");

    ["production", "canary"].iter().for_each(|name| greet(name, "good"));
    scene.cli(&["resume", "canary"]).ok();
    ns.await_revision("production", 2);

    ns.helm(Helm::V4, &["uninstall", "canary"]).ok();
    assert_contains!(
        ready_message(&ns.await_reason("canary", "ReleaseMissing")),
        "job-runner reconcile canary"
    );
    greet("production", "later");
    assert_contains!(ready_message(&ns.await_reason("production", "DependencyNotReady")), "ReleaseMissing");
    assert_eq!(scene.greeting("production"), "good");
    scene.cli(&["reconcile", "canary"]).ok();
    ns.await_revision("production", 3);
}

#[test]
fn the_rollback_of_a_step_outlasts_its_helmchart_and_its_pipeline() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    let pipeline = |name: &str, greeting: &str| {
        ns.apply(scene.pipeline_named(
            name,
            &[json!({"release": {"name": "web"}, "helmValues": {"greeting": greeting}})],
        ));
    };
    let await_new_step = |change: &dyn Fn()| {
        let before = ns.object("helmcharts", "web")["metadata"]["uid"].take();
        change();
        wait_until("a new HelmChart", || {
            ns.get("helmcharts", "web").is_some_and(|it| it["metadata"]["uid"] != before)
        });
        ns.await_reason("web", "RolledBack");
        assert_eq!(scene.greeting("web"), "good");
    };
    pipeline("first", "good");
    ns.await_pipeline_ready("first");
    pipeline("first", "bad");
    ns.await_revision("web", 2);
    scene.cli(&["rollback", "web"]).ok();
    pipeline("first", "bad");
    await_new_step(&|| ns.delete("helmcharts", "web"));
    pipeline("second", "bad");
    await_new_step(&|| ns.delete("helmpipelines", "first"));

    scene.cli(&["resume", "web"]).ok();
    assert_eq!(scene.greeting("web"), "bad");
    wait_until("the note to go", || {
        !ns.object("helmpipelines", "second")["metadata"]["annotations"]
            .to_string()
            .contains("steps-rolled-back")
    });
}

#[test]
fn a_followed_version_that_fails_the_canary_does_not_reach_production() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    let chart = merged(scene.chart.clone(), json!({"version": "1.x", "upgradePolicy": "Newest"}));
    scene.install("canary", json!({"chart": chart, "interval": "5s", "retries": 0}));
    let production = json!({"chart": chart, "interval": "2s", "dependsOn": [{"name": "canary"}]});
    scene.install("production", production.clone());
    let rejects = "{{ if eq .Release.Name `canary` }}{{ fail `not this one` }}{{ end }}";
    scene.repository.publish(&Chart::settings("settings").version("1.1.0").template("check", rejects));
    ns.await_chart("canary", "its turn", |chart| {
        chart["status"]["lastRun"]["result"]["reason"] == "RenderFailed"
    });
    ns.await_chart("production", "to wait", |chart| chart["status"]["followed"]["heldBack"] == "1.1.0");
    assert_eq!(scene.install("late", production)["status"]["chart"]["version"], "1.0.0");

    // It has had its turn now, and has not passed the version.
    ns.edit_chart("canary", json!({"chart": {"version": "1.0.x"}}));
    ns.await_ready("canary");
    let runs = ns.runs("production");
    wait_until("two more checks", || ns.runs("production") > runs + 2);
    assert_eq!(ns.revisions("production").len(), 1);

    scene.repository.publish(&Chart::settings("settings").version("1.2.0"));
    ns.edit_chart("canary", json!({"chart": {"version": "1.x"}}));
    assert_eq!(ns.await_revision("production", 2)["status"]["chart"]["version"], "1.2.0");
}

#[test]
fn a_kept_job_and_large_values_block_neither_a_fix_nor_a_deletion() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    ns.kubectl(&["create", "quota", "jobs", "--hard=count/jobs.batch=1"]).ok();
    wait_until("the quota to count", || ns.object("resourcequotas", "jobs")["status"]["used"].is_object());
    scene.create("app", json!({"postInstall": "false", "retries": 0, "jobVars": dedicated()}));
    ns.await_stalled("app", "ScriptFailed");
    ns.edit_chart("app", json!({"postInstall": null}));
    ns.await_ready("app");
    // The commands that hints name.
    assert_contains!(scene.cli(&["rbac", "app"]).ok(), "configmaps");
    assert_contains!(scene.cli(&["template", "app"]).ok(), "greeting");

    let patch = json!({"spec": {"helmValues": {"dashboards": "x".repeat(1_100_000)}}});
    ns.kubectl(&[
        "patch",
        "hchart",
        "app",
        "--type=merge",
        "--patch-file",
        &ns.file("patch.json", patch.to_string()),
    ])
    .ok();
    assert_contains!(ready_message(&await_condition(ns, "app", "Stalled", "True")), "helmValues");
    ns.delete("helmcharts", "app");
    ns.await_gone("app");
    assert!(ns.revisions("app").is_empty());
}
