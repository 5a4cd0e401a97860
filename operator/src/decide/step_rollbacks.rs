//! A pipeline notes which of its steps are rolled back, so that the rollback holds when it makes their HelmCharts again.

use std::collections::{BTreeMap, BTreeSet};

use helm_job_api::{
    HelmChart, HelmPipeline,
    names::{RESUMED, ROLLBACK_ANNOTATION, STEP_ROLLBACKS_ANNOTATION},
};
use kube::ResourceExt;
use serde_json::Value;

/// By the name of the step's HelmChart.
type Rollbacks<'a> = BTreeMap<&'a str, &'a str>;

fn noted(pipeline: &HelmPipeline) -> Rollbacks<'_> {
    let pairs =
        pipeline.annotations().get(STEP_ROLLBACKS_ANNOTATION).into_iter().flat_map(|all| all.split(','));
    pairs.filter_map(|pair| pair.split_once('=')).collect()
}

/// The annotation's new value, if it is to change.
fn change(pipeline: &HelmPipeline, all: Rollbacks) -> Option<Value> {
    let pairs = Vec::from_iter(all.iter().map(|(step, revision)| format!("{step}={revision}")));
    (all != noted(pipeline)).then(|| (!pairs.is_empty()).then(|| pairs.join(",")).into())
}

/// Anyone may have written the annotation, and any text holds.
fn standing(chart: &HelmChart) -> Option<&str> {
    let revision = chart.rolled_back_to().filter(|revision| *revision != RESUMED)?;
    Some(if revision.parse::<u32>().is_ok() { revision } else { "unknown" })
}

/// Follows the steps that have a HelmChart among `owned`, and keeps what is noted of the others.
pub fn update<'a>(
    pipeline: &'a HelmPipeline,
    declared: impl Iterator<Item = &'a HelmChart>,
    owned: impl Iterator<Item = &'a HelmChart>,
) -> Option<Value> {
    let declared: BTreeSet<_> = declared.map(HelmChart::name).collect();
    let mut all = noted(pipeline);
    all.retain(|step, _| declared.contains(step));
    for chart in owned.filter(|chart| declared.contains(chart.name())) {
        all.remove(chart.name());
        all.extend(standing(chart).map(|revision| (chart.name(), revision)));
    }
    change(pipeline, all)
}

/// For a pipeline whose step takes over the release of `owner`.
pub fn passed_on(pipeline: &HelmPipeline, step: &str, owner: &HelmChart) -> Option<Value> {
    let mut all = noted(pipeline);
    all.insert(step, standing(owner)?);
    change(pipeline, all)
}

/// For a HelmChart that is about to be created.
pub fn inherit(pipeline: &HelmPipeline, step: &mut HelmChart) {
    if let Some(revision) = noted(pipeline).get(step.name()) {
        step.annotations_mut().insert(ROLLBACK_ANNOTATION.into(), (*revision).into());
    }
}
