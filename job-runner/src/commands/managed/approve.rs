//! `approve`.

use helm_job_api::{
    HelmChart, Outcome, Reason, Report,
    names::{APPROVE_ANNOTATION, APPROVED_BY_ANNOTATION},
    pipeline::{Membership, plan_of_all},
};
use job_runner_core::{Failure, Result, api_error::ApiError};
use job_runner_engine::cluster::for_all;
use serde_json::json;

use super::{Session, control, follow, target::Target};
use crate::cli::Following;

fn nothing_to_approve(target: &Target, id: Option<&str>, awaited: &[&str]) -> Failure {
    let look = format!("see it with {}", target.command("diff"));
    match (id, awaited) {
        (Some(id), [_, ..]) => {
            let message =
                format!("plan {id} is not the one that awaits approval; {} is", awaited.join(" or "));
            Failure::new(Reason::AwaitingApproval, message, look)
        }
        _ if target.is_suspended() => Failure::new(
            Reason::Suspended,
            format!("{target} is suspended, and so has no plan that awaits approval"),
            format!("run {}", target.command("resume")),
        ),
        _ if target.is_at_work() => Failure::new(
            Reason::ReleaseBusy,
            format!("{target} has no plan that awaits approval yet"),
            format!("if one is being made, {look}"),
        ),
        _ => Failure::invalid(
            format!("{target} has no plan that awaits approval"),
            format!("see {}", target.command("status")),
        ),
    }
}

/// What one id approves: the plan of a HelmChart, or those of a step's members.
pub struct Awaited<'a> {
    pub id: String,
    /// Set for members.
    pub step: Option<String>,
    charts: Vec<&'a HelmChart>,
}

/// `charts` are in the order of their steps.
pub fn awaited<'a>(target: &Target, charts: &'a [HelmChart]) -> Vec<Awaited<'a>> {
    let step_of = |chart: &HelmChart| {
        let is_member = |it: &Membership| !it.member.is_empty() && !it.left && !chart.is_removed_step();
        chart.membership().filter(|it| target.chart().is_none() && is_member(it)).map(|it| it.step)
    };
    let mut all: Vec<Awaited> = Vec::new();
    for chart in charts {
        match step_of(chart) {
            None => all.extend(chart.current_plan().map(|id| Awaited {
                id: id.into(),
                step: None,
                charts: vec![chart],
            })),
            Some(_) if chart.unapproved_plan().is_none() => {}
            step => match all.iter_mut().find(|it| it.step == step) {
                Some(members) => members.charts.push(chart),
                None => all.push(Awaited { id: String::new(), step, charts: vec![chart] }),
            },
        }
    }
    for members in all.iter_mut().filter(|it| it.step.is_some()) {
        members.id =
            plan_of_all(members.charts.iter().filter_map(|it| it.unapproved_plan())).unwrap_or_default();
    }
    all
}

/// Without an id, a step is approved only once all of its members have their plans.
fn choose<'a>(target: &Target, charts: &'a [HelmChart], id: Option<&str>) -> Result<Vec<Awaited<'a>>> {
    let mut all = awaited(target, charts);
    let is_complete =
        |step: &String| target.step_statuses().any(|it| it.name == *step && !it.plan.is_empty());
    let ids = Vec::from_iter(all.iter().map(|it| it.id.clone()));
    all.retain(|it| id.map_or_else(|| it.step.as_ref().is_none_or(is_complete), |id| id == it.id));
    let of_one_member =
        charts.iter().find(|chart| id.is_some() && chart.current_plan() == id).filter(|_| all.is_empty());
    all.extend(of_one_member.zip(id).map(|(chart, id)| Awaited {
        id: id.into(),
        step: None,
        charts: vec![chart],
    }));
    match all.is_empty() {
        true => Err(nothing_to_approve(target, id, &Vec::from_iter(ids.iter().map(String::as_str)))),
        false => Ok(all),
    }
}

