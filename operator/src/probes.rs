//! `/healthz`, which fails when a restart would help, and `/readyz`, which fails when the operator could
//! not do its work. A standby passes both.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{Router, http::StatusCode, routing::get};
use kube::api::ListParams;
use tokio::time::{Instant, sleep, timeout};

use crate::{controller::Context, stored::Stored};

const STUCK_AFTER: Duration = Duration::from_secs(120);
const CONTACT_EVERY: Duration = Duration::from_secs(10);
const CUT_OFF_AFTER: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Health {
    /// When the main loop last turned. A standby has none.
    turned: Mutex<Option<Instant>>,
    /// Since when HelmCharts cannot be read.
    cut_off: Mutex<Option<Instant>>,
}

type Verdict = Result<&'static str, &'static str>;

impl Health {
    pub fn beat(&self) {
        *self.turned.lock().unwrap() = Some(Instant::now());
    }

    fn note_contact(&self, succeeded: bool) {
        let mut since = self.cut_off.lock().unwrap();
        *since = (!succeeded).then(|| since.unwrap_or_else(Instant::now));
    }

    fn liveness(&self, now: Instant) -> Verdict {
        match *self.turned.lock().unwrap() {
            Some(turned) if now - turned > STUCK_AFTER => Err("the main loop has stopped"),
            _ => Ok("ok"),
        }
    }

    /// `stale_for` is that of the cache, once it is filled.
    fn readiness(&self, stale_for: Option<Duration>, now: Instant) -> Verdict {
        match *self.cut_off.lock().unwrap() {
            _ if stale_for.is_none() => Err("a watch has not started; the log says why"),
            Some(since) if now - since >= CUT_OFF_AFTER => {
                Err("HelmCharts cannot be read; check the API server, the CRDs and the operator's RBAC")
            }
            _ if stale_for >= Some(CUT_OFF_AFTER) => Err("a watch keeps failing; the log says why"),
            _ => Ok("ok"),
        }
    }
}

/// Reads one HelmChart's metadata now and then, as a quiet watch and a broken one look alike.
/// Returns only with a selector that the API server rejects.
pub async fn keep_contact(context: &Context) -> String {
    let one =
        ListParams { label_selector: context.settings.selector.clone(), ..ListParams::default().limit(1) };
    let charts = context.settings.api::<Stored>(&context.client);
    loop {
        match timeout(CONTACT_EVERY, charts.list_metadata(&one)).await {
            Ok(Err(kube::Error::Api(status))) if status.code == 400 && one.label_selector.is_some() => {
                return format!(
                    "--selector is invalid: {}\nhint: write it as for `kubectl get -l`",
                    status.message
                );
            }
            answer => context.health.note_contact(matches!(answer, Ok(Ok(_)))),
        }
        sleep(CONTACT_EVERY).await;
    }
}

pub fn routes(context: &Arc<Context>) -> Router {
    let probe = |judge: fn(&Context) -> Verdict| {
        let context = context.clone();
        get(async move || judge(&context).map_err(|why| (StatusCode::SERVICE_UNAVAILABLE, why)))
    };
    Router::new().route("/healthz", probe(|context| context.health.liveness(Instant::now()))).route(
        "/readyz",
        probe(|Context { health, cache, .. }| {
            let now = Instant::now();
            health.readiness(cache.is_filled().then(|| cache.stale_for(now)), now)
        }),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_api_server_fails_readiness_and_only_a_stuck_loop_fails_liveness() {
        let (health, after) = (Health::default(), |seconds| Instant::now() + Duration::from_secs(seconds));
        let fresh = Some(Duration::ZERO);
        assert!(health.readiness(None, after(0)).is_err());
        health.note_contact(false);
        assert!(health.readiness(fresh, after(5)).is_ok() && health.readiness(fresh, after(31)).is_err());
        assert!(health.liveness(after(999)).is_ok());
        health.note_contact(true);
        health.beat();
        assert!(health.readiness(fresh, after(31)).is_ok());
        assert!(health.readiness(Some(CUT_OFF_AFTER), after(31)).is_err());
        assert!(health.liveness(after(60)).is_ok() && health.liveness(after(121)).is_err());
    }
}
