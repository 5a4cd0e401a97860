//! The ConfigMaps and Secrets that stand for local files.

use base64::prelude::*;
use helm_job_api::{
    names::{GENERATED_LABEL, label_value, shorten},
    source::{DataKind, KeyRef},
};
use job_runner_core::{Failure, Result, formats::digest, limits};
use job_runner_engine::os::Progress;
use serde_json::{Value, json};

/// `kubectl apply` keeps a copy of an object in its annotations, which hold this much.
const CLIENT_SIDE_BYTES: usize = 256 << 10;

/// Those of one HelmChart or HelmPipeline.
pub struct Generated<'a> {
    pub owner: &'a str,
    pub namespace: Option<&'a str>,
    pub progress: &'a Progress,
    pub objects: Vec<Value>,
}

/// What a file may be called in an object.
pub fn key_for(path: &str) -> String {
    let name = path.rsplit('/').next().unwrap_or_default();
    let key =
        name.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "_").replace("..", "_");
    key[key.len().saturating_sub(253)..].to_owned()
}

impl Generated<'_> {
    /// The name holds a digest, so that a new file and the spec that goes with it take effect in one run.
    pub fn add(&mut self, kind: DataKind, key: &str, content: &[u8]) -> Result<KeyRef> {
        if content.len() as u64 > limits::OBJECT_DATA_BYTES {
            let message =
                format!("{}, which is what a {kind} holds", limits::exceeded(key, limits::OBJECT_DATA_BYTES));
            return Err(Failure::invalid(
                message,
                "split a values file, or publish a chart to a registry or git",
            ));
        }
        let digest = digest::of([key.as_bytes(), &[0], content].concat());
        let name = format!("{}-{}", shorten(self.owner, 200), &digest[digest.len() - 10..]);
        let metadata = json!({"name": name, "labels": {GENERATED_LABEL: label_value(self.owner)}});
        let mut object = json!({"apiVersion": "v1", "kind": kind.to_string(), "metadata": metadata});
        self.namespace.into_iter().for_each(|namespace| object["metadata"]["namespace"] = namespace.into());
        match (kind, std::str::from_utf8(content).ok().filter(|text| !text.contains('\0'))) {
            (DataKind::ConfigMap, Some(text)) => object["data"] = json!({key: text}),
            (DataKind::ConfigMap, None) => {
                object["binaryData"] = json!({key: BASE64_STANDARD.encode(content)})
            }
            (DataKind::Secret, _) => object["data"] = json!({key: BASE64_STANDARD.encode(content)}),
        }
        if object.to_string().len() > CLIENT_SIDE_BYTES - 1024 {
            self.progress
                .warn(format!("{kind} `{name}` is so large that it needs `kubectl apply --server-side`"));
        }
        if !self.objects.contains(&object) {
            self.objects.push(object);
        }
        Ok(KeyRef { name, key: Some(key.into()) })
    }
}
