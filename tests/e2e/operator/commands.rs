//! The commands on HelmCharts and pipelines in the cluster.

use std::os::unix::fs::symlink;

use super::*;
use crate::runner::fixtures::{account, changes};

fn flags(entry: &Value) -> Vec<&'static str> {
    ["awaitingApproval", "drifted", "outdated", "suspended", "unhealthy"]
        .into_iter()
        .filter(|flag| entry[flag] == true)
        .collect()
}

#[test]
fn a_rollback_sticks_shows_everywhere_and_ends_with_resume() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    scene.install("app", json!({"release": {"name": "shop"}, "drift": {"mode": "Correct"}}));
    ns.edit_chart("app", json!({"helmValues": {"greeting": "bad"}}));
    ns.await_revision("app", 2);
    let refused = scene.cli(&["rollback", "app", "7", "-o", "json"]).run().reports(2, "InvalidSpec");
    assert_contains!(refused["message"], "no revision 7", "1 (superseded), 2 (deployed)");
    assert_eq!(
        (ns.revisions("shop").len(), &ns.object("helmcharts", "app")["spec"]["suspend"]),
        (2, &Value::Null)
    );

    // By the name of its release.
    assert_contains!(
        scene.cli(&["rollback", "shop"]).run().exits(0).stderr,
        "the operator is rolling HelmChart",
        "job-runner resume app"
    );
    ns.await_chart("app", "Drifted", |chart| {
        condition(chart, "Drifted")["message"].to_string().contains("as revision 3")
    });
    assert_eq!((scene.greeting("shop"), ns.runs("app")), (json!("hello"), 4));
    assert_eq!(flags(&scene.json(&["list"])[0]), ["drifted", "suspended"]);
    let table = ns.kubectl(&["get", "hchart"]).ok();
    let [heading, row] =
        [0, 1].map(|line| table.lines().nth(line).unwrap().split_whitespace().collect::<Vec<_>>().join(" "));
    assert_eq!(heading, "NAME READY CHART VERSION REVISION HEALTHY DRIFTED SUSPENDED MESSAGE AGE");
    assert_contains!(row, "False settings 1.0.0 3 True True true rolled back on request to revision 1");
    assert_contains!(scene.cli(&["history", "app"]).ok(), "Rollback to 1");
    assert_contains!(scene.json(&["diff", "app"])["changes"][0]["diff"], "+  greeting: bad");
    assert_contains!(
        scene.cli(&["reconcile", "app", "-o", "json"]).run().reports(1, "Suspended")["message"],
        "resume"
    );

    // As a GitOps tool would apply it again.
    ns.edit_chart("app", json!({"drift": null, "suspend": false}));
    let held = ns.await_chart("app", "the edit to be seen", |chart| {
        condition(chart, "Ready")["observedGeneration"] == chart["metadata"]["generation"]
    });
    assert_eq!((&condition(&held, "Ready")["reason"], ns.runs("app")), (&json!("RolledBack"), 4));
    assert_eq!(
        scene.cli(&["resume", "app", "-o", "json"]).run().reports(0, "Upgraded")["release"]["revision"],
        4
    );
    assert_eq!((scene.greeting("shop"), flags(&scene.json(&["list"])[0]).len()), (json!("bad"), 0));
}

#[test]
fn a_rollback_of_a_failed_upgrade_shows_too() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    for (name, mode) in [("ours", "Ignore"), ("helms", "Report")] {
        scene.install(name, json!({"retries": 0, "drift": {"mode": mode}}));
        ns.edit_chart(name, json!({"postInstall": "false", "helmValues": {"greeting": "bad"}}));
        ns.await_stalled(name, "ScriptFailed");
    }
    scene.cli(&["rollback", "ours", "1", "--local"]).ok();
    ns.helm(Helm::V4, &["rollback", "helms", "1"]).ok();
    for name in ["ours", "helms"] {
        let chart = ns.await_chart(name, "Drifted", |chart| condition(chart, "Drifted")["status"] == "True");
        // Plain helm notes no version on the record, and the operator reads no more of it.
        let version = if name == "ours" { "1.0.0" } else { "unknown" };
        assert_eq!(chart["status"]["shown"], json!({"version": version, "revision": 3}));
        assert_eq!(condition(&chart, "Healthy")["status"], "Unknown");
    }
    assert_eq!(scene.cli(&["list"]).ok().matches("settings 1.0.0  3").count(), 2);
}

