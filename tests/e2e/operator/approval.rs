//! `approval: Manual`.

use super::*;
use crate::runner::{
    fixtures::{as_hook, changes, config_map},
    stage::merged,
};

pub(super) const APPROVE: &str = "plugin-helm-chart.kloudlite.github.com/approve";

impl Scene {
    /// Waits for a plan other than `earlier`, and gives it.
    #[track_caller]
    pub(super) fn await_plan(&self, name: &str, earlier: &Value) -> Value {
        let is_new = |chart: &Value| {
            let id = &chart["status"]["plan"]["id"];
            condition(chart, "Ready")["reason"] == "AwaitingApproval"
                && id.is_string()
                && *id != earlier["id"]
        };
        self.ns.await_chart(name, "awaiting approval", is_new)["status"]["plan"].take()
    }

    pub(super) fn annotate_approval(&self, resource: &str, name: &str, plan: &Value) {
        self.ns.patch(resource, name, json!({"metadata": {"annotations": {APPROVE: plan["id"]}}}));
    }

    #[track_caller]
    fn approve(&self, name: &str, code: i32, reason: &str) -> Value {
        self.cli(&["approve", name, "-o", "json"]).run().reports(code, reason)
    }
}

fn counts(plan: &Value) -> [u64; 3] {
    ["create", "update", "delete"].map(|key| plan[key].as_u64().unwrap())
}

#[test]
fn nothing_is_written_until_the_plan_that_is_shown_is_approved() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    ns.apply(values_secret("values", "first-canary"));
    let spec = json!({"approval": "Manual", "valuesFrom": [{"secretRef": {"name": "values"}}], "preInstall": mark(ns, "script")});
    scene.create("app", spec);
    let first = scene.await_plan("app", &Value::Null);
    assert_eq!(counts(&first), [1, 0, 0]);
    assert_contains!(
        ns.await_event("app", "AwaitingApproval")["message"],
        first["id"].as_str().unwrap(),
        "1 to create",
        "preInstall runs"
    );
    assert_eq!(condition(&ns.object("helmcharts", "app"), "Stalled")["status"], "False");
    // The diff is the Job's, so it needs no helm here.
    let diff = scene.cli(&["diff", "app", "--exit-code"]).env("HELM_BIN", "/absent").run().exits(4).stdout;
    assert_contains!(diff, "create ConfigMap app", "+  greeting: ", "***", first["id"].as_str().unwrap());
    assert_contains!(diff, format!("run script preInstall\n+{}", mark(ns, "script")));
    assert!(!diff.contains("canary"), "{diff}");

    ns.kubectl(&["label", "secret", "values", "backup=daily"]).ok();
    let again = ns.await_chart("app", "planned again", |chart| {
        chart["status"]["lastRun"]["number"] == 2 && chart["status"]["lastRun"]["result"].is_object()
    });
    assert_eq!(again["status"]["plan"]["id"], first["id"]);

    ns.apply(values_secret("values", "second-canary"));
    let second = scene.await_plan("app", &first);
    scene.annotate_approval("helmcharts", "app", &first);
    let stale = scene.cli(&["approve", "app", "--id", first["id"].as_str().unwrap(), "-o", "json"]).run();
    assert_contains!(stale.reports(3, "AwaitingApproval")["message"], second["id"].as_str().unwrap());
    assert_eq!((ns.revisions("app").len(), marks(ns).len(), ns.get("configmaps", "app")), (0, 0, None));

    scene.approve("app", 0, "Installed");
    assert_eq!((scene.greeting("app"), marks(ns)), (json!("second-canary"), vec!["script".into()]));
    assert_eq!(
        (ns.get("secrets", "helm-plan.app"), &ns.object("helmcharts", "app")["status"]["plan"]),
        (None, &Value::Null)
    );
    assert_contains!(scene.approve("app", 2, "InvalidSpec")["message"], "no plan");
}

