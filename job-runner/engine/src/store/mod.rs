//! job-runner's own objects: lists, plans, Leases, and its marks on the operator's resources. None is part of a
//! release, so writing one needs no transaction, and nothing else can be reached from here.

pub(crate) mod access;
mod list;
mod plan;

use helm_job_api::{HelmChart, HelmPipeline};
use job_runner_core::{
    address::{Address, Collection},
    api_error::ApiResult,
};
use kube::api::Patch;
pub use list::StoredList;
pub use plan::StoredPlan;
use serde_json::Value;

use self::access::StoreAccess;
use crate::cluster::Reader;

/// A kind of object that the command line or a shared Job leaves word on.
#[derive(Clone, Copy)]
pub enum OwnKind {
    HelmChart,
    HelmPipeline,
    /// The Secret with a run's request.
    RunInput,
}

/// `operations` are a JSON patch of our own writing.
pub fn json_patch(operations: Value) -> Patch<Value> {
    Patch::Json(serde_json::from_value(operations).expect("it is a JSON patch"))
}

pub async fn patch(
    cluster: &Reader,
    kind: OwnKind,
    namespace: &str,
    name: &str,
    patch: &Patch<Value>,
) -> ApiResult<()> {
    let address = match kind {
        OwnKind::HelmChart => Collection::of::<HelmChart>(Some(namespace)).object(name),
        OwnKind::HelmPipeline => Collection::of::<HelmPipeline>(Some(namespace)).object(name),
        OwnKind::RunInput => Address::secret(namespace, name),
    };
    cluster.patch_own(&StoreAccess::grant(), &address, patch).await
}

/// For the Lease `job-runner{suffix}`.
pub(crate) fn lease_lock(
    cluster: &Reader,
    namespace: &str,
    suffix: &str,
    holder: &str,
) -> helm_job_api::lease::LeaseLock {
    cluster.lease_lock(&StoreAccess::grant(), namespace, &format!("job-runner{suffix}"), holder)
}
