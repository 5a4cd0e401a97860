//! The wait for readiness: saying what it waits for, ending it early, and adding `healthChecks` to helm's own.

use std::time::{Duration, Instant};

use helm_job_api::{Reason, chart::WaitStrategy};
use job_runner_core::{
    Failure, Result,
    failure::Kind,
    formats::manifest::{Document, Event},
    health::{self, Health},
    plan::{
        effects::{Action, Operation, Role, marks},
        guards::{Ruled, Verdict},
    },
    record::Phase,
};
use serde_json::Value;

use super::{admission::Admitted, writer::Writer};
use crate::{
    cluster::for_all,
    diagnose::{self, Finding},
    run::ReleaseRun,
    supersession::is_superseded,
};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
/// A cause to end the wait must last this long: a controller needs a moment to see a fix, and helm to start a hook.
const CONFIRMATION: Duration = Duration::from_millis(1500);

/// Whether helm waits as Helm 3 does. It does with `healthChecks`, so that custom resources are left to those.
pub(super) async fn is_legacy(run: &ReleaseRun<'_>) -> Result<bool> {
    let spec = run.spec();
    Ok(spec.wait_strategy == Some(WaitStrategy::Legacy)
        || !spec.health_checks.is_empty()
        || !run.workspace.helm.is_v4().await?)
}

fn is_custom(document: &Document) -> bool {
    !["", "apps", "batch", "policy", "autoscaling"].contains(&document.group())
        && !health::is_passive(document)
}

/// Whether we wait for it after helm has. That includes what Helm 4's watcher is stricter about than the legacy wait.
async fn is_ours_to_await(run: &ReleaseRun<'_>, document: &Document) -> bool {
    let spec = run.spec();
    let stands_for_watcher =
        !spec.health_checks.is_empty() && spec.wait_strategy != Some(WaitStrategy::Legacy);
    run.health_checks().await.cover(document)
        || stands_for_watcher && (is_custom(document) || health::is_workload(document))
}

/// Whether the wait could not succeed with this object failed. What plain helm lets pass, passes.
async fn is_awaited(run: &ReleaseRun<'_>, document: &Document) -> bool {
    let is_legacy = is_legacy(run).await.unwrap_or(true);
    let by_helm = match (document.group(), document.kind()) {
        ("batch", "Job") => run.spec().wait_for_jobs || !is_legacy,
        ("", "Pod") => is_legacy,
        _ => health::is_workload(document) || !is_legacy,
    };
    !document.is_hook() && (by_helm || is_ours_to_await(run, document).await)
}

fn not_ready(detail: String, kind: Kind) -> Failure {
    let hint = match kind {
        Kind::TimedOut => crate::helm::NOT_READY_HINT,
        _ => "correct the cause and apply again",
    };
    Failure::new(Reason::NotReady, detail, hint).of_kind(kind)
}

