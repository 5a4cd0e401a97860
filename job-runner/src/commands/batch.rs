//! `apply`, `uninstall` and `check` over the releases of one invocation, one after another.

use std::time::Instant;

use helm_job_api::{HelmChart, Outcome, Reason, Report, chart::DeletionPolicy, conditions, release_record};
use k8s_openapi::api::core::v1::Secret;

use super::{
    removed_steps,
    reporter::{Reporter, record_failure},
};
use crate::{
    Failure, Result,
    cluster::{Collection, labelled},
    input::{DataStore, Declaration, Declarations},
    release::{self, Done, Manager, Performed, ReleaseRun, Verb, blank_report},
    render::Workspace,
};

struct Batch<'a> {
    workspace: &'a Workspace<'a>,
    manager: Manager,
    reporter: &'a Reporter,
    has_changed: bool,
    first_failure: Option<Outcome>,
}

/// A failure stops only the releases that depend on the failed one, or on uninstall, that it depends on.
pub async fn run(
    workspace: &Workspace<'_>,
    manager: Manager,
    mut declarations: Declarations,
    verb: Verb,
    reporter: &Reporter,
) -> Result<u8> {
    if verb == Verb::Uninstall {
        declarations.releases.reverse();
    }
    let mut batch = Batch { workspace, manager, reporter, has_changed: false, first_failure: None };
    let (mut failed, mut gone) = (Vec::<&Declaration>::new(), Vec::new());
    let removed = if verb == Verb::Check {
        Ok(Vec::new())
    } else {
        removed_steps::find(workspace, &declarations).await
    };
    let is_apply = matches!(verb, Verb::Apply { .. });
    if is_apply {
        // Now, in case this run dies. A step may yet have to make the namespace, so a failure waits for the end.
        removed_steps::record(workspace.store, &declarations).await;
    }
    for declared in &declarations.releases {
        let blocks = |other: &&&Declaration| match verb {
            Verb::Apply { .. } => declared.needs.contains(&other.key()),
            Verb::Uninstall => other.needs.contains(&declared.key()),
            Verb::Check | Verb::Disown => false,
        };
        let gate = match failed.iter().find(blocks) {
            Some(other) => Err(not_ready(declared, &other.key(), "did not succeed")),
            None if is_apply && manager == Manager::CommandLine => {
                outside_needs(workspace.store, declared, &declarations.releases).await
            }
            None => Ok(()),
        };
        if !batch.act(declared, verb, gate).await {
            failed.push(declared);
        } else if verb == Verb::Uninstall {
            gone.push(declared.release());
        }
        if workspace.cancellation.check().is_err() && !failed.is_empty() {
            break;
        }
    }
    if is_apply {
        removed_steps::record(workspace.store, &declarations)
            .await
            .iter()
            .for_each(|line| workspace.progress.warn(line));
    }
    for removed in if failed.is_empty() { removed? } else { Vec::new() } {
        if batch.act(&removed.declared, removed.verb, Ok(())).await {
            gone.push(removed.declared.release());
        }
    }
    removed_steps::forget(workspace.store, &declarations, &gone).await;
    let outcome =
        batch.first_failure.map(|outcome| if batch.has_changed { Outcome::Failed } else { outcome });
    Ok(outcome.unwrap_or(Outcome::Succeeded).exit_code())
}

fn not_ready(declared: &Declaration, other: &str, state: &str) -> Failure {
    let message = format!("release `{}` was skipped, because `{other}` {state}", declared.release());
    Failure::new(Reason::DependencyNotReady, message, format!("see to `{other}`, then run this again"))
}

/// A dependency that is not in the files must be a Ready HelmChart, or a deployed release of that name.
async fn outside_needs(store: &DataStore, declared: &Declaration, all: &[Declaration]) -> Result<()> {
    for need in declared.needs.iter().filter(|need| all.iter().all(|other| other.key() != **need)) {
        let home = store.home.get().await?;
        let (namespace, name) = need.split_once('/').unwrap_or_default();
        let is_ready = match home.get(&Collection::of::<HelmChart>(Some(namespace)).object(name)).await {
            Ok(Some(chart)) => conditions::holds(&chart, "Ready"),
            _ => {
                let deployed = labelled(&format!("{},status=deployed", release_record::selector(name)));
                !home.list_metadata(&Collection::of::<Secret>(Some(namespace)), deployed).await?.is_empty()
            }
        };
        if !is_ready {
            return Err(not_ready(declared, need, "is neither a Ready HelmChart nor a deployed release"));
        }
    }
    Ok(())
}

/// What the operator would have decided before starting a Job.
fn left_alone(declared: &Declaration, verb: Verb) -> Option<Done> {
    let (spec, release) = (&declared.chart.spec, declared.release());
    match verb {
        Verb::Uninstall if spec.deletion_policy == Some(DeletionPolicy::Orphan) => Some(Done(
            Reason::Unchanged,
            format!("release `{release}` is left installed, as deletionPolicy Orphan asks"),
        )),
        Verb::Apply { .. } | Verb::Check if spec.is_suspended() => {
            Some(Done(Reason::Suspended, format!("release `{release}` is suspended")))
        }
        _ => None,
    }
}

impl Batch<'_> {
    /// Fills `report` with what the run learns.
    async fn perform(
        &self,
        workspace: &Workspace<'_>,
        declared: &Declaration,
        verb: Verb,
        report: &mut Report,
    ) -> Result<Performed> {
        workspace.cancellation.check()?;
        let mut performed = match ReleaseRun::open(workspace, declared, self.manager).await {
            Ok(run) => {
                let performed = Box::pin(release::perform(&run, verb)).await;
                report.clone_from(&run.report());
                performed
            }
            Err(failure) => Performed { result: Err(failure), has_changed: false },
        };
        if let (Err(failure), Manager::Operator { .. }) = (&mut performed.result, self.manager) {
            *failure = workspace.store.home.get().await?.as_seen_from_job(failure.clone()).await;
        }
        Ok(performed)
    }

    /// Acts on one release and reports it. Gives whether that succeeded.
    async fn act(&mut self, declared: &Declaration, verb: Verb, gate: Result<()>) -> bool {
        let (started, workspace, mut report) =
            (Instant::now(), self.workspace.for_run(), blank_report(&declared.chart));
        let unchanged = |result| Performed { result, has_changed: false };
        let Performed { result, has_changed } =
            match (left_alone(declared, verb).filter(|_| self.manager == Manager::CommandLine), gate) {
                (Some(done), _) => unchanged(Ok(done)),
                (None, Err(failure)) => unchanged(Err(failure)),
                (None, Ok(())) => self
                    .perform(&workspace, declared, verb, &mut report)
                    .await
                    .unwrap_or_else(|failure| unchanged(Err(failure))),
            };
        report.duration_ms = started.elapsed().as_millis() as u64;
        report.warnings = workspace.progress.take_warnings();
        match &result {
            Ok(Done(reason, message)) => {
                workspace.progress.note(message);
                (report.reason, report.message) = (*reason, message.clone());
            }
            Err(failure) => {
                workspace.progress.error(failure);
                record_failure(&mut report, failure, has_changed);
                self.first_failure.get_or_insert(report.outcome);
            }
        }
        self.has_changed |= has_changed;
        self.reporter.deliver(report);
        result.is_ok()
    }
}
