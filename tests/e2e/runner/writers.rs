//! One writer at a time.

use helm_job_tests::*;
use nix::sys::signal::Signal;
use serde_json::json;

use super::{fixtures::*, stage::*};

alone!(
    a_paused_runners_helm_does_not_outlive_its_lease,
    nothing_that_a_script_started_outlives_a_killed_runner,
    a_lease_that_a_quota_refuses_is_warned_of,
    two_deployed_records_are_noticed_and_repaired,
    helm_does_not_build_on_a_revision_that_came_after_the_plan,
    nor_does_a_rollback,
    a_revision_that_pre_uninstall_makes_is_uninstalled_too,
    a_release_that_was_replaced_during_pre_uninstall_stays,
    on_failure_leaves_a_revision_that_came_after_its_own,
);

/// How many processes have this text in their command line.
fn processes_with(text: &str) -> usize {
    let command_lines = std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .map(|entry| std::fs::read(entry.path().join("cmdline")));
    command_lines.flatten().filter(|line| String::from_utf8_lossy(line).contains(text)).count()
}

fn a_paused_runners_helm_does_not_outlive_its_lease(stage: &Stage) {
    let mut hook = yaml(&as_hook(&pod("gated", &busybox(), "true"), "pre-upgrade"));
    hook["spec"]["containers"][0]["envFrom"] = json!([{"configMapRef": {"name": "gate"}}]);
    let chart = Chart::settings("demo");
    let slow = chart.clone().version("2.0.0").template("gated", serde_saphyr::to_string(&hook).unwrap());
    stage.apply(&chart, json!({}), 0, "Installed");
    let paused = stage.command("apply", &slow, json!({"helmValues": {"greeting": "old"}})).spawn();
    stage.await_uid("pods", "gated");
    paused.signal(Signal::SIGSTOP);
    assert!(processes_with(&stage.ns.name) > 0);

    // The successor does not run the hook, but waits for it.
    let successor = stage.command("apply", &chart, json!({"helmValues": {"greeting": "new"}})).spawn();
    wait_until("the successor to take over", || successor.stderr_so_far().contains("marking it failed"));
    stage.ns.apply(config_map("gate", "{}"));
    successor.wait().reports(0, "Upgraded");
    assert_eq!(processes_with(&stage.ns.name), 0);
    paused.signal(Signal::SIGCONT);
    assert_contains!(paused.wait().reports(1, "Interrupted")["message"], "Lease");
    assert_eq!(
        (stage.setting("greeting"), stage.revisions().join(" ")),
        ("new".into(), "superseded failed deployed".into())
    );
}

fn nothing_that_a_script_started_outlives_a_killed_runner(stage: &Stage) {
    let gate = Gate::new(&stage.ns);
    let daemon = script(&stage.ns, "daemon", &format!("trap '' TERM HUP; {}", gate.script()));
    let spec = json!({"preInstall": format!("(setsid {daemon} >/dev/null 2>&1 &); sleep 9999")});
    let runner = stage.command("apply", &Chart::settings("demo"), spec).spawn();
    gate.await_run();
    assert!(processes_with(&daemon) > 0);
    runner.signal(Signal::SIGKILL);
    wait_until("the script's daemon to end", || processes_with(&daemon) == 0);
}

fn a_lease_that_a_quota_refuses_is_warned_of(stage: &Stage) {
    let ns = &stage.ns;
    ns.kubectl(&["create", "quota", "q", "--hard=count/leases.coordination.k8s.io=0"]).ok();
    wait_until("the quota to count", || ns.object("resourcequotas", "q")["status"]["used"].is_object());
    let report = stage.command("apply", &Chart::settings("demo"), json!({})).run().reports(0, "Installed");
    assert_contains!(report["warnings"], "the Lease was refused", "exceeded quota");
}

fn two_deployed_records_are_noticed_and_repaired(stage: &Stage) {
    let (chart, record) = (Chart::settings("demo"), "sh.helm.release.v1.app.v1");
    let spec = json!({"helmValues": {"greeting": "second"}});
    stage.apply(&chart, json!({}), 0, "Installed");
    let deployed = stage.ns.object("secrets", record);
    stage.apply(&chart, spec.clone(), 0, "Upgraded");
    // What a late helm does: its objects, and then its record.
    stage.ns.patch("configmaps", APP, json!({"data": {"greeting": "hello"}}));
    stage.ns.patch(
        "secrets",
        record,
        json!({"data": deployed["data"], "metadata": {"labels": {"status": "deployed"}}}),
    );

    let report = stage.command("check", &chart, spec.clone()).run().reports(0, "Unchanged");
    assert_contains!(report["drift"]["message"], "2 revisions are deployed");
    stage.apply(&chart, spec, 0, "Upgraded");
    assert_eq!(
        (stage.setting("greeting"), stage.revisions().join(" ")),
        ("second".into(), "superseded superseded deployed".into())
    );
}

