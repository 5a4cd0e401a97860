//! HTTP with time limits and retries, where credentials go only to the origin they belong to.

use std::{cell::RefCell, collections::HashMap, error::Error, time::Duration};

use base64::prelude::*;
use helm_job_api::{Reason, report::cut_middle, text::one_line};
use job_runner_core::{
    Failure, Result,
    failure::{Kind, with_causes},
    formats::manifest::each,
    limits, redact,
};
use reqwest::{Client, Method, Response, StatusCode, header::HeaderMap};
use rustls::InvalidMessage;
use serde_json::Value;
use tokio::time::Instant;
use url::Url;

use super::{
    Credentials, proxy,
    tls::{self, Trust},
};
use crate::os::Progress;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// For the head of an answer, and for each [`LEAST_BYTES`] of its body.
const READ_TIMEOUT: Duration = Duration::from_secs(30);
const LEAST_BYTES: u64 = 16 << 10;
/// For sending one image layer.
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(3600);
/// Some repositories and firewalls answer only helm, or answer it differently.
const USER_AGENT: &str = concat!("Helm/4.2.0 job-runner/", env!("CARGO_PKG_VERSION"));
const ATTEMPTS: u32 = 4;
const REDIRECTS: usize = 10;

pub struct Http {
    /// Where the credentials and the client certificate may go.
    home: Url,
    pub credentials: Credentials,
    pub progress: Progress,
    /// By whether they show the client certificate.
    clients: RefCell<HashMap<bool, Client>>,
}

/// Makes a request's body, once for each attempt.
pub type BodySource<'a> = &'a dyn Fn() -> std::io::Result<reqwest::Body>;

pub struct Request<'a> {
    pub method: Method,
    pub url: Url,
    /// `authorization` is sent to the URL's own origin only.
    pub headers: Vec<(&'static str, String)>,
    pub body: Option<BodySource<'a>>,
}

impl Request<'_> {
    pub fn new(method: Method, url: Url) -> Self {
        Self { method, url, headers: Vec::new(), body: None }
    }

    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }
}

/// A URL without the parts that may hold credentials.
pub fn shown(url: &Url) -> String {
    format!("{}://{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPath])
}

pub fn basic(username: &str, password: &str) -> String {
    let pair = format!("{username}:{password}");
    [password, &pair].into_iter().for_each(redact::register);
    format!("Basic {}", BASE64_STANDARD.encode(pair))
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

pub fn unreachable(url: &Url, cause: impl std::fmt::Display) -> Failure {
    let hint = "check the address, DNS and any proxy, then try again";
    Failure::new(Reason::SourceUnreachable, format!("cannot fetch {}: {cause}", shown(url)), hint)
}

/// The error and its causes, including the one that an I/O error wraps and does not give as its source.
fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| match error.downcast_ref::<std::io::Error>() {
        Some(io) => io.get_ref().map(|wrapped| wrapped as _),
        None => error.source(),
    })
}

/// A failed TLS handshake will fail again.
fn broken(url: &Url, error: reqwest::Error) -> Failure {
    let error = error.without_url();
    let cause = with_causes(&error);
    let is_plain_http = causes(&error).any(|cause| {
        matches!(
            cause.downcast_ref(),
            Some(rustls::Error::InvalidMessage(InvalidMessage::InvalidContentType))
        )
    });
    let is_refused = causes(&error)
        .filter_map(|cause| cause.downcast_ref::<std::io::Error>())
        .any(|io| io.kind() == std::io::ErrorKind::ConnectionRefused);
    let failure =
        unreachable(url, &cause).of_kind(if is_plain_http || is_refused { Kind::NoTls } else { Kind::Other });
    let hint = if cause.to_lowercase().contains("certificate") {
        "put the CA in chart.secretRef's ca.crt, and a client certificate in tls.crt and tls.key \
         (--ca-file, --cert-file, --key-file)"
    } else if is_plain_http {
        "the server speaks no TLS: use http://, or for a registry chart.plainHTTP (--plain-http)"
    } else {
        return failure;
    };
    Failure { hint: hint.into(), retryable: false, ..failure }
}

