//! The objects that a release has installed, and that its chart no longer renders.

use std::collections::HashSet;

use helm_job_api::{HelmChart, ReleaseId};
use job_runner_core::{
    Result,
    formats::manifest::{Document, KEEP_ANNOTATION, ObjectId},
    plan::effects::marks,
};
use job_runner_engine::{
    cluster::{Reader, Resource},
    history,
};
use serde_json::json;

pub struct Dropped {
    pub id: ObjectId,
    pub resource: Resource,
    pub document: Document,
    /// An upgrade leaves it, as its annotation asks.
    pub is_kept: bool,
}

/// Only those that exist and are marked as this release's.
pub async fn find(cluster: &Reader, chart: &HelmChart, rendered: &[Document]) -> Result<Vec<Dropped>> {
    let (namespace, release) = (chart.release_namespace(), ReleaseId::of(chart).within_cluster().to_string());
    let history = history::load(cluster, namespace, chart.release_name()).await?;
    let mut seen: HashSet<_> = rendered.iter().map(|document| document.id(namespace)).collect();
    let mut dropped = Vec::new();
    for record in history.in_effect() {
        for document in history.body_of(cluster, record).await?.objects()? {
            if document.holds_other_objects() || !seen.insert(document.id(namespace)) {
                continue;
            }
            let resource = cluster.resource(document.api_version(), document.kind()).await?;
            let Some((resource, address)) = resource.zip(cluster.address_of(&document, namespace).await?)
            else {
                continue;
            };
            let live = json!({"metadata": cluster.get_metadata(&address).await?});
            if marks::release_of(&live).as_ref() == Some(&release)
                && live["metadata"]["name"] == document.name()
            {
                let is_kept = live["metadata"]["annotations"][KEEP_ANNOTATION] == "keep";
                dropped.push(Dropped { id: document.id(namespace), resource, document, is_kept });
            }
        }
    }
    Ok(dropped)
}
