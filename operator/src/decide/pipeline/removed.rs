//! The steps that a pipeline no longer has: gathering the facts for [`helm_job_api::set`], and acting on its fates.

use std::time::Duration;

use helm_job_api::{
    HelmChart, Reason,
    chart::DeletionPolicy,
    names::REMOVED_ANNOTATION,
    pipeline::{RemovedStep, Step},
    set::{self, Declared, Fate, Origin, Progress, Removed, Standing},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use super::{Observed, left, waves::Rollout};
use crate::{
    decide::{conditions, dependencies, progress::elapsed},
    model::names::Key,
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
        && !matches!(
            reason,
            Some(Reason::AwaitingApproval | Reason::DependencyNotReady | Reason::OutsideWindow)
        )
}

fn as_removed(observed: &Observed, chart: &HelmChart) -> Removed {
    let is_orphaned = chart.spec.deletion_policy == Some(DeletionPolicy::Orphan);
    let standing = match observed.pipeline.spec.removed_step() {
        _ if observed.handed_over.contains(chart.name()) => Standing::NotOurs,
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
pub fn fates<'a>(observed: &'a Observed, rollout: &Rollout) -> Vec<(&'a HelmChart, Fate)> {
    let left::Undeclared { mut left, removed: mut charts } = left::sort_out(observed);
    charts.extend(left.extract_if(.., |chart| observed.handed_over.contains(chart.name())));
    if charts.is_empty() || observed.steps.is_err() {
        return Vec::new();
    }
    charts.sort_by_key(|chart| &chart.metadata.creation_timestamp);
    let as_declared = |step: &Step| Declared {
        // A step with members has no HelmChart of its own.
        key: if step.for_each.is_some() { format!("step {}", step.name) } else { key(&step.chart) },
        needs: needs(observed, &step.chart),
        origin: Origin::default(),
        progress: if rollout.is_done(observed, step) { Progress::Applied } else { Progress::Pending },
    };
    let as_staying = |chart: &HelmChart| Declared {
        key: key(chart),
        needs: needs(observed, chart),
        origin: Origin::default(),
        progress: Progress::Applied,
    };
    let declared: Vec<_> =
        observed.valid_steps().iter().map(as_declared).chain(left.into_iter().map(as_staying)).collect();
    let removed: Vec<_> = charts.iter().map(|chart| as_removed(observed, chart)).collect();
    set::fates(&declared, &removed).into_iter().map(|(index, fate)| (charts[index], fate)).collect()
}

/// Those that only make way for another owner.
fn handed_over<'a>(observed: &'a Observed, rollout: &Rollout) -> Vec<&'a HelmChart> {
    let goes =
        |(chart, fate): &(&HelmChart, Fate)| *fate == Fate::Forget && !observed.is_declared_by_user(chart);
    fates(observed, rollout).into_iter().filter(goes).map(|(chart, _)| chart).collect()
}

/// The one whose turn it is to be uninstalled or orphaned.
fn next<'a>(observed: &'a Observed, rollout: &Rollout) -> Option<&'a HelmChart> {
    let is_due = |(chart, fate): &(&HelmChart, Fate)| {
        matches!(fate, Fate::Uninstall | Fate::Orphan) && chart.metadata.deletion_timestamp.is_none()
    };
    let (chart, _) = fates(observed, rollout).into_iter().find(is_due)?;
    let since = chart.annotations().get(REMOVED_ANNOTATION)?.parse().map(Time);
    since.ok().is_none_or(|since| elapsed(Some(&since), observed.now) >= GRACE).then_some(chart)
}

/// The HelmCharts to delete, once the writes are done, or else that something refuses them. Two pipelines
/// may each be waiting for the name of the other's step.
pub fn deletions<'a>(observed: &'a Observed, rollout: &Rollout, is_written: bool) -> Vec<&'a HelmChart> {
    let mut doomed = handed_over(observed, rollout);
    match (is_written, observed.is_deleting()) {
        (true, true) => doomed = observed.owned().collect(),
        (true, false) => doomed.extend(next(observed, rollout)),
        (false, _) => {}
    }
    doomed.retain(|chart| chart.metadata.deletion_timestamp.is_none());
    doomed
}
