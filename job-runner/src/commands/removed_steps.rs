//! Releases that were installed as steps of a pipeline, and are steps no longer.

use std::{cmp::Reverse, collections::BTreeSet};

use helm_job_api::{names::PIPELINE_STEP_LABEL, pipeline::RemovedStep};
use k8s_openapi::api::core::v1::Secret;
use kube::core::ObjectMeta;

use crate::{
    Result,
    cluster::{ApiError, Cluster, Collection, labelled},
    input::{DataStore, Declaration, Declarations, Pipeline},
    release::{self, History, Verb},
};

pub struct Removed {
    pub declared: Declaration,
    /// An uninstall, or for an orphan, the end of its link to the pipeline.
    pub verb: Verb,
}

/// In every namespace, or if that is forbidden, in those that the files name.
async fn records(
    cluster: &Cluster,
    pipeline: &Pipeline,
    releases: &[Declaration],
) -> Result<Vec<ObjectMeta>> {
    let label = release::pipeline_label(&pipeline.key);
    let own = labelled(&format!("owner=helm,status!=superseded,{PIPELINE_STEP_LABEL}={label}"));
    let list =
        async |namespace| cluster.list_metadata(&Collection::of::<Secret>(namespace), own.clone()).await;
    match list(None).await {
        Err(ApiError { code: 403, .. }) => {}
        everywhere => return Ok(everywhere?),
    }
    let named = releases.iter().map(|declared| declared.chart.release_namespace());
    let mut found = Vec::new();
    for namespace in named.chain(pipeline.key.split('/').next()).collect::<BTreeSet<_>>() {
        found.extend(list(Some(namespace)).await.unwrap_or_default());
    }
    Ok(found)
}

/// Newest first.
pub async fn find(
    store: &DataStore,
    Declarations { releases, pipelines }: &Declarations,
) -> Result<Vec<Removed>> {
    let mut found = Vec::new();
    for pipeline in pipelines {
        // A suspended step may be the one that still uses the removed one.
        let has_suspended_step = releases
            .iter()
            .any(|step| step.pipeline.as_ref() == Some(&pipeline.key) && step.chart.spec.is_suspended());
        let verb = match pipeline.removed_step {
            RemovedStep::Orphan => Verb::Disown,
            RemovedStep::Uninstall if !has_suspended_step => Verb::Uninstall,
            RemovedStep::Uninstall | RemovedStep::Wait => continue,
        };
        found.extend(
            records(store.home.get().await?, pipeline, releases)
                .await?
                .into_iter()
                .map(|record| (record, verb)),
        );
    }
    found.sort_by_key(|(record, _)| Reverse(record.creation_timestamp.clone()));
    let mut removed: Vec<Removed> = Vec::new();
    for (ObjectMeta { namespace, labels, .. }, verb) in found {
        let (mut declared, labels) = (Declaration::default(), labels.unwrap_or_default());
        (declared.chart.metadata.namespace, declared.chart.metadata.name) =
            (namespace, labels.get("name").cloned());
        let mut others = releases.iter().chain(removed.iter().map(|other| &other.declared));
        if others.any(|other| other.release() == declared.release()) {
            continue;
        }
        // Only the newest record says whose the release is now.
        let history =
            History::load(store.home.get().await?, declared.chart.own_namespace(), declared.chart.name())
                .await?;
        if history
            .last()
            .is_some_and(|last| last.labels.get(PIPELINE_STEP_LABEL) == labels.get(PIPELINE_STEP_LABEL))
        {
            removed.push(Removed { declared, verb });
        }
    }
    Ok(removed)
}
