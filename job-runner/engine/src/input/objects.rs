//! What the files hold, as `manifests` needs it.

use std::collections::BTreeMap;

use helm_job_api::{HelmChart, HelmChartSpec, HelmPipeline, outline::HoldsSpecs};
use serde_json::Value;

use super::{Declaration, Encrypted};

pub enum ResourceBody {
    Chart(Box<HelmChart>),
    Pipeline(Box<HelmPipeline>),
}

/// A HelmChart or HelmPipeline.
pub struct Resource {
    pub body: ResourceBody,
    /// As it was written.
    pub metadata: Value,
    /// Where it is from, with the command's flags. Of its chart, only the name and the namespace count.
    pub context: Declaration,
}

impl Resource {
    pub fn specs_mut(&mut self) -> Vec<&mut HelmChartSpec> {
        match &mut self.body {
            ResourceBody::Chart(chart) => chart.specs_mut(),
            ResourceBody::Pipeline(pipeline) => pipeline.specs_mut(),
        }
    }
}

/// Any other object.
pub struct Object {
    /// If it is encrypted, only its head is of use.
    pub value: Value,
    pub encrypted: Option<EncryptedObject>,
    pub place: String,
    pub labels: BTreeMap<String, String>,
    /// For a Secret or ConfigMap, its [`super::DataRef`] as text.
    pub reference: Option<String>,
}

pub struct EncryptedObject {
    pub file: Encrypted,
    /// Which of the file's documents has it, and where.
    pub document: usize,
    pub pointer: String,
    /// That document, with nothing decrypted.
    pub as_written: Value,
}
