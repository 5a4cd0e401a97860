//! What status says of a wave. It names a few members, however many there are.

use helm_job_api::{
    Reason,
    pipeline::plan_of_all,
    status::{HelmChartStatus, MemberCounts, RolloutTimes},
};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;

use super::{
    gate::{NAMED, Standing, names},
    member::{Phase, State},
    versions::Offer,
};
use crate::decide::{
    conditions::{self, Readiness, Stage},
    pipeline::{Observed, chart_readiness},
};

/// How many failures a message explains.
const EXPLAINED: usize = 3;

pub fn counts(wave: &Standing) -> MemberCounts {
    let count = |holds: fn(&State) -> bool| wave.count(holds) as u32;
    MemberCounts {
        total: count(|_| true),
        updated: count(|it| matches!(it.phase, Phase::Done | Phase::Applying | Phase::Failed)),
        ready: count(|it| it.phase == Phase::Done),
        failed: count(|it| it.has_failed()),
        left: 0,
    }
}

/// One id for the plans that await approval, once no member is still to make its own.
pub fn plan(wave: &Standing) -> Option<String> {
    let plans = wave.members.iter().filter_map(|it| it.found?.unapproved_plan());
    let is_planning = |it: &State| it.phase == Phase::Due && it.has_spec;
    plan_of_all(plans).filter(|_| wave.count(is_planning) == 0)
}

/// `is_starting` if some member has a turn to change.
pub fn times(
    wave: &Standing,
    before: Option<&RolloutTimes>,
    is_starting: bool,
    now: Timestamp,
) -> Option<RolloutTimes> {
    if is_starting && before.is_none_or(|it| it.is_over) {
        let before = before.cloned().unwrap_or_default();
        let was_upgraded = |status: &HelmChartStatus| {
            status.release.as_ref().is_some_and(|it| it.revision > 1)
                && status.changed_at >= before.started_at
        };
        let has_upgraded = wave.members.iter().filter_map(|it| it.found?.status.as_ref()).any(was_upgraded);
        let earlier_started_at = if has_upgraded { before.started_at } else { before.earlier_started_at };
        return Some(RolloutTimes { started_at: Some(MicroTime(now)), earlier_started_at, is_over: false });
    }
    // Members that follow versions each find a new one in their own time.
    let is_split = || wave.step.chart.spec.follows_versions() && matches!(wave.offer(), Offer::Unclear(_));
    before.map(|it| RolloutTimes {
        is_over: it.is_over || !is_starting && wave.is_passed() && !is_split(),
        ..it.clone()
    })
}

pub struct Report<'a> {
    pub observed: &'a Observed<'a>,
    pub wave: &'a Standing<'a>,
    /// How a command names the step.
    pub argument: &'a str,
}

