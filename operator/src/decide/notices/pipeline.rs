//! The notices of a HelmPipeline: what none of its HelmCharts tells.

use std::collections::HashSet;

use helm_job_api::{
    HelmChart, HelmPipeline, Reason,
    names::is_dns_subdomain,
    notice::{Notice, NoticeKind::*},
    status::{HelmPipelineStatus, StepStatus},
};
use kube::ResourceExt;

use super::{Outbox, notice};
use crate::decide::conditions::{Readiness, Stage};

fn command(pipeline: &HelmPipeline, step: &str, verb: &str) -> String {
    let step = if is_dns_subdomain(step) { format!("/{step}") } else { String::new() };
    format!(
        "job-runner {verb} hpipe/{}{step} -n {}",
        pipeline.name_any(),
        pipeline.namespace().unwrap_or_default()
    )
}

/// `is_being_approved` while some of its members have an approval that they have yet to act on. The id of the rest
/// changes with each of those.
fn of_step(outbox: &mut Outbox, pipeline: &HelmPipeline, step: &StepStatus, is_being_approved: bool) {
    let told =
        |kind, next| Notice { step: step.name.clone(), ..notice(kind, &step.reason, &step.message, next) };
    let reason = step.reason.parse().ok();
    let is_done = step.phase == Stage::Ready.phase();
    let next = command(pipeline, &step.name, "status");
    if reason == Some(Reason::RolloutHalted) {
        outbox.announce("", told(Halted, next));
    } else if is_done
        || step
            .members
            .is_some_and(|it| it.failed == 0 && it.ready > 0 && reason == Some(Reason::Progressing))
    {
        outbox.recover(Halted, told(Halted, next));
    }
    if !step.plan.is_empty()
        && !is_being_approved
        && matches!(reason, Some(Reason::AwaitingApproval | Reason::RolloutHalted))
    {
        let next = format!("{} --id {}", command(pipeline, &step.name, "approve"), step.plan);
        let message = format!(
            "plan {} awaits approval\nhint: see it with `{}`",
            step.plan,
            command(pipeline, &step.name, "diff")
        );
        let message = if reason == Some(Reason::AwaitingApproval) { &step.message } else { &message };
        let told = notice(AwaitingApproval, &Reason::AwaitingApproval.to_string(), message, next);
        outbox.announce(&step.plan, Notice { step: step.name.clone(), plan: step.plan.clone(), ..told });
    } else if is_done {
        outbox.forget(AwaitingApproval, &step.name);
    }
}

/// For a status that is about to be written. `obstacle` is what keeps the pipeline from writing its HelmCharts.
pub fn of_state<'a>(
    outbox: &mut Outbox,
    pipeline: &HelmPipeline,
    status: &HelmPipelineStatus,
    obstacle: Option<&Readiness>,
    charts: impl Iterator<Item = &'a HelmChart>,
) {
    let next = || command(pipeline, "", "status");
    match obstacle {
        Some(it) if it.stage == Stage::Stalled => {
            return outbox.announce(&it.reason, notice(Failed, &it.reason, &it.message, next()));
        }
        Some(_) => return,
        None => outbox.recover(
            Failed,
            notice(Failed, &Reason::Progressing.to_string(), "its steps have its spec again", next()),
        ),
    }
    let approved = charts.filter(|chart| chart.current_plan().is_some() && chart.unapproved_plan().is_none());
    let being_approved: HashSet<_> = approved.filter_map(|chart| Some(chart.membership()?.step)).collect();
    let with_members =
        || status.steps.iter().filter(|step| step.members.is_some() && !step.reason.is_empty());
    for step in with_members() {
        of_step(outbox, pipeline, step, being_approved.contains(&step.name));
    }
    let steps = outbox.all.announced.iter().map(|it| it.step.clone()).filter(|step| !step.is_empty());
    for gone in Vec::from_iter(steps.filter(|name| with_members().all(|step| step.name != *name))) {
        outbox.forget(AwaitingApproval, &gone);
        let recovery =
            notice(Halted, &Reason::Done.to_string(), "it is no longer a step with members", next());
        outbox.recover(Halted, Notice { step: gone, ..recovery });
    }
}
