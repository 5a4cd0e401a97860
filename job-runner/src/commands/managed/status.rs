//! `status`.

use console::style;
use helm_job_api::{
    HelmChart,
    conditions::{self, DRIFTED, HEALTHY},
    suspension::Suspension,
    text::{one_line, plain, time},
};
use job_runner_core::{Result, health::Health, redact};
use job_runner_engine::{
    os::terminal,
    verbs::inspect::{self, ObjectHealth, Snapshot},
};
use serde_json::{Value, json};

use super::{
    Session, for_user, list, step_table, suspension,
    target::{Target, newer_version, pipeline_of},
    to_look_at,
};
use crate::output::table::{line_width, wrapped};

const LABEL_WIDTH: usize = 11;

fn field(label: &str, text: &str) -> String {
    let lines: Vec<_> =
        plain(text).lines().flat_map(|line| wrapped(line, line_width() - LABEL_WIDTH)).collect();
    format!("{label:LABEL_WIDTH$}{}\n", lines.join(&format!("\n{:LABEL_WIDTH$}", "")))
}

/// What the operator says. `is_healthy` is as of now, where the objects could be looked at; they are shown below.
fn heading(target: &Target, is_healthy: Option<bool>) -> String {
    let step = target.step_name().map(|step| format!(", step {}", one_line(step))).unwrap_or_default();
    let mut text = format!(
        "{}\n",
        style(format!("{} {}/{}{step}", target.kind(), target.namespace(), target.name())).bold()
    );
    text += &match target.ready() {
        Some(ready) => field("Ready", &format!("{} ({})\n{}", ready.status, ready.reason, ready.message)),
        None => field("Ready", "Unknown\nthe operator has not seen this spec yet"),
    };
    for (kind, usual) in [(HEALTHY, "True"), (DRIFTED, "False")] {
        let Some(found) = conditions::find(target.conditions(), kind) else { continue };
        if let Some(now) = is_healthy.filter(|_| kind == HEALTHY).map(|it| if it { "True" } else { "False" })
        {
            let earlier = (found.status != now).then(|| format!(" now; {} in its status", found.status));
            text += &field(kind, &format!("{now}{}", earlier.unwrap_or_default()));
            continue;
        }
        let detail = if found.status == usual { String::new() } else { format!("\n{}", found.message) };
        text += &field(kind, &format!("{}{detail}", found.status));
    }
    if target.flags().suspended {
        let Suspension { reason, until } = target.suspension();
        let until = until.filter(|_| !target.is_rolled_back()).map(|it| format!("{}, or ", time(it.0)));
        let said = format!("no run starts until {}{}", until.unwrap_or_default(), target.command("resume"));
        text += &field("Suspended", &said);
        text.extend((!reason.is_empty()).then(|| field("Reason", &one_line(&reason))));
    }
    let Some(chart) = target.chart() else { return text };
    let status = chart.status.clone().unwrap_or_default();
    text.extend(
        status
            .chart
            .as_ref()
            .and_then(newer_version)
            .map(|version| field("Outdated", &format!("{version} is available"))),
    );
    if !status.followed.held_back.is_empty() {
        text += &field(
            "Held back",
            &format!(
                "{} waits for its dependencies, a soak, a window or its turn",
                status.followed.held_back
            ),
        );
    }
    let deployed = status.chart.as_ref().map_or(0, |chart| chart.revision);
    let mut of_deployed =
        status.history.iter().filter(|past| deployed > 0 && past.revision == deployed).rev();
    if let Some(approval) = of_deployed.next().and_then(|past| past.approval.as_ref()) {
        let said = format!("revision {deployed}: plan {}, by {}", approval.plan, approval.approver());
        text += &field("Approved", &said);
    }
    let last_finished = status.history.first().and_then(|past| past.finished_at.as_ref());
    let refused = status.rollback.as_ref().filter(|it| it.revision == 0 && chart.rolled_back_to().is_none());
    if let Some(refused) =
        refused.and_then(|it| it.result.as_ref()).filter(|it| it.finished_at.as_ref() >= last_finished)
    {
        text += &field("Rollback", &format!("not done: {}", refused.message));
    }
    if !status.images.is_empty() {
        text += &field("Images", &status.images.join("\n"));
    }
    text.extend(status.warnings.iter().map(|warning| field("Warning", warning)));
    text.extend(pipeline_of(chart).map(|owner| field("Step of", &owner.name)));
    text
}

fn mark(health: &Health) -> String {
    match health {
        Health::Healthy => style("✓").green(),
        Health::Pending(_) => style("!").yellow(),
        Health::Failed(_) => style("✗").red(),
        Health::Unknown(_) => style("?").dim(),
    }
    .to_string()
}

fn shown(text: &str) -> String {
    one_line(&redact::text(text).replace('\n', " "))
}

struct Line {
    /// The branches before it.
    stem: String,
    text: String,
}

