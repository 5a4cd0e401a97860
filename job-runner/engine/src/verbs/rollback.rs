//! Returning to an earlier revision on request.

use helm_job_api::Reason;
use job_runner_core::{Result, record::History};

use crate::{
    owner,
    planning::{propose, rollback::Rollback},
    run::{Done, ReleaseRun},
    transaction::Transaction,
};

/// Why a request of the operator's that names no revision has nothing to undo. The command line decides that before.
fn nothing_to_undo(run: &ReleaseRun<'_>, history: &History) -> Option<String> {
    let request = run.request()?;
    let asked = request.rollback.as_ref().filter(|asked| asked.revision == 0)?;
    if asked.unless_rolled_back && history.ends_in_rollback() {
        return Some(format!("{run} is rolled back already"));
    }
    let revision = history.revision();
    (revision == request.interrupted_at && history.completed_inputs().is_some()).then(|| {
        format!("the run that was under way has made no revision, so {run} is still at revision {revision}")
    })
}

/// With no `revision`, to the newest earlier one that worked.
pub async fn roll_back(transaction: &mut Transaction<'_>, revision: Option<u32>) -> Result<Done> {
    let (run, history) = (transaction.run(), transaction.history());
    if let Some(message) = nothing_to_undo(run, history) {
        owner::check(run, history).await?;
        run.report().rolled_back_to = history.body.rolled_back_to().unwrap_or(history.revision());
        return Ok(Done(Reason::Unchanged, message));
    }
    // This says who the command line stands in for.
    Rollback::on_request(run, history, revision).await?;
    transaction.lock().await?;
    let propose = async |history: &_| {
        Ok(propose::rollback(run, history, Rollback::on_request(run, history, revision).await?))
    };
    transaction.execute(propose).await
}
