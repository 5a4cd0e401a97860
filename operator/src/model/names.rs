//! Names, labels and owner references of what the operator makes. Clusters store these, so none may change.

use std::collections::BTreeMap;

use helm_job_api::{
    HelmChart,
    names::{API_VERSION, HELMCHART_LABEL, hash, is_dns_subdomain, label_value, shorten},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::core::ObjectMeta;

pub const OPERATOR: &str = "helm-job-operator";
/// The runner's container in a Job's pod.
pub const CONTAINER: &str = "runner";
pub const FINALIZER: &str = "plugin-helm-chart.kloudlite.github.com/finalizer";
/// On everything made for a HelmChart: its UID. An object without it is never used or deleted.
pub const UID_LABEL: &str = "plugin-helm-chart.kloudlite.github.com/helmchart-uid";
/// On rights that last for one run: its Job's name.
pub const GRANT_LABEL: &str = "plugin-helm-chart.kloudlite.github.com/granted-to";
/// On everything made for a HelmChart: its `namespace/name`, which a label may be too short for.
pub const HELMCHART_ANNOTATION: &str = "plugin-helm-chart.kloudlite.github.com/made-for";
/// On the HelmChart of a step: its HelmPipeline's name.
pub const PIPELINE_LABEL: &str = "plugin-helm-chart.kloudlite.github.com/helmpipeline";

/// Something to reconcile.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Item {
    Chart(Key),
    Pipeline(Key),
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

/// Also the name of the run's input Secret.
pub fn job(chart: &HelmChart, number: u32) -> String {
    format!("{}{number}", job_prefix(chart))
}

/// The ServiceAccount that the operator makes, and its RoleBinding.
pub fn account(chart: &HelmChart) -> String {
    format!("{}runner", job_prefix(chart))
}

pub fn is_made_for(chart: &HelmChart, metadata: &ObjectMeta) -> bool {
    metadata.labels.as_ref().and_then(|labels| labels.get(UID_LABEL)).is_some_and(|label| label == uid(chart))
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
            for made in [job(&chart, u32::MAX), account(&chart)] {
                assert!(is_dns_label(&made), "{made}");
            }
        }
    }

    #[test]
    fn the_name_of_a_job_never_changes() {
        assert_eq!(job(&chart(json!({})), 7), "web-aa730ebf24-7");
    }
}
