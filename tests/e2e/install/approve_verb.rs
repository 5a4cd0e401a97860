//! `approvals.requireVerb`.

use super::*;
use crate::runner::fixtures::account;

#[test]
fn an_editor_neither_approves_nor_rolls_back_nor_turns_approval_off_without_the_verb() {
    let (deployed, ns, repository) = (Deployed::take(), Namespace::restricted(), Server::start());
    cmd("job-runner", &["apply", NAME, &chart(), "-n", OPERATOR_NAMESPACE, "--values", &deployed.values])
        .args(&["--set", "approvals.requireVerb=true"])
        .ok();
    let resources = "--resource=helmcharts,helmpipelines";
    ns.kubectl(&["create", "role", "editor", "--verb=get,list,create,patch", resources]).ok();
    let (editor, lead) = (account(&ns, "editor", "view"), account(&ns, "lead", "helm-job-operator-approver"));
    ns.kubectl(&["create", "rolebinding", "editors", "--role=editor", "--user", &editor, "--user", &lead])
        .ok();

    let source = repository.publish(&Chart::settings("settings"));
    let step = json!({"chart": source, "release": {"name": "db"}});
    ns.create_chart("app", json!({"chart": source, "deletionPolicy": "Orphan"}));
    ns.apply(helm_pipeline("platform", json!({"defaults": {"approval": "Manual"}, "pipeline": [step]})));
    ns.await_ready("app");
    let patch = |user: &str, object: &str, spec: Value| {
        let patch = json!({"spec": spec}).to_string();
        ns.kubectl(&["patch", object, "--type=merge", "-p", &patch, "--as", user]).run()
    };
    patch(&editor, "hchart/app", json!({"approval": "Manual", "helmValues": {"greeting": "new"}})).exits(0);
    ["app", "db"].into_iter().for_each(|name| _ = ns.await_reason(name, "AwaitingApproval"));
    let as_user =
        |user: &str, args: &[&str]| ns.job_runner(Helm::V4, args).env("HELM_KUBEASUSER", user).run();

    let mut renamed = step.clone();
    (renamed["release"]["name"], renamed["approval"]) = (json!("other"), json!("Automatic"));
    for refused in [
        patch(&editor, "hpipe/platform", json!({"pipeline": [renamed, step]})),
        as_user(&editor, &["approve", "app"]),
        as_user(&editor, &["approve", "platform"]),
        as_user(&editor, &["rollback", "app", "1"]),
        patch(&editor, "hchart/app", json!({"approval": null})),
        patch(&editor, "hchart/db", json!({"approval": null})),
        patch(&editor, "hpipe/platform", json!({"defaults": {"approval": null}})),
        patch(&editor, "hpipe/platform", json!({"pipeline": [renamed]})),
    ] {
        assert_contains!(refused.exits(1).stderr, "takes the RBAC verb approve");
    }
    assert_eq!(["app", "db"].map(|name| ns.revisions(name).len()), [1, 0]);

    for args in [["approve", "app"], ["rollback", "app"], ["approve", "platform"]] {
        as_user(&lead, &args).exits(0);
    }
    assert_eq!(["app", "db"].map(|name| ns.revisions(name).len()), [3, 1]);
    let other = |name: &str| json!({"chart": source, "release": {"name": name}, "suspend": true, "deletionPolicy": "Orphan"});
    let with_steps = |user: &str, steps: Value| patch(user, "hpipe/platform", json!({"pipeline": steps}));
    renamed["suspend"] = true.into();
    renamed["deletionPolicy"] = "Orphan".into();
    with_steps(&editor, json!([other("added"), step])).exits(0);
    with_steps(&lead, json!([step, renamed])).exits(0);
    with_steps(&editor, json!([step, renamed, other("later")])).exits(0);
    for steps in [json!([renamed, step, other("later")]), json!([step, renamed])] {
        assert_contains!(with_steps(&editor, steps).exits(1).stderr, "takes the RBAC verb approve");
    }
    patch(&lead, "hpipe/platform", json!({"defaults": {"approval": null}})).exits(0);
    wait_until("the step to follow", || ns.object("helmcharts", "db")["spec"]["approval"] != "Manual");
    ns.kubectl(&["delete", "hchart/app", "hpipe/platform", "--timeout=2m"]).ok();
}
