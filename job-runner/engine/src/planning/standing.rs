//! Whether a release that this command does not apply is fit to be depended on.

use helm_job_api::{Reason, report::ChartInfo};
use job_runner_core::{Result, failure::Kind, record::Status};

use super::revision;
use crate::{owner, run::ReleaseRun};

pub enum Standing {
    Met,
    NotInstalled,
    /// It follows the release's name.
    Unmet(String),
}

/// With no spec at hand, the records alone decide.
pub async fn standing(run: &ReleaseRun<'_>) -> Result<Standing> {
    let unmet = |state: &str| Ok(Standing::Unmet(state.into()));
    let history = match run.first_history().await {
        Err(failure) if failure.kind == Kind::StoredInConfigMaps => {
            return unmet("has its records in ConfigMaps, which are not supported");
        }
        history => history?,
    };
    let Some(newest) = history.live() else { return Ok(Standing::NotInstalled) };
    if newest.status != Status::Deployed {
        return unmet(&format!("has revision {} in the state {}", newest.revision, newest.status));
    }
    if history.body.rolled_back_to().is_some() && history.completed_inputs().is_none() {
        return unmet("was rolled back");
    }
    if history.ends_in_unfinished_run() || history.body.is_wait_due {
        return unmet("has not got through its last run");
    }
    if run.declared.lacks_spec() {
        return Ok(Standing::Met);
    }
    owner::stand_in(run, &history).await;
    match revision::load_inputs(run, &history).await {
        Ok(inputs) if revision::seems_current(&inputs, &history) => Ok(Standing::Met),
        Ok(_) => unmet("is not deployed as the files declare it"),
        // Whoever applies a part of a tree need not have the keys and logins of the rest.
        Err(failure)
            if matches!(
                failure.reason,
                Reason::DecryptionFailed | Reason::Unauthorized | Reason::Forbidden
            ) =>
        {
            run.progress().warn(format!(
                "{run} is deployed, and cannot be compared with its files: {}",
                failure.message
            ));
            Ok(Standing::Met)
        }
        Err(failure) => unmet(&format!("cannot be applied as the files declare it: {}", failure.message)),
    }
}

/// The chart that its spec gives now. That is the deployed one if its standing is [`Standing::Met`].
pub async fn resolved_chart(run: &ReleaseRun<'_>) -> Result<ChartInfo> {
    let history = run.first_history().await?;
    owner::stand_in(run, &history).await;
    Ok(revision::load_inputs(run, &history).await?.chart.info.clone())
}
