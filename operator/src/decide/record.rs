//! What status remembers of runs, and which Jobs that leaves worth keeping.

use helm_job_api::{
    HelmChart, Outcome, Reason, Report,
    report::{ChartInfo, Contents, ReleaseInfo},
    rollback::RollbackStatus,
    status::{Action, Approval, HelmChartStatus, PastRun, Programs, Run, RunResult},
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};

use super::{Observed, approval, deployed, drift, following, force_token, rollback, sharing};
use crate::model::{names, views::JobView};

const HISTORY_LENGTH: usize = 5;

pub fn start(status: &mut HelmChartStatus, chart: &HelmChart, run: Run) {
    status.last_run_number = 0;
    if run.action == Action::Rollback {
        status.last_rollback_run = run.number;
        let earlier = status.last_run.replace(run).map(Box::new);
        status.rollback.get_or_insert_default().earlier_run = earlier;
        return;
    }
    if let Some(token) = force_token(chart) {
        status.force_token = token.into();
    }
    status.last_apply = status.outcome().filter(|_| run.action == Action::Check).cloned();
    status.plan.take_if(|_| run.approval.is_some());
    status.last_run = Some(run);
}

/// For a status that a restore has brought to another HelmChart. Its approval and its request were for the original.
pub fn forget_restored(status: &mut HelmChartStatus, chart: &HelmChart, now: Timestamp) {
    status.orphan_marker.clear();
    (status.plan, status.last_rollback_run) = (None, 0);
    let earlier = status.rollback.iter_mut().filter_map(|it| it.earlier_run.as_deref_mut());
    status.last_run.iter_mut().chain(earlier).for_each(|run| run.approval = None);
    if let Some(request) = chart.rollback_request().filter(|_| chart.awaits_rollback()) {
        let earlier_run = status.rollback.take().and_then(|it| it.earlier_run);
        status.rollback =
            Some(Box::new(RollbackStatus { earlier_run, ..rollback::passed_over(request, now) }));
    }
}

/// They are the deployed revision's only for as long as `status.chart` names that one.
pub fn note_contents(status: &mut HelmChartStatus, Contents { revision, images, apis, .. }: Contents) {
    (status.contents_revision, status.images, status.apis) = (revision, images, apis);
}

pub fn approve_programs(status: &mut HelmChartStatus, programs: Programs) {
    status.plan.take_if(|plan| plan.programs);
    status.approved_programs = programs;
}

/// Kloudlite's status does not say whether it ever installed the release, so it may have.
pub fn inherit(status: &mut HelmChartStatus) {
    (status.inherited, status.needs_uninstall) = (true, true);
}

/// Ends a run whose runner never started and is no longer wanted. No later state counts as its retry.
pub fn abandon(status: &mut HelmChartStatus, chart: &HelmChart, now: Timestamp) {
    if rollback::is_under_way(status) {
        return rollback::put_earlier_run_back(status, chart);
    }
    let Some(run) = &mut status.last_run else { return };
    if run.action != Action::Check {
        run.inputs.clear();
    }
    run.result = Some(RunResult {
        reason: Reason::PodNotStarted.to_string(),
        message: "the HelmChart, what it reads or what it depends on changed before the pod started".into(),
        finished_at: Some(Time(now)),
        ..RunResult::default()
    });
}

/// Any other run that never started may be retried.
pub fn was_abandoned(run: &Run) -> bool {
    never_started(run) && run.result.as_ref().is_some_and(|result| !result.retryable)
}

/// Whether a check went on to upgrade the release, or tried to and left a new revision.
fn has_applied(status: &HelmChartStatus, chart: &HelmChart, report: &Report) -> bool {
    let revision = |release: &Option<ReleaseInfo>| release.as_ref().map_or(0, |release| release.revision);
    let approval = status.last_run.as_ref().and_then(|run| run.approval.as_ref());
    match (report.outcome, approval) {
        (Outcome::Succeeded, _) => report.reason != Reason::Unchanged,
        (_, Some(approval)) => revision(&report.release) > approval.plan.revision,
        _ => {
            chart.spec.may_change_in_check()
                && revision(&report.release) > revision(&status.release)
                && !drift::shows_change_by_hand(status)
        }
    }
}

