//! What is not ready, and the cause under it. Best effort: a lookup that fails adds nothing.

mod hooks;
mod pods;

use std::time::Duration;

pub use hooks::{HookLogs, STILL_RUNNING_HINT, explain_hook, has_done_its_work, is_at_work};
use k8s_openapi::api::core::v1::Pod;
use serde::Deserialize;
use serde_json::Value;

use super::run::ReleaseRun;
use crate::{
    cluster::{Cluster, for_all},
    formats::manifest::{Document, Event, each, text_at},
    os::terminal,
};

const NEVER_WAITED_FOR: [&str; 8] = [
    "ConfigMap",
    "Secret",
    "ServiceAccount",
    "Role",
    "RoleBinding",
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
];

fn condition<'a>(object: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    each(&object["status"]["conditions"])
        .find(|condition| condition["type"] == kind && condition["status"] == status)
}

/// How an object falls short of ready, if it does.
fn shortfall(object: &Value) -> Option<String> {
    let count = |pointer| object.pointer(pointer).and_then(Value::as_u64).unwrap_or(0);
    let pods = |wanted, updated: u64, ready: u64, total: u64| match ready.min(updated) {
        good if good < wanted => Some(format!("has {good} of {wanted} pods updated and available")),
        _ if total > wanted && ready < total => Some("has new pods that are not available".into()),
        _ => None,
    };
    let phase = text_at(object, "/status/phase");
    match text_at(object, "/kind") {
        "Deployment" | "StatefulSet" => pods(
            count("/spec/replicas"),
            count("/status/updatedReplicas"),
            count("/status/availableReplicas"),
            count("/status/replicas"),
        ),
        "DaemonSet" => pods(
            count("/status/desiredNumberScheduled"),
            count("/status/updatedNumberScheduled"),
            count("/status/numberAvailable"),
            0,
        ),
        "Job" if condition(object, "Failed", "True").is_some() => Some("has failed".into()),
        "Job" => condition(object, "Complete", "True").is_none().then(|| "has not completed".into()),
        "Pod" => (phase != "Succeeded" && condition(object, "Ready", "True").is_none())
            .then(|| format!("is {phase}")),
        "PersistentVolumeClaim" => (phase != "Bound").then(|| "is not bound".into()),
        "Service" => (object["spec"]["type"] == "LoadBalancer"
            && each(&object["status"]["loadBalancer"]["ingress"]).len() == 0)
            .then(|| "has no load balancer address".into()),
        _ => condition(object, "Ready", "False")
            .map(|ready| format!("is not Ready: {}", text_at(ready, "/message"))),
    }
}

/// One entry for each object that is not ready. `in_depth` adds logs and Events.
pub async fn unready(run: &ReleaseRun<'_>, documents: &[Document], in_depth: bool) -> Vec<String> {
    let describe = async |document: &Document| {
        let address = run.target.address_of(document, run.namespace()).await.ok()??;
        let object = run.target.get(&address).await.ok()??;
        let shortfall = shortfall(&object)?;
        let cause = cause(run.target, &object, in_depth).await.unwrap_or_default();
        Some(cause.lines().fold(format!("{document} {shortfall}"), |text, line| format!("{text}\n  {line}")))
    };
    let waited_for = documents.iter().filter(|document| !NEVER_WAITED_FOR.contains(&document.kind()));
    let Ok(found) =
        for_all(waited_for, async |document| Ok::<_, std::convert::Infallible>(describe(document).await))
            .await;
    found.into_iter().flatten().collect()
}

async fn cause(cluster: &Cluster, object: &Value, in_depth: bool) -> Option<String> {
    if object["kind"] == "Pod" {
        return pods::trouble(cluster, &Pod::deserialize(object).ok()?, in_depth).await;
    }
    let pods = pods::of(cluster, object).await.unwrap_or_default();
    for pod in pods.iter().filter(|pod| !pods::is_ready(pod)).take(3) {
        if let Some(trouble) = pods::trouble(cluster, pod, in_depth).await {
            return Some(trouble);
        }
    }
    let (namespace, uid) = (object["metadata"]["namespace"].as_str(), text_at(object, "/metadata/uid"));
    match condition(object, "ReplicaFailure", "True") {
        Some(failure) => Some(text_at(failure, "/message").into()),
        // Only ordinary Events say why a claim is not bound.
        None if in_depth => {
            pods::last_event(cluster, namespace, uid, object["kind"] != "PersistentVolumeClaim").await
        }
        None => None,
    }
}

/// Says what helm is waiting for. Never returns; drop it when helm has finished.
pub async fn show_progress<T>(run: &ReleaseRun<'_>, documents: impl Fn() -> Vec<Document>) -> T {
    let mut pause = Duration::from_secs(1);
    loop {
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_secs(if terminal::is_live() { 2 } else { 5 }));
        let mut documents = documents();
        documents.retain(|document| {
            !document.hook().events.contains(&Event::Test) && (run.spec().waits() || document.is_hook())
        });
        if let [first, rest @ ..] = &unready(run, &documents, false).await[..] {
            let more = if rest.is_empty() { String::new() } else { format!(" (and {} more)", rest.len()) };
            run.progress().waiting(format!("waiting: {}{more}", first.replace("\n  ", "; ")));
        }
    }
}
