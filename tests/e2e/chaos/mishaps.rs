//! The faults that come from people: restores, and edits that put data at stake.

use helm_job_tests::*;
use serde_json::{Value, json};

use super::{
    api::{call, list, path_of},
    charts,
    ledger::FOREIGN_LABEL,
    workload::{Subject, Workload},
};

/// Few, so that a name comes again and its claim is taken back.
const CLAIM_NAMES: [&str; 3] = ["a", "b", "c"];
const PIPELINE_LABEL: &str = "plugin-helm-chart.kloudlite.github.com/helmpipeline";

/// The index of a subject that exists and `fits`.
fn pick(workload: &Workload, choice: usize, fits: impl Fn(&Subject) -> bool) -> Option<usize> {
    let count = workload.subjects.len();
    let mut indexes = (choice..choice + count).map(|index| index % count);
    indexes.find(|index| workload.subjects[*index].edit.is_some() && fits(&workload.subjects[*index]))
}

fn is_ready(subject: &Subject) -> bool {
    call("GET", &subject.path(), None).is_some_and(|object| condition(&object, "Ready")["status"] == "True")
}

pub fn change_claim(workload: &mut Workload, choice: usize, drops: bool) -> Option<String> {
    let index =
        pick(workload, choice, |subject| subject.can_have_claim() && !(drops && subject.claim.is_empty()))?;
    let subject = &mut workload.subjects[index];
    let others: Vec<_> = CLAIM_NAMES.into_iter().filter(|name| *name != subject.claim).collect();
    subject.claim = if drops { "" } else { others[choice / 100 % others.len()] };
    workload.write(index);
    Some(workload.subjects[index].name.clone())
}

/// Another release takes an object over, and an edit then drops it from the chart of its old one.
pub fn hand_over(workload: &mut Workload, choice: usize) -> Option<String> {
    // A run under way would rightly stall on the object.
    let index = pick(workload, choice, |subject| !subject.is_pipeline() && is_ready(subject))?;
    let subject = &mut workload.subjects[index];
    let name = charts::giveaway(&subject.name, subject.giveaway);
    let marks =
        json!({"labels": {FOREIGN_LABEL: "yes"}, "annotations": {"meta.helm.sh/release-name": "heir"}});
    let path = format!("{}/{name}", collection("configmaps", Some(&workload.ns.name)));
    call("PATCH", &path, Some(&json!({"metadata": marks})))?;
    subject.giveaway += 1;
    workload.write(index);
    Some(name)
}

fn steps_of(workload: &Workload, subject: &Subject) -> Vec<Value> {
    list("helmcharts", Some(&workload.ns.name), &format!("{PIPELINE_LABEL}={}", subject.name))
}

/// A HelmChart or a pipeline vanishes without its finalizer having a say, and comes back from a backup.
pub fn restore(workload: &Workload, choice: usize) -> Option<String> {
    let step_count =
        |subject: &Subject| subject.releases().iter().filter(|(_, greeting)| greeting.is_some()).count();
    // A backup of a pipeline does not hold the step that it was still removing.
    let fits = |subject: &Subject| {
        !subject.is_pipeline()
            || is_ready(subject) && steps_of(workload, subject).len() == step_count(subject)
    };
    let subject = &workload.subjects[pick(workload, choice, fits)?];
    let (steps, backup) = (steps_of(workload, subject), call("GET", &subject.path(), None)?);
    wait_until("the object to vanish", || {
        let Some(unheld) = call("PATCH", &subject.path(), Some(&json!({"metadata": {"finalizers": null}})))
        else {
            return true;
        };
        let if_still_unheld =
            json!({"preconditions": {"resourceVersion": unheld["metadata"]["resourceVersion"]}});
        call("DELETE", &subject.path(), Some(&if_still_unheld)).is_some()
    });
    call("POST", &subject.collection(), Some(&as_backed_up(backup)));
    for step in steps {
        let path = path_of("helmcharts", &step);
        call("POST", path.rsplit_once('/').unwrap().0, Some(&as_backed_up(step)));
    }
    if subject.is_pipeline() {
        // Until then, an edit that removed a step would leave its release.
        let uid = call("GET", &subject.path(), None)?["metadata"]["uid"].take();
        let is_own = |step: &&Value| step["metadata"]["ownerReferences"][0]["uid"] == uid;
        wait_until("the restored pipeline's steps", || {
            steps_of(workload, subject).iter().filter(is_own).count() == step_count(subject)
        });
    }
    Some(subject.name.clone())
}