/// Whether the run under way is a check that was lost, and may have begun an upgrade.
pub fn is_lost_upgrade(observed: &Observed, report: &Report) -> bool {
    let is_check = |run: &Run| run.action == Action::Check && !run.only_health;
    let has_written = match observed.facts.records {
        Some(_) => drift::by_hand(observed).is_some() && !drift::shows_change_by_hand(observed.status),
        None => true,
    };
    sharing::is_loss(report.reason)
        && observed.status.active_run().is_some_and(is_check)
        && observed.stored.chart.spec.may_change_in_check()
        && has_written
}

/// From here on, the check under way has the result and the retries of an apply.
pub fn count_as_apply(status: &mut HelmChartStatus) {
    status.last_apply = None;
    status.last_run.iter_mut().for_each(|run| run.action = Action::Apply);
}

/// A report cannot rename the release.
fn release_at(chart: &HelmChart, revision: u32) -> ReleaseInfo {
    ReleaseInfo { name: chart.release_name().into(), namespace: chart.release_namespace().into(), revision }
}

fn result_of(report: &Report, now: Timestamp) -> RunResult {
    RunResult {
        succeeded: report.outcome == Outcome::Succeeded,
        reason: report.reason.to_string(),
        message: report.message.clone(),
        retryable: report.retryable,
        has_changed: report.outcome == Outcome::Failed && report.reason.outcome() != Outcome::Failed,
        finished_at: Some(Time(now)),
    }
}

/// What a run that compared the release's objects has found.
fn drift_result(report: &Report, now: Timestamp) -> RunResult {
    let (reason, message) = match &report.drift {
        Some(found) if found.corrected => (drift::CORRECTED, &found.message),
        Some(found) => (drift::OBJECTS_CHANGED, &found.message),
        None => (drift::NO_DRIFT, &report.message),
    };
    RunResult {
        succeeded: true,
        reason: reason.into(),
        message: message.clone(),
        finished_at: Some(Time(now)),
        ..RunResult::default()
    }
}

/// A check that made no revision leaves readiness, the release and the history as they were.
fn finish_check(status: &mut HelmChartStatus, chart: &HelmChart, report: Report, now: Timestamp) {
    let Some(run) = &mut status.last_run else { return };
    let mut result = run.result.insert(result_of(&report, now)).clone();
    if result.succeeded {
        result = drift_result(&report, now);
        status.lacks_release = report.deployed.as_ref().is_some_and(|deployed| deployed.revision == 0);
    } else if report.reason != Reason::PodNotStarted {
        status.last_failed_job_name = names::job(chart, run);
    }
    if !run.only_health {
        status.last_check = Some(result);
    }
    deployed::note(status, &report);
    note_latest_version(status, report.chart);
}

/// Also a newer commit that holds the same chart.
fn note_latest_version(status: &mut HelmChartStatus, reported: Option<ChartInfo>) {
    let is_same_chart = |(known, found): &(&mut ChartInfo, &ChartInfo)| known.digest == found.digest;
    if let Some((known, found)) = status.chart.as_mut().zip(reported.as_ref()).filter(is_same_chart) {
        known.commit.clone_from(&found.commit);
    }
    let latest = reported.map(|chart| chart.latest_version).filter(|version| !version.is_empty());
    if let Some((chart, latest)) = status.chart.as_mut().zip(latest) {
        chart.latest_version = latest;
    }
}

