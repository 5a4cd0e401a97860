//! Quotas on the number of Jobs or pods.

use k8s_openapi::api::core::v1::ResourceQuota;
use kube::{Api, Client};

use super::objects::unless_forbidden;
use crate::model::slim::Slim;

/// Those that count what has finished.
const COUNTS: [&str; 2] = ["count/jobs.batch", "count/pods"];
/// For a run's own Job, and the chart's Jobs and hooks.
const ROOM: u64 = 10;

/// Whether the API server has said that a quota is used up, or has not been counted yet.
pub fn has_refused(answer: &str) -> bool {
    ["exceeded quota", "status unknown for quota"].iter().any(|words| answer.contains(words))
}

/// Whether the API server has said that a count of Jobs or pods is used up.
pub fn is_exceeded(answer: &str) -> bool {
    let limited = answer.split_once("exceeded quota").map_or("", |(_, rest)| rest);
    COUNTS.iter().any(|count| limited.contains(count))
}

fn is_tight(quota: &ResourceQuota) -> bool {
    let Some(status) = &quota.status else { return false };
    let free = |count: &&str| {
        let [hard, used] =
            [&status.hard, &status.used].map(|all| all.as_ref()?.get(*count)?.0.parse::<u64>().ok());
        Some(hard?.saturating_sub(used?))
    };
    COUNTS.iter().filter_map(free).any(|free| free < ROOM)
}

pub async fn is_nearly_used_up(client: &Client, namespace: &str) -> kube::Result<bool> {
    let quotas = Api::<Slim<ResourceQuota>>::namespaced(client.clone(), namespace);
    let quotas = unless_forbidden(quotas.list(&Default::default()).await)?;
    Ok(quotas.iter().flatten().any(|Slim(quota)| is_tight(quota)))
}
