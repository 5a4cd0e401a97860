//! What people do to HelmCharts and their releases.

use serde_json::{Value, json};

use super::{annotate, declare, find, nth_of};
use crate::{
    checks::view::pipeline_of,
    declared::{Declared, Release},
    history::{ManualChange, Place, Setting},
    names::RESUMED,
    names::{APPROVE, APPROVED_BY, APPROVER, ROLLBACK, ROLLED_BACK_TO},
    runner::{
        Releases,
        records::{Contents, Record},
    },
    steps::membership,
    store::Key,
    store::{Kind, Object, Store, items, text},
};

/// A HelmChart, or a patch of one, from the fields of a step.
pub fn as_chart(mut step: Value) -> Value {
    let fields = step.as_object_mut().expect("a step is a map");
    fields.retain(|field, _| !["name", "needs", "healthyFor", "promoteFrom"].contains(&field.as_str()));
    match fields.remove("export") {
        Some(export) => json!({"spec": step, "export": export}),
        None => json!({"spec": step}),
    }
}

/// What tells a spec from the plainest one, for a story.
pub fn describe(spec: &Value) -> String {
    let mut spec = spec.clone();
    let plain = json!({"timeout": null, "chart": {"url": null}, "helmValues": {"password": null}});
    json_patch::merge(&mut spec, &plain);
    let usual = [json!({}), json!({"name": "web", "version": "1.0.0"})];
    spec.as_object_mut().expect("a spec is a map").retain(|_, value| !usual.contains(value));
    spec.to_string()
}

pub fn with_settings(mut spec: Value, release: &str, settings: &[Setting]) -> Value {
    for setting in settings {
        json_patch::merge(&mut spec, &setting.patch(release));
    }
    spec
}

pub fn create(store: &mut Store, at: Place, spec: Value, settings: &[Setting]) -> Option<String> {
    let key = at.key(Kind::HelmChart);
    let release = spec["release"]["name"].as_str().unwrap_or(&key.name).to_owned();
    let spec = with_settings(spec, &release, settings);
    let told = format!("create {key} {}", describe(&spec));
    declare(store, &key, as_chart(spec)).map(|()| told)
}

pub fn edit(store: &mut Store, at: Place, setting: Setting) -> Option<String> {
    let chart = find(store, Kind::HelmChart, at)?;
    let patch = setting.patch(&Declared::of(&chart.json).release().name);
    store.patch(&chart.key, &as_chart(patch.clone()), false).ok()?;
    Some(format!("edit {} {patch}", chart.key))
}

pub fn rename(store: &mut Store, at: Place, to: Place) -> Option<String> {
    let old = find(store, Kind::HelmChart, at)?;
    let release = Declared::of(&old.json).release();
    let mut spec = old.spec().clone();
    spec["release"]["name"] = json!(release.name);
    spec["release"]["namespace"] = json!(release.namespace);
    let new = to.key(Kind::HelmChart);
    declare(store, &new, json!({"spec": spec}))?;
    store.discard(&old.key);
    Some(format!("create {new} for {release}, and delete {}", old.key))
}

pub fn remove_finalizer(store: &mut Store, at: Place) -> Option<String> {
    let chart = find(store, Kind::HelmChart, at)?;
    wipe(store, &chart);
    Some(format!("remove the finalizer of {}, and delete it", chart.key))
}

pub fn wipe(store: &mut Store, object: &Object) {
    let _ = store.patch(&object.key, &json!({"metadata": {"finalizers": null}}), false);
    store.discard(&object.key);
}

pub fn approve(store: &mut Store, nth: usize, is_right: bool, on_pipeline: bool) -> Option<String> {
    let waiting = store.all(Kind::HelmChart).filter(|chart| !chart.status()["plan"].is_null());
    let chart = nth_of(&Vec::from_iter(waiting.cloned()), nth)?;
    let id = if is_right { text(&chart.status()["plan"]["id"]) } else { "another-plan" };
    let pipeline = pipeline_of(&chart, store).filter(|_| on_pipeline).cloned();
    // A step with members has one id for all their plans.
    let steps = pipeline.iter().flat_map(|it| items(&it.status()["steps"]));
    let of_step = steps
        .filter(|it| is_right && it["name"] == membership(&chart)["step"])
        .find_map(|it| it["plan"].as_str());
    let id = of_step.unwrap_or(id);
    let key = pipeline.as_ref().map_or(&chart.key, |it| &it.key).clone();
    let name = (nth % 2 == 1).then_some(APPROVER);
    store.patch(&key, &json!({"metadata": {"annotations": {APPROVE: id, APPROVED_BY: name}}}), false).ok()?;
    Some(format!("approve `{id}` on {key}{}", if name.is_some() { ", by name" } else { "" }))
}

