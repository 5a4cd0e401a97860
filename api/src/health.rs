//! What the status of Kubernetes' own kinds means, and the conventions that custom resources follow.
//!
//! The rules are those of kstatus, with these differences. A crash loop, a pod that cannot be scheduled and a passed
//! progress deadline may yet mend, and so are not failures. A pod that has failed is one. A load balancer needs an
//! address, and a workload with `OnDelete` its pods.

use serde_json::Value;

use crate::json::{each, text_at};

pub const BEHIND: &str = "has a change that its controller has not seen yet";
/// The groups and kinds whose health the operator follows.
pub const WATCHED: [(&str, &str); 5] = [
    ("apps", "DaemonSet"),
    ("apps", "Deployment"),
    ("apps", "ReplicaSet"),
    ("apps", "StatefulSet"),
    ("batch", "Job"),
];

/// The texts follow the object's name, as in "has failed".
#[derive(Clone, Debug, PartialEq, strum::IntoStaticStr)]
pub enum Health {
    Healthy,
    /// It may yet become healthy.
    Pending(String),
    /// It will not, unless it is changed.
    Failed(String),
    /// It could not be read.
    Unknown(String),
}

impl Health {
    pub fn shortfall(&self) -> Option<&str> {
        match self {
            Self::Healthy => None,
            Self::Pending(text) | Self::Failed(text) | Self::Unknown(text) => Some(text),
        }
    }
}

pub fn condition<'a>(object: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    each(&object["status"]["conditions"])
        .find(|condition| condition["type"] == kind && condition["status"] == status)
}

/// The `observedGeneration` of a status or a part of it. Some controllers write a hash there, which says nothing.
fn observed_in(part: &Value) -> Option<f64> {
    let observed = &part["observedGeneration"];
    observed.as_f64().or_else(|| Some(observed.as_str()?.trim().parse::<i64>().ok()? as f64))
}

/// Every condition in a status, at any depth: a route has a list for each of its gateways.
fn all_conditions(part: &Value) -> Vec<&Value> {
    match part {
        Value::Array(items) => items.iter().flat_map(all_conditions).collect(),
        Value::Object(fields) => {
            each(&part["conditions"]).chain(fields.values().flat_map(all_conditions)).collect()
        }
        _ => Vec::new(),
    }
}

/// For a part of a status, where 0 stands for a generation that is not given.
fn lags(object: &Value, part: &Value) -> Option<bool> {
    let observed = observed_in(part).filter(|observed| *observed > 0.0)?;
    Some(observed < object["metadata"]["generation"].as_f64()?)
}

/// Whether the whole status is about another generation. One that names none counts as current.
pub fn is_behind(object: &Value) -> bool {
    let status = &object["status"];
    if let Some(observed) = observed_in(status) {
        return object["metadata"]["generation"].as_f64().is_some_and(|current| observed != current);
    }
    // A controller need not rewrite a condition that has not changed, so one current part is enough.
    let sections = status.as_object().into_iter().flat_map(|fields| fields.values());
    let parts = all_conditions(status).into_iter().chain(sections);
    parts.filter_map(|part| lags(object, part)).min() == Some(true)
}

/// Whether a condition of a type that is read is about an earlier generation.
pub fn has_old_condition(object: &Value, is_read: impl Fn(&str) -> bool) -> bool {
    let is_old =
        |condition: &Value| is_read(text_at(condition, "/type")) && lags(object, condition) == Some(true);
    all_conditions(&object["status"]).into_iter().any(is_old)
}

/// `state`, and then the `reason` and `message` in a condition or a status.
pub fn in_its_words(state: &str, part: &Value) -> String {
    let words = [state, text_at(part, "/reason"), text_at(part, "/message")];
    words.into_iter().filter(|text| !text.is_empty()).collect::<Vec<_>>().join(": ")
}

