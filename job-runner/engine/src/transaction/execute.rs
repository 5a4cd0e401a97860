//! A transaction from its beginning to its end.

use helm_job_api::{Reason, report::Contents};
use job_runner_core::{
    Failure, Result,
    failure::Kind,
    formats::manifest::Document,
    plan::effects::Operation,
    record::{History, Unsealed},
};

use super::{
    apply,
    approval::{Approvals, Gate},
    cluster_identity, correction, preserving, records, recovery, rollback, seals, uninstall,
    writer::Writer,
};
use crate::{
    owner,
    planning::{Proposal, Work},
    run::{Done, ReleaseRun, Verb},
};

/// Each further one follows a change by someone else, or a render that was not as it was shown.
const MOST_PLANS: usize = 6;

pub struct Transaction<'a> {
    writer: Writer<'a>,
    history: History,
    /// The run has taken the Lease, if there is one to take, and no record of `history` is unfinished.
    is_locked: bool,
    approvals: Approvals,
}

impl<'a> Transaction<'a> {
    /// Only reads, as most runs find nothing to do.
    pub async fn begin(run: &'a ReleaseRun<'a>) -> Result<Self> {
        let history = run.first_history().await?;
        Ok(Self { writer: Writer::new(run), history, is_locked: false, approvals: Approvals::default() })
    }

    pub fn run(&self) -> &'a ReleaseRun<'a> {
        self.writer.run
    }

    /// As it was before this transaction last wrote.
    pub fn history(&self) -> &History {
        &self.history
    }

    /// Whether an object or a record may have changed so far.
    pub fn has_changed(&self) -> bool {
        self.writer.has_changed.get()
    }

    /// Once helm has succeeded: the new revision's objects that have a health.
    pub fn take_written(&self) -> Option<Vec<Document>> {
        self.writer.written.take()
    }

    /// In a Job, once the run has succeeded with a new revision: what that has.
    pub fn take_completed(&self) -> Option<Contents> {
        self.writer.completed.take()
    }

    /// Takes the Lease of a release that is this run's to change, and repairs a record whose writer has died. Gives
    /// whether the records are still the same.
    pub async fn lock(&mut self) -> Result<bool> {
        if self.is_locked {
            return Ok(true);
        }
        owner::check(self.run(), &self.history).await?;
        let history = recovery::lock_and_recover(&self.writer).await?;
        let is_same = history.records == self.history.records;
        self.history = history;
        self.is_locked = true;
        Ok(is_same)
    }

    /// Carries a plan out. `propose` is asked again if the release changes first, or the plan turns out not to hold.
    pub async fn execute(&mut self, propose: impl AsyncFn(&History) -> Result<Proposal<'a>>) -> Result<Done> {
        let run = self.run();
        for _ in 0..MOST_PLANS {
            let mut proposal = Box::pin(propose(&self.history)).await?;
            if proposal.writes() {
                if self.is_locked {
                    owner::check(run, &self.history).await?;
                }
                if let Gate::Closed(awaiting) =
                    self.approvals.check(&self.writer, &self.history, &mut proposal).await?
                {
                    return Ok(awaiting);
                }
                if !self.lock().await? {
                    continue;
                }
            }
            match Box::pin(self.carry_out(proposal)).await {
                Err(failure) if failure.kind == Kind::NotAsPlanned => {
                    run.progress().warn(&failure.message);
                    self.approvals.withdraw();
                    self.history = run.history().await?;
                }
                result => return result,
            }
        }
        Err(Failure::new(
            Reason::ReleaseBusy,
            format!("{run} changed each time that it was planned"),
            "try again",
        ))
    }

