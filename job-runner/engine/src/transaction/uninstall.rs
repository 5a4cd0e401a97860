//! Carrying out an uninstall. Helm only runs the hooks, as it would delete a custom resource and its controller at the
//! same moment.

use std::rc::Rc;

use helm_job_api::{
    Reason,
    names::{INVENTORY_LABEL, PIPELINE_STEP_LABEL},
};
use job_runner_core::{
    Result,
    formats::manifest::Event,
    plan::{
        Plan, Script,
        effects::{Intent, Subject},
        finalizers::Stage,
    },
    record::{History, Past, Status, label_changes},
};

use super::{
    admission::{self, Admitted},
    correction, definitions,
    delete_hooks::{self, Hooks},
    deletion::{delete_custom_resources, delete_in_order},
    kept_data, preparation, record_watch, records, recovery, retain, scripts, seals,
    uninstall_status::{is_rewritten, mark},
    writer::Writer,
};
use crate::{
    cluster::Change,
    export,
    planning::removal::{self, Removal},
    run::Done,
};

/// The records go last, so a run that fails at any point can be repeated.
pub(super) async fn uninstall(
    writer: &Writer<'_>,
    history: &History,
    plan: &Plan,
    mut removal: Removal,
) -> Result<Done> {
    let run = writer.run;
    let mut admitted = admission::admit(writer, &removal.intent()).await?;
    if history.live().is_some() {
        run.progress().note(format!("uninstalling {run}"));
    }
    let mut newer = None;
    if plan.script(Script::PreUninstall).is_some() {
        scripts::run(writer, plan, Script::PreUninstall).await?;
        // The script may have changed what there is, and plain helm may have made a revision meanwhile.
        let now = recovery::lock_and_recover(writer).await?;
        if !now.records.is_empty() && now.records != history.records {
            if let Some(done) = removal::nothing_to_do(run, &now).await? {
                return Ok(done);
            }
            removal = removal.updated(run, &now).await?;
            newer = Some(now);
        }
        admitted = admission::admit(writer, &removal.intent()).await?;
    }
    let admitted = remove_objects(writer, &removal.past, removal.intent(), admitted.into()).await?;
    // The records go next, so they say `uninstalled` only where something comes between.
    if plan.script(Script::PostUninstall).is_some() {
        set_status(writer, &removal.past, Status::Uninstalled).await?;
        scripts::run(writer, plan, Script::PostUninstall).await?;
    }
    let kept = kept_data::what_stays(run, &admitted).await;
    if let Err(failure) = purge(writer, newer.as_ref().unwrap_or(history)).await {
        let _ = set_status(writer, &removal.past, Status::Uninstalled).await;
        return Err(failure);
    }
    let remark = kept_data::remark_on(&kept, run.name(), run.chart().is_remote());
    Ok(Done(Reason::Uninstalled, format!("uninstalled {run}{remark}")))
}

/// Deletes the objects, between the hooks. Gives the verdicts that it went by.
async fn remove_objects(
    writer: &Writer<'_>,
    past: &Past,
    mut intent: Intent<'_>,
    before_hooks: Rc<Admitted>,
) -> Result<Rc<Admitted>> {
    begin(writer, past, &before_hooks).await?;
    let pre_delete = delete_hooks::run_hooks(writer, past, &before_hooks, Event::PreDelete).await?;
    if pre_delete == Hooks::Skipped {
        removal::keep_volumes(writer.run, &mut intent.terms, "its pre-delete hooks are not run");
    }
    let mut admitted = before_hooks.clone();
    if pre_delete != Hooks::Absent {
        // The hooks may have changed what there is.
        intent.terms.events.clear();
        admitted = admission::admit(writer, &intent).await?.into();
        retain::retain_data(writer, &admitted).await?;
    }
    let hooks = Some(&before_hooks).filter(|_| pre_delete != Hooks::Skipped);
    delete_objects(writer, past, &admitted, hooks).await?;
    Ok(admitted)
}

/// Marks what is kept, and readies the cluster for the hooks.
async fn begin(writer: &Writer<'_>, past: &Past, admitted: &Admitted) -> Result<()> {
    let Some(newest) = &past.base else { return Ok(()) };
    writer.warn_of(admitted);
    writer.uninstall_status.set(newest.record.status);
    record_watch::clear(writer, newest);
    retain::retain_data(writer, admitted).await?;
    definitions::apply(writer, admitted).await?;
    preparation::clear_hooks(writer, admitted).await?;
    writer.lease.announce(writer.run, newest.record.revision, true).await
}

async fn set_status(writer: &Writer<'_>, past: &Past, status: Status) -> Result<()> {
    let found = writer.uninstall_status.get();
    let Some(newest) = past.base.as_ref().filter(|_| ![status, Status::Uninstalled].contains(&found)) else {
        return Ok(());
    };
    is_rewritten(writer, mark(writer, newest, status, |_| {}).await).map(drop)
}

/// Deletes the release's objects, runs the post-delete hooks among `hooks`, and leaves the records.
async fn delete_objects(
    writer: &Writer<'_>,
    past: &Past,
    admitted: &Admitted,
    hooks: Option<&Rc<Admitted>>,
) -> Result<()> {
    if past.base.is_none() {
        return Ok(());
    }
    set_status(writer, past, Status::Uninstalling).await?;
    delete_custom_resources(writer, admitted).await?;
    // From here on a failure does not stop the rest, as a repeat could not run what comes before an uninstall.
    let deleted = delete_in_order(writer, admitted, Stage::Rest).await;
    let removed = admitted.rows().iter().filter(|row| row.is_removed() && writer.run.spec().waits());
    let may_be_there = |subject: &&Subject| !deleted.as_ref().is_ok_and(|gone| gone.contains(&subject.id));
    let awaited = Vec::from_iter(removed.map(|row| &row.subject).filter(may_be_there));
    let await_all = async || {
        deleted.as_ref().map_err(Clone::clone)?;
        writer.await_deletion(awaited.iter().copied()).await
    };
    if let Some(hooks) = hooks.filter(|hooks| delete_hooks::has_hooks(hooks, Event::PostDelete)) {
        let gone = await_all().await;
        delete_hooks::run_hooks(writer, past, hooks, Event::PostDelete).await?;
        return gone;
    }
    // If this run dies, the next must not repeat a hook.
    let has_had_hooks = hooks.is_none_or(|hooks| delete_hooks::has_hooks(hooks, Event::PreDelete));
    if has_had_hooks || deleted.is_err() || !awaited.is_empty() || !writer.run.spec().pre_uninstall.is_empty()
    {
        set_status(writer, past, Status::Uninstalled).await?;
    }
    await_all().await
}

/// Deletes the export and the records of a release that is uninstalled.
pub(super) async fn purge(writer: &Writer<'_>, history: &History) -> Result<()> {
    let export = admission::admit_export(writer, export::removal(writer.run).await?, true)?;
    correction::write_export(writer, &export).await?;
    for record in &history.records {
        writer.write(&records::address(writer.run, record.revision), Change::delete(None)).await?;
    }
    writer.run.report_revision(0);
    seals::remove_all(writer).await
}

pub(super) async fn disown(writer: &Writer<'_>, history: &History) -> Result<()> {
    let Some(record) = history.last() else { return Ok(()) };
    records::set_labels(
        writer,
        record,
        &label_changes([(PIPELINE_STEP_LABEL, None), (INVENTORY_LABEL, None)]),
    )
    .await
}
