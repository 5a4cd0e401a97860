//! What Kloudlite's operator leaves on the objects that it ran, and taking them over.

use kube::core::ObjectMeta;
use serde_json::{Value, json};

use super::names;

/// Holds an object for us too, as one that is being deleted accepts no new finalizer.
pub const FINALIZER: &str = "kloudlite.io/finalizer";

pub fn has_finalizer(metadata: &ObjectMeta) -> bool {
    names::has_finalizer(metadata, FINALIZER)
}

/// Whether the object has our finalizer or Kloudlite's.
pub fn is_held(metadata: &ObjectMeta) -> bool {
    has_finalizer(metadata) || names::has_finalizer(metadata, names::FINALIZER)
}

/// Whether [`hold`] is possible and would change anything.
pub fn needs_hold(metadata: &ObjectMeta) -> bool {
    metadata.deletion_timestamp.is_none() && (has_finalizer(metadata) || !is_held(metadata))
}

fn other_finalizers(metadata: &ObjectMeta) -> Vec<&str> {
    let all = metadata.finalizers.iter().flatten().map(String::as_str);
    all.filter(|name| ![FINALIZER, names::FINALIZER].contains(name)).collect()
}

/// The metadata patch that puts our finalizer in the place of Kloudlite's, and drops the annotations
/// in which it reported progress.
pub fn hold(metadata: &ObjectMeta) -> Value {
    let mut patch = json!({"finalizers": ([other_finalizers(metadata), vec![names::FINALIZER]].concat())});
    if has_finalizer(metadata) {
        patch["annotations"] =
            json!({"kloudlite.io/operator.resource.ready": null, "kloudlite.io/operator.checks": null});
    }
    patch
}

/// The metadata patch that lets an object go.
pub fn let_go(metadata: &ObjectMeta) -> Value {
    json!({"finalizers": other_finalizers(metadata)})
}
