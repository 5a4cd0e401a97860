//! From what an operation wants to what it may write: reserved, observed, judged, and compared with the approved plan.

use std::time::{Duration, Instant};

use helm_job_api::{Reason, duration};
use job_runner_core::{
    Failure, Result,
    failure::Kind,
    formats::manifest::{Document, ObjectId},
    plan::{
        Extent, Item,
        effects::{Action, Intent, Operation, Role, Subject},
        guards::{Ruled, Ruling, Verdict},
        reservation::Mode,
    },
    record::{Phase, Revision, is_local},
};

use super::{reservations::Rival, seals, writer::Writer};
use crate::{diagnose, observe, run::ReleaseRun};

const HOOK_POLL: Duration = Duration::from_millis(500);

/// Effects that may go ahead now. Only this module makes one, and whatever writes an object takes one.
pub(super) struct Admitted(Ruling);

impl std::ops::Deref for Admitted {
    type Target = Ruling;

    fn deref(&self) -> &Ruling {
        &self.0
    }
}

async fn objects_of(run: &ReleaseRun<'_>, intent: &Intent<'_>) -> Result<Vec<(ObjectId, Mode)>> {
    // A record that a tenant may have written leads into no other namespace.
    let stored = intent.past.revisions().flat_map(|Revision { objects, is_foreign, .. }| {
        objects.iter().filter(move |document| !is_foreign || is_local(document, run.namespace()))
    });
    let is_run = |hook: &&Document| hook.hook().runs_at(&intent.terms.events).next().is_some();
    let written = intent.objects.iter().chain(intent.hooks.iter().filter(is_run)).chain(stored);
    let written = written.map(|document| (document, Mode::Exclusive));
    let mut objects = Vec::new();
    for (document, mut mode) in
        written.chain(intent.definitions.iter().map(|document| (document, Mode::Shared)))
    {
        // What cannot be located is for the guards to explain.
        if document.is_crd() && run.target.serves_kind_of(&document.read()).await == Ok(false) {
            mode = Mode::Exclusive;
        }
        objects.extend(observe::id_in_cluster(run, document).await.ok().map(|id| (id, mode)));
    }
    Ok(objects)
}

/// `None` once no other run is working on the objects.
pub(super) async fn reserve(writer: &Writer<'_>, intent: &Intent<'_>) -> Result<Option<Rival>> {
    writer.reservations.reserve(writer.run, &writer.lease, objects_of(writer.run, intent).await?).await
}

/// Those that only the observation has shown to be written, such as a CRD that differs.
fn unreserved<'r>(writer: &Writer<'_>, ruling: &'r Ruling) -> Vec<&'r Subject> {
    let is_written = |row: &&Ruled| {
        let is_changed =
            row.action != Action::Unchanged && matches!(row.verdict, Verdict::Allow | Verdict::InPlace);
        is_changed && row.subject.address.is_some() || row.is_kept_data()
    };
    let subjects = ruling.rows().iter().filter(is_written).map(|row| &row.subject);
    subjects.filter(|subject| !writer.reservations.has(&subject.id, Mode::Exclusive)).collect()
}

pub(super) async fn await_hook(run: &ReleaseRun<'_>, hook: &Document, started: Instant) -> Result<()> {
    let timeout = run.spec().step_timeout();
    loop {
        if started.elapsed() > timeout {
            let waited = duration::format(timeout);
            let message = format!(
                "hook {hook} of an earlier run is still running, and `timeout` ({waited}) ran out waiting for it"
            );
            return Err(Failure::new(Reason::HookFailed, message, diagnose::STILL_RUNNING_HINT));
        }
        run.progress().waiting(format!("waiting for hook {hook} of an earlier run to finish"));
        run.cancellation().pause(HOOK_POLL).await?;
        if !diagnose::is_hook_at_work(run, hook).await {
            run.progress().stop_waiting();
            return Ok(());
        }
    }
}

