//! Delivering the notices that are in status. Each receiver has a loop of its own, which no pass waits for, and which
//! holds one batch at a time. A notice leaves status only after its delivery, so a new leader sends what is left.

mod cloud_events;
mod request;
mod slack;

use std::{collections::HashSet, time::Duration};

use helm_job_api::notice::{Notice, Notifications};
use http::{StatusCode, header::RETRY_AFTER};
use kube::core::ObjectMeta;
use tokio::time::{Instant, sleep, timeout};
use tracing::{Instrument, info, info_span, warn};

use crate::{
    context::{
        Context,
        deliveries::{Message, id},
    },
    decide::progress::elapsed,
    model::{
        names::Key,
        receiver::{Format, Receiver},
    },
};

/// How long a notice waits for others to join it. That doubles while a burst lasts.
const SHORTEST_LINGER: Duration = Duration::from_secs(1);
const LONGEST_LINGER: Duration = Duration::from_secs(8);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);
/// For reading the Secret and posting.
const TIME_LIMIT: Duration = Duration::from_secs(30);
const EXPIRY: Duration = Duration::from_secs(24 * 3600);
/// How often one notice may be rejected for its content, before it is given up so that the others get through.
const MOST_REJECTIONS: u32 = 5;

/// Slack cuts a text after 40,000 characters.
fn batch_size(format: Format) -> usize {
    if format == Format::Slack { 50 } else { 100 }
}

fn retry_pause(failures: u32) -> Duration {
    (SHORTEST_LINGER * (1 << failures.min(8))).min(LONGEST_RETRY)
}

enum Failure {
    /// The receiver has read the body, and does not want it.
    Rejected(StatusCode),
    /// With the pause that the receiver has asked for.
    Other(String, Option<Duration>),
}

struct Sender<'a> {
    context: &'a Context,
    receiver: &'a Receiver,
}

