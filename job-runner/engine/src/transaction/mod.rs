//! The only code that changes a cluster. It takes judged effects, holds the release's Lease, starts the helms
//! that write, and knows whether anything has changed.
//!
//! ```text
//! definitions ─▶ sparing ─▶ preparation ─▶ helm ─▶ verification
//! ```

mod cluster_identity;
mod definitions;
mod delete_hooks;
mod deploy;
mod hiding;
mod lease;
mod plans;
mod preparation;
mod preserving;
mod record_watch;
mod records;
mod removal;
mod retain;
mod scripts;
mod seals;
mod stored;
mod transient_retry;
mod verification;
mod waiting;

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    rc::Rc,
    time::{Duration, Instant},
};

pub use cluster_identity::note_cluster_identity;
pub use delete_hooks::{Hooks, run_hooks};
pub use deploy::{Attempt, Pass, deploy, deploy_definitions};
use helm_job_api::{Reason, duration};
use job_runner_core::{
    Failure, Result,
    address::Address,
    api_error::{ApiError, ApiResult},
    formats::manifest::Document,
    plan::{effects::Subject, guards::Judged},
    record::Status,
};
pub use lease::lock_and_recover;
pub use plans::{forget_plan, keep_plan};
pub use preserving::note_ignored_fields;
pub use record_watch::rewritten;
use record_watch::{Reads, RecordWatch};
pub use records::{complete, set_labels};
pub use removal::{begin_uninstall, delete_objects, purge};
pub use retain::{retain_data, take_back};
pub use scripts::script;
pub use seals::{seal_commit, seal_what_is_there, update};
use serde_json::{Value, json};
pub use stored::{correct, export, roll_back, test};
use tokio::process::Command;
pub use waiting::await_health_checks;

use crate::{
    cluster::{Change, Reader, reservations::Holder},
    diagnose::HookLogs,
    helm::{self, tuning::DiscoveryCache},
    os::process::Finished,
    run::ReleaseRun,
};

pub struct Writer<'a> {
    pub run: &'a ReleaseRun<'a>,
    /// Gathered while a helm runs that may start hooks.
    pub hook_logs: HookLogs,
    /// Once helm has succeeded: the new revision's objects, but for those that only have to exist.
    pub written: RefCell<Option<Vec<Document>>>,
    lease: RefCell<lease::State>,
    has_changed: Cell<bool>,
    /// In an uninstall: the status of the newest record, as this run last saw or set it.
    uninstall_status: Cell<Status>,
    /// A record may lack values of the chart's, which must be put back.
    has_altered_manifest: Cell<bool>,
    holder: Rc<Holder>,
    /// In a guarded run, by revision: the seal of each record that helm may act on.
    cleared: RefCell<HashMap<u32, String>>,
}

impl<'a> Writer<'a> {
    pub fn new(run: &'a ReleaseRun<'a>) -> Self {
        Self {
            run,
            hook_logs: HookLogs::default(),
            written: RefCell::default(),
            lease: RefCell::default(),
            has_changed: false.into(),
            uninstall_status: Cell::default(),
            has_altered_manifest: false.into(),
            holder: Holder::begin(run.declared.release()),
            cleared: RefCell::default(),
        }
    }

    /// Ends the run's programs, repairs what its helm left unfinished, and gives the Lease up. Gives whether an
    /// object or a record may have changed; if so, no failure is "nothing changed".
    pub async fn close(self, succeeded: bool) -> bool {
        self.run.cancellation().end_programs().await;
        self.holder.end();
        lease::release(&self, succeeded).await;
        self.has_changed.get()
    }

    pub fn has_changed(&self) -> bool {
        self.has_changed.get()
    }

    /// The outer error is the run's own stop; the inner is the server's.
    async fn try_write_in(
        &self,
        cluster: &Reader,
        address: &Address,
        change: Change<'_>,
    ) -> Result<ApiResult<Value>> {
        self.run.cancellation().check()?;
        self.has_changed.set(true);
        Ok(cluster.commit(address, change).await.inspect(|written| self.run.note_write(written)))
    }

