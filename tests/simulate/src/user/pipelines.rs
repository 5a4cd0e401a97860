//! What people do to HelmPipelines.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    charts::{as_chart, describe, wipe, with_settings},
    declare, find,
};
use crate::{
    history::{PipelineStep, Place, RestoredSteps, Setting},
    steps::name_of,
    store::{Key, Kind, Object, Store, items, text},
};

impl PipelineStep {
    pub(super) fn json(&self) -> Value {
        let mut step =
            with_settings(self.target.spec(Some(self.release)), &self.release.to_string(), &self.settings);
        if self.starts_at_once {
            step["needs"] = json!([]);
        }
        step
    }
}

pub(super) fn steps_of(pipeline: &Object) -> Vec<Value> {
    items(&pipeline.spec()["pipeline"]).to_vec()
}

pub(super) fn set_steps(store: &mut Store, key: &Key, steps: &[Value]) -> Option<()> {
    store.patch(key, &json!({"spec": {"pipeline": steps}}), false).ok().map(drop)
}

/// A pipeline, its steps, and the index of one.
pub(super) fn find_step(store: &Store, at: Place, nth: usize) -> Option<(Arc<Object>, Vec<Value>, usize)> {
    let pipeline = find(store, Kind::HelmPipeline, at)?;
    let steps = steps_of(&pipeline);
    let index = nth.checked_rem(steps.len())?;
    Some((pipeline, steps, index))
}

pub fn create(store: &mut Store, at: Place, steps: &[PipelineStep]) -> Option<String> {
    let key = at.key(Kind::HelmPipeline);
    let mut distinct = Vec::new();
    for step in steps.iter().map(PipelineStep::json) {
        // Two steps for one release stall a pipeline. Adding a step can still bring that about.
        if distinct.iter().all(|other| name_of(other) != name_of(&step)) {
            distinct.push(step);
        }
    }
    declare(store, &key, json!({"spec": {"pipeline": distinct}}))?;
    Some(format!("create {key} with {}", Vec::from_iter(distinct.iter().map(describe)).join(", ")))
}

pub fn edit(store: &mut Store, at: Place, setting: Setting) -> Option<String> {
    let pipeline = find(store, Kind::HelmPipeline, at)?;
    let patch = setting.patch("");
    store.patch(&pipeline.key, &json!({"spec": patch}), false).ok()?;
    Some(format!("edit {} {patch}", pipeline.key))
}

pub fn add_step(store: &mut Store, at: Place, step: &PipelineStep) -> Option<String> {
    let pipeline = find(store, Kind::HelmPipeline, at)?;
    let step = step.json();
    let told = format!("add to {} the step {}", pipeline.key, describe(&step));
    set_steps(store, &pipeline.key, &[steps_of(&pipeline), vec![step]].concat()).map(|()| told)
}

pub fn edit_step(store: &mut Store, at: Place, nth: usize, setting: Setting) -> Option<String> {
    let (pipeline, mut steps, index) = find_step(store, at, nth)?;
    let (name, whole) = (name_of(&pipeline.steps()[index]), &pipeline.steps()[index]);
    let patch = setting.patch(text(&whole["release"]["name"]));
    json_patch::merge(&mut steps[index], &patch);
    set_steps(store, &pipeline.key, &steps)?;
    Some(format!("edit step {name} of {} {patch}", pipeline.key))
}

pub fn remove_step(store: &mut Store, at: Place, nth: usize) -> Option<String> {
    let (pipeline, mut steps, index) = find_step(store, at, nth)?;
    steps.remove(index);
    set_steps(store, &pipeline.key, &steps)?;
    Some(format!("remove step {} from {}", name_of(&pipeline.steps()[index]), pipeline.key))
}

/// So that the step means the same release in another namespace.
fn fix_namespace(step: &mut Value, pipeline: &Object) {
    if step["release"]["namespace"].is_null() && step["forEach"]["namespaces"].is_null() {
        step["release"]["namespace"] = json!(pipeline.key.namespace);
    }
}

pub fn move_step(store: &mut Store, at: Place, nth: usize, to: Place, to_pipeline: bool) -> Option<String> {
    let (old, mut steps, index) = find_step(store, at, nth)?;
    steps.remove(index);
    let mut step = old.steps()[index].clone();
    json_patch::merge(&mut step, &json!({"healthyFor": null, "promoteFrom": null}));
    fix_namespace(&mut step, &old);
    let new = to.key(if to_pipeline { Kind::HelmPipeline } else { Kind::HelmChart });
    match store.get(&new).cloned() {
        _ if new == old.key || !to_pipeline && !step["forEach"].is_null() => return None,
        _ if !to_pipeline => declare(store, &new, as_chart(step))?,
        Some(other) => set_steps(store, &new, &[steps_of(&other), vec![step]].concat())?,
        None => declare(store, &new, json!({"spec": {"pipeline": [step]}}))?,
    }
    set_steps(store, &old.key, &steps)?;
    Some(format!("move step {} from {} to {new}", name_of(&old.steps()[index]), old.key))
}

pub fn rename(store: &mut Store, at: Place, to: Place) -> Option<String> {
    let old = find(store, Kind::HelmPipeline, at)?;
    let new = to.key(Kind::HelmPipeline);
    let mut spec = old.spec().clone();
    spec["pipeline"].as_array_mut()?.iter_mut().for_each(|step| fix_namespace(step, &old));
    declare(store, &new, json!({"spec": spec}))?;
    store.discard(&old.key);
    Some(format!("create {new} with the spec of {}, and delete that", old.key))
}

fn as_backed_up(object: &Object) -> Value {
    let mut json = object.json.clone();
    let assigned =
        json!({"uid": null, "resourceVersion": null, "creationTimestamp": null, "generation": null});
    json_patch::merge(&mut json, &json!({"metadata": assigned, "status": null}));
    json
}

/// Backup tools leave out what is being deleted.
pub fn restore(store: &mut Store, kind: Kind, at: Place, restored_steps: RestoredSteps) -> Option<String> {
    let object = find(store, kind, at).filter(|object| !object.is_deleting)?;
    let steps = Vec::from_iter(store.all(Kind::HelmChart).filter(|it| it.is_owned_by(&object)).cloned());
    for lost in steps.iter().chain([&object]) {
        wipe(store, lost);
    }
    for step in steps.iter().filter(|step| !step.is_deleting) {
        let mut json = as_backed_up(step);
        match restored_steps {
            RestoredSteps::NotAtAll => continue,
            RestoredSteps::WithoutOwner => json["metadata"]["ownerReferences"] = Value::Null,
            RestoredSteps::WithStaleOwner => {}
        }
        declare(store, &step.key, json);
    }
    declare(store, &object.key, as_backed_up(&object));
    let of_steps = if steps.is_empty() { String::new() } else { format!(", its steps {restored_steps:?}") };
    Some(format!("lose {} and restore it{of_steps}", object.key))
}
