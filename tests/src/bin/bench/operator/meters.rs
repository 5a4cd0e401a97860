//! What the deployed operator uses: memory, by the kernel's count, and writes, by the API server's.

use helm_job_tests::*;
use serde_json::{Value, json};

const FLOW_SCHEMAS: &str = "/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas";
const LEASE_WRITES: &str = "bench-operator-lease-writes";
const OTHER_WRITES: &str = "bench-operator-other-writes";

fn operator_pod() -> Value {
    let pods = collection("pods", Some(OPERATOR_NAMESPACE));
    let pods =
        request("GET", &format!("{pods}?labelSelector=app.kubernetes.io/name%3Dhelm-job-operator"), None);
    pods.unwrap()["items"][0].take()
}

/// The operator's metrics.
pub fn scrape() -> String {
    let path = format!(
        "{}/helm-job-operator-metrics:metrics/proxy/metrics",
        collection("services", Some(OPERATOR_NAMESPACE))
    );
    cmd("kubectl", &["get", "--raw", &path]).ok()
}

/// The highest RSS, in MiB, that the operator's process has had since it started.
pub fn peak_rss() -> f64 {
    let pid = operator_pid(&operator_pod());
    let pid = pid.expect("the operator's process is visible only on the local cluster's node");
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB"));
    kib.unwrap().parse::<f64>().unwrap() / 1024.0
}

/// Counts the operator's write requests, including those that fail or change nothing. The API server
/// counts requests by FlowSchema, so two of them match exactly these.
pub struct WriteMeter {
    start: Writes,
}

#[derive(Clone, Copy)]
pub struct Writes {
    pub lease: f64,
    pub other: f64,
}

fn flow_schema(name: &str, precedence: u32, resource: &str) -> Value {
    let account = json!({"namespace": OPERATOR_NAMESPACE, "name": "helm-job-operator"});
    let rule = json!({
        "subjects": [{"kind": "ServiceAccount", "serviceAccount": account}],
        "resourceRules": [{
            "verbs": ["create", "update", "patch", "delete", "deletecollection"],
            "apiGroups": ["*"], "resources": [resource], "namespaces": ["*"], "clusterScope": true,
        }],
    });
    let level = json!({"name": "workload-low"});
    json!({
        "metadata": {"name": name},
        "spec": {"matchingPrecedence": precedence, "priorityLevelConfiguration": level, "rules": [rule]},
    })
}

fn dispatched() -> Writes {
    let metrics = cmd("kubectl", &["get", "--raw", "/metrics"]).ok();
    let count = |schema: &str| {
        let series = format!("apiserver_flowcontrol_dispatched_requests_total{{flow_schema=\"{schema}\"");
        let line = metrics.lines().find(|line| line.starts_with(&series));
        line.map_or(0.0, |line| line.rsplit(' ').next().unwrap().parse().unwrap())
    };
    Writes { lease: count(LEASE_WRITES), other: count(OTHER_WRITES) }
}

impl WriteMeter {
    pub fn install() -> Self {
        for schema in [flow_schema(LEASE_WRITES, 8000, "leases"), flow_schema(OTHER_WRITES, 8001, "*")] {
            if let Err((code, message)) = request("POST", FLOW_SCHEMAS, Some(&schema)) {
                assert_eq!(code, 409, "{message}");
            }
        }
        Self { start: dispatched() }
    }

    /// The writes since the last call.
    pub fn take(&mut self) -> Writes {
        let start = std::mem::replace(&mut self.start, dispatched());
        Writes { lease: self.start.lease - start.lease, other: self.start.other - start.other }
    }
}

impl Drop for WriteMeter {
    fn drop(&mut self) {
        for name in [LEASE_WRITES, OTHER_WRITES] {
            let _ = request("DELETE", &format!("{FLOW_SCHEMAS}/{name}"), None);
        }
    }
}
