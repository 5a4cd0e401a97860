//! Objects whose deletion a run put off until custom resources were gone, and did not get to.

use job_runner_core::{
    Result,
    formats::manifest::Document,
    plan::{
        effects::marks,
        finalizers::{Stage, stage},
    },
    record::{History, Past},
};

use crate::run::ReleaseRun;

async fn is_still_to_go(run: &ReleaseRun<'_>, document: &Document) -> Result<bool> {
    let live = run.live_unless_forbidden(document).await?;
    Ok(live.is_some_and(|live| {
        let is_going =
            stage(document) == Stage::CustomResources && !live["metadata"]["deletionTimestamp"].is_null();
        marks::release_of(&live) == Some(run.declared.release()) && (is_going || marks::is_deferred(&live))
    }))
}

/// Adds what a run dropped and did not get to delete, as it ended while it waited for finalizers. Helm has forgotten it.
pub async fn recall_deferred(run: &ReleaseRun<'_>, history: &History, past: &mut Past) -> Result<()> {
    let is_known = |past: &Past, revision| past.revisions().any(|known| known.record.revision == revision);
    for pair in history.records.windows(2).rev().take_while(|pair| pair[1].is_of_unfinished_run()) {
        if is_known(past, pair[0].revision) {
            continue;
        }
        // An old record that cannot be read holds nothing else up.
        let Ok(mut earlier) = history.open(run.target, &pair[0]).await else { continue };
        let known = past.revisions().flat_map(|revision| &revision.objects);
        let known: std::collections::HashSet<_> =
            known.map(|document| document.id(run.namespace())).collect();
        for document in std::mem::take(&mut earlier.objects) {
            if !known.contains(&document.id(run.namespace())) && is_still_to_go(run, &document).await? {
                earlier.objects.push(document);
            }
        }
        if !earlier.objects.is_empty() {
            earlier.hooks.clear();
            past.others.insert(0, earlier);
        }
    }
    Ok(())
}
