//! What listing the objects of any plan takes.

use job_runner_core::plan::{
    Plan,
    effects::DryRunOutcome,
    guards::{Ruled, Ruling},
};
use tokio::sync::watch;

use crate::run::ReleaseRun;

/// Where a release stands among those that are planned together.
#[derive(Clone, Copy)]
pub struct Position<'a> {
    pub index: usize,
    /// For each release that has been planned, whether it would change.
    pub changes: &'a watch::Sender<Vec<Option<bool>>>,
}

impl Position<'_> {
    /// Waits until an earlier release has been planned.
    pub async fn await_plan_of(self, earlier: usize) {
        let _ = self.changes.subscribe().wait_for(|changes| changes[earlier].is_some()).await;
    }

    /// Waits for as many of the earlier plans as it takes to tell.
    pub(super) async fn follows_changes(self) -> bool {
        let has = |changes: &[Option<bool>], wanted| changes[..self.index].contains(&wanted);
        let mut changes = self.changes.subscribe();
        let known = changes.wait_for(|changes| has(changes, Some(true)) || !has(changes, None)).await;
        known.is_ok_and(|changes| has(&changes, Some(true)))
    }
}

/// Also gives the warnings that the run would, and says what could not be tried.
pub(super) fn list(run: &ReleaseRun<'_>, ruling: &Ruling, plan: &mut Plan) {
    ruling.warnings(run.spec()).iter().for_each(|warning| run.progress().warn(warning));
    if let Some(hook) = ruling.awaited_hook() {
        run.progress()
            .warn(format!("hook {} is still running; apply would wait for it", hook.subject.document));
    }
    let untried = |row: &Ruled| match &row.subject.dry_run {
        DryRunOutcome::Unknown(cause) => Some(format!("{}: {cause}", row.subject.document)),
        _ => None,
    };
    if let [first, rest @ ..] = &ruling.rows().iter().filter_map(untried).collect::<Vec<_>>()[..] {
        let more = if rest.is_empty() { String::new() } else { format!(" (and {} more)", rest.len()) };
        run.progress()
            .warn(format!("a dry run cannot tell yet whether the API server will take {first}{more}"));
    }
    plan.add_objects(ruling);
}
