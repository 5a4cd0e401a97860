//! What is not ready, and the cause under it. Best effort: a lookup that fails adds nothing.

pub(super) mod hooks;

use std::time::Duration;

use serde_json::Value;

use super::Run;
use crate::{
    cluster::{collection, encode, for_all, labelled, object_path},
    formats::manifest::{Document, each, text_at},
    os::ui,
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

impl Run<'_> {
    /// One entry for each object that is not ready. `in_depth` adds logs and Events.
    pub(super) async fn unready(&self, documents: &[Document], in_depth: bool) -> Vec<String> {
        let describe = async |document: &Document| {
            let found = async {
                let path = self.cluster.path_of(document, self.namespace()).await.ok()??;
                let object = self.cluster.get(&path).await.ok()??;
                let shortfall = shortfall(&object)?;
                let cause = self.cause(&object, in_depth).await.unwrap_or_default();
                Some(
                    cause
                        .lines()
                        .fold(format!("{document} {shortfall}"), |text, line| format!("{text}\n  {line}")),
                )
            };
            Ok::<_, std::convert::Infallible>(found.await)
        };
        let Ok(found) = for_all(
            documents.iter().filter(|document| !NEVER_WAITED_FOR.contains(&document.kind())),
            describe,
        )
        .await;
        found.into_iter().flatten().collect()
    }

    async fn cause(&self, object: &Value, in_depth: bool) -> Option<String> {
        if object["kind"] == "Pod" {
            return self.pod_trouble(object, in_depth).await;
        }
        if let Some(labels) = object["spec"]["selector"]["matchLabels"].as_object() {
            let selector: Vec<_> = labels
                .iter()
                .map(|(key, value)| format!("{key}={}", value.as_str().unwrap_or_default()))
                .collect();
            let pods = collection("v1", "pods", object["metadata"]["namespace"].as_str());
            let mut pods = self.cluster.list(&pods, &labelled(&selector.join(","))).await.unwrap_or_default();
            pods.sort_by(|a, b| {
                text_at(b, "/metadata/creationTimestamp").cmp(text_at(a, "/metadata/creationTimestamp"))
            });
            for pod in pods
                .iter()
                .filter(|pod| {
                    pod["metadata"]["deletionTimestamp"].is_null()
                        && condition(pod, "Ready", "True").is_none()
                })
                .take(3)
            {
                if let Some(trouble) = self.pod_trouble(pod, in_depth).await {
                    return Some(trouble);
                }
            }
        }
        match condition(object, "ReplicaFailure", "True") {
            Some(failure) => Some(text_at(failure, "/message").into()),
            None if in_depth => self.last_event(object).await,
            None => None,
        }
    }

    async fn last_event(&self, object: &Value) -> Option<String> {
        let events = collection("v1", "events", object["metadata"]["namespace"].as_str());
        let query = format!(
            "fieldSelector={}",
            encode(&format!("involvedObject.uid={}", text_at(object, "/metadata/uid")))
        );
        let events = self.cluster.list(&events, &query).await.ok()?;
        let telling = events
            .iter()
            .filter(|event| event["type"] == "Warning" || object["kind"] == "PersistentVolumeClaim");
        telling
            .max_by_key(|event| text_at(event, "/lastTimestamp"))
            .map(|event| text_at(event, "/message").into())
    }

    pub(super) async fn pod_trouble(&self, pod: &Value, in_depth: bool) -> Option<String> {
        let name = text_at(pod, "/metadata/name");
        if let Some(unscheduled) = condition(pod, "PodScheduled", "False") {
            return Some(format!("pod `{name}` cannot be scheduled: {}", text_at(unscheduled, "/message")));
        }
        for status in
            each(&pod["status"]["initContainerStatuses"]).chain(each(&pod["status"]["containerStatuses"]))
        {
            let (container, waiting) = (text_at(status, "/name"), text_at(status, "/state/waiting/reason"));
            let detail = text_at(status, "/state/waiting/message");
            if waiting.contains("Image") {
                return Some(format!(
                    "pod `{name}` cannot pull `{}` ({waiting}): {detail}",
                    text_at(status, "/image")
                ));
            }
            if waiting.ends_with("Error") {
                return Some(format!("pod `{name}` cannot start container `{container}`: {detail}"));
            }
            let has_failed =
                |state: &&str| status[state]["terminated"]["exitCode"].as_i64().is_some_and(|code| code != 0);
            let Some(state) =
                ["state", "lastState"].into_iter().find(has_failed).filter(|_| status["ready"] != true)
            else {
                continue;
            };
            let ended = &status[state]["terminated"];
            let verb =
                if status["restartCount"].as_u64() > Some(0) { "is in a crash loop" } else { "failed" };
            let summary = format!(
                "pod `{name}` {verb}: container `{container}` exited with code {} ({})",
                ended["exitCode"],
                text_at(ended, "/reason")
            );
            let path = object_path("v1", "pods", pod["metadata"]["namespace"].as_str(), name);
            let log = if in_depth {
                self.cluster
                    .log_tail(&path, container, status["state"]["running"].is_object())
                    .await
                    .unwrap_or_default()
            } else {
                String::new()
            };
            return Some(log.lines().fold(summary, |text, line| format!("{text}\n  | {line}")));
        }
        let event =
            if in_depth && pod["status"]["phase"] != "Succeeded" { self.last_event(pod).await } else { None };
        event.map(|message| format!("pod `{name}` is not ready: {message}"))
    }

    /// Says what helm is waiting for. Never returns; drop it when helm has finished.
    pub(super) async fn show_progress<T>(&self, documents: impl Fn() -> Vec<Document>) -> T {
        let mut pause = Duration::from_secs(1);
        loop {
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_secs(if ui::is_live() { 2 } else { 5 }));
            let mut documents = documents();
            documents.retain(|document| {
                !document.is_hook_for("test") && (self.chart().spec.waits() || document.is_hook())
            });
            if let [first, rest @ ..] = &self.unready(&documents, false).await[..] {
                let more =
                    if rest.is_empty() { String::new() } else { format!(" (and {} more)", rest.len()) };
                ui::waiting(format!("waiting: {}{more}", first.replace("\n  ", "; ")));
            }
        }
    }
}
