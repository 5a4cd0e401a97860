//! Who approved a plan.

use super::{approval::APPROVE, replica::*, *};
use crate::runner::fixtures::account;

const APPROVED_BY: &str = "plugin-helm-chart.kloudlite.github.com/approved-by";

impl Scene {
    /// Of each revision.
    fn approvals(&self, name: &str) -> Vec<Value> {
        self.json(&["history", name]).as_array().unwrap().iter().map(|it| it["approval"].clone()).collect()
    }

    fn approver(&self, name: &str) -> String {
        let user = account(&self.ns, name, "cluster-admin");
        let may =
            || self.ns.kubectl(&["auth", "can-i", "patch", "helmcharts", "--as", &user]).run().code == 0;
        wait_until("the role to hold", may);
        user
    }
}

#[test]
fn a_revision_keeps_the_name_of_its_approver_and_nobody_can_give_anothers() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    let [first_user, second_user] = ["first", "second"].map(|name| scene.approver(name));
    scene.create("app", json!({"approval": "Manual"}));
    let first = scene.await_plan("app", &Value::Null);
    let annotate = |annotations: Value| {
        let patch = json!({"metadata": {"annotations": annotations}}).to_string();
        ns.kubectl(&["patch", "hchart", "app", "--type=merge", "-p", &patch, "--as", &second_user]).run()
    };
    let forged = annotate(json!({APPROVE: first["id"], APPROVED_BY: first_user})).exits(1);
    assert_contains!(forged.stderr, "may name only the caller", &second_user);
    assert_eq!((ns.runs("app"), ns.revisions("app").len()), (1, 0));

    scene.cli(&["approve", "app"]).env("HELM_KUBEASUSER", &first_user).ok();
    let id = first["id"].as_str().unwrap();
    assert_contains!(ns.await_event("app", "Approved")["message"], id, &first_user);

    ns.edit_chart("app", json!({"helmValues": {"greeting": "second"}}));
    let second = scene.await_plan("app", &first);
    annotate(json!({APPROVE: second["id"]})).exits(0);
    ns.await_revision("app", 2);
    ns.helm(Helm::V4, &["rollback", "app", "1"]).ok();
    assert_eq!(
        scene.approvals("app"),
        [json!({"plan": id, "by": first_user}), json!({"plan": second["id"]}), Value::Null]
    );
    let table = Vec::from_iter(scene.cli(&["history", "app"]).ok().split_whitespace()).join(" ");
    assert_contains!(table, format!("plan {id} approved by {first_user}"), "approved by nobody known");
}

#[test]
fn a_restore_with_an_approval_is_admitted_and_approves_nothing() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    scene.create("app", json!({"approval": "Manual", "deletionPolicy": "Orphan"}));
    let plan = scene.await_plan("app", &Value::Null);
    let mut backup = as_backed_up(ns.object("helmcharts", "app"));
    backup["metadata"]["annotations"] = json!({APPROVE: plan["id"], APPROVED_BY: "someone else"});
    ns.delete("helmcharts", "app");
    ns.await_gone("app");
    ns.apply(backup);
    scene.await_plan("app", &plan);
    assert_eq!((ns.revisions("app").len(), ns.get("configmaps", "app")), (0, None));
    scene.cli(&["approve", "app"]).ok();
    assert_ne!(scene.approvals("app")[0]["by"], "someone else");
}

#[test]
fn the_name_on_a_pipeline_reaches_its_step() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let (ns, user) = (&scene.ns, scene.approver("lead"));
    ns.apply(scene.pipeline(&[json!({"release": {"name": "db"}, "approval": "Manual"})]));
    let plan = scene.await_plan("db", &Value::Null);
    wait_until("the pipeline to show the plan", || {
        ns.object("helmpipelines", "platform")["status"]["steps"][0]["plan"] == plan["id"]
    });
    let patch = json!({"metadata": {"annotations": {APPROVE: plan["id"], APPROVED_BY: user}}}).to_string();
    let approve = || ns.kubectl(&["patch", "hpipe", "platform", "--type=merge", "-p", &patch]);
    assert_contains!(approve().run().exits(1).stderr, "may name only the caller");
    approve().args(&["--as", &user]).ok();
    ns.await_pipeline_ready("platform");
    assert_eq!(scene.approvals("db"), [json!({"plan": plan["id"], "by": user})]);
}

#[test]
fn an_operator_that_cannot_see_the_policies_does_not_start_with_the_verb_required() {
    let (_operator, ns) = (shared_operator(), Namespace::restricted());
    let flags = ["--require-approve-verb", "--watch-namespace", &ns.name, "--health-probe-bind-address=0"];
    let operator = cmd("helm-job-operator", &flags).env("KUBECONFIG", namespaced_operator(&ns));
    let said = operator.args(&["--metrics-bind-address=0"]).run().exits(1).stderr;
    assert_contains!(said, "approvals.requireVerb", "without watchNamespace");
}
