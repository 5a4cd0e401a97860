//! The wait of Helm 4's `--wait`, on the release's own objects. Helm's own lists and watches the whole namespace.

use std::time::Duration;

use futures::{StreamExt, stream};
use job_runner_core::{
    address::{Address, Collection},
    api_error::ApiResult,
    formats::manifest::{Document, text_at},
    health::{
        self,
        kstatus::{self, Status},
    },
    plan::{
        effects::{Role, Subject},
        guards::Verdict,
    },
    redact,
};
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::LabelSelector};
use kube::{api::WatchParams, core::Selector};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use super::admission::Admitted;
use crate::{
    cluster::{Event, labelled},
    run::ReleaseRun,
};

/// Each takes a connection. All objects must be ready, so the others lose nothing by waiting for their turn.
const MOST_WATCHES: usize = 16;
/// A watch that has gone silent is replaced after this, and a pod without a node is judged again.
const LONGEST_WATCH: Duration = Duration::from_secs(5);
/// Between two reads where there is no watch to be had.
const PAUSE: Duration = Duration::from_millis(500);
/// What was seen this lately counts as current. Helm's view is a cache, and lags too.
const FRESH: Duration = Duration::from_millis(500);

/// One object, as it was last seen.
pub(super) struct Awaited<'a> {
    pub document: &'a Document,
    /// Empty if its kind has none.
    pub namespace: &'a str,
    address: Address,
    pub status: Status,
    /// Empty if it has not been read, or is missing.
    version: String,
    seen_at: Instant,
    /// Helm leaves out a Deployment that is paused when the wait begins.
    is_left_out: bool,
}

/// Whether nothing is asked of it but that it stays.
fn only_has_to_exist(document: &Document) -> bool {
    health::is_passive(document) && !document.is_crd() || document.is(("", "Service"))
}

impl<'a> Awaited<'a> {
    /// Helm has just written it.
    fn new(subject: &'a Subject, address: Address) -> Self {
        let is_there = only_has_to_exist(&subject.document) && !subject.is_being_deleted();
        Self {
            document: &subject.document,
            namespace: if address.collection.is_in_namespace() { &subject.id.namespace } else { "" },
            address,
            status: if is_there { Status::Current } else { Status::Unknown },
            version: String::new(),
            seen_at: Instant::now(),
            is_left_out: false,
        }
    }

    async fn note(&mut self, run: &ReleaseRun<'_>, live: Option<Value>) {
        self.seen_at = Instant::now();
        let Some(live) = live else {
            self.version.clear();
            if self.status != Status::Unknown {
                self.status = Status::NotFound;
            }
            return;
        };
        redact::register_if_secret(&live);
        let is_first = self.status == Status::Unknown;
        if is_first && self.document.is(("apps", "Deployment")) && live["spec"]["paused"] == true {
            (self.status, self.is_left_out) = (Status::Current, true);
            return;
        }
        let version = text_at(&live, "/metadata/resourceVersion");
        let now = jiff::Timestamp::now();
        let status = kstatus::of(&live, run.spec().wait_for_jobs, now);
        if !kstatus::depends_on_pods(&live, &status) {
            self.status = status;
        } else if version != self.version {
            // Helm looks at the pods only when the set changes, so a crash loop in between has time to mend.
            self.status = kstatus::with_pods(status, &pods_under(run, &live).await.unwrap_or_default(), now);
        }
        self.version = version.into();
    }

    /// False if the API server gave no answer. Like helm, the wait outlasts that.
    async fn read(&mut self, run: &ReleaseRun<'_>) -> bool {
        let Ok(live) = run.target.get(&self.address).await else { return false };
        self.note(run, live).await;
        true
    }
}

async fn pods_under(run: &ReleaseRun<'_>, set: &Value) -> ApiResult<Vec<Value>> {
    let selector = LabelSelector::deserialize(&set["spec"]["selector"]).ok();
    let Some(selector) = selector.and_then(|it| Selector::try_from(it).ok()) else { return Ok(Vec::new()) };
    let pods = Collection::of::<Pod>(Some(text_at(set, "/metadata/namespace")));
    let mut found: Vec<Value> = run.target.list(&pods, labelled(&selector.to_string())).await?;
    // The items of a list do not say what they are.
    for pod in &mut found {
        (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
    }
    Ok(found)
}

/// False if one of them could not be read.
async fn read_all<'a: 'b, 'b>(
    run: &ReleaseRun<'_>,
    objects: impl Iterator<Item = &'b mut Awaited<'a>>,
) -> bool {
    let reads = stream::iter(objects).map(|object| object.read(run)).buffer_unordered(8);
    reads.fold(true, async |all, one| all && one).await
}

