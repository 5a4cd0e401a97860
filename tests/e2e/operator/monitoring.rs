//! The example alerts and the dashboard, on real Prometheus.

use std::{collections::BTreeSet, net::TcpListener};

use super::*;

/// It scrapes the deployed operator, through `kubectl proxy`.
struct Prometheus {
    url: String,
    _processes: [Running; 2],
}

impl Prometheus {
    fn start(ns: &Namespace) -> Self {
        let free = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [proxy, own] = free.map(|listener| listener.local_addr().unwrap());
        let scrape = json!({"job_name": "operator", "metrics_path": metrics_path(), "static_configs": [{"targets": [proxy]}]});
        let config = json!({"global": {"scrape_interval": "1s"}, "scrape_configs": [scrape]});
        let processes =
            [
                cmd("kubectl", &["proxy", &format!("--port={}", proxy.port())]),
                cmd("prometheus", &["--config.file", &ns.file("prometheus.yaml", config.to_string())]).args(
                    &["--storage.tsdb.path", &ns.path("data"), "--web.listen-address", &own.to_string()],
                ),
            ];
        let started = Self { url: format!("http://{own}"), _processes: processes.map(Cmd::spawn) };
        wait_until("Prometheus to be ready", || started.ask("up").code == 0);
        started
    }

    fn ask(&self, query: &str) -> Output {
        cmd("promtool", &["query", "instant", "-o", "json", &self.url, query]).run()
    }

    /// The series that it gives.
    fn query(&self, query: &str) -> Vec<Value> {
        serde_json::from_str(&self.ask(query).exits(0).stdout).unwrap()
    }
}

fn metrics_path() -> String {
    format!(
        "/api/v1/namespaces/{OPERATOR_NAMESPACE}/services/helm-job-operator-metrics:metrics/proxy/metrics"
    )
}

#[test]
fn the_example_alerts_and_dashboard_work_on_what_the_operator_serves() {
    cmd("promtool", &["test", "rules", &project_path("tests/alerts.yaml")]).ok();

    let (operator, scene) = (ExclusiveOperator::take(), Scene::new());
    let (webhook, name) = (Server::start(), &scene.ns.name);
    webhook.respond_with(|_| json!({}));
    webhook.fail_next(&[503]);
    let in_home = |args: &[&str]| cmd("kubectl", &["-n", OPERATOR_NAMESPACE]).args(args).ok();
    in_home(&["create", "secret", "generic", name, &format!("--from-literal=url={}", webhook.url)]);
    let receivers = json!([{"name": "team", "secretRef": {"name": name}, "namespaces": [name]}]);
    operator.restart(&["--max-concurrent-jobs=1", &format!("--notifications={receivers}")]);
    let prometheus = Prometheus::start(&scene.ns);
    scene.install("ready", json!({}));
    scene.create("failing", json!({"preInstall": "false", "retries": 0, "deletionPolicy": "Orphan"}));
    scene.create("waiting", json!({"approval": "Manual"}));
    scene.ns.await_stalled("failing", "ScriptFailed");
    scene.ns.await_reason("waiting", "AwaitingApproval");
    scene.create("running", json!({"preInstall": GATE}));
    scene.await_gate();
    scene.create("queued", json!({}));
    scene.create("paused", json!({"suspend": true}));
    let suspended = format!(
        r#"helm_job_suspended{{kind="HelmChart",object_namespace="{}",name="paused"}} 1"#,
        scene.ns.name
    );
    let served = eventually("a queued and a suspended run", || {
        let served = cmd("kubectl", &["get", "--raw", &metrics_path()]).run().stdout;
        (served.contains(r#"helm_job_queue_depth{class="change"} 1"#) && served.contains(&suspended))
            .then_some(served)
    });
    let names = |text: &str| -> BTreeSet<String> {
        let words = text.split(|letter: char| !letter.is_ascii_lowercase() && letter != '_');
        words.filter(|word| word.starts_with("helm_job_")).map(String::from).collect()
    };
    let used = names(&std::fs::read_to_string(project_path("examples/alerts.yaml")).unwrap());
    assert!(!used.is_empty() && used.is_subset(&names(&served)), "{used:?}\n{served}");

    let dashboard: Value =
        std::fs::read_to_string(project_path("examples/dashboard.json")).unwrap().parse().unwrap();
    let targets =
        dashboard["panels"].as_array().unwrap().iter().flat_map(|it| it["targets"].as_array().unwrap());
    let queries = Vec::from_iter(targets.map(|target| target["expr"].as_str().unwrap()));
    assert!(queries.len() > 5);
    for query in queries {
        wait_until(&format!("a result of {query}"), || !prometheus.query(query).is_empty());
    }
    let info =
        prometheus.query(&format!(r#"helm_job_release_info{{object_namespace="{name}",name="ready"}}"#));
    assert_eq!(["chart", "version"].map(|label| &info[0]["metric"][label]), ["settings", "1.0.0"]);
    in_home(&["delete", "secret", name]);
    scene.open_gate();
    scene.ns.await_ready("queued");
    scene.ns.edit_chart("paused", json!({"deletionPolicy": "Orphan"}));
}
