//! `approval: Manual`. Every run plans first, and the runner goes on only with a plan that it is told is approved.

use helm_job_api::{
    HelmChart, Reason,
    names::{APPROVE_ANNOTATION, hash},
    report::PlanInfo,
    status::{Approval, HelmChartStatus, Run},
};
use kube::ResourceExt;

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

/// The approval of the plan that status shows, if it has been given.
pub fn given(observed: &Observed) -> Option<Approval> {
    let named = observed.stored.chart.annotations().get(APPROVE_ANNOTATION)?;
    fault!(AnyPlanApproved, return Some(Approval { plan: observed.status.plan.clone()?, is_retry: false }));
    let plan = observed.status.plan.clone().filter(|plan| plan.id == named.trim())?;
    Some(Approval { plan, is_retry: false })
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