/// Watches until all of these are settled, or the watches are over. False if there was nothing to watch.
async fn follow(run: &ReleaseRun<'_>, objects: &mut [&mut Awaited<'_>]) -> bool {
    let mut watches = Vec::new();
    for (index, object) in objects.iter().enumerate().filter(|(_, it)| !it.version.is_empty()) {
        let Address { collection, name } = &object.address;
        let params = WatchParams::default().fields(&format!("metadata.name={name}"));
        if let Ok(events) = run.target.changes::<Value>(collection, &params, &object.version).await {
            watches.push(Box::pin(events.map(move |event| (index, event))));
        }
    }
    let mut events = stream::select_all(watches);
    while let Some((index, event)) = events.next().await {
        let live = if let Event::Written(live) = event { Some(live) } else { None };
        objects[index].note(run, live).await;
        if objects.iter().all(|object| object.status.is_settled()) {
            objects.iter_mut().for_each(|object| object.seen_at = Instant::now());
            return true;
        }
    }
    false
}

async fn until_settled(run: &ReleaseRun<'_>, objects: &mut [Awaited<'_>]) {
    let mut last_round = Instant::now();
    read_all(run, objects.iter_mut().filter(|it| it.status == Status::Unknown)).await;
    loop {
        let now = Instant::now();
        let is_old =
            |object: &Awaited| now.saturating_duration_since(object.seen_at) > FRESH && !object.is_left_out;
        let is_unsettled = |object: &Awaited| !object.status.is_settled();
        let has_news = if objects.iter().any(is_unsettled) {
            last_round = now;
            let mut batch: Vec<_> =
                objects.iter_mut().filter(|it| is_unsettled(it)).take(MOST_WATCHES).collect();
            let unwatchable =
                batch.iter_mut().map(|it| &mut **it).filter(|it| is_old(it) || it.version.is_empty());
            read_all(run, unwatchable).await;
            batch.retain(|object| is_unsettled(object));
            batch.is_empty() || timeout(LONGEST_WATCH, follow(run, &mut batch)).await.unwrap_or(true)
        } else {
            // They must all be so at once, and one that was settled early may be no longer.
            let was_unwatched =
                |it: &Awaited| it.seen_at < last_round && !it.is_left_out && !only_has_to_exist(it.document);
            let is_confirmed =
                read_all(run, objects.iter_mut().filter(|it| is_old(it) || was_unwatched(it))).await;
            if is_confirmed && !objects.iter().any(is_unsettled) {
                return;
            }
            is_confirmed
        };
        if !has_news {
            sleep(PAUSE).await;
        }
    }
}

pub(super) struct Unready<'a> {
    pub objects: Vec<Awaited<'a>>,
    pub has_timed_out: bool,
}

/// Returns when every object is ready or has failed, or after `timeout`.
pub(super) async fn wait<'a>(run: &ReleaseRun<'_>, admitted: &'a Admitted) -> Result<(), Unready<'a>> {
    let rows = admitted
        .rows()
        .iter()
        .filter(|row| row.subject.role == Role::Object && row.verdict == Verdict::Allow);
    let (subjects, mut objects) = (Vec::from_iter(rows.map(|row| &row.subject)), Vec::new());
    let settle = async {
        for subject in &subjects {
            objects.push(Awaited::new(subject, address_of(run, subject).await));
        }
        until_settled(run, &mut objects).await;
    };
    let mut has_timed_out = timeout(run.spec().step_timeout(), settle).await.is_err();
    if has_timed_out {
        // Those that had no watch may have moved on.
        let last_look =
            timeout(LONGEST_WATCH, read_all(run, objects.iter_mut().filter(|it| !it.is_left_out)));
        let is_all_known = last_look.await == Ok(true) && objects.len() == subjects.len();
        has_timed_out = !(is_all_known && objects.iter().all(|object| object.status.is_settled()));
    }
    objects.retain(|object| object.status != Status::Current);
    if objects.is_empty() && !has_timed_out { Ok(()) } else { Err(Unready { objects, has_timed_out }) }
}

/// Its kind may have come with this run. Helm has written it, so that is served.
async fn address_of(run: &ReleaseRun<'_>, subject: &Subject) -> Address {
    if let Some(address) = &subject.address {
        return address.clone();
    }
    loop {
        if let Ok(Some(address)) = run.target.address_of(&subject.document, run.namespace()).await {
            return address;
        }
        sleep(PAUSE).await;
        run.target.forget_resources();
    }
}
