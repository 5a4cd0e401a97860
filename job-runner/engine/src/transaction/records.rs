//! Edits of Helm's records.

use helm_job_api::{
    Reason,
    names::{CRD_NAMES_ANNOTATION, INPUTS_LABEL, UNFINISHED_LABEL},
};
use job_runner_core::{
    Failure, Result,
    address::Address,
    formats::manifest::Document,
    record::{self, Draft, History, LabelChanges, Record, Status, label_changes},
};
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use super::{record_watch, seals, writer::Writer};
use crate::{cluster::Change, contents, planning::retention, run::ReleaseRun};

pub(super) fn address(run: &ReleaseRun<'_>, revision: u32) -> Address {
    record::address(run.namespace(), run.name(), revision)
}

/// Helm reads the records for itself, and would build on a revision that plain helm has made since we did.
pub(super) async fn check_still_newest(run: &ReleaseRun<'_>, history: &History) -> Result<()> {
    let next = history.revision() + 1;
    if run.target.get_metadata(&address(run, next)).await?.is_none() {
        return Ok(());
    }
    let message = format!("another helm has made revision {next} of {run} since this run looked");
    Err(Failure::new(Reason::ReleaseBusy, message, "try again"))
}

/// A record's Secret as it is, and with its body edited.
pub(super) struct Edited {
    pub address: Address,
    before: Secret,
    pub after: Secret,
}

/// `None` if that changes nothing, or another writer has moved the record on.
pub(super) async fn edited(
    run: &ReleaseRun<'_>,
    record: &Record,
    change: impl AsyncFnOnce(&mut Value) -> Result<()>,
) -> Result<Option<Edited>> {
    let address = address(run, record.revision);
    let Some(before) = run.target.get::<Secret>(&address).await? else { return Ok(None) };
    let mut draft = Draft::of(&before)?;
    let stored = draft.body.clone();
    if stored["info"]["status"] != record.status.to_string() {
        return Ok(None);
    }
    change(&mut draft.body).await?;
    if draft.body == stored {
        return Ok(None);
    }
    let mut after = before.clone();
    draft.store(&mut after)?;
    Ok(Some(Edited { address, before, after }))
}

/// Gives whether that changed it. A record that was cleared or sealed stays so.
pub(super) async fn edit(
    writer: &Writer<'_>,
    record: &Record,
    change: impl AsyncFnOnce(&mut Value) -> Result<()>,
) -> Result<bool> {
    let run = writer.run;
    let Some(Edited { address, before, after }) = edited(run, record, change).await? else {
        return Ok(false);
    };
    let cleared = writer.cleared.borrow().get(&record.revision).cloned();
    if let Some((record_trust, cleared)) = run.record_trust.as_ref().zip(cleared) {
        let (before, seal) = (record::decode(&before)?, record::decode(&after)?.seal());
        if before.seal() != cleared {
            return Err(record_watch::rewritten(run, format!("revision {}", record.revision)));
        }
        if record_trust.trust(run.target).await?.seals.contains(&cleared) {
            seals::add(writer, &seal).await?;
        }
        writer.cleared.borrow_mut().insert(record.revision, seal);
    }
    writer.write(&address, Change::Replace(&json!(after))).await.map(|_| true)
}

pub(super) async fn set_labels(writer: &Writer<'_>, record: &Record, labels: &LabelChanges) -> Result<()> {
    if !record::has_labels(record, labels) {
        let patch = json!({"metadata": {"labels": labels}});
        writer.write(&address(writer.run, record.revision), Change::Merge(&patch)).await?;
    }
    Ok(())
}

/// Marks the revision after `before` as one that a whole run succeeded with, and as the only deployed one.
pub(super) async fn complete(
    writer: &Writer<'_>,
    before: &History,
    inputs_label: &str,
    mut labels: LabelChanges,
    crd_folder: &[Document],
) -> Result<()> {
    // Helm has superseded the newest of them.
    for stray in before.all_deployed().into_iter().rev().skip(1) {
        let warning = format!(
            "revision {} was deployed too, as after two helms wrote at once, and is now superseded",
            stray.revision
        );
        writer.run.progress().warn(warning);
        let supersede = async |body: &mut Value| {
            body["info"]["status"] = Status::Superseded.to_string().into();
            Ok(())
        };
        edit(writer, stray, supersede).await?;
    }
    labels.extend(label_changes([(INPUTS_LABEL, Some(inputs_label.into())), (UNFINISHED_LABEL, None)]));
    let mut patch = json!({"metadata": {"labels": labels}});
    let crds: Vec<_> = crd_folder.iter().filter(|document| document.is_crd()).map(Document::name).collect();
    if !crds.is_empty() {
        patch["metadata"]["annotations"] = json!({CRD_NAMES_ANNOTATION: crds.join(",")});
    }
    let revision = before.revision() + 1;
    seals::keep_only(writer, revision).await?;
    seals::seal_commit(writer, &labels).await?;
    let written = writer.write(&address(writer.run, revision), Change::Merge(&patch)).await?;
    if writer.run.request().is_some() {
        let body = serde_json::from_value(written).ok().and_then(|secret| record::decode(&secret).ok());
        writer.completed.replace(body.and_then(|body| contents::of(revision, &body).ok()));
    }
    Ok(())
}

/// Deletes the records past `maxHistory` that nothing needs.
pub(super) async fn trim(writer: &Writer<'_>) -> Result<()> {
    let run = writer.run;
    if !writer.has_changed.get() || run.cancellation().check().is_err() {
        return Ok(());
    }
    for revision in retention::excess(run, &run.history().await?).await? {
        writer.write(&address(run, revision), Change::delete(None)).await?;
    }
    Ok(())
}
