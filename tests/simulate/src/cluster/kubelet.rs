//! The kubelet: it mounts a pod's input, starts its runner, and tells of both late.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde_json::{Value, json};

use super::warn;
use crate::{
    history::PodLoss,
    names::MISSING_IMAGE,
    runner::process::{Process, Runners},
    store::{Kind, Object, Store, Time, items, text, timestamp},
};

/// How long a pod on a node that has stopped answering goes on being shown as it was.
const NODE_TOLERATION: Duration = Duration::from_secs(60);

pub struct Kubelet {
    /// From the mount to the container's start, and from any change to the status that shows it.
    delay: Duration,
    pods: BTreeMap<String, Pod>,
}

struct Pod {
    object: Arc<Object>,
    phase: Phase,
    /// The status to write, and when.
    news: Option<(Time, Value)>,
    /// The run whose report is in the termination message.
    reporter: Option<usize>,
}

enum Phase {
    Mounting,
    Starting { input: Arc<Object>, at: Time },
    Running(Process),
    Ended,
    NodeLost { at: Time },
}

fn status(phase: &str, state: Value) -> Value {
    json!({"phase": phase, "containerStatuses": [{"name": "runner", "state": state}]})
}

fn terminated(code: u8, reason: &str, message: &str) -> Value {
    let phase = if code == 0 { "Succeeded" } else { "Failed" };
    status(phase, json!({"terminated": {"exitCode": code, "reason": reason, "message": message}}))
}

impl Kubelet {
    pub fn new(delay: Duration) -> Self {
        Self { delay, pods: BTreeMap::new() }
    }

    /// Does what is due, and says when to go on.
    pub fn step(&mut self, store: &mut Store, runners: &mut Runners) -> Option<Time> {
        for object in store.all(Kind::Pod) {
            let new = || Pod { object: object.clone(), phase: Phase::Mounting, news: None, reporter: None };
            if !self.pods.contains_key(&object.uid) {
                self.pods.insert(object.uid.clone(), new());
            }
        }
        let mut next = Vec::new();
        self.pods.retain(|_, pod| {
            let Some(object) = store.current(&pod.object) else {
                pod.kill(runners);
                return false;
            };
            pod.object = object.clone();
            next.extend(pod.step(self.delay, store, runners));
            next.extend(pod.publish(store, runners));
            true
        });
        next.into_iter().min()
    }

    /// The pods that have not ended.
    pub fn live_pods(&self) -> Vec<Arc<Object>> {
        let live =
            self.pods.values().filter(|pod| !matches!(pod.phase, Phase::Ended | Phase::NodeLost { .. }));
        live.map(|pod| pod.object.clone()).collect()
    }

    pub fn lose(&mut self, object: &Object, loss: PodLoss, store: &mut Store, runners: &mut Runners) {
        let Some(pod) = self.pods.get_mut(&object.uid) else { return };
        let (phase, status) = match loss {
            PodLoss::Deleted => return store.discard(&object.key),
            PodLoss::Removed => return store.remove(&object.key),
            PodLoss::NodeLost => (Phase::NodeLost { at: store.now }, None),
            PodLoss::OutOfMemory => (Phase::Ended, Some(terminated(137, "OOMKilled", ""))),
            PodLoss::Evicted => (Phase::Ended, Some(json!({"phase": "Failed", "reason": "Evicted"}))),
        };
        pod.kill(runners);
        pod.phase = phase;
        pod.news = status.map(|status| (store.now + self.delay, status));
    }

    /// Removes the pods of nodes that were lost, as happens when such a node is deleted.
    pub fn remove_lost_nodes(&self, store: &mut Store) {
        for pod in self.pods.values().filter(|pod| matches!(pod.phase, Phase::NodeLost { .. })) {
            store.remove(&pod.object.key);
        }
    }
}

impl Pod {
    fn kill(&self, runners: &mut Runners) {
        if let Phase::Running(process) = &self.phase {
            process.kill(runners);
        }
    }

    fn step(&mut self, delay: Duration, store: &mut Store, runners: &mut Runners) -> Option<Time> {
        let object = self.object.clone();
        let now = store.now;
        match &mut self.phase {
            Phase::Mounting | Phase::Starting { .. } if object.is_deleting => {
                self.phase = Phase::Ended;
                self.news = Some((now + delay, terminated(137, "ContainerStatusUnknown", "")));
            }
            Phase::Mounting => {
                let Some(input) = mountable_input(&object, store) else {
                    warn(&object, "MountVolume.SetUp failed: the Secret was not found", store);
                    return None;
                };
                self.phase = Phase::Starting { input: input.clone(), at: now + delay };
                return Some(now + delay);
            }
            Phase::Starting { at, .. } if now < *at => return Some(*at),
            Phase::Starting { input, .. } => {
                if let Some(reason) = obstacle(&object, store) {
                    self.news = Some((now, status("Pending", json!({"waiting": {"reason": reason}}))));
                    return None;
                }
                self.phase = Phase::Running(Process::start(&object, input, store, runners));
                self.news =
                    Some((now + delay, status("Running", json!({"running": {"startedAt": timestamp(now)}}))));
                return Some(now);
            }
            Phase::Running(process) => {
                if object.is_deleting {
                    process.stop(now, runners);
                }
                if let Some(due) = process.step(store, runners) {
                    return Some(due);
                }
                let report = process.last_words(runners);
                let code = report.outcome.exit_code();
                let reason = if code == 0 { "Completed" } else { "Error" };
                self.reporter = process.runs.first().copied().filter(|_| report.runs.is_none());
                self.news = Some((now + delay, terminated(code, reason, &report.to_json())));
                self.phase = Phase::Ended;
            }
            Phase::NodeLost { at } if now < *at + NODE_TOLERATION => return Some(*at + NODE_TOLERATION),
            Phase::NodeLost { .. } => store.discard(&object.key),
            Phase::Ended if object.is_deleting && self.news.is_none() => store.remove(&object.key),
            Phase::Ended => {}
        }
        None
    }

    /// Writes the status once it is due, and until then says when that is.
    fn publish(&mut self, store: &mut Store, runners: &mut Runners) -> Option<Time> {
        let Some((_, status)) = self.news.take_if(|(at, _)| *at <= store.now) else {
            return self.news.as_ref().map(|(at, _)| *at);
        };
        let written = store.update(&self.object.key, json!({"status": status}), true).ok();
        if let Some(index) = self.reporter {
            let carrier = &mut runners.runs[index].carrier;
            *carrier = carrier.take().or(written);
        }
        None
    }
}

fn mountable_input<'a>(pod: &Object, store: &'a Store) -> Option<&'a Arc<Object>> {
    let volume = &pod.spec()["volumes"][0]["secret"];
    let secret = store.get(&Kind::Secret.key(&pod.key.namespace, text(&volume["secretName"])))?;
    items(&volume["items"])
        .iter()
        .all(|item| secret.json["data"].get(text(&item["key"])).is_some())
        .then_some(secret)
}

/// Why a container cannot be created.
fn obstacle(pod: &Object, store: &Store) -> Option<&'static str> {
    let container = &pod.spec()["containers"][0];
    if container["image"] == MISSING_IMAGE {
        return Some("ImagePullBackOff");
    }
    let mut references = items(&container["env"]).iter().filter_map(|it| it["valueFrom"].get("secretKeyRef"));
    let is_missing = |reference: &Value| {
        reference["optional"] != true
            && store.get(&Kind::Secret.key(&pod.key.namespace, text(&reference["name"]))).is_none()
    };
    references.any(is_missing).then_some("CreateContainerConfigError")
}
