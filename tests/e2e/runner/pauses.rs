//! What cannot be undone comes last, and late hooks come after `healthChecks`.

use helm_job_tests::*;
use serde_json::{Value, json};

use super::{fixtures::*, stage::*};

alone!(
    recreate_deletes_only_after_the_record_and_the_early_hooks,
    recreate_deletes_nothing_that_could_not_be_made_again,
    a_hook_that_outlasts_the_timeout_is_left_running,
    a_blocked_hook_that_starts_during_the_next_run_is_waited_for,
    late_hooks_wait_for_health_checks,
    health_checks_weaken_no_wait_and_start_after_the_objects,
    a_hook_with_a_generated_name_is_waited_for,
    a_refusal_comes_before_a_script_that_cannot_clear_it,
    the_record_of_a_release_with_hooks_is_that_of_plain_helm,
);

fn record(stage: &Stage, revision: u32) -> Value {
    let mut found = Value::Null;
    stage.ns.edited_record(APP, revision, |body| found = body.clone());
    found
}

fn recreate_deletes_only_after_the_record_and_the_early_hooks(stage: &Stage) {
    let ns = &stage.ns;
    let login = "{apiVersion: v1, kind: Secret, metadata: {name: login}, type: '{{ .Values.greeting }}'}";
    let chart = Chart::settings("demo").template("login", login);
    let spec = |kind: &str| json!({"recreate": [{"kind": "Secret"}], "helmValues": {"greeting": kind}});
    stage.apply(&chart, spec("one"), 0, "Installed");
    let first = stage.uid("secrets", "login");

    ns.kubectl(&["create", "quota", "full", "--hard=secrets=2"]).ok();
    wait_until("the quota", || ns.object("resourcequotas", "full")["status"]["used"]["secrets"] == "2");
    assert_contains!(stage.apply(&chart, spec("two"), 1, "ApplyFailed"), "exceeded quota");
    assert_eq!(stage.uid("secrets", "login"), first);
    ns.delete("resourcequotas", "full");

    let broken = chart.clone().template("bad", as_hook(&config_map("BAD", "{}"), "pre-upgrade"));
    stage.apply(&broken, spec("two"), 1, "HookFailed");
    assert_eq!(stage.uid("secrets", "login"), first);

    let running = stage
        .command("apply", &chart.template("held", held_hook("held", "pre-upgrade")), spec("two"))
        .spawn();
    await_held_hook(ns, "held");
    assert_eq!(stage.uid("secrets", "login"), first);
    let_hook_go(ns, "held");
    running.wait().reports(0, "Upgraded");
    assert_eq!(ns.object("secrets", "login")["type"], "two");
}

fn recreate_deletes_nothing_that_could_not_be_made_again(stage: &Stage) {
    let ns = &stage.ns;
    let login = "{apiVersion: v1, kind: Secret, metadata: {name: login, labels: {guarded: 'yes'}}, type: '{{ .Values.greeting }}'}";
    let chart = Chart::settings("demo").template("login", login);
    let spec = |kind: &str| json!({"recreate": [{"kind": "Secret"}], "helmValues": {"greeting": kind}});
    stage.apply(&chart, spec("one"), 0, "Installed");
    let first = stage.uid("secrets", "login");

    let running = stage
        .command("apply", &chart.template("held", held_hook("held", "pre-upgrade")), spec("two"))
        .spawn();
    await_held_hook(ns, "held");
    let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": ns.name,
        "uid": get_cluster_wide("namespaces", &ns.name).unwrap()["metadata"]["uid"]});
    ns.apply(json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": ns.name, "ownerReferences": [owner]},
        "webhooks": [{
            "name": "down.e2e.test", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": {"service": {"namespace": ns.name, "name": "absent"}},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name}},
            "objectSelector": {"matchLabels": {"guarded": "yes"}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"], "operations": ["CREATE"]}],
        }],
    }));
    let (probe, path) = (
        json!({"metadata": {"name": "probe", "labels": {"guarded": "yes"}}}),
        collection("secrets", Some(&ns.name)) + "?dryRun=All",
    );
    wait_until("the webhook", || request("POST", &path, Some(&probe)).is_err());
    let_hook_go(ns, "held");
    let report = running.wait().reports(1, "ApplyFailed");
    assert_contains!(report["message"].as_str().unwrap(), "Secret `login` was not deleted", "down.e2e.test");
    assert_eq!(stage.uid("secrets", "login"), first);
}