    async fn try_write(&self, address: &Address, change: Change<'_>) -> Result<ApiResult<Value>> {
        self.try_write_in(self.run.target, address, change).await
    }

    async fn write(&self, address: &Address, change: Change<'_>) -> Result<Value> {
        self.try_write(address, change).await?.map_err(ApiError::of_write)
    }

    /// Writes to a subject, and names it in a failure. One with no address is skipped.
    async fn write_to(&self, subject: &Subject, change: Change<'_>) -> Result<Value> {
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
            .commit(&address, Change::Create(&json!({"metadata": {"name": run.namespace()}})))
            .await
        {
            Ok(_) | Err(ApiError { code: 409, .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Tells the user what the judge has kept.
    fn warn_of(&self, judged: &Judged) {
        judged.warnings(self.run.spec()).iter().for_each(|warning| self.run.progress().warn(warning));
    }

    async fn wait_flag(&self) -> Result<Option<&'static str>> {
        let spec = self.run.spec();
        let is_legacy = waiting::is_legacy(self.run).await? && self.run.workspace.helm.is_v4().await?;
        Ok(spec.waits().then_some(if is_legacy { "--wait=legacy" } else { "--wait" }))
    }

    /// The flags that an install, an upgrade and a rollback share.
    async fn revision_command(&self, verb: &[&str], is_server_side: bool) -> Result<Command> {
        let (helm, spec) = (&self.run.workspace.helm, self.run.spec());
        let mut command = helm.release_command(verb, self.run.chart());
        command
            .args(self.wait_flag().await?)
            .args((spec.waits() && spec.wait_for_jobs).then_some("--wait-for-jobs"))
            .args((!spec.runs_chart_hooks()).then_some("--no-hooks"));
        if helm.is_v4().await? {
            // Forcing is what lets an upgrade pass a field that someone edited by hand.
            command.args(if is_server_side {
                &["--server-side=true", "--force-conflicts"][..]
            } else {
                &["--server-side=false"]
            });
        }
        Ok(command)
    }

    /// Runs a helm that acts on a stored revision.
    async fn run_helm(&self, mut command: Command, reads: Reads) -> Result<Finished> {
        let _discovery = DiscoveryCache::for_command(&mut command)?;
        let record_watch = RecordWatch::begin(self, reads).await?;
        self.has_changed.set(true);
        tokio::select! {
            failure = RecordWatch::keep(record_watch) => Err(failure),
            finished = self.run.workspace.helm.run(command, helm::backstop(self.run.spec().step_timeout())) => finished,
            never = self.hook_logs.collect(self.run) => never,
        }
    }

    /// Waits until subjects that were deleted are gone.
    async fn await_deletion(&self, subjects: impl IntoIterator<Item = &Subject>) -> Result<()> {
        let (run, started, timeout) = (self.run, Instant::now(), self.run.spec().step_timeout());
        for Subject { document, address, .. } in subjects {
            let Some(address) = address else { continue };
            // One that is not being deleted was made anew by something else.
            while let Some(live) =
                run.target.get_metadata(address).await?.filter(|live| live.deletion_timestamp.is_some())
            {
                let finalizers = live.finalizers.unwrap_or_default().join(", ");
                let state = format!("{document} is still being deleted; its finalizers are [{finalizers}]");
                if started.elapsed() > timeout {
                    let hint = "see to the controller behind the finalizer, then run this again";
                    return Err(Failure::new(
                        Reason::NotReady,
                        format!("after {}, {state}", duration::format(timeout)),
                        hint,
                    ));
                }
                run.progress().waiting(format!("waiting: {state}"));
                run.cancellation().pause(Duration::from_millis(200)).await?;
            }
        }
        run.progress().stop_waiting();
        Ok(())
    }
}
