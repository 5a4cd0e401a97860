//! The health of a whole release.

use helm_job_api::report::HealthInfo;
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
    run.spec().drift.ignore.iter().any(|rule| {
        rule.paths.is_empty()
            && ["", document.kind()].contains(&&*rule.kind)
            && ["", document.name()].contains(&&*rule.name)
    })
}

pub fn summary(run: &ReleaseRun<'_>, findings: &[Finding]) -> HealthInfo {
    let counts =
        |it: &&Finding| it.health != Health::Healthy && !(it.is_missing() && is_ignored(run, it.document));
    let (unknown, unhealthy): (Vec<_>, Vec<_>) =
        findings.iter().filter(counts).partition(|it| matches!(it.health, Health::Unknown(_)));
    let (healthy, telling) = match (unhealthy.is_empty(), unknown.is_empty()) {
        (true, true) => return HealthInfo { healthy: Some(true), message: "every object is healthy".into() },
        (true, false) => (None, unknown),
        (false, _) => (Some(false), unhealthy),
    };
    let mut lines: Vec<_> = telling.iter().take(NAMED).filter_map(|it| it.described()).collect();
    lines.extend((telling.len() > NAMED).then(|| format!("and {} more", telling.len() - NAMED)));
    HealthInfo { healthy, message: lines.join("\n") }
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
