//! A failure names its object and the cause under it.

use helm_job_tests::*;
use serde_json::{Value, json};

use super::{fixtures::*, stage::*};

every_way!(
    not_ready_names_each_object_and_its_cause,
    a_hooks_log_outlives_its_pod,
    forbidden_and_too_large_say_what_to_do
);

fn not_ready_names_each_object_and_its_cause(stage: &Stage) {
    let mut unplaceable = yaml(&deployment("nowhere", &busybox(), "sleep 9999"));
    unplaceable["spec"]["template"]["spec"]["nodeSelector"] = json!({"no": "such"});
    // A container that is briefly running would count as ready.
    let mut crashing = yaml(&deployment("crash", &busybox(), "echo no config file; exit 3"));
    crashing["spec"]["template"]["spec"]["containers"][0]["readinessProbe"] =
        json!({"exec": {"command": ["false"]}});
    let claim = "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: data}\n\
                 spec: {storageClassName: none, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}";
    let chart = Chart::empty("demo")
        .template("pull", deployment("pull", &format!("{}/absent:1", env("E2E_REGISTRY")), "true"))
        .template("crash", serde_saphyr::to_string(&crashing).unwrap())
        .template("nowhere", serde_saphyr::to_string(&unplaceable).unwrap())
        .template("claim", claim);
    stage.plain_helm(stage.helm, &chart, &[]).ok();
    let any_status =
        |holds: fn(&Value) -> bool| stage.ns.list("pods").iter().any(|pod| holds(&pod["status"]));
    wait_until("a pull to fail", || any_status(|status| status.to_string().contains("ImagePull")));
    wait_until("a crash loop", || {
        any_status(|status| status["containerStatuses"][0]["restartCount"].as_u64() > Some(1))
    });
    let message = stage.apply(&chart, json!({"timeout": "2s"}), 1, "NotReady");
    assert_contains!(
        message,
        "not ready after 2s",
        "Deployment `pull`",
        "cannot pull",
        "absent:1",
        "Deployment `crash`",
        "crash loop",
        "| no config file"
    );
    assert_contains!(
        message,
        "Deployment `nowhere`",
        "cannot be scheduled",
        "PersistentVolumeClaim `data` is not bound",
        "\"none\" not found"
    );
    assert!(!message.contains("failed to pull and unpack"), "{message}");
}

fn a_hooks_log_outlives_its_pod(stage: &Stage) {
    let hook = annotated(
        &job("migrate", &busybox(), "seq 100; echo bad column; exit 1"),
        "helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-failed",
    );
    let message = stage.apply(&Chart::settings("demo").template("hook", hook), json!({}), 1, "HookFailed");
    assert_contains!(message, "hook Job `migrate`", "| 100", "| bad column");
    assert!(!message.contains("| 50") && stage.ns.get("jobs", "migrate").is_none(), "{message}");
}

#[test]
fn the_log_of_a_hook_that_helm_3_does_not_show_is_kept_too() {
    let stage = Stage::alone(Helm::V3);
    let hook = annotated(
        &job("migrate", &busybox(), "echo bad column; exit 1"),
        "helm.KEY: pre-install, helm.KEY-delete-policy: hook-failed",
    );
    let chart = Chart::settings("demo").template("hook", hook.replace("KEY", r#"{{ print "sh" "/hook" }}"#));
    assert_contains!(stage.apply(&chart, json!({}), 1, "HookFailed"), "| bad column");
}

#[test]
fn watching_for_hooks_reads_neither_idle_pods_nor_other_runners() {
    const PODS: usize = 40;
    const PADDING: usize = 200_000;
    let stage = Stage::alone(Helm::V4);
    stage.await_uid("serviceaccounts", "default");
    let names = |role: &'static str| (0..PODS).map(move |number| format!("{role}-{number}"));
    let runner_labels = json!({HELMCHART_LABEL: "other"});
    for (role, labels) in [("idle", json!({})), ("runner", runner_labels)] {
        for name in names(role) {
            let mut other = yaml(&pod(&name, &busybox(), "true"));
            other["metadata"]["labels"] = labels.clone();
            other["metadata"]["annotations"] = json!({"padding": "x".repeat(PADDING)});
            other["spec"]["schedulingGates"] = json!([{"name": "example.com/never"}]);
            request("POST", &collection("pods", Some(&stage.ns.name)), Some(&other)).unwrap();
        }
    }
    let mut hook = yaml(&as_hook(&job("migrate", &busybox(), "true"), "pre-install"));
    hook["spec"]["template"]["spec"]["containers"][0]["envFrom"] =
        json!([{"configMapRef": {"name": "gate"}}]);
    let chart = Chart::settings("demo").template("hook", serde_saphyr::to_string(&hook).unwrap());
    let relay = ApiRelay::start(&stage.ns);
    let apply = stage.command("apply", &chart, json!({})).env("KUBECONFIG", &relay.kubeconfig).spawn();

    wait_until("the hook to wait for its gate", || {
        let hook_pods = stage.ns.kubectl(&["get", "pods", "--selector=job-name=migrate"]).ok();
        hook_pods.contains("CreateContainerConfigError")
    });
    for name in names("runner") {
        stage.ns.patch("pods", &name, json!({"metadata": {"annotations": {"changed": "yes"}}}));
    }
    stage.ns.apply(config_map("gate", "{}"));
    apply.wait().reports(0, "Installed");
    let received = relay.bytes_received();
    assert!((1..PODS * PADDING / 2).contains(&received), "{received} bytes");
}

fn forbidden_and_too_large_say_what_to_do(stage: &Stage) {
    stage.use_namespace_admin();
    let role = format!(
        "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: {{name: {}}}",
        stage.ns.name
    );
    let message = stage.refuses(&Chart::settings("demo").template("role", role), json!({}), 1, "Forbidden");
    assert_contains!(message, "clusterroles", "job-runner rbac", "rbac.scope");

    let noise: String = (0..40_000u32).map(|number| sha256(&number.to_be_bytes())).collect();
    // Stalled although retries are left.
    let message = stage.refuses(
        &Chart::settings("demo").file("noise", noise),
        json!({"retries": 3}),
        1,
        "ReleaseTooLarge",
    );
    assert_contains!(message, "1 MiB", ".helmignore");
}
