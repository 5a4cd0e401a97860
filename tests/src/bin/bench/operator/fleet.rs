//! One chart to many namespaces, in three waves.

use std::time::Duration;

use helm_job_tests::*;
use serde_json::{Value, json};

use super::{
    meters::peak_rss,
    stage::{in_parallel, seconds},
};

const LIMIT: Duration = Duration::from_secs(3600);
const RINGS: [&str; 3] = ["canary", "early", "rest"];

pub struct Rollout {
    pub seconds: f64,
    pub peak_rss: f64,
    pub status_kib: f64,
    pub jobs_left: usize,
    /// Of the widest line that `job-runner status` prints of the pipeline or of a step.
    pub columns: usize,
}

/// A tenth are canaries, and a fifth come next.
fn add_namespaces(home: &str, count: usize) {
    in_parallel(count, 8, |index| {
        let ring = RINGS[usize::from(index >= count / 10) + usize::from(index >= 3 * count / 10)];
        let metadata = json!({"name": format!("{home}-{index}"), "labels": {home: ring}});
        request("POST", "/api/v1/namespaces", Some(&json!({"metadata": metadata}))).unwrap();
    });
    // The controllers that fill a new namespace are rate-limited, and would still be at work during the roll-out.
    for index in 0..count {
        for (plural, name) in [("serviceaccounts", "default"), ("configmaps", "kube-root-ca.crt")] {
            let path = format!("{}/{name}", collection(plural, Some(&format!("{home}-{index}"))));
            wait_until("a namespace to be filled", || request("GET", &path, None).is_ok());
        }
    }
}

/// Takes the pipeline and its HelmCharts away, so that they do not count for the next size.
fn clear(home: &Namespace) {
    home.patch("helmpipelines", "fleet", json!({"spec": {"deletionPolicy": "Orphan"}}));
    home.kubectl(&["delete", "helmpipeline", "fleet", "--timeout=20m"]).ok();
}

pub fn roll_out(operator: &ExclusiveOperator, count: usize) -> Rollout {
    let (home, repository) = (Namespace::restricted(), Server::start());
    let chart = repository.publish(&Chart::settings("settings"));
    add_namespaces(&home.name, count);
    operator.restart(&[&format!("--trusted-namespaces={}", home.name)]);
    home.create_chart("warm", json!({"chart": chart, "deletionPolicy": "Orphan"}));
    home.await_ready("warm");

    let step =
        |ring: &str| json!({"name": ring, "forEach": {"namespaces": {"matchLabels": {&home.name: ring}}}});
    let defaults = json!({"chart": chart, "release": {"name": "agent"}});
    let pipeline = helm_pipeline("fleet", json!({"defaults": defaults, "pipeline": RINGS.map(step)}));
    let mut largest = 0;
    let mut is_ready = || {
        let found: Value = home.object("helmpipelines", "fleet");
        largest = found["status"].to_string().len().max(largest);
        assert_ne!(condition(&found, "Stalled")["status"], "True", "{:#}", found["status"]);
        (condition(&found, "Ready")["status"] == "True").then_some(())
    };
    let seconds = seconds(|| {
        request("POST", &collection("helmpipelines", Some(&home.name)), Some(&pipeline)).unwrap();
        poll(LIMIT, &mut is_ready).expect("the roll-out ends");
    });
    let peak_rss = peak_rss();
    assert_eq!(home.list("helmcharts").len(), count + 1);
    let jobs_left = home.list("jobs").len();

    let shown =
        ["hpipe/fleet", "hpipe/fleet/rest"].map(|name| home.job_runner(Helm::V4, &["status", name]).ok());
    let columns = shown.concat().lines().map(|line| line.chars().count()).max().unwrap_or_default();
    clear(&home);
    Rollout { seconds, peak_rss, status_kib: largest as f64 / 1024.0, jobs_left, columns }
}
