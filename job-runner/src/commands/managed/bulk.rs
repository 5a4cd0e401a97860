//! `suspend`, `resume` and `reconcile` for all that a selector matches. A failure stops none of the others.

use std::{collections::HashSet, time::Instant};

use helm_job_api::{HelmChart, HelmPipeline, Outcome, Reason, Report, suspension::Suspension, text};
use job_runner_core::{Failure, Result, failure::Kind};
use job_runner_engine::os::terminal;
use serde_json::{Value, json};

use super::{
    Session,
    control::{self, Request},
    follow, for_user, lookup, suspension,
    target::{Target, pipeline_of},
};
use crate::{
    cli::{Following, Scope},
    output::{reporter::record_failure, table::table},
};

pub enum Verb<'a> {
    Suspend(Suspension),
    Resume(&'a Following),
    Reconcile { force: bool, now: bool, following: &'a Following },
}

struct Row {
    target: Target,
    /// What was done to it, or why nothing was.
    report: Report,
    is_touched: bool,
    request: Option<Request>,
}

impl Row {
    fn left(target: Target, why: &str) -> Self {
        Self {
            target,
            report: Report::new(Reason::Unchanged, format!("left: {why}")),
            is_touched: false,
            request: None,
        }
    }

    fn touched(target: Target, what: String, request: Option<Request>) -> Self {
        Self { target, report: Report::new(Reason::Done, what), is_touched: true, request }
    }

    fn fail(&mut self, failure: Failure) {
        record_failure(&mut self.report, &for_user(failure), self.is_touched);
    }
}

/// The pipelines, and then the HelmCharts that are no steps of theirs.
async fn selected(session: &Session<'_>, scope: &Scope) -> Result<Vec<Target>> {
    let (charts, pipelines) = lookup::all_in_scope(session, scope).await?;
    let uids: HashSet<_> = pipelines.iter().filter_map(|it| it.metadata.uid.clone()).collect();
    let is_own = |chart: &HelmChart| pipeline_of(chart).is_none_or(|owner| !uids.contains(&owner.uid));
    Ok(pipelines
        .into_iter()
        .map(Target::from)
        .chain(charts.into_iter().filter(is_own).map(Target::from))
        .collect())
}

/// The steps of a pipeline that set `suspend` to this themselves.
fn steps_with(pipeline: &HelmPipeline, suspend: bool) -> Vec<Target> {
    let steps = pipeline.steps().unwrap_or_default().into_iter();
    let own = steps.filter(|step| pipeline.spec.pipeline[step.index].spec.suspend == Some(suspend));
    own.map(|step| Target::of_step(pipeline.clone(), &step.name)).collect()
}

/// What is suspended in a pipeline apart from the whole: steps, and HelmCharts that are paused or rolled back.
async fn held_parts(session: &Session<'_>, whole: &Target) -> Result<Vec<Target>> {
    let Target::Pipeline(pipeline) = whole else { return Ok(Vec::new()) };
    let charts = session.charts_of(whole).await?;
    let step_of = |chart: &HelmChart| suspension::step_of(pipeline, chart);
    let mut parts = Vec::new();
    for step in steps_with(pipeline, true) {
        let mut own = charts.iter().filter(|chart| step_of(chart).as_deref() == step.step_name());
        // The step's suspension is part of that rollback.
        parts.extend((!own.any(is_rolled_back)).then_some(step));
    }
    let is_paused = |chart: &HelmChart| {
        let is_own =
            |it: helm_job_api::pipeline::Membership| !it.member.is_empty() && !it.suspended && !it.left;
        chart.spec.is_suspended() && !chart.is_removed_step() && chart.membership().is_some_and(is_own)
    };
    parts.extend(
        charts.into_iter().filter(|chart| is_rolled_back(chart) || is_paused(chart)).map(Target::from),
    );
    Ok(parts)
}

fn is_rolled_back(chart: &HelmChart) -> bool {
    chart.rolled_back_to().is_some() || chart.awaits_rollback()
}

/// One that is suspended already keeps its reason, and is not resumed any earlier.
async fn suspend(session: &Session<'_>, target: Target, wanted: &Suspension) -> Result<Row> {
    let mut wanted = wanted.clone();
    if target.is_suspended() {
        let own = suspension::of(session, &target).await;
        if own.until.is_none() || wanted.until.is_some() && wanted.until <= own.until {
            return Ok(Row::left(target, &format!("suspended already{}", own.details())));
        }
        wanted.reason = if own.reason.is_empty() { wanted.reason } else { own.reason };
    }
    suspension::set(session, &target, Some(&wanted)).await?;
    Ok(Row::touched(target, format!("suspended{}", wanted.details()), None))
}

async fn resume(session: &Session<'_>, target: Target) -> Result<Row> {
    if target.chart().is_some_and(is_rolled_back) {
        return Ok(Row::left(target, "rolled back; resume it by its name"));
    }
    Ok(match suspension::set(session, &target, None).await? {
        true => Row::touched(target.clone(), "resumed".into(), Some(Request::resume(&target))),
        false => Row::left(target, "not suspended"),
    })
}

async fn reconcile(session: &Session<'_>, target: Target, force: bool, now: bool) -> Result<Row> {
    if target.flags().suspended {
        let why = if target.is_rolled_back() { "rolled back" } else { "suspended" };
        return Ok(Row::left(target, why));
    }
    let request = control::request_run(session, &target, force, now).await?;
    Ok(Row::touched(target, "asked for a run".into(), Some(request)))
}

async fn act(session: &Session<'_>, target: Target, verb: &Verb<'_>) -> Row {
    let result = match verb {
        Verb::Suspend(wanted) => suspend(session, target.clone(), wanted).await,
        Verb::Resume(_) => resume(session, target.clone()).await,
        Verb::Reconcile { force, now, .. } => reconcile(session, target.clone(), *force, *now).await,
    };
    result.unwrap_or_else(|failure| failed(target, failure))
}

fn failed(target: Target, failure: Failure) -> Row {
    let mut row = Row::left(target, "");
    row.fail(failure);
    row
}

/// A pipeline's own row, and then those of its parts that the verb does not reach through it.
async fn rows_of(session: &Session<'_>, target: Target, verb: &Verb<'_>) -> Vec<Row> {
    let mut rows = vec![act(session, target.clone(), verb).await];
    match (verb, &target) {
        (Verb::Suspend(_), Target::Pipeline(pipeline)) => {
            let exempt = steps_with(pipeline, false).into_iter();
            rows.extend(exempt.map(|step| Row::left(step, "it sets suspend: false, and goes on")));
        }
        (Verb::Resume(_), Target::Pipeline(_)) => {
            match async { held_parts(session, &session.refresh(&target).await?).await }.await {
                Ok(parts) => {
                    for part in parts {
                        // Each step is a change to the same pipeline.
                        rows.push(match session.refresh(&part).await {
                            Ok(part) => act(session, part, verb).await,
                            Err(failure) => failed(part, failure),
                        });
                    }
                }
                Err(failure) => rows[0].fail(failure),
            }
        }
        _ => {}
    }
    rows
}

/// The runs go on side by side, so they are followed one after the other, within one `--timeout`.
async fn follow_all(session: &Session<'_>, rows: &mut [Row], following: &Following) {
    let started = Instant::now();
    let mut silence = None;
    for row in rows {
        let Some(request) = row.request.take() else { continue };
        if let Some(failure) = silence.clone() {
            row.fail(failure);
            continue;
        }
        let limit = following.timeout.map(|limit| limit.saturating_sub(started.elapsed()));
        match follow::settled(session, &row.target, limit, |now| request.is_taken(now)).await {
            Ok(now) => {
                let report = request.report(&now);
                let message = format!("{}; {}", row.report.message, report.message);
                row.report = Report { message, ..report };
            }
            Err(failure) => {
                // Without an operator, each of the others would take as long to tell.
                silence = (failure.kind == Kind::NoOperator).then(|| {
                    Failure::new(
                        Reason::Progressing,
                        "not followed, as the operator does not act",
                        &failure.hint,
                    )
                });
                row.fail(failure);
            }
        }
    }
}

fn print(session: &Session<'_>, rows: &[Row], all_namespaces: bool) -> Result<()> {
    if session.prints_json {
        for Row { target, report, is_touched, .. } in rows {
            let mut line: Value =
                serde_json::from_str(&session.reporter.finish(report.clone())).unwrap_or_default();
            (line["kind"], line["namespace"]) = (json!(target.kind()), json!(target.namespace()));
            (line["name"], line["touched"]) = (json!(target.name()), json!(is_touched));
            target.step_name().inspect(|step| line["step"] = json!(step));
            session.print_json(&line)?;
        }
        return Ok(());
    }
    let cells = |Row { target, report, .. }: &Row| {
        let first = report.message.lines().next().unwrap_or_default();
        let result = match report.outcome {
            Outcome::Succeeded => first.to_owned(),
            _ => format!("{}: {first}", report.reason),
        };
        vec![target.namespace().into(), target.argument(), text::abridged(&result, 300)]
    };
    let all =
        [["NAMESPACE", "NAME", "RESULT"].map(String::from).into()].into_iter().chain(rows.iter().map(cells));
    terminal::data(&table(&Vec::from_iter(
        all.map(|row: Vec<_>| row[usize::from(!all_namespaces)..].to_vec()),
    )))?;
    rows.iter().for_each(|row| _ = session.reporter.finish(row.report.clone()));
    Ok(())
}

pub async fn run(session: &Session<'_>, scope: &Scope, verb: Verb<'_>) -> Result<u8> {
    let targets = selected(session, scope).await?;
    if targets.is_empty() {
        let message = format!("no HelmChart or HelmPipeline matches in {}", lookup::place(session, scope));
        return Err(Failure::invalid(message, "check the selector and the namespace; nothing was changed"));
    }
    let mut rows = Vec::new();
    for target in targets {
        rows.extend(rows_of(session, target, &verb).await);
    }
    let touched = rows.iter().filter(|row| row.is_touched).count();
    let has_unmet_request = rows.iter().any(|row| row.report.outcome != Outcome::Succeeded);
    if let Verb::Resume(following) | Verb::Reconcile { following, .. } = verb
        && !following.no_wait
        && touched > 0
    {
        let names = rows.iter().filter(|row| row.is_touched).map(|row| row.target.argument());
        session.progress().note(format!("following {}", text::listed(names, 10)));
        follow_all(session, &mut rows, following).await;
    }
    print(session, &rows, scope.all_namespaces)?;
    let unsuccessful = || rows.iter().filter(|row| row.report.outcome != Outcome::Succeeded);
    session.progress().note(format!("touched {touched} of {}", rows.len()));
    let Some(first) = unsuccessful().next() else { return Ok(0) };
    let hint = first.report.message.split_once("\nhint: ").map(|(_, hint)| hint.to_owned());
    let hint = hint.unwrap_or_else(|| format!("see {}", first.target.command("status")));
    session.progress().warn(format!(
        "{} did not succeed, the first being {}\nhint: {hint}",
        unsuccessful().count(),
        first.target
    ));
    let only_wait = unsuccessful().all(|row| row.report.outcome == Outcome::Refused) && !has_unmet_request;
    Ok(match () {
        () if only_wait => Outcome::Refused,
        () if touched > 0 => Outcome::Failed,
        () => first.report.outcome,
    }
    .exit_code())
}
