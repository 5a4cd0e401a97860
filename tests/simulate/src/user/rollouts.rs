//! What people do to roll-outs, and to the sites that those select.

use std::sync::Arc;

use serde_json::{Value, json};
use strum::VariantArray;

use super::{
    charts::{self, describe, with_settings},
    declare, delete, nth_of,
    pipelines::{find_step, set_steps, steps_of},
};
use crate::{
    history::{PipelineStep, Place, Ring, Setting, SiteKind, Target, Wave, WaveSetting},
    names::{RING, SITES, TENANT, TRUSTED},
    runner::Releases,
    steps::{self, membership, name_of},
    store::{Key, Kind, Object, Store},
};

const RELEASE: char = 'r';
/// Of each site, when a history begins.
const RINGS: [Ring; SITES.len()] = [Ring::Canary, Ring::Early, Ring::Early, Ring::Early, Ring::Rest];

fn keys_of_site(nth: usize) -> [Key; 3] {
    let name = SITES[nth % SITES.len()];
    [Kind::Namespace.key("", name), Kind::Secret.key(TRUSTED, name), Kind::Secret.key(TENANT, name)]
}

pub fn label_site(store: &mut Store, nth: usize, ring: Option<Ring>) -> String {
    for key in keys_of_site(nth) {
        let _ = store.create(&key, json!({"data": {"values.yaml": "e30="}}));
        let _ = store.patch(&key, &json!({"metadata": {"labels": {RING: ring.map(Ring::label)}}}), false);
    }
    format!("put {} in the ring {ring:?}", SITES[nth % SITES.len()])
}

pub fn add_sites(store: &mut Store) {
    for (nth, ring) in RINGS.into_iter().enumerate() {
        label_site(store, nth, Some(ring));
    }
}

/// Brings back the Secrets that have gone, without their labels.
pub fn restore_kubeconfigs(store: &mut Store) {
    for key in (0..SITES.len()).flat_map(keys_of_site).filter(|key| key.kind == Kind::Secret) {
        let _ = store.create(&key, json!({"data": {"values.yaml": "e30="}}));
    }
}

pub fn delete_site(store: &mut Store, kind: SiteKind, nth: usize) -> Option<String> {
    let [namespace, secret, _] = keys_of_site(nth);
    delete(store, if kind == SiteKind::Cluster { &secret } else { &namespace })
}

pub fn create(
    store: &mut Store,
    at: Place,
    over: SiteKind,
    defaults: &[Setting],
    first: Option<&PipelineStep>,
    waves: &[Wave],
) -> Option<String> {
    let defaults = with_settings(Target::Home.spec(Some(RELEASE)), "r", defaults);
    let mut steps = Vec::from_iter(first.map(PipelineStep::json));
    // The ring with several sites is always among them.
    for (wave, &ring) in waves.iter().zip(&Ring::VARIANTS[usize::from(waves.len() == 1)..]) {
        let mut step = over.selecting(ring);
        step["name"] = json!(ring.label());
        for setting in &wave.settings {
            let patch = setting.patch(&step, steps.last().map(name_of));
            json_patch::merge(&mut step, &patch.unwrap_or(json!({})));
        }
        steps.push(step);
    }
    let key = at.key(Kind::HelmPipeline);
    let described = Vec::from_iter(steps.iter().map(describe)).join(", ");
    let told = format!("create {key} with the defaults {} and {described}", describe(&defaults));
    let mut spec = json!({"defaults": defaults, "pipeline": steps});
    json_patch::merge(&mut spec, &json!({"defaults": {"export": null}}));
    declare(store, &key, json!({"spec": spec})).map(|()| told)
}

/// The first at or after a place that has `defaults`, or else the first of all that have.
fn find_rollout(store: &Store, at: Place) -> Option<Arc<Object>> {
    let all = || store.all(Kind::HelmPipeline).filter(|it| !it.spec()["defaults"].is_null());
    all().find(|it| it.key >= at.key(Kind::HelmPipeline)).or(all().next()).cloned()
}

pub fn edit_defaults(store: &mut Store, at: Place, setting: Setting) -> Option<String> {
    let pipeline = find_rollout(store, at).filter(|_| setting != Setting::Export)?;
    let patch = setting.patch("r");
    store.patch(&pipeline.key, &json!({"spec": {"defaults": patch}}), false).ok()?;
    Some(format!("edit the defaults of {} {patch}", pipeline.key))
}

pub fn edit_wave(store: &mut Store, at: Place, nth: usize, setting: WaveSetting) -> Option<String> {
    let (pipeline, mut steps, index) = find_step(store, at, nth)?;
    let previous = index.checked_sub(1).map(|previous| name_of(&pipeline.steps()[previous]));
    let patch = setting.patch(&steps[index], previous)?;
    json_patch::merge(&mut steps[index], &patch);
    set_steps(store, &pipeline.key, &steps)?;
    Some(format!("edit step {} of {} {patch}", name_of(&pipeline.steps()[index]), pipeline.key))
}

fn members(store: &Store, pipeline: &Object, step: &str) -> Vec<Arc<Object>> {
    let is_member = |noted: Value| noted["step"] == step && noted["left"] != true;
    let all = store.all(Kind::HelmChart);
    all.filter(|chart| chart.is_owned_by(pipeline) && is_member(membership(chart))).cloned().collect()
}

pub fn roll_back(store: &mut Store, releases: &Releases, at: Place, nth: usize) -> Option<String> {
    let pipeline = find_rollout(store, at)?;
    let all = steps::of(&pipeline, store);
    let index = nth_of(&Vec::from_iter((0..all.len()).filter(|&index| all[index].fans_out())), nth)?;
    let name = all[index].name.to_owned();
    let mut written = steps_of(&pipeline);
    written[index]["suspend"] = json!(true);
    set_steps(store, &pipeline.key, &written)?;
    let returned = members(store, &pipeline, &name).into_iter();
    let count = returned.filter_map(|chart| charts::return_to_earlier(store, releases, &chart)).count();
    Some(format!("suspend step {name} of {}, and roll {count} of its members back", pipeline.key))
}

pub fn resume(store: &mut Store, at: Place) -> Option<String> {
    let pipeline = find_rollout(store, at)?;
    let mut written = steps_of(&pipeline);
    written.iter_mut().for_each(|step| json_patch::merge(step, &json!({"suspend": null})));
    set_steps(store, &pipeline.key, &written)?;
    for step in pipeline.steps() {
        let members = members(store, &pipeline, name_of(step));
        members.iter().for_each(|chart| charts::end_rollback(store, chart));
    }
    Some(format!("resume the steps of {}", pipeline.key))
}