impl Sender<'_> {
    fn settle(&self, messages: &[Message], result: &'static str) {
        for message in messages {
            self.context.deliveries.settle(&self.receiver.name, message.id());
            self.context.wake(message.item());
        }
        self.context.metrics.count_notices(&self.receiver.name, result, messages.len());
    }

    /// The oldest that are due, up to `most`, and how many are.
    fn due(&self, most: usize) -> (Vec<Message>, usize) {
        let (Context { cache, deliveries, clock, .. }, name) = (self.context, &self.receiver.name);
        let (mut seen, mut oldest, mut count) = (HashSet::new(), Vec::<Message>::new(), 0);
        let order = |it: &Message| (it.notice.at.clone(), it.uid.clone(), it.notice.number);
        let mut offer = |is_of_pipeline, key: &Key, uid: &str, notice: &Notice| {
            let id = id(uid, notice);
            if !notice.receivers.contains(name)
                || !seen.insert(id.clone())
                || deliveries.is_settled(name, &id)
            {
                return;
            }
            let message =
                Message { is_of_pipeline, key: key.clone(), uid: uid.into(), notice: notice.clone() };
            if elapsed(notice.at.as_ref(), clock.now()) > EXPIRY {
                return self.settle(&[message], "dropped");
            }
            count += 1;
            oldest.insert(oldest.partition_point(|it| order(it) <= order(&message)), message);
            oldest.truncate(most);
        };
        let mut offer_all = |is_of_pipeline, metadata: &ObjectMeta, all: &Notifications| {
            let (key, uid) = (Key::of(metadata), metadata.uid.as_deref().unwrap_or_default());
            all.pending
                .iter()
                .filter(|_| all.owner == uid)
                .for_each(|notice| offer(is_of_pipeline, &key, uid, notice));
        };
        for stored in cache
            .charts
            .rows_where(|it| it.chart.status.iter().any(|it| !it.notifications.pending.is_empty()))
        {
            stored
                .chart
                .status
                .iter()
                .for_each(|it| offer_all(false, &stored.chart.metadata, &it.notifications));
        }
        for stored in cache.pipelines.rows_where(|_| true) {
            stored
                .pipeline
                .status
                .iter()
                .for_each(|it| offer_all(true, &stored.pipeline.metadata, &it.notifications));
        }
        for Message { is_of_pipeline, key, uid, notice } in deliveries.of_deleted() {
            offer(is_of_pipeline, &key, &uid, &notice);
        }
        deliveries.forget_all_but(name, &seen);
        self.context.metrics.set_pending_notices(name, count);
        (oldest, count)
    }

    async fn post(&self, batch: &[Message]) -> Result<(), Failure> {
        let answer = async {
            (self.context.poster)(request::prepare(self.context, self.receiver, batch).await?).await
        };
        let answer = timeout(TIME_LIMIT, answer).await.unwrap_or_else(|_| Err("no answer in time".into()));
        let answer = answer.map_err(|cause| Failure::Other(cause, None))?;
        let asked_for = answer.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
        match answer.status() {
            status if status.is_success() => Ok(()),
            status if matches!(status.as_u16(), 400 | 413 | 415 | 422) => Err(Failure::Rejected(status)),
            status => {
                Err(Failure::Other(format!("it answered {status}"), asked_for.map(Duration::from_secs)))
            }
        }
    }

    /// Until nothing is due that was when it began.
    async fn drain(&self) {
        let (mut most, mut failures, mut rejections) = (batch_size(self.receiver.format), 0, 0);
        loop {
            let (batch, count) = self.due(most);
            if batch.is_empty() {
                return;
            }
            let (cause, pause) = match self.post(&batch).await {
                Ok(()) => {
                    self.settle(&batch, "delivered");
                    self.context.metrics.set_receiver_up(&self.receiver.name, true);
                    if std::mem::take(&mut failures) > 0 {
                        info!("notifications are delivered again");
                    }
                    rejections = 0;
                    if count == batch.len() {
                        return;
                    }
                    continue;
                }
                // It may take no batch, or none of this size, or object to one notice.
                Err(Failure::Rejected(_)) if batch.len() > 1 => {
                    most = batch.len() / 2;
                    continue;
                }
                Err(Failure::Rejected(status)) if rejections + 1 == MOST_REJECTIONS => {
                    warn!(%status, object = %batch[0].key, "the receiver rejects a notification; giving it up. Check its format");
                    self.settle(&batch, "dropped");
                    (failures, rejections) = (0, 0);
                    continue;
                }
                Err(Failure::Rejected(status)) => {
                    rejections += 1;
                    (format!("it answered {status}"), None)
                }
                Err(Failure::Other(cause, pause)) => (cause, pause),
            };
            self.note_failure(&cause, failures);
            let own = retry_pause(failures);
            sleep(pause.map_or(own, |asked| asked.clamp(own, LONGEST_RETRY_AFTER))).await;
            failures += 1;
        }
    }

    /// The log has the first of a row, and then one now and then.
    fn note_failure(&self, cause: &str, earlier: u32) {
        self.context.metrics.count_failed_post(&self.receiver.name);
        self.context.metrics.set_receiver_up(&self.receiver.name, false);
        if earlier.is_multiple_of(20) {
            warn!(error = cause, "cannot deliver notifications; they wait, and are tried again");
        }
    }

    /// So that a missing Secret shows before a notice is held up by it, and no longer once it is there.
    async fn await_secret(&self) {
        for failures in 0.. {
            match timeout(TIME_LIMIT, request::prepare(self.context, self.receiver, &[])).await {
                Ok(Ok(_)) => return self.context.metrics.set_receiver_up(&self.receiver.name, true),
                Ok(Err(cause)) => self.note_failure(&cause, failures),
                Err(_) => {}
            }
            // This also gives up what has expired, and keeps the count of the rest.
            self.due(1);
            sleep(retry_pause(failures)).await;
        }
    }

    async fn run(&self) {
        let mut news = self.context.deliveries.news.subscribe();
        self.context.metrics.add_receiver(&self.receiver.name);
        self.await_secret().await;
        let (mut linger, mut last_sent) = (SHORTEST_LINGER, None::<Instant>);
        loop {
            news.mark_unchanged();
            if self.due(1).1 == 0 {
                // The sender lives as long as the context.
                let _ = news.changed().await;
                continue;
            }
            let is_burst = last_sent.is_some_and(|at| at.elapsed() < LONGEST_LINGER);
            linger = if is_burst { (linger * 2).min(LONGEST_LINGER) } else { SHORTEST_LINGER };
            sleep(linger).await;
            self.drain().await;
            last_sent = Some(Instant::now());
        }
    }
}

/// Never returns if there is a receiver.
pub async fn deliver(context: &Context) {
    let run = async |receiver: &Receiver| {
        Sender { context, receiver }.run().instrument(info_span!("receiver", receiver = receiver.name)).await;
    };
    futures::future::join_all(context.settings.notifications.0.iter().map(run)).await;
}
