//! Playing one history, in simulated time.

use std::time::Duration;

use clap::{Args, Command, FromArgMatches};
use helm_job_api::inbox::Signer;
use helm_job_operator::{Clock, Context, Settings};
use helm_job_promises::{Finding, Promise};
use serde_json::json;
use tokio::{
    sync::OnceCell,
    task::{JoinHandle, LocalSet, spawn_local},
    time::{Instant, timeout_at},
};

use crate::{
    history::{History, Setup},
    names::{RECEIVER, TRUSTED},
    server,
    store::{Change, START, Time},
    user::{self, closing},
    world::{Shared, World},
};

/// Longer than four pods that never start, and than two of the operator's sweeps.
const SETTLES_WITHIN: Duration = Duration::from_secs(25 * 60);
/// What has settled must still be so after this long.
const STAYS_FOR: Duration = Duration::from_secs(12);
/// Far above what any history needs.
const MOST_REQUESTS: u64 = 20_000;
/// Each start of the operator lists everything and looks at it again.
const REQUESTS_OF_START: u64 = 100;

pub struct Played {
    pub findings: Vec<Finding>,
    pub story: Vec<String>,
    /// The actions that found something to act on.
    pub actions: usize,
    pub requests: u64,
    pub runs: usize,
    /// Every write to the store.
    pub log: Vec<Change>,
}

struct Player<'a> {
    world: Shared,
    setup: &'a Setup,
    start: Instant,
    /// The operator's process, and which incarnation it is.
    operator: Option<(u32, JoinHandle<()>)>,
}

fn settings(setup: &Setup) -> Settings {
    let receiver = json!({"name": RECEIVER, "secretRef": {"name": RECEIVER}});
    let flags = [
        "operator".into(),
        "--runner-image=example.com/runner".into(),
        format!("--trusted-namespaces={TRUSTED}"),
        format!("--max-concurrent-jobs={}", setup.max_concurrent_jobs),
        format!("--share-jobs={}", setup.share_jobs),
        format!("--notifications={}", json!(Vec::from_iter(setup.has_receiver.then_some(receiver)))),
    ];
    let matches = Settings::augment_args(Command::new("operator")).get_matches_from::<_, String>(flags);
    Settings::from_arg_matches(&matches).expect("the operator has these flags")
}

impl Player<'_> {
    fn start_operator(&mut self, incarnation: u32) {
        let client = server::client(&self.world, self.setup, incarnation);
        let clock = Clock::Since { time: START, instant: self.start };
        let mut context =
            Context::new(client, settings(self.setup), clock, Signer::from_seed(&[incarnation as u8; 32]));
        context.poster = server::receiver::poster(&self.world, incarnation);
        let process = spawn_local(async move { helm_job_operator::run(&context, &OnceCell::new()).await });
        self.operator = Some((incarnation, process));
    }

    async fn run_until(&mut self, end: Time) {
        loop {
            let (due, incarnation, down_until) = self.world.change(|world| {
                world.catch_up();
                (world.cluster.next_due(), world.link.incarnation, world.link.down_until)
            });
            let now = self.start.elapsed();
            if let Some((_, process)) = self.operator.take_if(|(running, _)| *running != incarnation) {
                process.abort();
            }
            if self.operator.is_none() && now >= down_until {
                self.start_operator(incarnation);
            }
            assert!(
                self.operator.iter().all(|(_, process)| !process.is_finished()),
                "the operator has panicked"
            );
            if now >= end || self.never_rests() {
                return;
            }
            let next =
                due.into_iter().chain(self.operator.is_none().then_some(down_until)).fold(end, Time::min);
            let _ = timeout_at(self.start + next.min(now + STAYS_FOR), self.world.alarm.notified()).await;
        }
    }

    async fn run_for(&mut self, pause: Duration) {
        self.run_until(self.start.elapsed() + pause).await;
    }

    fn never_rests(&self) -> bool {
        self.world.change(|world| {
            let (requests, findings) = (world.link.requests, &mut world.checks.findings);
            let limit = MOST_REQUESTS + REQUESTS_OF_START * u64::from(world.link.incarnation);
            if requests > limit && findings.is_empty() {
                let detail = format!("the operator made {requests} requests");
                findings.push(Finding::new(Promise::ItEnds, "never-rests", detail));
            }
            requests > limit
        })
    }

    fn has_failed(&self) -> bool {
        self.world.change(|world| !world.checks.findings.is_empty())
    }

    /// Waits until `look` has found nothing for some time. Keeps what it finds last.
    async fn settle(&mut self, look: impl Fn(&mut World) -> Vec<Finding>) {
        let began = self.start.elapsed();
        let mut was_settled = false;
        while !self.has_failed() {
            let waited = self.start.elapsed() - began;
            let found = self.world.change(&look);
            let is_settled = found.is_empty();
            if is_settled && was_settled || !is_settled && waited > SETTLES_WITHIN {
                return self.world.change(|world| world.checks.findings.extend(found));
            }
            was_settled = is_settled;
            self.run_for(if is_settled { STAYS_FOR } else { Duration::from_secs(3 + waited.as_secs() / 8) })
                .await;
        }
    }

    /// Gives the number of actions that did something.
    async fn play(&mut self, history: &History) -> usize {
        let mut actions = 0;
        self.world.change(|world| user::install(&mut world.cluster.store));
        self.run_for(Duration::from_secs(1)).await;
        for step in &history.steps {
            if let Some(told) = self.world.change(|world| world.act(&step.action)) {
                self.world.change(|world| world.tell(told));
                actions += 1;
            }
            self.run_for(Duration::from_millis(step.pause_ms)).await;
            if self.has_failed() {
                return actions;
            }
        }
        self.run_until(self.world.change(World::end_faults)).await;
        self.settle(|world| world.checks.unsettled(&world.cluster.store, &world.cluster.runners)).await;
        if self.has_failed() {
            return actions;
        }
        self.world.change(|world| {
            world.tell("restart the operator".into());
            world.link.crash(world.now());
        });
        self.run_for(Duration::from_secs(3)).await;
        self.world.change(|world| {
            world.tell("delete everything".into());
            closing::delete_everything(&mut world.cluster.store);
        });
        self.settle(|world| {
            closing::remove_obstacles(&mut world.cluster.store);
            world.checks.leftovers(&world.cluster.store)
        })
        .await;
        actions
    }
}

/// It stops soon after the first finding. With `is_verbose`, the story has every request.
pub fn play(history: &History, is_verbose: bool) -> Played {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    LocalSet::new().block_on(&runtime.expect("a runtime without I/O"), async {
        let world = Shared::new(World::new(&history.setup, is_verbose));
        let mut player = Player { world, setup: &history.setup, start: Instant::now(), operator: None };
        let actions = player.play(history).await;
        player.world.change(|world| Played {
            findings: std::mem::take(&mut world.checks.findings),
            story: std::mem::take(&mut world.story),
            actions,
            requests: world.link.requests,
            runs: world.cluster.runners.runs.len(),
            log: std::mem::take(&mut world.cluster.store.log),
        })
    })
}
