//! The shared Jobs that can take another run.
//!
//! Only what this process made is here, and no result depends on it: a run that is given to a Job which has just
//! ended is moved.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Weak},
    time::Duration,
};

use tokio::{
    sync::{Mutex, OwnedMutexGuard},
    time::Instant,
};

use crate::model::names::Key;

/// Each run that waits keeps a helm in memory. This many fit the default limit.
const CAPACITY: usize = 16;
/// How long runs get Jobs of their own after a Job like theirs could not serve others.
const ALONE_FOR: Duration = Duration::from_secs(600);

pub struct OpenJob {
    pub name: String,
    pub uid: String,
    group: String,
    made: Instant,
    members: HashSet<Key>,
    last_left: Instant,
}

pub struct Pool {
    linger: Duration,
    /// Oldest first.
    jobs: Vec<OpenJob>,
    cannot_share: HashMap<String, Instant>,
    creation_locks: HashMap<String, Weak<Mutex<()>>>,
    /// By the name of the Job.
    creations: HashMap<String, Weak<OwnedMutexGuard<()>>>,
    /// Jobs that are kept for their logs, and whose accounts have been removed.
    pub cleared: HashSet<Key>,
}

impl Pool {
    pub fn new(linger: Duration) -> Self {
        Self {
            linger,
            jobs: Vec::new(),
            cannot_share: HashMap::new(),
            creation_locks: HashMap::new(),
            creations: HashMap::new(),
            cleared: HashSet::new(),
        }
    }

    /// Held while a Job is chosen or made, so that runs that come together make one Job.
    pub fn creation_lock(&mut self, group: &str) -> Arc<Mutex<()>> {
        self.creation_locks.retain(|_, creation_lock| creation_lock.strong_count() > 0);
        let creation_lock = self.creation_locks.get(group).and_then(Weak::upgrade).unwrap_or_default();
        self.creation_locks.insert(group.into(), Arc::downgrade(&creation_lock));
        creation_lock
    }

    /// The Job counts as being made until the lock that this gives is dropped.
    pub fn begin_creation(
        &mut self,
        name: &str,
        creation_lock: OwnedMutexGuard<()>,
    ) -> Arc<OwnedMutexGuard<()>> {
        let creation = Arc::new(creation_lock);
        self.creations.retain(|_, other| other.strong_count() > 0);
        self.creations.insert(name.into(), Arc::downgrade(&creation));
        creation
    }

    pub fn is_being_made(&self, name: &str) -> bool {
        self.creations.get(name).is_some_and(|creation| creation.strong_count() > 0)
    }

    pub fn can_share(&mut self, group: &str, now: Instant) -> bool {
        self.cannot_share.retain(|_, since| now - *since < ALONE_FOR);
        !self.cannot_share.contains_key(group)
    }

    /// Gives a run a place in a Job that is no older than `within`.
    pub fn join(&mut self, group: &str, member: &Key, within: Duration, now: Instant) -> Option<&OpenJob> {
        // The runner has been idle a little longer than we know, and the run has yet to reach it.
        let lingers = self.linger - (self.linger / 4).min(Duration::from_millis(300));
        self.leave(member, now);
        self.jobs.retain(|job| !job.members.is_empty() || now - job.last_left < lingers);
        let fits = |job: &&mut OpenJob| {
            job.group == group && job.members.len() < CAPACITY && now - job.made < within
        };
        let job = self.jobs.iter_mut().find(fits)?;
        job.members.insert(member.clone());
        Some(job)
    }

    pub fn open(&mut self, group: &str, name: &str, uid: &str, first: &Key, now: Instant) {
        let [group, name, uid] = [group, name, uid].map(String::from);
        self.jobs.push(OpenJob {
            name,
            uid,
            group,
            made: now,
            members: [first.clone()].into(),
            last_left: now,
        });
    }

    pub fn leave(&mut self, member: &Key, now: Instant) {
        for job in &mut self.jobs {
            if job.members.remove(member) {
                job.last_left = now;
            }
        }
    }

    pub fn has_members(&self, name: &str) -> bool {
        self.jobs.iter().any(|job| job.name == name && !job.members.is_empty())
    }

    /// The Job gets no more runs.
    pub fn close(&mut self, name: &str) {
        self.jobs.retain(|job| job.name != name);
    }

    /// Nor, for a while, does any other of its group.
    pub fn close_group(&mut self, group: &str, now: Instant) {
        self.cannot_share.insert(group.into(), now);
        self.jobs.retain(|job| job.group != group);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    fn key(number: usize) -> Key {
        Key::new("shop", &number.to_string())
    }

    fn with_one_job(now: Instant) -> Pool {
        let mut pool = Pool::new(Duration::from_secs(5));
        pool.open("group", "job", "uid", &key(0), now);
        pool
    }

    #[test]
    fn a_job_takes_runs_of_its_group_until_it_is_full_or_too_old() {
        let now = Instant::now();
        let mut pool = with_one_job(now);
        assert!(pool.join("other", &key(1), HOUR, now).is_none());
        assert!(pool.join("group", &key(1), HOUR, now + HOUR).is_none());
        let joined = (1..99).filter(|number| pool.join("group", &key(*number), HOUR, now).is_some());
        assert_eq!(joined.count(), CAPACITY - 1);
        pool.leave(&key(3), now);
        assert_eq!(pool.join("group", &key(99), HOUR, now).map(|job| &*job.name), Some("job"));
    }

    #[test]
    fn an_idle_job_is_given_up_just_before_it_exits() {
        for (idle_ms, is_open) in [(4600, true), (4800, false)] {
            let now = Instant::now();
            let mut pool = with_one_job(now);
            pool.leave(&key(0), now);
            assert_eq!(
                pool.join("group", &key(1), HOUR, now + Duration::from_millis(idle_ms)).is_some(),
                is_open
            );
        }
    }

    #[test]
    fn a_group_that_cannot_share_is_tried_again_later() {
        let now = Instant::now();
        let mut pool = with_one_job(now);
        pool.close_group("group", now);
        assert!(!pool.can_share("group", now) && pool.can_share("other", now) && !pool.has_members("job"));
        assert!(pool.can_share("group", now + ALONE_FOR));
    }
}
