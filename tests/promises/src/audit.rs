//! The API server's audit log, at the level `RequestResponse`.

use jiff::Timestamp;
use serde_json::Value;

use crate::{Actor, Key, Object, Write};

/// Holds the two accounts below. Each command gets a token of its own, whose id tells it from the others.
pub const EXPLORER_NAMESPACE: &str = "explore";
pub const RUNNER_ACCOUNT: &str = "runner";
pub const PLAIN_HELM_ACCOUNT: &str = "plain-helm";
/// The field manager of [`Actor::Controller`].
pub const CONTROLLER: &str = "other-controller";

fn actor(event: &Value) -> Actor {
    let extra =
        |name: &str| event["user"]["extra"][format!("authentication.kubernetes.io/{name}")][0].as_str();
    let user = event.text("/user/username");
    let account = user.strip_prefix("system:serviceaccount:").and_then(|account| account.split_once(':'));
    let is_cluster = ["kube-", "kubelet"].iter().any(|start| event.text("/userAgent").starts_with(start));
    match account {
        Some((EXPLORER_NAMESPACE, RUNNER_ACCOUNT)) => {
            Actor::Command(extra("credential-id").unwrap_or_default().trim_start_matches("JTI=").into())
        }
        Some((EXPLORER_NAMESPACE, PLAIN_HELM_ACCOUNT)) => Actor::PlainHelm,
        Some((_, "helm-job-operator")) => Actor::Operator,
        Some(_) => Actor::Job(extra("pod-name").unwrap_or(user).into()),
        None if is_cluster => Actor::Cluster,
        None if event.text("/requestURI").contains(CONTROLLER) => Actor::Controller,
        None => Actor::Person,
    }
}

/// The answer to a deletion, or to the write that takes the last finalizer off, is the object as it last was.
fn is_gone(answer: &Value, is_delete: bool) -> bool {
    let is_held = !answer.items("/metadata/finalizers").is_empty()
        || !answer.items("/spec/finalizers").is_empty()
        || answer["metadata"]["deletionGracePeriodSeconds"].as_u64().is_some_and(|seconds| seconds > 0);
    if answer.is_terminating() { !is_held } else { is_delete }
}

/// `None` for a request that wrote no object, and for a line that a killed API server has cut short. The time is that of the request, so a cause precedes its effect.
pub fn read_audit_line(line: &str) -> Option<(Timestamp, Write)> {
    let mut event: Value = serde_json::from_str(line).ok()?;
    let answer = event["responseObject"].take();
    let has_succeeded = event["responseStatus"]["code"].as_u64().is_some_and(|code| code < 300);
    if !has_succeeded
        || event.text("/requestURI").contains("dryRun=")
        || !event.items("/requestObject/dryRun").is_empty()
        || !["", "status"].contains(&event.text("/objectRef/subresource"))
    {
        return None;
    }
    let name = event["objectRef"]["name"].as_str().unwrap_or(answer.name());
    let key = Key::of_resource(event.text("/objectRef/resource"), event.text("/objectRef/namespace"), name);
    let is_delete = event["verb"] == "delete";
    let write = Write {
        actor: actor(&event),
        program: event.text("/userAgent").split('/').next().unwrap_or_default().to_lowercase(),
        key,
        is_delete,
        stored: (!is_gone(&answer, is_delete)).then_some(answer),
    };
    Some((event.text("/requestReceivedTimestamp").parse().expect("a request has a time"), write))
}
