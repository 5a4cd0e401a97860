//! What each pipeline has last told the HelmCharts of its waves. A new leader starts with nothing, so they wait for it.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::Instant;

use crate::{decide::pipeline::waves::Orders, model::names::Key};

/// A pass takes time in proportion to the members, and each of them wakes it.
const PAUSE_PER_MEMBER: Duration = Duration::from_micros(250);

struct Entry {
    orders: Arc<Orders>,
    rests_until: Instant,
}

#[derive(Default)]
pub struct Waves(Mutex<HashMap<Key, Entry>>);

fn differing<'a, V: PartialEq>(
    old: &'a BTreeMap<String, V>,
    new: &'a BTreeMap<String, V>,
) -> impl Iterator<Item = &'a String> {
    old.keys().chain(new.keys()).filter(|name| old.get(*name) != new.get(*name))
}

impl Waves {
    pub fn orders(&self, pipeline: &Key) -> Arc<Orders> {
        self.0.lock().unwrap().get(pipeline).map(|entry| entry.orders.clone()).unwrap_or_default()
    }

    /// Gives the HelmCharts for which they are news.
    pub fn set(&self, pipeline: &Key, orders: Orders) -> Vec<Key> {
        let old = self.orders(pipeline);
        let changed: BTreeSet<_> = differing(&old.turns, &orders.turns)
            .chain(differing(&old.looks, &orders.looks))
            .chain(old.uninstalls.symmetric_difference(&orders.uninstalls))
            .collect();
        let changed = changed.into_iter().map(|name| Key::new(&pipeline.namespace, name)).collect();
        let entry = Entry { orders: orders.into(), rests_until: Instant::now() };
        self.0.lock().unwrap().insert(pipeline.clone(), entry);
        changed
    }

    pub fn forget(&self, pipeline: &Key) {
        self.0.lock().unwrap().remove(pipeline);
    }

    /// After a pass over this many members.
    pub fn rest(&self, pipeline: &Key, members: usize) {
        if let Some(entry) = self.0.lock().unwrap().get_mut(pipeline) {
            entry.rests_until = Instant::now() + PAUSE_PER_MEMBER * members as u32;
        }
    }

    /// The time until the next pass may begin, unless it may now.
    pub fn rest_left(&self, pipeline: &Key) -> Option<Duration> {
        let until = self.0.lock().unwrap().get(pipeline)?.rests_until;
        until.checked_duration_since(Instant::now()).filter(|left| !left.is_zero())
    }
}
