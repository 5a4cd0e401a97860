//! Keeping helm off an object or a hook, by editing the record that it will read.

use std::collections::HashSet;

use job_runner_core::{
    Result,
    formats::manifest::{self, Document, text_at},
    plan::{effects::Role, guards::Ruled},
    record::{HookEntry, Record, Revision, parse_stored},
};
use serde_json::{Value, json};

use super::{
    admission::Admitted,
    preserving::{self, Use},
    record_watch,
    records::edit,
    writer::Writer,
};

/// Gives a foreign record a manifest of our own writing, with only what helm may act on: the objects that are
/// to go, and what it had of those in its own namespace that stay.
async fn rewrite(
    writer: &Writer<'_>,
    foreign: &Revision,
    admitted: &Admitted,
    amendments: Amendments<'_>,
) -> Result<bool> {
    let record = &foreign.record;
    let for_helm = |row: &Ruled| {
        let subject = &row.subject;
        let mut object = match subject.role {
            Role::Dropped if row.is_removed() && subject.live.is_some() => subject.document.object(),
            Role::Object => {
                let mut base = subject.base.as_ref()?.to_value();
                // Should this run fail, the next must not take these for fields that the chart has added.
                subject.preserved.put_back(&mut base, &subject.document.object());
                base
            }
            _ => return None,
        };
        object["apiVersion"] = subject.document.api_version().into();
        // Helm takes anything with items for a List.
        object.as_object_mut()?.remove("items");
        Some(Document::new(object))
    };
    let documents: Vec<_> = admitted.rows().iter().filter_map(for_helm).collect();
    let text = preserving::manifest(writer, admitted, documents.iter().chain(amendments.added), Use::Compare);
    let change = async |body: &mut Value| {
        body["manifest"] = text.as_str().into();
        amendments.hooks.into_iter().for_each(|hooks| body["hooks"] = json!(hooks));
        Ok(())
    };
    let has_changed = edit(writer, record, change).await?;
    // An edit passes over a record that has moved on, and it could move back before helm reads it.
    let is_still_cleared = writer.cleared.borrow().get(&record.revision) == Some(&foreign.body.seal());
    if is_still_cleared && !has_changed && !foreign.body.is_as(&text, amendments.hooks) {
        return Err(record_watch::rewritten(writer.run, format!("revision {}", record.revision)));
    }
    Ok(has_changed)
}

/// What must change in a stored manifest before helm acts on it.
#[derive(Default)]
pub(super) struct Amendments<'a> {
    /// Helm then knows nothing of these.
    pub unlisted: Vec<&'a Document>,
    /// Helm before 4.2 cannot roll an object back that exists and is not in the newest manifest.
    pub added: Vec<&'a Document>,
    /// In place of a foreign record's own.
    pub hooks: Option<&'a [HookEntry]>,
}

/// Also moves documents to API versions that are served, as helm fails on one that is not, and hides the fields that
/// are left alone. Gives whether the record changed.
pub(super) async fn amend(
    writer: &Writer<'_>,
    revision: &Revision,
    admitted: &Admitted,
    amendments: Amendments<'_>,
) -> Result<bool> {
    record_watch::clear(writer, revision);
    if revision.is_foreign {
        return rewrite(writer, revision, admitted, amendments).await;
    }
    let (run, Revision { record, objects: stored, .. }) = (writer.run, revision);
    let is_rewritten =
        !amendments.added.is_empty() || preserving::alters_base(admitted) || revision.body.is_altered();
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
            body["manifest"] = preserving::manifest(writer, admitted, all, Use::Compare).into();
        }
        Ok(())
    };
    edit(writer, record, change).await
}

/// Takes the hooks that must not run out of the record that helm will read them from.
pub(super) async fn remove_skipped_hooks(
    writer: &Writer<'_>,
    record: &Record,
    admitted: &Admitted,
) -> Result<()> {
    let skipped: HashSet<_> = admitted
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
