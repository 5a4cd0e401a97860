//! Requests as the administrator, which outlast an API server's restart.

use helm_job_promises::Object;
use helm_job_tests::{OPERATOR_NAMESPACE, collection, eventually, request};
use serde_json::{Value, json};

/// `None` if the object is absent or in the way, or if a quota or a webhook of the story's refuses it.
#[track_caller]
pub fn call(method: &str, path: &str, body: Option<&Value>) -> Option<Value> {
    eventually(&format!("an answer to {method} {path}"), || match request(method, path, body) {
        Ok(answer) => Some(Some(answer)),
        Err((404 | 409, _)) => Some(None),
        Err((403 | 500, message)) if message.contains("quota") || message.contains("webhook") => Some(None),
        Err((0 | 429 | 500.., _)) => None,
        Err(error) => panic!("{method} {path}: {error:?}"),
    })
}

pub fn path(resource: &str, namespace: Option<&str>, name: &str) -> String {
    format!("{}/{name}", collection(resource, namespace))
}

pub fn path_of(resource: &str, object: &Value) -> String {
    path(resource, object["metadata"]["namespace"].as_str(), object.name())
}

#[track_caller]
pub fn list(resource: &str, namespace: Option<&str>, labels: &str) -> Vec<Value> {
    let path = format!("{}?labelSelector={}", collection(resource, namespace), labels.replace('=', "%3D"));
    call("GET", &path, None).map(|list| list.items("/items").to_vec()).unwrap_or_default()
}

pub fn operator_pods() -> Vec<Value> {
    list("pods", Some(OPERATOR_NAMESPACE), "app.kubernetes.io/name=helm-job-operator")
}

/// Creates the object, or merges it into the one that is there.
#[track_caller]
pub fn put(resource: &str, namespace: Option<&str>, object: &Value) {
    if call("POST", &collection(resource, namespace), Some(object)).is_none() {
        call("PATCH", &path(resource, namespace, object.name()), Some(object));
    }
}

#[track_caller]
pub fn delete(path: &str, propagation: &str) -> Option<Value> {
    call("DELETE", path, Some(&json!({"propagationPolicy": propagation})))
}
