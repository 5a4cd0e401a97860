//! `diff`: the plan that a Job made, or else one that is made here from the spec in the cluster.

use helm_job_api::{
    HelmChart, Outcome, Reason, Report,
    chart::{DeletionPolicy, DriftMode},
    pipeline::Membership,
    status::StepStatus,
};
use job_runner_core::{
    Failure, Result,
    health::Checks,
    plan::{Change, Detail},
    redact,
};
use job_runner_engine::{
    cluster::for_all, input::Declaration, os::terminal, planning, run::blank_report, store::StoredPlan,
};
use serde_json::{Value, json};

use super::{
    Session, approve, follow, for_user,
    member_plans::{self, MemberPlan},
    target::Target,
};
use crate::{
    commands::CHANGES_FOUND,
    output::{plan_output, reporter::record_failure},
};

#[derive(Clone, Copy)]
pub struct Options {
    pub force: bool,
    pub detail: Detail,
}

/// For a step that its pipeline no longer has.
async fn removal_planned_here(
    session: &Session<'_>,
    chart: &HelmChart,
    options: Options,
    report: &mut Report,
) -> Result<Vec<Change>> {
    let mut declared = Declaration::of_stored(chart.clone());
    let release = declared.full_release();
    if chart.spec.deletion_policy == Some(DeletionPolicy::Orphan) {
        report.reason = Reason::Unchanged;
        report.message =
            format!("release `{release}` is no longer {}, and is left installed", declared.former_place());
        return Ok(Vec::new());
    }
    // An uninstall needs no values, and they must get no use of this machine.
    declared.chart.spec.values_from.retain(|source| source.path.is_none());
    let aimed = session.aim(&declared).await?;
    let plan = Box::pin(planning::plan_uninstall(&super::open(&aimed, &declared).await?)).await?;
    report.reason = if plan.operation.is_some() { Reason::Planned } else { Reason::Unchanged };
    report.message = plan.summary(&release, None, str::to_owned);
    Ok(plan.changes(options.detail))
}

async fn planned_here(
    session: &Session<'_>,
    chart: &HelmChart,
    options: Options,
    report: &mut Report,
) -> Result<Vec<Change>> {
    super::lookup::refuse_what_only_a_job_may_do(chart)?;
    session.workspace.helm.require_supported().await?;
    Checks::compile(&chart.spec.health_checks).await?;
    let declared = Declaration::of_stored(chart.clone());
    let aimed = session.aim(&declared).await?;
    let run = super::open(&aimed, &declared).await?;
    let mut plan = Box::pin(planning::plan(&run, options.force, None)).await?;
    let is_corrected = chart.spec.drift.mode == DriftMode::Correct && chart.spec.interval.is_some();
    if is_corrected && run.report().drift.is_some() {
        plan = Box::pin(planning::plan_correction(&run)).await?;
    }
    report.clone_from(&run.report());
    report.reason = if plan.operation.is_some() { Reason::Planned } else { Reason::Unchanged };
    report.message = plan.summary(&declared.full_release(), report.chart.as_ref(), str::to_owned);
    Ok(plan.changes(options.detail))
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
    options: Options,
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
        let Some(chart) = target.chart().filter(|chart| chart.current_plan().is_some()) else { break };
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
                return Ok(Change::in_detail(stored.changes, options.detail));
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
        removal_planned_here(session, chart, options, report).await
    } else {
        planned_here(session, chart, options, report).await
    }
}

fn as_json(session: &Session<'_>, chart: &HelmChart, report: Report, changes: &[Change]) -> Value {
    let mut line: Value = serde_json::from_str(&session.reporter.finish(report)).unwrap_or_default();
    line["helmChart"] = chart.name().into();
    Change::add_to_report(changes, &mut line);
    line
}

fn print(session: &Session<'_>, chart: &HelmChart, report: Report, changes: &[Change]) -> Result<()> {
    let (message, plan, has_failed) =
        (redact::text(&report.message), report.plan.clone(), report.outcome != Outcome::Succeeded);
    let line = as_json(session, chart, report, changes);
    if session.prints_json {
        return session.print_json(&line);
    }
    if has_failed {
        return Ok(());
    }
    let approve = |id| Target::from(chart.clone()).command(&format!("approve --id {id}"));
    let next = plan.map(|plan| format!("approve it with {}\n", approve(plan.id)));
    terminal::data(
        &(plan_output::text(&message, changes) + &helm_job_api::text::plain(&next.unwrap_or_default())),
    )
}

/// What a command has found so far.
#[derive(Default)]
struct Findings {
    code: u8,
    has_changes: bool,
}

impl Findings {
    fn add(&mut self, report: &Report) {
        self.has_changes |= report.reason == Reason::Planned;
        self.code = if self.code == 0 { report.outcome.exit_code() } else { self.code };
    }
}

async fn plan_of(
    session: &Session<'_>,
    chart: &HelmChart,
    is_removed: bool,
    options: Options,
) -> (Report, Vec<Change>) {
    let mut report = blank_report(chart);
    let found =
        Box::pin(changes(session, chart, is_removed, options, &mut report)).await.unwrap_or_else(|failure| {
            let failure = for_user(failure).without_flags().within(Target::from(chart.clone()));
            session.progress().error(&failure);
            record_failure(&mut report, &failure, false);
            Vec::new()
        });
    (report, found)
}

/// A wave's HelmChart gets its step's spec only in its turn, so until then nothing here has what it will apply.
fn is_behind(membership: &Membership, shown: &StepStatus) -> bool {
    let is_held =
        shown.reason.parse().is_ok_and(|it: Reason| it.is_timed_wait() || it == Reason::DependencyNotReady);
    is_held || membership.given.spec != shown.spec
}