/// The newest record, unless a run is writing the release: helm then refuses to.
fn at_rest(store: &Store, releases: &Releases, release: &Release) -> Option<Record> {
    release.newest(store).filter(|_| !releases.leases.contains_key(release))
}

fn helm_upgrade(store: &mut Store, release: &Release, contents: &Contents) -> Option<()> {
    let record = release.begin_revision(store, contents, &json!({})).ok()?;
    release.mark_deployed(store, &Record(record));
    Some(())
}

/// Gives the revision. A member is suspended by its step.
pub fn return_to_earlier(store: &mut Store, releases: &Releases, chart: &Object) -> Option<u32> {
    let release = Declared::of(&chart.json).release();
    at_rest(store, releases, &release)?;
    let earlier = release.records(store).into_iter().rfind(|record| record.status() == "superseded")?;
    let mut patch = json!({"metadata": {"annotations": {ROLLED_BACK_TO: earlier.revision().to_string(), ROLLBACK: null}}});
    if chart.owners().is_empty() {
        patch["spec"] = json!({"suspend": true});
    }
    store.patch(&chart.key, &patch, false).ok()?;
    helm_upgrade(store, &release, &earlier.contents())?;
    release.update_workload(store, releases);
    Some(earlier.revision())
}

pub fn roll_back(store: &mut Store, releases: &Releases, at: Place) -> Option<String> {
    let chart = find(store, Kind::HelmChart, at).filter(|chart| chart.owners().is_empty())?;
    let revision = return_to_earlier(store, releases, &chart)?;
    Some(format!("roll {} back to revision {revision}", chart.key))
}

/// Also ends a suspension of this member alone.
pub fn end_rollback(store: &mut Store, member: &Object) {
    if member.annotation(ROLLED_BACK_TO).is_some() {
        annotate(store, &member.key, ROLLED_BACK_TO, RESUMED);
    }
    if membership(member)["suspended"] != true {
        let _ = store.patch(&member.key, &json!({"spec": {"suspend": null}}), false);
    }
}

/// The first HelmChart at or after a place that is rolled back, or else the first of all.
fn rolled_back(store: &Store, at: Place) -> Option<Key> {
    let all = || store.all(Kind::HelmChart).filter(|chart| chart.annotation(ROLLED_BACK_TO).is_some());
    all().find(|chart| chart.key >= at.key(Kind::HelmChart)).or(all().next()).map(|chart| chart.key.clone())
}

pub fn resume(store: &mut Store, at: Place) -> Option<String> {
    let key = rolled_back(store, at)?;
    let patch = json!({"metadata": {"annotations": {ROLLED_BACK_TO: RESUMED}}, "spec": {"suspend": null}});
    store.patch(&key, &patch, false).ok().map(|_| format!("resume {key}"))
}

pub fn replace(store: &mut Store, at: Place) -> Option<String> {
    let key = rolled_back(store, at)?;
    let patch = json!({"metadata": {"annotations": {ROLLED_BACK_TO: null}}, "spec": {"suspend": null}});
    store.patch(&key, &patch, false).ok().map(|_| format!("replace {key} with its manifest"))
}

pub fn change_by_hand(
    store: &mut Store,
    releases: &mut Releases,
    at: Place,
    change: ManualChange,
) -> Option<Release> {
    let release = Declared::of(&find(store, Kind::HelmChart, at)?.json).release();
    let newest = at_rest(store, releases, &release)?;
    match change {
        ManualChange::HelmUpgrade => {
            helm_upgrade(store, &release, &Contents { values: "by hand".into(), ..newest.contents() })?;
        }
        ManualChange::HelmUninstall => release.purge(store),
        ManualChange::EditObjects => _ = releases.edited_by_hand.insert(release.clone()),
        ManualChange::BreakWorkload => _ = releases.unhealthy.insert(release.clone()),
        ManualChange::MendWorkload => _ = releases.unhealthy.remove(&release),
    }
    release.update_workload(store, releases);
    Some(release)
}
