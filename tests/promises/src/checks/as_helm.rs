//! As helm does.

use base64::prelude::*;
use serde_json::Value;

use crate::{
    Actor, Declaration, Finding, Key, Object, Promise, Release, VARYING_ANNOTATION, Wish,
    change::{Change, Moment},
    object::PRODUCT,
    run::{Outcome, Run},
    timeline::Timeline,
};

/// These end a run that someone else has overtaken, or that has done what it was started for.
const NO_FAILURE: [&str; 8] = [
    "Superseded",
    "AwaitingApproval",
    "ReleaseBusy",
    "DependencyNotReady",
    "Interrupted",
    "Soaking",
    "OutsideWindow",
    "RolloutHalted",
];

fn unlike(timeline: &Timeline, check: &str, release: &Release, at: Moment, detail: String) -> Finding {
    timeline.finding(Promise::AsHelm, check, release, at, detail)
}

pub fn check(timeline: &Timeline) -> Vec<Finding> {
    let mut findings: Vec<_> =
        timeline.runs.iter().filter_map(|run| sound_run_failed(timeline, run)).collect();
    for change in &timeline.changes {
        findings.extend(post_hook_too_early(timeline, change));
        findings.extend(hook_applied_to_old_object(timeline, change));
        findings.extend(script_elsewhere(timeline, change));
    }
    findings
}

fn sound_run_failed(timeline: &Timeline, run: &Run) -> Option<Finding> {
    let has_failed = matches!(run.outcome, Outcome::Failed | Outcome::Refused)
        && !NO_FAILURE.contains(&run.reason.as_str());
    let span = timeline.last_rest(run.span.start)..run.span.end;
    let declarations = timeline.declarations(&run.release, span.clone());
    let should_succeed = |declared: &&Declaration| {
        declared.wish == Wish::Installed && declared.is_sound && !declared.excuses.contains(&run.reason)
    };
    // A release that is handed over is another's until its old HelmChart has gone, and a command owns none.
    let owners =
        timeline.helm_charts(&run.release, run.span.start).len() + usize::from(run.command.is_some());
    let is_anothers = run.reason == "OwnedByOther" && owners > 1;
    // One that waits for room under a quota is given up for an edit, as a superseded one is, or when a dependency is.
    let is_held = |chart: &&Value| chart.condition("Ready")["reason"] == "DependencyNotReady";
    let is_written_input = |change: &Change| change.actor == Actor::Person && change.key.is("secret");
    let is_replaced = run.message.contains("changed before the pod started")
        && (timeline.declarations(&run.release, run.span.clone()).len() > 1
            || timeline.changes_in(run.span.clone()).iter().any(is_written_input)
            || timeline.helm_charts(&run.release, run.span.end + 1).iter().any(is_held));
    let has_changed_checks = || {
        let so_far = timeline.declarations(&run.release, 0..run.span.end);
        so_far.windows(2).any(|pair| pair[0].spec["healthChecks"] != pair[1].spec["healthChecks"])
    };
    // The new spec met the old chart, whose objects it may no longer know how to await.
    let had_older_chart =
        run.reason == "NotReady" && run.report["following"]["heldBack"].is_string() && has_changed_checks();
    let is_fault = has_failed
        && !had_older_chart
        && !is_replaced
        && (run.verb == "apply" || run.verb == "plan")
        && !is_anothers
        && timeline.declarations(&run.release, run.span.start..run.span.end).iter().all(should_succeed)
        && declarations.iter().skip(1).all(should_succeed)
        && timeline.troubles(span.clone()).is_empty()
        && !timeline.is_touched_by_hand(&run.release, span)
        && timeline.is_alone(run);
    let detail = format!("plain helm would succeed, and {} said {}: {}", run.verb, run.reason, run.message);
    is_fault.then(|| {
        unlike(timeline, "sound-run-failed", &run.release, run.span.end, detail).fact("reason", &run.reason)
    })
}

