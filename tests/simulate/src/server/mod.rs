//! The way from the operator's client to the store, and what can go wrong on it.

pub mod receiver;
pub mod watches;

use std::{convert::Infallible, io, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, future::pending};
use http::{
    Method, Response,
    header::{ACCEPT, CONNECTION},
};
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use kube::{Client, client::Body};
use serde_json::json;
use tokio::time::sleep;

use self::watches::watch_of;
use crate::{
    history::{RequestFault, Setup},
    names::{API_VERSION, TRUSTED},
    store::{Actor, Refusal, Time, rest::Request},
    world::{Shared, World},
};

type Answer = Response<UnsyncBoxBody<Bytes, Infallible>>;

/// The operator's process, as far as the network knows it.
#[derive(Default)]
pub struct Link {
    /// Counts restarts. Requests of an earlier process no longer arrive.
    pub incarnation: u32,
    pub down_until: Time,
    pub requests: u64,
    /// Each with the number of requests that it still lets pass, and whether only writes count.
    pub traps: Vec<(u32, bool, RequestFault)>,
    pub recurring: Option<(u64, RequestFault)>,
}

impl Link {
    pub fn crash(&mut self, down_until: Time) {
        self.incarnation += 1;
        self.down_until = down_until;
    }

    fn fault_for(&mut self, method: &Method) -> Option<RequestFault> {
        if let Some((_, fault)) = self.recurring.filter(|(period, _)| self.requests.is_multiple_of(*period)) {
            self.traps.push((0, false, fault));
        }
        let counts = |only_writes: bool| !only_writes || method != Method::GET;
        let sprung =
            self.traps.iter().position(|(after, only_writes, _)| *after == 0 && counts(*only_writes));
        for (after, only_writes, _) in &mut self.traps {
            *after = after.saturating_sub(counts(*only_writes).into());
        }
        let (_, only_writes, fault) = self.traps.remove(sprung?);
        if let RequestFault::Refuse { code, count: count @ 2.. } = fault {
            self.traps.push((0, only_writes, RequestFault::Refuse { code, count: count - 1 }));
        }
        Some(fault)
    }
}

enum Reply {
    Answer(Answer),
    BrokenConnection,
    Silence,
}

fn whole(answer: Result<String, Refusal>) -> Answer {
    let (code, body) = answer.map_or_else(|refusal| (refusal.code, refusal.encoded()), |body| (200, body));
    Response::builder().status(code).body(Full::from(body).boxed_unsync()).expect("a status code")
}

fn refusal(code: u16) -> Refusal {
    let reason = match code {
        403 => "Forbidden",
        429 => "TooManyRequests",
        _ => "InternalError",
    };
    Refusal::new(code, reason, "the API server is having a bad moment")
}

impl World {
    fn carry_out(&mut self, head: &http::request::Parts, body: &[u8]) -> Answer {
        if head.uri.path().ends_with(API_VERSION) {
            return whole(Ok(self.cluster.store.discovery()));
        }
        if let Some((_, name)) =
            head.uri.path().split_once("/validatingadmissionpolic").and_then(|(_, it)| it.split_once('/'))
        {
            return whole(Ok(
                json!({"spec": {"policyName": name, "validationActions": ["Deny"]}}).to_string()
            ));
        }
        let accepted = head.headers.get(ACCEPT).and_then(|value| value.to_str().ok());
        let only_metadata = accepted.is_some_and(|types| types.contains("PartialObjectMetadata"));
        let request = Request::parse(head.method.clone(), &head.uri, only_metadata, body);
        let store = &mut self.cluster.store;
        self.checks.see_request(&request, body, store);
        if request.watch_from.is_some() {
            let watch = watch_of(&request, head.uri.query().unwrap_or_default());
            let lines = self.watches.open(watch, request, store);
            return Response::new(BodyExt::boxed_unsync(StreamBody::new(
                lines.map(|line| Ok(Frame::data(line))),
            )));
        }
        store.actor = Actor::Operator;
        whole(store.answer(request))
    }

    fn receive(&mut self, incarnation: u32, head: &http::request::Parts, body: &[u8]) -> Reply {
        if incarnation != self.link.incarnation {
            return Reply::Silence;
        }
        // These only wait for other API servers, and a dozen come at once. Traps are kept for requests that decide.
        if head.headers.contains_key(CONNECTION) {
            return Reply::Answer(whole(Ok("{}".into())));
        }
        self.link.requests += 1;
        let fault = self.link.fault_for(&head.method);
        let answer = match fault {
            Some(RequestFault::Refuse { code, .. }) => whole(Err(refusal(code))),
            Some(RequestFault::Crash { is_carried_out: false, .. }) => whole(Err(refusal(503))),
            _ => self.carry_out(head, body),
        };
        self.log(|| {
            format!(
                "{} {} {} {}",
                answer.status().as_u16(),
                head.method,
                head.uri,
                String::from_utf8_lossy(body)
            )
        });
        if let Some(fault) = fault {
            self.tell(format!("  {fault:?} strikes {} {}", head.method, head.uri.path()));
        }
        match fault {
            None | Some(RequestFault::Refuse { .. }) => Reply::Answer(answer),
            Some(RequestFault::LoseAnswer) => Reply::BrokenConnection,
            Some(RequestFault::NeverAnswer) => {
                self.checks.see_hung_request();
                Reply::Silence
            }
            Some(RequestFault::Crash { down_seconds, .. }) => {
                self.link.crash(self.cluster.store.now + Duration::from_secs(down_seconds));
                Reply::Silence
            }
        }
    }
}

/// A client for one process of the operator.
pub fn client(world: &Shared, setup: &Setup, incarnation: u32) -> Client {
    let world = world.clone();
    let Setup { latency_ms, jitter, .. } = *setup;
    let mut state = jitter;
    let service = tower::service_fn(move |request: http::Request<Body>| {
        // Lehmer's generator, which stays at 0.
        state = state * 48_271 % 0x7fff_ffff;
        let way_there = Duration::from_millis(latency_ms + state % (2 * latency_ms + 1));
        let world = world.clone();
        async move {
            let (head, body) = request.into_parts();
            let body = body.collect_bytes().await.map_err(io::Error::other)?;
            sleep(way_there).await;
            match world.change(|world| world.receive(incarnation, &head, &body)) {
                Reply::Answer(answer) => {
                    sleep(Duration::from_millis(latency_ms)).await;
                    Ok(answer)
                }
                Reply::BrokenConnection => Err(io::Error::from(io::ErrorKind::ConnectionReset)),
                Reply::Silence => pending().await,
            }
        }
    });
    Client::new(service, TRUSTED)
}
