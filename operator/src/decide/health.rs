//! The `Healthy` condition: the last run's verdict, with what the release's workloads have done since. And when to
//! look again for a dependent.

use std::time::Duration;

use helm_job_api::{
    HelmChart,
    conditions::HEALTHY,
    report::{HealthInfo, HealthWatch},
    status::{Action, HelmChartStatus, LastHealth, Run},
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{
    Facts, Observed,
    conditions::{self, Statement},
    deployed,
    progress::elapsed,
    rollback,
};
use crate::model::{release_record::newest, workload::WorkloadId};

pub const UNHEALTHY: &str = "Unhealthy";
const SHORTEST_PAUSE: Duration = Duration::from_secs(3);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// For how long a workload may fall short before that is said, as it does whenever a pod is replaced.
const GRACE: Duration = Duration::from_secs(10);
/// The oldest verdict that opens a gate.
const FRESH_FOR: Duration = Duration::from_secs(30);
/// How many workloads a message names.
const NAMED: usize = 5;

fn stating(healthy: Option<bool>, message: impl Into<String>) -> Statement {
    let reason = healthy.map_or("NotChecked", |is_healthy| if is_healthy { HEALTHY } else { UNHEALTHY });
    Statement { holds: healthy, ..Statement::new(HEALTHY, false, reason, message) }
}

pub fn unknown(why: &str) -> Statement {
    stating(None, why)
}

fn time_of(last: &LastHealth) -> String {
    last.at.as_ref().map_or("the last run".into(), |at| helm_job_api::text::time(at.0))
}

/// A verdict as it was, with its time.
pub fn dated(last: &LastHealth) -> Statement {
    let HealthInfo { healthy, message, .. } = &last.found;
    match healthy {
        Some(true) => stating(*healthy, format!("every object was healthy at {}", time_of(last))),
        Some(false) if !last.is_migrated => stating(*healthy, format!("{message}\nas of {}", time_of(last))),
        _ => stating(*healthy, message),
    }
}

pub fn shown(status: &HelmChartStatus) -> Option<Statement> {
    conditions::find(&status.conditions, HEALTHY).map(Statement::of)
}

pub fn is_healthy(status: &HelmChartStatus) -> bool {
    shown(status).is_some_and(|shown| shown.holds == Some(true))
}

/// Whether a statement deserves an Event. That a new release is healthy does not.
pub fn deserves_event(before: Option<&Statement>, now: &Statement) -> bool {
    let was_unhealthy = before.is_some_and(|before| before.holds == Some(false));
    now.holds == Some(was_unhealthy)
}

/// A status of format 2 has its verdict only in the condition.
pub fn migrate(status: &mut HelmChartStatus) {
    let Some(Statement { holds, message, .. }) = shown(status).filter(|_| status.last_health.is_none())
    else {
        return;
    };
    let result = status.last_run.as_ref().and_then(|run| run.result.as_ref()).or(status.outcome());
    status.last_health = Some(LastHealth {
        found: HealthInfo { healthy: holds, message, watch: None },
        revision: status.release.as_ref().map_or(0, |release| release.revision),
        at: result.and_then(|result| result.finished_at.clone()),
        is_migrated: true,
    });
}

fn may_be_writing(status: &HelmChartStatus) -> bool {
    status.active_run().is_some_and(|run| !run.only_health)
}

/// Whether someone else has made a revision since the verdict.
fn is_outdated(status: &HelmChartStatus, facts: &Facts) -> bool {
    let seen = status.last_health.as_ref().map_or(0, |last| last.revision);
    let now = facts.records.as_deref().and_then(newest);
    seen > 0 && now.is_some_and(|now| now.revision > seen) && !may_be_writing(status)
}

/// `None` if no list of them holds, and so helm's marks have to tell.
pub fn listed_workloads<'a>(status: &'a HelmChartStatus, facts: &Facts) -> Option<&'a [String]> {
    status
        .last_health
        .as_ref()?
        .found
        .watch
        .as_ref()?
        .workloads
        .as_deref()
        .filter(|_| !is_outdated(status, facts))
}