/// Each node is its text, and the lines beneath it.
fn branches(nodes: Vec<(String, Vec<Line>)>) -> Vec<Line> {
    let (count, mut lines) = (nodes.len(), Vec::new());
    for (index, (text, beneath)) in nodes.into_iter().enumerate() {
        let (branch, stem) = if index + 1 == count { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        lines.push(Line { stem: branch.into(), text });
        lines.extend(beneath.into_iter().map(|line| Line { stem: format!("{stem}{}", line.stem), ..line }));
    }
    lines
}

fn node(kind: &str, name: &str, health: &Health) -> String {
    let shortfall = health.shortfall().map(|text| format!(" {text}")).unwrap_or_default();
    format!("{} {}", mark(health), shown(&format!("{kind} {name}{shortfall}")))
}

fn tree(release: &str, Snapshot { newest, objects, .. }: &Snapshot) -> String {
    let of_object = |object: &ObjectHealth| {
        let name = object
            .namespace
            .iter()
            .fold(object.name.clone(), |name, namespace| format!("{namespace}/{name}"));
        let mut beneath: Vec<_> =
            object.pods.iter().map(|pod| (node("Pod", &pod.name, &pod.health), Vec::new())).collect();
        if !object.cause.is_empty() && object.pods.iter().all(|pod| pod.health == Health::Healthy) {
            beneath.insert(0, (shown(&object.cause), Vec::new()));
        }
        (node(&object.kind, &name, &object.health), branches(beneath))
    };
    let root =
        format!("Release {release}: {}, revision {}, {}", newest.origin(), newest.revision, newest.status);
    let lines = [Line { stem: String::new(), text: style(one_line(&root)).bold().to_string() }]
        .into_iter()
        .chain(branches(objects.iter().map(of_object).collect()));
    lines.flat_map(fitted).map(|line| line + "\n").collect()
}

/// Wraps a line of the tree under its own text.
fn fitted(Line { stem, text }: Line) -> Vec<String> {
    let below = format!("{}  ", stem.replace('├', "│").replace(['└', '─'], " "));
    let parts = wrapped(&text, line_width() - below.chars().count()).into_iter().enumerate();
    parts.map(|(index, part)| format!("{}{part}", if index == 0 { &stem } else { &below })).collect()
}

fn object_entry(kind: &str, name: &str, health: &Health) -> Value {
    let word: &str = health.into();
    json!({"kind": kind, "name": name, "health": word, "message": redact::text(health.shortfall().unwrap_or_default())})
}

fn object_entries(snapshot: &Snapshot) -> Value {
    let entry = |object: &ObjectHealth| {
        let mut entry = object_entry(&object.kind, &object.name, &object.health);
        entry["cause"] = redact::text(&object.cause).into();
        entry["pods"] = object.pods.iter().map(|pod| object_entry("Pod", &pod.name, &pod.health)).collect();
        object.namespace.iter().for_each(|namespace| entry["namespace"] = namespace.as_str().into());
        entry
    };
    snapshot.objects.iter().map(entry).collect()
}

/// Adds to `entry`, and gives the same as text. The HelmChart is shown even if its release cannot be read.
async fn of_chart(session: &Session<'_>, chart: &HelmChart, entry: &mut Value) -> String {
    let declared = to_look_at(chart.clone());
    match async { inspect::snapshot(&super::open(&session.aim(&declared).await?, &declared).await?).await }
        .await
        .map_err(for_user)
    {
        Ok(Some(snapshot)) => {
            entry["healthyNow"] = json!(snapshot.health.healthy);
            (entry["newestRevision"], entry["objects"]) = (json!(snapshot.newest), object_entries(&snapshot));
            format!("\n{}", tree(&declared.full_release(), &snapshot))
        }
        Ok(None) => {
            entry["objects"] = json!([]);
            format!("\nRelease {} is not installed\n", declared.full_release())
        }
        Err(failure) => {
            session.progress().warn(format!(
                "the release's objects cannot be shown: {}\nhint: {}",
                failure.message, failure.hint
            ));
            String::new()
        }
    }
}

pub async fn run(session: &Session<'_>, name: &str) -> Result<()> {
    let target = list::with_deployed_chart(session, session.find(name).await?).await;
    let target = suspension::with_note(session, target).await;
    let mut entry = list::entry(&target);
    entry["conditions"] = json!(target.conditions());
    let body = match &target {
        Target::Chart(chart) => of_chart(session, chart, &mut entry).await,
        Target::Pipeline(pipeline) => {
            let mut charts = session.charts_of(&target).await?;
            charts.iter_mut().for_each(|chart| suspension::inherit(chart, pipeline));
            let members = Vec::from_iter(charts.extract_if(.., |chart| step_table::is_member(chart)));
            let steps = list::with_deployed_charts(session, charts.into_iter().map(Target::from)).await;
            let (table, waits) = step_table::of_pipeline(pipeline, steps, &members, &mut entry);
            format!(
                "\n{table}{}",
                String::from_iter(
                    waits
                        .iter()
                        .map(|(step, message)| format!("\n{}", field("Step", &format!("{step}: {message}"))))
                )
            )
        }
        Target::Step(_) => step_table::of_step(&target, &session.charts_of(&target).await?, &mut entry),
    };
    if session.prints_json {
        session.print_json(&entry)
    } else {
        terminal::data(&(heading(&target, entry["healthyNow"].as_bool()) + &body))
    }
}
