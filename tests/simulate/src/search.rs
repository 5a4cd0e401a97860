//! Playing many histories, and shrinking one that fails.

use std::{
    collections::BTreeMap,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use helm_job_promises::Finding;

use crate::{
    history::{History, generate::Generator},
    play::{Played, play},
    watchdog::Watchdog,
};

/// How many histories a shrink may play.
const SHRINK_BUDGET: usize = 600;

#[derive(Default)]
pub struct Tally {
    pub histories: u64,
    pub actions: usize,
    pub requests: u64,
    pub runs: usize,
    /// By seed: the first finding.
    pub failures: BTreeMap<u64, Finding>,
}

impl Played {
    pub fn failure(&self) -> Option<&Finding> {
        self.findings.first()
    }
}

impl Tally {
    fn add(&mut self, seed: u64, played: &Played) {
        self.histories += 1;
        self.actions += played.actions;
        self.requests += played.requests;
        self.runs += played.runs;
        self.failures.extend(played.failure().map(|finding| (seed, finding.clone())));
    }
}

/// Plays the seeds from `first_seed` on, for as long as `goes_on` says. Each thread calls `prepare` first.
pub fn search(
    first_seed: u64,
    threads: usize,
    prepare: impl Fn() + Sync,
    goes_on: impl Fn(u64, &Tally) -> bool + Sync,
) -> Tally {
    let next_seed = AtomicU64::new(first_seed);
    let tally = Mutex::new(Tally::default());
    let work = || {
        prepare();
        let generator = Generator::default();
        let watchdog = Watchdog::start();
        loop {
            let seed = next_seed.fetch_add(1, Ordering::Relaxed);
            if !goes_on(seed, &tally.lock().unwrap()) {
                return;
            }
            let history = generator.tree(seed).current();
            let played = watchdog.watch(seed, || std::panic::catch_unwind(|| play(&history, false)));
            let played = played.unwrap_or_else(|_| panic!("the history of seed {seed} panicked"));
            tally.lock().unwrap().add(seed, &played);
        }
    };
    std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(work)));
    tally.into_inner().unwrap()
}

/// The plainest history that is found to fail the same check as the seed's does.
pub fn shrink(seed: u64, check: &str) -> History {
    let watchdog = Watchdog::start();
    let fails = |history: &History| {
        let played = watchdog.watch(seed, || play(history, false));
        played.failure().is_some_and(|it| it.check == check)
    };
    let mut tree = Generator::default().tree(seed);
    let mut best = tree.current();
    let mut budget = SHRINK_BUDGET;
    let mut has_next = tree.simplify();
    while has_next && budget > 0 {
        let candidate = tree.current();
        budget -= usize::from(candidate != best);
        if candidate == best || fails(&candidate) {
            best = candidate;
            has_next = tree.simplify();
        } else {
            has_next = tree.complicate() || tree.simplify();
        }
    }
    // proptest tries to drop each step once, and with its pause. Often only the pause was needed.
    for index in (0..best.steps.len()).rev() {
        let mut candidate = best.clone();
        let dropped = candidate.steps.remove(index);
        if let Some(before) = index.checked_sub(1) {
            candidate.steps[before].pause_ms += dropped.pause_ms;
        }
        if fails(&candidate) {
            best = candidate;
        }
    }
    best
}
