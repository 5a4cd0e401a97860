//! What a run says is so: of objects that are missing, of warnings, of last words, and of several releases.

use helm_job_tests::*;
use serde_json::{Value, json};

use super::{fixtures::*, stage::*};

alone!(
    an_unchanged_apply_puts_back_what_is_missing_and_names_the_rest,
    the_api_servers_warnings_are_passed_on
);

fn an_unchanged_apply_puts_back_what_is_missing_and_names_the_rest(stage: &Stage) {
    let mut once = yaml(&job("once", &busybox(), "true"));
    once["spec"]["ttlSecondsAfterFinished"] = 3600.into();
    let chart = Chart::settings("demo")
        .template("extra", config_map("extra", "{a: b}"))
        .template("job", once.to_string());
    let spec = || json!({"wait": false});
    stage.apply(&chart, spec(), 0, "Installed");
    stage.ns.delete("configmaps", "extra");
    stage.ns.kubectl(&["delete", "job", "once"]).ok();
    stage.ns.patch("configmaps", APP, json!({"data": {"greeting": "edited"}}));

    let plan = stage.command("plan", &chart, spec()).run().reports(0, "Planned");
    assert_eq!(changes(&plan), ["create ConfigMap"]);
    assert!(stage.ns.get("configmaps", "extra").is_none());
    for said in [plan["message"].to_string(), stage.apply(&chart, spec(), 0, "Corrected")] {
        assert_contains!(said, "drifted", "ConfigMap `app`");
    }
    assert_eq!(stage.ns.object("configmaps", "extra")["data"]["a"], "b");
    assert!(stage.ns.get("jobs", "once").is_none());
    assert_eq!((stage.setting("greeting"), stage.revisions().len()), ("edited".into(), 1));
    assert_contains!(stage.apply(&chart, spec(), 0, "Unchanged"), "drifted");
}

fn the_api_servers_warnings_are_passed_on(stage: &Stage) {
    let mut web = yaml(&deployment("web", &busybox(), "true"));
    web["spec"]["replicas"] = 0.into();
    web["spec"]["template"]["spec"]["securityContext"] = json!({});
    stage
        .ns
        .kubectl(&[
            "label",
            "--overwrite",
            "namespace",
            &stage.ns.name,
            "pod-security.kubernetes.io/warn=restricted",
        ])
        .ok();
    let chart = Chart::empty("demo").template("web", web.to_string());
    for (verb, reason) in [("plan", "Planned"), ("apply", "Installed")] {
        assert_contains!(
            stage.command(verb, &chart, json!({})).run().reports(0, reason)["warnings"].to_string(),
            "PodSecurity"
        );
    }
}

#[test]
fn what_was_put_back_is_waited_for_until_it_is_ready() {
    let stage = Stage::alone(Helm::V4);
    let mut web = yaml(&pod("web", &busybox(), "sleep 9999"));
    web["spec"]["containers"][0]["envFrom"] = json!([{"configMapRef": {"name": "needed"}}]);
    let chart = Chart::empty("demo").template("web", web.to_string());
    let provide = || stage.ns.kubectl(&["create", "configmap", "needed"]).ok();
    provide();
    stage.apply(&chart, json!({}), 0, "Installed");
    stage.ns.kubectl(&["delete", "pod/web", "configmap/needed"]).ok();
    for _ in 0..2 {
        assert_contains!(stage.apply(&chart, json!({"timeout": "1s"}), 1, "NotReady"), "Pod `web`");
    }
    provide();
    assert_contains!(stage.apply(&chart, json!({}), 0, "Unchanged"), "is ready again");
    assert_contains!(stage.apply(&chart, json!({}), 0, "Unchanged"), "is up to date");
    assert_eq!(stage.revisions(), ["deployed"]);
}

#[test]
fn a_hint_has_a_command_that_works_and_no_secret() {
    let stage = Stage::alone(Helm::V4);
    let folder = Chart::empty("demo").template("bad", "{{ fail `no` }}").folder(&stage.ns);
    let values = format!("{}?token=hunter2hunter2", stage.server.file("values.yaml", "a: b"));
    let said =
        stage.ns.job_runner(Helm::V4, &["plan", APP, &folder, "--values", &values]).run().exits(2).stderr;
    assert_contains!(said, format!("`job-runner template {APP} {folder} --values http"), "other inputs");
    assert!(!said.contains("hunter2"), "{said}");
}

