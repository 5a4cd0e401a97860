//! Following the operator's work to its result, and ending as `apply` would.

use std::time::{Duration, Instant};

use helm_job_api::{
    Outcome, Reason, Report,
    conditions::{self, CORRECTED, DRIFTED, HEALTHY},
    duration,
    names::FORCE_ANNOTATION,
    report::{DriftInfo, HealthInfo},
    run_token::RunToken,
    status::ReadyTopic,
};
use job_runner_core::{Failure, Result, failure::Kind};

use super::{Session, target::Target};
use crate::cli::Following;

pub const POLL: Duration = Duration::from_millis(250);
/// How long an operator that is there may take to show that it has seen a request.
const SILENCE: Duration = Duration::from_secs(30);
/// The same for a request that a spec which cannot run leaves unanswered.
pub const REFUSAL: Duration = Duration::from_secs(5);
const LONGEST_PIPELINE_WAIT: Duration = Duration::from_secs(300);

/// Whether it is Stalled for a cause that another run would not change.
fn cannot_run(target: &Target) -> bool {
    target.holds("Stalled") == Some(true) && target.ready_topic() != ReadyTopic::RunResult
}

/// Whether it waits for a soak or a window, and has not been asked to skip that. No command sits those out.
fn waits_for_its_time(target: &Target) -> bool {
    let token = target.metadata().annotations.as_ref().and_then(|all| all.get(FORCE_ANNOTATION));
    let is_about_to_skip =
        token.is_some_and(|it| it != target.taken_token() && RunToken::parse(it).skips_waits);
    target.reason().is_some_and(Reason::is_timed_wait) && !is_about_to_skip
}

/// For something that has shown no run for `idle`.
fn gives_up(target: &Target, is_taken: bool, idle: Duration) -> Option<Failure> {
    let longest_wait = target.chart().map_or(LONGEST_PIPELINE_WAIT, |chart| chart.spec.step_timeout());
    match (target.ready().filter(|_| target.is_at_work()), target.reason()) {
        (Some(_), Some(Reason::Queued)) => None,
        (Some(ready), Some(reason)) => (idle > longest_wait).then(|| {
            let message = format!("{target} is still {}", ready.message.lines().next().unwrap_or_default());
            Failure::new(reason, message, "the request stands, and the operator goes on when it can")
        }),
        _ => (idle > SILENCE && !(is_taken && target.ready().is_some())).then(|| {
            let message = format!("the operator has not acted on {target} in {}", duration::format(SILENCE));
            let hint = "the request stands; check that the operator is running and serves this namespace";
            Failure::new(Reason::Progressing, message, hint).of_kind(Kind::NoOperator)
        }),
    }
}

/// Waits until the operator has taken a request up and has come to a result.
pub async fn settled(
    session: &Session<'_>,
    target: &Target,
    limit: Option<Duration>,
    is_taken: impl Fn(&Target) -> bool,
) -> Result<Target> {
    settled_or(session, target, limit, is_taken, |_| false).await
}

/// Waits until the operator has read the spec as it is now.
pub async fn seen(session: &Session<'_>, target: &Target) -> Result<Target> {
    settled_or(session, target, Some(SILENCE), |_| false, |now| now.ready().is_some()).await
}

/// Waits until a run has ended, or has gone on without needing approval.
pub async fn planned(session: &Session<'_>, target: &Target) -> Result<Target> {
    let is_applying = |now: &Target| now.has_run_under_way() && now.ready_topic() == ReadyTopic::Applying;
    settled_or(session, target, None, |_| true, is_applying).await
}

/// As [`settled`], but also ends once it `is_far_enough`.
pub async fn settled_or(
    session: &Session<'_>,
    target: &Target,
    limit: Option<Duration>,
    is_taken: impl Fn(&Target) -> bool,
    is_far_enough: impl Fn(&Target) -> bool,
) -> Result<Target> {
    let (started, mut last_run_seen, mut target) = (Instant::now(), Instant::now(), target.clone());
    let mut last_answer = started;
    loop {
        match session.refresh(&target).await {
            Err(failure)
                if failure.reason == Reason::ClusterUnreachable && last_answer.elapsed() < SILENCE =>
            {
                session.workspace.cancellation.pause(POLL).await?;
                continue;
            }
            found => (target, last_answer) = (found?, Instant::now()),
        }
        let is_answered = is_taken(&target)
            || (cannot_run(&target) || waits_for_its_time(&target)) && started.elapsed() > REFUSAL;
        if !target.is_at_work() && is_answered || is_far_enough(&target) {
            session.progress().stop_waiting();
            return Ok(target);
        }
        if target.has_run_under_way() {
            last_run_seen = Instant::now();
        }
        if let Some(limit) = limit.filter(|limit| started.elapsed() > *limit) {
            let message = format!("{target} has no result after {}", duration::format(limit));
            return Err(Failure::new(
                Reason::Progressing,
                message,
                format!("the operator goes on; see {}", target.command("status")),
            ));
        }
        if let Some(failure) =
            gives_up(&target, is_taken(&target), last_run_seen.elapsed()).filter(|_| limit.is_none())
        {
            return Err(failure);
        }
        let news = target.ready().filter(|ready| {
            ready.status != "True" && target.is_at_work() && !target.flags().awaiting_approval
        });
        news.inspect(|ready| session.progress().waiting(ready.message.lines().next().unwrap_or_default()));
        session.workspace.cancellation.pause(POLL).await?;
    }
}

