//! Deleting what leaves a release, in order.

use std::collections::HashSet;

use job_runner_core::{
    Result,
    formats::manifest::ObjectId,
    plan::{
        effects::{Role, Subject},
        finalizers::{self, Stage},
    },
};
use serde_json::Value;

use super::{admission::Admitted, writer::Writer};
use crate::cluster::{Change, for_all};

/// The kinds in the order that Helm 4 deletes them. Any other comes after these, by its name.
const ORDER: &str = "ValidatingWebhookConfiguration MutatingWebhookConfiguration APIService Ingress IngressClass Service \
    CronJob Job StatefulSet HorizontalPodAutoscaler Deployment ReplicaSet ReplicationController Pod DaemonSet RoleBinding \
    Role ClusterRoleBinding ClusterRole CustomResourceDefinition PersistentVolumeClaim PersistentVolume StorageClass \
    ConfigMap Secret ServiceAccount PodDisruptionBudget PodSecurityPolicy LimitRange ResourceQuota NetworkPolicy Namespace \
    PriorityClass";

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

/// Whether the answer to a deletion shows that the object has gone at once: a `Status`, or the object as it was.
fn is_gone(answer: &Value) -> bool {
    answer.is_object() && answer["metadata"]["deletionTimestamp"].is_null()
}

/// As helm does, this goes on after a deletion that fails. Gives the objects that are known to be gone.
pub(super) async fn delete_in_order<'a>(
    writer: &Writer<'_>,
    admitted: &'a Admitted,
    stage: Stage,
) -> Result<HashSet<&'a ObjectId>> {
    let mut subjects: Vec<_> = finalizers::removed(admitted, stage).filter(|it| it.uid().is_some()).collect();
    subjects.sort_by_cached_key(|subject| {
        let kind = subject.document.kind();
        (ORDER.split(' ').position(|known| known == kind).unwrap_or(usize::MAX), kind)
    });
    let delete = async |subject: &&'a Subject| {
        writer.run.cancellation().check()?;
        let deleted = match (subject.role, &subject.address) {
            (Role::Dropped, Some(address)) => writer
                .write(address, Change::delete(subject.uid()))
                .await
                .map(|it| is_gone(&it).then_some(&subject.id)),
            _ => finish_deletion(writer, subject).await.map(|()| None),
        };
        Result::<_>::Ok(
            deleted.map_err(|failure| failure.within(format!("cannot delete {}", subject.document))),
        )
    };
    let mut results = Vec::new();
    for of_one_kind in subjects.chunk_by(|one, next| one.document.kind() == next.document.kind()) {
        results.extend(for_all(of_one_kind, delete).await?);
    }
    results.into_iter().filter_map(Result::transpose).collect()
}

/// Deletes the custom resources that leave the release, and waits for their finalizers if a workload goes too.
pub(super) async fn delete_custom_resources(writer: &Writer<'_>, admitted: &Admitted) -> Result<()> {
    delete_in_order(writer, admitted, Stage::Webhooks).await?;
    delete_in_order(writer, admitted, Stage::CustomResources).await?;
    if finalizers::are_awaited(admitted) {
        writer.await_deletion(finalizers::removed(admitted, Stage::CustomResources)).await?;
    }
    Ok(())
}
