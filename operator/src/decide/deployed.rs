//! What helm marks as deployed now, whatever the last run left.

use helm_job_api::{
    HelmChart, Outcome, Reason, Report,
    chart::DriftMode,
    release_record::Status,
    report::ChartInfo,
    status::{Action, HelmChartStatus, ShownRelease},
};

use super::{
    Observed,
    conditions::{self, Readiness, Stage},
    drift, rollback,
};
use crate::model::release_record::{RecordView, belong_to, live};

fn left_revision(status: &HelmChartStatus) -> u32 {
    status.release.as_ref().map_or(0, |release| release.revision)
}

/// All that is known of a chart whose version is not. `revision` is 0 if none is deployed.
fn without_version(known: &ChartInfo, revision: u32) -> ChartInfo {
    ChartInfo {
        name: known.name.clone(),
        latest_version: known.latest_version.clone(),
        revision,
        ..ChartInfo::default()
    }
}

/// Whether the release that a run left has been uninstalled by someone else, or is being so.
pub fn is_gone(observed: &Observed) -> bool {
    let status = observed.status;
    let was_installed = left_revision(status) > 0
        && status.outcome().is_some_and(|result| result.succeeded)
        && observed.stored.chart.metadata.deletion_timestamp.is_none();
    let has_none = |all: &[RecordView]| live(all).is_none_or(|newest| newest.status == Status::Uninstalling);
    was_installed && observed.facts.records.as_deref().map_or(status.lacks_release, has_none)
}

/// No HelmChart is Ready without its release.
pub fn unless_gone(observed: &Observed, readiness: Readiness) -> Readiness {
    if readiness.stage != Stage::Ready || !is_gone(observed) {
        return readiness;
    }
    let chart = &observed.stored.chart;
    let (name, namespace) = (conditions::argument(chart), chart.own_namespace());
    let (stage, next) = match chart.spec.drift.mode {
        _ if chart.spec.is_suspended() => {
            (Stage::Stalled, "it is suspended, so no run installs it again".into())
        }
        DriftMode::Correct => (Stage::Waiting, "drift.mode Correct installs it again".into()),
        _ => {
            (Stage::Stalled, format!("hint: `job-runner reconcile {name} -n {namespace}` installs it again"))
        }
    };
    let message = format!("the release was uninstalled by someone else\n{next}");
    Readiness { recheck: readiness.recheck, ..Readiness::new(stage, Reason::ReleaseMissing, message) }
}

fn are_anothers(records: &[RecordView], chart: &HelmChart) -> bool {
    !belong_to(records, chart) && live(records).is_some_and(|newest| newest.owner.is_some())
}

/// The newest revision, where that is not the one that the last run left, however it ended. 0 if there is none, or if
/// the records are not watched.
fn revision_by_others(observed: &Observed) -> Option<u32> {
    let (status, records) = (observed.status, observed.facts.records.as_deref());
    let is_at_rest = left_revision(status) > 0
        && status.active_run().is_none()
        && records.is_some_and(|records| !are_anothers(records, &observed.stored.chart));
    let newest = records.and_then(live).map_or(0, |newest| newest.revision);
    let is_by_hand =
        drift::shows_change_by_hand(status) && !rollback::is_last_run(&observed.stored.chart, status);
    let counts = is_at_rest || is_by_hand || is_gone(observed);
    (counts && newest != left_revision(status)).then_some(newest)
}

