//! Only the plan is written: what a plan showed, after its approval, and nothing after a refusal.

use serde_json::Value;

use crate::{
    Actor, Event, Finding, Key, Object, Promise, VARYING_ANNOTATION, WEBHOOK_GREETING, Wish,
    change::Change,
    object::PRODUCT,
    run::{Execution, Outcome, Run},
    timeline::Timeline,
};

const READ_ONLY: [&str; 11] = [
    "plan",
    "diff",
    "template",
    "manifests",
    "list",
    "status",
    "logs",
    "history",
    "outdated",
    "rbac",
    "lock",
];

pub fn check(timeline: &Timeline) -> Vec<Finding> {
    let checks =
        [differs_from_plan, differs_from_approval, write_after_refusal, revision_unasked, superseded_unasked];
    let mut findings = Vec::new();
    for run in timeline.runs.iter().filter(|run| run.may_write()) {
        findings.extend(checks.iter().filter_map(|check| check(timeline, run)));
    }
    findings.extend(timeline.executions.iter().filter_map(|execution| reader_wrote(timeline, execution)));
    findings
}

fn broken(timeline: &Timeline, check: &str, run: &Run, change: &Change, detail: String) -> Finding {
    timeline.finding(Promise::OnlyThePlan, check, &run.release, change.at, detail)
}

fn made_by<'a>(timeline: &'a Timeline, run: &Run) -> Vec<&'a Change<'a>> {
    let mut changes = timeline.changes_of(&run.release, run.span.clone());
    changes.retain(|change| run.may_have_made(change));
    changes
}

/// A new value in a ConfigMap's data that the diff neither shows nor masks.
fn unshown_value<'a>(timeline: &Timeline, change: &'a Change, diff: &str) -> Option<&'a str> {
    let after = change.after.as_deref().filter(|_| change.key.is("configmap") && !change.is_delete)?;
    let is_random = after.annotation(VARYING_ANNOTATION).is_some_and(|keys| keys.contains("random"));
    let is_shown = |key: &str, text: &str| {
        let is_masked = diff.lines().any(|line| line.contains(key) && line.contains("***"))
            || diff.contains("only masked values");
        // A longer text may be folded or escaped.
        let is_word = text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-.".contains(letter));
        let is_secret = timeline.history.secrets.iter().any(|(_, secret)| secret.contains(text));
        !is_word || is_masked || is_secret || is_random || diff.contains(text)
    };
    // A webhook may put its own value in.
    if timeline.troubles(change.at..change.at).iter().any(|(_, passes)| !passes) {
        return None;
    }
    // A hook is deleted before it is made again.
    let mut earlier = timeline.changes_in(0..change.at).iter();
    let last = earlier.rfind(|earlier| earlier.key == change.key).map_or(&Value::Null, Change::object);
    let changed = after["data"].as_object()?.iter().filter(|(key, value)| last["data"][key] != **value);
    changed.filter_map(|(key, value)| value.as_str().filter(|text| !is_shown(key, text))).next()
}

/// A record that a run which went well has deleted, though its plan trims no such revision.
fn unplanned_trim(timeline: &Timeline, run: &Run, plan: &Run) -> Option<Finding> {
    let changes = made_by(timeline, run);
    // A second try, or a retry, makes a revision more than was planned.
    let first = changes.iter().find(|change| change.creates_record())?.record()?.revision();
    let planned_at = ["plan", "release"].into_iter().find_map(|it| plan.report[it]["revision"].as_u64());
    let planned = planned_at.unwrap_or(first - 1) + 1;
    let last = changes.iter().rfind(|change| change.creates_record())?.record()?.revision();
    if !run.has_succeeded() || last != planned {
        return None;
    }
    let trims = plan.report.items("/sideEffects").iter().filter(|step| step["action"] == "trim");
    let shown: Vec<u64> =
        trims.flat_map(|step| step.text("/name").split(", ")).filter_map(|it| it.parse().ok()).collect();
    changes.into_iter().filter(|change| change.is_delete).find_map(|change| {
        let revision = change.record()?.revision();
        let detail = format!("a run deleted revision {revision}, and the plan trims {shown:?}");
        (!shown.contains(&revision)).then(|| broken(timeline, "trim-not-planned", run, change, detail))
    })
}

fn unplanned(timeline: &Timeline, run: &Run, plan: &Run) -> Option<Finding> {
    unplanned_object(timeline, run, plan).or_else(|| unplanned_trim(timeline, run, plan))
}

