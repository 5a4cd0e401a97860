//! Which differences between a live object and the release are drift.
//!
//! The API server does the comparing, by a dry-run apply, so defaults and fields that others add are no drift.

use helm_job_api::chart::DriftIgnore;
use jsonptr::Pointer;
use serde_json::Value;

use crate::formats::{diff, manifest::Document};

fn is_under(pointer: &str, parent: &str) -> bool {
    pointer.strip_prefix(parent).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// The server's own bookkeeping, and the rules that it gathers for an aggregated role.
pub fn is_never_drift(pointer: &str, live: &Value) -> bool {
    ["/status", "/metadata/managedFields", "/metadata/resourceVersion", "/metadata/generation"]
        .iter()
        .any(|parent| is_under(pointer, parent))
        || is_under(pointer, "/rules") && live["aggregationRule"].is_object()
}

/// Gives `desired` the live value at a pointer, or none if the live object has none.
fn defer_to_live(desired: &mut Value, live: &Value, pointer: &str) {
    match (live.pointer(pointer), desired.pointer_mut(pointer)) {
        (Some(value), Some(own)) => own.clone_from(value),
        (None, Some(_)) => _ = Pointer::parse(pointer).map(|pointer| pointer.delete(desired)),
        (_, None) => {}
    }
}

/// The pointers that may differ in an object, or `None` if all of it may.
pub fn ignored<'a>(rules: &'a [DriftIgnore], document: &Document) -> Option<Vec<&'a str>> {
    let applies = |rule: &&DriftIgnore| {
        [(&rule.kind, document.kind()), (&rule.name, document.name())]
            .iter()
            .all(|(wanted, own)| wanted.is_empty() || wanted == own)
    };
    let rules: Vec<_> = rules.iter().filter(applies).collect();
    rules
        .iter()
        .all(|rule| !rule.paths.is_empty())
        .then(|| rules.iter().flat_map(|rule| &rule.paths).map(String::as_str).collect())
}

/// The pointers at which a correction would undo drift. At the other differences, `wanted` defers to `live`.
pub fn differences(live: &Value, corrected: &Value, ignored: &[&str], wanted: &mut Value) -> Vec<String> {
    let is_harmless = |pointer: &String| {
        is_never_drift(pointer, live) || ignored.iter().any(|parent| is_under(pointer, parent))
    };
    let (harmless, drifted): (Vec<_>, Vec<_>) =
        diff::pointers(live, corrected).into_iter().partition(is_harmless);
    harmless
        .iter()
        .filter(|pointer| !pointer.starts_with("/metadata/"))
        .for_each(|pointer| defer_to_live(wanted, live, pointer));
    drifted
}
