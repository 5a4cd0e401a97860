//! A shared Job's life under the real operator, in the simulator and in the cluster.

use helm_job_simulate::{
    history::History,
    play::play,
    store::{Selector, items, text},
};

use super::*;

const INSTALL: &str = "
setup: {latency_ms: 1, jitter: 0, kubelet_ms: 400, collector_ms: 50, max_concurrent_jobs: 10, share_jobs: true}
steps:
- {action: {Create: {at: [Tenant, a], release: null, target: Home, settings: []}}, pause_ms: 20000}
";

/// What the operator reads of an object. `None` for a state that depends on the machine's speed.
fn state(kind: Kind, object: &Value) -> Option<Value> {
    let reason =
        |report: &Value| serde_json::from_str::<Value>(text(report)).unwrap_or_default()["reason"].take();
    let annotations = &object["metadata"]["annotations"];
    let container = &object["status"]["containerStatuses"][0]["state"];
    let mut conditions = items(&object["status"]["conditions"]).iter();
    match kind {
        Kind::Secret => {
            let has_started = !annotations[format!("{GROUP}/state")].is_null();
            Some(json!({"started": has_started, "report": reason(&annotations[format!("{GROUP}/report")])}))
        }
        Kind::Pod if object["status"]["phase"] == "Succeeded" => {
            let end = &container["terminated"];
            Some(json!([end["exitCode"], end["reason"], reason(&end["message"])]))
        }
        Kind::Job => {
            conditions.find(|it| it["type"] == "Complete").map(|it| json!([it["status"], it["reason"]]))
        }
        _ => None,
    }
}

/// The states of the first object in a watch, in order.
fn life(kind: Kind, events: &[Value]) -> Vec<String> {
    let uid = &events[0]["object"]["metadata"]["uid"];
    let objects = events.iter().map(|event| &event["object"]).filter(|it| it["metadata"]["uid"] == *uid);
    let mut states =
        Vec::from_iter(objects.filter_map(|it| state(kind, it)).map(|it| format!("{kind} {it}")));
    states.dedup();
    assert!(!states.is_empty(), "{events:#?}");
    states
}

#[test]
fn the_inbox_the_termination_message_and_the_end_of_the_job() {
    let label = format!("{GROUP}/helmchart-uid");
    let watched = [(Kind::Secret, "secrets"), (Kind::Pod, "pods"), (Kind::Job, "jobs")];
    let played = play(&History::from_yaml(INSTALL).unwrap(), false);
    let fake = watched.map(|(kind, _)| {
        let selector = Selector::new(kind, None, &label, "");
        let lines = played.log.iter().filter_map(|change| change.event(&selector, false));
        life(kind, &Vec::from_iter(lines.map(|line| serde_json::from_str(&line).unwrap())))
    });

    let _operator = shared_operator();
    let ns = Namespace::restricted();
    let repository = Server::start();
    let path = |resource| collection(resource, Some(&ns.name));
    let from = watched.map(|(_, resource)| request("GET", &path(resource), None).unwrap()["metadata"].take());
    ns.create_chart("a", json!({"chart": repository.publish(&Chart::settings("web"))}));
    let job = ns.await_ready("a")["status"]["jobName"].take();
    wait_until("the Job is complete", || state(Kind::Job, &ns.object("jobs", text(&job))).is_some());
    let real = watched.iter().zip(&from).flat_map(|((kind, resource), from)| {
        let path = format!("{}?labelSelector={label}&", path(resource));
        life(*kind, &real_events(&path, text(&from["resourceVersion"])))
    });
    assert_same(&fake.concat(), &Vec::from_iter(real));
}
