//! The state of a transaction, and its writes to single objects.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    time::{Duration, Instant},
};

use helm_job_api::report::Contents;
use job_runner_core::{
    Result,
    address::Address,
    api_error::{ApiError, ApiResult},
    formats::manifest::Document,
    plan::{Allowance, effects::Subject, guards::Ruling},
    record::Status,
};
use serde_json::{Value, json};

use super::{access::WriteAccess, lease::ReleaseLease, reservations::Reservations};
use crate::{
    cluster::{Change, Reader},
    diagnose::{self, HookLogs},
    run::ReleaseRun,
};

pub(super) struct Writer<'a> {
    pub run: &'a ReleaseRun<'a>,
    pub access: WriteAccess,
    pub lease: ReleaseLease,
    pub reservations: Reservations,
    /// Under `approval: Manual`: what the run may write.
    pub allowance: RefCell<Option<Allowance>>,
    /// Gathered while a helm runs that may start hooks.
    pub hook_logs: HookLogs,
    /// Once helm has succeeded: the new revision's objects, but for those that only have to exist.
    pub written: RefCell<Option<Vec<Document>>>,
    /// In a Job, once the run has succeeded with a new revision: what that has.
    pub completed: RefCell<Option<Contents>>,
    /// Whether an object or a record may have changed.
    pub has_changed: Cell<bool>,
    /// What was there before this run has its seals, or is to get none.
    pub has_sealed: Cell<bool>,
    /// Helm has added a record, and has not trimmed the history to `maxHistory`.
    pub may_exceed_history: Cell<bool>,
    /// In an uninstall: the status of the newest record, as this run last saw or set it.
    pub uninstall_status: Cell<Status>,
    /// A record may lack values of the chart's, which must be put back.
    pub has_altered_manifest: Cell<bool>,
    /// In a guarded run, by revision: the seal of each record that helm may act on.
    pub cleared: RefCell<HashMap<u32, String>>,
}

impl<'a> Writer<'a> {
    pub fn new(run: &'a ReleaseRun<'a>) -> Self {
        Self {
            run,
            access: WriteAccess::grant(),
            lease: ReleaseLease::default(),
            reservations: Reservations::default(),
            allowance: RefCell::default(),
            hook_logs: HookLogs::default(),
            written: RefCell::default(),
            completed: RefCell::default(),
            has_changed: false.into(),
            has_sealed: false.into(),
            may_exceed_history: false.into(),
            uninstall_status: Cell::default(),
            has_altered_manifest: false.into(),
            cleared: RefCell::default(),
        }
    }

    /// The outer error is the run's own stop; the inner is the server's.
    pub async fn try_write_in(
        &self,
        cluster: &Reader,
        address: &Address,
        change: Change<'_>,
    ) -> Result<ApiResult<Value>> {
        self.run.cancellation().check()?;
        self.has_changed.set(true);
        Ok(cluster
            .commit(&self.access, address, change)
            .await
            .inspect(|written| self.run.note_write(written)))
    }

    pub async fn try_write(&self, address: &Address, change: Change<'_>) -> Result<ApiResult<Value>> {
        self.try_write_in(self.run.target, address, change).await
    }

    pub async fn write(&self, address: &Address, change: Change<'_>) -> Result<Value> {
        self.try_write(address, change).await?.map_err(ApiError::of_write)
    }

    /// Writes to a subject, and names it in a failure. One with no address is skipped.
    pub async fn write_to(&self, subject: &Subject, change: Change<'_>) -> Result<Value> {
        let Some(address) = &subject.address else { return Ok(Value::Null) };
        self.write(address, change).await.map_err(|failure| failure.within(&subject.document))
    }

    /// An empty namespace is nobody's and holds the Lease, so making it counts as no change.
    pub async fn create_namespace(&self) -> Result<()> {
        let (run, address) = (self.run, Address::namespace(self.run.namespace()));
        // A lookup first: creating needs a right that the owner of an existing namespace may lack.
        if !matches!(run.target.get_metadata(&address).await, Ok(None)) {
            return Ok(());
        }
        run.progress().note(format!("creating namespace `{}`", run.namespace()));
        match run
            .target
            .commit(&self.access, &address, Change::Create(&json!({"metadata": {"name": run.namespace()}})))
            .await
        {
            Ok(_) | Err(ApiError { code: 409, .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Tells the user what the judge has kept.
    pub fn warn_of(&self, ruling: &Ruling) {
        ruling.warnings(self.run.spec()).iter().for_each(|warning| self.run.progress().warn(warning));
    }

    /// Waits until subjects that were deleted are gone.
    pub async fn await_deletion(&self, subjects: impl IntoIterator<Item = &Subject>) -> Result<()> {
        let (run, started, timeout) = (self.run, Instant::now(), self.run.spec().step_timeout());
        for Subject { document, address, .. } in subjects {
            let Some(address) = address else { continue };
            // One that is not being deleted was made anew by something else.
            while let Some(live) =
                run.target.get_metadata(address).await?.filter(|live| live.deletion_timestamp.is_some())
            {
                if started.elapsed() > timeout {
                    return Err(diagnose::not_gone(run, document, &live));
                }
                run.progress().waiting(format!("waiting: {}", diagnose::deletion_state(document, &live)));
                run.cancellation().pause(Duration::from_millis(200)).await?;
            }
        }
        run.progress().stop_waiting();
        Ok(())
    }
}