/// Whether a run would list it. A Job may be one that deletes itself.
pub fn may_follow_unlisted(chart: &HelmChart, id: &WorkloadId) -> bool {
    let has_own_rule = chart.spec.health_checks.iter().any(|it| it.is_for("apps", id.kind));
    id.kind != "Job" && !has_own_rule && !chart.spec.ignores_object(id.kind, &id.key.name)
}

/// For a healthy verdict that lists no workloads: a list of those that there are, so that one is missed if it goes.
pub fn completed_watch(observed: &Observed) -> Option<HealthWatch> {
    let (status, facts) = (observed.status, observed.facts);
    let last = status.last_health.as_ref().filter(|last| last.found.healthy == Some(true))?;
    let watch = last.found.watch.clone().unwrap_or(HealthWatch {
        workloads: None,
        others: Some(true),
        is_partial: true,
    });
    let is_settled = elapsed(last.at.as_ref(), facts.now) >= GRACE && !may_be_writing(status);
    let names = facts.workloads.as_ref()?.keys().map(|id| format!("{}/{}", id.kind, id.key.name));
    (watch.workloads.is_none() && is_settled && !is_outdated(status, facts))
        .then(|| HealthWatch { workloads: Some(names.collect()), ..watch })
}

/// The time until the condition may change with no event.
pub fn changes_in(observed: &Observed) -> Option<Duration> {
    let (status, facts) = (observed.status, observed.facts);
    let views = facts.workloads.as_ref()?.values().flatten();
    let unlisted = status.last_health.iter().filter(|_| listed_workloads(status, facts).is_none());
    let since = views
        .filter_map(|view| view.short_since.map(Time))
        .chain(unlisted.filter_map(|last| last.at.clone()));
    let left = since.map(|since| GRACE.saturating_sub(elapsed(Some(&since), facts.now)));
    left.filter(|left| !left.is_zero()).min()
}

/// A line for each watched workload that is not healthy.
fn shortfalls(observed: &Observed) -> Vec<String> {
    let (status, facts) = (observed.status, observed.facts);
    let is_shown_unhealthy = shown(status).is_some_and(|shown| shown.holds == Some(false));
    let mut lines = Vec::new();
    for (WorkloadId { kind, key }, view) in facts.workloads.iter().flatten() {
        let shortfall = match view {
            // The run may have dropped it from the release.
            None if may_be_writing(status) && !is_shown_unhealthy => None,
            // It may be one that deletes itself.
            None if *kind == "Job" => None,
            None => Some("is missing, or has lost helm's marks"),
            Some(view) => {
                let has_lasted = elapsed(view.short_since.map(Time).as_ref(), facts.now) >= GRACE;
                view.shortfall.as_deref().filter(|_| has_lasted || is_shown_unhealthy)
            }
        };
        lines.extend(shortfall.map(|shortfall| format!("{kind} `{}` {shortfall}", key.name)));
    }
    lines
}

fn of_shortfalls(observed: &Observed, last: &LastHealth, mut lines: Vec<String>) -> Statement {
    let chart = &observed.stored.chart;
    let is_current = last.found.healthy == Some(false) && !is_outdated(observed.status, observed.facts);
    // The run has named the causes too.
    if is_current && lines.iter().take(NAMED).all(|line| last.found.message.contains(line)) {
        return dated(last);
    }
    let more = lines.len().saturating_sub(NAMED);
    lines.truncate(NAMED);
    lines.extend((more > 0).then(|| format!("and {more} more")));
    lines.push(format!(
        "hint: `job-runner status {} -n {}` names the causes",
        conditions::argument(chart),
        chart.own_namespace()
    ));
    stating(Some(false), lines.join("\n"))
}

/// A run's message without what it said of these, which have recovered. The lines of a cause are indented.
fn without<'a>(recovered: impl Iterator<Item = &'a WorkloadId>, message: &str) -> String {
    let starts = Vec::from_iter(recovered.map(|id| format!("{} `{}` ", id.kind, id.key.name)));
    let mut is_kept = true;
    let lines = message.lines().filter(|line| {
        if !line.starts_with(' ') {
            is_kept = !starts.iter().any(|start| line.starts_with(start));
        }
        is_kept
    });
    Vec::from_iter(lines).join("\n")
}