#[test]
fn a_namespace_is_created_only_after_the_approval() {
    let (operator, scene) = (ExclusiveOperator::take(), Scene::new());
    let ns = &scene.ns;
    operator.restart(&[&format!("--trusted-namespaces={}", ns.name)]);
    let kept = r#"{found: "{{ lookup "v1" "Secret" .Release.Namespace "password" | len }}"}"#;
    let looking = Chart::settings("looking")
        .template("kept", config_map("kept", kept))
        .template("hook", as_hook(&config_map("hook", "{}"), "pre-install"));
    let looking = scene.repository.publish(&looking);
    let passing = Chart::settings("passing")
        .template("kept", config_map("kept", r#"{found: "{{ tpl .Values.extra . }}"}"#));
    let passing = scene.repository.publish(&passing);
    let in_values = r#"{{ lookup "v1" "Secret" .Release.Namespace "password" | len }}"#;
    let rule = json!({"apiGroups": [""], "resources": ["podtemplates"], "verbs": ["list"]});
    let cases = [
        ("plain", 1, json!({"rbac": {"rules": [rule]}, "interval": "3s"})),
        ("wide", 1, json!({"rbac": {"scope": "Cluster"}})),
        ("looking", 3, json!({"chart": looking})),
        ("older", 3, json!({"chart": looking, "jobVars": {"image": Helm::V3.runner_image()}})),
        ("passing", 2, json!({"chart": passing, "helmValues": {"extra": in_values}})),
        ("unwanted", 1, json!({})),
    ]
    .map(|(name, creations, spec)| {
        let target = Namespace::absent();
        let release = json!({"namespace": target.name, "createNamespace": true});
        scene.create(name, merged(spec, json!({"approval": "Manual", "release": release})));
        (name, creations, target)
    });
    let exists = |target: &Namespace| get_cluster_wide("namespaces", &target.name).is_some();
    for (name, creations, target) in &cases {
        if scene.await_plan(name, &Value::Null)["programs"] == true {
            scene.approve(name, 3, "AwaitingApproval");
        }
        assert_eq!(counts(&scene.await_plan(name, &Value::Null)), [*creations, 0, 0], "{name}");
        assert_contains!(scene.cli(&["diff", name]).ok(), format!("namespace `{}` is created", target.name));
    }
    let runs = ns.runs("plain");
    wait_until("the next check", || ns.runs("plain") > runs + 1);
    ns.delete("helmcharts", "unwanted");
    ns.await_gone("unwanted");
    assert!(!cases.iter().any(|(.., target)| exists(target)));

    for (name, _, target) in &cases[..5] {
        scene.approve(name, 0, "Installed");
        assert_eq!(target.object("configmaps", name)["data"]["greeting"], "hello");
    }
}

#[test]
fn a_chart_that_does_not_render_gets_no_plan_while_its_namespace_is_absent() {
    let (operator, scene) = (ExclusiveOperator::take(), Scene::new());
    let (ns, target) = (&scene.ns, Namespace::absent());
    operator.restart(&[&format!("--trusted-namespaces={}", ns.name)]);
    let data =
        r#"{found: "{{ lookup "v1" "Secret" .Release.Namespace "password" | len }}{{ fail "no colour" }}"}"#;
    let chart =
        scene.repository.publish(&Chart::settings("broken").template("kept", config_map("kept", data)));
    let release = json!({"namespace": target.name, "createNamespace": true});
    scene.create("app", json!({"chart": chart, "approval": "Manual", "release": release}));

    assert_contains!(ns.await_stalled("app", "RenderFailed"), "no colour");
    assert_eq!(ns.object("helmcharts", "app")["status"]["plan"], Value::Null);
    assert_eq!(get_cluster_wide("namespaces", &target.name), None);
}

#[test]
fn random_values_can_be_approved_and_a_change_with_no_effect_needs_no_approval() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    let random = Chart::settings("random")
        .template("token", config_map("token", "{a: {{ randAlpha 9 }}, {{ randAlpha 9 }}: b}"))
        .template(
            "hook",
            as_hook(&config_map("hook-{{ randAlpha 9 | lower }}", "{}"), "pre-install,pre-upgrade"),
        );
    let job_vars = json!({"image": Helm::V3.runner_image()});
    scene.create(
        "random",
        json!({"chart": scene.repository.publish(&random), "approval": "Manual", "jobVars": job_vars}),
    );
    let programs = scene.await_plan("random", &Value::Null);
    assert_contains!(
        scene.cli(&["diff", "random"]).ok(),
        Helm::V3.runner_image(),
        programs["id"].as_str().unwrap()
    );
    assert!(ns.list("jobs").is_empty());
    assert_contains!(scene.approve("random", 3, "AwaitingApproval")["message"], "programs are approved");
    let first = scene.await_plan("random", &programs);
    scene.approve("random", 0, "Installed");
    ns.edit_chart("random", json!({"helmValues": {"greeting": "hi"}}));
    assert_eq!(counts(&scene.await_plan("random", &first)), [1, 2, 0]);
    scene.approve("random", 0, "Upgraded");

    let fixed = Chart::empty("fixed").template("map", config_map("fixed", "{a: b}"));
    scene.install("fixed", json!({"chart": scene.repository.publish(&fixed)}));
    ns.edit_chart("fixed", json!({"approval": "Manual", "helmValues": {"unused": 1}}));
    ns.await_revision("fixed", 2);
    ns.edit_chart("fixed", json!({"postInstall": mark(ns, "script")}));
    assert_eq!((counts(&scene.await_plan("fixed", &Value::Null)), marks(ns).len()), ([0, 0, 0], 0));

    ns.edit_chart("fixed", json!({"approval": "Automatic"}));
    ns.await_revision("fixed", 3);
    wait_until("the plan's diff to go", || ns.get("secrets", "helm-plan.fixed").is_none());
}

#[test]
fn a_run_that_needed_no_approval_says_so_and_does_not_hold_diff_up() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    let fixed = Chart::empty("fixed").template("map", config_map("fixed", "{a: b}"));
    scene.install("app", json!({"chart": scene.repository.publish(&fixed)}));
    let never = json!([{"apiVersion": "v1", "kind": "ConfigMap", "current": "data.a == 'c'"}]);
    let edit =
        json!({"approval": "Manual", "helmValues": {"unused": 1}, "healthChecks": never, "timeout": "20m"});
    ns.edit_chart("app", edit);
    ns.await_chart("app", "applying", |chart| ready_message(chart).contains("is applying"));
    assert_eq!(scene.json(&["diff", "app"])["changes"], json!([]));
    assert!(ns.object("helmcharts", "app")["status"]["lastRun"]["result"].is_null());
    ns.edit_chart("app", json!({"helmValues": null, "healthChecks": null}));
    ns.await_ready("app");
}