/// Why there is no use in waiting longer.
async fn cause_to_end(
    run: &ReleaseRun<'_>,
    admitted: &Admitted,
    findings: &[Finding<'_>],
) -> Option<Failure> {
    if admitted.terms().operation != Operation::Rollback && is_superseded(run).await {
        let message = format!("gave up waiting for {run} to be ready, as the HelmChart has changed");
        return Some(Failure::new(Reason::Superseded, message, "nothing needs doing; the next run follows"));
    }
    for finding in findings.iter().filter(|it| matches!(it.health, Health::Failed(_))) {
        if is_awaited(run, finding.document).await {
            return Some(not_ready(finding.described()?, Kind::Hopeless));
        }
    }
    None
}

fn show(run: &ReleaseRun<'_>, unready: impl Iterator<Item = String>) {
    if let [first, rest @ ..] = &unready.collect::<Vec<_>>()[..] {
        let more = if rest.is_empty() { String::new() } else { format!(" (and {} more)", rest.len()) };
        run.progress().waiting(format!("waiting: {first}{more}"));
    }
}

/// Paces the looks of one wait, and holds a cause to end it back until it has lasted.
#[derive(Default)]
struct Pace {
    pause: Duration,
    cause_since: Option<Instant>,
}

impl Pace {
    fn next_pause(&mut self) -> Duration {
        self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        if self.cause_since.is_some() { CONFIRMATION } else { self.pause }
    }

    fn confirmed(&mut self, cause: Option<Failure>) -> Option<Failure> {
        self.cause_since = cause.as_ref().map(|_| self.cause_since.unwrap_or_else(Instant::now));
        cause.filter(|_| self.cause_since.is_some_and(|since| since.elapsed() >= CONFIRMATION))
    }
}

/// Whether helm has written an object, as far as that can be seen.
async fn is_applied(run: &ReleaseRun<'_>, row: &Ruled) -> Result<bool> {
    let subject = &row.subject;
    let Some(mut now) = run.live(&subject.document).await? else {
        // A Job may have deleted itself since.
        return Ok(health::deletes_itself(&subject.document));
    };
    marks::remove_bookkeeping(&mut now);
    let shows_no_change = subject.after.is_none() || subject.after == subject.live;
    Ok(row.action != Action::Update
        || shows_no_change
        || subject.live.as_ref().is_none_or(|live| *live.read() != now))
}

/// Whether helm is past its early hooks and its writes, and has not begun a late hook. Helm does not say; it only
/// notes in its record each hook that it starts.
async fn only_waits(run: &ReleaseRun<'_>, admitted: &Admitted, revision: u32) -> Result<bool> {
    let is_written = |row: &&Ruled| {
        row.subject.role == Role::Object && row.verdict == Verdict::Allow && row.action != Action::Unchanged
    };
    if for_all(admitted.rows().iter().filter(is_written), async |row| is_applied(run, row).await)
        .await?
        .contains(&false)
    {
        return Ok(false);
    }
    let history = run.history().await?;
    for hook in history.body.hooks() {
        let policy = hook.document.hook();
        let events: Vec<_> =
            policy.runs_at(&admitted.terms().events).filter(|event| *event != Event::Test).collect();
        let is_in_the_way = match (events.iter().any(|event| event.is_early()), hook.phase) {
            (true, Phase::NotRun) => true,
            (true, _) => {
                let newest = diagnose::live_hooks(run, &hook.document).await?.pop();
                newest.is_some_and(|live| !diagnose::has_done_its_work(&live))
            }
            (false, phase) => !events.is_empty() && phase != Phase::NotRun,
        };
        if is_in_the_way {
            return Ok(false);
        }
    }
    Ok(history.last().is_some_and(|last| last.revision == revision && last.status.is_unfinished()))
}

/// Follows a helm that writes `revision`, from when its render is admitted. Returns only if helm should be stopped.
pub(super) async fn oversee<'a>(
    run: &ReleaseRun<'_>,
    admitted: impl Fn() -> Option<&'a Admitted>,
    revision: u32,
) -> Failure {
    let mut pace = Pace::default();
    loop {
        tokio::time::sleep(pace.next_pause()).await;
        let Some(admitted) = admitted() else { continue };
        let (checks, waits) = (run.health_checks().await, run.spec().waits());
        let is_watched = |document: &&Document| {
            diagnose::is_worth_a_look(checks, document)
                && !document.hook().events.contains(&Event::Test)
                && (waits || document.is_hook())
        };
        let findings = diagnose::look(run, admitted.documents(true).filter(is_watched), false).await;
        // The pauses tell of a hook that is being deleted.
        let is_going = |live: &Value| live["metadata"]["deletionTimestamp"].is_string();
        let is_shown =
            |it: &&Finding| !(it.is_missing() || it.document.is_hook() && it.live().is_some_and(is_going));
        show(run, findings.iter().filter(is_shown).filter_map(Finding::in_one_line));
        let mut cause = if waits { cause_to_end(run, admitted, &findings).await } else { None };
        if cause.is_some() && only_waits(run, admitted, revision).await != Ok(true) {
            cause = None;
        }
        if let Some(failure) = pace.confirmed(cause) {
            return failure;
        }
    }
}

