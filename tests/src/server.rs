//! A web server that tests and pods can both reach: a chart repository, or whatever a test scripts.

use std::{
    collections::{HashMap, VecDeque},
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    body::Bytes,
    extract::Request,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Redirect, Response},
    serve::Listener,
};
use serde_json::{Value, json};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinHandle,
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use crate::{Chart, env, runtime, sha256};

#[derive(Default)]
struct State {
    files: HashMap<String, Bytes>,
    redirects: HashMap<String, String>,
    next_pages: HashMap<String, String>,
    upstream: Option<String>,
    failures: VecDeque<u16>,
    required_authorization: Option<String>,
    challenge: Option<String>,
    requests: Vec<Seen>,
    index: Value,
    repository: Option<std::path::PathBuf>,
    responder: Option<fn(Value) -> Value>,
}

#[derive(Clone, Debug)]
pub struct Seen {
    pub path: String,
    pub query: String,
    pub authorization: Option<String>,
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// Stops answering when it is dropped.
pub struct Server {
    pub url: String,
    state: Arc<Mutex<State>>,
    task: JoinHandle<()>,
}

struct TlsListener(TcpListener, TlsAcceptor);

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, Self::Addr) {
        loop {
            let (stream, address) = Listener::accept(&mut self.0).await;
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, address);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

fn answer(state: &mut State, request: &http::request::Parts, body: Bytes) -> Response {
    let (uri, headers) = (&request.uri, &request.headers);
    let (path, query) = (uri.path(), uri.query().unwrap_or_default().into());
    let authorization = headers.get("authorization").map(|value| value.to_str().unwrap().to_owned());
    state.requests.push(Seen {
        path: path.into(),
        query,
        authorization: authorization.clone(),
        headers: headers.clone(),
        body: body.clone(),
    });
    if let Some(status) = state.failures.pop_front() {
        let body = json!({"errors": [{"code": "DENIED", "message": format!("the test's own {status}")}]});
        return (StatusCode::from_u16(status).unwrap(), body.to_string()).into_response();
    }
    if state.required_authorization.is_some() && state.required_authorization != authorization {
        let challenge = state.challenge.as_deref().unwrap_or("Basic realm=\"charts\"");
        return (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)]).into_response();
    }
    if let Some(target) = state.redirects.get(path) {
        return (StatusCode::FOUND, [("location", target.clone())]).into_response();
    }
    if let Some(responder) = state.responder {
        let answer = responder(serde_json::from_slice(&body).unwrap_or_default());
        return ([("content-type", "application/json")], answer.to_string()).into_response();
    }
    if let Some(repository) = &state.repository {
        return crate::git::answer_with_backend(repository, request, &body);
    }
    let link = state.next_pages.get(path).map(|next| [("link", format!("<{next}>; rel=\"next\""))]);
    match (state.files.get(path), &state.upstream) {
        (Some(content), _) => (link, content.clone()).into_response(),
        (None, Some(upstream)) => Redirect::temporary(&format!("{upstream}{uri}")).into_response(),
        (None, None) => StatusCode::NOT_FOUND.into_response(),
    }
}

impl Server {
    pub fn start() -> Self {
        Self::start_with(None)
    }

    pub fn start_with(tls: Option<rustls::ServerConfig>) -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        let router = Router::new().fallback(async move |request: Request| {
            let (request, body) = request.into_parts();
            let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
            answer(&mut shared.lock().unwrap(), &request, body)
        });
        let listener = runtime().block_on(TcpListener::bind("0.0.0.0:0")).unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}:{}", env("E2E_HOST"), listener.local_addr().unwrap().port());
        let task = runtime().spawn(async {
            match tls {
                Some(config) => axum::serve(TlsListener(listener, Arc::new(config).into()), router).await,
                None => axum::serve(listener, router).await,
            }
            .unwrap();
        });
        Self { url, state, task }
    }

    /// Serves a file and gives its URL.
    pub fn file(&self, path: &str, content: impl Into<Vec<u8>>) -> String {
        self.state.lock().unwrap().files.insert(format!("/{path}"), content.into().into());
        format!("{}/{path}", self.url)
    }

    /// Adds a chart to index.yaml and gives a `spec.chart` for this version.
    pub fn publish(&self, chart: &Chart) -> Value {
        let version = chart.metadata["version"].as_str().unwrap();
        let path = format!("{}-{version}.tgz", chart.name());
        self.file(&path, chart.archive());
        let mut entry = chart.metadata.clone();
        entry["urls"] = json!([path]);
        entry["digest"] = sha256(&chart.archive())["sha256:".len()..].into();
        let mut state = self.state.lock().unwrap();
        let mut entries = state.index["entries"][chart.name()].as_array().cloned().unwrap_or_default();
        entries.retain(|other| other["version"] != version);
        entries.push(entry);
        state.index["entries"][chart.name()] = entries.into();
        state.index["apiVersion"] = "v1".into();
        let index = serde_saphyr::to_string(&state.index).unwrap();
        state.files.insert("/index.yaml".into(), index.into());
        json!({"url": self.url, "name": chart.name(), "version": version})
    }

    /// Serves a git repository in place of any files, and gives its URL.
    pub fn serve_git(&self, repository: &crate::Repository) -> String {
        self.state.lock().unwrap().repository = Some(repository.folder.clone());
        format!("{}/repo", self.url)
    }

    /// Answers every request's JSON with this, in place of any files.
    pub fn respond_with(&self, responder: fn(Value) -> Value) {
        self.state.lock().unwrap().responder = Some(responder);
    }

    pub fn redirect(&self, path: &str, target: &str) {
        self.state.lock().unwrap().redirects.insert(format!("/{path}"), target.into());
    }

    /// Redirects every request for a file that it lacks to the same path at `url`.
    pub fn stand_before(&self, url: &str) {
        self.state.lock().unwrap().upstream = Some(url.into());
    }

    /// Gives the file at `path` a `Link` header, as a registry does a page of a list.
    pub fn continue_at(&self, path: &str, next: &str) {
        self.state.lock().unwrap().next_pages.insert(format!("/{path}"), format!("/{next}"));
    }

    /// Answers the next requests with these statuses, and an error as a registry writes it.
    pub fn fail_next(&self, statuses: &[u16]) {
        self.state.lock().unwrap().failures = statuses.iter().copied().collect();
    }

    pub fn require_authorization(&self, header: &str) {
        self.state.lock().unwrap().required_authorization = Some(header.into());
    }

    /// Sets the `WWW-Authenticate` header of a refusal.
    pub fn challenge_with(&self, challenge: &str) {
        self.state.lock().unwrap().challenge = Some(challenge.into());
    }

    /// The requests since the last call.
    pub fn take_requests(&self) -> Vec<Seen> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
    }
}
