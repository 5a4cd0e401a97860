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

use super::objects::{MakeError, Objects, unless_forbidden};
use crate::{context::Context, decide::progress::elapsed, deliberate::fault, model::names};

/// How long discovery may take to show that a CRD is being deleted. A deletion's time has whole seconds.
const DISCOVERY_LAG: Duration = Duration::from_secs(3);

/// Whether the CRD of a kind is being deleted, or is gone. `deleted` is an object that may go for that cause.
pub async fn is_crd_deleted<K: Resource<DynamicType = ()>>(
    context: &Context,
    deleted: &ObjectMeta,
) -> kube::Result<bool> {
    let client = &context.client;
    let plural = K::plural(&());
    let crds = Objects::of::<CustomResourceDefinition>(client, None);
    if let Some(crd) = unless_forbidden(crds.metadata_of(&format!("{plural}.{GROUP}")).await)? {
        return Ok(crd.is_none_or(|crd| crd.deletion_timestamp.is_some()));
    }
    // An operator for one namespace may read no CRD. Discovery tells anyone that no more can be created.
    let age = elapsed(deleted.deletion_timestamp.as_ref(), context.clock.now());
    tokio::time::sleep(DISCOVERY_LAG.saturating_sub(age)).await;
    let served = client.list_api_group_resources(API_VERSION).await?.resources;
    Ok(!served
        .iter()
        .any(|resource| resource.name == plural && resource.verbs.iter().any(|verb| verb == "create")))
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
