//! Everything in a cluster that acts by itself, but for the operator.

mod jobs;
mod kubelet;

use std::{collections::BTreeMap, time::Duration};

use serde_json::json;

use self::{jobs::JobController, kubelet::Kubelet};
use crate::{
    history::Setup,
    runner::process::Runners,
    store::{Actor, Change, Kind, Object, Store, Time, collector, timestamp},
};

/// How soon a controller or a runner sees a change.
const REACTION: Duration = Duration::from_millis(20);
/// How long the namespace controller waits before it deletes anything.
const NAMESPACE_GRACE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Controller {
    Collector,
    Containers,
    Jobs,
    Kubelet,
}

pub struct Cluster {
    pub store: Store,
    pub runners: Runners,
    pub kubelet: Kubelet,
    jobs: JobController,
    collector_delay: Duration,
    agenda: BTreeMap<Controller, Time>,
}

/// Adds a Warning Event about an object, unless it has one.
fn warn(about: &Object, message: &str, store: &mut Store) {
    let event = json!({
        "type": "Warning", "message": message, "involvedObject": {"uid": about.uid},
        "lastTimestamp": timestamp(store.now),
    });
    let _ = store.create(&Kind::Event.key(&about.key.namespace, &about.uid), event);
}

impl Cluster {
    pub fn new(setup: &Setup) -> Self {
        Self {
            store: Store::default(),
            runners: Runners::default(),
            kubelet: Kubelet::new(Duration::from_millis(setup.kubelet_ms)),
            jobs: JobController::default(),
            collector_delay: Duration::from_millis(setup.collector_ms),
            agenda: BTreeMap::new(),
        }
    }

    /// Of two times for one controller, the earlier stands.
    pub fn schedule(&mut self, controller: Controller, at: Time) {
        let due = self.agenda.entry(controller).or_insert(at);
        *due = at.min(*due);
    }

    pub fn next_due(&self) -> Option<Time> {
        self.agenda.values().min().copied()
    }

    /// Wakes the controllers that a change concerns.
    pub fn notice(&mut self, change: &Change) {
        let object = &change.new;
        let now = self.store.now;
        if matches!(object.key.kind, Kind::Job | Kind::Pod | Kind::ServiceAccount) {
            self.schedule(Controller::Jobs, now + REACTION);
        }
        if matches!(object.key.kind, Kind::Pod | Kind::Secret) {
            self.schedule(Controller::Kubelet, now + REACTION);
        }
        let is_new_dependent = change.old.is_none() && !object.owners().is_empty();
        if change.is_removal || object.is_deleting || is_new_dependent {
            self.schedule(Controller::Collector, now + self.collector_delay);
        }
        if matches!(object.key.kind, Kind::Namespace | Kind::CustomResourceDefinition) && object.is_deleting {
            self.schedule(Controller::Containers, now + NAMESPACE_GRACE);
        }
    }

    /// Lets one controller act whose time has come, and says whether there was one.
    pub fn step(&mut self) -> bool {
        let now = self.store.now;
        let Some((&controller, _)) = self.agenda.iter().find(|(_, due)| **due <= now) else { return false };
        self.agenda.remove(&controller);
        let store = &mut self.store;
        store.actor = Actor::Cluster;
        let next = match controller {
            Controller::Collector => {
                collector::collect(store);
                None
            }
            Controller::Containers => {
                collector::empty_containers(store);
                let mut all = store.all(Kind::Namespace).chain(store.all(Kind::CustomResourceDefinition));
                all.any(|container| container.is_deleting).then_some(now + NAMESPACE_GRACE)
            }
            Controller::Jobs => self.jobs.step(store),
            Controller::Kubelet => self.kubelet.step(store, &mut self.runners),
        };
        if let Some(at) = next {
            self.schedule(controller, at);
        }
        true
    }
}