#[test]
fn a_failure_has_its_last_words_whatever_came_before() {
    let stage = Stage::alone(Helm::V4);
    let script = r"for i in $(seq 12); do echo warning $i >&2; done; printf 'caf\351\n'; echo the backup is stale; exit 1";
    let message = stage.apply(&Chart::settings("demo"), json!({"preInstall": script}), 1, "ScriptFailed");
    assert_contains!(message, "warning 12\n  caf\u{fffd}\n  the backup is stale");

    let hook = as_hook(
        &pod("migrate", &busybox(), r"printf 'caf\351\n'; echo no such table; exit 1"),
        "pre-install",
    );
    let message = stage.apply(&Chart::settings("demo").template("hook", hook), json!({}), 1, "HookFailed");
    assert_contains!(message, "no such table");
    assert!(!message.contains("no-hooks") && !message.contains("chartHooks"), "{message}");
}

/// `db`, then `cache`, then `web`, which reads the export of `db`. `cache` is of another team.
fn chain(stage: &Stage, greeting: &str, script: &str) -> String {
    let chart = stage.server.publish(&Chart::settings("demo"));
    let release = |name: &str, team: &str, spec: Value| {
        merged(
            helm_chart(name, merged(json!({"chart": chart}), spec)),
            json!({"metadata": {"labels": {"team": team}}}),
        )
    };
    let db = release("db", "shop", json!({"helmValues": {"greeting": greeting}, "postInstall": script}));
    let export = json!({"viaSecret": "out", "template": "greeting: {{ config `db/greeting` }}"});
    let read = json!([{"secretRef": {"name": "out", "key": "greeting"}, "targetPath": "greeting"}]);
    let all = [
        merged(db, json!({"export": export})),
        release("cache", "infra", json!({"dependsOn": [{"name": "db"}]})),
        release("web", "shop", json!({"dependsOn": [{"name": "cache"}], "valuesFrom": read})),
    ];
    stage.ns.file("releases.yaml", all.map(|it| it.to_string()).join("\n---\n"))
}

#[test]
fn a_chain_is_planned_as_it_is_applied_and_holds_through_what_is_left_out() {
    let stage = Stage::alone(Helm::V4);
    let (ns, report) = (&stage.ns, stage.ns.path("report.json"));
    let run = |args: &[&str]| ns.job_runner(Helm::V4, args).args(&["-o", "json", "--report", &report]).run();
    let reasons = |stdout: &str| Vec::from_iter(stdout.lines().map(|line| yaml(line)["reason"].take()));
    let file = chain(&stage, "one", "true");
    assert_contains!(
        run(&["plan", "-f", &file, "-l", "team=infra"]).exits(1).stderr,
        "would be skipped",
        "/db`"
    );
    assert_contains!(run(&["apply", "-f", &file]).exits(0).stderr, "3 releases: 3 succeeded (3 Installed)");

    ns.delete("secrets", "out");
    assert_eq!(reasons(&run(&["plan", "-f", &file]).exits(0).stdout), ["Planned", "Unchanged", "Unchanged"]);
    assert_contains!(run(&["apply", "-f", &file]).exits(0).stderr, "its export was written");

    let file = chain(&stage, "two", "false");
    assert_eq!(reasons(&run(&["plan", "-f", &file]).exits(0).stdout), ["Planned", "Unchanged", "Planned"]);
    let failed = run(&["apply", "-f", &file, "-l", "team=shop", "-j3"]).exits(1);
    assert_eq!(reasons(&failed.stdout), ["ScriptFailed", "DependencyNotReady"]);
    assert_contains!(failed.stderr, "2 releases: 2 failed (1 DependencyNotReady, 1 ScriptFailed)");
    assert_eq!(yaml(&read(ns, "report.json"))["reason"], "ScriptFailed");
    assert_eq!(ns.revisions("web").len(), 1);
}
