//! The operations on a revision that is stored already, and so needs no render.

use helm_job_api::{
    Reason,
    names::{KEPT_LABEL, UNFINISHED_LABEL},
};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;

use super::{
    Writer, definitions, lease, preparation,
    records::{self, Amendments},
    seals, sparing, verification,
    vigil::{self, Reads},
};
use crate::{
    Failure, Result,
    cluster::{Change, Collection, for_all, labelled},
    failure::Kind,
    formats::manifest::Event,
    helm,
    release::{
        diagnose,
        effects::{Action, Role, Subject},
        guards::{Judged, Keep, Ruled, Verdict},
        record::{History, LabelChanges, Past, Phase, Revision, Status},
        repair::merge,
    },
};

/// Readies the cluster for the hooks in a record, and for the objects if there are any.
async fn ready(writer: &Writer<'_>, revision: &Revision, judged: &Judged) -> Result<()> {
    vigil::clear(writer, revision);
    definitions::apply(writer, judged).await?;
    records::remove_skipped_hooks(writer, &revision.record, judged).await?;
    preparation::prepare(writer, judged).await
}

/// Runs the tests of the newest revision.
pub async fn test(writer: &Writer<'_>, newest: &Revision, judged: &Judged) -> Result<()> {
    let run = writer.run;
    writer.warn_of(judged);
    sparing::spare(writer, judged).await?;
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

/// Returns from the newest revision, which has failed, to `good`.
pub async fn roll_back(
    writer: &Writer<'_>,
    failed: &Revision,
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
        Amendments { unlisted: sparing::spare(writer, judged).await?, added, ..Amendments::default() };
    records::amend(writer, failed, judged, amendments).await?;
    ready(writer, good, judged).await?;
    let max_history = format!("--history-max={}", run.spec().max_history());
    let mut command =
        writer.revision_command(&["rollback", &max_history], judged.terms().is_server_side).await?;
    command.arg(good.record.revision.to_string());
    // Helm gives the new revision the labels of the one it returns to.
    let (revision, mut labels) = (failed.record.revision + 1, labels.clone());
    labels.insert(UNFINISHED_LABEL, Some(revision.to_string()));
    records::set_labels(writer, &good.record, &labels).await?;
    lease::announce(writer, revision, false).await?;
    let finished =
        writer.run_helm(command, Reads::NewestAnd(records::address(run, good.record.revision).name)).await?;
    run.history().await?;
    if finished.succeeded() {
        verification::verify(writer, judged).await
    } else {
        Err(helm::classify(&finished, true))
    }
}

/// Puts drifted objects back, with no new revision.
pub async fn correct(writer: &Writer<'_>, judged: &Judged) -> Result<()> {
    let (run, operation) = (writer.run, judged.terms().operation);
    writer.warn_of(judged);
    sparing::spare(writer, judged).await?;
    definitions::apply(writer, judged).await?;
    preparation::prepare(writer, judged).await?;
    let put_back = async |row: &Ruled| {
        let Subject { document, wanted, live, is_server_side, .. } = &row.subject;
        // Its kind may have come back just now.
        let Some(address) = run.target.address_of(document, run.namespace()).await? else { return Ok(()) };
        let patch;
        let change = match live.as_ref().filter(|_| row.action == Action::Update) {
            _ if *is_server_side => Change::Apply(wanted),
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

/// `own` is the revision whose hooks are to run.
async fn run_helm_uninstall(
    writer: &Writer<'_>,
    newest: &Revision,
    own: Option<&Revision>,
    judged: &Judged,
) -> Result<()> {
    let (run, spec) = (writer.run, writer.run.spec());
    let hooks = own.map_or(&[][..], |own| &own.body.hook_entries);
    let mut amendments = Amendments { hooks: Some(hooks), ..Amendments::default() };
    for row in judged.rows().iter().filter(|row| row.subject.role == Role::Dropped) {
        match &row.verdict {
            Verdict::Keep(Keep::Unserved) => amendments.unlisted.push(&row.subject.document),
            Verdict::Keep(Keep::Asked) if !row.subject.document.is_in_list() => {}
            Verdict::Keep(_) => amendments.kept.push(&row.subject.document),
            _ => {}
        }
    }
    records::amend(writer, newest, judged, amendments).await?;
    ready(writer, newest, judged).await?;
    let mut command = run.workspace.helm.release_command(&["uninstall", "--keep-history"], run.chart());
    let has_none_to_run =
        run.guard.is_some() && judged.rows().iter().all(|row| row.subject.role != Role::Hook);
    command.args((!spec.runs_chart_hooks() || has_none_to_run).then_some("--no-hooks"));
    // Our own wait is quicker, but a post-delete hook must come after it.
    let has_late_hook = own
        .iter()
        .flat_map(|own| &own.hooks)
        .any(|hook| hook.document.hook().events.contains(&Event::PostDelete));
    command.args(writer.wait_flag().await?.filter(|_| has_late_hook));
    lease::announce(writer, newest.record.revision, true).await?;
    let finished = writer.run_helm(command, Reads::Newest).await?;
    if finished.succeeded() {
        return Ok(());
    }
    let (failure, after) = (helm::classify(&finished, true), run.history().await?);
    let hooks = after.body.hooks();
    let mut stuck = hooks.iter().filter(|hook| hook.phase == Phase::Unsuccessful);
    if failure.reason == Reason::Forbidden
        || !stuck.any(|hook| hook.document.hook().runs_at(&judged.terms().events).count() > 0)
    {
        return Err(failure);
    }
    let hint = "correct what the hook does, or skip hooks with chartHooks: false";
    let failure = Failure::new(Reason::HookFailed, failure.message, hint).of_kind(failure.kind);
    Err(diagnose::explain_hook(run, failure, &after, &writer.hook_logs).await)
}

/// Claims that earlier upgrades kept are in no manifest, so they outlast the release too.
async fn warn_of_kept_claims(writer: &Writer<'_>, judged: &Judged) {
    let run = writer.run;
    let claims = Collection::of::<PersistentVolumeClaim>(Some(run.namespace()));
    let kept = run
        .target
        .list_metadata(&claims, labelled(&format!("{KEPT_LABEL}={}", run.name())))
        .await
        .unwrap_or_default();
    let is_told_of = |name: &String| {
        judged
            .rows()
            .iter()
            .any(|row| row.is_kept() && row.subject.document.holds_data() && row.subject.id.name == *name)
    };
    for name in kept
        .into_iter()
        .filter(|claim| claim.deletion_timestamp.is_none())
        .filter_map(|claim| claim.name)
        .filter(|name| !is_told_of(name))
    {
        run.progress().warn(format!(
            "PersistentVolumeClaim `{name}` was kept by an earlier upgrade, and stays; delete it by hand"
        ));
    }
}

/// Deletes the release's objects, and leaves its records.
pub async fn uninstall(writer: &Writer<'_>, past: &Past, judged: &Judged) -> Result<()> {
    let Some(newest) = &past.base else { return Ok(()) };
    writer.warn_of(judged);
    if newest.record.status != Status::Uninstalled {
        match run_helm_uninstall(writer, newest, past.own_base(), judged).await {
            Err(Failure { kind: Kind::Rewritten, message, .. }) => {
                writer
                    .run
                    .progress()
                    .warn(format!("{message}; the objects are deleted without helm, and so without hooks"));
            }
            ended => ended?,
        }
    }
    // Helm calls the release uninstalled even when a deletion or a last hook failed.
    let doomed = || judged.rows().iter().filter(|row| row.is_removed()).map(|row| &row.subject);
    let delete = async |subject: &Subject| {
        verification::finish_deletion(writer, subject)
            .await
            .map_err(|failure| failure.within(format!("cannot delete {}", subject.document)))
    };
    for_all(doomed(), delete).await?;
    warn_of_kept_claims(writer, judged).await;
    if writer.run.spec().waits() { writer.await_deletion(doomed()).await } else { Ok(()) }
}

/// Deletes the records of a release that is uninstalled.
pub async fn purge(writer: &Writer<'_>, history: &History) -> Result<()> {
    for record in &history.records {
        writer.write(&records::address(writer.run, record.revision), Change::delete(None)).await?;
    }
    writer.run.report_revision(0);
    seals::remove_all(writer).await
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
