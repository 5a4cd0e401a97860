//! Waiting for the programs, approving their plans, and looking at what they leave.

use std::time::{Duration, Instant};

use helm_job_promises::{Event, Finding, Key, Object, Stage, judge_at_rest};
use helm_job_tests::{HELMCHART_LABEL, OPERATOR_NAMESPACE, collection, pod_log, poll};
use serde_json::Value;

use super::{
    World,
    api::{call, list, operator_pods},
    commands::Verb,
};
use crate::story::{Frame, Pace};

/// The operator acts on a change within this, when it is not busy.
const SETTLED: Duration = Duration::from_millis(600);
/// A run that writes nothing for so long waits for something that will not come, such as room under a quota.
const STUCK: Duration = Duration::from_secs(25);
const LONGEST_WAIT: Duration = Duration::from_secs(150);
/// How long a finding at rest must last.
const GRACE: Duration = Duration::from_secs(35);
const COMMAND_GRACE: Duration = Duration::from_secs(4);
/// Long enough for a run that has failed three times in a row to be retried, and in a storm five times.
const RETRY_GRACE: Duration = Duration::from_secs(120);
const STORM_GRACE: Duration = Duration::from_secs(400);
const LISTED: [&str; 16] = [
    "helmpipelines",
    "helmcharts",
    "secrets",
    "configmaps",
    "persistentvolumeclaims",
    "services",
    "serviceaccounts",
    "pods",
    "jobs",
    "deployments",
    "statefulsets",
    "controllerrevisions",
    "leases",
    "roles",
    "rolebindings",
    "clusterrolebindings",
];

pub fn home_of(chart: &Value) -> (String, String) {
    (chart.text("/metadata/namespace").into(), chart.name().into())
}

fn awaits_approval(chart: &Value) -> bool {
    chart.condition("Ready")["reason"] == "AwaitingApproval"
}

pub fn is_at_work(chart: &Value) -> bool {
    let last_run = &chart["status"]["lastRun"];
    last_run.is_object() && last_run["result"].is_null()
        || ["", "Queued", "Progressing"].contains(&chart.condition("Ready").text("/reason"))
}

/// Whether a HelmChart or a pipeline waits only for a time to come.
fn waits_for_time(object: &Value) -> bool {
    ["Soaking", "OutsideWindow"].contains(&object.condition("Ready").text("/reason"))
}

impl World {
    /// The story's objects of one resource: all in its namespace, and those elsewhere that name it.
    pub(super) fn own(&self, resource: &str) -> Vec<Value> {
        let names_it = |object: &Value| object["metadata"].to_string().contains(&self.site.namespace);
        if resource.starts_with("cluster") {
            return list(resource, None, HELMCHART_LABEL).into_iter().filter(names_it).collect();
        }
        let mut objects = list(resource, Some(&self.site.namespace), "");
        if self.site.uses_operator_namespace() {
            objects
                .extend(list(resource, Some(OPERATOR_NAMESPACE), "owner!=helm").into_iter().filter(names_it));
        }
        objects
    }

    pub(super) fn take_snapshot(&mut self) {
        let first =
            call("GET", &collection("limitranges", Some(&self.site.namespace)), None).unwrap_or_default();
        let version = first.version();
        let mut objects = Vec::new();
        for resource in LISTED {
            for mut object in self.own(resource) {
                object["metadata"].as_object_mut().map(|metadata| metadata.remove("managedFields"));
                objects.push((
                    Key::of_resource(resource, object.text("/metadata/namespace"), object.name()),
                    object,
                ));
            }
        }
        let kinds = LISTED.iter().map(|resource| Key::of_resource(resource, "", "").kind).collect();
        self.note(Event::Snapshot { version, kinds, objects });
    }

    /// The logs of runners' pods, which may be gone by the next time.
    fn keep_logs(&mut self) {
        for pod in self.own("pods").iter().filter(|pod| pod.label(HELMCHART_LABEL).is_some()) {
            if let Some(log) = pod_log(pod.text("/metadata/namespace"), pod.name(), 5000) {
                self.logs.insert(pod.name().into(), log);
            }
        }
    }

    pub(super) fn note_what_was_shown(&mut self) {
        let operators = operator_pods();
        let of_operator = operators.iter().filter_map(|pod| pod_log(OPERATOR_NAMESPACE, pod.name(), 1000));
        let mut events = self.own("events");
        events.retain(|event| event.text("/involvedObject/kind").starts_with("Helm"));
        let texts = std::mem::take(&mut self.logs).into_values().map(|log| ("log", log));
        let texts = texts.chain(of_operator.map(|log| ("operator", log)));
        for (place, text) in
            texts.chain(events.iter().map(|event| ("event", event.text("/message").to_owned())))
        {
            self.note(Event::Shown { place: place.into(), text });
        }
    }

    pub(super) fn has_waiting_plan(&self) -> bool {
        self.own("helmcharts").iter().any(awaits_approval)
    }

    /// Reads each plan that waits, as an approver would. Gives whether it has approved one.
    fn review(&mut self, charts: &[Value], approves: bool) -> bool {
        let mut has_approved = false;
        for chart in charts.iter().filter(|chart| awaits_approval(chart)) {
            let id = chart.text("/status/plan/id");
            if self.plans_read.insert(id.into()) {
                self.run_on(Verb::Diff, &home_of(chart), &[]);
            }
            if approves && self.plans_approved.insert(id.into()) {
                self.run_on(Verb::Approve, &home_of(chart), &["--id", id, "--no-wait"]);
                has_approved = true;
            }
        }
        has_approved
    }

