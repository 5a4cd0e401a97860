//! What a pod is doing, and why not.

use std::cmp::Reverse;

use jiff::{SignedDuration, Timestamp};
use job_runner_core::{address::Collection, api_error::ApiResult, formats::manifest::each, redact};
use k8s_openapi::api::core::v1::{ContainerState, ContainerStatus, Event, Pod, PodCondition};
use kube::{ResourceExt, api::ListParams};
use serde_json::Value;

use crate::cluster::{Reader, labelled};

/// A pod that has not started by now, for no cause that it shows, is stuck, as on a volume that is missing.
const START_WITHIN: SignedDuration = SignedDuration::from_secs(60);

fn condition<'a>(pod: &'a Pod, kind: &str, status: &str) -> Option<&'a PodCondition> {
    pod.status
        .as_ref()?
        .conditions
        .iter()
        .flatten()
        .find(|found| found.type_ == kind && found.status == status)
}

fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status
        .iter()
        .flat_map(|status| [&status.init_container_statuses, &status.container_statuses])
        .flatten()
        .flatten()
}

pub fn phase(pod: &Pod) -> &str {
    pod.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or("Pending")
}

/// The reason and message of a container that waits.
fn waiting(container: &ContainerStatus) -> (&str, &str) {
    let waiting = container.state.as_ref().and_then(|state| state.waiting.as_ref());
    waiting
        .map(|it| (it.reason.as_deref().unwrap_or_default(), it.message.as_deref().unwrap_or_default()))
        .unwrap_or_default()
}

fn is_running(container: &ContainerStatus) -> bool {
    container.state.as_ref().is_some_and(|state| state.running.is_some())
}

pub fn is_ready(pod: &Pod) -> bool {
    condition(pod, "Ready", "True").is_some()
}

/// Whether deleting the pod could cut work short: a container runs, or is about to.
pub fn is_at_work(pod: &Pod, now: Timestamp) -> bool {
    let is_blocked =
        |container| !["", "ContainerCreating", "PodInitializing"].contains(&waiting(container).0);
    let is_starting = phase(pod) == "Pending"
        && condition(pod, "PodScheduled", "False").is_none()
        && !containers(pod).any(is_blocked)
        && pod.creation_timestamp().is_some_and(|created| now.duration_since(created.0) < START_WITHIN);
    pod.metadata.deletion_timestamp.is_none() && (is_starting || containers(pod).any(is_running))
}

/// The pods that a workload selects and that are not being deleted, newest first.
pub async fn of(cluster: &Reader, workload: &Value) -> ApiResult<Vec<Pod>> {
    let Some(labels) = workload["spec"]["selector"]["matchLabels"].as_object() else { return Ok(Vec::new()) };
    let selector: Vec<_> =
        labels.iter().map(|(key, value)| format!("{key}={}", value.as_str().unwrap_or_default())).collect();
    let all = Collection::of::<Pod>(workload["metadata"]["namespace"].as_str());
    let mut pods: Vec<Pod> = cluster.list(&all, labelled(&selector.join(","))).await?;
    pods.retain(|pod| pod.metadata.deletion_timestamp.is_none());
    pods.sort_by_key(|pod| Reverse(pod.creation_timestamp()));
    Ok(pods)
}

/// Whether a pod of the workload's current template has an image whose name is none, which no pull can mend.
pub fn name_no_image(pods: &[Pod], workload: &Value) -> bool {
    let template = &workload["spec"]["template"]["spec"];
    let is_current = |image: &str| {
        each(&template["containers"]).chain(each(&template["initContainers"])).any(|it| it["image"] == image)
    };
    pods.iter().flat_map(containers).any(|it| waiting(it).0 == "InvalidImageName" && is_current(&it.image))
}

pub async fn last_event(
    cluster: &Reader,
    namespace: Option<&str>,
    uid: &str,
    only_warnings: bool,
) -> Option<String> {
    let about = ListParams::default().fields(&format!("involvedObject.uid={uid}"));
    let events: Vec<Event> = cluster.list(&Collection::of::<Event>(namespace), about).await.ok()?;
    let telling =
        events.into_iter().filter(|event| !only_warnings || event.type_.as_deref() == Some("Warning"));
    telling.max_by_key(|event| event.last_timestamp.clone())?.message
}