/// A hook with `generateName` that a failed revision has left at work. It has no address, so no guard sees it.
async fn unnamed_hook_at_work<'i>(run: &ReleaseRun<'_>, intent: &'i Intent<'_>) -> Option<&'i Document> {
    let hooks = intent.past.revisions().flat_map(|revision| &revision.hooks);
    for hook in hooks.filter(|hook| hook.phase == Phase::Unsuccessful).map(|hook| &hook.document) {
        if hook.name().is_empty() && diagnose::is_hook_at_work(run, hook).await {
            return Some(hook);
        }
    }
    None
}

/// Judges the objects once they are this run's alone, and no hook of an earlier run is in the way.
async fn rule_alone(writer: &Writer<'_>, intent: &Intent<'_>) -> Result<Ruling> {
    let run = writer.run;
    let mut hooks_awaited_since = None;
    loop {
        if let Some(rival) = reserve(writer, intent).await? {
            writer.reservations.outwait(run, rival).await?;
            continue;
        }
        let ruling = observe::rule(run, intent).await?;
        let awaited = match ruling.awaited_hook() {
            Some(row) => Some(&row.subject.document),
            None => unnamed_hook_at_work(run, intent).await,
        };
        if let Some(hook) = awaited {
            await_hook(run, hook, *hooks_awaited_since.get_or_insert_with(Instant::now)).await?;
            continue;
        }
        let more = unreserved(writer, &ruling);
        let ids = more.iter().map(|subject| (subject.id.clone(), Mode::Exclusive));
        match writer.reservations.reserve(run, &writer.lease, ids).await? {
            Some(rival) => writer.reservations.outwait(run, rival).await?,
            // Another release may have made objects of its kind since they were looked at.
            None if more
                .iter()
                .any(|it| it.document.is_crd() && writer.reservations.has(&it.id, Mode::Exclusive)) => {}
            None => return Ok(ruling),
        }
    }
}

/// Stops a run that is about to write what its approved plan did not show.
fn compare(writer: &Writer<'_>, items: impl Iterator<Item = Item>, extent: Extent) -> Result<()> {
    let allowance = writer.allowance.borrow();
    let Some(allowance) = &*allowance else { return Ok(()) };
    let Some(deviation) = allowance.deviation(&Vec::from_iter(items), writer.run.namespace(), extent) else {
        return Ok(());
    };
    let message = format!("the plan no longer holds: {deviation}");
    Err(Failure::new(Reason::ReleaseBusy, message, "approve the next plan").of_kind(Kind::NotAsPlanned))
}

pub(super) async fn admit(writer: &Writer<'_>, intent: &Intent<'_>) -> Result<Admitted> {
    let ruling = rule_alone(writer, intent).await?;
    match intent.terms.operation {
        Operation::Install | Operation::Upgrade => compare(writer, Item::all(&ruling), Extent::Whole)?,
        // These act on a stored revision, as the spec asks.
        Operation::Rollback | Operation::Test => {}
        _ => compare(writer, Item::all(&ruling), Extent::Part)?,
    }
    seals::seal_what_is_there(writer).await?;
    Ok(Admitted(ruling))
}

/// For a render ahead, of which only what comes before helm's own is written.
pub(super) async fn admit_definitions(writer: &Writer<'_>, intent: &Intent<'_>) -> Result<Admitted> {
    let ruling = rule_alone(writer, intent).await?;
    let comes_first = |row: &&Ruled| {
        let Subject { role, document, .. } = &row.subject;
        *role == Role::Definition
            || row.verdict == Verdict::InPlace
            || *role == Role::Object && document.holds_other_objects()
    };
    compare(writer, ruling.rows().iter().filter(comes_first).map(Item::of), Extent::Part)?;
    seals::seal_what_is_there(writer).await?;
    Ok(Admitted(ruling))
}

/// `is_listed`: the plan showed the Secret itself, and not only its template.
pub(super) fn admit_export(writer: &Writer<'_>, ruling: Ruling, is_listed: bool) -> Result<Admitted> {
    if is_listed {
        compare(writer, Item::all(&ruling), Extent::Part)?;
    }
    Ok(Admitted(ruling))
}
