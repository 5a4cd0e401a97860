//! After helm has succeeded: finishing the effects that it left undone, and naming what still is not so.

use serde_json::Value;

use super::Writer;
use crate::{
    Result,
    cluster::{Change, for_all},
    formats::diff,
    release::{
        effects::{Action, Role, Subject, marks},
        guards::{Judged, Ruled},
        repair::{
            drift,
            merge::{self, Lists},
        },
    },
};

/// Helm compares two revisions and forgets the rest, and Helm 3 says nothing of a deletion that fails.
pub(super) async fn finish_deletion(writer: &Writer<'_>, subject: &Subject) -> Result<()> {
    let Some(address) = &subject.address else { return Ok(()) };
    let live = writer.run.target.get_metadata(address).await?;
    if live.is_some_and(|live| live.uid.as_deref() == subject.uid() && live.deletion_timestamp.is_none()) {
        if subject.role == Role::Leftover {
            writer
                .run
                .progress()
                .note(format!("removing {}, which only an earlier revision had", subject.document));
        }
        writer.write(address, Change::delete(subject.uid())).await?;
    }
    Ok(())
}

/// The pointers that were to change, as far as a manifest mentions them, and are as they were.
fn unmoved(subject: &Subject, now: &Value) -> Vec<String> {
    let (Some(before), Some(after)) = (&subject.live, &subject.after) else { return Vec::new() };
    let manifests = [subject.previous(), vec![&subject.wanted]].concat();
    let is_unmoved = |pointer: &String| {
        manifests.iter().any(|manifest| manifest.pointer(pointer).is_some())
            && now.pointer(pointer) == before.pointer(pointer)
            && !drift::is_never_drift(pointer, now)
    };
    diff::pointers(before, after).into_iter().filter(is_unmoved).collect()
}

async fn finish_update(writer: &Writer<'_>, subject: &Subject) -> Result<()> {
    let (Some(address), lists, previous) = (&subject.address, subject.lists(), subject.previous()) else {
        return Ok(());
    };
    let Some(mut live) = writer.run.target.get::<Value>(address).await? else { return Ok(()) };
    if subject.was_spared() {
        live = writer.write(address, Change::Merge(&marks::take_back(&live, &subject.wanted))).await?;
    }
    let missed = unmoved(subject, &live);
    let finished = match lists {
        _ if missed.is_empty() => return Ok(()),
        Lists::Whole if !subject.is_server_side => merge::three_way(&live, &previous, &subject.wanted, lists),
        _ => merge::without_dropped(&live, &previous, &subject.wanted, lists),
    };
    if finished != live {
        live = writer.write(address, Change::Merge(&merge::patch(&live, &finished))).await?;
    }
    let missed = unmoved(subject, &live);
    if !missed.is_empty() {
        writer.run.progress().warn(format!(
            "{} did not change as planned at {}",
            subject.document,
            missed.join(", ")
        ));
    }
    Ok(())
}

/// The release itself is right by now, so what goes wrong here is a warning.
pub(super) async fn verify(writer: &Writer<'_>, judged: &Judged) -> Result<()> {
    let finish = async |row: &Ruled| {
        let subject = &row.subject;
        let (verb, result) =
            if row.is(Role::Dropped, Action::Delete) || row.is(Role::Leftover, Action::Delete) {
                ("delete", finish_deletion(writer, subject).await)
            } else if row.is(Role::Object, Action::Update) && !subject.document.is_crd()
                || row.is(Role::Dependent, Action::Update)
            {
                ("update", finish_update(writer, subject).await)
            } else {
                return Ok(());
            };
        writer.run.cancellation().check()?;
        if let Err(failure) = result {
            writer
                .run
                .progress()
                .warn(format!("cannot {verb} {} as planned: {}", subject.document, failure.message));
        }
        Result::<()>::Ok(())
    };
    for_all(judged.rows(), finish).await.map(drop)
}
