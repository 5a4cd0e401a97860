//! A way to the API server that answers job-runner as a server does that starts or lags, for a path that a test picks.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    body::Body,
    extract::Request,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::json;
use tokio::{net::TcpListener, task::JoinHandle};

use crate::{Namespace, admin_client, runtime};

/// What `/readyz` of a real server answers, in this order, while it starts.
const STARTING: [StatusCode; 3] =
    [StatusCode::FORBIDDEN, StatusCode::INTERNAL_SERVER_ERROR, StatusCode::INTERNAL_SERVER_ERROR];
const FAILED_CHECKS: &str = "[+]ping ok\n[-]informer-sync failed: reason withheld\nreadyz check failed\n";

#[derive(Default)]
struct State {
    /// The end of the path that is refused.
    refused: Option<String>,
    /// What `/readyz` has yet to answer. The refusal ends with the last of these.
    unready_answers: VecDeque<StatusCode>,
    has_refused: bool,
    /// The end of a path that is not found, and for how many more requests.
    unserved: Option<(String, u32)>,
    /// Parts of paths that have yet to be asked for, in order, and what happens before the last is passed on.
    interruption: Option<(VecDeque<String>, Action)>,
}

type Action = Box<dyn FnOnce() + Send>;

impl State {
    fn due_action(&mut self, path: &str) -> Option<Action> {
        let (parts, _) = self.interruption.as_mut()?;
        parts.pop_front_if(|part| path.contains(&*part));
        self.interruption.take_if(|(parts, _)| parts.is_empty()).map(|(_, action)| action)
    }

    fn own_answer(&mut self, path: &str) -> Option<Response> {
        if path == "/readyz" {
            let status = self.unready_answers.pop_front()?;
            self.refused.take_if(|_| self.unready_answers.is_empty());
            let is_forbidden = status == StatusCode::FORBIDDEN;
            return Some(if is_forbidden {
                forbidden(path)
            } else {
                (status, FAILED_CHECKS).into_response()
            });
        }
        if let Some((_, left)) = self.unserved.as_mut().filter(|(end, left)| path.ends_with(end) && *left > 0)
        {
            *left -= 1;
            self.has_refused = true;
            return Some((StatusCode::NOT_FOUND, "404 page not found").into_response());
        }
        self.refused.as_ref().filter(|end| path.ends_with(*end))?;
        self.has_refused = true;
        Some(forbidden(path))
    }
}

pub struct ApiFront {
    /// The path of a kubeconfig that leads here, with the administrator's rights.
    pub kubeconfig: String,
    state: Arc<Mutex<State>>,
    task: JoinHandle<()>,
}

fn forbidden(path: &str) -> Response {
    let message = format!(r#"forbidden: User "admin" cannot get resource "{path}""#);
    let status = json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "reason": "Forbidden", "code": 403, "message": message});
    (StatusCode::FORBIDDEN, status.to_string()).into_response()
}

async fn pass_on(client: &kube::Client, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    for header in ["host", "accept-encoding"] {
        head.headers.remove(header);
    }
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    client.send(http::Request::from_parts(head, body.into())).await.unwrap().map(Body::new)
}

impl ApiFront {
    pub fn start(ns: &Namespace) -> Self {
        let (state, client) = (Arc::new(Mutex::new(State::default())), admin_client());
        let shared = state.clone();
        let router = Router::new().fallback(async move |request: Request| {
            let agent = request.headers().get("user-agent");
            let is_ours = agent.is_some_and(|agent| agent.as_bytes().starts_with(b"job-runner/"));
            let own_answer =
                if is_ours { shared.lock().unwrap().own_answer(request.uri().path()) } else { None };
            let action = shared.lock().unwrap().due_action(request.uri().path());
            if let Some(action) = action {
                tokio::task::spawn_blocking(action).await.unwrap();
            }
            match own_answer {
                Some(answer) => answer,
                None => pass_on(&client, request).await,
            }
        });
        let listener = runtime().block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "front",
            "clusters": [{"name": "front", "cluster": {"server": format!("http://{}", listener.local_addr().unwrap())}}],
            "users": [{"name": "front", "user": {}}],
            "contexts": [{"name": "front", "context": {"cluster": "front", "user": "front"}}],
        });
        let task = runtime().spawn(async { axum::serve(listener, router).await.unwrap() });
        Self { kubeconfig: ns.file("front-kubeconfig", config.to_string()), state, task }
    }

    /// Refuses paths with this end, though the server is ready.
    pub fn refuse(&self, end_of_path: &str) {
        *self.state.lock().unwrap() = State { refused: Some(end_of_path.into()), ..State::default() };
    }

    /// Refuses them until job-runner has waited for `/readyz`.
    pub fn refuse_while_starting(&self, end_of_path: &str) {
        self.refuse(end_of_path);
        self.state.lock().unwrap().unready_answers = STARTING.into();
    }

    /// Does not find paths with this end at first, as when discovery is ahead of a CRD's new version.
    pub fn serve_late(&self, end_of_path: &str) {
        self.state.lock().unwrap().unserved = Some((end_of_path.into(), 3));
    }

    /// Awaits requests whose paths have these parts, in order, and does `action` before it passes on the last.
    pub fn before(&self, parts: &[&str], action: impl FnOnce() + Send + 'static) {
        let parts = parts.iter().map(ToString::to_string).collect();
        self.state.lock().unwrap().interruption = Some((parts, Box::new(action)));
    }

    pub fn has_refused(&self) -> bool {
        self.state.lock().unwrap().has_refused
    }
}

impl Drop for ApiFront {
    fn drop(&mut self) {
        self.task.abort();
    }
}
