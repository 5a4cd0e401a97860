//! Runs, as the command line's reports and the HelmCharts' status tell of them.

use std::{collections::BTreeMap, ops::Range};

use serde_json::Value;

use crate::{
    Actor, Command, Event, Object, Output, PRODUCT, Release,
    change::{Change, Moment},
};

/// The commands that print a report of their own work for each release.
const REPORTING: [&str; 6] = ["apply", "uninstall", "check", "rollback", "plan", "diff"];
/// The reasons of a run that stopped before it changed anything, unless it says otherwise.
const STOPPED_EARLY: [&str; 12] = [
    "InvalidSpec",
    "ChartNotFound",
    "ValuesNotFound",
    "DecryptionFailed",
    "RenderFailed",
    "VerificationFailed",
    "ImageNotLocked",
    "UnsafeCRDChange",
    "OwnedByOther",
    "ReleaseBusy",
    "ImmutableField",
    "AwaitingApproval",
];

/// A command from its start to its end.
pub struct Execution<'a> {
    pub command: &'a Command,
    pub output: Option<&'a Output>,
    pub span: Range<Moment>,
}

impl Execution<'_> {
    pub fn has(&self, flag: &str) -> bool {
        self.command.arguments.iter().any(|argument| argument == flag)
    }

    /// Of `--flag=value`.
    pub fn value_of(&self, flag: &str) -> Option<&str> {
        self.command.arguments.iter().find_map(|argument| argument.strip_prefix(flag)?.strip_prefix('='))
    }

    /// The lines of its output that are JSON.
    pub fn printed(&self) -> Vec<Value> {
        let lines = self.output.into_iter().flat_map(|output| output.stdout.lines());
        lines.filter_map(|line| serde_json::from_str(line).ok()).collect()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Outcome {
    Succeeded,
    Failed,
    /// It says that it changed nothing.
    Refused,
    /// No result was seen.
    #[default]
    Unknown,
}

#[derive(Default)]
pub struct Run {
    pub release: Release,
    /// `apply`, `uninstall`, `check`, `rollback`, `plan` or `diff`.
    pub verb: String,
    /// On the command line, that of the whole command.
    pub span: Range<Moment>,
    /// `None` if the operator started it.
    pub command: Option<Actor>,
    /// It had a Job's request: the operator started it, or a command stands in for a Job.
    pub has_request: bool,
    pub outcome: Outcome,
    pub reason: String,
    pub message: String,
    pub revision: Option<u64>,
    /// Null if a Job gave none.
    pub report: Value,
    /// If the operator started it: the HelmChart at that moment.
    pub helm_chart: Value,
}

impl Run {
    pub fn may_write(&self) -> bool {
        !self.is_plan()
    }

    pub fn is_plan(&self) -> bool {
        self.verb == "plan" || self.verb == "diff"
    }

    /// Also one that an `apply` prunes.
    pub fn is_uninstall(&self) -> bool {
        self.verb == "uninstall" || self.reason == "Uninstalled"
    }

    pub fn has_succeeded(&self) -> bool {
        self.outcome == Outcome::Succeeded
    }

    /// Whether it says that it made a revision, and that all went well.
    pub fn has_deployed(&self) -> bool {
        self.has_succeeded() && ["Installed", "Upgraded"].contains(&self.reason.as_str())
    }

    /// Whether it says that the release is as declared.
    pub fn has_applied(&self) -> bool {
        match self.verb.as_str() {
            "apply" => self.has_succeeded() && !self.is_uninstall(),
            verb => verb == "check" && self.has_deployed(),
        }
    }

    /// Whether the change may be this run's. With `kubeConfig`, a command writes as a Job does.
    pub fn may_have_made(&self, change: &Change) -> bool {
        self.span.contains(&change.at)
            && (matches!(change.actor, Actor::Job(_)) || Some(&change.actor) == self.command.as_ref())
    }
}

pub fn executions<'a>(events: &[&'a Event]) -> Vec<Execution<'a>> {
    let mut executions = Vec::<Execution>::new();
    for (at, event) in events.iter().enumerate() {
        match event {
            Event::Started(command) => {
                executions.push(Execution { command, output: None, span: at..events.len() })
            }
            Event::Finished(output) => {
                let execution = executions.iter_mut().find(|execution| execution.command.id == output.id);
                let execution = execution.expect("a command starts before it ends");
                execution.output = Some(output);
                execution.span.end = at;
            }
            _ => {}
        }
    }
    executions
}

