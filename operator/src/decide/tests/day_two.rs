//! Approval and superseding.

use helm_job_api::{
    names::{APPROVE_ANNOTATION, ROLLBACK_ANNOTATION},
    report::PlanInfo,
};

use super::*;

impl World {
    /// Merges into the spec, as an edit does.
    pub(super) fn edit(mut self, changes: Value) -> Self {
        let mut spec = json!(self.stored.chart.spec);
        spec.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        *self.stored.chart.metadata.generation.get_or_insert(0) += 1;
        self.spec(spec)
    }

    pub(super) fn annotated(self, key: &str, value: &str) -> Self {
        self.with(|world| drop(world.stored.chart.annotations_mut().insert(key.into(), value.into())))
    }

    pub(super) fn planned(self, digest: &str) -> Self {
        let plan = Some(PlanInfo { digest: digest.into(), ..PlanInfo::default() });
        let report =
            Report { plan, outcome: helm_job_api::Outcome::Succeeded, ..Report::new(AwaitingApproval, "") };
        self.pod(Runner::Running)
            .with(|world| record::finish(&mut world.status, &world.stored.chart, report, world.facts.now))
    }

    pub(super) fn plan_id(&self) -> String {
        self.status.plan.as_ref().unwrap().id.clone()
    }

    pub(super) fn approved(self) -> Self {
        let id = self.plan_id();
        self.annotated(APPROVE_ANNOTATION, &id)
    }

    pub(super) fn voided(self) -> Self {
        assert_eq!(self.summary(), "VoidPlan");
        self.with(|world| world.status.plan = None)
    }

    pub(super) fn secret_written(self, version: &str) -> Self {
        let secret = Reference { kind: DataKind::Secret, key: Key::new("shop", "values") };
        self.with(|world| drop(world.facts.versions.insert(secret, Some(version.into()))))
    }
}

fn manual() -> Value {
    json!({"approval": "Manual"})
}

fn awaiting() -> World {
    World::new().edit(manual()).planned("a")
}

#[test]
fn only_the_plan_that_is_named_runs_and_its_retries_keep_the_approval() {
    check([
        (installed().edit(manual()), "Ready Installed"),
        (awaiting().at(99_999), "Suspended AwaitingApproval"),
        (awaiting().annotated(APPROVE_ANNOTATION, "other"), "Suspended AwaitingApproval"),
        (awaiting().approved(), "Apply #2 retry 0 approved"),
        (awaiting().approved().ran(NotReady).at(10), "Apply #3 retry 1 approved before"),
        (awaiting().approved().ran(NotReady).edit(json!({"wait": false})), "Apply #3 retry 0"),
        (awaiting().approved().ran(Installed).force("x"), "Apply #3 retry 0 forced"),
        (awaiting().approved().planned("b"), "Suspended AwaitingApproval"),
        (awaiting().deleted().voided(), "RemoveFinalizer"),
    ]);
}

#[test]
fn a_plan_is_void_once_anything_under_it_changes() {
    check([
        (awaiting().approved().edit(json!({"wait": false})).voided(), "Apply #2 retry 0"),
        (awaiting().approved().edit(json!({"retries": 9})).voided(), "Apply #2 retry 0"),
        (awaiting().approved().record(1, State::Other), "Apply #2 retry 0"),
        (awaiting().record(1, State::Other).planned("b"), "Suspended AwaitingApproval"),
        (awaiting().edit(json!({"suspend": true})).voided(), "Suspended Suspended"),
        (awaiting().edit(json!({"approval": "Automatic"})).voided(), "Apply #2 retry 0"),
    ]);
}

#[test]
fn a_write_to_a_referenced_object_keeps_an_approval_unless_the_plan_then_differs() {
    let written = || awaiting().approved().secret_written("2");
    let failed = |reason| awaiting().approved().ran(reason).secret_written("2");
    check([
        (written(), "Apply #2 retry 0"),
        (written().planned("a"), "Apply #3 retry 0 approved"),
        (written().planned("b"), "Suspended AwaitingApproval"),
        (failed(NotReady), "Apply #3 retry 0 approved before"),
        (failed(Superseded), "Apply #3 retry 0"),
        (failed(Installed), "Apply #3 retry 0"),
    ]);
}

#[test]
fn an_approved_run_that_stops_at_the_same_plan_needs_another_approval_and_may_have_written() {
    let again = || awaiting().approved().planned("a");
    assert_ne!(again().plan_id(), awaiting().plan_id());
    check([
        (again(), "Suspended AwaitingApproval"),
        (awaiting().approved().ran(NotReady).at(10).planned("a"), "Suspended AwaitingApproval"),
        (again().approved(), "Apply #3 retry 0 approved"),
        (again().deleted().voided(), "Uninstall #3 retry 0"),
    ]);
}

