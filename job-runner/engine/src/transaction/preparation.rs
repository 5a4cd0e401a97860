//! Clearing the way for helm, once nothing else can stop it from going on.

use job_runner_core::{
    Result,
    address::Collection,
    formats::manifest::text_at,
    plan::{
        effects::{Action, Operation, Owner, Role, Subject, claims::STATEFUL_SET, marks},
        guards::{Judged, Keep, Ruled, Verdict},
    },
    repair::{merge, stale_fields},
};
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use super::Writer;
use crate::cluster::{Change, labelled};

async fn prepare_hook(writer: &Writer<'_>, row: &Ruled) -> Result<()> {
    let (hook, progress) = (&row.subject, writer.run.progress());
    if row.is(Role::Hook, Action::Replace) && !hook.document.hook().replaces {
        progress.note(format!("removing hook {} of a failed run, so that it can run again", hook.document));
        writer.write_to(hook, Change::delete(hook.uid())).await?;
        writer.await_deletion([hook]).await?;
    } else if row.verdict == Verdict::Keep(Keep::AlreadyMade) {
        progress.note(format!(
            "keeping hook {} of the failed run, with any values that were generated for it",
            hook.document
        ));
        if let Some((live, after)) =
            hook.live.as_ref().zip(hook.after.as_ref()).filter(|(live, after)| live != after)
        {
            writer.write_to(hook, Change::Merge(&merge::patch(live, after))).await?;
        }
    }
    Ok(())
}

/// A StatefulSet adopts only pods that its selector matches, and cannot make others under their names.
async fn relabel_pods(writer: &Writer<'_>, set: &Subject, old: &Value) -> Result<()> {
    let Some(labels) = old["spec"]["selector"]["matchLabels"].as_object() else { return Ok(()) };
    if old["spec"]["selector"] == set.wanted["spec"]["selector"] {
        return Ok(());
    }
    let selector: Vec<_> =
        labels.iter().map(|(key, value)| format!("{key}={}", value.as_str().unwrap_or_default())).collect();
    let (pods, prefix) =
        (Collection::of::<Pod>(Some(&set.id.namespace)), format!("{}-", text_at(old, "/metadata/name")));
    let patch = json!({"metadata": {"labels": set.wanted["spec"]["template"]["metadata"]["labels"]}});
    let is_member =
        |name: &String| name.strip_prefix(&prefix).is_some_and(|ordinal| ordinal.parse::<u64>().is_ok());
    let selected = writer.run.target.list_metadata(&pods, labelled(&selector.join(","))).await?;
    for name in selected.into_iter().filter_map(|pod| pod.name).filter(is_member) {
        writer.write(&pods.clone().object(&name), Change::Merge(&patch)).await?;
    }
    Ok(())
}

async fn delete_to_recreate(writer: &Writer<'_>, subject: &Subject) -> Result<()> {
    let is_set = subject.document.is(STATEFUL_SET);
    writer
        .run
        .progress()
        .note(format!("deleting {} to create it again, as an immutable field changes", subject.document));
    writer.write_to(subject, Change::Delete { uid: subject.uid(), orphans_dependents: is_set }).await?;
    writer.await_deletion([subject]).await?;
    match &subject.live {
        Some(old) if is_set => relabel_pods(writer, subject, old).await,
        _ => Ok(()),
    }
}

async fn migrate_managers(writer: &Writer<'_>, subject: &Subject) -> Result<()> {
    if let Some(entries) = subject.migrated_managers.as_ref().filter(|_| subject.is_server_side) {
        writer.write_to(subject, Change::Merge(&json!({"metadata": {"managedFields": entries}}))).await?;
    }
    Ok(())
}

async fn prepare_update(writer: &Writer<'_>, subject: &Subject, operation: Operation) -> Result<()> {
    let (run, Some(found)) = (writer.run, &subject.live) else { return Ok(()) };
    let mut live = subject.reset.as_ref().map_or(found, |reset| &reset.object).clone();
    // Helm refuses to adopt what was a hook until now.
    if subject.owner == Owner::Own && subject.base.is_none() && operation != Operation::Correct {
        marks::mark(&mut live, run.namespace(), run.name());
    }
    if live != *found {
        writer.write_to(subject, Change::Merge(&merge::patch(found, &live))).await?;
    }
    if subject.is_server_side || operation == Operation::Correct {
        return Ok(());
    }
    let corrected = stale_fields::corrected(
        &live,
        &subject.others,
        subject.base.as_ref(),
        &subject.wanted,
        subject.lists(),
    );
    if let Some(address) = subject.address.as_ref().filter(|_| corrected != live) {
        // It may be valid only together with helm's own changes. Verification tries again, and says what is left.
        let _ = writer.try_write(address, Change::Merge(&merge::patch(&live, &corrected))).await?;
    }
    Ok(())
}

/// Deletions for `recreate` come last, so that the object is missing no longer than it must be.
pub(super) async fn prepare(writer: &Writer<'_>, judged: &Judged) -> Result<()> {
    for row in judged.rows() {
        if row.subject.role == Role::Object && row.verdict == Verdict::Allow {
            migrate_managers(writer, &row.subject).await?;
        }
        if row.subject.role == Role::Hook {
            prepare_hook(writer, row).await?;
        } else if row.is(Role::Object, Action::Update) && !row.subject.document.holds_other_objects() {
            prepare_update(writer, &row.subject, judged.terms().operation).await?;
        }
    }
    for row in judged.rows().iter().filter(|row| row.is(Role::Object, Action::Replace)) {
        delete_to_recreate(writer, &row.subject).await?;
    }
    Ok(())
}
