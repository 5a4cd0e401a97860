//! What must hold once the faults stop. Each check gives the problems it found, so one run shows them all.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use helm_job_tests::*;
use serde_json::Value;

use super::{
    api::{call, list, name_of},
    workload::{Mark, Subject, Workload},
};

/// Long enough for a run that has failed five times in a row to be retried.
const SETTLE: Duration = Duration::from_secs(360);
const CLEAN_UP: Duration = Duration::from_secs(90);
const GRANT_LABEL: &str = "plugin-helm-chart.kloudlite.github.com/granted-to";

/// The problems that are left when the time is up.
fn lasting(limit: Duration, problems: impl Fn() -> Vec<String>) -> Vec<String> {
    poll(limit, || problems().is_empty().then(Vec::new)).unwrap_or_else(problems)
}

fn unsettled(subject: &Subject) -> Option<String> {
    match (call("GET", &subject.path(), None), subject.edit) {
        (None, None) => None,
        (None, Some(_)) => Some(format!("{} vanished", subject.name)),
        (Some(object), Some(_)) if condition(&object, "Ready")["status"] == "True" => None,
        (Some(object), edit) => {
            let goal = if edit.is_some() { "Ready" } else { "gone" };
            Some(format!(
                "{} is not {goal}: {} {}",
                subject.name, object["metadata"]["finalizers"], object["status"]
            ))
        }
    }
}

/// Waits until every subject is Ready at its last spec, or gone.
pub fn await_last_specs(workload: &Workload) -> Vec<String> {
    lasting(SETTLE, || workload.subjects.iter().filter_map(unsettled).collect())
}

/// Those that have given up, which no fault may cause. The next edit would hide them from the final checks.
pub fn stalls(workload: &Workload) -> Vec<String> {
    let charts = workload.helm_charts();
    let stalled = charts.iter().filter(|chart| condition(chart, "Stalled")["status"] == "True");
    stalled.map(|chart| format!("{} stalled: {}", name_of(chart), ready_message(chart))).collect()
}

/// Each release is deployed with its last values and has nothing pending, or has left no trace.
pub fn releases(workload: &Workload) -> Vec<String> {
    let check = |(release, wanted): (String, Option<String>)| {
        let revisions = workload.ns.revisions(&release);
        let found = workload.ns.get("configmaps", &release);
        let greeting = found.as_ref().and_then(|found| found["data"]["greeting"].as_str());
        let is_sound = match revisions.split_last() {
            Some((last, earlier)) => {
                wanted.is_some()
                    && last == "deployed"
                    && earlier.iter().all(|status| status == "superseded" || status == "failed")
            }
            None => wanted.is_none(),
        };
        (!is_sound || greeting != wanted.as_deref()).then(|| {
            format!("release {release} should have {wanted:?}, but has {greeting:?} and {revisions:?}")
        })
    };
    // A pipeline may be Ready while a step that was dropped from it is still being uninstalled.
    lasting(CLEAN_UP, || workload.subjects.iter().flat_map(Subject::releases).filter_map(check).collect())
}

/// The path and UID of the CRD, the namespaces and the claim.
pub fn precious(workload: &Workload) -> Vec<(String, Value)> {
    let with_uid = |path: String| {
        let uid = call("GET", &path, None).unwrap()["metadata"]["uid"].take();
        (path, uid)
    };
    let namespace = |ns: &Namespace| format!("/api/v1/namespaces/{}", ns.name);
    let claim = format!("{}/persistentvolumeclaims/data", namespace(&workload.ns));
    [workload.crd_path(), namespace(&workload.ns), namespace(&workload.owned), claim].map(with_uid).into()
}

pub fn losses(precious: &[(String, Value)]) -> Vec<String> {
    let is_intact = |path, uid: &Value| {
        call("GET", path, None).is_some_and(|now| {
            now["metadata"]["uid"] == *uid && now["metadata"]["deletionTimestamp"].is_null()
        })
    };
    let lost = precious.iter().filter(|(path, uid)| !is_intact(path, uid));
    lost.map(|(path, _)| format!("{path} was deleted or replaced")).collect()
}

fn leaked(resource: &str, objects: Vec<Value>) -> Vec<String> {
    objects.iter().map(|object| format!("{resource}/{} leaked", name_of(object))).collect()
}

/// With no run under way there is no input, no grant and no shared account, and only the Jobs that a status names.
pub fn leaks_at_rest(workload: &Workload) -> Vec<String> {
    lasting(CLEAN_UP, || {
        let mut problems = leaked("secrets", workload.made("secrets"));
        for resource in ["clusterrolebindings", "rolebindings", "roles"] {
            let mut grants = workload.made(resource);
            grants.retain(|object| object["metadata"]["labels"][GRANT_LABEL].is_string());
            problems.extend(leaked(resource, grants));
        }
        for resource in ["serviceaccounts", "rolebindings"] {
            let mut shared = workload.made(resource);
            shared.retain(|object| name_of(object).starts_with(SHARED_JOB_PREFIX));
            problems.extend(leaked(resource, shared));
        }
        let (charts, mut jobs) = (workload.helm_charts(), workload.made("jobs"));
        let names = |chart: &Value, job: &Value| {
            ["jobName", "lastFailedJobName"].iter().any(|field| chart["status"][field] == name_of(job))
        };
        jobs.retain(|job| !charts.iter().any(|chart| names(chart, job)));
        problems.extend(leaked("jobs", jobs));
        problems
    })
}

pub fn leaks_after_deletion(workload: &Workload) -> Vec<String> {
    let made = ["jobs", "pods", "secrets", "serviceaccounts", "roles", "rolebindings", "clusterrolebindings"];
    let any = ["helmcharts", "leases", "deployments", "controllerrevisions"];
    lasting(CLEAN_UP, || {
        let made = made.map(|resource| leaked(resource, workload.made(resource)));
        let any = any.map(|resource| leaked(resource, list(resource, Some(&workload.ns.name), "")));
        [made.concat(), any.concat()].concat()
    })
}

/// A run that is heard from again after another of its release was writing at the same time. A resumed
/// uninstall has an end and no beginning.
pub fn second_writers(marks: &[Mark]) -> Vec<String> {
    let (mut latest, mut heard, mut problems) = (HashMap::new(), HashSet::new(), Vec::new());
    for Mark { release, run, .. } in marks {
        let (before, is_new) = (latest.insert(release, run), heard.insert(run));
        if let Some(other) = before.filter(|other| *other != run && !is_new) {
            problems.push(format!("release {release} had two writers: {run} and {other}"));
        }
    }
    problems
}

#[test]
fn only_runs_that_overlap_count_as_second_writers() {
    let count = |marks: &[(&str, bool)]| {
        let mark = |&(run, is_end): &(&str, bool)| Mark { release: "app".into(), run: run.into(), is_end };
        second_writers(&marks.iter().map(mark).collect::<Vec<_>>()).len()
    };
    assert_eq!(count(&[("killed", false), ("next", false), ("next", true)]), 0);
    assert_eq!(count(&[("slow", false), ("next", false), ("slow", true)]), 1);
    assert_eq!(count(&[("killed", false), ("resumed", true)]), 0);
}
