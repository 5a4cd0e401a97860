//! Histories from a seed. In each choice the plainest comes first, as that is what a failure shrinks to.

use std::fmt::Debug;

use proptest::{
    bool::{ANY, weighted},
    collection::vec,
    option,
    prelude::*,
    sample::select,
    strategy::ValueTree,
    test_runner::{Config, RngSeed, TestRunner},
};
use strum::VariantArray;

use super::{
    Action, Cascade, DriftMode, History, Home, PipelineStep, Place, RequestFault, Resource, Setting, Setup,
    Step, Target, Wave, WaveSetting, Window,
};
use crate::names::SITES;

pub const ACTIONS: usize = 30;
/// The first of them make something for the others to act on.
const CREATIONS: usize = 2;
/// The HelmChart that all others may depend on.
const FOUNDATION: char = 'a';

fn any_of<T: VariantArray + Clone + Debug>() -> impl Strategy<Value = T> + Clone {
    select(T::VARIANTS)
}

fn home() -> impl Strategy<Value = Home> {
    prop_oneof![2 => Just(Home::Trusted), 1 => Just(Home::Tenant)]
}

fn name() -> impl Strategy<Value = char> {
    select(&['a', 'b', 'c', 'd', 'e', 'f'])
}

fn place() -> impl Strategy<Value = Place> {
    (home(), name()).prop_map(|(home, name)| Place(home, name))
}

/// Most HelmCharts have other names than most steps, since one that has a step's name stalls its pipeline.
fn chart_place() -> impl Strategy<Value = Place> {
    let usual = (home(), select(&['a', 'b', 'c'])).prop_map(|(home, name)| Place(home, name));
    prop_oneof![5 => usual, 1 => place()]
}

fn nth() -> impl Strategy<Value = usize> {
    0..4usize
}

fn target() -> impl Strategy<Value = Target> {
    prop_oneof![2 => Just(Target::Home), 1 => any_of()]
}

fn resource() -> impl Strategy<Value = Resource> {
    prop_oneof![3 => Just(Resource::HelmChart), 1 => Just(Resource::HelmPipeline)]
}

/// Those that a pipeline can give to all its steps.
fn default_setting() -> impl Strategy<Value = Setting> {
    prop_oneof![
        3 => weighted(0.8).prop_map(Setting::Dedicated),
        1 => weighted(0.8).prop_map(Setting::RunAsGroup),
        3 => weighted(0.8).prop_map(Setting::ClusterScope),
        2 => ANY.prop_map(Setting::Suspend),
        2 => ANY.prop_map(Setting::Orphan),
        1 => weighted(0.8).prop_map(Setting::GivenAccount),
        1 => ANY.prop_map(Setting::Rules),
        1 => weighted(0.8).prop_map(Setting::Variable),
        1 => any_of().prop_map(Setting::Image),
    ]
}

pub fn setting() -> impl Strategy<Value = Setting> {
    prop_oneof![
        12 => (1..5u8).prop_map(Setting::Values),
        20 => default_setting(),
        5 => select(&[0, 3, 20]).prop_map(Setting::Seconds),
        4 => any_of().prop_map(Setting::Outcome),
        2 => (0..3u8).prop_map(Setting::Version),
        2 => Just(Setting::FollowNewest),
        1 => ANY.prop_map(Setting::OtherChart),
        1 => Just(Setting::NoValuesFrom),
        6 => Just(Setting::ValuesFromSecret),
        1 => Just(Setting::ValuesFromConfigMap),
        1 => Just(Setting::ValuesFromTenant),
        1 => name().prop_map(Setting::ValuesFromExport),
        2 => Just(Setting::Export),
        2 => Just(Setting::NoDependency),
        8 => (chart_place(), weighted(0.3)).prop_map(|(Place(_, name), healthy)| Setting::DependsOn { name, healthy }),
        1 => place().prop_map(Setting::DependsOnElsewhere),
        4 => (chart_place(), ANY, ANY).prop_map(|(Place(_, name), soaks, promotes)| Setting::After { name, soaks, promotes }),
        3 => any_of().prop_map(Setting::Window),
        4 => weighted(0.8).prop_map(Setting::Approval),
        2 => weighted(0.8).prop_map(Setting::Interval),
        3 => any_of().prop_map(Setting::Drift),
        1 => weighted(0.8).prop_map(Setting::Adopt),
        1 => (0..2u8).prop_map(Setting::Retries),
        1 => weighted(0.8).prop_map(Setting::RollBackOnFailure),
        1 => ANY.prop_map(Setting::FailingUninstall),
        1 => ANY.prop_map(Setting::Bootstrap),
        1 => ANY.prop_map(Setting::InvalidField),
    ]
}

