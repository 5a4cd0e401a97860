//! Claims that a revision no longer has.

use helm_job_tests::*;
use serde_json::{Value, json};

use super::{fixtures::*, stage::*};

every_way!(
    a_renamed_claim_is_kept_and_can_be_taken_back,
    a_scaled_down_set_keeps_its_claims_and_takes_them_back
);
alone!(claims_that_cannot_be_listed_are_not_let_go, a_claim_outlasts_the_owner_of_its_owner);

const CLAIMS: &str = "persistentvolumeclaims";
const KEPT_LABEL: &str = "plugin-helm-chart.kloudlite.github.com/kept-by";

fn no_wait() -> Value {
    json!({"wait": false})
}

fn a_renamed_claim_is_kept_and_can_be_taken_back(stage: &Stage) {
    let chart = |name| Chart::settings("demo").template("claim", claim(name));
    let metadata = |name| stage.ns.object(CLAIMS, name)["metadata"].take();
    stage.apply(&chart("old"), no_wait(), 0, "Installed");
    let before = metadata("old");
    if !stage.in_job {
        let plan = stage.command("plan", &chart("new"), no_wait()).run().reports(0, "Planned");
        assert_eq!(changes(&plan), ["create PersistentVolumeClaim", "keep PersistentVolumeClaim"]);
    }

    stage.apply(&chart("new"), no_wait(), 0, "Upgraded");
    assert_contains!(stage.log(), "PersistentVolumeClaim `old`", "is kept", "pruneVolumes");
    assert_eq!(
        (&metadata("old")["uid"], &metadata("old")["labels"][KEPT_LABEL]),
        (&before["uid"], &json!(APP))
    );

    stage.apply(&chart("old"), no_wait(), 0, "Upgraded");
    for field in ["uid", "labels", "annotations"] {
        assert_eq!(metadata("old")[field], before[field]);
    }
    stage.uninstall();
    if stage.in_job {
        assert_contains!(stage.ns.await_event(APP, "Uninstalled")["message"], "pvc/new pvc/old");
        assert!(metadata("old")["deletionTimestamp"].is_null());
    } else {
        wait_until("the release's claim to go", || stage.ns.get(CLAIMS, "old").is_none());
    }
    assert!(metadata("new")["deletionTimestamp"].is_null());
}

fn a_scaled_down_set_keeps_its_claims_and_takes_them_back(stage: &Stage) {
    let chart =
        |replicas| Chart::settings("demo").template("db", stateful_set("db", replicas, "whenScaled: Delete"));
    let owners = || stage.ns.object(CLAIMS, "data-db-1")["metadata"]["ownerReferences"].to_string();
    stage.apply(&chart(2), no_wait(), 0, "Installed");
    let uid = stage.await_uid(CLAIMS, "data-db-1");
    stage.await_uid("pods", "db-1");

    stage.apply(&chart(1), no_wait(), 0, "Upgraded");
    assert_contains!(stage.log(), "`data-db-1`", "is kept");
    wait_until("the garbage collector", || {
        stage.ns.get("pods", "db-1").is_none() && !owners().contains("Pod")
    });

    stage.apply(&chart(2), no_wait(), 0, "Upgraded");
    assert_eq!((stage.uid(CLAIMS, "data-db-1"), owners().contains("Namespace")), (uid, false));
    stage.await_uid("pods", "db-1");
    stage.apply(&chart(1), json!({"wait": false, "pruneVolumes": true}), 0, "Upgraded");
    wait_until("the claim to go", || stage.ns.get(CLAIMS, "data-db-1").is_none());
}

fn claims_that_cannot_be_listed_are_not_let_go(stage: &Stage) {
    let chart = Chart::settings("demo").template("db", stateful_set("db", 1, "whenDeleted: Delete"));
    stage.apply(&chart, no_wait(), 0, "Installed");
    let resources = "--resource=secrets,configmaps,statefulsets,leases";
    stage.ns.kubectl(&["create", "role", "narrow", "--verb=*", resources]).ok();
    stage.ns.kubectl(&["create", "rolebinding", "narrow", "--role=narrow", "--user=narrow"]).ok();
    let before = stage.snapshot();
    let output =
        stage.command("apply", &Chart::settings("demo"), no_wait()).env("HELM_KUBEASUSER", "narrow").run();
    assert_contains!(output.reports(1, "Forbidden")["message"], "retention policy of StatefulSet `db`");
    assert!(stage.snapshot() == before && stage.ns.get("statefulsets", "db").is_some());
}

fn a_claim_outlasts_the_owner_of_its_owner(stage: &Stage) {
    let kind = Widgets::new(&stage.ns, "a");
    let bare = Chart::settings("demo").file("crds/w.yaml", kind.crd_yaml(&["a"]));
    stage.apply(&bare.clone().template("w", kind.widget("w", "{}")), no_wait(), 0, "Installed");
    let owner = json!({"apiVersion": format!("{}/v1", kind.group), "kind": "Widget", "name": "w", "uid": stage.uid(&kind.resource(), "w")});
    let set = yaml(&stateful_set("db", 1, "whenDeleted: Delete"));
    stage.ns.apply(merged(set, json!({"metadata": {"ownerReferences": [owner]}})));
    let owners =
        || stage.ns.get(CLAIMS, "data-db-0").unwrap_or_default()["metadata"]["ownerReferences"].to_string();
    wait_until("the StatefulSet to own its claim", || owners().contains("StatefulSet"));

    stage.apply(&bare, no_wait(), 0, "Upgraded");
    assert_contains!(stage.log(), "`data-db-0`", "is kept");
    // The garbage collector takes up to 30 s to learn of a new kind.
    stage.ns.kubectl(&["delete", "statefulset", "db", "--ignore-not-found"]).ok();
    wait_until("the garbage collector", || !owners().contains("StatefulSet"));
    assert_contains!(owners(), "Namespace");
}
