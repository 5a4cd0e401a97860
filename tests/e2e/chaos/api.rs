//! Requests that outlast an API server's restart.

use helm_job_tests::*;
use serde_json::Value;

/// `None` if the object is absent or in the way.
#[track_caller]
pub fn call(method: &str, path: &str, body: Option<&Value>) -> Option<Value> {
    eventually(&format!("an answer to {method} {path}"), || match request(method, path, body) {
        Ok(answer) => Some(Some(answer)),
        Err((404 | 409, _)) => Some(None),
        Err((0 | 429 | 500.., _)) => None,
        Err(error) => panic!("{method} {path}: {error:?}"),
    })
}

#[track_caller]
pub fn list(resource: &str, namespace: Option<&str>, labels: &str) -> Vec<Value> {
    let path = format!("{}?labelSelector={}", collection(resource, namespace), labels.replace('=', "%3D"));
    call("GET", &path, None).and_then(|list| list["items"].as_array().cloned()).unwrap_or_default()
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

pub fn path_of(resource: &str, object: &Value) -> String {
    format!("{}/{}", collection(resource, object["metadata"]["namespace"].as_str()), name_of(object))
}