fn helm_does_not_build_on_a_revision_that_came_after_the_plan(stage: &Stage) {
    let chart = Chart::settings("demo");
    stage.apply(&chart, json!({}), 0, "Installed");
    let (first, edit) = (stage.setting("greeting"), json!({"helmValues": {"greeting": "edited"}}));
    let rollback = json!({"preInstall": format!("helm rollback {APP} 1 -n {}", stage.ns.name)});
    let message = stage.apply(&chart, merged(edit.clone(), rollback), 3, "ReleaseBusy");
    assert_contains!(message, "another helm has made revision 2");
    assert_eq!(stage.revisions(), ["superseded", "deployed"]);
    assert_eq!(stage.setting("greeting"), first);
    assert_contains!(stage.apply(&chart, edit, 0, "Upgraded"), "revision 3");
}

fn nor_does_a_rollback(stage: &Stage) {
    let chart = Chart::settings("demo");
    stage.apply(&chart, json!({}), 0, "Installed");
    stage.apply(&chart, json!({"helmValues": {"greeting": "second"}}), 0, "Upgraded");
    let front = ApiFront::start(&stage.ns);
    let upgrade = stage.plain_helm(stage.helm, &chart, &["--set", "greeting=third"]);
    // The records are read once more with the Lease, and then the objects.
    front.before(&["/leases", "/secrets", "/configmaps/app"], move || drop(upgrade.ok()));
    let rollback = stage.ns.job_runner(stage.helm, &["rollback", APP, "-o", "json"]);
    let report = rollback.env("KUBECONFIG", &front.kubeconfig).run().reports(3, "ReleaseBusy");
    assert_contains!(report["message"], "another helm has made revision 3");
    assert_eq!(stage.revisions(), ["superseded", "superseded", "deployed"]);
    assert_eq!(stage.setting("greeting"), "third");
}

fn a_revision_that_pre_uninstall_makes_is_uninstalled_too(stage: &Stage) {
    let chart = Chart::settings("demo");
    let drained = Chart::settings("demo").version("2.0.0").template("extra", config_map("extra", "{}"));
    let drain =
        format!("helm upgrade {APP} {} -n {}", drained.folder_at(&stage.ns, "drained"), stage.ns.name);
    let spec = json!({"preUninstall": drain});
    stage.apply(&chart, spec.clone(), 0, "Installed");
    let failing = chart
        .clone()
        .template("left", config_map("left", "{}"))
        .template("hook", as_hook(&config_map("Invalid_Name", "{}"), "post-upgrade"));
    stage.plain_helm(stage.helm, &failing, &[]).run().exits(1);
    assert!(stage.ns.get("configmaps", "left").is_some());
    stage.command("uninstall", &chart, spec).run().reports(0, "Uninstalled");
    assert_eq!(stage.revisions(), [""; 0]);
    assert_eq!([APP, "extra", "left"].map(|name| stage.ns.get("configmaps", name)), [None, None, None]);
}

fn a_release_that_was_replaced_during_pre_uninstall_stays(stage: &Stage) {
    let (chart, other) = (Chart::settings("demo"), Chart::settings("other").folder(&stage.ns));
    let spec = json!({"preUninstall": format!("helm uninstall {APP} && helm install {APP} {other}")});
    stage.apply(&chart, spec.clone(), 0, "Installed");
    let report = stage.command("uninstall", &chart, spec).run().reports(3, "OwnedByOther");
    assert_contains!(report["message"], "other");
    assert_eq!((stage.revisions(), stage.setting("greeting")), (vec!["deployed".to_owned()], "hello".into()));
}

fn on_failure_leaves_a_revision_that_came_after_its_own(stage: &Stage) {
    let chart = Chart::settings("demo");
    stage.apply(&chart, json!({}), 0, "Installed");
    let hotfix = format!("helm upgrade {APP} {} --set greeting=hotfix; exit 1", chart.folder(&stage.ns));
    let spec = json!({"helmValues": {"greeting": "second"}, "postInstall": hotfix, "onFailure": "Rollback"});
    assert_contains!(stage.apply(&chart, spec, 1, "ScriptFailed"), "another helm has made revision 3");
    assert_eq!(stage.revisions(), ["superseded", "superseded", "deployed"]);
    assert_eq!(stage.setting("greeting"), "hotfix");
}
