//! Once the faults have ended, each wave must be done, or wait for something that only a person can change.

use std::collections::BTreeSet;

use helm_job_promises::{Finding, Promise};

use super::{
    view::{has_spec_of, holds, is_as_left, is_watched, reason, says, version},
    waves::{chart_for, is_paused, may_have_failed, nearest},
};
use crate::{
    declared::{Declared, healthy_for},
    history::Window,
    steps::{self, Step},
    store::{Object, Store, items, number, text},
};

struct Rollout<'a> {
    pipeline: &'a Object,
    steps: &'a [Step<'a>],
    store: &'a Store,
}

impl<'a> Rollout<'a> {
    fn members(&self, index: usize) -> Vec<Option<&'a Object>> {
        self.steps[index].releases.iter().map(|it| chart_for(it, self.pipeline, self.store)).collect()
    }

    fn is_done(&self, index: usize, chart: &Object) -> bool {
        holds(chart, "Ready") && has_spec_of(chart, &self.steps[index]) && !chart.is_deleting
    }

    fn is_suspended(&self, index: usize) -> bool {
        let own_first = [self.steps[index].spec, self.pipeline.spec()];
        own_first.into_iter().find_map(|spec| spec["suspend"].as_bool()) == Some(true)
    }

    /// The members that speak for a step.
    fn witnesses(&self, index: usize) -> Vec<&'a Object> {
        let speaks = |it: &&Object| self.is_done(index, it) && !is_paused(it) && is_as_left(it, self.store);
        self.members(index).into_iter().flatten().filter(speaks).collect()
    }

    /// Whether nothing about it can hold a later step.
    fn has_surely_passed(&self, index: usize, needs_health: bool) -> bool {
        let (step, members) = (&self.steps[index], self.members(index));
        let can_be_seen =
            |it: &Object| it.spec()["suspend"] != true || !needs_health && is_watched(Declared::of(&it.json));
        let fit = self
            .witnesses(index)
            .into_iter()
            .filter(|it| (!needs_health || holds(it, "Healthy")) && !may_have_failed(it));
        let fit = Vec::from_iter(fit);
        let count = |holds: &dyn Fn(&Object) -> bool| members.iter().flatten().filter(|it| holds(it)).count();
        let paused = count(&is_paused);
        let failed = count(&|it| !is_paused(it) && holds(it, "Stalled") && has_spec_of(it, step));
        let may_owe_run = self.is_suspended(index) && !self.pipeline.status()["forceToken"].is_null();
        fit.len() + paused + failed == members.len()
            && !may_owe_run
            && failed <= step.max_failed(members.len())
            && (members.is_empty() || !fit.is_empty())
            && fit.iter().all(|it| can_be_seen(it))
    }

    /// The versions that a step would promote.
    fn offered(&self, index: usize) -> BTreeSet<&'a str> {
        let source = self.steps.iter().position(|it| self.steps[index].spec["promoteFrom"] == it.name);
        match source {
            Some(source) if self.steps[source].releases.is_empty() => self.offered(source),
            Some(source) => self.witnesses(source).into_iter().map(version).collect(),
            None => BTreeSet::new(),
        }
    }

    fn is_held(&self, index: usize) -> bool {
        let (step, members) = (&self.steps[index], self.members(index));
        let soaks = healthy_for(step.spec).map_or(Vec::new(), |_| nearest(self.steps, index));
        let failed = members.iter().flatten().filter(|it| may_have_failed(it) && !is_paused(it)).count();
        let has_own_wait = |it: &&&Object| {
            !holds(it, "Ready")
                && !holds(it, "Stalled")
                && !is_paused(it)
                && !says(it).contains("its turn")
                && !["RolledBack", "Suspended"].contains(&reason(it))
        };
        self.is_suspended(index)
            || Window::of(step.spec) == Window::Never
            || steps::before(self.steps, index)
                .into_iter()
                .any(|it| !self.has_surely_passed(it, soaks.contains(&it)))
            || step.promotes() && self.offered(index).len() != 1
            || failed > step.max_failed(members.len())
            || members.iter().flatten().filter(has_own_wait).count() > 0
    }

    /// A member that nothing about itself keeps from being done.
    fn straggler(&self, index: usize) -> Option<String> {
        let (step, offered) = (&self.steps[index], self.offered(index));
        let is_settled = |chart: &Object| {
            let has_chart = offered.iter().all(|it| chart.spec()["chart"]["version"] == *it);
            is_paused(chart)
                || reason(chart) == "RolledBack"
                || has_spec_of(chart, step) && has_chart && !says(chart).contains("its turn")
        };
        let mut members = step.releases.iter().zip(self.members(index));
        members
            .find(|(_, chart)| !chart.is_some_and(is_settled))
            .map(|(declared, _)| declared.release().to_string())
    }
}

/// Gives whether some wave has a cause to wait. `left` is how many members it no longer selects, and still has.
pub fn judge(pipeline: &Object, steps: &[Step], left: usize, store: &Store) -> Result<bool, Finding> {
    let (rollout, key) = (Rollout { pipeline, steps, store }, &pipeline.key);
    let shown = items(&pipeline.status()["steps"]);
    let mut has_wave_waiting = false;
    for (index, step) in steps.iter().enumerate().filter(|(_, step)| step.is_wave) {
        let own = shown.iter().find(|it| it["name"] == step.name).unwrap_or(&serde_json::Value::Null);
        let is_held = rollout.is_held(index);
        has_wave_waiting |= is_held;
        let straggler = rollout.straggler(index);
        if let Some(release) = straggler.as_ref().filter(|_| !is_held) {
            let detail =
                format!("step `{}` of {key} does not get to {release}: {}", step.name, own["message"]);
            return Err(Finding::new(Promise::ItEnds, "wave-stuck", detail));
        }
        if straggler.is_some() && (text(&own["reason"]).is_empty() || text(&own["message"]).is_empty()) {
            let detail = format!("step `{}` of {key} waits, and gives no reason", step.name);
            return Err(Finding::new(Promise::TrueReports, "wave-silent", detail));
        }
        let ready =
            rollout.members(index).into_iter().flatten().filter(|it| rollout.is_done(index, it)).count();
        let (total, counts) = (step.releases.len(), &own["members"]);
        let is_true = number(&counts["total"]) == total as u64 && number(&counts["ready"]) <= ready as u64;
        if step.fans_out() && !is_true {
            let detail =
                format!("step `{}` of {key} shows {counts}, but {ready} of {total} are Ready", step.name);
            return Err(Finding::new(Promise::TrueReports, "counts-untrue", detail));
        }
    }
    let listed: u64 = shown.iter().map(|it| number(&it["members"]["left"])).sum();
    if listed != left as u64 {
        let detail = format!("{left} members have left {key}, and it shows {listed}");
        return Err(Finding::new(Promise::TrueReports, "counts-untrue", detail));
    }
    Ok(has_wave_waiting)
}
