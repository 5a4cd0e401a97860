//! Plans for the command line, which are only shown.

use job_runner_core::{Result, plan::Plan, record::History};

use super::{
    correction::Correction, listing::Position, proposal::Proposal, propose, rollback::Rollback,
    unchanged::IfUnchanged,
};
use crate::{observe, owner, run::ReleaseRun};

async fn listed(
    run: &ReleaseRun<'_>,
    history: &History,
    mut proposal: Proposal<'_>,
    position: Option<Position<'_>>,
) -> Result<Plan> {
    proposal.list(run, history, position).await?;
    if run.spec().needs_approval() {
        proposal.mark_generated(history).await?;
    }
    proposal.find_secret_parts(run, history).await?;
    Ok(proposal.into_parts().0)
}

/// Of a release that the operator manages, it is what the operator would do.
pub async fn plan(run: &ReleaseRun<'_>, force: bool, position: Option<Position<'_>>) -> Result<Plan> {
    let history = run.history().await?;
    if let Some(owner) = owner::stand_in(run, &history).await {
        run.progress()
            .note(format!("{run} is managed by HelmChart `{owner}`, so only the operator applies this"));
    }
    listed(run, &history, propose::apply(run, &history, IfUnchanged::of_apply(force)).await?, position).await
}

/// What putting drifted objects back would change. It is empty unless a run completed the newest revision.
pub async fn plan_correction(run: &ReleaseRun<'_>) -> Result<Plan> {
    let history = run.history().await?;
    if history.completed_inputs().is_none() {
        return Ok(Plan::default());
    }
    let correction = Correction::new(history.body.objects()?, Vec::new());
    let plan = listed(run, &history, propose::correction(correction), None).await?;
    Ok(if plan.has_effect() { plan } else { Plan::default() })
}

/// For the release of a removed step or file. Of one that the operator manages, it is what the operator would do.
pub async fn plan_uninstall(run: &ReleaseRun<'_>) -> Result<Plan> {
    let history = run.history().await?;
    if run.declared.is_from_cluster {
        owner::stand_in(run, &history).await;
    }
    listed(run, &history, propose::uninstall(run, &history).await?, None).await
}

/// Gives the revision that a rollback would return to, unless a guard refuses it.
pub async fn dry_run_rollback(run: &ReleaseRun<'_>, wanted: Option<u32>) -> Result<u32> {
    let rollback = Rollback::on_request(run, &run.history().await?, wanted).await?;
    observe::rule(run, &rollback.intent(run)).await?;
    Ok(rollback.target.record.revision)
}
