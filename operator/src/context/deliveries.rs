//! What has become of the notices in status, until a pass has written that there.

use std::{
    collections::{HashSet, VecDeque},
    sync::Mutex,
};

use helm_job_api::notice::{Notice, Notifications};
use tokio::sync::watch;

use crate::model::names::{Item, Key};

/// Of objects that are gone.
const MOST_KEPT: usize = 200;

/// A notice, and the object that it is of.
#[derive(Clone, Debug)]
pub struct Message {
    pub is_of_pipeline: bool,
    pub key: Key,
    pub uid: String,
    pub notice: Notice,
}

/// The same on every try, and for every receiver.
pub fn id(uid: &str, notice: &Notice) -> String {
    format!("{uid}.{}.{}", notice.at.as_ref().map_or(0, |at| at.0.as_second()), notice.number)
}

impl Message {
    pub fn id(&self) -> String {
        id(&self.uid, &self.notice)
    }

    pub fn item(&self) -> Item {
        if self.is_of_pipeline { Item::Pipeline(self.key.clone()) } else { Item::Chart(self.key.clone()) }
    }
}

#[derive(Default)]
pub struct Deliveries {
    /// The receiver and the id of each that was delivered or given up.
    settled: Mutex<HashSet<(String, String)>>,
    of_deleted: Mutex<VecDeque<Message>>,
    /// Changes when there may be something new to deliver.
    pub news: watch::Sender<()>,
}

impl Deliveries {
    pub fn is_settled(&self, receiver: &str, id: &str) -> bool {
        self.settled.lock().unwrap().contains(&(receiver.into(), id.into()))
    }

    pub fn settle(&self, receiver: &str, id: String) {
        let mut kept = self.of_deleted.lock().unwrap();
        for message in kept.iter_mut().filter(|it| it.id() == id) {
            message.notice.receivers.retain(|name| name != receiver);
        }
        kept.retain(|it| !it.notice.receivers.is_empty());
        self.settled.lock().unwrap().insert((receiver.into(), id));
    }

    /// `ids` are all that status still has for this receiver.
    pub fn forget_all_but(&self, receiver: &str, ids: &HashSet<String>) {
        self.settled.lock().unwrap().retain(|(name, id)| name != receiver || ids.contains(id));
    }

    /// Takes out what is settled, and what is for a receiver that no longer `exists`.
    pub fn remove_settled(&self, uid: &str, all: &mut Notifications, exists: impl Fn(&str) -> bool) {
        for notice in &mut all.pending {
            let id = id(uid, notice);
            notice.receivers.retain(|name| exists(name) && !self.is_settled(name, &id));
        }
        all.pending.retain(|notice| !notice.receivers.is_empty());
    }

    /// For the notices of an object that is about to go. Gives a receiver's name for each that there is no room for.
    pub fn keep(&self, messages: impl Iterator<Item = Message>) -> Vec<String> {
        let mut kept = self.of_deleted.lock().unwrap();
        kept.extend(messages);
        let excess = kept.len().saturating_sub(MOST_KEPT);
        self.news.send_replace(());
        kept.drain(..excess).flat_map(|it| it.notice.receivers).collect()
    }

    pub fn of_deleted(&self) -> Vec<Message> {
        self.of_deleted.lock().unwrap().iter().cloned().collect()
    }
}
