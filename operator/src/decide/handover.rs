//! A release that something else declares is handed over when its HelmChart goes.

use std::{collections::BTreeSet, sync::Arc};

use helm_job_api::{
    HelmChart, HelmPipeline, Reason,
    handover::{declares, may_declare, names_same_release},
    names::{
        FORCE_ANNOTATION, PREDECESSORS_ANNOTATION, ROLLBACK_ANNOTATION, STEP_PREDECESSORS_ANNOTATION,
        STEP_ROLLBACKS_ANNOTATION, UNFORCED_PREFIX,
    },
    release_record::owner_identity,
    status::Action,
};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{
    Observed, force_token, has_new_force_token,
    removal::{has_uninstalled, is_anothers},
    step_rollbacks,
};
use crate::{
    deliberate::fault,
    model::{
        names::{self, Key},
        stored::{Stored, StoredPipeline},
    },
    settings::Settings,
};

#[derive(Clone, Debug)]
pub enum Successor {
    Chart(Arc<Stored>),
    /// It may have no HelmChart for the step yet, as when that needs the name of the one that goes.
    StepOf(Arc<StoredPipeline>, String),
}

/// What else names a HelmChart's release.
#[derive(Clone, Debug, Default)]
pub struct Successors {
    pub declaring: Vec<Successor>,
    /// A HelmChart that has yet to show which cluster its kubeconfig leads to.
    pub possible: Option<Key>,
    /// Those that do not declare it, and were refused because it is there.
    refused: Vec<Arc<Stored>>,
}

impl std::fmt::Display for Successor {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Chart(stored) => write!(f, "HelmChart `{}`", Key::of(&stored.chart.metadata)),
            Self::StepOf(stored, _) => write!(f, "HelmPipeline `{}`", Key::of(&stored.pipeline.metadata)),
        }
    }
}

/// A quick test, for choosing what to give to [`successors`].
pub fn may_have_release(pipeline: &HelmPipeline, owner: &HelmChart) -> bool {
    pipeline.spec.pipeline.iter().any(|step| step.spec.release.name.as_deref() == Some(owner.release_name()))
}

fn was_refused(chart: &HelmChart) -> bool {
    chart.status.iter().flat_map(|status| &status.last_run).any(|run| run.ended_with(Reason::OwnedByOther))
}

/// A pipeline, and the HelmCharts that its `forEach` gives for the cluster or the namespace in question.
pub type Candidate = (Arc<StoredPipeline>, Vec<HelmChart>);

/// Sorts out these. What is on its way out declares nothing.
pub fn successors(
    owner: &HelmChart,
    mut charts: Vec<Arc<Stored>>,
    pipelines: &[Candidate],
    settings: &Settings,
) -> Successors {
    fault!(SuccessorIgnored, return Successors::default());
    let staying = || pipelines.iter().filter(|(it, _)| it.pipeline.metadata.deletion_timestamp.is_none());
    let is_still_a_step = |other: &HelmChart, uid: &String| {
        staying().any(|(it, _)| it.pipeline.metadata.uid.as_ref() == Some(uid) && it.pipeline.declares(other))
    };
    charts.retain(|stored| {
        let metadata = &stored.chart.metadata;
        Key::of(metadata) != Key::of(&owner.metadata)
            && metadata.deletion_timestamp.is_none()
            && names::pipeline_of(metadata)
                .is_none_or(|pipeline| is_still_a_step(&stored.chart, &pipeline.uid))
    });
    let steps: Vec<_> = staying()
        .flat_map(|(it, members)| {
            it.pipeline.step_charts().chain(members.clone()).map(move |step| (it, step))
        })
        .collect();
    let is_trusted = |other: &HelmChart| settings.trusts(other.own_namespace());

    let key = |chart: &HelmChart| Key::of(&chart.metadata);
    let written: BTreeSet<_> = charts.iter().map(|stored| key(&stored.chart)).collect();
    let unwritten = steps.iter().map(|(_, step)| step).filter(|step| !written.contains(&key(step)));
    let mut all = charts.iter().map(|stored| &stored.chart).chain(unwritten);
    let possible = all.find(|other| may_declare(other, owner, is_trusted(other))).map(key);

    let (declaring, mut refused): (Vec<_>, Vec<_>) =
        charts.into_iter().partition(|it| declares(&it.chart, owner, is_trusted(&it.chart)));
    refused.retain(|it| names_same_release(&it.chart, owner) && was_refused(&it.chart));
    let steps = steps.into_iter().filter(|(_, step)| declares(step, owner, is_trusted(step)));
    let steps = steps.map(|(pipeline, step)| Successor::StepOf(pipeline.clone(), step.name().into()));
    Successors {
        declaring: declaring.into_iter().map(Successor::Chart).chain(steps).collect(),
        possible,
        refused,
    }
}

/// A run that may adopt, or its plan, needs no second one unless it is refused. Any other has not seen the release as it is.
fn needs_another_run(successor: &HelmChart) -> bool {
    let Some(status) = &successor.status else { return false };
    let is_applying =
        status.active_run().is_some_and(|run| run.action == Action::Apply) || status.plan.is_some();
    let is_requested = force_token(successor).is_some_and(|token| token != status.force_token);
    !(is_requested || successor.spec.adopt && is_applying)
}

