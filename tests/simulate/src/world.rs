//! All that the operator runs in, and the record of what has happened there.

use std::sync::{Arc, Mutex};

use tokio::{sync::Notify, time::Instant};

use crate::{
    checks::Checks,
    cluster::Cluster,
    history::Setup,
    runner::Deed,
    server::{Link, receiver::Receiver, watches::Watches},
    store::Time,
};

pub struct World {
    pub cluster: Cluster,
    pub watches: Watches,
    pub link: Link,
    pub receiver: Receiver,
    pub checks: Checks,
    /// What people, faults and runs did. With `is_verbose`, also each of the operator's requests.
    pub story: Vec<String>,
    is_verbose: bool,
    start: Instant,
    /// How much of the store's log the others have been told of.
    told: usize,
}

impl World {
    pub fn new(setup: &Setup, is_verbose: bool) -> Self {
        let start = Instant::now();
        Self {
            cluster: Cluster::new(setup),
            watches: Watches::new(start, setup),
            link: Link { recurring: setup.recurring, ..Link::default() },
            receiver: Receiver::default(),
            checks: Checks::new(setup.has_receiver),
            story: Vec::new(),
            is_verbose,
            start,
            told: 0,
        }
    }

    pub fn now(&self) -> Time {
        self.cluster.store.now
    }

    pub fn tell(&mut self, line: String) {
        self.story.push(format!("{:8.3}s {line}", self.now().as_secs_f64()));
    }

    pub fn log(&mut self, line: impl FnOnce() -> String) {
        if self.is_verbose {
            self.tell(format!("    {}", line()));
        }
    }

    /// Passes what has happened on to the watches, the controllers and the checks.
    pub fn propagate(&mut self) {
        self.checks.cut_off.append(&mut self.cluster.runners.releases.cut_off);
        while let Some(change) = self.cluster.store.log.get(self.told).cloned() {
            self.told += 1;
            self.watches.notice(&change);
            self.cluster.notice(&change);
            self.checks.see_change(&change, &self.cluster.store, &self.cluster.runners.runs);
        }
        for (index, deed) in std::mem::take(&mut self.cluster.runners.releases.deeds) {
            let runs = &self.cluster.runners.runs;
            let run = &runs[index];
            self.checks.see_deed(run, deed, &self.cluster.store, runs);
            let what = match (deed, &run.report) {
                (Deed::Started, _) => "starts".into(),
                (Deed::Ended, Some(report)) => format!("ends: {}", report.reason),
                (Deed::Ended, None) => "is killed".into(),
                (Deed::Wrote | Deed::Uninstalled, _) => continue,
            };
            self.tell(format!(
                "  run {} of {} ({}) {what}",
                run.number(),
                run.declared().identity(),
                run.action
            ));
        }
    }

    /// Lets the controllers do all that is due.
    pub fn catch_up(&mut self) {
        while self.cluster.step() {
            self.propagate();
        }
    }
}

/// The world, for both the operator's requests and the loop that plays a history.
#[derive(Clone)]
pub struct Shared {
    world: Arc<Mutex<World>>,
    /// Something has become due sooner, or the operator has crashed.
    pub alarm: Arc<Notify>,
}

impl Shared {
    pub fn new(world: World) -> Self {
        Self { world: Arc::new(Mutex::new(world)), alarm: Arc::default() }
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut World) -> T) -> T {
        let mut world = self.world.lock().expect("no fake has panicked");
        world.cluster.store.now = world.start.elapsed();
        let before = (world.cluster.next_due(), world.link.incarnation);
        let result = change(&mut world);
        world.propagate();
        if before != (world.cluster.next_due(), world.link.incarnation) {
            self.alarm.notify_waiters();
        }
        result
    }
}
