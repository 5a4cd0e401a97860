//! Finding out what a deletion is part of. A HelmChart looks the same when its CRD is deleted, and soon after
//! `--cascade=orphan`.

use std::time::Duration;

use helm_job_api::{
    HelmChart,
    names::{API_VERSION, GROUP},
};
use k8s_openapi::{
    api::apps::v1::ControllerRevision,
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
    apimachinery::pkg::runtime::RawExtension,
};
use kube::{Client, Resource, core::ObjectMeta};
use serde_json::json;
use tokio::time::Instant;

use super::objects::{MakeError, Objects, unless_forbidden};
use crate::{context::Context, decide::progress::elapsed, deliberate::fault, model::names};

/// How long discovery may take to show that a CRD is being deleted. A deletion's time has whole seconds.
const DISCOVERY_LAG: Duration = Duration::from_secs(3);

/// `None` if the operator may not read the CRD.
async fn is_deleted_by_its_metadata<K: Resource<DynamicType = ()>>(
    client: &Client,
) -> kube::Result<Option<bool>> {
    let crds = Objects::of::<CustomResourceDefinition>(client, None);
    let answer = unless_forbidden(crds.metadata_of(&format!("{}.{GROUP}", K::plural(&()))).await)?;
    Ok(answer.map(|crd| crd.is_none_or(|crd| crd.deletion_timestamp.is_some())))
}

/// An operator for one namespace may read no CRD. Discovery tells anyone that no more can be created.
async fn is_deleted_by_discovery<K: Resource<DynamicType = ()>>(
    context: &Context,
    deleted: &ObjectMeta,
) -> kube::Result<bool> {
    let (client, plural) = (&context.client, K::plural(&()));
    let age = elapsed(deleted.deletion_timestamp.as_ref(), context.clock.now());
    tokio::time::sleep(DISCOVERY_LAG.saturating_sub(age)).await;
    let served = client.list_api_group_resources(API_VERSION).await?.resources;
    Ok(!served
        .iter()
        .any(|resource| resource.name == plural && resource.verbs.iter().any(|verb| verb == "create")))
}

/// Whether the CRD of a kind is being deleted, or is gone. `deleted` is an object that may go for that cause.
pub async fn is_crd_deleted<K: Resource<DynamicType = ()>>(
    context: &Context,
    deleted: &ObjectMeta,
) -> kube::Result<bool> {
    match is_deleted_by_its_metadata::<K>(&context.client).await? {
        Some(is_deleted) => Ok(is_deleted),
        None => is_deleted_by_discovery::<K>(context, deleted).await,
    }
}

/// The same for the CRD of a HelmChart that is being deleted.
pub async fn is_own_crd_deleted(context: &Context, chart: &HelmChart) -> kube::Result<bool> {
    let now = Instant::now();
    if context.lasting_crd.holds_for(names::uid(chart), now) {
        return Ok(false);
    }
    let deleted = context.cache.charts.rows_where(|it| it.chart.metadata.deletion_timestamp.is_some());
    let Some(is_deleted) = is_deleted_by_its_metadata::<HelmChart>(&context.client).await? else {
        return is_deleted_by_discovery::<HelmChart>(context, &chart.metadata).await;
    };
    if !is_deleted {
        context.lasting_crd.note(now, deleted.iter().map(|it| names::uid(&it.chart).to_owned()).collect());
    }
    Ok(is_deleted)
}

fn markers(client: &Client, chart: &HelmChart) -> Objects {
    Objects::of::<ControllerRevision>(client, Some(chart.own_namespace()))
}

/// The finalizer that `--cascade=orphan` adds is gone within moments. What lasts is that the garbage collector has
/// disowned the HelmChart's dependents, so it gets one of a kind that runs nothing and holds nothing.
pub async fn make_orphan_marker(client: &Client, chart: &HelmChart) -> Result<(), MakeError> {
    let metadata = names::metadata(chart, Some(chart.own_namespace()), &names::orphan_marker(chart));
    let marker = ControllerRevision { metadata, data: Some(RawExtension(json!({}))), revision: 1 };
    markers(client, chart).ensure(&marker).await.map(drop)
}

/// `None` if the marker is missing.
pub async fn has_orphaned_dependents(client: &Client, chart: &HelmChart) -> kube::Result<Option<bool>> {
    fault!(OrphanMarkerIgnored, return Ok(Some(false)));
    let answer = markers(client, chart).metadata_of(&names::orphan_marker(chart)).await;
    // An operator that could make it may read it, but an API server that is starting forbids everything.
    let was_made = chart.status.as_ref().is_some_and(|status| !status.orphan_marker.is_empty());
    let marker = if was_made { answer? } else { unless_forbidden(answer)?.flatten() };
    Ok(marker.map(|marker| marker.owner_references.unwrap_or_default().is_empty()))
}
