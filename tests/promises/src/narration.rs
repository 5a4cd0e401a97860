//! A history as lines of text, for whoever looks into a finding.

use crate::{Actor, Event, History, Object, timeline::Timeline};

/// The steps, the runs' results, and the writes of all but Kubernetes' own controllers.
pub fn narrate(history: &History) -> String {
    let timeline = Timeline::new(history);
    let mut lines = Vec::new();
    for (at, event) in timeline.events.iter().enumerate() {
        let line = match event {
            Event::Declared(declared) => format!("{} is declared {:?}", declared.release, declared.wish),
            Event::Acted { action, .. } => format!("== {action}"),
            Event::TroubleBegan { name, .. } => format!("{name} begins"),
            Event::TroubleEnded => "the troubles end".into(),
            Event::Started(command) => {
                format!("$ job-runner {} {}", command.verb, command.arguments.join(" "))
            }
            Event::Finished(output) => format!("exit {:?}\n{}", output.code, output.stderr.trim_end()),
            Event::Rest(stage) => format!("== at rest: {stage:?}"),
            Event::Write(_) | Event::Snapshot { .. } | Event::Shown { .. } => continue,
        };
        lines.push((at, line));
    }
    for change in timeline.changes.iter().filter(|change| change.actor != Actor::Cluster || change.is_delete)
    {
        let deed = match &change.before {
            None => "creates",
            Some(_) if change.is_delete => "deletes",
            Some(_) => "changes",
        };
        let state = match change.record() {
            Some(record) => record.status(),
            None => change.object().condition("Ready").text("/reason"),
        };
        lines.push((
            change.at,
            format!("    {:?} ({}) {deed} {} {state}", change.actor, change.program, change.key),
        ));
    }
    for run in &timeline.runs {
        lines.push((
            run.span.end,
            format!("  {} of {}: {}: {}", run.verb, run.release, run.reason, run.message),
        ));
    }
    lines.sort_by_key(|(at, _)| *at);
    lines.into_iter().map(|(at, line)| format!("{at:5} {line}\n")).collect()
}
