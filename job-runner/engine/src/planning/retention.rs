//! The records that `maxHistory` must spare: the way back, and the only word of objects that are still to be removed.

use std::collections::HashSet;

use job_runner_core::{
    Result,
    formats::manifest::Document,
    plan::{Step, effects::marks},
    record::{History, Record, Status, retention},
};
use serde_json::Value;

use crate::run::ReleaseRun;

/// What is trimmed if one more revision succeeds.
pub(super) fn step(run: &ReleaseRun<'_>, history: &History) -> Option<Step> {
    let superseded = |record: &Record| Record { status: Status::Superseded, ..record.clone() };
    let records: Vec<_> = history.records.iter().map(superseded).chain([Record::default()]).collect();
    let excess = retention::excess(&records, &[], run.spec().max_history());
    (!excess.is_empty()).then_some(Step::TrimRecords(excess))
}

async fn last_that_worked(run: &ReleaseRun<'_>, history: &History) -> Option<u32> {
    for record in history.records.iter().rev() {
        if history.has_worked(run.target, record).await.unwrap_or(false) {
            return Some(record.revision);
        }
    }
    None
}

/// Those in effect, and those whose successor's run may have ended before it deleted what they dropped. Newest first.
fn may_list_objects(history: &History) -> Vec<&Record> {
    let interrupted = history.records.windows(2).rev().take_while(|pair| pair[1].is_of_unfinished_run());
    let mut records = history.in_effect();
    records.extend(interrupted.map(|pair| &pair[0]));
    records.sort_by_key(|record| std::cmp::Reverse(record.revision));
    records.dedup();
    records
}

/// For a helm that is about to add a revision. It looks at no object, so it spares more than it must.
pub async fn limit_for_helm(run: &ReleaseRun<'_>, history: &History) -> u32 {
    let mut needed: Vec<_> = may_list_objects(history).iter().map(|record| record.revision).collect();
    needed.extend(last_that_worked(run, history).await);
    retention::limit_for_helm(&history.records, &needed, run.spec().max_history())
}

async fn is_still_to_go(run: &ReleaseRun<'_>, document: &Document) -> Result<bool> {
    let live = run.live_unless_forbidden(document).await?;
    let is_meant_to_stay = |live: &Value| {
        document.holds_other_objects()
            || document.is_kept()
            || marks::kept_by(live).is_some() && !marks::is_deferred(live)
    };
    Ok(live.is_some_and(|live| {
        marks::release_of(&live) == Some(run.declared.release()) && !is_meant_to_stay(&live)
    }))
}

/// The revisions to delete now.
pub async fn excess(run: &ReleaseRun<'_>, history: &History) -> Result<Vec<u32>> {
    let mut needed = Vec::from_iter(last_that_worked(run, history).await);
    let mut listed = HashSet::new();
    for record in may_list_objects(history) {
        let objects = history.open(run.target, record).await?.objects;
        let mut is_needed = Some(record) == history.last() || record.status == Status::Deployed;
        for document in objects.iter().filter(|document| !listed.contains(&document.id(run.namespace()))) {
            is_needed = is_needed || is_still_to_go(run, document).await?;
        }
        if is_needed {
            needed.push(record.revision);
            listed.extend(objects.iter().map(|document| document.id(run.namespace())));
        }
    }
    Ok(retention::excess(&history.records, &needed, run.spec().max_history()))
}