/// Helm 4 runs post hooks once custom resources are ready.
fn post_hook_too_early(timeline: &Timeline, change: &Change) -> Option<Finding> {
    let release = change.release.as_ref().filter(|_| change.creates() && change.actor.is_runner())?;
    change.object().annotation("helm.sh/hook").filter(|events| events.starts_with("post-"))?;
    let waits =
        |declared: &&Declaration| declared.spec["wait"] != false && declared.spec["waitStrategy"] != "Legacy";
    let declarations = timeline.declarations(release, timeline.last_rest(change.at)..change.at);
    let is_rollback = timeline.newest_record(release, change.at)?.status() == "pending-rollback";
    if !timeline.history.given.contains("Helm4") || is_rollback || !declarations.iter().all(waits) {
        return None;
    }
    let is_unready = |(_, object): &(&Key, &Value)| {
        object.owner().as_ref() == Some(release)
            && !object.is_terminating()
            && object.condition("Ready")["status"] == "False"
    };
    let (key, _) = timeline.objects(change.at).find(is_unready)?;
    // Helm may have looked before the controller had a first word.
    let has_health_checks = declarations.iter().any(|declared| declared.spec["healthChecks"].is_array());
    let detail = format!("the hook {} ran before {key} was ready", change.key);
    has_health_checks.then(|| unlike(timeline, "post-hook-too-early", release, change.at, detail))
}

/// Helm deletes a hook's object in order to make a new one. What is written to the old one goes with it.
fn hook_applied_to_old_object(timeline: &Timeline, change: &Change) -> Option<Finding> {
    change.before.as_deref().filter(|old| old.is_hook() && old.is_terminating())?;
    let release = change.release.as_ref().filter(|_| change.is_deployment() && !change.is_delete)?;
    let detail = format!("the hook {} was applied to an object that was being deleted", change.key);
    Some(unlike(timeline, "hook-applied-to-old-object", release, change.at, detail))
}

/// A script that names no namespace acts on its release's, in a Job and on the command line.
fn script_elsewhere(timeline: &Timeline, change: &Change) -> Option<Finding> {
    let written = change.release.as_ref().filter(|_| change.is_by_script() && change.creates())?;
    let release = timeline
        .releases()
        .into_iter()
        .find(|release| release.name == written.name && *release != written)?;
    let detail = format!("a script made {} in namespace {}", change.key, written.namespace);
    Some(unlike(timeline, "script-elsewhere", release, change.at, detail))
}

/// The pointer of the first value of `wanted` that `live` lacks. The API server adds fields, so those do not count.
fn first_difference(wanted: &Value, live: &Value, pointer: &str) -> Option<String> {
    match (wanted, live) {
        (Value::Object(fields), _) => fields
            .iter()
            .find_map(|(key, value)| first_difference(value, &live[key], &format!("{pointer}/{key}"))),
        (Value::Array(wanted), Value::Array(live)) if wanted.len() == live.len() => {
            let mut pairs = wanted.iter().zip(live).enumerate();
            pairs.find_map(|(index, (wanted, live))| {
                first_difference(wanted, live, &format!("{pointer}/{index}"))
            })
        }
        _ => (wanted != live).then(|| format!("{pointer} is {live}, and plain helm has {wanted}")),
    }
}

/// As the API server stores it, without the values that differ between two renders or that others may set.
fn comparable(rendered: &Value, ignored: &[&str]) -> Value {
    let mut object = rendered.clone();
    let fields = object.as_object_mut().expect("a manifest is a map");
    fields.remove("apiVersion");
    fields.remove("kind");
    if let Some(Value::Object(texts)) = fields.remove("stringData") {
        for (key, text) in texts {
            object["data"][key] = BASE64_STANDARD.encode(text.as_str().unwrap_or_default()).into();
        }
    }
    for varying in
        rendered.annotation(VARYING_ANNOTATION).unwrap_or_default().split(',').chain(ignored.iter().copied())
    {
        let Some((parent, key)) = varying.rsplit_once('/') else { continue };
        object.pointer_mut(parent).and_then(Value::as_object_mut).map(|fields| fields.remove(key));
    }
    object
}

