//! Whether a release is still as the last run left it, and when to put it back.

use std::time::Duration;

pub use helm_job_api::conditions::{CORRECTED, DRIFTED, RELEASE_CHANGED};
use helm_job_api::{
    chart::DriftMode,
    names::RESUMED,
    release_record::Status,
    status::{Action, HelmChartStatus, RunResult},
};

use super::{
    Observed,
    backoff::backoff,
    conditions::{self, Statement},
    progress::elapsed,
    rollback,
};
use crate::model::release_record::{RecordView, live, newest};

pub const OBJECTS_CHANGED: &str = "ObjectsChanged";
pub const NO_DRIFT: &str = "NoDrift";
const CHECK_FAILED: &str = "CheckFailed";

/// Corrections in a row that start at once. More suggest a fight with another tool, and back off.
const PROMPT_CORRECTIONS: u32 = 3;
/// A correction this long after the last run is the first of a new row.
const CALM: Duration = Duration::from_secs(900);

/// What someone else has done to the release's records since a run succeeded.
pub(super) fn by_hand(observed: &Observed) -> Option<String> {
    let (left, records) = (observed.status.release.as_ref()?.revision, observed.facts.records.as_ref()?);
    let deployed = records.iter().filter(|record| record.status == Status::Deployed).count();
    Some(match live(records) {
        None => "the release was uninstalled by someone else".into(),
        Some(RecordView { status, revision, .. }) if status.is_unfinished() => {
            format!("another helm has begun to change the release, at revision {revision}")
        }
        Some(RecordView { is_completed, revision, .. }) if !is_completed || *revision != left => {
            format!("someone else wrote revision {revision}; the last run left revision {left}")
        }
        Some(_) if deployed > 1 => format!("{deployed} revisions are deployed, so two helms wrote at once"),
        Some(_) => return None,
    })
}

/// A newer revision than the last run's, from `job-runner rollback`, which counts in every mode, or from any helm
/// after a run that failed.
fn replacement(observed: &Observed) -> Option<String> {
    let (chart, status) = (&observed.stored.chart, observed.status);
    let left = status.release.as_ref()?.revision;
    let (name, namespace) = (conditions::argument(chart), chart.own_namespace());
    let hint = || format!("hint: correct the spec, then run `job-runner resume {name} -n {namespace}`");
    let earlier = chart.rolled_back_to().filter(|revision| *revision != RESUMED);
    let Some(records) = &observed.facts.records else {
        // Its records are not watched, as in another cluster, and no check runs while it is suspended.
        return earlier.map(|earlier| format!("suspended for a rollback to revision {earlier}\n{}", hint()));
    };
    // The operator's own rollback is what the last run left.
    let first = left + u32::from(!rollback::is_last_run(chart, status));
    let is_newer = |record: &&RecordView| record.revision >= first && record.status == Status::Deployed;
    let revision = newest(records).filter(is_newer).filter(|it| !it.is_completed)?.revision;
    if let Some(earlier) = earlier {
        return Some(format!("rolled back to revision {earlier}, as revision {revision}\n{}", hint()));
    }
    // A run that died may have left a revision that it never reported.
    let is_known = status.history.first().is_some_and(|past| past.revision == left);
    let has_failed = status.outcome().is_some_and(|result| !result.succeeded);
    by_hand(observed).filter(|_| is_known && has_failed && chart.spec.drift.mode != DriftMode::Ignore)
}

/// Whether the status says that someone else wrote the release's newest record.
pub fn shows_change_by_hand(status: &HelmChartStatus) -> bool {
    conditions::find(&status.conditions, DRIFTED).is_some_and(|shown| shown.reason == RELEASE_CHANGED)
}