#[test]
fn an_approval_is_void_for_another_chart_or_release_and_covers_its_retries() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    let source = json!({"url": scene.chart["url"], "name": "settings", "upgradePolicy": "Newest"});
    scene.install("app", json!({"chart": source}));
    let fails_once = format!("if {}; then exit 1; fi", mark(ns, "tried"));
    ns.edit_chart(
        "app",
        json!({"approval": "Manual", "helmValues": {"greeting": "new"}, "postInstall": fails_once}),
    );
    let first = scene.await_plan("app", &Value::Null);

    scene.repository.publish(&Chart::settings("settings").version("1.1.0"));
    assert_contains!(
        scene.approve("app", 3, "AwaitingApproval")["message"],
        "no longer holds",
        "1.0.0 -> 1.1.0"
    );
    let second = scene.await_plan("app", &first);
    assert_eq!((ns.revisions("app").len(), scene.greeting("app")), (1, json!("hello")));

    ns.helm(Helm::V4, &["rollback", "app", "1"]).ok();
    let third = ns.await_chart("app", "planned again", |chart| {
        chart["status"]["plan"]["revision"] == 2
            && chart["status"]["lastRun"]["seenRecord"] == "2 deployed"
            && chart["status"]["lastRun"]["result"].is_object()
    });
    assert_ne!(third["status"]["plan"]["id"], second["id"]);
    scene.approve("app", 1, "ScriptFailed");
    ns.await_revision("app", 4);
    assert_eq!(scene.greeting("app"), "new");
}

