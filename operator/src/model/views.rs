//! The little that the operator keeps of a Job, a pod and the input of a run.

use helm_job_api::inbox::{JOB_LABEL, REPORT_ANNOTATION, STATE_ANNOTATION, State};
use helm_job_api::report::{MAX_BYTES, cut_middle};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{Pod, PodStatus},
};
use kube::{ResourceExt, core::ObjectMeta};

use crate::model::names::{self, CONTAINER, FIRST_INPUT_ANNOTATION, Key};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobView {
    pub name: String,
    pub uid: String,
    pub chart: Key,
    /// Its [`names::owner`].
    pub owner: String,
    /// Set for a shared Job, which has no `chart`.
    pub shared: Option<Key>,
    pub first_input: String,
    /// The reason of the condition that ended it, such as `DeadlineExceeded`.
    pub ended: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodView {
    pub name: String,
    pub uid: String,
    pub job_uid: String,
    pub namespace: String,
    pub chart: Key,
    pub shared_job: Option<Key>,
    pub running_since: Option<Timestamp>,
    /// When the grace period of a deleted pod ends.
    pub kill_at: Option<Timestamp>,
    pub runner: Runner,
    /// Of the request that it was given, or 0.
    pub request_version: u32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct InputView {
    pub name: String,
    pub uid: String,
    pub version: String,
    pub chart: Key,
    pub chart_uid: String,
    pub job: String,
    /// `None` until the runner takes it.
    pub state: Option<State>,
    pub report: Option<String>,
    /// It was deleted, and another tool's finalizer keeps it.
    pub is_deleted: bool,
}

impl InputView {
    pub fn of(metadata: ObjectMeta) -> Self {
        let annotation = |key| metadata.annotations.as_ref()?.get(key);
        Self {
            chart: Key::of_owner(&metadata).unwrap_or_default(),
            is_deleted: metadata.deletion_timestamp.is_some(),
            chart_uid: names::owner(&metadata).into(),
            state: annotation(STATE_ANNOTATION).map(|state| state.parse().unwrap_or(State::Started)),
            // Anyone who can write Secrets can make this long.
            report: annotation(REPORT_ANNOTATION).map(|report| cut_middle(report, MAX_BYTES)),
            job: metadata.labels.and_then(|mut labels| labels.remove(JOB_LABEL)).unwrap_or_default(),
            name: metadata.name.unwrap_or_default(),
            uid: metadata.uid.unwrap_or_default(),
            version: metadata.resource_version.unwrap_or_default(),
        }
    }

    /// Whether a runner has begun its run.
    pub fn is_taken(&self) -> bool {
        self.state.is_some() || self.report.is_some()
    }

    /// Whether no runner has begun its run, and none will.
    pub fn is_withdrawn(&self) -> bool {
        self.is_deleted && !self.is_taken()
    }
}

/// The state of the runner's container.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Runner {
    #[default]
    Starting,
    /// It has not started, for this cause.
    Blocked(String),
    Running,
    Exited {
        code: i32,
        reason: String,
        message: String,
    },
    /// The pod failed with no word from the container, as when its node refused it.
    Lost(String),
}

impl JobView {
    pub fn of(job: Job) -> Self {
        let conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let ended = conditions
            .filter(|condition| condition.status == "True")
            .find(|condition| ["Complete", "Failed", "FailureTarget"].contains(&condition.type_.as_str()));
        Self {
            name: job.name_any(),
            uid: job.uid().unwrap_or_default(),
            chart: Key::of_owner(&job.metadata).unwrap_or_default(),
            owner: names::owner(&job.metadata).into(),
            shared: names::shared_job_of(&job.metadata),
            first_input: job.annotations().get(FIRST_INPUT_ANNOTATION).cloned().unwrap_or_default(),
            ended: ended.map(|condition| condition.reason.clone().unwrap_or_default()),
        }
    }
}

impl PodView {
    /// A deleted pod on a node that has stopped answering stays for ever.
    pub fn is_overdue(&self, now: Timestamp) -> bool {
        self.kill_at.is_some_and(|at| now.duration_since(at) > SignedDuration::from_secs(30))
    }

    pub fn may_yet_write(&self, now: Timestamp) -> bool {
        !matches!(self.runner, Runner::Exited { .. } | Runner::Lost(_)) && !self.is_overdue(now)
    }

    pub fn of(pod: Pod) -> Self {
        let job = pod.owner_references().iter().find(|owner| owner.controller == Some(true));
        let request_version = pod.annotations().get(names::REQUEST_VERSION_ANNOTATION);
        Self {
            request_version: request_version.and_then(|text| text.parse().ok()).unwrap_or_default(),
            name: pod.name_any(),
            uid: pod.uid().unwrap_or_default(),
            job_uid: job.map(|job| job.uid.clone()).unwrap_or_default(),
            chart: Key::of_owner(&pod.metadata).unwrap_or_default(),
            namespace: pod.namespace().unwrap_or_default(),
            shared_job: names::shared_job_of(&pod.metadata),
            running_since: pod.status.as_ref().and_then(running_since),
            kill_at: pod.metadata.deletion_timestamp.map(|time| time.0),
            runner: pod.status.map(runner).unwrap_or_default(),
        }
    }
}

fn cause(reason: Option<String>, message: Option<String>) -> String {
    [reason, message].into_iter().flatten().collect::<Vec<_>>().join(": ")
}

fn running_since(status: &PodStatus) -> Option<Timestamp> {
    let container =
        status.container_statuses.iter().flatten().find(|container| container.name == CONTAINER)?;
    Some(container.state.as_ref()?.running.as_ref()?.started_at.as_ref()?.0)
}

fn runner(status: PodStatus) -> Runner {
    let container =
        status.container_statuses.into_iter().flatten().find(|container| container.name == CONTAINER);
    let state = container.and_then(|container| container.state).unwrap_or_default();
    if let Some(exit) = state.terminated {
        // The pod's own reason, such as Evicted, says more than the container's `Error`.
        let reason = match status.reason {
            Some(_) => cause(status.reason, status.message),
            None => exit.reason.unwrap_or_default(),
        };
        return Runner::Exited { code: exit.exit_code, reason, message: exit.message.unwrap_or_default() };
    }
    if status.phase.as_deref() == Some("Failed") {
        return Runner::Lost(cause(status.reason.or(status.phase), status.message));
    }
    if state.running.is_some() {
        return Runner::Running;
    }
    let is_routine =
        |reason: Option<&str>| matches!(reason, None | Some("ContainerCreating" | "PodInitializing"));
    if let Some(waiting) = state.waiting.filter(|waiting| !is_routine(waiting.reason.as_deref())) {
        return Runner::Blocked(cause(waiting.reason, waiting.message));
    }
    let mut conditions = status.conditions.into_iter().flatten();
    match conditions.find(|condition| condition.type_ == "PodScheduled" && condition.status == "False") {
        Some(unscheduled) => Runner::Blocked(cause(unscheduled.reason, unscheduled.message)),
        None => Runner::Starting,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_pods_status_says_what_its_runner_is_doing() {
        let container =
            |name: &str, state: Value| json!({"containerStatuses": [{"name": name, "state": state}]});
        let exit = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}});
        let unscheduled = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
        for (status, expected) in [
            (json!({}), Runner::Starting),
            (container(CONTAINER, json!({"waiting": {"reason": "ContainerCreating"}})), Runner::Starting),
            (container("sidecar", exit.clone()), Runner::Starting),
            (container(CONTAINER, json!({"running": {}})), Runner::Running),
            (
                container(CONTAINER, json!({"waiting": {"reason": "ErrImagePull", "message": "not found"}})),
                Runner::Blocked("ErrImagePull: not found".into()),
            ),
            (json!({"conditions": [unscheduled]}), Runner::Blocked("Unschedulable".into())),
            (json!({"phase": "Failed", "reason": "OutOfcpu"}), Runner::Lost("OutOfcpu".into())),
            (
                container(CONTAINER, exit),
                Runner::Exited { code: 137, reason: "OOMKilled".into(), message: String::new() },
            ),
        ] {
            assert_eq!(runner(serde_json::from_value(status.clone()).unwrap()), expected, "{status}");
        }
    }
}
