//! One writer for each release.

use std::{
    cell::RefCell,
    sync::Arc,
    time::{Duration, Instant},
};

use helm_job_api::{
    Reason, duration,
    lease::{Attempt, HeldLease},
    names::{WRITING_ANNOTATION, hash},
};
use job_runner_core::{Failure, Result, api_error::ApiError, record::state};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    cluster::{STARTUP, in_time},
    run::ReleaseRun,
    store,
};

pub(super) const POLL: Duration = Duration::from_millis(300);

#[derive(Default)]
enum State {
    #[default]
    NotTaken,
    /// The Lease is refused to this run, which has said so, and writes as plain helm does.
    Unavailable,
    Held {
        lease: Arc<HeldLease>,
        _renewal: AbortOnDropHandle<()>,
        /// What this run last announced, or else the holder that died before it.
        writing: Option<String>,
    },
}

#[derive(Default)]
pub(super) struct ReleaseLease(RefCell<State>);

fn holder() -> String {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "job-runner".into());
    format!("{host}-{}", hash(&format!("{} {}", std::process::id(), jiff::Timestamp::now()), 8))
}

pub(super) fn busy(run: &ReleaseRun<'_>, by: &str, hint: &str) -> Failure {
    let waited = duration::format(run.spec().step_timeout());
    Failure::new(Reason::ReleaseBusy, format!("{run} was still being written by {by} after {waited}"), hint)
}

impl ReleaseLease {
    pub fn held(&self) -> Option<Arc<HeldLease>> {
        if let State::Held { lease, .. } = &*self.0.borrow() { Some(lease.clone()) } else { None }
    }

    pub fn announced(&self) -> Option<String> {
        if let State::Held { writing, .. } = &*self.0.borrow() { writing.clone() } else { None }
    }

    /// With `None`, an unfinished record is not this run's to repair.
    pub fn set_announced(&self, announcement: Option<String>) {
        if let State::Held { writing, .. } = &mut *self.0.borrow_mut() {
            *writing = announcement;
        }
    }

    /// Takes the release's Lease, unless its namespace does not exist yet.
    pub async fn acquire(&self, run: &ReleaseRun<'_>) -> Result<()> {
        if !matches!(*self.0.borrow(), State::NotTaken) {
            return Ok(());
        }
        let started = Instant::now();
        let mut lock = store::lease_lock(run.target, run.namespace(), &format!(".{}", run.name()), &holder());
        let lease: Arc<HeldLease> = loop {
            match in_time(lock.try_acquire()).await {
                Ok(Attempt::Acquired(lease)) => break lease.into(),
                Ok(Attempt::HeldBy(other))
                    if lock.saw_renewal() && started.elapsed() > run.spec().step_timeout() =>
                {
                    return Err(busy(run, &format!("`{other}`"), "try again when that run has ended"));
                }
                Ok(Attempt::HeldBy(other)) => {
                    run.progress().waiting(format!("waiting for `{other}` to finish with {run}"))
                }
                Err(ApiError { code: 404, .. }) => return Ok(()),
                // An API server that is starting forbids everything for a moment, and so does a new quota.
                Err(ApiError { code: 403, .. }) if started.elapsed() < STARTUP => {}
                Err(error @ ApiError { code: 400 | 403 | 422, .. }) => {
                    let effect = format!("so nothing keeps a second runner off {run}");
                    run.progress().warn(match error.is_about_rights() {
                        true => format!("this account may not use Leases, {effect}"),
                        false => format!("the Lease was refused, {effect}: {}", error.message),
                    });
                    self.0.replace(State::Unavailable);
                    return Ok(());
                }
                Err(error) => return Err(error.into()),
            }
            run.cancellation().pause(POLL).await?;
        };
        run.progress().stop_waiting();
        let renewed = lease.clone();
        let cancellation = run.cancellation().clone();
        cancellation.hold_lease_until(lease.first_deadline());
        let renewal = tokio::spawn(async move {
            renewed.keep_with(|deadline| cancellation.hold_lease_until(deadline)).await;
            cancellation.lose_lease();
        });
        let writing = lease.inherited.get(WRITING_ANNOTATION).cloned();
        self.0.replace(State::Held { lease, _renewal: AbortOnDropHandle::new(renewal), writing });
        Ok(())
    }

    /// Notes on the Lease which record helm is about to write, so that a successor may repair it at once.
    pub async fn announce(&self, run: &ReleaseRun<'_>, revision: u32, is_uninstall: bool) -> Result<()> {
        let announcement = state::announcement(revision, is_uninstall);
        if let Some(lease) = self.held()
            && !in_time(lease.annotate(WRITING_ANNOTATION, &announcement)).await?
        {
            run.cancellation().lose_lease();
        }
        self.set_announced(Some(announcement));
        run.cancellation().check()
    }
}
