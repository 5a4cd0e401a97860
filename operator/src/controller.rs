//! The main loop: watches wake HelmCharts, and a few are reconciled at a time.

use std::{
    collections::HashMap,
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex},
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
    cluster::{cache::Cache, grants},
    names::Key,
    reconcile::reconcile,
    settings::Settings,
    slots::Slots,
    work_queue::WorkQueue,
};

const CONCURRENT_PASSES: usize = 16;
/// The client has no read timeout, so a lost connection would otherwise hold a pass for ever.
const PASS_LIMIT: Duration = Duration::from_secs(60);
const SWEEP_INTERVAL: Duration = Duration::from_secs(600);

/// What every pass shares.
pub struct Context {
    pub client: Client,
    pub settings: Settings,
    pub cache: Cache,
    pub slots: Mutex<Slots>,
    /// Asks for a sweep of grants whose run is over.
    pub sweep: Notify,
    woken: mpsc::UnboundedSender<Key>,
}

impl Context {
    /// Has a HelmChart reconciled soon.
    pub fn wake(&self, key: Key) {
        // The receiver goes only when the process is ending.
        let _ = self.woken.send(key);
    }

    pub fn release_slot(&self, key: &Key) {
        let next = self.slots.lock().unwrap().release(key);
        next.into_iter().for_each(|key| self.wake(key));
    }
}

pub struct Controller {
    context: Arc<Context>,
    woken: mpsc::UnboundedReceiver<Key>,
}

impl Controller {
    pub fn new(client: Client, settings: Settings) -> Self {
        let (sender, woken) = mpsc::unbounded_channel();
        let slots = Mutex::new(Slots::new(settings.max_concurrent_jobs.get()));
        let context =
            Context { client, settings, cache: Cache::default(), slots, sweep: Notify::new(), woken: sender };
        Self { context: Arc::new(context), woken }
    }

    pub fn context(&self) -> Arc<Context> {
        self.context.clone()
    }

    /// Never returns.
    pub async fn run(self) {
        let context = &*self.context;
        let watch = context.cache.watch(&context.client, |key| context.wake(key));
        let act = async {
            context.cache.filled().await;
            info!(runner = context.settings.runner_image(), "watching HelmCharts");
            tokio::join!(work(context, self.woken), sweep(context));
        };
        tokio::join!(watch, act);
    }
}

async fn sweep(context: &Context) {
    loop {
        let pause = match timeout(PASS_LIMIT, grants::sweep(&context.client)).await {
            Ok(Ok(())) => SWEEP_INTERVAL,
            failure => {
                warn!(?failure, "cannot sweep the grants of finished runs; trying again");
                Duration::from_secs(10)
            }
        };
        let _ = timeout(pause, context.sweep.notified()).await;
    }
}

async fn work(context: &Context, mut woken: mpsc::UnboundedReceiver<Key>) {
    for key in context.cache.charts_with_active_runs() {
        context.slots.lock().unwrap().occupy(&key);
    }
    let (mut queue, mut passes) = (WorkQueue::default(), FuturesUnordered::new());
    let mut failures: HashMap<Key, u32> = HashMap::new();
    loop {
        while passes.len() < CONCURRENT_PASSES
            && let Some(key) = queue.take(Instant::now())
        {
            let span = info_span!("helmchart", name = %key);
            passes.push(async move { (pass(context, &key).await, key) }.instrument(span));
        }
        let due = queue.next_due().filter(|_| passes.len() < CONCURRENT_PASSES);
        tokio::select! {
            Some(key) = woken.recv() => queue.schedule(key, Instant::now()),
            () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
            Some((result, key)) = passes.next() => {
                queue.done(&key);
                let failed_before = failures.remove(&key).unwrap_or(0);
                let pause = result.unwrap_or_else(|Failed| {
                    failures.insert(key.clone(), failed_before + 1);
                    Some(Duration::from_millis(250 << failed_before.min(6)))
                });
                if let Some(pause) = pause {
                    queue.schedule(key, Instant::now() + pause);
                }
            }
        }
    }
}

/// A pass did not finish, and the log says why.
struct Failed;

/// Reconciles one HelmChart, keeping whatever goes wrong away from the others.
async fn pass(context: &Context, key: &Key) -> Result<Option<Duration>, Failed> {
    match timeout(PASS_LIMIT, AssertUnwindSafe(reconcile(context, key)).catch_unwind()).await {
        Ok(Ok(Ok(recheck))) => return Ok(recheck),
        Ok(Ok(Err(kube::Error::Api(status)))) if status.is_conflict() => debug!("changed meanwhile"),
        Ok(Ok(Err(error))) => warn!(%error, "a request failed; trying again"),
        Ok(Err(_)) => warn!("the operator has a bug; please report the panic above"),
        Err(_) => warn!("the API server did not answer in time; trying again"),
    }
    Err(Failed)
}
