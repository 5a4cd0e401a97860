//! A scripted API server: objects by path, a clock that the test sets, and a log of the writes.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::{Arc, Mutex, MutexGuard},
};

use bytes::Bytes;
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use jiff::{Timestamp, fmt::rfc2822::DateTimePrinter};
use job_runner_core::formats::{manifest::text_at, yaml};
use serde_json::{Value, json};
use tokio::net::TcpListener;

#[derive(Default)]
pub struct State {
    pub objects: BTreeMap<String, Value>,
    /// `METHOD plural/name` of each write that was no dry run.
    pub writes: Vec<String>,
    /// Requests about these plurals are forbidden.
    pub forbidden: Vec<&'static str>,
    pub now: Timestamp,
    versions: u64,
}

#[derive(Clone)]
pub struct Server {
    pub url: String,
    state: Arc<Mutex<State>>,
}

fn status(code: u16, message: &str) -> (u16, Value) {
    (code, json!({"kind": "Status", "status": "Failure", "code": code, "message": message}))
}

fn discovery(path: &str) -> Option<Value> {
    let kinds: &[_] = match path {
        "/api/v1" => &["Secret", "ConfigMap", "Pod"],
        "/version" => &[],
        _ => return None,
    };
    let resource =
        |kind: &&str| json!({"name": format!("{}s", kind.to_lowercase()), "kind": kind, "namespaced": true});
    Some(json!({"resources": Value::from_iter(kinds.iter().map(resource))}))
}

fn is_selected(object: &Value, selector: &str) -> bool {
    selector.split(',').filter(|term| !term.is_empty()).all(|term| {
        let labels = &object["metadata"]["labels"];
        term.split_once('=').map_or(!labels[term].is_null(), |(key, value)| labels[key] == value)
    })
}

impl State {
    /// As if it had been written at `time`.
    pub fn put(&mut self, collection: &str, mut object: Value, time: Timestamp) -> Value {
        self.versions += 1;
        let name = text_at(&object, "/metadata/name").to_owned();
        let stamps = json!({"metadata": {
            "uid": name,
            "resourceVersion": self.versions.to_string(),
            "managedFields": [{"manager": "helm", "time": time.to_string()}],
        }});
        json_patch::merge(&mut object, &stamps);
        self.objects.insert(format!("{collection}/{name}"), object.clone());
        object
    }

    fn list(&self, collection: &str, selector: &str) -> Value {
        let within = self.objects.iter().filter(|(path, _)| path.rsplit_once('/').unwrap().0 == collection);
        let items = within.map(|(_, object)| object).filter(|object| is_selected(object, selector));
        json!({"metadata": {"resourceVersion": self.versions.to_string()}, "items": Value::from_iter(items.cloned())})
    }

    fn answer(
        &mut self,
        method: &Method,
        path: &str,
        query: &BTreeMap<String, String>,
        body: Value,
    ) -> (u16, Value) {
        if let Some(found) = discovery(path) {
            return (200, found);
        }
        if path.ends_with("/selfsubjectaccessreviews") {
            return (201, json!({"spec": {}, "status": {"allowed": true}}));
        }
        if path.ends_with("/selfsubjectrulesreviews") {
            return (
                201,
                json!({"spec": {}, "status": {"incomplete": true, "resourceRules": [], "nonResourceRules": []}}),
            );
        }
        if path.ends_with("/selfsubjectreviews") {
            return (201, json!({"status": {"userInfo": {"username": "someone"}}}));
        }
        let within_namespace =
            path.split_once("/namespaces/").map_or(0, |(_, rest)| rest.matches('/').count());
        let (collection, name) = match within_namespace {
            1 => (path, text_at(&body, "/metadata/name")),
            _ => path.rsplit_once('/').unwrap(),
        };
        let plural = collection.rsplit('/').next().unwrap();
        if self.forbidden.contains(&plural) {
            return status(403, &format!("user cannot create resource \"{plural}\""));
        }
        if method == Method::GET && within_namespace == 1 {
            return (200, self.list(collection, query.get("labelSelector").map_or("", String::as_str)));
        }
        let key = format!("{collection}/{name}");
        let after = match (method, self.objects.get(&key).cloned()) {
            (&Method::POST, Some(_)) => return status(409, "it exists"),
            (&Method::GET, Some(found)) => return (200, found),
            (&Method::DELETE, Some(_)) => None,
            (&Method::POST, None) | (&Method::PUT, Some(_)) => Some(body.clone()),
            (&Method::PATCH, found) if found.is_some() || query.contains_key("force") => {
                let mut object = found.unwrap_or_default();
                json_patch::merge(&mut object, &body);
                Some(object)
            }
            _ => return status(404, "not found"),
        };
        if query.contains_key("dryRun") || body["dryRun"].is_array() {
            return (200, after.unwrap_or(json!({})));
        }
        self.writes.push(format!("{method} {plural}/{name}"));
        match after {
            Some(object) => (200, self.put(collection, object, self.now)),
            None => (200, self.objects.remove(&key).unwrap()),
        }
    }
}

impl Server {
    pub async fn start(now: Timestamp) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Self { url, state: Arc::new(Mutex::new(State { now, ..State::default() })) };
        let serving = server.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let server = serving.clone();
                let service = service_fn(move |request| server.clone().respond(request));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        server
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    async fn respond(self, request: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
        let (head, body) = request.into_parts();
        let body = body.collect().await.unwrap().to_bytes();
        let body = yaml::documents(std::str::from_utf8(&body).unwrap()).unwrap().pop().unwrap_or_default();
        let query = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes())
            .into_owned()
            .collect();
        let mut state = self.state();
        let (code, answer) = state.answer(&head.method, head.uri.path(), &query, body);
        let date = DateTimePrinter::new().timestamp_to_rfc9110_string(&state.now).unwrap();
        Ok(Response::builder().status(code).header("date", date).body(answer.to_string().into()).unwrap())
    }
}
