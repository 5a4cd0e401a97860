//! Which release is meant.

use crate::HelmChart;

/// Clusters store its text: `namespace/name`, and for a release in another cluster `@` and that cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ReleaseId {
    pub namespace: String,
    pub name: String,
    pub cluster: Option<ClusterId>,
}

/// Another cluster, by the kubeconfig that leads there.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ClusterId {
    /// Of the kubeconfig's Secret.
    pub namespace: String,
    /// As [`crate::chart::KubeConfig::cluster_name`] gives it.
    pub name: String,
}

impl ReleaseId {
    pub fn of(chart: &HelmChart) -> Self {
        let config = chart.spec.kube_config.as_ref();
        Self {
            namespace: chart.release_namespace().into(),
            name: chart.release_name().into(),
            cluster: config.map(|config| ClusterId {
                namespace: chart.own_namespace().into(),
                name: config.cluster_name(),
            }),
        }
    }

    /// A part that the text lacks is empty.
    pub fn parse(text: &str) -> Self {
        let split = |text: &str| {
            let (namespace, name) = text.split_once('/').unwrap_or_default();
            (namespace.to_owned(), name.to_owned())
        };
        let (release, cluster) = match text.split_once('@') {
            Some((release, cluster)) => (release, Some(split(cluster))),
            None => (text, None),
        };
        let (namespace, name) = split(release);
        Self { namespace, name, cluster: cluster.map(|(namespace, name)| ClusterId { namespace, name }) }
    }

    /// The release as its own cluster knows it.
    pub fn within_cluster(self) -> Self {
        Self { cluster: None, ..self }
    }
}

impl std::fmt::Display for ClusterId {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl std::fmt::Display for ReleaseId {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)?;
        self.cluster.iter().try_for_each(|cluster| write!(f, "@{cluster}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_texts_are_read_and_written_unchanged() {
        for (text, cluster) in [
            ("shop/web", None),
            ("shop/web@ops/edge", Some("edge")),
            ("shop/web@ops/edge/key", Some("edge/key")),
        ] {
            let id = ReleaseId::parse(text);
            assert_eq!((&*id.namespace, &*id.name), ("shop", "web"));
            assert_eq!(id.cluster.as_ref().map(|it| &*it.name), cluster);
            assert_eq!(id.to_string(), text);
        }
    }
}
