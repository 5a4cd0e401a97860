//! Stopping one run early: on a signal, or when its Lease is lost.

use std::{
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
    time::Duration,
};

use helm_job_api::Reason;
use job_runner_core::{Failure, Result};
use tokio::time::Instant;
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use super::{scratch::TempDir, supervisor_link::SupervisorLink};

const LEASE_LOST: &str = "the loss of the release's Lease";
/// For the last lines of programs that have been killed.
const LAST_LINES: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Shared {
    token: CancellationToken,
    cause: OnceLock<&'static str>,
    parent: Option<Cancellation>,
    supervisor_link: SupervisorLink,
    log_readers: TaskTracker,
    folders: Mutex<Vec<TempDir>>,
}

/// Clones stop together.
#[derive(Clone, Default)]
pub struct Cancellation(Arc<Shared>);

impl Cancellation {
    /// One that stops with this, and can stop alone.
    pub fn child(&self) -> Self {
        Self(Arc::new(Shared {
            token: self.0.token.child_token(),
            parent: Some(self.clone()),
            ..Shared::default()
        }))
    }

    /// Programs get SIGTERM, and time to wind down.
    pub fn request(&self, cause: &'static str) {
        self.0.cause.get_or_init(|| cause);
        self.0.token.cancel();
    }

    /// Programs are killed at once: a helm that winds down writes its record.
    pub fn lose_lease(&self) {
        self.0.supervisor_link.cut();
        self.request(LEASE_LOST);
    }

    /// The run counts as having lost its Lease at this time, unless this is called again. Its programs are
    /// then killed even if this process is paused.
    pub fn hold_lease_until(&self, deadline: Instant) {
        self.0.supervisor_link.extend(deadline);
    }

    /// Kills whatever the run's programs have left running, and waits for that, so that the Lease can be given up.
    pub async fn end_programs(&self) {
        self.0.supervisor_link.release().await;
        self.0.log_readers.close();
        let _ = tokio::time::timeout(LAST_LINES, self.0.log_readers.wait()).await;
        self.folders().clear();
    }

    /// Keeps a folder until [`Self::end_programs`], for what a program leaves in the background.
    pub fn keep(&self, folder: TempDir) {
        self.folders().push(folder);
    }

    fn folders(&self) -> MutexGuard<'_, Vec<TempDir>> {
        self.0.folders.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// [`Self::end_programs`] waits until this is dropped.
    pub(super) fn log_reader(&self) -> TaskTrackerToken {
        self.0.log_readers.token()
    }

    pub(super) fn supervisor_link(&self) -> &SupervisorLink {
        &self.0.supervisor_link
    }

    fn cause(&self) -> Option<&'static str> {
        self.0.cause.get().copied().or_else(|| self.0.parent.as_ref()?.cause())
    }

    fn failure(&self) -> Failure {
        let message = format!("stopped by {}", self.cause().unwrap_or("a request"));
        Failure::new(Reason::Interrupted, message, "run it again; it continues from what is there")
    }

    pub async fn requested(&self) -> Failure {
        self.0.token.cancelled().await;
        self.failure()
    }

    pub fn check(&self) -> Result<()> {
        if self.0.supervisor_link.has_expired() {
            self.lose_lease();
        }
        if self.0.token.is_cancelled() { Err(self.failure()) } else { Ok(()) }
    }

    /// Abandons work that is safe to abandon when a stop is requested.
    pub async fn unless_requested<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            failure = self.requested() => Err(failure),
            result = work => result,
        }
    }

    /// A pause between polls.
    pub async fn pause(&self, duration: Duration) -> Result<()> {
        tokio::time::timeout(duration, self.requested()).await.map_or(Ok(()), Err)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_lease_stops_one_run_and_a_signal_stops_all() {
        let process = Cancellation::default();
        let [expired, held] = [Duration::ZERO, Duration::from_secs(60)].map(|left| {
            let run = process.child();
            run.hold_lease_until(Instant::now() + left);
            run
        });
        assert_eq!(expired.check().unwrap_err().message, format!("stopped by {LEASE_LOST}"));
        assert_eq!((held.check(), process.check()), (Ok(()), Ok(())));
        process.request("SIGTERM");
        assert_eq!(held.check().unwrap_err().message, "stopped by SIGTERM");
    }

    #[test]
    fn a_renewal_that_comes_after_the_deadline_does_not_revive_a_run() {
        let run = Cancellation::default();
        run.hold_lease_until(Instant::now());
        run.hold_lease_until(Instant::now() + Duration::from_secs(60));
        assert_eq!(run.check().unwrap_err().reason, Reason::Interrupted);
    }
}
