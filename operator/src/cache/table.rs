//! A watch, mirrored as one small value for each object.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Debug,
    sync::Mutex,
    time::Duration,
};

use futures::StreamExt;
use helm_job_api::answer;
use kube::{
    Api, Resource,
    runtime::watcher::{Config, Error::InitialListFailed, Event, watcher},
};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout};
use tracing::warn;

use super::watch_state::WatchState;
use crate::model::names::Key;

/// kube gives up on a silent watch, but would wait for ever for a page of a list. The API server's own limit is 60 s.
const PAGE_LIMIT: Duration = Duration::from_secs(90);

/// What is kept of an object.
pub trait Row: Clone + PartialEq {
    /// Whether this is known to be older than `other`, which a write of ours put in the table.
    fn is_older_than(&self, _other: &Self) -> bool {
        false
    }

    /// Whether `newer` is no longer of concern to all whom this was, so that they must hear of this one's end.
    fn is_displaced_by(&self, _newer: &Self) -> bool {
        false
    }
}

pub struct Table<V> {
    rows: Mutex<BTreeMap<Key, V>>,
    pub watch: WatchState,
}

impl<V> Default for Table<V> {
    fn default() -> Self {
        Self { rows: Mutex::default(), watch: WatchState::default() }
    }
}

fn cause(error: &kube::runtime::watcher::Error) -> String {
    use kube::runtime::watcher::Error::*;
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => answer::cause(error),
        WatchError(status) => status.message.clone(),
        NoResourceVersion => error.to_string(),
    }
}

impl<V: Row> Table<V> {
    pub fn get(&self, key: &Key) -> Option<V> {
        self.rows.lock().unwrap().get(key).cloned()
    }

    /// The rows in `prefix`'s namespace whose names start with its name.
    pub fn starting_with(&self, prefix: &Key) -> Vec<V> {
        self.starting_with_where(prefix, |_| true)
    }

    pub fn starting_with_where(&self, prefix: &Key, holds: impl Fn(&Key) -> bool) -> Vec<V> {
        let matches = |key: &Key| key.namespace == prefix.namespace && key.name.starts_with(&prefix.name);
        let rows = self.rows.lock().unwrap();
        rows.range(prefix..)
            .take_while(|(key, _)| matches(key))
            .filter(|(key, _)| holds(key))
            .map(|(_, row)| row.clone())
            .collect()
    }

    pub fn any_in(&self, namespace: &str, holds: impl Fn(&V) -> bool) -> bool {
        let rows = self.rows.lock().unwrap();
        let from_first = rows.range(Key::new(namespace, "")..);
        from_first.take_while(|(key, _)| key.namespace == namespace).any(|(_, row)| holds(row))
    }

    pub fn keys_in(&self, namespace: &str, holds: impl Fn(&V) -> bool) -> Vec<Key> {
        self.pick_in(namespace, |key, row| holds(row).then(|| key.clone()))
    }

    /// What `pick` takes from the rows of a namespace, in the order of their names.
    pub fn pick_in<T>(&self, namespace: &str, pick: impl Fn(&Key, &V) -> Option<T>) -> Vec<T> {
        let rows = self.rows.lock().unwrap();
        let within = rows.range(Key::new(namespace, "")..).take_while(|(key, _)| key.namespace == namespace);
        within.filter_map(|(key, row)| pick(key, row)).collect()
    }

    pub fn rows_where(&self, holds: impl Fn(&V) -> bool) -> Vec<V> {
        self.rows.lock().unwrap().values().filter(|row| holds(row)).cloned().collect()
    }

    pub fn keys_where(&self, holds: impl Fn(&Key, &V) -> bool) -> Vec<Key> {
        self.rows
            .lock()
            .unwrap()
            .iter()
            .filter(|(key, row)| holds(key, row))
            .map(|(key, _)| key.clone())
            .collect()
    }

    /// Stores the answer to a write ahead of the watch, unless the object has gone or changed since. Gives a row that
    /// is displaced by it.
    pub fn update(&self, key: &Key, row: V) -> Option<V> {
        let mut rows = self.rows.lock().unwrap();
        let stored = rows.get_mut(key).filter(|old| old.is_older_than(&row))?;
        Some(std::mem::replace(stored, row)).filter(|old| old.is_displaced_by(stored))
    }

    /// Notes what we are about to create, ahead of the watch.
    pub fn anticipate(&self, key: Key, row: V) {
        self.rows.lock().unwrap().entry(key).or_insert(row);
    }

    /// Drops what we have deleted, ahead of the watch.
    pub fn forget(&self, key: &Key) {
        self.rows.lock().unwrap().remove(key);
    }

    /// Follows a watch for ever. `changed` gets the new row, and the last one of an object that has gone or is displaced.
    pub async fn mirror<K>(
        &self,
        api: Api<K>,
        config: Config,
        to_row: impl Fn(K) -> V,
        changed: impl Fn(&Key, &V),
    ) where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static,
    {
        let put = |key: Key, row: V| {
            let old = self.rows.lock().unwrap().insert(key.clone(), row.clone());
            if old.as_ref() != Some(&row) {
                old.iter().filter(|old| old.is_displaced_by(&row)).for_each(|old| changed(&key, old));
                changed(&key, &row);
            }
        };
        let remove = |key: &Key| {
            let last = self.rows.lock().unwrap().remove(key);
            last.inspect(|row| changed(key, row));
        };
        // Small pages bound the memory of a list, whose objects arrive whole.
        let start = || watcher(api.clone(), config.clone().page_size(100)).boxed();
        let mut events = start();
        let mut is_listing = false;
        // The rows that a list has yet to confirm. For the first list, which is most of what is ever held, there are none.
        let mut unlisted = BTreeSet::new();
        loop {
            let next =
                if is_listing { timeout(PAGE_LIMIT, events.next()).await } else { Ok(events.next().await) };
            let event = match next {
                Ok(Some(event)) => event,
                Ok(None) => return,
                Err(_) => {
                    events = start();
                    Err(InitialListFailed(kube::Error::Service("no answer in time".into())))
                }
            };
            is_listing = matches!(event, Ok(Event::Init | Event::InitApply(_)));
            match event {
                Ok(Event::Init) => self.watch.note_list_begun(Instant::now()),
                Ok(Event::InitApply(_)) | Err(_) => {}
                Ok(_) => self.watch.note_success(),
            }
            match event {
                Ok(Event::Apply(object)) => {
                    let (key, row) = (Key::of(object.meta()), to_row(object));
                    if !self.get(&key).is_some_and(|known| row.is_older_than(&known)) {
                        put(key, row);
                    }
                }
                Ok(Event::Delete(object)) => remove(&Key::of(object.meta())),
                Ok(Event::Init) => unlisted = self.keys_where(|_, _| true).into_iter().collect(),
                Ok(Event::InitApply(object)) => {
                    let key = Key::of(object.meta());
                    unlisted.remove(&key);
                    put(key, to_row(object));
                }
                Ok(Event::InitDone) => {
                    std::mem::take(&mut unlisted).iter().for_each(remove);
                    let _ = self.watch.filled.set(());
                }
                Err(error) => {
                    warn!(
                        error = cause(&error),
                        "cannot watch {}; trying again. If this lasts, check the CRDs and the operator's RBAC",
                        K::plural(&())
                    );
                    sleep(self.watch.note_failure(Instant::now())).await;
                }
            }
        }
    }
}
