//! What goes wrong with roll-outs in other tools, each as a history whose outcome is spelt out.
//!
//! `site-0` is in the ring `canary`, `site-1` to `site-3` are in `early`, and `site-4` is in `rest`.

use serde_json::Value;

use crate::{
    declared::Release,
    history::{
        Action::{self, *},
        DriftMode, History, Home, Limit, ManualChange, Outcome, Place, RequestFault, Resource, RestoredSteps,
        Ring, Setting, Setup, SiteKind, Step, Target, Token, Watch, Wave, WaveSetting, Window,
    },
    play::{Played, play},
    store::{Kind, items, text},
};

const AT: Place = Place(Home::Trusted, 'p');
/// The place of the HelmChart of `site-0`, as names sort.
const CANARY: Place = Place(Home::Trusted, 'r');
const SOAK: u64 = 45;
const SOAKS: &[WaveSetting] = &[WaveSetting::HealthyFor(true)];

/// Each action is done at its second. The last second ends the history.
fn played(actions: Vec<(u64, Action)>, end: u64) -> Played {
    let next = Vec::from_iter(actions.iter().skip(1).map(|(at, _)| *at).chain([end]));
    let step = |((at, action), next): ((u64, Action), u64)| Step { action, pause_ms: 1000 * (next - at) };
    let setup = Setup {
        latency_ms: 1,
        jitter: 0,
        kubelet_ms: 400,
        collector_ms: 50,
        max_concurrent_jobs: 10,
        share_jobs: true,
        has_receiver: true,
        slow_watches: Vec::new(),
        recurring: None,
    };
    let history = History { setup, steps: actions.into_iter().zip(next).map(step).collect() };
    let played = play(&history, false);
    assert_eq!(
        (played.failure(), played.actions),
        (None, history.steps.len()),
        "{}",
        played.story.join("\n")
    );
    played
}

fn rollout(over: SiteKind, defaults: &[Setting], waves: &[&[WaveSetting]]) -> (u64, Action) {
    let waves = waves.iter().map(|settings| Wave { settings: settings.to_vec() }).collect();
    (1, CreateRollout { at: AT, over, defaults: defaults.to_vec(), first: None, waves })
}

fn edit(at: u64, setting: Setting) -> (u64, Action) {
    (at, EditDefaults { at: AT, setting })
}

fn lone_chart(settings: &[Setting]) -> (u64, Action) {
    (1, Create { at: AT, release: None, target: Target::Home, settings: settings.to_vec() })
}

impl Played {
    /// The seconds at which a record in this namespace or cluster came to have a status that starts so.
    fn records(&self, site: &str, status: &str) -> Vec<u64> {
        let is_there = |release: Release| release.cluster.unwrap_or(release.namespace) == site;
        let has_status = |labels: &Value| text(&labels["status"]).starts_with(status);
        let changes = self.log.iter().filter(|change| {
            let was_so = change.old.as_ref().is_some_and(|old| has_status(&old.json["metadata"]["labels"]));
            let is_so = has_status(&change.new.json["metadata"]["labels"]) && !change.is_removal;
            is_so && !was_so && is_there(Release::of_record(&change.new))
        });
        changes.map(|change| change.time.as_secs()).collect()
    }

    fn begun(&self, site: &str) -> Vec<u64> {
        self.records(site, "pending")
    }

    fn deployed(&self, site: &str) -> Vec<u64> {
        self.records(site, "deployed")
    }

    fn status_at(&self, kind: Kind, second: u64) -> &Value {
        let earlier = self.log.iter().rfind(|it| it.new.key.kind == kind && it.time.as_secs() < second);
        earlier.expect("it exists by then").new.status()
    }

    fn step_at(&self, name: &str, second: u64) -> &Value {
        let steps = items(&self.status_at(Kind::HelmPipeline, second)["steps"]);
        steps.iter().find(|step| step["name"] == name).expect("it is a step")
    }
}

fn conditions_that_hold(status: &Value) -> Vec<&str> {
    let all = items(&status["conditions"]).iter().filter(|it| it["status"] == "True");
    all.map(|it| text(&it["type"])).filter(|it| ["Ready", "Reconciling", "Stalled"].contains(it)).collect()
}

#[track_caller]
fn assert_just_after(second: u64, earliest: u64) {
    assert!((earliest..earliest + 6).contains(&second), "{second} s is not just after {earliest} s");
}

#[test]
fn health_left_from_the_old_revision_passes_no_step_and_the_end_of_the_soak_wakes_the_next() {
    for over in [SiteKind::Namespace, SiteKind::Cluster] {
        let played = played(
            vec![rollout(over, &[Setting::Seconds(20)], &[&[], SOAKS]), edit(300, Setting::Values(2))],
            400,
        );
        assert_just_after(played.begun("site-1")[1], played.deployed("site-0")[1] + SOAK);
    }
}

#[test]
fn a_changed_secret_goes_through_the_waves_as_an_edit_does() {
    let start =
        rollout(SiteKind::Namespace, &[Setting::ValuesFromSecret, Setting::Seconds(3)], &[&[], SOAKS]);
    let played = played(vec![start, (100, Rotate { nth: 0 })], 200);
    assert_just_after(played.begun("site-1")[1], played.deployed("site-0")[1] + SOAK);
    assert!(played.begun("site-2")[1] >= played.deployed("site-1")[1]);
}

