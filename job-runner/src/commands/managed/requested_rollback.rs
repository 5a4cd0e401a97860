//! A rollback that the operator does in a Job, with the HelmChart's own rights.

use std::time::{Duration, Instant};

use helm_job_api::{
    Outcome, Reason, Report, duration,
    names::ROLLBACK_REQUEST_ANNOTATION,
    rollback::{RollbackRequest, RollbackStatus},
};
use job_runner_core::{Failure, Result, api_error::ApiError};
use job_runner_engine::{os::Progress, run::blank_report};
use kube::api::Patch;
use serde_json::json;

use super::{Session, control, follow::POLL, suspension, target::Target};

/// An operator that is there takes a request at once, however busy it is.
const PATIENCE: Duration = Duration::from_secs(10);
/// A run shows a change at least this often, beside the waits that `spec.timeout` bounds.
const SILENCE: Duration = Duration::from_secs(180);

fn status_of<'a>(target: &'a Target, request: &str) -> Option<&'a RollbackStatus> {
    target.chart()?.rollback_status(request)
}

/// Only if the HelmChart is still as it was seen, and so the operator has not taken the request.
async fn withdraw(session: &Session<'_>, seen: &Target) -> Result<bool> {
    let version = &seen.metadata().resource_version;
    let metadata = json!({"resourceVersion": version, "annotations": {ROLLBACK_REQUEST_ANNOTATION: null}});
    match seen.patch(session.cluster, &Patch::Merge(json!({"metadata": metadata}))).await {
        Err(ApiError { code: 409, .. }) => Ok(false),
        answer => Ok(answer.map(|()| true)?),
    }
}

fn refuse_if_replaced(now: &Target, request: &str) -> Result<()> {
    if now.chart().and_then(|chart| chart.rollback_request()) == Some(request) {
        return Ok(());
    }
    let message = format!("someone has replaced or removed the request for a rollback of {now}");
    Err(Failure::new(
        Reason::ReleaseBusy,
        message,
        format!("see what was done with {}", now.command("history")),
    ))
}

/// Whether an operator has taken the request. If not, it is withdrawn.
async fn is_taken(session: &Session<'_>, target: &Target, request: &str) -> Result<bool> {
    let started = Instant::now();
    loop {
        let now = session.refresh(target).await?;
        if status_of(&now, request).is_some() {
            return Ok(true);
        }
        refuse_if_replaced(&now, request)?;
        let stop = session.workspace.cancellation.pause(POLL / 2).await;
        if (stop.is_err() || started.elapsed() > PATIENCE) && withdraw(session, &now).await? {
            return stop.map(|()| false);
        }
    }
}

fn report_of(target: &Target, rollback: &RollbackStatus) -> Option<Report> {
    let (chart, result) = (target.chart()?, rollback.result.as_ref()?);
    let status = chart.status.as_ref()?;
    let reason = result.reason.parse().unwrap_or(Reason::InternalError);
    Some(Report {
        outcome: if result.has_changed { Outcome::Failed } else { reason.outcome() },
        retryable: result.retryable,
        release: status.release.clone().or(blank_report(chart).release),
        chart: status.chart.clone().filter(|_| result.succeeded),
        ..Report::new(reason, &result.message)
    })
}

async fn follow(
    session: &Session<'_>,
    progress: &Progress,
    target: &Target,
    request: &str,
    limit: Duration,
) -> Result<(Target, Report)> {
    let goes_on = |failure: Failure| Failure {
        hint: format!("the request stands; see {}", target.command("status")),
        ..failure
    };
    let (mut version, mut last_change) = (None, Instant::now());
    loop {
        match session.refresh(target).await {
            Err(failure) if failure.reason == Reason::ClusterUnreachable && last_change.elapsed() < limit => {
            }
            Err(failure) => return Err(failure),
            Ok(now) => {
                match status_of(&now, request) {
                    Some(rollback) if let Some(report) = report_of(&now, rollback) => {
                        progress.stop_waiting();
                        return Ok((now, report));
                    }
                    Some(_) => {}
                    None => refuse_if_replaced(&now, request)?,
                }
                if version != now.metadata().resource_version || now.reason() == Some(Reason::Queued) {
                    (version, last_change) = (now.metadata().resource_version.clone(), Instant::now());
                }
                now.ready()
                    .inspect(|ready| progress.waiting(ready.message.lines().next().unwrap_or_default()));
            }
        }
        if last_change.elapsed() > limit {
            let message = format!("the rollback of {target} has no result after {}", duration::format(limit));
            return Err(goes_on(Failure::new(Reason::Progressing, message, "")));
        }
        session.workspace.cancellation.pause(POLL).await.map_err(goes_on)?;
    }
}

/// `None` if no operator takes the request. Otherwise the HelmChart as it is afterwards, and the result.
pub async fn perform(
    session: &Session<'_>,
    progress: &Progress,
    target: &Target,
    mut request: RollbackRequest,
) -> Result<Option<(Target, Report)>> {
    let Some(chart) = target.chart() else { return Ok(None) };
    // A second one that names no revision would undo the first.
    if chart.awaits_rollback() {
        let hint =
            format!("follow it with {}; if no operator is running, add --local", target.command("status"));
        return Err(Failure::new(
            Reason::ReleaseBusy,
            format!("a rollback of {target} is asked for already"),
            hint,
        ));
    }
    let mut spec = chart.spec.clone();
    request.adjust(&mut spec);
    request.id = jiff::Timestamp::now().to_string();
    request.uid = chart.metadata.uid.clone().unwrap_or_default();
    request.after_run = chart.status.as_ref().map_or(0, |status| status.newest_run_number());
    let request = &json!(request).to_string();
    control::annotate(session, target, ROLLBACK_REQUEST_ANNOTATION, request).await?;
    if !is_taken(session, target, request).await? {
        progress.note(format!(
            "no operator has taken the request in {}, so the rollback runs here, with your rights",
            duration::format(PATIENCE)
        ));
        return Ok(None);
    }
    progress.note(format!("the operator is rolling {target} back"));
    let limit = spec.step_timeout().max(chart.spec.step_timeout()) * 4 + SILENCE;
    let (now, report) = follow(session, progress, target, request, limit).await?;
    // The operator holds it anyway. This shows it in the spec, as after a rollback on this machine.
    if status_of(&now, request).is_some_and(|it| it.revision > 0)
        && let Err(failure) = suspension::set(session, &now, Some(&Default::default())).await
    {
        progress.note(format!(
            "spec.suspend is not set, and the rollback holds all the same: {}",
            failure.message
        ));
    }
    Ok(Some((now, report)))
}
