//! The wait that job-runner does in helm's place, beside plain helm's: the same verdict, and the same records.

use helm_job_tests::*;
use serde_json::{Value, json};

use super::{fixtures::*, stage::*};

/// One release under job-runner, and one under plain helm.
struct Pair {
    ours: Stage,
    helms: Stage,
}

/// The status and the description of each revision, without what differs between namespaces.
fn history(stage: &Stage) -> Vec<[String; 2]> {
    let text = stage.ns.helm(Helm::V4, &["history", APP, "-o", "json"]).ok().replace(&stage.ns.name, "NS");
    let revisions: Vec<Value> = serde_json::from_str(&text).unwrap();
    revisions.iter().map(|it| ["status", "description"].map(|key| it[key].as_str().unwrap().into())).collect()
}

impl Pair {
    fn new() -> Self {
        Self { ours: Stage::alone(Helm::V4), helms: Stage::alone(Helm::V4) }
    }

    fn start(&self, chart: &Chart, timeout: &str, awaits_jobs: bool) -> [Running; 2] {
        let flags = ["--wait", "--timeout", timeout, &format!("--wait-for-jobs={awaits_jobs}")];
        let spec = json!({"timeout": timeout, "waitForJobs": awaits_jobs});
        [self.ours.command("apply", chart, spec), self.helms.plain_helm(Helm::V4, chart, &flags)]
            .map(Cmd::spawn)
    }

    /// Gives the newest revision's description.
    #[track_caller]
    fn end_alike(&self, [ours, helms]: [Running; 2], reason: &str) -> String {
        let code = i32::from(reason == "NotReady");
        ours.wait().reports(code, reason);
        helms.wait().exits(code);
        let mut revisions = history(&self.ours);
        assert_eq!(revisions, history(&self.helms));
        revisions.pop().unwrap()[1].clone()
    }

    #[track_caller]
    fn apply(&self, chart: &Chart, timeout: &str, reason: &str) -> String {
        self.end_alike(self.start(chart, timeout, false), reason)
    }

    fn both(&self) -> [&Stage; 2] {
        [&self.ours, &self.helms]
    }
}

/// A kind whose status a manifest can set.
fn widgets(ns: &Namespace) -> Widgets {
    let widgets = Widgets::new(ns, "wait");
    let mut crd = widgets.crd(&["size"]);
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"] =
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    ns.apply(crd);
    widgets.await_served();
    widgets
}

fn with_widgets(widgets: &Widgets, statuses: &[Value]) -> Chart {
    statuses.iter().zip(0..).fold(Chart::settings("demo"), |chart, (status, number)| {
        let name = format!("w{number:02}");
        chart.template(&name, format!("{}status: {status}\n", widgets.widget(&name, "{size: small}")))
    })
}

fn says(kind: &str, status: &str) -> Value {
    json!({"conditions": [{"type": kind, "status": status, "message": format!("{kind} is {status}")}]})
}

#[test]
fn custom_resources_are_judged_as_helm_judges_them() {
    let pair = Pair::new();
    let widgets = widgets(&pair.ours.ns);
    let ready = [
        json!({}),
        says("Ready", "True"),
        says("Stalled", "False"),
        says("Available", "False"),
        says("Ready", "no"),
    ];
    pair.apply(&with_widgets(&widgets, &ready), "2m", "Installed");

    let unready = [
        says("Ready", "False"),
        says("Ready", "Unknown"),
        says("Reconciling", "True"),
        json!({"observedGeneration": 7}),
        json!({"observedGeneration": "1"}),
        json!({"conditions": {"Ready": true}}),
    ];
    let description = pair.apply(&with_widgets(&widgets, &unready), "5s", "NotReady");
    assert_eq!(description.lines().count(), unready.len() + 1, "{description}");

    // So long that a test which sat it out would fail.
    let description = pair.apply(&with_widgets(&widgets, &[says("Stalled", "True")]), "20m", "NotReady");
    assert_contains!(description, "Upgrade \"app\" failed: ", "status: Failed");
    assert_eq!(pair.ours.revisions(), ["deployed", "failed", "failed"]);
}

