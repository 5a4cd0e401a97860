//! Returning to an earlier revision, under the same guards as an upgrade.

use helm_job_api::{
    Reason,
    names::{
        INVENTORY_LABEL, ORPHAN_LABEL, OWNER_CLUSTER_LABEL, OWNER_LABEL, OWNER_NAMESPACE_LABEL,
        PIPELINE_STEP_LABEL, PRE_UNINSTALL_LABEL, PRUNE_VOLUMES_LABEL, TAKEN_FROM_LABEL, UNFINISHED_LABEL,
    },
    report::ChartInfo,
};
use job_runner_core::{
    Failure, Result,
    formats::manifest::{Event, ObjectId},
    plan::effects::{Intent, Operation, Terms},
    record::{History, LabelChanges, Past, Record, Revision, is_local},
};

use crate::{
    diagnose, observe, owner,
    planning::revision::{self, NextRevision},
    run::{Done, ReleaseRun},
    secrets,
    transaction::{self, Writer},
};

fn intent<'a>(run: &ReleaseRun<'_>, past: &'a Past, good: &Revision, is_server_side: bool) -> Intent<'a> {
    let events = revision::events(run, [Event::PreRollback, Event::PostRollback]);
    let terms = Terms { operation: Operation::Rollback, events, is_server_side, ..Terms::default() };
    Intent { objects: good.objects.clone(), hooks: good.hook_documents(), ..Intent::new(terms, past) }
}

/// What `onFailure` returns to: the newest revision since the install that worked, if that is the run's own, and else
/// the deployed one.
pub async fn last_good(run: &ReleaseRun<'_>, before: &History, after: &History) -> Option<u32> {
    let deployed = before.deployed()?.revision;
    for record in after.records.iter().rev().filter(|record| record.revision <= deployed) {
        let Ok(body) = after.body_of(run.target, record).await else { break };
        if after.has_worked(run.target, record).await.unwrap_or(false) {
            return Some(if after.is_own(record, &body) { record.revision } else { deployed });
        }
        if body.was_written_by_install() {
            break;
        }
    }
    Some(deployed)
}

/// For `onFailure`. `after` is the history with the failed revision, which took `taken_over` over and did not make them.
pub async fn after_failure(
    writer: &Writer<'_>,
    attempted: &NextRevision<'_>,
    good: u32,
    after: &History,
    labels: &LabelChanges<'_>,
    taken_over: Vec<ObjectId>,
) -> Result<()> {
    let run = writer.run;
    run.progress().note(format!("rolling back to revision {good}"));
    let was_in_effect =
        |revision| attempted.past.revisions().any(|earlier| earlier.record.revision == revision);
    let records = after.records.iter().filter(|record| was_in_effect(record.revision)).chain(after.last());
    let past = after.past(run.target, records.collect(), after.last()).await?;
    let (Some(failed), Some(good)) = (&past.base, after.records.iter().find(|it| it.revision == good)) else {
        return Err(Failure::new(Reason::HelmFailed, "its record is gone", "raise release.maxHistory"));
    };
    secrets::learn_of(run, after, good, None).await;
    let good = &after.open(run.target, good).await?;
    if good.is_foreign {
        let message =
            "that revision is not known to be job-runner's, and is not applied with this run's rights";
        return Err(Failure::new(Reason::OwnedByOther, message, "correct the spec and apply again"));
    }
    let intent = Intent { taken_over, ..intent(run, &past, good, attempted.terms.is_server_side) };
    let mut labels = labels.clone();
    labels.insert(UNFINISHED_LABEL, Some((failed.record.revision + 1).to_string()));
    transaction::roll_back(writer, failed, good, &labels, &observe::clear(run, &intent).await?).await
}

async fn newest_that_worked<'a>(
    run: &ReleaseRun<'_>,
    history: &History,
    records: &'a [Record],
) -> Result<Option<&'a Record>> {
    for record in records.iter().rev() {
        if history.has_worked(run.target, record).await? {
            return Ok(Some(record));
        }
    }
    Ok(None)
}

/// The revision that was asked for, or else the newest earlier one that worked.
async fn chosen<'a>(run: &ReleaseRun<'_>, history: &'a History, wanted: Option<u32>) -> Result<&'a Record> {
    let Some((_, earlier)) = history.records.split_last() else {
        return Err(Failure::invalid(format!("{run} is not installed"), "check the name and the namespace"));
    };
    let found = match wanted {
        Some(revision) => history.records.iter().find(|record| record.revision == revision),
        None => newest_that_worked(run, history, earlier).await?,
    };
    found.ok_or_else(|| {
        let lacks = wanted
            .map_or("no earlier revision that worked".into(), |revision| format!("no revision {revision}"));
        let all: Vec<_> =
            history.records.iter().map(|record| format!("{} ({})", record.revision, record.status)).collect();
        Failure::invalid(format!("{run} has {lacks}"), format!("its revisions are {}", all.join(", ")))
    })
}

