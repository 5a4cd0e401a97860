//! `apply`, `uninstall` and `check` over the releases of one invocation.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    time::Instant,
};

use helm_job_api::{
    Outcome, Reason, Report,
    chart::DeletionPolicy,
    set::{self, Blocker, Schedule},
};
use job_runner_core::{Failure, Result};
use job_runner_engine::{
    input::{Declaration, Declarations, Wave},
    render::Workspace,
    run::{Done, ReleaseRun, blank_report},
    verbs::{self, Performed, Verb},
};

use super::{
    needs::{Gates, not_ready},
    sets::{Inventory, Leftovers, steps},
    side_by_side::SideBySide,
    timing::{Timing, outside_window},
};
use crate::output::reporter::{Reporter, record_failure, with_release};
use crate::output::{hints, tally::Tally};

const BEHIND_A_WAIT: &str = "it comes after one that waits: ";
/// How many failed members a message names.
const NAMED: usize = 5;

struct Batch {
    is_of_several: bool,
    has_changed: Cell<bool>,
    /// `apply --now`.
    skips_waits: bool,
}

fn schedule(declarations: &Declarations, gates: &Gates, verb: Verb) -> Schedule {
    let (releases, needs) = (&declarations.releases, gates.order());
    let members: Vec<_> =
        releases.iter().zip(&needs).map(|(declared, needs)| (declared.key(), &needs[..])).collect();
    let of_step =
        |wave: &Wave| set::Wave { members: Vec::new(), needs: wave.needs.clone(), limits: wave.limits };
    let mut waves = Vec::from_iter(declarations.waves.iter().map(of_step));
    for (index, wave) in releases.iter().enumerate().filter_map(|(index, it)| Some((index, it.wave?))) {
        waves[wave].members.push(index);
    }
    if verb == Verb::Uninstall {
        Schedule::for_uninstall(&members, waves)
    } else {
        Schedule::for_apply(&members, waves)
    }
}

/// The releases that have not succeeded, each with its report.
type Unsuccessful = BTreeMap<usize, Report>;

/// Why a release is skipped. What comes after a wait only waits too.
fn blocked(
    all: &Declarations,
    declared: &Declaration,
    blocker: Blocker,
    unsuccessful: &Unsuccessful,
) -> Failure {
    let is_cause = |index: usize| match blocker {
        Blocker::Member(other) => index == other,
        Blocker::Wave(wave) => all.releases[index].wave == Some(wave),
    };
    let causes =
        || unsuccessful.iter().filter(|(index, it)| is_cause(**index) && it.reason != Reason::RolloutHalted);
    let is_in_wave = matches!(blocker, Blocker::Wave(wave) if declared.wave == Some(wave));
    let was_tried =
        |reason: Reason| !(reason.is_timed_wait() || is_in_wave && reason == Reason::DependencyNotReady);
    let failed = Vec::from_iter(causes().filter(|(_, it)| was_tried(it.reason)).take(NAMED + 1));
    let skipped = format!("release `{}` was skipped, because", declared.full_release());
    match (causes().next(), blocker) {
        (Some((_, waiting)), _) if failed.is_empty() => {
            let (first, hint) = waiting.message.split_once("\nhint: ").unwrap_or((&waiting.message, ""));
            let lead = if is_in_wave && waiting.reason.is_timed_wait() { "" } else { BEHIND_A_WAIT };
            Failure::new(waiting.reason, format!("{lead}{}", first.trim_start_matches(BEHIND_A_WAIT)), hint)
        }
        (_, Blocker::Wave(wave)) if all.waves[wave].step.for_each.is_some() => {
            let named = failed
                .iter()
                .take(NAMED)
                .map(|(index, it)| format!("`{}` ({})", all.releases[**index].full_release(), it.reason));
            let more = if failed.len() > NAMED { " and more" } else { "" };
            let (step, named) = (&all.waves[wave].step.name, Vec::from_iter(named).join(", "));
            let message = format!("{skipped} too many members of step `{step}` have failed: {named}{more}");
            Failure::new(Reason::RolloutHalted, message, "see to those, then run this again")
        }
        (_, Blocker::Wave(wave)) => not_ready(declared, &all.waves[wave].keys.concat(), "did not succeed"),
        (_, Blocker::Member(other)) => not_ready(declared, &all.releases[other].key(), "did not succeed"),
    }
}

