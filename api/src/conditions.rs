//! Reading the conditions of a status.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use crate::HelmChart;

pub const DRIFTED: &str = "Drifted";
/// A reason of [`DRIFTED`]: the newest revision is not the one that status names.
pub const RELEASE_CHANGED: &str = "ReleaseChanged";
/// A reason of `Drifted`: the last check put objects back.
pub const CORRECTED: &str = "Corrected";
pub const HEALTHY: &str = "Healthy";

pub fn find<'a>(conditions: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == kind)
}

/// A HelmChart's condition, unless it is about an earlier generation.
pub fn current<'a>(chart: &'a HelmChart, kind: &str) -> Option<&'a Condition> {
    find(&chart.status.as_ref()?.conditions, kind)
        .filter(|found| found.observed_generation == chart.metadata.generation)
}

/// Whether a condition is True for the HelmChart's current generation.
pub fn holds(chart: &HelmChart, kind: &str) -> bool {
    current(chart, kind).is_some_and(|found| found.status == "True")
}

/// Why a HelmChart's release is not what its last run left, whatever `Ready` says. It follows "which".
pub fn replacement(chart: &HelmChart) -> Option<&'static str> {
    if chart.rolled_back_to().is_some() {
        return Some("was rolled back");
    }
    let status = chart.status.as_ref()?;
    let left = status.release.as_ref().map_or(0, |release| release.revision);
    let is_changed = find(&status.conditions, DRIFTED).is_some_and(|it| it.reason == RELEASE_CHANGED)
        || status
            .chart
            .as_ref()
            .is_some_and(|deployed| deployed.revision > left || deployed.version.is_empty());
    (is_changed && holds(chart, "Ready")).then_some("has had its release changed by someone else")
}
