//! Reports are true: the conditions of a HelmChart at rest.

use serde_json::Value;

use crate::{Actor, Finding, Object, Promise, Release, change::Moment, timeline::Timeline};

pub fn at_rest(timeline: &Timeline, at: Moment) -> Vec<Finding> {
    let mut findings = Vec::new();
    for chart in timeline.objects_of_kind("helmchart", at) {
        let last_run = &chart["status"]["lastRun"];
        if chart.is_terminating() || last_run["result"].is_null() && last_run["action"] != "Check" {
            continue;
        }
        let release = chart.declared_release();
        for check in [ready_but_not, healthy_but_not, change_unreported] {
            if let Some((check, detail)) = check(timeline, chart, &release, at) {
                findings.push(timeline.finding(Promise::TrueReports, check, &release, at, detail));
            }
        }
    }
    findings
}

/// The check's name, and what is wrong.
type Untrue = Option<(&'static str, String)>;

fn ready_but_not(timeline: &Timeline, chart: &Value, release: &Release, at: Moment) -> Untrue {
    if !chart.holds("Ready") {
        return None;
    }
    let Some(newest) = timeline.newest_record(release, at) else {
        // Records cannot be watched in another cluster.
        let is_watched = chart["spec"]["kubeConfig"].is_null();
        return is_watched
            .then(|| ("ready-but-gone", "its HelmChart is Ready, and it has no records".into()));
    };
    let changes = timeline.changes_of(release, 0..at);
    let maker = changes.iter().rfind(|change| change.creates_record())?;
    let detail =
        format!("its HelmChart is Ready, and the revision that its last run made is {}", newest.status());
    (matches!(maker.actor, Actor::Job(_))
        && !newest.is_deployed()
        && !timeline.is_touched_by_hand(release, maker.at..at))
    .then_some(("ready-but-failed", detail))
}

fn healthy_but_not(timeline: &Timeline, chart: &Value, release: &Release, at: Moment) -> Untrue {
    let workloads = timeline.objects_of_kind("deployment", at);
    let down = workloads.into_iter().find(|workload| {
        workload.owner().as_ref() == Some(release)
            && !workload.is_terminating()
            && workload["spec"]["replicas"] != 0
            && workload["status"]["availableReplicas"].is_null()
    })?;
    // Health cannot be watched in another cluster, and a suspended HelmChart starts no run.
    let is_followed = chart["spec"]["kubeConfig"].is_null() && chart["spec"]["suspend"] != true;
    (chart.holds("Healthy") && is_followed).then(|| {
        ("healthy-but-not", format!("its HelmChart is Healthy, and {} has no pod available", down.name()))
    })
}

/// Plain helm has made a revision since the last run.
fn change_unreported(timeline: &Timeline, chart: &Value, release: &Release, at: Moment) -> Untrue {
    let newest = timeline.newest_record(release, at).filter(|record| record.is_deployed())?.revision();
    let is_watched = chart["spec"]["kubeConfig"].is_null() && chart["spec"]["drift"]["mode"] != "Ignore";
    let is_behind = chart["status"]["release"]["revision"].as_u64().is_some_and(|known| known != newest);
    (chart.holds("Ready") && is_watched && is_behind && !chart.holds("Drifted")).then(|| {
        (
            "change-unreported",
            format!("its HelmChart is Ready, not Drifted, and does not know of revision {newest}"),
        )
    })
}
