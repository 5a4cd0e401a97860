//! Which HelmCharts a pipeline writes. Pure.

use std::{collections::HashMap, time::Duration};

use helm_job_api::{
    HelmChart, HelmPipeline, Reason,
    approval::approved_plan,
    chart::Dependency,
    conditions::find,
    duration,
    names::{API_VERSION, FORCE_ANNOTATION, REMOVED_ANNOTATION, label_value},
    pipeline::{Membership, Step},
    run_token::RunToken,
    validate::{Caller, validate},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;

use super::{Observed, left, owns, retired};
use crate::{
    decide::{
        approval,
        conditions::{Readiness, Stage},
        dependencies::LastEdit,
        handover, step_rollbacks,
    },
    model::{
        kloudlite,
        names::{self, PIPELINE_LABEL},
        stored::StoredPipeline,
    },
};

pub fn invalid(reason: Reason, problem: impl std::fmt::Display) -> Readiness {
    Readiness::new(Stage::Stalled, reason, format!("{problem}\nhint: correct the spec; nothing was changed"))
}

/// The steps in order, with each one's `needs` added to its HelmChart's `dependsOn`, but for those with `forEach`.
pub fn steps(stored: &StoredPipeline) -> Result<Vec<Step>, Readiness> {
    if let Some(unreadable) = &stored.unreadable {
        return Err(invalid(Reason::InvalidSpec, &unreadable.problem));
    }
    let mut steps = stored.pipeline.steps().map_err(|error| invalid(error.reason(), error))?;
    let mut earlier = HashMap::<String, (usize, String)>::new();
    for (position, step) in steps.iter_mut().enumerate() {
        validate(&step.chart, Caller::Operator)
            .map_err(|error| invalid(Reason::InvalidSpec, format!("step `{}`: {error}", step.name)))?;
        // A wave soaks and promotes in its pipeline.
        let (soak, source) =
            if step.is_wave { (None, None) } else { (step.healthy_for, step.promote_from.as_ref()) };
        let needed = step.needs.iter().chain(source).filter_map(|name| earlier.get_key_value(name));
        let mut needed = Vec::from_iter(needed);
        needed.sort_by_key(|(_, (position, _))| *position);
        needed.dedup();
        step.chart.spec.depends_on.extend(needed.into_iter().map(|(step, (_, name))| Dependency {
            name: name.clone(),
            healthy_for: soak.map(duration::format),
            promote: source == Some(step),
            ..Dependency::default()
        }));
        handover::inherit_predecessors(&stored.pipeline, &mut step.chart);
        if step.for_each.is_none() {
            earlier.insert(step.name.clone(), (position, step.chart.name().into()));
        }
    }
    Ok(steps)
}

/// Whether these HelmCharts of the pipeline have what it declares for them.
pub fn last_edit(stored: &StoredPipeline, charts: &[&HelmChart]) -> LastEdit {
    let generation = stored.pipeline.metadata.generation.unwrap_or_default();
    let Some(status) = stored.pipeline.status.as_ref().filter(|it| it.observed_generation == generation)
    else {
        return LastEdit::Unread;
    };
    let is_unwritten = |step: &Step| {
        let differs =
            |chart: &&HelmChart| (&chart.spec, &chart.export) != (&step.chart.spec, &step.chart.export);
        !step.is_wave && charts.iter().filter(|chart| chart.name() == step.chart.name()).any(differs)
    };
    let is_stalled = find(&status.conditions, "Stalled").is_some_and(|it| it.status == "True");
    if is_stalled && steps(stored).ok().is_none_or(|steps| steps.iter().any(is_unwritten)) {
        return LastEdit::Refused;
    }
    let is_behind = |noted: Membership| {
        !noted.left
            && !status.steps.iter().any(|step| step.name == noted.step && step.spec == noted.given.spec)
    };
    if charts.iter().filter_map(|chart| chart.membership()).any(is_behind) {
        return LastEdit::Withheld;
    }
    LastEdit::PassedOn(generation)
}

/// Why nothing may be written: the spec is invalid, or a step's name is taken.
pub fn refusal(observed: &Observed) -> Option<Readiness> {
    let steps = match observed.steps {
        Ok(steps) => steps,
        Err(readiness) => return Some(readiness.clone()),
    };
    if let Some(stale) = observed.stale_step() {
        let message = format!(
            "waiting for HelmChart `{}`, whose owner reference is stale, to go; its release stays",
            stale.name()
        );
        return Some(
            Readiness::new(Stage::Waiting, Reason::Progressing, message).recheck_in(Duration::from_secs(1)),
        );
    }
    let is_foreign = |chart: &HelmChart| !owns(observed.pipeline, chart) && !observed.may_adopt(chart);
    let mut declared = steps.iter().flat_map(|step| step.charts().map(move |chart| (step, chart)));
    let (step, chart) = declared.find(|(_, chart)| observed.namesake(chart).is_some_and(is_foreign))?;
    let message = format!(
        "step `{}` needs the name of HelmChart `{}`, which is not this pipeline's\nhint: use another \
         release.name, or remove that HelmChart; a release of the same chart is handed over to this step",
        step.name,
        chart.name(),
    );
    // Only that HelmChart's end wakes this pipeline, and only if it is watched.
    Some(Readiness::new(Stage::Stalled, Reason::OwnedByOther, message).recheck_in(Duration::from_secs(5)))
}

/// The pipeline's force token, unless its steps have been given it.
pub fn new_force_token<'a>(observed: &Observed<'a>) -> Option<&'a String> {
    let taken = observed.status.force_token.as_str();
    observed.pipeline.annotations().get(FORCE_ANNOTATION).filter(|token| {
        !["", taken].contains(&token.as_str()) && restored_force_token(observed.pipeline).is_none()
    })
}

