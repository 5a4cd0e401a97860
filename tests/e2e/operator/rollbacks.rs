//! `rollback` of a managed release: in a Job, and on this machine.

use super::*;
use crate::runner::fixtures::account;

const ROLLBACK: &str = "plugin-helm-chart.kloudlite.github.com/rollback";
/// The flags of each way, and what it prints once no other run can start.
const WAYS: [(&[&str], &str); 2] = [(&[], "the operator is rolling"), (&["--local"], "suspended HelmChart")];

impl Scene {
    /// With a revision for each greeting.
    fn install_in_turn(&self, name: &str, greetings: [&str; 2]) {
        self.install(name, json!({"helmValues": {"greeting": greetings[0]}}));
        self.ns.edit_chart(name, json!({"helmValues": {"greeting": greetings[1]}}));
        self.ns.await_revision(name, 2);
    }

    /// Asks for a rollback while a run is at the gate, and then opens that.
    fn roll_back_at_gate(&self, (flags, waiting): (&[&str], &str)) -> Output {
        self.await_gate();
        let rollback = self.cli(&["rollback", "web"]).args(flags).spawn();
        wait_until("the rollback to wait for the run", || rollback.stderr_so_far().contains(waiting));
        self.open_gate();
        rollback.wait()
    }
}

#[test]
fn whoever_may_patch_a_helmchart_rolls_it_back_with_no_plan_to_approve() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    scene.install_in_turn("web", ["good", "bad"]);
    ns.edit_chart("web", json!({"approval": "Manual", "helmValues": {"greeting": "worse"}}));
    scene.await_plan("web", &Value::Null);
    let on_call = account(ns, "on-call", "view");
    let resources = "--resource=helmcharts.plugin-helm-chart.kloudlite.github.com,helmpipelines";
    ns.kubectl(&["create", "role", "patch", "--verb=get,list,patch", resources]).ok();
    ns.kubectl(&["create", "rolebinding", "patch", "--role=patch", "--user", &on_call]).ok();
    wait_until("the role to hold", || {
        ns.kubectl(&["auth", "can-i", "patch", "helmcharts", "--as", &on_call]).run().code == 0
    });
    let roll_back = |more: &[&str]| {
        let command = scene.cli(&["rollback", "web", "-o", "json"]).args(more);
        command.env("HELM_KUBEASUSER", &on_call).run()
    };

    assert_contains!(roll_back(&["--local"]).reports(1, "Forbidden")["message"], "secrets");
    assert_contains!(roll_back(&["9"]).reports(2, "InvalidSpec")["message"], "no revision 9");
    let chart = ns.await_reason("web", "AwaitingApproval");
    assert_eq!((ns.revisions("web").len(), &chart["spec"]["suspend"]), (2, &Value::Null));

    assert_eq!(roll_back(&[]).reports(0, "Done")["release"]["revision"], 3);
    assert_eq!(scene.greeting("web"), "good");
    assert_eq!(ns.await_reason("web", "RolledBack")["status"]["rolledBackTo"], "1");
    assert_contains!(scene.cli(&["logs", "web"]).ok(), "back to revision 1");
    assert_eq!(scene.json(&["history", "web"])[2]["approval"], Value::Null);
}

#[test]
fn the_bare_annotation_rolls_back_once_and_not_after_a_restore() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    scene.install_in_turn("web", ["good", "bad"]);
    let ask =
        |value: &str| ns.patch("helmcharts", "web", json!({"metadata": {"annotations": {ROLLBACK: value}}}));
    ask("last");
    assert_contains!(ns.await_event("web", "NotRolledBack")["message"], "neither a revision nor `previous`");
    assert_eq!(ns.revisions("web").len(), 2);
    ask("previous");
    ns.await_reason("web", "RolledBack");
    assert_eq!(scene.greeting("web"), "good");
    scene.cli(&["resume", "web"]).ok();
    assert_eq!((scene.greeting("web"), ns.revisions("web").len()), (json!("bad"), 4));

    ns.edit_chart("web", json!({"deletionPolicy": "Orphan"}));
    let mut backup = as_backed_up(ns.object("helmcharts", "web"));
    backup["metadata"]["annotations"] = json!({ROLLBACK: "previous"});
    ns.delete("helmcharts", "web");
    ns.await_gone("web");
    ns.apply(backup);
    assert_contains!(ns.await_ready("web")["status"]["rollback"]["result"]["message"], "passed over");
    assert_eq!(scene.greeting("web"), "bad");
}

