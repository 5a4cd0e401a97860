//! Where one HelmChart of a step stands.

use helm_job_api::{
    HelmChart, Outcome, Reason,
    conditions::replacement,
    pipeline::{Member, Membership, Step},
    report::ChartInfo,
    source::ChartSource,
    status::{Action, HelmChartStatus, Run},
    text,
};

use super::versions::Followed;
use crate::decide::{
    approval, conditions, following,
    inputs::with_settings_of,
    pipeline::{Observed, plan},
    timing,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    /// It is Ready for the step as it is now.
    Done,
    /// It has yet to get the step's spec, or to run it.
    Due,
    /// It has a plan that nobody has approved.
    Planned,
    Approved,
    /// Its first try is under way.
    Applying,
    /// For the step as it is now. A retry may be under way.
    Failed,
    RolledBack,
    /// Someone has suspended this one alone. The step goes on without it.
    Paused,
}

pub struct State<'a> {
    pub member: Option<&'a Member>,
    pub declared: &'a HelmChart,
    /// Its `spec.chart` with the version that is promoted, if its wave promotes.
    promoted_source: Option<Box<ChartSource>>,
    pub found: Option<&'a HelmChart>,
    pub membership: Membership,
    pub phase: Phase,
    /// What decides its release is as declared.
    pub has_spec: bool,
    /// It is Ready for the spec that it has, which may be an older one.
    pub is_ready: bool,
    /// Its last change has failed, whatever that was.
    pub is_failing: bool,
    /// It counts against `maxParallel`.
    pub is_busy: bool,
    /// It is to take a chart from a step that has none to give.
    pub lacks_chart: bool,
}

/// Whether the run is a try at a change, and so neither a plan nor a check that only looks.
fn is_change(chart: &HelmChart, run: &Run) -> bool {
    let is_upgrade =
        run.cleared_version.as_ref().is_some_and(|version| !version.is_empty()) && !run.only_health;
    let may_change = run.action == Action::Apply || is_upgrade && chart.spec.follows_versions();
    run.approval.is_some() || may_change && !timing::only_plans(chart, run)
}

/// A check that was to take a newer version, and failed before it made a revision, leaves the HelmChart Ready.
fn failed_upgrade(status: &HelmChartStatus) -> Option<&Run> {
    status.last_run.as_ref().filter(|run| {
        let has_failed =
            run.result.is_some() && !run.succeeded() && !run.ended_with(Reason::AwaitingApproval);
        let is_for_version =
            run.cleared_version.as_ref().is_some_and(|it| !it.is_empty() && *it == status.followed.held_back);
        run.action == Action::Check && !run.only_health && has_failed && is_for_version
    })
}

/// History has no run that is under way, so this holds during a retry too.
fn is_failing(chart: &HelmChart, status: &HelmChartStatus) -> bool {
    let mut reasons = status.history.iter().map(|past| past.reason.parse().unwrap_or(Reason::InternalError));
    let last = reasons.find(|reason| *reason != Reason::Superseded);
    last.is_some_and(|reason| reason.outcome() != Outcome::Succeeded)
        || conditions::holds(chart, "Stalled")
        || failed_upgrade(status).is_some()
}

/// One whose cluster is out of reach may be so for long, and must not keep the others waiting.
fn awaits_retry(chart: &HelmChart, status: &HelmChartStatus) -> bool {
    let shows_failure = |reason: &String| {
        status.outcome().is_some_and(|result| !result.succeeded && result.reason == *reason)
    };
    conditions::current(chart, "Reconciling").is_some_and(|it| {
        it.status == "True"
            && shows_failure(&it.reason)
            && it.reason.parse() != Ok(Reason::ClusterUnreachable)
    })
}

/// A newer commit with the same chart is no reason to run every member.
fn is_pinned_to_same_content(found: &HelmChart, promoted: &ChartInfo) -> bool {
    let pinned = found.spec.chart.git.as_ref().map(|git| &git.reference);
    found.offered_chart().is_some_and(|own| own.has_content_of(promoted) && Some(&own.commit) == pinned)
}

/// While nothing is promoted, a member keeps the version that it has.
fn promoted_source(
    declared: &HelmChart,
    promoted: Option<&ChartInfo>,
    found: Option<&HelmChart>,
) -> ChartSource {
    let mut source = declared.spec.chart.clone();
    match (promoted, found) {
        (Some(promoted), Some(found)) if is_pinned_to_same_content(found, promoted) => {
            source.take_version_of(&found.spec.chart)
        }
        (Some(promoted), _) => source.pin(promoted),
        (None, Some(found)) => source.take_version_of(&found.spec.chart),
        (None, None) => {}
    }
    source
}

impl<'a> State<'a> {
    /// `promoted` is the chart that a wave's `promoteFrom` gives, if that is known.
    pub fn new(
        observed: &'a Observed,
        step: &Step,
        (member, declared): (Option<&'a Member>, &'a HelmChart),
        promoted: Option<&ChartInfo>,
        followed: &Followed,
    ) -> Self {
        let found = observed.chart_of(declared);
        let promotes = step.is_wave && step.promote_from.is_some();
        let promoted_source = promotes.then(|| promoted_source(declared, promoted, found).into());
        let noted = found.and_then(HelmChart::noted_membership);
        let has_token = !step.is_wave
            || noted.as_ref().is_none_or(|it| {
                plan::token_for(observed, step, declared).is_none_or(|token| it.given.token == token)
            });
        let mut state = Self {
            member,
            declared,
            promoted_source,
            found,
            membership: noted.unwrap_or_default(),
            phase: Phase::Due,
            has_spec: false,
            is_ready: false,
            is_failing: false,
            is_busy: false,
            lacks_chart: promotes && promoted.is_none() && found.is_none(),
        };
        state.has_spec = found.is_some_and(|found| {
            let wanted = state.wanted();
            has_token
                && found.export == wanted.export
                && with_settings_of(&wanted.spec, &found.spec) == wanted.spec
        });
        if let Some((found, status)) = found.and_then(|found| Some((found, found.status.as_ref()?))) {
            state.read(observed, found, status, followed);
        }
        if found.is_some_and(|found| found.rolled_back_to().is_some()) {
            (state.phase, state.is_failing, state.is_ready) = (Phase::RolledBack, true, false);
        } else if state.is_paused() && state.phase != Phase::Done {
            (state.phase, state.is_failing) = (Phase::Paused, false);
        }
        state
    }

