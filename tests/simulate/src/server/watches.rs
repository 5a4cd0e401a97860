//! The operator's watches, which may lag and break.

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;
use futures::{
    StreamExt,
    channel::mpsc,
    stream::{AbortHandle, BoxStream, abortable},
};
use tokio::time::{Instant, sleep_until};

use crate::{
    history::{Setup, Watch},
    store::{Change, Kind, Refusal, Selector, Store, Time, rest::Request},
};

const LAG_LASTS: Duration = Duration::from_secs(60);

pub struct Watches {
    start: Instant,
    latency: Duration,
    /// Workloads have one for each kind.
    open: BTreeMap<(Watch, Kind), Open>,
    /// How late each shows the changes that come before a time.
    lags: BTreeMap<Watch, (Duration, Time)>,
    /// The oldest version that each can resume from.
    oldest: BTreeMap<Watch, u64>,
}

struct Open {
    selector: Selector,
    only_metadata: bool,
    lines: mpsc::UnboundedSender<(Instant, String)>,
    connection: AbortHandle,
}

/// Which of the operator's watches a request is for.
pub fn watch_of(request: &Request, query: &str) -> Watch {
    match request.selector.kind {
        Kind::HelmChart => Watch::HelmCharts,
        Kind::HelmPipeline => Watch::HelmPipelines,
        Kind::DaemonSet | Kind::Deployment | Kind::ReplicaSet | Kind::StatefulSet => Watch::Workloads,
        Kind::Job if query.contains("managed-by") => Watch::Workloads,
        Kind::Job => Watch::Jobs,
        Kind::Pod => Watch::Pods,
        Kind::Namespace => Watch::Namespaces,
        Kind::ConfigMap => Watch::ConfigMaps,
        Kind::Secret if query.contains("labelSelector") => Watch::Inputs,
        Kind::Secret if query.contains("type%21%3D") => Watch::Secrets,
        Kind::Secret => Watch::Records,
        other => panic!("the simulator knows no watch of a {other}"),
    }
}

impl Watches {
    pub fn new(start: Instant, setup: &Setup) -> Self {
        let lags = setup
            .slow_watches
            .iter()
            .map(|&(watch, seconds)| (watch, (Duration::from_secs(seconds), Time::MAX)));
        Self {
            start,
            latency: Duration::from_millis(setup.latency_ms),
            open: BTreeMap::new(),
            lags: lags.collect(),
            oldest: BTreeMap::new(),
        }
    }

    /// The body of the answer.
    pub fn open(&mut self, watch: Watch, request: Request, store: &Store) -> BoxStream<'static, Bytes> {
        let from = request.watch_from.unwrap_or_default();
        if self.oldest.get(&watch).is_some_and(|oldest| from < *oldest) {
            let status = Refusal::new(410, "Expired", "too old resource version").encoded();
            return futures::stream::iter([format!("{{\"type\":\"ERROR\",\"object\":{status}}}\n").into()])
                .boxed();
        }
        let (lines, received) = mpsc::unbounded();
        let (body, connection) = abortable(received.then(|(at, line): (Instant, String)| async move {
            sleep_until(at).await;
            Bytes::from(line)
        }));
        let open =
            Open { selector: request.selector, only_metadata: request.only_metadata, lines, connection };
        for change in &store.log[from as usize..] {
            self.send(watch, &open, change);
        }
        self.open.insert((watch, open.selector.kind), open);
        body.boxed()
    }

    fn send(&self, watch: Watch, open: &Open, change: &Change) {
        let Some(line) = change.event(&open.selector, open.only_metadata) else { return };
        let lag = self.lags.get(&watch).filter(|(_, until)| change.time < *until);
        let delay = lag.map_or(self.latency, |(lag, _)| *lag);
        // The operator may have gone.
        let _ = open.lines.unbounded_send((self.start + change.time + delay, line));
    }

    pub fn notice(&self, change: &Change) {
        for ((watch, _), open) in &self.open {
            self.send(*watch, open, change);
        }
    }

    pub fn lag(&mut self, watch: Watch, lag: Duration, now: Time) {
        self.lags.insert(watch, (lag, now + LAG_LASTS));
    }

    pub fn cut(&mut self, watch: Watch, has_expired: bool, store: &Store) {
        for (_, open) in self.open.extract_if(.., |(its, _), _| *its == watch) {
            open.connection.abort();
        }
        if has_expired {
            self.oldest.insert(watch, store.version());
        }
    }

    /// Gives the time by which every watch has caught up.
    pub fn end_lags(&mut self, now: Time) -> Time {
        let lags = std::mem::take(&mut self.lags).into_values();
        lags.map(|(lag, until)| until.min(now) + lag).fold(now, Time::max)
    }
}
