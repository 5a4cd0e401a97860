//! Waves: the steps with `forEach`, and those after them. Their HelmCharts are too many to name each other in
//! `dependsOn`, so the pipeline orders them. A member keeps its spec until its turn, and starts no change without one.

mod gate;
mod member;
mod report;
mod turns;
mod versions;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    time::Duration,
};

use helm_job_api::{
    HelmChart, Reason,
    names::{hash, is_dns_subdomain},
    pipeline::Step,
    status::{Action, MemberCounts, RolloutTimes},
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use self::{
    gate::{Gate, Standing},
    member::State,
    report::Report,
    turns::{Choice, Spec, Wave},
    versions::{Followed, Offer},
};
use super::{Observed, plan};
use crate::decide::{
    approval,
    conditions::{Readiness, Stage},
    inputs::{Versions, digests},
    timing::{self, Turn},
};

/// In one pass, so that status and the turns keep up with a wave of any size.
const MOST_WRITES: usize = 100;

/// What a pipeline tells its HelmCharts, by their names.
#[derive(Debug, Default, PartialEq)]
pub struct Orders {
    pub turns: BTreeMap<String, Turn>,
    /// A Job is to look at its health, unless one has since this time.
    pub looks: BTreeMap<String, Timestamp>,
    /// Of a deleted pipeline: those that no later wave is left behind.
    pub uninstalls: BTreeSet<String>,
}

pub struct WaveStatus {
    pub readiness: Readiness,
    is_passed: bool,
    pub counts: Option<MemberCounts>,
    pub plan: String,
    pub spec: String,
    pub due_since: Option<Time>,
    pub times: Option<RolloutTimes>,
}

#[derive(Default)]
pub struct Rollout {
    pub writes: Vec<HelmChart>,
    /// More are due than one pass writes.
    pub is_cut_short: bool,
    pub orders: Orders,
    /// By the step's name.
    pub waves: HashMap<String, WaveStatus>,
    pub recheck: Option<Duration>,
    pub uses_skip_request: bool,
}

/// Of all in a step that decides its members' releases, but for the chart that it promotes.
pub fn spec_digest(step: &Step) -> String {
    let own = step.for_each.as_ref().map(|it| (&it.values_path, &it.values_key));
    let inputs = digests(&step.chart, Action::Apply, &Versions::new()).inputs;
    hash(&serde_json::json!([inputs, own]).to_string(), 12)
}

fn standings<'a>(observed: &'a Observed) -> Vec<(Standing<'a>, Followed)> {
    let mut all: Vec<(Standing, Followed)> = Vec::new();
    let mut index_of = HashMap::new();
    for step in observed.valid_steps() {
        let (mut before, mut nearest) = (BTreeSet::new(), BTreeSet::new());
        for &index in step.needs.iter().chain(&step.promote_from).filter_map(|name| index_of.get(name)) {
            let (other, _): &(Standing, _) = &all[index];
            before.extend(other.before.iter().chain([&index]));
            nearest.extend(if other.members.is_empty() {
                &other.nearest[..]
            } else {
                std::slice::from_ref(&index)
            });
        }
        let source = step.promote_from.as_ref().filter(|_| step.is_wave).and_then(|name| index_of.get(name));
        let promoted = source.map(|&index| all[index].0.offer()).unwrap_or_default();
        let earlier = before.iter().map(|&index: &usize| &all[index].0);
        let versions = earlier.flat_map(|it| {
            it.members.iter().filter(|it| it.witness().is_some()).map(|state| (it.step, state.version()))
        });
        let followed = Followed::new(step, versions);
        let chart = if let Offer::One(chart) = &promoted { Some(chart) } else { None };
        let own = step.for_each.is_none().then_some((None, &step.chart));
        let members = own.into_iter().chain(step.members.iter().map(|(member, chart)| (Some(member), chart)));
        let members = members.map(|member| State::new(observed, step, member, chart, &followed)).collect();
        index_of.insert(&step.name, all.len());
        let (before, nearest) = (before.into_iter().collect(), nearest.into_iter().collect());
        all.push((Standing { step, members, before, nearest, promoted }, followed));
    }
    all
}

/// For a deleted pipeline: its HelmCharts, but for those of steps that a later wave with HelmCharts needs.
pub fn uninstalls(observed: &Observed) -> BTreeSet<String> {
    let (mut needed, mut held) = (HashSet::new(), HashSet::new());
    for step in observed.valid_steps().iter().rev() {
        let is_needed = needed.contains(&step.name);
        held.extend(step.charts().filter(|_| is_needed).map(HelmChart::name));
        if is_needed || step.is_wave && step.charts().any(|chart| observed.chart_of(chart).is_some()) {
            needed.extend(&step.needs);
        }
    }
    observed.owned().map(HelmChart::name).filter(|name| !held.contains(name)).map(Into::into).collect()
}

