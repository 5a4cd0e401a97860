//! What every pass shares.

pub mod deliveries;
pub mod health;
mod lasting_crd;
pub mod metrics;
mod namespaces;
pub mod warned;
mod waves;
pub mod webhook;

use std::{
    sync::{Mutex, OnceLock},
    time::Duration,
};

use helm_job_api::inbox::Signer;
use kube::Client;
use tokio::{
    sync::{Notify, mpsc},
    time::Instant,
};

use self::{
    deliveries::Deliveries, health::Health, metrics::Metrics, namespaces::RecentNamespaces, warned::Warned,
    waves::Waves, webhook::Poster,
};
use crate::{
    cache::Cache,
    clock::Clock,
    model::names::{Item, Key},
    pool::Pool,
    settings::Settings,
    slots::Slots,
};

pub struct Context {
    pub client: Client,
    pub settings: Settings,
    pub clock: Clock,
    pub cache: Cache,
    /// Those that were not being deleted, which every pass over a deleted HelmChart needs to know.
    pub active_namespaces: RecentNamespaces,
    pub lasting_crd: lasting_crd::LastingCrd,
    pub slots: Mutex<Slots>,
    pub pool: Mutex<Pool>,
    pub waves: Waves,
    pub warned: Warned,
    pub signer: Signer,
    /// Asks for a sweep of grants whose run is over, and of what deleted HelmCharts left.
    pub sweep: Notify,
    pub deliveries: Deliveries,
    pub poster: Poster,
    pub metrics: Metrics,
    pub health: Health,
    /// Set by [`Self::start_acting`]. A standby keeps its cache current and has no one to wake.
    woken: OnceLock<mpsc::UnboundedSender<Item>>,
}

impl Context {
    pub fn new(client: Client, settings: Settings, clock: Clock, signer: Signer) -> Self {
        Self {
            slots: Mutex::new(Slots::new(settings.max_concurrent_jobs.get())),
            pool: Mutex::new(Pool::new(settings.job_linger)),
            waves: Waves::default(),
            warned: Warned::default(),
            signer,
            clock,
            client,
            settings,
            cache: Cache::default(),
            // A namespace's own deletion reaches its HelmCharts only after five seconds.
            active_namespaces: RecentNamespaces::kept_for(Duration::from_secs(1)),
            lasting_crd: Default::default(),
            sweep: Notify::new(),
            deliveries: Deliveries::default(),
            poster: webhook::over_http(),
            metrics: Metrics::default(),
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

    /// Also gives up the place in a shared Job.
    pub fn release_slot(&self, key: &Key) {
        self.pool.lock().unwrap().leave(key, Instant::now());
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
        self.cache.watch(&self.client, &self.settings, self.clock, |item| self.wake(item)).await;
    }

    /// Gives the objects to reconcile, as they are woken from now on. Call it once.
    pub fn start_acting(&self) -> mpsc::UnboundedReceiver<Item> {
        let (sender, woken) = mpsc::unbounded_channel();
        self.woken.get_or_init(|| sender);
        woken
    }
}