/// For each HelmChart that is to be told that the release is its own now, or is out of its way, the patch of its annotations.
pub fn notices(observed: &Observed) -> Vec<(Arc<Stored>, Value)> {
    let chart = &observed.stored.chart;
    let identity = owner_identity(chart);
    let rerun = format!("{UNFORCED_PREFIX}{}", observed.facts.now);
    if has_uninstalled(observed.status) {
        let waiting = observed.facts.successors.refused.iter().filter(|it| needs_another_run(&it.chart));
        let declaring = observed.facts.successors.declaring.iter().filter_map(|successor| match successor {
            Successor::Chart(stored) if was_refused(&stored.chart) && needs_another_run(&stored.chart) => {
                Some(stored)
            }
            _ => None,
        });
        return waiting
            .chain(declaring)
            .map(|stored| (stored.clone(), json!({FORCE_ANNOTATION: rerun})))
            .collect();
    }
    let notice = |successor: &Successor| {
        let Successor::Chart(stored) = successor else { return None };
        let mut all: BTreeSet<_> = stored.chart.predecessors().collect();
        all.insert(&identity).then_some(())?;
        all.extend(chart.predecessors());
        let mut annotations = json!({PREDECESSORS_ANNOTATION: Vec::from_iter(all).join(",")});
        if let Some(revision) = chart.rolled_back_to() {
            annotations[ROLLBACK_ANNOTATION] = revision.into();
        }
        if needs_another_run(&stored.chart) {
            annotations[FORCE_ANNOTATION] = rerun.as_str().into();
        }
        Some((stored.clone(), annotations))
    };
    observed.facts.successors.declaring.iter().filter(|_| !is_anothers(observed)).filter_map(notice).collect()
}

/// The pairs of a step's HelmChart and an owner that has handed its release over.
fn step_predecessors(pipeline: &HelmPipeline) -> impl Iterator<Item = (&str, &str)> {
    let pairs =
        pipeline.annotations().get(STEP_PREDECESSORS_ANNOTATION).into_iter().flat_map(|all| all.split(','));
    pairs.filter_map(|pair| pair.split_once('='))
}

/// Adds those of a step to its HelmChart.
pub fn inherit_predecessors(pipeline: &HelmPipeline, step: &mut HelmChart) {
    let mut all: BTreeSet<_> =
        step_predecessors(pipeline).filter(|(name, _)| *name == step.name()).map(|it| it.1).collect();
    if !all.is_empty() {
        all.extend(step.predecessors());
        let text = Vec::from_iter(all).join(",");
        step.annotations_mut().insert(PREDECESSORS_ANNOTATION.into(), text);
    }
}

/// The new value of the pipeline's annotation, if it is to change. It keeps the steps that have no HelmChart yet.
pub fn remaining_predecessors(pipeline: &HelmPipeline, is_unwritten: impl Fn(&str) -> bool) -> Option<Value> {
    let noted = pipeline.annotations().get(STEP_PREDECESSORS_ANNOTATION)?;
    let pairs = step_predecessors(pipeline).filter(|(step, _)| is_unwritten(step));
    match Vec::from_iter(pairs.map(|(step, owner)| format!("{step}={owner}"))).join(",") {
        rest if rest.is_empty() => Some(Value::Null),
        rest => (rest != *noted).then(|| rest.into()),
    }
}

/// As [`notices`], for each pipeline that is to pass the notice on to a step.
pub fn pipeline_notices(observed: &Observed) -> Vec<(Arc<StoredPipeline>, Value)> {
    let chart = &observed.stored.chart;
    let identity = owner_identity(chart);
    let notice = |successor: &Successor| {
        let Successor::StepOf(stored, step) = successor else { return None };
        let home = stored.pipeline.namespace().unwrap_or_default();
        let owners = chart
            .predecessors()
            .chain((Key::new(&home, step) != Key::of(&chart.metadata)).then_some(&*identity));
        let mut all: BTreeSet<_> = step_predecessors(&stored.pipeline).collect();
        let known = all.len();
        all.extend(owners.map(|owner| (step.as_str(), owner)));
        let pairs: Vec<_> = all.iter().map(|(step, owner)| format!("{step}={owner}")).collect();
        let predecessors = (all.len() > known).then(|| pairs.join(",").into());
        let changes = [
            (STEP_PREDECESSORS_ANNOTATION, predecessors),
            (STEP_ROLLBACKS_ANNOTATION, step_rollbacks::passed_on(&stored.pipeline, step, chart)),
        ];
        let changes = Vec::from_iter(changes.into_iter().filter_map(|(key, value)| Some((key, value?))));
        (!changes.is_empty()).then(|| (stored.clone(), Value::from_iter(changes)))
    };
    let has_release = !is_anothers(observed) && !has_uninstalled(observed.status);
    observed.facts.successors.declaring.iter().filter(|_| has_release).filter_map(notice).collect()
}

/// Whether a HelmChart that was handed a release has taken it over.
pub fn is_complete(observed: &Observed) -> bool {
    let chart = &observed.stored.chart;
    chart.annotations().contains_key(PREDECESSORS_ANNOTATION)
        && chart.metadata.deletion_timestamp.is_none()
        && !has_new_force_token(observed)
        && observed.status.last_run.as_ref().is_some_and(|run| run.action == Action::Apply && run.succeeded())
}
