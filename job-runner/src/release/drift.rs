//! How live objects differ from the release's stored manifest.
//!
//! The API server does the comparing, by a dry-run apply, so defaults and fields that others add are no drift.

use base64::prelude::*;
use helm_job_api::chart::DriftIgnore;
use serde_json::Value;

use super::Run;
use crate::{
    Result,
    cluster::{ApiError, Write, for_all},
    formats::{diff, manifest::Document},
    os::ui,
};

pub(super) struct Drifted {
    pub path: String,
    /// What to apply to correct it.
    pub desired: Value,
    /// Names fields, never their values.
    pub description: String,
}

fn is_under(pointer: &str, parent: &str) -> bool {
    pointer.strip_prefix(parent).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Fields that controllers fill in over a chart's placeholder, and the server's own bookkeeping.
fn is_never_drift(pointer: &str, live: &Value) -> bool {
    ["/status", "/metadata/managedFields", "/metadata/resourceVersion", "/metadata/generation"]
        .iter()
        .any(|parent| is_under(pointer, parent))
        || pointer.ends_with("/caBundle")
        || is_under(pointer, "/rules") && live["aggregationRule"].is_object()
}

/// Gives `desired` the live value at a pointer, or none if the live object has none.
fn defer_to_live(desired: &mut Value, live: &Value, pointer: &str) {
    let (parent, key) = pointer.rsplit_once('/').unwrap_or_default();
    match (live.pointer(pointer), desired.pointer_mut(pointer)) {
        (Some(value), Some(own)) => own.clone_from(value),
        (None, Some(_)) => {
            let key = key.replace("~1", "/").replace("~0", "~");
            desired.pointer_mut(parent).and_then(Value::as_object_mut).map(|fields| fields.remove(&key));
        }
        (_, None) => {}
    }
}

/// As the API server stores it, so that an ignored `/data/key` is there to be deferred.
fn encode_string_data(secret: &mut Value) {
    let Some(Value::Object(plain)) = secret.as_object_mut().and_then(|fields| fields.remove("stringData"))
    else {
        return;
    };
    if !secret["data"].is_object() {
        secret["data"] = serde_json::json!({});
    }
    for (key, value) in plain {
        secret["data"][key] = BASE64_STANDARD.encode(value.as_str().unwrap_or_default()).into();
    }
}

impl Run<'_> {
    pub(super) async fn drifted(&self, documents: &[Document]) -> Result<Vec<Drifted>> {
        Ok(for_all(documents, async |document| self.compare(document).await)
            .await?
            .into_iter()
            .flatten()
            .collect())
    }

    async fn compare(&self, document: &Document) -> Result<Option<Drifted>> {
        let applies = |rule: &&DriftIgnore| {
            [(&rule.kind, document.kind()), (&rule.name, document.name())]
                .iter()
                .all(|(wanted, own)| wanted.is_empty() || wanted == own)
        };
        let rules: Vec<_> = self.chart().spec.drift.ignore.iter().filter(applies).collect();
        let Some(path) = self.cluster.path_of(document, self.namespace()).await? else { return Ok(None) };
        if rules.iter().any(|rule| rule.paths.is_empty()) {
            return Ok(None);
        }
        let mut desired = document.object();
        self.mark_as_own(&mut desired);
        if document.kind() == "Secret" {
            encode_string_data(&mut desired);
        }
        let Some(live) = self.cluster.get(&path).await? else {
            let removes_itself =
                document.kind() == "Job" && !desired["spec"]["ttlSecondsAfterFinished"].is_null();
            return Ok((!removes_itself).then(|| Drifted {
                path,
                desired,
                description: format!("{document} is missing"),
            }));
        };
        if self.belongs_to_other(&live) {
            ui::warn(format!("{document} now belongs to another release, and is not checked"));
            return Ok(None);
        }
        let ignored: Vec<_> = rules.iter().flat_map(|rule| &rule.paths).collect();
        ignored.iter().for_each(|pointer| defer_to_live(&mut desired, &live, pointer));
        let corrected = match self.cluster.apply(&path, &desired, Write::DryRun).await {
            Ok(corrected) => corrected,
            // The release's own fields no longer fit with what someone has added.
            Err(ApiError { code: 422, message }) => {
                return Ok(Some(Drifted {
                    path,
                    desired,
                    description: format!("{document} differs and cannot be put back in place: {message}"),
                }));
            }
            // Client-side apply accepts duplicates and unknown fields that server-side apply does not.
            Err(ApiError { code: 400 | 500, message })
                if message.contains("typed patch") || message.contains("typed live") =>
            {
                ui::warn(format!("{document} cannot be checked for drift: {message}"));
                return Ok(None);
            }
            Err(error) => return Err(error.into()),
        };
        let (harmless, pointers): (Vec<_>, Vec<_>) =
            diff::pointers(&live, &corrected).into_iter().partition(|pointer| {
                is_never_drift(pointer, &live) || ignored.iter().any(|parent| is_under(pointer, parent))
            });
        harmless
            .iter()
            .filter(|pointer| !pointer.starts_with("/metadata/"))
            .for_each(|pointer| defer_to_live(&mut desired, &live, pointer));
        Ok((!pointers.is_empty()).then(|| Drifted {
            path,
            desired,
            description: format!("{document} differs at {}", pointers.join(", ")),
        }))
    }
}
