//! Reports are true: each field of a run's report.

use std::collections::BTreeSet;

use serde_json::Value;

use super::status::is_down;
use crate::{
    Actor, DEPRECATED_LABEL, Declaration, Finding, Key, Object, Promise, Wish,
    change::Change,
    run::{self, Run},
    timeline::Timeline,
};

/// Gives what is untrue of a field. That is null where the report lacks it.
type Check = fn(&Timeline, &Run, &Value) -> Option<String>;
/// The same for a whole report, and the write that posts it.
type JobCheck = fn(&Timeline, &Change, &Value) -> Option<String>;

pub const FIELDS: [(&str, Check); 19] = [
    ("version", version),
    ("outcome", outcome),
    ("reason", reason),
    ("message", message),
    ("retryable", retryable),
    ("release", release),
    ("chart", chart),
    ("deployed", deployed),
    ("following", following),
    ("cluster", cluster),
    ("crdsApplied", crds_applied),
    ("imagesPinned", images_pinned),
    ("durationMs", duration),
    ("warnings", warnings),
    ("drift", drift),
    ("health", health),
    ("plan", plan),
    ("contents", contents),
    ("rolledBackTo", rolled_back_to),
];
/// The fields that only a Job's reports have. They are judged wherever a pod posts one.
pub const JOB_FIELDS: [(&str, JobCheck); 2] = [("runs", run_counts), ("requestVersion", request_version)];
/// What `plan` and `diff` add. The checks of "Only the plan is written" judge those.
const OF_PLANS: [&str; 3] = ["changes", "sideEffects", "helmChart"];
/// What `diff` adds for a member of a step.
const OF_MEMBERS: [(&str, Check); 3] = [("step", step), ("member", member), ("stepPlan", step_plan)];
const SUCCESSES: [&str; 8] =
    ["Installed", "Upgraded", "Unchanged", "Corrected", "Uninstalled", "Done", "Planned", "Suspended"];
/// By how much two programs' ideas of when something happened may differ.
const SLACK_MS: u64 = 2000;

pub fn check(timeline: &Timeline) -> Vec<Finding> {
    let mut findings = Vec::new();
    for run in &timeline.runs {
        let Some(fields) = run.report.as_object() else { continue };
        let is_judged = |name: &str| {
            FIELDS.iter().chain(&OF_MEMBERS).any(|it| it.0 == name)
                || JOB_FIELDS.iter().any(|it| it.0 == name)
                || OF_PLANS.contains(&name)
        };
        let unjudged = fields.keys().filter(|name| !is_judged(name));
        let untrue = FIELDS
            .iter()
            .chain(&OF_MEMBERS)
            .filter_map(|(name, check)| Some((*name, check(timeline, run, &run.report[name])?)));
        for (name, detail) in
            untrue.chain(unjudged.map(|name| (name.as_str(), "no check judges that".into())))
        {
            let detail = format!(
                "{} ended with {}, and `{name}` was {}, but {detail}",
                run.verb, run.reason, run.report[name]
            );
            let finding =
                timeline.finding(Promise::TrueReports, "field-wrong", &run.release, run.span.end, detail);
            findings.push(finding.fact("field", name));
        }
    }
    for change in &timeline.changes {
        let Some(report) = run::posted_report(change) else { continue };
        for (name, check) in JOB_FIELDS {
            findings.extend(check(timeline, change, &report).map(|detail| {
                let detail =
                    format!("in the report on {}, `{name}` was {}, but {detail}", change.key, report[name]);
                Finding::new(Promise::TrueReports, "field-wrong", detail).fact("field", name)
            }));
        }
    }
    findings
}

fn unless(is_true: bool, detail: impl Into<String>) -> Option<String> {
    (!is_true).then(|| detail.into())
}

/// All that the run may have acted on.
fn declarations<'a>(timeline: &Timeline<'a>, run: &Run) -> Vec<&'a Declaration> {
    timeline.declarations(&run.release, timeline.last_rest(run.span.start)..run.span.end)
}

