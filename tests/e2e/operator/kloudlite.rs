//! Objects that Kloudlite's operator ran.

use super::*;

const THEIRS: &str = "kloudlite.io/finalizer";

#[test]
fn kloudlites_objects_keep_their_releases_wait_for_its_jobs_and_can_be_deleted() {
    let (operator, scene) = (ExclusiveOperator::take(), Scene::new());
    let ns = &scene.ns;
    operator.stop();
    let folder = Chart::settings("settings").folder(ns);
    let releases = ["kept", "doomed", "step", "doomed-step"];
    for release in releases {
        ns.helm(Helm::V3, &["install", release, &folder]).ok();
    }
    let before = ns.object("configmaps", "kept")["metadata"]["uid"].take();
    let unmarked = json!({"name": "outputs"});
    ns.apply(
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": unmarked, "stringData": {"of": "kept"}}),
    );
    let chart = |name| helm_chart(name, json!({"chart": scene.chart, "helmValues": {}}));
    let pipeline =
        |name| scene.pipeline(&[json!({"release": {"name": name, "namespace": ns.name}, "helmValues": {}})]);
    let mut objects = [chart("kept"), chart("doomed"), pipeline("step"), pipeline("doomed-step")];
    objects[0]["export"] = json!({"viaSecret": "outputs", "template": "of: {{ .HelmReleaseName }}"});
    for (mut object, name) in objects.into_iter().zip(releases) {
        object["metadata"] = json!({"name": name, "finalizers": [THEIRS]});
        ns.apply(&object);
        let resource = format!("{}s", object["kind"].as_str().unwrap().to_lowercase());
        let old = json!({"isReady": true, "lastReadyGeneration": 1, "releaseStatus": "deployed", "checks": {"a": {"status": true}}});
        ns.patch(&resource, &format!("{name}/status"), json!({"status": old}));
    }
    ns.delete("helmcharts", "doomed");
    ns.delete("helmpipelines", "doomed-step");
    let uid = ns.object("helmcharts", "kept")["metadata"]["uid"].take();
    let owner = json!({"apiVersion": API_VERSION, "kind": "HelmChart", "name": "kept", "uid": uid, "controller": true});
    ns.apply(json!({
        "apiVersion": "batch/v1", "kind": "Job",
        "metadata": {"name": "kept-helmchart-job", "ownerReferences": [owner]},
        "spec": {"template": {"spec": yaml(&pod_spec(&busybox(), "sleep 9999", "Never"))}},
    }));

    operator.restart(&[]);
    assert_contains!(ready_message(&ns.await_reason("kept", "ReleaseBusy")), "kept-helmchart-job");
    assert_eq!(ns.runs("kept"), 0);
    ns.delete("jobs", "kept-helmchart-job");
    for object in [ns.await_ready("kept"), ns.await_pipeline_ready("step")] {
        assert!(!object["metadata"]["finalizers"].to_string().contains(THEIRS));
        assert!(object["status"]["inherited"].is_null());
    }
    assert_eq!([ns.revisions("kept"), ns.revisions("step")], [["superseded", "deployed"]; 2]);
    assert_eq!(ns.object("configmaps", "kept")["metadata"]["uid"], before);
    assert_contains!(ns.object("secrets", "outputs")["metadata"]["labels"], "export-of");

    ns.await_gone("doomed");
    wait_until("the deleted pipeline to go", || ns.get("helmpipelines", "doomed-step").is_none());
    assert!(ns.revisions("doomed").is_empty() && ns.revisions("doomed-step").is_empty());
}
