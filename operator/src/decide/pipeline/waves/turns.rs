//! Which members of one wave get its spec and their turn now.

use std::{collections::BTreeMap, time::Duration};

use helm_job_api::{
    HelmChart, Reason,
    names::{APPROVE_ANNOTATION, FORCE_ANNOTATION},
    pipeline::{Given, Membership, plan_of_all},
    run_token::RunToken,
    status::{Action, HelmChartStatus},
    window,
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;

use super::{
    gate::{Gate, waiting_for},
    member::{Phase, State},
    versions::Followed,
};
use crate::decide::{
    conditions::{Readiness, Stage},
    inputs::{digests, references, with_settings_of},
    pipeline::plan,
    progress::elapsed,
    timing::{self, Turn},
};

/// For how long the looks that opened a wave still count while something else closes it.
const LOOKS_LAST: Duration = Duration::from_secs(600);

/// Which spec a member is to have.
#[derive(Clone, Copy)]
pub enum Spec<'a> {
    /// The one that it has, with the step's settings that start no run.
    Own,
    Declared,
    /// That of a sibling.
    Like(&'a State<'a>),
}

pub struct Choice<'a> {
    pub state: &'a State<'a>,
    pub spec: Spec<'a>,
    /// It has no `inputs` yet.
    pub turn: Option<Turn>,
}

#[derive(Default)]
pub struct Decided<'a> {
    /// One for each member, in the order in which they go.
    pub choices: Vec<Choice<'a>>,
    /// What keeps members that are due from starting, but for `maxParallel` and `maxFailed`.
    pub wait: Option<Readiness>,
    pub due_since: Option<Time>,
    pub looks: Vec<(&'a HelmChart, Timestamp)>,
    pub recheck: Option<Duration>,
    /// A request to skip the waits has members left to start.
    pub uses_skip_request: bool,
}

pub struct Wave<'a> {
    pub gate: Gate<'a>,
    pub followed: &'a Followed,
    /// The turns that were given last. Their members may be starting.
    pub earlier: &'a BTreeMap<String, Turn>,
    pub due_since: Option<&'a Time>,
}

fn held_back<'a>(state: &State<'a>) -> &'a str {
    state.found.and_then(|it| it.status.as_ref()).map_or("", |status| &status.followed.held_back)
}

