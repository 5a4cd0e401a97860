//! Deleting what leaves a release. At an uninstall helm only runs the hooks, as it would delete a custom resource
//! and its controller at the same moment.

use helm_job_api::Reason;
use job_runner_core::{
    Failure, Result,
    failure::Kind,
    formats::manifest::Event,
    plan::{
        effects::{Role, Subject},
        finalizers::{self, Stage},
        guards::Judged,
    },
    record::{History, Past, Record, Revision, Status},
};
use serde_json::Value;

use super::{
    Writer, definitions, delete_hooks, lease, preparation, record_watch, records, retain, seals, verification,
};
use crate::cluster::{Change, for_all};

/// The kinds in the order that Helm 4 deletes them. Any other comes after these, by its name.
const ORDER: &str = "ValidatingWebhookConfiguration MutatingWebhookConfiguration APIService Ingress IngressClass Service \
    CronJob Job StatefulSet HorizontalPodAutoscaler Deployment ReplicaSet ReplicationController Pod DaemonSet RoleBinding \
    Role ClusterRoleBinding ClusterRole CustomResourceDefinition PersistentVolumeClaim PersistentVolume StorageClass \
    ConfigMap Secret ServiceAccount PodDisruptionBudget PodSecurityPolicy LimitRange ResourceQuota NetworkPolicy Namespace \
    PriorityClass";

/// Gives the newest record the status that helm would, along with another change.
pub(super) async fn mark(
    writer: &Writer<'_>,
    newest: &Revision,
    status: Status,
    also: impl Fn(&mut Value),
) -> Result<()> {
    let description =
        if status == Status::Uninstalled { "Uninstallation complete" } else { "Deletion in progress" };
    let change = async |body: &mut Value| {
        also(body);
        body["info"]["status"] = status.to_string().into();
        body["info"]["description"] = description.into();
        body["info"]["deleted"] = jiff::Timestamp::now().to_string().into();
        Ok(())
    };
    // An edit passes over a record that has another status than it is told. Helm may have set either of these.
    for found in [writer.uninstall_status.get(), Status::Uninstalled, Status::Uninstalling] {
        if records::edit(writer, &Record { status: found, ..newest.record.clone() }, change).await? {
            writer.uninstall_status.set(status);
            return Ok(());
        }
    }
    let message = format!("{} was written by another helm at the same time", writer.run);
    Err(Failure::new(Reason::ReleaseBusy, message, "try again"))
}

/// Whether a step has failed because someone else wrote a record. That must not keep a release from being uninstalled.
pub(super) fn is_rewritten(writer: &Writer<'_>, ended: Result<()>) -> Result<bool> {
    match ended {
        Err(Failure { kind: Kind::Rewritten, message, .. }) => {
            writer
                .run
                .progress()
                .warn(format!("{message}; the objects are deleted without helm, and so without hooks"));
            Ok(true)
        }
        ended => ended.map(|()| false),
    }
}

/// Marks what is kept, and readies the cluster for the hooks.
pub async fn begin_uninstall(writer: &Writer<'_>, past: &Past, judged: &Judged) -> Result<()> {
    let Some(newest) = &past.base else { return Ok(()) };
    writer.warn_of(judged);
    writer.uninstall_status.set(newest.record.status);
    record_watch::clear(writer, newest);
    retain::retain_data(writer, judged).await?;
    definitions::apply(writer, judged).await?;
    preparation::prepare(writer, judged).await?;
    lease::announce(writer, newest.record.revision, true).await
}

/// As helm does, this goes on after a deletion that fails.
async fn delete_in_order(writer: &Writer<'_>, judged: &Judged, stage: Stage) -> Result<()> {
    let mut subjects: Vec<_> = finalizers::removed(judged, stage).filter(|it| it.uid().is_some()).collect();
    subjects.sort_by_cached_key(|subject| {
        let kind = subject.document.kind();
        (ORDER.split(' ').position(|known| known == kind).unwrap_or(usize::MAX), kind)
    });
    let delete = async |subject: &&Subject| {
        writer.run.cancellation().check()?;
        let deleted = match (subject.role, &subject.address) {
            (Role::Dropped, Some(address)) => {
                writer.write(address, Change::delete(subject.uid())).await.map(drop)
            }
            _ => verification::finish_deletion(writer, subject).await,
        };
        Result::<_>::Ok(
            deleted.map_err(|failure| failure.within(format!("cannot delete {}", subject.document))),
        )
    };
    let mut results = Vec::new();
    for of_one_kind in subjects.chunk_by(|one, next| one.document.kind() == next.document.kind()) {
        results.extend(for_all(of_one_kind, delete).await?);
    }
    results.into_iter().collect()
}

/// Deletes the custom resources that leave the release, and waits for their finalizers if a workload goes too.
pub(super) async fn delete_custom_resources(writer: &Writer<'_>, judged: &Judged) -> Result<()> {
    delete_in_order(writer, judged, Stage::Webhooks).await?;
    delete_in_order(writer, judged, Stage::CustomResources).await?;
    if finalizers::are_awaited(judged) {
        writer.await_deletion(finalizers::removed(judged, Stage::CustomResources)).await?;
    }
    Ok(())
}

/// Deletes the release's objects, runs the post-delete hooks among `hooks`, and leaves the records.
pub async fn delete_objects(
    writer: &Writer<'_>,
    past: &Past,
    judged: &Judged,
    hooks: Option<&Judged>,
) -> Result<()> {
    let Some(newest) = &past.base else { return Ok(()) };
    let set_status = async |status| match writer.uninstall_status.get() {
        found if found == status || found == Status::Uninstalled => Ok(false),
        _ => is_rewritten(writer, mark(writer, newest, status, |_| {}).await),
    };
    set_status(Status::Uninstalling).await?;
    delete_custom_resources(writer, judged).await?;
    // From here on a failure does not stop the rest, as a repeat could not run what comes before an uninstall.
    let deleted = delete_in_order(writer, judged, Stage::Rest).await;
    let await_all = async || {
        let removed = judged.rows().iter().filter(|row| row.is_removed() && writer.run.spec().waits());
        deleted.clone()?;
        writer.await_deletion(removed.map(|row| &row.subject)).await
    };
    match hooks.filter(|hooks| delete_hooks::has_hooks(hooks, Event::PostDelete)) {
        Some(hooks) => {
            let gone = await_all().await;
            delete_hooks::run_hooks(writer, past, hooks, Event::PostDelete).await?;
            gone
        }
        None => {
            set_status(Status::Uninstalled).await?;
            await_all().await
        }
    }
}

/// Deletes the records of a release that is uninstalled.
pub async fn purge(writer: &Writer<'_>, history: &History) -> Result<()> {
    for record in &history.records {
        writer.write(&records::address(writer.run, record.revision), Change::delete(None)).await?;
    }
    writer.run.report_revision(0);
    seals::remove_all(writer).await
}