/// One that all the specs of a history start from. Faults that need a feature in several places would else be rare.
fn common_setting() -> impl Strategy<Value = Setting> {
    select(&[
        Setting::ValuesFromSecret,
        Setting::ValuesFromSecret,
        Setting::Seconds(20),
        Setting::Seconds(3),
        Setting::Approval(true),
        Setting::ClusterScope(true),
        Setting::Drift(DriftMode::Correct),
        Setting::FollowNewest,
        Setting::Adopt(true),
        Setting::GivenAccount(true),
        Setting::Retries(0),
        Setting::DependsOn { name: FOUNDATION, healthy: false },
        Setting::DependsOn { name: FOUNDATION, healthy: true },
        Setting::After { name: FOUNDATION, soaks: true, promotes: true },
        Setting::After { name: FOUNDATION, soaks: false, promotes: true },
        Setting::Window(Window::EveryOtherMinute),
    ])
}

fn is_dependency(setting: &Setting) -> bool {
    matches!(setting, Setting::DependsOn { .. } | Setting::After { .. })
}

fn start_from(common: &[Setting], action: &mut Action) {
    let specs = match action {
        Action::Create { at: Place(_, FOUNDATION), settings, .. } => {
            let own = common.iter().filter(|setting| !is_dependency(setting));
            return drop(settings.splice(..0, own.copied()));
        }
        Action::Create { settings, .. } => vec![settings],
        Action::CreatePipeline { steps, .. } => steps.iter_mut().map(|step| &mut step.settings).collect(),
        Action::AddStep { step, .. } => vec![&mut step.settings],
        Action::CreateRollout { defaults, .. } => {
            // A step with `forEach` promotes only from another step.
            let fitting = common.iter().filter(|it| !matches!(it, Setting::After { promotes: true, .. }));
            return drop(defaults.splice(..0, fitting.copied()));
        }
        _ => Vec::new(),
    };
    for settings in specs {
        settings.splice(..0, common.iter().copied());
    }
}

fn pipeline_step() -> impl Strategy<Value = PipelineStep> {
    let release = prop_oneof![5 => select(&['d', 'e', 'f', 'g']), 1 => name()];
    (release, target(), weighted(0.3), vec(setting(), 0..2)).prop_map(
        |(release, target, starts_at_once, settings)| PipelineStep {
            release,
            target,
            starts_at_once,
            settings,
        },
    )
}

fn creation() -> impl Strategy<Value = Action> {
    prop_oneof![
        4 => (chart_place(), option::weighted(0.2, name()), target(), vec(setting(), 0..4))
            .prop_map(|(at, release, target, settings)| Action::Create { at, release, target, settings }),
        1 => (chart_place(), vec(pipeline_step(), 1..4)).prop_map(|(at, steps)| Action::CreatePipeline { at, steps }),
    ]
}