/// After the wait: notes the release's objects, and waits for those that `healthChecks` are about.
pub(super) async fn await_health_checks(
    writer: &Writer<'_>,
    admitted: &Admitted,
    was_helms_wait: bool,
) -> Result<()> {
    let run = writer.run;
    let (checks, mut awaited) = (run.health_checks().await, Vec::new());
    let objects: Vec<_> =
        admitted.documents(false).filter(|it| diagnose::is_worth_a_look(checks, it)).collect();
    writer.written.replace(Some(objects.iter().copied().cloned().collect()));
    for check in run
        .spec()
        .health_checks
        .iter()
        .filter(|it| !objects.iter().any(|object| it.is_for(object.group(), object.kind())))
    {
        run.progress().warn(format!(
            "the health check for {} of `{}` matches no object of the release",
            if check.kind.is_empty() { "any kind" } else { &check.kind },
            check.api_version
        ));
    }
    for document in objects {
        awaited.extend((run.spec().waits() && is_ours_to_await(run, document).await).then_some(document));
    }
    if was_helms_wait {
        awaited.extend(passed_too_early(run, admitted).await?);
    }
    await_objects(run, admitted, &awaited).await
}

/// Helm 4's watcher starts from an API server's cache. On one that lags, it finds an object ready as it was before the change.
async fn passed_too_early<'a>(run: &ReleaseRun<'_>, admitted: &'a Admitted) -> Result<Vec<&'a Document>> {
    if !run.spec().waits() || is_legacy(run).await? {
        return Ok(Vec::new());
    }
    let checks = run.health_checks().await;
    let changed = admitted.rows().iter().filter(|row| row.is(Role::Object, Action::Update));
    let changed = changed.map(|row| &row.subject.document).filter(|it| diagnose::is_worth_a_look(checks, it));
    let findings = diagnose::look(run, changed, false).await;
    let is_unready =
        |finding: &&Finding| finding.described().is_some() && finding.live().is_some_and(holds_watcher);
    Ok(findings.iter().filter(is_unready).map(|finding| finding.document).collect())
}

/// Whether Helm 4's watcher, with a current view, waits for this object until we find it healthy. Without
/// `observedGeneration` it takes an old status for a new one. It lets a failed pod and an `OnDelete` StatefulSet pass.
fn holds_watcher(live: &Value) -> bool {
    live["status"]["observedGeneration"].is_number()
        && live["kind"] != "Pod"
        && live["spec"]["updateStrategy"]["type"] != "OnDelete"
}

/// Of objects that were made again without helm, those that it would wait for.
pub(super) async fn awaited_when_put_back<'a>(
    run: &ReleaseRun<'_>,
    documents: impl Iterator<Item = &'a Document>,
) -> Vec<&'a Document> {
    let mut awaited = Vec::new();
    for document in documents.filter(|it| run.spec().waits() && !health::deletes_itself(it)) {
        let is_pod = (document.group(), document.kind()) == ("", "Pod");
        awaited.extend((is_pod || is_awaited(run, document).await).then_some(document));
    }
    awaited
}

pub(super) async fn await_objects(
    run: &ReleaseRun<'_>,
    admitted: &Admitted,
    awaited: &[&Document],
) -> Result<()> {
    let started = Instant::now();
    let mut pace = Pace::default();
    loop {
        let findings = run
            .cancellation()
            .unless_requested(async { Ok(diagnose::look(run, awaited.iter().copied(), false).await) })
            .await?;
        let unready: Vec<_> = findings.iter().filter_map(Finding::described).collect();
        if unready.is_empty() {
            run.progress().stop_waiting();
            return Ok(());
        }
        if let Some(failure) = pace.confirmed(cause_to_end(run, admitted, &findings).await) {
            return Err(failure);
        }
        let Some(left) = run.spec().step_timeout().checked_sub(started.elapsed()) else {
            return Err(not_ready(unready.join("\n"), Kind::TimedOut));
        };
        show(run, findings.iter().filter_map(Finding::in_one_line));
        run.cancellation().pause(pace.next_pause().min(left)).await?;
    }
}
