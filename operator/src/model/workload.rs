//! The little that the operator keeps of a release's workloads: whose each is, and what it lacks.

use helm_job_api::{
    answer, health,
    json::Node,
    names::{RELEASE_NAME_ANNOTATION, RELEASE_NAMESPACE_ANNOTATION, is_dns_label, is_dns_subdomain},
};
use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json, value::RawValue};

use super::{names::Key, slim::resource_in_field};

/// All of a spec that the rules for health read.
const OF_SPEC: [&str; 3] = ["replicas", "paused", "updateStrategy"];

/// Its metadata, and the verdict on it. Reading one never fails.
#[derive(Clone, Debug)]
pub struct Workload<K> {
    object: K,
    shortfall: Option<String>,
}

impl<'de, K: Resource<DynamicType = ()> + Default> Deserialize<'de> for Workload<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        let node = Node::from(&*raw);
        let mut object = K::default();
        *object.meta_mut() = answer::metadata(node);
        let spec = node.get("spec").map(|spec| answer::with_fields(spec, |key| OF_SPEC.contains(&key)));
        let excerpt = json!({
            "apiVersion": K::api_version(&()),
            "kind": K::kind(&()),
            "metadata": {"generation": object.meta().generation, "deletionTimestamp": object.meta().deletion_timestamp},
            "spec": spec.and_then(|text| answer::decode::<Value>(&text)),
            "status": node.get("status").and_then(|status| answer::decode::<Value>(status.as_str())),
        });
        Ok(Self { object, shortfall: health::judge(&excerpt, false).shortfall().map(Into::into) })
    }
}

impl<K: Resource> Resource for Workload<K> {
    resource_in_field!(object: K);
}

#[derive(Clone, Debug, PartialEq)]
pub struct WorkloadView {
    /// As helm has marked it.
    pub release: Key,
    /// `None` if it is healthy.
    pub shortfall: Option<String>,
    /// When it was first seen to have one.
    pub short_since: Option<Timestamp>,
}

impl WorkloadView {
    pub fn of<K: Resource>(workload: Workload<K>, before: Option<Self>, now: Timestamp) -> Self {
        let Workload { object, shortfall } = workload;
        let marked = |key| object.annotations().get(key).map_or("", String::as_str);
        Self {
            release: Key::new(marked(RELEASE_NAMESPACE_ANNOTATION), marked(RELEASE_NAME_ANNOTATION)),
            short_since: shortfall.as_ref().map(|_| before.and_then(|it| it.short_since).unwrap_or(now)),
            shortfall,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WorkloadId {
    /// One of [`health::WATCHED`].
    pub kind: &'static str,
    pub key: Key,
}

impl WorkloadId {
    /// From a report, which may hold anything. `home` is the release's namespace.
    pub fn parse(text: &str, home: &str) -> Option<Self> {
        let (kind, rest) = text.split_once('/')?;
        let (name, namespace) = rest.split_once('/').unwrap_or((rest, home));
        let (_, kind) = health::WATCHED.into_iter().find(|(_, watched)| *watched == kind)?;
        (is_dns_subdomain(name) && is_dns_label(namespace))
            .then(|| Self { kind, key: Key::new(namespace, name) })
    }
}
