//! Whose an object is, by the marks that helm leaves on it.

use base64::prelude::*;
use helm_job_api::names::{DEFERRED_ANNOTATION, KEPT_LABEL, NEEDED_SECRETS_ANNOTATION};
use serde_json::{Value, json};

use crate::formats::manifest::{
    Document, FIELD_MANAGER, HOOK_ANNOTATION, KEEP_ANNOTATION, RELEASE_NAME_ANNOTATION,
    RELEASE_NAMESPACE_ANNOTATION, annotation, each, set_metadata, text_at,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Owner {
    /// Also of an object that does not exist.
    #[default]
    Own,
    /// `namespace/name` of another release.
    Release(String),
    /// No release; the text says what is known of it.
    Stranger(String),
}

impl Owner {
    /// `is_known` says whether an object with no marks is this release's all the same.
    pub fn of(live: &Value, release: &str, is_known: impl FnOnce() -> bool) -> Self {
        match release_of(live) {
            Some(own) if own == release => Self::Own,
            Some(other) => Self::Release(other),
            None if is_known() => Self::Own,
            None => Self::Stranger(describe_maker(live)),
        }
    }
}

impl std::fmt::Display for Owner {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Own => write!(f, "this release"),
            Self::Release(release) => write!(f, "release `{release}`"),
            Self::Stranger(description) => write!(f, "{description}"),
        }
    }
}

/// `namespace/name` of the release that a live object is marked as belonging to.
pub fn release_of(object: &Value) -> Option<String> {
    Some(format!(
        "{}/{}",
        annotation(object, RELEASE_NAMESPACE_ANNOTATION)?,
        annotation(object, RELEASE_NAME_ANNOTATION)?
    ))
}

/// The name of the release that kept an object from being deleted.
pub fn kept_by(live: &Value) -> Option<&str> {
    live["metadata"]["labels"][KEPT_LABEL].as_str()
}

/// Whether it was kept only until the custom resources that went with it are gone.
pub fn is_deferred(live: &Value) -> bool {
    annotation(live, DEFERRED_ANNOTATION).is_some()
}

/// Those that have written to an object, but for its status.
fn managers(live: &Value) -> impl Iterator<Item = &str> {
    let entries = each(&live["metadata"]["managedFields"]).filter(|entry| entry["subresource"] != "status");
    entries.map(|entry| text_at(entry, "/manager"))
}

/// Whether someone other than helm has written to it.
pub fn is_touched(live: &Value) -> bool {
    managers(live).any(|manager| manager != FIELD_MANAGER)
}

/// Helm does not mark hooks with their release. The items of a List that is a hook have no annotation either.
pub fn was_made_as_hook(live: &Value) -> bool {
    release_of(live).is_none()
        && (annotation(live, HOOK_ANNOTATION).is_some()
            || managers(live).any(|manager| manager == FIELD_MANAGER))
}

fn describe_maker(object: &Value) -> String {
    let owner = each(&object["metadata"]["ownerReferences"]).next();
    let by_reference =
        owner.map(|owner| format!("{} `{}`", text_at(owner, "/kind"), text_at(owner, "/name")));
    let by_manager = || managers(object).next().map(|manager| format!("no release; `{manager}` made it"));
    by_reference.or_else(by_manager).unwrap_or_else(|| "no release".into())
}

/// Marks an object as helm would, so that helm accepts it as part of the release.
pub fn mark(object: &mut Value, namespace: &str, release: &str) {
    set_metadata(object, "labels", "app.kubernetes.io/managed-by", "Helm");
    set_metadata(object, "annotations", RELEASE_NAME_ANNOTATION, release);
    set_metadata(object, "annotations", RELEASE_NAMESPACE_ANNOTATION, namespace);
}

/// Takes out what the server alone writes, which differs between any two readings.
pub fn remove_bookkeeping(object: &mut Value) {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|key, _| !["managedFields", "resourceVersion", "generation"].contains(&key.as_str()));
    }
    // The versions that a CRD's objects are stored in decide whether a change is safe.
    let stored_versions = object
        .as_object_mut()
        .and_then(|fields| fields.remove("status")?.get_mut("storedVersions").map(Value::take));
    if let Some(versions) = stored_versions {
        object["status"] = json!({"storedVersions": versions});
    }
}

/// Where a stored Secret or ConfigMap has its data.
pub const DATA_SECTIONS: [&str; 2] = ["data", "binaryData"];

pub fn has_same_data(one: &Value, other: &Value) -> bool {
    DATA_SECTIONS.iter().all(|section| one[section] == other[section])
}

/// A document as the API server would store it, so that it compares with a live object.
pub fn as_stored(document: &Document) -> Value {
    let mut object = document.object();
    remove_bookkeeping(&mut object);
    object.as_object_mut().map(|fields| fields.remove("status"));
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|key, _| !["namespace", "uid", "creationTimestamp"].contains(&key.as_str()));
    }
    // Anything but text stays where the server will reject it.
    let is_text = |plain: &Value| {
        plain
            .as_object()
            .is_some_and(|plain| plain.values().all(|value| value.is_string() || value.is_null()))
    };
    if document.is(("", "Secret"))
        && is_text(&object["stringData"])
        && let Some(Value::Object(plain)) =
            object.as_object_mut().and_then(|fields| fields.remove("stringData"))
    {
        let mut data = object["data"].as_object().cloned().unwrap_or_default();
        data.extend(
            plain
                .into_iter()
                .map(|(key, text)| (key, BASE64_STANDARD.encode(text.as_str().unwrap_or_default()).into())),
        );
        object["data"] = data.into();
    }
    object
}

/// The merge patch that takes the marks off an object that was kept, once the release has it again. `sets` are
/// the UIDs of the StatefulSets that it may go on naming as owners.
pub fn take_back(live: &Value, wanted: &Value, sets: &[String]) -> Value {
    let mut patch = json!({"metadata": {"labels": {KEPT_LABEL: null}}});
    if annotation(live, KEEP_ANNOTATION).is_some() && annotation(wanted, KEEP_ANNOTATION).is_none() {
        patch["metadata"]["annotations"][KEEP_ANNOTATION] = Value::Null;
    }
    for key in [DEFERRED_ANNOTATION, NEEDED_SECRETS_ANNOTATION] {
        if annotation(live, key).is_some() {
            patch["metadata"]["annotations"][key] = Value::Null;
        }
    }
    let owners = each(&live["metadata"]["ownerReferences"]);
    if owners.clone().any(|owner| owner["kind"] == "Namespace") {
        // Any other pod or StatefulSet is on its way out.
        let stays = |owner: &&Value| {
            !["Namespace", "Pod", "StatefulSet"].contains(&text_at(owner, "/kind"))
                || sets.iter().any(|uid| owner["uid"] == *uid)
        };
        patch["metadata"]["ownerReferences"] = owners.filter(stays).cloned().collect();
    }
    patch
}
