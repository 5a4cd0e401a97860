//! Having helm run a release's pre-delete or post-delete hooks.

use helm_job_api::Reason;
use job_runner_core::{
    Failure, Result,
    formats::manifest::Event,
    plan::{
        effects::Role,
        guards::{Judged, Verdict},
    },
    record::{Past, Phase, Revision, Status},
};
use serde_json::Value;

use super::{
    Writer, hiding,
    record_watch::Reads,
    records::{self, Amendments},
    removal::{is_rewritten, mark},
};
use crate::{diagnose, helm};

#[derive(Clone, Copy, PartialEq)]
pub enum Hooks {
    Absent,
    Ran,
    /// Someone else has written a record that helm could have run hooks from.
    Skipped,
}

pub(super) fn has_hooks(judged: &Judged, event: Event) -> bool {
    judged.rows().iter().any(|row| {
        row.subject.role == Role::Hook
            && row.verdict == Verdict::Allow
            && row.subject.document.hook().events.contains(&event)
    })
}

/// Leaves the newest record with the hooks that may run, and no others.
async fn choose_hooks(writer: &Writer<'_>, past: &Past, newest: &Revision, judged: &Judged) -> Result<()> {
    if newest.is_foreign {
        let hooks = past.own_base().map_or(&[][..], |own| &own.body.hook_entries);
        records::amend(writer, newest, judged, Amendments { hooks: Some(hooks), ..Amendments::default() })
            .await?;
    }
    records::remove_skipped_hooks(writer, &newest.record, judged).await
}

async fn run_helm(writer: &Writer<'_>, event: Event) -> Result<()> {
    let run = writer.run;
    let command = run.workspace.helm.release_command(&["uninstall", "--keep-history"], run.chart());
    let finished = writer.run_helm(command, Reads::Newest).await?;
    if finished.succeeded() {
        return Ok(());
    }
    let failure = helm::classify(&finished, true);
    let after = run.history().await?;
    let hooks = after.body.hooks();
    let mut stuck = hooks.iter().filter(|hook| hook.phase == Phase::Unsuccessful);
    if failure.reason == Reason::Forbidden || !stuck.any(|hook| hook.document.hook().events.contains(&event))
    {
        return Err(failure);
    }
    let hint = "correct what the hook does, or skip hooks with chartHooks: false";
    let failure = Failure::new(Reason::HookFailed, failure.message, hint).of_kind(failure.kind);
    Err(diagnose::explain_hook(run, failure, &after, &writer.hook_logs).await)
}

async fn run_from_record(
    writer: &Writer<'_>,
    past: &Past,
    newest: &Revision,
    judged: &Judged,
    event: Event,
) -> Result<()> {
    let is_first = event == Event::PreDelete;
    if is_first || !has_hooks(judged, Event::PreDelete) {
        choose_hooks(writer, past, newest, judged).await?;
    }
    let hide = |body: &mut Value| hiding::hide(body, if is_first { "post-delete" } else { "pre-delete" });
    mark(writer, newest, Status::Uninstalling, hide).await?;
    let ended = run_helm(writer, event).await;
    // Helm calls the release uninstalled even when a last hook has failed, so a repeat goes on without it.
    let status = if is_first { Status::Uninstalling } else { Status::Uninstalled };
    let revealed = mark(writer, newest, status, hiding::reveal).await;
    ended.and(revealed)
}

/// Runs the hooks of one event, and deletes nothing of the release.
pub async fn run_hooks(writer: &Writer<'_>, past: &Past, judged: &Judged, event: Event) -> Result<Hooks> {
    let Some(newest) = past.base.as_ref().filter(|_| has_hooks(judged, event)) else {
        return Ok(Hooks::Absent);
    };
    let is_skipped = is_rewritten(writer, run_from_record(writer, past, newest, judged, event).await)?;
    Ok(if is_skipped { Hooks::Skipped } else { Hooks::Ran })
}
