//! `/healthz`, which fails when a restart would help, and `/readyz`, which fails when the operator could
//! not do its work. A standby passes both.

use std::{sync::Arc, time::Duration};

use axum::{Router, http::StatusCode, routing::get};
use kube::api::ListParams;
use tokio::time::{Instant, sleep, timeout};

use crate::{
    cache,
    context::{Context, health::Verdict},
    model::{slim::Metadata, stored::Stored},
};

const CONTACT_EVERY: Duration = Duration::from_secs(10);

/// Reads one HelmChart's metadata now and then, as a quiet watch and a broken one look alike.
/// Returns only with a selector that the API server rejects.
pub async fn keep_contact(context: &Context) -> String {
    let one =
        ListParams { label_selector: context.settings.selector.clone(), ..ListParams::default().limit(1) };
    let charts = cache::api::<Metadata<Stored>>(&context.client, &context.settings);
    loop {
        match timeout(CONTACT_EVERY, charts.list(&one)).await {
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
