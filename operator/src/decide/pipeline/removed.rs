//! The steps that a pipeline no longer has: gathering the facts for [`helm_job_api::set`], and acting on its fates.

use std::time::Duration;

use helm_job_api::{
    HelmChart, Reason,
    chart::DeletionPolicy,
    names::{LAST_APPLIED_ANNOTATION, REMOVED_ANNOTATION},
    pipeline::{RemovedStep, Step},
    set::{self, Declared, Fate, Origin, Progress, Removed, Standing},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use super::Observed;
use crate::{
    decide::{conditions, dependencies, progress::elapsed},
    model::{
        names::{self, Key, PIPELINE_LABEL},
        stored::Stored,
    },
};

/// `kubectl apply` writes objects one by one, so a step's new home may be about to appear.
const GRACE: Duration = Duration::from_secs(3);

fn key(chart: &HelmChart) -> String {
    Key::of(&chart.metadata).to_string()
}

fn needs(observed: &Observed, chart: &HelmChart) -> Vec<String> {
    dependencies::direct(chart, observed.settings).iter().map(Key::to_string).collect()
}

/// One that waits for a person or for another HelmChart has not begun, and so holds up no unrelated step.
fn is_being_uninstalled(chart: &HelmChart) -> bool {
    let reason = conditions::current(chart, "Ready").and_then(|ready| ready.reason.parse().ok());
    chart.metadata.deletion_timestamp.is_some()
        && !matches!(reason, Some(Reason::AwaitingApproval | Reason::DependencyNotReady))
}

fn as_removed(observed: &Observed, chart: &HelmChart) -> Removed {
    let is_orphaned = chart.spec.deletion_policy == Some(DeletionPolicy::Orphan);
    let standing = match observed.pipeline.spec.removed_step() {
        _ if observed.handed_over.iter().any(|name| name == chart.name()) => Standing::NotOurs,
        RemovedStep::Wait => Standing::Suspended,
        RemovedStep::Orphan => Standing::Orphaned,
        RemovedStep::Uninstall if is_orphaned => Standing::Orphaned,
        RemovedStep::Uninstall if is_being_uninstalled(chart) => Standing::Leaving,
        RemovedStep::Uninstall => Standing::Removable,
    };
    // A step needs the one before it by default, so an orphan would otherwise keep that for good.
    let needs = if is_orphaned { Vec::new() } else { needs(observed, chart) };
    Removed { key: key(chart), needs, origin: Origin::default(), standing }
}

/// In the order in which they go. There are none while the spec is invalid.
pub fn fates<'a>(observed: &'a Observed) -> Vec<(&'a HelmChart, Fate)> {
    let mut charts: Vec<_> = observed.removed().filter(|_| observed.steps.is_ok()).collect();
    if charts.is_empty() {
        return Vec::new();
    }
    charts.sort_by_key(|chart| &chart.metadata.creation_timestamp);
    let as_declared = |step: &Step| Declared {
        key: key(&step.chart),
        needs: needs(observed, &step.chart),
        origin: Origin::default(),
        progress: if observed.is_ready(step) { Progress::Applied } else { Progress::Pending },
    };
    let declared: Vec<_> = observed.valid_steps().iter().map(as_declared).collect();
    let removed: Vec<_> = charts.iter().map(|chart| as_removed(observed, chart)).collect();
    set::fates(&declared, &removed).into_iter().map(|(index, fate)| (charts[index], fate)).collect()
}

/// Those that only make way for another owner.
pub fn handed_over<'a>(observed: &'a Observed) -> Vec<&'a HelmChart> {
    let goes =
        |(chart, fate): &(&HelmChart, Fate)| *fate == Fate::Forget && !observed.is_declared_by_user(chart);
    fates(observed).into_iter().filter(goes).map(|(chart, _)| chart).collect()
}

/// The one whose turn it is to be uninstalled or orphaned.
pub fn next<'a>(observed: &'a Observed) -> Option<&'a HelmChart> {
    let is_due = |(chart, fate): &(&HelmChart, Fate)| {
        matches!(fate, Fate::Uninstall | Fate::Orphan) && chart.metadata.deletion_timestamp.is_none()
    };
    let (chart, _) = fates(observed).into_iter().find(is_due)?;
    let since = chart.annotations().get(REMOVED_ANNOTATION)?.parse().map(Time);
    since.ok().is_none_or(|since| elapsed(Some(&since), observed.now) >= GRACE).then_some(chart)
}

/// Has a removed step also depend on what those need that leave without an uninstall, so that the order outlasts them.
fn bridge_gaps(observed: &Observed, chart: &mut HelmChart) {
    let leaves_at_once = |other: &&HelmChart| {
        other.spec.deletion_policy == Some(DeletionPolicy::Orphan)
            || observed.handed_over.iter().any(|name| name == other.name())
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
pub(super) fn retired(observed: &Observed, found: &HelmChart) -> HelmChart {
    let defaults = &observed.pipeline.spec;
    let mut chart = found.clone();
    chart.spec.suspend =
        if found.metadata.deletion_timestamp.is_some() { defaults.suspend } else { Some(true) };
    if defaults.deletion_policy == Some(DeletionPolicy::Orphan) {
        chart.spec.deletion_policy = defaults.deletion_policy;
    }
    bridge_gaps(observed, &mut chart);
    if observed.is_deleting() {
        chart.annotations_mut().remove(REMOVED_ANNOTATION);
    } else {
        chart.annotations_mut().entry(REMOVED_ANNOTATION.into()).or_insert_with(|| observed.now.to_string());
    }
    chart
}

/// A step as a HelmChart of its own, with the spec that was applied over it, as far as that is known.
pub(super) fn disowned(observed: &Observed, found: &HelmChart) -> HelmChart {
    let mut chart = found.clone();
    let pipeline = names::pipeline_of(&found.metadata);
    chart.owner_references_mut().retain(|owner| Some(owner) != pipeline);
    chart.labels_mut().remove(PIPELINE_LABEL);
    if chart.annotations_mut().remove(REMOVED_ANNOTATION).is_some() {
        chart.spec.suspend = None;
    }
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
