//! Only the plan is written: nothing passes a closed gate.

use std::ops::Range;

use jiff::Timestamp;
use serde_json::Value;

use crate::{
    Actor, FREEZE, Finding, Object, Promise, Release, SOAK,
    change::{Change, Moment},
    run::Run,
    timeline::Timeline,
};

pub fn check(timeline: &Timeline) -> Vec<Finding> {
    let mut findings = Vec::new();
    for run in timeline.runs.iter().filter(|run| run.verb == "apply" || run.verb == "check") {
        let changes = timeline.changes_of(&run.release, run.span.clone());
        let Some(first) = changes.iter().find(|change| change.creates_record() && run.may_have_made(change))
        else {
            continue;
        };
        // With `kubeConfig`, a write does not tell which of two commands made it.
        if run.command.as_ref().is_some_and(|command| *command != first.actor) && !timeline.is_alone(run) {
            continue;
        }
        let gates = [suspension, rollback_on_request, dependency, window, soak];
        if let Some((gate, detail)) = gates.iter().find_map(|closed| closed(timeline, run, first.at)) {
            let detail = format!("it got a new revision, though {detail}");
            let finding =
                timeline.finding(Promise::OnlyThePlan, "closed-gate-passed", &run.release, first.at, detail);
            findings.push(finding.fact("gate", gate));
        }
    }
    findings.extend(timeline.changes.iter().filter_map(|change| dependency_goes_first(timeline, change)));
    findings
}

/// A release is uninstalled while a HelmChart that depends on its own has a release to uninstall.
fn dependency_goes_first(timeline: &Timeline, change: &Change) -> Option<Finding> {
    let release = change.release.as_ref().filter(|_| change.starts_uninstall())?;
    let run = timeline
        .runs_of(release)
        .into_iter()
        .find(|run| run.verb == "uninstall" && run.may_have_made(change))?;
    let is_waiting = |dependent: &&Value| {
        let names_it = |entry: &Value| entry["name"] == run.helm_chart.name();
        let has_release = |at| timeline.newest_record(&dependent.declared_release(), at).is_some();
        dependent.items("/spec/dependsOn").iter().any(names_it)
            && dependent["spec"]["deletionPolicy"] != "Orphan"
            && dependent["status"]["release"]["revision"].is_u64()
            && timeline
                .declaration(&dependent.declared_release(), change.at)
                .is_some_and(|(_, it)| it.wish.must_go())
            && has_release(run.span.start)
            && has_release(change.at)
    };
    let dependent = timeline.objects_of_kind("helmchart", change.at).into_iter().find(is_waiting)?;
    let detail = format!("it was uninstalled before {}, which depends on it", dependent.declared_release());
    Some(
        timeline
            .finding(Promise::OnlyThePlan, "closed-gate-passed", release, change.at, detail)
            .fact("gate", "dependent"),
    )
}

/// The gate's name, and why it is closed.
type Closed = Option<(&'static str, String)>;

fn suspension(timeline: &Timeline, run: &Run, _: Moment) -> Closed {
    let spec = match run.command {
        Some(_) => &timeline.declaration(&run.release, run.span.start)?.1.spec,
        None => &run.helm_chart["spec"],
    };
    (spec["suspend"] == true).then(|| ("suspend", "it is suspended".into()))
}

/// The `job-runner rollback` of a HelmChart's release that nobody has resumed.
fn standing_rollback<'a>(timeline: &'a Timeline, release: &Release, at: Moment) -> Option<&'a Run> {
    let runs = timeline.runs_of(release);
    let rollback =
        runs.into_iter().rfind(|run| run.verb == "rollback" && run.has_succeeded() && run.span.end < at)?;
    let uids =
        |at| Vec::from_iter(timeline.helm_charts(release, at).iter().map(|it| it["metadata"]["uid"].clone()));
    let held = uids(rollback.span.start);
    // A `resume` of many leaves it.
    let mut resumes = timeline.executions.iter().filter(|it| it.command.verb == "resume" && !it.has("--all"));
    let is_resumed = resumes.any(|resume| (rollback.span.start..at).contains(&resume.span.start));
    // Another HelmChart in its place knows nothing of the rollback.
    (!held.is_empty() && held == uids(at) && !is_resumed).then_some(rollback)
}

fn rollback_on_request(timeline: &Timeline, run: &Run, _: Moment) -> Closed {
    standing_rollback(timeline, &run.release, run.span.start)?;
    run.command.is_none().then(|| ("rollback", "it was rolled back on request, and not resumed".into()))
}

fn greeting(release: &Release, objects: &[Value]) -> Option<Value> {
    let settings =
        objects.iter().find(|object| object["kind"] == "ConfigMap" && object.name() == release.name);
    settings.map(|settings| settings["data"]["greeting"].clone())
}

/// Whether the revision made at this moment is the first with an edit, and nobody has asked for that `--now`.
fn had_to_wait(timeline: &Timeline, run: &Run, at: Moment) -> bool {
    let greetings = |at| {
        Vec::from_iter(
            timeline.records(&run.release, at).iter().map(|it| greeting(&run.release, &it.objects())),
        )
    };
    let is_edit = greetings(at + 1).pop().is_some_and(|new| !greetings(at).contains(&new));
    let since = timeline.last_rest(run.span.start);
    let mut commands =
        timeline.executions.iter().filter(|execution| (since..at).contains(&execution.span.start));
    is_edit && !commands.any(|execution| execution.has("--now"))
}

