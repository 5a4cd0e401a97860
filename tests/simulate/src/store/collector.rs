//! The garbage collector, and the controllers that empty a deleted namespace or CRD.

use std::{collections::HashSet, sync::Arc};

use serde_json::{Value, json};

use super::{Cascade, FOREGROUND, Kind, ORPHAN, Object, Store, items, text};
use crate::names::CRDS;

fn drop_finalizer(store: &mut Store, object: &Object, name: &str) {
    let finalizers = items(&object.json["metadata"]["finalizers"]);
    let others = Vec::from_iter(finalizers.iter().filter(|other| *other != name));
    let _ = store.patch(&object.key, &json!({"metadata": {"finalizers": others}}), false);
}

fn dependents(store: &Store, owner: &Object) -> Vec<Arc<Object>> {
    store.everything().filter(|object| object.is_owned_by(owner)).cloned().collect()
}

/// One round, over the objects as they were when it began. What it changes may call for another.
pub fn collect(store: &mut Store) {
    let objects = Vec::from_iter(store.everything().cloned());
    let waits = |object: &Object| object.is_deleting && object.has_finalizer(FOREGROUND);
    let solid: HashSet<_> = objects.iter().filter(|it| !waits(it)).map(|it| it.uid.as_str()).collect();
    let waiting: HashSet<_> = objects.iter().filter(|it| waits(it)).map(|it| it.uid.as_str()).collect();
    for object in &objects {
        let has_owner_in =
            |uids: &HashSet<_>| object.owners().iter().any(|it| uids.contains(text(&it["uid"])));
        if object.is_deleting {
            finalize(store, object);
        } else if !object.owners().is_empty() && !has_owner_in(&solid) {
            let goes_last = has_owner_in(&waiting) && !dependents(store, object).is_empty();
            let cascade = if goes_last { Cascade::Foreground } else { Cascade::Background };
            let _ = store.delete(&object.key, cascade, &Value::Null);
        }
    }
}

fn finalize(store: &mut Store, owner: &Object) {
    if owner.has_finalizer(ORPHAN) {
        for dependent in dependents(store, owner) {
            let others = Vec::from_iter(dependent.owners().iter().filter(|it| it["uid"] != *owner.uid));
            let _ = store.patch(&dependent.key, &json!({"metadata": {"ownerReferences": others}}), false);
        }
        drop_finalizer(store, owner, ORPHAN);
    } else if owner.has_finalizer(FOREGROUND) {
        let blocks = |it: &Value| it["uid"] == *owner.uid && it["blockOwnerDeletion"] == true;
        if !store.everything().any(|object| object.owners().iter().any(blocks)) {
            drop_finalizer(store, owner, FOREGROUND);
        }
    }
}

/// Deletes what a deleted namespace or CRD holds, and then that itself. A CRD is installed again at once.
pub fn empty_containers(store: &mut Store) {
    let containers = store.all(Kind::Namespace).chain(store.all(Kind::CustomResourceDefinition));
    for container in Vec::from_iter(containers.filter(|it| it.is_deleting).cloned()) {
        let name = container.key.name.as_str();
        let is_inside = |object: &&Arc<Object>| match object.key.kind {
            Kind::HelmChart if name == CRDS[0] => true,
            Kind::HelmPipeline if name == CRDS[1] => true,
            kind => kind != Kind::RemoteRecord && object.key.namespace == name,
        };
        let contents = Vec::from_iter(store.everything().filter(is_inside).cloned());
        for object in contents.iter().filter(|object| !object.is_deleting) {
            store.discard(&object.key);
        }
        if contents.is_empty() {
            store.remove(&container.key);
            if container.key.kind == Kind::CustomResourceDefinition {
                let _ = store.create(&container.key, json!({}));
            }
        }
    }
}