#[test]
fn a_plan_keeps_its_id_only_while_it_stays_the_same() {
    let first = || World::new().edit(json!({"approval": "Manual", "interval": "10s"})).planned("a");
    assert_eq!(first().at(20).planned("a").plan_id(), first().plan_id());
    assert_ne!(first().at(20).planned("b").at(40).planned("a").plan_id(), first().plan_id());
}

#[test]
fn an_approved_correction_that_was_given_up_starts_again() {
    let spec = json!({"approval": "Manual", "interval": "1h", "drift": {"mode": "Correct"}});
    let approved = || {
        World::new()
            .edit(spec.clone())
            .planned("a")
            .approved()
            .ran(Installed)
            .at(7200)
            .planned("b")
            .approved()
    };
    let abandoned = || {
        approved()
            .committed()
            .with(|world| record::abandon(&mut world.status, &world.stored.chart, world.facts.now))
    };
    check([
        (approved(), "Check #4 retry 0 approved"),
        (abandoned(), "Check #5 retry 0 approved before"),
        (abandoned().edit(json!({"suspend": true})), "Ready Installed"),
        (approved().reported(PodNotStarted, 0, None), "Ready Installed"),
    ]);
}

#[test]
fn a_correction_that_is_no_longer_wanted_leaves_the_helmchart_ready() {
    let drifted = || {
        installed().edit(json!({"approval": "Manual", "drift": {"mode": "Correct"}})).record(2, State::Other)
    };
    check([
        (drifted(), "Check #2 retry 0"),
        (drifted().planned("a").approved(), "Check #3 retry 0 approved"),
        (drifted().planned("a").edit(json!({"suspend": true})).voided(), "Ready Installed"),
        (drifted().planned("a").edit(json!({"drift": {}})).voided().ran(Unchanged), "Ready Installed"),
    ]);
}

#[test]
fn a_run_is_told_only_of_something_newer_that_can_start() {
    let running = || World::new().pod(Runner::Running);
    let (edit, suspend) = (|| json!({"helmValues": {"a": 1}}), || json!({"suspend": true}));
    let rereading =
        || running().secret_written("2").with(|world| world.status.last_run.as_mut().unwrap().rereads = true);
    let after_yielding = || World::new().ran(Superseded).pod(Runner::Running);
    let rolling_back = || World::new().edit(json!({"onFailure": "Rollback"})).pod(Runner::Running);
    check([
        (rolling_back().edit(edit()), "Supersede"),
        (rolling_back().edit(json!({"jobVars": {"image": "typo"}})), "Running Progressing"),
        (rolling_back().edit(edit()).edit(json!({"approval": "Manual"})), "Running Progressing"),
        (rolling_back().edit(edit()).edit(json!({"onFailure": "Keep"})), "Running Progressing"),
        (running().edit(edit()), "Supersede"),
        (running().secret_written("2"), "Reread"),
        (running().secret_written("2").edit(json!({"retries": 9})), "Reread"),
        (running().edit(json!({"wait": true, "release": {"name": "web"}})), "Reread"),
        (rereading(), "Running Progressing"),
        (rereading().edit(edit()), "Supersede"),
        (running().force("x"), "Supersede"),
        (running().edit(edit()).told(), "Running Progressing"),
        (running().edit(json!({"timeout": "9m"})), "Running Progressing"),
        (running().edit(json!({"timeout": "0s", "wait": false})), "Running Progressing"),
        (running().edit(edit()).edit(suspend()), "Running Progressing"),
        (running().edit(edit()).edit(json!({"dependsOn": [{"name": "db"}]})), "Running Progressing"),
        (running().edit(suspend()).annotated(ROLLBACK_ANNOTATION, "1"), "Supersede"),
        (after_yielding().secret_written("3"), "Running Progressing"),
        (after_yielding().edit(edit()), "Supersede"),
        (World::new().edit(json!({"retries": 0})).ran(Superseded), "Apply #2 retry 0"),
    ]);
}

#[test]
fn a_request_need_not_force_and_is_followed_by_a_check() {
    let hourly = || installed().edit(json!({"interval": "1000h"})).force("if-needed/1");
    check([
        (hourly(), "Apply #2 retry 0"),
        (hourly().ran(Unchanged), "Check #3 retry 0"),
        (hourly().ran(Unchanged).ran(Unchanged), "Ready Unchanged"),
        (hourly().ran(Corrected), "Check #3 retry 0"),
    ]);
}
