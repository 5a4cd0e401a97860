//! Keeping helm, and our own writes, off the fields that are left alone.
//!
//! Such a field is not sent at all, so whoever looks after it may go on writing. Two things would take that for a
//! deletion. Client-side apply compares with the last manifest, so the field is left out of that too. Server-side
//! apply removes what only helm owned, so the field gets a second owner. Afterwards the records get the chart's
//! values back.

use std::collections::HashMap;

use helm_job_api::names::IGNORED_FIELDS_ANNOTATION;
use job_runner_core::{
    Result,
    api_error::ApiError,
    formats::manifest::{self, Document, text_at},
    plan::{
        effects::{Action, DryRunOutcome, Role, Subject},
        guards::{Ruled, Verdict},
    },
    record::{History, Record, Revision, originals, parse_stored},
    repair::{
        field_owners,
        field_path::{self, Step},
        merge,
    },
};
use serde_json::{Value, json};

use super::{admission::Admitted, record_watch, records, writer::Writer};
use crate::cluster::{Change, for_all};

/// For an object that its controller writes to at the same moment.
const ATTEMPTS: u32 = 8;

/// What helm does with a manifest.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    Apply,
    Compare,
}

/// An object that is made again, by `recreate` or perhaps after a hook has deleted it, must be sent in full.
fn omits_fields(Ruled { action, subject, .. }: &Ruled) -> bool {
    let stays = *action != Action::Replace && !matches!(subject.dry_run, DryRunOutcome::Unknown(_));
    stays && !subject.preserved.omissible().is_empty()
}

/// The objects of helm's that have such fields.
fn rows(admitted: &Admitted) -> impl Iterator<Item = &Ruled> {
    let is_helms = |row: &&Ruled| row.verdict == Verdict::Allow && row.subject.role == Role::Object;
    admitted.rows().iter().filter(is_helms).filter(|row| !row.subject.preserved.is_empty())
}

/// Whether the manifest that helm compares with has to be altered.
pub(super) fn alters_base(admitted: &Admitted) -> bool {
    !admitted.terms().is_server_side && rows(admitted).any(omits_fields)
}

fn altered(document: &Document, row: &Ruled, purpose: Use) -> Document {
    let Subject { preserved, live, .. } = &row.subject;
    let mut altered = document.clone();
    let object = altered.edit();
    if let Some(live) = live.as_ref().filter(|_| purpose == Use::Apply) {
        preserved.carry(object, &live.read());
    }
    if omits_fields(row) {
        preserved.omit(object);
    }
    // Helm 4 stores no empty one, and the way back must start from what is stored.
    if object["metadata"]["annotations"] == json!({}) {
        field_path::put(object, &["metadata", "annotations"].map(Step::key), None);
    }
    altered.pack();
    altered
}

/// The documents as helm is to get them.
pub(super) fn manifest<'a>(
    writer: &Writer<'_>,
    admitted: &Admitted,
    documents: impl IntoIterator<Item = &'a Document>,
    purpose: Use,
) -> String {
    let is_needed = purpose == Use::Apply || alters_base(admitted);
    let by_id: HashMap<_, _> =
        rows(admitted).filter(|_| is_needed).map(|row| (&row.subject.id, row)).collect();
    let alter = |document: &Document| {
        let mut id = document.id(writer.run.namespace());
        let row = by_id.get(&id).copied().or_else(|| {
            // A cluster-wide object has none, whatever its document says.
            id.namespace.clear();
            by_id.get(&id).copied()
        })?;
        (!document.is_hook()).then(|| altered(document, row, purpose))
    };
    let manifest = originals::join(documents, alter);
    if originals::is_altered(&manifest) {
        writer.has_altered_manifest.set(true);
    }
    manifest
}

/// Helm applies the manifest of the revision that a rollback returns to, and copies it to the new one.
pub(super) async fn alter_rollback_target(
    writer: &Writer<'_>,
    target: &Revision,
    admitted: &Admitted,
) -> Result<()> {
    let manifest = manifest(writer, admitted, &target.objects, Use::Apply);
    if !originals::is_altered(&manifest) && !target.body.is_altered() {
        return Ok(());
    }
    let change = async |body: &mut Value| {
        body["manifest"] = manifest.into();
        Ok(())
    };
    records::edit(writer, &target.record, change).await.map(drop)
}

/// Changes only `managedFields`, and so no generation.
async fn share_fields(writer: &Writer<'_>, subject: &Subject) -> Result<()> {
    let Some(address) = &subject.address else { return Ok(()) };
    for attempt in 1.. {
        let Some(live) = writer.run.target.get::<Value>(address).await? else { break };
        let Some(entries) = field_owners::shared(&live, subject.preserved.omissible()) else { break };
        let version = &live["metadata"]["resourceVersion"];
        let patch = json!({"metadata": {"resourceVersion": version, "managedFields": entries}});
        match writer.try_write(address, Change::Merge(&patch)).await? {
            Ok(_) => break,
            Err(ApiError { code: 409, .. }) if attempt < ATTEMPTS => {}
            Err(error) => return Err(error.of_write().within(&subject.document)),
        }
    }
    Ok(())
}

