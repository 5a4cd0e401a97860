//! The health of a whole release.

use helm_job_api::{
    health::WATCHED,
    names::{RELEASE_NAME_ANNOTATION, RELEASE_NAMESPACE_ANNOTATION},
    report::{HealthInfo, HealthWatch},
};
use job_runner_core::{
    formats::manifest::Document,
    health::{self, Checks, Health},
};
use kube::ResourceExt;

use super::{Finding, pods};
use crate::run::ReleaseRun;

/// How many objects a summary names.
const NAMED: usize = 5;

pub struct PodHealth {
    pub name: String,
    pub health: Health,
}

/// Whether more can be wrong with an object than that it is missing.
pub fn is_worth_a_look(checks: &Checks, document: &Document) -> bool {
    !health::is_passive(document) || checks.cover(document)
}

/// Whether `drift.ignore` allows the object to be gone.
fn is_ignored(run: &ReleaseRun<'_>, document: &Document) -> bool {
    run.spec().ignores_object(document.kind(), document.name())
}

fn verdict<'a>(run: &ReleaseRun<'_>, findings: impl IntoIterator<Item = &'a Finding<'a>>) -> HealthInfo {
    let counts =
        |it: &&Finding| it.health != Health::Healthy && !(it.is_missing() && is_ignored(run, it.document));
    let (unknown, unhealthy): (Vec<_>, Vec<_>) =
        findings.into_iter().filter(counts).partition(|it| matches!(it.health, Health::Unknown(_)));
    let (healthy, telling) = match (unhealthy.is_empty(), unknown.is_empty()) {
        (true, true) => {
            return HealthInfo {
                healthy: Some(true),
                message: "every object is healthy".into(),
                watch: None,
            };
        }
        (true, false) => (None, unknown),
        (false, _) => (Some(false), unhealthy),
    };
    let mut lines: Vec<_> = telling.iter().take(NAMED).filter_map(|it| it.described()).collect();
    lines.extend((telling.len() > NAMED).then(|| format!("and {} more", telling.len() - NAMED)));
    HealthInfo { healthy, message: lines.join("\n"), watch: None }
}

/// Whether the operator, by the built-in rules, would say of an object what a run does.
fn can_be_watched(run: &ReleaseRun<'_>, checks: &Checks, finding: &Finding) -> bool {
    let document = finding.document;
    let is_awaited_job =
        document.kind() == "Job" && run.spec().wait_for_jobs && finding.health != Health::Healthy;
    // It sees only what has helm's marks, and does not miss a Job.
    let is_seen = finding.live.as_ref().map_or(document.kind() != "Job", |live| {
        let metadata = &live["metadata"];
        metadata["labels"]["app.kubernetes.io/managed-by"] == "Helm"
            && metadata["annotations"][RELEASE_NAME_ANNOTATION] == run.name()
            && metadata["annotations"][RELEASE_NAMESPACE_ANNOTATION] == run.namespace()
    });
    WATCHED.iter().any(|kind| document.is(*kind))
        && !(checks.cover(document) || is_ignored(run, document) || is_awaited_job)
        && is_seen
}

pub async fn summary(run: &ReleaseRun<'_>, findings: &[Finding<'_>]) -> HealthInfo {
    if run.request().is_none() {
        return verdict(run, findings);
    }
    let checks = run.health_checks().await;
    let (watched, others): (Vec<_>, Vec<_>) = findings.iter().partition(|it| can_be_watched(run, checks, it));
    let name = |Finding { document, .. }: &&Finding| match document.namespace_or(run.namespace()) {
        own if own == run.namespace() => format!("{}/{}", document.kind(), document.name()),
        other => format!("{}/{}/{other}", document.kind(), document.name()),
    };
    let watch = HealthWatch {
        workloads: Some(watched.iter().map(name).collect()),
        is_partial: others
            .iter()
            .any(|it| checks.cover(it.document) || health::has_telling_status(it.document)),
        others: verdict(run, others).healthy,
    };
    HealthInfo { watch: Some(watch), ..verdict(run, findings) }
}

/// The pods of a workload, by name.
pub async fn pods_of(run: &ReleaseRun<'_>, finding: &Finding<'_>) -> Vec<PodHealth> {
    let Some(live) = finding.live.as_ref().filter(|_| health::is_workload(finding.document)) else {
        return Vec::new();
    };
    let mut found = Vec::new();
    for pod in pods::of(run.target, live).await.unwrap_or_default() {
        let (name, phase) = (pod.name_any(), pods::phase(&pod));
        let shortfall = async || {
            let found = pods::shortfall(run.target, &pod, false).await;
            found.unwrap_or_else(|| format!("is {phase} and not ready"))
        };
        let health = match phase {
            _ if phase == "Succeeded" || pods::is_ready(&pod) => Health::Healthy,
            "Failed" => Health::Failed(shortfall().await),
            _ => Health::Pending(shortfall().await),
        };
        found.push(PodHealth { name, health });
    }
    found.sort_by(|one, other| one.name.cmp(&other.name));
    found
}
