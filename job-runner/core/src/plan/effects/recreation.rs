//! Telling from a dry run, made while the old object is still there, whether a new one will be let in once it is gone.

use serde_json::Value;

use super::{
    DryRunOutcome,
    rejection::{Objection, outcome_of},
};
use crate::{api_error::ApiError, formats::manifest::each};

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

/// The node ports and load balancers that quotas count for a Service.
fn charge(service: &Value) -> [usize; 2] {
    let spec = &service["spec"];
    let is_balanced = spec["type"] == "LoadBalancer";
    let gets_all =
        spec["type"] == "NodePort" || is_balanced && spec["allocateLoadBalancerNodePorts"] != false;
    let has_node_port =
        |port: &&Value| gets_all || port["nodePort"].as_u64().is_some_and(|number| number > 0);
    [each(&spec["ports"]).filter(has_node_port).count(), is_balanced.into()]
}

/// Whether deleting `old` is sure to make room. The server names only one of the quotas that are full, so this goes by
/// all that the two are charged for. Its message ends with `used: a=1,b=2, limited: a=1,b=2`.
fn makes_room(message: &str, new: &Value, old: &Value) -> Option<bool> {
    let needs_no_more = match new["kind"].as_str()? {
        "Pod" => false,
        "Service" => charge(new).iter().zip(charge(old)).all(|(new, old)| *new <= old),
        _ => true,
    };
    let (used, limited) = message.rsplit_once("used: ")?.1.split_once(", limited: ")?;
    let amount = |pair: &str| pair.split_once('=')?.1.parse::<u64>().ok();
    let is_within = |(used, limited)| Some(amount(used)? <= amount(limited)?);
    Some(needs_no_more && used.split(',').zip(limited.split(',')).all(|pair| is_within(pair) == Some(true)))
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
        let mut without_node_ports = service("LoadBalancer", &[0]);
        without_node_ports["spec"]["allocateLoadBalancerNodePorts"] = false.into();
        assert!(is_barred(&full, &service("LoadBalancer", &[0]), &without_node_ports));
        let pod = json!({"kind": "Pod"});
        assert!(is_barred(&ApiError::new(403, quota("pods=1", "pods=1")), &pod, &pod));
    }

    #[test]
    fn a_trial_asks_only_for_ports_and_addresses_that_the_old_service_lacks() {
        let (mut old, mut new) = (service("NodePort", &[30001]), service("NodePort", &[30001, 30002]));
        (old["spec"]["clusterIP"], new["spec"]["clusterIPs"]) = (json!("10.0.0.9"), json!(["10.0.0.9"]));
        let ports = json!([{"port": 80}, {"port": 80, "nodePort": 30002}]);
        assert_eq!(trial(&new, &old)["spec"], json!({"type": "NodePort", "ports": ports}));
    }
}
