//! Whether the steps before a wave let it change.

use std::time::Duration;

use helm_job_api::{
    HelmChart, Reason,
    conditions::{HEALTHY, replacement},
    pipeline::Step,
    promotion::soak_end,
    text,
};
use jiff::Timestamp;

use super::{
    member::{Phase, State},
    versions::Offer,
};
use crate::{
    decide::{
        conditions::{self, Readiness, Stage},
        following, health,
        inputs::watched_release,
        pipeline::Observed,
        timing,
    },
    deliberate::fault,
};

/// How many members a message names.
pub const NAMED: usize = 5;

/// A step, and where each of its HelmCharts stands.
pub struct Standing<'a> {
    pub step: &'a Step,
    pub members: Vec<State<'a>>,
    /// The indexes of the steps that it needs, directly or not.
    pub before: Vec<usize>,
    /// Those of them that it needs directly or promotes from. One with no members stands for those that it needs.
    pub nearest: Vec<usize>,
    /// What its `promoteFrom` gives.
    pub promoted: Offer,
}

pub fn names<'a>(members: impl Iterator<Item = &'a State<'a>>) -> String {
    text::listed(members.map(|state| format!("`{}`", state.name())), NAMED)
}

impl<'a> Standing<'a> {
    pub fn count(&self, holds: impl Fn(&State<'a>) -> bool) -> usize {
        self.members.iter().filter(|state| holds(state)).count()
    }

    pub fn witnesses(&self) -> impl Iterator<Item = &'a HelmChart> {
        self.members.iter().filter_map(State::witness)
    }

    /// Whether its own work is over, with no more failures than it allows.
    pub fn is_passed(&self) -> bool {
        let (done, failed) = (self.count(|it| it.phase == Phase::Done), self.count(State::has_failed));
        self.count(State::is_pending) == 0 && self.step.limits().is_passed(self.members.len(), done, failed)
    }

    /// Whether these members, together with those that have failed, are more than the step allows.
    fn cannot_do_without(&self, is_unfit: impl Fn(&State<'a>) -> bool) -> bool {
        let unfit = self.count(|it| it.has_failed() || it.phase == Phase::Done && is_unfit(it));
        let fit = self.count(|it| it.witness().is_some() && !is_unfit(it));
        !self.step.limits().is_passed(self.members.len(), fit, unfit)
    }

    pub fn offer(&self) -> Offer {
        match self.members.is_empty() {
            true => self.promoted.clone(),
            false if self.is_passed() => Offer::of(self.witnesses().map(HelmChart::offered_chart)),
            false => Offer::NotYet,
        }
    }

    /// What keeps it from being in place. It follows "which".
    fn shortfall(&self) -> Option<String> {
        if self.count(State::is_pending) > 0 {
            return Some(match self.step.chart.spec.is_suspended() {
                true => "is suspended, and has a run due\nhint: resume it".into(),
                false => "is not Ready for its current inputs".into(),
            });
        }
        if self.count(|it| it.phase == Phase::RolledBack) > 0 && !self.is_passed() {
            return Some("was rolled back".into());
        }
        if self.count(State::has_failed) > 0 && !self.is_passed() {
            return Some("has failed".into());
        }
        if self.cannot_do_without(State::is_replaced) {
            let replaced = self.members.iter().filter(|it| it.is_replaced());
            return Some(match replaced.clone().find_map(|it| replacement(it.found?)) {
                Some(state) => {
                    format!("{state}: {}\nhint: undo that with `job-runner reconcile`", names(replaced))
                }
                None => "has only members that are suspended\nhint: resume one".into(),
            });
        }
        let is_upgrading = !self.step.is_wave && self.witnesses().any(following::may_be_upgrading);
        is_upgrading.then(|| "is looking for a newer version".into())
    }
}

pub fn waiting_for(step: &str, state: &str) -> Readiness {
    Readiness::new(
        Stage::Waiting,
        Reason::DependencyNotReady,
        format!("waiting for step `{step}`, which {state}"),
    )
}

fn is_unhealthy(state: &State) -> bool {
    state.found.is_none_or(|found| !conditions::holds(found, HEALTHY)) && !state.is_paused()
}

fn last_look(chart: &HelmChart) -> Option<Timestamp> {
    Some(chart.status.as_ref()?.last_health.as_ref()?.at.as_ref()?.0)
}

/// The steps before one wave.
pub struct Gate<'a> {
    pub observed: &'a Observed<'a>,
    pub wave: &'a Standing<'a>,
    pub all: &'a [Standing<'a>],
    /// For a soak that someone would rather not wait for.
    pub hint: &'a str,
}

