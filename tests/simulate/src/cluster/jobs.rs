//! The Job controller, for Jobs with one pod and no retries.

use std::{collections::BTreeMap, time::Duration};

use serde_json::json;

use super::warn;
use crate::store::{Key, Kind, Object, Store, Time, items, number, text};

#[derive(Default)]
pub struct JobController {
    /// By the Job's UID: when it was first seen, and its pod once that is made.
    jobs: BTreeMap<String, (Time, Option<Key>)>,
}

impl JobController {
    /// Gives the next deadline.
    pub fn step(&mut self, store: &mut Store) -> Option<Time> {
        let is_open = |job: &Object| !job.is_deleting && items(&job.status()["conditions"]).is_empty();
        let open = Vec::from_iter(store.all(Kind::Job).filter(|job| is_open(job)).cloned());
        open.iter().filter_map(|job| self.sync(job, store)).min()
    }

    fn sync(&mut self, job: &Object, store: &mut Store) -> Option<Time> {
        let (since, pod_key) = self.jobs.entry(job.uid.clone()).or_insert((store.now, None));
        let deadline = *since + Duration::from_secs(number(&job.spec()["activeDeadlineSeconds"]));
        if store.now >= deadline {
            end(job, "Failed", "DeadlineExceeded", store);
            pod_key.iter().for_each(|key| store.discard(key));
            return None;
        }
        let Some(pod_key) = pod_key else {
            *pod_key = create_pod(job, store);
            return Some(deadline);
        };
        let phase = store.get(pod_key).map(|pod| (text(&pod.status()["phase"]), pod.is_deleting));
        match phase {
            Some(("Succeeded", _)) => end(job, "Complete", "CompletionsReached", store),
            None | Some(("Failed", _) | (_, true)) => end(job, "Failed", "BackoffLimitExceeded", store),
            Some(_) => return Some(deadline),
        }
        None
    }
}

fn end(job: &Object, condition: &str, reason: &str, store: &mut Store) {
    let conditions = json!([{"type": condition, "status": "True", "reason": reason}]);
    let _ = store.patch(&job.key, &json!({"status": {"conditions": conditions}}), true);
}

fn create_pod(job: &Object, store: &mut Store) -> Option<Key> {
    let template = &job.spec()["template"];
    let account = Kind::ServiceAccount.key(&job.key.namespace, text(&template["spec"]["serviceAccountName"]));
    if store.get(&account).is_none() {
        warn(job, &format!("Error creating: {account} not found"), store);
        return None;
    }
    let mut pod = template.clone();
    pod["metadata"]["ownerReferences"] = json!([{
        "apiVersion": "batch/v1", "kind": "Job", "name": job.key.name, "uid": job.uid,
        "controller": true, "blockOwnerDeletion": true,
    }]);
    let key = Kind::Pod.key(&job.key.namespace, &format!("{}-{}", job.key.name, &job.uid[..5]));
    store.create(&key, pod).ok().map(|_| key)
}
