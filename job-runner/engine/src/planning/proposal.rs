//! A plan, together with what it takes to carry it out. A transaction takes nothing else.

use job_runner_core::{
    Result,
    plan::{Plan, effects::Operation},
    record::{History, LabelChanges},
};

use super::{
    correction::Correction, listing::Position, removal::Removal, revision::NextRevision, rollback::Rollback,
    secret_parts,
};
use crate::run::{Done, ReleaseRun};

pub enum Work<'a> {
    Nothing(Done),
    /// The deployed revision is the wanted one. Its labels, its notes or its export are not.
    Labels {
        labels: LabelChanges,
        done: Done,
    },
    /// The same, after objects that are missing have been made again.
    PutBack {
        correction: Box<Correction>,
        labels: LabelChanges,
        done: Done,
    },
    Revision(Box<NextRevision<'a>>),
    Rollback(Box<Rollback>),
    Correction(Box<Correction>),
    Uninstall(Box<Removal>),
    /// There is no release. An earlier run may still have left its export or its seals, or be installing it.
    Purge(Done),
    Disown(Done),
}

/// Only planning can make one.
pub struct Proposal<'a> {
    pub(super) plan: Plan,
    pub(super) work: Work<'a>,
}

impl<'a> Proposal<'a> {
    pub fn nothing(done: Done) -> Self {
        Self { plan: Plan::default(), work: Work::Nothing(done) }
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub fn writes(&self) -> bool {
        !matches!(self.work, Work::Nothing(_))
    }

    /// A rollback follows a run that was approved, or is asked for by hand.
    pub fn may_need_approval(&self) -> bool {
        self.plan.operation.is_some_and(|operation| operation != Operation::Rollback)
    }

    pub fn into_parts(self) -> (Plan, Work<'a>) {
        (self.plan, self.work)
    }

    /// Adds the steps for objects and hooks, to be shown or approved. A run that does neither needs no render for
    /// this: the same rules are applied to helm's own.
    pub async fn list(
        &mut self,
        run: &ReleaseRun<'_>,
        history: &History,
        position: Option<Position<'_>>,
    ) -> Result<()> {
        match &mut self.work {
            Work::Revision(next) => {
                let listed = Box::pin(next.list(run, history, position, &mut self.plan)).await;
                if listed.is_err() {
                    next.learn_looked_up(run, history).await;
                }
                listed
            }
            Work::Correction(correction) | Work::PutBack { correction, .. } => {
                correction.list(run, &mut self.plan).await
            }
            Work::Uninstall(removal) => removal.list(run, &mut self.plan).await,
            _ => Ok(()),
        }
    }

    /// After [`Self::list`], and before the plan's diffs are shown or stored.
    pub async fn find_secret_parts(&mut self, run: &ReleaseRun<'_>, history: &History) -> Result<()> {
        self.plan.secret_parts = match &self.work {
            _ if !self.plan.has_diffs() => return Ok(()),
            Work::Revision(next) => Box::pin(secret_parts::of_revision(run, history, next)).await?,
            _ => Box::pin(secret_parts::of_correction(run, history)).await?,
        };
        Ok(())
    }

    /// After [`Self::list`]: renders once more, and marks what comes out differently.
    pub async fn mark_generated(&mut self, history: &History) -> Result<()> {
        match &self.work {
            Work::Revision(next) => Box::pin(next.mark_generated(history, &mut self.plan)).await,
            _ => Ok(()),
        }
    }
}