/// The pointers that `drift.ignore` names, if anyone may have written there.
fn ignored<'a>(timeline: &Timeline, declared: &'a Declaration, object: &Value, at: Moment) -> Vec<&'a str> {
    let may_differ =
        timeline.is_touched_by_hand(&declared.release, 0..at) || !timeline.troubles(0..at).is_empty();
    let is_meant =
        |entry: &&Value| may_differ && entry["kind"] == object["kind"] && entry["name"] == object.name();
    let entries = declared.spec.items("/drift/ignore").iter().filter(is_meant);
    entries.flat_map(|entry| entry.items("/paths")).filter_map(Value::as_str).collect()
}

fn is_step_ready(timeline: &Timeline, chart: &Value, at: Moment) -> bool {
    let pipelines = timeline.objects_of_kind("helmpipeline", at);
    let is_ready = |step: &Value| step["name"] == chart.membership()["step"] && step["phase"] == "SUCCEEDED";
    pipelines.iter().any(|pipeline| pipeline.items("/status/steps").iter().any(is_ready))
}

/// The declaration that the cluster should hold now, as its last run says so and nobody has interfered.
fn standing<'a>(timeline: &Timeline<'a>, release: &Release, at: Moment) -> Option<&'a Declaration> {
    let (since, declared) = timeline.declaration(release, at)?;
    let mut runs = timeline.runs_of(release);
    runs.retain(|run| run.may_write() && run.span.start < at && (run.verb != "check" || run.has_deployed()));
    let last = runs.last().filter(|last| last.has_applied() && last.span.end < at)?;
    let charts = timeline.helm_charts(release, at);
    let is_current = match &charts[..] {
        [] => last.command.is_some() && last.span.start > since && declared.spec["suspend"] != true,
        // The HelmChart of a wave keeps its spec until its turn, and only its pipeline tells of that.
        [chart] if !chart.membership().is_null() && !is_step_ready(timeline, chart, at) => false,
        [chart] => chart.holds("Ready") && chart["spec"]["suspend"] != true && !chart.is_terminating(),
        _ => false,
    };
    let deployed = runs.iter().rfind(|run| run.has_deployed())?;
    let is_undisturbed = !timeline.is_touched_by_hand(release, deployed.span.start..at)
        && timeline.troubles(deployed.span.start..at).iter().all(|(_, passes)| *passes)
        && timeline.is_alone(last);
    (declared.wish == Wish::Installed && is_current && is_undisturbed).then_some(declared)
}

fn differences(timeline: &Timeline, declared: &Declaration, at: Moment) -> Option<Finding> {
    let release = &declared.release;
    let rendered = declared.reference.as_ref()?;
    let finding =
        |check, key: &Key, detail| Some(unlike(timeline, check, release, at, detail).fact("kind", &key.kind));
    for object in rendered.iter().filter(|object| !object.is_hook()) {
        let key = Key::of_manifest(object, release);
        let live = timeline.object(&key, at);
        // What several releases have in common is as the last one left it.
        let has_it = |other: &&Release| {
            *other != release && timeline.declarations(other, 0..at).iter().any(|it| it.renders(&key))
        };
        let is_left_to_others =
            key.is("customresourcedefinition") && declared.spec["crds"]["policy"] == "Create";
        if is_left_to_others || timeline.releases().iter().any(has_it) {
            continue;
        }
        let Some(live) = live else {
            return finding("object-missing", &key, format!("{key} does not exist"));
        };
        if let Some(difference) =
            first_difference(&comparable(object, &ignored(timeline, declared, object, at)), live, "")
        {
            return finding("object-differs", &key, format!("in {key}, {difference}"));
        }
    }
    let (key, _) = timeline.objects(at).find(|(key, live)| {
        live.owner().as_ref() == Some(release)
            && !key.outlasts_its_release()
            && !live.is_terminating()
            && live.items("/metadata/ownerReferences").is_empty()
            && live.label(&format!("{PRODUCT}/kept-by")).is_none()
            && !declared.renders(key)
            && !timeline.is_left_by_others(key, release, at)
    })?;
    finding("object-left-over", key, format!("{key} is no longer in the chart, and still exists"))
}

pub fn at_rest(timeline: &Timeline, at: Moment) -> Vec<Finding> {
    let declarations = timeline.releases().into_iter().filter_map(|release| standing(timeline, release, at));
    declarations.filter_map(|declared| differences(timeline, declared, at)).collect()
}
