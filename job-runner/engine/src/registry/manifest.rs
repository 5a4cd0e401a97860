//! OCI image manifests and indexes.

use std::collections::BTreeMap;

use job_runner_core::formats::{digest, null_as_empty};
use serde::{Deserialize, Serialize};

/// Points to a blob or to another manifest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Descriptor {
    pub media_type: String,
    pub digest: String,
    pub size: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub artifact_type: Option<String>,
    #[serde(deserialize_with = "null_as_empty", skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

/// What a manifest or an index lists.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Contents {
    pub schema_version: u32,
    #[serde(deserialize_with = "null_as_empty")]
    pub manifests: Vec<Descriptor>,
    pub config: Option<Descriptor>,
    #[serde(deserialize_with = "null_as_empty")]
    pub layers: Vec<Descriptor>,
    #[serde(deserialize_with = "null_as_empty")]
    pub annotations: BTreeMap<String, String>,
}

/// An image manifest or an index of them, with the exact bytes that its digest is of.
pub struct Manifest {
    pub bytes: Vec<u8>,
    pub contents: Contents,
    pub media_type: String,
    pub digest: String,
}

impl Manifest {
    /// `None` unless the bytes are a manifest or an index.
    pub fn new(media_type: &str, bytes: Vec<u8>) -> Option<Self> {
        let contents = serde_json::from_slice(&bytes).ok()?;
        Some(Self { digest: digest::of(&bytes), contents, media_type: media_type.into(), bytes })
    }
}

impl Descriptor {
    pub fn annotated<const N: usize>(self, annotations: [(&str, &str); N]) -> Self {
        Self { annotations: annotations.map(|(key, value)| (key.into(), value.into())).into(), ..self }
    }
}

impl Contents {
    /// The config and layers, without foreign layers, which registries do not hold.
    pub fn blobs(&self) -> impl Iterator<Item = &Descriptor> {
        let is_foreign = |blob: &Descriptor| {
            ["foreign", "nondistributable"].iter().any(|word| blob.media_type.contains(word))
        };
        self.config.iter().chain(&self.layers).filter(move |blob| !is_foreign(blob))
    }
}