fn version(_: &Timeline, _: &Run, said: &Value) -> Option<String> {
    unless(*said == 1, "the format is version 1")
}

fn outcome(_: &Timeline, run: &Run, said: &Value) -> Option<String> {
    let reason = run.report.text("/reason");
    // A Job was to make the plan.
    let is_success = SUCCESSES.contains(&reason) || reason == "AwaitingApproval" && run.has_request;
    unless((*said == "Succeeded") == is_success, "its reason says otherwise")
}

fn reason(timeline: &Timeline, run: &Run, said: &Value) -> Option<String> {
    run.has_succeeded().then_some(()).filter(|()| timeline.is_undisturbed(run))?;
    let newest = timeline.newest_record(&run.release, run.span.end);
    let is_deployed = newest.is_some_and(|record| record.is_deployed());
    let changes = timeline.changes_of(&run.release, run.span.clone());
    let has_made_one = changes.iter().any(|it| it.creates_record());
    let is_to_be_there = timeline
        .declaration(&run.release, run.span.start)
        .is_some_and(|(_, it)| it.wish == Wish::Installed && it.spec["suspend"] != true);
    let detail = match said.as_str()? {
        "Installed" | "Upgraded" | "Corrected" if !is_deployed => "its newest revision is not deployed",
        "Installed" | "Upgraded" if !has_made_one && run.verb == "apply" => "it made no revision",
        "Unchanged" | "Corrected" if has_made_one && run.may_write() => "it made a revision",
        "Unchanged" if !is_deployed && run.verb == "apply" && is_to_be_there => {
            "its newest revision is not deployed"
        }
        "Corrected" if !changes.iter().any(|it| it.creates()) && !has_made_crd(timeline, run) => {
            "it put nothing back"
        }
        "Uninstalled" if newest.is_some() => "it still has records",
        _ => return None,
    };
    Some(detail.into())
}

fn message(_: &Timeline, run: &Run, said: &Value) -> Option<String> {
    let last_line = said.as_str().and_then(|text| text.lines().last());
    let needs_hint = run.report["outcome"] != "Succeeded";
    unless(last_line.is_some(), "a report says what happened")
        .or(unless(!needs_hint || said.as_str()?.contains("\nhint: "), "a failure says what to do"))
}

fn retryable(timeline: &Timeline, run: &Run, said: &Value) -> Option<String> {
    if run.report["outcome"] == "Succeeded" {
        return unless(*said != true, "it succeeded");
    }
    let troubles = timeline.troubles(run.span.clone());
    let passes = !troubles.is_empty() && troubles.iter().all(|(_, passes)| *passes);
    let is_its_doing = ["ClusterUnreachable", "SourceUnreachable", "Unauthorized", "Interrupted"]
        .contains(&run.report.text("/reason"));
    unless(!(passes && is_its_doing && *said == false), "the trouble passes")
}

fn release(timeline: &Timeline, run: &Run, said: &Value) -> Option<String> {
    // A command's revision is as of the end of its own work.
    (run.has_applied() && timeline.is_undisturbed(run)).then_some(())?;
    let newest = timeline.newest_record(&run.release, run.span.end)?.revision();
    unless(said["revision"].as_u64()? == newest, format!("the newest revision is {newest}"))
}

fn chart(timeline: &Timeline, run: &Run, said: &Value) -> Option<String> {
    (run.has_applied() && timeline.is_undisturbed(run)).then_some(())?;
    let is = timeline.deployed_record(&run.release, run.span.end)?.chart_version();
    unless(said["version"].as_str()? == is, format!("version {is} is deployed"))
}

fn deployed(timeline: &Timeline, run: &Run, said: &Value) -> Option<String> {
    (said.is_object() && timeline.is_undisturbed(run)).then_some(())?;
    let record = timeline.deployed_record(&run.release, run.span.end);
    let (version, revision) = record.map(|it| (it.chart_version(), it.revision())).unwrap_or_default();
    let is_same = said.text("/version") == version && said["revision"].as_u64().unwrap_or(0) == revision;
    unless(is_same, format!("the records say version `{version}`, revision {revision}"))
}

