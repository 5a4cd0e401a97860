//! `rollback`. Where the operator does not do it, it runs here, with the user's rights, while the HelmChart is suspended.

use std::time::Instant;

use helm_job_api::{
    HelmChart, HelmChartSpec, Outcome, Reason, Report, duration,
    names::{RESUMED, ROLLBACK_ANNOTATION, ROLLBACK_REQUEST_ANNOTATION},
    rollback::RollbackRequest,
    status::ReadyTopic,
};
use job_runner_core::{Failure, Result, record::History};
use job_runner_engine::{input::Declaration, os::Progress, planning, render::Workspace, verbs::Verb};
use serde_json::json;

use super::{
    Session, control, follow::POLL, lookup::Subject, requested_rollback, suspension, target::Target,
};
use crate::{
    cli::{RollbackArgs, program},
    commands::batch,
};

pub fn request_of(args: &RollbackArgs) -> RollbackRequest {
    RollbackRequest {
        revision: args.revision.unwrap_or_default(),
        timeout: args.timeout.map(duration::format),
        no_wait: args.no_wait,
        no_hooks: args.no_hooks,
        prune_volumes: args.prune_volumes,
        allow_unsafe_crds: args.allow_unsafe_crds,
        recreate: args.recreate.clone(),
        ..RollbackRequest::default()
    }
}

/// A pipeline stands for its only step.
async fn chart_of(session: &Session<'_>, target: Target) -> Result<Target> {
    let mut charts = session.charts_of(&target).await?;
    if charts.len() == 1 {
        return Ok(charts.remove(0).into());
    }
    let argument = |chart: HelmChart| match chart.membership().filter(|it| !it.member.is_empty()) {
        Some(membership) => format!("hpipe/{}/{}", target.name(), membership.step),
        None => Target::from(chart).argument(),
    };
    let mut steps: Vec<_> = charts.into_iter().map(argument).collect();
    steps.dedup();
    Err(Failure::invalid(
        format!("{target} has a release for each step"),
        format!("roll one back at a time: {}", steps.join(", ")),
    ))
}

/// Suspends the HelmChart, and waits until no run is under way. One that only waits for readiness gives that up.
async fn take_over(
    session: &Session<'_>,
    progress: &Progress,
    target: &Target,
    revision: u32,
    spec: &HelmChartSpec,
) -> Result<()> {
    suspension::set(session, target, Some(&Default::default())).await?;
    // A run is recorded against the version that it was decided on, so none starts after this write.
    // A request that the operator has yet to take would undo this rollback.
    let annotations = json!({ROLLBACK_ANNOTATION: revision.to_string(), ROLLBACK_REQUEST_ANNOTATION: null});
    control::set_annotations(session, target, annotations).await?;
    progress.note(format!("suspended {target}"));
    let started = Instant::now();
    loop {
        if !session.refresh(target).await?.has_run_under_way() {
            progress.stop_waiting();
            return Ok(());
        }
        if started.elapsed() > spec.step_timeout() {
            let message = format!(
                "the operator had not let go of {target} after {}",
                duration::format(spec.step_timeout())
            );
            let hint = format!("it stays suspended; see {}, then try again", target.command("logs"));
            return Err(Failure::new(Reason::ReleaseBusy, message, hint));
        }
        progress.waiting("waiting for the operator's run to end");
        session.workspace.cancellation.pause(POLL).await?;
    }
}

/// The newest revision, if that is good and a run under way has yet to make the one that is to be undone.
fn revision_being_replaced(target: &Target, history: &History) -> Option<u32> {
    let before_run = target.chart()?.status.as_ref()?.release.as_ref()?.revision;
    let is_applying = target.has_run_under_way() && target.ready_topic() == ReadyTopic::Applying;
    (is_applying && history.revision() == before_run && history.completed_inputs().is_some())
        .then_some(before_run)
}

pub enum Performed {
    Rollback(Box<Report>),
    /// With the reason.
    NothingToUndo(String),
}

