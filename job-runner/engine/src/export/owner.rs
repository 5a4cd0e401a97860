//! Whose export a Secret is.
//!
//! Its label names the release. Several clusters may each have a release of that name, so for another cluster the
//! label names the HelmChart. That can be renamed, so an annotation repeats the label and adds the release.

use helm_job_api::names::{EXPORT_LABEL, EXPORTED_RELEASE_ANNOTATION, label_value};
use kube::core::ObjectMeta;

use crate::run::ReleaseRun;

/// No release's name has an underscore.
fn remote_label(helm_chart: &str) -> String {
    label_value(&format!("remote_{helm_chart}"))
}

pub fn label(run: &ReleaseRun<'_>) -> String {
    if run.chart().is_remote() { remote_label(run.chart().name()) } else { run.name().into() }
}

pub fn annotation(run: &ReleaseRun<'_>) -> Option<String> {
    run.chart().is_remote().then(|| format!("{} {}", label(run), run.declared.full_release()))
}

/// The labels that a release in another cluster has or had, as far as the run is told.
fn known_labels(run: &ReleaseRun<'_>) -> Vec<String> {
    let predecessors = run.request().into_iter().flat_map(|request| &request.predecessors);
    let names =
        predecessors.filter_map(|other| other.strip_prefix(run.chart().own_namespace())?.strip_prefix('/'));
    names.map(remote_label).chain([label(run)]).collect()
}

/// Selects at least the release's exports. A namespace may have one for each of very many clusters, so all are listed
/// only where the release may have had a HelmChart of an unknown name.
pub fn selector(run: &ReleaseRun<'_>) -> String {
    let is_name_known = run.request().is_some() && !run.spec().adopt || run.declared.membership.is_some();
    match run.chart().is_remote() {
        true if is_name_known => format!("{EXPORT_LABEL} in ({})", known_labels(run).join(",")),
        true => EXPORT_LABEL.into(),
        false => format!("{EXPORT_LABEL}={}", label(run)),
    }
}

/// An annotation is void once someone has handed the Secret over by changing its label.
fn annotated_release<'a>(secret: &'a ObjectMeta, label: &str) -> Option<&'a str> {
    secret.annotations.as_ref()?.get(EXPORTED_RELEASE_ANNOTATION)?.strip_prefix(label)?.strip_prefix(' ')
}

pub fn is_own(run: &ReleaseRun<'_>, secret: &ObjectMeta) -> bool {
    let Some(found) = secret.labels.as_ref().and_then(|all| all.get(EXPORT_LABEL)) else { return false };
    if !run.chart().is_remote() {
        return *found == label(run);
    }
    match annotated_release(secret, found) {
        Some(release) if release == run.declared.full_release() => return true,
        // It is that of the release which has replaced this one under the same HelmChart.
        Some(_) if run.declared.removed_from.is_some() => return false,
        _ => {}
    }
    known_labels(run).contains(found)
}