fn following(timeline: &Timeline, run: &Run, said: &Value) -> Option<String> {
    let all = declarations(timeline, run);
    if let Some(held_back) = said["heldBack"].as_str() {
        let has_turn =
            all.iter().any(|it| !it.depends_on.is_empty() && it.spec["chart"]["upgradePolicy"] == "Newest");
        let is_deployed = timeline.is_alone(run)
            && timeline
                .deployed_record(&run.release, run.span.end)
                .is_some_and(|it| it.chart_version() == held_back);
        return unless(has_turn, "it has no turn to wait for").or(unless(!is_deployed, "that is deployed"));
    }
    let has_cause = !timeline.troubles(timeline.last_rest(run.span.start)..run.span.end).is_empty()
        || all.iter().any(|it| !it.is_sound || it.wish.is_gone());
    unless(said["isUnknown"] != true || has_cause, "its source was in reach")
}

fn cluster(timeline: &Timeline, run: &Run, said: &Value) -> Option<String> {
    run.has_deployed().then_some(()).filter(|()| run.verb == "apply")?;
    let all = declarations(timeline, run);
    let fits = |declared: &&Declaration| declared.spec["kubeConfig"].is_object() == said.is_object();
    unless(all.is_empty() || all.iter().any(fits), "that is set with `kubeConfig`, and only then")
}

/// One from `crds/`, which belongs to no release.
fn has_made_crd(timeline: &Timeline, run: &Run) -> bool {
    let is_its = |change: &Change| {
        change.key.is("customresourcedefinition")
            && change.creates()
            && change.object().owner().is_none()
            && run.may_have_made(change)
            && declarations(timeline, run).iter().any(|it| it.renders(&change.key))
    };
    timeline.changes_in(run.span.clone()).iter().any(is_its)
}

fn crds_applied(timeline: &Timeline, run: &Run, said: &Value) -> Option<String> {
    let said = said.as_u64().filter(|_| run.has_deployed() && run.verb == "apply")?;
    let in_chart = |declared: &&Declaration| {
        let objects = declared.reference.iter().flatten();
        objects.filter(|object| object["kind"] == "CustomResourceDefinition").count() as u64
    };
    let most = declarations(timeline, run).iter().map(in_chart).max()?;
    // Charts share CRDs, and the first to come makes them.
    let has_company = timeline.runs.iter().any(|other| {
        other.release != run.release && other.span.start < run.span.end && run.span.start < other.span.end
    });
    unless(said <= most, format!("its chart has {most}"))
        .or(unless(said > 0 || has_company || !has_made_crd(timeline, run), "it made a CRD"))
}

fn images_pinned(timeline: &Timeline, run: &Run, said: &Value) -> Option<String> {
    let said =
        said.as_u64().filter(|_| run.has_deployed() && run.verb == "apply" && timeline.is_alone(run))?;
    let body = timeline.deployed_record(&run.release, run.span.end)?.body();
    let is_pinned = |text: &str| text.contains("@sha256:");
    let has_some = is_pinned(body.text("/manifest"));
    let has_any = has_some || body.items("/hooks").iter().any(|hook| is_pinned(hook.text("/manifest")));
    unless(if said == 0 { !has_some } else { has_any }, "its revision says otherwise")
}

fn duration(timeline: &Timeline, run: &Run, said: &Value) -> Option<String> {
    let said = said.as_u64()?;
    let most = timeline.milliseconds(run.span.clone());
    let changes = timeline.changes_of(&run.release, run.span.clone());
    let mut own = changes.iter().filter(|it| it.record().is_some() && run.may_have_made(it)).map(|it| it.at);
    let writing = own.next().zip(own.next_back()).filter(|_| run.may_write() && timeline.is_alone(run));
    let least = writing.map_or(0, |(first, last)| timeline.milliseconds(first..last));
    unless(said <= most + SLACK_MS && least <= said + SLACK_MS, format!("it took {least} to {most} ms"))
}

