//! Reports are true: what a run says has happened.

use serde_json::Value;

use super::plan::plan_before;
use crate::{
    Finding, Key, LAST_WORDS, Object, Promise, Wish,
    run::{Outcome, Run},
    timeline::Timeline,
};

pub fn check(timeline: &Timeline) -> Vec<Finding> {
    let checks = [
        up_to_date_but_missing,
        reason_without_cause,
        last_words_missing,
        failure_unforeseen,
        corrected_but_not,
        done_before_ready,
    ];
    let mut findings = Vec::new();
    for run in timeline.runs.iter().filter(|run| run.outcome != Outcome::Unknown) {
        findings.extend(checks.iter().filter_map(|check| check(timeline, run)));
    }
    findings
}

fn untrue(timeline: &Timeline, check: &str, run: &Run, detail: &str) -> Finding {
    let detail = format!("{} said {} ({}), but {detail}", run.verb, run.reason, run.message);
    timeline.finding(Promise::TrueReports, check, &run.release, run.span.end, detail)
}

fn is_suspended(timeline: &Timeline, run: &Run) -> bool {
    timeline.declaration(&run.release, run.span.start).is_some_and(|(_, it)| it.spec["suspend"] == true)
}

fn up_to_date_but_missing(timeline: &Timeline, run: &Run) -> Option<Finding> {
    let (_, declared) = timeline.declaration(&run.release, run.span.start)?;
    let says_so = ["Unchanged", "Corrected"].contains(&run.reason.as_str())
        && (run.verb == "apply" || run.verb == "plan");
    // Of an orphan, `Unchanged` says only that it was left.
    if !says_so || declared.wish != Wish::Installed || is_suspended(timeline, run) || !timeline.is_alone(run)
    {
        return None;
    }
    let objects = timeline.deployed_record(&run.release, run.span.end)?.objects();
    let mut keys = objects.iter().map(|object| Key::of_manifest(object, &run.release));
    let missing =
        keys.find(|key| [run.span.start, run.span.end].iter().all(|at| timeline.object(key, *at).is_none()))?;
    Some(untrue(timeline, "up-to-date-but-missing", run, &format!("{missing} does not exist")))
}

fn reason_without_cause(timeline: &Timeline, run: &Run) -> Option<Finding> {
    let needs_trouble =
        ["ClusterUnreachable", "SourceUnreachable", "Unauthorized", "RunnerDied", "InternalError"];
    let since = timeline.last_rest(run.span.start);
    // A deletion in the foreground takes the Job away.
    let is_cut_short =
        timeline.declarations(&run.release, since..run.span.end).iter().any(|it| it.wish.is_gone());
    let has_cause =
        !timeline.troubles(since..run.span.end).is_empty() || run.reason == "RunnerDied" && is_cut_short;
    (needs_trouble.contains(&run.reason.as_str()) && !has_cause).then(|| {
        untrue(timeline, "reason-without-cause", run, "nothing of that kind happened")
            .fact("reason", &run.reason)
    })
}

fn last_words_missing(timeline: &Timeline, run: &Run) -> Option<Finding> {
    let declarations = timeline.declarations(&run.release, timeline.last_rest(run.span.start)..run.span.end);
    let is_quiet = timeline.troubles(run.span.clone()).is_empty() && timeline.is_alone(run);
    let has_them = match run.reason.as_str() {
        "ScriptFailed" => declarations.last()?.spec.to_string().contains(LAST_WORDS),
        // Unless the hook timed out, or is gone with its log.
        "HookFailed" => timeline.objects_of_kind("pod", run.span.end).iter().any(|pod| {
            pod.release().as_ref() == Some(&run.release)
                && pod["status"]["phase"] == "Failed"
                && !pod.is_terminating()
                && pod["spec"].to_string().contains(LAST_WORDS)
                && run.message.contains(pod.label("job-name").unwrap_or(pod.name()))
        }),
        _ => false,
    };
    (has_them && is_quiet && !run.message.contains(LAST_WORDS)).then(|| {
        untrue(timeline, "last-words-missing", run, "its last words were others").fact("reason", &run.reason)
    })
}

fn failure_unforeseen(timeline: &Timeline, run: &Run) -> Option<Finding> {
    let foreseeable = ["ReleaseTooLarge", "ApplyFailed", "ImmutableField", "UnsafeCRDChange", "RenderFailed"];
    if !foreseeable.contains(&run.reason.as_str()) || !timeline.troubles(run.span.clone()).is_empty() {
        return None;
    }
    // Each release is planned against the cluster as it is, and not as those before it will leave it.
    let has_other_changed =
        |change: &crate::change::Change| change.creates_record() && !change.is_of(&run.release);
    if timeline.changes_in(run.span.clone()).iter().any(has_other_changed) {
        return None;
    }
    let plan = plan_before(timeline, run)?;
    let detail = format!("the plan just before it said: {}", plan.message);
    Some(untrue(timeline, "failure-unforeseen", run, &detail).fact("reason", &run.reason))
}

fn corrected_but_not(timeline: &Timeline, run: &Run) -> Option<Finding> {
    let charts = timeline.helm_charts(&run.release, run.span.end + 1);
    let says_so = run.report["drift"]["corrected"] == true
        || run.command.is_none()
            && charts.iter().any(|chart| chart.condition("Drifted")["reason"] == "Corrected");
    let changes = timeline.changes_of(&run.release, run.span.clone());
    let has_written = changes.iter().any(|change| change.actor.is_runner() && change.record().is_none());
    (run.verb == "check" && says_so && !has_written && timeline.is_alone(run))
        .then(|| untrue(timeline, "corrected-but-not", run, "no object changed"))
}

/// A run with `healthChecks` takes the status of an object's last generation for that of the new one.
fn done_before_ready(timeline: &Timeline, run: &Run) -> Option<Finding> {
    let declarations = timeline.declarations(&run.release, timeline.last_rest(run.span.start)..run.span.end);
    let waits = declarations.iter().all(|it| it.spec["healthChecks"].is_array() && it.spec["wait"] != false);
    if !run.has_deployed() || !waits || !timeline.is_alone(run) {
        return None;
    }
    let changes = timeline.changes_of(&run.release, run.span.clone());
    let done = changes.iter().rfind(|change| change.record().is_some())?.at;
    let is_behind = |(_, object): &(&Key, &Value)| {
        let observed = &object["status"]["observedGeneration"];
        let observed = observed.as_u64().or(observed.as_str().and_then(|text| text.parse().ok()));
        let is_checked = |check: &Value| check["kind"] == object["kind"];
        object.owner().as_ref() == Some(&run.release)
            && !object.is_terminating()
            && declarations[0].spec.items("/healthChecks").iter().any(is_checked)
            && observed.is_some_and(|observed| object["metadata"]["generation"] != observed)
    };
    let (key, _) = timeline.objects(done).find(is_behind)?;
    Some(untrue(timeline, "done-before-ready", run, &format!("the controller of {key} had not seen it yet")))
}
