//! Whether a member of a wave has changed in its turn.
//!
//! The operator may know any spec of a pipeline from the one that status names to the newest. So a step counts as open if
//! it is by any of them, and only for the content that this one gives it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use helm_job_promises::Finding;
use serde_json::Value;

use super::{
    Checks,
    timing::{STATUS_DELAY, Timing, early, step_key},
    view::{action, active_run, has_spec_of, holds, last_run, pipeline_of, version},
};
use crate::{
    declared::{Declared, healthy_for},
    names::{APPROVE, ROLLED_BACK_TO, SITES},
    steps::{self, Step, membership},
    store::{Actor, Change, Key, Kind, Object, Store, Time, items, number, text},
};

/// After this long the operator knows of a site's labels or a person's edit, whatever has befallen its watch.
const WATCH_DELAY: Duration = Duration::from_secs(150);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Gate {
    /// The steps before it have passed.
    Order,
    Soak,
    /// No more of its members have failed than it allows.
    Failures,
}

/// A step by its namespace and name, with the content that it has.
type Passage = (Gate, Key, String);

#[derive(Default)]
pub struct Gates {
    /// By UID: the specs of a pipeline that the operator may go by.
    specs: BTreeMap<String, Vec<Arc<Object>>>,
    /// When each opens, or has opened, unless something changes first.
    opens: BTreeMap<Passage, Time>,
    open_until: BTreeMap<Passage, Time>,
    /// When a site of each name last came, went or was labelled.
    site_changed: BTreeMap<String, Time>,
    /// By UID: when a person last edited the spec of a HelmChart.
    edited_by_hand: BTreeMap<String, Time>,
    /// The step for which each HelmChart, by UID, was given its newest run, if that is its first try at new inputs.
    first_tries: BTreeMap<String, Key>,
}

/// The plans of the members of a step whose one id a pipeline's annotation names.
pub fn approved_with_step(pipeline: &Object, store: &Store) -> Vec<String> {
    let named = pipeline.annotation(APPROVE);
    let step =
        items(&pipeline.status()["steps"]).iter().find(|it| named.is_some() && it["plan"].as_str() == named);
    let is_member = |chart: &&Arc<Object>| {
        chart.is_owned_by(pipeline) && step.is_some_and(|step| membership(chart)["step"] == step["name"])
    };
    let members = store.all(Kind::HelmChart).filter(is_member);
    members.filter_map(|chart| chart.status()["plan"]["id"].as_str().map(Into::into)).collect()
}

pub fn chart_for<'a>(declared: &Declared, pipeline: &Object, store: &'a Store) -> Option<&'a Object> {
    let mut owned = store.all(Kind::HelmChart).filter(|chart| chart.is_owned_by(pipeline));
    owned.find(|chart| declared.is_run_by(chart)).map(|chart| &**chart)
}

/// Whether someone has suspended this member alone.
pub fn is_paused(chart: &Object) -> bool {
    let noted = membership(chart);
    chart.spec()["suspend"] == true && noted["suspended"] != true && !text(&noted["member"]).is_empty()
}

fn has_failed_run(chart: &Object) -> bool {
    let mut reasons = items(&chart.status()["history"]).iter().map(|past| text(&past["reason"]));
    let last = reasons.find(|reason| *reason != "Superseded");
    last.is_some_and(|reason| !["Installed", "Upgraded", "Unchanged", "Uninstalled"].contains(&reason))
}

/// In any way, be it only a check that was to take a newer version.
pub fn may_have_failed(chart: &Object) -> bool {
    has_failed_run(chart)
        || holds(chart, "Stalled")
        || chart.annotation(ROLLED_BACK_TO).is_some()
        || !chart.status()["rolledBackTo"].is_null()
}

/// The steps whose soak a step waits for. One with no members stands for those that it needs.
pub fn nearest(steps: &[Step], index: usize) -> Vec<usize> {
    let or_further =
        |&need: &usize| if steps[need].releases.is_empty() { nearest(steps, need) } else { vec![need] };
    steps[index].needs.iter().flat_map(or_further).collect()
}

