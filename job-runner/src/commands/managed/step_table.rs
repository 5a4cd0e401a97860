//! A pipeline's steps, and a step's members, for `status`. The text stays short however many members there are.

use std::collections::BTreeMap;

use helm_job_api::{HelmChart, HelmPipeline, pipeline::Membership, status::MemberCounts, text};
use serde_json::{Value, json};

use super::{graph, list, target::Target};
use crate::output::table::table;

/// How many members the table of one step has.
const MOST_ROWS: usize = 30;

pub fn is_member(chart: &HelmChart) -> bool {
    chart.membership().is_some_and(|it| !it.member.is_empty())
}

fn progress(MemberCounts { total, updated, ready, failed, left }: MemberCounts) -> String {
    let others = [(updated.saturating_sub(ready + failed), "applying"), (failed, "failed"), (left, "left")];
    let others =
        others.into_iter().filter(|(count, _)| *count > 0).map(|(count, word)| format!(", {count} {word}"));
    format!("{ready}/{total} ready{}", String::from_iter(others))
}

/// The chart, with each version that members run, the most common first.
fn versions<'a>(members: impl Iterator<Item = &'a HelmChart>) -> String {
    let (mut name, mut counts) = ("-", BTreeMap::<&str, usize>::new());
    for chart in
        members.filter_map(|it| it.status.as_ref()?.chart.as_ref()).filter(|it| !it.version.is_empty())
    {
        name = &chart.name;
        *counts.entry(&chart.version).or_default() += 1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let is_split = counts.len() > 1;
    let shown = counts
        .into_iter()
        .map(|(version, count)| if is_split { format!("{version} ({count})") } else { version.into() });
    format!("{name} {}", text::listed(shown, 3))
}

fn of_member(chart: &HelmChart) -> Value {
    let (mut entry, membership) =
        (list::entry(&chart.clone().into()), chart.membership().unwrap_or_default());
    (entry["member"], entry["left"]) = (json!(membership.member), json!(membership.left));
    entry
}

/// Adds the steps to `entry`. Gives their table, and for each wave that has something to say, its name and its message.
pub fn of_pipeline(
    pipeline: &HelmPipeline,
    mut charts: Vec<Target>,
    members: &[HelmChart],
    entry: &mut Value,
) -> (String, Vec<(String, String)>) {
    let steps = pipeline.steps().unwrap_or_default();
    let index_of = |name: &String| steps.iter().position(|step| step.name == *name);
    let lanes = graph::draw(&Vec::from_iter(
        steps.iter().map(|step| step.needs.iter().filter_map(index_of).collect()),
    ));
    let mut all = Vec::new();
    for (step, lane) in steps.iter().zip(lanes) {
        let found =
            charts.iter().position(|chart| step.for_each.is_none() && chart.name() == step.chart.name());
        let found = found.map(|index| charts.remove(index));
        let wave = step.is_wave.then(|| Target::of_step(pipeline.clone(), &step.name));
        all.push((
            lane,
            step.name.clone(),
            step.needs.clone(),
            found.unwrap_or_else(|| step.chart.clone().into()),
            wave,
        ));
    }
    // Steps that are no longer in the spec.
    all.extend(
        charts.into_iter().map(|chart| ("○".into(), chart.name().to_owned(), Vec::new(), chart, None)),
    );
    let former = pipeline
        .status
        .iter()
        .flat_map(|it| &it.steps)
        .filter(|it| it.members.is_some() && index_of(&it.name).is_none());
    for shown in former {
        let wave = Target::of_step(pipeline.clone(), &shown.name);
        all.push(("○".into(), shown.name.clone(), Vec::new(), wave.clone(), Some(wave)));
    }
    let mut rows = vec![["", "STEP", "NEEDS", "STATUS", "CHART", "REV", "NOTES"].map(String::from).into()];
    let (mut entries, mut waits) = (Vec::new(), Vec::new());
    for (lane, name, needs, chart, wave) in all {
        let shown = wave.as_ref().and_then(Target::step_status);
        let counts = shown.and_then(|it| it.members);
        let own = || members.iter().filter(|it| it.membership().is_some_and(|it| it.step == name));
        let mut step = list::entry(wave.as_ref().filter(|_| counts.is_some()).unwrap_or(&chart));
        (step["step"], step["needs"]) = (json!(name), json!(needs));
        let mut cells = list::cells(&chart);
        if let Some(counts) = counts {
            step["members"] = json!(counts);
            let is_paused =
                |it: &&HelmChart| it.spec.is_suspended() && it.membership().is_some_and(|it| !it.suspended);
            let suspension = match own().filter(is_paused).count() {
                _ if let Some(wave) = wave.as_ref().filter(|it| it.is_suspended()) => {
                    format!(", suspended{}", wave.suspension().details())
                }
                0 => String::new(),
                paused => format!(", {paused} suspended"),
            };
            cells = [versions(own()), "-".into(), progress(counts) + &suspension];
        }
        if let Some((wave, shown)) = wave.as_ref().zip(shown) {
            (step["ready"], step["reason"], step["message"]) =
                (json!(wave.is_ready()), json!(shown.reason), json!(shown.message));
            let is_told = Target::from(pipeline.clone())
                .ready()
                .is_some_and(|ready| ready.message.ends_with(&shown.message));
            if (!wave.is_ready() || counts.is_some_and(|it| it.left > 0)) && !is_told {
                waits.push((name.clone(), shown.message.clone()));
            }
        }
        entries.push(step);
        let state = wave.as_ref().unwrap_or(&chart).state().into();
        rows.push([lane, name, needs.join(", "), state].into_iter().chain(cells).collect());
    }
    entry["steps"] = entries.into();
    (table(&rows), waits)
}

/// Adds the members to `entry`, and gives a table of them, with those that need attention first.
pub fn of_step(step: &Target, members: &[HelmChart], entry: &mut Value) -> String {
    entry["step"] = json!(step.step_name());
    entry["members"] = json!(step.step_status().and_then(|it| it.members));
    entry["helmCharts"] = members.iter().map(of_member).collect();
    let mut all = Vec::from_iter(
        members.iter().map(|chart| (chart.membership().unwrap_or_default(), Target::from(chart.clone()))),
    );
    let shown = step.step_status().cloned().unwrap_or_default();
    let is_behind = |membership: &Membership| membership.given.spec != shown.spec;
    all.sort_by_key(|(membership, it)| {
        (
            !it.has_failed(),
            !membership.left,
            it.is_ready() && it.flags().words().is_empty(),
            !is_behind(membership),
        )
    });
    let row = |(membership, target): &(Membership, Target)| {
        let [chart, revision, notes] = list::cells(target);
        let notes = match () {
            () if membership.left || target.chart().is_some_and(HelmChart::is_removed_step) => {
                "no longer selected".into()
            }
            () if is_behind(membership) && notes.is_empty() => "has the earlier spec".into(),
            () => notes,
        };
        vec![target.argument(), target.state().into(), chart, revision, notes]
    };
    let heading = ["NAME", "STATUS", "CHART", "REV", "NOTES"].map(String::from).into();
    let rows = Vec::from_iter([heading].into_iter().chain(all.iter().take(MOST_ROWS).map(row)));
    let more = all
        .len()
        .checked_sub(MOST_ROWS)
        .filter(|more| *more > 0)
        .map(|more| format!("and {more} more; -o json has them all\n"));
    let counts = shown.members.unwrap_or_default();
    let unwritten = ((counts.total + counts.left) as usize).checked_sub(all.len()).filter(|count| *count > 0);
    let unwritten =
        unwritten.map(|count| format!("members that get their HelmChart in their turn: {count}\n"));
    let parts =
        String::from_iter([(!all.is_empty()).then(|| table(&rows)), more, unwritten].into_iter().flatten());
    if parts.is_empty() { parts } else { format!("\n{parts}") }
}
