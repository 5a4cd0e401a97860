//! After helm has succeeded: finishing the effects that it left undone, and naming what still is not so.

use job_runner_core::{
    Result,
    address::Collection,
    formats::{
        diff,
        manifest::{each, text_at},
    },
    plan::{
        effects::{Action, Operation, Role, Subject, marks},
        finalizers,
        guards::Ruled,
    },
    repair::{drift, merge},
};
use k8s_openapi::api::apps::v1::StatefulSet;
use serde_json::Value;

use super::{admission::Admitted, deletion, preserving, writer::Writer};
use crate::cluster::{Change, for_all_sized};

/// The pointers, as far as a manifest mentions them, at which helm has not done as planned: a value is as it
/// was, or a list is short. Helm's patch takes every item of a name out of a list that has the name twice.
fn unmet(subject: &Subject, now: &Value) -> Vec<String> {
    let (Some(before), Some(after)) = (subject.live.as_deref(), subject.after.as_deref()) else {
        return Vec::new();
    };
    let manifests = [subject.previous(), vec![&*subject.wanted]].concat();
    // Such as a hook that has run since.
    let has_new_writer = !subject.is_touched && marks::is_touched(now);
    let is_unmet = |pointer: &String| {
        let length = |object: &Value| object.pointer(pointer).and_then(Value::as_array).map_or(0, Vec::len);
        let is_short = length(now) < length(after) && !has_new_writer;
        manifests.iter().any(|manifest| manifest.pointer(pointer).is_some())
            && (now.pointer(pointer) == before.pointer(pointer) || is_short)
            && !drift::is_never_drift(pointer, now)
    };
    diff::pointers(now, after).into_iter().filter(is_unmet).collect()
}

/// Those, and the fields of the chart that have another value than the one planned, as from a webhook.
fn still_differing(subject: &Subject, now: &Value) -> Vec<String> {
    let mut pointers = unmet(subject, now);
    if let Some(after) = &subject.after {
        let mut planned = after.to_value();
        subject.preserved.carry(&mut planned, now);
        let is_the_charts = |pointer: &String| {
            subject
                .wanted
                .pointer(pointer)
                .is_some_and(|value| !value.is_array() && !value.is_object() && !value.is_null())
                && !drift::is_never_drift(pointer, now)
        };
        pointers.extend(diff::pointers(now, &planned).into_iter().filter(is_the_charts));
    }
    pointers.sort();
    pointers.dedup();
    pointers
}

/// The UIDs of the StatefulSets that have the names of a claim's owners, and are not being deleted.
async fn lasting_sets(writer: &Writer<'_>, claim: &Value) -> Result<Vec<String>> {
    let (sets, mut uids) =
        (Collection::of::<StatefulSet>(Some(text_at(claim, "/metadata/namespace"))), Vec::new());
    for owner in each(&claim["metadata"]["ownerReferences"]).filter(|owner| owner["kind"] == "StatefulSet") {
        let set = writer.run.target.get_metadata(&sets.clone().object(text_at(owner, "/name"))).await?;
        uids.extend(set.filter(|set| set.deletion_timestamp.is_none()).and_then(|set| set.uid));
    }
    Ok(uids)
}

async fn finish_update(writer: &Writer<'_>, subject: &Subject, keeps_marks: bool) -> Result<()> {
    let (Some(address), lists, previous) = (&subject.address, subject.lists(), subject.previous()) else {
        return Ok(());
    };
    let Some(mut live) = writer.run.target.get::<Value>(address).await? else { return Ok(()) };
    if subject.was_retained() && !keeps_marks {
        let sets = lasting_sets(writer, &live).await?;
        live = writer.write(address, Change::Merge(&marks::take_back(&live, &subject.wanted, &sets))).await?;
    }
    if !unmet(subject, &live).is_empty() {
        // The fields that are left alone may have moved on while helm ran.
        let mut wanted = subject.wanted.to_value();
        subject.preserved.carry(&mut wanted, &live);
        let finished = match subject.is_server_side {
            true => merge::without_dropped(&live, &previous, &wanted, lists),
            false => merge::three_way(&live, &previous, &wanted, lists),
        };
        if finished != live {
            live = writer.write(address, Change::Merge(&merge::patch(&live, &finished))).await?;
        }
    }
    let missed = still_differing(subject, &live);
    if !missed.is_empty() {
        writer.run.progress().warn(format!(
            "{} did not change as planned at {}",
            subject.document,
            missed.join(", ")
        ));
    }
    Ok(())
}

/// The release itself is right by now, so what goes wrong here is a warning, but for finalizers that do not end.
pub(super) async fn verify(writer: &Writer<'_>, admitted: &Admitted) -> Result<()> {
    if finalizers::are_awaited(admitted) {
        deletion::delete_custom_resources(writer, admitted).await?;
    }
    let finish = async |row: &Ruled| {
        let subject = &row.subject.for_one_step();
        let (verb, result) = if row.is_removed() {
            ("delete", deletion::finish_deletion(writer, subject).await)
        } else if row.is(Role::Object, Action::Update) && !subject.document.is_crd()
            || row.is(Role::Dependent, Action::Update)
        {
            let keeps_marks = row.is_kept_secret_again() && admitted.terms().operation != Operation::Rollback;
            let refilled = preserving::refill(writer, row).await;
            ("update", refilled.and(finish_update(writer, subject, keeps_marks).await))
        } else if row.is(Role::Object, Action::Unchanged) {
            ("update", preserving::refill(writer, row).await)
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
    for_all_sized(admitted.rows(), |row| row.subject.document.size(), finish).await.map(drop)
}
