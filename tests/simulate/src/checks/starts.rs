//! Whether a run should have begun.

use std::sync::Arc;

use helm_job_promises::{Finding, Promise};

use super::{
    Checks,
    view::{action, active_run, chart_with_uid, holds, is_unwritten, last_run, pipeline_of},
};
use serde_json::Value;

use crate::{
    declared::Declared,
    names::{FORCE, HELMCHART_UID, ROLLBACK, ROLLED_BACK_TO},
    runner::Run,
    store::{Actor, Key, Kind, Object, Store, Time, text},
};

impl Checks {
    /// A run may have waited for its Job since long before.
    pub(super) fn see_new_job(&mut self, job: &Object, store: &Store) {
        let is_its_run = |run: &Value| {
            run["shared"]["jobName"] == job.key.name.as_str() && run["shared"]["isFirst"] == true
        };
        let is_for = |chart: &&Arc<Object>| {
            job.label(HELMCHART_UID) == Some(&chart.uid) || active_run(chart).is_some_and(is_its_run)
        };
        let Some(chart) = store.all(Kind::HelmChart).find(is_for) else { return };
        let declared = Declared::of(&chart.json);
        // The Job may have been decided on before this spec.
        if self.lives[&chart.uid].edited + self.pass() >= store.now {
            return;
        }
        if chart.spec()["suspend"] == true && action(last_run(chart)) != "Rollback" {
            let detail = format!("{} was made while {} was suspended", job.key, chart.key);
            let finding = Finding::new(Promise::OnlyThePlan, "job-while-suspended", detail);
            self.report(declared, finding);
        }
        let is_apply = action(last_run(chart)) == "Apply";
        if let Some(key) = declared.dependencies().find(|key| is_apply && !self.may_seem_ready(key, store)) {
            let detail =
                format!("{} was made for {} while {key} was not Ready for its inputs", job.key, chart.key);
            self.report(declared, Finding::new(Promise::OnlyThePlan, "closed-gate", detail));
        }
    }

    /// The operator has recorded a new run in status.
    pub(super) fn see_start(&mut self, old: &Object, chart: &Object, store: &Store) {
        let declared = Declared::of(&chart.json);
        let run = last_run(chart);
        let what = format!("run {} of {}", run["number"], chart.key);
        let mut broken = Vec::new();
        if declared.spec["suspend"] == true {
            broken.push(("run-while-suspended", format!("{what} began while it was suspended")));
        }
        let is_rolled_back =
            self.lives[&chart.uid].is_rolled_back || chart.annotation(ROLLED_BACK_TO).is_some();
        if is_rolled_back && action(run) != "Uninstall" {
            broken.push(("rollback-undone", format!("{what} began after a rollback that nobody resumed")));
        }
        if let Some(key) = self.follower_behind(declared, run, store) {
            broken
                .push(("followed-out-of-turn", format!("{what} may take a version that {key} has not met")));
        }
        if let Some(id) = run["approval"]["plan"]["id"].as_str().filter(|id| !self.approved.contains(*id)) {
            broken
                .push(("unapproved-plan", format!("{what} may carry out plan {id}, which nobody approved")));
        }
        if action(run) == "Uninstall" {
            self.judge_uninstall(chart);
        }
        if action(run) == "Apply" {
            for key in declared.dependencies().filter(|key| !self.may_seem_ready(key, store)) {
                broken
                    .push(("closed-gate", format!("{what} began while {key} was not Ready for its inputs")));
            }
            for key in declared.dependencies().filter(|key| self.lacks_edit_of_pipeline(key, chart, store)) {
                let detail = format!("{what} began while {key} lacked an earlier edit of its pipeline");
                broken.push(("closed-gate", detail));
            }
            let has_succeeded = last_run(old)["result"]["succeeded"] == true;
            if has_succeeded && declared.drift_mode() != "Correct" && !self.has_changed_since_run(old) {
                broken.push(("needless-run", format!("{what} began although nothing had changed")));
            }
        }
        for (check, detail) in broken {
            self.report(declared, Finding::new(Promise::OnlyThePlan, check, detail));
        }
    }

    /// A dependency that follows versions, and has yet to have its turn at one that this run may take.
    fn follower_behind(&self, declared: Declared, run: &Value, store: &Store) -> Option<Key> {
        let patch = |version: &str| version.rsplit('.').next().and_then(|it| it.parse::<u32>().ok());
        let is_behind = |key: &Key| {
            let Some(other) = store.get(key).filter(|other| holds(other, "Ready")) else { return false };
            let follows = Declared::of(&other.json).follows_newest() && !other.spec()["interval"].is_null();
            let has_settled = self.lives[&other.uid].edited + self.pass() < store.now;
            let deployed = patch(text(&other.status()["chart"]["version"]));
            let is_ahead = run["clearedVersion"]
                .as_str()
                .is_none_or(|cleared| deployed.is_some() && patch(cleared) > deployed);
            follows && has_settled && is_ahead
        };
        let may_upgrade =
            declared.follows_newest() && action(run) != "Uninstall" && run["onlyHealth"] != true;
        declared.dependencies().filter(|_| may_upgrade).find(is_behind)
    }