#[test]
fn diff_and_reconcile_tell_of_drift() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    scene.install("app", json!({"interval": "1000h"}));
    ns.patch("configmaps", "app", json!({"data": {"greeting": "edited"}}));
    assert_contains!(
        scene.cli(&["diff", "app", "--exit-code"]).run().exits(0).stdout,
        "drifted",
        "ConfigMap `app`"
    );
    assert_eq!(scene.json(&["reconcile", "app"])["drift"]["corrected"], Value::Null);
    assert_eq!((flags(&scene.json(&["list"])[0]), scene.greeting("app")), (vec!["drifted"], json!("edited")));

    ns.edit_chart("app", json!({"drift": {"mode": "Correct"}}));
    assert_contains!(scene.cli(&["diff", "app", "--exit-code"]).run().exits(4).stdout, "-  greeting: edited");
    assert_eq!(scene.json(&["reconcile", "app"])["drift"]["corrected"], true);
    assert_eq!(scene.greeting("app"), "hello");

    ns.edit_chart(
        "app",
        json!({"healthChecks": [{"apiVersion": "v1", "kind": "ConfigMap", "current": "a =="}]}),
    );
    assert_contains!(scene.cli(&["diff", "app"]).run().exits(2).stderr, "healthChecks[0].current");
}

#[test]
fn commands_that_start_work_end_as_apply_does() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    let run = |args: &[&str], code, reason| scene.cli(args).args(&["-o", "json"]).run().reports(code, reason);
    scene.install("app", json!({"preInstall": "echo from-app", "retries": 0}));
    scene.install("neighbour", json!({"preInstall": "echo from-neighbour"}));
    assert_eq!(run(&["reconcile", "app"], 0, "Unchanged")["release"]["revision"], 1);
    assert_eq!(run(&["reconcile", "hchart/app", "--force"], 0, "Upgraded")["release"]["revision"], 2);
    let log = scene.cli(&["logs", "app"]).ok();
    assert!(log.contains("\npreInstall: from-app") && !log.contains("neighbour"), "{log}");

    for (change, code, reason) in [
        (json!({}), 0, "Unchanged"),
        (json!({"preInstall": "echo no good; exit 1"}), 1, "ScriptFailed"),
        (json!({"chart": {"digest": sha256(b"")}}), 3, "VerificationFailed"),
        (json!({"chart": {"version": "9.9.9"}}), 2, "ChartNotFound"),
        (json!({"rbac": {"scope": "Cluster"}}), 3, "NotTrusted"),
    ] {
        run(&["suspend", "app"], 0, "Done");
        ns.edit_chart("app", change);
        run(&["resume", "app"], code, reason);
        if reason == "ScriptFailed" {
            assert_contains!(scene.cli(&["logs", "app", "--failed"]).ok(), "no good");
        }
    }
    run(&["reconcile", "app"], 3, "NotTrusted");
    assert_eq!(ns.revisions("app").len(), 2);

    scene.create(
        "slow",
        json!({"preInstall": format!("echo before\n{GATE}\necho after"), "jobVars": dedicated()}),
    );
    let following = scene.cli(&["logs", "slow", "--follow"]).spawn();
    scene.await_gate();
    scene.open_gate();
    let log = following.wait().exits(0).stdout;
    assert_eq!(
        ["preInstall: before", "preInstall: after", "revision 1"].map(|line| log.matches(line).count()),
        [1; 3],
        "{log}"
    );
}