#[test]
fn a_request_that_comes_back_with_a_backup_is_passed_over() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    scene.install_in_turn("web", ["good", "bad"]);
    scene.cli(&["rollback", "web"]).ok();
    let request = ns.object("helmcharts", "web")["metadata"]["annotations"][ROLLBACK].take();
    scene.cli(&["resume", "web"]).ok();
    ns.patch("helmcharts", "web", json!({"metadata": {"annotations": {ROLLBACK: request}}}));
    ns.await_event("web", "NotRolledBack");
    assert_contains!(scene.cli(&["status", "web"]).ok(), "not done:", "passed over");
    assert_eq!((scene.greeting("web"), ns.revisions("web").len()), (json!("bad"), 4));
}

#[test]
fn one_whose_pod_cannot_start_takes_the_corrected_image() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    scene.install_in_turn("web", ["good", "bad"]);
    ns.edit_chart("web", json!({"suspend": true, "jobVars": {"image": format!("{}-absent", busybox())}}));
    ns.await_reason("web", "Suspended");
    let rollback = scene.cli(&["rollback", "web"]).spawn();
    ns.await_chart("web", "rolling back", |chart| {
        chart["status"]["lastRun"]["action"] == "Rollback" && chart["status"]["lastRun"]["jobUid"].is_string()
    });
    ns.edit_chart("web", json!({"jobVars": null}));
    rollback.wait().exits(0);
    assert_eq!(scene.greeting("web"), "good");
}

#[test]
fn after_one_that_failed_the_next_returns_to_the_same_revision() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    let with_pod = scene.repository.publish(&Chart::settings("settings").version("2.0.0").with_deployment());
    let good = json!({"greeting": "good", "image": format!("{}-absent", busybox())});
    scene.install("web", json!({"chart": with_pod, "helmValues": good, "wait": false}));
    ns.edit_chart("web", json!({"chart": scene.chart, "helmValues": {"greeting": "bad"}, "wait": true}));
    ns.await_revision("web", 2);
    scene.cli(&["rollback", "web", "--timeout=2s"]).run().exits(1);
    assert_contains!(scene.json(&["rollback", "web", "--no-wait"])["message"], "back to revision 1");
    assert_eq!(scene.greeting("web"), "good");
}

#[test]
fn with_no_operator_it_runs_here_and_is_not_repeated_when_one_comes() {
    let (operator, scene) = (ExclusiveOperator::take(), Scene::new());
    scene.install_in_turn("web", ["good", "bad"]);
    operator.stop();
    assert_contains!(
        scene.cli(&["rollback", "web"]).run().exits(0).stderr,
        "no operator has taken the request"
    );
    operator.restart(&[]);
    scene.ns.await_reason("web", "RolledBack");
    assert_eq!(
        (scene.greeting("web"), scene.ns.revisions("web").len(), scene.ns.runs("web")),
        (json!("good"), 3, 2)
    );
}

#[test]
fn before_a_run_has_made_its_revision_it_returns_to_the_one_that_that_replaces() {
    let _operator = shared_operator();
    for way in WAYS {
        let scene = Scene::new();
        scene.install_in_turn("web", ["old", "good"]);
        scene.ns.edit_chart("web", json!({"helmValues": {"greeting": "bad"}, "preInstall": GATE}));
        scene.roll_back_at_gate(way).exits(0);
        assert_eq!(scene.greeting("web"), "good");
    }
}

#[test]
fn it_undoes_nothing_if_the_run_that_it_waited_for_has_made_no_revision() {
    let _operator = shared_operator();
    for (way, code) in WAYS.into_iter().zip([0, 3]) {
        let scene = Scene::new();
        scene.install_in_turn("web", ["first", "second"]);
        scene.ns.edit_chart("web", json!({"preInstall": format!("{GATE}\nexit 1")}));
        let ended = scene.roll_back_at_gate(way).exits(code);
        assert_contains!(ended.stderr, "has made no revision", "still at revision 2");
        assert_eq!(scene.ns.revisions("web"), ["superseded", "deployed"]);
        assert_eq!(scene.json(&["list"])[0]["suspended"], true);
        scene.cli(&["rollback", "web"]).args(way.0).ok();
        assert_eq!(scene.greeting("web"), "first");
    }
}