fn pipeline_edit() -> impl Strategy<Value = Action> {
    prop_oneof![
        3 => (place(), nth(), setting()).prop_map(|(at, nth, setting)| Action::EditStep { at, nth, setting }),
        3 => (place(), nth()).prop_map(|(at, nth)| Action::RemoveStep { at, nth }),
        3 => (place(), pipeline_step()).prop_map(|(at, step)| Action::AddStep { at, step }),
        2 => (place(), default_setting()).prop_map(|(at, setting)| Action::EditPipeline { at, setting }),
        4 => (place(), nth(), chart_place(), ANY)
            .prop_map(|(at, nth, to, to_pipeline)| Action::MoveStep { at, nth, to, to_pipeline }),
        2 => (place(), place()).prop_map(|(at, to)| Action::RenamePipeline { at, to }),
        2 => (place(), nth(), wave_setting()).prop_map(|(at, nth, setting)| Action::EditWave { at, nth, setting }),
    ]
}

/// One that a new version of a fleet's chart may bring.
fn rolled_out_setting() -> impl Strategy<Value = Setting> {
    prop_oneof![
        4 => (1..5u8).prop_map(Setting::Values),
        3 => (0..3u8).prop_map(Setting::Version),
        3 => option::weighted(0.6, 0..SITES.len()).prop_map(Setting::FailsIn),
        2 => Just(Setting::ValuesFromSecret),
        5 => setting(),
    ]
}

fn wave_setting() -> impl Strategy<Value = WaveSetting> {
    prop_oneof![
        4 => any_of().prop_map(WaveSetting::MaxParallel),
        3 => any_of().prop_map(WaveSetting::MaxFailed),
        5 => weighted(0.8).prop_map(WaveSetting::HealthyFor),
        5 => weighted(0.8).prop_map(WaveSetting::Promote),
        2 => weighted(0.8).prop_map(WaveSetting::Prune),
        2 => weighted(0.8).prop_map(WaveSetting::ValuesPath),
        2 => weighted(0.8).prop_map(WaveSetting::ValuesKey),
        1 => weighted(0.8).prop_map(WaveSetting::KubeConfigKey),
        1 => any_of().prop_map(WaveSetting::Ring),
        1 => name().prop_map(WaveSetting::Name),
        2 => setting().prop_map(WaveSetting::Spec),
    ]
}

fn rollout_creation() -> impl Strategy<Value = Action> {
    let home = prop_oneof![5 => Just(Home::Trusted), 1 => Just(Home::Tenant)];
    let waves = vec(vec(wave_setting(), 0..4).prop_map(|settings| Wave { settings }), 1..4);
    (home, name(), any_of(), vec(rolled_out_setting(), 0..2), option::weighted(0.3, pipeline_step()), waves)
        .prop_map(|(home, name, over, defaults, first, waves)| Action::CreateRollout {
            at: Place(home, name),
            over,
            defaults,
            first,
            waves,
        })
}

fn rollout_action() -> impl Strategy<Value = Action> {
    let site = 0..SITES.len();
    prop_oneof![
        24 => (place(), rolled_out_setting()).prop_map(|(at, setting)| Action::EditDefaults { at, setting }),
        10 => (place(), nth(), wave_setting()).prop_map(|(at, nth, setting)| Action::EditWave { at, nth, setting }),
        10 => (site.clone(), option::weighted(0.7, any_of())).prop_map(|(nth, ring)| Action::LabelSite { nth, ring }),
        3 => (any_of(), site).prop_map(|(kind, nth)| Action::DeleteSite { kind, nth }),
        3 => (place(), nth()).prop_map(|(at, nth)| Action::RollBackWave { at, nth }),
        3 => place().prop_map(|at| Action::ResumeWaves { at }),
        3 => (place(), any_of()).prop_map(|(at, token)| Action::Force { what: Resource::HelmPipeline, at, token }),
        2 => Just(Action::PublishVersion),
        6 => nth().prop_map(|nth| Action::Rotate { nth }),
        4 => nth().prop_map(|nth| Action::Approve { nth, is_right: true, on_pipeline: true }),
        1 => rollout_creation(),
    ]
}

