//! Returning to an earlier revision, under the same guards as an upgrade.

use helm_job_api::{
    Reason,
    chart::OnFailure,
    names::{
        INVENTORY_LABEL, ORPHAN_LABEL, OWNER_CLUSTER_LABEL, OWNER_LABEL, OWNER_NAMESPACE_LABEL,
        PIPELINE_STEP_LABEL, PRE_UNINSTALL_LABEL, PRUNE_VOLUMES_LABEL, TAKEN_FROM_LABEL, UNFINISHED_LABEL,
    },
};
use job_runner_core::{
    Failure, Result,
    formats::manifest::{Event, ObjectId},
    plan::effects::{Intent, Operation, Terms, Volumes},
    record::{History, LabelChanges, Past, Record, Revision, is_local, label_changes},
};

use super::revision;
use crate::{owner, run::ReleaseRun, secrets};

/// The labels that say whose a release is.
const OF_OWNER: [&str; 9] = [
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

pub struct Rollback {
    /// With the newest revision as the base.
    pub past: Past,
    pub target: Revision,
    /// For the revision that it makes.
    pub labels: LabelChanges,
    /// Someone has asked for it, and it does not follow a failure.
    pub is_requested: bool,
    is_server_side: bool,
    taken_over: Vec<ObjectId>,
    volumes: Volumes,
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

/// What a rollback that has failed was to return to. Helm may have overwritten the description that named it, and has
/// copied its chart, values and manifest.
async fn unreached<'a>(
    run: &ReleaseRun<'_>,
    history: &History,
    earlier: &'a [Record],
) -> Result<Option<&'a Record>> {
    let newest = &history.body;
    if history.deployed() == history.last() || !newest.may_be_of_rollback() {
        return Ok(None);
    }
    for record in earlier.iter().rev() {
        let body = history.body_of(run.target, record).await?;
        let is_copied = body.seal() == newest.seal() && body.values() == newest.values();
        if is_copied && history.has_worked(run.target, record).await? {
            return Ok(Some(record));
        }
    }
    Ok(None)
}