/// Whether its dependencies are to be looked at first. The operator has done so for its runs.
fn may_make_revision(declared: &Declaration, verb: Verb) -> bool {
    let spec = &declared.chart.spec;
    let may_make_one =
        matches!(verb, Verb::Apply { .. }) || verb == Verb::Check && spec.may_change_in_check();
    may_make_one && declared.request.is_none() && !spec.is_suspended()
}

fn has_succeeded(report: &Report) -> bool {
    report.outcome == Outcome::Succeeded
}

pub async fn run(
    all: &SideBySide<'_>,
    declarations: &Declarations,
    inventory: Option<&Inventory<'_>>,
    verb: Verb,
    skips_waits: bool,
    reporter: &Reporter,
) -> Result<u8> {
    let workspace = all.workspace;
    workspace.helm.require_supported().await?;
    let is_apply = matches!(verb, Verb::Apply { .. });
    let mut leftovers = match verb {
        Verb::Check => Leftovers::default(),
        _ => Leftovers::find(workspace, declarations, inventory, verb).await?,
    };
    let count = all.releases.len() + leftovers.removals().len();
    let batch = Batch { is_of_several: count > 1, has_changed: false.into(), skips_waits };
    let tally = RefCell::new(Tally::default());
    let (first_failure, has_to_wait) = (Cell::new(None), Cell::new(false));
    let deliver = |report: Report| {
        if report.reason.is_timed_wait() {
            has_to_wait.set(true);
        } else {
            first_failure.update(|first| first.or((!has_succeeded(&report)).then_some(report.outcome)));
        }
        if report.release.is_some() {
            tally.borrow_mut().add(&report);
        }
        reporter.deliver(report);
    };
    let show_tally = || tally.borrow().line(count).into_iter().for_each(|line| workspace.progress.note(line));

    if let Some(inventory) = inventory {
        inventory.record_ahead().await?;
    }
    if is_apply {
        // Now, in case this run dies. A step may yet have to make the namespace, so a failure waits for the end.
        steps::record(workspace.store, declarations).await;
    }
    if verb == Verb::Uninstall {
        // A removed step may depend on one that is still there.
        batch.remove(workspace, &mut leftovers, deliver).await;
    }
    let mut gone = Vec::new();
    if first_failure.get().is_none() {
        for (index, succeeded) in batch.act_on_all(all, declarations, verb, deliver).await {
            leftovers.note_result(index, verb, succeeded);
            gone.extend((succeeded && verb == Verb::Uninstall).then(|| all.releases[index].full_release()));
        }
        if is_apply {
            steps::record(workspace.store, declarations)
                .await
                .iter()
                .for_each(|line| workspace.progress.warn(line));
        }
        if let Some(failure) = leftovers.failure.take_if(|_| first_failure.get().is_none()) {
            show_tally();
            return Err(failure);
        }
        batch.remove(workspace, &mut leftovers, deliver).await;
    }
    if let Some(hold) = leftovers.obstacle() {
        workspace.progress.note(format!("nothing is pruned from here on, as {hold}"));
    }

    gone.extend(leftovers.gone());
    let mut pipelines = leftovers.pipelines_of_gone();
    pipelines.extend(declarations.chosen_pipelines().map(|pipeline| pipeline.key.as_str()));
    steps::forget(workspace.store, pipelines, &gone).await;
    if let Some(inventory) = inventory
        && let Err(failure) = inventory.record().await.and(inventory.forget(&gone).await)
    {
        let mut report = Report::new(failure.reason, "");
        workspace.progress.error(&failure);
        record_failure(&mut report, &failure, batch.has_changed.get());
        deliver(report);
    }
    show_tally();
    let outcome =
        first_failure.get().map(|outcome| if batch.has_changed.get() { Outcome::Failed } else { outcome });
    Ok(outcome.unwrap_or(if has_to_wait.get() { Outcome::Refused } else { Outcome::Succeeded }).exit_code())
}

