//! Carrying out a rollback.

use std::rc::Rc;

use helm_job_api::{
    Reason,
    names::{CHART_ANNOTATION, UNFINISHED_LABEL},
};
use job_runner_core::{
    Result,
    plan::effects::{Role, Subject},
    record::{History, Revision, label_changes},
};

use serde_json::json;

use super::{
    admission::{self, Admitted},
    amendments::{self, Amendments},
    definitions, helm_runs, pauses, preparation, preserving,
    record_watch::{self, Reads},
    records, retain, verification, waiting,
    writer::Writer,
};
use crate::{cluster::Change, diagnose, planning::rollback::Rollback, run::Done};

/// Readies the cluster and a record for the hooks that helm will run from it.
pub(super) async fn ready_stored_hooks(
    writer: &Writer<'_>,
    revision: &Revision,
    admitted: &Admitted,
) -> Result<()> {
    record_watch::clear(writer, revision);
    definitions::apply(writer, admitted).await?;
    amendments::remove_skipped_hooks(writer, &revision.record, admitted).await
}

async fn run_helm(
    writer: &Writer<'_>,
    history: &History,
    rollback: &Rollback,
    newest: &Revision,
    admitted: &Rc<Admitted>,
) -> Result<()> {
    let run = writer.run;
    let target = &rollback.target;
    let is_server_side = admitted.terms().is_server_side;
    writer.warn_of(admitted);
    let is_unknown_to_helm =
        |subject: &&Subject| subject.role == Role::Object && subject.live.is_some() && subject.base.is_none();
    let subjects = admitted.rows().iter().map(|row| &row.subject);
    let mut added = Vec::from_iter(subjects.filter(is_unknown_to_helm).map(|subject| &subject.document));
    if is_server_side && !added.is_empty() && !run.workspace.helm.is_4_0_or_4_1().await? {
        added.clear();
    }
    let unlisted = retain::retain(writer, admitted).await?;
    amendments::amend(writer, newest, admitted, Amendments { unlisted, added, ..Amendments::default() })
        .await?;
    ready_stored_hooks(writer, target, admitted).await?;
    preparation::mark_objects(writer, admitted).await?;
    if !pauses::are_needed(admitted) {
        preparation::without_pauses(writer, admitted).await?;
    }
    preserving::prepare(writer, admitted).await?;
    preserving::alter_rollback_target(writer, target, admitted).await?;

    let revision = newest.record.revision + 1;
    let mut command = helm_runs::revision_command(writer, &["rollback"], is_server_side, false).await?;
    command
        .arg(target.record.revision.to_string())
        .args(helm_runs::history_flag(writer, history, true).await);
    // Helm gives the new revision the labels of the one it returns to.
    records::set_labels(writer, &target.record, &rollback.labels).await?;
    writer.lease.announce(run, revision, false).await?;
    let reads = Reads::NewestAnd(history.address_of(&target.record).name);
    let failure = helm_runs::run_on_stored(writer, command, reads, admitted, Some(revision)).await?;
    let after = run.history().await?;
    if target.record.is_of_unfinished_run()
        && let Some(record) = after.records.iter().find(|it| it.revision == target.record.revision)
    {
        let as_before = label_changes([(UNFINISHED_LABEL, Some(record.revision.to_string()))]);
        records::set_labels(writer, record, &as_before).await?;
    }
    if rollback.is_requested && failure.is_none() {
        // The operator sees only the metadata of records.
        let note = json!({"metadata": {"annotations": {CHART_ANNOTATION: json!(target.body.chart_info()).to_string()}}});
        writer.write(&records::address(run, revision), Change::Merge(&note)).await?;
    }
    failure.map_or(Ok(()), Err)
}

pub(super) async fn roll_back(writer: &Writer<'_>, history: &History, rollback: &Rollback) -> Result<Done> {
    let run = writer.run;
    let target = &rollback.target;
    let newest = rollback.past.base.as_ref().expect("it has a revision");
    let revision = target.record.revision;
    let chart = &target.body.chart.metadata;
    let admitted = Rc::new(admission::admit(writer, &rollback.intent(run)).await?);
    records::check_still_newest(run, history).await?;
    if rollback.is_requested {
        run.report().chart = Some(target.body.chart_info());
        run.report().rolled_back_to = run.request().map_or(0, |_| revision);
        run.progress().note(format!("rolling {run} back to revision {revision}"));
    } else {
        run.progress().note(format!("rolling back to revision {revision}"));
    }
    let rolled_back = async {
        let ended = run_helm(writer, history, rollback, newest, &admitted).await;
        preserving::restore_records(writer, &[newest, target], Some(&admitted)).await;
        ended?;
        verification::verify(writer, &admitted).await?;
        waiting::await_health_checks(writer, &admitted, true).await
    };
    if let Err(failure) = rolled_back.await {
        let Ok(after) = run.history().await else { return Err(failure) };
        return Err(diagnose::explain(run, failure, &after, &writer.hook_logs).await);
    }
    let made = history.revision() + 1;
    let message = format!(
        "rolled {run} back to revision {revision} ({} {}), as revision {made}",
        chart.name, chart.version
    );
    Ok(Done(Reason::Done, message))
}
