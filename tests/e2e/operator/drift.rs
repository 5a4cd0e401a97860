//! Changes made by hand, and `interval`.

use super::*;

fn await_drift(ns: &Namespace, reason: &str) -> Value {
    ns.await_chart("app", reason, |chart| condition(chart, "Drifted")["reason"] == reason)
}

#[test]
fn a_manual_helm_command_is_reported_without_a_job_and_undone_if_asked() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    assert_eq!(condition(&scene.install("app", json!({})), "Drifted")["status"], "False");
    let folder = Chart::settings("settings").folder(ns);
    ns.helm(Helm::V3, &["upgrade", "app", &folder, "--set", "greeting=hotfix"]).ok();
    let chart = ns.await_chart("app", "Drifted", |chart| {
        condition(chart, "Drifted")["message"].as_str().is_some_and(|text| text.contains("wrote revision 2"))
    });
    assert_eq!([&condition(&chart, "Drifted")["status"], &condition(&chart, "Ready")["status"]], ["True"; 2]);
    ns.edit_chart("app", json!({"drift": {"mode": "Ignore"}}));
    await_drift(ns, "Ignored");
    assert_eq!((ns.runs("app"), scene.greeting("app")), (1, json!("hotfix")));

    ns.edit_chart("app", json!({"drift": {"mode": "Correct"}}));
    assert_eq!(condition(&ns.await_revision("app", 3), "Drifted")["status"], "False");
    assert_eq!(scene.greeting("app"), "hello");
    ns.helm(Helm::V4, &["rollback", "app", "1"]).ok();
    ns.await_revision("app", 5);
    ns.helm(Helm::V4, &["uninstall", "app"]).ok();
    ns.await_revision("app", 1);
    assert_eq!((ns.runs("app"), scene.greeting("app")), (4, json!("hello")));
}

#[test]
fn interval_checks_name_drift_correct_it_and_follow_the_range() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    let mut source = scene.chart.clone();
    source["version"] = "^1".into();
    let installed = scene.install("app", json!({"chart": source}));
    scene.repository.publish(&Chart::settings("settings").version("1.1.0"));
    ns.patch("configmaps", "app", json!({"data": {"greeting": "edited"}}));
    ns.edit_chart("app", json!({"interval": "2s"}));
    let chart = await_drift(ns, "ObjectsChanged");
    assert_contains!(condition(&chart, "Drifted")["message"], "ConfigMap", "greeting");
    let (found, before) = (&chart["status"]["chart"], &installed["status"]["chart"]);
    assert_eq!([&found["latestVersion"], &found["digest"]], [&json!("1.1.0"), &before["digest"]]);
    assert_eq!(scene.greeting("app"), "edited");

    ns.edit_chart("app", json!({"drift": {"mode": "Correct"}}));
    let chart = await_drift(ns, "Corrected");
    assert_eq!((scene.greeting("app"), ns.revisions("app").len()), (json!("hello"), 1));
    let ready_since = |chart| &condition(chart, "Ready")["lastTransitionTime"];
    assert_eq!(ready_since(&chart), ready_since(&installed), "a check made it unready");

    ns.edit_chart("app", json!({"chart": {"upgradePolicy": "Newest"}}));
    ns.await_revision("app", 2);
    scene.repository.publish(&Chart::settings("settings").version("1.2.0"));
    let chart = ns.await_revision("app", 3);
    assert_eq!(
        [&chart["status"]["chart"]["version"], &condition(&chart, "Drifted")["status"]],
        ["1.2.0", "False"]
    );
}
