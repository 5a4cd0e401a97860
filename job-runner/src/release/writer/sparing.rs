//! Keeping helm and the garbage collector off what the judge has kept.

use helm_job_api::names::KEPT_LABEL;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::json;

use super::Writer;
use crate::{
    Result,
    cluster::{Address, ApiError, Change},
    formats::manifest::{Document, KEEP_ANNOTATION, annotation},
    release::{
        effects::{Role, Subject},
        guards::{Judged, Keep, Verdict},
    },
};

/// Helm prunes what a revision drops unless the live object says `keep`. Gives whether it says so now.
async fn mark(writer: &Writer<'_>, subject: &Subject, keep: &Keep) -> Result<bool> {
    let (Some(address), Some(live)) = (&subject.address, &subject.live) else { return Ok(false) };
    if annotation(live, KEEP_ANNOTATION) == Some("keep") {
        return Ok(true);
    }
    let mut patch = json!({"metadata": {"annotations": {KEEP_ANNOTATION: "keep"}}});
    if *keep == Keep::HoldsData {
        patch["metadata"]["labels"] = json!({KEPT_LABEL: writer.run.name()});
    }
    match writer.try_write(address, Change::Merge(&patch)).await? {
        Err(ApiError { code: 400 | 403 | 422, .. }) => Ok(false),
        Ok(_) | Err(ApiError { code: 404, .. }) => Ok(true),
        Err(error) => Err(error.into()),
    }
}

/// A hook that is skipped is missing from the new record, so only this label says whose it is.
async fn label_hook(writer: &Writer<'_>, hook: &Subject) -> Result<()> {
    if let Some(address) = hook.address.as_ref().filter(|_| !hook.was_spared()) {
        let patch = json!({"metadata": {"labels": {KEPT_LABEL: writer.run.name()}}});
        // Helm needs no right to patch a hook, so the account may have none. The hook is kept all the same.
        let _ = writer.try_write(address, Change::Merge(&patch)).await?;
    }
    Ok(())
}

/// The collector deletes an object only when all its owners are gone, so a claim is given one that stays: its
/// namespace. Changing the StatefulSet's policy instead would race with its controller.
async fn anchor(writer: &Writer<'_>, claim: &Subject) -> Result<()> {
    let (cluster, name) = (writer.run.target, &claim.id.namespace);
    let Some(address) = &claim.address else { return Ok(()) };
    let namespace = Address::namespace(name);
    let (Some(live), Some(namespace)) =
        tokio::try_join!(cluster.get_metadata(address), cluster.get_metadata(&namespace))?
    else {
        return Ok(());
    };
    let mut owners = live.owner_references.unwrap_or_default();
    owners.retain(|owner| owner.kind != "Namespace");
    owners.push(OwnerReference {
        api_version: "v1".into(),
        kind: "Namespace".into(),
        name: name.clone(),
        uid: namespace.uid.unwrap_or_default(),
        ..OwnerReference::default()
    });
    let patch = json!({"metadata": {"labels": {KEPT_LABEL: writer.run.name()}, "ownerReferences": owners}});
    writer.write(address, Change::Merge(&patch)).await.map(drop)
}

/// For all but an uninstall. Gives the documents that only taking them out of the stored manifest can spare.
pub(super) async fn spare<'a>(writer: &Writer<'_>, judged: &'a Judged) -> Result<Vec<&'a Document>> {
    let mut unlisted = Vec::new();
    for row in judged.rows() {
        let (Verdict::Keep(keep), subject) = (&row.verdict, &row.subject) else { continue };
        let is_spared = match (subject.role, keep) {
            // Its record is rewritten without it.
            _ if subject.is_hearsay && *keep != Keep::HoldsData => true,
            (Role::Dependent, _) => {
                let anchored = anchor(writer, subject).await;
                anchored
                    .map_err(|failure| failure.within(format!("cannot keep {}", subject.document)))
                    .map(|()| true)?
            }
            (Role::Dropped | Role::Leftover, Keep::HoldsData)
            | (Role::Dropped, Keep::HoldsObjects | Keep::Asked) => mark(writer, subject, keep).await?,
            (Role::Hook, Keep::HoldsData | Keep::AlreadyMade) => {
                label_hook(writer, subject).await.map(|()| true)?
            }
            (Role::Dropped | Role::Object, _) => false,
            _ => true,
        };
        unlisted.extend((!is_spared).then_some(&subject.document));
    }
    Ok(unlisted)
}
