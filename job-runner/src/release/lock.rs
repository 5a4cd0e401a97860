//! One writer for each release, and the repair of a record whose writer died.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use helm_job_api::{
    Reason, duration,
    lease::{Attempt, HeldLease, LeaseLock},
    names::{WRITING_ANNOTATION, hash},
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    History, Run,
    record::{FAILED, Record},
    state,
};
use crate::{
    Failure, Result,
    cluster::{ApiError, STARTUP, in_time, is_about_rights},
    os::{stop, ui},
};

const POLL: Duration = Duration::from_millis(300);
const LEASE_LOST: &str = "the loss of the release's Lease";

#[derive(Default)]
pub(super) enum Lock {
    #[default]
    NotTaken,
    /// The account may not use Leases, so it writes as plain helm does.
    Unavailable,
    Held {
        lease: Arc<HeldLease>,
        _renewal: AbortOnDropHandle<()>,
        /// What this run last announced.
        writing: Option<String>,
    },
}

fn holder() -> String {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "job-runner".into());
    format!("{host}-{}", hash(&format!("{} {}", std::process::id(), jiff::Timestamp::now()), 8))
}

impl Run<'_> {
    fn busy(&self, by: &str) -> Failure {
        let message = format!(
            "{self} was still being written by {by} after {}",
            duration::format(self.chart().spec.step_timeout())
        );
        Failure::new(
            Reason::ReleaseBusy,
            message,
            "try again; a record whose writer has died is repaired once it is older than `timeout`",
        )
    }

    fn lease(&self) -> Option<Arc<HeldLease>> {
        if let Lock::Held { lease, .. } = &*self.lock.borrow() { Some(lease.clone()) } else { None }
    }

    pub(super) fn is_locked(&self) -> bool {
        self.lease().is_some()
    }

    /// Takes the release's Lease, unless its namespace does not exist yet.
    pub(super) async fn acquire(&self) -> Result<()> {
        if !matches!(*self.lock.borrow(), Lock::NotTaken) {
            return Ok(());
        }
        let name = format!("job-runner.{}", self.name());
        let mut lock = LeaseLock::new(self.cluster.client.clone(), self.namespace(), &name, &holder());
        let started = Instant::now();
        let lease: Arc<HeldLease> = loop {
            match in_time(lock.try_acquire()).await {
                Ok(Attempt::Acquired(lease)) => break lease.into(),
                Ok(Attempt::HeldBy(other))
                    if lock.saw_renewal() && started.elapsed() > self.chart().spec.step_timeout() =>
                {
                    return Err(self.busy(&format!("`{other}`")));
                }
                Ok(Attempt::HeldBy(other)) => {
                    ui::waiting(format!("waiting for `{other}` to finish with {self}"))
                }
                Err(ApiError { code: 404, .. }) => return Ok(()),
                // An API server that is starting forbids everything for a moment.
                Err(ApiError { code: 403, message })
                    if is_about_rights(&message) && started.elapsed() < STARTUP => {}
                Err(ApiError { code: 403, message }) => {
                    if is_about_rights(&message) {
                        ui::warn(format!(
                            "this account may not use Leases, so nothing keeps a second runner off {self}"
                        ));
                    }
                    self.lock.replace(Lock::Unavailable);
                    return Ok(());
                }
                Err(error) => return Err(error.into()),
            }
            stop::pause(POLL).await?;
        };
        ui::stop_waiting();
        let renewed = lease.clone();
        let renewal = tokio::spawn(async move {
            renewed.keep().await;
            stop::request(LEASE_LOST);
        });
        let writing = lease.inherited.get(WRITING_ANNOTATION).cloned();
        self.lock.replace(Lock::Held { lease, _renewal: AbortOnDropHandle::new(renewal), writing });
        Ok(())
    }

    /// Notes on the Lease which record helm is about to write, so that a successor may repair it at once.
    pub(super) async fn announce(&self, revision: u32, is_uninstall: bool) -> Result<()> {
        let announcement = state::announcement(revision, is_uninstall);
        let Some(lease) = self.lease() else { return Ok(()) };
        if !in_time(lease.annotate(WRITING_ANNOTATION, &announcement)).await? {
            stop::request(LEASE_LOST);
        }
        if let Lock::Held { writing, .. } = &mut *self.lock.borrow_mut() {
            *writing = Some(announcement);
        }
        stop::check()
    }

    fn announced(&self) -> Option<String> {
        if let Lock::Held { writing, .. } = &*self.lock.borrow() { writing.clone() } else { None }
    }

    async fn mark_failed(&self, record: &Record) -> Result<()> {
        self.changed.set(true);
        ui::note(format!(
            "revision {} was left {} by a helm that has ended; marking it failed",
            record.revision, record.status
        ));
        let mark = |body: &mut serde_json::Value| {
            body["info"]["description"] = format!("Interrupted while {}", record.status).into();
            body["info"]["status"] = FAILED.into();
        };
        record.edit(self.cluster, mark).await
    }

    /// Takes the Lease and gives the history once no record is unfinished.
    pub(super) async fn settle(&self) -> Result<History> {
        // Age is judged as of now: waiting must not make a live writer look dead.
        let (started, now) = (Instant::now(), jiff::Timestamp::now().as_second());
        let timeout = self.chart().spec.step_timeout();
        self.acquire().await?;
        loop {
            let history = self.history().await?;
            let Some(record) = history.last().filter(|record| record.is_unfinished()) else {
                ui::stop_waiting();
                return Ok(history);
            };
            if state::writer_is_gone(&history, self.announced().as_deref(), now, timeout) {
                self.mark_failed(record).await?;
            } else if started.elapsed() > timeout {
                return Err(
                    self.busy(&format!("a helm that left revision {} {}", record.revision, record.status))
                );
            } else {
                ui::waiting(format!(
                    "waiting for another helm: revision {} of {self} is {}",
                    record.revision, record.status
                ));
            }
            stop::pause(POLL).await?;
        }
    }

    /// Repairs what our own helm left unfinished, and gives the Lease up. If that fails the Lease is left
    /// to expire, and its announcement lets the next run do the repair.
    pub(super) async fn unlock(&self, succeeded: bool) {
        let Some(lease) = self.lease() else { return };
        let finish = async {
            // Without the Lease, an unfinished record may be a successor's.
            if let Some(announced) = self.announced().filter(|_| !succeeded)
                && in_time(lease.annotate(WRITING_ANNOTATION, &announced)).await?
                && let Some(record) = self.history().await?.last().filter(|record| record.is_unfinished())
                && state::is_announced(record, Some(&announced))
            {
                self.mark_failed(record).await?;
            }
            Result::<()>::Ok(in_time(lease.release()).await?)
        };
        if !matches!(tokio::time::timeout(Duration::from_secs(5), finish).await, Ok(Ok(()))) {
            ui::note("the release's Lease could not be given up; it expires in 15 s");
        }
        self.lock.replace(Lock::NotTaken);
    }

    /// For when helm found another writer: the unfinished record is not ours.
    pub(super) fn disown_record(&self) {
        if let Lock::Held { writing, .. } = &mut *self.lock.borrow_mut() {
            *writing = None;
        }
    }
}