/// `workspace` is this release's own.
pub async fn perform(
    session: &Session<'_>,
    workspace: &Workspace<'_>,
    target: Option<&Target>,
    mut declared: Declaration,
    args: &RollbackArgs,
) -> Result<Performed> {
    session.workspace.helm.require_supported().await?;
    request_of(args).adjust(&mut declared.chart.spec);
    declared.flags.trusts_records = args.trust_records;
    let aimed = super::aim(workspace, &declared).await?;
    if target.is_none() {
        let history = super::open(&aimed, &declared).await?.history().await?;
        declared.chart.spec.drift.ignore = history.body.ignored_fields.clone();
    }
    let (run, chart) = (super::open(&aimed, &declared).await?, &declared.chart);
    // Anyone's HelmChart can name any release.
    if (chart.release_namespace() != chart.own_namespace() || chart.is_remote())
        && let Some(owner) = run.history().await?.live().map(|it| it.owner().unwrap_or_default())
        && !run.is_own_chart(&owner).await
    {
        let hint = format!(
            "if it is the one you mean, run `{} rollback {} -n {}`",
            program::name(),
            chart.release_name(),
            chart.release_namespace()
        );
        return Err(Failure::new(
            Reason::OwnedByOther,
            format!("{run} does not belong to {}", declared.origin),
            hint,
        ));
    }
    let being_replaced = match target.filter(|_| args.revision.is_none()) {
        Some(target) => revision_being_replaced(&session.refresh(target).await?, &run.history().await?),
        None => None,
    };
    let revision = Box::pin(planning::dry_run_rollback(&run, args.revision.or(being_replaced))).await?;
    if let Some(target) = target {
        take_over(session, &workspace.progress, target, revision, &chart.spec).await?;
        if being_replaced.is_some() && run.history().await?.revision() == revision {
            // It stays suspended, and must not read as rolled back.
            control::annotate(session, target, ROLLBACK_ANNOTATION, RESUMED).await?;
            return Ok(Performed::NothingToUndo(format!(
                "the run that was under way has made no revision, so {run} is still at revision {revision}"
            )));
        }
    }
    Ok(Performed::Rollback(
        batch::act_on(workspace, &declared, Verb::Rollback { revision: Some(revision) }).await.into(),
    ))
}

/// Says how a rollback by the operator has ended.
pub fn show(progress: &Progress, target: &Target, report: &Report) {
    if report.outcome == Outcome::Succeeded {
        return progress.note(&report.message);
    }
    let logs = format!("see {}", target.command("logs --failed"));
    let (message, hint) = report.message.split_once("\nhint: ").unwrap_or((&report.message, &logs));
    progress.error(&Failure::new(report.reason, message, hint));
}

pub async fn run(session: &Session<'_>, subject: Subject, args: &RollbackArgs) -> Result<u8> {
    let (target, declared) = match subject {
        Subject::Release(declared) => (None, *declared),
        Subject::Managed(target) => {
            let target = chart_of(session, target).await?;
            let declared = Declaration::of_stored(target.chart().cloned().unwrap_or_default());
            (Some(target), declared)
        }
    };
    let workspace = &session.workspace.for_run(session.progress().clone());
    let requested = match target.as_ref().filter(|_| !args.is_local()) {
        Some(target) => {
            requested_rollback::perform(session, &workspace.progress, target, request_of(args)).await?
        }
        None => None,
    };
    let (performed, target) = match requested {
        Some((now, report)) => {
            show(&workspace.progress, &now, &report);
            (Performed::Rollback(report.into()), Some(now).filter(Target::is_rolled_back))
        }
        None => (perform(session, workspace, target.as_ref(), declared, args).await?, target),
    };
    let mut report = match performed {
        Performed::Rollback(report) => *report,
        // Whether that run or an earlier one was meant is for the user to say.
        Performed::NothingToUndo(message) => {
            let stays = target.map(|it| format!("; {it} stays suspended until {}", it.command("resume")));
            let hint = format!("to undo that revision, run this again{}", stays.unwrap_or_default());
            return Err(Failure::new(Reason::ReleaseBusy, message, hint));
        }
    };
    if let Some(target) = target {
        let next = match report.outcome {
            Outcome::Succeeded => format!(
                "{target} stays suspended, so that this holds; correct its spec, then run {}",
                target.command("resume")
            ),
            _ => format!(
                "{target} stays suspended; try again, or correct its spec and then run {}",
                target.command("resume")
            ),
        };
        session.progress().note(&next);
        report.message += &format!("\n{next}");
    }
    let code = report.outcome.exit_code();
    session.reporter.deliver(report);
    Ok(code)
}
