//! Keeping helm and the garbage collector off what the judge has kept.

use helm_job_api::names::{DEFERRED_ANNOTATION, KEPT_LABEL};
use job_runner_core::{
    Result,
    address::Address,
    api_error::ApiError,
    formats::manifest::{Document, KEEP_ANNOTATION, annotation},
    plan::{
        effects::{Action, Role, Subject, marks},
        finalizers::{self, Stage},
        guards::{Keep, Verdict},
    },
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::{Value, json};

use super::{admission::Admitted, writer::Writer};
use crate::cluster::Change;

fn kept_label(writer: &Writer<'_>) -> Value {
    json!({KEPT_LABEL: writer.run.name()})
}

/// Gives whether the object has the marks now, or is gone.
async fn try_mark(writer: &Writer<'_>, subject: &Subject, metadata: Value) -> Result<bool> {
    let Some(address) = subject.address.as_ref().filter(|_| subject.live.is_some()) else { return Ok(false) };
    match writer.try_write(address, Change::Mark(&json!({"metadata": metadata}))).await? {
        Err(ApiError { code: 400 | 403 | 422, .. }) => Ok(false),
        Ok(_) | Err(ApiError { code: 404, .. }) => Ok(true),
        Err(error) => Err(error.into()),
    }
}

/// Helm prunes what a revision drops unless the live object says `keep`. Gives whether it says so now.
async fn mark(writer: &Writer<'_>, subject: &Subject, keep: &Keep) -> Result<bool> {
    let says_keep = subject.live_head().is_some_and(|live| annotation(live, KEEP_ANNOTATION) == Some("keep"));
    // A later install knows a Secret with generated values by its label.
    if says_keep && (subject.was_retained() || !subject.is_needed_by_data) {
        return Ok(true);
    }
    let mut metadata = json!({"annotations": {KEEP_ANNOTATION: "keep"}});
    if *keep == Keep::HoldsData {
        metadata["labels"] = kept_label(writer);
    }
    Ok(try_mark(writer, subject, metadata).await? || says_keep)
}

/// For what is in no record, so that only this label says whose it is. It stays even if the account may not label it.
async fn label(writer: &Writer<'_>, subject: &Subject) -> Result<()> {
    if !subject.was_retained() {
        try_mark(writer, subject, json!({"labels": kept_label(writer)})).await?;
    }
    Ok(())
}

/// The collector deletes an object only when all its owners are gone, so it is given one that stays: its namespace.
/// Changing a StatefulSet's policy instead would race with its controller. A volume has none, and loses its owners.
async fn anchor(writer: &Writer<'_>, dependent: &Subject) -> Result<()> {
    let (cluster, name) = (writer.run.target, &dependent.id.namespace);
    let Some(address) = &dependent.address else { return Ok(()) };
    let mut owners = Vec::new();
    if !name.is_empty() {
        let namespace = Address::namespace(name);
        let (Some(live), Some(namespace)) =
            tokio::try_join!(cluster.get_metadata(address), cluster.get_metadata(&namespace))?
        else {
            return Ok(());
        };
        owners = live.owner_references.unwrap_or_default();
        owners.retain(|owner| owner.kind != "Namespace");
        owners.push(OwnerReference {
            api_version: "v1".into(),
            kind: "Namespace".into(),
            name: name.clone(),
            uid: namespace.uid.unwrap_or_default(),
            ..OwnerReference::default()
        });
    }
    let patch = json!({"metadata": {"labels": kept_label(writer), "ownerReferences": owners}});
    writer.write(address, Change::Mark(&patch)).await.map(drop)
}

async fn keep_from_collector(writer: &Writer<'_>, dependent: &Subject) -> Result<()> {
    anchor(writer, dependent)
        .await
        .map_err(|failure| failure.within(format!("cannot keep {}", dependent.document)))
}

async fn note_needed_secrets(writer: &Writer<'_>, admitted: &Admitted) -> Result<()> {
    for claim in
        admitted.rows().iter().map(|row| &row.subject).filter(|subject| subject.role == Role::Mounted)
    {
        try_mark(writer, claim, claim.wanted["metadata"].clone()).await?;
    }
    Ok(())
}

/// For an uninstall, in which helm deletes nothing.
pub(super) async fn retain_data(writer: &Writer<'_>, admitted: &Admitted) -> Result<()> {
    note_needed_secrets(writer, admitted).await?;
    for row in admitted.rows().iter().filter(|row| row.is_kept_data()) {
        match (row.subject.role, &row.verdict) {
            (Role::Dependent, _) if row.action == Action::Delete => {
                keep_from_collector(writer, &row.subject).await?
            }
            (Role::Dropped | Role::Leftover, Verdict::Keep(Keep::HoldsData)) => {
                mark(writer, &row.subject, &Keep::HoldsData).await?;
            }
            _ if admitted.terms().keeps_data(writer.run.spec()) => label(writer, &row.subject).await?,
            _ => {}
        }
    }
    Ok(())
}

/// Keeps helm off what must outlast the finalizers of custom resources. We delete it afterwards.
async fn defer(writer: &Writer<'_>, admitted: &Admitted) -> Result<()> {
    let annotations = json!({KEEP_ANNOTATION: "keep", DEFERRED_ANNOTATION: "true"});
    for subject in finalizers::removed(admitted, Stage::Rest) {
        try_mark(writer, subject, json!({"labels": kept_label(writer), "annotations": annotations})).await?;
    }
    Ok(())
}

/// Takes the marks off Secrets that are in the release again. Until the run has succeeded, they tell its retry to keep
/// the generated values.
pub(super) async fn take_back(writer: &Writer<'_>, admitted: &Admitted) {
    for subject in admitted.rows().iter().filter(|row| row.is_kept_secret_again()).map(|row| &row.subject) {
        let patch = marks::take_back(subject.live.as_deref().unwrap_or(&Value::Null), &subject.wanted, &[]);
        if let Err(failure) = writer.write_to(subject, Change::Merge(&patch)).await {
            writer.run.progress().warn(format!("cannot remove the label {KEPT_LABEL}: {}", failure.message));
        }
    }
}

/// For all but an uninstall. Gives the documents that only taking them out of the stored manifest can spare.
pub(super) async fn retain<'a>(writer: &Writer<'_>, admitted: &'a Admitted) -> Result<Vec<&'a Document>> {
    if finalizers::are_awaited(admitted) {
        defer(writer, admitted).await?;
    }
    note_needed_secrets(writer, admitted).await?;
    let mut unlisted = Vec::new();
    for row in admitted.rows() {
        let (Verdict::Keep(keep), subject) = (&row.verdict, &row.subject) else { continue };
        let is_retained = match (subject.role, keep) {
            // Its record is rewritten without it.
            _ if subject.is_from_untrusted_record && *keep != Keep::HoldsData => true,
            (Role::Dependent, _) => keep_from_collector(writer, subject).await.map(|()| true)?,
            (Role::Dropped | Role::Leftover, Keep::HoldsData)
            | (Role::Dropped, Keep::HoldsObjects | Keep::Asked) => mark(writer, subject, keep).await?,
            (Role::Hook, Keep::HoldsData | Keep::AlreadyMade) => {
                label(writer, subject).await.map(|()| true)?
            }
            (Role::Dropped | Role::Object, _) => false,
            _ => true,
        };
        unlisted.extend((!is_retained).then_some(&subject.document));
    }
    Ok(unlisted)
}