/// `in_depth` adds the end of the log, or the last Event.
pub async fn trouble(cluster: &Reader, pod: &Pod, in_depth: bool) -> Option<String> {
    Some(format!("pod `{}` {}", pod.name_any(), shortfall(cluster, pod, in_depth).await?))
}

/// A container in a crash loop may have started or ended since its status was written, and then the other log is meant.
async fn log_of_failure(cluster: &Reader, pod: &Pod, container: &ContainerStatus) -> String {
    for previous in [is_running(container), !is_running(container)] {
        let log = cluster.log_tail(pod, &container.name, previous).await.unwrap_or_default();
        // The kubelet says this in place of the log of a container that it has removed.
        if !log.is_empty() && !log.starts_with("unable to retrieve container logs") {
            return log;
        }
    }
    String::new()
}

/// The same, to follow the pod's name.
pub async fn shortfall(cluster: &Reader, pod: &Pod, in_depth: bool) -> Option<String> {
    if let Some(unscheduled) = condition(pod, "PodScheduled", "False") {
        return Some(format!("cannot be scheduled: {}", unscheduled.message.as_deref().unwrap_or_default()));
    }
    for container in containers(pod) {
        let (reason, detail) = waiting(container);
        if reason.contains("Image") {
            // The kubelet and the runtime name the image up to three times before they give the cause.
            let cause = detail.rsplit(&format!("{}\": ", container.image)).next().unwrap_or_default();
            return Some(format!("cannot pull `{}` ({reason}): {cause}", container.image));
        }
        if reason.ends_with("Error") {
            return Some(format!("cannot start container `{}`: {detail}", container.name));
        }
        let failure =
            |state: &Option<ContainerState>| state.clone()?.terminated.filter(|ended| ended.exit_code != 0);
        let Some(ended) =
            failure(&container.state).or_else(|| failure(&container.last_state)).filter(|_| !container.ready)
        else {
            continue;
        };
        let verb = if container.restart_count > 0 { "is in a crash loop" } else { "failed" };
        let summary = format!(
            "{verb}: container `{}` exited with code {} ({})",
            container.name,
            ended.exit_code,
            ended.reason.unwrap_or_default()
        );
        let log = match in_depth {
            true => log_of_failure(cluster, pod, container).await,
            false => String::new(),
        };
        return Some(
            redact::last_lines(&log, 10).lines().fold(summary, |text, line| format!("{text}\n  | {line}")),
        );
    }
    if !in_depth || phase(pod) == "Succeeded" {
        return None;
    }
    let event = last_event(cluster, pod.metadata.namespace.as_deref(), &pod.uid()?, true).await?;
    Some(format!("is not ready: {event}"))
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_is_at_work_while_it_runs_or_is_about_to() {
        let state =
            |phase: &str, state: Value| json!({"phase": phase, "containerStatuses": [{"state": state}]});
        let waits = |reason: &str| state("Pending", json!({"waiting": {"reason": reason}}));
        for (status, age, expected) in [
            (state("Running", json!({"running": {}})), 9999, true),
            (state("Succeeded", json!({"terminated": {}})), 1, false),
            (state("Running", json!({"waiting": {"reason": "CrashLoopBackOff"}})), 1, false),
            (waits("ContainerCreating"), 1, true),
            (waits("ContainerCreating"), 61, false),
            (waits("ImagePullBackOff"), 1, false),
            (json!({"conditions": [{"type": "PodScheduled", "status": "False"}]}), 1, false),
        ] {
            let pod = json!({"metadata": {"creationTimestamp": "1970-01-01T00:00:00Z"}, "status": status});
            assert_eq!(
                is_at_work(&Pod::deserialize(&pod).unwrap(), Timestamp::from_second(age).unwrap()),
                expected,
                "{status}"
            );
        }
    }
}
