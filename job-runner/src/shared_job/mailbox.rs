//! A shared Job's side of the [inbox](helm_job_api::inbox).

use std::{
    cell::Cell,
    collections::HashSet,
    time::{Duration, Instant},
};

use futures::StreamExt;
use helm_job_api::inbox::{
    CHART_KEY, INPUT_FOLDER, Inbox, JOB_LABEL, ORDER_KEY, Order, REPORT_ANNOTATION, SIGNATURE_KEY,
    STATE_ANNOTATION, State,
};
use job_runner_core::{
    Failure, Result,
    address::Collection,
    api_error::{ApiError, ApiResult},
};
use job_runner_engine::{
    cluster::{Event, Reader, STARTUP, labelled},
    os::Progress,
    store::{self, OwnKind},
};
use k8s_openapi::api::core::v1::Secret;
use kube::{ResourceExt, api::WatchParams};
use serde_json::json;
use tokio::{sync::mpsc::UnboundedSender, time::sleep};

const RETRY: Duration = Duration::from_millis(250);
/// How long a write is tried again that the account could make before. A report that is given up costs another run.
const REFUSED_FOR_GOOD: Duration = Duration::from_secs(60);

/// One run, as it was given.
pub struct Letter {
    pub order: Order,
    pub chart: Vec<u8>,
}

pub enum Mail {
    Given(Letter),
    /// The input of this name was deleted.
    TakenBack(String),
}

pub struct Mailbox<'a> {
    cluster: &'a Reader,
    inbox: &'a Inbox,
    /// The account has shown that it can read the inbox and write the outbox.
    is_open: Cell<bool>,
}

impl Letter {
    /// The run that the Job was made for.
    pub fn mounted() -> Result<Self> {
        let read = |key| std::fs::read(std::path::Path::new(INPUT_FOLDER).join(key));
        let order = serde_json::from_slice(&read(ORDER_KEY)?).map_err(|_| {
            Failure::invalid(
                "the Job's order cannot be read",
                "use the runner image of the operator's version",
            )
        })?;
        Ok(Self { order, chart: read(CHART_KEY)? })
    }

    fn in_secret(secret: &Secret, inbox: &Inbox) -> Option<Self> {
        let part = |key| Some(&secret.data.as_ref()?.get(key)?.0);
        let (order, chart) = (part(ORDER_KEY)?, part(CHART_KEY)?);
        inbox.is_signed(order, chart, part(SIGNATURE_KEY)?).then_some(())?;
        let order: Order = serde_json::from_slice(order).ok()?;
        // A copy has the signature too.
        (order.input == secret.name_any()).then(|| Self { order, chart: chart.clone() })
    }
}

impl<'a> Mailbox<'a> {
    pub fn new(cluster: &'a Reader, inbox: &'a Inbox) -> Self {
        Self { cluster, inbox, is_open: false.into() }
    }

    pub fn is_open(&self) -> bool {
        self.is_open.get()
    }

    /// Tries until the API server gives a final answer.
    async fn annotate(&self, input: &str, key: &str, value: &str) -> ApiResult<()> {
        let mut refused_since = Instant::now();
        // A run that was moved has an input of the same name, for another Job.
        let is_ours = json!({"op": "test", "path": pointer("labels", JOB_LABEL), "value": self.inbox.job});
        let patch = store::json_patch(
            json!([is_ours, {"op": "add", "path": pointer("annotations", key), "value": value}]),
        );
        loop {
            match store::patch(self.cluster, OwnKind::RunInput, &self.inbox.namespace, input, &patch).await {
                // Until then the Job has one run, whose report the termination message can carry.
                Err(error) if !self.is_open() => return Err(error),
                Err(ApiError { code: 401 | 403, .. }) if refused_since.elapsed() < REFUSED_FOR_GOOD => {}
                Err(error @ ApiError { code: 400..=404 | 422, .. }) => return Err(error),
                Err(_) => refused_since = Instant::now(),
                Ok(()) => return Ok(()),
            }
            sleep(RETRY).await;
        }
    }

