//! The plan of each verb.

use helm_job_api::Reason;
use job_runner_core::{
    Result,
    address::Address,
    plan::{Plan, Script, Step, effects::Operation},
    record::History,
};
use serde_json::json;

use super::{
    correction::Correction,
    proposal::{Proposal, Work},
    removal::{self, Removal},
    retention,
    revision::{self, NextRevision},
    rollback::Rollback,
    unchanged::{self, IfUnchanged},
};
use crate::{
    owner,
    run::{Done, ReleaseRun},
    secrets,
};

/// Sets the report's chart. The export is written with or without a new revision.
pub async fn apply<'a>(
    run: &ReleaseRun<'a>,
    history: &History,
    if_unchanged: IfUnchanged,
) -> Result<Proposal<'a>> {
    let spec = run.spec();
    run.compile_health_checks().await?;
    let inputs = revision::load_inputs(run, history).await?;
    if if_unchanged != IfUnchanged::Upgrade
        && revision::is_current(&inputs, history).await?
        && let Some(proposal) = unchanged::propose(run, history, &inputs, if_unchanged).await?
    {
        return Ok(proposal);
    }
    if let Some(hold) = &run.declared.hold {
        // To put back what the last whole run has deployed is no change.
        let only_corrects = if_unchanged == IfUnchanged::LeaveObjects
            && revision::is_last_completed(run, &inputs, history).await?;
        if !only_corrects {
            return Err(hold.clone());
        }
    }
    let digest = inputs.digest();
    let next = NextRevision::new(run, inputs, history).await?;
    let mut plan = Plan::new(next.terms.operation);
    plan.inputs = digest;
    plan.from_version = history.deployed_chart(run.target).await?.map(|chart| chart.version);
    if spec.release.create_namespace
        && history.last().is_none()
        && matches!(run.target.get_metadata(&Address::namespace(run.namespace())).await, Ok(None))
    {
        plan.steps.push(Step::CreateNamespace(run.namespace().into()));
    }
    plan.add_script(Script::PreInstall, &spec.pre_install);
    plan.add_script(Script::PostInstall, &spec.post_install);
    plan.steps.extend(revision::label_step(run, history));
    plan.steps.extend(retention::step(run, history));
    Ok(Proposal { plan, work: Work::Revision(next.into()) })
}

pub fn rollback<'a>(run: &ReleaseRun<'_>, history: &History, rollback: Rollback) -> Proposal<'a> {
    let mut plan = Plan::new(Operation::Rollback);
    plan.steps.extend(retention::step(run, history));
    Proposal { plan, work: Work::Rollback(rollback.into()) }
}

pub fn correction<'a>(correction: Correction) -> Proposal<'a> {
    Proposal { plan: Plan::new(Operation::Correct), work: Work::Correction(correction.into()) }
}

pub async fn uninstall<'a>(run: &ReleaseRun<'_>, history: &History) -> Result<Proposal<'a>> {
    let spec = run.spec();
    if let Some(done) = removal::nothing_to_do(run, history).await? {
        let may_have_leftovers = history.last().is_none() && run.request().is_some();
        let work = if may_have_leftovers { Work::Purge(done) } else { Work::Nothing(done) };
        return Ok(Proposal { plan: Plan::default(), work });
    }
    secrets::learn_without_inputs(run, history).await;
    let mut plan = Plan::new(Operation::Uninstall);
    plan.former_place = run.declared.former_place();
    plan.inputs =
        json!([spec.pre_uninstall, spec.post_uninstall, spec.prune_volumes, spec.chart_hooks]).to_string();
    if history.live().is_some() {
        plan.add_script(Script::PreUninstall, &spec.pre_uninstall);
    }
    plan.add_script(Script::PostUninstall, &spec.post_uninstall);
    Ok(Proposal { plan, work: Work::Uninstall(Removal::new(run, history).await?.into()) })
}

/// Leaves the release of a removed step or file as it is, and no longer its pipeline's or inventory's.
pub fn disown<'a>(run: &ReleaseRun<'_>, history: &History) -> Proposal<'a> {
    let place = run.declared.former_place();
    let message = format!("{run} is no longer {place}, and is left installed, as deletionPolicy Orphan asks");
    let done = Done(Reason::Unchanged, message);
    let set = run.declared.removed_from.as_ref();
    let is_member = history.last().zip(set).is_some_and(|(record, set)| owner::is_member(record, set));
    Proposal { plan: Plan::default(), work: if is_member { Work::Disown(done) } else { Work::Nothing(done) } }
}