impl Rollout {
    /// Whether the steps after this one, and the removal of others, need not wait for it.
    pub fn is_done(&self, observed: &Observed, step: &Step) -> bool {
        match step.is_wave {
            true => self.waves.get(&step.name).is_some_and(|wave| wave.is_passed),
            false => observed.is_ready(step),
        }
    }

    fn carry_out(&mut self, wave: &Wave, choices: Vec<Choice>, digest: &str) {
        let observed = wave.gate.observed;
        let approved: HashSet<_> = wave.approved_plans().into_iter().collect();
        for choice in choices {
            let Some(mut chart) = wave.chart(&choice, digest) else { continue };
            let found = observed.namesake(&chart);
            let plan = found.and_then(HelmChart::unapproved_plan).filter(|plan| approved.contains(plan));
            if let Some(plan) = plan {
                approval::pass_on(&observed.pipeline.metadata, plan, &mut chart);
            }
            let is_written = !plan::is_written(found, &chart);
            // An approval is passed on whole, and a deletion must not go ahead of `deletionPolicy: Orphan`.
            if is_written && self.writes.len() >= MOST_WRITES && plan.is_none() && !observed.is_deleting() {
                self.is_cut_short = true;
                continue;
            }
            if let Some(turn) = choice.turn {
                let inputs = wave.inputs(&mut chart, found);
                self.orders.turns.insert(chart.name().into(), Turn { inputs, ..turn });
            }
            self.writes.extend(is_written.then_some(chart));
        }
    }
}

/// `earlier` are the orders of the pass before.
pub fn roll_out(observed: &Observed, earlier: &Orders) -> Rollout {
    let mut rollout = Rollout::default();
    if !observed.valid_steps().iter().any(|step| step.is_wave) {
        return rollout;
    }
    let (all, followed): (Vec<_>, Vec<_>) = standings(observed).into_iter().unzip();
    for (standing, followed) in all.iter().zip(&followed).filter(|(it, _)| it.step.is_wave) {
        let step = standing.step;
        let argument = match is_dns_subdomain(&step.name) {
            true => format!("hpipe/{}/{}", observed.name(), step.name),
            false => format!("hpipe/{}", observed.name()),
        };
        let hint = &timing::skip_hint(&argument, step.chart.own_namespace());
        let shown = observed.status.steps.iter().find(|it| it.name == step.name);
        let wave = Wave {
            gate: Gate { observed, wave: standing, all: &all, hint },
            followed,
            earlier: &earlier.turns,
            due_since: shown.and_then(|it| it.due_since.as_ref()),
        };
        let digest = spec_digest(step);
        let decided = match observed.is_deleting() {
            true => turns::Decided {
                choices: standing
                    .members
                    .iter()
                    .map(|state| Choice { state, spec: Spec::Own, turn: None })
                    .collect(),
                ..Default::default()
            },
            false => wave.decide(),
        };
        let is_starting = decided
            .choices
            .iter()
            .any(|it| it.state.is_pending() && it.turn.as_ref().is_some_and(|turn| turn.may_write));
        let times =
            report::times(standing, shown.and_then(|it| it.rollout.as_ref()), is_starting, observed.now);
        rollout.carry_out(&wave, decided.choices, &digest);
        for (chart, since) in decided.looks {
            let asked = rollout.orders.looks.entry(chart.name().into()).or_insert(since);
            *asked = since.max(*asked);
        }
        rollout.recheck = rollout.recheck.into_iter().chain(decided.recheck).min();
        rollout.uses_skip_request |= decided.uses_skip_request;
        let readiness = match standing.members.iter().filter(|it| it.found.is_some()).count() {
            0 if observed.is_deleting() => Readiness::new(Stage::Ready, Reason::Uninstalled, "removed"),
            left if observed.is_deleting() => {
                turns::progressing(format!("{left} of its HelmCharts are still to go"))
            }
            _ => Report { observed, wave: standing, argument: &argument }.readiness(decided.wait),
        };
        let status = WaveStatus {
            is_passed: standing.is_passed() && !matches!(standing.promoted, Offer::Unclear(_)),
            readiness,
            counts: step.for_each.as_ref().map(|_| report::counts(standing)),
            plan: report::plan(standing).unwrap_or_default(),
            spec: digest,
            due_since: decided.due_since,
            times: times.filter(|_| step.for_each.is_some()),
        };
        rollout.waves.insert(step.name.clone(), status);
    }
    rollout
}