impl<'a> Gate<'a> {
    fn nearest(&self) -> impl Iterator<Item = &'a Standing<'a>> {
        self.wave.nearest.iter().map(|index| &self.all[*index])
    }

    /// Why it cannot change, even if it is asked to wait for no soak.
    pub fn obstacle(&self) -> Option<Readiness> {
        fault!(EarlierWaveNotAwaited, return None);
        let mut before = self.wave.before.iter().map(|index| &self.all[*index]);
        if let Some(waiting) =
            before.find_map(|other| Some(waiting_for(&other.step.name, &other.shortfall()?)))
        {
            return Some(waiting);
        }
        if let (Some(source), Offer::Unclear(state)) = (&self.wave.step.promote_from, &self.wave.promoted) {
            return Some(waiting_for(source, state));
        }
        self.wave.step.healthy_for?;
        let other = self
            .nearest()
            .find(|other| other.cannot_do_without(|it| is_unhealthy(it) || it.is_replaced()))?;
        let unhealthy = names(other.members.iter().filter(|it| it.phase == Phase::Done && is_unhealthy(it)));
        let state = format!(
            "is not Healthy: {unhealthy}\nhint: the soak starts once it is; its Healthy condition names the cause"
        );
        Some(waiting_for(&other.step.name, &state))
    }

    pub fn soak(&self) -> Option<Readiness> {
        fault!(SoakIgnored, return None);
        let (length, now) = (self.wave.step.healthy_for?, self.observed.now);
        let ends = self.nearest().flat_map(|other| {
            other.witnesses().filter_map(move |it| Some((soak_end(it, length)?, &other.step.name)))
        });
        let (end, name) = ends.max().filter(|(end, _)| now < *end)?;
        Some(timing::soaking(&format!("step `{name}`"), length, end, self.hint, now))
    }

    /// The looks that keep health known during a soak: each HelmChart, and the time that its last look must reach.
    pub fn samples(&self) -> impl Iterator<Item = (&'a HelmChart, Timestamp)> {
        let (length, settings) = (self.wave.step.healthy_for, self.observed.settings);
        let next = move |chart: &HelmChart, length: Duration| match conditions::holds(chart, HEALTHY) {
            true => timing::next_sample(chart, length, settings),
            // It is then looked at ever less often.
            false => Some(last_look(chart).unwrap_or_default()),
        };
        self.nearest()
            .flat_map(Standing::witnesses)
            .filter_map(move |chart| Some((chart, next(chart, length?)?)))
    }

    /// Those that a Job has not looked at since the wave came due, and that no watch speaks for.
    pub fn in_doubt(&self, due_since: Timestamp) -> impl Iterator<Item = (&'a Step, &'a HelmChart)> {
        let (needs_health, settings) = (self.wave.step.healthy_for.is_some(), self.observed.settings);
        let is_in_doubt = move |chart: &HelmChart| {
            let is_wholly_watched = || chart.status.as_ref().is_some_and(health::is_wholly_watched);
            let is_health_known = !needs_health || chart.spec.is_suspended() && is_wholly_watched();
            let goes_by_watch = is_health_known && watched_release(chart, settings).is_some();
            !goes_by_watch && last_look(chart).is_none_or(|at| at.as_second() < due_since.as_second())
        };
        let all = self.nearest().flat_map(|other| other.witnesses().map(|chart| (other.step, chart)));
        all.filter(move |(_, chart)| is_in_doubt(chart))
    }
}
