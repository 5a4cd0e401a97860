//! The operator, running as a pod.

mod approval;
mod approvers;
mod bootstrap;
mod bulk;
mod commands;
mod deletion;
mod drift;
mod example;
mod failures;
mod gates;
mod handover;
mod health;
mod installation;
mod integrations;
mod kloudlite;
mod lifecycle;
mod manifests;
mod monitoring;
mod notifications;
mod odd_objects;
mod other_cluster;
mod pipelines;
mod remote;
mod replica;
mod requests;
mod restarts;
mod restores;
mod restricted_clusters;
mod rollbacks;
mod rollouts;
mod running;
mod search;
mod shared_jobs;
mod tenants;

use helm_job_tests::*;
use serde_json::{Value, json};

/// A namespace, and a repository with the chart `settings`.
struct Scene {
    ns: Namespace,
    repository: Server,
    chart: Value,
    /// Runs with scripts share Jobs too.
    is_sharing: bool,
}

impl Scene {
    fn new() -> Self {
        let repository = Server::start();
        Self {
            ns: Namespace::restricted(),
            chart: repository.publish(&Chart::settings("settings")),
            repository,
            is_sharing: false,
        }
    }

    fn sharing() -> Self {
        Self { is_sharing: true, ..Self::new() }
    }

    /// Creates a HelmChart, of `settings` unless `spec` names a chart.
    fn create(&self, name: &str, mut spec: Value) {
        spec.as_object_mut().unwrap().entry("chart").or_insert(self.chart.clone());
        if self.is_sharing && spec["jobVars"]["dedicated"].is_null() {
            spec["jobVars"]["dedicated"] = false.into();
        }
        self.ns.create_chart(name, spec);
    }

    fn install(&self, name: &str, spec: Value) -> Value {
        self.create(name, spec);
        self.ns.await_ready(name)
    }

    /// The HelmPipeline `platform`, whose steps are all of `settings`.
    fn pipeline(&self, steps: &[Value]) -> Value {
        self.pipeline_named("platform", steps)
    }

    fn pipeline_named(&self, name: &str, steps: &[Value]) -> Value {
        let mut steps = steps.to_vec();
        steps.iter_mut().for_each(|step| step["chart"] = self.chart.clone());
        helm_pipeline(name, json!({"pipeline": steps}))
    }

    fn cli(&self, args: &[&str]) -> Cmd {
        self.ns.job_runner(Helm::V4, args)
    }

    /// The one line of JSON that a command prints.
    #[track_caller]
    fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&self.cli(args).args(&["-o", "json"]).ok()).unwrap()
    }

    fn greeting(&self, release: &str) -> Value {
        self.ns.object("configmaps", release)["data"]["greeting"].take()
    }

    /// Waits until a run is in its [`GATE`] script.
    fn await_gate(&self) {
        wait_until("a run to reach the gate", || self.ns.get("configmaps", "at-gate").is_some());
    }

    fn open_gate(&self) {
        self.ns.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "gate"}}));
    }

    fn await_nothing_left_of(&self, name: &str) {
        self.ns.await_gone(name);
        for resource in
            ["jobs", "pods", "secrets", "serviceaccounts", "rolebindings", "roles", "controllerrevisions"]
        {
            wait_until(&format!("the {resource} to go"), || self.ns.made_for(name, resource).is_empty());
        }
    }
}

fn await_condition(ns: &Namespace, name: &str, kind: &str, status: &str) -> Value {
    ns.await_chart(name, &format!("{kind} to be {status}"), |chart| {
        condition(chart, kind)["status"] == status
    })
}

/// A script that holds its run until the test opens the gate.
const GATE: &str = "home=$(cat /var/run/secrets/kubernetes.io/serviceaccount/namespace)
    kubectl -n $home create configmap at-gate || true
    kubectl -n $home wait --for=create configmap/gate --timeout=5m";

/// `jobVars` for a Job and an account of the HelmChart's own.
fn dedicated() -> Value {
    json!({"dedicated": true})
}

/// A script that leaves a mark for [`marks`].
fn mark(ns: &Namespace, name: &str) -> String {
    format!("kubectl -n {} create configmap mark-{name}", ns.name)
}

/// The marks that scripts left, oldest first.
fn marks(ns: &Namespace) -> Vec<String> {
    let mut all = ns.list("configmaps");
    all.sort_by_key(|map| map["metadata"]["resourceVersion"].as_str().unwrap().parse::<u64>().unwrap());
    all.iter().filter_map(|map| name_of(map).strip_prefix("mark-")).map(String::from).collect()
}

fn step_phases(pipeline: &Value) -> Vec<&str> {
    pipeline["status"]["steps"]
        .as_array()
        .unwrap()
        .iter()
        .map(|step| step["phase"].as_str().unwrap())
        .collect()
}

fn values_secret(name: &str, greeting: &str) -> Value {
    let data = json!({"values.yaml": format!("greeting: {greeting}")});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})
}

fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}
