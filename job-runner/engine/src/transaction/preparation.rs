//! Clearing the way for helm. What cannot be undone is left for the pauses, where there are any.

use job_runner_core::{
    Result,
    address::Collection,
    api_error::ApiError,
    formats::manifest::text_at,
    plan::{
        effects::{Action, Operation, Owner, Role, Subject, claims::STATEFUL_SET, marks, rejection},
        guards::{Keep, Ruled, Verdict},
    },
    repair::{merge, stale_fields},
};
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use super::{admission::Admitted, transient_retry::own_webhook_errors, writer::Writer};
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

/// The plan is as old as the hooks before it, and could not tell whether a webhook lets a new object in.
async fn check_creation(writer: &Writer<'_>, admitted: &Admitted, subject: &Subject) -> Result<()> {
    // That may need what helm makes later, so it is waited for once helm has failed.
    let is_of_own_webhook =
        |error: &ApiError| own_webhook_errors(admitted).iter().any(|own| error.message.contains(own));
    let Some(address) = &subject.address else { return Ok(()) };
    match writer.run.target.dry_run(address, Change::Create(&subject.wanted)).await {
        Err(error) if rejection::bars_recreation(&error) && !is_of_own_webhook(&error) => Err(error
            .of_write()
            .within(format!("{} was not deleted, as it could not be created again", subject.document))),
        _ => Ok(()),
    }
}

pub(super) async fn delete_to_recreate(
    writer: &Writer<'_>,
    admitted: &Admitted,
    subject: &Subject,
) -> Result<()> {
    check_creation(writer, admitted, subject).await?;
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

/// Helm refuses to adopt what was a hook until now.
fn as_marked(writer: &Writer<'_>, subject: &Subject, live: &Value, operation: Operation) -> Value {
    let mut marked = live.clone();
    if subject.owner == Owner::Own && subject.base.is_none() && operation != Operation::Correct {
        marks::mark(&mut marked, writer.run.namespace(), writer.run.name());
    }
    marked
}

/// Takes out what would stop helm's change, and what only failed revisions had.
async fn ready_object(writer: &Writer<'_>, subject: &Subject, operation: Operation) -> Result<()> {
    let (Some(address), Some(found)) = (&subject.address, &subject.live) else { return Ok(()) };
    let mut live = found;
    if let Some(reset) = &subject.reset {
        writer.write_to(subject, Change::Merge(&merge::patch(found, &reset.object))).await?;
        live = &reset.object;
    }
    let corrected = |live: &Value| {
        stale_fields::corrected(
            live,
            &subject.others,
            subject.base.as_ref(),
            &subject.wanted,
            subject.lists(),
        )
    };
    if subject.is_server_side || operation == Operation::Correct || corrected(live) == *live {
        return Ok(());
    }
    // A hook may have written to it since.
    let Some(now) = writer.run.target.get::<Value>(address).await? else { return Ok(()) };
    // It may be valid only together with helm's own changes. Verification tries again, and says what is left.
    let _ = writer.try_write(address, Change::Merge(&merge::patch(&now, &corrected(&now)))).await?;
    Ok(())
}

fn updated(admitted: &Admitted) -> impl Iterator<Item = &Subject> {
    let rows = admitted.rows().iter().filter(|row| row.is(Role::Object, Action::Update));
    rows.map(|row| &row.subject).filter(|subject| !subject.document.holds_other_objects())
}

/// What helm needs before it stores its record. It changes only metadata.
pub(super) async fn mark_objects(writer: &Writer<'_>, admitted: &Admitted) -> Result<()> {
    for row in
        admitted.rows().iter().filter(|row| row.subject.role == Role::Object && row.verdict == Verdict::Allow)
    {
        migrate_managers(writer, &row.subject).await?;
    }
    for subject in updated(admitted) {
        let Some(live) = &subject.live else { continue };
        let marked = as_marked(writer, subject, live, admitted.terms().operation);
        if marked != *live {
            writer.write_to(subject, Change::Merge(&merge::patch(live, &marked))).await?;
        }
    }
    Ok(())
}

pub(super) async fn clear_hooks(writer: &Writer<'_>, admitted: &Admitted) -> Result<()> {
    for row in admitted.rows().iter().filter(|row| row.subject.role == Role::Hook) {
        prepare_hook(writer, row).await?;
    }
    Ok(())
}

pub(super) async fn ready_objects(writer: &Writer<'_>, admitted: &Admitted) -> Result<()> {
    for subject in updated(admitted) {
        ready_object(writer, subject, admitted.terms().operation).await?;
    }
    Ok(())
}

/// All that the pauses would do, for an operation in which helm has no hook to run before the objects.
pub(super) async fn without_pauses(writer: &Writer<'_>, admitted: &Admitted) -> Result<()> {
    clear_hooks(writer, admitted).await?;
    ready_objects(writer, admitted).await?;
    for row in admitted.rows().iter().filter(|row| row.is(Role::Object, Action::Replace)) {
        delete_to_recreate(writer, admitted, &row.subject).await?;
    }
    Ok(())
}