/// The messages in a refusal's body, as registries and token services write them.
fn explanation(body: &[u8]) -> String {
    let answer: Value = serde_json::from_slice(body).unwrap_or_default();
    let of_errors = each(&answer["errors"]).flat_map(|error| [&error["message"], &error["detail"]]);
    let others = ["message", "details", "error_description"].map(|key| &answer[key]);
    let texts = of_errors.chain(others).filter_map(Value::as_str).filter(|text| !text.is_empty());
    cut_middle(
        &one_line(&redact::text(&texts.map(|text| format!(": {}", text.trim())).collect::<String>())),
        600,
    )
}

/// The response if it is a success; each kind of status has its own reason.
pub async fn successful(response: Response) -> Result<Response> {
    let (url, status) = (response.url().clone(), response.status());
    if status.is_success() {
        return Ok(response);
    }
    let said = tokio::time::timeout(CONNECT_TIMEOUT, body(response, LEAST_BYTES)).await;
    let answered =
        format!("answered {status}{}", explanation(&said.ok().and_then(Result::ok).unwrap_or_default()));
    let message = format!("{} {answered}", shown(&url));
    Err(match status.as_u16() {
        407 => Failure::new(
            Reason::Unauthorized,
            message,
            "put the proxy's login in its URL; a Job gets the operator's only in a trusted namespace, or with shareProxyLogin",
        ),
        401 | 403 => Failure::new(
            Reason::Unauthorized,
            message,
            "check the credentials: chart.secretRef, or `helm repo add`, `helm registry login` or `docker login`",
        ),
        404 | 410 => {
            Failure::new(Reason::ChartNotFound, message, "check chart.url, chart.name and chart.version")
        }
        code => {
            let kind = if matches!(code, 429 | 500..) { Kind::Overloaded } else { Kind::Other };
            unreachable(&url, format!("it {answered}")).of_kind(kind)
        }
    })
}

/// Hands each piece of a body to `sink`, and refuses one of more than `limit` bytes.
pub async fn stream(
    mut response: Response,
    limit: u64,
    mut sink: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let url = response.url().clone();
    let announced = response.content_length().unwrap_or(0);
    let (mut received, mut due, mut deadline) = (0, LEAST_BYTES, Instant::now() + READ_TIMEOUT);
    while received.max(announced) <= limit {
        let Ok(piece) = tokio::time::timeout_at(deadline, response.chunk()).await else {
            let (least, time) = (limits::show(LEAST_BYTES), READ_TIMEOUT.as_secs());
            let cause = format!("it sends less than the limit of {least} in {time} s");
            return Err(unreachable(&url, cause).of_kind(Kind::Overloaded));
        };
        let Some(piece) = piece.map_err(|error| broken(&url, error))? else { return Ok(()) };
        received += piece.len() as u64;
        sink(&piece)?;
        if received >= due {
            (due, deadline) = (received + LEAST_BYTES, Instant::now() + READ_TIMEOUT);
        }
    }
    Err(Failure::invalid(limits::exceeded(shown(&url), limit), "check that the address is the one you meant"))
}

pub async fn body(response: Response, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let append = |piece: &[u8]| {
        bytes.extend_from_slice(piece);
        Ok(())
    };
    stream(response, limit, append).await?;
    Ok(bytes)
}

impl Http {
    pub fn new(home: Url, credentials: Credentials, progress: &Progress) -> Self {
        Self { home, credentials, progress: progress.clone(), clients: RefCell::default() }
    }

    fn is_home(&self, url: &Url) -> bool {
        let is_upgrade = url.scheme() == "https"
            && url.host() == self.home.host()
            && url.port().or(self.home.port()).is_none();
        url.origin() == self.home.origin() || is_upgrade
    }

    fn client(&self, url: &Url) -> Result<Client> {
        let is_home = self.is_home(url);
        if let Some(client) = self.clients.borrow().get(&is_home) {
            return Ok(client.clone());
        }
        let Credentials { ca, identity, skips_tls_verification, .. } = &self.credentials;
        let trust = if *skips_tls_verification {
            Trust::Anyone
        } else {
            ca.as_deref().map_or(Trust::System, Trust::SystemAnd)
        };
        let tls = tls::client_config(trust, identity.as_deref().filter(|_| is_home))
            .map_err(|problem| Failure::invalid(problem, "check the Secret or the file"))?;
        let builder = Client::builder()
            .user_agent(USER_AGENT)
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .proxy(reqwest::Proxy::custom(proxy::for_url))
            .tls_backend_preconfigured(tls);
        let client =
            builder.build().map_err(|error| unreachable(url, with_causes(&error)).retryable(false))?;
        self.clients.borrow_mut().insert(is_home, client.clone());
        Ok(client)
    }