#[test]
fn corrections_and_followed_versions_wait_too_and_no_approval_counts_twice() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    let source = json!({"url": scene.chart["url"], "name": "settings", "upgradePolicy": "Newest"});
    scene.install("app", json!({"chart": source}));
    ns.edit_chart("app", json!({"approval": "Manual", "interval": "3s", "drift": {"mode": "Correct"}}));
    let mut plan = Value::Null;
    for _ in 0..2 {
        // Other drift of the same field is another plan.
        for greeting in ["first edit", "edited"] {
            ns.patch("configmaps", "app", json!({"data": {"greeting": greeting}}));
            plan = scene.await_plan("app", &plan);
        }
        let runs = ns.runs("app");
        wait_until("the next check", || ns.runs("app") > runs + 1);
        let diff = scene.json(&["diff", "app"]);
        assert_contains!(diff["changes"][0]["diff"], "-  greeting: edited", "+  greeting: hello");
        assert_eq!((&diff["plan"]["id"], scene.greeting("app")), (&plan["id"], json!("edited")));
        assert_contains!(scene.approve("app", 0, "Unchanged")["message"], "corrected");
        assert_eq!(scene.greeting("app"), "hello");
    }
    scene.repository.publish(&Chart::settings("settings").version("1.1.0"));
    plan = scene.await_plan("app", &plan);
    assert_eq!(ns.revisions("app").len(), 1);
    assert_eq!(scene.approve("app", 0, "Upgraded")["chart"]["version"], "1.1.0");

    ns.edit_chart("app", json!({"interval": null}));
    ns.helm(Helm::V4, &["uninstall", "app"]).ok();
    assert_eq!((counts(&scene.await_plan("app", &plan)), ns.revisions("app").len()), ([1, 0, 0], 0));
    scene.approve("app", 0, "Installed");
}

#[test]
fn each_step_of_a_pipeline_is_approved_in_its_turn() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    ns.apply(
        scene.pipeline(&["db", "web"].map(|name| json!({"release": {"name": name}, "approval": "Manual"}))),
    );
    scene.await_plan("db", &Value::Null);
    assert_eq!(changes(&scene.json(&["diff", "platform"])), ["create ConfigMap"]);
    assert_contains!(scene.approve("platform", 0, "AwaitingApproval")["message"], "step `web`");
    assert_eq!([ns.revisions("db").len(), ns.revisions("web").len()], [1, 0]);
    scene.annotate_approval("helmpipelines", "platform", &scene.await_plan("web", &Value::Null));
    assert_eq!(condition(&ns.await_pipeline_ready("platform"), "Healthy")["status"], "True");
}

#[test]
fn a_diff_that_someone_has_replaced_is_not_shown_as_the_plans() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    for name in ["app", "decoy"] {
        scene.create(name, json!({"approval": "Manual", "helmValues": {"greeting": format!("of-{name}")}}));
        scene.await_plan(name, &Value::Null);
    }
    scene.ns.patch(
        "secrets",
        "helm-plan.app",
        json!({"data": scene.ns.object("secrets", "helm-plan.decoy")["data"]}),
    );
    let output = scene.cli(&["diff", "app"]).run().exits(0);
    assert_contains!(output.stderr, "is gone or was changed");
    assert!(
        output.stdout.contains("of-app")
            && !output.stdout.contains("decoy")
            && !output.stdout.contains("--id"),
        "{output}"
    );
}

#[test]
fn the_uninstall_of_a_removed_step_is_planned_shown_and_approved() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    let stays = json!({"release": {"name": "stays"}});
    let manual =
        json!({"release": {"name": "app"}, "approval": "Manual", "preUninstall": mark(ns, "script")});
    ns.apply(scene.pipeline(&[stays.clone(), manual]));
    let first = scene.await_plan("app", &Value::Null);
    scene.approve("app", 0, "Installed");

    ns.apply(scene.pipeline(&[stays]));
    assert_eq!(counts(&scene.await_plan("app", &first)), [0, 0, 1]);
    let diff = scene.cli(&["diff", "hpipe/platform", "--exit-code"]).run().exits(4).stdout;
    assert_contains!(diff, "delete ConfigMap app", "preUninstall");
    assert_eq!((ns.revisions("app"), marks(ns).len()), (vec!["deployed".to_owned()], 0));

    scene.cli(&["approve", "app"]).ok();
    scene.await_nothing_left_of("app");
    assert_eq!((ns.revisions("app").len(), marks(ns)), (0, vec!["script".to_owned()]));
    ns.await_pipeline_ready("platform");
}