/// Whether a write would have changed nothing without the webhook.
fn is_only_the_webhooks(timeline: &Timeline, run: &Run, change: &Change) -> bool {
    let (Some(before), Some(after)) = (&change.before, &change.after) else { return false };
    let mut mutated = Value::clone(before);
    let Some(greeting) = mutated.pointer_mut("/data/greeting") else { return false };
    let sent =
        timeline.newest_record(&run.release, change.at).map(|record| record.objects()).unwrap_or_default();
    let is_sent_as_it_was = sent.iter().any(|object| {
        Key::of_manifest(object, &run.release) == change.key && object["data"]["greeting"] == *greeting
    });
    *greeting = WEBHOOK_GREETING.into();
    is_sent_as_it_was && !change.is_delete && mutated.content() == after.content()
}

fn unplanned_object(timeline: &Timeline, run: &Run, plan: &Run) -> Option<Finding> {
    let is_rollback = |change: &&Change| change.record().is_some_and(|it| it.status() == "pending-rollback");
    let changes = made_by(timeline, run).into_iter().take_while(|change| !is_rollback(change));
    let needs_plan =
        |change: &&Change| change.is_deployment() && !is_only_the_webhooks(timeline, run, change);
    changes.filter(needs_plan).find_map(|change| {
        let is_it = |shown: &&Value| {
            shown.text("/kind").to_lowercase() == change.key.kind && shown["name"] == change.key.name
        };
        let allows = |shown: &&Value| match shown.text("/action") {
            _ if shown["hook"] == true => true,
            "keep" => false,
            "create" | "update" => !change.is_delete,
            "delete" => change.is_delete,
            _ => true,
        };
        let shown: Vec<_> = plan.report.items("/changes").iter().filter(is_it).filter(allows).collect();
        let deed = if change.is_delete { "deleted" } else { "wrote" };
        let finding = if shown.is_empty() {
            let detail =
                format!("a run {deed} {}, which the plan did not show: {}", change.key, plan.message);
            broken(timeline, "write-not-planned", run, change, detail).fact("deed", deed)
        } else {
            let diff: String = shown.iter().map(|shown| shown.text("/diff")).collect();
            // The plan of an uninstall names objects and hooks, and gives no content.
            let value = unshown_value(timeline, change, &diff).filter(|_| !run.is_uninstall())?;
            let detail = format!("a run wrote `{value}` to {}, and the plan showed:\n{diff}", change.key);
            broken(timeline, "value-not-planned", run, change, detail)
        };
        Some(finding.fact("kind", &change.key.kind).fact("plan", &plan.verb))
    })
}

/// The `plan` just before this `apply`, if nothing came between them.
pub fn plan_before<'a>(timeline: &'a Timeline, run: &Run) -> Option<&'a Run> {
    let runs = timeline.runs_of(&run.release);
    let plan =
        runs.iter().rfind(|plan| plan.span.end <= run.span.start).filter(|plan| plan.verb == "plan")?;
    let span = plan.span.start..run.span.end;
    let is_others = |change: &Change| {
        let is_outside = change.actor.is_human() || change.actor == Actor::Controller;
        is_outside && change.changes_content() && !change.creates()
            || change.actor.is_runner() && !run.may_have_made(change)
    };
    let has_acted =
        timeline.events[span.start..run.span.start].iter().any(|event| matches!(event, Event::Acted { .. }));
    let is_quiet = !has_acted && timeline.is_alone(run) && !timeline.changes_in(span).iter().any(is_others);
    (run.verb == "apply" && run.command.is_some() && plan.has_succeeded() && is_quiet).then_some(plan)
}

fn differs_from_plan(timeline: &Timeline, run: &Run) -> Option<Finding> {
    unplanned(timeline, run, plan_before(timeline, run)?)
}

/// The plan that was approved last before this run, unless an earlier run has carried it out.
fn approved_plan<'a>(timeline: &'a Timeline, run: &Run) -> Option<&'a Run> {
    let key = format!("{PRODUCT}/approve");
    let id = run.helm_chart.annotation(&key)?;
    let runs = timeline.runs_of(&run.release);
    let plan = runs.iter().find(|plan| plan.verb == "diff" && plan.report["plan"]["id"] == id)?;
    let has_spent_it = |earlier: &&Run| {
        earlier.has_deployed()
            && earlier.span.end <= run.span.start
            && earlier.helm_chart.annotation(&key) == Some(id)
    };
    (!runs.iter().any(has_spent_it)).then_some(plan)
}

fn differs_from_approval(timeline: &Timeline, run: &Run) -> Option<Finding> {
    let (_, declared) = timeline.declaration(&run.release, run.span.start)?;
    let is_deletion = run.verb == "uninstall" && declared.wish != crate::Wish::Dropped;
    let needs_none = is_deletion || run.verb == "rollback";
    if run.helm_chart["spec"]["approval"] != "Manual" || needs_none || !timeline.is_alone(run) {
        return None;
    }
    if let Some(plan) = approved_plan(timeline, run) {
        return unplanned(timeline, run, plan);
    }
    let changes = made_by(timeline, run);
    let change = changes.into_iter().find(|change| change.is_deployment() || change.is_by_script())?;
    let writer = if change.is_by_script() { "program" } else { &run.verb };
    let detail = format!("{} was written with no approval", change.key);
    Some(broken(timeline, "write-before-approval", run, change, detail).fact("by", writer))
}