/// One spec of a pipeline, and how its members stand.
struct View<'a> {
    steps: Vec<Step<'a>>,
    /// For each step: the HelmChart of each member that the operator must know of.
    members: Vec<Vec<Option<&'a Object>>>,
    /// How many sites it may see differently.
    unsure: usize,
    /// The UIDs of the HelmCharts whose last edit it may not have seen.
    just_edited: BTreeSet<String>,
}

impl View<'_> {
    fn allowed_failures(&self, index: usize) -> usize {
        self.steps[index].max_failed(self.members[index].len() + self.unsure)
    }

    fn has_passed(&self, index: usize) -> bool {
        let (mut failed, step) = (0, &self.steps[index]);
        for chart in &self.members[index] {
            match chart {
                Some(chart) if is_paused(chart) || self.just_edited.contains(&chart.uid) => {}
                Some(chart) if holds(chart, "Ready") && has_spec_of(chart, step) => {}
                Some(chart) if may_have_failed(chart) => failed += 1,
                _ => return false,
            }
        }
        failed <= self.allowed_failures(index)
    }

    /// When enough of its members will have been Healthy for this long.
    fn soak_end(&self, index: usize, length: Duration, timing: &Timing) -> Option<Time> {
        let members = self.members[index].iter().flatten().filter(|chart| !is_paused(chart));
        let mut ends = Vec::from_iter(
            members.map(|it| timing.healthy_since(&it.key).map_or(Time::MAX, |it| it + length)),
        );
        ends.sort();
        let end = ends.into_iter().rev().nth(self.allowed_failures(index)).unwrap_or_default();
        (end < Time::MAX).then(|| end.saturating_sub(STATUS_DELAY))
    }

    fn opens(&self, gate: Gate, index: usize, timing: &Timing) -> Option<Time> {
        match gate {
            Gate::Order => {
                steps::before(&self.steps, index).iter().all(|&it| self.has_passed(it)).then_some(Time::ZERO)
            }
            Gate::Soak => {
                let Some(length) = healthy_for(self.steps[index].spec) else { return Some(Time::ZERO) };
                self.opens(Gate::Order, index, timing)?;
                let mut ends =
                    nearest(&self.steps, index).into_iter().map(|it| self.soak_end(it, length, timing));
                ends.try_fold(Time::ZERO, |latest, end| Some(latest.max(end?)))
            }
            Gate::Failures => {
                let failed =
                    self.members[index].iter().flatten().filter(|it| has_failed_run(it) && !is_paused(it));
                (failed.count() <= self.allowed_failures(index)).then_some(Time::ZERO)
            }
        }
    }
}

impl Gates {
    fn view<'a>(&self, pipeline: &'a Object, store: &'a Store) -> View<'a> {
        let is_unsure =
            |name: &str| self.site_changed.get(name).is_some_and(|at| *at + WATCH_DELAY > store.now);
        let steps = steps::of(pipeline, store);
        let members = |step: &Step| {
            let known =
                step.releases.iter().filter(|it| !it.member.is_some_and(|site| is_unsure(&site.key.name)));
            known.map(|declared| chart_for(declared, pipeline, store)).collect()
        };
        let edits = self.edited_by_hand.iter().filter(|(_, at)| **at + WATCH_DELAY > store.now);
        View {
            members: steps.iter().map(members).collect(),
            steps,
            just_edited: edits.map(|(uid, _)| uid.clone()).collect(),
            unsure: SITES.iter().filter(|it| is_unsure(it)).count(),
        }
    }

