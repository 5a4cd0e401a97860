//! What status says of a release, against its records and its workloads.

use helm_job_api::{
    report::{ChartInfo, HealthInfo, HealthWatch},
    status::LastHealth,
};

use super::*;
use crate::{
    decide::{deployed, health},
    model::workload::{WorkloadId, WorkloadView},
};

fn version(version: &str, revision: u32) -> Option<ChartInfo> {
    Some(ChartInfo { name: "web".into(), version: version.into(), revision, ..ChartInfo::default() })
}

impl World {
    fn ended(self, reason: Reason, revision: u32, chart: &str, deployed: Option<ChartInfo>) -> Self {
        let release = Some(ReleaseInfo { revision, ..ReleaseInfo::default() });
        let report =
            Report { release, chart: version(chart, 0), deployed, ..Report::new(reason, "the cause") };
        self.pod(Runner::Running).with(|world| {
            record::finish(&mut world.status, &world.stored.chart, report, world.facts.now);
            world.facts = Facts::at(world.facts.now);
        })
    }

    fn shown_readiness(&self) -> String {
        let Decision::Rest(readiness) = self.decision() else { return self.summary() };
        let readiness = self.observe(|observed| deployed::unless_gone(observed, readiness));
        format!("{:?} {}", readiness.stage, readiness.reason)
    }

    /// A run has found this at second 0, and all else healthy if `others`.
    fn found(self, is_healthy: bool, others: bool) -> Self {
        let watch = Some(HealthWatch {
            workloads: Some(vec!["Deployment/web".into()]),
            others: Some(others),
            is_partial: false,
        });
        let found = HealthInfo { healthy: Some(is_healthy), message: "the run's words".into(), watch };
        let last = LastHealth { found, revision: 1, at: Some(Time(second(0))), is_migrated: false };
        self.with(|world| {
            health::dated(&last).set(&mut world.status.conditions, 1, second(0));
            world.status.last_health = Some(last);
        })
    }

    /// `None` if the Deployment is gone, and else since when it has had no pod, if it has none.
    fn workload(self, state: Option<Option<i64>>) -> Self {
        let view = state.map(|short_since| WorkloadView {
            release: Key::new("shop", "web"),
            shortfall: short_since.map(|_| "has no pod".into()),
            short_since: short_since.map(second),
        });
        let id = WorkloadId::parse("Deployment/web", "shop").unwrap();
        self.with(|world| world.facts.workloads = Some([(id, view)].into()))
    }
}

#[test]
fn a_helmchart_whose_release_is_gone_is_not_ready() {
    let gone = |world: World| world.with(|world| world.facts.records = Some(Vec::new()));
    let hourly = || installed().spec(json!({"interval": "1h"})).at(3601);
    for (row, (world, expected)) in [
        (installed().record(1, State::Completed), "Ready Installed"),
        (gone(installed()), "Stalled ReleaseMissing"),
        (gone(installed().spec(json!({"drift": {"mode": "Ignore"}}))), "Stalled ReleaseMissing"),
        (gone(hourly().pod(Runner::Running)), "Stalled ReleaseMissing"),
        (hourly().ended(Unchanged, 0, "", Some(ChartInfo::default())), "Stalled ReleaseMissing"),
        (gone(installed()).force("if-needed/1"), "Apply #2 retry 0"),
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(world.shown_readiness(), expected, "row {row}");
    }
}

#[test]
fn the_version_is_that_of_the_deployed_revision() {
    let first = || World::new().ended(Installed, 1, "1.0.0", None);
    let noted = |world: &mut World| {
        world.facts.records.as_mut().unwrap()[0].chart = version("0.9.0", 0).map(Box::new)
    };
    for (row, (world, expected)) in [
        (first().record(1, State::Completed), version("1.0.0", 1)),
        (World::new().ended(NotReady, 1, "1.0.0", Some(ChartInfo::default())), version("", 0)),
        (World::new().ended(OwnedByOther, 0, "1.0.0", None), version("", 0)),
        (first().edited().ended(HookFailed, 2, "2.0.0", version("1.0.0", 1)), version("1.0.0", 1)),
        (first().edited().ended(ScriptFailed, 2, "2.0.0", version("2.0.0", 2)), version("2.0.0", 2)),
        (first().edited().ended(RolledBack, 3, "2.0.0", version("1.0.0", 3)), version("1.0.0", 3)),
        (first().edited().ran(RunnerDied).record(2, State::Other), version("", 2)),
        (first().record(2, State::Other), version("", 2)),
        (first().record(2, State::Other).with(noted), version("0.9.0", 2)),
        (
            first().with(|world| world.status.chart = version("1.0.0", 0)).record(1, State::Completed),
            version("1.0.0", 1),
        ),
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(world.observe(deployed::chart), expected, "row {row}");
    }
}

