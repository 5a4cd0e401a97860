//! Tests, rollbacks and corrections, which act on a stored revision and so need no render; and exports.

use helm_job_api::{Reason, names::UNFINISHED_LABEL};
use job_runner_core::{
    Failure, Result,
    failure::Kind,
    plan::{
        effects::{Action, Role, Subject},
        guards::{Judged, Ruled, Verdict},
    },
    record::{LabelChanges, Revision},
    repair::merge,
};

use super::{
    Writer, definitions, lease, preparation, preserving,
    record_watch::{self, Reads},
    records::{self, Amendments},
    retain, verification,
};
use crate::{
    cluster::{Change, for_all},
    helm,
};

/// Readies the cluster for the hooks in a record, and for the objects if there are any.
pub(super) async fn ready(writer: &Writer<'_>, revision: &Revision, judged: &Judged) -> Result<()> {
    record_watch::clear(writer, revision);
    definitions::apply(writer, judged).await?;
    records::remove_skipped_hooks(writer, &revision.record, judged).await?;
    preparation::prepare(writer, judged).await
}

/// Runs the tests of the newest revision.
pub async fn test(writer: &Writer<'_>, newest: &Revision, judged: &Judged) -> Result<()> {
    let run = writer.run;
    writer.warn_of(judged);
    retain::retain(writer, judged).await?;
    ready(writer, newest, judged).await?;
    let finished =
        writer.run_helm(run.workspace.helm.release_command(&["test"], run.chart()), Reads::Newest).await?;
    if finished.succeeded() {
        return Ok(());
    }
    let Failure { message, kind, .. } = helm::classify(&finished, true);
    let failure = Failure::new(Reason::TestFailed, message, "correct what the test found and apply again");
    Err(if kind == Kind::TimedOut { failure.of_kind(kind) } else { failure })
}

/// Returns from the newest revision to `good`. The revision that this makes gets `labels`.
pub async fn roll_back(
    writer: &Writer<'_>,
    newest: &Revision,
    good: &Revision,
    labels: &LabelChanges<'_>,
    judged: &Judged,
) -> Result<()> {
    let rolled_back = run_rollback(writer, newest, good, labels, judged).await;
    preserving::restore_records(writer, &[newest, good], Some(judged)).await;
    rolled_back?;
    verification::verify(writer, judged).await
}

async fn run_rollback(
    writer: &Writer<'_>,
    newest: &Revision,
    good: &Revision,
    labels: &LabelChanges<'_>,
    judged: &Judged,
) -> Result<()> {
    let run = writer.run;
    writer.warn_of(judged);
    let is_unknown_to_helm =
        |subject: &&Subject| subject.role == Role::Object && subject.live.is_some() && subject.base.is_none();
    let subjects = judged.rows().iter().map(|row| &row.subject).filter(|_| !judged.terms().is_server_side);
    let added = subjects.filter(is_unknown_to_helm).map(|subject| &subject.document).collect();
    let amendments =
        Amendments { unlisted: retain::retain(writer, judged).await?, added, ..Amendments::default() };
    records::amend(writer, newest, judged, amendments).await?;
    ready(writer, good, judged).await?;
    preserving::prepare(writer, judged).await?;
    preserving::alter_rollback_target(writer, good, judged).await?;
    let max_history = format!("--history-max={}", run.spec().max_history());
    let mut command =
        writer.revision_command(&["rollback", &max_history], judged.terms().is_server_side).await?;
    command.arg(good.record.revision.to_string());
    // Helm gives the new revision the labels of the one it returns to.
    records::set_labels(writer, &good.record, labels).await?;
    lease::announce(writer, newest.record.revision + 1, false).await?;
    let finished =
        writer.run_helm(command, Reads::NewestAnd(records::address(run, good.record.revision).name)).await?;
    let after = run.history().await?;
    if good.record.is_of_unfinished_run()
        && let Some(record) = after.records.iter().find(|it| it.revision == good.record.revision)
    {
        let as_before = [(UNFINISHED_LABEL, Some(record.revision.to_string()))].into();
        records::set_labels(writer, record, &as_before).await?;
    }
    if finished.succeeded() { Ok(()) } else { Err(helm::classify(&finished, true)) }
}

/// Puts drifted objects back, with no new revision.
pub async fn correct(writer: &Writer<'_>, judged: &Judged) -> Result<()> {
    let (run, operation) = (writer.run, judged.terms().operation);
    writer.warn_of(judged);
    retain::retain(writer, judged).await?;
    definitions::apply(writer, judged).await?;
    preparation::prepare(writer, judged).await?;
    let put_back = async |row: &Ruled| {
        let Subject { document, wanted, live, is_server_side, .. } = &row.subject;
        // Its kind may have come back just now.
        let Some(address) = run.target.address_of(document, run.namespace()).await? else { return Ok(()) };
        let to_apply;
        let patch;
        let change = match live.as_ref().filter(|_| row.action == Action::Update) {
            _ if *is_server_side => {
                to_apply = preserving::prepare_to_apply(writer, row).await?;
                Change::Apply(&to_apply)
            }
            None => Change::Create(wanted),
            Some(live) => {
                let live = row.subject.reset.as_ref().map_or(live, |reset| &reset.object);
                patch = merge::patch(live, &merge::three_way(live, &[], wanted, row.subject.lists()));
                Change::Merge(&patch)
            }
        };
        writer.write(&address, change).await.map(drop).map_err(|failure| failure.within(document))
    };
    let is_drifted = |row: &&Ruled| row.is_correctable() && !definitions::is_ours_to_apply(row, operation);
    let (namespaces, rest): (Vec<_>, Vec<_>) =
        judged.rows().iter().filter(is_drifted).partition(|row| row.subject.document.is_namespace());
    for_all(namespaces, put_back).await?;
    for_all(rest, put_back).await.map(drop)
}

/// Writes and deletes exports, which are at home.
pub async fn export(writer: &Writer<'_>, judged: &Judged) -> Result<()> {
    for Ruled { action, subject, .. } in judged.rows().iter().filter(|row| row.verdict == Verdict::Allow) {
        let change = match action {
            Action::Unchanged => continue,
            Action::Create => Change::Create(&subject.wanted),
            Action::Update | Action::Replace => Change::Replace(&subject.wanted),
            Action::Delete => Change::delete(subject.uid()),
        };
        lease::acquire(writer).await?;
        if let Some(address) = &subject.address {
            writer.try_write_in(writer.run.home, address, change).await??;
        }
    }
    Ok(())
}
