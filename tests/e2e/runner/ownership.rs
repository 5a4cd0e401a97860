//! Whose a release and its objects are.

use helm_job_tests::*;
use serde_json::{Value, json};

use super::{fixtures::*, stage::*};

alone!(
    an_unowned_release_is_adopted_in_place_and_hand_edits_do_not_block,
    another_chart_or_foreign_objects_need_adopt,
);
on_both_helms!(
    a_helmcharts_release_is_refused_to_everyone_else,
    two_adopters_never_flip_a_release,
    an_object_that_was_taken_over_survives_its_old_release
);

fn an_unowned_release_is_adopted_in_place_and_hand_edits_do_not_block(stage: &Stage) {
    let chart = Chart::settings("demo").with_deployment();
    stage.plain_helm(stage.helm.other(), &chart, &[]).ok();
    let pod = eventually("a pod", || stage.ns.list("pods").pop());
    stage.apply(&chart, json!({}), 0, "Upgraded");
    assert_eq!(stage.revisions(), ["superseded", "deployed"]);
    assert_eq!(stage.uid("pods", pod["metadata"]["name"].as_str().unwrap()), pod["metadata"]["uid"]);
    assert_eq!(stage.ns.object("deployments", "web")["metadata"]["generation"], 1);

    for writer in [stage.helm.other(), stage.helm] {
        let server_side: &[&str] =
            if writer == Helm::V4 { &["--server-side=true", "--force-conflicts"] } else { &[] };
        stage.plain_helm(writer, &chart, server_side).ok();
        stage.ns.kubectl(&["scale", "deployment/web", "--replicas=0"]).ok();
        stage.apply(&chart, json!({"wait": false}), 0, "Upgraded");
        assert_eq!(stage.ns.object("deployments", "web")["spec"]["replicas"], 1);
    }
}

fn another_chart_or_foreign_objects_need_adopt(stage: &Stage) {
    let kind = Widgets::new(&stage.ns, "a");
    let maps = [config_map("by-hand", "{a: new}"), config_map("theirs", "{a: new}")].join("---\n");
    let chart = Chart::settings("demo").template("maps", maps).file("crds/w.yaml", kind.crd_yaml(&["a"]));
    stage.ns.apply(config_map("by-hand", "{a: old}"));
    stage
        .ns
        .helm(
            stage.helm,
            &[
                "install",
                "neighbour",
                &Chart::empty("n").template("m", config_map("theirs", "{a: old}")).folder(&stage.ns),
            ],
        )
        .ok();
    let message = stage.refuses(&chart, stage.as_cluster_admin(), 3, "OwnedByOther");
    assert_contains!(
        message,
        "ConfigMap `by-hand` belongs to no release; `kubectl",
        "ConfigMap `theirs` belongs to release",
        "/neighbour`",
        "adopt"
    );
    assert!(kind.live().is_none());

    stage.plain_helm(stage.helm, &Chart::settings("different"), &[]).ok();
    assert_contains!(
        stage.refuses(&chart, stage.as_cluster_admin(), 3, "OwnedByOther"),
        "of chart `different`"
    );
    let uid = stage.uid("configmaps", "by-hand");
    stage.apply(&chart, merged(stage.as_cluster_admin(), json!({"adopt": true})), 0, "Upgraded");
    assert_eq!(
        (stage.uid("configmaps", "by-hand"), &stage.ns.object("configmaps", "theirs")["data"]["a"]),
        (uid, &json!("new"))
    );
}

fn spec_for(stage: &Stage, greeting: &str) -> Value {
    let chart = stage.server.publish(&Chart::settings("demo"));
    json!({"chart": chart, "release": {"name": APP}, "helmValues": {"greeting": greeting}, "jobVars": {"image": stage.helm.runner_image()}})
}

fn a_helmcharts_release_is_refused_to_everyone_else(helm: Helm) {
    let _operator = shared_operator();
    let (stage, chart) = (Stage::alone(helm), Chart::settings("demo"));
    let owner = merged(spec_for(&stage, "first"), json!({"deletionPolicy": "Orphan"}));
    stage.ns.create_chart("first", owner.clone());
    stage.ns.await_ready("first");
    let before = stage.snapshot();

    // A restore from backup is the same object with a new UID.
    stage.ns.delete("helmcharts", "first");
    stage.ns.await_gone("first");
    stage.ns.create_chart("first", owner);
    assert_eq!(condition(&stage.ns.await_ready("first"), "Ready")["reason"], "Unchanged");

    assert_contains!(stage.apply(&chart, json!({}), 3, "OwnedByOther"), "/first`", "the operator manages it");
    stage.command("uninstall", &chart, json!({})).run().reports(3, "OwnedByOther");
    stage.ns.create_chart("second", spec_for(&stage, "second"));
    assert_contains!(stage.ns.await_stalled("second", "OwnedByOther"), "/first`");
    stage.ns.delete("helmcharts", "second");
    stage.ns.await_gone("second");
    assert_eq!(stage.snapshot(), before);

    stage.ns.delete("helmcharts", "first");
    stage.ns.await_gone("first");
    stage.apply(&chart, json!({}), 0, "Upgraded");
}

fn two_adopters_never_flip_a_release(helm: Helm) {
    let _operator = shared_operator();
    let stage = Stage::alone(helm);
    for name in ["first", "second"] {
        stage.ns.create_chart(name, merged(spec_for(&stage, name), json!({"adopt": true})));
        stage.ns.await_ready(name);
    }
    stage.ns.edit_chart("first", json!({"helmValues": {"greeting": "again"}}));
    assert_contains!(stage.ns.await_stalled("first", "OwnedByOther"), "adopted from this HelmChart");
    assert_eq!((stage.setting("greeting").as_str(), stage.revisions().len()), ("second", 2));

    stage.apply(&Chart::settings("demo"), json!({"adopt": true}), 0, "Upgraded");
    stage.ns.force_chart("second", "again");
    stage.ns.await_reason("second", "OwnedByOther");
    assert_eq!(stage.setting("greeting"), "hello");
}

fn an_object_that_was_taken_over_survives_its_old_release(helm: Helm) {
    let stage = Stage::alone(helm);
    let with_maps = |names: &[&str]| {
        names.iter().fold(Chart::settings("demo"), |chart, name| chart.template(name, config_map(name, "{}")))
    };
    stage.apply(&with_maps(&["dropped", "listed"]), json!({}), 0, "Installed");
    stage.apply(
        &with_maps(&["dropped", "listed"]),
        json!({"release": {"name": "heir"}, "adopt": true}),
        0,
        "Installed",
    );
    stage.refuses(&with_maps(&["listed"]), json!({}), 3, "OwnedByOther");
    stage.apply(&with_maps(&["listed"]), json!({"adopt": true}), 0, "Upgraded");
    stage
        .command("uninstall", &with_maps(&[]), json!({"release": {"name": "heir"}}))
        .run()
        .reports(0, "Uninstalled");
    assert!(
        stage.ns.get("configmaps", "listed").is_some() && stage.ns.get("configmaps", "dropped").is_none()
    );
}
