//! Names, labels and owner references of what the operator makes. Clusters store these, so none may change.

use std::collections::BTreeMap;

pub use helm_job_api::names::{CONTAINER, PIPELINE_LABEL, SHARED_JOB_PREFIX};
use helm_job_api::{
    HelmChart,
    names::{API_VERSION, HELMCHART_LABEL, hash, is_dns_subdomain, label_value, shorten},
    status::Run,
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::core::ObjectMeta;

pub const OPERATOR: &str = "helm-job-operator";
pub const FINALIZER: &str = "plugin-helm-chart.kloudlite.github.com/finalizer";
/// On everything made for a HelmChart: its UID. On a shared Job and its account: the Job's name. An object without it
/// is never used or deleted.
pub const UID_LABEL: &str = "plugin-helm-chart.kloudlite.github.com/helmchart-uid";
/// On rights that last for one run: its [`run`] name.
pub const GRANT_LABEL: &str = "plugin-helm-chart.kloudlite.github.com/granted-to";
/// On everything made for a HelmChart: its `namespace/name`, which a label may be too short for.
pub const HELMCHART_ANNOTATION: &str = "plugin-helm-chart.kloudlite.github.com/made-for";
/// On a shared Job: the input of the run that it was made for.
pub const FIRST_INPUT_ANNOTATION: &str = "plugin-helm-chart.kloudlite.github.com/first-input";

/// On a Job and its pod: the version of the request that it is given.
pub const REQUEST_VERSION_ANNOTATION: &str = "plugin-helm-chart.kloudlite.github.com/request-version";
/// On an input: the public key of the operator that made it.
pub const SIGNER_ANNOTATION: &str = "plugin-helm-chart.kloudlite.github.com/signer";

/// Something to reconcile.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Item {
    Chart(Key),
    Pipeline(Key),
    SharedJob(Key),
}

