//! `approval: Manual`. Every run plans first, and the runner goes on only with a plan that it is told is approved.

use helm_job_api::{
    HelmChart, Reason,
    approval::{approved_plan, approver},
    names::{APPROVE_ANNOTATION, APPROVED_BY_ANNOTATION, hash},
    report::PlanInfo,
    status::{Approval, HelmChartStatus, Run},
};
use kube::{ResourceExt, core::ObjectMeta};

use super::{
    Observed,
    conditions::{self, Readiness, Stage},
};
use crate::{
    deliberate::fault,
    model::{names, release_record::newest},
};

/// What a plan would rest on, as far as the watch can tell.
pub fn seen_record(observed: &Observed) -> String {
    let records = observed.facts.records.as_deref().filter(|_| observed.stored.chart.spec.needs_approval());
    records
        .and_then(newest)
        .map(|record| format!("{} {}", record.revision, record.status))
        .unwrap_or_default()
}

/// A plan keeps its id while it comes out the same. One that comes back later gets another, so an annotation that is
/// left on the HelmChart approves nothing twice.
pub fn identified(plan: PlanInfo, before: Option<PlanInfo>, chart: &HelmChart, run: &Run) -> PlanInfo {
    let id = match before
        .filter(|before| (&before.digest, &before.environment) == (&plan.digest, &plan.environment))
    {
        Some(before) => before.id,
        None => hash(&format!("{} {} {}", names::uid(chart), run.number, plan.digest), 12),
    };
    PlanInfo { id, ..plan }
}

/// The approval of the plan that status shows, if it has been given. Its name counts as unverified so far.
pub fn given(observed: &Observed) -> Option<Approval> {
    let metadata = &observed.stored.chart.metadata;
    let named = approved_plan(metadata)?;
    let by = approver(metadata);
    let of =
        |plan: &PlanInfo| Approval { plan: plan.clone(), is_retry: false, unverified: !by.is_empty(), by };
    fault!(AnyPlanApproved, return observed.status.plan.as_ref().map(of));
    observed.status.plan.as_ref().filter(|plan| plan.id == named).map(of)
}

/// Whether the name of an earlier approval is still there. It has to go before the ids of these plans are shown, or
/// it would stand beside the next approval by the bare annotation.
pub fn has_stale_name<'a>(metadata: &ObjectMeta, mut plans: impl Iterator<Item = &'a str>) -> bool {
    metadata.annotations.as_ref().is_some_and(|all| all.contains_key(APPROVED_BY_ANNOTATION))
        && plans.any(|id| !id.is_empty() && approved_plan(metadata) != Some(id))
}

/// Gives a step the approval of its pipeline, with that one's name or none.
pub fn pass_on(pipeline: &ObjectMeta, plan: &str, step: &mut HelmChart) {
    let name = pipeline.annotations.as_ref().and_then(|all| all.get(APPROVED_BY_ANNOTATION));
    let annotations = step.annotations_mut();
    annotations.insert(APPROVE_ANNOTATION.into(), plan.into());
    annotations.remove(APPROVED_BY_ANNOTATION);
    annotations.extend(name.map(|name| (APPROVED_BY_ANNOTATION.into(), name.clone())));
}

/// The approval that another try at `last` goes on with. The runner sees whether it still covers the run.
pub fn carried_over(last: &Run) -> Option<Approval> {
    if last.succeeded() || last.ended_with(Reason::AwaitingApproval) || last.ended_with(Reason::Superseded) {
        return None;
    }
    Some(Approval { is_retry: true, ..last.approval.clone()? })
}

/// The message that asks for an approval.
pub(super) fn request(chart: &HelmChart, id: &str, what: &str) -> String {
    let (name, namespace) = (conditions::argument(chart), chart.own_namespace());
    format!(
        "plan {id} awaits approval: {what}\nhint: see it with `job-runner diff {name} -n {namespace}`, then run \
         `job-runner approve {name} -n {namespace} --id {id}`"
    )
}

/// `None` unless status shows a plan. It stays the same while that plan is made again.
pub fn awaiting(chart: &HelmChart, status: &HelmChartStatus) -> Option<Readiness> {
    let PlanInfo { id, .. } = status.plan.as_ref()?;
    let planned = status.last_run.as_ref().filter(|run| run.ended_with(Reason::AwaitingApproval));
    let message = match planned.and_then(|run| run.result.as_ref()) {
        Some(result) => request(chart, id, &result.message),
        None => conditions::find(&status.conditions, "Ready")
            .filter(|ready| ready.reason.parse() == Ok(Reason::AwaitingApproval))?
            .message
            .clone(),
    };
    Some(Readiness::new(Stage::Suspended, Reason::AwaitingApproval, message))
}