/// The token that a pipeline has brought from its backup, until status has it.
pub fn restored_force_token(pipeline: &HelmPipeline) -> Option<&String> {
    let is_new = pipeline.status.as_ref().is_none_or(|status| status.conditions.is_empty());
    let token = pipeline.annotations().get(FORCE_ANNOTATION)?;
    (is_new && crate::decide::is_from_backup(token, &pipeline.metadata)).then_some(token)
}

/// The pipeline's last token, if that is for this HelmChart of a wave. Each gets it in its turn.
pub(super) fn token_for<'a>(observed: &Observed<'a>, step: &Step, chart: &HelmChart) -> Option<&'a str> {
    let token = &observed.status.force_token;
    (!token.is_empty() && RunToken::parse(token).is_for(&step.name, chart.name())).then_some(token)
}

/// Gives a declared HelmChart the metadata with which it is created, or with a resourceVersion replaced. `None` if it
/// is not to be written.
///
/// A deleted pipeline still passes edits on, as `deletionPolicy: Orphan` is the way out of a failed
/// uninstall. It creates HelmCharts only to uninstall releases that have none.
pub(super) fn with_metadata(observed: &Observed, mut chart: HelmChart) -> Option<HelmChart> {
    let inherited = observed.status.inherited;
    match observed.namesake(&chart) {
        Some(found) if owns(observed.pipeline, found) => {
            chart.metadata = found.metadata.clone();
            chart.annotations_mut().remove(REMOVED_ANNOTATION);
            pass_approval_on(observed, found, &mut chart);
        }
        Some(found) if observed.may_adopt(found) => {
            chart.metadata = found.metadata.clone();
            chart.metadata.owner_references = Some(vec![owner_reference(observed)]);
        }
        Some(_) => return None,
        None if observed.is_deleting() && !inherited && !observed.unattended.contains(chart.name()) => {
            return None;
        }
        None => {
            chart.metadata.owner_references = Some(vec![owner_reference(observed)]);
            step_rollbacks::inherit(observed.pipeline, &mut chart);
            // The HelmChart then takes its release over as any of Kloudlite's does.
            chart
                .finalizers_mut()
                .push(if inherited { kloudlite::FINALIZER } else { names::FINALIZER }.into());
        }
    }
    mark(observed, &mut chart);
    handover::inherit_predecessors(observed.pipeline, &mut chart);
    Some(chart)
}

pub(super) fn is_written(found: Option<&HelmChart>, chart: &HelmChart) -> bool {
    found.is_some_and(|it| {
        (&it.metadata, &it.spec, &it.export) == (&chart.metadata, &chart.spec, &chart.export)
    })
}