fn user_action() -> impl Strategy<Value = Action> {
    let cascade = select(&[Cascade::Background, Cascade::Background, Cascade::Foreground, Cascade::Orphan]);
    prop_oneof![
        30 => creation(),
        50 => (place(), setting()).prop_map(|(at, setting)| Action::Edit { at, setting }),
        20 => pipeline_edit(),
        24 => (resource(), place(), cascade).prop_map(|(what, at, cascade)| Action::Delete { what, at, cascade }),
        12 => nth().prop_map(|nth| Action::Rotate { nth }),
        8 => (resource(), place(), any_of()).prop_map(|(what, at, token)| Action::Force { what, at, token }),
        12 => (nth(), weighted(0.7), ANY)
            .prop_map(|(nth, is_right, on_pipeline)| Action::Approve { nth, is_right, on_pipeline }),
        10 => (place(), any_of()).prop_map(|(at, change)| Action::ByHand { at, change }),
        9 => (place(), chart_place()).prop_map(|(at, to)| Action::Rename { at, to }),
        5 => (any_of(), place(), any_of()).prop_map(|(what, at, steps)| Action::Restore { what, at, steps }),
        4 => place().prop_map(|at| Action::RollBack { at }),
        10 => (place(), select(&[0, 0, 1, 9])).prop_map(|(at, revision)| Action::AskForRollback { at, revision }),
        4 => (resource(), place(), select(&[5, 40])).prop_map(|(what, at, seconds)| Action::SuspendFor { what, at, seconds }),
        6 => place().prop_map(|at| Action::Resume { at }),
        2 => place().prop_map(|at| Action::Replace { at }),
        2 => place().prop_map(|at| Action::RemoveFinalizer { at }),
        2 => nth().prop_map(|nth| Action::DeleteData { nth }),
        2 => Just(Action::PublishVersion),
        1 => (home(), ANY).prop_map(|(home, deletes)| match deletes {
            true => Action::DeleteAccount { home },
            false => Action::CreateAccount { home },
        }),
        1 => option::of(home()).prop_map(|home| Action::DeleteNamespace { home }),
        1 => Just(Action::DeleteCrds),
    ]
}

fn request_fault() -> impl Strategy<Value = RequestFault> {
    prop_oneof![
        3 => Just(RequestFault::LoseAnswer),
        4 => (ANY, select(&[0, 3, 40]))
            .prop_map(|(is_carried_out, down_seconds)| RequestFault::Crash { is_carried_out, down_seconds }),
        3 => (select(&[500, 429, 403]), select(&[1, 3, 20]))
            .prop_map(|(code, count)| RequestFault::Refuse { code, count }),
        1 => Just(RequestFault::NeverAnswer),
    ]
}

fn fault() -> impl Strategy<Value = Action> {
    prop_oneof![
        10 => (any_of(), select(&[1, 4, 15, 45])).prop_map(|(watch, seconds)| Action::Lag { watch, seconds }),
        12 => (0..20u32, ANY, request_fault())
            .prop_map(|(after, only_writes, fault)| Action::Sabotage { after, only_writes, fault }),
        2 => select(&[0, 3, 40]).prop_map(|down_seconds| Action::Restart { down_seconds }),
        3 => (any_of(), ANY).prop_map(|(watch, has_expired)| Action::BreakWatch { watch, has_expired }),
        5 => (nth(), any_of()).prop_map(|(nth, loss)| Action::LosePod { nth, loss }),
        2 => nth().prop_map(|nth| Action::DeleteJob { nth }),
        1 => nth().prop_map(|nth| Action::DeleteInput { nth }),
        1 => option::of(0..4usize).prop_map(|jobs| Action::JobQuota { jobs }),
        1 => select(&[3, 30, 400]).prop_map(|seconds| Action::UncountedQuota { seconds }),
        1 => (ANY, select(&[5, 60])).prop_map(|(is_remote_cluster, seconds)| Action::Outage { is_remote_cluster, seconds }),
        3 => (any_of(), select(&[5, 60, 300])).prop_map(|(fault, seconds)| Action::ReceiverOutage { fault, seconds }),
        1 => select(&[5, 60, 300]).prop_map(|seconds| Action::DenyEgress { seconds }),
    ]
}

