//! What Helm 4's `--wait` makes of one object. Helm asks kstatus, and stores its words in a failed record, so both the
//! verdicts and the words here are those of kstatus 1.2. `runner::own_wait` compares them with helm's.

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::Value;

use crate::formats::{
    manifest::{each, text_at},
    null_as_empty,
};

/// How long a pod may be without a node.
const TIME_TO_SCHEDULE: SignedDuration = SignedDuration::from_secs(15);

#[derive(Clone, Debug, PartialEq, strum::Display)]
pub enum Status {
    Current,
    #[strum(to_string = "InProgress")]
    InProgress(String),
    #[strum(to_string = "Failed")]
    Failed(String),
    Terminating,
    /// It went during the wait.
    NotFound,
    /// It has not been seen, or its status cannot be read.
    Unknown,
}

impl Status {
    /// Helm waits until this holds of every object.
    pub fn is_settled(&self) -> bool {
        matches!(self, Self::Current | Self::Failed(_))
    }

    pub fn message(&self) -> &str {
        match self {
            Self::InProgress(message) | Self::Failed(message) => message,
            Self::Terminating => "Resource scheduled for deletion",
            Self::NotFound => "Resource not found",
            Self::Current | Self::Unknown => "",
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    #[serde(rename = "type", deserialize_with = "null_as_empty")]
    kind: String,
    #[serde(deserialize_with = "null_as_empty")]
    status: String,
    #[serde(deserialize_with = "null_as_empty")]
    reason: String,
    #[serde(deserialize_with = "null_as_empty")]
    message: String,
}

impl Condition {
    fn is(&self, kind: &str, status: &str) -> bool {
        self.kind == kind && self.status == status
    }
}

/// Each rule returns at the first thing that is amiss.
type Rule = Result<(), Status>;

fn in_progress_if(holds: bool, message: impl Into<String>) -> Rule {
    if holds { Err(Status::InProgress(message.into())) } else { Ok(()) }
}

fn at_least(label: &str, found: i64, wanted: i64) -> Rule {
    in_progress_if(found < wanted, format!("{label}: {found}/{wanted}"))
}

struct Object<'a> {
    value: &'a Value,
    conditions: Vec<Condition>,
}

impl Object<'_> {
    fn number(&self, pointer: &str) -> Option<i64> {
        self.value.pointer(pointer)?.as_i64()
    }

    fn count(&self, field: &str) -> i64 {
        self.value["status"][field].as_i64().unwrap_or(0)
    }

    fn replicas(&self) -> i64 {
        self.number("/spec/replicas").unwrap_or(1)
    }

    fn has(&self, kind: &str, status: &str) -> bool {
        self.conditions.iter().any(|it| it.is(kind, status))
    }

    fn no_surplus(&self) -> Rule {
        let surplus = self.count("replicas") - self.replicas();
        in_progress_if(surplus > 0, format!("Pending termination: {surplus}"))
    }

    fn deployment(&self) -> Rule {
        let progress = || self.conditions.iter().filter(|it| it.kind == "Progressing");
        if progress().any(|it| it.reason == "ProgressDeadlineExceeded") {
            return Err(Status::Failed("Progress deadline exceeded".into()));
        }
        at_least("Replicas", self.count("replicas"), self.replicas())?;
        at_least("Updated", self.count("updatedReplicas"), self.replicas())?;
        self.no_surplus()?;
        at_least("Available", self.count("availableReplicas"), self.count("updatedReplicas"))?;
        at_least("Ready", self.count("readyReplicas"), self.replicas())?;
        let has_deadline =
            self.number("/spec/progressDeadlineSeconds").is_some_and(|it| it != i64::from(i32::MAX));
        let is_rolled_out = progress().any(|it| it.status == "True" && it.reason == "NewReplicaSetAvailable");
        in_progress_if(has_deadline && !is_rolled_out, "ReplicaSet not Available")?;
        in_progress_if(!self.has("Available", "True"), "Deployment not Available")
    }

    fn stateful_set(&self) -> Rule {
        if text_at(self.value, "/spec/updateStrategy/type") == "OnDelete" {
            return Ok(());
        }
        at_least("Replicas", self.count("replicas"), self.replicas())?;
        at_least("Ready", self.count("readyReplicas"), self.replicas())?;
        self.no_surplus()?;
        if let Some(partition) = self.number("/spec/updateStrategy/rollingUpdate/partition") {
            return at_least("updated", self.count("updatedReplicas"), self.replicas() - partition);
        }
        at_least("current", self.count("currentReplicas"), self.replicas())?;
        let [current, wanted] =
            ["/status/currentRevision", "/status/updateRevision"].map(|pointer| text_at(self.value, pointer));
        in_progress_if(current != wanted, "Waiting for updated revision to match current")
    }

