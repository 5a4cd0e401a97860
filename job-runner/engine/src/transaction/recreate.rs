//! Deleting the objects that `recreate` names, so that they can be made again.

use job_runner_core::{
    Failure, Result,
    address::Collection,
    api_error::ApiError,
    formats::manifest::text_at,
    plan::effects::{Subject, claims::STATEFUL_SET, recreation},
};
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

use super::{admission::Admitted, transient_retry::own_webhook_errors, writer::Writer};
use crate::cluster::{Change, labelled};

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
    let (Some(address), Some(old), new) = (&subject.address, &subject.live, &subject.wanted) else {
        return Ok(());
    };
    // That may need what helm makes later, so it is waited for once helm has failed.
    let is_of_own_webhook =
        |error: &ApiError| own_webhook_errors(admitted).iter().any(|own| error.message.contains(own));
    match writer.run.target.dry_run(address, Change::Create(&recreation::trial(new, old))).await {
        Err(error) if recreation::is_barred(&error, new, old) && !is_of_own_webhook(&error) => {
            let context = format!("{} was not deleted, as it may not be let in again", subject.document);
            let failure = error.of_write().within(context);
            let hint = format!(
                "{}; if only the old object is in the way, as of a quota or a rule against duplicates, delete it yourself",
                failure.hint
            );
            Err(Failure { hint, ..failure })
        }
        _ => Ok(()),
    }
}

async fn delete(writer: &Writer<'_>, subject: &Subject) -> Result<()> {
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

/// Deletes none unless each could be made again.
pub(super) async fn delete_all(
    writer: &Writer<'_>,
    admitted: &Admitted,
    subjects: &[&Subject],
) -> Result<()> {
    for subject in subjects {
        check_creation(writer, admitted, subject).await?;
    }
    for subject in subjects {
        delete(writer, subject).await?;
    }
    Ok(())
}
