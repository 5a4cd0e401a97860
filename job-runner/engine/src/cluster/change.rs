//! Writes, as values, so that the same one can be tried in a dry run and then made.

use std::time::Duration;

use helm_job_api::lease::LeaseLock;
use job_runner_core::{
    address::Address,
    api_error::{ApiError, ApiResult, is_quota_conflict},
    formats::{manifest::FIELD_MANAGER, yaml},
};
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions, PropagationPolicy};
use serde::de::IgnoredAny;
use serde_json::Value;

use super::Reader;
use crate::{store::access::StoreAccess, transaction::access::WriteAccess};

const OWN_MANAGER: &str = "job-runner";
const QUOTA_ATTEMPTS: u32 = 5;
const QUOTA_PAUSE: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
pub enum Change<'a> {
    Create(&'a Value),
    Replace(&'a Value),
    /// Server-side apply, over other managers.
    Apply(&'a Value),
    /// A JSON merge patch.
    Merge(&'a Value),
    /// The same under our own field manager. Helm 4 takes over what has its name, and removes it if the chart lacks it.
    Mark(&'a Value),
    MergeStatus(&'a Value),
    /// Of the object with this UID, if one is given. One that is gone already is no error.
    Delete {
        uid: Option<&'a str>,
        orphans_dependents: bool,
    },
}

impl<'a> Change<'a> {
    pub fn delete(uid: Option<&'a str>) -> Self {
        Self::Delete { uid, orphans_dependents: false }
    }
}

impl Reader {
    /// A dry run. Gives the object as it would be.
    pub async fn dry_run(&self, address: &Address, change: Change<'_>) -> ApiResult<Value> {
        self.change(address, change, true).await
    }

    pub(crate) async fn commit(
        &self,
        _: &WriteAccess,
        address: &Address,
        change: Change<'_>,
    ) -> ApiResult<Value> {
        self.write(address, change).await
    }

    pub(crate) async fn commit_own(
        &self,
        _: &StoreAccess,
        address: &Address,
        change: Change<'_>,
    ) -> ApiResult<Value> {
        self.write(address, change).await
    }

    pub(crate) fn lease_lock(&self, _: &StoreAccess, namespace: &str, name: &str, holder: &str) -> LeaseLock {
        LeaseLock::new(self.client.clone(), namespace, name, holder)
    }

    async fn write(&self, address: &Address, change: Change<'_>) -> ApiResult<Value> {
        for attempt in 1..QUOTA_ATTEMPTS {
            match self.change(address, change, false).await {
                Err(error) if is_quota_conflict(&error.message) => {
                    tokio::time::sleep(QUOTA_PAUSE * attempt).await
                }
                answer => return answer,
            }
        }
        self.change(address, change, false).await
    }

    /// Under our own field manager.
    pub(crate) async fn patch_own(
        &self,
        _: &StoreAccess,
        address: &Address,
        patch: &Patch<Value>,
    ) -> ApiResult<()> {
        let params = PatchParams { field_manager: Some(OWN_MANAGER.into()), ..PatchParams::default() };
        let request = address.collection.request().patch_metadata(&address.name, &params, patch)?;
        self.send::<IgnoredAny>(request).await.map(drop)
    }

    async fn change(&self, address: &Address, change: Change<'_>, dry_run: bool) -> ApiResult<Value> {
        let (to, name) = (address.collection.request(), &address.name);
        let post = PostParams { dry_run, field_manager: Some(FIELD_MANAGER.into()) };
        let patch = PatchParams { dry_run, ..PatchParams::apply(FIELD_MANAGER) };
        let request = match change {
            Change::Create(object) => to.create(&post, object.to_string().into_bytes()),
            Change::Replace(object) => to.replace(name, &post, object.to_string().into_bytes()),
            // The API server reads this as YAML, which has no raw control characters.
            Change::Apply(object) => to
                .patch(name, &patch.force(), &Patch::Apply(()))
                .map(|request| request.map(|_| yaml::to_flow(&object.into()).into_bytes())),
            Change::Merge(changes) => to.patch(name, &patch, &Patch::Merge(changes)),
            Change::Mark(changes) => to.patch(
                name,
                &PatchParams { dry_run, ..PatchParams::apply(OWN_MANAGER) },
                &Patch::Merge(changes),
            ),
            Change::MergeStatus(changes) => {
                to.patch_subresource("status", name, &patch, &Patch::Merge(changes))
            }
            Change::Delete { uid, orphans_dependents } => {
                let policy = if orphans_dependents {
                    PropagationPolicy::Orphan
                } else {
                    PropagationPolicy::Background
                };
                let preconditions = Some(Preconditions { uid: uid.map(Into::into), resource_version: None });
                to.delete(
                    name,
                    &DeleteParams {
                        dry_run,
                        propagation_policy: Some(policy),
                        preconditions,
                        grace_period_seconds: None,
                    },
                )
            }
        };
        match (self.send_about(address, request?).await, change) {
            (Err(ApiError { code: 404 | 409, .. }), Change::Delete { .. }) => Ok(Value::Null),
            (answer, _) => answer,
        }
    }
}