fn warnings(timeline: &Timeline, run: &Run, said: &Value) -> Option<String> {
    let is_deprecated =
        |object: &Value| !object["spec"]["template"]["spec"]["nodeSelector"][DEPRECATED_LABEL].is_null();
    let changes = timeline.changes_of(&run.release, run.span.clone());
    let was_warned =
        changes.iter().any(|it| it.creates() && run.may_have_made(it) && is_deprecated(it.object()));
    let passes_it_on = [DEPRECATED_LABEL, "more warnings"].iter().any(|word| said.to_string().contains(word));
    let must = was_warned && run.has_deployed() && run.verb == "apply" && timeline.is_alone(run);
    unless(!must || passes_it_on, format!("the API server warned of {DEPRECATED_LABEL}"))
}

fn drift(timeline: &Timeline, run: &Run, said: &Value) -> Option<String> {
    timeline.is_undisturbed(run).then_some(())?;
    if said.is_object() {
        return unless(
            timeline.may_have_drifted(&run.release, run.span.end),
            "nothing has changed the release",
        );
    }
    let looks = |declared: &&Declaration| {
        let spec = &declared.spec;
        spec["drift"]["mode"] != "Ignore" && spec["drift"]["ignore"].is_null() && !declared.wish.is_gone()
    };
    let has_compared = run.reason == "Unchanged"
        && ["apply", "check"].contains(&run.verb.as_str())
        && run.helm_chart["status"]["lastRun"]["onlyHealth"] != true
        && declarations(timeline, run).iter().all(looks);
    let objects = timeline.deployed_record(&run.release, run.span.end).filter(|_| has_compared)?.objects();
    let differs = |wanted: &&Value| {
        let (key, greeting) = (Key::of_manifest(wanted, &run.release), &wanted["data"]["greeting"]);
        // One that another release has adopted is not compared, and the run must say so.
        let is_left_out = |live: &Value| {
            live.annotation("meta.helm.sh/release-name").is_some_and(|owner| owner != run.release.name)
                && run.message.contains("could not be checked")
        };
        let differs_at = |at| {
            timeline
                .object(&key, at)
                .is_some_and(|live| live["data"]["greeting"] != *greeting && !is_left_out(live))
        };
        // A release beside it may adopt the object after this run has looked.
        greeting.is_string() && differs_at(run.span.start) && differs_at(run.span.end)
    };
    Some(format!("{} differs from its revision", objects.iter().find(differs)?.name()))
}

fn health(timeline: &Timeline, run: &Run, said: &Value) -> Option<String> {
    if said["healthy"] == false {
        return unless(!said.text("/message").is_empty(), "it names no object");
    }
    (said["healthy"] == true && timeline.is_undisturbed(run)).then_some(())?;
    let changes = timeline.changes_of(&run.release, run.span.clone());
    let since = changes.iter().rfind(|it| it.record().is_some()).map_or(run.span.start, |it| it.at);
    let record = timeline.newest_record(&run.release, run.span.end).filter(|it| it.is_deployed())?;
    let stays_down = |key: &Key| {
        let mut later = changes.iter().filter(|it| it.at >= since && it.key == *key);
        key.is("deployment")
            && timeline.object(key, since).is_some_and(is_down)
            && later.all(|it| is_down(it.object()))
    };
    let down =
        record.objects().iter().map(|object| Key::of_manifest(object, &run.release)).find(stays_down)?;
    Some(format!("{down} had no pod available"))
}

fn plan(timeline: &Timeline, run: &Run, said: &Value) -> Option<String> {
    if !run.has_request {
        return None;
    }
    let newest = timeline.newest_record(&run.release, run.span.end).map_or(0, |record| record.revision());
    let is_current = said.is_null() || said["revision"] == newest || !timeline.is_undisturbed(run);
    unless(
        said.is_object() == (run.report["reason"] == "AwaitingApproval"),
        "that goes with AwaitingApproval",
    )
    .or(unless(is_current, format!("the newest revision is {newest}")))
}

