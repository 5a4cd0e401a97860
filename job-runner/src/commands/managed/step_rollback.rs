//! `rollback` of a step with `forEach`: the members that its last roll-out has changed go back, and the rest stay.

use helm_job_api::{
    HelmChart, Outcome, Reason, Report,
    rollback::RollbackRequest,
    status::{Action, PastRun, ReadyTopic, StepStatus},
};
use job_runner_core::{Failure, Result};
use job_runner_engine::{input::Declaration, render::Workspace};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;

use super::{
    Session, follow, for_user, requested_rollback,
    rollback::{self, Performed},
    suspension,
    target::Target,
};
use crate::{
    cli::RollbackArgs,
    commands::{sets, side_by_side::SideBySide},
    output::{
        reporter::{record_failure, with_release},
        tally::Tally,
    },
};

/// Each takes a helm on this machine.
const MOST_AT_ONCE_HERE: usize = 4;
/// Each is followed by a request every moment.
const MOST_AT_ONCE: usize = 20;

/// Whether a run has made, or may be making, a revision since then that was not the release's first.
fn has_changed_since(chart: &HelmChart, since: Option<&MicroTime>) -> bool {
    let Some(status) = &chart.status else { return false };
    let revision = status.release.as_ref().map_or(0, |release| release.revision);
    let is_changing = status.ready_topic == ReadyTopic::Applying;
    revision > 0 && is_changing || revision > 1 && status.changed_at.as_ref() >= since
}

/// Once it is suspended, only its history may still say so.
fn has_failed(chart: &HelmChart) -> bool {
    let has_undone_nothing =
        |past: &&PastRun| past.action == Action::Rollback && past.reason.parse() == Ok(Reason::Unchanged);
    let last = chart.status.iter().flat_map(|status| &status.history).find(|past| !has_undone_nothing(past));
    last.is_some_and(|past| past.reason.parse().is_ok_and(|it: Reason| it.outcome() != Outcome::Succeeded))
        || chart.rolled_back_to().is_none() && Target::from(chart.clone()).has_failed()
}

/// A roll-out that had nothing to change, as when a Secret was written again, is passed over. One that has failed is not.
fn changed_last(members: Vec<HelmChart>, shown: Option<&StepStatus>) -> Vec<HelmChart> {
    let rollout = shown.and_then(|it| it.rollout.clone()).unwrap_or_default();
    let is_any_since = |since| members.iter().any(|chart| has_changed_since(chart, since));
    let started = rollout.started_at.as_ref();
    let since = if is_any_since(started) || members.iter().any(has_failed) {
        started
    } else {
        rollout.earlier_started_at.as_ref()
    };
    members.into_iter().filter(|chart| has_changed_since(chart, since)).collect()
}

async fn members_to_return(session: &Session<'_>, step: &Target) -> Result<Vec<HelmChart>> {
    let mut members = session.charts_of(step).await?;
    members.retain(|chart| !chart.is_removed_step() && !chart.membership().is_some_and(|it| it.left));
    Ok(changed_last(members, step.step_status()))
}

async fn return_member(
    session: &Session<'_>,
    workspace: &Workspace<'_>,
    declared: &Declaration,
    args: &RollbackArgs,
) -> Report {
    let mut report = job_runner_engine::run::blank_report(&declared.chart);
    let work = async {
        let target = Target::from(declared.chart.clone());
        // So the command can be given again after some members have failed, and `onFailure: Rollback` is not undone.
        let request = RollbackRequest { unless_rolled_back: true, ..rollback::request_of(args) };
        if !args.is_local()
            && let Some((now, report)) =
                requested_rollback::perform(session, &workspace.progress, &target, request).await?
        {
            rollback::show(&workspace.progress, &now, &report);
            return Ok(Performed::Rollback(report.into()));
        }
        if sets::history(workspace, declared).await?.ends_in_rollback() {
            let message = format!("release `{}` is rolled back already", declared.full_release());
            return Ok(Performed::NothingToUndo(message));
        }
        rollback::perform(session, workspace, Some(&target), declared.clone(), args).await
    };
    match Box::pin(work).await.map_err(for_user) {
        Ok(Performed::Rollback(report)) => *report,
        Ok(Performed::NothingToUndo(message)) => {
            workspace.progress.note(&message);
            Report { reason: Reason::Unchanged, message, ..report }
        }
        Err(failure) => {
            workspace.progress.error(&with_release(&failure, Some(declared)));
            record_failure(&mut report, &failure, false);
            report
        }
    }
}

pub async fn run(session: &Session<'_>, step: &Target, args: &RollbackArgs) -> Result<u8> {
    if args.revision.is_some() {
        let hint = "leave it out, or name the HelmChart of one member";
        return Err(Failure::invalid(format!("the members of {step} each have their own revisions"), hint));
    }
    if members_to_return(session, step).await?.is_empty() {
        let hint = format!(
            "correct the spec, or roll a member back by its HelmChart; {} lists their revisions",
            step.command("history")
        );
        return Err(Failure::invalid(format!("the last roll-out of {step} has upgraded no member"), hint));
    }
    suspension::set(session, step, Some(&Default::default())).await?;
    session.progress().note(format!("suspended {step}"));
    // More members may have started meanwhile.
    let step = &follow::seen(session, step).await?;
    let members = members_to_return(session, step).await?;
    let total = step.step_status().and_then(|it| it.members).map_or(0, |it| it.total);
    let releases = &Vec::from_iter(members.into_iter().map(Declaration::of_stored));
    let max_parallel = step.for_each().map_or(1, |it| it.limits(total as usize).max_parallel);
    let width = max_parallel.min(if args.is_local() { MOST_AT_ONCE_HERE } else { MOST_AT_ONCE });
    let all = SideBySide { workspace: session.workspace, releases, width };
    let (mut tally, mut outcome) = (Tally::default(), Outcome::Succeeded);
    let work = async |index: usize, workspace: &Workspace<'_>| {
        return_member(session, workspace, &releases[index], args).await
    };
    let show = |report: Report| {
        tally.add(&report);
        if report.outcome != Outcome::Succeeded {
            outcome = Outcome::Failed;
        }
        session.reporter.deliver(report);
    };
    all.run(work, |_| session.workspace.cancellation.check().is_err(), show).await;
    tally.line(releases.len()).inspect(|line| session.progress().note(line));
    session.workspace.cancellation.check()?;
    let again = if outcome == Outcome::Succeeded { "" } else { "run this again for those that failed, or " };
    session.progress().note(format!(
        "{step} stays suspended; {again}correct its spec, then run {}",
        step.command("resume")
    ));
    Ok(outcome.exit_code())
}
