//! A release that something else declares is handed over when its HelmChart goes.

use std::{collections::BTreeSet, sync::Arc};

use helm_job_api::{
    HelmChart, HelmPipeline, Reason,
    handover::declares,
    names::{FORCE_ANNOTATION, PREDECESSORS_ANNOTATION, UNFORCED_PREFIX},
    release_record::owner_identity,
    status::Action,
};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{Observed, force_token, has_new_force_token};
use crate::{
    model::{
        names::{self, Key},
        release_record,
        stored::{Stored, StoredPipeline},
    },
    settings::Settings,
};

#[derive(Clone, Debug)]
pub enum Successor {
    Chart(Arc<Stored>),
    /// It may have no HelmChart for the step yet, as when that needs the name of the one that goes.
    StepOf(Key),
}

impl std::fmt::Display for Successor {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Chart(stored) => write!(f, "HelmChart `{}`", Key::of(&stored.chart.metadata)),
            Self::StepOf(pipeline) => write!(f, "HelmPipeline `{pipeline}`"),
        }
    }
}

/// A quick test, for choosing what to give to [`successors`].
pub fn may_have_release(pipeline: &HelmPipeline, owner: &HelmChart) -> bool {
    pipeline.spec.pipeline.iter().any(|step| step.spec.release.name.as_deref() == Some(owner.release_name()))
}

/// Those of these that declare the owner's release. What is on its way out declares nothing.
pub fn successors(
    owner: &HelmChart,
    charts: Vec<Arc<Stored>>,
    pipelines: &[Arc<StoredPipeline>],
    settings: &Settings,
) -> Vec<Successor> {
    let declares = |other: &HelmChart| declares(other, owner, settings.trusts(other.own_namespace()));
    let staying =
        || pipelines.iter().map(|it| &it.pipeline).filter(|it| it.metadata.deletion_timestamp.is_none());
    let has_uid = |pipeline: &HelmPipeline, uid: &String| pipeline.metadata.uid.as_ref() == Some(uid);
    let stays = |other: &HelmChart| {
        let is_still_a_step = |uid| staying().any(|it| has_uid(it, uid) && it.has_step(other.name()));
        other.metadata.deletion_timestamp.is_none()
            && names::pipeline_of(&other.metadata).is_none_or(|pipeline| is_still_a_step(&pipeline.uid))
    };
    let is_other = |other: &HelmChart| Key::of(&other.metadata) != Key::of(&owner.metadata);
    let charts =
        charts.into_iter().filter(|it| is_other(&it.chart) && declares(&it.chart) && stays(&it.chart));
    let has_step =
        |pipeline: &&HelmPipeline| pipeline.steps().iter().flatten().any(|step| declares(&step.chart));
    let of_pipelines =
        staying().filter(has_step).map(|pipeline| Successor::StepOf(Key::of(&pipeline.metadata)));
    charts.map(Successor::Chart).chain(of_pipelines).collect()
}

/// Whether the release is known to be someone else's.
pub fn is_anothers(observed: &Observed) -> bool {
    let (chart, status) = (&observed.stored.chart, observed.status);
    match &observed.facts.records {
        Some(records) => {
            release_record::newest(records).is_some_and(|newest| newest.owner.is_some())
                && !release_record::belong_to(records, chart)
        }
        None => {
            chart.predecessors().next().is_none()
                && status.last_run.as_ref().is_some_and(|run| run.ended_with(Reason::OwnedByOther))
                && status.chart.is_none()
        }
    }
}

/// A run that may adopt, or its plan, needs no second one. Any other was refused, or has not seen the release as it is.
fn needs_another_run(successor: &HelmChart) -> bool {
    let Some(status) = &successor.status else { return false };
    let is_applying =
        status.active_run().is_some_and(|run| run.action == Action::Apply) || status.plan.is_some();
    let is_requested = force_token(successor).is_some_and(|token| token != status.force_token);
    !(is_requested || successor.spec.adopt && is_applying)
}

/// For each HelmChart that is to be told that the release is its own now, the patch of its annotations.
pub fn notices(observed: &Observed) -> Vec<(Arc<Stored>, Value)> {
    let chart = &observed.stored.chart;
    let identity = owner_identity(chart);
    let notice = |successor: &Successor| {
        let Successor::Chart(stored) = successor else { return None };
        let mut all: BTreeSet<_> = stored.chart.predecessors().collect();
        all.insert(&identity).then_some(())?;
        all.extend(chart.predecessors());
        let mut annotations = json!({PREDECESSORS_ANNOTATION: Vec::from_iter(all).join(",")});
        if needs_another_run(&stored.chart) {
            annotations[FORCE_ANNOTATION] = format!("{UNFORCED_PREFIX}{}", observed.facts.now).into();
        }
        Some((stored.clone(), annotations))
    };
    observed.facts.successors.iter().filter(|_| !is_anothers(observed)).filter_map(notice).collect()
}

/// Whether a HelmChart that was handed a release has taken it over.
pub fn is_complete(observed: &Observed) -> bool {
    let chart = &observed.stored.chart;
    chart.annotations().contains_key(PREDECESSORS_ANNOTATION)
        && chart.metadata.deletion_timestamp.is_none()
        && !has_new_force_token(observed)
        && observed.status.last_run.as_ref().is_some_and(|run| run.action == Action::Apply && run.succeeded())
}