/// What the operator would have decided before starting a Job.
fn left_alone(declared: &Declaration, verb: Verb) -> Option<Done> {
    let (spec, release) = (&declared.chart.spec, declared.full_release());
    match verb {
        Verb::Uninstall if spec.deletion_policy == Some(DeletionPolicy::Orphan) => Some(Done(
            Reason::Unchanged,
            format!("release `{release}` is left installed, as deletionPolicy Orphan asks"),
        )),
        Verb::Apply { .. } | Verb::Check if spec.is_suspended() => {
            Some(Done(Reason::Suspended, format!("release `{release}` is suspended")))
        }
        _ => None,
    }
}

/// One release on its own, from the command line.
pub async fn act_on(workspace: &Workspace<'_>, declared: &Declaration, verb: Verb) -> Report {
    Batch { is_of_several: false, has_changed: false.into(), skips_waits: false }
        .act(workspace, declared, verb, Ok(()))
        .await
}

impl Batch {
    /// Acts on the files' releases, and gives the index of each that it came to, and whether that succeeded. A failure
    /// stops only the releases that have to wait for the failed one.
    async fn act_on_all(
        &self,
        all: &SideBySide<'_>,
        declarations: &Declarations,
        verb: Verb,
        deliver: impl Fn(Report),
    ) -> Vec<(usize, bool)> {
        let gates = Gates::new(declarations, verb);
        let timing = Timing::new(declarations, &gates, verb, self.skips_waits);
        let (results, unsuccessful) = (RefCell::new(Vec::new()), RefCell::new(Unsuccessful::new()));
        let act = async |index: usize, blocker: Option<Blocker>, workspace: &Workspace<'_>| {
            let declared = &all.releases[index];
            let prepared = match blocker {
                Some(blocker) => Err(blocked(declarations, declared, blocker, &unsuccessful.borrow())),
                None if may_make_revision(declared, verb) => {
                    async {
                        gates.pass(workspace, declared).await?;
                        timing.prepare(workspace, declared).await.map(Some)
                    }
                    .await
                }
                None => Ok(None),
            };
            let report = match prepared {
                Ok(prepared) => {
                    self.act(workspace, prepared.as_ref().unwrap_or(declared), verb, Ok(())).await
                }
                Err(failure) => {
                    self.act(workspace, &declarations.with_installed_chart(declared), verb, Err(failure))
                        .await
                }
            };
            timing.note(declared, &report);
            results.borrow_mut().push((index, has_succeeded(&report)));
            unsuccessful.borrow_mut().extend((!has_succeeded(&report)).then(|| (index, report.clone())));
            // One that is suspended, or only checked, succeeds behind a failure, and must not hide it.
            let lets_others_go = has_succeeded(&report) && (blocker.is_none() || verb == Verb::Uninstall);
            (report, lets_others_go)
        };
        let is_interrupted = |_: &(Report, bool)| {
            all.workspace.cancellation.check().is_err()
                && results.borrow().iter().any(|(_, succeeded)| !succeeded)
        };
        let schedule = schedule(declarations, &gates, verb);
        all.run_in_turn(
            schedule,
            act,
            |(_, lets_others_go)| *lets_others_go,
            is_interrupted,
            |(report, _)| deliver(report),
        )
        .await;
        results.take()
    }

    /// Removes the members that are due, up to the first failure.
    async fn remove(&self, workspace: &Workspace<'_>, leftovers: &mut Leftovers, deliver: impl Fn(Report)) {
        for removal in leftovers.removals() {
            let own = workspace.for_run(Default::default());
            let waits = removal.verb == Verb::Uninstall && !self.skips_waits;
            let gate = outside_window(&removal.declared).filter(|_| waits).map_or(Ok(()), Err);
            let report = self.act(&own, &removal.declared, removal.verb, gate).await;
            let succeeded = has_succeeded(&report);
            leftovers.note_removal(&removal, succeeded);
            deliver(report);
            if !succeeded {
                return;
            }
        }
    }

    /// Fills `report` with what the run learns.
    async fn perform(
        &self,
        workspace: &Workspace<'_>,
        declared: &Declaration,
        verb: Verb,
        gate: Result<()>,
        report: &mut Report,
    ) -> Result<Performed> {
        workspace.cancellation.check()?;
        let workspace = &workspace.aimed_at(declared).await?;
        let mut performed = match ReleaseRun::open(workspace, declared).await {
            Ok(run) => {
                let performed = Box::pin(verbs::perform(&run, verb, gate)).await;
                report.clone_from(&run.report());
                performed
            }
            Err(failure) => Performed { result: Err(failure), has_changed: false },
        };
        match (&mut performed.result, declared.chart.kubeconfig_secret()) {
            (Err(failure), Some(secret)) if failure.reason == Reason::Forbidden => {
                failure.hint = format!(
                    "if that is the user in {secret}, give it the right in the release's cluster; if not, {}",
                    failure.hint
                );
            }
            (Err(failure), None) if declared.request.is_some() => {
                *failure = workspace.store.home.get().await?.as_seen_from_job(failure.clone()).await;
            }
            _ => {}
        }
        Ok(performed)
    }

    /// `workspace` is this release's own.
    async fn act(
        &self,
        workspace: &Workspace<'_>,
        declared: &Declaration,
        verb: Verb,
        gate: Result<()>,
    ) -> Report {
        let (started, mut report) = (Instant::now(), blank_report(&declared.chart));
        let unchanged = |result| Performed { result, has_changed: false };
        let Performed { result, has_changed } =
            match (left_alone(declared, verb).filter(|_| declared.request.is_none()), gate) {
                (Some(done), _) => unchanged(Ok(done)),
                (None, Err(failure)) if verb != Verb::Check => unchanged(Err(failure)),
                (None, gate) => self
                    .perform(workspace, declared, verb, gate, &mut report)
                    .await
                    .unwrap_or_else(|failure| unchanged(Err(failure))),
            };
        report.duration_ms = started.elapsed().as_millis() as u64;
        report.warnings = workspace.progress.take_warnings();
        if let Some(plan) = &mut report.plan {
            plan.environment.clone_from(&declared.job_environment);
        }
        match &result.map_err(|failure| hints::addressed(failure, declared)) {
            Ok(Done(reason, message)) => {
                workspace.progress.note(message);
                let trouble = report.health.as_ref().filter(|health| health.healthy == Some(false));
                trouble.inspect(|health| {
                    workspace.progress.note(format!("it is not healthy: {}", health.message))
                });
                (report.reason, report.message) = (*reason, message.clone());
            }
            Err(failure) if failure.reason.is_timed_wait() => {
                let release = declared.full_release();
                workspace.progress.note(format!(
                    "release `{release}` is left as it is: {}\nhint: {}",
                    failure.message, failure.hint
                ));
                record_failure(&mut report, failure, has_changed);
            }
            Err(failure) => {
                let is_skipped = failure.reason == Reason::RolloutHalted;
                let among_others = Some(declared).filter(|_| self.is_of_several && !is_skipped);
                workspace.progress.error(&with_release(failure, among_others));
                record_failure(&mut report, failure, has_changed);
            }
        }
        self.has_changed.update(|before| before || has_changed);
        report
    }
}
