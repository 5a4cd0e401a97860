//! The plan of each verb.

use helm_job_api::Reason;
use job_runner_core::{
    Result,
    address::Address,
    plan::{Plan, Script, Step, effects::Operation},
    record::{History, LabelChanges, has_labels},
};
use serde_json::json;

use super::{
    correction::Correction,
    listing,
    proposal::{Proposal, Work},
    removal::{self, Removal},
    retention,
    revision::{self, NextRevision},
    rollback::Rollback,
};
use crate::{
    export, owner,
    render::Inputs,
    run::{Done, ReleaseRun},
    secrets,
};

/// The labels of the newest record that the run would change. The command line cannot tell which the operator sets.
fn label_step(run: &ReleaseRun<'_>, history: &History) -> Option<Step> {
    let record = history.live().filter(|_| !run.stands_in.get() && !run.declared.is_from_cluster)?;
    let mut labels: LabelChanges = owner::labels(run, history);
    labels.retain(|key, value| record.label(key) != value.as_deref());
    (!labels.is_empty()).then_some(Step::SetLabels(labels))
}

async fn up_to_date<'a>(
    run: &ReleaseRun<'_>,
    history: &History,
    inputs: &Inputs<'_>,
) -> Result<Proposal<'a>> {
    let mut plan = Plan { inputs: inputs.digest(), ..Plan::default() };
    listing::list(run, &export::declared(run).await?, &mut plan);
    plan.operation = plan.has_effect().then_some(Operation::Export);
    if let Some(step) = label_step(run, history) {
        plan.operation.get_or_insert(Operation::Labels);
        plan.steps.push(step);
    }
    let mut labels = owner::labels(run, history);
    labels.extend(revision::commit_labels(inputs));
    let is_noted = history.last().is_some_and(|record| has_labels(record, &labels))
        && history.body.ignored_fields == run.ignored_fields_to_note();
    let done = Done(Reason::Unchanged, format!("{run} is up to date at revision {}", history.revision()));
    let work =
        if is_noted && !plan.has_effect() { Work::Nothing(done) } else { Work::Labels { labels, done } };
    Ok(Proposal { plan, work })
}

/// Sets the report's chart. There is no revision and no script if the inputs are those of the deployed revision, unless
/// `force`. The export is written either way.
pub async fn apply<'a>(run: &ReleaseRun<'a>, history: &History, force: bool) -> Result<Proposal<'a>> {
    let spec = run.spec();
    run.compile_health_checks().await?;
    let inputs = revision::load_inputs(run, history).await?;
    if !force && revision::is_current(&inputs, history).await? {
        return up_to_date(run, history, &inputs).await;
    }
    let digest = inputs.digest();
    let next = NextRevision::new(run, inputs, history).await?;
    let mut plan = Plan::new(next.terms.operation);
    plan.inputs = digest;
    plan.from_version = history.installed_chart().map(|(_, version)| version.into());
    if spec.release.create_namespace
        && history.last().is_none()
        && matches!(run.target.get_metadata(&Address::namespace(run.namespace())).await, Ok(None))
    {
        plan.steps.push(Step::CreateNamespace(run.namespace().into()));
    }
    plan.add_script(Script::PreInstall, &spec.pre_install);
    plan.add_script(Script::PostInstall, &spec.post_install);
    plan.steps.extend(label_step(run, history));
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