#[test]
fn each_waiting_step_gives_its_reason_and_a_wait_is_no_error() {
    let played = played(vec![rollout(SiteKind::Namespace, &[], &[&[], SOAKS, &[]])], 30);
    let says = |step| ["reason", "message"].map(|field| text(&played.step_at(step, 30)[field]));
    assert_eq!([says("early")[0], says("rest")[0]], ["Soaking", "DependencyNotReady"]);
    assert!(says("early")[1].starts_with("waiting until 2027-01-15T08:00:4"), "{:?}", says("early"));
    assert!(says("rest")[1].starts_with("waiting for step `early`"), "{:?}", says("rest"));
    assert_eq!(conditions_that_hold(played.status_at(Kind::HelmPipeline, 30)), ["Reconciling"]);
    assert!(played.log.iter().all(|change| change.new.json["type"] != "Warning"));
}

#[test]
fn a_soak_survives_a_restart_and_starts_again_after_a_break_in_health() {
    let start = || rollout(SiteKind::Namespace, &[], &[&[], SOAKS]);
    let restarted = played(vec![start(), (20, Restart { down_seconds: 3 })], 60);
    assert_just_after(restarted.begun("site-1")[0], restarted.deployed("site-0")[0] + SOAK);
    let by_hand = |at, change| (at, ByHand { at: CANARY, change });
    let broken = played(
        vec![start(), by_hand(20, ManualChange::BreakWorkload), by_hand(60, ManualChange::MendWorkload)],
        150,
    );
    assert!(broken.begun("site-1")[0] >= 60 + SOAK, "{:?}", broken.begun("site-1"));
}

#[test]
fn a_failed_member_within_the_budget_a_paused_one_and_an_empty_step_block_nothing() {
    let allows_one = &[WaveSetting::MaxFailed(Limit::One)][..];
    let failing = [Setting::FailsIn(Some(1)), Setting::Retries(0)];
    let with_failure = played(vec![rollout(SiteKind::Cluster, &failing, &[&[], allows_one, &[]])], 100);
    assert_eq!([with_failure.deployed("site-1").len(), with_failure.deployed("site-4").len()], [0, 1]);

    // The canary is then the first of the next ring, and its own step is empty.
    let emptied = (1, LabelSite { nth: 0, ring: Some(Ring::Early) });
    let pause = (100, Edit { at: CANARY, setting: Setting::Suspend(true) });
    let played = played(
        vec![
            emptied,
            rollout(SiteKind::Namespace, &[], &[&[], SOAKS, &[]]),
            pause,
            edit(110, Setting::Values(2)),
        ],
        150,
    );
    assert_eq!(["site-0", "site-3", "site-4"].map(|site| played.deployed(site).len()), [1, 2, 2]);
    assert!(text(&played.step_at("early", 150)["message"]).contains("suspended: `site-0`"));
}

#[test]
fn by_default_members_go_one_after_another_and_the_first_failure_halts_them() {
    let played = played(
        vec![
            rollout(SiteKind::Namespace, &[Setting::Seconds(20)], &[&[]]),
            edit(100, Setting::FailsIn(Some(2))),
        ],
        400,
    );
    assert!(played.begun("site-2")[0] >= played.deployed("site-1")[0]);
    assert_eq!(["site-1", "site-2", "site-3"].map(|site| played.deployed(site).len()), [2, 1, 1]);
    assert_eq!(played.begun("site-3").len(), 1);
    let halted = played.step_at("early", 400);
    assert!(
        halted["reason"] == "RolloutHalted" && text(&halted["message"]).contains("`site-2`: NotReady"),
        "{halted}"
    );
}

#[test]
fn a_member_whose_run_cannot_start_halts_its_step_and_stays_so() {
    let gone = (1, DeleteAccount { home: Home::Trusted });
    let played =
        played(vec![gone, rollout(SiteKind::Namespace, &[Setting::GivenAccount(true)], &[&[]])], 100);
    assert_eq!(played.step_at("early", 100)["reason"], "RolloutHalted");
    assert!(
        played
            .log
            .iter()
            .all(|it| it.new.key.kind != Kind::HelmPipeline || !(10..100).contains(&it.time.as_secs()))
    );
}

#[test]
fn members_that_could_not_start_go_one_after_another_once_they_can() {
    let (home, defaults) = (Home::Trusted, [Setting::GivenAccount(true), Setting::Seconds(10)]);
    let start = rollout(SiteKind::Namespace, &defaults, &[&[WaveSetting::MaxFailed(Limit::All)]]);
    let played = played(vec![(1, DeleteAccount { home }), start, (50, CreateAccount { home })], 150);
    assert_eq!(played.step_at("early", 50)["members"]["failed"], 3);
    let mut runs =
        ["site-1", "site-2", "site-3"].map(|site| (played.begun(site)[0], played.deployed(site)[0]));
    runs.sort();
    assert!(runs[0].1 <= runs[1].0 && runs[1].1 <= runs[2].0, "{runs:?}");
}

