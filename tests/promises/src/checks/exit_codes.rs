//! Reports are true: how a command ends.

use serde_json::Value;

use crate::{Actor, Finding, Object, Promise, run::Execution, timeline::Timeline};

/// The commands that go through releases, and print a report for each.
const OVER_RELEASES: [&str; 4] = ["apply", "uninstall", "plan", "check"];

/// What a command has done.
pub struct Ending {
    /// Those that it printed, and that of `--report`.
    reports: Vec<Value>,
    has_changed: bool,
    asks_for_changes: bool,
    has_printed_error: bool,
}

impl Ending {
    fn has(&self, field: &str, value: &str) -> bool {
        self.reports.iter().any(|report| report[field] == value)
    }

    fn has_failure(&self) -> bool {
        self.reports.iter().any(|report| report["outcome"] != "Succeeded")
    }

    fn has_stopped_to_wait(&self) -> bool {
        (self.has("reason", "Soaking") || self.has("reason", "OutsideWindow"))
            && !self.has("outcome", "Failed")
    }

    fn has_found_changes(&self) -> bool {
        self.asks_for_changes && self.has("reason", "Planned")
    }
}

/// Whether an ending calls for a code.
type IsDue = fn(&Ending) -> bool;

pub const CODES: [(i32, IsDue); 5] = [
    (0, |it| !it.has_failure() && !it.has_found_changes()),
    (1, |it| it.has("outcome", "Failed") || it.has_failure() && it.has_printed_error),
    (2, |it| it.has("outcome", "Invalid") && !it.has_changed),
    (3, |it| it.has("outcome", "Refused") && !it.has_changed || it.has_stopped_to_wait()),
    (4, |it| !it.has_failure() && it.has_found_changes()),
];

pub fn check(timeline: &Timeline) -> Vec<Finding> {
    let checks = [exit_code_wrong, report_file_wrong, count_wrong];
    let all = timeline.executions.iter();
    all.flat_map(|execution| checks.iter().filter_map(move |check| check(timeline, execution))).collect()
}

fn printed_reports(execution: &Execution) -> Vec<Value> {
    execution.printed().into_iter().filter(|line| line["outcome"].is_string()).collect()
}

fn filed_report(execution: &Execution) -> Option<Value> {
    serde_json::from_str(&execution.output?.report).ok()
}

fn exit_code_wrong(timeline: &Timeline, execution: &Execution) -> Option<Finding> {
    let (command, output) = (execution.command, execution.output?);
    let code = output.code?;
    let actor = Actor::Command(command.id.clone());
    let mut own = timeline.changes_in(execution.span.clone()).iter().filter(|change| change.actor == actor);
    let ending = Ending {
        reports: printed_reports(execution).into_iter().chain(filed_report(execution)).collect(),
        has_changed: own.any(|change| change.is_deployment() || change.creates_record()),
        asks_for_changes: execution.has("--exit-code"),
        has_printed_error: output.stderr.contains("error"),
    };
    let detail =
        format!("`{}` exited {code}, which its reports do not call for: {}", command.verb, output.report);
    (!CODES.iter().any(|(its, is_due)| *its == code && is_due(&ending)))
        .then(|| Finding::new(Promise::TrueReports, "exit-code-wrong", detail).fact("code", code))
}

fn report_file_wrong(_: &Timeline, execution: &Execution) -> Option<Finding> {
    let (verb, code) = (&execution.command.verb, execution.output?.code?);
    let filed = filed_report(execution).unwrap_or_default();
    let detail = format!("`{verb}` exited {code}, and the file of --report has: {filed}");
    ([0, 4].contains(&code) != (filed["outcome"] == "Succeeded")).then(|| {
        Finding::new(Promise::TrueReports, "report-file-wrong", detail).fact("file", filed.text("/outcome"))
    })
}

/// The line that counts each outcome.
fn count_wrong(_: &Timeline, execution: &Execution) -> Option<Finding> {
    let output = execution.output.filter(|output| output.code.is_some())?;
    let verb = execution.command.verb.as_str();
    let mut reports = printed_reports(execution);
    reports.retain(|report| report["release"].is_object());
    (reports.len() > 1 && OVER_RELEASES.contains(&verb)).then_some(())?;
    let line = output.stderr.lines().rfind(|line| line.contains(" releases: ")).unwrap_or_default();
    let is_counted =
        |outcome: &str| match reports.iter().filter(|report| report["outcome"] == outcome).count() {
            0 => !line.contains(&format!(" {} (", outcome.to_lowercase())),
            count => line.contains(&format!(" {count} {} (", outcome.to_lowercase())),
        };
    let wrong =
        ["Succeeded", "Failed", "Invalid", "Refused"].into_iter().find(|outcome| !is_counted(outcome))?;
    let detail = format!("`{verb}` does not count its reports with the outcome {wrong}: `{line}`");
    Some(Finding::new(Promise::TrueReports, "count-wrong", detail))
}
