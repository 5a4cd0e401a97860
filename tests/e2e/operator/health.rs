//! The `Healthy` condition, edits that supersede a wait, and Stalled HelmCharts with an interval.

use super::*;
use crate::runner::fixtures::{as_hook, job};

/// Its pod cannot start until the ConfigMap `.Values.needs` exists.
fn gated_chart() -> Chart {
    let mut web = yaml(&deployment("web", &busybox(), "sleep 9999"));
    web["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"configMapRef": {"name": "NEEDS"}}]);
    let web = serde_saphyr::to_string(&web).unwrap().replace("NEEDS", "{{ .Values.needs | default `gate` }}");
    Chart::settings("gated").template("web", web)
}

#[test]
fn health_names_its_cause_leaves_ready_alone_and_holds_dependents_back() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    let chart =
        scene.install("db", json!({"chart": scene.repository.publish(&gated_chart()), "wait": false}));
    assert_eq!(condition(&chart, "Healthy")["status"], "False");
    assert_contains!(ns.await_event("db", "Unhealthy")["message"], "Deployment `web` has 0 of 1");
    scene.install("eager", json!({"dependsOn": [{"name": "db"}]}));
    scene.create("careful", json!({"dependsOn": [{"name": "db", "healthy": true}]}));
    assert_contains!(ready_message(&ns.await_reason("careful", "DependencyNotReady")), "is not Healthy");
    ns.await_chart("db", "explained", |chart| {
        condition(chart, "Healthy")["message"].to_string().contains("gate")
    });
    assert_eq!(ns.revisions("careful").len(), 0);

    // With no interval, it is looked at for the dependent's sake.
    scene.open_gate();
    ns.await_ready("careful");
    ns.await_event("db", "Healthy");
    ns.delete("configmaps", "db");
    ns.edit_chart("db", json!({"interval": "2s"}));
    let now = await_condition(ns, "db", "Healthy", "False");
    assert_contains!(condition(&now, "Healthy")["message"], "ConfigMap `db` is missing");
    assert_eq!(
        condition(&now, "Ready")["lastTransitionTime"],
        condition(&chart, "Ready")["lastTransitionTime"]
    );
    assert_eq!(ns.revisions("db").len(), 1);
}

#[test]
fn a_fix_supersedes_a_wait_but_no_hook_or_script() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    let mut hook = yaml(&as_hook(&job("migrate", &busybox(), "true"), "pre-install"));
    hook["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"configMapRef": {"name": "hook-gate"}}]);
    let chart = gated_chart().template("hook", serde_saphyr::to_string(&hook).unwrap());
    let spec = json!({"chart": scene.repository.publish(&chart), "timeout": "20m", "onFailure": "Rollback", "preInstall": GATE, "helmValues": {"needs": "never"}});
    scene.create("app", spec);
    scene.await_gate();
    ns.edit_chart("app", json!({"helmValues": {"needs": "gate"}}));
    ns.await_chart("app", "told", |chart| chart["status"]["lastRun"]["superseded"] == true);
    scene.open_gate();
    // By then the run has looked for a cause to end more than once.
    let job = ns.object("helmcharts", "app")["status"]["jobName"].take();
    wait_until("the hook to be waited for", || {
        ns.job_log(job.as_str().unwrap()).contains("cannot start container")
    });
    let ended = poll(std::time::Duration::from_secs(5), || (ns.runs("app") > 1).then_some(()));
    assert_eq!((ended, ns.revisions("app")), (None, vec!["pending-install".into()]));

    ns.kubectl(&["create", "configmap", "hook-gate"]).ok();
    let chart = ns.await_revision("app", 2);
    assert_eq!(
        [&chart["status"]["history"][1]["reason"], &chart["status"]["lastFailedJobName"]],
        [&json!("Superseded"), &Value::Null]
    );
    assert!(ns.list("secrets").iter().all(|secret| !name_of(secret).ends_with("-superseded")));
}

