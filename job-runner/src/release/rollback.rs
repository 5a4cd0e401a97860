//! Returning to the last good revision, under the same guards as an upgrade.

use helm_job_api::Reason;

use super::{
    effects::{Intent, Operation, Terms},
    observe,
    record::{History, LabelChanges},
    revision::{self, NextRevision},
    writer::{self, Writer},
};
use crate::{
    Failure, Result,
    formats::manifest::{Event, ObjectId},
};

/// `after` is the history with the failed revision, which took `taken_over` over and did not make them.
pub async fn roll_back(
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
    let (Some(failed), Some(good)) =
        (&past.base, past.others.iter().find(|other| other.record.revision == good))
    else {
        return Err(Failure::new(Reason::HelmFailed, "its record is gone", "raise release.maxHistory"));
    };
    if good.is_foreign {
        let message =
            "that revision is not known to be job-runner's, and is not applied with this run's rights";
        return Err(Failure::new(Reason::OwnedByOther, message, "correct the spec and apply again"));
    }
    let terms = Terms {
        operation: Operation::Rollback,
        events: revision::events(run, [Event::PreRollback, Event::PostRollback]),
        is_server_side: attempted.terms.is_server_side,
        ..Terms::default()
    };
    let intent = Intent {
        objects: good.objects.clone(),
        hooks: good.hook_documents(),
        taken_over,
        ..Intent::new(terms, &past)
    };
    writer::roll_back(writer, failed, good, labels, &observe::clear(run, &intent).await?).await
}