    fn replica_set(&self) -> Rule {
        in_progress_if(self.has("ReplicaFailure", "True"), "Replica Failure condition. Check Pods")?;
        at_least("Labelled", self.count("fullyLabeledReplicas"), self.replicas())?;
        at_least("Available", self.count("availableReplicas"), self.replicas())?;
        at_least("Ready", self.count("readyReplicas"), self.replicas())?;
        self.no_surplus()
    }

    fn daemon_set(&self) -> Rule {
        let is_unseen = self.number("/status/observedGeneration").is_none();
        in_progress_if(is_unseen, "DaemonSet status.observedGeneration not found")?;
        let wanted = self.count("desiredNumberScheduled");
        at_least("Current", self.count("currentNumberScheduled"), wanted)?;
        at_least("Updated", self.count("updatedNumberScheduled"), wanted)?;
        at_least("Available", self.count("numberAvailable"), wanted)?;
        at_least("Ready", self.count("numberReady"), wanted)
    }

    fn job(&self, awaits_end: bool) -> Rule {
        let completions = self.number("/spec/completions").or(self.number("/spec/parallelism")).unwrap_or(1);
        match self.conditions.iter().find(|it| it.is("Complete", "True") || it.is("Failed", "True")) {
            Some(end) if end.kind == "Complete" => Ok(()),
            Some(_) => {
                Err(Status::Failed(format!("Job Failed. failed: {}/{completions}", self.count("failed"))))
            }
            None if awaits_end => in_progress_if(true, "Job in progress"),
            None => in_progress_if(text_at(self.value, "/status/startTime").is_empty(), "Job not started"),
        }
    }

    fn pod(&self, now: Timestamp) -> Rule {
        let is_unplaced = |it: &Condition| it.is("PodScheduled", "False") && it.reason == "Unschedulable";
        match text_at(self.value, "/status/phase") {
            "Succeeded" | "Failed" => Ok(()),
            "Running" if self.has("Ready", "True") => Ok(()),
            "Running" => Err(match crash_loops(self.value).join(",") {
                none if none.is_empty() => Status::InProgress("Pod is running but is not Ready".into()),
                names => Status::Failed(format!("Containers in CrashLoop state: {names}")),
            }),
            "Pending" if self.conditions.iter().any(is_unplaced) => {
                let created = text_at(self.value, "/metadata/creationTimestamp").parse().unwrap_or(now);
                in_progress_if(now.duration_since(created) < TIME_TO_SCHEDULE, "Pod has not been scheduled")?;
                Err(Status::Failed("Pod could not be scheduled".into()))
            }
            "Pending" => in_progress_if(true, "Pod is in the Pending phase"),
            "" => in_progress_if(true, "Pod phase not available"),
            _ => Err(Status::Unknown),
        }
    }

    fn crd(&self) -> Rule {
        for it in &self.conditions {
            if it.is("NamesAccepted", "False") || it.is("Established", "False") && it.reason != "Installing" {
                return Err(Status::Failed(it.message.clone()));
            }
            if it.is("Established", "True") {
                return Ok(());
            }
        }
        in_progress_if(true, "Install in progress")
    }

    /// What holds of every kind.
    fn conventions(&self) -> Rule {
        let generation = self.number("/metadata/generation");
        if let Some((generation, observed)) = generation.zip(self.value["status"].get("observedGeneration")) {
            let (kind, observed) = (text_at(self.value, "/kind"), observed.as_i64().ok_or(Status::Unknown)?);
            let message =
                format!("{kind} generation is {generation}, but latest observed generation is {observed}");
            in_progress_if(observed != generation, message)?;
        }
        match self.conditions.iter().find(|it| it.is("Reconciling", "True") || it.is("Stalled", "True")) {
            Some(it) if it.kind == "Stalled" => Err(Status::Failed(it.message.clone())),
            Some(it) => in_progress_if(true, &it.message),
            None => Ok(()),
        }
    }