    /// A GET with the password, if the URL is at home. Any status but success is a failure.
    pub async fn get(&self, url: &Url, (name, value): (&'static str, &str)) -> Result<Response> {
        let mut request = Request::new(Method::GET, url.clone()).header(name, value);
        if let Some((username, password)) =
            self.credentials.login.as_ref().filter(|_| self.is_home(url) || self.credentials.passes_login_on)
        {
            request = request.header("authorization", basic(username, password));
        }
        successful(self.send(&request).await?).await
    }

    /// Go keeps a login for any port or subdomain of the first host; we do that only when it may be passed on.
    fn keeps_login(&self, first: &Url, next: &Url) -> bool {
        let is_within = |(first, next): (&str, &str)| next == first || next.ends_with(&format!(".{first}"));
        let is_passed_on = self.credentials.passes_login_on
            && first.host_str().zip(next.host_str()).is_some_and(is_within)
            && (next.scheme() == "https" || first.scheme() == "http");
        next.origin() == first.origin() || self.is_home(first) && self.is_home(next) || is_passed_on
    }

    /// Follows redirects, and tries again after 429, 5xx or a broken connection.
    pub async fn send(&self, request: &Request<'_>) -> Result<Response> {
        for attempt in 1.. {
            let result = self.send_once(request).await;
            let (cause, asked_wait) = match &result {
                _ if attempt == ATTEMPTS => return result,
                Ok(response)
                    if response.status() == StatusCode::TOO_MANY_REQUESTS
                        || response.status().is_server_error() =>
                {
                    (response.status().to_string(), header(response.headers(), "retry-after").parse().ok())
                }
                Err(failure) if failure.retryable => ("no answer".into(), None),
                _ => return result,
            };
            self.progress.note(format!("{}: {cause}; trying again", shown(&request.url)));
            let backoff = Duration::from_millis(125 << attempt);
            tokio::time::sleep(
                asked_wait.map_or(backoff, |seconds: u64| Duration::from_secs(seconds.min(20))),
            )
            .await;
        }
        unreachable!("the last attempt returns")
    }

    pub async fn send_once(&self, request: &Request<'_>) -> Result<Response> {
        let mut url = request.url.clone();
        for _ in 0..REDIRECTS {
            let mut builder = self.client(&url)?.request(request.method.clone(), url.clone());
            let keeps_login = self.keeps_login(&request.url, &url);
            for (name, value) in
                request.headers.iter().filter(|(name, _)| keeps_login || *name != "authorization")
            {
                builder = builder.header(*name, value);
            }
            let body = request.body.map(|body| body()).transpose()?;
            let limit = if body.as_ref().is_some_and(|body| body.as_bytes().is_none()) {
                UPLOAD_TIMEOUT
            } else {
                READ_TIMEOUT
            };
            if let Some(body) = body {
                builder = builder.body(body);
            }
            let response = tokio::time::timeout(limit, builder.send()).await.map_err(|_| silent(&url))?;
            let response = response.map_err(|error| broken(&url, error))?;
            let location = header(response.headers(), "location");
            if !response.status().is_redirection() || location.is_empty() {
                return Ok(response);
            }
            url = url.join(location).map_err(|_| unreachable(&url, "it redirects to a malformed address"))?;
            // The only POST with a body is a login.
            if request.method == Method::POST
                && request.body.is_some()
                && url.origin() != request.url.origin()
            {
                return Ok(response);
            }
        }
        Err(unreachable(&request.url, format!("it redirects more than the limit of {REDIRECTS} times"))
            .retryable(false))
    }
}

fn silent(url: &Url) -> Failure {
    unreachable(url, format!("it stopped answering for {} s", READ_TIMEOUT.as_secs()))
        .of_kind(Kind::Overloaded)
}
