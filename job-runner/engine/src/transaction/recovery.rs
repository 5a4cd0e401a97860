//! The repair of a record whose writer died. Only the holder of the release's Lease makes one.

use std::time::{Duration, Instant};

use helm_job_api::names::WRITING_ANNOTATION;
use jiff::Timestamp;
use job_runner_core::{
    Result,
    formats::manifest::{Document, FIELD_MANAGER, each, text_at},
    record::{History, Phase, Record, Status, state},
};
use serde_json::{Value, json};

use super::{
    hiding,
    lease::{self, POLL},
    records,
    writer::Writer,
};
use crate::{
    cluster::{Change, for_all, in_time},
    diagnose,
    run::ReleaseRun,
};

const TIME_TO_UNLOCK: Duration = Duration::from_secs(5);

/// Why an unfinished record is left as it is.
#[derive(Clone, Copy, PartialEq)]
enum Obstacle {
    NoLease,
    RunningHook,
    RecentWrite,
}

impl Obstacle {
    fn hint(self) -> &'static str {
        match self {
            Self::NoLease => {
                "try again; if that writer has died, let this account use its Lease, as only then is the record repaired"
            }
            Self::RunningHook => {
                "one of its hooks is running; try again when that has ended, or delete it if it is stuck"
            }
            Self::RecentWrite => {
                "try again; a record whose writer has died is repaired once it is older than `timeout`"
            }
        }
    }
}

/// When the API server last took a write to an object from one of these managers.
fn last_write(live: &Value, counts: impl Fn(&str) -> bool) -> Option<Timestamp> {
    let entries = each(&live["metadata"]["managedFields"]).filter(|entry| counts(text_at(entry, "/manager")));
    let latest = entries.filter_map(|entry| text_at(entry, "/time").parse().ok()).max();
    latest.or_else(|| text_at(live, "/metadata/creationTimestamp").parse().ok())
}

/// Plain helm holds no Lease, so it counts as dead only if nothing has been heard of it for `timeout` before `now`. The
/// times in its record are of its own clock, and so only the API server's count.
async fn sign_of_life(
    run: &ReleaseRun<'_>,
    history: &History,
    record: &Record,
    now: Timestamp,
) -> Result<Option<Obstacle>> {
    let is_recent = |time: Option<Timestamp>| {
        time.is_some_and(|time| {
            now.as_second() - time.as_second() <= run.spec().step_timeout().as_secs() as i64
        })
    };
    for hook in history.body.hooks().iter().filter(|hook| hook.phase != Phase::NotRun) {
        for live in diagnose::live_hooks(run, &hook.document).await.unwrap_or_default() {
            if diagnose::is_backing_off(&live) || diagnose::is_at_work(run.target, &live).await {
                return Ok(Some(Obstacle::RunningHook));
            }
            if diagnose::has_done_its_work(&live) && is_recent(last_write(&live, |_| true)) {
                return Ok(Some(Obstacle::RecentWrite));
            }
        }
    }
    let stored = run.target.get_metadata(&history.address_of(record)).await?;
    if stored.is_none() || is_recent(last_write(&json!({"metadata": stored}), |_| true)) {
        return Ok(Some(Obstacle::RecentWrite));
    }
    let is_written = async |document: Document| {
        // One that cannot be read gives no sign of life.
        let live = run.live(&document).await.ok().flatten().unwrap_or_default();
        Result::<_>::Ok(is_recent(last_write(&live, |manager| manager == FIELD_MANAGER)))
    };
    let written = for_all(history.body.objects().unwrap_or_default(), is_written).await?;
    Ok(written.contains(&true).then_some(Obstacle::RecentWrite))
}

/// Also for a run that has been stopped, once it knows that the Lease is still its own.
async fn mark_failed(writer: &Writer<'_>, record: &Record) -> Result<()> {
    let Record { revision, status, .. } = record;
    writer
        .run
        .progress()
        .note(format!("revision {revision} was left {status} by a helm that has ended; marking it failed"));
    let mark = async |body: &mut Value| {
        hiding::reveal(body);
        body["info"]["description"] = format!("Interrupted while {status}").into();
        body["info"]["status"] = Status::Failed.to_string().into();
        Ok(())
    };
    if let Some(records::Edited { address, after, .. }) = records::edited(writer.run, record, mark).await? {
        writer.has_changed.set(true);
        writer.run.target.commit(&writer.access, &address, Change::Replace(&json!(after))).await?;
    }
    Ok(())
}

/// Takes the Lease and gives the history once no record is unfinished.
pub(super) async fn lock_and_recover(writer: &Writer<'_>) -> Result<History> {
    let run = writer.run;
    let started = Instant::now();
    writer.lease.acquire(run).await?;
    let mut obstacle = None;
    loop {
        let history =
            if writer.has_changed.get() { run.history().await? } else { run.first_history().await? };
        // Only job-runner hides a record.
        let is_hidden = history.body.is_hidden();
        let Some(record) = history.last().filter(|record| record.status.is_unfinished() || is_hidden) else {
            run.progress().stop_waiting();
            return Ok(history);
        };
        if writer.lease.held().is_none() {
            obstacle = Some(Obstacle::NoLease);
        } else if is_hidden || state::is_announced(record, writer.lease.announced().as_deref()) {
            obstacle = None;
        } else if obstacle.is_none() {
            // As of the start: waiting must not make a live writer look dead.
            let start = run.target.now().await? - started.elapsed();
            obstacle = sign_of_life(run, &history, record, start).await?;
        }
        let Record { revision, status, .. } = record;
        match obstacle {
            None => {
                run.cancellation().check()?;
                mark_failed(writer, record).await?;
            }
            Some(obstacle) if started.elapsed() > run.spec().step_timeout() => {
                return Err(lease::busy(
                    run,
                    &format!("a helm that left revision {revision} {status}"),
                    obstacle.hint(),
                ));
            }
            Some(_) => run
                .progress()
                .waiting(format!("waiting for another helm: revision {revision} of {run} is {status}")),
        }
        run.cancellation().pause(POLL).await?;
    }
}

/// If the repair fails the Lease is left to expire, and its announcement lets the next run do that.
pub(super) async fn unlock(writer: &Writer<'_>, succeeded: bool) {
    let Some(lease) = writer.lease.held() else { return };
    let finish = async {
        // Without the Lease, an unfinished record may be a successor's.
        if let Some(announced) = writer.lease.announced().filter(|_| !succeeded)
            && in_time(lease.annotate(WRITING_ANNOTATION, &announced)).await?
            && let Some(record) =
                writer.run.history().await?.last().filter(|record| record.status.is_unfinished())
            && state::is_announced(record, Some(&announced))
        {
            mark_failed(writer, record).await?;
        }
        Result::<()>::Ok(in_time(lease.release()).await?)
    };
    if !matches!(tokio::time::timeout(TIME_TO_UNLOCK, finish).await, Ok(Ok(()))) {
        writer.run.progress().note("the release's Lease could not be given up; it expires in 15 s");
    }
}
