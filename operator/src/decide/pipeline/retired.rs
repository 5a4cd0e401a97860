//! What is written to a HelmChart that its pipeline no longer declares.

use helm_job_api::{
    HelmChart,
    chart::DeletionPolicy,
    names::{LAST_APPLIED_ANNOTATION, REMOVED_ANNOTATION},
};
use kube::ResourceExt;

use super::{Observed, left};
use crate::model::{
    names::{self, Key, PIPELINE_LABEL},
    stored::Stored,
};

/// Has a removed step also depend on what those need that leave without an uninstall, so that the order outlasts them.
fn bridge_gaps(observed: &Observed, chart: &mut HelmChart) {
    let leaves_at_once = |other: &&HelmChart| {
        other.spec.deletion_policy == Some(DeletionPolicy::Orphan)
            || observed.handed_over.contains(other.name())
    };
    if leaves_at_once(&&*chart) {
        return;
    }
    let (home, needs) = (chart.own_namespace().to_owned(), &mut chart.spec.depends_on);
    for index in 0.. {
        let Some(need) = needs.get(index) else { break };
        let key = Key::new(need.namespace.as_deref().unwrap_or(&home), &need.name);
        let between = observed.peers.charts.get(&key).map(|stored| &stored.chart).filter(leaves_at_once);
        let further =
            between.iter().flat_map(|other| &other.spec.depends_on).filter(|it| !needs.contains(it));
        let further: Vec<_> = further.cloned().collect();
        needs.extend(further);
    }
}

/// A removed step starts nothing until it is deleted, and the pipeline can still suspend or orphan it. Its note of
/// removal has the uninstall planned first under `approval: Manual`, which the pipeline's own deletion does not.
/// A member that `is_left` has no such note, as it is not to go.
pub(super) fn retired(observed: &Observed, found: &HelmChart, is_left: bool) -> HelmChart {
    let defaults = &observed.pipeline.spec;
    let mut chart = found.clone();
    chart.spec.suspend =
        if found.metadata.deletion_timestamp.is_some() { defaults.default_suspend() } else { Some(true) };
    if defaults.default_deletion_policy() == Some(DeletionPolicy::Orphan) {
        chart.spec.deletion_policy = Some(DeletionPolicy::Orphan);
    }
    bridge_gaps(observed, &mut chart);
    if observed.is_deleting() || is_left {
        chart.annotations_mut().remove(REMOVED_ANNOTATION);
    } else {
        chart.annotations_mut().entry(REMOVED_ANNOTATION.into()).or_insert_with(|| observed.now.to_string());
    }
    left::note(&mut chart, found, is_left);
    chart
}

/// A step as a HelmChart of its own, with the spec that was applied over it, as far as that is known.
pub(super) fn disowned(observed: &Observed, found: &HelmChart) -> HelmChart {
    let mut chart = found.clone();
    let pipeline = names::pipeline_of(&found.metadata);
    chart.owner_references_mut().retain(|owner| Some(owner) != pipeline);
    chart.labels_mut().remove(PIPELINE_LABEL);
    let is_left = found.noted_membership().is_some_and(|it| it.left);
    if chart.annotations_mut().remove(REMOVED_ANNOTATION).is_some() || is_left {
        chart.spec.suspend = None;
    }
    chart.set_membership(None);
    let applied =
        found.annotations().get(LAST_APPLIED_ANNOTATION).and_then(|text| serde_json::from_str(text).ok());
    match applied {
        Some(Stored { chart: applied, unreadable: None, .. }) => {
            chart.export = applied.export;
            chart.spec = applied.spec;
            // These cannot be changed.
            chart.spec.release.name.clone_from(&found.spec.release.name);
            chart.spec.release.namespace.clone_from(&found.spec.release.namespace);
            chart.spec.kube_config = chart.spec.kube_config.take().or(found.spec.kube_config.clone());
        }
        // Server-side apply would leave what the step needed in place.
        _ => chart.spec.depends_on.retain(|need| observed.owned().all(|step| step.name() != need.name)),
    }
    chart
}
