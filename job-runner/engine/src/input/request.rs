//! What a command is asked to read, and which objects there are releases.

use std::path::{Path, PathBuf};

use helm_job_api::{
    Reason,
    names::{API_VERSION, GROUP},
};
use job_runner_core::{Failure, Result};
use kube::core::Selector;

use super::{Variables, entry::Entry};

pub struct Request<'a> {
    pub paths: &'a [PathBuf],
    pub kustomization: Option<&'a Path>,
    pub is_recursive: bool,
    pub selector: Option<&'a Selector>,
    pub variables: Option<&'a Variables>,
    /// Files that flags name, and that are no manifests even if a folder has them.
    pub other_files: Vec<&'a Path>,
    pub keeps_objects: bool,
}

pub(super) fn is_release(entry: &Entry) -> bool {
    entry.api_version() == API_VERSION && ["HelmChart", "HelmPipeline"].contains(&entry.kind().as_str())
}

pub(super) fn refuse_encrypted_release(entry: &Entry) -> Failure {
    let hint = "keep it plain, and move its secrets to an encrypted values file or Secret";
    Failure::new(Reason::DecryptionFailed, format!("a {} cannot be encrypted", entry.kind()), hint)
        .within(entry.place(""))
}

/// Refuses what looks like a release and is none of ours.
pub(super) fn refuse_lookalike(entry: &Entry) -> Result<()> {
    let (api_version, kind) = (entry.api_version(), entry.kind());
    if !api_version.starts_with(GROUP) && !["HelmChart", "HelmPipeline"].contains(&kind.as_str()) {
        return Ok(());
    }
    let hint = format!(
        "write `apiVersion: {API_VERSION}` and `kind: HelmChart` or `HelmPipeline`; `job-runner import` converts another tool's"
    );
    Err(Failure::invalid(format!("`{kind}` of `{api_version}` is not known"), hint).within(entry.place("")))
}
