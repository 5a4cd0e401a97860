//! A shared Job's side of the [inbox](helm_job_api::inbox).

use std::{
    cell::Cell,
    collections::HashSet,
    time::{Duration, Instant},
};

use futures::StreamExt;
use helm_job_api::{
    RunRequest,
    inbox::{Inbox, JOB_LABEL, REPORT_ANNOTATION, SIGNATURE_KEY, STATE_ANNOTATION, State},
    request::{CHART_KEY, InputSecret, REQUEST_KEY},
};
use job_runner_core::{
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
use serde_json::Value;
use tokio::{sync::mpsc::UnboundedSender, time::sleep};

use super::claim::{RETRY, annotating, marking};

/// How long a write is tried again that the account could make before. A report that is given up costs another run.
const REFUSED_FOR_GOOD: Duration = Duration::from_secs(60);

/// One run, as it was given.
pub struct RunInput {
    /// Of its Secret.
    pub name: String,
    pub request: RunRequest,
    pub chart: Vec<u8>,
}

pub enum Mail {
    Given(Box<RunInput>),
    /// The input of this name was deleted.
    TakenBack(String),
}

pub struct Mailbox<'a> {
    cluster: &'a Reader,
    inbox: &'a Inbox,
    /// The input of the run that the Job was made for.
    first: &'a InputSecret,
    /// The account has shown that it can read the inbox and write the outbox.
    is_open: Cell<bool>,
}

impl<'a> Mailbox<'a> {
    pub fn new(cluster: &'a Reader, inbox: &'a Inbox, first: &'a InputSecret) -> Self {
        Self { cluster, inbox, first, is_open: false.into() }
    }

    fn open(&self, secret: &Secret) -> Option<RunInput> {
        let part = |key| Some(&secret.data.as_ref()?.get(key)?.0);
        let request = part(REQUEST_KEY)?;
        let chart = part(CHART_KEY)?;
        if !self.inbox.is_signed(&self.first.job, request, chart, part(SIGNATURE_KEY)?) {
            return None;
        }
        let request = RunRequest::parse(request)?;
        let name = secret.name_any();
        // A copy has the signature too.
        (request.input.as_ref()?.name == name).then(|| RunInput { name, request, chart: chart.clone() })
    }

    pub fn is_open(&self) -> bool {
        self.is_open.get()
    }

    /// Tries until the API server gives a final answer.
    async fn patch(&self, input: &str, patch: Value) -> ApiResult<()> {
        let patch = store::json_patch(patch);
        let mut refused_since = Instant::now();
        loop {
            match store::patch(self.cluster, OwnKind::RunInput, &self.first.namespace, input, &patch).await {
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
        self.patch(input, marking(&self.first.job, state).into()).await
    }

    pub async fn post(&self, input: &str, report: &str) -> ApiResult<()> {
        self.patch(input, annotating(&self.first.job, REPORT_ANNOTATION, report).into()).await
    }

    /// Tells of each run once, until one watch ends. `known` are the inputs that have been told of.
    async fn follow_once(&self, known: &mut Known, mail: &UnboundedSender<Mail>) -> ApiResult<()> {
        let secrets = Collection::of::<Secret>(Some(&self.first.namespace));
        let selector = format!("{JOB_LABEL}={}", self.first.job);
        let mut listed = Vec::<Secret>::new();
        let version = self.cluster.visit(&secrets, labelled(&selector), |secret| listed.push(secret)).await?;
        let changes = self
            .cluster
            .changes::<Secret>(&secrets, &WatchParams::default().labels(&selector), &version)
            .await?;
        let tell = |news| drop(mail.send(news));
        listed.retain(|secret| !is_deleted(secret));
        let names: HashSet<_> = listed.iter().map(Secret::name_any).collect();
        known.present.extract_if(|name| !names.contains(name)).map(Mail::TakenBack).for_each(tell);
        if !self.is_open() && names.contains(&self.first.name) {
            self.mark(&self.first.name, State::Started).await?;
        }
        listed.sort_by_key(Secret::creation_timestamp);
        listed.iter().filter_map(|secret| known.admit(secret, self)).map(Mail::Given).for_each(tell);
        self.is_open.set(true);
        let mut changes = std::pin::pin!(changes);
        while let Some(change) = changes.next().await {
            let news = match change {
                Event::Written(secret) if !is_deleted(&secret) => known.admit(&secret, self).map(Mail::Given),
                Event::Written(secret) | Event::Deleted(secret) => {
                    known.present.take(&secret.name_any()).map(Mail::TakenBack)
                }
            };
            news.into_iter().for_each(tell);
        }
        Ok(())
    }

    /// Returns only if this account may not use the inbox.
    pub async fn follow(&self, mail: UnboundedSender<Mail>, progress: &Progress) {
        let first = HashSet::from([self.first.name.clone()]);
        let mut known = Known { ever: first.clone(), present: first };
        let mut refused_since = Instant::now();
        loop {
            let longest_wait = if self.is_open() { REFUSED_FOR_GOOD } else { STARTUP };
            match self.follow_once(&mut known, &mail).await {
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

/// Another tool's finalizer may keep it for a while.
fn is_deleted(secret: &Secret) -> bool {
    secret.metadata.deletion_timestamp.is_some()
}

struct Known {
    /// So that an input that someone puts back is not run again.
    ever: HashSet<String>,
    present: HashSet<String>,
}

impl Known {
    fn admit(&mut self, secret: &Secret, mailbox: &Mailbox) -> Option<Box<RunInput>> {
        let name = secret.name_any();
        let is_new = !self.ever.contains(&name) && !secret.annotations().contains_key(STATE_ANNOTATION);
        let input = is_new.then(|| mailbox.open(secret))??;
        self.ever.insert(name.clone());
        self.present.insert(name);
        Some(input.into())
    }
}