/// A rollback that someone has asked for.
struct Request {
    past: Past,
    target: Revision,
    is_server_side: bool,
}

impl Request {
    async fn load(run: &ReleaseRun<'_>, history: &History, wanted: Option<u32>) -> Result<Self> {
        // With no HelmChart there is none to suspend, so an owner is not stood in for.
        if !run.declared.origin.is_empty() {
            owner::stand_in(run, history).await;
        }
        owner::check(run, history).await?;
        let record = chosen(run, history, wanted).await?;
        secrets::learn_without_inputs(run, history).await;
        secrets::learn_of(run, history, record, None).await;
        let target = history.open(run.target, record).await?;
        let mut documents = target.objects.iter().chain(target.hooks.iter().map(|hook| &hook.document));
        if target.is_foreign
            && let Some(document) = documents.find(|it| !is_local(it, run.namespace()))
        {
            let message = format!(
                "revision {} is not known to be job-runner's, and {document} in it would be applied with your rights",
                record.revision
            );
            let hint = "read it with `helm get all --revision`, then pass --trust-records";
            return Err(Failure::new(Reason::OwnedByOther, message, hint));
        }
        let mut records = history.in_effect();
        records.extend(history.last().filter(|last| !records.contains(last)));
        let past = history.past(run.target, records, history.last()).await?;
        let is_server_side = run.workspace.helm.is_v4().await?
            && run.spec().server_side.unwrap_or(history.body.uses_server_side_apply());
        Ok(Self { past, target, is_server_side })
    }

    fn intent(&self, run: &ReleaseRun<'_>) -> Intent<'_> {
        intent(run, &self.past, &self.target, self.is_server_side)
    }
}

/// Gives the revision that a rollback would return to, unless a guard refuses it. Nothing is written.
pub async fn dry_run_rollback(run: &ReleaseRun<'_>, wanted: Option<u32>) -> Result<u32> {
    let request = Request::load(run, &run.history().await?, wanted).await?;
    observe::rule(run, &request.intent(run)).await.map(|_| request.target.record.revision)
}

/// The release stays whose it is, and reads as changed by hand.
pub async fn on_request(writer: &Writer<'_>, revision: u32) -> Result<Done> {
    let run = writer.run;
    let history = transaction::lock_and_recover(writer).await?;
    let request = Request::load(run, &history, Some(revision)).await?;
    let (target, newest) = (&request.target, request.past.base.as_ref().expect("it has a revision"));
    let of_owner = [
        INVENTORY_LABEL,
        ORPHAN_LABEL,
        OWNER_CLUSTER_LABEL,
        OWNER_LABEL,
        OWNER_NAMESPACE_LABEL,
        TAKEN_FROM_LABEL,
        PIPELINE_STEP_LABEL,
        PRE_UNINSTALL_LABEL,
        PRUNE_VOLUMES_LABEL,
    ];
    let labels = LabelChanges::from(of_owner.map(|key| (key, newest.record.label(key).map(String::from))));
    let judged = observe::clear(run, &request.intent(run)).await?;
    let chart = &target.body.chart.metadata;
    run.report().chart = Some(ChartInfo {
        name: chart.name.clone(),
        version: chart.version.clone(),
        app_version: chart.app_version.clone(),
        ..ChartInfo::default()
    });
    run.progress().note(format!("rolling {run} back to revision {revision}"));
    let rolled_back = async {
        transaction::roll_back(writer, newest, target, &labels, &judged).await?;
        transaction::await_health_checks(writer, target.objects.iter()).await
    };
    if let Err(failure) = rolled_back.await {
        return Err(match (failure.reason, run.history().await) {
            (Reason::NotReady, Ok(after)) => diagnose::explain_wait(run, failure, &after).await,
            (Reason::HookFailed, Ok(after)) => {
                diagnose::explain_hook(run, failure, &after, &writer.hook_logs).await
            }
            _ => failure,
        });
    }
    let (name, version, made) = (&chart.name, &chart.version, history.revision() + 1);
    Ok(Done(
        Reason::Done,
        format!("rolled {run} back to revision {revision} ({name} {version}), as revision {made}"),
    ))
}
