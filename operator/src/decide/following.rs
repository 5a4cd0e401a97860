//! `upgradePolicy: Newest` behind dependencies that follow too. A run that finds a newer version holds it back until
//! each of those has looked for its own since, so a canary meets a version first whatever the intervals are.
//! One that has the same chart must also have deployed that version, or a newer one. A version is also held back for
//! a soak, a window, and a turn in a wave.

use helm_job_api::{
    HelmChart, Outcome, Reason, Report,
    status::{Followed, HelmChartStatus},
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{Observed, timing};

fn takes_newest(chart: &HelmChart) -> bool {
    chart.spec.follows_versions()
}

pub fn has_same_chart(one: &HelmChart, other: &HelmChart) -> bool {
    let [one, other] = [one, other].map(|it| &it.spec.chart);
    (&one.url, &one.name, &one.git) == (&other.url, &other.name, &other.git)
}

/// For a chart from git, its commit.
pub fn deployed_version(status: &HelmChartStatus) -> Option<&str> {
    Some(status.chart.as_ref()?.followed_version()).filter(|version| !version.is_empty())
}

fn parsed(version: &str) -> Option<semver::Version> {
    version.trim_start_matches('v').parse().ok()
}

pub fn has_reached(deployed: &str, version: &str) -> bool {
    deployed == version
        || parsed(deployed).zip(parsed(version)).is_some_and(|(deployed, version)| deployed > version)
}

pub fn oldest<'a>(versions: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    versions.min_by_key(|version| parsed(version))
}

/// Whether a check is under way that may be upgrading it, though it is Ready.
pub fn may_be_upgrading(chart: &HelmChart) -> bool {
    takes_newest(chart)
        && chart.status.iter().filter_map(|status| status.active_run()).any(|run| !run.only_health)
}

/// For a run that starts now. `None` if it may take any version.
pub fn cleared_version(observed: &Observed) -> Option<String> {
    let chart = &observed.stored.chart;
    let turn = timing::turn(observed);
    let is_out_of_time = || {
        turn.is_none() && chart.membership().is_some()
            || timing::soak(observed).is_some()
            // A plan may be made at any time.
            || !chart.spec.needs_approval() && timing::window(observed).is_some()
    };
    if takes_newest(chart) && is_out_of_time() {
        return Some(String::new());
    }
    turn.and_then(|turn| turn.cleared_version.clone()).or_else(|| cleared_by_dependencies(observed))
}

pub fn cleared_by_dependencies(observed: &Observed) -> Option<String> {
    let upstream = observed.facts.upstream.charts.values().map(|stored| &stored.chart);
    let followers: Vec<_> =
        upstream.filter(|other| takes_newest(other) && other.spec.interval.is_some()).collect();
    if followers.is_empty() || !takes_newest(&observed.stored.chart) {
        return None;
    }
    let own = &observed.stored.chart;
    let mut canaries = followers.iter().filter(|other| has_same_chart(own, other));
    if deployed_version(observed.status).is_none() {
        // A first install has no version to keep meanwhile, and takes theirs.
        let versions = canaries.filter_map(|canary| deployed_version(canary.status.as_ref()?));
        return Some(oldest(versions).unwrap_or_default().into());
    }
    let Followed { held_back, held_since, .. } = &observed.status.followed;
    let has_had_turn =
        |other: &&HelmChart| other.status.iter().any(|status| status.followed.newest_at >= *held_since);
    // One that was pinned to get away from a version has had its turn, and has not passed it.
    let has_reached = |canary: &&HelmChart| {
        canary.status.as_ref().and_then(deployed_version).is_some_and(|its| has_reached(its, held_back))
    };
    Some(if followers.iter().all(has_had_turn) && canaries.all(has_reached) {
        held_back.clone()
    } else {
        String::new()
    })
}

/// Whether a version that was held back may be taken now, and no run has tried that.
pub fn is_due(observed: &Observed) -> bool {
    let status = observed.status;
    if status.followed.held_back.is_empty() || !takes_newest(&observed.stored.chart) {
        return false;
    }
    let cleared = cleared_version(observed);
    cleared.as_ref().is_none_or(|version| !version.is_empty())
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