    async fn carry_out(&self, proposal: Proposal<'a>) -> Result<Done> {
        let (writer, history) = (&self.writer, &self.history);
        let (plan, work) = proposal.into_parts();
        // Seals from the command line would make the operator's later revisions foreign.
        if plan.operation == Some(Operation::Rollback) && self.run().request().is_none() {
            writer.has_sealed.set(true);
        }
        let result = match work {
            Work::Nothing(done) => Ok(done),
            Work::Labels { labels, done } => {
                apply::relabel(writer, history, &labels, true).await.map(|()| done)
            }
            Work::PutBack { correction, labels, done } => {
                Box::pin(apply::put_back(writer, history, &correction, &labels)).await.map(|()| done)
            }
            Work::Revision(mut next) => Box::pin(apply::apply(writer, history, &plan, &mut next)).await,
            Work::Rollback(rollback) => Box::pin(rollback::roll_back(writer, history, &rollback)).await,
            Work::Correction(correction) => {
                let done = Done(Reason::Done, format!("corrected the drift of {}", self.run()));
                Box::pin(correction::correct(writer, &correction)).await.map(|_| done)
            }
            Work::Uninstall(removal) => {
                Box::pin(uninstall::uninstall(writer, history, &plan, *removal)).await
            }
            Work::Purge(done) => uninstall::purge(writer, history).await.map(|()| done),
            Work::Disown(done) => uninstall::disown(writer, history).await.map(|()| done),
        };
        if writer.may_exceed_history.take()
            && let Err(failure) = records::trim(writer).await
        {
            self.run().progress().warn(format!("cannot trim the history: {}", failure.message));
        }
        result
    }

    /// Until a release has seals, its records are believed up to the revision that the last report named. A run that
    /// leaves none must not raise that.
    fn withhold_unsealed_revision(&self) {
        let unsealed = self.history.trust.as_ref().map(|trust| trust.unsealed);
        let can_seal = self.run().record_trust.as_ref().is_some_and(|trust| trust.list.is_some());
        if let Some(Unsealed::OwnIfLabelled { up_to_revision }) = unsealed
            && can_seal
            && !self.writer.has_sealed.get()
            && self.history.revision() > up_to_revision
        {
            self.run().report_revision(0);
        }
    }

    /// The bookkeeping after the last plan. A refusal leaves none, and nor does a plan that awaits approval.
    pub async fn finish(&self, verb: Verb, mut result: Result<Done>) -> Result<Done> {
        let (writer, run) = (&self.writer, self.run());
        if result.as_ref().is_ok_and(|Done(reason, _)| *reason != Reason::AwaitingApproval)
            && matches!(verb, Verb::Apply { .. } | Verb::Check)
            && !run.stands_in.get()
            && let Err(failure) = seals::seal_what_is_there(writer).await
        {
            result = Err(failure);
        }
        self.approvals.tidy(run, &result).await;
        let may_have_new_record =
            matches!(verb, Verb::Apply { .. } | Verb::Rollback { .. }) && writer.has_changed.get();
        let note_ignored_fields =
            async || preserving::note_ignored_fields(writer, &run.history().await?).await;
        if may_have_new_record
            && !run.ignored_fields_to_note().is_empty()
            && let Err(failure) = note_ignored_fields().await
        {
            run.progress()
                .warn(format!("`job-runner rollback` will not know of drift.ignore: {}", failure.message));
        }
        if run.chart().is_remote() && verb != Verb::Check {
            let is_removal = matches!(verb, Verb::Uninstall | Verb::Disown);
            Box::pin(cluster_identity::note_cluster_identity(writer, is_removal, result.is_ok())).await;
        }
        result
    }

    /// Ends the run's programs, repairs what its helm left unfinished, and gives its Leases up. Gives whether an object
    /// or a record may have changed; if so, no failure is "nothing changed".
    pub async fn close(self, succeeded: bool) -> bool {
        let run = self.run();
        run.cancellation().end_programs().await;
        tokio::join!(self.writer.reservations.end(run), recovery::unlock(&self.writer, succeeded));
        self.withhold_unsealed_revision();
        self.writer.has_changed.get()
    }
}