impl<'a> Wave<'a> {
    fn members(&self) -> &'a [State<'a>] {
        &self.gate.wave.members
    }

    fn skips_waits(&self, state: &State) -> bool {
        let observed = self.gate.observed;
        let request = observed.status.skip_request.as_ref();
        request.is_some_and(|request| {
            timing::still_holds(request, &observed.pipeline.metadata, observed.now)
                && RunToken::parse(&request.token).is_for(&self.gate.wave.step.name, state.declared.name())
        })
    }

    /// What the wave has reached: a member with the spec and the version that most Ready members have.
    fn model(&self, is_fit: impl Fn(&State) -> bool) -> Option<&'a State<'a>> {
        let mut groups = BTreeMap::<_, (usize, &State)>::new();
        for state in self.members().iter().filter(|it| it.is_ready && !it.is_replaced() && !it.is_paused()) {
            let given = &state.membership.given;
            if given.step == self.gate.wave.step.name && is_fit(state) {
                groups.entry((&given.spec, state.version())).or_insert((0, state)).0 += 1;
            }
        }
        // Of two that are as common, the one that is not still on its way.
        groups.into_values().max_by_key(|(count, state)| (*count, !state.has_spec)).map(|(_, state)| state)
    }

    fn turn(&self, state: &State, spec: Spec, reached: Option<&State>, may_write: bool) -> Turn {
        let cleared_version = match spec {
            _ if self.gate.wave.step.promote_from.is_some() => None,
            Spec::Like(model) => model.version().map(Into::into),
            _ if state.version().is_some() => self.followed.cleared(held_back(state)),
            _ => reached.and_then(State::version).map(Into::into).or_else(|| self.followed.oldest()),
        };
        Turn { inputs: String::new(), may_write, skips_waits: self.skips_waits(state), cleared_version }
    }

    pub fn decide(&self) -> Decided<'a> {
        let (observed, wave) = (self.gate.observed, self.gate.wave);
        let (step, now, limits) = (wave.step, observed.now, wave.step.limits());
        let mut members = Vec::from_iter(self.members());
        // A fix goes to the failed members first. Those that may be starting keep their turns.
        members.sort_by_key(|it| {
            (
                !it.is_failing,
                !self.earlier.get(it.declared.name()).is_some_and(|turn| turn.may_write),
                !it.has_spec,
            )
        });
        let mut decided = Decided {
            choices: members.iter().map(|state| Choice { state, spec: Spec::Own, turn: None }).collect(),
            uses_skip_request: members.iter().any(|it| it.needs_turn() && self.skips_waits(it)),
            ..Decided::default()
        };
        let obstacle = self.gate.obstacle();
        if step.chart.spec.is_suspended() || !members.iter().any(|it| it.needs_turn()) {
            decided.wait = obstacle;
            return decided;
        }

        let (soak, is_manual) = (self.gate.soak(), step.chart.spec.needs_approval());
        let closed = window::closed(&step.chart.spec.windows, now);
        let is_halted = limits.is_halted(wave.count(|it| it.is_failing));
        let is_let_through = |state: &State| {
            obstacle.is_none() && !state.lacks_chart && (soak.is_none() || self.skips_waits(state))
        };
        let is_in_window = |state: &State| closed.is_none() || self.skips_waits(state);
        let is_at_start = |state: &State| {
            let is_leaving = state.found.is_some_and(|it| it.metadata.deletion_timestamp.is_some());
            !is_leaving && (state.phase == Phase::Approved || state.phase == Phase::Due && !is_manual)
        };
        let may_change =
            |state: &State| is_let_through(state) && is_in_window(state) && (!is_halted || state.is_failing);

        if members.iter().any(|it| is_at_start(it) && may_change(it)) {
            decided.due_since = self.due_since.cloned().or(Some(Time(now)));
        } else if obstacle.is_some() {
            decided.due_since =
                self.due_since.filter(|since| elapsed(Some(since), now) < LOOKS_LAST).cloned();
        }
        let due_since = decided.due_since.as_ref().filter(|_| obstacle.is_none()).map(|since| since.0);
        let in_doubt = Vec::from_iter(due_since.into_iter().flat_map(|since| self.gate.in_doubt(since)));
        decided.looks.extend(in_doubt.iter().map(|(_, chart)| *chart).zip(due_since.into_iter().cycle()));
        let (samples, later): (Vec<_>, Vec<_>) = self.gate.samples().partition(|(_, at)| *at <= now);
        decided.looks.extend(samples);

        let reached = self.model(|it| it.has_spec);
        let model = self.model(|it| !is_halted || !it.has_spec);
        let mut free = limits.max_parallel.saturating_sub(wave.count(|it| it.is_busy));
        for choice in &mut decided.choices {
            let state = choice.state;
            if !state.needs_turn() || state.is_paused() || state.phase == Phase::RolledBack {
                continue;
            }
            let goes_ahead = is_let_through(state) && (!is_halted || state.is_failing);
            let spec = match model {
                Some(model) if state.is_new() && !goes_ahead => Spec::Like(model),
                _ => Spec::Declared,
            };
            let (may_plan, may_start) = match spec {
                Spec::Like(_) => {
                    let is_approved = state
                        .found
                        .is_some_and(|it| it.current_plan().is_some() && it.unapproved_plan().is_none());
                    (true, is_in_window(state) && (is_approved || !is_manual))
                }
                _ => (is_let_through(state), is_at_start(state) && may_change(state) && in_doubt.is_empty()),
            };
            let keeps_going = state.is_busy && state.has_spec && state.phase != Phase::Due;
            let may_write = keeps_going || may_start && (state.is_busy || free > 0);
            free -= usize::from(may_write && !state.is_busy);
            if may_write || may_plan && is_manual {
                choice.spec = if keeps_going { Spec::Own } else { spec };
                choice.turn = Some(self.turn(state, spec, reached, may_write));
            }
        }

        let lacks_chart =
            step.promote_from.as_ref().filter(|_| members.iter().any(|it| it.lacks_chart)).map(|source| {
                waiting_for(
                    source,
                    "has no members, and so no chart to promote\nhint: give it one, or remove promoteFrom",
                )
            });
        let look = in_doubt.first().map(|(other, chart)| match chart.spec.is_suspended() {
            true => waiting_for(&other.name, "is suspended, so no Job can look at it\nhint: resume it"),
            false => waiting_for(&other.name, "is being looked at again"),
        });
        let outside = closed.map(|closed| timing::outside_window(&closed, self.gate.hint, now));
        let sample = later.iter().map(|(_, at)| timing::time_until(*at, now)).min();
        decided.recheck =
            [&soak, &outside].into_iter().filter_map(|it| it.as_ref()?.recheck).chain(sample).min();
        let has_to_wait = |state: &&&State| {
            state.is_pending() && state.phase != Phase::Applying && !self.skips_waits(state)
        };
        let soak = soak.filter(|_| members.iter().any(|it| has_to_wait(&it)));
        let outside = outside.filter(|_| members.iter().filter(has_to_wait).any(|it| is_at_start(it)));
        decided.wait = obstacle.or(lacks_chart).or(look).or(soak).or(outside);
        decided
    }

    /// The plans that the pipeline's own annotation approves, by one id for all or by their own.
    pub fn approved_plans(&self) -> Vec<&'a str> {
        let Some(named) = self.gate.observed.pipeline.annotations().get(APPROVE_ANNOTATION) else {
            return Vec::new();
        };
        let plans = |of: fn(&HelmChart) -> Option<&str>| {
            Vec::from_iter(self.members().iter().filter_map(|it| of(it.found?)))
        };
        // The second is for a pass that was cut short while it passed the approval on.
        let is_named = |all: &Vec<&str>| plan_of_all(all.iter().copied()).as_deref() == Some(named.trim());
        [plans(HelmChart::unapproved_plan), plans(HelmChart::current_plan)]
            .into_iter()
            .find(is_named)
            .unwrap_or_default()
    }

    /// The HelmChart as it is to be. `None` if it is not to exist yet. `digest` is that of the step's spec.
    pub fn chart(&self, Choice { state, spec, .. }: &Choice, digest: &str) -> Option<HelmChart> {
        let (observed, step) = (self.gate.observed, self.gate.wave.step);
        let found = observed.namesake(state.declared);
        let noted = found.and_then(HelmChart::noted_membership);
        let token = plan::token_for(observed, step, state.declared);
        // After a restore it has its note, and is not the pipeline's yet.
        let had = match &noted {
            Some(noted) => noted.given.clone(),
            None => Given { token: token.unwrap_or_default().into(), ..Given::default() },
        };
        let as_declared = Given {
            step: step.name.clone(),
            values_path: step.for_each.as_ref().map(|it| it.values_path.clone()).unwrap_or_default(),
            spec: digest.into(),
            revision: had.revision,
            token: token.unwrap_or(&had.token).into(),
        };
        let (mut chart, given) = match spec {
            Spec::Like(model) => {
                let mut chart = HelmChart {
                    metadata: state.declared.metadata.clone(),
                    status: None,
                    ..model.found?.clone()
                };
                chart.move_to(state.member?, &model.membership.given.values_path);
                chart.metadata = state.declared.metadata.clone();
                // A request for a run waits for the member's turn, and must not cut its install short.
                (chart, Given { revision: 0, token: had.token, ..model.membership.given.clone() })
            }
            _ if state.has_spec => (state.wanted(), as_declared),
            Spec::Declared => {
                let revision = found
                    .and_then(|it| Some(it.status.as_ref()?.release.as_ref()?.revision))
                    .unwrap_or_default();
                (state.wanted(), Given { revision, ..as_declared })
            }
            Spec::Own if found.is_none() && observed.is_deleting() => (state.wanted(), as_declared),
            Spec::Own => {
                let (spec, export) = (found?.spec.clone(), found?.export.clone());
                (HelmChart { spec, export, ..state.declared.clone() }, had)
            }
        };
        chart.spec = with_settings_of(&state.declared.spec, &chart.spec);
        let is_paused = state.member.is_some()
            && found.is_some_and(|it| it.spec.is_suspended() && !it.is_removed_step())
            && noted.as_ref().is_some_and(|it| !it.suspended);
        let suspended = chart.spec.is_suspended() && !is_paused;
        if is_paused && !observed.is_deleting() {
            chart.spec.suspend = Some(true);
        }
        let mut chart = plan::with_metadata(observed, chart)?;
        if noted.is_some_and(|it| it.given.token != given.token) {
            // The wave's own turn says whether it waits.
            let parsed = RunToken::parse(&given.token);
            let plain = parsed.time.map_or(given.token.clone(), |_| {
                RunToken { skips_waits: false, scope: None, ..parsed }.to_string()
            });
            chart.annotations_mut().insert(FORCE_ANNOTATION.into(), plain);
        }
        let member = state.member.map(|it| it.name.clone()).unwrap_or_default();
        chart.set_membership(Some(&Membership {
            step: step.name.clone(),
            member,
            suspended,
            left: false,
            given,
        }));
        Some(chart)
    }

    /// The digest that a turn for this HelmChart names.
    pub fn inputs(&self, chart: &mut HelmChart, found: Option<&HelmChart>) -> String {
        let observed = self.gate.observed;
        let versions = references(chart, observed.settings).into_iter().map(|object| {
            let version = observed.peers.versions.get(&object).cloned().flatten();
            (object, version)
        });
        let versions = versions.collect();
        let promoted = found.and_then(HelmChart::promoted_chart).cloned().map(Box::new);
        chart.status = Some(HelmChartStatus { promoted, ..HelmChartStatus::default() });
        let inputs = digests(chart, Action::Apply, &versions).inputs;
        chart.status = None;
        inputs
    }
}

pub fn progressing(message: impl Into<String>) -> Readiness {
    Readiness::new(Stage::Waiting, Reason::Progressing, message)
}