#[test]
fn status_list_and_outdated_show_what_needs_attention() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let (ns, long) = (&scene.ns, "n".repeat(53));
    let chart = Chart::settings("a-chart-with-a-rather-long-name").with_deployment();
    let values = json!({"image": format!("{}/absent:1", env("E2E_REGISTRY"))});
    scene.install(
        &long,
        json!({"chart": scene.repository.publish(&chart), "wait": false, "helmValues": values}),
    );
    scene.repository.publish(&chart.version("1.1.0"));
    ns.edit_chart(&long, json!({"interval": "1000h"}));
    assert_contains!(scene.cli(&["reconcile", &long]).run().exits(0).stderr, "is not healthy");
    ns.await_chart(&long, "checked", |chart| chart["status"]["chart"]["latestVersion"] == "1.1.0");
    ns.patch("helmcharts", &long, json!({"metadata": {"labels": {"test": ns.name}}}));
    scene.install("other", json!({}));

    let selector = format!("test={}", ns.name);
    let list = scene.cli(&["list", "-A", "-l", &selector]).ok();
    assert_contains!(list, "NAMESPACE", "unhealthy", "outdated");
    assert!(list.lines().all(|line| line.chars().count() <= 100) && !list.contains("other"), "{list}");
    let outdated = scene.json(&["outdated", "-l", &selector]);
    assert_eq!([&outdated["installed"], &outdated["newest"]], ["1.0.0", "1.1.0"]);
    let status = eventually("the pull to fail", || {
        Some(scene.cli(&["status", &long]).ok()).filter(|it| it.contains("absent:1"))
    });
    assert!(status.lines().all(|line| line.chars().count() <= 100), "{status}");
    assert_contains!(
        status,
        "├─ ✓ ConfigMap",
        "└─ ! Deployment web has 0 of 1",
        "   └─ ! Pod web-",
        "1.1.0 is available"
    );
    assert_eq!(scene.json(&["status", &long])["objects"][1]["health"], "Pending");
}

#[test]
fn a_pipeline_is_shown_as_a_graph_and_its_steps_can_be_held() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    let step = |name: &str, needs: &[&str]| json!({"release": {"name": name}, "needs": needs});
    ns.apply(scene.pipeline(&[
        step("base", &[]),
        step("db", &["base"]),
        step("cache", &["base"]),
        step("platform", &["db", "cache"]),
    ]));
    ns.await_pipeline_ready("platform");
    assert_contains!(
        scene.cli(&["status", "platform"]).ok(),
        "●    base",
        "├─●  db",
        "● │  cache",
        "●─┘  platform  db, cache"
    );
    assert_eq!(scene.json(&["status", "hchart/platform"])["kind"], "HelmChart");
    assert_eq!(scene.json(&["reconcile", "platform", "--force"])["message"], "4 of 4 steps are Ready");
    assert_eq!(scene.json(&["history", "platform"]).as_array().unwrap().len(), 8);
    assert_contains!(scene.cli(&["logs", "platform"]).ok(), "[base] ", "[cache] ");
    assert_contains!(
        scene.cli(&["rollback", "platform"]).run().exits(2).stderr,
        "one back at a time",
        "hchart/platform"
    );

    scene.cli(&["rollback", "db"]).ok();
    assert_eq!(ns.object("helmpipelines", "platform")["spec"]["pipeline"][1]["suspend"], true);
    scene.cli(&["suspend", "platform"]).ok();
    assert_contains!(scene.cli(&["resume", "db"]).run().exits(2).stderr, "resume hpipe/platform");
    assert_contains!(
        scene.cli(&["resume", "platform"]).run().exits(1).stderr,
        "step `db`: rolled back",
        "resume db"
    );
    assert_eq!(ns.revisions("db").len(), 3);
    assert_eq!(scene.json(&["resume", "db"])["release"]["revision"], 4);
}