#[test]
fn recreate_keeps_a_pod_whose_successor_is_over_the_quota() {
    let stage = Stage::alone(Helm::V4);
    let ns = &stage.ns;
    let chart = |cpu: &str| {
        let mut pod = yaml(&job("worker", &busybox(), "sleep 9999"))["spec"]["template"].take();
        pod["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": cpu}});
        let head = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "worker"}});
        Chart::empty("demo").template("pod", merged(pod, head).to_string())
    };
    let spec = json!({"recreate": [{"kind": "Pod"}]});
    stage.apply(&chart("10m"), spec.clone(), 0, "Installed");
    let first = stage.uid("pods", "worker");
    ns.kubectl(&["create", "quota", "cpu", "--hard=requests.cpu=1"]).ok();
    wait_until("the quota", || ns.object("resourcequotas", "cpu")["status"]["used"]["requests.cpu"] == "10m");
    let message = stage.apply(&chart("2"), spec, 1, "ApplyFailed");
    assert_contains!(message, "Pod `worker` was not deleted", "exceeded quota", "delete it yourself");
    assert_eq!(stage.uid("pods", "worker"), first);
}

fn a_hook_that_outlasts_the_timeout_is_left_running(stage: &Stage) {
    let policy = "helm.sh/hook: pre-install, helm.sh/hook-delete-policy: 'hook-succeeded,hook-failed'";
    let chart = Chart::settings("demo")
        .template("hook", annotated(&job("migrate", &busybox(), "sleep 9999"), policy));
    let message = stage.apply(&chart, json!({"timeout": "3s"}), 1, "HookFailed");
    assert_contains!(message, "hook Job `migrate` was still running");
    assert_eq!(stage.ns.object("jobs", "migrate")["metadata"]["deletionTimestamp"], Value::Null);
    assert_eq!(stage.revisions(), ["failed"]);
}

fn a_blocked_hook_that_starts_during_the_next_run_is_waited_for(stage: &Stage) {
    let ns = &stage.ns;
    let chart = |hook: &str| Chart::settings("demo").template("migrate", as_hook(hook, "post-install"));
    let old = "until [ -e /dev/shm/done ]; do sleep 0.1; done; seq 5; echo the old cause; exit 7";
    let mut blocked = yaml(&pod("migrate", &busybox(), old));
    blocked["spec"]["schedulingGates"] = json!([{"name": "example.com/hold"}]);
    let blocked = serde_saphyr::to_string(&blocked).unwrap();
    stage.apply(&chart(&blocked), json!({"timeout": "3s"}), 1, "HookFailed");
    let first = stage.uid("pods", "migrate");

    let next = chart(&pod("migrate", &busybox(), "echo the new cause; exit 3"))
        .template("held", held_hook("held", "pre-install"));
    let retry = stage.command("apply", &next, json!({})).spawn();
    await_held_hook(ns, "held");
    ns.patch("pods", "migrate", json!({"spec": {"schedulingGates": null}}));
    wait_until("the old hook to run", || ns.object("pods", "migrate")["status"]["phase"] == "Running");
    let_hook_go(ns, "held");
    wait_until("the retry to wait", || retry.stderr_so_far().contains("waiting for hook Pod `migrate`"));
    assert_eq!(stage.uid("pods", "migrate"), first);

    // The command ends with the pod that it lets finish, so its exit code says nothing.
    ns.kubectl(&["exec", "migrate", "--", "touch", "/dev/shm/done"]).run();
    let report = retry.wait().reports(1, "HookFailed");
    let message = report["message"].as_str().unwrap();
    assert_contains!(message, "code 3", "the new cause");
    assert!(!message.contains("old cause"), "{message}");
}

fn late_hooks_wait_for_health_checks(stage: &Stage) {
    let ns = &stage.ns;
    let widgets = Widgets::new(ns, "late");
    widgets.install(ns, &["phase"]);
    let policy = "helm.sh/hook: post-install, helm.sh/hook-delete-policy: hook-failed";
    let chart = Chart::empty("demo")
        .template("widget", widgets.widget("db", "{}"))
        .template("seed", annotated(&config_map("seed", "{}"), policy));
    let check = json!({"apiVersion": format!("{}/v1", widgets.group), "kind": "Widget", "current": "spec.phase == 'Up'"});
    let spec = |timeout: &str| json!({"healthChecks": [check], "timeout": timeout});

    assert_contains!(stage.apply(&chart, spec("2s"), 1, "NotReady"), "Widget `db`");
    assert_eq!((ns.get("configmaps", "seed"), stage.revisions()), (None, vec!["failed".into()]));
    assert_eq!(record(stage, 1)["hooks"][0]["last_run"]["phase"], "");

    let running = stage.command("apply", &chart, spec("20m")).spawn();
    wait_until("the wait", || running.stderr_so_far().contains("waiting: Widget `db`"));
    assert_eq!(ns.get("configmaps", "seed"), None);
    ns.patch(&widgets.resource(), "db", json!({"spec": {"phase": "Up"}}));
    running.wait().reports(0, "Installed");
    assert!(ns.get("configmaps", "seed").is_some());
}