/// For `status.chart`. The labels of a record do not name its chart, so after plain helm the version is not known.
pub fn chart(observed: &Observed) -> Option<ChartInfo> {
    let (helm_chart, status) = (&observed.stored.chart, observed.status);
    let known = status.chart.as_ref()?;
    let Some(records) = observed.facts.records.as_deref().filter(|_| status.active_run().is_none()) else {
        let is_unknown = observed.facts.records.is_none() && rollback::is_local(helm_chart, status);
        return Some(if is_unknown { without_version(known, left_revision(status)) } else { known.clone() });
    };
    let all_deployed = records.iter().filter(|record| record.status == Status::Deployed);
    let is_own = belong_to(records, helm_chart);
    let Some(deployed) = live(records)
        .and(all_deployed.max_by_key(|it| it.revision))
        .filter(|_| !are_anothers(records, helm_chart))
    else {
        return Some(without_version(known, 0));
    };
    // Format 2 has the chart of the last successful run, and no revision.
    let is_of_last_success =
        known.revision == 0 && deployed.is_completed && deployed.revision <= left_revision(status);
    let is_known =
        !known.version.is_empty() && is_own && (known.revision == deployed.revision || is_of_last_success);
    Some(match &deployed.chart {
        _ if is_known => ChartInfo { revision: deployed.revision, ..known.clone() },
        Some(noted) => {
            let [version, app_version] =
                [&noted.version, &noted.app_version].map(|it| helm_job_api::text::one_line(it));
            ChartInfo { version, app_version, ..without_version(known, deployed.revision) }
        }
        None => without_version(known, deployed.revision),
    })
}

/// Whether the records say other than status does. A watch that lags can make it seem so.
pub fn is_news(observed: &Observed) -> bool {
    let status = observed.status;
    let shows_gone = conditions::find(&status.conditions, "Ready")
        .is_some_and(|ready| ready.reason.parse() == Ok(Reason::ReleaseMissing));
    let version = |chart: Option<ChartInfo>| chart.map(|chart| chart.version);
    let was_gone = shows_gone && status.outcome().is_some_and(|result| result.succeeded);
    is_gone(observed) != was_gone
        || revision_by_others(observed).is_some_and(|revision| revision != status.shown.revision)
        || version(chart(observed)) != version(status.chart.clone())
}

/// What `kubectl get` shows, once status has its chart.
pub fn shown(observed: &Observed) -> ShownRelease {
    let status = observed.status;
    let chart = status.chart.clone().unwrap_or_default();
    let revision = revision_by_others(observed).unwrap_or(left_revision(status).max(chart.revision));
    let is_unknown = chart.version.is_empty() && chart.revision > 0;
    ShownRelease { version: if is_unknown { "unknown".into() } else { chart.version }, revision }
}

/// Takes in what the run that has just ended says of the deployed chart.
pub fn note(status: &mut HelmChartStatus, report: &Report) {
    let action = status.last_run.as_ref().map(|run| run.action);
    let revision = report.release.as_ref().map_or(0, |release| release.revision);
    let has_applied = report.outcome == Outcome::Succeeded && report.reason != Reason::AwaitingApproval;
    let is_same =
        |one: &&ChartInfo, other: &ChartInfo| (&one.name, &one.version) == (&other.name, &other.version);
    let known = status.chart.as_ref();
    let found = match (&report.deployed, &report.chart) {
        (Some(deployed), _) if deployed.revision > 0 => {
            // A record has no digest and no commit.
            let is_runs_own = deployed.revision == revision
                && known.is_none_or(|it| it.revision != revision)
                && report.reason != Reason::RolledBack;
            let fuller = if is_runs_own { report.chart.as_ref() } else { known };
            Some(ChartInfo {
                revision: deployed.revision,
                ..fuller.filter(|it| is_same(it, deployed)).unwrap_or(deployed).clone()
            })
        }
        (Some(_), own) => known.or(own.as_ref()).map(|chart| without_version(chart, 0)),
        (None, Some(own)) if has_applied && matches!(action, Some(Action::Apply | Action::Rollback)) => {
            Some(ChartInfo { revision, ..own.clone() })
        }
        (None, Some(own)) if known.is_none() && report.reason != Reason::AwaitingApproval => {
            Some(without_version(own, 0))
        }
        _ => None,
    };
    let Some(mut found) = found else { return };
    // Only a check looks for the latest version.
    if let Some(known) = known.filter(|known| known.name == found.name && found.latest_version.is_empty()) {
        found.latest_version.clone_from(&known.latest_version);
    }
    status.chart = Some(found);
}
