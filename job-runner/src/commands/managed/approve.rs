//! `approve`.

use helm_job_api::{HelmChart, Outcome, Reason, Report, names::APPROVE_ANNOTATION};
use job_runner_core::{Failure, Result};

use super::{
    Session, control, follow,
    target::{Target, awaited_plan},
};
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

/// Of a pipeline, each step's plan that awaits approval now. A later step gets its plan only after these have run.
pub async fn run(session: &Session<'_>, name: &str, id: Option<&str>, following: &Following) -> Result<u8> {
    let target = session.find(name).await?;
    let charts = session.charts_of(&target).await?;
    let awaited: Vec<(&HelmChart, &str)> =
        charts.iter().filter_map(|chart| Some((chart, awaited_plan(chart)?))).collect();
    let chosen: Vec<_> = awaited.iter().filter(|(_, plan)| id.is_none_or(|id| id == *plan)).collect();
    if chosen.is_empty() {
        return Err(nothing_to_approve(&target, id, &Vec::from_iter(awaited.iter().map(|(_, plan)| *plan))));
    }
    let chosen: Vec<_> =
        chosen.into_iter().map(|(chart, plan)| (Target::from((*chart).clone()), *plan)).collect();
    for (chart, plan) in &chosen {
        control::annotate(session, chart, APPROVE_ANNOTATION, plan).await?;
    }
    let mut code = 0;
    for (chart, plan) in &chosen {
        let status = chart.chart().and_then(|chart| chart.status.as_ref());
        let lead = if status.and_then(|status| status.plan.as_ref()).is_some_and(|plan| plan.programs) {
            "the Job's programs are approved, and have made a plan".into()
        } else {
            format!("plan {plan} no longer holds, and a new plan waits")
        };
        let is_taken = |now: &Target| now.chart().and_then(awaited_plan) != Some(plan);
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
    let has_moved_on =
        |now: &Target| now.ready().is_some() && chosen.iter().all(|(_, plan)| !now.lists_plan(plan));
    let pipeline = follow::settled(session, &target, following.timeout, has_moved_on).await?;
    let report = follow::report_of(&pipeline);
    // What was approved is done, even if a later step has a plan of its own.
    let outcome = if report.reason == Reason::AwaitingApproval { Outcome::Succeeded } else { report.outcome };
    Ok(follow::conclude(session, &pipeline, Report { outcome, ..report }))
}
