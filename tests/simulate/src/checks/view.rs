//! Reading HelmCharts and HelmPipelines as a user does.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;

use crate::{
    declared::Declared,
    steps::{self, Step, membership},
    store::{Key, Kind, Object, Store, items, text},
};

/// Null unless the condition is about the object's current generation.
pub fn condition<'a>(object: &'a Object, kind: &str) -> &'a Value {
    let is_it = |it: &&Value| it["type"] == kind && it["observedGeneration"] == object.generation();
    items(&object.status()["conditions"]).iter().find(is_it).unwrap_or(&Value::Null)
}

pub fn holds(object: &Object, kind: &str) -> bool {
    condition(object, kind)["status"] == "True"
}

/// The one of `Ready`, `Stalled` and `Reconciling` that holds.
pub fn stage(object: &Object) -> Option<&'static str> {
    ["Ready", "Stalled", "Reconciling"].into_iter().find(|kind| holds(object, kind))
}

pub fn reason(object: &Object) -> &str {
    text(&condition(object, "Ready")["reason"])
}

/// The reason and the first line of the message, for a finding.
pub fn says(object: &Object) -> String {
    let message = text(&condition(object, "Ready")["message"]).lines().next();
    format!("`{}: {}`", reason(object), message.unwrap_or("nothing about this generation"))
}

pub fn retries(chart: &Object) -> u64 {
    chart.spec()["retries"].as_u64().unwrap_or(3)
}

pub fn last_run(chart: &Object) -> &Value {
    &chart.status()["lastRun"]
}

pub fn active_run(chart: &Object) -> Option<&Value> {
    Some(last_run(chart)).filter(|run| !run.is_null() && run["result"].is_null())
}

/// Whether the first run of a shared Job has gone to a Job of its own, where it has a new number.
pub fn has_moved(old: &Object, new: &Object) -> bool {
    active_run(old).zip(active_run(new)).is_some_and(|(before, after)| {
        before["shared"]["isFirst"] == true
            && after["shared"].is_null()
            && ["startedAt", "inputs", "retry"].iter().all(|field| before[field] == after[field])
    })
}

pub fn action(run: &Value) -> &str {
    run["action"].as_str().unwrap_or("Apply")
}

pub fn chart_with_uid<'a>(store: &'a Store, uid: &str) -> Option<&'a Arc<Object>> {
    store.all(Kind::HelmChart).find(|chart| chart.uid == uid)
}

pub fn pipeline_of<'a>(chart: &Object, store: &'a Store) -> Option<&'a Arc<Object>> {
    store.all(Kind::HelmPipeline).find(|pipeline| chart.is_owned_by(pipeline))
}

/// The step that declares a HelmChart's release.
pub fn step_for<'a>(pipeline: &'a Object, chart: &Object, store: &'a Store) -> Option<Step<'a>> {
    steps::of(pipeline, store).into_iter().find(|step| step.releases.iter().any(|it| it.is_run_by(chart)))
}

/// Whether a HelmChart has what this step declares.
pub fn has_spec_of(chart: &Object, step: &Step) -> bool {
    step.content() == step.content_of(Declared::of(&chart.json))
}

/// Whether a step's HelmChart lacks what its pipeline declares for it.
pub fn is_unwritten(chart: &Object, store: &Store) -> bool {
    let pipeline = pipeline_of(chart, store).filter(|pipeline| !pipeline.is_deleting);
    let step = pipeline.and_then(|pipeline| step_for(pipeline, chart, store));
    step.is_some_and(|step| !has_spec_of(chart, &step))
}

/// Whether a former member keeps its release. Its pipeline must not declare that any more.
pub fn has_left(chart: &Object, pipeline: &Object, store: &Store) -> bool {
    let (noted, release) = (membership(chart), Declared::of(&chart.json).release());
    let steps = Vec::from_iter(steps::of(pipeline, store).into_iter().filter(Step::fans_out));
    let is_it = |other: &Declared| other.member.is_some_and(|it| noted["member"] == *it.key.name);
    let is_kept = match steps.iter().find(|step| noted["step"] == step.name) {
        Some(step) => step.spec["forEach"]["prune"] != true && !step.releases.iter().any(is_it),
        None => steps
            .iter()
            .any(|it| it.spec["release"]["name"] == *release.name && it.spec["forEach"]["prune"] != true),
    };
    let has_lost_cluster = release
        .cluster
        .as_ref()
        .is_some_and(|name| store.get(&Kind::Secret.key(&chart.key.namespace, name)).is_none());
    let has_lost_namespace = !release.is_remote() && is_terminating(&release.namespace, store);
    !text(&noted["member"]).is_empty() && (is_kept || has_lost_cluster) && !has_lost_namespace
}

/// Whether the newest revision is the one that this HelmChart's last run left.
pub fn is_as_left(chart: &Object, store: &Store) -> bool {
    let declared = Declared::of(&chart.json);
    let newest = declared.release().newest(store).filter(|it| it.owner() == Some(declared.identity()));
    newest.is_some_and(|it| it.is_completed() && chart.status()["release"]["revision"] == it.revision())
}

pub fn version(chart: &Object) -> &str {
    text(&chart.status()["chart"]["version"])
}

/// All that a HelmChart depends on, directly or not, whether or not it exists.
pub fn upstream(chart: &Object, store: &Store) -> BTreeSet<Key> {
    let mut found = BTreeSet::new();
    let mut next = Vec::from_iter(Declared::of(&chart.json).dependencies());
    while let Some(key) = next.pop() {
        if found.insert(key.clone()) {
            next.extend(store.get(&key).iter().flat_map(|other| Declared::of(&other.json).dependencies()));
        }
    }
    found
}

/// Whether the operator is promised to see the release's records.
pub fn is_watched(declared: Declared) -> bool {
    let release = declared.release();
    !release.is_remote() && (release.namespace == declared.namespace || declared.is_trusted())
}

/// Whether the namespace is gone or going.
pub fn is_terminating(namespace: &str, store: &Store) -> bool {
    store.get(&Kind::Namespace.key("", namespace)).is_none_or(|found| found.is_deleting)
}