#[test]
fn plan_and_check_look_at_a_managed_release_and_change_nothing() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    scene.install("app", json!({}));
    let file = |name: &str, spec: Value| {
        let mut manifest = helm_chart(name, spec);
        (manifest["spec"]["chart"], manifest["spec"]["release"]) =
            (scene.chart.clone(), json!({"name": "app"}));
        manifest
    };
    ns.run_manifest(Helm::V4, "plan", file("app", json!({}))).run().reports(0, "Unchanged");
    let pending = file("app", json!({"suspend": true, "helmValues": {"greeting": "next"}}));
    let plan = ns.run_manifest(Helm::V4, "plan", pending).run().reports(0, "Planned");
    assert_eq!(changes(&plan), ["update ConfigMap"]);
    assert_contains!(plan["message"], "suspended");
    ns.run_manifest(Helm::V4, "plan", file("rival", json!({}))).run().reports(3, "OwnedByOther");
    ns.run_manifest(Helm::V4, "apply", file("app", json!({}))).run().reports(3, "OwnedByOther");

    ns.patch("configmaps", "app", json!({"data": {"greeting": "edited"}}));
    let check = ns
        .run_manifest(Helm::V4, "check", file("app", json!({"drift": {"mode": "Correct"}})))
        .run()
        .reports(0, "Unchanged");
    assert_contains!(check["drift"]["message"], "greeting");
    assert_eq!((scene.greeting("app"), ns.revisions("app").len()), (json!("edited"), 1));

    let witness = ns.path("ran");
    ns.edit_chart(
        "app",
        json!({"suspend": true, "postRenderers": [{"exec": {"command": ["tee", witness]}}]}),
    );
    assert_contains!(scene.cli(&["diff", "app"]).run().exits(2).stderr, "exec post-renderer");
    assert!(!std::fs::exists(witness).unwrap());
}

#[test]
fn a_wrong_name_or_a_missing_right_is_named_also_through_kubectl() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    scene.install("website", json!({}));
    let runner = cmd("which", &["job-runner"]).ok();
    std::fs::create_dir(ns.path("bin")).unwrap();
    for link in ["bin/kubectl-hchart", "bin/kubectl_complete-hchart"] {
        symlink(runner.trim(), ns.path(link)).unwrap();
    }
    let kubectl =
        |args: &[&str]| cmd("kubectl", args).env("PATH", format!("{}:{}", ns.path("bin"), env("PATH")));
    assert_contains!(
        kubectl(&["hchart", "status", "webste", "-n", &ns.name]).run().exits(2).stderr,
        "not found",
        "did you mean `website`"
    );
    assert_contains!(
        kubectl(&["hchart", "status", "website", "-n", "default"]).run().exits(2).stderr,
        "add -n"
    );
    assert_contains!(
        kubectl(&["hchart", "approve", "--help"]).ok(),
        "Usage: kubectl hchart approve",
        "  kubectl hchart approve web"
    );
    assert_eq!(
        kubectl(&["__complete", "hchart", "status", "-n", &ns.name, "we"]).ok().lines().next(),
        Some("website")
    );

    let (viewer, editor) = (account(ns, "viewer", "view"), account(ns, "editor", "edit"));
    let refused = |user: &str, args: &[&str]| {
        scene.cli(args).env("HELM_KUBEASUSER", user).args(&["-o", "json"]).run().reports(1, "Forbidden")
    };
    for args in
        [&["list"][..], &["status", "website"], &["logs", "website"], &["history", "website"], &["outdated"]]
    {
        assert_contains!(refused(&viewer, args)["message"], "cannot ", "your own rights");
    }
    scene.cli(&["status", "website"]).env("HELM_KUBEASUSER", &editor).ok();
    for args in [&["suspend", "website"][..], &["reconcile", "website"], &["rollback", "website", "1"]] {
        assert_contains!(
            refused(&editor, args)["message"].as_str().unwrap(),
            "cannot patch resource \"helmcharts\""
        );
    }
    assert_eq!((ns.revisions("website").len(), ns.runs("website")), (1, 1));
}

#[test]
fn a_cluster_without_the_crds_says_so() {
    let scene = Scene::new();
    let server = &scene.repository.url;
    let kubeconfig = json!({"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}], "clusters": [{"name": "c", "cluster": {"server": server}}]});
    let kubeconfig = scene.ns.file("kubeconfig", kubeconfig.to_string());
    for args in [&["list"][..], &["status", "web"], &["outdated"]] {
        assert_contains!(
            scene.cli(args).env("KUBECONFIG", &kubeconfig).run().exits(2).stderr,
            "no HelmChart CRD"
        );
    }
}
