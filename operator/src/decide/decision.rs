//! The one thing to do next for a HelmChart.

use kube::ResourceExt;
use std::time::Duration;

use helm_job_api::{
    HelmChart, Reason, Report,
    chart::OnFailure,
    duration,
    names::{FORCE_ANNOTATION, ROLLBACK_ANNOTATION, UNFORCED_PREFIX, hash},
    report::{ChartInfo, PlanInfo},
    rollback::RollbackStatus,
    status::{Action, HelmChartStatus, LeftOut, Programs, ReadyTopic, Run, RunResult, SkipRequest},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;

use super::{
    Observed, approval,
    backoff::backoff,
    conditions::argument,
    conditions::{RECHECK_RUN, Readiness, Stage},
    dependencies, drift, following, force_token,
    goal::{Goal, Wanted, goal},
    handover, has_new_force_token, health,
    inputs::Digests,
    interval, is_from_backup, programs,
    progress::{Progress, elapsed, is_late},
    record, removal,
    rights::{Rights, given_account},
    rollback,
    sharing::{self, Move},
    timing,
};
use crate::model::{kloudlite, names};
use helm_job_api::names::RESUMED;

const RECHECK_OBSTACLE: Duration = Duration::from_secs(10);
/// No watch tells when a server takes a login that it has refused, so this goes on past `retries`.
const RETRY_LOGIN: Duration = Duration::from_secs(600);
/// Stands for the UID of a Job that went before it was recorded.
const DELETED_JOB: &str = "deleted";

#[derive(Debug, PartialEq)]
pub enum Decision {
    /// The HelmChart is being deleted, and not held by us.
    Nothing,
    /// Note that Kloudlite ran this HelmChart, before its finalizer, the only sign of that, is replaced.
    Inherit,
    AddFinalizer,
    RemoveFinalizer,
    /// The annotation's value `true` has been taken.
    RemoveForceAnnotation,
    /// That annotation is gone, so another `true` is new.
    ForgetForceToken,
    /// The annotation came with the HelmChart from a backup.
    SkipForceToken(String),
    /// The annotation of a rollback was dropped, as by `kubectl replace`, and nobody has resumed the HelmChart.
    KeepRollback,
    /// The HelmChart was resumed after `job-runner rollback`, so its spec is to be applied again.
    EndRollback,
    /// A rollback is asked for or refused, or its annotation is gone.
    NoteRollback(Option<RollbackStatus>),
    /// The HelmChart has taken over the release that was handed to it.
    ForgetPredecessors,
    /// The dependency that it promotes runs another chart now.
    Promote(ChartInfo),
    NoteSkipRequest(SkipRequest),
    /// Commit this run to status, with its place if it may share a Job. The Job comes after.
    Start {
        run: Run,
        rights: Rights,
        may_share: bool,
    },
    /// Take the run back from a shared Job, and give it to another.
    Move {
        why: Move,
        /// `None` if the run is no longer wanted.
        rights: Option<Rights>,
    },
    /// Create the Job of the committed run.
    Launch {
        run: Run,
        rights: Rights,
    },
    /// The Job exists, but a restart or a conflict kept that from being written.
    RecordJob {
        uid: String,
    },
    /// Tell the run that something newer is waiting. It gives up a wait for readiness, and nothing else.
    Tell(Signal),
    /// Show this plan, which is about the Job's programs.
    AskForPrograms(PlanInfo),
    ApprovePrograms(Programs),
    /// The plan in status was made for something that has changed since.
    VoidPlan,
    Finish(Box<Report>),
    /// End a run that never started and is no longer wanted.
    Abandon,
    /// Say where the HelmChart stands, and wait.
    Rest(Readiness),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Signal {
    Supersede,
    /// A referenced object was written. Only the runner can see whether that changed a value.
    Reread,
}

impl Decision {
    /// Whether a watch that lags could make this decision wrong.
    pub fn needs_confirmed_facts(&self, observed: &Observed) -> bool {
        match self {
            Self::RemoveFinalizer => {
                removal::is_in_doubt(observed.status) || !observed.facts.successors.declaring.is_empty()
            }
            Self::Start { .. } | Self::Move { .. } | Self::Launch { .. } | Self::Abandon => true,
            Self::RecordJob { .. } => observed.facts.job.is_none(),
            Self::Tell(_) | Self::VoidPlan | Self::AskForPrograms(_) | Self::ApprovePrograms(_) => {
                !observed.facts.versions.is_empty()
            }
            Self::Finish(report) => {
                matches!(report.reason, Reason::RunnerDied | Reason::PodNotStarted | Reason::Interrupted)
            }
            _ => false,
        }
    }
}

pub fn decide(observed: &Observed) -> Decision {
    let chart = &observed.stored.chart;
    let is_deleting = chart.metadata.deletion_timestamp.is_some();
    let is_new_to_us = !observed.status.inherited && observed.status.last_run.is_none();
    // Before anything is shown, as only an empty status tells that the request came with the HelmChart.
    if let Some(request) = rollback::new_request(observed) {
        return Decision::NoteRollback(Some(request));
    }
    if rollback::is_withdrawn(observed) {
        return Decision::NoteRollback(None);
    }
    match (kloudlite::is_held(&chart.metadata), is_deleting) {
        (false, true) => return Decision::Nothing,
        (true, true) if observed.facts.namespace_terminating => return Decision::RemoveFinalizer,
        _ if is_new_to_us && kloudlite::has_finalizer(&chart.metadata) => return Decision::Inherit,
        _ if kloudlite::needs_hold(&chart.metadata) => return Decision::AddFinalizer,
        _ => {}
    }
    match (observed.status.force_token.as_str(), force_token(chart)) {
        ("true", Some("true")) => return Decision::RemoveForceAnnotation,
        ("true", None) => return Decision::ForgetForceToken,
        ("", Some(token))
            if is_new_to_us
                && observed.status.conditions.is_empty()
                && is_from_backup(token, &chart.metadata) =>
        {
            return Decision::SkipForceToken(token.into());
        }
        _ => {}
    }
    match chart.annotations().get(ROLLBACK_ANNOTATION) {
        Some(value) if value == RESUMED => return Decision::EndRollback,
        None if chart.rolled_back_to().is_some() => return Decision::KeepRollback,
        _ => {}
    }
    if handover::is_complete(observed) {
        return Decision::ForgetPredecessors;
    }
    if let Some(offered) =
        observed.facts.upstream.newly_offered(chart, observed.settings).filter(|_| !is_deleting)
    {
        return Decision::Promote(offered);
    }
    if let Some(token) = force_token(chart).filter(|_| has_new_force_token(observed))
        && let Some(request) = timing::new_skip_request(
            token,
            observed.status.skip_request.as_ref(),
            &chart.metadata,
            observed.facts.now,
        )
    {
        return Decision::NoteSkipRequest(request);
    }
    let goal = goal(observed);
    let in_the_way = || match &goal {
        Goal::Hold(readiness) => Some(readiness.clone()),
        _ => observed.facts.account_missing.then(|| account_missing(observed)),
    };
    if let Some(refused) = rollback::refused(observed, in_the_way) {
        return Decision::NoteRollback(Some(refused));
    }
    if let Goal::Run(wanted) = &goal
        && let Some(approved) = programs::newly_approved(observed, wanted.action)
    {
        return Decision::ApprovePrograms(approved);
    }
    // A rollback that is refused leaves the plan standing.
    let is_rolling_back = goal.is_rollback() || rollback::is_under_way(observed.status);
    if observed.status.plan.is_some() && !is_rolling_back && !is_plan_current(observed, &goal) {
        return Decision::VoidPlan;
    }
    let mut decision = match (observed.status.active_run(), goal) {
        (Some(run), goal) => follow(observed, run, goal),
        (None, Goal::Run(wanted)) if wanted.action == Action::Rollback => roll_back(observed, wanted),
        (None, Goal::Run(wanted)) => pursue(observed, wanted),
        (None, Goal::Hold(readiness)) => Decision::Rest(readiness),
        (None, Goal::Disappear) => Decision::RemoveFinalizer,
    };
    let failed_without_programs = |run: &Run| {
        run.action == Action::Uninstall && run.leaves_out == LeftOut::Programs && run.result.is_some()
    };
    if let Decision::Rest(readiness) = &mut decision
        && observed.status.last_run.as_ref().is_some_and(failed_without_programs)
    {
        readiness.message += "\nhint: the uninstall ran without the unapproved jobVars; to use them, set spec.approval: Automatic";
    }
    if let Decision::Rest(readiness) = &mut decision
        && is_deleting
        && observed.status.plan.is_none()
        && (readiness.is_problem()
            || readiness.stage == Stage::Suspended
            || matches!(
                readiness.reason.parse(),
                Ok(Reason::DependencyNotReady | Reason::ClusterUnreachable)
            )
            || chart.is_remote())
    {
        readiness.message +=
            "\nhint: to delete this HelmChart and leave its release, set spec.deletionPolicy: Orphan";
    }
    decision
}

/// Whether `run` is what is wanted. How its Job was set up matters only until it succeeds.
fn is_current(observed: &Observed, run: &Run, wanted: &Wanted) -> bool {
    let is_check = run.action == Action::Check;
    (run.action.as_declared(), &run.inputs) == (wanted.action, &wanted.digests.inputs)
        && (run.succeeded() || is_check || run.job_settings == wanted.digests.job_settings)
        && (run.action == Action::Rollback || !has_new_force_token(observed))
}

/// Whether `run` is what is wanted, but for writes that may have changed no value.
fn is_of_same_spec(observed: &Observed, run: &Run, wanted: &Wanted) -> bool {
    run.action.as_declared() == wanted.action
        && run.spec == wanted.digests.spec
        && !has_new_force_token(observed)
}

/// Any edit of the spec voids a plan, even of a field that starts no run. After a write to a referenced object it is
/// made again, and keeps its id if it comes out the same.
fn is_plan_current(observed: &Observed, goal: &Goal) -> bool {
    let chart = &observed.stored.chart;
    let Goal::Run(wanted) = goal else { return false };
    if observed.status.plan.as_ref().is_some_and(|plan| plan.programs) {
        return observed.status.plan == programs::plan(observed, wanted.action) && !chart.spec.is_suspended();
    }
    let Some(last) = &observed.status.last_run else { return false };
    (is_current(observed, last, wanted) || is_of_same_spec(observed, last, wanted))
        && Some(last.generation) == chart.metadata.generation
        && (wanted.action != Action::Uninstall || chart.is_removed_step())
}

fn rollback_pod(chart: &HelmChart) -> String {
    let spec = &chart.spec;
    match spec.on_failure {
        OnFailure::Rollback => {
            hash(&json!([spec.job_vars.as_digested(), spec.service_account_name, spec.rbac]).to_string(), 12)
        }
        _ => String::new(),
    }
}

/// What the run should know, if something newer could start once it is over.
fn news_for(observed: &Observed, run: &Run, goal: &Goal) -> Option<Signal> {
    let chart = &observed.stored.chart;
    let may_wait = match run.action {
        Action::Apply => true,
        Action::Check => chart.spec.may_change_in_check() && !run.only_health,
        Action::Uninstall | Action::Rollback => false,
    };
    let is_rolled_back = chart.rolled_back_to().is_some() || goal.is_rollback();
    if !may_wait || chart.spec.is_suspended() || is_rolled_back {
        return (may_wait && is_rolled_back).then_some(Signal::Supersede);
    }
    if chart.metadata.deletion_timestamp.is_some() {
        return removal::takes_release_along(observed).then_some(Signal::Supersede);
    }
    let Goal::Run(wanted) = goal else { return None };
    let is_out_of_time = || out_of_time(observed, chart.spec.needs_approval()).is_some();
    if dependencies::unready(observed).is_some() || own_obstacle(observed).is_some() || is_out_of_time() {
        return None;
    }
    // The next runner would have to roll this revision back, and may get no pod, or no approval.
    if !run.rollback_pod.is_empty()
        && (run.rollback_pod != rollback_pod(chart) || chart.spec.needs_approval())
    {
        return None;
    }
    let is_other = wanted.digests.inputs != run.inputs;
    let is_edited = match run.spec.as_str() {
        // An earlier operator recorded the run.
        "" => Some(run.generation) != chart.metadata.generation,
        spec => spec != wanted.digests.spec,
    };
    if is_other && is_edited || has_new_force_token(observed) {
        return Some(Signal::Supersede);
    }
    // A referenced object that keeps changing must not keep every run from ending.
    let has_just_yielded =
        observed.status.history.first().is_some_and(|past| past.reason.parse() == Ok(Reason::Superseded));
    (is_other && !has_just_yielded && !run.rereads).then_some(Signal::Reread)
}

/// What a HelmChart shows during a run that is no change of its own: a check, or a plan that is made again.
pub fn unchanged_by(chart: &HelmChart, status: &HelmChartStatus, run: &Run) -> Option<Readiness> {
    let checking = || (run.action == Action::Check).then(|| Readiness::checking(status));
    let readiness = approval::awaiting(chart, status).or_else(checking);
    readiness
        .filter(|_| run.approval.is_none() && run.action != Action::Rollback)
        .map(|readiness| readiness.recheck_in(RECHECK_RUN))
}

/// A run under way is not stopped. It is replaced if its runner has not started, and else told of a newer edit.
fn follow(observed: &Observed, run: &Run, goal: Goal) -> Decision {
    let (chart, facts) = (&observed.stored.chart, observed.facts);
    let news = news_for(observed, run, &goal).filter(|_| !run.superseded);
    let still_wanted = match goal {
        // Its Job would be made from the spec as it is now.
        Goal::Run(wanted) if programs::plan(observed, wanted.action).is_some() => None,
        Goal::Run(wanted) if programs::left_out(observed, wanted.action) > run.leaves_out => None,
        // Its input may exist already, and would not fit a Job with another account.
        Goal::Run(wanted) if run.job_uid.is_empty() && run.job_settings != wanted.digests.job_settings => {
            None
        }
        Goal::Run(wanted) if is_current(observed, run, &wanted) => Some(wanted.rights),
        _ => None,
    };
    let unchanged = unchanged_by(chart, observed.status, run).filter(|_| still_wanted.is_some());
    // One that waits, as for a quota, could start long after it was suspended.
    let may_start = still_wanted.filter(|_| !chart.spec.is_suspended() || run.action == Action::Rollback);
    // Not asked of a pod that is about to start, or each short wait of a dependency would end the run.
    let is_held =
        || may_write(chart, run.action) && !run.only_health && dependencies::has_fallen_behind(observed);
    if run.job_uid.is_empty() {
        let taken = facts.input.as_ref().filter(|input| input.is_taken());
        return match (&facts.job, may_start.filter(|_| !is_held())) {
            (Some(job), _) => Decision::RecordJob { uid: job.uid.clone() },
            // The Job was made and has been deleted. Another would do the run a second time.
            (None, _) if let Some(pod) = &facts.pod => Decision::RecordJob { uid: pod.job_uid.clone() },
            (None, _) if let Some(input) = taken => match (&input.report, &facts.unfinished_pod) {
                (None, Some(_)) => Decision::Rest(Readiness::running(chart, run, false)),
                _ => Decision::RecordJob { uid: DELETED_JOB.into() },
            },
            // Grants are revoked only if the record says that there are some.
            (None, Some(rights)) if run.has_grants || rights.grants.is_empty() => {
                Decision::Launch { run: run.clone(), rights }
            }
            (None, _) => Decision::Abandon,
        };
    }
    let job = names::job(chart, run);
    let progress = match sharing::standing(&job, run, facts, may_start.is_some()) {
        Ok(progress) => progress,
        Err(why) => return Decision::Move { why, rights: may_start.filter(|_| !is_held()) },
    };
    let give_up = |message| Decision::Finish(Box::new(Report::new(Reason::PodNotStarted, message)));
    let is_late = is_late(observed, run);
    match progress {
        Progress::Ended(report) => Decision::Finish(report),
        Progress::Blocked(_) if may_start.is_none() || is_held() => Decision::Abandon,
        Progress::Blocked(message) if is_late => give_up(message),
        Progress::Blocked(message) => {
            Decision::Rest(unchanged.unwrap_or_else(|| Readiness::blocked(message)))
        }
        Progress::Starting if is_late => give_up(format!(
            "the pod of Job `{job}` did not start in time\nhint: check its node, or raise spec.timeout"
        )),
        _ if let Some(signal) = news => Decision::Tell(signal),
        Progress::Starting | Progress::Running => {
            let has_written = approval::seen_record(observed) != run.seen_record;
            Decision::Rest(unchanged.unwrap_or_else(|| Readiness::running(chart, run, has_written)))
        }
    }
}

fn failure_of_uninstall(run: &Run) -> Option<RunResult> {
    let was_given_up = run.inputs.is_empty() || run.ended_with(Reason::AwaitingApproval);
    match run.action {
        Action::Uninstall if was_given_up => run.earlier_failure.as_deref().cloned(),
        Action::Uninstall => run.result.clone().filter(|result| !result.succeeded),
        _ => None,
    }
}

/// What every run has.
fn new_run(observed: &Observed, wanted: &Wanted) -> Run {
    let (chart, status) = (&observed.stored.chart, observed.status);
    let Digests { inputs, spec, job_settings } = wanted.digests.clone();
    Run {
        number: status.newest_run_number() + 1,
        action: wanted.action,
        inputs,
        spec,
        job_settings,
        generation: chart.metadata.generation.unwrap_or_default(),
        inherited: status.inherited,
        predecessors: chart.predecessors().count() as u32,
        has_grants: !wanted.rights.grants.is_empty(),
        started_at: Some(Time(observed.facts.now)),
        ..Run::default()
    }
}

/// With no run under way. A shared Job may have too little time left for a timeout of the request's own.
fn roll_back(observed: &Observed, wanted: Wanted) -> Decision {
    let run = rollback::run(observed, new_run(observed, &wanted));
    let may_share = sharing::is_allowed(observed) && run.rollback.iter().all(|it| it.timeout.is_none());
    own_obstacle(observed).map_or(Decision::Start { run, rights: wanted.rights, may_share }, Decision::Rest)
}

/// With no run under way: start one, unless the last one settles the matter for now.
fn pursue(observed: &Observed, wanted: Wanted) -> Decision {
    let (chart, status) = (&observed.stored.chart, observed.status);
    if let Some(plan) = status.plan.as_ref().filter(|plan| plan.programs) {
        return Decision::Rest(programs::awaiting(chart, plan));
    }
    let last = status.last_run.as_ref();
    let left_out = programs::left_out(observed, wanted.action);
    let lacked_programs = |last: &Run| last.leaves_out == LeftOut::Programs && left_out == LeftOut::Nothing;
    let predecessors = chart.predecessors().count() as u32;
    let lacked_handover =
        |last: &Run| last.ended_with(Reason::OwnedByOther) && last.predecessors < predecessors;
    let same = last.filter(|last| {
        is_current(observed, last, &wanted) && !lacked_programs(last) && !lacked_handover(last)
    });
    let continued = same.or(last.filter(|last| is_of_same_spec(observed, last, &wanted)));
    let lacks_runner =
        same.filter(|last| last.action == Action::Uninstall && last.ended_with(Reason::IncompatibleRunner));
    let leaves_out = match lacks_runner {
        Some(_) => LeftOut::Image,
        None => same.map_or(LeftOut::Nothing, |last| last.leaves_out),
    };
    let new_token = force_token(chart).filter(|_| has_new_force_token(observed));
    // A failed run that gets another try has had its turn and its soak, even if its Job is set up in another way now.
    let retried = last.filter(|last| {
        let has_failed = !last.succeeded() && !last.ended_with(Reason::AwaitingApproval);
        [last.action, wanted.action] == [Action::Apply; 2]
            && has_failed
            && last.inputs == wanted.digests.inputs
            && new_token.is_none()
    });
    let next = Run {
        sandboxed: programs::needs_sandbox(observed, wanted.action),
        leaves_out: leaves_out.max(left_out),
        rollback_pod: rollback_pod(chart),
        requested: new_token.is_some(),
        skips_waits: timing::skips_waits(observed),
        seen_record: approval::seen_record(observed),
        approval: continued.and_then(approval::carried_over),
        forced: new_token.is_some_and(|token| !token.starts_with(UNFORCED_PREFIX))
            || last.is_some_and(|last| last.forced && !last.succeeded()),
        cleared_version: match retried {
            Some(failed) if chart.membership().is_some() || sharing::was_lost(failed) => {
                // A dependency may have come since.
                failed.cleared_version.clone().or_else(|| following::cleared_by_dependencies(observed))
            }
            _ => following::cleared_version(observed),
        },
        earlier_failure: last
            .filter(|_| wanted.action == Action::Uninstall)
            .and_then(failure_of_uninstall)
            .map(Box::new),
        ..new_run(observed, &wanted)
    };
    // What is lost in a shared Job may be what broke it, so its retries run alone.
    let planned = same.filter(|last| last.ended_with(Reason::AwaitingApproval));
    let stays_alone = planned.is_none()
        && same.is_some_and(|last| !last.succeeded() && (last.shared.is_none() || sharing::was_lost(last)));
    // A sandbox leaves /tmp to its programs, where a shared Job has the files of other runs.
    let may_share = sharing::is_allowed(observed) && !stays_alone && !next.sandboxed;
    let start = |run: Run| match programs::plan(observed, run.action) {
        Some(plan) => Decision::AskForPrograms(plan),
        None => Decision::Start { run, rights: wanted.rights.clone(), may_share },
    };
    if let Some(last) = lacks_runner.filter(|_| !chart.spec.is_suspended()) {
        let again = Run { retry: last.retry + 1, ..next };
        return obstacle(observed, again.action).map_or_else(|| start(again), Decision::Rest);
    }
    let suspended = || Readiness::suspended(&argument(chart), chart.own_namespace());
    match planned {
        Some(last) if !chart.spec.is_suspended() => return after_plan(observed, last, next, start),
        Some(last) if last.action == Action::Apply => return Decision::Rest(suspended()),
        _ => {}
    }
    match same.and_then(|run| Some((run, verdict(observed, run, status.outcome()?)?))) {
        Some((_, readiness)) if readiness.stage != Stage::Waiting && chart.spec.is_suspended() => {
            Decision::Rest(readiness)
        }
        _ if chart.spec.is_suspended() => Decision::Rest(suspended()),
        Some((last, readiness)) if readiness.stage != Stage::Waiting && next.action == Action::Apply => {
            maintain(observed, last, readiness, next, start)
        }
        Some((_, readiness)) => Decision::Rest(readiness),
        None => {
            let run = Run { retry: same.map_or(0, |failed| failed.retry + 1), ..next };
            let waiting = match retried {
                Some(failed) => obstacle_to_retry(observed, failed, &run),
                None => obstacle_to_change(observed, &run),
            };
            waiting.map_or_else(|| start(run), Decision::Rest)
        }
    }
}

/// After a run that made a plan: carry it out once it is approved, and make it again when it may be out of date.
fn after_plan(observed: &Observed, last: &Run, next: Run, start: impl Fn(Run) -> Decision) -> Decision {
    let chart = &observed.stored.chart;
    let next = Run { action: last.action, corrections: last.corrections, ..next };
    let go = |run: Run| {
        let only_corrects = run.action == Action::Check && !chart.spec.follows_versions();
        let is_change = !only_corrects && (run.action != Action::Check || run.approval.is_some());
        let waiting =
            if is_change { obstacle_to_change(observed, &run) } else { obstacle(observed, run.action) };
        waiting.map_or_else(|| start(run), Decision::Rest)
    };
    let Some(awaiting) = approval::awaiting(chart, observed.status) else { return go(next) };
    let due_in = interval::due_in(chart, last, observed.facts.now);
    match approval::given(observed) {
        _ if next.seen_record != last.seen_record => go(next),
        Some(approval) => go(Run { approval: Some(approval), ..next }),
        None if due_in != Some(Duration::ZERO) => Decision::Rest(Readiness { recheck: due_in, ..awaiting }),
        None => go(next),
    }
}

/// What keeps any run of the HelmChart from starting.
fn own_obstacle(observed: &Observed) -> Option<Readiness> {
    (observed.facts.kloudlite_job.as_deref().map(Readiness::behind_kloudlite))
        .or_else(|| observed.facts.account_missing.then(|| account_missing(observed)))
}

/// Whether a run may make a revision, and so needs its dependencies.
fn may_write(chart: &HelmChart, action: Action) -> bool {
    action == Action::Apply || action == Action::Check && chart.spec.may_change_in_check()
}

/// What keeps a run that is due from starting.
fn obstacle(observed: &Observed, action: Action) -> Option<Readiness> {
    let writes = may_write(&observed.stored.chart, action);
    let behind_uninstall = || {
        let message = format!(
            "waiting for HelmChart `{}` to finish uninstalling the release",
            observed.facts.uninstaller.as_ref()?
        );
        Some(Readiness::new(Stage::Waiting, Reason::Progressing, message).recheck_in(Duration::from_secs(1)))
    };
    let of_others = || dependencies::before_writing(observed, action).or_else(behind_uninstall);
    own_obstacle(observed).or_else(|| writes.then(of_others).flatten())
}

/// What a change waits for beside its dependencies. A plan changes nothing, and so waits for no window.
fn out_of_time(observed: &Observed, only_plans: bool) -> Option<Readiness> {
    (timing::out_of_turn(observed, only_plans))
        .or_else(|| timing::soak(observed))
        .or_else(|| timing::window(observed).filter(|_| !only_plans))
}

/// As [`obstacle`], for the first try at a change. To delete a HelmChart is to ask for its uninstall now.
fn obstacle_to_change(observed: &Observed, run: &Run) -> Option<Readiness> {
    let chart = &observed.stored.chart;
    let only_plans = timing::only_plans(chart, run);
    let waiting = || match run.action {
        Action::Uninstall => timing::window(observed).filter(|_| chart.is_removed_step() && !only_plans),
        // This comes before the looks that a dependency's health may take.
        _ => dependencies::unready(observed).or_else(|| out_of_time(observed, only_plans)),
    };
    own_obstacle(observed).or_else(waiting).or_else(|| obstacle(observed, run.action))
}

/// A retry starts the change anew, and so needs an open window, unless a run that was lost has left it half done. It
/// has had its soak, unless an edit may have added one.
fn obstacle_to_retry(observed: &Observed, failed: &Run, run: &Run) -> Option<Readiness> {
    let is_free = sharing::was_lost(failed) || timing::only_plans(&observed.stored.chart, run);
    let with_failure = |waiting: Readiness| {
        let failure =
            failed.result.as_ref().and_then(|result| result.message.lines().next()).unwrap_or_default();
        Readiness { message: format!("the last try has failed: {failure}\n{}", waiting.message), ..waiting }
    };
    let soak = || timing::soak(observed).filter(|_| failed.generation != run.generation);
    let waiting = timing::window(observed).filter(|_| !is_free).or_else(soak);
    waiting.map(with_failure).or_else(|| obstacle(observed, run.action))
}

/// For a HelmChart that is Ready or Stalled on its current inputs: what drift and `interval` ask for.
fn maintain(
    observed: &Observed,
    last: &Run,
    readiness: Readiness,
    next: Run,
    start: impl Fn(Run) -> Decision,
) -> Decision {
    let (chart, is_ready) = (&observed.stored.chart, readiness.stage == Stage::Ready);
    if let Some(correction) = drift::correction(observed).filter(|_| is_ready) {
        // As a check, a plan that is no longer wanted leaves the last apply standing.
        let action = if chart.spec.needs_approval() { Action::Check } else { Action::Apply };
        return match correction.due_in.is_zero() {
            true => obstacle(observed, Action::Apply)
                .map_or_else(|| start(Run { action, corrections: correction.count, ..next }), Decision::Rest),
            false => Decision::Rest(readiness.recheck_in(correction.due_in)),
        };
    }
    let next = Run { corrections: last.corrections, ..next };
    let action = if is_ready { Action::Check } else { Action::Apply };
    // Whoever asks for a run wants drift seen to as well, and an apply with nothing to do corrects none.
    let wants_check =
        last.requested && (last.ended_with(Reason::Unchanged) || last.ended_with(Reason::Corrected));
    let by_interval = interval::due_in(chart, last, observed.facts.now)
        .map(|left| if wants_check { Duration::ZERO } else { left });
    let was_given_up = last.action == Action::Check
        && !last.only_health
        && (last.job_uid.is_empty() && last.job_settings != next.job_settings
            || last.approval.is_some() && record::was_abandoned(last));
    let retry_in = lost_check_retry_in(observed, last);
    let at_once = (is_ready && (was_given_up || following::is_due(observed))).then_some(Duration::ZERO);
    let due_in = [by_interval, retry_in, at_once].into_iter().flatten().min();
    let in_the_way = match due_in {
        Some(Duration::ZERO) if is_ready => obstacle(observed, action),
        Some(Duration::ZERO) => obstacle_to_retry(observed, last, &next),
        _ => None,
    };
    let look_in = health::look_due_in(observed, last).filter(|_| is_ready);
    match (due_in, look_in) {
        (Some(Duration::ZERO), _) if in_the_way.is_none() => {
            // One attempt in each interval: the retries of a Stalled HelmChart stay used up.
            let retry = if is_ready { retry_in.map_or(0, |_| last.retry + 1) } else { last.retry };
            start(Run { action, retry, ..next })
        }
        (_, Some(Duration::ZERO)) if !observed.facts.account_missing => {
            start(Run { action: Action::Check, only_health: true, approval: None, ..next })
        }
        _ => {
            // No watch tells a HelmChart that is Ready of the dependencies of its dependencies.
            let for_turn = (!observed.status.followed.held_back.is_empty()).then(|| {
                let waiting = timing::soak(observed).or_else(|| timing::window(observed));
                waiting.and_then(|it| it.recheck).map_or(RECHECK_OBSTACLE, |left| left.min(RECHECK_OBSTACLE))
            });
            let pause = |left: Duration| if left.is_zero() { RECHECK_OBSTACLE } else { left };
            Decision::Rest(Readiness {
                recheck: [due_in, look_in, for_turn, readiness.recheck]
                    .into_iter()
                    .flatten()
                    .map(pause)
                    .min(),
                awaits: in_the_way.and_then(|it| it.awaits),
                ..readiness
            })
        }
    }
}

/// A check that was lost before it wrote is retried as any run is, and the HelmChart stays Ready.
fn lost_check_retry_in(observed: &Observed, last: &Run) -> Option<Duration> {
    let is_lost = last.action == Action::Check && !last.only_health && sharing::was_lost(last);
    let ended =
        last.result.as_ref().filter(|_| is_lost && last.retry < observed.stored.chart.spec.retry_limit())?;
    Some(backoff(last.retry.min(3)).saturating_sub(elapsed(ended.finished_at.as_ref(), observed.facts.now)))
}

/// No watch tells when another cluster is back, or when a NetworkPolicy lets a Job through, so `retries` do not limit
/// the wait for that. At home that is so only for a run that read no record, and so has run no hook.
fn awaits_cluster(observed: &Observed, run: &Run) -> bool {
    let knows_no_revision = observed.status.history.first().is_some_and(|past| past.revision == 0);
    run.ended_with(Reason::ClusterUnreachable) && (observed.stored.chart.is_remote() || knows_no_revision)
}

/// Where a finished run leaves the HelmChart; `None` once its retry is due.
fn verdict(observed: &Observed, run: &Run, result: &RunResult) -> Option<Readiness> {
    let readiness =
        |stage, message: &str| Readiness::new(stage, &result.reason, message).about(ReadyTopic::RunResult);
    let limit = observed.stored.chart.spec.retry_limit();
    if result.succeeded {
        return Some(readiness(Stage::Ready, &result.message));
    }
    if run.ended_with(Reason::Unauthorized) && (run.retry >= limit || !result.retryable) {
        let left = RETRY_LOGIN.checked_sub(elapsed(result.finished_at.as_ref(), observed.facts.now))?;
        let message =
            format!("{}\nthe login is tried again every {}", result.message, duration::format(RETRY_LOGIN));
        return (!left.is_zero()).then(|| readiness(Stage::Stalled, &message).recheck_in(left));
    }
    if !result.retryable {
        return Some(readiness(Stage::Stalled, &result.message));
    }
    if awaits_cluster(observed, run) {
        let pause = backoff(run.retry.min(4));
        let left = pause.checked_sub(elapsed(result.finished_at.as_ref(), observed.facts.now))?;
        let message =
            format!("{}\nthe next try starts {} after this failure", result.message, duration::format(pause));
        return (!left.is_zero()).then(|| readiness(Stage::Waiting, &message).recheck_in(left));
    }
    let had_company = run.shared.as_ref().is_some_and(|shared| shared.had_company);
    if run.retry >= limit && !had_company {
        let hint = format!(
            "no retries are left; to try again, run `job-runner reconcile {} -n {}`, or annotate {FORCE_ANNOTATION}=true",
            argument(&observed.stored.chart),
            observed.stored.chart.own_namespace()
        );
        return Some(readiness(Stage::Stalled, &format!("{}\nhint: {hint}", result.message)));
    }
    // A lost pod says nothing about the chart, so a string of them must not add up to a long pause.
    let pause = backoff(if sharing::was_lost(run) { run.retry.min(3) } else { run.retry });
    let left = pause.checked_sub(elapsed(result.finished_at.as_ref(), observed.facts.now))?;
    let next = match run.retry < limit {
        true => format!("retry {} of {limit}", run.retry + 1),
        false => "as the Job served others too, one more try in a Job of its own".into(),
    };
    let message = format!("{}\n{next} starts {} after this failure", result.message, duration::format(pause));
    (!left.is_zero()).then(|| readiness(Stage::Waiting, &message).recheck_in(left))
}

fn account_missing(observed: &Observed) -> Readiness {
    let message = format!(
        "ServiceAccount `{}` of spec.serviceAccountName does not exist in namespace `{}`\nhint: create it",
        given_account(&observed.stored.chart).unwrap_or_default(),
        observed.stored.chart.own_namespace(),
    );
    Readiness::new(Stage::Stalled, Reason::PodNotStarted, message).recheck_in(Duration::from_secs(5))
}
