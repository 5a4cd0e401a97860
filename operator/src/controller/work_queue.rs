//! Which object to look at next. No object is looked at twice at once, and no request is lost.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use tokio::time::Instant;

use crate::model::names::Item;

#[derive(Default)]
pub struct WorkQueue {
    by_time: BTreeSet<(Instant, Arc<Item>)>,
    due: HashMap<Arc<Item>, Instant>,
    busy: HashSet<Item>,
}

impl WorkQueue {
    /// Of two requests for one object, the earlier stands.
    pub fn schedule(&mut self, key: Item, at: Instant) {
        if self.due.get(&key).is_some_and(|due| *due <= at) {
            return;
        }
        let key = Arc::new(key);
        if let Some(later) = self.due.insert(key.clone(), at) {
            self.by_time.remove(&(later, key.clone()));
        }
        self.by_time.insert((at, key));
    }

    fn first(&self) -> Option<&(Instant, Arc<Item>)> {
        self.by_time.iter().find(|(_, key)| !self.busy.contains(&**key))
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.first().map(|(at, _)| *at)
    }

    /// Takes an object that is due. It is not given out again before [`Self::done`].
    pub fn take(&mut self, now: Instant) -> Option<Item> {
        let entry = self.first().filter(|(at, _)| *at <= now)?.clone();
        self.by_time.remove(&entry);
        self.due.remove(&entry.1);
        let item = Arc::unwrap_or_clone(entry.1);
        self.busy.insert(item.clone());
        Some(item)
    }

    pub fn done(&mut self, key: &Item) {
        self.busy.remove(key);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::model::names::Key;

    fn web() -> Item {
        Item::Chart(Key::new("shop", "web"))
    }

    #[test]
    fn a_request_during_a_pass_waits_for_its_end() {
        let (key, now, mut queue) = (web(), Instant::now(), WorkQueue::default());
        queue.schedule(key.clone(), now);
        assert_eq!(queue.take(now), Some(key.clone()));
        queue.schedule(key.clone(), now);
        assert_eq!((queue.take(now), queue.next_due()), (None, None));
        queue.done(&key);
        assert_eq!(queue.take(now), Some(key));
    }

    #[test]
    fn requests_for_one_object_merge_into_the_earliest() {
        let (key, now, mut queue) = (web(), Instant::now(), WorkQueue::default());
        let after = |seconds| now + Duration::from_secs(seconds);
        for seconds in [5, 2, 9] {
            queue.schedule(key.clone(), after(seconds));
        }
        assert_eq!((queue.take(now), queue.next_due()), (None, Some(after(2))));
        queue.take(after(2));
        queue.done(&key);
        assert_eq!(queue.next_due(), None);
    }
}