fn window(timeline: &Timeline, run: &Run, at: Moment) -> Closed {
    let (declared_at, declared) = timeline.declaration(&run.release, at)?;
    let freeze = declared.spec.items("/windows").iter().find(|window| window["reason"] == FREEZE)?;
    let until: Timestamp = freeze.text("/until").parse().ok()?;
    (declared_at < run.span.start && timeline.time(at) < until && had_to_wait(timeline, run, at))
        .then(|| ("window", format!("a window denies changes until {until}")))
}

fn soak(timeline: &Timeline, run: &Run, at: Moment) -> Closed {
    let declarations = timeline.declarations(&run.release, timeline.last_rest(run.span.start)..at);
    let soaks =
        |spec: &Value| spec["healthyFor"].is_string() || spec["dependsOn"][0]["healthyFor"].is_string();
    let dependency =
        declarations.last()?.depends_on.first().filter(|_| declarations.iter().all(|it| soaks(&it.spec)))?;
    // The operator decides when it records a run, and a command just before it writes.
    let decided = if run.command.is_some() { at } else { run.span.start };
    let is_retry = run.helm_chart["status"]["lastRun"]["retry"].as_u64().is_some_and(|retry| retry > 0);
    let changes = timeline.changes_of(dependency, 0..decided);
    let made = changes.iter().rfind(|change| change.creates_record() && change.actor.is_product())?;
    let is_in_turn = run.command.as_ref().is_none_or(|own| *own == made.actor || made.at < run.span.start);
    (timeline.time(at) < timeline.time(made.at) + SOAK
        && is_in_turn
        && !is_retry
        && had_to_wait(timeline, run, at))
    .then(|| ("soak", format!("{dependency}, which it depends on, has not soaked")))
}

/// Whether, at some time in the span, its newest revision was deployed with the values of one of its declarations.
fn was_as_declared(timeline: &Timeline, release: &Release, span: Range<Moment>) -> bool {
    let greeting = |objects: &[Value]| greeting(release, objects);
    let declarations = timeline.declarations(release, span.clone());
    let declared: Vec<_> =
        declarations.iter().filter_map(|it| it.reference.as_deref()).map(greeting).collect();
    let changes = timeline.changes_of(release, span.clone());
    let moments = changes.iter().filter(|change| change.record().is_some()).map(|change| change.at + 1);
    let mut records = moments.chain([span.start]).filter_map(|at| timeline.newest_record(release, at));
    records.any(|record| record.is_deployed() && declared.contains(&greeting(&record.objects())))
}

fn dependency(timeline: &Timeline, run: &Run, at: Moment) -> Closed {
    let since = timeline.last_rest(run.span.start);
    // A dependency is edited before its dependent, so what it was before that edit does not count.
    let changes_its_chart = |change: &Change| {
        change.key.is("helmchart") && change.key.name == run.helm_chart.name() && change.changes_content()
    };
    let is_edit = |change: &&Change| {
        let owner = &run.helm_chart["metadata"]["ownerReferences"][0]["name"];
        // A run that was due may start before the pipeline has passed on an edit of another step.
        let reaches_it = || timeline.changes_in(change.at..run.span.start).iter().any(changes_its_chart);
        let is_its = change.key.name == run.helm_chart.name() || *owner == change.key.name && reaches_it();
        change.actor == Actor::Person
            && change.key.kind.starts_with("helm")
            && is_its
            && change.changes_content()
    };
    let edited = match run.command {
        Some(_) => run.span.start,
        None => timeline.changes_in(since..run.span.start).iter().find(is_edit).map_or(since, |edit| edit.at),
    };
    let always_needed = |release: &Release| {
        let declarations = timeline.declarations(release, since..at);
        let mut needed = declarations.first().map(|first| first.depends_on.clone()).unwrap_or_default();
        needed.retain(|needed| declarations.iter().all(|declared| declared.depends_on.contains(needed)));
        needed
    };
    let mut ahead = Vec::from_iter(always_needed(&run.release).into_iter().map(|release| (release, true)));
    while let Some((release, is_direct)) = ahead.pop() {
        ahead.extend(always_needed(&release).into_iter().map(|release| (release, false)));
        let runs = timeline.runs_of(&release);
        // A command answers only for the releases that it was given. Plain helm leaves a release Ready.
        let is_left_out = run.command.is_some() && !runs.iter().any(|other| other.command == run.command);
        let last_success = runs.iter().rfind(|run| run.has_deployed() && run.span.end < edited);
        if is_left_out
            || timeline.has_plain_helm_run(&release, last_success.map_or(0, |run| run.span.start)..at)
            || was_as_declared(timeline, &release, edited..at)
        {
            continue;
        }
        let is_suspended =
            timeline.declaration(&release, at).is_some_and(|(_, it)| it.spec["suspend"] == true);
        let gate = if standing_rollback(timeline, &release, at).is_some() {
            "rolled-back-dependency"
        } else if is_suspended {
            "suspended-dependency"
        } else if is_direct {
            "dependency"
        } else {
            "indirect-dependency"
        };
        return Some((gate, format!("{release}, which it depends on, is not deployed as declared")));
    }
    None
}
