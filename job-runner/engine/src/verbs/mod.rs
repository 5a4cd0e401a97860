//! Acting on one Helm release. Every verb takes the same path, so none can forget a guard:
//!
//! ```text
//! history ─▶ state ─▶ render ─▶ observe ─▶ effects ─▶ judge ─▶ writer ─▶ verify
//!            (pure)                         (pure)     (pure)
//!                                                         └─ plan
//! ```

mod apply;
mod approval;
mod check;
pub mod inspect;
mod rollback;
mod uninstall;

pub use approval::StoredPlan;
use helm_job_api::Reason;
use job_runner_core::{Result, failure::Kind};
pub use rollback::dry_run_rollback;

use crate::{
    run::{Done, Manager, ReleaseRun},
    transaction::{self, Writer},
};

/// What can change a release.
#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    Apply {
        force: bool,
    },
    Check,
    Rollback {
        revision: u32,
    },
    Uninstall,
    /// Leaves the release of a removed step or file as it is, and no longer its pipeline's or inventory's.
    Disown,
}

pub struct Performed {
    pub result: Result<Done>,
    /// Whether an object or a record may have changed.
    pub has_changed: bool,
}

pub async fn perform(run: &ReleaseRun<'_>, verb: Verb) -> Performed {
    let writer = Writer::new(run);
    let act = async {
        // Seals from the command line would make the operator's later revisions foreign.
        let may_be_operators = run.manager == Manager::CommandLine
            && match verb {
                Verb::Rollback { .. } => true,
                Verb::Check => {
                    run.record_trust.is_some()
                        && run.history().await?.live().is_some_and(|it| it.owner().is_some())
                }
                _ => false,
            };
        if !may_be_operators {
            transaction::seal_what_is_there(&writer).await?;
        }
        match verb {
            Verb::Apply { force } => apply::apply(&writer, force).await,
            Verb::Check => check::check(&writer).await,
            Verb::Rollback { revision } => rollback::on_request(&writer, revision).await,
            Verb::Uninstall => uninstall::uninstall(&writer).await,
            Verb::Disown => uninstall::disown(&writer).await,
        }
    };
    // A HelmChart cannot have installed such a release, so it must not hold up the HelmChart's deletion.
    let may_leave = verb == Verb::Disown || verb == Verb::Uninstall && run.manager != Manager::CommandLine;
    let result = match act.await {
        Err(failure) if may_leave && failure.kind == Kind::StoredInConfigMaps => {
            Ok(Done(Reason::Unchanged, format!("{run} has its records in ConfigMaps, and is left as it is")))
        }
        result => result,
    };
    approval::tidy(&writer, &result).await;
    let may_have_new_record =
        matches!(verb, Verb::Apply { .. } | Verb::Rollback { .. }) && writer.has_changed();
    let note_ignored_fields = async || transaction::note_ignored_fields(&writer, &run.history().await?).await;
    if may_have_new_record
        && !run.ignored_fields_to_note().is_empty()
        && let Err(failure) = note_ignored_fields().await
    {
        run.progress()
            .warn(format!("`job-runner rollback` will not know of drift.ignore: {}", failure.message));
    }
    if run.chart().is_remote() && verb != Verb::Check {
        Box::pin(transaction::note_cluster_identity(
            &writer,
            verb == Verb::Uninstall || verb == Verb::Disown,
            result.is_ok(),
        ))
        .await;
    }
    // On the command line, an apply with nothing to do is meant to cost next to nothing.
    let is_health_wanted = run.manager != Manager::CommandLine || !run.spec().health_checks.is_empty();
    if verb == Verb::Check || matches!(verb, Verb::Apply { .. }) && is_health_wanted {
        inspect::report_health(&writer, &result).await;
    }
    Performed { has_changed: writer.close(result.is_ok()).await, result }
}
