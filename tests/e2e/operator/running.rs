//! Replicas, scope, limits and metrics. These operators are processes beside the test, with rights in
//! one namespace; their Jobs are real pods.

use std::{
    collections::BTreeSet,
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    time::{Duration, Instant},
};

use nix::sys::signal::Signal;

use super::*;

struct Replica {
    process: Running,
    probes: String,
    metrics: String,
}

/// The whole HTTP response, or nothing if there is no listener yet.
fn fetch(address: &str, path: &str) -> String {
    let mut response = String::new();
    if let Ok(mut stream) = TcpStream::connect(address) {
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut response).unwrap();
    }
    response
}

impl Replica {
    fn start(kubeconfig: &str, flags: &[&str]) -> Self {
        let free = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [probes, metrics] = free.map(|listener| listener.local_addr().unwrap().to_string());
        let process = cmd("helm-job-operator", flags)
            .args(&["--health-probe-bind-address", &probes, "--metrics-bind-address", &metrics])
            .args(&["--runner-image", &Helm::V4.runner_image()])
            .env("KUBECONFIG", kubeconfig)
            .spawn();
        wait_until("a replica to be ready", || fetch(&probes, "/readyz").contains(" 200 "));
        Self { process, probes, metrics }
    }

    fn await_metric(&self, line: &str) {
        wait_until(line, || fetch(&self.metrics, "/metrics").lines().any(|found| found == line));
    }
}

/// A kubeconfig whose only rights are the operator's, in this namespace.
fn namespaced_operator(ns: &Namespace) -> String {
    ns.kubectl(&["create", "serviceaccount", "operator"]).ok();
    let account = format!("--serviceaccount={}:operator", ns.name);
    ns.kubectl(&["create", "rolebinding", "operator", "--clusterrole=helm-job-operator", &account]).ok();
    ns.kubectl(&["create", "role", "lease", "--verb=get,create,update,delete", "--resource=leases"]).ok();
    ns.kubectl(&["create", "rolebinding", "lease", "--role=lease", &account]).ok();
    let mut config = admin_kubeconfig();
    config["users"][0]["user"] = json!({"token": ns.kubectl(&["create", "token", "operator"]).ok().trim()});
    config["contexts"][0]["context"]["namespace"] = ns.name.as_str().into();
    ns.file("kubeconfig", config.to_string())
}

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
fn the_example_alerts_fire_as_meant_on_metrics_that_the_operator_serves() {
    cmd("promtool", &["test", "rules", &project_path("tests/alerts.yaml")]).ok();

    let (operator, scene) = (ExclusiveOperator::take(), Scene::new());
    operator.restart(&["--max-concurrent-jobs=1"]);
    scene.install("ready", json!({}));
    scene.create("running", json!({"preInstall": GATE}));
    scene.await_gate();
    scene.create("queued", json!({}));
    scene.create("paused", json!({"suspend": true}));
    let path = format!(
        "/api/v1/namespaces/{OPERATOR_NAMESPACE}/services/helm-job-operator-metrics:metrics/proxy/metrics"
    );
    let suspended = format!(
        r#"helm_job_suspended{{kind="HelmChart",object_namespace="{}",name="paused"}} 1"#,
        scene.ns.name
    );
    let served = eventually("a queued and a suspended run", || {
        let served = cmd("kubectl", &["get", "--raw", &path]).run().stdout;
        (served.contains(r#"helm_job_queue_depth{class="change"} 1"#) && served.contains(&suspended))
            .then_some(served)
    });
    let names = |text: &str| -> BTreeSet<String> {
        let words = text.split(|letter: char| !letter.is_ascii_lowercase() && letter != '_');
        words.filter(|word| word.starts_with("helm_job_")).map(String::from).collect()
    };
    let used = names(&std::fs::read_to_string(project_path("examples/alerts.yaml")).unwrap());
    assert!(!used.is_empty() && used.is_subset(&names(&served)), "{used:?}\n{served}");
    scene.open_gate();
    scene.ns.await_ready("queued");
    scene.ns.edit_chart("paused", json!({"deletionPolicy": "Orphan"}));
}

#[test]
fn a_selector_that_the_api_server_rejects_stops_the_operator() {
    let ns = Namespace::restricted();
    let flags = ["--selector=a in b", "--watch-namespace", &ns.name, "--health-probe-bind-address=0"];
    assert_contains!(cmd("helm-job-operator", &flags).run().exits(1).stderr, "error: --selector is invalid");
}
