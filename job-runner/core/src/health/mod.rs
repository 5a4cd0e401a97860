//! Whether one live object is healthy: by the spec's `healthChecks`, or else by what its kind's status means.

mod compiling;
mod environment;
mod expressions;
pub mod kstatus;

pub use expressions::Checks;
pub use helm_job_api::health::{Health, condition};
use helm_job_api::health::{WATCHED, judge};
use serde_json::Value;

use crate::formats::manifest::Document;

/// Whether all that can be wrong with it is that it is missing or, for a CRD, that its kind is not served.
pub fn is_passive(document: &Document) -> bool {
    let kinds = [("", "ConfigMap"), ("", "Secret"), ("", "ServiceAccount")];
    kinds.iter().any(|kind| document.is(*kind))
        || document.group() == "rbac.authorization.k8s.io"
        || document.is_crd()
}

/// Whether it has pods of its own.
pub fn is_workload(document: &Document) -> bool {
    WATCHED.iter().any(|kind| document.is(*kind)) || document.is(("", "ReplicationController"))
}

/// Whether its status can make it unhealthy, by the built-in rules.
pub fn has_telling_status(document: &Document) -> bool {
    let is_built_in = !document.group().contains('.') || document.group() == "networking.k8s.io";
    is_workload(document)
        || [("", "Pod"), ("", "PersistentVolumeClaim")].iter().any(|kind| document.is(*kind))
        || document.is(("", "Service")) && document.value()["spec"]["type"] == "LoadBalancer"
        || !is_built_in && !is_passive(document)
}

/// Whether it is a Job that Kubernetes deletes once it has finished.
pub fn deletes_itself(document: &Document) -> bool {
    document.is(("batch", "Job")) && !document.value()["spec"]["ttlSecondsAfterFinished"].is_null()
}

/// With `awaits_jobs`, a Job that is still running is not healthy yet.
pub async fn of(object: &Value, checks: &Checks, awaits_jobs: bool) -> Health {
    if object["metadata"]["deletionTimestamp"].is_null()
        && let Some(health) = checks.judge(object).await
    {
        return health;
    }
    judge(object, awaits_jobs)
}
