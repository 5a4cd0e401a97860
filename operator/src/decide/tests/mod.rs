//! Whole histories of one HelmChart, played against [`decide`].

mod day_two;
mod gates;
mod programs;
mod removal_rules;
mod stored;
mod truth;

use std::sync::Arc;

use helm_job_api::{
    HelmChart,
    Reason::{self, *},
    Report,
    names::{API_VERSION, FORCE_ANNOTATION, HELMCHART_LABEL},
    release_record::Status,
    report::{DriftInfo, ReleaseInfo},
    source::DataKind,
    status::{HelmChartStatus, SharedJob},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{
    Decision, Facts, Observed, PipelineState,
    conditions::Stage,
    decide, drift,
    inputs::Reference,
    record,
    removal::{Removal, removal},
};
use crate::{
    fixtures::{chart, second, settings, settled},
    model::{
        kloudlite,
        names::Key,
        release_record::RecordView,
        stored::{Stored, Unreadable},
        views::{JobView, PodView, Runner},
    },
};

enum State {
    Completed,
    Other,
    Unfinished,
}

struct World {
    // Boxed, or a table of them would overflow a test's stack.
    stored: Box<Stored>,
    status: HelmChartStatus,
    facts: Facts,
}

impl World {
    fn new() -> Self {
        let stored = Box::new(Stored { chart: chart(json!({})), ..Stored::default() });
        Self { stored, status: HelmChartStatus::default(), facts: Facts::at(second(0)) }
    }

    fn decision(&self) -> Decision {
        self.observe(decide)
    }

    fn observe<T>(&self, ask: impl FnOnce(&Observed) -> T) -> T {
        ask(&Observed {
            stored: &self.stored,
            status: &self.status,
            facts: &self.facts,
            settings: &settings(&[]),
        })
    }

    fn summary(&self) -> String {
        match self.decision() {
            Decision::Start { run, .. } => {
                let forced = if run.forced { " forced" } else { "" };
                let approved =
                    run.approval.map_or("", |it| if it.is_retry { " approved before" } else { " approved" });
                let look = if run.only_health { " for health" } else { "" };
                format!("{} #{} retry {}{forced}{approved}{look}", run.action, run.number, run.retry)
            }
            Decision::Rest(readiness) => {
                let way_out = if readiness.message.contains("Orphan") { " or Orphan" } else { "" };
                format!("{:?} {}{way_out}", readiness.stage, readiness.reason)
            }
            Decision::Finish(report) => format!("Finish {}", report.reason),
            Decision::Tell(signal) => format!("{signal:?}"),
            other => format!("{other:?}").split(' ').next().unwrap().into(),
        }
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn spec(self, spec: Value) -> Self {
        self.with(|world| world.stored.chart.spec = chart(spec).spec).noted()
    }

    /// Status has taken in what there is to decide about the Job's programs.
    fn noted(mut self) -> Self {
        loop {
            match self.decision() {
                Decision::AskForPrograms(plan) => self.status.plan = Some(plan),
                Decision::ApprovePrograms(approved) => record::approve_programs(&mut self.status, approved),
                _ => return self,
            }
        }
    }

    fn edited(self) -> Self {
        self.spec(json!({"helmValues": {"a": 1}}))
    }

    fn at(self, seconds: i64) -> Self {
        self.with(|world| world.facts.now = second(seconds))
    }

    fn force(self, token: &str) -> Self {
        self.with(|world| {
            drop(world.stored.chart.annotations_mut().insert(FORCE_ANNOTATION.into(), token.into()))
        })
    }

    fn deleted(self) -> Self {
        self.with(|world| world.stored.chart.metadata.deletion_timestamp = Some(Time(second(0))))
    }

    fn committed(mut self) -> Self {
        let Decision::Start { run, .. } = self.decision() else {
            panic!("no run starts: {}", self.summary())
        };
        record::start(&mut self.status, &self.stored.chart, run);
        self
    }

    fn pod(self, runner: Runner) -> Self {
        self.committed().with(|world| {
            world.status.last_run.as_mut().unwrap().job_uid = "job".into();
            world.facts.job = Some(JobView::default());
            world.facts.pod = Some(PodView { runner, ..PodView::default() });
        })
    }

    /// The run is told of something newer.
    fn told(self) -> Self {
        assert_eq!(self.summary(), "Supersede");
        self.with(|world| world.status.last_run.as_mut().unwrap().superseded = true)
    }

    fn blocked(self) -> Self {
        self.pod(Runner::Blocked("ErrImagePull".into()))
    }

    fn ran(self, reason: Reason) -> Self {
        self.reported(reason, 1, None)
    }

    fn record(self, revision: u32, state: State) -> Self {
        let status =
            if matches!(state, State::Unfinished) { Status::PendingUpgrade } else { Status::Deployed };
        let record = RecordView {
            revision,
            status,
            is_completed: matches!(state, State::Completed),
            owner: Some("shop/web".into()),
            chart: None,
        };
        self.with(|world| world.facts.records = Some(vec![record]))
    }

    fn upstream(self, other: Arc<Stored>) -> Self {
        self.with(|world| drop(world.facts.upstream.charts.insert(Key::of(&other.chart.metadata), other)))
    }

    fn reported(self, reason: Reason, revision: u32, drift: Option<DriftInfo>) -> Self {
        let release = Some(ReleaseInfo { revision, ..ReleaseInfo::default() });
        let report = Report { release, drift, ..Report::new(reason, "") };
        self.pod(Runner::Running).with(|world| {
            record::finish(&mut world.status, &world.stored.chart, report, world.facts.now);
            world.facts = Facts::at(world.facts.now);
        })
    }
}

#[track_caller]
fn check<const N: usize>(rows: [(World, &str); N]) {
    for (row, (world, expected)) in rows.into_iter().enumerate() {
        assert_eq!(world.summary(), expected, "row {row}");
    }
}

fn installed() -> World {
    World::new().ran(Installed)
}

#[test]
fn inputs_decide_when_a_job_runs() {
    let secret = Reference { kind: DataKind::Secret, key: Key::new("shop", "values") };
    check([
        (World::new().with(|world| world.stored.chart.finalizers_mut().clear()), "AddFinalizer"),
        (World::new(), "Apply #1 retry 0"),
        (installed().at(999_999), "Ready Installed"),
        (installed().edited(), "Apply #2 retry 0"),
        (installed().edited().ran(Upgraded).spec(json!({})), "Apply #3 retry 0"),
        (installed().with(|world| drop(world.facts.versions.insert(secret, None))), "Apply #2 retry 0"),
        (installed().spec(json!({"timeout": "9m"})), "Ready Installed"),
        (installed().spec(json!({"suspend": true})), "Ready Installed"),
        (installed().spec(json!({"suspend": true, "wait": false})), "Suspended Suspended"),
    ]);
}

#[test]
fn what_cannot_run_is_stalled_without_a_job() {
    check([
        (World::new().spec(json!({"timeout": "0s"})), "Stalled InvalidSpec"),
        (
            World::new().with(|world| {
                world.stored.unreadable = Some(Unreadable { problem: "spec".into(), bars_uninstall: false })
            }),
            "Stalled InvalidSpec",
        ),
        (installed().spec(json!({"rbac": {"scope": "Cluster"}})), "Stalled NotTrusted"),
        (World::new().with(|world| world.facts.account_missing = true), "Stalled PodNotStarted"),
    ]);
}

#[test]
fn a_run_is_followed_to_its_end_unless_it_never_started() {
    check([
        (World::new().committed(), "Launch"),
        (World::new().committed().with(|world| world.facts.job = Some(JobView::default())), "RecordJob"),
        (World::new().committed().edited(), "Abandon"),
        (World::new().committed().spec(json!({"suspend": true})), "Abandon"),
        (World::new().blocked().spec(json!({"suspend": true})), "Abandon"),
        (World::new().pod(Runner::Running).spec(json!({"suspend": true})), "Running Progressing"),
        (World::new().pod(Runner::Running).edited().told().at(9999), "Running Progressing"),
        (World::new().pod(Runner::Running).deleted().told(), "Running Progressing"),
        (World::new().pod(Runner::Starting).edited().told(), "Running Progressing"),
        (World::new().pod(Runner::Starting).at(301), "Finish PodNotStarted"),
        (World::new().blocked().at(300), "Waiting PodNotStarted"),
        (World::new().blocked().at(301), "Finish PodNotStarted"),
        (World::new().blocked().spec(json!({"jobVars": {"priorityClassName": "high"}})), "Abandon"),
        (World::new().blocked().deleted(), "Abandon"),
        (
            World::new()
                .blocked()
                .with(|world| record::abandon(&mut world.status, &world.stored.chart, second(0))),
            "Apply #2 retry 0",
        ),
    ]);
}

#[test]
fn retryable_failures_are_retried_with_backoff_up_to_the_limit() {
    let failed = || World::new().spec(json!({"retries": 2})).ran(NotReady);
    let twice = || failed().at(10).ran(NotReady);
    let thrice = || twice().at(30).ran(NotReady).at(9999);
    check([
        (World::new().ran(ChartNotFound).at(9999), "Stalled ChartNotFound"),
        (failed().at(9), "Waiting NotReady"),
        (failed().at(10), "Apply #2 retry 1"),
        (failed().edited(), "Apply #2 retry 0"),
        (failed().spec(json!({"suspend": true})), "Suspended Suspended"),
        (twice().at(29), "Waiting NotReady"),
        (twice().at(30), "Apply #3 retry 2"),
        (thrice(), "Stalled NotReady"),
        (thrice().spec(json!({"retries": 3})), "Apply #4 retry 3"),
        (thrice().spec(json!({"timeout": "9m"})), "Apply #4 retry 0"),
    ]);
}

#[test]
fn another_cluster_or_one_that_the_job_never_reached_is_awaited_beyond_the_retries() {
    let cut_off = || World::new().spec(json!({"retries": 0})).reported(ClusterUnreachable, 0, None);
    let remote = || World::new().spec(json!({"retries": 0, "kubeConfig": {"secretRef": {"name": "edge"}}}));
    check([
        (cut_off(), "Waiting ClusterUnreachable"),
        (cut_off().at(11), "Apply #2 retry 1"),
        (remote().ran(ClusterUnreachable), "Waiting ClusterUnreachable"),
        (remote().ran(ClusterUnreachable).at(11), "Apply #2 retry 1"),
        (remote().ran(NotReady).at(11), "Stalled NotReady"),
        (
            World::new().spec(json!({"retries": 0})).ran(ClusterUnreachable).at(11),
            "Stalled ClusterUnreachable",
        ),
        (remote().deleted(), "Uninstall #1 retry 0"),
    ]);
}

#[test]
fn a_run_that_was_lost_in_a_shared_job_is_retried_alone() {
    let in_shared_job = |world: World, had_company| {
        world.with(|world| {
            world.status.last_run.as_mut().unwrap().shared =
                Some(SharedJob { had_company, ..SharedJob::default() })
        })
    };
    let no_retries = || World::new().spec(json!({"retries": 0})).ran(RunnerDied).at(10);
    check([
        (in_shared_job(no_retries(), false), "Stalled RunnerDied"),
        (in_shared_job(no_retries(), true), "Apply #2 retry 1"),
        (in_shared_job(no_retries(), true).ran(RunnerDied).at(99), "Stalled RunnerDied"),
    ]);
    let lost = || in_shared_job(World::new().ran(RunnerDied).at(10), true);
    let field = json!({"fieldRef": {"fieldPath": format!("metadata.labels['{HELMCHART_LABEL}']")}});
    for (row, (world, expected)) in [
        (World::new(), true),
        (World::new().spec(json!({"jobVars": {"dedicated": true}})), false),
        (World::new().spec(json!({"postInstall": "true"})), false),
        (World::new().spec(json!({"postRenderers": [{"exec": {"command": ["cat"]}}]})), false),
        (World::new().spec(json!({"postInstall": "true", "jobVars": {"dedicated": false}})), true),
        (World::new().spec(json!({"jobVars": {"env": [{"name": "A", "valueFrom": field}]}})), false),
        (in_shared_job(World::new().ran(NotReady).at(10), false), true),
        (lost(), false),
        (lost().ran(NotReady).at(99), false),
        (lost().edited(), true),
    ]
    .into_iter()
    .enumerate()
    {
        assert!(
            matches!(world.decision(), Decision::Start { may_share, .. } if may_share == expected),
            "row {row}"
        );
    }
}

#[test]
fn lost_pods_pause_for_at_most_80_seconds() {
    let six_times = |reason| {
        let world = World::new().spec(json!({"retries": 9}));
        (0..6).fold(world, |world, run| world.at(run * 1000).ran(reason))
    };
    check([
        (six_times(Interrupted).at(5079), "Waiting Interrupted"),
        (six_times(Interrupted).at(5080), "Apply #7 retry 6"),
        (six_times(NotReady).at(5080), "Waiting NotReady"),
    ]);
}

#[test]
fn each_new_force_token_forces_one_run_and_its_retries() {
    let unset = |world: &mut World| world.stored.chart.annotations_mut().clear();
    check([
        (installed().force("a"), "Apply #2 retry 0 forced"),
        (installed().force("a").ran(Upgraded), "Ready Upgraded"),
        (installed().force("a").ran(Upgraded).with(unset), "Ready Upgraded"),
        (installed().force("a").ran(Upgraded).edited(), "Apply #3 retry 0"),
        (installed().force("a").ran(Upgraded).force("b"), "Apply #3 retry 0 forced"),
        (installed().force("a").ran(NotReady).at(10), "Apply #3 retry 1 forced"),
        (installed().force("true").committed(), "RemoveForceAnnotation"),
        (installed().force("true").committed().with(unset), "ForgetForceToken"),
    ]);
}

#[test]
fn deletion_uninstalls_when_it_can_and_names_the_way_out_when_it_cannot() {
    let deleted = || installed().deleted();
    let foreground =
        |world: &mut World| world.stored.chart.finalizers_mut().push("foregroundDeletion".into());
    check([
        (World::new().deleted(), "RemoveFinalizer"),
        (deleted(), "Uninstall #2 retry 0"),
        (deleted().spec(json!({"timeout": "0s", "rbac": {"scope": "Cluster"}})), "Uninstall #2 retry 0"),
        (deleted().with(foreground), "Waiting Progressing"),
        (deleted().ran(Uninstalled), "RemoveFinalizer"),
        (deleted().spec(json!({"deletionPolicy": "Orphan"})), "RemoveFinalizer"),
        (deleted().ran(Forbidden), "Stalled Forbidden or Orphan"),
        (deleted().ran(ScriptFailed).spec(json!({"preUninstall": "true"})), "Uninstall #3 retry 0"),
        (deleted().spec(json!({"suspend": true})), "Suspended Suspended or Orphan"),
        (deleted().with(|world| world.facts.account_missing = true), "Stalled PodNotStarted or Orphan"),
        (
            deleted().pod(Runner::Running).with(|world| world.facts.namespace_terminating = true),
            "RemoveFinalizer",
        ),
        (deleted().with(|world| world.stored.chart.finalizers_mut().clear()), "Nothing"),
    ]);
}

#[test]
fn a_release_whose_namespace_is_gone_is_let_go_with_a_warning() {
    let gone = |world: World| world.deleted().with(|world| world.facts.release_namespace_gone = true);
    check([
        (gone(installed()), "RemoveFinalizer"),
        (gone(installed().deleted().ran(Forbidden)), "RemoveFinalizer"),
        (gone(installed().deleted().committed()), "Abandon"),
        (gone(installed().edited().pod(Runner::Running)), "Running Progressing"),
    ]);
    let warning = |world: World| match world.observe(removal) {
        Removal::Leave(warning) => Some(warning),
        _ => None,
    };
    assert!(warning(gone(installed())).unwrap().contains("is gone or being deleted"));
    assert_eq!(warning(gone(installed().deleted().ran(Uninstalled))), None);
    assert_eq!(warning(installed().deleted()), None);
}

#[test]
fn a_restored_helmchart_answers_for_its_release_unless_the_collector_deleted_it() {
    let restored = || World::new().record(1, State::Completed);
    let owned_by = |world: World, kind: &str| {
        let owner = json!({"apiVersion": API_VERSION, "kind": kind, "name": "p", "uid": "p"});
        world.deleted().with(|world| {
            world.stored.chart.metadata.owner_references = serde_json::from_value(json!([owner])).ok();
            world.stored.chart.metadata.creation_timestamp = Some(Time(second(-5)));
        })
    };
    let step = |world, state| owned_by(world, "HelmPipeline").with(|world| world.facts.pipeline = state);
    let of_another = |world: &mut World| world.facts.records.as_mut().unwrap()[0].owner = None;
    let old = |world: &mut World| world.stored.chart.metadata.creation_timestamp = Some(Time(second(-60)));
    let away =
        || World::new().spec(json!({"serviceAccountName": "a", "release": {"namespace": "far"}})).deleted();
    let without_job = |world: World| {
        world.ran(PodNotStarted).with(|world| world.status.last_run.as_mut().unwrap().job_uid.clear())
    };
    let unstarted = || away().edit(json!({"retries": 0})).ran(PodNotStarted);
    for world in [unstarted(), away().with(|world| world.facts.account_missing = true)] {
        let Removal::Unknown(warning) = world.observe(removal) else { panic!("nobody is told") };
        assert!(warning.starts_with("no Job could look for release `far/web`"), "{warning}");
    }
    check([
        (restored().deleted(), "Uninstall #1 retry 0"),
        (restored().deleted().with(of_another), "RemoveFinalizer"),
        (restored().deleted().ran(Uninstalled).record(1, State::Completed), "RemoveFinalizer"),
        (step(restored(), PipelineState::Deleting), "Uninstall #1 retry 0"),
        (step(restored(), PipelineState::Gone), "RemoveFinalizer"),
        (step(World::new().ran(Unchanged), PipelineState::Gone), "RemoveFinalizer"),
        (owned_by(World::new().ran(Unchanged), "Other"), "RemoveFinalizer"),
        (owned_by(World::new().ran(Unchanged), "Other").with(old), "Uninstall #2 retry 0"),
        (owned_by(installed(), "Other"), "Uninstall #2 retry 0"),
        (away(), "Uninstall #1 retry 0"),
        (away().edit(json!({"suspend": true})), "Suspended Suspended or Orphan"),
        (unstarted(), "RemoveFinalizer"),
        (away().ran(PodNotStarted).at(9999), "Uninstall #2 retry 1"),
        (away().edit(json!({"jobVars": {"image": "old"}})).ran(IncompatibleRunner), "Uninstall #2 retry 1"),
        (without_job(away()).at(99), "Uninstall #2 retry 1"),
        (without_job(away().edit(json!({"retries": 0}))), "RemoveFinalizer"),
        (away().with(|world| world.facts.account_missing = true), "RemoveFinalizer"),
    ]);
}

#[test]
fn a_pod_that_was_given_up_must_stop_before_its_helmchart_goes() {
    let given_up = || {
        World::new()
            .blocked()
            .deleted()
            .with(|world| record::abandon(&mut world.status, &world.stored.chart, second(0)))
    };
    check([
        (given_up().with(|world| world.facts.unfinished_pod = Some("p".into())), "Waiting Progressing"),
        (given_up().record(1, State::Unfinished), "Uninstall #2 retry 0"),
        (given_up(), "RemoveFinalizer"),
    ]);
    assert!(given_up().observe(|observed| decide(observed).needs_confirmed_facts(observed)));
}

fn depending_on(name: &str) -> Value {
    json!({"dependsOn": [{"name": name}]})
}

/// Another HelmChart, Ready until `change` is made.
fn peer(name: &str, spec: Value, change: impl FnOnce(&mut HelmChart)) -> Arc<Stored> {
    let mut chart = settled(chart(spec), Stage::Ready, Installed);
    chart.metadata.name = Some(name.into());
    change(&mut chart);
    Arc::new(Stored { chart, ..Stored::default() })
}

#[test]
fn a_run_waits_until_everything_upstream_is_ready_for_its_current_inputs() {
    let new = || World::new().spec(depending_on("db"));
    let (ready, waiting) = (|name| peer(name, json!({}), |_| {}), "Waiting DependencyNotReady");
    let edited = |name| peer(name, json!({}), |chart| chart.metadata.generation = Some(2));
    let mut secret_changed =
        new().upstream(peer("db", json!({"valuesFrom": [{"secretRef": {"name": "s"}}]}), |_| {}));
    let secret = Reference { kind: DataKind::Secret, key: Key::new("shop", "s") };
    secret_changed.facts.upstream.versions.insert(secret, Some("8".into()));
    check([
        (new(), waiting),
        (new().upstream(ready("db")), "Apply #1 retry 0"),
        (new().upstream(edited("db")), waiting),
        (secret_changed, waiting),
        (new().upstream(peer("db", depending_on("crds"), |_| {})).upstream(edited("crds")), waiting),
        (installed().spec(depending_on("db")), "Ready Installed"),
        (new().upstream(peer("db", depending_on("web"), |_| {})), "Stalled DependencyCycle"),
        (World::new().spec(depending_on("web")), "Stalled DependencyCycle"),
        (World::new().with(|world| world.facts.pipeline = PipelineState::Deleting), "Waiting Progressing"),
    ]);
}

#[test]
fn drift_and_checks_start_only_the_runs_that_were_asked_for() {
    let correcting = || installed().spec(json!({"drift": {"mode": "Correct"}}));
    let fought = || {
        (0..3)
            .fold(correcting(), |world, _| world.record(2, State::Other).ran(Upgraded))
            .record(2, State::Other)
    };
    let hourly = || installed().spec(json!({"interval": "1h"})).at(3601);
    let newest = json!({"interval": "1h", "retries": 0, "chart": {"url": "oci://example.com/web", "upgradePolicy": "Newest"}});
    let following = || World::new().spec(newest.clone()).ran(Installed).at(3601);
    let found = |corrected| Some(DriftInfo { message: "ConfigMap".into(), corrected });
    for (row, (world, step, drifted)) in [
        (installed().record(1, State::Completed), "Ready Installed", "NoDrift"),
        (installed().record(2, State::Other), "Ready Installed", "ReleaseChanged"),
        (
            installed()
                .record(1, State::Completed)
                .with(|world| world.facts.records.as_mut().unwrap().extend_from_within(..)),
            "Ready Installed",
            "ReleaseChanged",
        ),
        (installed().record(2, State::Completed), "Ready Installed", "ReleaseChanged"),
        (
            installed().spec(json!({"drift": {"mode": "Ignore"}})).record(2, State::Other),
            "Ready Installed",
            "Ignored",
        ),
        (World::new().ran(ChartNotFound).record(2, State::Other), "Stalled ChartNotFound", "ReleaseChanged"),
        (
            correcting().with(|world| world.facts.records = Some(Vec::new())),
            "Apply #2 retry 0",
            "ReleaseChanged",
        ),
        (correcting().record(2, State::Unfinished), "Ready Installed", "ReleaseChanged"),
        (fought().at(9), "Ready Upgraded", "ReleaseChanged"),
        (fought().at(10), "Apply #5 retry 0", "ReleaseChanged"),
        (hourly().at(0), "Ready Installed", "NoDrift"),
        (hourly(), "Check #2 retry 0", "NoDrift"),
        (hourly().spec(json!({"interval": "1h", "suspend": true})), "Ready Installed", "NoDrift"),
        (hourly().pod(Runner::Running), "Ready Installed", "NoDrift"),
        (hourly().pod(Runner::Running).edited(), "Running Progressing", "NoDrift"),
        (hourly().blocked().edited(), "Abandon", "NoDrift"),
        (hourly().pod(Runner::Running).edit(json!({"suspend": true})), "Ready Installed", "NoDrift"),
        (hourly().reported(Unchanged, 1, found(false)), "Ready Installed", "ObjectsChanged"),
        (hourly().reported(Unchanged, 1, found(true)), "Ready Installed", "Corrected"),
        (hourly().reported(Forbidden, 7, None), "Ready Installed", "CheckFailed"),
        (following().reported(Upgraded, 2, None), "Ready Upgraded", "NoDrift"),
        (following().reported(NotReady, 2, None), "Stalled NotReady", "NoDrift"),
        (following().reported(NotReady, 2, None).at(7202), "Apply #3 retry 0", "NoDrift"),
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!([world.summary(), world.observe(drift::statement).reason], [step, drifted], "row {row}");
    }
}

#[test]
fn kloudlites_helmcharts_are_taken_over_even_while_being_deleted() {
    let theirs = || {
        World::new().with(|world| *world.stored.chart.finalizers_mut() = vec![kloudlite::FINALIZER.into()])
    };
    let inherit = |world: &mut World| record::inherit(&mut world.status);
    check([
        (theirs(), "Inherit"),
        (theirs().with(inherit), "AddFinalizer"),
        (World::new().with(|world| world.facts.kloudlite_job = Some("j".into())), "Waiting ReleaseBusy"),
        (theirs().deleted(), "Inherit"),
        (theirs().deleted().with(inherit), "Uninstall #1 retry 0"),
        (theirs().deleted().with(inherit).ran(Uninstalled), "RemoveFinalizer"),
    ]);
}
