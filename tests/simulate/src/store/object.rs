//! One version of one stored object.

use std::{fmt, sync::OnceLock};

use base64::prelude::*;
use serde_json::{Value, json};

/// The name of each in lower case, with an `s`, is its plural.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumString, strum::Display)]
#[strum(ascii_case_insensitive)]
pub enum Kind {
    HelmChart,
    HelmPipeline,
    Job,
    Pod,
    Secret,
    ConfigMap,
    ServiceAccount,
    Role,
    RoleBinding,
    ClusterRoleBinding,
    ControllerRevision,
    DaemonSet,
    Deployment,
    ReplicaSet,
    StatefulSet,
    ResourceQuota,
    EndpointSlice,
    Namespace,
    CustomResourceDefinition,
    /// A release record in a cluster that `kubeConfig` leads to. Its namespace is `CLUSTER.NAMESPACE`.
    RemoteRecord,
    Event,
}

impl Kind {
    pub fn is_custom(self) -> bool {
        matches!(self, Self::HelmChart | Self::HelmPipeline)
    }

    pub fn has_status_subresource(self) -> bool {
        self.is_custom() || matches!(self, Self::Job | Self::Pod)
    }

    pub fn key(self, namespace: &str, name: &str) -> Key {
        Key { kind: self, namespace: namespace.into(), name: name.into() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub kind: Kind,
    /// Empty for a kind that has none.
    pub namespace: String,
    pub name: String,
}

impl fmt::Display for Key {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(out, "{} {}", self.kind, self.name),
            namespace => write!(out, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

#[derive(Debug)]
pub struct Object {
    pub key: Key,
    pub uid: String,
    pub version: u64,
    pub is_deleting: bool,
    pub json: Value,
    whole: OnceLock<String>,
    partial: OnceLock<String>,
    steps: OnceLock<Vec<Value>>,
}

/// A string, or the empty one.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The items of a list, or none.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A count, or 0.
pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

impl Object {
    pub(super) fn new(key: Key, version: u64, mut json: Value) -> Self {
        json["metadata"]["resourceVersion"] = version.to_string().into();
        Self {
            key,
            uid: text(&json["metadata"]["uid"]).into(),
            version,
            is_deleting: !json["metadata"]["deletionTimestamp"].is_null(),
            json,
            whole: OnceLock::new(),
            partial: OnceLock::new(),
            steps: OnceLock::new(),
        }
    }

    /// As it is sent: whole, or as a PartialObjectMetadata.
    pub fn encoded(&self, only_metadata: bool) -> &str {
        if !only_metadata {
            return self.whole.get_or_init(|| encode(&self.json));
        }
        self.partial.get_or_init(|| {
            let metadata = encode(&self.json["metadata"]);
            format!(
                r#"{{"apiVersion":"meta.k8s.io/v1","kind":"PartialObjectMetadata","metadata":{metadata}}}"#
            )
        })
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.json["metadata"]["labels"][key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.json["metadata"]["annotations"][key].as_str()
    }

    pub fn generation(&self) -> u64 {
        number(&self.json["metadata"]["generation"])
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        items(&self.json["metadata"]["finalizers"]).iter().any(|finalizer| finalizer == name)
    }

    pub fn owners(&self) -> &[Value] {
        items(&self.json["metadata"]["ownerReferences"])
    }

    pub fn is_owned_by(&self, owner: &Object) -> bool {
        self.owners().iter().any(|reference| reference["uid"] == *owner.uid)
    }

    /// Of a Secret. Empty if the key is absent.
    pub fn data(&self, key: &str) -> Vec<u8> {
        BASE64_STANDARD.decode(text(&self.json["data"][key])).unwrap_or_default()
    }

    pub fn spec(&self) -> &Value {
        &self.json["spec"]
    }

    /// The steps of a pipeline, each over `spec.defaults`.
    pub fn steps(&self) -> &[Value] {
        let over_defaults = |step: &Value| {
            let mut whole = self.spec()["defaults"].clone();
            let unused = match &step["forEach"] {
                Value::Null => json!({}),
                it if it["namespaces"].is_null() => json!({"kubeConfig": null}),
                _ => json!({"kubeConfig": null, "release": {"namespace": null}}),
            };
            [&unused, step].into_iter().for_each(|patch| json_patch::merge(&mut whole, patch));
            whole
        };
        self.steps.get_or_init(|| items(&self.spec()["pipeline"]).iter().map(over_defaults).collect())
    }

    pub fn status(&self) -> &Value {
        &self.json["status"]
    }
}

/// Several times as quick as `to_string`, which goes through a formatter.
fn encode(value: &Value) -> String {
    serde_json::to_string(value).expect("a value is JSON")
}
