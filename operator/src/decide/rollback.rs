//! A rollback that an annotation asks for. It is tried once, waits for nothing but the run before it, and then holds
//! the HelmChart as one on the command line does. One that is refused leaves no other trace in status than its result.

use helm_job_api::{
    HelmChart, Reason, Report,
    rollback::{RollbackRequest, RollbackStatus, token},
    status::{Action, HelmChartStatus, ReadyTopic, Run, RunResult},
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{
    Observed,
    conditions::{self, Readiness, Stage},
    programs,
};
use crate::model::names;

/// For `rolled-back-to`, after a run that was lost while it chose the revision itself.
const UNKNOWN: &str = "unknown";

pub fn is_under_way(status: &HelmChartStatus) -> bool {
    status.active_run().is_some_and(|run| run.action == Action::Rollback)
}

fn refusal(reason: impl ToString, message: impl Into<String>, now: Timestamp) -> Option<RunResult> {
    Some(RunResult {
        reason: reason.to_string(),
        message: message.into(),
        finished_at: Some(Time(now)),
        ..RunResult::default()
    })
}

/// For a request that a HelmChart has brought along, as from a backup.
pub fn passed_over(request: &str, now: Timestamp) -> RollbackStatus {
    let message = "the rollback annotation is of an earlier request, as from a backup, so it is passed over\nhint: to \
        roll back, run `job-runner rollback`";
    RollbackStatus {
        token: token(request),
        result: refusal(Reason::InvalidSpec, message, now),
        ..RollbackStatus::default()
    }
}

/// The request that status has taken, and that has not ended.
pub(super) fn pending<'a>(observed: &Observed<'a>) -> Option<(&'a RollbackStatus, &'a str)> {
    let request = observed.stored.chart.rollback_request()?;
    let noted = observed.status.rollback.as_deref();
    noted.filter(|it| it.result.is_none() && it.token == token(request)).map(|it| (it, request))
}

/// What status is to say of a request that it has not seen.
pub(super) fn new_request(observed: &Observed) -> Option<RollbackStatus> {
    let (request, status) = (observed.stored.chart.rollback_request()?, observed.status);
    if is_under_way(status) || status.rollback.as_ref().is_some_and(|it| it.token == token(request)) {
        return None;
    }
    let is_outdated =
        RollbackRequest::parse(request).is_ok_and(|it| it.is_outdated(&observed.stored.chart, status));
    if status.conditions.is_empty() || is_outdated {
        return Some(passed_over(request, observed.facts.now));
    }
    let is_applying = status.active_run().is_some() && status.ready_topic == ReadyTopic::Applying;
    let interrupted_at = status.release.as_ref().filter(|_| is_applying).map_or(0, |it| it.revision);
    Some(RollbackStatus { token: token(request), interrupted_at, ..RollbackStatus::default() })
}

/// Whether status tells of a request whose annotation is gone. The same value is then a new request.
pub(super) fn is_withdrawn(observed: &Observed) -> bool {
    observed.status.rollback.is_some()
        && observed.stored.chart.rollback_request().is_none()
        && !is_under_way(observed.status)
}

/// A request that cannot start ends at once, so that it does not come true days later.
pub(super) fn refused(
    observed: &Observed,
    obstacle: impl FnOnce() -> Option<Readiness>,
) -> Option<RollbackStatus> {
    let (noted, request) = pending(observed).filter(|_| !is_under_way(observed.status))?;
    let (chart, now) = (&observed.stored.chart, observed.facts.now);
    let result = match RollbackRequest::parse(request) {
        Err(problem) => refusal(Reason::InvalidSpec, format!("{problem}\nhint: correct or remove it"), now),
        Ok(_) if chart.metadata.deletion_timestamp.is_some() => {
            let message =
                "the HelmChart is being deleted\nhint: to roll its release back all the same, add --local";
            refusal(Reason::InvalidSpec, message, now)
        }
        Ok(_) => obstacle().and_then(|it| refusal(it.reason, it.message, now)),
    };
    result.is_some().then(|| RollbackStatus { result, ..noted.clone() })
}

/// Completes the run for the pending request.
pub(super) fn run(observed: &Observed, base: Run) -> Run {
    let request = pending(observed).and_then(|(_, request)| RollbackRequest::parse(request).ok());
    Run {
        action: Action::Rollback,
        rollback: request.map(Box::new),
        leaves_out: programs::left_out(observed, Action::Rollback),
        ..base
    }
}

/// The value of `rolled-back-to` after the run under way, unless that has surely changed nothing.
pub fn hold_after(status: &HelmChartStatus, report: &Report) -> Option<String> {
    let asked = status.active_run()?.rollback.as_ref()?.revision;
    match report.rolled_back_to {
        0 if report.reason != Reason::RunnerDied => None,
        0 if asked == 0 => Some(UNKNOWN.into()),
        0 => Some(asked.to_string()),
        revision => Some(revision.to_string()),
    }
}

/// Makes the run before the rollback the last one again.
pub(super) fn put_earlier_run_back(status: &mut HelmChartStatus, chart: &HelmChart) {
    status.last_run_number = status.newest_run_number();
    status.last_run = status.rollback.as_mut().and_then(|it| it.earlier_run.take()).map(|run| *run);
    let with_job = status.last_run.as_ref().filter(|run| !run.job_uid.is_empty());
    status.job_name = with_job.map(|run| names::job(chart, run)).unwrap_or_default();
}

/// Whether the rollback that holds the HelmChart is its last run, and not a later one on the command line.
pub fn is_last_run(chart: &HelmChart, status: &HelmChartStatus) -> bool {
    let held_at = status.last_run.as_ref().map(|run| run.held_at.as_str()).filter(|it| !it.is_empty());
    held_at.is_some() && held_at == chart.rolled_back_to()
}

/// Whether a rollback on the command line holds the HelmChart, so that no run has reported what is deployed.
pub fn is_local(chart: &HelmChart, status: &HelmChartStatus) -> bool {
    chart.rolled_back_to().is_some() && !is_last_run(chart, status)
}

/// For a HelmChart that a rollback to this revision holds.
pub fn holding(chart: &HelmChart, status: &HelmChartStatus, revision: &str) -> Readiness {
    let failure = status.outcome().filter(|result| !result.succeeded && is_last_run(chart, status));
    let Some(failure) = failure else { return Readiness::rolled_back(chart, revision) };
    let arguments = format!("{} -n {}", conditions::argument(chart), chart.own_namespace());
    let revision = if revision == UNKNOWN { "REVISION" } else { revision };
    let message = format!(
        "the rollback has failed, and no run starts: {}\nhint: try again with `job-runner rollback {arguments} {revision}`, or correct \
         the spec and run `job-runner resume {arguments}`",
        failure.message
    );
    Readiness::new(Stage::Stalled, &failure.reason, message)
}
