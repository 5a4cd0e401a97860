//! A release that something else declares when its HelmChart goes.

use super::*;

fn step(release: &str) -> Value {
    json!({"release": {"name": release}, "needs": []})
}

impl Scene {
    /// Changes with any uninstall or upgrade.
    fn state_of(&self, release: &str) -> (Value, Vec<String>) {
        (self.ns.object("configmaps", release)["metadata"]["uid"].take(), self.ns.revisions(release))
    }
}

#[test]
fn steps_move_between_pipelines_and_out_of_them_untouched() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let (ns, releases) = (&scene.ns, ["renamed", "moved", "freed"]);
    ns.apply(scene.pipeline_named("old", &[step("renamed")]));
    ns.apply(scene.pipeline_named("a", &[step("stays"), step("moved"), step("freed")]));
    ["old", "a"].into_iter().for_each(|name| drop(ns.await_pipeline_ready(name)));
    let before = releases.map(|release| scene.state_of(release));

    ns.apply(scene.pipeline_named("new", &[step("renamed")]));
    ns.apply(scene.pipeline_named("b", &[step("moved")]));
    scene.create("own", json!({"release": {"name": "freed"}}));
    ns.apply(scene.pipeline_named("a", &[step("stays")]));
    ns.kubectl(&["delete", "hpipe", "old", "--timeout=2m"]).ok();
    ns.kubectl(&["wait", "--for=condition=Ready", "hpipe/new", "hpipe/b", "hchart/own", "--timeout=2m"]).ok();
    ns.await_gone("freed");
    assert_eq!(releases.map(|release| scene.state_of(release)), before);

    // Each has the release in full, so it takes it along.
    ns.kubectl(&["delete", "hpipe/new", "hpipe/b", "hchart/own", "--timeout=2m"]).ok();
    assert_eq!(releases.map(|release| ns.revisions(release).len()), [0; 3]);
}

#[test]
fn a_new_owner_that_waits_gets_the_release_and_goes_on_by_itself() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    scene.install("old", json!({"release": {"name": "app"}}));
    let before = scene.state_of("app");
    scene.create("new", json!({"release": {"name": "app"}, "dependsOn": [{"name": "db"}]}));
    ns.await_reason("new", "DependencyNotReady");
    ns.kubectl(&["delete", "hchart", "old", "--timeout=2m"]).ok();
    assert_contains!(ns.await_event("old", "HandedOver")["message"], "/new`");

    scene.create("db", json!({}));
    ns.await_revision("new", 1);
    assert_eq!(scene.state_of("app"), before);
}

#[test]
fn a_stranger_neither_takes_a_release_nor_blocks_its_removal() {
    let (_operator, scene, away) = (shared_operator(), Scene::new(), Scene::new());
    let ns = &scene.ns;
    scene.install("app", json!({}));
    let release = json!({"name": "app", "namespace": ns.name});
    away.create("thief", json!({"release": release, "adopt": true, "suspend": true}));
    let other = scene.repository.publish(&Chart::settings("other"));
    scene.create("unrelated", json!({"release": release, "chart": other, "suspend": true}));
    ns.await_reason("unrelated", "Suspended");
    ns.kubectl(&["delete", "hchart", "app", "--timeout=2m"]).ok();
    assert!(ns.revisions("app").is_empty());
}

#[test]
fn a_step_answers_for_a_release_that_was_handed_to_it_before_it_had_a_helmchart() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    scene.install("old", json!({"release": {"name": "app"}}));
    let needing =
        |needs| json!({"release": {"name": "app"}, "needs": needs, "dependsOn": [{"name": "absent"}]});
    ns.apply(scene.pipeline(&[needing(json!(["typo"]))]));
    ns.await_pipeline_settled("platform");
    ns.kubectl(&["delete", "hchart", "old", "--timeout=2m"]).ok();
    assert_eq!(ns.revisions("app"), ["deployed"]);

    ns.apply(scene.pipeline(&[needing(json!([]))]));
    wait_until("the step", || ns.get("helmcharts", "app").is_some());
    ns.kubectl(&["delete", "hpipe", "platform", "--timeout=2m"]).ok();
    assert!(ns.revisions("app").is_empty());
}

#[test]
fn another_chart_from_a_config_map_is_handed_nothing_and_installs_once_the_way_is_free() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    scene.install("app", json!({}));
    let before = scene.state_of("app");
    let archive =
        format!("--from-file=chart.tgz={}", ns.file("other.tgz", Chart::settings("other").archive()));
    ns.kubectl(&["create", "configmap", "chart", &archive]).ok();
    scene.create("new", json!({"release": {"name": "app"}, "chart": {"configMapRef": {"name": "chart"}}}));
    ns.await_stalled("new", "OwnedByOther");
    ns.kubectl(&["delete", "hchart", "app", "--timeout=2m"]).ok();
    assert_eq!(condition(&ns.await_revision("new", 1), "Ready")["reason"], "Installed");
    assert_ne!(scene.state_of("app"), before);
}
