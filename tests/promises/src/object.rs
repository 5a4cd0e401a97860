//! Reading Kubernetes objects.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{INSTANCE_LABEL, Release};

pub const PRODUCT: &str = "plugin-helm-chart.kloudlite.github.com";
const CLUSTER_SCOPED: [&str; 4] =
    ["namespace", "customresourcedefinition", "clusterrole", "clusterrolebinding"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key {
    /// In lower case.
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(kind: &str, namespace: &str, name: &str) -> Self {
        let kind = kind.to_lowercase();
        let namespace = if CLUSTER_SCOPED.contains(&kind.as_str()) { "" } else { namespace };
        Self { kind, namespace: namespace.into(), name: name.into() }
    }

    /// `resource` is a plural, such as `pods`.
    pub fn of_resource(resource: &str, namespace: &str, name: &str) -> Self {
        Self::new(resource.strip_suffix('s').unwrap_or(resource), namespace, name)
    }

    pub fn of_manifest(object: &Value, release: &Release) -> Self {
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(&release.namespace);
        Self::new(object.text("/kind"), namespace, object.name())
    }

    /// Whether no upgrade or uninstall deletes it unasked.
    pub fn outlasts_its_release(&self) -> bool {
        ["persistentvolumeclaim", "namespace", "customresourcedefinition"].contains(&self.kind.as_str())
    }

    pub fn is(&self, kind: &str) -> bool {
        self.kind == kind
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}/{}", self.kind, self.name)
    }
}

pub trait Object {
    /// Empty if there is no text at that pointer.
    fn text(&self, pointer: &str) -> &str;
    /// Empty if there is no list at that pointer.
    fn items(&self, pointer: &str) -> &[Value];
    fn name(&self) -> &str;
    /// Its resourceVersion.
    fn version(&self) -> u64;
    fn label(&self, key: &str) -> Option<&str>;
    fn annotation(&self, key: &str) -> Option<&str>;
    fn is_terminating(&self) -> bool;
    fn is_hook(&self) -> bool;
    /// Null if it has none for its current generation.
    fn condition(&self, kind: &str) -> &Value;
    fn holds(&self, condition: &str) -> bool;
    /// The release that helm's annotations name.
    fn owner(&self) -> Option<Release>;
    /// The release that it is an object, a hook or a record of.
    fn release(&self) -> Option<Release>;
    /// Of a HelmChart.
    fn declared_release(&self) -> Release;
    /// What its pipeline has noted on the HelmChart of a wave, or null.
    fn membership(&self) -> Value;
    /// All but its metadata and status.
    fn content(&self) -> Vec<(&String, &Value)>;
}

impl Object for Value {
    fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    fn name(&self) -> &str {
        self["metadata"]["name"].as_str().unwrap_or_default()
    }

    fn version(&self) -> u64 {
        self.text("/metadata/resourceVersion").parse().unwrap_or_default()
    }

    fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    fn is_terminating(&self) -> bool {
        self["metadata"]["deletionTimestamp"].is_string()
    }

    fn is_hook(&self) -> bool {
        self.annotation("helm.sh/hook").is_some()
    }

    fn condition(&self, kind: &str) -> &Value {
        let is_current = |found: &&Value| found["observedGeneration"] == self["metadata"]["generation"];
        let found = self.items("/status/conditions").iter().find(|found| found["type"] == kind);
        found.filter(is_current).unwrap_or(&Value::Null)
    }

    fn holds(&self, condition: &str) -> bool {
        self.condition(condition)["status"] == "True"
    }

    fn owner(&self) -> Option<Release> {
        let namespace = self.annotation("meta.helm.sh/release-namespace")?;
        Some(Release::new(namespace, self.annotation("meta.helm.sh/release-name")?))
    }

    fn release(&self) -> Option<Release> {
        let label = if self.label("owner") == Some("helm") { "name" } else { INSTANCE_LABEL };
        self.owner()
            .or_else(|| Some(Release::new(self["metadata"]["namespace"].as_str()?, self.label(label)?)))
    }

    fn declared_release(&self) -> Release {
        let field = |name| self["spec"]["release"][name].as_str().or(self["metadata"][name].as_str());
        Release::new(field("namespace").unwrap_or_default(), field("name").unwrap_or_default())
    }

    fn membership(&self) -> Value {
        let noted = self.annotation(&format!("{PRODUCT}/membership"));
        noted.and_then(|noted| serde_json::from_str(noted).ok()).unwrap_or_default()
    }

    fn content(&self) -> Vec<(&String, &Value)> {
        let fields = self.as_object().into_iter().flatten();
        fields
            .filter(|(key, _)| !["metadata", "status", "kind", "apiVersion"].contains(&key.as_str()))
            .collect()
    }
}
