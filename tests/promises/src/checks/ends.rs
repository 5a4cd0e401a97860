//! It ends.

use serde_json::Value;

use crate::{
    Finding, Key, Object, Promise, Release, Stage, Wish,
    change::{Change, Moment},
    object::PRODUCT,
    run::{Execution, Outcome, Run},
    timeline::Timeline,
};

fn stuck(timeline: &Timeline, check: &str, release: &Release, at: Moment, detail: String) -> Finding {
    timeline.finding(Promise::ItEnds, check, release, at, detail)
}

pub fn check(timeline: &Timeline) -> Vec<Finding> {
    let mut findings = Vec::new();
    for change in &timeline.changes {
        findings.extend(last_good_trimmed(timeline, change));
        findings.extend(stalled_by_passing_trouble(timeline, change));
    }
    for run in &timeline.runs {
        findings.extend(history_over_limit(timeline, run));
        findings.extend(rollback_missing(timeline, run));
    }
    findings.extend(timeline.executions.iter().filter_map(|execution| command_hung(timeline, execution)));
    findings
}

/// A command has had to be killed, or has crashed, and no fault of the story's did that.
fn command_hung(timeline: &Timeline, execution: &Execution) -> Option<Finding> {
    execution
        .output
        .filter(|output| output.code.is_none() && timeline.troubles(execution.span.clone()).is_empty())?;
    let verb = &execution.command.verb;
    Some(
        Finding::new(Promise::ItEnds, "command-hung", format!("`{verb}` did not exit by itself"))
            .fact("verb", verb),
    )
}

fn last_good_trimmed(timeline: &Timeline, change: &Change) -> Option<Finding> {
    let revision = change.record().filter(|_| change.is_delete && change.actor.is_product())?.revision();
    let release = change.release.as_ref()?;
    let runs = timeline.runs_of(release);
    let good = runs.iter().rfind(|run| run.has_deployed() && run.span.end < change.at)?;
    let trimming = runs.iter().find(|run| run.may_write() && run.may_have_made(change))?;
    // Any other revision that a person or a rollback made since may be a good one too.
    let changes = timeline.changes_of(release, good.span.end..trimming.span.end);
    let has_other = changes.iter().any(|change| {
        change.actor.is_human()
            || change.record().is_some_and(|it| ["pending-rollback", "uninstalling"].contains(&it.status()))
    });
    // A result that is recorded together with the next run shows only in the history.
    let history = trimming.helm_chart["status"]["history"].as_array().into_iter().flatten();
    let mut deployed = history.filter(|past| ["Installed", "Upgraded"].contains(&past.text("/reason")));
    let last_good = deployed.next().and_then(|past| past["revision"].as_u64()).or(good.revision);
    let detail = format!("revision {revision}, the last that worked, was deleted by a run that failed");
    (last_good == Some(revision) && trimming.outcome == Outcome::Failed && !has_other)
        .then(|| stuck(timeline, "last-good-trimmed", release, change.at, detail))
}

fn stalled_by_passing_trouble(timeline: &Timeline, change: &Change) -> Option<Finding> {
    let chart =
        change.after.as_deref().filter(|chart| change.key.is("helmchart") && chart.holds("Stalled"))?;
    let release = chart.declared_release();
    let run = timeline.runs_of(&release).into_iter().find(|run| run.span.end == change.at)?;
    let troubles = timeline.troubles(run.span.clone());
    let retry = chart["status"]["lastRun"]["retry"].as_u64().unwrap_or(0);
    let has_retries_left = retry < chart["spec"]["retries"].as_u64().unwrap_or(3);
    let declarations = timeline.declarations(&release, timeline.last_rest(run.span.start)..change.at);
    let should_succeed = declarations.iter().all(|it| it.is_sound && !it.excuses.contains(&run.reason));
    let detail = format!("it gave up with retries left, for a cause that passes: {}", run.message);
    (!troubles.is_empty() && troubles.iter().all(|(_, passes)| *passes) && has_retries_left && should_succeed)
        .then(|| {
            stuck(timeline, "stalled-by-passing-trouble", &release, change.at, detail)
                .fact("reason", &run.reason)
        })
}

