//! What a Job acts with that no diff shows.

use std::collections::BTreeMap;

use helm_job_api::{job_vars::FILES_FOLDER, names::hash};
use job_runner_core::formats::digest;
use serde_json::json;

use super::{DataStore, Declaration};

/// Of the pod's files, its variables from Secrets and ConfigMaps, and the address in the kubeconfig. Empty if it has none.
pub async fn digest(declared: &Declaration, store: &DataStore) -> String {
    let chart = &declared.chart;
    if chart.given_to_pod().is_empty() && !chart.is_remote() {
        return String::new();
    }
    let mut parts = BTreeMap::new();
    for file in std::fs::read_dir(FILES_FOLDER).into_iter().flatten().flatten() {
        // The kubelet's own entries lead to folders.
        if let Ok(content) = std::fs::read(file.path()) {
            parts.insert(file.path().display().to_string(), digest::of(content));
        }
    }
    for variable in &chart.spec.job_vars.env {
        let source = variable.value_from.as_ref();
        if source.is_some_and(|it| it.secret_key_ref.is_some() || it.config_map_key_ref.is_some()) {
            let value = std::env::var_os(&variable.name).unwrap_or_default();
            parts.insert(variable.name.clone(), digest::of(value.as_encoded_bytes()));
        }
    }
    let address = store.remote(declared).await.ok().flatten().map(|remote| remote.address());
    hash(&json!([parts, address]).to_string(), 32)
}
