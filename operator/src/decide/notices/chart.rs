//! The notices of a HelmChart.

use std::time::Duration;

use helm_job_api::{
    HelmChart, Reason,
    conditions::{DRIFTED, HEALTHY},
    notice::{
        Notice,
        NoticeKind::{self, *},
    },
    status::{Action, HelmChartStatus, ReadyTopic, Run, RunResult},
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{Outbox, notice};
use crate::decide::{
    conditions::{self, Readiness, Stage},
    progress::elapsed,
    record, rollback, sharing,
};

/// After a change, as with `wait: false`, the release's pods have this long to come up before that is told.
const SETTLING: Duration = Duration::from_secs(30);
/// Before the key of a failure that readiness does not show.
const OF_CHECK: &str = "check ";

fn command(chart: &HelmChart, verb: &str, flags: &str) -> String {
    format!("job-runner {verb} {} -n {}{flags}", conditions::argument(chart), chart.own_namespace())
}

fn is_failure(run: &Run, result: &RunResult) -> bool {
    let is_no_verdict = run.ended_with(Reason::Superseded)
        || run.ended_with(Reason::AwaitingApproval)
        || record::was_abandoned(run)
        // A check that is lost is tried again, and says nothing of the release.
        || run.action == Action::Check && (run.only_health || sharing::was_lost(run));
    !result.succeeded && !is_no_verdict
}

/// A failure is announced once for a spec, whatever its retries say, and however often a Secret is written.
fn note_failure(outbox: &mut Outbox, chart: &HelmChart, run: &Run) {
    let Some(result) = run.result.as_ref().filter(|result| is_failure(run, result)) else { return };
    let key = match run.action {
        Action::Check => format!("{OF_CHECK}{}", run.spec),
        Action::Apply => run.spec.clone(),
        Action::Uninstall => run.action.to_string(),
        Action::Rollback => run.inputs.clone(),
    };
    let has_log = !run.job_uid.is_empty() && !record::never_started(run);
    let next = if has_log { command(chart, "logs", " --failed") } else { command(chart, "status", "") };
    outbox.announce(&key, notice(Failed, &result.reason, &result.message, next));
}

/// For the run that has just ended. Another may start before status is written.
pub fn after_run(outbox: &mut Outbox, chart: &HelmChart, status: &HelmChartStatus) {
    let Some((run, result)) = status.last_run.as_ref().and_then(|run| Some((run, run.result.as_ref()?)))
    else {
        return;
    };
    note_failure(outbox, chart, run);
    if !result.succeeded {
        return;
    }
    let told = |kind: NoticeKind| notice(kind, &result.reason, &result.message, command(chart, "status", ""));
    let has_rolled_back = run.action == Action::Rollback && run.ended_with(Reason::Done);
    if run.ended_with(Reason::Installed) || run.ended_with(Reason::Upgraded) || has_rolled_back {
        let deployed = status.chart.clone().unwrap_or_default();
        outbox.post(Notice {
            revision: status.release.as_ref().map_or(0, |release| release.revision),
            chart: deployed.name,
            version: deployed.version,
            approval: run.approval.as_ref().map(|approval| approval.info()),
            ..told(Deployed)
        });
    }
    match run.action {
        Action::Check if run.only_health => {}
        Action::Uninstall => {
            [Failed, Unhealthy, Drifted].into_iter().for_each(|it| outbox.recover(it, told(it)))
        }
        // An apply that finds nothing to do has not tried what the check failed at.
        Action::Apply if run.ended_with(Reason::Unchanged) && has_failed_check(outbox, status) => {}
        _ => outbox.recover(Failed, told(Failed)),
    }
}

/// Nothing could tell of a problem's end later.
pub fn after_deletion(outbox: &mut Outbox, chart: &HelmChart) {
    let (message, next) =
        ("the HelmChart is deleted", format!("job-runner list -n {}", chart.own_namespace()));
    for kind in [Failed, Unhealthy, Drifted] {
        outbox.recover(kind, notice(kind, "Deleted", message, next.clone()));
    }
}

fn has_failed_check(outbox: &Outbox, status: &HelmChartStatus) -> bool {
    outbox.key_of(Failed, "").is_some_and(|key| key.starts_with(OF_CHECK))
        && status.last_check.as_ref().is_some_and(|check| !check.succeeded)
}

/// For how long a release that is not healthy may still be coming up.
pub fn settles_in(status: &HelmChartStatus, now: Timestamp) -> Option<Duration> {
    let is_unhealthy = conditions::find(&status.conditions, HEALTHY).is_some_and(|it| it.status == "False");
    let changed = status.changed_at.as_ref().filter(|_| is_unhealthy)?;
    Some(SETTLING.saturating_sub(elapsed(Some(&Time(changed.0)), now))).filter(|left| !left.is_zero())
}

fn note_plan(outbox: &mut Outbox, chart: &HelmChart, status: &HelmChartStatus, readiness: &Readiness) {
    // The pipeline announces the plans of a step's members, under one id.
    let is_member =
        chart.membership().is_some_and(|it| !it.member.is_empty() && !it.left) && !chart.is_removed_step();
    match &status.plan {
        Some(plan) if readiness.reason.parse() == Ok(Reason::AwaitingApproval) && !is_member => {
            let next = command(chart, "approve", &format!(" --id {}", plan.id));
            let told = notice(AwaitingApproval, &readiness.reason, &readiness.message, next);
            outbox.announce(&plan.id, Notice { plan: plan.id.clone(), ..told });
        }
        Some(_) => {}
        // One that waits again is announced again.
        None => _ = outbox.forget(AwaitingApproval, ""),
    }
}

/// For a status that shows this readiness, and is about to be written.
pub fn of_state(outbox: &mut Outbox, chart: &HelmChart, status: &HelmChartStatus, readiness: &Readiness) {
    let shown = |kind| notice(kind, &readiness.reason, &readiness.message, command(chart, "status", ""));
    let is_rolled_back_by_run = rollback::is_last_run(chart, status);
    let has_failed = status.outcome().is_some_and(|result| !result.succeeded);
    match (readiness.stage, &status.last_run) {
        // The receiver may be newer than the failure.
        (Stage::Waiting | Stage::Stalled, Some(run)) if readiness.topic == ReadyTopic::RunResult => {
            let is_told = outbox.key_of(Failed, "").is_some();
            if !is_told {
                note_failure(outbox, chart, run);
            }
        }
        (Stage::Stalled, _) if is_rolled_back_by_run && has_failed => {}
        (Stage::Stalled, _) => outbox.announce(&readiness.reason, shown(Failed)),
        (Stage::Ready, _) if !has_failed_check(outbox, status) || chart.spec.interval.is_none() => {
            outbox.recover(Failed, shown(Failed));
        }
        _ => {}
    }
    note_plan(outbox, chart, status, readiness);
    // A failure says it all, and a run under way has yet to have its result.
    let is_at_rest = status.active_run().is_none()
        && outbox.key_of(Failed, "").is_none_or(|key| key.starts_with(OF_CHECK))
        && chart.metadata.deletion_timestamp.is_none();
    for (kind, condition, bad, verb) in
        [(Unhealthy, HEALTHY, "False", "status"), (Drifted, DRIFTED, "True", "diff")]
    {
        let Some(found) = conditions::find(&status.conditions, condition).filter(|it| it.status != "Unknown")
        else {
            continue;
        };
        let is_expected = match kind {
            Unhealthy => settles_in(status, outbox.now).is_some(),
            _ => is_rolled_back_by_run,
        };
        if found.status != bad {
            let message = if found.message.is_empty() {
                format!("it is no longer {kind}")
            } else {
                found.message.clone()
            };
            outbox.recover(kind, notice(kind, &found.reason, &message, command(chart, "status", "")));
        } else if is_at_rest && !is_expected {
            outbox.announce("", notice(kind, &found.reason, &found.message, command(chart, verb, "")));
        }
    }
}