#[test]
fn neither_a_failed_list_nor_a_rename_uninstalls_a_member() {
    let pruning = &[WaveSetting::Prune(true)][..];
    let refusal =
        |after| Sabotage { after, only_writes: false, fault: RequestFault::Refuse { code: 403, count: 20 } };
    for (over, watch) in [(SiteKind::Namespace, Watch::Namespaces), (SiteKind::Cluster, Watch::Secrets)] {
        let actions = vec![
            rollout(over, &[], &[pruning]),
            (20, refusal(0)),
            (20, BreakWatch { watch, has_expired: true }),
            (200, Restart { down_seconds: 0 }),
            (200, refusal(12)),
            (400, EditWave { at: AT, nth: 0, setting: WaveSetting::Name('x') }),
            (450, RenamePipeline { at: AT, to: Place(Home::Trusted, 'q') }),
        ];
        let played = played(actions, 550);
        for site in ["site-1", "site-2", "site-3"] {
            assert_eq!(played.begun(site).len(), 1);
            assert!(played.records(site, "uninstalling").iter().all(|at| *at > 550));
        }
    }
}

#[test]
fn a_member_that_is_kept_is_listed_also_after_a_restore() {
    let restore = (40, Restore { what: Resource::HelmPipeline, at: AT, steps: RestoredSteps::WithoutOwner });
    let played = played(
        vec![rollout(SiteKind::Cluster, &[], &[&[]]), (20, LabelSite { nth: 2, ring: None }), restore],
        60,
    );
    let step = played.step_at("early", 60);
    assert_eq!([&step["members"]["total"], &step["members"]["left"]], [2, 1]);
    assert!(text(&step["message"]).contains("left installed: `r.ops.site-2`"), "{step}");
    assert!(played.records("site-2", "uninstalling").iter().all(|at| *at > 60));
}

#[test]
fn a_new_member_gets_what_its_wave_has_reached() {
    let joins = (110, LabelSite { nth: 4, ring: Some(Ring::Early) });
    let played = played(
        vec![rollout(SiteKind::Namespace, &[], &[&[], SOAKS]), edit(100, Setting::Version(2)), joins],
        200,
    );
    let is_record =
        |change: &&crate::store::Change| change.old.is_none() && change.new.label("owner") == Some("helm");
    let made = played.log.iter().filter(is_record).filter(|change| change.new.key.namespace == "site-4");
    assert_eq!(
        Vec::from_iter(made.map(|change| text(&change.new.json["data"]["version"]))),
        ["1.0.0", "1.0.2"]
    );
    assert_just_after(played.begun("site-4")[0], 110);
}

#[test]
fn a_fix_is_not_held_up_by_the_broken_version() {
    let start = || rollout(SiteKind::Namespace, &[], &[&[], SOAKS]);
    let while_soaking =
        played(vec![start(), edit(100, Setting::Values(2)), edit(120, Setting::Values(3))], 200);
    let mut unready = vec![start(), edit(100, Setting::Outcome(Outcome::Unready))];
    unready.push(edit(120, Setting::Outcome(Outcome::Ready)));
    for played in [while_soaking, played(unready, 200)] {
        assert_just_after(played.begun("site-0")[2], 120);
        assert_eq!(played.begun("site-1").len(), 2);
        assert_just_after(played.begun("site-1")[1], 120 + SOAK);
    }
}

#[test]
fn a_run_outlives_its_window_and_the_next_opening_wakes_the_next() {
    let edit = |at, values| (at, Edit { at: AT, setting: Setting::Values(values) });
    let chart = lone_chart(&[Setting::Window(Window::EveryOtherMinute), Setting::Seconds(20)]);
    let played = played(vec![chart, edit(50, 2), edit(80, 3)], 150);
    assert_just_after(played.deployed("ops")[1], 70);
    assert_eq!(conditions_that_hold(played.status_at(Kind::HelmChart, 100)), ["Reconciling"]);
    assert_just_after(played.begun("ops")[2], 120);
}

#[test]
fn a_closed_window_lets_a_request_for_now_through_once() {
    let now = (50, Force { what: Resource::HelmPipeline, at: AT, token: Token::Now });
    let start = rollout(SiteKind::Namespace, &[Setting::Window(Window::Never)], &[&[]]);
    let played = played(vec![start, edit(30, Setting::Values(2)), now, edit(100, Setting::Values(3))], 150);
    assert_just_after(played.begun("site-1")[1], 50);
    assert_eq!(["site-1", "site-2", "site-3"].map(|site| played.deployed(site).len()), [2; 3]);
    assert_eq!(played.step_at("early", 150)["reason"], "OutsideWindow");
}

#[test]
fn a_closed_window_lets_drift_be_repaired() {
    let chart = lone_chart(&[Setting::Window(Window::Never), Setting::Drift(DriftMode::Correct)]);
    let played = played(vec![chart, (50, ByHand { at: AT, change: ManualChange::HelmUninstall })], 100);
    assert_just_after(played.deployed("ops")[1], 50);
}
