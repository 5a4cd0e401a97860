//! A waiting plan, an inventory, a pipeline's list of steps, seals, a kept claim and a shared run's input.

use base64::prelude::*;
use helm_job_tests::*;
use serde_json::json;

const CLAIMS: &str = "persistentvolumeclaims";

fn path(name: &str) -> String {
    project_path(&format!("tests/stored/v2/{name}"))
}

fn text(name: &str) -> String {
    std::fs::read_to_string(path(name)).unwrap()
}

/// The records name their namespaces.
fn namespace(name: &str) -> Namespace {
    let mut ns = Namespace::absent();
    ns.name = name.into();
    wait_until("an earlier run's namespace to go", || get_cluster_wide("namespaces", name).is_none());
    ns.create()
}

fn the_input_of_a_shared_run_finds_its_release_up_to_date(home: &Namespace) {
    let input = yaml(&text("shared-input.json"));
    let chart = BASE64_STANDARD.decode(input["data"]["helmchart.json"].as_str().unwrap()).unwrap();
    for helm in [Helm::V3, Helm::V4] {
        let apply = home.run_request(helm, json!({}), str::from_utf8(&chart).unwrap());
        apply.run().reports(0, "Unchanged");
    }
}

fn the_waiting_plan_is_carried_out_once_it_is_approved(home: &Namespace) {
    let stored = yaml(&text("helmchart.json"));
    let mut diff = yaml(&text("plan.json"));
    // Its HelmChart is not there to own it.
    diff["metadata"] = json!({"name": diff["metadata"]["name"]});
    home.apply(diff);
    let request = json!({"approval": {"plan": stored["status"]["plan"]}});
    home.run_request(Helm::V4, request, helm_chart("web", stored["spec"].clone()))
        .run()
        .reports(0, "Upgraded");
    assert_eq!(home.object("configmaps", "web")["data"]["greeting"], "second");
}

fn the_lists_and_seals_hold_and_the_kept_claim_is_taken_back(home: &Namespace, away: &Namespace) {
    let run = |verb, tree: &str| {
        let args = [verb, "-f", tree, "--inventory", "shop", "--prune", "-o", "json"];
        let output = home.job_runner(Helm::V4, &args).run().exits(0);
        assert!(!output.stderr.contains("not known to be job-runner's"), "{output}");
        output.report_summaries()
    };
    let unchanged = ["db Unchanged", "app Unchanged", "near Unchanged", "far Unchanged"];
    assert_eq!(run("plan", &path("tree")), unchanged);

    let mut pipeline = yaml(&text("tree/steps.yaml"));
    pipeline["spec"]["pipeline"].as_array_mut().unwrap().pop();
    home.file("tree/steps.yaml", pipeline.to_string());
    home.file("tree/db.yaml", text("tree/db.yaml").replace("claim: new", "claim: old"));
    let kept = home.object(CLAIMS, "old")["metadata"]["uid"].take();
    let expected = ["db Upgraded", "near Unchanged", "far Uninstalled", "app Uninstalled"];
    assert_eq!(run("apply", &home.path("tree")), expected);
    assert!(away.revisions("far").is_empty() && away.get("configmaps", "far").is_none());
    let taken_back = home.object(CLAIMS, "old")["metadata"].take();
    assert_eq!(taken_back["uid"], kept);
    assert_eq!(taken_back["labels"], json!({"app.kubernetes.io/managed-by": "Helm"}));
}

#[test]
fn all_that_was_stored_opens_and_does_what_it_was_stored_for() {
    let home = namespace("stored-v2");
    let away = namespace("stored-v2-away");
    away.admit_tenant();
    cmd("kubectl", &["create", "-f", &path("objects.json")]).ok();
    the_input_of_a_shared_run_finds_its_release_up_to_date(&home);
    the_waiting_plan_is_carried_out_once_it_is_approved(&home);
    the_lists_and_seals_hold_and_the_kept_claim_is_taken_back(&home, &away);
}
