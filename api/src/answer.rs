//! Reading the API server's answers. Go takes much that our types do not, such as deep nesting, the year
//! 10000 or a large port, and anyone who may write an object can put that in it.
//!
//! Nothing here puts any of an answer into an error, as an answer may hold passwords.

use kube_core::ObjectMeta;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::{Path, Segment};

use crate::{json::Node, names::LAST_APPLIED_ANNOTATION};

/// The deepest that serde_json reads.
const DEPTH: usize = 127;
/// How many unreadable fields are dropped from one object, as each costs another reading.
const DROPS: usize = 32;

/// Removes the field at a path, or the nearest one above it.
fn drop_field(mut object: &mut Value, path: &Path) -> Option<()> {
    let segments: Vec<_> = path.iter().collect();
    let last_key = segments.iter().rposition(|segment| matches!(segment, Segment::Map { .. }))?;
    for segment in &segments[..last_key] {
        object = match segment {
            Segment::Map { key } => object.get_mut(key)?,
            Segment::Seq { index } => object.get_mut(index)?,
            _ => return None,
        };
    }
    object.as_object_mut()?.remove(&segments[last_key].to_string()).map(drop)
}

/// One object, without what is nested too deeply and without any field that its type cannot hold.
pub fn decode<T: DeserializeOwned>(text: &str) -> Option<T> {
    if let Ok(whole) = serde_json::from_str(text) {
        return Some(whole);
    }
    let mut object = Node::parse(&Node::parse(text)?.cut_at(DEPTH))?.to_value();
    for _ in 0..DROPS {
        match serde_path_to_error::deserialize(&object) {
            Ok(readable) => return Some(readable),
            Err(error) => drop_field(&mut object, error.path())?,
        }
    }
    None
}

/// The JSON of a map with only some of its fields.
pub fn with_fields(map: Node, is_used: impl Fn(&str) -> bool) -> String {
    let mut text = String::from("{");
    for (key, value) in map.fields().filter(|(key, _)| is_used(key)) {
        let comma = if text.len() > 1 { "," } else { "" };
        let key = serde_json::to_string(&key).expect("a string is JSON");
        text.extend([comma, &key, ":", value.as_str()]);
    }
    text + "}"
}

/// An object's metadata, without the two parts that repeat the rest of the object.
pub fn metadata(object: Node) -> ObjectMeta {
    let text = object.get("metadata").map(|metadata| with_fields(metadata, |key| key != "managedFields"));
    let mut metadata: ObjectMeta = text.and_then(|text| decode(&text)).unwrap_or_default();
    if let Some(annotations) = &mut metadata.annotations {
        annotations.remove(LAST_APPLIED_ANNOTATION);
    }
    metadata
}

/// Why a request failed. Of the answer it has only the message of a `Status`.
#[cfg(feature = "client")]
pub fn cause(error: &kube::Error) -> String {
    match error {
        // This is how kube hands on any other body, such as a proxy's page.
        kube::Error::Api(status) if status.reason == "Failed to parse error data" => {
            format!("HTTP status {}, with no message from the API server", status.code)
        }
        kube::Error::Api(status) => status.message.clone(),
        kube::Error::SerdeError(_) | kube::Error::FromUtf8(_) => "the answer cannot be read".into(),
        other => crate::text::with_causes(other),
    }
}

#[cfg(all(test, feature = "client"))]
mod tests {
    use k8s_openapi::api::core::v1::Pod;
    use kube::{Api, Client, client::Body};
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_fields_that_cannot_be_read_are_lost() {
        let deep = format!("{}{{}}{}", r#"{"f:a":"#.repeat(500), "}".repeat(500));
        let text = format!(
            r#"{{"metadata": {{"name": "p", "deletionTimestamp": "10000-01-01T00:00:00Z", "managedFields": [{{"manager": "m", "fieldsV1": {deep}}}]}},
            "spec": {{"containers": [{{"name": "c", "ports": [{{"containerPort": 4294967296}}]}}]}}, "status": {{"phase": "Running"}}}}"#
        );
        let pod: Pod = decode(&text).unwrap();
        assert_eq!(pod.status.unwrap().phase.as_deref(), Some("Running"));
        assert_eq!(pod.spec.unwrap().containers[0].name, "c");
        assert_eq!(pod.metadata.managed_fields.unwrap()[0].manager.as_deref(), Some("m"));
        assert_eq!(json!(metadata(Node::parse(&text).unwrap())), json!({"name": "p"}));
    }

    #[tokio::test]
    async fn an_error_holds_nothing_of_the_body() {
        for (code, body) in [(502, "<html>hunter2</html>"), (200, r#"{"metadata": "hunter2"}"#)] {
            let answer = move |_| async move {
                http::Response::builder().status(code).body(Body::from(body.as_bytes().to_vec()))
            };
            let pods = Api::<Pod>::default_namespaced(Client::new(tower::service_fn(answer), "a"));
            let error = pods.get("p").await.unwrap_err();
            assert!(error.to_string().contains("hunter2") && !cause(&error).contains("hunter2"), "{error}");
        }
    }
}