/// Identifies a namespaced object of a known kind.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub fn of(metadata: &ObjectMeta) -> Self {
        Self::new(
            metadata.namespace.as_deref().unwrap_or_default(),
            metadata.name.as_deref().unwrap_or_default(),
        )
    }

    /// Whether it can go into a request's path. An annotation, which anyone may write, can hold anything.
    pub fn is_legal(&self) -> bool {
        is_dns_subdomain(&self.namespace) && is_dns_subdomain(&self.name)
    }

    /// The HelmChart that an object was made for.
    pub fn of_owner(metadata: &ObjectMeta) -> Option<Self> {
        let (namespace, name) = metadata.annotations.as_ref()?.get(HELMCHART_ANNOTATION)?.split_once('/')?;
        Some(Self::new(namespace, name))
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

pub fn has_finalizer(metadata: &ObjectMeta, name: &str) -> bool {
    metadata.finalizers.iter().flatten().any(|finalizer| finalizer == name)
}

/// The HelmPipeline that a HelmChart is a step of.
pub fn pipeline_of(metadata: &ObjectMeta) -> Option<&OwnerReference> {
    let mut owners = metadata.owner_references.iter().flatten();
    owners.find(|owner| {
        owner.kind == "HelmPipeline" && owner.api_version == API_VERSION && is_dns_subdomain(&owner.name)
    })
}

pub fn uid(chart: &HelmChart) -> &str {
    chart.metadata.uid.as_deref().unwrap_or_default()
}

/// What the names of a HelmChart's Jobs and pods start with. It leaves room for any run number.
pub fn job_prefix(chart: &HelmChart) -> String {
    format!("{}-{}-", shorten(&chart.name().replace('.', "-"), 40), hash(uid(chart), 10))
}

/// Names a run's input Secret, its grants and, if it has one of its own, its Job.
pub fn run(chart: &HelmChart, number: u32) -> String {
    format!("{}{number}", job_prefix(chart))
}

/// The ControllerRevision that shows whether the HelmChart was deleted with `--cascade=orphan`.
pub fn orphan_marker(chart: &HelmChart) -> String {
    format!("{}marker", job_prefix(chart))
}

/// The Secret that tells a run of a newer edit.
pub fn supersede_signal(chart: &HelmChart, of: &Run) -> String {
    format!("{}-superseded", run(chart, of.number))
}

/// The Secret that tells a run that a referenced object was written.
pub fn reread_signal(chart: &HelmChart, of: &Run) -> String {
    format!("{}-reread", run(chart, of.number))
}

/// The number in a [`run`] name.
pub fn run_number(name: &str) -> Option<u32> {
    name.rsplit('-').next()?.parse().ok()
}

/// The Job that a run is given to.
pub fn job(chart: &HelmChart, of: &Run) -> String {
    of.shared.as_ref().map_or_else(|| run(chart, of.number), |shared| shared.job_name.clone())
}

/// Also of its account and binding. The time tells apart the Jobs of a run that was moved.
pub fn new_shared_job(chart: &HelmChart, number: u32, now: Timestamp) -> String {
    format!("{SHARED_JOB_PREFIX}{}", hash(&format!("{} {now}", run(chart, number)), 10))
}

/// The shared Job that an object belongs to.
pub fn shared_job_of(metadata: &ObjectMeta) -> Option<Key> {
    let (object, job) = (Key::of(metadata), metadata.labels.as_ref()?.get(UID_LABEL)?);
    (job.starts_with(SHARED_JOB_PREFIX) && object.name.starts_with(job))
        .then(|| Key::new(&object.namespace, job))
}

/// The [`UID_LABEL`] of a run's Job and pod.
pub fn job_owner<'a>(chart: &'a HelmChart, of: &'a Run) -> &'a str {
    of.shared.as_ref().map_or(uid(chart), |shared| &shared.job_name)
}

/// The ServiceAccount that the operator makes, and its RoleBinding.
pub fn account(chart: &HelmChart) -> String {
    format!("{}runner", job_prefix(chart))
}

/// The same for the Job that a run is given to.
pub fn account_of(chart: &HelmChart, of: &Run) -> String {
    of.shared.as_ref().map_or_else(|| account(chart), |shared| shared.job_name.clone())
}

/// The [`UID_LABEL`], or nothing.
pub fn owner(metadata: &ObjectMeta) -> &str {
    metadata.labels.as_ref().and_then(|labels| labels.get(UID_LABEL)).map_or("", String::as_str)
}

fn labels(chart: &HelmChart) -> BTreeMap<String, String> {
    BTreeMap::from([
        ("app.kubernetes.io/managed-by".into(), OPERATOR.to_owned()),
        (HELMCHART_LABEL.into(), label_value(chart.name())),
        (UID_LABEL.into(), uid(chart).to_owned()),
    ])
}

/// Metadata of an object made for a HelmChart. In the HelmChart's namespace it is collected with it.
pub fn metadata(chart: &HelmChart, namespace: Option<&str>, name: &str) -> ObjectMeta {
    // Blocking, so that when foreground deletion is over, the collector has finished with them all.
    let owner = OwnerReference {
        api_version: API_VERSION.into(),
        kind: "HelmChart".into(),
        name: chart.name().into(),
        uid: uid(chart).into(),
        controller: Some(true),
        block_owner_deletion: Some(true),
    };
    ObjectMeta {
        name: Some(name.into()),
        namespace: namespace.map(Into::into),
        labels: Some(labels(chart)),
        annotations: Some([(HELMCHART_ANNOTATION.into(), Key::of(&chart.metadata).to_string())].into()),
        owner_references: (namespace == Some(chart.own_namespace())).then(|| vec![owner]),
        ..ObjectMeta::default()
    }
}

/// Metadata of a shared Job, its account or its binding. They outlast the HelmChart of the first run, so have no owner.
pub fn shared_metadata(first: &HelmChart, job: &str) -> ObjectMeta {
    let mut labels = labels(first);
    labels.insert(UID_LABEL.into(), job.into());
    ObjectMeta {
        name: Some(job.into()),
        namespace: Some(first.own_namespace().into()),
        labels: Some(labels),
        ..ObjectMeta::default()
    }
}

#[cfg(test)]
mod tests {
    use helm_job_api::names::is_dns_label;

    use serde_json::json;

    use super::*;
    use crate::fixtures::chart;

    #[test]
    fn any_legal_name_gives_legal_job_and_account_names() {
        for name in ["a".to_owned(), "a.b".into(), "a".repeat(40), format!("{}b", "a.".repeat(126))] {
            let mut chart = chart(json!({}));
            chart.metadata.name = Some(name);
            for made in [run(&chart, u32::MAX), account(&chart)] {
                assert!(is_dns_label(&made), "{made}");
            }
        }
    }

    #[test]
    fn the_name_of_a_job_never_changes() {
        assert_eq!(run(&chart(json!({})), 7), "web-aa730ebf24-7");
    }
}
