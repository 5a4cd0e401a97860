//! HelmPipelines and `dependsOn`.

use super::*;

#[test]
fn a_changed_secret_runs_steps_in_order_and_an_export_reaches_a_later_one() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    ns.apply(values_secret("values", "one"));
    ns.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "gate"}}));
    let values = json!({"secretRef": {"name": "values"}});
    let exported = json!({"secretRef": {"name": "first-exports", "key": "said"}, "targetPath": "greeting"});
    let export = json!({"template": r#"said: {{ config "first/greeting" }}!"#});
    let mut steps = [
        json!({"release": {"name": "first"}, "valuesFrom": [values], "export": export, "preInstall": GATE}),
        json!({"release": {"name": "middle"}}),
        json!({"release": {"name": "last"}, "valuesFrom": [values, exported]}),
    ];
    let runs = || ["first", "middle", "last"].map(|name| ns.runs(name));
    ns.apply(scene.pipeline(&steps));
    ns.await_pipeline_ready("platform");
    assert_eq!((scene.greeting("last"), runs()), (json!("one!"), [1, 1, 1]));

    // `middle` stays Ready throughout, and `last` still waits.
    ns.delete("configmaps", "gate");
    ns.delete("configmaps", "at-gate");
    ns.apply(values_secret("values", "two"));
    scene.await_gate();
    assert_contains!(ready_message(&ns.await_reason("last", "DependencyNotReady")), "/first`");
    scene.open_gate();
    ns.await_pipeline_ready("platform");
    assert_eq!((scene.greeting("last"), runs()), (json!("two!"), [2, 1, 2]));

    steps.swap(0, 1);
    steps[0]["name"] = "renamed".into();
    ns.apply(scene.pipeline(&steps));
    assert_eq!(ns.await_pipeline_ready("platform")["status"]["steps"][0]["name"], "renamed");
    assert_eq!(runs(), [2, 1, 2]);

    ns.apply(scene.pipeline(&steps[1..]));
    assert_eq!(step_phases(&ns.await_pipeline_ready("platform")), ["SUCCEEDED"; 2]);
    assert!(ns.get("helmcharts", "middle").is_none() && ns.revisions("middle").is_empty());

    ns.patch("helmpipelines", "platform", json!({"metadata": {"annotations": {FORCE_ANNOTATION: "true"}}}));
    ns.await_revision("last", 3);
    assert!(ns.await_pipeline_ready("platform")["metadata"]["annotations"][FORCE_ANNOTATION].is_null());
    assert_eq!([ns.runs("first"), ns.runs("last")], [3, 3]);

    ns.kubectl(&["delete", "hpipe", "platform", "--cascade=orphan", "--timeout=2m"]).ok();
    let is_left = |chart: &Value| {
        ["ownerReferences", "deletionTimestamp"].iter().all(|it| chart["metadata"][it].is_null())
    };
    assert_eq!(ns.list("helmcharts").into_iter().filter(is_left).count(), 2);
}

#[test]
fn foreground_deletion_of_a_pipeline_uninstalls_in_reverse() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    let step = |name| json!({"release": {"name": name}, "preUninstall": mark(ns, name)});
    let mut steps = ["a", "orphan", "b", "c"].map(step);
    steps[1]["deletionPolicy"] = "Orphan".into();
    ns.apply(scene.pipeline(&steps));
    ns.await_pipeline_ready("platform");
    ns.kubectl(&["delete", "hpipe", "platform", "--cascade=foreground", "--timeout=2m"]).ok();
    assert_eq!(marks(ns), ["c", "b", "a"]);
    assert!(ns.list("helmcharts").is_empty() && ns.revisions("a").is_empty());
}

#[test]
fn an_impossible_pipeline_is_refused_by_name_and_writes_nothing() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    scene.create("taken", json!({"suspend": true}));
    let before = ns.await_reason("taken", "Suspended");
    for (second, reason, expected) in [
        (json!({"release": {"name": "b"}, "needs": ["b"]}), "DependencyCycle", "b -> b"),
        (json!({"release": {"name": "b"}, "needs": ["c"]}), "InvalidSpec", "step `b` needs `c`"),
        (json!({"release": {"name": "a"}, "name": "b"}), "InvalidSpec", "`a` and `b` both"),
        (json!({"release": {"name": "taken"}}), "OwnedByOther", "HelmChart `taken`"),
    ] {
        ns.apply(scene.pipeline(&[json!({"release": {"name": "a"}}), second]));
        let pipeline = ns.await_pipeline_settled("platform");
        assert_eq!(condition(&pipeline, "Stalled")["reason"], reason);
        assert_contains!(ready_message(&pipeline), expected);
    }
    ns.kubectl(&["delete", "hpipe", "platform", "--timeout=2m"]).ok();
    assert_eq!(ns.list("helmcharts"), [before]);
}

#[test]
fn dependencies_order_installs_and_deletions_and_a_cycle_is_reported() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    scene.create("app", json!({"dependsOn": [{"name": "db"}], "preUninstall": mark(ns, "app")}));
    assert_contains!(
        ready_message(&ns.await_reason("app", "DependencyNotReady")),
        "/db`, which does not exist"
    );
    scene.create("db", json!({"dependsOn": [{"name": "app"}], "preUninstall": mark(ns, "db")}));
    assert_contains!(
        ns.await_stalled("db", "DependencyCycle"),
        format!("{0}/db -> {0}/app -> {0}/db", ns.name)
    );
    ns.await_reason("app", "DependencyCycle");
    assert!(ns.list("jobs").is_empty());

    ns.edit_chart("db", json!({"dependsOn": null}));
    ns.await_revision("app", 1);
    ns.kubectl(&["delete", "hchart", "db", "app", "--timeout=2m"]).ok();
    assert_eq!(marks(ns), ["app", "db"]);
}

#[test]
fn steps_run_side_by_side_as_needs_allows() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    scene.ns.apply(scene.pipeline(&[
        json!({"release": {"name": "slow"}, "preInstall": GATE}),
        json!({"release": {"name": "quick"}, "needs": []}),
        json!({"release": {"name": "both"}, "needs": ["slow", "quick"]}),
    ]));
    scene.await_gate();
    scene.ns.await_ready("quick");
    assert!(scene.ns.revisions("slow").is_empty() && scene.ns.revisions("both").is_empty());
    scene.open_gate();
    assert_eq!(step_phases(&scene.ns.await_pipeline_ready("platform")), ["SUCCEEDED"; 3]);
}