/// A run that made a plan has not done what was wanted. One with an approval may have done a part of it.
fn finish_plan(status: &mut HelmChartStatus, chart: &HelmChart, report: Report, now: Timestamp) {
    let found = report.drift.is_some().then(|| drift_result(&report, now));
    let Some(run) = &mut status.last_run else { return };
    run.result = Some(RunResult { succeeded: false, retryable: false, ..result_of(&report, now) });
    status.needs_uninstall |= run.action == Action::Uninstall || run.approval.is_some();
    let revision = report.release.as_ref().map_or(0, |release| release.revision);
    if run.approval.as_ref().is_some_and(|approval| revision > approval.plan.revision) {
        run.action = run.action.as_declared();
        status.last_apply = None;
        status.release = Some(release_at(chart, revision));
        status.cluster = report.cluster.map(Box::new).or(status.cluster.take());
    }
    if status.release.is_none() {
        status.lacks_release = revision == 0 && report.plan.as_ref().is_some_and(|plan| plan.revision == 0);
    }
    status.plan = Some(approval::identified(report.plan.unwrap_or_default(), status.plan.take(), chart, run));
    status.last_check = found.or(status.last_check.take());
    note_latest_version(status, report.chart);
}

/// Gives whether the rollback may have changed the release, and so ends as any run does.
fn finish_rollback(status: &mut HelmChartStatus, chart: &HelmChart, report: &Report, now: Timestamp) -> bool {
    let held_at = rollback::hold_after(status, report);
    let noted = status.rollback.get_or_insert_default();
    (noted.result, noted.revision) = (Some(result_of(report, now)), report.rolled_back_to);
    let Some(held_at) = held_at else {
        rollback::put_earlier_run_back(status, chart);
        return false;
    };
    (noted.earlier_run, status.last_apply) = (None, None);
    status.last_run.iter_mut().for_each(|run| run.held_at.clone_from(&held_at));
    true
}

pub fn finish(status: &mut HelmChartStatus, chart: &HelmChart, report: Report, now: Timestamp) {
    if !rollback::is_under_way(status) {
        following::note(status, chart, &report, now);
    } else if !finish_rollback(status, chart, &report, now) {
        return;
    }
    if report.reason == Reason::AwaitingApproval {
        return finish_plan(status, chart, report, now);
    }
    status.plan = None;
    let has_applied = has_applied(status, chart, &report);
    let Some(run) = &mut status.last_run else { return };
    match run.action {
        Action::Check if has_applied => (run.action, status.last_apply) = (Action::Apply, None),
        Action::Check => return finish_check(status, chart, report, now),
        Action::Apply | Action::Uninstall | Action::Rollback => {}
    }
    run.result = Some(result_of(&report, now));
    if report.reason == Reason::Superseded {
        // Even if the edit has been undone, the next run is no retry.
        run.inputs.clear();
    }
    let (job_name, succeeded) = (names::job(chart, run), report.outcome == Outcome::Succeeded);
    status.inherited &= !succeeded || run.action == Action::Rollback;
    status.lacks_release = match &report.deployed {
        Some(deployed) => deployed.revision == 0,
        None => status.lacks_release && !succeeded && !sharing::is_loss(report.reason),
    };
    let is_still_true =
        |check: &RunResult| report.reason == Reason::Unchanged && check.reason != drift::OBJECTS_CHANGED;
    let found = (succeeded && report.drift.is_some()).then(|| drift_result(&report, now));
    status.last_check = found.or(status.last_check.take().filter(is_still_true));
    // A run that makes no revision meets few of them.
    if !matches!(report.reason, Reason::Unchanged | Reason::Corrected) || status.warnings.is_empty() {
        status.warnings.clone_from(&report.warnings);
    }
    if !run.job_uid.is_empty() && report.reason != Reason::PodNotStarted {
        // A HelmChart whose kubeconfig has never been of use can be deleted without one.
        let is_unreached =
            chart.is_remote() && report.cluster.is_none() && report.outcome == Outcome::Invalid;
        if !is_unreached && report.reason != Reason::IncompatibleRunner {
            status.needs_uninstall = !(succeeded && run.action == Action::Uninstall);
        }
        if !succeeded && report.reason != Reason::Superseded {
            status.last_failed_job_name.clone_from(&job_name);
        }
    }
    let past = PastRun {
        job_name,
        action: run.action,
        reason: report.reason.to_string(),
        revision: report.release.as_ref().map_or(0, |release| release.revision),
        chart_version: report.chart.as_ref().map(|chart| chart.version.clone()).unwrap_or_default(),
        skipped_waits: run.skips_waits,
        approval: run.approval.as_ref().map(Approval::info),
        finished_at: Some(Time(now)),
    };
    let known = status.release.as_ref().map_or(0, |release| release.revision);
    if ![0, known].contains(&past.revision)
        || report.reason == Reason::Corrected
        || status.changed_at.is_none()
    {
        status.changed_at = Some(MicroTime(now));
    }
    deployed::note(status, &report);
    // A run that failed before it read the release's records knows no revision.
    if past.revision > 0 {
        status.release = Some(release_at(chart, past.revision));
        status.cluster = report.cluster.map(Box::new).or(status.cluster.take());
    }
    status.history.insert(0, past);
    status.history.truncate(HISTORY_LENGTH);
}