    fn judge(&self, awaits_jobs: bool, now: Timestamp) -> Rule {
        let text = |pointer| text_at(self.value, pointer);
        let group = text("/apiVersion").split_once('/').map_or("", |(group, _)| group);
        // Helm has a rule of its own for these, without the conventions.
        if awaits_jobs && (group, text("/kind")) == ("batch", "Job") {
            return self.job(true);
        }
        if !text("/metadata/deletionTimestamp").is_empty() {
            return Err(Status::Terminating);
        }
        self.conventions()?;
        match (group, text("/kind")) {
            ("apps", "Deployment") => self.deployment(),
            ("apps", "StatefulSet") => self.stateful_set(),
            ("apps", "ReplicaSet") => self.replica_set(),
            ("apps", "DaemonSet") => self.daemon_set(),
            ("batch", "Job") => self.job(false),
            ("", "Pod") => self.pod(now),
            ("apiextensions.k8s.io", "CustomResourceDefinition") => self.crd(),
            ("", "PersistentVolumeClaim") => {
                let phase = self.value["status"]["phase"].as_str().unwrap_or("unknown");
                in_progress_if(phase != "Bound", format!("PVC is not Bound. phase: {phase}"))
            }
            ("", "Service") => in_progress_if(
                text("/spec/type") == "LoadBalancer" && text("/spec/clusterIP").is_empty(),
                "ClusterIP not set. Service type: LoadBalancer",
            ),
            ("", "ConfigMap" | "Secret") | ("batch", "CronJob") | ("policy", "PodDisruptionBudget") => Ok(()),
            _ => {
                let is_verdict = |it: &&Condition| {
                    ["True", "False", "Unknown"].iter().any(|status| it.is("Ready", status))
                };
                let ready = self.conditions.iter().find(is_verdict);
                ready.map_or(Ok(()), |ready| in_progress_if(ready.status != "True", &ready.message))
            }
        }
    }
}

fn crash_loops(pod: &Value) -> Vec<&str> {
    let is_looping = |it: &&Value| it["state"]["waiting"]["reason"] == "CrashLoopBackOff";
    each(&pod["status"]["containerStatuses"]).filter(is_looping).map(|it| text_at(it, "/name")).collect()
}

/// With `awaits_jobs`, as under `--wait-for-jobs`.
pub fn of(value: &Value, awaits_jobs: bool, now: Timestamp) -> Status {
    let status = &value["status"];
    match Option::<Vec<Option<Condition>>>::deserialize(&status["conditions"]) {
        Ok(conditions) if status.is_object() || status.is_null() => {
            let object = Object { value, conditions: conditions.into_iter().flatten().flatten().collect() };
            object.judge(awaits_jobs, now).err().unwrap_or(Status::Current)
        }
        _ => Status::Unknown,
    }
}

/// Whether [`with_pods`] applies to an object of this status.
pub fn depends_on_pods(object: &Value, status: &Status) -> bool {
    matches!(status, Status::InProgress(_))
        && text_at(object, "/apiVersion").starts_with("apps/")
        && ["StatefulSet", "ReplicaSet"].contains(&text_at(object, "/kind"))
}

