//! `diff`: the plan that a Job made, or else one that is made here from the spec in the cluster.

use helm_job_api::{
    HelmChart, Outcome, Reason, Report,
    chart::{DeletionPolicy, DriftMode},
};
use job_runner_core::{Result, health::Checks, plan::Change, redact};
use job_runner_engine::{input::Declaration, os::terminal, planning, run::blank_report, store::StoredPlan};
use serde_json::{Value, json};

use super::{
    Session, follow, for_user,
    target::{Target, awaited_plan},
};
use crate::{
    commands::CHANGES_FOUND,
    output::{plan_output, reporter::record_failure},
};

/// For a step that its pipeline no longer has.
async fn removal_planned_here(
    session: &Session<'_>,
    chart: &HelmChart,
    report: &mut Report,
) -> Result<Vec<Change>> {
    let mut declared = Declaration::of_stored(chart.clone());
    let release = declared.full_release();
    if chart.spec.deletion_policy == Some(DeletionPolicy::Orphan) {
        report.reason = Reason::Unchanged;
        report.message = format!("release `{release}` is no longer a step, and is left installed");
        return Ok(Vec::new());
    }
    // An uninstall needs no values, and they must get no use of this machine.
    declared.chart.spec.values_from.retain(|source| source.path.is_none());
    let aimed = session.aim(&declared).await?;
    let plan = Box::pin(planning::plan_uninstall(&super::open(&aimed, &declared).await?)).await?;
    report.reason = if plan.operation.is_some() { Reason::Planned } else { Reason::Unchanged };
    report.message = plan.summary(&release, None, str::to_owned);
    Ok(plan.changes())
}

async fn planned_here(
    session: &Session<'_>,
    chart: &HelmChart,
    force: bool,
    report: &mut Report,
) -> Result<Vec<Change>> {
    super::lookup::refuse_what_only_a_job_may_do(chart)?;
    session.workspace.helm.require_supported().await?;
    Checks::compile(&chart.spec.health_checks).await?;
    let declared = Declaration::of_stored(chart.clone());
    let aimed = session.aim(&declared).await?;
    let run = super::open(&aimed, &declared).await?;
    let mut plan = Box::pin(planning::plan(&run, force, None)).await?;
    let is_corrected = chart.spec.drift.mode == DriftMode::Correct && chart.spec.interval.is_some();
    if is_corrected && run.report().drift.is_some() {
        plan = Box::pin(planning::plan_correction(&run)).await?;
    }
    report.clone_from(&run.report());
    report.reason = if plan.operation.is_some() { Reason::Planned } else { Reason::Unchanged };
    report.message = plan.summary(&declared.full_release(), report.chart.as_ref(), str::to_owned);
    Ok(plan.changes())
}

/// What in a spec chooses the programs of its Job.
fn programs(chart: &HelmChart) -> Vec<Change> {
    let vars = chart.spec.job_vars.programs();
    let commands = Vec::from_iter(chart.spec.post_renderers.iter().filter_map(|step| step.exec.as_ref()));
    let mut changes = vec![Change::of_setting("jobVars", &json!(vars))];
    if !commands.is_empty() {
        changes.push(Change::of_setting("postRenderers", &json!(commands)));
    }
    changes
}

/// The report gets the plan's id only together with that plan's own diff.
async fn changes(
    session: &Session<'_>,
    chart: &HelmChart,
    is_removed: bool,
    force: bool,
    report: &mut Report,
) -> Result<Vec<Change>> {
    let mut target = Target::from(chart.clone());
    for is_last_try in [false, true] {
        let is_planning = target.is_at_work() && target.reason() != Some(Reason::DependencyNotReady);
        let is_approved = |chart: &HelmChart| {
            chart.status.as_ref().and_then(|it| it.active_run()).is_some_and(|run| run.approval.is_some())
        };
        if chart.spec.needs_approval() && is_planning && !target.chart().is_some_and(is_approved) {
            target = follow::planned(session, &target).await?;
        }
        let Some(chart) = target.chart().filter(|chart| awaited_plan(chart).is_some()) else { break };
        let plan = chart.status.as_ref().and_then(|status| status.plan.clone()).unwrap_or_default();
        if plan.programs {
            report.reason = Reason::Planned;
            report.message = "a Job with these programs plans the release, and has its token to do so".into();
            report.plan = Some(plan);
            return Ok(programs(chart));
        }
        match StoredPlan::read(session.cluster, chart, &plan.diff_digest).await? {
            Some(stored) => {
                stored.warnings.iter().for_each(|warning| session.progress().warn(warning));
                (report.reason, report.message, report.plan) = (Reason::Planned, stored.message, Some(plan));
                return Ok(stored.changes);
            }
            None if is_last_try => session.progress().warn(format!(
                "the diff of plan {} is gone or was changed, so this one is made here and may differ; {} has a Job make it again",
                plan.id, target.command("reconcile")
            )),
            // It may just have been made again.
            None => target = session.refresh(&target).await?,
        }
    }
    let chart = target.chart().unwrap_or(chart);
    if is_removed {
        removal_planned_here(session, chart, report).await
    } else {
        planned_here(session, chart, force, report).await
    }
}

fn print(session: &Session<'_>, chart: &Target, report: Report, changes: &[Change]) -> Result<()> {
    let (message, plan, has_failed) =
        (redact::text(&report.message), report.plan.clone(), report.outcome != Outcome::Succeeded);
    let mut line: Value = serde_json::from_str(&session.reporter.finish(report)).unwrap_or_default();
    if session.prints_json {
        line["helmChart"] = chart.name().into();
        Change::add_to_report(changes, &mut line);
        return session.print_json(&line);
    }
    let next =
        plan.map(|plan| format!("approve it with {}\n", chart.command(&format!("approve --id {}", plan.id))));
    if has_failed {
        Ok(())
    } else {
        terminal::data(
            &(plan_output::text(&message, changes) + &helm_job_api::text::plain(&next.unwrap_or_default())),
        )
    }
}

pub async fn run(session: &Session<'_>, name: &str, force: bool, exit_code: bool) -> Result<u8> {
    let mut target = session.find(name).await?;
    if target.chart().is_none() && target.ready().is_none() {
        target = follow::settled(session, &target, None, |_| true).await?;
    }
    let (mut code, mut has_changes) = (0, false);
    for chart in session.charts_of(&target).await? {
        let (mut report, shown) = (blank_report(&chart), Target::from(chart.clone()));
        let is_removed = match &target {
            Target::Pipeline(pipeline) => !pipeline.has_step(chart.name()),
            Target::Chart(_) => chart.is_removed_step(),
        };
        // Its values may come from the step that it waits for.
        if target.chart().is_none() && !is_removed && shown.reason() == Some(Reason::DependencyNotReady) {
            session.progress().note(format!("{shown} is planned once the steps before it are done"));
            continue;
        }
        let found =
            changes(session, &chart, is_removed, force, &mut report).await.unwrap_or_else(|failure| {
                let failure = for_user(failure).without_flags().within(&shown);
                session.progress().error(&failure);
                record_failure(&mut report, &failure, false);
                Vec::new()
            });
        has_changes |= report.reason == Reason::Planned;
        code = if code == 0 { report.outcome.exit_code() } else { code };
        print(session, &shown, report, &found)?;
    }
    Ok(if code == 0 && has_changes && exit_code { CHANGES_FOUND } else { code })
}
