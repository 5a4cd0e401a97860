//! The main loop: watches wake HelmCharts and HelmPipelines, and a few are reconciled at a time.

pub mod leader;
mod work_queue;

use std::{collections::HashMap, panic::AssertUnwindSafe, time::Duration};

use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use helm_job_api::{answer, lease::HeldLease};
use tokio::{
    sync::{OnceCell, mpsc},
    time::{Instant, sleep_until, timeout},
};
use tracing::{Instrument, debug, info, info_span, warn};

use self::work_queue::WorkQueue;
use crate::{
    chart,
    cluster::{cleanup, grants, other_operators},
    context::Context,
    model::names::{self, Item, Key},
    notify, pipeline, shared_job,
};

const CONCURRENT_PASSES: usize = 16;
/// The client has no read timeout, so a lost connection would otherwise hold a pass for ever.
const PASS_LIMIT: Duration = Duration::from_secs(60);
const SWEEP_INTERVAL: Duration = Duration::from_secs(600);
/// The longest that the loop sleeps, so that `/healthz` can tell idle from stuck.
const HEARTBEAT: Duration = Duration::from_secs(10);

/// Watches, and acts once it may. Returns only if it loses the Lease, which it keeps in `lease`.
pub async fn run(context: &Context, lease: &OnceCell<HeldLease>) {
    let lead = async {
        // Only a replica that can see everything may take the Lease.
        context.cache.filled().await;
        if !context.settings.leader_elect {
            return act(context).await;
        }
        let lease = lease.get_or_init(|| leader::acquire(&context.client, context.clock)).await;
        tokio::select! {
            biased;
            () = lease.keep() => {}
            () = act(context) => {}
        }
    };
    // As a join, the two take turns at being first, so neither starves the other and no chance is involved.
    let watch = context.watch().map(Ok);
    let _ = tokio::try_join!(watch, lead.map(Err::<(), ()>));
}

/// Reconciles everything, and then whatever changes. Never returns; call it once, with the cache filled.
async fn act(context: &Context) {
    let woken = context.start_acting();
    for stored in context.cache.charts.rows_where(|_| true) {
        let key = Key::of(&stored.chart.metadata);
        if let Some(run) = stored.chart.status.as_ref().and_then(|status| status.active_run()) {
            let mut slots = context.slots.lock().unwrap();
            slots.occupy(&key, run.action.into(), Instant::now());
            slots.note_owner(&key, names::uid(&stored.chart));
        }
        context.wake(Item::Chart(key));
    }
    context
        .cache
        .pipelines
        .keys_where(|_, _| true)
        .into_iter()
        .for_each(|key| context.wake(Item::Pipeline(key)));
    info!(runner = context.settings.runner_image(), "watching HelmCharts");
    tokio::join!(
        work(context, woken),
        sweep(context),
        follow_workload_watches(context),
        notify::deliver(context)
    );
}

/// What `Healthy` may say depends on whether those watches work.
async fn follow_workload_watches(context: &Context) {
    let mut was_current = context.cache.workloads.is_current();
    loop {
        sleep_until(Instant::now() + HEARTBEAT).await;
        if context.cache.workloads.is_current() != was_current {
            was_current = !was_current;
            context
                .cache
                .charts
                .keys_where(|_, _| true)
                .into_iter()
                .for_each(|key| context.wake(Item::Chart(key)));
        }
    }
}

/// Why work that had a time limit failed.
fn cause(failure: Result<kube::Result<()>, tokio::time::error::Elapsed>) -> String {
    failure.ok().and_then(Result::err).map_or("no answer in time".into(), |error| answer::cause(&error))
}

async fn sweep(context: &Context) {
    loop {
        let all = async {
            let (revoked, removed) = (grants::sweep(context).await, cleanup::sweep(context).await);
            revoked.and(removed).and(other_operators::report(context).await)
        };
        let pause = match timeout(PASS_LIMIT, all).await {
            Ok(Ok(())) => SWEEP_INTERVAL,
            failure => {
                warn!(
                    error = cause(failure),
                    "cannot sweep what finished runs and deleted HelmCharts left; trying again"
                );
                Duration::from_secs(10)
            }
        };
        let _ = timeout(pause, context.sweep.notified()).await;
    }
}

async fn work(context: &Context, mut woken: mpsc::UnboundedReceiver<Item>) {
    let (mut queue, mut passes) = (WorkQueue::default(), FuturesUnordered::new());
    let mut failures: HashMap<Item, u32> = HashMap::new();
    loop {
        // Passes that make no request would otherwise keep the watches, the Lease and the probes waiting.
        tokio::task::coop::consume_budget().await;
        context.health.beat();
        // Passes that end at once must not keep these waiting.
        while let Ok(item) = woken.try_recv() {
            queue.schedule(item, Instant::now());
        }
        while passes.len() < CONCURRENT_PASSES
            && let Some(item) = queue.take(Instant::now())
        {
            let span = match &item {
                Item::Chart(key) => info_span!("helmchart", helmchart = %key),
                Item::Pipeline(key) => info_span!("helmpipeline", helmpipeline = %key),
                Item::SharedJob(key) => info_span!("job", job = %key),
            };
            passes.push(async move { (pass(context, &item).await, item) }.instrument(span));
        }
        let due = queue.next_due().filter(|_| passes.len() < CONCURRENT_PASSES);
        let heartbeat = Instant::now() + HEARTBEAT;
        tokio::select! {
            // In a fixed order, so that a simulation can be repeated. Passes come first, as wakes may never pause.
            biased;
            Some((result, item)) = passes.next() => {
                queue.done(&item);
                let failed_before = failures.remove(&item).unwrap_or(0);
                let pause = result.unwrap_or_else(|Failed| {
                    failures.insert(item.clone(), failed_before + 1);
                    Some(Duration::from_millis(250 << failed_before.min(6)))
                });
                if let Some(pause) = pause {
                    queue.schedule(item, Instant::now() + pause);
                }
            }
            Some(item) = woken.recv() => queue.schedule(item, Instant::now()),
            () = sleep_until(due.map_or(heartbeat, |due| due.min(heartbeat))) => {}
        }
    }
}

/// A pass did not finish, and the log says why.
struct Failed;

/// Reconciles one object, keeping whatever goes wrong away from the others.
async fn pass(context: &Context, item: &Item) -> Result<Option<Duration>, Failed> {
    let pass = match item {
        Item::Chart(key) => chart::reconcile(context, key).boxed_local(),
        Item::Pipeline(key) => pipeline::reconcile(context, key).boxed_local(),
        Item::SharedJob(key) => shared_job::reconcile(context, key).boxed_local(),
    };
    match timeout(PASS_LIMIT, AssertUnwindSafe(pass).catch_unwind()).await {
        Ok(Ok(Ok(recheck))) => return Ok(recheck),
        Ok(Ok(Err(kube::Error::Api(status)))) if status.code == 409 => {
            debug!("changed meanwhile");
            return Err(Failed);
        }
        Ok(Ok(Err(error))) => warn!(error = answer::cause(&error), "a request failed; trying again"),
        Ok(Err(_)) => warn!("the operator has a bug; please report the panic above"),
        Err(_) => warn!("the API server did not answer in time; trying again"),
    }
    context.metrics.count_error();
    Err(Failed)
}
