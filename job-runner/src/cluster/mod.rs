//! The API server, spoken to as JSON: charts can hold any kind.

mod config;
mod discovery;

use std::{cell::RefCell, collections::HashMap, rc::Rc, time::Duration};

pub use config::{Connection, LazyCluster};
pub use discovery::Resource;
use futures::{Stream, StreamExt, TryStreamExt};
use helm_job_api::Reason;
use kube::api::WatchEvent;
use serde_json::{Value, json};

use crate::{Failure, failure::with_causes};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// How long an API server that is starting may forbid what it will allow.
pub const STARTUP: Duration = Duration::from_secs(2);
const JSON: &str = "application/json";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

const CREDENTIALS_HINT: &str = "renew the kubeconfig's credentials";
pub const FORBIDDEN_HINT: &str = "give the account that right: `job-runner rbac` prints what the chart needs, for \
    serviceAccountName; a HelmChart in a trusted namespace can set rbac.rules or rbac.scope: Cluster";

#[derive(Clone)]
pub struct Cluster {
    pub client: kube::Client,
    /// The resources of each group version asked about so far.
    resources: Rc<RefCell<HashMap<String, Vec<Resource>>>>,
}

#[derive(Clone, Debug)]
pub struct ApiError {
    /// The HTTP status, or 0 if there was no answer.
    pub code: u16,
    pub message: String,
}

pub type ApiResult<T> = Result<T, ApiError>;

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self { code: status.code, message: status.message },
            other => Self { code: 0, message: with_causes(&other) },
        }
    }
}

impl From<ApiError> for Failure {
    fn from(ApiError { code, message }: ApiError) -> Self {
        match code {
            401 => {
                Self::new(Reason::Unauthorized, format!("the API server said: {message}"), CREDENTIALS_HINT)
            }
            403 if is_about_rights(&message) => Self::new(Reason::Forbidden, message, FORBIDDEN_HINT),
            400..429 => Self::new(
                Reason::ApplyFailed,
                message,
                "correct what the API server rejected and apply again",
            ),
            _ => Self::new(
                Reason::ClusterUnreachable,
                format!("the API server failed to answer: {message}"),
                "check the cluster and --kubeconfig, then try again",
            ),
        }
    }
}

/// Makes a rejected token retryable: a Job's is void once its pod or account is deleted, and the next is new.
pub fn with_token_of_job(failure: Failure) -> Failure {
    if failure.hint != CREDENTIALS_HINT {
        return failure;
    }
    let hint =
        "the Job's pod or account was deleted, or the API server was starting; another run gets a new token";
    Failure { hint: hint.into(), retryable: true, ..failure }
}

/// Quotas and admission also answer "forbidden".
pub fn is_about_rights(message: &str) -> bool {
    message.contains("attempting to grant RBAC")
        || message.contains(" cannot ") && message.contains(" resource \"")
}

#[derive(Clone, Copy, PartialEq)]
pub enum Write {
    Real,
    DryRun,
}

/// The path of a collection, in one namespace or in all.
pub fn collection(api_version: &str, plural: &str, namespace: Option<&str>) -> String {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let scope = namespace.map(|name| format!("/namespaces/{}", encode(name))).unwrap_or_default();
    format!("/{root}/{api_version}{scope}/{plural}")
}

pub fn object_path(api_version: &str, plural: &str, namespace: Option<&str>, name: &str) -> String {
    format!("{}/{}", collection(api_version, plural, namespace), encode(name))
}

pub fn namespace_path(name: &str) -> String {
    object_path("v1", "namespaces", None, name)
}

pub fn secret_path(namespace: &str, name: &str) -> String {
    object_path("v1", "secrets", Some(namespace), name)
}

/// The query of a list that has only the objects with these labels.
pub fn labelled(selector: &str) -> String {
    format!("labelSelector={}", encode(selector))
}

pub fn encode(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}

/// Runs a request for each item, several at a time, and keeps their order.
pub async fn for_all<Item, T, E>(
    items: impl IntoIterator<Item = Item>,
    request: impl AsyncFn(Item) -> Result<T, E>,
) -> Result<Vec<T>, E> {
    futures::stream::iter(items).map(|item| request(item)).buffered(8).try_collect().await
}

