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
use job_runner_core::{
    Failure, Result,
    api_error::ApiError,
    record::{History, Record, Status, state},
};
use tokio_util::task::AbortOnDropHandle;

use super::{Writer, hiding, records};
use crate::{
    cluster::{Change, STARTUP, in_time},
    run::ReleaseRun,
};

const POLL: Duration = Duration::from_millis(300);

#[derive(Default)]
pub(super) enum State {
    #[default]
    NotTaken,
    /// The Lease is refused to this run, which has said so, and writes as plain helm does.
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

fn busy(run: &ReleaseRun<'_>, by: &str) -> Failure {
    let message = format!(
        "{run} was still being written by {by} after {}",
        duration::format(run.spec().step_timeout())
    );
    Failure::new(
        Reason::ReleaseBusy,
        message,
        "try again; a record whose writer has died is repaired once it is older than `timeout`",
    )
}

fn held(writer: &Writer<'_>) -> Option<Arc<HeldLease>> {
    if let State::Held { lease, .. } = &*writer.lease.borrow() { Some(lease.clone()) } else { None }
}

fn announced(writer: &Writer<'_>) -> Option<String> {
    if let State::Held { writing, .. } = &*writer.lease.borrow() { writing.clone() } else { None }
}

/// With `None`, an unfinished record is not this run's to repair.
pub(super) fn set_announced(writer: &Writer<'_>, announcement: Option<String>) {
    if let State::Held { writing, .. } = &mut *writer.lease.borrow_mut() {
        *writing = announcement;
    }
}

pub(super) fn is_held(writer: &Writer<'_>) -> bool {
    held(writer).is_some()
}

/// Takes the release's Lease, unless its namespace does not exist yet.
pub(super) async fn acquire(writer: &Writer<'_>) -> Result<()> {
    if !matches!(*writer.lease.borrow(), State::NotTaken) {
        return Ok(());
    }
    let (run, started) = (writer.run, Instant::now());
    let name = format!("job-runner.{}", run.name());
    let mut lock = LeaseLock::new(run.target.client.clone(), run.namespace(), &name, &holder());
    let lease: Arc<HeldLease> = loop {
        match in_time(lock.try_acquire()).await {
            Ok(Attempt::Acquired(lease)) => break lease.into(),
            Ok(Attempt::HeldBy(other))
                if lock.saw_renewal() && started.elapsed() > run.spec().step_timeout() =>
            {
                return Err(busy(run, &format!("`{other}`")));
            }
            Ok(Attempt::HeldBy(other)) => {
                run.progress().waiting(format!("waiting for `{other}` to finish with {run}"))
            }
            Err(ApiError { code: 404, .. }) => return Ok(()),
            // An API server that is starting forbids everything for a moment, and so does a new quota.
            Err(ApiError { code: 403, .. }) if started.elapsed() < STARTUP => {}
            Err(error @ ApiError { code: 400 | 403 | 422, .. }) => {
                run.progress().warn(match error.is_about_rights() {
                    true => {
                        format!("this account may not use Leases, so nothing keeps a second runner off {run}")
                    }
                    false => format!(
                        "the Lease was refused, so nothing keeps a second runner off {run}: {}",
                        error.message
                    ),
                });
                writer.lease.replace(State::Unavailable);
                return Ok(());
            }
            Err(error) => return Err(error.into()),
        }
        run.cancellation().pause(POLL).await?;
    };
    run.progress().stop_waiting();
    let (renewed, cancellation) = (lease.clone(), run.cancellation().clone());
    cancellation.hold_lease_until(lease.first_deadline());
    let renewal = tokio::spawn(async move {
        renewed.keep_with(|deadline| cancellation.hold_lease_until(deadline)).await;
        cancellation.lose_lease();
    });
    let writing = lease.inherited.get(WRITING_ANNOTATION).cloned();
    writer.lease.replace(State::Held { lease, _renewal: AbortOnDropHandle::new(renewal), writing });
    Ok(())
}

/// Notes on the Lease which record helm is about to write, so that a successor may repair it at once.
pub(super) async fn announce(writer: &Writer<'_>, revision: u32, is_uninstall: bool) -> Result<()> {
    let announcement = state::announcement(revision, is_uninstall);
    if let Some(lease) = held(writer)
        && !in_time(lease.annotate(WRITING_ANNOTATION, &announcement)).await?
    {
        writer.run.cancellation().lose_lease();
    }
    set_announced(writer, Some(announcement));
    writer.run.cancellation().check()
}

/// Also for a run that has been stopped, once it knows that the Lease is still its own.
async fn mark_failed(writer: &Writer<'_>, record: &Record) -> Result<()> {
    let Record { revision, status, .. } = record;
    writer
        .run
        .progress()
        .note(format!("revision {revision} was left {status} by a helm that has ended; marking it failed"));
    let mark = async |body: &mut serde_json::Value| {
        hiding::reveal(body);
        body["info"]["description"] = format!("Interrupted while {status}").into();
        body["info"]["status"] = Status::Failed.to_string().into();
        Ok(())
    };
    if let Some(records::Edited { address, after, .. }) = records::edited(writer.run, record, mark).await? {
        writer.has_changed.set(true);
        writer.run.target.commit(&address, Change::Replace(&serde_json::json!(after))).await?;
    }
    Ok(())
}

/// Takes the Lease and gives the history once no record is unfinished.
pub async fn lock_and_recover(writer: &Writer<'_>) -> Result<History> {
    // Age is judged as of now: waiting must not make a live writer look dead.
    let (run, started, now) = (writer.run, Instant::now(), jiff::Timestamp::now().as_second());
    let timeout = run.spec().step_timeout();
    acquire(writer).await?;
    loop {
        let history =
            if writer.has_changed.get() { run.history().await? } else { run.first_history().await? };
        // Only a run that holds the Lease hides a record.
        let is_hidden = history.body.is_hidden();
        let Some(record @ Record { revision, status, .. }) =
            history.last().filter(|record| record.status.is_unfinished() || is_hidden)
        else {
            run.progress().stop_waiting();
            return Ok(history);
        };
        if is_hidden || state::writer_is_gone(&history, announced(writer).as_deref(), now, timeout) {
            run.cancellation().check()?;
            mark_failed(writer, record).await?;
        } else if started.elapsed() > timeout {
            return Err(busy(run, &format!("a helm that left revision {revision} {status}")));
        } else {
            run.progress()
                .waiting(format!("waiting for another helm: revision {revision} of {run} is {status}"));
        }
        run.cancellation().pause(POLL).await?;
    }
}

/// If the repair fails the Lease is left to expire, and its announcement lets the next run do that.
pub(super) async fn release(writer: &Writer<'_>, succeeded: bool) {
    let Some(lease) = held(writer) else { return };
    let finish = async {
        // Without the Lease, an unfinished record may be a successor's.
        if let Some(announced) = announced(writer).filter(|_| !succeeded)
            && in_time(lease.annotate(WRITING_ANNOTATION, &announced)).await?
            && let Some(record) =
                writer.run.history().await?.last().filter(|record| record.status.is_unfinished())
            && state::is_announced(record, Some(&announced))
        {
            mark_failed(writer, record).await?;
        }
        Result::<()>::Ok(in_time(lease.release()).await?)
    };
    if !matches!(tokio::time::timeout(Duration::from_secs(5), finish).await, Ok(Ok(()))) {
        writer.run.progress().note("the release's Lease could not be given up; it expires in 15 s");
    }
}