fn history_over_limit(timeline: &Timeline, run: &Run) -> Option<Finding> {
    let declarations = timeline.declarations(&run.release, timeline.last_rest(run.span.start)..run.span.end);
    let limit = |spec: &Value| spec["release"]["maxHistory"].as_u64().unwrap_or(10);
    let limit = declarations.iter().map(|declared| limit(&declared.spec)).max()?;
    let count = timeline.records(&run.release, run.span.end).len() as u64;
    let has_made_one =
        timeline.changes_of(&run.release, run.span.clone()).iter().any(|it| it.creates_record());
    let has_good_one = timeline.deployed_record(&run.release, run.span.end).is_some();
    let is_install = timeline.deployed_record(&run.release, run.span.start).is_none();
    let is_quiet = timeline.is_alone(run) && timeline.troubles(run.span.clone()).is_empty();
    // The last revision that worked may stay beyond the limit, and so may a rollback to it.
    let allowed = if has_good_one { limit + 2 } else { limit };
    let detail = format!("it has {count} records, and maxHistory is {limit}");
    (run.verb == "apply" && has_made_one && is_quiet && count > allowed).then(|| {
        stuck(timeline, "history-over-limit", &run.release, run.span.end, detail)
            .fact("run", if is_install { "install" } else { "upgrade" })
    })
}

/// A run fails early after one that was superseded, and the broken revision stays.
fn rollback_missing(timeline: &Timeline, run: &Run) -> Option<Finding> {
    let runs = timeline.runs_of(&run.release);
    let previous =
        runs.iter().rfind(|previous| previous.may_write() && previous.span.end <= run.span.start)?;
    let newest = timeline.newest_record(&run.release, run.span.end)?;
    timeline.deployed_record(&run.release, run.span.end)?;
    let asks_for_it = [run, previous].iter().all(|run| run.helm_chart["spec"]["onFailure"] == "Rollback");
    let has_failed = matches!(run.outcome, Outcome::Failed | Outcome::Refused)
        && !["Superseded", "AwaitingApproval"].contains(&run.reason.as_str());
    let has_tried = timeline.changes_of(&run.release, run.span.clone()).iter().any(|it| it.creates_record());
    let detail =
        format!("a superseded upgrade was not rolled back, though the next run failed with {}", run.reason);
    (asks_for_it
        && previous.reason == "Superseded"
        && has_failed
        && !has_tried
        && newest.status() == "failed")
        .then(|| stuck(timeline, "rollback-missing", &run.release, run.span.end, detail))
}

pub fn at_rest(timeline: &Timeline, at: Moment, stage: Stage) -> Vec<Finding> {
    let mut findings = Vec::new();
    if stage == Stage::Midway {
        return findings;
    }
    for release in timeline.releases() {
        findings.extend(not_installed(timeline, release, at));
        findings.extend(record_unfinished(timeline, release, at));
        findings.extend(not_uninstalled(timeline, release, at, stage));
    }
    // What is stuck keeps its Job and its account.
    if findings.is_empty() {
        findings.extend(
            timeline.objects(at).filter_map(|(key, object)| left_behind(timeline, key, object, at, stage)),
        );
    }
    findings
}

/// The reason and message with which a release is not Ready, or with which its last apply failed.
fn obstacle<'a>(timeline: &'a Timeline, release: &Release, at: Moment) -> Option<(&'a str, &'a str)> {
    let charts = timeline.helm_charts(release, at);
    if let Some(chart) = charts.iter().find(|chart| !chart.is_terminating()).or(charts.first()) {
        // A member that is Ready may still be waiting for its step's spec.
        let name = &chart.membership()["step"];
        let pipelines = timeline.objects_of_kind("helmpipeline", at);
        let mut steps = pipelines.into_iter().flat_map(|pipeline| pipeline.items("/status/steps"));
        let waiting = steps.find(|step| step["name"] == *name && step["phase"] != "SUCCEEDED");
        if let Some(step) = waiting.filter(|_| chart.holds("Ready")) {
            return Some((step.text("/reason"), step.text("/message")));
        }
        let ready = chart.condition("Ready");
        return (ready["status"] != "True").then(|| (ready.text("/reason"), ready.text("/message")));
    }
    let (since, _) = timeline.declaration(release, at)?;
    let runs = timeline.runs_of(release);
    match runs.into_iter().rfind(|run| run.may_write() && run.span.end < at && run.span.start > since) {
        Some(run) => (!run.has_succeeded()).then_some((&run.reason, &run.message)),
        None => Some(("NoRun", "no run was seen")),
    }
}

/// Whether a guard rightly stops this release, or one that it depends on.
fn is_excused(timeline: &Timeline, release: &Release, at: Moment) -> bool {
    let Some((_, declared)) = timeline.declaration(release, at) else { return false };
    obstacle(timeline, release, at).is_some_and(|(reason, _)| declared.excuses.contains(reason))
        || declared.depends_on.iter().any(|dependency| obstacle(timeline, dependency, at).is_some())
}