fn health_checks_weaken_no_wait_and_start_after_the_objects(stage: &Stage) {
    let ns = &stage.ns;
    let widgets = Widgets::new(ns, "weak");
    widgets.install(ns, &["phase"]);
    let early = "helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded";
    let chart = Chart::empty("demo")
        .template("widget", widgets.widget("db", "{}"))
        .template("login", "{apiVersion: v1, kind: Secret, metadata: {name: login}}")
        .template("both", config_map("both", "{}"))
        .template("early", annotated(&config_map("both", "{}"), early))
        .template(
            "late",
            as_hook(&config_map("late-{{ .Release.Revision }}", "{}"), "post-install,post-upgrade"),
        );
    let check = json!({"apiVersion": format!("{}/v1", widgets.group), "kind": "Widget", "current": "true"});
    let spec = |timeout: &str| json!({"healthChecks": [check], "timeout": timeout});
    stage.apply(&chart, spec("1m"), 0, "Installed");
    assert!(ns.get("configmaps", "late-1").is_some());

    // The legacy wait takes this for ready.
    let pod = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"nodeSelector": {"no": "where"}, "containers": [{"name": "c", "image": busybox()}]}});
    let strategy = json!({"rollingUpdate": {"maxUnavailable": 1}});
    let workload = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"},
        "spec": {"replicas": 1, "strategy": strategy, "selector": {"matchLabels": {"a": "b"}}, "template": pod}});
    let chart = chart.template("web", serde_json::to_string_pretty(&workload).unwrap());
    assert_contains!(stage.apply(&chart, spec("6s"), 1, "NotReady"), "Deployment `web`");
    assert_eq!(ns.get("configmaps", "late-2"), None);
}

fn a_hook_with_a_generated_name_is_waited_for(stage: &Stage) {
    // Helm cannot make one under the default policy, which first deletes it by name.
    let policy = "helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded";
    let named = annotated(&job("migrate-", &busybox(), "sleep 9999"), policy);
    let hook = named.replacen("name: migrate-", "generateName: migrate-", 1);
    let chart = Chart::settings("demo").template("hook", hook);
    let spec = json!({"timeout": "3s", "serverSide": false});
    assert_contains!(
        stage.apply(&chart, spec.clone(), 1, "HookFailed"),
        "hook Job `migrate-*` was still running"
    );
    assert_contains!(stage.apply(&chart, spec, 1, "HookFailed"), "of an earlier run is still running");
    assert_eq!(stage.ns.kubectl(&["get", "jobs", "--output=name"]).ok().lines().count(), 1);
    assert_eq!(stage.revisions(), ["failed"]);
}

fn a_refusal_comes_before_a_script_that_cannot_clear_it(stage: &Stage) {
    let ns = &stage.ns;
    ns.apply(config_map("taken", "{}"));
    let chart = Chart::empty("demo").template("taken", config_map("taken", "{}"));
    let refusal =
        stage.apply(&chart, json!({"preInstall": "kubectl create configmap ran"}), 3, "OwnedByOther");
    assert_contains!(refusal, "ConfigMap `taken`");
    assert_eq!((ns.get("configmaps", "ran"), stage.revisions().len()), (None, 0));
    stage.apply(&chart, json!({"preInstall": "kubectl delete configmap taken"}), 0, "Installed");
}

fn the_record_of_a_release_with_hooks_is_that_of_plain_helm(stage: &Stage) {
    let chart = Chart::settings("demo")
        .template("early", as_hook(&config_map("early", "{}"), "pre-install"))
        .template("late", as_hook(&config_map("late", "{}"), "post-install"));
    let plain = Stage::alone(stage.helm);
    plain.plain_helm(stage.helm, &chart, &[]).ok();
    stage.apply(&chart, json!({}), 0, "Installed");
    let parts = |stage: &Stage| {
        let body = record(stage, 1);
        let hook =
            |hook: &Value| json!([hook["name"], hook["path"], hook["events"], hook["last_run"]["phase"]]);
        let hooks = Value::from_iter(body["hooks"].as_array().unwrap().iter().map(hook));
        json!([
            body["info"]["status"],
            body["info"]["description"],
            body["chart"]["templates"].as_array().unwrap().len(),
            hooks
        ])
    };
    assert_eq!(parts(stage), parts(&plain));
}