    pub fn see_change(&mut self, change: &Change, store: &Store, timing: &Timing) {
        let new = &change.new;
        let is_site = SITES.contains(&new.key.name.as_str());
        let labels = |site: &Object| (site.json["metadata"]["labels"].clone(), site.is_deleting);
        let is_relabelled =
            change.is_removal || change.old.as_ref().is_none_or(|old| labels(old) != labels(new));
        if is_site && is_relabelled && change.time > Time::ZERO {
            self.site_changed.insert(new.key.name.clone(), change.time);
        }
        let is_edited = change.old.as_ref().is_some_and(|old| old.generation() != new.generation());
        if new.key.kind == Kind::HelmChart && is_edited && change.actor == Actor::User {
            self.edited_by_hand.insert(new.uid.clone(), change.time);
        }
        if new.key.kind == Kind::HelmPipeline {
            let specs = self.specs.entry(new.uid.clone()).or_default();
            specs.retain(|it| {
                (number(&new.status()["observedGeneration"])..new.generation()).contains(&it.generation())
            });
            specs.push(new.clone());
            specs.retain(|it| it.steps().iter().any(|step| !step["forEach"].is_null()));
        }
        if is_site || new.key.kind.is_custom() {
            self.update(store, timing);
        }
    }

    fn update(&mut self, store: &Store, timing: &Timing) {
        let were_open = std::mem::take(&mut self.opens).into_iter().filter(|(_, at)| *at <= store.now);
        self.open_until.extend(were_open.map(|(passage, _)| (passage, store.now)));
        let mut opens = BTreeMap::new();
        let pipelines = store.all(Kind::HelmPipeline).filter_map(|it| self.specs.get(&it.uid));
        for pipeline in pipelines.flatten() {
            let view = self.view(pipeline, store);
            for (index, step) in view.steps.iter().enumerate().filter(|(_, step)| step.is_wave) {
                let (key, content) =
                    (step_key(&pipeline.key.namespace, &step.name), step.content().to_string());
                for gate in [Gate::Order, Gate::Soak, Gate::Failures] {
                    let Some(at) = view.opens(gate, index, timing) else { continue };
                    let known = opens.entry((gate, key.clone(), content.clone())).or_insert(at);
                    *known = at.min(*known);
                }
            }
        }
        self.opens = opens;
    }

    /// Whether a member with this spec may have been let through at some time from `earliest` on.
    fn was_open(&self, gate: Gate, step: &Key, chart: Declared, earliest: Time, now: Time) -> bool {
        [false, true].into_iter().any(|is_promoted| {
            let passage = (gate, step.clone(), chart.shared_content(is_promoted).to_string());
            self.opens.get(&passage).is_some_and(|at| *at <= now)
                || self.open_until.get(&passage).is_some_and(|until| *until >= earliest)
        })
    }
}

impl Checks {
    /// The operator has recorded a new run in status.
    pub(super) fn judge_turn(&mut self, old: &Object, chart: &Object, store: &Store) -> Option<Finding> {
        self.gates.first_tries.remove(&chart.uid);
        let (noted, pipeline) = (membership(chart), pipeline_of(chart, store)?);
        let (name, key, declared) = (noted["step"].as_str()?, &chart.key, Declared::of(&chart.json));
        let step = step_key(&key.namespace, name);
        let run = last_run(chart);
        let is_retry = number(&run["retry"]) > 0
            || action(run) == "Apply" && run["inputs"] == last_run(old)["inputs"] && may_have_failed(old);
        // It gets what its wave has reached.
        let is_new = items(&chart.status()["history"]).is_empty();
        let earliest = store.now.saturating_sub(self.pass());
        let is_shut = |gate| {
            let has_gone_ahead = is_retry || is_new;
            !self.gates.was_open(
                gate,
                &step,
                declared,
                if has_gone_ahead { Time::ZERO } else { earliest },
                store.now,
            )
        };
        let has_model = is_new && self.has_ready_sibling(chart, pipeline, store);
        let finding = if has_model || is_retry {
            None
        } else if is_shut(Gate::Order) {
            Some(early(
                "wave-out-of-order",
                format!("{key} began a change before the steps before `{name}` had passed"),
            ))
        } else if is_shut(Gate::Soak) && !self.is_hurried(chart, store) {
            Some(early(
                "soak-skipped",
                format!("{key} began a change before the steps before `{name}` had soaked"),
            ))
        } else if is_shut(Gate::Failures) && !may_have_failed(old) {
            Some(early(
                "halt-ignored",
                format!("{key} began a change although `{name}` had too many failures"),
            ))
        } else {
            self.unpromoted(chart, name, pipeline, store)
        };
        let may_write = chart.spec()["approval"] != "Manual" || !run["approval"].is_null();
        if is_retry || !may_write || action(run) != "Apply" || run["inputs"] == last_run(old)["inputs"] {
            return finding;
        }
        self.gates.first_tries.insert(chart.uid.clone(), step.clone());
        finding.or_else(|| self.one_too_many(chart, &step, pipeline, store))
    }