/// The HelmCharts to write, but for those of waves. In this order, a step never has its new spec before those that it
/// needs have theirs, and no cycle appears on the way.
pub fn writes(observed: &Observed) -> Vec<HelmChart> {
    let left::Undeclared { left, removed } = left::sort_out(observed);
    let undeclared = removed.into_iter().map(|it| (it, false)).chain(left.into_iter().map(|it| (it, true)));
    let mut writes =
        Vec::from_iter(undeclared.filter_map(|(chart, is_left)| retire(observed, chart, is_left)));
    let owned = |found: &HelmChart| {
        let mut chart = found.clone();
        chart.metadata.owner_references = Some(vec![owner_reference(observed)]);
        chart
    };
    writes.extend(left::disowned(observed).map(owned));
    for step in observed.valid_steps() {
        for declared in step.charts() {
            let found = observed.chart_of(declared);
            if let Some(found) = found.filter(|it| observed.is_deleting() && observed.is_declared_by_user(it))
            {
                writes.push(retired::disowned(observed, found));
            } else if !step.is_wave
                && let Some(mut chart) = with_metadata(observed, declared.clone())
            {
                pass_token_on(observed, &step.name, &mut chart);
                chart.set_membership(None);
                writes.extend((!is_written(found, &chart)).then_some(chart));
            }
        }
    }
    writes
}

fn pass_token_on(observed: &Observed, step: &str, chart: &mut HelmChart) {
    if let Some(token) = new_force_token(observed).filter(|it| RunToken::parse(it).is_for(step, chart.name()))
    {
        chart.annotations_mut().insert(FORCE_ANNOTATION.into(), token.clone());
    }
}

/// If the pipeline's approval names the plan of the step as it was `found`, and that has no approval of its own.
fn pass_approval_on(observed: &Observed, found: &HelmChart, step: &mut HelmChart) {
    let pipeline = &observed.pipeline.metadata;
    let plan = found.status.as_ref().and_then(|status| status.plan.as_ref()).map(|plan| &*plan.id);
    if let Some(plan) =
        plan.filter(|_| approved_plan(pipeline) == plan && approved_plan(&found.metadata) != plan)
    {
        approval::pass_on(pipeline, plan, step);
    }
}

/// Admission lets anything be created, so that a restore works. Only an approval that came later has passed it.
pub fn was_created_with_approval(pipeline: &HelmPipeline) -> bool {
    pipeline.status.as_ref().is_none_or(|status| status.conditions.is_empty())
        && approved_plan(&pipeline.metadata).is_some()
}

fn retire(observed: &Observed, found: &HelmChart, is_left: bool) -> Option<HelmChart> {
    if observed.is_declared_by_user(found) {
        return Some(retired::disowned(observed, found));
    }
    let mut chart = retired::retired(observed, found, is_left);
    // Its uninstall may be waiting for a window.
    if found.metadata.deletion_timestamp.is_some()
        && new_force_token(observed).is_some_and(|it| RunToken::parse(it).skips_waits)
    {
        pass_token_on(observed, &found.noted_membership().unwrap_or_default().step, &mut chart);
    }
    pass_approval_on(observed, found, &mut chart);
    (chart.spec != found.spec || chart.annotations() != found.annotations()).then_some(chart)
}

fn owner_reference(observed: &Observed) -> OwnerReference {
    OwnerReference {
        api_version: API_VERSION.into(),
        kind: "HelmPipeline".into(),
        name: observed.pipeline.name_any(),
        uid: observed.pipeline.uid().unwrap_or_default(),
        controller: Some(true),
        block_owner_deletion: Some(true),
    }
}

/// Passes on only the labels that `--selector` reads: others could make a GitOps tool prune the step.
fn mark(observed: &Observed, chart: &mut HelmChart) {
    let (pipeline, labels) = (observed.pipeline, chart.labels_mut());
    labels.retain(|key, _| !observed.settings.selects_by(key));
    labels.extend(pipeline.labels().clone().into_iter().filter(|(key, _)| observed.settings.selects_by(key)));
    labels.insert(PIPELINE_LABEL.into(), label_value(&pipeline.name_any()));
}
