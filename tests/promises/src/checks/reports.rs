//! Reports are true: those of runs and commands.

use serde_json::Value;

use super::plan::plan_before;
use crate::{
    Finding, Key, LAST_WORDS, Object, Promise, Release,
    run::{Execution, Outcome, Run},
    timeline::Timeline,
};

pub fn check(timeline: &Timeline) -> Vec<Finding> {
    let checks = [
        reason_against_records,
        revision_wrong,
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
    for execution in &timeline.executions {
        findings.extend(exit_code_wrong(execution));
        findings.extend(listing_wrong(timeline, execution));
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

fn reason_against_records(timeline: &Timeline, run: &Run) -> Option<Finding> {
    if !run.has_succeeded() || !timeline.is_alone(run) || !timeline.troubles(run.span.clone()).is_empty() {
        return None;
    }
    let newest = timeline.newest_record(&run.release, run.span.end);
    let is_deployed = newest.is_some_and(|record| record.is_deployed());
    let has_made_one =
        timeline.changes_of(&run.release, run.span.clone()).iter().any(|it| it.creates_record());
    let is_wanted =
        timeline.declaration(&run.release, run.span.start).is_some_and(|(_, it)| !it.wish.is_gone());
    let detail = match run.reason.as_str() {
        "Installed" | "Upgraded" if !is_deployed => "its newest revision is not deployed",
        "Installed" | "Upgraded" if !has_made_one && run.verb == "apply" => "it made no revision",
        "Unchanged" if has_made_one && run.may_write() => "it made a revision",
        "Unchanged" if !is_deployed && run.verb == "apply" && is_wanted && !is_suspended(timeline, run) => {
            "its newest revision is not deployed"
        }
        "Uninstalled" if newest.is_some() => "it still has records",
        _ => return None,
    };
    Some(untrue(timeline, "reason-against-records", run, detail).fact("reason", &run.reason))
}

fn revision_wrong(timeline: &Timeline, run: &Run) -> Option<Finding> {
    let newest = timeline.newest_record(&run.release, run.span.end)?.revision();
    let said = run.revision.filter(|said| *said != newest)?;
    // A command's revision is as of the end of its own work, and a check leaves status as it is.
    (run.has_applied() && timeline.is_alone(run) && timeline.troubles(run.span.clone()).is_empty()).then(
        || untrue(timeline, "revision-wrong", run, &format!("the newest revision is {newest}, not {said}")),
    )
}

fn up_to_date_but_missing(timeline: &Timeline, run: &Run) -> Option<Finding> {
    let (_, declared) = timeline.declaration(&run.release, run.span.start)?;
    let says_so = run.reason == "Unchanged" && (run.verb == "apply" || run.verb == "plan");
    if !says_so || declared.wish.is_gone() || is_suspended(timeline, run) || !timeline.is_alone(run) {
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

fn exit_code_wrong(execution: &Execution) -> Option<Finding> {
    let output = execution.output?;
    let code = output.code?;
    let verb = &execution.command.verb;
    if !["apply", "uninstall", "plan", "check"].contains(&verb.as_str()) {
        return None;
    }
    let reports = execution.printed();
    let has_failure = reports.iter().any(|report| report["outcome"] != "Succeeded");
    let in_file: Value = serde_json::from_str(&output.report).unwrap_or_default();
    let (check, detail) = if code == 0 && has_failure {
        ("exit-code-wrong", "a release failed")
    } else if code != 0 && !has_failure && !reports.is_empty() && !output.stderr.contains("error") {
        ("exit-code-wrong", "every release succeeded, and no error was printed")
    } else if (code == 0) != (in_file["outcome"] == "Succeeded") {
        ("report-file-wrong", "the file of --report says otherwise")
    } else {
        return None;
    };
    let detail = format!("`{verb}` exited {code}, but {detail}: {}", output.report);
    Some(Finding::new(Promise::TrueReports, check, detail).fact("file", in_file.text("/outcome")))
}

/// `list` and `history` against the records, if those did not change meanwhile.
fn listing_wrong(timeline: &Timeline, execution: &Execution) -> Option<Finding> {
    let printed: Value = serde_json::from_str(&execution.output?.stdout).ok()?;
    let verb = execution.command.verb.as_str();
    let at = execution.span.start;
    printed.as_array()?.iter().find_map(|entry| {
        let release = Release::new(entry.text("/release/namespace"), entry.text("/release/name"));
        let span = timeline.last_rest(at)..execution.span.end;
        let is_running =
            timeline.runs_of(&release).iter().any(|run| run.may_write() && run.span.contains(&at));
        if is_running || !timeline.changes_of(&release, span).is_empty() {
            return None;
        }
        let (said, is) = match verb {
            "list" if entry["reason"] != "OwnedByOther" => {
                let said = entry["chart"]["version"].as_str()?;
                (said, timeline.deployed_record(&release, at)?.chart_version())
            }
            "history" => {
                let records = timeline.records(&release, at);
                let record = records.into_iter().find(|record| entry["revision"] == record.revision());
                (entry.text("/status"), record.map_or("gone", |record| record.status()).to_owned())
            }
            _ => return None,
        };
        let detail = format!("`{verb}` says {said}, and the records say {is}");
        (said != is).then(|| {
            timeline.finding(Promise::TrueReports, "listing-wrong", &release, at, detail).fact("verb", verb)
        })
    })
}
