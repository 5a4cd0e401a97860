//! Where a HelmChart stands, and how its status says so.

use std::time::Duration;

use helm_job_api::{
    HelmChart, Reason,
    status::{Action, HelmChartStatus, Run},
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use crate::names;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Ready,
    Running,
    /// It will go on by itself.
    Waiting,
    Suspended,
    /// It will not go on until someone changes something.
    Stalled,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Standing {
    pub stage: Stage,
    pub reason: String,
    pub message: String,
    /// How soon this can change without any watch saying so.
    pub recheck: Option<Duration>,
}

/// How often a run under way is looked at, for the sake of Events and time limits.
const RECHECK_RUN: Duration = Duration::from_secs(5);

impl Standing {
    pub fn new(stage: Stage, reason: impl ToString, message: impl Into<String>) -> Self {
        Self { stage, reason: reason.to_string(), message: message.into(), recheck: None }
    }

    pub fn recheck_in(self, pause: Duration) -> Self {
        Self { recheck: Some(pause), ..self }
    }

    pub fn queued(limit: usize) -> Self {
        Self::new(
            Stage::Waiting,
            Reason::Queued,
            format!("waiting for a free slot; --max-concurrent-jobs is {limit}"),
        )
    }

    pub fn running(chart: &HelmChart, run: &Run) -> Self {
        let verb = if run.action == Action::Uninstall { "uninstalling" } else { "applying" };
        let retry = if run.retry > 0 { format!(" (retry {})", run.retry) } else { String::new() };
        let message = format!("Job `{}` is {verb} the release{retry}", names::job(chart, run.number));
        Self::new(Stage::Running, Reason::Progressing, message).recheck_in(RECHECK_RUN)
    }

    pub fn blocked(message: String) -> Self {
        Self::new(Stage::Waiting, Reason::PodNotStarted, message).recheck_in(RECHECK_RUN)
    }

    /// Whether someone should look at this.
    pub fn is_problem(&self) -> bool {
        self.stage == Stage::Stalled || self.reason == Reason::PodNotStarted.to_string()
    }
}

/// Whether this standing deserves a Warning Event that the status does not already reflect.
pub fn is_new_problem(status: &HelmChartStatus, standing: &Standing) -> bool {
    let is_shown = |condition: &Condition| condition.type_ == "Ready" && condition.reason == standing.reason;
    standing.is_problem() && !status.conditions.iter().any(is_shown)
}

/// Sets the conditions, the phase and the generations. Showing the same standing again changes nothing.
pub fn show(status: &mut HelmChartStatus, chart: &HelmChart, standing: &Standing, now: Timestamp) {
    let (generation, stage) = (chart.metadata.generation.unwrap_or_default(), standing.stage);
    let run = status.last_run.as_ref();
    let job = run
        .filter(|run| !run.job_uid.is_empty())
        .map(|run| format!("Job `{}`", names::job(chart, run.number)));
    let result = run.and_then(|run| run.result.as_ref());
    let reason = standing.reason.as_str();
    let abnormal = |kind, holds| (kind, holds, reason, if holds { standing.message.as_str() } else { "" });
    let created = if job.is_some() { "JobCreated" } else { reason };
    let job = job.as_deref();
    let wanted = [
        ("Ready", stage == Stage::Ready, reason, standing.message.as_str()),
        abnormal("Reconciling", matches!(stage, Stage::Running | Stage::Waiting)),
        abnormal("Stalled", stage == Stage::Stalled),
        ("JobCreated", job.is_some(), created, job.unwrap_or_default()),
        (
            "JobCompleted",
            run.is_some_and(Run::succeeded),
            result.map_or(reason, |result| &result.reason),
            job.unwrap_or_default(),
        ),
    ];
    for (kind, holds, reason, message) in wanted {
        let condition = Condition {
            type_: kind.into(),
            status: if holds { "True" } else { "False" }.into(),
            reason: reason.into(),
            message: message.into(),
            observed_generation: Some(generation),
            last_transition_time: Time(now),
        };
        set(&mut status.conditions, condition);
    }
    status.observed_generation = generation;
    status.is_ready = Some(stage == Stage::Ready);
    if stage == Stage::Ready {
        status.last_ready_generation = generation;
    }
    let phase = match stage {
        Stage::Ready => "SUCCEEDED",
        Stage::Running => "RUNNING",
        Stage::Waiting | Stage::Suspended => "PENDING",
        Stage::Stalled => "FAILED",
    };
    status.phase = phase.into();
}

/// Replaces the condition of the same type, keeping its time unless its status changes.
fn set(conditions: &mut Vec<Condition>, new: Condition) {
    match conditions.iter_mut().find(|old| old.type_ == new.type_) {
        Some(old) if old.status == new.status => {
            *old = Condition { last_transition_time: old.last_transition_time.clone(), ..new };
        }
        Some(old) => *old = new,
        None => conditions.push(new),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{chart, second};

    #[test]
    fn each_stage_has_its_phase_and_conditions_and_is_written_once() {
        for (stage, phase, holding) in [
            (Stage::Ready, "SUCCEEDED", "Ready"),
            (Stage::Running, "RUNNING", "Reconciling"),
            (Stage::Waiting, "PENDING", "Reconciling"),
            (Stage::Suspended, "PENDING", ""),
            (Stage::Stalled, "FAILED", "Stalled"),
        ] {
            let (chart, standing) = (chart(json!({})), Standing::new(stage, "Why", "text"));
            let mut status = HelmChartStatus::default();
            show(&mut status, &chart, &standing, second(0));
            let found: String =
                status.conditions.iter().filter(|c| c.status == "True").map(|c| &*c.type_).collect();
            assert_eq!((&*status.phase, &*found), (phase, holding));
            let first = status.clone();
            show(&mut status, &chart, &standing, second(9));
            assert_eq!(status, first);
        }
    }
}
