//! One chart, and the ways of installing it that are compared: a HelmChart, a bare Job, and helm alone.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::{Duration, Instant},
};

use helm_job_tests::*;
use serde_json::{Value, json};

const LIMIT: Duration = Duration::from_secs(1800);

pub struct Stage {
    pub ns: Namespace,
    chart: Value,
    archive: String,
    waits: bool,
    /// How often a wait looks. It is the same for both ways, and so is the error that it adds.
    tick: Duration,
    _repository: Server,
}

/// Calls `work` with each number below `count`, on `threads` threads.
pub fn in_parallel(count: usize, threads: usize, work: impl Fn(usize) + Sync) {
    let next = AtomicUsize::new(0);
    let numbers = || std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
    std::thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| numbers().take_while(|number| *number < count).for_each(&work));
        }
    });
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

impl Stage {
    /// With a chart of one ConfigMap.
    pub fn new(tick: Duration) -> Self {
        Self::with(&Chart::settings("settings"), true, tick)
    }

    /// With an [application](Chart::application) that nothing waits for.
    pub fn for_burst(tick: Duration) -> Self {
        let stage = Self::with(&Chart::application(), false, tick);
        stage.plain_installs(&["warm-helm".into()]);
        stage.await_no_job();
        stage
    }

    /// Installs once each way, so that no measurement includes an image's pull.
    fn with(chart: &Chart, waits: bool, tick: Duration) -> Self {
        let (ns, repository) = (Namespace::restricted(), Server::start());
        ns.kubectl(&["create", "serviceaccount", "bare"]).ok();
        let account = format!("--serviceaccount={}:bare", ns.name);
        ns.kubectl(&["create", "rolebinding", "bare", "--clusterrole=admin", &account]).ok();
        let stage = Self {
            archive: ns.file("chart.tgz", chart.archive()),
            ns,
            waits,
            chart: repository.publish(chart),
            tick,
            _repository: repository,
        };
        stage.bare_job("warm-job");
        stage.helm_chart("warm-chart");
        stage
    }

    pub fn spec(&self) -> Value {
        json!({"chart": self.chart, "wait": self.waits})
    }

    pub fn create(&self, resource: &str, object: &Value) -> Value {
        request("POST", &collection(resource, Some(&self.ns.name)), Some(object)).unwrap()
    }

    fn await_condition(&self, resource: &str, name: &str, [good, bad]: [&str; 2]) {
        let started = Instant::now();
        loop {
            let status = self.ns.object(resource, name)["status"].take();
            let holds = |kind| {
                let mut conditions = status["conditions"].as_array().into_iter().flatten();
                conditions.any(|found| found["type"] == kind && found["status"] == "True")
            };
            if holds(good) {
                return;
            }
            assert!(!holds(bad) && started.elapsed() < LIMIT, "{resource}/{name} is not {good}: {status:#}");
            std::thread::sleep(self.tick);
        }
    }

    pub fn await_ready(&self, resource: &str, name: &str) {
        self.await_condition(resource, name, ["Ready", "Stalled"]);
    }

    /// Creates a HelmChart and waits until it is Ready.
    pub fn helm_chart(&self, name: &str) {
        self.ns.create_chart(name, self.spec());
        self.await_ready("helmcharts", name);
    }

    /// Creates these HelmCharts at once and waits until all are Ready.
    pub fn helm_charts(&self, names: &[String]) {
        names.iter().for_each(|name| self.ns.create_chart(name, self.spec()));
        names.iter().for_each(|name| self.await_ready("helmcharts", name));
    }

    /// Installs from a local archive, as job-runner calls helm, as many at a time as a shared Job would.
    pub fn plain_installs(&self, names: &[String]) {
        in_parallel(names.len(), 4, |index| {
            self.ns
                .helm(Helm::V4, &["install", &names[index], &self.archive, "--disable-openapi-validation"])
                .ok();
        });
    }

    pub fn await_no_job(&self) {
        let has_ended = |pod: &Value| pod["status"]["phase"] == "Succeeded";
        wait_until("every Job to end", || self.ns.list("pods").iter().all(has_ended));
    }

    /// Runs plain helm in a Job of the runner's image, with the same requests, and waits until it is Complete.
    pub fn bare_job(&self, name: &str) {
        let mut pod = yaml(&pod_spec(&Helm::V4.runner_image(), "", "Never"));
        pod["serviceAccountName"] = "bare".into();
        let (chart, container) = (&self.chart, &mut pod["containers"][0]);
        container["resources"] =
            json!({"requests": {"cpu": "50m", "memory": "64Mi"}, "limits": {"memory": "1Gi"}});
        container["command"] = json!([
            "helm",
            "upgrade",
            "--install",
            "--wait",
            name,
            chart["name"],
            "--repo",
            chart["url"],
            "--version",
            chart["version"],
        ]);
        self.create(
            "jobs",
            &json!({"metadata": {"name": name}, "spec": {"backoffLimit": 0, "template": {"spec": pod}}}),
        );
        self.await_condition("jobs", name, ["Complete", "Failed"]);
    }

    /// Waits until everything is gone, so that the next case has a quiet cluster.
    pub fn clear(self) {
        self.ns.kubectl(&["delete", "namespace", &self.ns.name, "--timeout=10m"]).ok();
    }
}
