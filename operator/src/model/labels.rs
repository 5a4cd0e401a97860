//! The labels of Secrets and Namespaces, which `forEach` selects by. A cluster may have very many, so they are kept small.

use std::collections::BTreeMap;

use helm_job_api::pipeline::Member;
use kube::core::ObjectMeta;

/// As `key=value,key=value`. No label has either sign.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels(Box<str>);

impl Labels {
    /// None for a Secret of our own, which is never a member.
    pub fn of(metadata: &ObjectMeta) -> Self {
        let labels = metadata.labels.iter().filter(|all| !Member::is_bookkeeping(all)).flatten();
        Self(Vec::from_iter(labels.map(|(key, value)| format!("{key}={value}"))).join(",").into())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn of_member(&self, name: &str) -> Member {
        let pairs = self.0.split(',').filter_map(|pair| pair.split_once('='));
        Member {
            name: name.into(),
            labels: BTreeMap::from_iter(pairs.map(|(key, value)| (key.into(), value.into()))),
        }
    }
}

/// A Secret that is no release's record.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SecretView {
    pub version: String,
    pub labels: Labels,
}

impl SecretView {
    pub fn of(metadata: ObjectMeta) -> Self {
        Self { labels: Labels::of(&metadata), version: metadata.resource_version.unwrap_or_default() }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NamespaceView {
    pub labels: Labels,
    pub is_terminating: bool,
}

impl NamespaceView {
    pub fn of(metadata: ObjectMeta) -> Self {
        Self { labels: Labels::of(&metadata), is_terminating: metadata.deletion_timestamp.is_some() }
    }
}