/// The newest Job and the last failed one stay. One that was given up goes, so that its pod stops waiting.
pub fn is_obsolete(status: &HelmChartStatus, chart: &HelmChart, job: &JobView) -> bool {
    let Some(number) = names::run_number(&job.name) else { return false };
    let is_kept = status.last_run.as_ref().is_some_and(|last| number == last.number && !never_started(last));
    job.owner == names::uid(chart)
        && job.name != status.last_failed_job_name
        && number <= status.newest_run_number()
        && !is_kept
}

pub fn never_started(run: &Run) -> bool {
    run.ended_with(Reason::PodNotStarted)
}

/// The shared Jobs that a HelmChart keeps, by the same rule.
pub fn kept_shared_jobs(status: &HelmChartStatus) -> impl Iterator<Item = &str> {
    let newest =
        status.last_run.as_ref().filter(|run| !never_started(run)).and_then(|run| run.shared.as_ref());
    let names = newest.map(|shared| &*shared.job_name).into_iter().chain([&*status.last_failed_job_name]);
    names.filter(|name| name.starts_with(names::SHARED_JOB_PREFIX))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{chart, second};

    fn after(reasons: &[Reason]) -> HelmChartStatus {
        let (chart, mut status) = (chart(json!({})), HelmChartStatus::default());
        for (number, reason) in (1..).zip(reasons) {
            start(&mut status, &chart, Run { number, job_uid: "job".into(), ..Run::default() });
            let mut report = Report::new(*reason, "");
            report.release =
                Some(ReleaseInfo { name: "other".into(), namespace: "other".into(), revision: number });
            finish(&mut status, &chart, report, second(0));
        }
        status
    }

    #[test]
    fn the_newest_job_and_the_last_failed_one_are_kept() {
        use Reason::*;
        let chart = chart(json!({}));
        for (reasons, expected) in [
            (&[Installed, Upgraded, Upgraded][..], &[3, 4][..]),
            (&[NotReady, HookFailed, Installed], &[2, 3, 4]),
            (&[NotReady, Installed, PodNotStarted], &[1, 4]),
        ] {
            let job = |number| JobView {
                name: names::run(&chart, number),
                owner: names::uid(&chart).into(),
                ..JobView::default()
            };
            let kept: Vec<_> =
                (1..=4).filter(|number| !is_obsolete(&after(reasons), &chart, &job(*number))).collect();
            assert_eq!(kept, expected, "{reasons:?}");
        }
    }

    #[test]
    fn history_is_short_and_a_report_cannot_rename_the_release() {
        let status = after(&[Reason::Upgraded; 7]);
        assert_eq!(status.history.iter().map(|run| run.revision).collect::<Vec<_>>(), [7, 6, 5, 4, 3]);
        assert_eq!(json!(status.release), json!({"name": "web", "namespace": "shop", "revision": 7}));
    }

    #[test]
    fn only_a_runner_that_started_leaves_something_to_uninstall() {
        assert!(!after(&[Reason::PodNotStarted]).needs_uninstall);
        assert!(after(&[Reason::RunnerDied, Reason::PodNotStarted]).needs_uninstall);
    }
}
