//! Marking a run's input, without which the run does not start. See the [inbox](helm_job_api::inbox).

use std::time::{Duration, Instant};

use helm_job_api::{
    Reason,
    inbox::{JOB_LABEL, STATE_ANNOTATION, State},
    request::InputSecret,
};
use job_runner_core::{
    Failure, Result,
    address::Address,
    api_error::{ApiError, ApiResult},
    formats::pointer,
};
use job_runner_engine::{
    cluster::Reader,
    store::{self, OwnKind},
};
use serde_json::{Value, json};

pub const RETRY: Duration = Duration::from_millis(250);
/// How long a Job's first run waits for an API server that does not answer.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

fn pointer(map: &str, key: &str) -> String {
    pointer::child(&format!("/metadata/{map}"), key)
}

/// A JSON patch that sets an annotation. A run that was moved has an input of the same name, for another Job.
pub fn annotating(job: &str, key: &str, value: &str) -> Vec<Value> {
    vec![
        json!({"op": "test", "path": pointer("labels", JOB_LABEL), "value": job}),
        json!({"op": "add", "path": pointer("annotations", key), "value": value}),
    ]
}

/// The same for the state. It fails on an input that was deleted, and that only a finalizer keeps.
pub fn marking(job: &str, state: State) -> Vec<Value> {
    let mut patch = annotating(job, STATE_ANNOTATION, &state.to_string());
    patch.push(json!({"op": "test", "path": "/metadata/deletionTimestamp", "value": null}));
    patch
}

/// An account that may not mark the input looks at it, and one that may not even do that has to take it as given.
async fn is_still_given(cluster: &Reader, input: &InputSecret) -> ApiResult<bool> {
    let address = Address::secret(&input.namespace, &input.name);
    let mark = store::json_patch(marking(&input.job, State::Claimed).into());
    match store::patch(cluster, OwnKind::RunInput, &input.namespace, &input.name, &mark).await {
        Ok(()) => return Ok(true),
        Err(ApiError { code: 404, .. }) => return Ok(false),
        // A failed test, or an admission policy.
        Err(ApiError { code: 400 | 403 | 422, .. }) => {}
        Err(error) => return Err(error),
    }
    match cluster.get_metadata(&address).await {
        Ok(found) => Ok(found.is_some_and(|found| {
            let job = found.labels.as_ref().and_then(|labels| labels.get(JOB_LABEL));
            found.deletion_timestamp.is_none() && job == Some(&input.job)
        })),
        Err(ApiError { code: 403, .. }) => Ok(true),
        Err(error) => Err(error),
    }
}

/// For the run that a Job was made for. Its pod may have mounted the input long before it starts.
pub async fn claim(cluster: &Reader, input: &InputSecret) -> Result<()> {
    let started = Instant::now();
    loop {
        match is_still_given(cluster, input).await {
            Ok(true) => return Ok(()),
            Ok(false) => {
                let message = "the run was taken back before its pod started, and has changed nothing";
                return Err(Failure::new(
                    Reason::PodNotStarted,
                    message,
                    "another run follows if one is due",
                ));
            }
            Err(error) if started.elapsed() > LONGEST_WAIT => {
                return Err(cluster.as_seen_from_job(error.into()).await);
            }
            Err(_) => tokio::time::sleep(RETRY).await,
        }
    }
}
