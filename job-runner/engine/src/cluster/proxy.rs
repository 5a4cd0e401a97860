//! A way to the API server on loopback, at which helm's requests can be held up or refused, or its answers
//! edited.
//!
//! It lends this run's login to whoever knows its address. That holds a random word, is told to one helm in a private
//! file, and is dead once that helm has ended.

use std::{cell::Cell, convert::Infallible, net::Ipv4Addr};

use futures::{StreamExt, stream::FuturesUnordered};
use http::{Method, Request, Response, StatusCode, Uri, header};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use job_runner_core::{Failure, Result};
use kube::client::Body;
use percent_encoding::percent_decode_str;
use ring::rand::{SystemRandom, generate};
use serde_json::{Value, json};
use tokio::{
    net::{TcpListener, TcpSocket, TcpStream},
    sync::{Semaphore, SemaphorePermit},
};

use super::{Connection, Reader, api_error};
use crate::transaction::access::WriteAccess;

/// Helm creates all objects of a kind at once, and each request takes two sockets.
const MOST_UNANSWERED: usize = 32;
const BACKLOG: u32 = 4096;

/// What helm asks for.
pub struct Call<'a> {
    pub method: &'a Method,
    /// Decoded, and without the query.
    pub path: &'a str,
    pub body: &'a [u8],
}

pub struct Proxy<'a> {
    cluster: &'a Reader,
    listener: TcpListener,
    prefix: String,
    /// For the helm that is to go through it.
    pub connection: Connection,
    /// If set, helm may only read, and this changes each answer that `lookup` may get.
    edit: Option<&'a dyn Fn(&mut Value)>,
}

/// Helm finds its own records by their labels, which `lookup` cannot do.
fn may_be_lookup(target: &Uri) -> bool {
    let steps = Vec::from_iter(target.path().split('/'));
    matches!(steps[..], ["", "api", _, _, ..] | ["", "apis", _, _, _, ..])
        && !target.query().unwrap_or_default().split('&').any(|pair| pair.starts_with("labelSelector="))
}

async fn edited(response: Response<Body>, edit: &dyn Fn(&mut Value)) -> Response<Body> {
    let (mut head, body) = response.into_parts();
    let bytes = body.collect_bytes().await.unwrap_or_default();
    let Ok(mut answer) = serde_json::from_slice(&bytes) else {
        return status(StatusCode::BAD_GATEWAY, "the answer is not JSON");
    };
    edit(&mut answer);
    head.headers.remove(header::CONTENT_LENGTH);
    Response::from_parts(head, Body::from(answer.to_string().into_bytes()))
}

fn status(code: StatusCode, message: &str) -> Response<Body> {
    let status = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code.as_u16(), "message": message});
    let mut response = Response::new(Body::from(status.to_string().into_bytes()));
    *response.status_mut() = code;
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static("application/json"));
    response
}

fn listen() -> std::io::Result<TcpListener> {
    let socket = TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    socket.listen(BACKLOG)
}

impl<'a> Proxy<'a> {
    pub fn open(_: &WriteAccess, cluster: &'a Reader, direct: &Connection) -> Result<Self> {
        Self::new(cluster, direct, None)
    }

    pub fn for_reading(
        cluster: &'a Reader,
        direct: &Connection,
        edit: &'a dyn Fn(&mut Value),
    ) -> Result<Self> {
        Self::new(cluster, direct, Some(edit))
    }

    fn new(cluster: &'a Reader, direct: &Connection, edit: Option<&'a dyn Fn(&mut Value)>) -> Result<Self> {
        let listener = listen().map_err(|error| {
            let message =
                format!("cannot listen on 127.0.0.1, which helm's hooks and `recreate` need: {error}");
            Failure::new(helm_job_api::Reason::InternalError, message, "run where loopback is up")
        })?;
        let word: [u8; 16] = generate(&SystemRandom::new()).expect("the system has randomness").expose();
        let prefix = format!("/{}", hex::encode(word));
        let connection = direct.by_way_of(format!("http://{}{prefix}", listener.local_addr()?));
        Ok(Self { cluster, listener, prefix, connection, edit })
    }

    /// Forwards each call once `admit` has passed it; an `Err` is what helm is told instead. Never returns.
    pub async fn serve<T>(&self, admit: impl AsyncFn(Call<'_>) -> Result<(), String>) -> T {
        let permits = Semaphore::new(MOST_UNANSWERED);
        let accept = async || (permits.acquire().await.ok(), self.listener.accept().await);
        let mut open = FuturesUnordered::new();
        loop {
            tokio::select! {
                (permit, Ok((stream, _))) = accept() => open.push(self.serve_one(stream, permit, &admit)),
                Some(()) = open.next() => {}
                else => tokio::time::sleep(std::time::Duration::from_millis(50)).await,
            }
        }
    }

    /// A connection carries one request. A watch gives its permit back once it has begun.
    async fn serve_one(
        &self,
        stream: TcpStream,
        permit: Option<SemaphorePermit<'_>>,
        admit: &impl AsyncFn(Call<'_>) -> Result<(), String>,
    ) {
        let _ = stream.set_nodelay(true);
        let permit = &Cell::new(permit);
        let service = service_fn(|request| async move {
            let response = self.answer(request, admit).await;
            permit.take();
            Ok::<_, Infallible>(response)
        });
        let mut server = http1::Builder::new();
        server.keep_alive(false).timer(TokioTimer::new());
        // Helm reports a connection that breaks.
        let _ = server.serve_connection(TokioIo::new(stream), service).await;
    }

    async fn answer(
        &self,
        request: Request<Incoming>,
        admit: &impl AsyncFn(Call<'_>) -> Result<(), String>,
    ) -> Response<Body> {
        let (mut head, body) = request.into_parts();
        let target =
            head.uri.path_and_query().and_then(|it| it.as_str().strip_prefix(&self.prefix)?.parse().ok());
        let Some(target) = target else { return status(StatusCode::NOT_FOUND, "not found") };
        let Ok(body) = body.collect().await.map(|body| body.to_bytes()) else {
            return status(StatusCode::BAD_REQUEST, "the request was cut short");
        };
        if self.edit.is_some() && head.method != Method::GET {
            return status(StatusCode::FORBIDDEN, "this helm may only read");
        }
        let edit = self.edit.filter(|_| may_be_lookup(&target));
        if edit.is_some() {
            head.headers.remove(header::ACCEPT_ENCODING);
            head.headers.insert(header::ACCEPT, header::HeaderValue::from_static("application/json"));
        }
        head.uri = target;
        let path = percent_decode_str(head.uri.path()).decode_utf8_lossy();
        if let Err(cause) = admit(Call { method: &head.method, path: &path, body: &body }).await {
            return status(StatusCode::FORBIDDEN, &cause);
        }
        for name in [header::HOST, header::CONNECTION, header::CONTENT_LENGTH, header::TRANSFER_ENCODING] {
            head.headers.remove(name);
        }
        match self.cluster.client_without_retries.send(Request::from_parts(head, body.into())).await {
            Ok(response) if let Some(edit) = edit => edited(response, edit).await,
            Ok(response) => response,
            Err(error) => {
                status(StatusCode::BAD_GATEWAY, &format!("cluster unreachable: {}", api_error(error).message))
            }
        }
    }
}
