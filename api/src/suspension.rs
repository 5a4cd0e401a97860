//! Why something is suspended, and until when. `spec.suspend` alone decides whether it is.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube_core::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    names::SUSPENSION_ANNOTATION,
    resource::{fields, is_default},
    text,
};

pub const LONGEST_REASON: usize = 200;

fields! {
    pub struct Suspension {
        pub reason: String,
        /// When the operator ends it.
        pub until: Option<Time>,
    }
}

/// The value of the suspension annotation, as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Suspensions {
    /// Of the HelmChart or the HelmPipeline itself.
    #[serde(flatten)]
    pub own: Suspension,
    /// By their names.
    #[serde(default, skip_serializing_if = "is_default")]
    pub steps: BTreeMap<String, Suspension>,
}

impl Suspension {
    pub fn is_over(&self, now: Timestamp) -> bool {
        self.until.as_ref().is_some_and(|until| until.0 <= now)
    }

    /// What follows the word "suspended".
    pub fn details(&self) -> String {
        let until = self.until.as_ref().map(|until| format!(" until {}", text::time(until.0)));
        let reason = text::abridged(&text::one_line(&self.reason), LONGEST_REASON);
        until.into_iter().chain((!reason.is_empty()).then(|| format!(" ({reason})"))).collect()
    }
}

impl Suspensions {
    /// An annotation that cannot be read says nothing, and so ends no suspension.
    pub fn of(metadata: &ObjectMeta) -> Self {
        let text = metadata.annotations.as_ref().and_then(|all| all.get(SUSPENSION_ANNOTATION));
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// The annotation's value, for a merge patch. It is null if there is nothing to say.
    pub fn to_annotation(&self) -> Value {
        let mut all = self.clone();
        all.steps.retain(|_, step| !is_default(step));
        (!is_default(&all)).then(|| json!(all).to_string()).into()
    }

    /// The same as the operations of a JSON patch, for an object whose annotation is to change.
    pub fn json_patch(&self, metadata: &ObjectMeta) -> Vec<Value> {
        let path = format!("/metadata/annotations/{}", SUSPENSION_ANNOTATION.replace('/', "~1"));
        let lacks_annotations = metadata.annotations.as_ref().is_none_or(BTreeMap::is_empty);
        let map =
            lacks_annotations.then(|| json!({"op": "add", "path": "/metadata/annotations", "value": {}}));
        match self.to_annotation() {
            Value::Null => vec![json!({"op": "remove", "path": path})],
            value => map.into_iter().chain([json!({"op": "add", "path": path, "value": value})]).collect(),
        }
    }

    pub fn next_end_after(&self, now: Timestamp) -> Option<Timestamp> {
        let ends = self.steps.values().chain([&self.own]).filter_map(|it| Some(it.until.as_ref()?.0));
        ends.filter(|end| *end > now).min()
    }
}
