//! Memory, start-up time and writes with many Ready HelmCharts and unrelated Secrets.

use std::{collections::HashSet, time::Duration};

use helm_job_tests::*;
use serde_json::json;

use super::{
    meters::{WriteMeter, peak_rss},
    stage::{in_parallel, seconds},
};

/// Leaders renew their Lease every 3 s, so this many renewals are a window of 15 s.
const QUIET_RENEWALS: f64 = 5.0;

/// A restart of the operator with everything Ready, and the time at rest that follows.
pub struct Restart {
    pub seconds: f64,
    pub peak_rss: f64,
    pub writes: f64,
    pub jobs: usize,
}

/// By UID, as a new run's Job replaces the last one.
fn all_jobs() -> HashSet<String> {
    list_cluster_wide("jobs").iter().map(|job| job["metadata"]["uid"].to_string()).collect()
}

/// Watches the operator at rest, and gives its writes but the Lease's.
fn writes_at_rest(meter: &mut WriteMeter) -> f64 {
    let (mut renewals, mut other) = (0.0, 0.0);
    wait_until("the operator to renew its Lease", || {
        std::thread::sleep(Duration::from_secs(3));
        let writes = meter.take();
        (renewals, other) = (renewals + writes.lease, other + writes.other);
        renewals >= QUIET_RENEWALS
    });
    other
}

pub fn restart(operator: &ExclusiveOperator, meter: &mut WriteMeter) -> Restart {
    operator.stop();
    meter.take();
    let jobs = all_jobs();
    let seconds = seconds(|| operator.restart(&[]));
    let writes = writes_at_rest(meter);
    Restart { seconds, peak_rss: peak_rss(), writes, jobs: all_jobs().difference(&jobs).count() }
}

/// Secrets of 1 KiB with the annotation that `kubectl apply` leaves, which a metadata watch also receives.
pub fn add_unrelated_secrets(ns: &Namespace, numbers: std::ops::Range<usize>) {
    let text = "x".repeat(1024);
    in_parallel(numbers.len(), 8, |index| {
        let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": text});
        let metadata =
            json!({"name": format!("unrelated-{}", numbers.start + index), "annotations": annotations});
        let secret = json!({"metadata": metadata, "stringData": {"value": text}});
        request("POST", &collection("secrets", Some(&ns.name)), Some(&secret)).unwrap();
    });
}
