//! A custom resource goes before the workloads of its release, as one of them may be the controller of its finalizer.

use serde_json::Value;

use super::{
    effects::{Subject, marks, pod_specs::pod_spec},
    guards::Ruling,
    record::{History, Past},
    repair::merge::Lists,
    run::ReleaseRun,
};
use crate::{Result, cluster::unless_forbidden, formats::manifest::Document};

/// When an object goes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// As under helm. One whose server is down would refuse the other deletions.
    Webhooks,
    CustomResources,
    Rest,
}

pub fn stage(document: &Document) -> Stage {
    if document.group() == "admissionregistration.k8s.io" && document.kind().ends_with("WebhookConfiguration")
    {
        Stage::Webhooks
    } else if Lists::of(document) == Lists::Whole && document.kind() != "APIService" && !document.is_crd() {
        Stage::CustomResources
    } else {
        Stage::Rest
    }
}

pub fn removed(ruling: &Ruling, at: Stage) -> impl Iterator<Item = &Subject> {
    let subjects = ruling.rows().iter().filter(|row| row.is_removed()).map(|row| &row.subject);
    subjects.filter(move |subject| stage(&subject.document) == at)
}

/// Whether a custom resource with a finalizer is removed along with a workload.
pub fn are_awaited(ruling: &Ruling) -> bool {
    let has_finalizer =
        |live: &Value| live["metadata"]["finalizers"].as_array().is_some_and(|all| !all.is_empty());
    removed(ruling, Stage::CustomResources).any(|subject| subject.live.as_ref().is_some_and(has_finalizer))
        && removed(ruling, Stage::Rest).any(|subject| pod_spec(subject.document.value()).is_some())
}

async fn is_still_to_go(run: &ReleaseRun<'_>, document: &Document) -> Result<bool> {
    let Some(address) = run.target.address_of(document, run.namespace()).await? else { return Ok(false) };
    let live = unless_forbidden(run.target.get::<Value>(&address).await)?.flatten();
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
