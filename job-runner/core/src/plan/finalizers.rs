//! A custom resource goes before the workloads of its release, as one of them may be the controller of its finalizer.

use serde_json::Value;

use super::{
    effects::{Subject, pod_specs::pod_spec},
    guards::Ruling,
};
use crate::{formats::manifest::Document, repair::merge::Lists};

/// When an object goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// As under helm. One whose server is down would refuse the other deletions.
    Webhooks,
    CustomResources,
    Rest,
}

pub fn stage(document: &Document) -> Stage {
    if document.group() == "admissionregistration.k8s.io" && document.kind().ends_with("WebhookConfiguration")
    {
        Stage::Webhooks
    } else if Lists::of(document) == Lists::Whole && document.kind() != "APIService" && !document.is_crd() {
        Stage::CustomResources
    } else {
        Stage::Rest
    }
}

pub fn removed(ruling: &Ruling, at: Stage) -> impl Iterator<Item = &Subject> {
    let subjects = ruling.rows().iter().filter(|row| row.is_removed()).map(|row| &row.subject);
    subjects.filter(move |subject| stage(&subject.document) == at)
}

/// Whether a custom resource with a finalizer is removed along with a workload.
pub fn are_awaited(ruling: &Ruling) -> bool {
    let has_finalizer =
        |live: &Value| live["metadata"]["finalizers"].as_array().is_some_and(|all| !all.is_empty());
    removed(ruling, Stage::CustomResources).any(|subject| subject.live_head().is_some_and(has_finalizer))
        && removed(ruling, Stage::Rest).any(|subject| pod_spec(&subject.document.read()).is_some())
}