#[test]
fn only_a_write_that_changes_a_value_supersedes_a_wait() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    let values = |text: &str, unused: &str| {
        let data = json!({"values.yaml": text, "unused": unused});
        ns.apply(
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "values"}, "stringData": data}),
        );
    };
    values("greeting: first", "a");
    let released = json!([{"apiVersion": "v1", "kind": "ConfigMap", "current": "data.greeting == 'final'"}]);
    for name in ["kept", "replaced"] {
        scene.create(
            name,
            json!({"valuesFrom": [{"secretRef": {"name": "values"}}], "healthChecks": released}),
        );
    }
    wait_until("both to wait", || ["kept", "replaced"].iter().all(|name| ns.revisions(name) == ["deployed"]));
    values("{greeting: 'first'} # the same", "b");
    ns.kubectl(&["label", "secret", "values", "backup=daily"]).ok();
    ns.await_chart("kept", "told", |chart| chart["status"]["lastRun"]["rereads"] == true);
    // By then the run has looked for a cause to end more than once.
    assert_eq!(poll(std::time::Duration::from_secs(6), || (ns.runs("kept") > 1).then_some(())), None);
    ns.patch("configmaps", "kept", json!({"data": {"greeting": "final"}}));
    assert_eq!(ns.await_ready("kept")["status"]["history"][1]["reason"], "Installed");

    values("greeting: final", "b");
    assert_eq!(ns.await_revision("replaced", 2)["status"]["history"][1]["reason"], "Superseded");
    assert!(ns.list("secrets").iter().all(|secret| !name_of(secret).ends_with("-1-reread")));
}

#[test]
fn a_rollback_and_a_deletion_do_not_sit_a_wait_out() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    scene.open_gate();
    let job_vars = json!({"dedicated": true, "image": Helm::V3.runner_image()});
    scene.install(
        "app",
        json!({"chart": scene.repository.publish(&gated_chart()), "timeout": "20m", "jobVars": job_vars}),
    );
    let await_wait = |count: usize| {
        wait_until("the upgrade to wait", || {
            ns.revisions("app").get(count).is_some_and(|it| it == "pending-upgrade")
        })
    };
    ns.edit_chart("app", json!({"helmValues": {"needs": "never"}}));
    await_wait(1);
    assert_contains!(scene.json(&["rollback", "app"])["message"], "back to revision 1", "as revision 3");
    scene.cli(&["resume", "app", "--no-wait"]).ok();
    await_wait(3);
    ns.delete("helmcharts", "app");
    scene.await_nothing_left_of("app");
    assert!(ns.revisions("app").is_empty());
}

#[test]
fn with_an_interval_a_chart_that_is_pushed_late_is_installed() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let source = json!({"url": scene.chart["url"], "name": "settings", "version": "2.0.0"});
    scene.create("app", json!({"chart": source, "interval": "3s"}));
    scene.ns.await_stalled("app", "ChartNotFound");
    scene.repository.publish(&Chart::settings("settings").version("2.0.0"));
    scene.ns.await_revision("app", 1);
}

#[test]
fn a_superseded_upgrade_is_rolled_back_if_the_next_run_fails_too() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    ns.kubectl(&["create", "configmap", "gate"]).ok();
    let chart = scene.repository.publish(&gated_chart());
    scene.install("app", json!({"chart": chart, "timeout": "20m", "onFailure": "Rollback", "retries": 0}));
    ns.edit_chart("app", json!({"helmValues": {"needs": "never", "greeting": "bad"}}));
    wait_until("the bad revision", || scene.greeting("app") == "bad");

    ns.edit_chart("app", json!({"chart": {"version": "9.9.9"}}));
    assert_contains!(ns.await_stalled("app", "RolledBack"), "rolled back to revision 1 after ChartNotFound");
    assert_eq!((scene.greeting("app"), ns.revisions("app").len()), (json!("hello"), 3));
}
