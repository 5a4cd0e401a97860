//! What is not healthy, and the cause under it. Best effort: a lookup of a cause that fails adds nothing.

mod deletion;
mod hooks;
mod pods;
mod survey;

pub use deletion::{deletion_state, hook_not_gone, not_gone};
use helm_job_api::{Reason, duration};
pub use hooks::{
    HookLogs, STILL_RUNNING_HINT, explain_hook, has_done_its_work, is_at_work, is_backing_off,
    is_hook_at_work, live_hooks,
};
use job_runner_core::{
    Failure,
    api_error::ApiResult,
    failure::Kind,
    formats::manifest::{Document, text_at},
    health::{self, Health, condition},
    record::History,
    redact,
};
use k8s_openapi::api::core::v1::Pod;
use serde::Deserialize;
use serde_json::Value;
pub use survey::{PodHealth, is_worth_a_look, pods_of, summary};

use crate::{
    cluster::{Reader, for_all},
    run::ReleaseRun,
};

const MISSING: &str = "is missing";

/// One object of a release, as it is now.
pub struct Finding<'a> {
    pub document: &'a Document,
    pub health: Health,
    /// What lies under a shortfall, in lines.
    pub cause: String,
    /// Absent for one that is missing, or of which only the presence matters.
    live: Option<Value>,
}

impl Finding<'_> {
    pub fn live(&self) -> Option<&Value> {
        self.live.as_ref()
    }

    pub fn is_missing(&self) -> bool {
        self.health.shortfall() == Some(MISSING)
    }

    /// `None` if it is healthy.
    pub fn described(&self) -> Option<String> {
        self.joined_by("\n  ")
    }

    pub fn in_one_line(&self) -> Option<String> {
        self.joined_by("; ")
    }

    fn joined_by(&self, separator: &str) -> Option<String> {
        let first = format!("{} {}", self.document, self.health.shortfall()?);
        Some(self.cause.lines().fold(first, |text, line| format!("{text}{separator}{line}")))
    }
}

async fn examine<'a>(run: &ReleaseRun<'_>, document: &'a Document, in_depth: bool) -> ApiResult<Finding<'a>> {
    let (checks, cluster) = (run.health_checks().await, run.target);
    let found = |health| Finding { document, health, cause: String::new(), live: None };
    let deletes_itself = health::deletes_itself(document);
    let missing = || found(if deletes_itself { Health::Healthy } else { Health::Pending(MISSING.into()) });
    let mut served = document.clone();
    cluster.move_to_served_version(&mut served).await?;
    let Some(address) = cluster.address_of(&served, run.namespace()).await? else { return Ok(missing()) };
    if health::is_passive(document) && !checks.cover(document) {
        return Ok(match cluster.get_metadata(&address).await? {
            None => missing(),
            Some(_) if document.is_crd() && !cluster.serves_kind_of(&document.read()).await? => {
                found(Health::Pending("is not Established".into()))
            }
            Some(_) => found(Health::Healthy),
        });
    }
    let Some(live) = cluster.get(&address).await? else { return Ok(missing()) };
    redact::register_if_secret(&live);
    let mut finding = found(health::of(&live, checks, run.spec().wait_for_jobs || document.is_hook()).await);
    if finding.health != Health::Healthy {
        let pods = pods::of(cluster, &live).await.unwrap_or_default();
        finding.cause = cause(cluster, &live, &pods, in_depth).await.unwrap_or_default();
        if let Health::Pending(shortfall) = &finding.health
            && health::is_workload(document)
            && pods::name_no_image(&pods, &live)
        {
            finding.health = Health::Failed(shortfall.clone());
        }
    }
    Ok(Finding { live: Some(live), ..finding })
}

/// In the order of the documents. `in_depth` adds logs and Events.
pub async fn look<'a>(
    run: &ReleaseRun<'_>,
    documents: impl IntoIterator<Item = &'a Document>,
    in_depth: bool,
) -> Vec<Finding<'a>> {
    let one = async |document| {
        Ok::<_, std::convert::Infallible>(examine(run, document, in_depth).await.unwrap_or_else(|error| {
            let health = Health::Unknown(format!("cannot be read: {}", error.message));
            Finding { document, health, cause: String::new(), live: None }
        }))
    };
    let Ok(findings) = for_all(documents, one).await;
    findings
}

/// One entry for each object that is there and is not ready, with logs and Events.
pub async fn unready(run: &ReleaseRun<'_>, documents: &[Document]) -> Vec<String> {
    let checks = run.health_checks().await;
    let findings =
        look(run, documents.iter().filter(|document| is_worth_a_look(checks, document)), true).await;
    findings.iter().filter(|finding| finding.live.is_some()).filter_map(Finding::described).collect()
}

async fn cause(cluster: &Reader, object: &Value, pods: &[Pod], in_depth: bool) -> Option<String> {
    if object["kind"] == "Pod" {
        return pods::trouble(cluster, &Pod::deserialize(object).ok()?, in_depth).await;
    }
    for pod in pods.iter().filter(|pod| !pods::is_ready(pod)).take(3) {
        if let Some(trouble) = pods::trouble(cluster, pod, in_depth).await {
            return Some(trouble);
        }
    }
    let (namespace, uid) = (object["metadata"]["namespace"].as_str(), text_at(object, "/metadata/uid"));
    match condition(object, "ReplicaFailure", "True") {
        Some(failure) => Some(text_at(failure, "/message").into()),
        // Only ordinary Events say why a PersistentVolumeClaim is not bound.
        None if in_depth => {
            pods::last_event(cluster, namespace, uid, object["kind"] != "PersistentVolumeClaim").await
        }
        None => None,
    }
}

/// Names each object that a wait ended without.
pub async fn explain_wait(run: &ReleaseRun<'_>, failure: Failure, history: &History) -> Failure {
    let unready = unready(run, &history.body.objects().unwrap_or_default()).await;
    let detail = if unready.is_empty() { failure.message.clone() } else { unready.join("\n") };
    // Helm too ends a wait at a failed Job.
    let message = match failure.kind {
        Kind::Hopeless => format!("{run} cannot become ready:"),
        Kind::TimedOut => {
            format!("{run} was not ready after {}:", duration::format(run.spec().step_timeout()))
        }
        _ => format!("{run} did not become ready:"),
    };
    Failure { message, ..failure }.with_detail(&detail)
}

/// Adds the cause under a failure of helm. `after` is the history with its revision.
pub async fn explain(run: &ReleaseRun<'_>, failure: Failure, after: &History, logs: &HookLogs) -> Failure {
    match failure.reason {
        Reason::HookFailed | Reason::TestFailed => explain_hook(run, failure, after, logs).await,
        Reason::NotReady => explain_wait(run, failure, after).await,
        _ => failure,
    }
}
