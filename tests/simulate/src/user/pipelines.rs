//! What people do to HelmPipelines.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    charts::{as_chart, describe, wipe, with_settings},
    declare, find,
};
use crate::{
    declared::Declared,
    history::{PipelineStep, Place, RestoredSteps, Setting},
    store::{Key, Kind, Object, Store, items, text},
};

impl PipelineStep {
    fn json(&self) -> Value {
        let mut step =
            with_settings(self.target.spec(Some(self.release)), &self.release.to_string(), &self.settings);
        if self.starts_at_once {
            step["needs"] = json!([]);
        }
        step
    }
}

fn steps_of(pipeline: &Object) -> Vec<Value> {
    items(&pipeline.spec()["pipeline"]).to_vec()
}

fn set_steps(store: &mut Store, key: &Key, steps: &[Value]) -> Option<()> {
    store.patch(key, &json!({"spec": {"pipeline": steps}}), false).ok().map(drop)
}

/// A pipeline, its steps, and the index of one.
fn find_step(store: &Store, at: Place, nth: usize) -> Option<(Arc<Object>, Vec<Value>, usize)> {
    let pipeline = find(store, Kind::HelmPipeline, at)?;
    let steps = steps_of(&pipeline);
    let index = nth.checked_rem(steps.len())?;
    Some((pipeline, steps, index))
}

fn name_of(step: &Value) -> String {
    text(&step["release"]["name"]).into()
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
    let name = name_of(&steps[index]);
    let patch = setting.patch(&name);
    json_patch::merge(&mut steps[index], &patch);
    set_steps(store, &pipeline.key, &steps)?;
    Some(format!("edit step {name} of {} {patch}", pipeline.key))
}

pub fn remove_step(store: &mut Store, at: Place, nth: usize) -> Option<String> {
    let (pipeline, mut steps, index) = find_step(store, at, nth)?;
    let removed = steps.remove(index);
    set_steps(store, &pipeline.key, &steps)?;
    Some(format!("remove step {} from {}", name_of(&removed), pipeline.key))
}

pub fn move_step(store: &mut Store, at: Place, nth: usize, to: Place, to_pipeline: bool) -> Option<String> {
    let (old, mut steps, index) = find_step(store, at, nth)?;
    let release = Declared::steps(&old).nth(index)?.release();
    let mut step = steps.remove(index);
    step["release"]["namespace"] = json!(release.namespace);
    let new = to.key(if to_pipeline { Kind::HelmPipeline } else { Kind::HelmChart });
    match store.get(&new).cloned() {
        _ if new == old.key => return None,
        _ if !to_pipeline => declare(store, &new, as_chart(step))?,
        Some(other) => set_steps(store, &new, &[steps_of(&other), vec![step]].concat())?,
        None => declare(store, &new, json!({"spec": {"pipeline": [step]}}))?,
    }
    set_steps(store, &old.key, &steps)?;
    Some(format!("move step {} from {} to {new}", release.name, old.key))
}

pub fn rename(store: &mut Store, at: Place, to: Place) -> Option<String> {
    let old = find(store, Kind::HelmPipeline, at)?;
    let new = to.key(Kind::HelmPipeline);
    let mut spec = old.spec().clone();
    for (index, step) in Declared::steps(&old).enumerate() {
        spec["pipeline"][index]["release"]["namespace"] = json!(step.release().namespace);
    }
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
