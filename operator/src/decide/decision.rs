//! The one thing to do next for a HelmChart.

use std::time::Duration;

use helm_job_api::{
    Reason, Report, duration,
    names::FORCE_ANNOTATION,
    status::{Action, Run, RunResult},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{
    Observed,
    conditions::{Stage, Standing},
    dependencies, drift, force_token,
    goal::{Goal, Wanted, goal},
    interval,
    progress::{Progress, elapsed, is_late, progress},
    rights::{Access, given_account},
};
use crate::model::{kloudlite, names};

#[derive(Debug, PartialEq)]
pub enum Step {
    /// The HelmChart is being deleted, and not held by us.
    Nothing,
    /// Note that Kloudlite ran this HelmChart, before its finalizer, the only sign of that, is replaced.
    Inherit,
    AddFinalizer,
    RemoveFinalizer,
    /// The annotation's value `true` has been taken.
    RemoveForceAnnotation,
    /// That annotation is gone, so another `true` is new.
    ForgetForceToken,
    /// Commit this run to status. Its Job comes after.
    Start(Run),
    /// Create the Job of the committed run.
    Launch {
        run: Run,
        access: Access,
    },
    /// The Job exists, but a restart or a conflict kept that from being written.
    RecordJob {
        uid: String,
    },
    Finish(Box<Report>),
    /// End a run that never started and is no longer wanted.
    Abandon,
    /// Say where the HelmChart stands, and wait.
    Rest(Standing),
}

impl Step {
    /// Whether a watch that lags could make this step wrong.
    pub fn needs_confirmed_facts(&self) -> bool {
        match self {
            Self::Start(_) | Self::Launch { .. } | Self::Abandon => true,
            Self::Finish(report) => matches!(report.reason, Reason::RunnerDied | Reason::PodNotStarted),
            _ => false,
        }
    }
}

pub fn next_step(observed: &Observed) -> Step {
    let chart = &observed.stored.chart;
    let is_deleting = chart.metadata.deletion_timestamp.is_some();
    let is_new_to_us = !observed.status.inherited && observed.status.last_run.is_none();
    match (kloudlite::is_held(&chart.metadata), is_deleting) {
        (false, true) => return Step::Nothing,
        (true, true) if observed.facts.namespace_terminating => return Step::RemoveFinalizer,
        _ if is_new_to_us && kloudlite::has_finalizer(&chart.metadata) => return Step::Inherit,
        _ if kloudlite::needs_hold(&chart.metadata) => return Step::AddFinalizer,
        _ => {}
    }
    match (observed.status.force_token.as_str(), force_token(chart)) {
        ("true", Some("true")) => return Step::RemoveForceAnnotation,
        ("true", None) => return Step::ForgetForceToken,
        _ => {}
    }
    let mut step = match (observed.status.active_run(), goal(observed)) {
        (Some(run), goal) => follow(observed, run, goal),
        (None, Goal::Run(wanted)) => pursue(observed, wanted),
        (None, Goal::Hold(standing)) => Step::Rest(standing),
        (None, Goal::Disappear) => Step::RemoveFinalizer,
    };
    if let Step::Rest(standing) = &mut step
        && is_deleting
        && (standing.is_problem() || standing.stage == Stage::Suspended)
    {
        standing.message +=
            "\nhint: to delete this HelmChart and leave its release, set spec.deletionPolicy: Orphan";
    }
    step
}

fn has_new_force_token(observed: &Observed) -> bool {
    force_token(&observed.stored.chart).is_some_and(|token| token != observed.status.force_token)
}

/// Whether `run` is what is wanted. How its Job was set up matters only until it succeeds.
fn is_current(observed: &Observed, run: &Run, wanted: &Wanted) -> bool {
    let is_check = run.action == Action::Check;
    (if is_check { Action::Apply } else { run.action }, &run.inputs)
        == (wanted.action, &wanted.digests.inputs)
        && (run.succeeded() || is_check || run.job_settings == wanted.digests.job_settings)
        && !has_new_force_token(observed)
}

/// A run under way is never interrupted, unless its runner has not started.
fn follow(observed: &Observed, run: &Run, goal: Goal) -> Step {
    let (chart, facts) = (&observed.stored.chart, observed.facts);
    let still_wanted = match goal {
        Goal::Run(wanted) if is_current(observed, run, &wanted) => Some(wanted.access),
        _ => None,
    };
    if run.job_uid.is_empty() {
        return match (&facts.job, still_wanted) {
            (Some(job), _) => Step::RecordJob { uid: job.uid.clone() },
            // Grants are revoked only if the record says that there are some.
            (None, Some(access)) if run.has_grants || access.grants.is_empty() => {
                Step::Launch { run: run.clone(), access }
            }
            (None, _) => Step::Abandon,
        };
    }
    let job = names::job(chart, run.number);
    let give_up = |message| Step::Finish(Box::new(Report::new(Reason::PodNotStarted, message)));
    let is_late = is_late(observed, run);
    let is_mere_check = run.action == Action::Check && still_wanted.is_some();
    match progress(&job, facts) {
        Progress::Ended(report) => Step::Finish(report),
        Progress::Blocked(_) if still_wanted.is_none() => Step::Abandon,
        Progress::Blocked(message) if is_late => give_up(message),
        Progress::Blocked(_) if is_mere_check => Step::Rest(Standing::checking(observed.status)),
        Progress::Blocked(message) => Step::Rest(Standing::blocked(message)),
        Progress::Starting if is_late => give_up(format!(
            "the pod of Job `{job}` did not start in time\nhint: check its node, or raise spec.timeout"
        )),
        _ if is_mere_check => Step::Rest(Standing::checking(observed.status)),
        Progress::Starting | Progress::Running => Step::Rest(Standing::running(chart, run)),
    }
}

/// With no run under way: start one, unless the last one settles the matter for now.
fn pursue(observed: &Observed, wanted: Wanted) -> Step {
    let (chart, status) = (&observed.stored.chart, observed.status);
    let last = status.last_run.as_ref();
    let same = last.filter(|last| is_current(observed, last, &wanted));
    let next = Run {
        number: last.map_or(0, |last| last.number) + 1,
        action: wanted.action,
        inputs: wanted.digests.inputs,
        job_settings: wanted.digests.job_settings,
        forced: has_new_force_token(observed) || last.is_some_and(|last| last.forced && !last.succeeded()),
        inherited: status.inherited,
        has_grants: !wanted.access.grants.is_empty(),
        started_at: Some(Time(observed.facts.now)),
        ..Run::default()
    };
    match same.and_then(|run| Some((run, verdict(observed, run, status.outcome()?)?))) {
        Some((_, standing)) if standing.stage != Stage::Waiting && chart.spec.is_suspended() => {
            Step::Rest(standing)
        }
        _ if chart.spec.is_suspended() => Step::Rest(Standing::suspended()),
        Some((last, standing)) if standing.stage != Stage::Waiting && next.action == Action::Apply => {
            maintain(observed, last, standing, next)
        }
        Some((_, standing)) => Step::Rest(standing),
        None => start(observed, Run { retry: same.map_or(0, |failed| failed.retry + 1), ..next }),
    }
}

/// What keeps a run that is due from starting.
fn obstacle(observed: &Observed, action: Action) -> Option<Standing> {
    let writes = action == Action::Apply
        || action == Action::Check && interval::may_change_things(&observed.stored.chart);
    (observed.facts.kloudlite_job.as_deref().map(Standing::behind_kloudlite))
        .or_else(|| writes.then(|| dependencies::before_apply(observed)).flatten())
        .or_else(|| observed.facts.account_missing.then(|| account_missing(observed)))
}

fn start(observed: &Observed, run: Run) -> Step {
    obstacle(observed, run.action).map_or(Step::Start(run), Step::Rest)
}

/// For a HelmChart that is Ready or Stalled on its current inputs: what drift and `interval` ask for.
fn maintain(observed: &Observed, last: &Run, standing: Standing, next: Run) -> Step {
    let (chart, is_ready) = (&observed.stored.chart, standing.stage == Stage::Ready);
    if let Some(correction) = drift::correction(observed).filter(|_| is_ready) {
        return match correction.due_in.is_zero() {
            true => start(observed, Run { corrections: correction.count, ..next }),
            false => Step::Rest(standing.recheck_in(correction.due_in)),
        };
    }
    // A newer version may mend what the last one broke.
    let due_in = interval::due_in(chart, last, observed.facts.now)
        .filter(|_| is_ready || interval::follows_range(chart));
    let action = if is_ready { Action::Check } else { Action::Apply };
    match due_in {
        None => Step::Rest(standing),
        Some(left) if !left.is_zero() => Step::Rest(standing.recheck_in(left)),
        Some(_) if obstacle(observed, action).is_some() => {
            Step::Rest(standing.recheck_in(Duration::from_secs(10)))
        }
        // One attempt at each beat: the retries of a Stalled HelmChart stay used up.
        Some(_) => Step::Start(Run {
            action,
            retry: if is_ready { 0 } else { last.retry },
            corrections: last.corrections,
            ..next
        }),
    }
}

/// Where a finished run leaves the HelmChart; `None` once its retry is due.
fn verdict(observed: &Observed, run: &Run, result: &RunResult) -> Option<Standing> {
    let standing = |stage, message: &str| Standing::new(stage, &result.reason, message);
    let limit = observed.stored.chart.spec.retry_limit();
    if result.succeeded {
        return Some(standing(Stage::Ready, &result.message));
    }
    if !result.retryable {
        return Some(standing(Stage::Stalled, &result.message));
    }
    if run.retry >= limit {
        let hint = format!("no retries are left; to run again unchanged, annotate {FORCE_ANNOTATION}=true");
        return Some(standing(Stage::Stalled, &format!("{}\nhint: {hint}", result.message)));
    }
    // A lost pod says nothing about the chart, so a string of them must not add up to a long pause.
    let was_lost =
        [Reason::RunnerDied, Reason::Interrupted].iter().any(|lost| result.reason == lost.to_string());
    let pause = backoff(if was_lost { run.retry.min(3) } else { run.retry });
    let left = pause.checked_sub(elapsed(result.finished_at.as_ref(), observed.facts.now))?;
    let message = format!(
        "{}\nretry {} of {limit} starts {} after this failure",
        result.message,
        run.retry + 1,
        duration::format(pause)
    );
    (!left.is_zero()).then(|| standing(Stage::Waiting, &message).recheck_in(left))
}

/// 10 s, doubling up to 10 min.
pub fn backoff(retries_so_far: u32) -> Duration {
    Duration::from_secs((10 << retries_so_far.min(6)).min(600))
}

fn account_missing(observed: &Observed) -> Standing {
    let message = format!(
        "ServiceAccount `{}` of spec.serviceAccountName does not exist in namespace `{}`\nhint: create it",
        given_account(&observed.stored.chart).unwrap_or_default(),
        observed.stored.chart.own_namespace(),
    );
    Standing::new(Stage::Stalled, Reason::PodNotStarted, message).recheck_in(Duration::from_secs(5))
}