#[test]
fn an_approved_run_stops_and_plans_again_if_a_lookup_or_its_script_changes_what_is_rendered() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    let set_site = |region: &str| ns.apply(config_map("site", &format!("{{region: {region}}}")));
    let data = "{region: '{{ (lookup `v1` `ConfigMap` .Release.Namespace `site`).data.region }}', \
        token: '{{ randAlpha 9 }}', at: '{{ now | unixEpoch }}'}";
    let chart = Chart::empty("demo").template("settings", config_map("app", data));
    let script = r#"kubectl patch configmap site --patch '{"data": {"region": "by-script"}}'"#;
    set_site("shown");
    scene.create(
        "app",
        json!({"chart": scene.repository.publish(&chart), "approval": "Manual", "preInstall": script}),
    );
    let diff = || scene.cli(&["diff", "app"]).ok();
    let first = scene.await_plan("app", &Value::Null);
    assert_contains!(diff(), "region: shown", "will differ: /data/at", "will differ: /data/token");

    set_site("changed");
    scene.annotate_approval("helmcharts", "app", &first);
    let second = scene.await_plan("app", &first);
    assert_contains!(diff(), "region: changed");
    assert_eq!(ns.object("configmaps", "site")["data"]["region"], "changed", "the script ran");

    scene.annotate_approval("helmcharts", "app", &second);
    scene.await_plan("app", &second);
    assert_contains!(diff(), "region: by-script");
    assert_eq!((ns.revisions("app").len(), ns.get("configmaps", "app")), (0, None));

    scene.approve("app", 0, "Installed");
    assert_eq!(ns.object("configmaps", "app")["data"]["region"], "by-script");
}

#[test]
fn an_unapproved_post_renderer_shapes_the_plan_and_reaches_nothing_else() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    let script = r#"#!/bin/bash
        account=var/run/secrets/kubernetes.io/serviceaccount
        reached=
        try() { if (eval "$2") &>/dev/null </dev/null; then reached+="-$1"; fi; }
        try token "cat /$account/token"
        try root "cat /proc/1/root/$account/token"
        try variables "cat /proc/1/environ"
        try input "cat /input/helmchart.json"
        try scratch "cat /run/job-runner/.job-runner-*/values.yaml"
        try home "touch /runner/.gitconfig"
        try report "echo >/dev/termination-log"
        try network 'exec 3<>/dev/tcp/$KUBERNETES_SERVICE_HOST/$KUBERNETES_SERVICE_PORT'
        try tools "kubectl version --client && jq -n 1"
        cat >/tmp/all.yaml && sed "s/hello/reached$reached./" /tmp/all.yaml"#;
    let tools = |script: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "tools"}, "data": {"edit": script}});
    ns.apply(tools(script));
    scene.create(
        "app",
        json!({
            "approval": "Manual",
            "postRenderers": [{"exec": {"command": ["/files/edit"]}}],
            "jobVars": {"files": [{"configMapRef": {"name": "tools"}}]},
        }),
    );
    let first = scene.await_plan("app", &Value::Null);
    assert_contains!(scene.cli(&["diff", "app"]).ok(), "reached-tools.");

    // Scripts may run these files too, which no diff shows.
    ns.apply(tools(&format!("{script}\n# edited")));
    scene.await_plan("app", &first);
    scene.approve("app", 0, "Installed");
    assert_eq!(scene.greeting("app"), "reached-tools.");
}

#[test]
fn a_pipeline_shows_a_step_whose_programs_await_approval() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let vars = json!({"env": [{"name": "A", "value": "b"}]});
    scene
        .ns
        .apply(scene.pipeline(&[json!({"release": {"name": "db"}, "approval": "Manual", "jobVars": vars})]));
    assert_eq!(scene.await_plan("db", &Value::Null)["programs"], true);
    let reason = || condition(&scene.ns.object("helmpipelines", "platform"), "Ready")["reason"].clone();
    wait_until("the pipeline to say so", || reason() == "AwaitingApproval");
    scene.approve("platform", 3, "AwaitingApproval");
    assert_eq!(scene.ns.revisions("db").len(), 0);
    assert_eq!(changes(&scene.json(&["diff", "platform"])), ["create ConfigMap"]);
}