    /// As the step declares it, with the chart that is promoted. It is made on demand, as a pass holds every member's state.
    pub fn wanted(&self) -> HelmChart {
        let mut chart = self.declared.clone();
        if let Some(source) = &self.promoted_source {
            chart.spec.chart.clone_from(source);
        }
        chart
    }

    fn read(
        &mut self,
        observed: &Observed,
        found: &HelmChart,
        status: &HelmChartStatus,
        followed: &Followed,
    ) {
        let has_run = observed.peers.has_run_current_inputs(found, observed.settings)
            && observed.peers.newly_offered(found, observed.settings).is_none();
        let change = status.active_run().filter(|run| is_change(found, run));
        self.is_failing = is_failing(found, status);
        // Only a try shows that the CRD is mended, and until then no other member could use the turn.
        let awaits_crd = conditions::is_kept_from_starting_by(found, Reason::OutdatedCRD);
        self.is_busy = change.is_some() || has_run && awaits_retry(found, status) || awaits_crd;
        self.is_ready =
            has_run && found.metadata.deletion_timestamp.is_none() && conditions::holds(found, "Ready");
        let is_carried_over = status.last_run.as_ref().and_then(approval::carried_over).is_some();
        let cannot_run = conditions::holds(found, "Stalled")
            && status.ready_topic != helm_job_api::status::ReadyTopic::RunResult;
        let is_first_try = status.active_run().is_some_and(|run| run.retry == 0 && !run.only_health);
        self.phase = match () {
            () if !self.has_spec || found.metadata.deletion_timestamp.is_some() => Phase::Due,
            () if cannot_run => Phase::Failed,
            () if found.unapproved_plan().is_some() => Phase::Planned,
            () if found.current_plan().is_some() || !has_run && is_carried_over => Phase::Approved,
            () if !has_run => Phase::Due,
            () if change.is_some() && (is_first_try || !self.is_failing) => Phase::Applying,
            () if self.is_failing && !is_first_try && status.plan.is_none() => Phase::Failed,
            () if self.is_ready && !followed.clears(&status.followed.held_back) => Phase::Done,
            () => Phase::Due,
        };
    }

    pub fn is_paused(&self) -> bool {
        self.member.is_some()
            && self.found.is_some_and(|it| it.spec.is_suspended())
            && !self.membership.suspended
    }

    /// Whether the step still has something to do for it.
    pub fn is_pending(&self) -> bool {
        matches!(self.phase, Phase::Due | Phase::Planned | Phase::Approved | Phase::Applying)
    }

    pub fn needs_turn(&self) -> bool {
        self.is_pending() || self.is_busy
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.phase, Phase::Failed | Phase::RolledBack)
    }

    /// Whether it has no release, as far as is known.
    pub fn is_new(&self) -> bool {
        let has_had_run = |status: &HelmChartStatus| !status.history.is_empty() || status.release.is_some();
        self.membership.given.revision == 0
            && !self.found.and_then(|it| it.status.as_ref()).is_some_and(has_had_run)
    }

    /// Whether someone else has changed its release, so that it vouches for nothing.
    pub fn is_replaced(&self) -> bool {
        self.found.is_some_and(|found| replacement(found).is_some())
    }

    /// Its HelmChart, if that speaks for the step.
    pub fn witness(&self) -> Option<&'a HelmChart> {
        self.found.filter(|_| self.phase == Phase::Done && !self.is_paused() && !self.is_replaced())
    }

    /// For a chart from git, its commit.
    pub fn version(&self) -> Option<&'a str> {
        following::deployed_version(self.found?.status.as_ref()?)
    }

    pub fn name(&self) -> &str {
        self.member.map_or(self.declared.name(), |member| &member.name)
    }

    /// The reason and the first line of the message of its failure.
    pub fn failure(&self) -> (String, String) {
        let status = self.found.and_then(|found| found.status.as_ref());
        let stalled =
            self.found.and_then(|it| conditions::current(it, "Stalled")).filter(|it| it.status == "True");
        let result = status.and_then(|it| failed_upgrade(it).map_or(it.outcome(), |run| run.result.as_ref()));
        let (reason, message) = match (stalled, result.filter(|result| !result.succeeded)) {
            _ if self.phase == Phase::RolledBack => {
                (Reason::RolledBack.into(), "it was rolled back on request")
            }
            (Some(stalled), _) => (stalled.reason.as_str(), stalled.message.as_str()),
            (_, Some(result)) => (result.reason.as_str(), result.message.as_str()),
            _ => (
                status.and_then(|it| it.history.first()).map_or("", |past| &past.reason),
                "it is being tried again",
            ),
        };
        (reason.into(), text::abridged(message.lines().next().unwrap_or_default(), 160))
    }
}
