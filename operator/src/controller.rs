//! The main loop: watches wake HelmCharts and HelmPipelines, and a few are reconciled at a time.

use std::{
    collections::HashMap,
    panic::AssertUnwindSafe,
    sync::{Mutex, OnceLock},
    time::Duration,
};

use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use kube::Client;
use tokio::{
    sync::{Notify, mpsc},
    time::{Instant, sleep_until, timeout},
};
use tracing::{Instrument, debug, info, info_span, warn};

use crate::{
    cluster::{belongings, cache::Cache, grants, rivals},
    metrics::Metrics,
    names::{Item, Key},
    pipeline,
    probes::Health,
    reconcile::reconcile,
    settings::Settings,
    slots::Slots,
    work_queue::WorkQueue,
};

const CONCURRENT_PASSES: usize = 16;
/// The client has no read timeout, so a lost connection would otherwise hold a pass for ever.
const PASS_LIMIT: Duration = Duration::from_secs(60);
const SWEEP_INTERVAL: Duration = Duration::from_secs(600);
/// The longest that the loop sleeps, so that `/healthz` can tell idle from stuck.
const HEARTBEAT: Duration = Duration::from_secs(10);

/// What every pass shares.
pub struct Context {
    pub client: Client,
    pub settings: Settings,
    pub cache: Cache,
    pub slots: Mutex<Slots>,
    /// Asks for a sweep of grants whose run is over, and of what deleted HelmCharts left.
    pub sweep: Notify,
    pub metrics: Metrics,
    pub health: Health,
    /// Set by [`Self::act`]. A standby keeps its cache current and has no one to wake.
    woken: OnceLock<mpsc::UnboundedSender<Item>>,
}

impl Context {
    pub fn new(client: Client, settings: Settings) -> Self {
        Self {
            slots: Mutex::new(Slots::new(settings.max_concurrent_jobs.get())),
            client,
            settings,
            cache: Cache::default(),
            sweep: Notify::new(),
            metrics: Metrics::new(),
            health: Health::default(),
            woken: OnceLock::new(),
        }
    }

    pub fn is_acting(&self) -> bool {
        self.woken.get().is_some()
    }

    /// Has an object reconciled soon.
    pub fn wake(&self, item: Item) {
        // The receiver goes only when the process is ending.
        let _ = self.woken.get().map(|sender| sender.send(item));
    }

    pub fn release_slot(&self, key: &Key) {
        self.slots.lock().unwrap().release(key);
        self.offer_slots();
    }

    /// Wakes those for whom a slot is free.
    pub fn offer_slots(&self) {
        let next = self.slots.lock().unwrap().next_in_line(Instant::now());
        next.into_iter().for_each(|key| self.wake(Item::Chart(key)));
    }

    /// Keeps the cache current. Never returns.
    pub async fn watch(&self) {
        self.cache.watch(&self.client, &self.settings, |item| self.wake(item)).await;
    }

    /// Reconciles everything, and then whatever changes. Never returns; call it once, with the cache filled.
    pub async fn act(&self) {
        let (sender, woken) = mpsc::unbounded_channel();
        self.woken.get_or_init(|| sender);
        for stored in self.cache.charts.rows_where(|_| true) {
            let key = Key::of(&stored.chart.metadata);
            if let Some(run) = stored.chart.status.as_ref().and_then(|status| status.active_run()) {
                self.slots.lock().unwrap().occupy(&key, run.action.into(), Instant::now());
            }
            self.wake(Item::Chart(key));
        }
        self.cache
            .pipelines
            .keys_where(|_, _| true)
            .into_iter()
            .for_each(|key| self.wake(Item::Pipeline(key)));
        info!(runner = self.settings.runner_image(), "watching HelmCharts");
        tokio::join!(work(self, woken), sweep(self));
    }
}

async fn sweep(context: &Context) {
    loop {
        let all = async {
            grants::sweep(context).await?;
            belongings::sweep(context).await?;
            rivals::report(context).await
        };
        let pause = match timeout(PASS_LIMIT, all).await {
            Ok(Ok(())) => SWEEP_INTERVAL,
            failure => {
                warn!(?failure, "cannot sweep what finished runs and deleted HelmCharts left; trying again");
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
        context.health.beat();
        while passes.len() < CONCURRENT_PASSES
            && let Some(item) = queue.take(Instant::now())
        {
            let span = match &item {
                Item::Chart(key) => info_span!("helmchart", helmchart = %key),
                Item::Pipeline(key) => info_span!("helmpipeline", helmpipeline = %key),
            };
            passes.push(async move { (pass(context, &item).await, item) }.instrument(span));
        }
        let due = queue.next_due().filter(|_| passes.len() < CONCURRENT_PASSES);
        let heartbeat = Instant::now() + HEARTBEAT;
        tokio::select! {
            Some(item) = woken.recv() => queue.schedule(item, Instant::now()),
            () = sleep_until(due.map_or(heartbeat, |due| due.min(heartbeat))) => {}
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
        }
    }
}

/// A pass did not finish, and the log says why.
struct Failed;

/// Reconciles one object, keeping whatever goes wrong away from the others.
async fn pass(context: &Context, item: &Item) -> Result<Option<Duration>, Failed> {
    let pass = match item {
        Item::Chart(key) => reconcile(context, key).boxed_local(),
        Item::Pipeline(key) => pipeline::reconcile(context, key).boxed_local(),
    };
    match timeout(PASS_LIMIT, AssertUnwindSafe(pass).catch_unwind()).await {
        Ok(Ok(Ok(recheck))) => return Ok(recheck),
        Ok(Ok(Err(kube::Error::Api(status)))) if status.code == 409 => {
            debug!("changed meanwhile");
            return Err(Failed);
        }
        Ok(Ok(Err(error))) => warn!(%error, "a request failed; trying again"),
        Ok(Err(_)) => warn!("the operator has a bug; please report the panic above"),
        Err(_) => warn!("the API server did not answer in time; trying again"),
    }
    context.metrics.count_error();
    Err(Failed)
}