fn reported(execution: &Execution, report: Value) -> Option<Run> {
    let release = report.get("release")?;
    Some(Run {
        release: Release::new(release.text("/namespace"), release.text("/name")),
        verb: execution.command.verb.clone(),
        span: execution.span.clone(),
        command: Some(Actor::Command(execution.command.id.clone())),
        has_request: execution.has("--request"),
        outcome: match report.text("/outcome") {
            "Succeeded" => Outcome::Succeeded,
            "Failed" => Outcome::Failed,
            _ => Outcome::Refused,
        },
        reason: report.text("/reason").into(),
        message: report.text("/message").into(),
        revision: release["revision"].as_u64(),
        helm_chart: Value::Null,
        report,
    })
}

fn take_result(run: &mut Run, chart: &Value, result: &Value) {
    run.reason = result.text("/reason").into();
    run.message = result.text("/message").into();
    run.revision = chart["status"]["release"]["revision"].as_u64();
    run.outcome = if STOPPED_EARLY.contains(&run.reason.as_str()) && result["hasChanged"] != true {
        Outcome::Refused
    } else if result["succeeded"] == true {
        Outcome::Succeeded
    } else {
        Outcome::Failed
    };
}

/// The report that this write is the first to show: as a pod's termination message, or on a run's input Secret.
pub fn posted_report(change: &Change) -> Option<Value> {
    fn text(object: Option<&Value>) -> Option<&str> {
        let message = object?["status"]["containerStatuses"][0]["state"]["terminated"]["message"].as_str();
        object?.annotation(&format!("{PRODUCT}/report")).or(message)
    }
    let posted = text(change.after.as_deref()).filter(|_| text(change.before.as_deref()).is_none())?;
    serde_json::from_str::<Value>(posted).ok().filter(|report| report["outcome"].is_string())
}

/// A shared Job posts it on the input Secret. Its pod may end with the report of an earlier run.
fn report_of_job(run: &Run, changes: &[Change]) -> Option<Value> {
    let is_shared = run.helm_chart["status"]["lastRun"]["shared"].is_object();
    let may_have_it =
        |change: &&Change| run.span.contains(&change.at) && change.key.is("secret") == is_shared;
    let is_its = |report: &Value| {
        Release::new(report.text("/release/namespace"), report.text("/release/name")) == run.release
            && report["reason"] == *run.reason
    };
    changes.iter().filter(may_have_it).filter_map(posted_report).rfind(is_its)
}

/// A run starts when `status.lastRun` gets a new number, and ends with its result or its HelmChart.
fn started_by_operator(changes: &[Change], end: Moment) -> Vec<Run> {
    let mut runs = Vec::<Run>::new();
    let mut active = BTreeMap::new();
    for change in changes.iter().filter(|change| change.key.is("helmchart")) {
        let last_run =
            |chart: Option<&Value>| chart.map_or(Value::Null, |chart| chart["status"]["lastRun"].clone());
        let before = last_run(change.before.as_deref());
        let after = last_run(change.after.as_deref());
        if before["number"] != after["number"] {
            if let Some(index) = active.remove(&change.key) {
                let ended: &mut Run = &mut runs[index];
                ended.span.end = change.at;
                let of_rollback = &change.object()["status"]["rollback"]["result"];
                // After a rollback that has changed nothing, the run before it is the last one again.
                if ended.verb == "rollback" && of_rollback.is_object() {
                    take_result(ended, change.object(), of_rollback);
                // The run that supersedes it is recorded in the same write as its result.
                } else if after.is_object()
                    && change.object().text("/status/history/0/reason") == "Superseded"
                {
                    ended.reason = "Superseded".into();
                    ended.outcome = Outcome::Failed;
                }
            }
            if after.is_object() && after["result"].is_null() {
                active.insert(&change.key, runs.len());
                runs.push(Run {
                    release: change.object().declared_release(),
                    verb: after["action"].as_str().unwrap_or("Apply").to_lowercase(),
                    span: change.at..end,
                    helm_chart: change.object().clone(),
                    has_request: true,
                    ..Run::default()
                });
            }
        } else if after["result"].is_object()
            && let Some(index) = active.remove(&change.key)
        {
            runs[index].span.end = change.at;
            take_result(&mut runs[index], change.object(), &after["result"]);
        }
    }
    runs
}

pub fn runs(changes: &[Change], executions: &[Execution], end: Moment) -> Vec<Run> {
    let mut runs = started_by_operator(changes, end);
    for run in &mut runs {
        run.report = report_of_job(run, changes).unwrap_or_default();
    }
    let does_the_work = |it: &&Execution| {
        REPORTING.contains(&it.command.verb.as_str())
            && it.output.is_none_or(|output| !output.stderr.contains("the operator is rolling"))
    };
    for execution in executions.iter().filter(does_the_work) {
        runs.extend(execution.printed().into_iter().filter_map(|report| reported(execution, report)));
    }
    runs.sort_by_key(|run| run.span.end);
    runs
}