    /// A run may start only once this has succeeded for it.
    pub async fn mark(&self, input: &str, state: State) -> ApiResult<()> {
        self.annotate(input, STATE_ANNOTATION, &state.to_string()).await
    }

    pub async fn post(&self, input: &str, report: &str) -> ApiResult<()> {
        self.annotate(input, REPORT_ANNOTATION, report).await
    }

    /// Tells of each run once, until one watch ends. `known` are the inputs that have been told of.
    async fn follow_once(
        &self,
        first: &str,
        known: &mut Known,
        mail: &UnboundedSender<Mail>,
    ) -> ApiResult<()> {
        let secrets = Collection::of::<Secret>(Some(&self.inbox.namespace));
        let (selector, mut listed) = (format!("{JOB_LABEL}={}", self.inbox.job), Vec::<Secret>::new());
        let version = self.cluster.visit(&secrets, labelled(&selector), |secret| listed.push(secret)).await?;
        let changes = self
            .cluster
            .changes::<Secret>(&secrets, &WatchParams::default().labels(&selector), &version)
            .await?;
        let tell = |news| drop(mail.send(news));
        let names: HashSet<_> = listed.iter().map(Secret::name_any).collect();
        known.present.extract_if(|name| !names.contains(name)).map(Mail::TakenBack).for_each(tell);
        if !self.is_open() && names.contains(first) {
            self.mark(first, State::Started).await?;
        }
        listed.sort_by_key(Secret::creation_timestamp);
        listed.iter().filter_map(|secret| known.admit(secret, self.inbox)).map(Mail::Given).for_each(tell);
        self.is_open.set(true);
        let mut changes = std::pin::pin!(changes);
        while let Some(change) = changes.next().await {
            let news = match change {
                Event::Written(secret) => known.admit(&secret, self.inbox).map(Mail::Given),
                Event::Deleted(secret) => known.present.take(&secret.name_any()).map(Mail::TakenBack),
            };
            news.into_iter().for_each(tell);
        }
        Ok(())
    }

    /// Returns only if this account may not use the inbox.
    pub async fn follow(&self, first: &str, mail: UnboundedSender<Mail>, progress: &Progress) {
        let mut known = Known { ever: [first.into()].into(), present: [first.into()].into() };
        let mut refused_since = Instant::now();
        loop {
            let longest_wait = if self.is_open() { REFUSED_FOR_GOOD } else { STARTUP };
            match self.follow_once(first, &mut known, &mail).await {
                Err(error @ ApiError { code: 401 | 403, .. }) if refused_since.elapsed() > longest_wait => {
                    return progress.note(format!("this Job takes no other runs: {}", error.message));
                }
                Err(ApiError { code: 401 | 403, .. }) => {}
                _ => refused_since = Instant::now(),
            }
            sleep(RETRY).await;
        }
    }
}

fn pointer(map: &str, key: &str) -> String {
    job_runner_core::formats::pointer::child(&format!("/metadata/{map}"), key)
}

struct Known {
    /// So that an input that someone puts back is not run again.
    ever: HashSet<String>,
    present: HashSet<String>,
}

impl Known {
    fn admit(&mut self, secret: &Secret, inbox: &Inbox) -> Option<Letter> {
        let name = secret.name_any();
        let is_new = !self.ever.contains(&name) && !secret.annotations().contains_key(STATE_ANNOTATION);
        let letter = is_new.then(|| Letter::in_secret(secret, inbox))??;
        self.ever.insert(name.clone());
        self.present.insert(name);
        Some(letter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_input_of_format_2_is_read_and_its_signature_holds() {
        let secret =
            serde_json::from_str(include_str!("../../../tests/stored/v2/shared-input.json")).unwrap();
        let inbox = serde_json::from_str(include_str!("../../../tests/stored/v2/inbox.json")).unwrap();
        let Letter { order, .. } = Letter::in_secret(&secret, &inbox).unwrap();
        assert_eq!((&*order.helm_chart, order.number), ("web", 1));
    }
}
