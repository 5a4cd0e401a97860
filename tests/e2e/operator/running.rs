//! Replicas, scope and limits.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::{replica::*, *};

fn labelled(mut manifest: Value) -> Value {
    manifest["metadata"]["labels"] = json!({"shard": "a"});
    manifest
}

#[test]
fn namespaced_replicas_elect_a_leader_keep_to_their_flags_and_hand_over() {
    let (operator, scene) = (ExclusiveOperator::take(), Scene::new());
    let ns = &scene.ns;
    operator.stop();
    let (kubeconfig, defaults) =
        (namespaced_operator(ns), ns.file("vars.yaml", "labels: {team: ops, tier: default}"));
    let flags = ["--leader-elect", "--selector=shard=a", "--max-timeout=4m"];
    let flags = [&flags[..], &["--watch-namespace", &ns.name, "--default-job-vars", &defaults]].concat();
    let first = Replica::start(&kubeconfig, &flags);
    first.await_metric("helm_job_leader 1");
    let second = Replica::start(&kubeconfig, &flags);
    wait_until("the standby to see the leader", || second.process.stderr_so_far().contains("standing by"));
    second.await_metric("helm_job_leader 0");
    assert_contains!(fetch(&second.probes, "/healthz"), " 200 ");

    scene.create("unselected", json!({}));
    let rules = json!([{"apiGroups": [""], "resources": ["resourcequotas"], "verbs": ["get"]}]);
    let vars = json!({"labels": {"tier": "own"}});
    let step =
        json!({"release": {"name": "app"}, "preInstall": GATE, "jobVars": vars, "rbac": {"rules": rules}});
    ns.apply(labelled(scene.pipeline(&[step])));
    scene.await_gate();
    first.await_metric(r#"helm_job_running_jobs{class="change"} 1"#);
    let job = ns.made_for("app", "jobs").remove(0);
    assert_eq!([&job["metadata"]["labels"]["team"], &job["metadata"]["labels"]["tier"]], ["ops", "own"]);
    assert_eq!((&job["spec"]["activeDeadlineSeconds"], ns.made_for("app", "roles").len()), (&json!(240), 1));

    let asked = Instant::now();
    first.process.signal(Signal::SIGTERM);
    second.await_metric("helm_job_leader 1");
    assert!(asked.elapsed() < Duration::from_secs(10), "the Lease expired instead of being handed over");
    let log: Vec<Value> =
        first.process.wait().exits(0).stderr.lines().map(|line| line.parse().unwrap()).collect();
    let app = format!("{}/app", ns.name);
    assert!(
        log.iter().any(|line| line["reason"] == "JobCreated" && line["span"]["helmchart"] == app),
        "{log:?}"
    );
    assert!(log.iter().all(|line| line["level"] == "INFO"), "{log:?}");

    scene.open_gate();
    ns.await_pipeline_ready("platform");
    assert_eq!((ns.runs("app"), ns.made_for("app", "roles").len()), (1, 0));
    for (gauge, value) in [("ready", 1), ("healthy", 1), ("awaiting_approval", 0), ("scheduled", 0)] {
        let labels = format!(r#"kind="HelmChart",object_namespace="{}",name="app""#, ns.name);
        second.await_metric(&format!("helm_job_{gauge}{{{labels}}} {value}"));
    }
    second.await_metric(
        r#"helm_job_run_duration_seconds_count{action="Apply",outcome="Succeeded",reason="Installed"} 1"#,
    );
    ns.kubectl(&["delete", "hpipe", "platform", "--timeout=2m"]).ok();
    assert!(ns.revisions("app").is_empty() && !fetch(&second.metrics, "/metrics").contains(r#"name="app""#));
    assert_eq!(ns.object("helmcharts", "unselected")["status"], json!({"observedGeneration": -1}));
}

#[test]
fn a_standby_takes_over_from_a_silent_leader_which_exits_when_it_wakes() {
    let (_operator, ns) = (shared_operator(), Namespace::restricted());
    let (kubeconfig, flags) = (namespaced_operator(&ns), ["--leader-elect", "--watch-namespace", &ns.name]);
    let first = Replica::start(&kubeconfig, &flags);
    first.await_metric("helm_job_leader 1");
    let second = Replica::start(&kubeconfig, &flags);
    first.process.signal(Signal::SIGSTOP);
    second.await_metric("helm_job_leader 1");
    let holder = || ns.object("leases", "helm-job-operator")["spec"]["holderIdentity"].take();
    let successor = holder();
    first.process.signal(Signal::SIGCONT);
    assert_contains!(first.process.wait().exits(1).stderr, "error: lost the Lease");
    assert_eq!(holder(), successor);
}

#[test]
fn a_selector_that_the_api_server_rejects_stops_the_operator() {
    let ns = Namespace::restricted();
    let flags = ["--selector=a in b", "--watch-namespace", &ns.name, "--health-probe-bind-address=0"];
    assert_contains!(cmd("helm-job-operator", &flags).run().exits(1).stderr, "error: --selector is invalid");
}