fn note_waiting(session: &Session<'_>, shown: &StepStatus, findings: &mut Findings) {
    findings.has_changes = true;
    session.progress().note(format!(
        "step `{}` has a change that is planned in its turn; `plan -f` on the pipeline's file shows it now\n{}",
        shown.name,
        shown.message.lines().next().unwrap_or_default()
    ));
}

async fn show_members(
    session: &Session<'_>,
    step: &Target,
    mut members: Vec<HelmChart>,
    options: Options,
    findings: &mut Findings,
) -> Result<()> {
    let shown = step.step_status().cloned().unwrap_or_default();
    let total = shown.members.unwrap_or_default().total as usize;
    let is_manual = members.iter().any(|chart| chart.spec.needs_approval());
    members.retain(|chart| {
        chart.current_plan().is_some() || chart.membership().is_some_and(|it| !is_behind(&it, &shown))
    });
    if members.len() < total && shown.phase != "SUCCEEDED" {
        note_waiting(session, &shown, findings);
    }
    // With plans to approve, the others have nothing to do or have failed, and their clusters may be out of our reach.
    if is_manual && members.iter().any(|chart| chart.unapproved_plan().is_some()) {
        members.retain(|chart| chart.unapproved_plan().is_some());
    }
    let planned =
        for_all(&members, async |chart| Ok::<_, Failure>(plan_of(session, chart, false, options).await))
            .await?;
    // The id must stand for what is shown, and a plan may have been made again since the list.
    let is_as_listed = |(chart, (report, _)): (&HelmChart, &(Report, _))| {
        chart.current_plan() == report.plan.as_ref().map(|it| &*it.id)
    };
    let id = approve::awaited(step, &members)
        .pop()
        .map(|it| it.id)
        .filter(|_| members.iter().zip(&planned).all(is_as_listed));
    let mut plans = Vec::new();
    for (chart, (report, changes)) in members.iter().zip(planned) {
        findings.add(&report);
        let name = chart.membership().unwrap_or_default().member;
        if session.prints_json {
            let mut line = as_json(session, chart, report, &changes);
            (line["step"], line["member"], line["stepPlan"]) = (json!(shown.name), json!(name), json!(id));
            session.print_json(&line)?;
        } else {
            if report.outcome == Outcome::Succeeded {
                plans.push(MemberPlan::new(chart, name, &redact::text(&report.message), changes));
            }
            session.reporter.finish(report);
        }
    }
    let next = id
        .filter(|_| !session.prints_json)
        .map(|id| format!("approve these with {}\n", step.command(&format!("approve --id {id}"))));
    terminal::data(
        &(member_plans::text(&shown.name, &plans) + &helm_job_api::text::plain(&next.unwrap_or_default())),
    )
}

/// Whether the members of a Manual step are making their plans.
fn is_planning(target: &Target) -> bool {
    let Some(steps) = target.pipeline().and_then(|it| it.steps().ok()) else { return false };
    let is_manual = |name: &str| steps.iter().any(|it| it.name == name && it.chart.spec.needs_approval());
    target.step_statuses().any(|it| {
        it.members.is_some()
            && it.plan.is_empty()
            && is_manual(&it.name)
            && matches!(it.reason.parse(), Ok(Reason::Progressing | Reason::Queued))
    })
}

pub async fn run(session: &Session<'_>, name: &str, options: Options, exit_code: bool) -> Result<u8> {
    let mut target = session.find(name).await?;
    if target.chart().is_none() && target.ready().is_none() {
        target = follow::settled(session, &target, None, |_| true).await?;
    }
    if is_planning(&target) {
        target = follow::settled_or(session, &target, None, |_| true, |now| !is_planning(now)).await?;
    }
    let mut findings = Findings::default();
    let mut charts = session.charts_of(&target).await?;
    if let Some(chart) = target.chart() {
        let (report, found) = plan_of(session, chart, chart.is_removed_step(), options).await;
        findings.add(&report);
        print(session, chart, report, &found)?;
    }
    for (shown, pipeline) in target.step_statuses().zip(target.pipeline().into_iter().cycle()) {
        let is_own = |chart: &mut HelmChart| match chart.membership().filter(|it| !it.member.is_empty()) {
            Some(membership) => membership.step == shown.name,
            None => chart.name() == shown.helm_chart,
        };
        let mut own = Vec::from_iter(charts.extract_if(.., is_own));
        own.retain(|chart| !chart.membership().is_some_and(|it| it.left));
        if shown.members.is_some() {
            let members = own.extract_if(.., |chart| pipeline.declares(chart)).collect();
            show_members(
                session,
                &Target::of_step(pipeline.clone(), &shown.name),
                members,
                options,
                &mut findings,
            )
            .await?;
        } else if !shown.spec.is_empty()
            && shown.plan.is_empty()
            && own.iter().filter_map(HelmChart::membership).all(|it| is_behind(&it, shown))
        {
            note_waiting(session, shown, &mut findings);
            continue;
        }
        for chart in own {
            let (is_removed, as_target) = (!pipeline.declares(&chart), Target::from(chart.clone()));
            // Its values may come from the step that it waits for.
            if !is_removed && as_target.reason() == Some(Reason::DependencyNotReady) {
                session.progress().note(format!("{as_target} is planned once the steps before it are done"));
                continue;
            }
            let (report, found) = plan_of(session, &chart, is_removed, options).await;
            findings.add(&report);
            print(session, &chart, report, &found)?;
        }
    }
    let Findings { code, has_changes } = findings;
    Ok(if code == 0 && has_changes && exit_code { CHANGES_FOUND } else { code })
}