/// Each pause is `pace` times as long as usual.
fn steps(
    action: impl Strategy<Value = Action> + 'static,
    count: usize,
    pace: u64,
) -> BoxedStrategy<Vec<Step>> {
    let pause_ms = prop_oneof![
        20 => Just(0),
        20 => 0..300u64,
        30 => 0..3_000u64,
        25 => 0..12_000u64,
        4 => 0..70_000u64,
        1 => 0..300_000u64,
    ];
    vec((action, pause_ms).prop_map(move |(action, pause)| Step { action, pause_ms: pace * pause }), count)
        .boxed()
}

fn setup() -> impl Strategy<Value = Setup> {
    let times = (select(&[1, 10, 60]), select(&[400, 2000]), select(&[50, 50, 3000, 20_000]));
    let slow_watches = vec((any_of(), select(&[2, 8, 30])), 0..4);
    let short_fault = select(&[
        RequestFault::LoseAnswer,
        RequestFault::Refuse { code: 500, count: 1 },
        RequestFault::Refuse { code: 403, count: 1 },
    ]);
    let crash = ANY.prop_map(|is_carried_out| RequestFault::Crash { is_carried_out, down_seconds: 3 });
    // A start takes some 25 requests.
    let recurring = option::of(prop_oneof![3 => (5..30u64, short_fault), 1 => (40..90u64, crash)]);
    (recurring, slow_watches, times, 0..1000u64, select(&[10, 10, 2, 1]), (weighted(0.15), ANY)).prop_map(
        |(
            recurring,
            slow_watches,
            (latency_ms, kubelet_ms, collector_ms),
            jitter,
            max_concurrent_jobs,
            (is_dedicated, has_receiver),
        )| Setup {
            latency_ms,
            jitter,
            kubelet_ms,
            collector_ms,
            max_concurrent_jobs,
            share_jobs: !is_dedicated,
            has_receiver,
            slow_watches,
            recurring,
        },
    )
}

/// Building the strategy costs more than using it, so keep one.
pub struct Generator(BoxedStrategy<History>);

impl Default for Generator {
    fn default() -> Self {
        // All true until a failure shrinks, which then tries first to do without each step.
        let kept = vec(weighted(1.0), ACTIONS);
        let usual = steps(prop_oneof![7 => user_action(), 3 => fault()], ACTIONS - CREATIONS, 1);
        // A roll-out needs time to reach its later waves.
        let rolling = steps(
            prop_oneof![9 => rollout_action(), 6 => user_action(), 5 => fault()],
            ACTIONS - CREATIONS - 1,
            3,
        );
        let rollout =
            (steps(rollout_creation(), 1, 3), rolling).prop_map(|(first, rest)| [first, rest].concat());
        let later = prop_oneof![3 => usual, 2 => rollout];
        let histories = (kept, vec(common_setting(), 0..3), steps(creation(), CREATIONS, 1), later, setup())
            .prop_map(|(kept, common, mut first, later, setup)| {
                if common.iter().any(is_dependency) {
                    for (step, &home) in first.iter_mut().zip(Home::VARIANTS) {
                        step.action = Action::Create {
                            at: Place(home, FOUNDATION),
                            release: None,
                            target: Target::Home,
                            settings: Vec::new(),
                        };
                    }
                }
                let all = first.into_iter().chain(later).zip(kept);
                let mut steps = Vec::from_iter(all.filter_map(|(step, is_kept)| is_kept.then_some(step)));
                steps.iter_mut().for_each(|step| start_from(&common, &mut step.action));
                History { setup, steps }
            });
        Self(histories.boxed())
    }
}

impl Generator {
    /// The seed's history is the tree's current value.
    pub fn tree(&self, seed: u64) -> Box<dyn ValueTree<Value = History>> {
        let config =
            Config { rng_seed: RngSeed::Fixed(seed), failure_persistence: None, ..Config::default() };
        self.0.new_tree(&mut TestRunner::new(config)).expect("no strategy rejects a value")
    }
}
