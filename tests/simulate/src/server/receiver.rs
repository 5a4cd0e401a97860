//! The webhook that gets the operator's notifications.

use std::time::Duration;

use futures::{FutureExt, future::pending};
use helm_job_operator::webhook::{Post, Poster};
use serde_json::Value;
use tokio::time::sleep;

use crate::{
    history::ReceiverFault,
    store::Time,
    world::{Shared, World},
};

const LATENCY: Duration = Duration::from_millis(80);

#[derive(Default)]
pub struct Receiver {
    /// With its end.
    pub fault: Option<(ReceiverFault, Time)>,
}

impl World {
    fn receive_post(&mut self, incarnation: u32, body: &[u8]) -> Option<ReceiverFault> {
        let fault = self.receiver.fault.filter(|(_, until)| self.now() < *until).map(|(fault, _)| fault);
        if matches!(fault, None | Some(ReceiverFault::LosesAnswer)) {
            let body: Value = serde_json::from_slice(body).expect("CloudEvents are JSON");
            for event in body.as_array().map_or(std::slice::from_ref(&body), Vec::as_slice) {
                self.log(|| format!("the receiver gets {event}"));
                self.checks.see_delivery(event, fault.is_none().then_some(incarnation));
            }
        }
        fault
    }
}

/// For one process of the operator.
pub fn poster(world: &Shared, incarnation: u32) -> Poster {
    let world = world.clone();
    Box::new(move |Post { request, .. }| {
        let world = world.clone();
        let answer = async move {
            sleep(LATENCY).await;
            let fault = world.change(|world| world.receive_post(incarnation, request.body()));
            sleep(LATENCY).await;
            let status = match fault {
                None => 200,
                Some(ReceiverFault::Unavailable) => 503,
                Some(ReceiverFault::LosesAnswer) => return Err("connection reset".into()),
                Some(ReceiverFault::Hangs) => pending().await,
            };
            Ok(http::Response::builder().status(status).body(()).expect("a status code"))
        };
        answer.boxed()
    })
}