fn contents(timeline: &Timeline, run: &Run, said: &Value) -> Option<String> {
    (said.is_object() && said["isOnInput"] != true && timeline.is_undisturbed(run)).then_some(())?;
    let Some(record) = timeline.deployed_record(&run.release, run.span.end) else {
        return Some("no revision is deployed".into());
    };
    let listed =
        |path| BTreeSet::from_iter(said.items(path).iter().filter_map(|it| Some(it.as_str()?.to_owned())));
    let api = |object: &Value| format!("{}/{}", object.text("/apiVersion"), object.text("/kind"));
    let apis = BTreeSet::from_iter(record.objects_and_hooks().iter().filter(|it| it.is_object()).map(api));
    unless(said["revision"] == record.revision(), format!("revision {} is deployed", record.revision()))
        .or(unless(listed("/images") == record.images(), format!("its images are {:?}", record.images())))
        .or(unless(listed("/apis") == apis, format!("its APIs are {apis:?}")))
}

fn rolled_back_to(timeline: &Timeline, run: &Run, said: &Value) -> Option<String> {
    if run.verb != "rollback" || !run.has_request {
        return unless(said.is_null(), "only a Job's rollback has that");
    }
    (run.reason == "Done" && timeline.is_undisturbed(run)).then_some(())?;
    let records = timeline.records(&run.release, run.span.start);
    let earlier = records.iter().find(|record| *said == record.revision());
    let deployed = timeline.deployed_record(&run.release, run.span.end)?;
    let is_same = earlier.is_some_and(|it| it.chart_version() == deployed.chart_version());
    unless(is_same, format!("version {} is deployed", deployed.chart_version()))
}

/// One field of what its pipeline has noted on the release's HelmChart.
fn noted(timeline: &Timeline, run: &Run, field: &str, said: &Value) -> Option<String> {
    let charts = timeline.helm_charts(&run.release, run.span.start);
    let noted = Vec::from_iter(charts.iter().map(|chart| chart.membership()[field].take()));
    unless(said.is_null() || noted.contains(said), format!("its HelmCharts have {noted:?}"))
}

fn step(timeline: &Timeline, run: &Run, said: &Value) -> Option<String> {
    noted(timeline, run, "step", said)
}

fn member(timeline: &Timeline, run: &Run, said: &Value) -> Option<String> {
    noted(timeline, run, "member", said)
}

fn step_plan(timeline: &Timeline, run: &Run, said: &Value) -> Option<String> {
    let pipelines =
        [run.span.start, run.span.end].map(|at| timeline.objects_of_kind("helmpipeline", at)).concat();
    let mut steps = pipelines.iter().flat_map(|pipeline| pipeline.items("/status/steps"));
    unless(said.is_null() || steps.any(|step| step["plan"] == *said), "no step has that plan")
}

/// A run that was taken back from the Job is counted, and has nowhere to post its report.
fn run_counts(timeline: &Timeline, change: &Change, summary: &Value) -> Option<String> {
    summary["runs"].as_object()?;
    let pod = Actor::Job(change.key.name.clone());
    let posted = timeline.changes.iter().filter(|it| it.actor == pod).filter_map(run::posted_report);
    let (succeeded, failed): (Vec<_>, Vec<_>) = posted.partition(|report| report["outcome"] == "Succeeded");
    let said = |name: &str| summary["runs"][name].as_u64().unwrap_or(0) as usize;
    let is_true = said("succeeded") >= succeeded.len()
        && said("failed") >= failed.len()
        && (said("failed") == 0) == (summary["outcome"] == "Succeeded");
    unless(is_true, format!("it posted {} successes and {} failures", succeeded.len(), failed.len()))
}

fn request_version(_: &Timeline, change: &Change, report: &Value) -> Option<String> {
    unless(
        !change.key.is("pod") || report["requestVersion"].as_u64() > Some(0),
        "its runner has read a request",
    )
}