/// The revision that was asked for, or that a failed rollback was, or else the newest earlier one that worked.
async fn chosen<'a>(run: &ReleaseRun<'_>, history: &'a History, wanted: Option<u32>) -> Result<&'a Record> {
    let Some((_, earlier)) = history.records.split_last() else {
        return Err(Failure::invalid(format!("{run} is not installed"), "check the name and the namespace"));
    };
    let found = match wanted {
        Some(revision) => history.records.iter().find(|record| record.revision == revision),
        None if let Some(record) = unreached(run, history, earlier).await? => Some(record),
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

/// The failure of a run that has been rolled back, or could not be.
pub fn explained(failure: Failure, good: u32, rollback: Result<()>) -> Failure {
    match rollback {
        Ok(()) => {
            let context = format!("rolled back to revision {good} after {}", failure.reason);
            Failure { reason: Reason::RolledBack, ..failure.within(context) }
        }
        Err(second) => {
            failure.with_detail(&format!("the rollback to revision {good} failed too: {}", second.message))
        }
    }
}

/// The revision to return to, if the newest is of a superseded run that asked for a rollback.
pub async fn due(run: &ReleaseRun<'_>, history: &History) -> Option<u32> {
    let is_due = run.spec().on_failure == OnFailure::Rollback
        && history.body.rollback_due.is_some()
        && history.ends_in_unfinished_run();
    if !is_due {
        return None;
    }
    last_good(run, history, history).await.filter(|good| *good != history.revision())
}

impl Rollback {
    /// `also` are revisions whose objects may exist, beside those in effect.
    async fn to(run: &ReleaseRun<'_>, history: &History, target: &Record, also: &[u32]) -> Result<Self> {
        secrets::learn_of(run, history, target, None).await;
        let in_effect = history.in_effect();
        let is_read = |record: &&Record| {
            in_effect.contains(record) || also.contains(&record.revision) || Some(*record) == history.last()
        };
        let records = history.records.iter().filter(is_read).collect();
        let as_before = history.body.uses_server_side_apply();
        Ok(Self {
            target: history.open(run.target, target).await?,
            past: history.past(run.target, records, history.last()).await?,
            labels: label_changes(
                OF_OWNER.map(|key| (key, history.last().and_then(|it| it.label(key)).map(Into::into))),
            ),
            is_requested: false,
            is_server_side: run.workspace.helm.is_v4().await? && run.spec().server_side.unwrap_or(as_before),
            taken_over: Vec::new(),
            volumes: Volumes::AsDeclared,
        })
    }

    /// The release stays whose it is, and reads as changed by hand.
    pub async fn on_request(run: &ReleaseRun<'_>, history: &History, wanted: Option<u32>) -> Result<Self> {
        // With no HelmChart there is none to suspend, so an owner is not stood in for.
        if !run.declared.origin.is_empty() {
            owner::stand_in(run, history).await;
        }
        owner::check(run, history).await?;
        let record = chosen(run, history, wanted).await?;
        secrets::learn_without_inputs(run, history).await;
        let rollback = Self::to(run, history, record, &[]).await?;
        let target = &rollback.target;
        if target.is_foreign && run.request().is_some() {
            let message = format!(
                "revision {} is not known to be job-runner's, and is not applied with the Job's rights",
                record.revision
            );
            let hint =
                "read it with `helm get all --revision`, then roll back with your own rights, by --local";
            return Err(Failure::new(Reason::OwnedByOther, message, hint));
        }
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
        Ok(Self { is_requested: true, ..rollback })
    }

    /// For `onFailure`. `history` ends in the failed revision, which took `taken_over` over and did not make them.
    /// `earlier` were in effect before it.
    pub async fn after_failure(
        run: &ReleaseRun<'_>,
        history: &History,
        good: u32,
        earlier: &[u32],
        taken_over: Vec<ObjectId>,
    ) -> Result<Self> {
        let Some(record) = history.records.iter().find(|it| it.revision == good) else {
            return Err(Failure::new(Reason::HelmFailed, "its record is gone", "raise release.maxHistory"));
        };
        let mut rollback = Self::to(run, history, record, earlier).await?;
        if rollback.target.is_foreign {
            let message =
                "that revision is not known to be job-runner's, and is not applied with this run's rights";
            return Err(Failure::new(Reason::OwnedByOther, message, "correct the spec and apply again"));
        }
        let asked_for = run.spec().release.labels.keys().map(String::as_str);
        let failed = history.last();
        rollback.labels.extend(label_changes(
            asked_for.map(|key| (key, failed.and_then(|it| it.label(key)).map(Into::into))),
        ));
        rollback.labels.insert(UNFINISHED_LABEL.into(), Some((history.revision() + 1).to_string()));
        Ok(Self { taken_over, ..rollback })
    }

    /// For the revision of a superseded run. This run's spec may not have been approved, so it deletes no data.
    pub async fn of_superseded(run: &ReleaseRun<'_>, history: &History, good: u32) -> Result<Self> {
        secrets::learn_without_inputs(run, history).await;
        let taken_over = history.body.rollback_due.clone().unwrap_or_default().taken_over;
        let rollback = Self::after_failure(run, history, good, &[], taken_over).await?;
        Ok(Self { volumes: Volumes::Keep, ..rollback })
    }

    pub fn intent(&self, run: &ReleaseRun<'_>) -> Intent<'_> {
        let terms = Terms {
            operation: Operation::Rollback,
            events: revision::events(run, [Event::PreRollback, Event::PostRollback]),
            is_server_side: self.is_server_side,
            volumes: self.volumes,
            ..Terms::default()
        };
        Intent {
            objects: self.target.objects.clone(),
            hooks: self.target.hook_documents(),
            taken_over: self.taken_over.clone(),
            ..Intent::new(terms, &self.past)
        }
    }
}