/// What a status at rest says, as the report of the run behind it.
pub fn report_of(target: &Target) -> Report {
    let message = target.ready().map(|ready| ready.message.clone()).unwrap_or_default();
    let mut report = Report::new(target.reason().unwrap_or(Reason::InternalError), message);
    let health = conditions::find(target.conditions(), HEALTHY);
    report.health = health.map(|shown| HealthInfo {
        healthy: target.holds(HEALTHY),
        message: shown.message.clone(),
        watch: None,
    });
    let Some(status) = target.chart().and_then(|chart| chart.status.as_ref()) else { return report };
    // Readiness does not tell of an approved correction.
    let approved = status.last_run.as_ref().filter(|run| run.approval.is_some() && target.is_ready());
    if let Some(result) = approved.and_then(|run| run.result.as_ref()) {
        report = Report {
            health: report.health,
            ..Report::new(result.reason.parse().unwrap_or(Reason::InternalError), &result.message)
        };
    }
    let drift = conditions::find(target.conditions(), DRIFTED)
        .filter(|it| it.status == "True" || it.reason == CORRECTED);
    report.drift =
        drift.map(|shown| DriftInfo { message: shown.message.clone(), corrected: shown.reason == CORRECTED });
    if let Some(result) = status.outcome().filter(|result| result.reason.parse() == Ok(report.reason)) {
        report.retryable = result.retryable;
        report.outcome = if result.has_changed { Outcome::Failed } else { report.outcome };
    }
    Report {
        release: status.release.clone(),
        chart: status.chart.clone(),
        plan: status.plan.clone(),
        ..report
    }
}

/// Shows and delivers a report, and gives its exit code.
pub fn conclude(session: &Session<'_>, target: &Target, report: Report) -> u8 {
    let code = report.outcome.exit_code();
    if code == 0 {
        session.progress().note(&report.message);
        match &report.drift {
            Some(DriftInfo { message, corrected: true }) => {
                session.progress().note(format!("the last check put back: {message}"))
            }
            Some(DriftInfo { message, .. }) => {
                session.progress().warn(format!("{target} has drifted: {message}"))
            }
            None => {}
        }
        if let Some(health) = report.health.as_ref().filter(|health| health.healthy == Some(false)) {
            session.progress().warn(format!("{target} is not healthy: {}", health.message));
        }
    } else if report.reason == Reason::AwaitingApproval || report.reason.is_timed_wait() {
        session.progress().note(&report.message);
    } else {
        // The message has the hint of whoever wrote it.
        let more = if target.ready_topic() == ReadyTopic::RunResult { "logs" } else { "status" };
        let hint = format!("see {}", target.command(more));
        session.progress().error(&Failure::new(report.reason, &report.message, hint));
    }
    session.reporter.deliver(report);
    code
}

/// For a wait that has failed. The run that was asked for may have been the one to finish a deletion.
async fn unless_deletion_is_over(session: &Session<'_>, target: &Target, failure: Failure) -> Result<u8> {
    if target.metadata().deletion_timestamp.is_some() && matches!(session.reread(target).await, Ok(None)) {
        session.progress().stop_waiting();
        let kind = target.kind().to_lowercase();
        let events = format!("`kubectl events -n {} --for {kind}/{}`", target.namespace(), target.name());
        return Ok(session.done(Reason::Done, format!("{target} is removed; {events} says what was kept")));
    }
    Err(failure)
}

/// `request` says what was asked for. `report` is given the target once that has a result.
pub async fn to_result(
    session: &Session<'_>,
    target: &Target,
    following: &Following,
    request: String,
    is_taken: impl Fn(&Target) -> bool,
    report: impl Fn(&Target) -> Report,
) -> Result<u8> {
    if following.no_wait {
        return Ok(session.done(Reason::Done, request));
    }
    session.progress().note(request);
    match settled(session, target, following.timeout, is_taken).await {
        Ok(target) => Ok(conclude(session, &target, report(&target))),
        Err(failure) => unless_deletion_is_over(session, target, failure).await,
    }
}
