//! The operator with more Ready HelmCharts than there is time to install: each is a copy of one that was.

use std::time::Duration;

use helm_job_api::names::hash;
use helm_job_tests::*;
use serde_json::{Value, json};

use super::{
    COARSE_TICK, figure,
    meters::{self, WriteMeter},
    scale, size,
    stage::{Stage, in_parallel},
};

/// Status has a summary that ends within this.
const PREFIX: &str = "copied-release-";
const ORIGINAL: &str = "copied-release-original";

/// With a status and a release record. The release's one ConfigMap is made too, as the operator notes each.
fn add_copy(stage: &Stage, originals: &[Value; 3], name: &str) {
    let [chart, record, settings] = originals
        .each_ref()
        .map(|it| serde_json::from_str::<Value>(&it.to_string().replace(ORIGINAL, name)).unwrap());
    let mut status = chart["status"].clone();
    let created = stage.create("helmcharts", &as_backed_up(chart));
    let uid = created["metadata"]["uid"].as_str().unwrap();
    status["orphanMarker"] = format!("{name}-{}-marker", hash(uid, 10)).into();
    stage.ns.patch("helmcharts", &format!("{name}/status"), json!({"status": status}));
    stage.create("secrets", &as_backed_up(record));
    stage.create("configmaps", &as_backed_up(settings));
}

pub fn measure() -> Vec<String> {
    let (count, operator) = (size("BENCH_PRELOADED", 10_000), ExclusiveOperator::take());
    let is_empty = || list_cluster_wide("helmcharts").is_empty().then_some(());
    poll(Duration::from_secs(1800), is_empty).expect("this case needs a cluster with no HelmChart");
    let (stage, mut meter) = (Stage::new(COARSE_TICK), WriteMeter::install());
    stage.helm_chart(ORIGINAL);
    stage.await_no_job();
    operator.stop();
    let record = format!("sh.helm.release.v1.{ORIGINAL}.v1");
    let originals = [("helmcharts", ORIGINAL), ("secrets", &record), ("configmaps", ORIGINAL)]
        .map(|(resource, name)| stage.ns.object(resource, name));
    in_parallel(count, 6, |number| add_copy(&stage, &originals, &format!("{PREFIX}{number}")));

    let restart = scale::restart(&operator, &mut meter);
    let is_ready =
        |line: &&str| line.starts_with("helm_job_ready{") && line.contains(PREFIX) && line.ends_with(" 1");
    assert_eq!(meters::scrape().lines().filter(is_ready).count(), count + 1);
    vec![
        figure(format!("Peak RSS, {count} Ready HelmCharts"), restart.peak_rss, "MiB", None),
        figure("The same after a scrape of its metrics".into(), meters::peak_rss(), "MiB", Some(96.0)),
        figure("Restart to ready".into(), restart.seconds, "s", None),
        figure("Jobs from a restart and 15 s at rest".into(), restart.jobs as f64, "", Some(0.0)),
        figure("Writes but the Lease in that time".into(), restart.writes, "", Some(0.0)),
    ]
}
