//! The Lease against a scripted API server, on a clock that only the test moves.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
};

use http::{Method, Request, Response};
use kube::client::Body;
use serde_json::{Value, json};

use super::*;

/// Stores one Lease, with the API server's rules for resourceVersions.
#[derive(Default)]
struct Server {
    lease: Option<Value>,
    version: u64,
    is_down: bool,
}

impl Server {
    fn answer(&mut self, method: &Method, mut sent: Value) -> Result<Value, (u16, &'static str)> {
        let stored_version = self.lease.as_ref().map(|lease| lease["metadata"]["resourceVersion"].clone());
        match (method.as_str(), stored_version) {
            _ if self.is_down => return Err((500, "InternalError")),
            ("POST", Some(_)) => return Err((409, "AlreadyExists")),
            ("POST", None) => {}
            (_, None) => return Err((404, "NotFound")),
            ("GET", _) => return Ok(self.lease.clone().unwrap()),
            ("DELETE", Some(version)) if version == sent["preconditions"]["resourceVersion"] => {
                return Ok(self.lease.take().unwrap());
            }
            ("PUT", Some(version)) if version == sent["metadata"]["resourceVersion"] => {}
            _ => return Err((409, "Conflict")),
        }
        self.version += 1;
        sent["metadata"]["resourceVersion"] = self.version.to_string().into();
        Ok(self.lease.insert(sent).clone())
    }
}

#[derive(Clone, Default)]
struct World(Arc<Mutex<Server>>);

impl World {
    fn lock(&self, holder: &str) -> LeaseLock {
        let world = self.clone();
        let service = tower::service_fn(move |request: Request<Body>| world.clone().serve(request));
        LeaseLock::new(Client::new(service, "shop"), "shop", "web", holder)
    }

    async fn serve(self, request: Request<Body>) -> Result<Response<Body>, Infallible> {
        let (head, body) = request.into_parts();
        let sent = serde_json::from_slice(&body.collect_bytes().await.unwrap()).unwrap_or_default();
        // Lets another request come between a read and its write.
        tokio::task::yield_now().await;
        let (code, answer) = match self.0.lock().unwrap().answer(&head.method, sent) {
            Ok(lease) => (200, lease),
            Err((code, reason)) => (code, json!({"status": "Failure", "code": code, "reason": reason})),
        };
        Ok(Response::builder().status(code).body(answer.to_string().into_bytes().into()).unwrap())
    }

    fn holder(&self) -> Option<Value> {
        self.0.lock().unwrap().lease.as_ref().map(|lease| lease["spec"]["holderIdentity"].clone())
    }
}

async fn acquire(mut lock: LeaseLock) -> HeldLease {
    loop {
        match lock.try_acquire().await {
            Ok(Attempt::Acquired(lease)) => return *lease,
            _ => sleep(Duration::from_millis(250)).await,
        }
    }
}

#[tokio::test(start_paused = true)]
async fn of_two_at_once_one_gets_it_and_the_other_as_soon_as_it_is_released() {
    let world = World::default();
    let (mut first, mut second) = (world.lock("first"), world.lock("second"));
    let attempts = tokio::join!(first.try_acquire(), second.try_acquire());
    let (winner, mut loser) = match attempts {
        (Ok(Attempt::Acquired(lease)), Ok(Attempt::HeldBy(_))) => (lease, second),
        (Ok(Attempt::HeldBy(_)), Ok(Attempt::Acquired(lease))) => (lease, first),
        _ => panic!("exactly one must get it"),
    };
    winner.release().await.unwrap();
    assert!(matches!(loser.try_acquire().await, Ok(Attempt::Acquired(_))));
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_is_renewed_is_never_taken() {
    let world = World::default();
    let held = acquire(world.lock("first")).await;
    let mut deadline = held.first_deadline();
    tokio::select! {
        () = held.keep_with(|later| deadline = later) => panic!("lost"),
        _ = acquire(world.lock("second")) => panic!("taken"),
        () = sleep(DURATION * 10) => {}
    }
    assert!(deadline > Instant::now());
}

#[tokio::test(start_paused = true)]
async fn a_silent_holder_is_past_its_deadline_before_a_successor_inherits_its_notes() {
    let world = World::default();
    let silent = acquire(world.lock("first")).await;
    assert!(silent.annotate("writing", "revision 2").await.unwrap());
    let successor = acquire(world.lock("second")).await;
    assert!(silent.first_deadline() + Duration::from_secs(1) < Instant::now());
    assert_eq!(successor.inherited["writing"], "revision 2");

    assert!(!silent.annotate("writing", "revision 3").await.unwrap());
    silent.keep_with(|_| panic!("renewed")).await;
    silent.release().await.unwrap();
    assert_eq!(world.holder(), Some(json!("second")));
}

#[tokio::test(start_paused = true)]
async fn a_short_outage_is_ridden_out_and_a_long_one_ends_it_before_the_deadline() {
    for (outage, is_lost) in [(7, false), (60, true)] {
        let world = World::default();
        let held = acquire(world.lock("first")).await;
        let set_down = |is_down| world.0.lock().unwrap().is_down = is_down;
        let script = async {
            set_down(true);
            sleep(Duration::from_secs(outage)).await;
            set_down(false);
            sleep(DURATION * 2).await;
        };
        let lost_at = tokio::select! {
            () = held.keep() => Some(Instant::now()),
            () = script => None,
        };
        assert_eq!(lost_at.map(|at| at < held.first_deadline()), is_lost.then_some(true), "{outage} s");
    }
}