/// Each argument is the pointer to a count of pods.
fn workload(object: &Value, [wanted, updated, available, total]: [&str; 4]) -> Health {
    let count = |pointer| object.pointer(pointer).and_then(Value::as_u64).unwrap_or(0);
    let [wanted, updated, available, total] = [wanted, updated, available, total].map(count);
    let strategy = &object["spec"]["updateStrategy"];
    let is_updated_by_hand = object["spec"]["paused"] == true || strategy["type"] == "OnDelete";
    let may_be_old =
        if is_updated_by_hand { wanted } else { count("/spec/updateStrategy/rollingUpdate/partition") };
    let good = available.min(updated.saturating_add(may_be_old));
    if good < wanted {
        Health::Pending(format!("has {good} of {wanted} pods updated and available"))
    } else if total > wanted && available < total {
        Health::Pending("has new pods that are not available".into())
    } else if total > wanted && !is_updated_by_hand {
        Health::Pending(format!("has {total} pods, and wants {wanted}"))
    } else if is_behind(object) {
        Health::Pending(BEHIND.into())
    } else {
        Health::Healthy
    }
}

fn by_convention(object: &Value) -> Health {
    let said = |kind, status, state| condition(object, kind, status).map(|found| in_its_words(state, found));
    let is_read =
        |kind: &str| kind == "Ready" || kind == "Stalled" && condition(object, kind, "True").is_some();
    if is_behind(object) || has_old_condition(object, is_read) {
        return Health::Pending(BEHIND.into());
    }
    let pending = (said("Ready", "False", "is not Ready"))
        .or_else(|| said("Ready", "Unknown", "is not Ready"))
        .or_else(|| said("Reconciling", "True", "is being reconciled"));
    (said("Stalled", "True", "is Stalled").map(Health::Failed))
        .or(pending.map(Health::Pending))
        .unwrap_or(Health::Healthy)
}

