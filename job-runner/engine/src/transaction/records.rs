//! Edits of Helm's records, which are how helm is kept off an object that it would act on.

use std::collections::HashSet;

use helm_job_api::names::{CRD_NAMES_ANNOTATION, INPUTS_LABEL, UNFINISHED_LABEL};
use job_runner_core::{
    Result,
    address::Address,
    formats::manifest::{self, Document, text_at},
    plan::{
        effects::Role,
        guards::{Judged, Ruled},
    },
    record::{self, Draft, History, HookEntry, LabelChanges, Record, Revision, Status, parse_stored},
};
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use super::{
    Writer,
    preserving::{self, Use},
    record_watch, seals,
};
use crate::{cluster::Change, run::ReleaseRun};

pub(super) fn address(run: &ReleaseRun<'_>, revision: u32) -> Address {
    record::address(run.namespace(), run.name(), revision)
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
            return Err(super::rewritten(run, format!("revision {}", record.revision)));
        }
        if record_trust.trust(run.target).await?.seals.contains(&cleared) {
            seals::add(writer, &seal).await?;
        }
        writer.cleared.borrow_mut().insert(record.revision, seal);
    }
    writer.write(&address, Change::Replace(&json!(after))).await.map(|_| true)
}

/// Gives a foreign record a manifest of our own writing, with only what helm may act on: the objects that are
/// to go, and what it had of those in its own namespace that stay.
async fn rewrite(
    writer: &Writer<'_>,
    foreign: &Revision,
    judged: &Judged,
    amendments: Amendments<'_>,
) -> Result<bool> {
    let record = &foreign.record;
    let for_helm = |row: &Ruled| {
        let subject = &row.subject;
        let mut object = match subject.role {
            Role::Dropped if row.is_removed() && subject.live.is_some() => subject.document.object(),
            Role::Object => subject.base.clone()?,
            _ => return None,
        };
        object["apiVersion"] = subject.document.api_version().into();
        // Helm takes anything with items for a List.
        object.as_object_mut()?.remove("items");
        Some(Document::new(object))
    };
    let documents: Vec<_> = judged.rows().iter().filter_map(for_helm).collect();
    let text = preserving::manifest(writer, judged, documents.iter().chain(amendments.added), Use::Compare);
    let change = async |body: &mut Value| {
        body["manifest"] = text.as_str().into();
        amendments.hooks.into_iter().for_each(|hooks| body["hooks"] = json!(hooks));
        Ok(())
    };
    let has_changed = edit(writer, record, change).await?;
    // An edit passes over a record that has moved on, and it could move back before helm reads it.
    let is_still_cleared = writer.cleared.borrow().get(&record.revision) == Some(&foreign.body.seal());
    if is_still_cleared && !has_changed && !foreign.body.is_as(&text, amendments.hooks) {
        return Err(super::rewritten(writer.run, format!("revision {}", record.revision)));
    }
    Ok(has_changed)
}

/// What must change in a stored manifest before helm acts on it.
#[derive(Default)]
pub(super) struct Amendments<'a> {
    /// Helm then knows nothing of these.
    pub unlisted: Vec<&'a Document>,
    /// Helm 3 cannot roll an object back that exists and is not in the newest manifest.
    pub added: Vec<&'a Document>,
    /// In place of a foreign record's own.
    pub hooks: Option<&'a [HookEntry]>,
}

/// Also moves documents to API versions that are served, as helm fails on one that is not, and hides the fields that
/// are left alone. Gives whether the record changed.
pub(super) async fn amend(
    writer: &Writer<'_>,
    revision: &Revision,
    judged: &Judged,
    amendments: Amendments<'_>,
) -> Result<bool> {
    record_watch::clear(writer, revision);
    if revision.is_foreign {
        return rewrite(writer, revision, judged, amendments).await;
    }
    let (run, Revision { record, objects: stored, .. }) = (writer.run, revision);
    let is_rewritten =
        !amendments.added.is_empty() || preserving::alters_base(judged) || revision.body.is_altered();
    let mut is_needed = is_rewritten || !amendments.unlisted.is_empty();
    for document in stored {
        is_needed |= run.target.resource(document.api_version(), document.kind()).await?.is_none();
    }
    if !is_needed {
        return Ok(false);
    }
    let id = |document: &Document| document.id(run.namespace());
    let unlisted: HashSet<_> = amendments.unlisted.into_iter().map(id).collect();
    let change = async |body: &mut Value| {
        let (mut documents, mut has_changed) = (Vec::new(), is_rewritten);
        for mut document in parse_stored(text_at(body, "/manifest"))? {
            let version = document.api_version().to_owned();
            if unlisted.contains(&id(&document)) || !run.target.move_to_served_version(&mut document).await? {
                run.progress().note(format!(
                    "taking {document} ({version}) out of revision {}'s manifest",
                    record.revision
                ));
                has_changed = true;
                continue;
            }
            has_changed |= document.api_version() != version;
            documents.push(document);
        }
        if has_changed {
            let all = documents.iter().chain(amendments.added);
            body["manifest"] = preserving::manifest(writer, judged, all, Use::Compare).into();
        }
        Ok(())
    };
    edit(writer, record, change).await
}

/// Takes the hooks that must not run out of the record that helm will read them from.
pub(super) async fn remove_skipped_hooks(
    writer: &Writer<'_>,
    record: &Record,
    judged: &Judged,
) -> Result<()> {
    let skipped: HashSet<_> = judged
        .rows()
        .iter()
        .filter(|row| row.is_skipped_hook())
        .map(|row| row.subject.document.id(""))
        .collect();
    if skipped.is_empty() {
        return Ok(());
    }
    let change = async |body: &mut Value| {
        let Some(hooks) = body.get_mut("hooks").and_then(Value::as_array_mut) else { return Ok(()) };
        hooks.retain_mut(|hook| {
            let mut documents = parse_stored(text_at(hook, "/manifest")).unwrap_or_default();
            if documents.extract_if(.., |document| skipped.contains(&document.id(""))).count() == 0 {
                return true;
            }
            hook["manifest"] = manifest::join(&documents).into();
            !documents.is_empty()
        });
        Ok(())
    };
    edit(writer, record, change).await.map(drop)
}

pub async fn set_labels(writer: &Writer<'_>, record: &Record, labels: &LabelChanges<'_>) -> Result<()> {
    if !record::has_labels(record, labels) {
        let patch = json!({"metadata": {"labels": labels}});
        writer.write(&address(writer.run, record.revision), Change::Merge(&patch)).await?;
    }
    Ok(())
}

/// Marks the revision after `before` as one that a whole run succeeded with, and as the only deployed one.
pub async fn complete(
    writer: &Writer<'_>,
    before: &History,
    inputs_label: &str,
    mut labels: LabelChanges<'_>,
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
    labels.extend([(INPUTS_LABEL, Some(inputs_label.into())), (UNFINISHED_LABEL, None)]);
    let mut patch = json!({"metadata": {"labels": labels}});
    let crds: Vec<_> = crd_folder.iter().filter(|document| document.is_crd()).map(Document::name).collect();
    if !crds.is_empty() {
        patch["metadata"]["annotations"] = json!({CRD_NAMES_ANNOTATION: crds.join(",")});
    }
    seals::keep_only(writer, before.revision() + 1).await?;
    seals::seal_commit(writer, &labels).await?;
    writer.write(&address(writer.run, before.revision() + 1), Change::Merge(&patch)).await.map(drop)
}