/// `None` until a run has ended.
pub fn statement(observed: &Observed) -> Option<Statement> {
    let (status, facts) = (observed.status, observed.facts);
    let last = status.last_health.as_ref()?;
    if observed.stored.chart.metadata.deletion_timestamp.is_some() {
        return shown(status);
    }
    if deployed::is_gone(observed) {
        return Some(stating(Some(false), "the release is not installed"));
    }
    let lines = shortfalls(observed);
    if !lines.is_empty() {
        return Some(of_shortfalls(observed, last, lines));
    }
    if is_outdated(status, facts)
        || facts.records.is_none() && rollback::is_local(&observed.stored.chart, status)
    {
        return Some(unknown("someone else has changed the release since it was looked at"));
    }
    let others = last.found.watch.as_ref().map_or(last.found.healthy, |watch| watch.others);
    Some(match (&facts.workloads, others) {
        (None, _) => shown(status)
            .filter(|shown| shown.holds == Some(false) && last.found.healthy == Some(true))
            .unwrap_or_else(|| dated(last)),
        (Some(workloads), Some(true)) if !workloads.is_empty() => stating(
            Some(true),
            format!("its workloads are healthy, and its other objects were at {}", time_of(last)),
        ),
        (Some(_), _) if last.found.watch.is_none() => dated(last),
        (Some(workloads), _) => {
            let found = HealthInfo {
                healthy: others,
                message: without(workloads.keys(), &last.found.message),
                watch: None,
            };
            dated(&LastHealth { found, ..last.clone() })
        }
    })
}

/// Whether the condition is about to turn. A watch that lags can make it seem so.
pub fn is_news(observed: &Observed) -> bool {
    let holds = |statement: Option<Statement>| statement.map(|it| it.holds);
    holds(statement(observed)) != holds(shown(observed.status))
}

/// Whether a dependency's verdict is recent enough for a run that has waited since then.
pub fn is_fresh(status: &HelmChartStatus, since: Timestamp, now: Timestamp) -> bool {
    let at = status.last_health.as_ref().and_then(|last| last.at.as_ref());
    at.is_some_and(|at| at.0.as_second() >= since.as_second() && elapsed(Some(at), now) <= FRESH_FOR)
}

/// Whether nothing but watched workloads can fall short, or be missed.
pub fn is_wholly_watched(status: &HelmChartStatus) -> bool {
    let watch = status.last_health.as_ref().and_then(|last| last.found.watch.as_ref());
    watch.is_some_and(|watch| watch.workloads.is_some() && !watch.is_partial)
}

/// Whether a verdict of format 2 may have been owed to workloads that have recovered. It does not say.
fn may_have_recovered(observed: &Observed, last: &Run) -> bool {
    let verdict = observed.status.last_health.as_ref();
    verdict.is_some_and(|it| it.is_migrated && it.found.healthy == Some(false))
        && observed.facts.workloads.as_ref().is_some_and(|all| !all.is_empty())
        && shortfalls(observed).is_empty()
        && (last.action != Action::Check || last.succeeded())
}

/// The time left until a Job looks at health. The longer it has been bad, the rarer that is.
pub fn look_due_in(observed: &Observed, last: &Run) -> Option<Duration> {
    let (status, facts) = (observed.status, observed.facts);
    if may_have_recovered(observed, last) {
        return Some(Duration::ZERO);
    }
    let awaited_since = facts.health_awaited_since?;
    let ended = last.result.as_ref()?.finished_at.as_ref()?;
    let has_looked = status.last_health.as_ref().is_some_and(|it| it.at.as_ref() >= Some(ended));
    let pause = match is_healthy(status) {
        true if is_fresh(status, awaited_since, facts.now) => return None,
        true if has_looked => Duration::ZERO,
        _ if ended.0.as_second() < awaited_since.as_second() => Duration::ZERO,
        true => FRESH_FOR,
        false => {
            let since =
                conditions::find(&status.conditions, HEALTHY).map(|shown| &shown.last_transition_time);
            (elapsed(since, ended.0) / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
        }
    };
    Some(pause.saturating_sub(elapsed(Some(ended), facts.now)))
}
