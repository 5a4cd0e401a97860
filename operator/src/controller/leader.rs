//! `--leader-elect`: of several replicas, only the holder of a Lease acts.

use std::time::Duration;

use futures::TryFutureExt;
use helm_job_api::{
    answer,
    lease::{Attempt, HeldLease, LeaseLock},
};
use kube::Client;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use crate::{clock::Clock, model::names::OPERATOR};

const POLL: Duration = Duration::from_secs(1);
const REQUEST_LIMIT: Duration = Duration::from_secs(5);

/// Waits for the Lease in the operator's own namespace.
pub async fn acquire(client: &Client, clock: Clock) -> HeldLease {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| OPERATOR.into());
    let identity = format!("{host}_{:x}", clock.now().as_nanosecond());
    let mut lock = LeaseLock::new(client.clone(), client.default_namespace(), OPERATOR, &identity);
    let mut known_leader = None;
    loop {
        match timeout(REQUEST_LIMIT, lock.try_acquire()).await {
            Ok(Ok(Attempt::Acquired(lease))) => {
                info!(identity, "leading");
                return *lease;
            }
            Ok(Ok(Attempt::HeldBy(leader))) if known_leader.as_ref() == Some(&leader) => {}
            Ok(Ok(Attempt::HeldBy(leader))) => info!(leader = known_leader.insert(leader), "standing by"),
            Ok(Err(error)) => {
                warn!(
                    error = answer::cause(&error),
                    "cannot take the Lease; trying again. If this lasts, check the operator's RBAC"
                );
                sleep(REQUEST_LIMIT).await;
            }
            Err(_) => warn!("the API server did not answer about the Lease; trying again"),
        }
        sleep(POLL).await;
    }
}

/// Lets a standby take over at once. Call it only after this process has stopped acting.
pub async fn hand_over(lease: &HeldLease) {
    // A renewal that was cut off may still land, and make the first attempt conflict.
    match timeout(REQUEST_LIMIT, lease.release().or_else(|_| lease.release())).await {
        Ok(Ok(())) => info!("gave up the Lease"),
        failure => warn!(
            error = super::cause(failure),
            "cannot give up the Lease; a standby takes over when it expires"
        ),
    }
}