#[test]
fn healthy_follows_the_workloads_and_says_how_old_the_rest_is() {
    let healthy = || installed().found(true, true);
    for (row, (world, holds, words)) in [
        (healthy(), Some(true), "every object was healthy at 1970-01-01T00:00:00Z"),
        (healthy().workload(Some(None)), Some(true), "its workloads are healthy"),
        (healthy().workload(Some(Some(50))).at(59), Some(true), "its workloads are healthy"),
        (healthy().workload(Some(Some(50))).at(60), Some(false), "Deployment `web` has no pod"),
        (healthy().workload(None), Some(false), "Deployment `web` is missing"),
        (healthy().edited().pod(Runner::Running).workload(None), Some(true), "healthy"),
        (installed().found(false, true).workload(Some(Some(0))), Some(false), "has no pod"),
        (installed().found(false, true).workload(Some(None)), Some(true), "its workloads are healthy"),
        (installed().found(false, false).workload(Some(None)), Some(false), "the run's words\nas of 1970"),
        (healthy().record(2, State::Other).workload(Some(None)), None, "someone else"),
        (healthy().with(|world| world.facts.records = Some(Vec::new())), Some(false), "not installed"),
    ]
    .into_iter()
    .enumerate()
    {
        let statement = world.observe(health::statement).unwrap();
        assert!(statement.holds == holds && statement.message.contains(words), "row {row}: {statement:?}");
        assert!(row == 5 || world.summary() == "Ready Installed", "row {row} starts a Job");
    }
}

#[test]
fn a_verdict_of_format_2_costs_a_job_only_if_it_was_bad_and_may_be_out_of_date() {
    let migrated = |is_healthy| {
        installed().found(is_healthy, true).at(99).with(|world| {
            world.status.last_health = None;
            health::migrate(&mut world.status);
        })
    };
    check([
        (migrated(true).workload(Some(None)), "Ready Installed"),
        (migrated(true).workload(Some(Some(0))), "Ready Installed"),
        (migrated(false).workload(Some(Some(0))), "Ready Installed"),
        (migrated(false).workload(Some(None)), "Check #2 retry 0 for health"),
    ]);
    let listed = migrated(true).workload(Some(None)).observe(health::completed_watch).unwrap().workloads;
    assert_eq!(listed.unwrap(), ["Deployment/web"]);
}

#[test]
fn a_lost_check_is_retried_and_is_a_failed_apply_if_it_has_written() {
    let newest = json!({"interval": "1000h", "retries": 1, "chart": {"url": "oci://example.com/web", "upgradePolicy": "Newest"}});
    let hours = 1000 * 3600 + 1;
    let checking = || World::new().spec(newest.clone()).ran(Installed).at(hours);
    let as_other_account = || checking().committed().edit(json!({"serviceAccountName": "other"}));
    let lost = Report::new(RunnerDied, "");
    let is_upgrade = |world: World| world.observe(|observed| record::is_lost_upgrade(observed, &lost));
    assert!(is_upgrade(checking().pod(Runner::Running).record(2, State::Unfinished)));
    assert!(is_upgrade(checking().pod(Runner::Running)), "records that are not watched prove nothing");
    assert!(!is_upgrade(checking().pod(Runner::Running).record(1, State::Completed)));
    check([
        (as_other_account(), "Abandon"),
        (
            as_other_account()
                .with(|world| record::abandon(&mut world.status, &world.stored.chart, second(hours))),
            "Check #3 retry 0",
        ),
        (checking().ran(RunnerDied).at(hours + 9), "Ready Installed"),
        (checking().ran(RunnerDied).at(hours + 10), "Check #3 retry 1"),
        (checking().ran(RunnerDied).at(hours + 10).ran(RunnerDied).at(hours + 99), "Ready Installed"),
    ]);
}

#[test]
fn a_refused_login_is_tried_again_past_the_retries() {
    let refused = || World::new().spec(json!({"retries": 0})).ran(Unauthorized);
    check([
        (World::new().ran(Unauthorized).at(10), "Apply #2 retry 1"),
        (refused().at(599), "Stalled Unauthorized"),
        (refused().at(600), "Apply #2 retry 1"),
    ]);
}

#[test]
fn a_force_token_from_a_backup_forces_nothing() {
    let restored = |token| {
        World::new()
            .force(token)
            .with(|world| world.stored.chart.metadata.creation_timestamp = Some(Time(second(100))))
    };
    check([
        (restored("1970-01-01T00:00:50Z"), "SkipForceToken(\"1970-01-01T00:00:50Z\")"),
        (restored("build-7"), "SkipForceToken(\"build-7\")"),
        (restored("build-7").with(|world| world.status.force_token = "build-7".into()), "Apply #1 retry 0"),
        (restored("1970-01-01T00:02:00Z"), "Apply #1 retry 0 forced"),
        (restored("true"), "Apply #1 retry 0 forced"),
    ]);
}

#[test]
fn a_stuck_deletion_shows_its_cause_during_a_retry() {
    let retrying = installed().deleted().ended(ScriptFailed, 1, "1.0.0", None).at(10).pod(Runner::Running);
    let Decision::Rest(readiness) = retrying.decision() else { panic!("{}", retrying.summary()) };
    assert_eq!((readiness.stage, readiness.reason.as_str()), (Stage::Running, "ScriptFailed"));
    assert!(readiness.message.starts_with("the cause\n") && readiness.message.contains("(retry 1)"));
}

#[test]
fn the_revision_that_is_shown_follows_the_records_also_after_a_failed_run() {
    let failed = || World::new().ran(ScriptFailed);
    let gone = failed().with(|world| world.facts.records = Some(Vec::new()));
    for (world, expected) in [
        (failed(), 1),
        (failed().record(1, State::Completed), 1),
        (failed().record(2, State::Unfinished), 2),
        (gone, 0),
    ] {
        assert_eq!(world.observe(crate::decide::deployed::shown).revision, expected);
    }
}