/// Status goes through other ids while the members are approved one by one, so only one that they still give counts.
async fn settled_after(
    session: &Session<'_>,
    target: &Target,
    approved: &[Awaited<'_>],
    following: &Following,
) -> Result<Target> {
    let has_moved_on =
        |now: &Target| now.ready().is_some() && approved.iter().all(|it| !now.lists_plan(&it.id));
    loop {
        let now = follow::settled(session, target, following.timeout, has_moved_on).await?;
        let mut shown =
            now.step_statuses().filter(|it| it.members.is_some() && !it.plan.is_empty()).peekable();
        if shown.peek().is_some() {
            let charts = session.charts_of(&now).await?;
            let awaited = awaited(&now, &charts);
            if !shown.all(|step| awaited.iter().any(|it| it.id == step.plan)) {
                session.workspace.cancellation.pause(follow::POLL).await?;
                continue;
            }
        }
        drop(shown);
        return Ok(now);
    }
}

/// Of a pipeline, each step's plan that awaits approval now. A later step gets its plan only after these have run.
pub async fn run(session: &Session<'_>, name: &str, id: Option<&str>, following: &Following) -> Result<u8> {
    let target = session.find(name).await?;
    let charts = session.charts_of(&target).await?;
    let approved = choose(&target, &charts, id)?;
    // A proxy before the API server may not pass the question on. The approval then names nobody.
    let approver = match session.cluster.own_name().await {
        Err(ApiError { code: 403 | 404, .. }) => None,
        name => Some(name?).filter(|name| !name.is_empty()),
    };
    let annotate = async |chart: &&HelmChart| {
        let annotations = json!({APPROVE_ANNOTATION: chart.current_plan(), APPROVED_BY_ANNOTATION: approver});
        control::set_annotations(session, &(*chart).clone().into(), annotations).await
    };
    for_all(approved.iter().flat_map(|it| &it.charts), annotate).await?;
    for Awaited { id, step, charts } in &approved {
        let Some(step) = step else { continue };
        let message = format!("approved plan {id}, for {} of the members of step `{step}`", charts.len());
        match following.no_wait {
            true => _ = session.done(Reason::Done, message),
            false => session.progress().note(message),
        }
    }
    let single = approved.iter().filter(|it| it.step.is_none());
    let chosen = Vec::from_iter(single.map(|it| (Target::from(it.charts[0].clone()), it.id.as_str())));
    let mut code = 0;
    for (chart, plan) in &chosen {
        let status = chart.chart().and_then(|chart| chart.status.as_ref());
        let lead = if status.and_then(|status| status.plan.as_ref()).is_some_and(|plan| plan.programs) {
            "the Job's programs are approved, and have made a plan".into()
        } else {
            format!("plan {plan} no longer holds, and a new plan waits")
        };
        let is_taken = |now: &Target| now.chart().and_then(HelmChart::current_plan) != Some(plan);
        let report = |now: &Target| match follow::report_of(now) {
            found if found.reason == Reason::AwaitingApproval => {
                Report { message: format!("{lead}; {}", found.message), ..found }
            }
            found => found,
        };
        let ended = follow::to_result(
            session,
            chart,
            following,
            format!("approved plan {plan} of {chart}"),
            is_taken,
            report,
        )
        .await?;
        code = if code == 0 { ended } else { code };
    }
    if code != 0 || following.no_wait || target.chart().is_some() {
        return Ok(code);
    }
    let pipeline = settled_after(session, &target, &approved, following).await?;
    let report = follow::report_of(&pipeline);
    // What was approved is done, even if a later step has a plan of its own, or has to wait.
    let is_done =
        |step: &String| pipeline.step_statuses().any(|it| it.name == *step && it.phase == "SUCCEEDED");
    let only_later_ones_wait =
        report.reason.is_timed_wait() && approved.iter().filter_map(|it| it.step.as_ref()).all(is_done);
    let outcome = if report.reason == Reason::AwaitingApproval || only_later_ones_wait {
        Outcome::Succeeded
    } else {
        report.outcome
    };
    Ok(follow::conclude(session, &pipeline, Report { outcome, ..report }))
}
