//! Whether the operator does as people have asked: a rollback once, a suspension until its end, an approval in their name.

use helm_job_promises::{Finding, Promise};
use serde_json::Value;

use super::{Checks, view::last_run};
use crate::{
    declared::Declared,
    names::{APPROVE, APPROVED_BY, APPROVER, ROLLBACK, SUSPENSION},
    runner::Run,
    store::{Actor, Change, Kind, Object, START, Store, text},
};

fn end_of_suspension(object: &Object) -> Option<jiff::Timestamp> {
    text(&serde_json::from_str::<Value>(object.annotation(SUSPENSION)?).ok()?["until"]).parse().ok()
}

impl Checks {
    pub(super) fn see_request_of_user(&mut self, change: &Change) {
        let (Some(old), new) = (change.old.as_deref(), &change.new) else { return };
        if change.actor == Actor::User
            && new.annotation(ROLLBACK).is_some_and(|it| old.annotation(ROLLBACK) != Some(it))
        {
            self.life(&new.uid).rollbacks += 1;
        }
        let has_resumed = change.actor == Actor::Operator
            && old.spec()["suspend"] == true
            && new.spec()["suspend"] != true
            && old.owners().is_empty()
            && new.owners().is_empty();
        if has_resumed && end_of_suspension(old).is_none_or(|end| START + change.time < end) {
            let detail = format!("the operator resumed {} before its time", new.key);
            self.findings.push(Finding::new(Promise::OnlyThePlan, "resumed-early", detail));
        }
        let plan = new.status()["plan"]["id"].as_str().filter(|id| old.status()["plan"]["id"] != *id);
        if plan.is_some() && plan != new.annotation(APPROVE) && new.annotation(APPROVED_BY).is_some() {
            let detail = format!("{} shows a new plan beside the name of an earlier approval", new.key);
            self.findings.push(Finding::new(Promise::TrueReports, "approver-untrue", detail));
        }
    }

    /// For a run that the operator has just recorded.
    pub(super) fn see_approver(&mut self, chart: &Object) {
        let approval = &last_run(chart)["approval"];
        let is_named = self.approved_by_name.contains(text(&approval["plan"]["id"]));
        if !approval["by"].is_null() && (approval["by"] != APPROVER || !is_named) {
            let detail =
                format!("{} has the approval {approval}, which was given by no such name", chart.key);
            self.report(
                Declared::of(&chart.json),
                Finding::new(Promise::TrueReports, "approver-untrue", detail),
            );
        }
    }

    /// A rollback has written its revision.
    pub(super) fn see_rollback(&mut self, run: &Run) {
        let life = self.life(run.chart_uid());
        life.is_rolled_back = true;
        match life.rollbacks.checked_sub(1) {
            Some(left) => life.rollbacks = left,
            None => {
                let detail =
                    format!("{} was rolled back more often than was asked for", run.declared().identity());
                self.report(run.declared(), Finding::new(Promise::OnlyThePlan, "rollback-unasked", detail));
            }
        }
    }

    pub(super) fn unanswered_requests(&self, store: &Store) -> Vec<Finding> {
        let judge = |object: &Object| {
            let lacks_result =
                object.annotation(ROLLBACK).is_some() && object.status()["rollback"]["result"].is_null();
            let (check, what) = match () {
                () if end_of_suspension(object).is_some() => {
                    ("suspension-outlasts", "is still suspended until a time")
                }
                () if lacks_result => ("rollback-ignored", "has no answer to its request for a rollback"),
                () => return None,
            };
            Some(Finding::new(Promise::ItEnds, check, format!("{} {what}", object.key)))
        };
        store.all(Kind::HelmChart).chain(store.all(Kind::HelmPipeline)).filter_map(|it| judge(it)).collect()
    }
}