/// The `Drifted` condition. While a run may be writing it stays as it is, and mostly after one that failed.
pub fn statement(observed: &Observed) -> Statement {
    let (chart, status) = (&observed.stored.chart, observed.status);
    let no_drift = || Statement::new(DRIFTED, false, NO_DRIFT, "");
    let is_at_rest = status.active_run().is_none() && chart.metadata.deletion_timestamp.is_none();
    if let Some(message) = replacement(observed).filter(|_| is_at_rest) {
        return Statement::new(DRIFTED, true, RELEASE_CHANGED, message);
    }
    if chart.spec.drift.mode == DriftMode::Ignore {
        return Statement::new(DRIFTED, false, "Ignored", "");
    }
    if !is_at_rest || !status.outcome().is_some_and(|result| result.succeeded) {
        return conditions::find(&status.conditions, DRIFTED).map_or_else(no_drift, Statement::of);
    }
    let drifted = |reason, what: &str| {
        let hint = "put the change in the spec, or set spec.drift.mode: Correct to undo it";
        let message = match chart.spec.drift.mode {
            DriftMode::Correct => what.to_owned(),
            _ => format!("{what}\nhint: {hint}"),
        };
        Statement::new(DRIFTED, true, reason, message)
    };
    let is_of_apply =
        status.last_run.as_ref().is_some_and(|run| run.action == Action::Apply || run.only_health);
    match (
        by_hand(observed),
        status.last_check.as_ref().filter(|_| chart.spec.interval.is_some() || is_of_apply),
    ) {
        (Some(what), _) => drifted(RELEASE_CHANGED, &what),
        (None, Some(RunResult { succeeded: false, reason, message, .. })) => Statement {
            holds: None,
            ..Statement::new(DRIFTED, false, CHECK_FAILED, format!("{reason}: {message}"))
        },
        (None, Some(check)) if check.reason == OBJECTS_CHANGED => drifted(OBJECTS_CHANGED, &check.message),
        (None, Some(check)) => Statement::new(DRIFTED, false, &check.reason, &check.message),
        (None, None) => no_drift(),
    }
}

/// Whether drift has begun, changed or ended since it was shown. A watch that lags behind a run's
/// end looks just like that.
pub fn is_news(observed: &Observed) -> bool {
    let shown = conditions::find(&observed.status.conditions, DRIFTED).map(Statement::of);
    let found = statement(observed);
    shown.as_ref() != Some(&found) && shown.iter().chain([&found]).any(|one| one.holds == Some(true))
}

/// Whether a decision now could be other than it would be with newer records.
pub fn rests_on_records(observed: &Observed) -> bool {
    is_news(observed) || statement(observed).reason == RELEASE_CHANGED
}

pub struct Correction {
    pub due_in: Duration,
    /// Its place in a row of corrections, from 1.
    pub count: u32,
}

/// The run that `drift.mode: Correct` asks of a HelmChart that is otherwise at rest.
pub fn correction(observed: &Observed) -> Option<Correction> {
    let (spec, status, now) = (&observed.stored.chart.spec, observed.status, observed.facts.now);
    let last = status.last_run.as_ref().filter(|run| run.action != Action::Uninstall)?;
    by_hand(observed).filter(|_| spec.drift.mode == DriftMode::Correct)?;
    let rested = elapsed(status.outcome()?.finished_at.as_ref(), now);
    let before = if rested < CALM { last.corrections } else { 0 };
    let mut due_in =
        before.checked_sub(PROMPT_CORRECTIONS).map(backoff).unwrap_or_default().saturating_sub(rested);
    // The other helm may still be at work; the runner too takes it for dead only after the timeout.
    if newest(observed.facts.records.as_ref()?).is_some_and(|record| record.status.is_unfinished()) {
        let shown = conditions::find(&status.conditions, DRIFTED).filter(|shown| shown.status == "True");
        let waited = elapsed(shown.map(|shown| &shown.last_transition_time), now);
        due_in = due_in.max(spec.step_timeout().saturating_sub(waited));
    }
    Some(Correction { due_in, count: before + 1 })
}