impl Report<'_> {
    fn command(&self, verb: &str) -> String {
        format!("`job-runner {verb} {} -n {}", self.argument, self.wave.step.chart.own_namespace())
    }

    fn progress(&self) -> String {
        let MemberCounts { ready, total, .. } = counts(self.wave);
        format!("{ready} of {total} members are Ready")
    }

    /// A line for each of the first few failed members.
    fn failures(&self) -> String {
        let failed = || self.wave.members.iter().filter(|it| it.has_failed());
        let line = |state: &State| {
            let (reason, message) = state.failure();
            format!("\n`{}`: {reason}: {message}", state.name())
        };
        let mut text: String = failed().take(EXPLAINED).map(line).collect();
        if failed().count() > EXPLAINED {
            text += &format!("\nalso {}", names(failed().skip(EXPLAINED)));
        }
        text
    }

    fn stage_of_failures(&self) -> Stage {
        let goes_on =
            |it: &State| it.has_failed() && it.found.is_some_and(|it| conditions::holds(it, "Reconciling"));
        match () {
            () if self.wave.count(|it| {
                it.found.iter().flat_map(|it| &it.status).any(|it| it.active_run().is_some()) && it.is_busy
            }) > 0 =>
            {
                Stage::Running
            }
            () if self.wave.count(goes_on) > 0 => Stage::Waiting,
            () if self.wave.count(|it| it.phase == Phase::Failed) == 0 => Stage::Suspended,
            () => Stage::Stalled,
        }
    }

    fn halted(&self) -> Readiness {
        let MemberCounts { failed, total, .. } = counts(self.wave);
        let hint = match self.wave.count(|it| it.phase == Phase::Failed) {
            0 => format!("correct the spec first; then {}` applies it", self.command("resume")),
            _ => "it goes on once they succeed, and a corrected spec goes to them first; to go on without one, suspend its \
                  HelmChart"
                .into(),
        };
        let limits = self.wave.step.limits();
        let why = match limits.is_halted(failed as usize) {
            true => format!("maxFailed is {}", limits.max_failed),
            false => "none has succeeded".into(),
        };
        let message = format!(
            "halted, as {failed} of {total} members have failed and {why}{}\nhint: {hint}",
            self.failures()
        );
        Readiness::new(self.stage_of_failures(), Reason::RolloutHalted, message)
    }

    /// For a step with nothing left to start.
    fn at_end(&self) -> Readiness {
        let members = || self.wave.members.iter();
        if let Some(first) = members().find(|it| it.has_failed()) {
            let hint = format!("hint: {}` lists them", self.command("status"));
            let message = format!(
                "{}, and maxFailed allows for those that failed{}\n{hint}",
                self.progress(),
                self.failures()
            );
            return Readiness::new(self.stage_of_failures(), first.failure().0, message);
        }
        if members().any(|it| it.phase == Phase::Paused) {
            let paused = names(members().filter(|it| it.phase == Phase::Paused));
            let message = format!(
                "{}; suspended: {paused}\nhint: {}` lets them catch up",
                self.progress(),
                self.command("resume")
            );
            return Readiness::new(Stage::Suspended, Reason::Suspended, message);
        }
        let message = if self.wave.members.is_empty() {
            "nothing matches its selector".into()
        } else {
            self.progress()
        };
        Readiness::new(Stage::Ready, Reason::Done, message)
    }

    fn awaiting(&self, id: &str) -> Readiness {
        let planned = self.wave.count(|it| it.found.is_some_and(|it| it.unapproved_plan().is_some()));
        let message = format!(
            "plan {id} awaits approval, for {planned} of {} members\nhint: see it with {}`, then run {} --id {id}`",
            self.wave.members.len(),
            self.command("diff"),
            self.command("approve"),
        );
        Readiness::new(Stage::Suspended, Reason::AwaitingApproval, message)
    }

    fn suspended(&self) -> Readiness {
        let pipeline = format!("hpipe/{}", self.observed.name());
        let argument = if self.observed.is_suspended() { &pipeline } else { self.argument };
        Readiness::suspended(argument, self.wave.step.chart.own_namespace())
    }

    /// Its status may still tell of the last run, or of an approval or a suspension that it has yet to see end.
    fn of_pending(&self, state: &State) -> Readiness {
        let own = chart_readiness(self.observed, state.found.filter(|_| state.has_spec));
        let is_overtaken = matches!(own.stage, Stage::Ready | Stage::Suspended);
        if is_overtaken { chart_readiness(self.observed, None) } else { own }
    }

    /// For a step with no `forEach`, whose HelmChart speaks for it once that may change.
    fn of_single(&self, state: &State, wait: Option<Readiness>) -> Readiness {
        let is_waiting = matches!(state.phase, Phase::Due | Phase::Approved);
        match wait.filter(|_| is_waiting) {
            _ if is_waiting && self.wave.step.chart.spec.is_suspended() => self.suspended(),
            Some(wait) => wait,
            None if is_waiting => self.of_pending(state),
            None => chart_readiness(self.observed, state.found),
        }
    }

    /// `wait` is what keeps members that are due from starting.
    pub fn readiness(&self, wait: Option<Readiness>) -> Readiness {
        let (wave, step) = (self.wave, self.wave.step);
        let is_pending = wave.count(State::is_pending) > 0;
        if let (Offer::Unclear(_) | Offer::NotYet, Some(wait), false) =
            (&wave.promoted, &wait, is_pending || wave.members.is_empty())
        {
            return wait.clone();
        }
        if let (None, [state]) = (&step.for_each, &wave.members[..]) {
            return self.of_single(state, wait);
        }
        let failed = wave.count(State::has_failed);
        if step.limits().is_halted(failed) || failed > 0 && !is_pending && !wave.is_passed() {
            return self.halted();
        }
        if !is_pending {
            return self.at_end();
        }
        let applying = || wave.members.iter().filter(|it| it.phase == Phase::Applying);
        if applying().next().is_some() {
            let message = format!("{}; applying {}", self.progress(), names(applying()));
            return Readiness::new(Stage::Running, Reason::Progressing, message);
        }
        if step.chart.spec.is_suspended() {
            return self.suspended();
        }
        if let Some(waiting) = plan(wave).filter(|_| wait.is_none()).map(|id| self.awaiting(&id)).or(wait) {
            return waiting;
        }
        let started =
            wave.members.iter().filter(|it| it.has_spec && matches!(it.phase, Phase::Due | Phase::Approved));
        let own = started.take(NAMED).map(|it| (it, self.of_pending(it)));
        match own.min_by_key(|(_, own)| own.reason.parse() == Ok(Reason::Progressing)) {
            Some((state, own)) => Readiness {
                message: format!("{}; `{}`: {}", self.progress(), state.name(), own.message),
                ..own
            },
            None => Readiness::new(Stage::Waiting, Reason::Progressing, self.progress()),
        }
    }
}