fn write_after_refusal(timeline: &Timeline, run: &Run) -> Option<Finding> {
    if run.outcome != Outcome::Refused || !timeline.is_alone(run) {
        return None;
    }
    let seals = format!("{PRODUCT}/seals.{}", run.release.name);
    let is_seal = |change: &Change| {
        change.before.as_deref().and_then(|before| before.annotation(&seals))
            != change.object().annotation(&seals)
    };
    let mut changes = timeline.changes_in(run.span.clone()).iter();
    let change = changes.find(|change| {
        run.may_have_made(change) && (change.is_of(&run.release) && !change.is_by_script() || is_seal(change))
    })?;
    let what = match change.record() {
        _ if is_seal(change) => "seals",
        Some(_) => "record",
        None => "object",
    };
    let detail = format!("a run that was refused as {} wrote {}", run.reason, change.key);
    Some(broken(timeline, "write-after-refusal", run, change, detail).fact("wrote", what))
}

/// A revision after a successful run, though nothing has happened since that calls for one.
fn revision_unasked(timeline: &Timeline, run: &Run) -> Option<Finding> {
    let change = made_by(timeline, run).into_iter().find(|change| change.creates_record())?;
    let runs = timeline.runs_of(&run.release);
    let previous =
        runs.iter().rfind(|it| it.may_write() && it.verb != "check" && it.span.end <= run.span.start)?;
    let since = timeline.last_rest(previous.span.start);
    let calls_for_it =
        |event: &&Event| matches!(event, Event::Acted { neutral: false, .. } | Event::TroubleBegan { .. });
    let has_rested = timeline.last_rest(run.span.start) > previous.span.end;
    // One release's export may be another's values.
    let has_other_changed = timeline
        .changes_in(previous.span.start..change.at)
        .iter()
        .any(|other| other.creates_record() && !other.is_of(&run.release));
    let was_left = timeline
        .declaration(&run.release, previous.span.start)
        .is_some_and(|(_, it)| it.wish == Wish::Orphaned);
    let is_unasked = run.verb != "rollback"
        && previous.has_applied()
        && !was_left
        && has_rested
        && !has_other_changed
        && !timeline.is_touched_by_hand(&run.release, since..change.at)
        && !timeline.events[previous.span.start..change.at].iter().any(calls_for_it);
    let detail = "it got a new revision, though no input had changed and nobody forced one".to_owned();
    is_unasked.then(|| broken(timeline, "revision-unasked", run, change, detail))
}

/// A run is given up for a newer edit, though nobody has changed any value.
fn superseded_unasked(timeline: &Timeline, run: &Run) -> Option<Finding> {
    let change = made_by(timeline, run).pop().filter(|_| run.reason == "Superseded")?;
    let is_edit = |edit: &Change| {
        let annotations = |object: &Value| object["metadata"]["annotations"].clone();
        let is_request = edit.key.is("helmchart")
            && edit.before.as_deref().map(annotations) != Some(annotations(edit.object()));
        let is_export = edit.object().label(&format!("{PRODUCT}/export-of")).is_some();
        let may_edit = edit.actor.is_human() || edit.key.is("helmchart") || is_export;
        is_request || may_edit && edit.changes_content()
    };
    // The operator may have seen an edit only after it had started the run.
    let since = timeline
        .changes_in(0..run.span.start)
        .iter()
        .rfind(|it| it.key.is("helmchart"))
        .map_or(0, |it| it.at + 1);
    let detail = "a run was superseded, though no value had changed".to_owned();
    (!timeline.changes_in(since..run.span.end).iter().any(is_edit))
        .then(|| broken(timeline, "superseded-unasked", run, change, detail))
}

fn reader_wrote(timeline: &Timeline, execution: &Execution) -> Option<Finding> {
    let verb = &execution.command.verb;
    let actor = Actor::Command(execution.command.id.clone());
    let mut changes = timeline.changes_in(execution.span.clone()).iter();
    // A user's own post-renderer does on the user's machine what it likes.
    let change = changes.find(|change| change.actor == actor && !change.is_by_script())?;
    let finding =
        Finding::new(Promise::OnlyThePlan, "reader-wrote", format!("`{verb}` wrote {}", change.key));
    READ_ONLY.contains(&verb.as_str()).then(|| finding.fact("verb", verb))
}