#[test]
fn built_in_kinds_are_judged_as_helm_judges_them() {
    let pair = Pair::new();
    let unplaced = |name| {
        deployment(name, &busybox(), "sleep 9999")
            .replace("\"restartPolicy\"", "\"nodeSelector\":{\"no\":\"node\"},\"restartPolicy\"")
    };
    let balancer = "{apiVersion: v1, kind: Service, metadata: {name: lb}, spec: {type: LoadBalancer, ports: [{port: 80}]}}";
    let passing = Chart::settings("demo")
        .template("paused", unplaced("paused").replace("replicas: 1", "replicas: 1\n  paused: true"))
        .template("balancer", balancer)
        .template("running", job("running", &busybox(), "sleep 9999"))
        .template("failed", pod("failed", &busybox(), "exit 1"));
    let failing = passing
        .clone()
        .template("web", unplaced("web"))
        .template("set", stateful_set("set", 1, ""))
        .template("claim", claim("unbound"));
    let pod_has_failed = |stage: &Stage| stage.ns.object("pods", "failed")["status"]["phase"] == "Failed";
    pair.apply(&passing, "2m", "Installed");
    wait_until("the pods to fail", || pair.both().into_iter().all(pod_has_failed));
    let description = pair.apply(&failing, "10s", "NotReady");
    assert_contains!(
        description,
        "PersistentVolumeClaim/NS/unbound",
        "Deployment/NS/web",
        "StatefulSet/NS/set"
    );
}

#[test]
fn a_job_that_fails_ends_the_wait_for_jobs() {
    let pair = Pair::new();
    let chart = Chart::settings("demo").template("job", job("work", &busybox(), "exit 1"));
    let description = pair.end_alike(pair.start(&chart, "20m", true), "NotReady");
    assert_contains!(description, "Release \"app\" failed: ", "Job/NS/work");
}

/// With more objects than are watched at once.
#[test]
fn a_revision_is_pending_until_all_its_objects_are_ready_at_once() {
    const COUNT: usize = 20;
    let pair = Pair::new();
    let widgets = widgets(&pair.ours.ns);
    pair.apply(&Chart::settings("demo"), "2m", "Installed");
    let mut running = pair.start(&with_widgets(&widgets, &vec![says("Ready", "False"); COUNT]), "20m", false);
    let set = |number: usize, status: &str| {
        for stage in pair.both() {
            let name = format!("w{number:02}");
            eventually(&name, || stage.ns.get(&widgets.resource(), &name));
            stage.ns.patch(&widgets.resource(), &name, json!({"status": says("Ready", status)}));
        }
    };
    let is_waiting_for = |running: &Running, name: &str| {
        running
            .stderr_so_far()
            .lines()
            .last()
            .is_some_and(|line| line.contains(name) && !line.contains("more"))
    };
    (0..COUNT - 1).for_each(|number| set(number, "True"));
    wait_until("the wait for the last", || is_waiting_for(&running[0], "`w19`"));
    set(0, "False");
    set(COUNT - 1, "True");
    wait_until("the wait for the first", || is_waiting_for(&running[0], "`w00`"));
    assert!(!running.iter_mut().any(Running::has_ended));
    assert_eq!(pair.both().map(Stage::revisions), [["deployed", "pending-upgrade"]; 2]);
    set(0, "True");
    assert_eq!(pair.end_alike(running, "Upgraded"), "Upgrade complete");
}

#[test]
fn an_interrupted_wait_leaves_the_last_revision_deployed() {
    let stage = Stage::alone(Helm::V4);
    stage.apply(&Chart::settings("demo"), json!({}), 0, "Installed");
    let chart = Chart::settings("demo").template("claim", claim("unbound"));
    let running = stage.command("apply", &chart, json!({"timeout": "20m"})).spawn();
    wait_until("the wait", || running.stderr_so_far().contains("is not bound"));
    running.signal(nix::sys::signal::Signal::SIGTERM);
    running.wait().reports(1, "Interrupted");
    assert_eq!(stage.revisions(), ["deployed", "failed"]);
}
