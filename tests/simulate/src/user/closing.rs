//! The end of every history: a user who deletes everything, and follows the hints of what then waits.

use serde_json::{Value, json};

use super::{annotate, furnish, rollouts};
use crate::{
    checks::view::{reason, stage},
    names::{APPROVE, FORCE, MISSING_IMAGE, TENANT, TRUSTED},
    store::{Actor, Kind, Store, items},
};

pub fn delete_everything(store: &mut Store) {
    store.actor = Actor::User;
    [TRUSTED, TENANT].iter().for_each(|home| furnish(store, home));
    rollouts::restore_kubeconfigs(store);
    let all = store.all(Kind::HelmChart).chain(store.all(Kind::HelmPipeline));
    for object in Vec::from_iter(all.filter(|it| it.owners().is_empty() && !it.is_deleting).cloned()) {
        store.discard(&object.key);
    }
    remove_obstacles(store);
}

fn without_obstacles(spec: &Value) -> Value {
    let mut spec = spec.clone();
    json_patch::merge(&mut spec, &json!({"suspend": null, "preUninstall": null}));
    if spec["jobVars"]["image"] == MISSING_IMAGE {
        json_patch::merge(&mut spec, &json!({"jobVars": {"image": null}}));
    }
    if spec["defaults"].is_object() {
        spec["defaults"] = without_obstacles(&spec["defaults"]);
    }
    if spec["pipeline"].is_array() {
        spec["pipeline"] = items(&spec["pipeline"]).iter().map(without_obstacles).collect();
    }
    spec
}

/// Resumes, approves, mends scripts and images, retries what has stalled, and orphans what may not be uninstalled.
pub fn remove_obstacles(store: &mut Store) {
    store.actor = Actor::User;
    for object in Vec::from_iter(store.all(Kind::HelmChart).chain(store.all(Kind::HelmPipeline)).cloned()) {
        let mut json = object.json.clone();
        json["spec"] = without_obstacles(object.spec());
        let _ = store.update(&object.key, json, false);
        if object.key.kind == Kind::HelmPipeline {
            continue;
        }
        if let Some(id) = object.status()["plan"]["id"].as_str() {
            annotate(store, &object.key, APPROVE, id);
        }
        if stage(&object) != Some("Stalled") || !object.is_deleting {
            continue;
        }
        if reason(&object) == "NotTrusted" {
            let owner = store.all(Kind::HelmPipeline).find(|pipeline| object.is_owned_by(pipeline)).cloned();
            for orphaned in owner.iter().chain([&object]) {
                let _ = store.patch(&orphaned.key, &json!({"spec": {"deletionPolicy": "Orphan"}}), false);
            }
        } else {
            let token = store.version().to_string();
            annotate(store, &object.key, FORCE, &token);
        }
    }
}
