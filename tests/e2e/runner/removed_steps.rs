//! Steps that a pipeline on the command line no longer has.

use helm_job_tests::*;
use serde_json::{Value, json};

use super::stage::*;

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
