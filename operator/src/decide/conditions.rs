//! Where a HelmChart stands, and how its status says so.

use std::time::Duration;

pub use helm_job_api::conditions::{current, find, holds};
use helm_job_api::{
    HelmChart, Reason,
    status::{Action, HelmChartStatus, ReadyTopic, Run},
    text,
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

use crate::model::names;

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

impl Stage {
    pub fn phase(self) -> &'static str {
        match self {
            Self::Ready => "SUCCEEDED",
            Self::Running => "RUNNING",
            Self::Waiting | Self::Suspended => "PENDING",
            Self::Stalled => "FAILED",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Readiness {
    pub stage: Stage,
    pub reason: String,
    pub message: String,
    pub topic: ReadyTopic,
    /// How soon this can change without any watch saying so.
    pub recheck: Option<Duration>,
    /// Set if dependencies hold up a run that is due: those of them whose health is to be looked at.
    pub awaits: Option<Vec<String>>,
}

/// How often a run under way is looked at, for the sake of Events and time limits.
pub(super) const RECHECK_RUN: Duration = Duration::from_secs(5);

impl Readiness {
    pub fn new(stage: Stage, reason: impl ToString, message: impl Into<String>) -> Self {
        Self {
            stage,
            reason: reason.to_string(),
            message: message.into(),
            topic: ReadyTopic::Other,
            recheck: None,
            awaits: None,
        }
    }

    pub fn about(self, topic: ReadyTopic) -> Self {
        Self { topic, ..self }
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

    /// A run that `has_written` found nothing in its plan that needs approval.
    pub fn running(chart: &HelmChart, run: &Run, has_written: bool) -> Self {
        let is_unapproved = chart.spec.needs_approval() && run.approval.is_none();
        let (verb, topic) = match run.action {
            Action::Apply if is_unapproved && !has_written => ("planning", ReadyTopic::Other),
            Action::Uninstall if is_unapproved && chart.is_removed_step() => ("planning", ReadyTopic::Other),
            Action::Uninstall => ("uninstalling", ReadyTopic::Other),
            Action::Rollback => ("rolling back", ReadyTopic::Other),
            Action::Check if run.approval.is_none() => ("checking", ReadyTopic::Other),
            Action::Apply | Action::Check => ("applying", ReadyTopic::Applying),
        };
        let retry = if run.retry > 0 { format!(" (retry {})", run.retry) } else { String::new() };
        let message = format!("Job `{}` is {verb} the release{retry}", names::job(chart, run));
        let readiness = Self::new(Stage::Running, Reason::Progressing, message).after(run);
        let reason =
            run.earlier_failure.as_ref().map_or(readiness.reason.clone(), |failure| failure.reason.clone());
        Self { reason, ..readiness }.about(topic).recheck_in(RECHECK_RUN)
    }

    /// A deletion that is stuck goes on showing why.
    pub fn after(self, run: &Run) -> Self {
        match &run.earlier_failure {
            Some(failure) => Self { message: format!("{}\n{}", failure.message, self.message), ..self },
            None => self,
        }
    }

    pub fn blocked(message: String) -> Self {
        Self::new(Stage::Waiting, Reason::PodNotStarted, message).recheck_in(RECHECK_RUN)
    }

    /// A HelmChart stays Ready while a check is queued or running, whatever becomes of that.
    pub fn checking(status: &HelmChartStatus) -> Self {
        let result = status.outcome().cloned().unwrap_or_default();
        Self::new(Stage::Ready, result.reason, result.message).about(ReadyTopic::RunResult)
    }

    /// `argument` names the HelmChart or HelmPipeline to a command.
    pub fn suspended(argument: &str, namespace: &str) -> Self {
        let message = format!(
            "a run is due, but spec.suspend is true\nhint: once the spec is right, `job-runner resume {argument} -n {namespace}` lets it start"
        );
        Self::new(Stage::Suspended, Reason::Suspended, message)
    }

    pub fn rolled_back(chart: &HelmChart, revision: &str) -> Self {
        let message = format!(
            "rolled back on request to revision {}, so no run starts\nhint: correct the spec first; then `job-runner resume {} -n {}` applies it",
            text::abridged(revision, 12),
            argument(chart),
            chart.own_namespace()
        );
        Self::new(Stage::Suspended, Reason::RolledBack, message)
    }

    pub fn inheriting() -> Self {
        Self::new(Stage::Waiting, Reason::Progressing, "taking over from Kloudlite's operator")
    }

    pub fn behind_kloudlite(job: &str) -> Self {
        let message = format!("waiting for Kloudlite's Job `{job}` to end\nhint: if it is stuck, delete it");
        Self::new(Stage::Waiting, Reason::ReleaseBusy, message).recheck_in(Duration::from_secs(2))
    }

    /// The conditions that kstatus reads.
    pub fn statements(&self) -> [Statement; 3] {
        let abnormal =
            |kind, holds| Statement::new(kind, holds, &self.reason, if holds { &self.message } else { "" });
        [
            Statement::new("Ready", self.stage == Stage::Ready, &self.reason, &self.message),
            abnormal("Reconciling", matches!(self.stage, Stage::Running | Stage::Waiting)),
            abnormal("Stalled", self.stage == Stage::Stalled),
        ]
    }

    /// Whether someone should look at this.
    pub fn is_problem(&self) -> bool {
        self.stage == Stage::Stalled
            || matches!(self.reason.parse(), Ok(Reason::PodNotStarted | Reason::RolloutHalted))
    }
}

/// Whether a HelmChart is Stalled for this reason, and that is not how a run has ended.
pub fn is_kept_from_starting_by(chart: &HelmChart, reason: Reason) -> bool {
    current(chart, "Stalled").is_some_and(|it| it.status == "True" && it.reason.parse() == Ok(reason))
        && chart.status.as_ref().is_some_and(|status| status.ready_topic != ReadyTopic::RunResult)
}

/// How a command names a HelmChart. A step may have the name of its pipeline, which would be taken first.
pub fn argument(chart: &HelmChart) -> String {
    let is_namesake = names::pipeline_of(&chart.metadata).is_some_and(|owner| owner.name == chart.name());
    format!("{}{}", if is_namesake { "hchart/" } else { "" }, chart.name())
}

/// A condition without its times.
#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    pub kind: String,
    /// `None` is `Unknown`.
    pub holds: Option<bool>,
    pub reason: String,
    pub message: String,
}

impl Statement {
    pub fn new(kind: &str, holds: bool, reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self { kind: kind.into(), holds: Some(holds), reason: reason.into(), message: message.into() }
    }

    pub fn of(shown: &Condition) -> Self {
        let holds = (shown.status != "Unknown").then(|| shown.status == "True");
        Self { holds, ..Self::new(&shown.type_, false, &shown.reason, &shown.message) }
    }

    /// Replaces the condition of the same type, keeping its time unless its status changes.
    pub fn set(self, conditions: &mut Vec<Condition>, generation: i64, now: Timestamp) {
        let new = Condition {
            type_: self.kind,
            status: self.holds.map_or("Unknown", |holds| if holds { "True" } else { "False" }).into(),
            reason: self.reason,
            message: text::plain(&self.message),
            observed_generation: Some(generation),
            last_transition_time: Time(now),
        };
        match conditions.iter_mut().find(|old| old.type_ == new.type_) {
            Some(old) if old.status == new.status => {
                *old = Condition { last_transition_time: old.last_transition_time.clone(), ..new };
            }
            Some(old) => *old = new,
            None => conditions.push(new),
        }
    }
}

/// Whether this readiness deserves a Warning Event that the conditions do not already reflect.
pub fn is_new_problem(conditions: &[Condition], readiness: &Readiness) -> bool {
    readiness.is_problem() && find(conditions, "Ready").is_none_or(|ready| ready.reason != readiness.reason)
}

/// Sets the conditions, the phase and the generations. Showing the same readiness again changes nothing.
pub fn show(status: &mut HelmChartStatus, chart: &HelmChart, readiness: &Readiness, now: Timestamp) {
    let (generation, stage) = (chart.metadata.generation.unwrap_or_default(), readiness.stage);
    let run = status.last_run.as_ref();
    let job =
        run.filter(|run| !run.job_uid.is_empty()).map(|run| format!("Job `{}`", names::job(chart, run)));
    let (has_job, job, outcome) = (job.is_some(), job.unwrap_or_default(), status.outcome());
    let of_jobs = [
        Statement::new("JobCreated", has_job, if has_job { "JobCreated" } else { &readiness.reason }, &job),
        Statement::new(
            "JobCompleted",
            outcome.is_some_and(|result| result.succeeded),
            outcome.map_or(&readiness.reason, |result| &result.reason),
            &job,
        ),
    ];
    for statement in readiness.statements().into_iter().chain(of_jobs) {
        statement.set(&mut status.conditions, generation, now);
    }
    status.observed_generation = generation;
    status.is_ready = Some(stage == Stage::Ready);
    if stage == Stage::Ready {
        status.last_ready_generation = generation;
    }
    status.ready_topic = readiness.topic;
    status.phase = stage.phase().into();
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
            let (chart, readiness) = (chart(json!({})), Readiness::new(stage, "Why", "text"));
            let mut status = HelmChartStatus::default();
            show(&mut status, &chart, &readiness, second(0));
            let found: String =
                status.conditions.iter().filter(|c| c.status == "True").map(|c| &*c.type_).collect();
            assert_eq!((&*status.phase, &*found), (phase, holding));
            let first = status.clone();
            show(&mut status, &chart, &readiness, second(9));
            assert_eq!(status, first);
        }
    }
}