/// Gives any call of the API server a time limit.
pub async fn in_time<T>(call: impl Future<Output = kube::Result<T>>) -> ApiResult<T> {
    match tokio::time::timeout(REQUEST_TIMEOUT, call).await {
        Ok(result) => Ok(result?),
        Err(_) => Err(ApiError { code: 0, message: format!("no answer in {} s", REQUEST_TIMEOUT.as_secs()) }),
    }
}

fn unsendable(path: &str, error: &http::Error) -> ApiError {
    ApiError { code: 400, message: format!("cannot ask for {path}: {error}") }
}

fn found<T>(result: ApiResult<T>) -> ApiResult<Option<T>> {
    match result {
        Err(ApiError { code: 404, .. }) => Ok(None),
        other => other.map(Some),
    }
}

impl Cluster {
    async fn text(&self, method: &str, path: &str, media: &str, body: Option<&Value>) -> ApiResult<String> {
        let request = http::Request::builder().method(method).uri(path);
        let request = request.header(if body.is_some() { "content-type" } else { "accept" }, media);
        let request = request
            .body(body.map(Value::to_string).unwrap_or_default().into_bytes())
            .map_err(|error| unsendable(path, &error))?;
        in_time(self.client.request_text(request)).await
    }

    async fn send(&self, method: &str, path: &str, media: &str, body: Option<&Value>) -> ApiResult<Value> {
        serde_json::from_str(&self.text(method, path, media, body).await?).map_err(|error| ApiError {
            code: 0,
            message: format!("the answer for {path} is not JSON: {error}"),
        })
    }

    pub async fn get(&self, path: &str) -> ApiResult<Option<Value>> {
        found(self.send("GET", path, JSON, None).await)
    }

    pub async fn get_metadata(&self, path: &str) -> ApiResult<Option<Value>> {
        found(self.send("GET", path, METADATA, None).await)
    }

    pub async fn log_tail(&self, pod_path: &str, container: &str, previous: bool) -> ApiResult<String> {
        let path = format!("{pod_path}/log?container={}&tailLines=10&previous={previous}", encode(container));
        self.text("GET", &path, "*/*", None).await
    }

    /// `query` is empty or encoded, as by [`labelled`]. A missing collection is empty.
    pub async fn list(&self, collection: &str, query: &str) -> ApiResult<Vec<Value>> {
        let mut items = Vec::new();
        self.scan(collection, query, JSON, |item| items.push(item)).await?;
        Ok(items)
    }

    pub async fn list_metadata(&self, collection: &str, query: &str) -> ApiResult<Vec<Value>> {
        let mut items = Vec::new();
        self.scan(collection, query, METADATA_LIST, |item| items.push(item)).await?;
        Ok(items)
    }

    /// Visits every object of a collection, holding one page at a time.
    pub async fn visit(&self, collection: &str, visit: impl FnMut(Value)) -> ApiResult<()> {
        self.scan(collection, "", JSON, visit).await
    }

    async fn scan(
        &self,
        collection: &str,
        query: &str,
        media: &str,
        mut visit: impl FnMut(Value),
    ) -> ApiResult<()> {
        let mut next = String::new();
        loop {
            let path = format!("{collection}?limit=250&continue={next}&{query}");
            let Some(mut page) = found(self.send("GET", &path, media, None).await)? else { return Ok(()) };
            page["items"].as_array_mut().map(std::mem::take).into_iter().flatten().for_each(&mut visit);
            next = encode(page["metadata"]["continue"].as_str().unwrap_or_default());
            if next.is_empty() {
                return Ok(());
            }
        }
    }

