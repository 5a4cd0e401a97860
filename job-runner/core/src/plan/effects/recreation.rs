//! Telling from a dry run, made while the old object is still there, whether a new one will be let in once it is gone.

use serde_json::Value;

use super::{
    DryRunOutcome,
    rejection::{Objection, outcome_of},
};
use crate::{api_error::ApiError, formats::manifest::each};

/// Beside `count/*`, what a quota counts once for each object.
const COUNTED: [&str; 6] =
    ["configmaps", "pods", "replicationcontrollers", "resourcequotas", "secrets", "services"];

/// The ports and addresses of a Service that no other may have.
pub(super) fn allocations(service: &Value) -> Vec<Value> {
    let spec = &service["spec"];
    let node_ports = each(&spec["ports"]).map(|port| &port["nodePort"]).chain([&spec["healthCheckNodePort"]]);
    let all = node_ports.chain(each(&spec["clusterIPs"])).chain([&spec["clusterIP"]]);
    Vec::from_iter(all.filter(|it| !it.is_null() && **it != 0 && **it != "" && **it != "None").cloned())
}

/// The new object without what the old one has allocated, as the server would stop there and ask no policy.
pub fn trial(new: &Value, old: &Value) -> Value {
    let mut trial = new.clone();
    let held = allocations(old);
    let is_held = |field: &Value| held.contains(field) || each(field).any(|item| held.contains(item));
    let leave_out = |parent: &mut Value, names: &[&str]| {
        let fields = parent.as_object_mut().into_iter();
        fields.for_each(|all| all.retain(|name, field| !(names.contains(&name.as_str()) && is_held(field))));
    };
    if let Some(spec) = trial.get_mut("spec").filter(|_| new["kind"] == "Service") {
        leave_out(spec, &["clusterIP", "clusterIPs", "healthCheckNodePort"]);
        let ports = spec.get_mut("ports").and_then(Value::as_array_mut).into_iter().flatten();
        ports.for_each(|port| leave_out(port, &["nodePort"]));
    }
    trial
}

/// Whether deleting `old` is sure to make room. The message ends with `used: a=1,b=2, limited: a=1,b=2`.
fn makes_room(message: &str, new: &Value, old: &Value) -> Option<bool> {
    let (used, limited) = message.rsplit_once("used: ")?.1.split_once(", limited: ")?;
    let amount = |pair: &str| pair.split_once('=')?.1.parse::<u64>().ok();
    let ports = |service: &Value| each(&service["spec"]["ports"]).count();
    let is_freed = |resource: &str| match resource.strip_prefix("services.") {
        Some(_) => new["spec"]["type"] == old["spec"]["type"] && ports(new) <= ports(old),
        None => resource.starts_with("count/") || COUNTED.contains(&resource),
    };
    let fits = |(used, limited): (&str, &str)| {
        Some(is_freed(used.split_once('=')?.0) && amount(used)? <= amount(limited)?)
    };
    Some(used.split(',').zip(limited.split(',')).all(|pair| fits(pair) == Some(true)))
}

/// Whether the error that the creation of [`trial`] met may also meet `new`, once `old` is deleted.
pub fn is_barred(error: &ApiError, new: &Value, old: &Value) -> bool {
    let says = |phrase| error.message.contains(phrase);
    match outcome_of(error) {
        DryRunOutcome::Unknown(_) => !says("does not support dry run"),
        DryRunOutcome::Rejected(_) if says("exceeded quota") => {
            makes_room(&error.message, new, old) != Some(true)
        }
        DryRunOutcome::Rejected(rejection) => rejection.objection != Objection::Schema,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn service(kind: &str, node_ports: &[u32]) -> Value {
        let ports = Vec::from_iter(node_ports.iter().map(|port| json!({"port": 80, "nodePort": port})));
        json!({"kind": "Service", "spec": {"type": kind, "ports": ports}})
    }

    #[test]
    fn only_what_the_old_object_causes_does_not_bar_a_new_one() {
        let quota = |used: &str, limited: &str| {
            format!(
                r#""a" is forbidden: exceeded quota: q, requested: x=1, used: {used}, limited: {limited}"#
            )
        };
        let (old, new) = (service("NodePort", &[30001]), service("NodePort", &[30002]));
        for (code, message, expected) in [
            (409, r#"configmaps "a" already exists"#.into(), false),
            (400, r#"admission webhook "w" does not support dry run"#.into(), false),
            (403, quota("count/jobs.batch=2", "count/jobs.batch=2"), false),
            (403, quota("services=1,services.nodeports=1", "services=1,services.nodeports=1"), false),
            (403, quota("secrets=3", "secrets=2"), true),
            (403, quota("pods=1,requests.cpu=1", "pods=1,requests.cpu=1"), true),
            (403, quota("requests.cpu=10m", "requests.cpu=1"), true),
            (422, "Invalid value: 30002: provided port is already allocated".into(), true),
            (400, r#"admission webhook "w" denied the request: no"#.into(), true),
            (403, r#"User "u" cannot create resource "jobs" in API group "batch""#.into(), true),
            (500, r#"Internal error occurred: failed calling webhook "w": refused"#.into(), true),
            (0, "no answer in 30 s".into(), true),
        ] {
            assert_eq!(is_barred(&ApiError::new(code, &message), &new, &old), expected, "{message}");
        }
        let full = ApiError::new(403, quota("services.nodeports=1", "services.nodeports=1"));
        assert!(is_barred(&full, &new, &service("ClusterIP", &[0])));
    }

    #[test]
    fn a_trial_asks_only_for_ports_and_addresses_that_the_old_service_lacks() {
        let (mut old, mut new) = (service("NodePort", &[30001]), service("NodePort", &[30001, 30002]));
        (old["spec"]["clusterIP"], new["spec"]["clusterIPs"]) = (json!("10.0.0.9"), json!(["10.0.0.9"]));
        let ports = json!([{"port": 80}, {"port": 80, "nodePort": 30002}]);
        assert_eq!(trial(&new, &old)["spec"], json!({"type": "NodePort", "ports": ports}));
    }
}
