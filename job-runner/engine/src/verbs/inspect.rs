//! Looking at a release as it is: its revisions, and the health of its objects.

use std::time::Duration;

use helm_job_api::{
    Reason,
    approval::ApprovalInfo,
    names::COMMIT_LABEL,
    report::{Contents, HealthInfo},
};
use job_runner_core::{
    Result,
    formats::manifest::Document,
    health::Health,
    record::{Body, History, Record, Status},
    redact,
};
use serde::Serialize;

use crate::{
    contents,
    diagnose::{self, PodHealth},
    history, owner,
    run::{Done, ReleaseRun, Verb},
    secrets,
    source::git,
};

/// A report must not wait long for it.
const SURVEY_TIME: Duration = Duration::from_secs(20);
/// This is spent after a signal too.
const RECORDS_TIME: Duration = Duration::from_secs(3);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PastRevision {
    pub revision: u32,
    pub updated: Option<jiff::Timestamp>,
    pub status: Status,
    pub chart: String,
    pub version: String,
    pub app_version: String,
    /// For a chart from git.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    pub description: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<ApprovalInfo>,
    /// Helm completed it, and its run has not got through the health checks, tests and `postInstall`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unfinished: bool,
}

impl PastRevision {
    /// The chart, its version and its commit.
    pub fn origin(&self) -> String {
        let commit = self.commit.as_deref().map(|commit| format!(" at {}", git::short(commit)));
        format!("{} {}{}", self.chart, self.version, commit.unwrap_or_default())
    }
}

pub struct ObjectHealth {
    pub kind: String,
    pub name: String,
    /// Only if it names another than the release's.
    pub namespace: Option<String>,
    pub health: Health,
    pub cause: String,
    pub pods: Vec<PodHealth>,
}

pub struct Snapshot {
    pub newest: PastRevision,
    pub health: HealthInfo,
    pub objects: Vec<ObjectHealth>,
    /// Since when it has had this revision, and none of its objects has said that it came up.
    pub steady_since: jiff::Timestamp,
}

/// When an object last became Ready or Available, if it says so.
fn came_up_at(object: &serde_json::Value) -> Option<jiff::Timestamp> {
    let is_up = |it: &&serde_json::Value| {
        it["status"] == "True" && (it["type"] == "Ready" || it["type"] == "Available")
    };
    let times = helm_job_api::json::each(&object["status"]["conditions"]).filter(is_up);
    times.filter_map(|condition| condition["lastTransitionTime"].as_str()?.parse().ok()).max()
}

fn described(record: &Record, body: &Body) -> PastRevision {
    let (info, chart) = (&body.info, &body.chart.metadata);
    let is_attempt = record.is_of_unfinished_run() && body.rolled_back_to().is_none();
    PastRevision {
        revision: record.revision,
        updated: info.last_deployed.as_ref().and_then(|time| time.parse().ok()),
        status: info.status,
        chart: chart.name.clone(),
        version: chart.version.clone(),
        app_version: chart.app_version.clone(),
        // Until its run succeeds, a revision has the label of the one before.
        commit: record.label(COMMIT_LABEL).filter(|_| !is_attempt).map(Into::into),
        description: redact::text(info.description.as_deref().unwrap_or_default()),
        approval: ApprovalInfo::of_labels(&record.labels, record.revision),
        unfinished: is_attempt && matches!(info.status, Status::Deployed | Status::Superseded),
    }
}

/// Oldest first. A failed revision's description is helm's error, which may quote a secret.
pub async fn revisions(run: &ReleaseRun<'_>) -> Result<Vec<PastRevision>> {
    let (history, mut found) = (run.history().await?, Vec::new());
    for record in &history.records {
        let body = history.body_of(run.target, record).await?;
        if body.info.description.as_ref().is_some_and(|text| text.contains(": ")) {
            secrets::learn_of(run, &history, record, None).await;
        }
        found.push(described(record, &body));
    }
    Ok(found)
}

