//! What the status of Kubernetes' own kinds means, and the conventions that custom resources follow.

use serde_json::Value;

use super::Health;
use crate::formats::manifest::{Document, each, text_at};

pub(super) const BEHIND: &str = "has a change that its controller has not seen yet";

/// Whether all that can be wrong with it is that it is missing.
pub fn is_passive(document: &Document) -> bool {
    let kinds = [("", "ConfigMap"), ("", "Secret"), ("", "ServiceAccount")];
    kinds.iter().any(|kind| document.is(*kind))
        || document.group() == "rbac.authorization.k8s.io"
        || document.is_crd()
}

/// Whether it has pods of its own.
pub fn is_workload(document: &Document) -> bool {
    document.is(("batch", "Job"))
        || ["Deployment", "StatefulSet", "DaemonSet"].iter().any(|kind| document.is(("apps", kind)))
}

pub fn condition<'a>(object: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    each(&object["status"]["conditions"])
        .find(|condition| condition["type"] == kind && condition["status"] == status)
}

pub(super) fn is_behind(object: &Value) -> bool {
    let generations =
        object["status"]["observedGeneration"].as_i64().zip(object["metadata"]["generation"].as_i64());
    generations.is_some_and(|(seen, current)| seen != current)
}

/// `state`, and then the `reason` and `message` in a condition or a status.
pub(super) fn in_its_words(state: &str, part: &Value) -> String {
    let words = [state, text_at(part, "/reason"), text_at(part, "/message")];
    words.into_iter().filter(|text| !text.is_empty()).collect::<Vec<_>>().join(": ")
}

fn workload(object: &Value, [wanted, updated, available, total]: [&str; 4]) -> Health {
    let count = |pointer| object.pointer(pointer).and_then(Value::as_u64).unwrap_or(0);
    let (wanted, available, strategy) = (count(wanted), count(available), &object["spec"]["updateStrategy"]);
    let keeps_old_pods = object["spec"]["paused"] == true
        || strategy["type"] == "OnDelete"
        || strategy["rollingUpdate"]["partition"].as_u64() > Some(0);
    match if keeps_old_pods { available } else { available.min(count(updated)) } {
        good if good < wanted => {
            Health::Pending(format!("has {good} of {wanted} pods updated and available"))
        }
        _ if count(total) > wanted && available < count(total) => {
            Health::Pending("has new pods that are not available".into())
        }
        _ if is_behind(object) => Health::Pending(BEHIND.into()),
        _ => Health::Healthy,
    }
}

fn by_convention(object: &Value) -> Health {
    let said = |kind, status, state| condition(object, kind, status).map(|found| in_its_words(state, found));
    if is_behind(object) {
        return Health::Pending(BEHIND.into());
    }
    let pending = (said("Ready", "False", "is not Ready"))
        .or_else(|| said("Ready", "Unknown", "is not Ready"))
        .or_else(|| said("Reconciling", "True", "is being reconciled"));
    (said("Stalled", "True", "is Stalled").map(Health::Failed))
        .or(pending.map(Health::Pending))
        .unwrap_or(Health::Healthy)
}

pub(super) fn judge(object: &Value, awaits_jobs: bool) -> Health {
    let pending_if =
        |holds: bool, text: &str| if holds { Health::Pending(text.into()) } else { Health::Healthy };
    let phase = text_at(object, "/status/phase");
    match (text_at(object, "/apiVersion"), text_at(object, "/kind")) {
        ("apps/v1", "Deployment" | "StatefulSet") => workload(
            object,
            ["/spec/replicas", "/status/updatedReplicas", "/status/availableReplicas", "/status/replicas"],
        ),
        ("apps/v1", "DaemonSet") => {
            let wanted = "/status/desiredNumberScheduled";
            workload(object, [wanted, "/status/updatedNumberScheduled", "/status/numberAvailable", wanted])
        }
        ("batch/v1", "Job") => match condition(object, "Failed", "True") {
            Some(failed) => Health::Failed(in_its_words("has failed", failed)),
            None => pending_if(
                awaits_jobs && condition(object, "Complete", "True").is_none(),
                "has not completed",
            ),
        },
        ("v1", "Pod") if phase == "Failed" => Health::Failed("is Failed".into()),
        ("v1", "Pod") => pending_if(
            phase != "Succeeded" && condition(object, "Ready", "True").is_none(),
            &format!("is {phase} and not ready"),
        ),
        ("v1", "PersistentVolumeClaim") => pending_if(phase != "Bound", "is not bound"),
        ("v1", "Service") => pending_if(
            object["spec"]["type"] == "LoadBalancer"
                && each(&object["spec"]["externalIPs"]).len()
                    + each(&object["status"]["loadBalancer"]["ingress"]).len()
                    == 0,
            "has no load balancer address",
        ),
        _ => by_convention(object),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_kind_is_judged_by_its_own_status() {
        let said = |kind: &str, status: &str| json!({"conditions": [{"type": kind, "status": status, "reason": "Why", "message": "so"}]});
        let old_pods = json!({"replicas": 2, "availableReplicas": 2, "updatedReplicas": 1});
        let (two, on_delete) =
            (json!({"replicas": 2}), json!({"replicas": 2, "updateStrategy": {"type": "OnDelete"}}));
        let (pending, failed) =
            (|text: &str| Health::Pending(text.into()), |text: &str| Health::Failed(text.into()));
        for (kind, spec, status, expected) in [
            ("apps/v1 StatefulSet", &two, old_pods.clone(), pending("has 1 of 2 pods updated and available")),
            ("apps/v1 StatefulSet", &on_delete, old_pods, Health::Healthy),
            (
                "apps/v1 Deployment",
                &json!({"replicas": 0}),
                json!({"observedGeneration": 1}),
                pending(BEHIND),
            ),
            ("batch/v1 Job", &two, json!({"active": 1}), Health::Healthy),
            ("batch/v1 Job", &two, said("Failed", "True"), failed("has failed: Why: so")),
            ("v1 Pod", &two, json!({"phase": "Succeeded"}), Health::Healthy),
            (
                "v1 Service",
                &json!({"type": "LoadBalancer"}),
                json!({}),
                pending("has no load balancer address"),
            ),
            ("a.io/v1 Deployment", &two, json!({}), Health::Healthy),
            ("a.io/v1 Thing", &two, said("Ready", "False"), pending("is not Ready: Why: so")),
            ("a.io/v1 Thing", &two, said("Stalled", "True"), failed("is Stalled: Why: so")),
            ("a.io/v1 Thing", &two, json!({"observedGeneration": 1}), pending(BEHIND)),
        ] {
            let (version, name) = kind.split_once(' ').unwrap();
            let object = json!({"apiVersion": version, "kind": name, "metadata": {"generation": 2}, "spec": spec, "status": status});
            assert_eq!(judge(&object, false), expected, "{object}");
        }
    }
}