fn not_installed(timeline: &Timeline, release: &Release, at: Moment) -> Option<Finding> {
    timeline
        .declaration(release, at)
        .filter(|(_, declared)| declared.wish == Wish::Installed && declared.is_sound)?;
    let (reason, message) = obstacle(timeline, release, at).filter(|_| !is_excused(timeline, release, at))?;
    let detail = format!("its spec is sound and nothing is in the way, but it stays {reason}: {message}");
    Some(stuck(timeline, "sound-spec-not-ready", release, at, detail).fact("reason", reason))
}

fn record_unfinished(timeline: &Timeline, release: &Release, at: Moment) -> Option<Finding> {
    let runs = timeline.runs_of(release);
    let last = runs.iter().rfind(|run| run.may_write() && run.verb != "check" && run.span.start < at)?;
    let mut records = timeline.records(release, at);
    records.pop().filter(|_| {
        last.has_applied() && last.span.end < at && !timeline.has_plain_helm_run(release, 0..at)
    })?;
    let record = records.into_iter().find(|record| !["superseded", "failed"].contains(&record.status()))?;
    let detail = format!(
        "its last run succeeded, and the earlier revision {} is {}",
        record.revision(),
        record.status()
    );
    Some(stuck(timeline, "record-unfinished", release, at, detail).fact("status", record.status()))
}

fn not_uninstalled(timeline: &Timeline, release: &Release, at: Moment, stage: Stage) -> Option<Finding> {
    let (_, declared) = timeline.declaration(release, at).filter(|(_, declared)| declared.wish.must_go())?;
    // Nothing is pruned until all that remains has succeeded, and a release waits for those that depend on it.
    let is_wanted =
        |other: &&Release| timeline.declaration(other, at).is_some_and(|(_, it)| it.wish == Wish::Installed);
    let may_wait = timeline
        .releases()
        .into_iter()
        .filter(is_wanted)
        .any(|other| obstacle(timeline, other, at).is_some());
    let has_chart = !timeline.helm_charts(release, at).is_empty();
    let changes = timeline.changes_of(release, 0..at);
    let is_ours =
        changes.iter().rfind(|change| change.creates_record()).is_some_and(|it| it.actor.is_product());
    let is_installed = is_ours && timeline.newest_record(release, at).is_some();
    if !has_chart && !is_installed || may_wait && stage == Stage::Mended {
        return None;
    }
    let (reason, message) = obstacle(timeline, release, at).unwrap_or(("None", "nothing says why"));
    let detail = format!("it was to go ({:?}), and is still there: {reason}: {message}", declared.wish);
    Some(stuck(timeline, "deletion-stuck", release, at, detail).fact("reason", reason))
}

fn left_behind(timeline: &Timeline, key: &Key, object: &Value, at: Moment, stage: Stage) -> Option<Finding> {
    let has_label = |name: &str| object.label(&format!("{PRODUCT}/{name}")).is_some();
    let charts = timeline.objects_of_kind("helmchart", at);
    let is_named = |chart: &&Value| {
        ["jobName", "lastFailedJobName"].iter().any(|field| chart["status"][field] == key.name)
    };
    let is_at_work = |chart: &&Value| chart["spec"]["interval"].is_string() || chart.holds("Reconciling");
    let is_left = match stage {
        Stage::Deleted => {
            has_label("helmchart") || has_label("granted-to") || key.is("helmpipeline") || key.is("lease")
        }
        _ if charts.iter().any(is_at_work) => false,
        _ if key.is("job") => has_label("helmchart") && !charts.iter().any(is_named),
        _ if key.is("secret") => has_label("helmchart") && object["type"] != format!("{PRODUCT}/plan"),
        _ => has_label("granted-to") || key.name.starts_with("helm-runs-") && !key.is("pod"),
    };
    if is_left {
        let finding =
            Finding::new(Promise::ItEnds, "left-behind", format!("{key} of the product's own is left"));
        return Some(finding.fact("kind", &key.kind));
    }
    let release = object.owner().filter(|_| stage == Stage::Deleted)?;
    let (_, declared) = timeline.declaration(&release, at)?;
    let stays = key.outlasts_its_release()
        || has_label("kept-by")
        || !object.items("/metadata/ownerReferences").is_empty()
        || timeline.is_left_by_others(key, &release, at);
    (declared.wish.must_go() && !stays).then(|| {
        stuck(timeline, "object-left-behind", &release, at, format!("it is uninstalled, and {key} is left"))
            .fact("kind", &key.kind)
    })
}
