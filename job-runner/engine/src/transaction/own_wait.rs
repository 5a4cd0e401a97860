//! Waiting in helm's place. Helm runs without `--wait`, and the write with which it would end the revision is held up
//! at the proxy until the objects are ready. So the records go through the states that they do under plain helm.
//!
//! If the wait fails, helm is stopped. It then marks the revision failed itself, and we give that its cause.

use std::{
    cell::{Cell, OnceCell},
    collections::HashMap,
    rc::Rc,
};

use helm_job_api::Reason;
use http::Method;
use job_runner_core::{
    Failure, Result,
    failure::Kind,
    plan::effects::Operation,
    record::{Past, Status},
};
use serde_json::Value;
use tokio::sync::{Notify, watch};

use super::{
    admission::Admitted,
    readiness::{self, Awaited, Unready},
    records, waiting,
    writer::Writer,
};
use crate::{cluster::proxy::Call, helm, run::ReleaseRun};

/// Whether our wait gives what helm's would, for a revision that needs no pauses.
pub(super) async fn is_possible(run: &ReleaseRun<'_>, past: &Past) -> Result<bool> {
    // After a failed write, helm stores the old record again as it is, which must not look like success.
    let is_base_superseded = past.base.as_ref().is_some_and(|base| base.record.status == Status::Superseded);
    Ok(run.spec().waits()
        && !is_base_superseded
        && !waiting::is_legacy(run).await?
        && run.workspace.helm.has_known_wait().await?)
}

/// Whether a record's Secret, as helm sends it in protobuf, has this `status` label. Its data is base64, and so cannot
/// have these bytes.
fn has_status(body: &[u8], status: Status) -> bool {
    let status = status.to_string();
    let entry = [b"\x0a\x06status\x12", &[status.len() as u8][..], status.as_bytes()].concat();
    body.windows(entry.len()).any(|window| window == entry)
}

pub(super) struct OwnWait<'a> {
    writer: &'a Writer<'a>,
    /// The path of each record that helm writes, with the status that it gives that one when the revision fails.
    records: Vec<(String, Status)>,
    admitted: OnceCell<Rc<Admitted>>,
    has_posted_record: Cell<bool>,
    has_applied: Notify,
    is_ready: watch::Sender<bool>,
    has_given_up: Cell<bool>,
}

impl<'a> OwnWait<'a> {
    pub fn new(writer: &'a Writer<'a>, past: &Past, revision: u32) -> Self {
        let base = past.base.iter().map(|base| (base.record.revision, base.record.status));
        let path = |revision| {
            let address = records::address(writer.run, revision);
            format!("{}/{}", address.collection.path(), address.name)
        };
        Self {
            writer,
            records: base
                .chain([(revision, Status::Failed)])
                .map(|(it, status)| (path(it), status))
                .collect(),
            admitted: OnceCell::new(),
            has_posted_record: false.into(),
            has_applied: Notify::new(),
            is_ready: watch::Sender::new(false),
            has_given_up: false.into(),
        }
    }

    /// Until this is called helm only renders, and every request passes.
    pub fn expect(&self, admitted: Rc<Admitted>) {
        self.admitted.get_or_init(|| admitted);
    }

    /// Returns when the request may go on. A write of a record that is not known to be a failure's counts as success.
    pub async fn admit(&self, call: Call<'_>) {
        if call.method == Method::POST && self.admitted.get().is_some() {
            self.has_posted_record.set(true);
        }
        let is_record_write = call.method == Method::PUT && self.has_posted_record.get();
        let Some((_, in_failure)) =
            self.records.iter().find(|(path, _)| is_record_write && path == call.path)
        else {
            return;
        };
        if has_status(call.body, *in_failure) {
            return self.has_given_up.set(true);
        }
        self.has_applied.notify_one();
        let _ = self.is_ready.subscribe().wait_for(|is_ready| *is_ready).await;
    }

    /// Waits once helm has written the objects. Returns only if helm must be stopped.
    pub async fn keep(own_wait: Option<&Self>) -> Unready<'_> {
        let Some(own_wait) = own_wait else { return std::future::pending().await };
        let Self { writer, admitted, has_applied, is_ready, has_given_up, .. } = own_wait;
        has_applied.notified().await;
        let admitted = admitted.get().expect("no write is held before that");
        if let Err(unready) = Box::pin(readiness::wait(writer.run, admitted)).await {
            return unready;
        }
        // A helm that was interrupted has both writes on their way.
        is_ready.send_replace(!has_given_up.get() && writer.run.cancellation().check().is_ok());
        std::future::pending().await
    }

    /// Once helm has ended: gives the failed revision the description that helm's wait would have.
    pub async fn fail(&self, unready: Unready<'_>, revision: u32) -> Failure {
        let (run, Unready { mut objects, has_timed_out }) = (self.writer.run, unready);
        let history = run.history().await.ok().filter(|history| history.revision() == revision);
        // Helm has sorted them by kind.
        let stored = history.as_ref().and_then(|it| it.body.objects().ok()).unwrap_or_default();
        let places: HashMap<_, _> = stored.iter().map(|it| it.id(run.namespace())).zip(0..).collect();
        objects.sort_by_cached_key(|object| places.get(&object.document.id(run.namespace())));
        let ending = has_timed_out.then(|| "context deadline exceeded".to_owned());
        let cause = Vec::from_iter(objects.iter().map(in_helms_words).chain(ending)).join("\n");

        let is_upgrade = self.admitted.get().is_some_and(|it| it.terms().operation == Operation::Upgrade);
        let what = if is_upgrade { "Upgrade" } else { "Release" };
        let describe = async |body: &mut Value| {
            body["info"]["description"] = format!("{what} \"{}\" failed: {cause}", run.name()).into();
            Ok(())
        };
        if let Some(record) =
            history.as_ref().and_then(|it| it.last()).filter(|it| it.status == Status::Failed)
            && let Err(failure) = records::edit(self.writer, record, describe).await
        {
            run.progress()
                .warn(format!("revision {revision} does not say why it failed: {}", failure.message));
        }
        let kind = if has_timed_out { Kind::TimedOut } else { Kind::Other };
        Failure::new(Reason::NotReady, cause, helm::NOT_READY_HINT).of_kind(kind)
    }
}

fn in_helms_words(Awaited { document, namespace, status, .. }: &Awaited) -> String {
    let (kind, name, message) = (document.kind(), document.name(), status.message());
    format!("resource {kind}/{namespace}/{name} not ready. status: {status}, message: {message}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_label_shows_a_records_status() {
        let body = b"k8s\0Z\x0e\x0a\x04name\x12\x06failedZ\x12\x0a\x06status\x12\x08deployed";
        assert!(has_status(body, Status::Deployed) && !has_status(body, Status::Failed));
        assert!(!has_status(br#"{"labels":{"status":"failed"}}"#, Status::Failed));
    }
}