    /// Whether a dependency may have been Ready for its inputs when the operator last had to look.
    fn may_seem_ready(&self, key: &Key, store: &Store) -> bool {
        let Some(dependency) = store.get(key).filter(|dependency| holds(dependency, "Ready")) else {
            return self.ready_until.get(key).is_some_and(|until| *until + self.pass() > store.now);
        };
        let recorded = self.lives[&dependency.uid].run_recorded;
        let is_overdue = |changed: Time| recorded < changed && changed + self.pass() < store.now;
        !self.changes_of_data(dependency).any(is_overdue)
    }

    /// Whether a dependency lacks what its pipeline has declared since before the dependent's own last edit.
    fn lacks_edit_of_pipeline(&self, key: &Key, dependent: &Object, store: &Store) -> bool {
        let Some(step) = store.get(key) else { return false };
        pipeline_of(step, store).is_some_and(|pipeline| {
            self.lives[&pipeline.uid].edited < self.lives[&dependent.uid].edited
                && !dependent.is_owned_by(pipeline)
                && is_unwritten(step, store)
        })
    }

    fn changes_of_data(&self, chart: &Object) -> impl Iterator<Item = Time> {
        let followed = Declared::of(&chart.json).followed();
        followed.into_iter().filter_map(|key| self.changed.get(&key).copied())
    }

    /// Whether anything that may call for a run is not as the newest run had it.
    fn has_changed_since_run(&self, chart: &Object) -> bool {
        let recorded = self.lives[&chart.uid].run_recorded;
        last_run(chart)["generation"] != chart.generation()
            || chart.annotation(FORCE).is_some_and(|token| token != text(&chart.status()["forceToken"]))
            || chart.annotation(FORCE) == Some("true")
            || chart.annotation(ROLLED_BACK_TO).is_some()
            || !chart.status()["promoted"].is_null()
                && chart.status()["promoted"]["digest"] != chart.status()["chart"]["digest"]
            || self.changes_of_data(chart).any(|changed| changed + self.pass() > recorded)
    }

    /// The operator has told a run to give up its wait.
    pub(super) fn see_supersede_signal(&mut self, chart: &Object) {
        if active_run(chart).is_some()
            && !self.has_changed_since_run(chart)
            && chart.annotation(ROLLBACK).is_none()
        {
            let detail = format!("the run of {} was superseded although nothing had changed", chart.key);
            self.report(
                Declared::of(&chart.json),
                Finding::new(Promise::OnlyThePlan, "needless-supersede", detail),
            );
        }
    }

    pub(super) fn see_run_begin(&mut self, run: &Run, store: &Store, runs: &[Run]) {
        let declared = run.declared();
        let what = format!("run {} of {}", run.number(), declared.identity());
        self.life(run.chart_uid()).has_had_run = true;
        if self.deleted_by.get(&run.input.uid) == Some(&Actor::Operator) {
            self.with_taken_back_run.insert(declared.release());
            let detail = format!("{what} started after the operator had taken it back");
            let finding = Finding::new(Promise::OneOwner, "taken-back-run-started", detail);
            return self.report(declared, finding);
        }
        let siblings = runs[..run.index].iter().filter(|other| other.chart_uid() == run.chart_uid());
        // Whoever deletes the only trace of a run stops it, and has it done again.
        let has_trace = |other: &&Run| {
            !self.was_deleted_by_others(&other.input.uid)
                && (other.uses_inbox || !self.was_deleted_by_others(&other.job_uid))
        };
        for other in Vec::from_iter(siblings.filter(has_trace)) {
            if other.number() == run.number() {
                self.report(
                    declared,
                    Finding::new(Promise::OneOwner, "run-repeated", format!("{what} started twice")),
                );
            } else if !other.has_ended() && !other.is_stopped {
                let detail = format!("{what} started while run {} was at work", other.number());
                self.report(declared, Finding::new(Promise::OneOwner, "runs-overlap", detail));
            }
        }
        let Some(chart) = chart_with_uid(store, run.chart_uid()) else { return };
        let is_as_recorded =
            last_run(chart)["number"] == run.number() && last_run(chart)["generation"] == chart.generation();
        let needs_approval = chart.spec()["approval"] == "Manual"
            && !chart.is_deleting
            && action(last_run(chart)) != "Rollback";
        if is_as_recorded && needs_approval && declared.spec["approval"] != "Manual" {
            let detail = format!("{what} was not told that it needs approval");
            self.report(declared, Finding::new(Promise::OnlyThePlan, "unapproved-plan", detail));
        }
    }
}
