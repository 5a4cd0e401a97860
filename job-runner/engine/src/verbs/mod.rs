//! The verbs. Each can only read, and hand a plan to a transaction.

mod apply;
mod check;
pub mod inspect;
mod rollback;

use helm_job_api::Reason;
use job_runner_core::{Result, failure::Kind};

pub use crate::run::Verb;
use crate::{
    planning::{propose, removal, unchanged::IfUnchanged},
    run::{Done, ReleaseRun},
    transaction::Transaction,
};

pub struct Performed {
    pub result: Result<Done>,
    /// Whether an object or a record may have changed.
    pub has_changed: bool,
}

async fn uninstall(transaction: &mut Transaction<'_>) -> Result<Done> {
    let run = transaction.run();
    // An earlier uninstall may have died with the record's objects hidden, so the repair comes before the plan.
    if removal::nothing_to_do(run, transaction.history()).await?.is_none() {
        transaction.lock().await?;
    }
    transaction.execute(async |history| propose::uninstall(run, history).await).await
}

async fn transact(run: &ReleaseRun<'_>, verb: Verb, gate: Result<()>) -> Result<Performed> {
    let mut transaction = Transaction::begin(run).await?;
    let result = match verb {
        Verb::Apply { force } => Box::pin(apply::apply(&mut transaction, IfUnchanged::of_apply(force))).await,
        Verb::Check => Box::pin(check::check(&mut transaction, gate)).await,
        Verb::Rollback { revision } => Box::pin(rollback::roll_back(&mut transaction, revision)).await,
        Verb::Uninstall => Box::pin(uninstall(&mut transaction)).await,
        Verb::Disown => transaction.execute(async |history| Ok(propose::disown(run, history))).await,
    };
    let result = transaction.finish(verb, result).await;
    let is_health_wanted = run.request().is_some() || !run.spec().health_checks.is_empty();
    if verb == Verb::Check
        || matches!(verb, Verb::Apply { .. }) && is_health_wanted
        || run.report().rolled_back_to > 0
    {
        inspect::report_health(run, transaction.take_written(), &result).await;
    }
    let history = (!transaction.has_changed()).then(|| transaction.history().clone());
    let completed = transaction.take_completed();
    let has_changed = transaction.close(result.is_ok()).await;
    if matches!(verb, Verb::Apply { .. } | Verb::Check | Verb::Rollback { .. }) {
        inspect::report_deployed(run, history.filter(|_| !has_changed), completed, verb, &result).await;
    }
    Ok(Performed { has_changed, result })
}

/// Only a check starts with a `gate` that is closed.
pub async fn perform(run: &ReleaseRun<'_>, verb: Verb, gate: Result<()>) -> Performed {
    let unchanged = |result| Performed { result, has_changed: false };
    // A HelmChart cannot have installed such a release, so it must not hold up the HelmChart's deletion.
    let may_leave = verb == Verb::Disown || verb == Verb::Uninstall && run.request().is_some();
    match transact(run, verb, gate).await {
        Ok(performed) => performed,
        Err(failure) if may_leave && failure.kind == Kind::StoredInConfigMaps => unchanged(Ok(Done(
            Reason::Unchanged,
            format!("{run} has its records in ConfigMaps, and is left as it is"),
        ))),
        Err(failure) => unchanged(Err(failure)),
    }
}