    /// What happens to a collection from now on. A watch that names no version would first be sent every object.
    pub async fn changes(
        &self,
        collection: &str,
        query: &str,
    ) -> ApiResult<impl Stream<Item = kube::Result<WatchEvent<Value>>> + use<>> {
        let page = self.send("GET", &format!("{collection}?limit=1"), METADATA_LIST, None).await?;
        let now = encode(page["metadata"]["resourceVersion"].as_str().unwrap_or_default());
        let path = format!("{collection}?watch=true&resourceVersion={now}&{query}");
        let request =
            http::Request::get(&path).body(Vec::new()).map_err(|error| unsendable(&path, &error))?;
        in_time(self.client.request_events(request)).await
    }

    /// Server-side apply as helm's own field manager, so that helm never conflicts with it.
    pub async fn apply(&self, path: &str, object: &Value, write: Write) -> ApiResult<Value> {
        let dry_run = if write == Write::DryRun { "&dryRun=All" } else { "" };
        let path = format!("{path}?fieldManager=helm&force=true{dry_run}");
        self.send("PATCH", &path, "application/apply-patch+yaml", Some(object)).await
    }

    pub async fn merge_patch(&self, path: &str, patch: &Value) -> ApiResult<Value> {
        self.send("PATCH", &format!("{path}?fieldManager=helm"), "application/merge-patch+json", Some(patch))
            .await
    }

    pub async fn create(&self, collection: &str, object: &Value) -> ApiResult<Value> {
        self.send("POST", &format!("{collection}?fieldManager=helm"), JSON, Some(object)).await
    }

    pub async fn replace(&self, path: &str, object: &Value) -> ApiResult<Value> {
        self.send("PUT", &format!("{path}?fieldManager=helm"), JSON, Some(object)).await
    }

    /// An object that is gone already is no error.
    pub async fn delete(&self, path: &str, write: Write) -> ApiResult<()> {
        let mut options = json!({"propagationPolicy": "Background"});
        if write == Write::DryRun {
            options["dryRun"] = json!(["All"]);
        }
        found(self.send("DELETE", path, JSON, Some(&options)).await).map(drop)
    }

    /// Whether this account may use a verb on a cluster-wide resource; an empty name means all.
    pub async fn may(&self, verb: &str, group: &str, resource: &str, name: &str) -> ApiResult<bool> {
        self.review(json!({"verb": verb, "group": group, "resource": resource, "name": name})).await
    }

    async fn review(&self, attributes: Value) -> ApiResult<bool> {
        let reviews = collection("authorization.k8s.io/v1", "selfsubjectaccessreviews", None);
        let review = self.create(&reviews, &json!({"spec": {"resourceAttributes": attributes}})).await?;
        Ok(review["status"]["allowed"] == true)
    }

    /// Makes a `Forbidden` retryable if the API server now allows what it refused.
    pub async fn confirm_forbidden(&self, failure: Failure) -> Failure {
        let Some(attributes) =
            refused_access(&failure.message).filter(|_| failure.reason == Reason::Forbidden)
        else {
            return failure;
        };
        tokio::time::sleep(STARTUP).await;
        match self.review(attributes).await {
            Ok(false) => failure,
            _ => Failure::new(
                Reason::ClusterUnreachable,
                failure.message,
                "the API server refused this only for a moment; try again",
            ),
        }
    }
}

/// What a refusal by RBAC was about, as the attributes of an access review.
fn refused_access(message: &str) -> Option<Value> {
    let (before, after) = message.split_once(" resource \"")?;
    let quoted =
        |label| after.split_once(label).and_then(|(_, rest)| rest.split('"').next()).unwrap_or_default();
    let resource = after.split('"').next()?;
    let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    Some(json!({
        "verb": before.rsplit_once(" cannot ")?.1, "resource": resource, "subresource": subresource,
        "group": quoted("in API group \""), "namespace": quoted("in the namespace \""),
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_tells_what_to_ask_about() {
        let message = r#"x is forbidden: User "u" cannot watch resource "deployments/scale" in API group "apps" in the namespace "n""#;
        let expected = json!({"verb": "watch", "resource": "deployments", "subresource": "scale", "group": "apps", "namespace": "n"});
        assert_eq!(refused_access(message), Some(expected));
        assert_eq!(refused_access("is attempting to grant RBAC permissions not currently held"), None);
    }
}
