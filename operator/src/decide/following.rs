//! `upgradePolicy: Newest` behind dependencies that follow too. A run that finds a newer version holds it back until
//! each of those has looked for its own since, so a canary meets a version first whatever the intervals are.

use helm_job_api::{
    HelmChart, Outcome, Reason, Report,
    source::UpgradePolicy,
    status::{Followed, HelmChartStatus},
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::Observed;

fn takes_newest(chart: &HelmChart) -> bool {
    chart.spec.chart.upgrade_policy == UpgradePolicy::Newest
}

/// Whether a check is under way that may be upgrading it, though it is Ready.
pub fn may_be_upgrading(chart: &HelmChart) -> bool {
    takes_newest(chart)
        && chart.status.iter().filter_map(|status| status.active_run()).any(|run| !run.only_health)
}

/// For a run that starts now. `None` if it may take any version.
pub fn cleared_version(observed: &Observed) -> Option<String> {
    let upstream = observed.facts.upstream.charts.values().map(|stored| &stored.chart);
    let followers: Vec<_> =
        upstream.filter(|other| takes_newest(other) && other.spec.interval.is_some()).collect();
    if followers.is_empty() || !takes_newest(&observed.stored.chart) {
        return None;
    }
    let Followed { held_back, held_since, .. } = &observed.status.followed;
    let has_had_turn =
        |other: &&HelmChart| other.status.iter().any(|status| status.followed.newest_at >= *held_since);
    Some(if followers.iter().all(has_had_turn) { held_back.clone() } else { String::new() })
}

/// Whether a version that was held back may be taken now, and no run has tried that.
pub fn is_due(observed: &Observed) -> bool {
    let status = observed.status;
    let cleared = cleared_version(observed);
    !status.followed.held_back.is_empty()
        && takes_newest(&observed.stored.chart)
        && cleared.as_ref().is_none_or(|version| !version.is_empty())
        && status.last_run.as_ref().is_some_and(|last| last.only_health || last.cleared_version != cleared)
}

/// Takes in the report of the run under way.
pub fn note(status: &mut HelmChartStatus, chart: &HelmChart, report: &Report, now: Timestamp) {
    let Some(run) = status.last_run.as_ref().filter(|run| !run.only_health) else { return };
    let (followed, found) = (&mut status.followed, &report.following);
    let is_done = report.outcome == Outcome::Succeeded && report.reason != Reason::AwaitingApproval;
    if !takes_newest(chart) {
        *followed = Followed::default();
    } else if found.held_back.is_empty() && is_done && !found.is_unknown {
        *followed = Followed { newest_at: run.started_at.clone(), ..Followed::default() };
    } else if !found.held_back.is_empty() && found.held_back != followed.held_back {
        followed.held_back.clone_from(&found.held_back);
        followed.held_since = Some(Time(now));
    }
}
