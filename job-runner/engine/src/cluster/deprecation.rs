//! Whether an API is deprecated. Only the API server knows, for its own version and for each CRD.

use job_runner_core::{
    address::Collection,
    api_error::{ApiError, ApiResult},
};
use serde::de::IgnoredAny;

use super::Reader;

/// The warning comes with any answer about an object, so none needs to exist.
const PROBE: &str = "job-runner-deprecation-probe";
const DEPRECATED_THOUGH_STABLE: [&str; 2] = ["v1/Endpoints", "v1/ComponentStatus"];

/// Kubernetes removes none of these, so a user who may not read their objects need not ask.
fn is_stable_and_built_in(api: &str) -> bool {
    let (group, version) = match Vec::from_iter(api.split('/'))[..] {
        [group, version, _] => (group, version),
        [version, _] => ("", version),
        _ => return false,
    };
    (!group.contains('.') || group.ends_with(".k8s.io"))
        && version.trim_start_matches('v').parse::<u32>().is_ok()
        && !DEPRECATED_THOUGH_STABLE.contains(&api)
}

impl Reader {
    /// What is wrong with an `apiVersion/Kind` that is deprecated, or no longer served.
    pub async fn deprecation(&self, api: &str, namespace: &str) -> ApiResult<Option<String>> {
        let (api_version, kind) = api.rsplit_once('/').unwrap_or_default();
        let Some(resource) = self.resource(api_version, kind).await? else {
            return Ok(Some(format!("{api_version} {kind} is no longer served")));
        };
        let collection =
            Collection::new(api_version, &resource.plural, resource.namespaced.then_some(namespace));
        let warnings = super::warnings::Warnings::default();
        let mut request = collection.request().get(PROBE, &Default::default())?;
        request.extensions_mut().insert(warnings.clone());
        match self.send::<IgnoredAny>(request).await {
            Ok(_) | Err(ApiError { code: 404, .. }) => Ok(warnings.take().into_iter().next()),
            Err(ApiError { code: 403, .. }) if is_stable_and_built_in(api) => Ok(None),
            Err(error) => Err(error),
        }
    }
}
