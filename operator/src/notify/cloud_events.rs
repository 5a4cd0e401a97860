//! CloudEvents 1.0 over HTTP: one event in structured mode, and several in batched mode.

use helm_job_api::names::API_VERSION;
use serde_json::{Value, json};

use crate::context::deliveries::Message;

const TYPE_PREFIX: &str = "com.github.kloudlite.helm.";

fn event(message: &Message) -> Value {
    let Message { is_of_pipeline, key, notice, .. } = message;
    let kind = if *is_of_pipeline { "HelmPipeline" } else { "HelmChart" };
    let mut data = json!(notice);
    if let Some(fields) = data.as_object_mut() {
        fields.retain(|field, _| !["number", "kind", "at", "receivers"].contains(&field.as_str()));
    }
    (data["kind"], data["namespace"], data["name"]) = (json!(kind), json!(key.namespace), json!(key.name));
    json!({
        "specversion": "1.0",
        "id": message.id(),
        "source": format!("/apis/{API_VERSION}/namespaces/{}/{}s/{}", key.namespace, kind.to_lowercase(), key.name),
        "type": format!("{TYPE_PREFIX}{}", notice.kind),
        "subject": key.to_string(),
        "time": notice.at,
        "datacontenttype": "application/json",
        "data": data,
    })
}

/// With its media type.
pub fn body(messages: &[Message]) -> (&'static str, Value) {
    match messages {
        [only] => ("application/cloudevents+json; charset=utf-8", event(only)),
        _ => ("application/cloudevents-batch+json; charset=utf-8", messages.iter().map(event).collect()),
    }
}