/// With `awaits_jobs`, a Job that is still running is not healthy yet.
pub fn judge(object: &Value, awaits_jobs: bool) -> Health {
    let pending_if =
        |holds: bool, text: &str| if holds { Health::Pending(text.into()) } else { Health::Healthy };
    let phase = text_at(object, "/status/phase");
    match (text_at(object, "/apiVersion"), text_at(object, "/kind")) {
        _ if !object["metadata"]["deletionTimestamp"].is_null() => Health::Pending("is being deleted".into()),
        ("apps/v1", "Deployment" | "StatefulSet") => workload(
            object,
            ["/spec/replicas", "/status/updatedReplicas", "/status/availableReplicas", "/status/replicas"],
        ),
        ("apps/v1", "ReplicaSet") | ("v1", "ReplicationController") => workload(
            object,
            [
                "/spec/replicas",
                "/status/fullyLabeledReplicas",
                "/status/availableReplicas",
                "/status/replicas",
            ],
        ),
        // Until its controller has seen it, it wants no pod.
        ("apps/v1", "DaemonSet") if observed_in(&object["status"]).is_none() => {
            Health::Pending(BEHIND.into())
        }
        ("apps/v1", "DaemonSet") => {
            let wanted = "/status/desiredNumberScheduled";
            workload(object, [wanted, "/status/updatedNumberScheduled", "/status/numberAvailable", wanted])
        }
        ("batch/v1", "Job") => match condition(object, "Failed", "True") {
            Some(failed) => Health::Failed(in_its_words("has failed", failed)),
            None => pending_if(
                awaits_jobs
                    && ["Complete", "Suspended"].iter().all(|end| condition(object, end, "True").is_none()),
                "has not completed",
            ),
        },
        ("v1", "Pod") if phase == "Failed" => Health::Failed("is Failed".into()),
        ("v1", "Pod") if phase == "Succeeded" => Health::Healthy,
        ("v1", "Pod") if is_behind(object) => Health::Pending(BEHIND.into()),
        ("v1", "Pod") => {
            pending_if(condition(object, "Ready", "True").is_none(), &format!("is {phase} and not ready"))
        }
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

    fn object(kind: &str, spec: &Value, status: Value) -> Value {
        let (version, name) = kind.split_once(' ').unwrap();
        json!({"apiVersion": version, "kind": name, "metadata": {"generation": 2}, "spec": spec, "status": status})
    }

    #[test]
    fn each_kind_is_judged_by_its_own_status() {
        let said = |kind: &str, status: &str| json!({"conditions": [{"type": kind, "status": status, "reason": "Why", "message": "so"}]});
        let old_pods = || json!({"replicas": 2, "availableReplicas": 2, "updatedReplicas": 1});
        let two = json!({"replicas": 2});
        let on_delete = json!({"replicas": 2, "updateStrategy": {"type": "OnDelete"}});
        let partitioned = json!({"replicas": 2, "updateStrategy": {"rollingUpdate": {"partition": 1}}});
        let pending = |text: &str| Health::Pending(text.into());
        let failed = |text: &str| Health::Failed(text.into());
        let short = |good: u8| pending(&format!("has {good} of 2 pods updated and available"));
        for (kind, spec, status, expected) in [
            ("apps/v1 StatefulSet", &two, old_pods(), short(1)),
            ("apps/v1 StatefulSet", &on_delete, old_pods(), Health::Healthy),
            ("apps/v1 StatefulSet", &partitioned, old_pods(), Health::Healthy),
            ("apps/v1 StatefulSet", &partitioned, json!({"replicas": 2, "availableReplicas": 2}), short(1)),
            (
                "apps/v1 Deployment",
                &json!({"replicas": 0}),
                json!({"observedGeneration": 1}),
                pending(BEHIND),
            ),
            (
                "apps/v1 Deployment",
                &two,
                json!({"replicas": 3, "availableReplicas": 3, "updatedReplicas": 2}),
                pending("has 3 pods, and wants 2"),
            ),
            ("apps/v1 ReplicaSet", &two, json!({"replicas": 2, "fullyLabeledReplicas": 2}), short(0)),
            ("v1 ReplicationController", &two, json!({"replicas": 2, "fullyLabeledReplicas": 2}), short(0)),
            (
                "apps/v1 ReplicaSet",
                &two,
                json!({"replicas": 2, "fullyLabeledReplicas": 2, "availableReplicas": 2}),
                Health::Healthy,
            ),
            ("apps/v1 DaemonSet", &two, json!({"desiredNumberScheduled": 0}), pending(BEHIND)),
            ("apps/v1 DaemonSet", &two, json!({"observedGeneration": 2}), Health::Healthy),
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
        ] {
            let object = object(kind, spec, status);
            assert_eq!(judge(&object, false), expected, "{object}");
        }
        assert_eq!(judge(&object("batch/v1 Job", &two, said("Suspended", "True")), true), Health::Healthy);
    }

    #[test]
    fn a_status_of_another_generation_says_nothing_of_this_one() {
        let of = |kind: &str, generation: Value| json!({"type": kind, "status": "True", "observedGeneration": generation});
        for (status, is_old) in [
            (json!({"observedGeneration": 1}), true),
            (json!({"observedGeneration": "1"}), true),
            (json!({"observedGeneration": 1.0}), true),
            (json!({"observedGeneration": "2"}), false),
            (json!({"observedGeneration": "5d9f8c7b"}), false),
            (json!({"sync": {"observedGeneration": 1}}), true),
            (json!({"conditions": [of("Ready", json!("1"))]}), true),
            (json!({"conditions": [of("Ready", json!(0))]}), false),
            (json!({"conditions": [of("Stalled", json!(1)), of("Seen", json!(2))]}), true),
            (json!({"observedGeneration": 2, "conditions": [of("Ready", json!(1))]}), true),
            (json!({"conditions": [of("Ready", json!(2)), of("Issued", json!(1))]}), false),
            (json!({"parents": [{"conditions": [of("Accepted", json!(1))]}]}), true),
            (json!({"parents": [{"conditions": [of("Accepted", json!(2))]}]}), false),
        ] {
            let expected = if is_old { Health::Pending(BEHIND.into()) } else { Health::Healthy };
            assert_eq!(
                judge(&object("a.io/v1 Thing", &Value::Null, status.clone()), false),
                expected,
                "{status}"
            );
        }
    }
}