/// A set that is in progress has failed if a pod under its selector is in a crash loop.
pub fn with_pods(status: Status, pods: &[Value], now: Timestamp) -> Status {
    let has_failed = |pod: &&Value| {
        pod["status"]["phase"] == "Running" && matches!(of(pod, false, now), Status::Failed(_))
    };
    match pods.iter().filter(has_failed).count() {
        0 => status,
        count => Status::Failed(format!("{count} pods have failed")),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::testing::{any_value, parse};

    const NOW: Timestamp = Timestamp::constant(100, 0);

    fn object(kind: &str, fields: &str) -> Value {
        let (version, kind) = kind.split_once(' ').unwrap();
        let mut object = parse(&format!("{{apiVersion: {version}, kind: {kind}, {fields}}}"));
        object["metadata"]["generation"] = 2.into();
        object
    }

    fn said(status: &Status) -> String {
        format!("{status} {}", status.message()).trim_end().into()
    }

    #[test]
    fn each_kind_is_judged_in_helms_words() {
        let two = "replicas: 2, updatedReplicas: 2, availableReplicas: 2, readyReplicas: 2";
        let available = "conditions: [{type: Available, status: 'True'}]";
        let unplaced = "status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable}]}";
        for (kind, fields, expected) in [
            ("apps/v1 Deployment", "", "InProgress Replicas: 0/1"),
            ("apps/v1 Deployment", "spec: {replicas: 0}", "InProgress Deployment not Available"),
            ("apps/v1 Deployment", &format!("status: {{{two}}}"), "InProgress Pending termination: 1"),
            (
                "apps/v1 Deployment",
                &format!("spec: {{replicas: 2}}, status: {{{two}, {available}}}"),
                "Current",
            ),
            (
                "apps/v1 Deployment",
                &format!("spec: {{replicas: 2, progressDeadlineSeconds: 9}}, status: {{{two}, {available}}}"),
                "InProgress ReplicaSet not Available",
            ),
            (
                "apps/v1 Deployment",
                "status: {conditions: [{type: Progressing, reason: ProgressDeadlineExceeded}]}",
                "Failed Progress deadline exceeded",
            ),
            (
                "apps/v1 Deployment",
                "status: {observedGeneration: 1, conditions: [{type: Progressing, reason: ProgressDeadlineExceeded}]}",
                "InProgress Deployment generation is 2, but latest observed generation is 1",
            ),
            ("apps/v1 StatefulSet", "spec: {updateStrategy: {type: OnDelete}}", "Current"),
            (
                "apps/v1 StatefulSet",
                &format!("spec: {{replicas: 2}}, status: {{{two}}}"),
                "InProgress current: 0/2",
            ),
            (
                "apps/v1 StatefulSet",
                "spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 1}}}, status: {replicas: 3, readyReplicas: 3}",
                "InProgress updated: 0/2",
            ),
            ("apps/v1 DaemonSet", "", "InProgress DaemonSet status.observedGeneration not found"),
            ("apps/v1 DaemonSet", "status: {observedGeneration: 2, desiredNumberScheduled: 0}", "Current"),
            ("apps/v1 ReplicaSet", "", "InProgress Labelled: 0/1"),
            ("v1 ReplicationController", "spec: {replicas: 1}", "Current"),
            ("batch/v1 Job", "", "InProgress Job not started"),
            ("batch/v1 Job", "status: {startTime: now}", "Current"),
            (
                "batch/v1 Job",
                "status: {failed: 1, conditions: [{type: Failed, status: 'True'}]}",
                "Failed Job Failed. failed: 1/1",
            ),
            ("v1 Pod", "status: {phase: Failed}", "Current"),
            (
                "v1 Pod",
                &format!("metadata: {{creationTimestamp: '1970-01-01T00:01:30Z'}}, {unplaced}"),
                "InProgress Pod has not been scheduled",
            ),
            (
                "v1 Pod",
                &format!("metadata: {{creationTimestamp: '1970-01-01T00:01:20Z'}}, {unplaced}"),
                "Failed Pod could not be scheduled",
            ),
            ("v1 Service", "spec: {type: LoadBalancer, clusterIP: 10.0.0.1}", "Current"),
            (
                "v1 ConfigMap",
                "metadata: {deletionTimestamp: now}",
                "Terminating Resource scheduled for deletion",
            ),
            ("a.io/v1 Deployment", "", "Current"),
            (
                "a.io/v1 Thing",
                "status: {conditions: [{type: Ready, status: Unknown, message: so}]}",
                "InProgress so",
            ),
            (
                "a.io/v1 Thing",
                "status: {conditions: [{type: Stalled, status: 'True', message: so}]}",
                "Failed so",
            ),
            ("a.io/v1 Thing", "status: {conditions: [{type: Ready, status: true}]}", "Unknown"),
            ("a.io/v1 Thing", "status: {observedGeneration: abc}", "Unknown"),
            ("a.io/v1 Thing", "status: fine", "Unknown"),
        ] {
            assert_eq!(said(&of(&object(kind, fields), false, NOW)), expected, "{kind} {fields}");
        }
        let started = object("batch/v1 Job", "status: {startTime: now}");
        assert_eq!(said(&of(&started, true, NOW)), "InProgress Job in progress");
    }

    #[test]
    fn a_set_fails_by_a_crash_loop_of_a_pod_that_stays() {
        let looping = "status: {phase: Running, containerStatuses: [{name: a, state: {waiting: {reason: CrashLoopBackOff}}}]}";
        let pods = [
            object("v1 Pod", looping),
            object("v1 Pod", &format!("metadata: {{deletionTimestamp: now}}, {looping}")),
        ];
        let unready = || Status::InProgress("Ready: 0/1".into());
        assert_eq!(said(&with_pods(unready(), &pods, NOW)), "Failed 1 pods have failed");
        assert_eq!(with_pods(unready(), &pods[1..], NOW), unready());
        assert!(depends_on_pods(&object("apps/v1 StatefulSet", ""), &unready()));
        assert!(!depends_on_pods(&object("apps/v1 Deployment", ""), &unready()));
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(256))]

        #[test]
        fn nothing_that_is_being_deleted_is_settled(status in any_value(), conditions in any_value()) {
            for status in [status, json!({"conditions": conditions})] {
                let mut thing = object("a.io/v1 Thing", "metadata: {deletionTimestamp: now}");
                thing["status"] = status;
                prop_assert!(!of(&thing, false, NOW).is_settled());
            }
        }
    }
}
