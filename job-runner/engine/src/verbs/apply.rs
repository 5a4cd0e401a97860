//! Bringing a release to its declared state.

use helm_job_api::Reason;
use job_runner_core::Result;

use crate::{
    planning::unchanged::IfUnchanged,
    planning::{
        propose,
        rollback::{self, Rollback},
    },
    run::Done,
    transaction::Transaction,
};

pub async fn apply(transaction: &mut Transaction<'_>, if_unchanged: IfUnchanged) -> Result<Done> {
    let run = transaction.run();
    let failure =
        match transaction.execute(async |history| propose::apply(run, history, if_unchanged).await).await {
            Ok(done) => return Ok(done),
            Err(failure) => failure,
        };
    let is_put_off = matches!(failure.reason, Reason::ReleaseBusy | Reason::Interrupted | Reason::Superseded)
        || run.declared.hold.as_ref() == Some(&failure);
    if is_put_off || transaction.history().body.rollback_due.is_none() {
        return Err(failure);
    }
    // The run before was superseded by this one, and has left its revision for this one to replace or to roll back.
    let revision = transaction.history().revision();
    let is_still_newest =
        transaction.lock().await.is_ok() && run.history().await.is_ok_and(|now| now.revision() == revision);
    let Some(good) = rollback::due(run, transaction.history()).await.filter(|_| is_still_newest) else {
        return Err(failure);
    };
    let propose = async |history: &_| {
        Ok(propose::rollback(run, history, Rollback::of_superseded(run, history, good).await?))
    };
    Err(rollback::explained(failure, good, transaction.execute(propose).await.map(drop)))
}
