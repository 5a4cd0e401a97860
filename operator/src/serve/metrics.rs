//! `/metrics`. Gauges are read from the cache at each scrape, so a deleted object leaves no series.

use std::sync::Arc;

use axum::{Router, body::Body, http::header::CONTENT_TYPE, routing::get};
use prometheus_client::{
    encoding::text::encode_registry,
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};

use super::object_metrics;
use crate::{
    context::{
        Context,
        metrics::{Labels, Metrics},
    },
    slots::Class,
};

const PREFIX: &str = "helm_job";

fn gauges(registry: &mut Registry, name: &str, help: &str) -> Family<Labels, Gauge> {
    let family = Family::default();
    registry.register(name, help, family.clone());
    family
}

fn add_notifications(registry: &mut Registry, metrics: &Metrics) {
    let help = "Notifications that were delivered to a receiver, or dropped";
    registry.register("notifications", help, metrics.notices.clone());
    let help = "Tries at a delivery that failed";
    registry.register("notification_failures", help, metrics.failed_posts.clone());
    let help = "Notifications that a receiver has yet to get";
    registry.register("notifications_pending", help, metrics.pending_notices.clone());
    let help = "Whether a receiver's Secret could be used, and the last try at a delivery succeeded";
    registry.register("notification_receiver_up", help, metrics.receiver_up.clone());
}

fn add_slots(registry: &mut Registry, context: &Context) {
    let running = gauges(registry, "running_jobs", "Runs that hold a slot");
    let queued = gauges(registry, "queue_depth", "Runs that wait for a slot");
    for (class, name) in [(Class::Change, "change"), (Class::Check, "check")] {
        let (labels, counts) = (vec![("class", name.into())], context.slots.lock().unwrap().count(class));
        running.get_or_create(&labels).set(counts.0 as i64);
        queued.get_or_create(&labels).set(counts.1 as i64);
    }
}

fn own_registry(context: &Context) -> Registry {
    let (mut registry, leader) = (Registry::with_prefix(PREFIX), Gauge::<i64>::default());
    leader.set(context.is_acting().into());
    registry.register("leader", "Whether this replica is the one that acts", leader);
    let Metrics { runs, errors, contested, .. } = &context.metrics;
    // Only from the leader, so that sums over replicas are right.
    if context.is_acting() {
        add_slots(&mut registry, context);
        add_notifications(&mut registry, &context.metrics);
        registry.register(
            "contested_namespaces",
            "Namespaces that another operator serves too",
            contested.clone(),
        );
    }
    registry.register("run_duration_seconds", "Time from a run's start to its result", runs.clone());
    registry.register("reconcile_errors", "Passes that failed and are tried again", errors.clone());
    registry
}

/// Each part is made once the one before has been sent.
fn render(context: &Context) -> Body {
    let of_family = |family| {
        let mut registry = Registry::with_prefix(PREFIX);
        registry.register_collector(family);
        registry
    };
    let families = if context.is_acting() { object_metrics::families(&context.cache) } else { Vec::new() };
    let registries = [own_registry(context)].into_iter().chain(families.into_iter().map(of_family));
    let parts = registries.map(|registry| {
        let mut text = String::new();
        encode_registry(&mut text, &registry).map(|()| text)
    });
    Body::from_stream(futures::stream::iter(parts.chain([Ok("# EOF\n".to_owned())])))
}

pub fn routes(context: &Arc<Context>) -> Router {
    const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    let context = context.clone();
    Router::new().route("/metrics", get(async move || ([(CONTENT_TYPE, OPEN_METRICS)], render(&context))))
}
