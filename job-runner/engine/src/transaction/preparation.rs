//! Clearing the way for helm. What cannot be undone is left for the pauses, where there are any.

use std::time::Instant;

use helm_job_api::Reason;
use job_runner_core::{
    Result,
    formats::packed::Packed,
    plan::{
        effects::{Action, Operation, Owner, Role, Subject, marks},
        guards::{Keep, Ruled, Verdict},
    },
    repair::{merge, stale_fields},
};
use serde_json::{Value, json};

use super::{
    admission::{Admitted, await_hook},
    recreate,
    writer::Writer,
};
use crate::{cluster::Change, diagnose};

/// Returns once no object of the hook's name is being deleted.
pub(super) async fn await_hook_deletion(writer: &Writer<'_>, hook: &Subject) -> Result<()> {
    writer.await_deletion([hook]).await.map_err(|failure| match failure.reason {
        Reason::NotReady => diagnose::hook_not_gone(failure),
        _ => failure,
    })
}

async fn prepare_hook(writer: &Writer<'_>, row: &Ruled) -> Result<()> {
    let (hook, progress) = (&row.subject, writer.run.progress());
    if row.is(Role::Hook, Action::Replace) && !hook.document.hook().replaces && !hook.is_being_deleted() {
        // It may have been blocked when this run was planned.
        if diagnose::is_hook_at_work(writer.run, &hook.document).await {
            await_hook(writer.run, &hook.document, Instant::now()).await?;
        }
        progress.note(format!("removing hook {} of a failed run, so that it can run again", hook.document));
        writer.write_to(hook, Change::delete(hook.uid())).await?;
        await_hook_deletion(writer, hook).await?;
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
    let subject = &subject.for_one_step();
    let (Some(address), Some(found)) = (&subject.address, subject.live.as_deref()) else { return Ok(()) };
    let mut live = found;
    if let Some(reset) = &subject.reset {
        writer.write_to(subject, Change::Merge(&merge::patch(found, &reset.object))).await?;
        live = &reset.object;
    }
    let corrected = |live: &Value| {
        stale_fields::corrected(
            live,
            &Vec::from_iter(subject.others.iter().map(Packed::to_value)),
            subject.base.as_deref(),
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
        let Some(live) = subject.live_head() else { continue };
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
    let replaced = admitted.rows().iter().filter(|row| row.is(Role::Object, Action::Replace));
    recreate::delete_all(writer, admitted, &Vec::from_iter(replaced.map(|row| &row.subject))).await
}
