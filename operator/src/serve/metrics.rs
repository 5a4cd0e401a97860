//! `/metrics`. Gauges are read from the cache at each scrape, so a deleted object leaves no series.

use std::sync::Arc;

use axum::{Router, http::header::CONTENT_TYPE, routing::get};
use helm_job_api::{Reason, conditions::HEALTHY};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use prometheus_client::{
    encoding::text::encode,
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};

use crate::{
    context::{
        Context,
        metrics::{Labels, Metrics, escaped},
    },
    decide::conditions,
    model::names::{Key, pipeline_of},
    slots::Class,
};

fn gauges(registry: &mut Registry, name: &str, help: &str) -> Family<Labels, Gauge> {
    let family = Family::default();
    registry.register(name, help, family.clone());
    family
}

fn add_objects(registry: &mut Registry, context: &Context) {
    let families = ["Ready", "Stalled", "Drifted"].map(|kind| {
        (
            kind,
            gauges(registry, &kind.to_lowercase(), &format!("Whether an object's {kind} condition is True")),
        )
    });
    let suspended = gauges(registry, "suspended", "Whether a run is due that suspend holds back");
    let awaiting = gauges(registry, "awaiting_approval", "Whether a plan awaits approval");
    let scheduled = gauges(
        registry,
        "scheduled",
        "Whether a change waits for a soak, a window, or its turn in a pipeline",
    );
    let healthy = gauges(
        registry,
        "healthy",
        "Whether the objects were healthy when last looked at; absent if unknown",
    );
    let add = |kind: &str, key: Key, is_step: bool, shown: &[Condition]| {
        let labels = vec![("kind", kind.into()), ("object_namespace", key.namespace), ("name", key.name)];
        for (condition, family) in &families {
            let holds = conditions::find(shown, condition).is_some_and(|found| found.status == "True");
            family.get_or_create(&labels).set(holds.into());
        }
        let reason = conditions::find(shown, "Ready").and_then(|ready| ready.reason.parse().ok());
        let awaits_turn = is_step && reason == Some(Reason::DependencyNotReady);
        for (family, holds) in [
            (&suspended, reason == Some(Reason::Suspended)),
            (&awaiting, reason == Some(Reason::AwaitingApproval)),
            (&scheduled, awaits_turn || reason.is_some_and(Reason::is_timed_wait)),
        ] {
            family.get_or_create(&labels).set(holds.into());
        }
        if let Some(found) = conditions::find(shown, HEALTHY).filter(|found| found.status != "Unknown") {
            healthy.get_or_create(&labels).set((found.status == "True").into());
        }
    };
    for stored in context.cache.charts.rows_where(|_| true) {
        let chart = &stored.chart;
        let is_step = pipeline_of(&chart.metadata).is_some();
        add(
            "HelmChart",
            Key::of(&chart.metadata),
            is_step,
            chart.status.as_ref().map_or(&[], |it| &it.conditions),
        );
    }
    for stored in context.cache.pipelines.rows_where(|_| true) {
        let pipeline = &stored.pipeline;
        add(
            "HelmPipeline",
            Key::of(&pipeline.metadata),
            false,
            pipeline.status.as_ref().map_or(&[], |it| &it.conditions),
        );
    }
}

/// Of each release that has a deployed revision. After plain helm its version is not known, and so is empty.
fn add_releases(registry: &mut Registry, context: &Context) {
    let releases =
        gauges(registry, "release_info", "The chart and the version of a HelmChart's deployed revision");
    for stored in context.cache.charts.rows_where(|_| true) {
        let chart = &stored.chart;
        let deployed = chart.status.as_ref().and_then(|status| status.chart.as_ref());
        let Some(deployed) = deployed.filter(|it| it.revision > 0 || !it.version.is_empty()) else {
            continue;
        };
        let labels = [
            ("object_namespace", chart.own_namespace()),
            ("name", chart.name()),
            ("release_namespace", chart.release_namespace()),
            ("release", chart.release_name()),
            ("chart", &deployed.name),
            ("version", &deployed.version),
            ("app_version", &deployed.app_version),
        ];
        releases.get_or_create(&labels.map(|(key, value)| (key, escaped(value))).into()).set(1);
    }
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

fn render(context: &Context) -> String {
    let (mut registry, leader) = (Registry::with_prefix("helm_job"), Gauge::<i64>::default());
    leader.set(context.is_acting().into());
    registry.register("leader", "Whether this replica is the one that acts", leader);
    let Metrics { runs, errors, contested, .. } = &context.metrics;
    // Only from the leader, so that sums over replicas are right.
    if context.is_acting() {
        add_objects(&mut registry, context);
        add_releases(&mut registry, context);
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
    let mut text = String::new();
    encode(&mut text, &registry).expect("writing to a String cannot fail");
    text
}

pub fn routes(context: &Arc<Context>) -> Router {
    const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    let context = context.clone();
    Router::new().route("/metrics", get(async move || ([(CONTENT_TYPE, OPEN_METRICS)], render(&context))))
}