    /// Until nothing is at work. A HelmChart that waits for a retry is not.
    pub(super) fn wait_until_idle(&mut self, approves: bool) {
        self.wait_for_commands();
        if self.has(Frame::CommandLine) {
            return self.apply_after_waits();
        }
        let stuck = if self.has_lasting_obstacle() { STUCK / 4 } else { STUCK };
        poll(LONGEST_WAIT, || {
            let quiet_for = self.recorder().quiet_for();
            if quiet_for < SETTLED {
                return None;
            }
            // The API server is not asked while the log shows a run.
            let is_running = |(key, object): (&Key, &Value)| key.is("helmchart") && is_at_work(object);
            if quiet_for < stuck && self.recorder().latest.iter().any(is_running) {
                return None;
            }
            let charts = self.own("helmcharts");
            let is_busy = |object: &Value| is_at_work(object) || waits_for_time(object) && !self.is_frozen();
            let is_idle = !charts.iter().chain(&self.own("helmpipelines")).any(is_busy);
            (!self.review(&charts, approves) && (is_idle || quiet_for > stuck)).then_some(())
        });
    }

    /// Whether a helm is in the middle of this release.
    pub(super) fn is_being_written(&self, name: &str) -> bool {
        let mut recorder = self.recorder();
        recorder.catch_up();
        recorder.latest.values().any(|object| {
            let status = object.label("status").unwrap_or_default();
            object.label("name") == Some(name) && (status.starts_with("pending") || status == "uninstalling")
        })
    }

    /// Until a helm is in the middle of this release, or none will be soon.
    pub(super) fn wait_until_writing(&mut self, slot: usize) {
        let name = self.releases[slot].name.clone();
        let limit = Duration::from_secs(if self.has(Frame::Stormy) { 1 } else { 20 });
        poll(limit, || {
            self.reap();
            if self.has(Frame::CommandLine) {
                // Then it has read its files, which the next step replaces.
                let has_read = |started: &super::Started| {
                    started.id.is_none() || !started.process.stderr_so_far().is_empty()
                };
                return self
                    .running
                    .last()
                    .is_none_or(|last| has_read(last) && self.is_being_written(&name))
                    .then_some(());
            }
            let is_quiet = self.running.is_empty() && self.recorder().quiet_for() > SETTLED;
            let charts = if is_quiet { self.own("helmcharts") } else { Vec::new() };
            let is_idle = is_quiet && !self.review(&charts, true) && !charts.iter().any(is_at_work);
            (is_idle || self.is_being_written(&name)).then_some(())
        });
    }

    /// The same for the same fault at a later rest. A detail starts with its release.
    fn name_of(finding: &Finding) -> String {
        let release = finding.detail.split(',').next().unwrap_or_default();
        format!("{} {release}", finding.signature())
    }

    fn grace(&self, stage: Stage) -> Duration {
        let may_retry =
            stage != Stage::Midway && self.own("helmcharts").iter().any(|chart| chart.holds("Reconciling"));
        if may_retry && self.has(Frame::Stormy) {
            STORM_GRACE
        } else if self.has(Frame::CommandLine) {
            // Nothing goes on by itself after a command.
            COMMAND_GRACE
        } else if may_retry {
            RETRY_GRACE
        } else {
            GRACE
        }
    }

    /// Waits until the checks at rest find nothing new, or what they find has lasted.
    pub(super) fn rest(&mut self, stage: Stage, pace: Pace) {
        self.wait_until_idle(pace == Pace::Rest);
        self.end_troubles();
        let start = Instant::now();
        loop {
            self.take_snapshot();
            let (mut findings, judged) = {
                let mut recorder = self.recorder();
                recorder.catch_up();
                (judge_at_rest(&recorder.history, stage), recorder.history.entries.len())
            };
            findings.retain(|finding| !self.found_at_rest.contains(&Self::name_of(finding)));
            let is_over = if findings.is_empty() {
                self.recorder().quiet_for() > SETTLED / 2 || start.elapsed() > GRACE
            } else {
                start.elapsed() > self.grace(stage)
            };
            if is_over {
                // What was logged since has had no grace, such as the start of a run that an interval asks for.
                self.recorder().note_after(judged, Event::Rest(stage));
                self.found_at_rest.extend(Vec::from_iter(findings.iter().map(Self::name_of)));
                break;
            }
            let written = self.recorder().history.entries.len();
            let pause = if findings.is_empty() { SETTLED / 2 } else { COMMAND_GRACE / 2 };
            poll(pause, || (self.recorder().history.entries.len() > written).then_some(()));
            self.wait_until_idle(pace == Pace::Rest);
        }
        if self.has(Frame::Operator) {
            self.keep_logs();
            self.run(Verb::List, &["-o", "json"]);
            self.run(Verb::List, &["--all-namespaces"]);
            let charts = self.own("helmcharts");
            let name = charts.iter().find_map(|it| it["status"]["chart"]["name"].as_str()).unwrap_or("none");
            for filter in ["--image=*", "--deprecated", &format!("--chart={name}")] {
                self.run(Verb::List, &[filter, "-o", "json"]);
            }
        }
    }
}