    /// Whether another member of its step has been Ready with the same spec.
    fn has_ready_sibling(&self, chart: &Object, pipeline: &Object, store: &Store) -> bool {
        let of = |it: &Object| (membership(it)["step"].clone(), Declared::of(&it.json).shared_content(false));
        let was_ready = |it: &Object| {
            holds(it, "Ready")
                || self.ready_until.get(&it.key).is_some_and(|until| *until + self.pass() > store.now)
        };
        store
            .all(Kind::HelmChart)
            .any(|it| it.uid != chart.uid && it.is_owned_by(pipeline) && was_ready(it) && of(it) == of(chart))
    }

    /// Each spec of the step that the operator may go by, with the steps around it.
    fn specs_of<'a>(
        &'a self,
        name: &'a str,
        pipeline: &Object,
        store: &'a Store,
    ) -> impl Iterator<Item = (View<'a>, Option<usize>)> {
        let views =
            self.gates.specs.get(&pipeline.uid).into_iter().flatten().map(|it| self.gates.view(it, store));
        views.map(move |view| {
            let index = view.steps.iter().position(|step| step.name == name);
            (view, index)
        })
    }

    fn is_steady(&self, pipeline: &Object, store: &Store) -> bool {
        self.gates.specs.get(&pipeline.uid).is_some_and(|specs| specs.len() == 1)
            && self.lives[&pipeline.uid].observed + self.pass() < store.now
    }

    fn unpromoted(&self, chart: &Object, name: &str, pipeline: &Object, store: &Store) -> Option<Finding> {
        let taken = text(&chart.spec()["chart"]["version"]);
        let (view, index) =
            self.specs_of(name, pipeline, store).next().filter(|_| self.is_steady(pipeline, store))?;
        let index = index.filter(|&index| view.steps[index].promotes())?;
        let has_run_it = |step: &Step| {
            let own =
                step.releases.iter().filter_map(|it| chart_for(it, pipeline, store)).map(|it| it.key.clone());
            own.chain([step_key(&chart.key.namespace, &step.name)])
                .any(|key| self.timing.was_ready_with(&key, taken))
        };
        let before = steps::before(&view.steps, index);
        let has_source = !nearest(&view.steps, index).is_empty() && view.unsure == 0;
        let is_promoted = before.iter().any(|&it| has_run_it(&view.steps[it]))
            && chart.spec()["chart"]["digest"] != Value::Null;
        (has_source && !is_promoted && taken != version(chart)).then(|| {
            early(
                "not-promoted",
                format!("{} took {taken}, which no step before `{name}` has run", chart.key),
            )
        })
    }

    fn one_too_many(&self, chart: &Object, step: &Key, pipeline: &Object, store: &Store) -> Option<Finding> {
        let (view, index) =
            self.specs_of(&step.name, pipeline, store).next().filter(|_| self.is_steady(pipeline, store))?;
        let limit = view.steps[index?].max_parallel(view.members[index?].len() + view.unsure);
        let is_changing =
            |it: &&&Object| active_run(it).is_some() && self.gates.first_tries.get(&it.uid) == Some(step);
        let changing = BTreeSet::from_iter(
            view.members[index?].iter().flatten().filter(is_changing).map(|it| &it.key.name),
        );
        (changing.len() > limit).then(|| {
            early(
                "too-many-at-once",
                format!("{} began a change, and {changing:?} are more than {limit}", chart.key),
            )
        })
    }
}