/// `None` if the release is not installed.
pub async fn snapshot(run: &ReleaseRun<'_>) -> Result<Option<Snapshot>> {
    let history = run.history().await?;
    let Some(record) = history.live() else { return Ok(None) };
    secrets::learn_without_inputs(run, &history).await;
    let documents = history.body.objects()?;
    let (findings, mut objects) = (diagnose::look(run, &documents, false).await, Vec::new());
    for finding in &findings {
        let (document, own) = (finding.document, run.namespace());
        objects.push(ObjectHealth {
            kind: document.kind().into(),
            name: document.name().into(),
            namespace: Some(document.namespace_or(own).to_owned()).filter(|namespace| namespace != own),
            health: finding.health.clone(),
            cause: finding.cause.clone(),
            pods: diagnose::pods_of(run, finding).await,
        });
    }
    objects.sort_by(|one, other| (&one.kind, &one.name).cmp(&(&other.kind, &other.name)));
    let newest = described(record, &history.body);
    // Helm sets this label when it has finished the revision.
    let finished =
        record.label("modifiedAt").and_then(|it| jiff::Timestamp::from_second(it.parse().ok()?).ok());
    let came_up = findings.iter().filter_map(|finding| came_up_at(finding.live()?));
    Ok(Some(Snapshot {
        steady_since: came_up
            .chain(finished)
            .chain(newest.updated)
            .max()
            .unwrap_or_else(jiff::Timestamp::now),
        newest,
        health: diagnose::summary(run, &findings).await,
        objects,
    }))
}

/// `None` for a release that is someone else's.
pub async fn health(run: &ReleaseRun<'_>) -> Result<Option<HealthInfo>> {
    let history = run.first_history().await?;
    if history.live().is_none() {
        let was_installed = run.request().is_none_or(|request| request.last_revision > 0);
        return Ok(Some(HealthInfo {
            healthy: was_installed.then_some(false),
            message: format!("{run} is not installed"),
            watch: None,
        }));
    }
    if owner::check(run, &history).await.is_err() {
        return Ok(None);
    }
    let found = diagnose::summary(run, &diagnose::look(run, &history.body.objects()?, false).await).await;
    if found.healthy != Some(true) {
        // An object's own message may quote a value, and the run may have ended before it read any.
        secrets::learn_without_inputs(run, &history).await;
    }
    Ok(Some(found))
}

/// Adds the release's health to the report of a run that has ended. `written` are the objects of its revision.
pub(super) async fn report_health(
    run: &ReleaseRun<'_>,
    written: Option<Vec<Document>>,
    result: &Result<Done>,
) {
    let written = written.filter(|_| result.is_ok());
    if result.as_ref().is_err_and(|it| matches!(it.reason, Reason::Superseded | Reason::ClusterUnreachable)) {
        return;
    }
    let survey = run.cancellation().unless_requested(async {
        match written {
            Some(objects) => {
                Ok(Some(diagnose::summary(run, &diagnose::look(run, &objects, false).await).await))
            }
            None => health(run).await,
        }
    });
    // Reading the records notes their newest revision, which a run that failed before that must not claim.
    let release = run.report().release.clone();
    let found = tokio::time::timeout(SURVEY_TIME, survey).await.ok().and_then(Result::ok).flatten();
    let mut report = run.report();
    (report.health, report.release) = (found, release);
}

/// Says what the deployed revision has, and which chart it is of where that need not be the report's own. `known` is
/// given if nothing was written, and `completed` if this run has made that revision.
pub(super) async fn report_deployed(
    run: &ReleaseRun<'_>,
    known: Option<History>,
    completed: Option<Contents>,
    verb: Verb,
    result: &Result<Done>,
) {
    let names_chart = match result {
        Ok(Done(reason, _)) => *reason == Reason::Unchanged && verb == Verb::Check,
        Err(failure) if matches!(failure.reason, Reason::OwnedByOther | Reason::ClusterUnreachable) => return,
        Err(_) => true,
    };
    let lacks_contents = run.request().is_some() && completed.is_none();
    let read = async {
        if let Some(found) = completed {
            contents::report(run, found, result.is_ok()).await;
        }
        if !names_chart && !lacks_contents {
            return Ok(());
        }
        let history = match known {
            Some(history) => history,
            None => history::load(run.target, run.namespace(), run.name()).await?,
        };
        if names_chart {
            let deployed = history.deployed_chart(run.target).await?;
            run.report().deployed = Some(deployed.unwrap_or_default());
        }
        // Anyone's HelmChart can name any release.
        if lacks_contents
            && history.last().and_then(Record::owner) == run.identity()
            && let Some(deployed) = history.live().and(history.deployed())
            && contents::are_wanted(run, deployed.revision)
        {
            contents::report(run, contents::of_record(run, &history, deployed).await?, false).await;
        }
        Result::<()>::Ok(())
    };
    let _ = tokio::time::timeout(RECORDS_TIME, read).await;
}