/// Readies the live objects for a helm that applies on the server.
pub(super) async fn prepare(writer: &Writer<'_>, admitted: &Admitted) -> Result<()> {
    let sharing = rows(admitted).filter(|row| admitted.terms().is_server_side && omits_fields(row));
    for_all(sharing, async |row| share_fields(writer, &row.subject).await).await.map(drop)
}

/// Readies a live object for a server-side apply of our own, and gives what to send.
pub(super) async fn prepare_to_apply(writer: &Writer<'_>, row: &Ruled) -> Result<Value> {
    let mut wanted = row.subject.wanted.to_value();
    if omits_fields(row) {
        share_fields(writer, &row.subject).await?;
        row.subject.preserved.omit(&mut wanted);
    }
    Ok(wanted)
}

/// If a hook has deleted an object, helm has made it again without the fields that it was not given.
pub(super) async fn refill(writer: &Writer<'_>, row: &Ruled) -> Result<()> {
    let subject = &row.subject;
    let Some(address) = subject.address.as_ref().filter(|_| omits_fields(row)) else { return Ok(()) };
    let live = writer.run.target.get::<Value>(address).await?;
    let Some(live) = live.filter(|live| live["metadata"]["uid"].as_str() != subject.uid()) else {
        return Ok(());
    };
    let whole = merge::three_way(&live, &[], &subject.wanted, subject.lists());
    writer.write(address, Change::Merge(&merge::patch(&live, &whole))).await.map(drop)
}

/// `known` are documents whose text is taken where they have the same value.
async fn restore(writer: &Writer<'_>, history: &History, record: &Record, known: &[&Document]) -> Result<()> {
    let body = history.body_of(writer.run.target, record).await?;
    if !body.is_altered() {
        return Ok(());
    }
    if history.trust.as_ref().is_some_and(|trust| trust.seals.contains(&body.seal())) {
        record_watch::clear(writer, &Revision { record: record.clone(), body, ..Revision::default() });
    }
    let change = async |body: &mut Value| {
        let documents = parse_stored(text_at(body, "/manifest"))?;
        let mut with_text = Vec::new();
        for document in &documents {
            let is_same = |other: &&Document| {
                !other.is_in_list() && other.name() == document.name() && other.read() == document.read()
            };
            let same = known.iter().copied().find(is_same).filter(|_| !document.is_in_list());
            with_text.push(same.unwrap_or(document));
        }
        body["manifest"] = manifest::join(with_text).into();
        Ok(())
    };
    records::edit(writer, record, change).await.map(drop)
}

async fn restore_all(writer: &Writer<'_>, read: &[&Revision], applied: &[&Document]) -> Result<()> {
    // A run that died may have left any record so.
    let follows_dead_run = read.iter().any(|revision| revision.body.is_altered());
    if !follows_dead_run && !writer.has_altered_manifest.take() {
        return Ok(());
    }
    let history = writer.run.history().await?;
    for record in &history.records {
        match read.iter().find(|revision| revision.record.revision == record.revision) {
            Some(revision) => restore(writer, &history, record, &Vec::from_iter(&revision.objects)).await?,
            None if follows_dead_run || history.last() == Some(record) => {
                restore(writer, &history, record, applied).await?
            }
            None => {}
        }
    }
    Ok(())
}

/// Once helm has ended, gives the records the chart's values back. `read` are the revisions as they were before.
/// An altered record reads the same to us, so what goes wrong here is a warning.
pub(super) async fn restore_records(writer: &Writer<'_>, read: &[&Revision], admitted: Option<&Admitted>) {
    let applied: Vec<_> = admitted.into_iter().flat_map(|admitted| admitted.documents(false)).collect();
    if let Err(failure) = restore_all(writer, read, &applied).await {
        writer.run.progress().warn(format!(
            "until the next upgrade, `helm get manifest` lacks the chart's values of fields that were left alone: {}",
            failure.message
        ));
    }
}

/// Leaves `drift.ignore` on the newest record. Helm drops it from each record that it rewrites.
pub(super) async fn note_ignored_fields(writer: &Writer<'_>, history: &History) -> Result<()> {
    let run = writer.run;
    let ignored = run.ignored_fields_to_note();
    let Some(record) = history.last().filter(|_| history.body.ignored_fields != ignored) else {
        return Ok(());
    };
    let text = (!ignored.is_empty()).then(|| json!(ignored).to_string());
    let patch = json!({"metadata": {"annotations": {IGNORED_FIELDS_ANNOTATION: text}}});
    writer.write(&records::address(run, record.revision), Change::Merge(&patch)).await.map(drop)
}
