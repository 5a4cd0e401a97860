//! Working on several releases at once, and showing them as if one had followed the other.

use std::collections::BTreeMap;

use futures::{StreamExt, stream::FuturesUnordered};
use helm_job_api::set::{Blocker, Schedule};
use job_runner_core::Result;
use job_runner_engine::{input::Declaration, os::Progress, render::Workspace};

pub struct SideBySide<'a> {
    pub workspace: &'a Workspace<'a>,
    pub releases: &'a [Declaration],
    /// How many at once.
    pub width: usize,
}

impl<'a> SideBySide<'a> {
    /// Calls `work` for each release, and `show` for each result in the order of the releases. A release's lines on
    /// stderr come in that order too. After a result that `is_last`, no other work starts.
    pub async fn run<T>(
        &self,
        work: impl AsyncFn(usize, &Workspace<'a>) -> T,
        is_last: impl Fn(&T) -> bool,
        show: impl FnMut(T),
    ) {
        let unordered = Schedule::unordered(self.releases.len());
        self.run_in_turn(
            unordered,
            async |index, _, workspace| work(index, workspace).await,
            |_| true,
            is_last,
            show,
        )
        .await;
    }

    /// The same as a schedule allows. `work` is also given what is in its way, if anything is.
    pub async fn run_in_turn<T>(
        &self,
        mut schedule: Schedule,
        work: impl AsyncFn(usize, Option<Blocker>, &Workspace<'a>) -> T,
        has_succeeded: impl Fn(&T) -> bool,
        is_last: impl Fn(&T) -> bool,
        mut show: impl FnMut(T),
    ) {
        let is_alone = self.width == 1 || self.releases.len() == 1;
        let own = |declared: &Declaration| {
            if is_alone { Progress::default() } else { Progress::held(&declared.full_release()) }
        };
        let progresses: Vec<_> = self.releases.iter().map(own).collect();
        let start = async |index: usize, blocker| {
            let progress = &progresses[index];
            progress.begin();
            let result = Box::pin(work(index, blocker, &self.workspace.for_run(progress.clone()))).await;
            progress.end();
            (index, result)
        };
        let mut running = FuturesUnordered::new();
        let (mut unshown, mut turn, mut goes_on) = (BTreeMap::new(), 0, true);
        loop {
            while goes_on
                && running.len() < self.width
                && let Some(index) = schedule.take_turn()
            {
                running.push(start(index, schedule.blocker(index)));
            }
            progresses.get(turn).inspect(|progress| progress.let_through());
            let Some((index, result)) = running.next().await else { break };
            goes_on &= !is_last(&result);
            schedule.finish(index, has_succeeded(&result));
            unshown.insert(index, result);
            while let Some(result) = unshown.remove(&turn) {
                progresses[turn].let_through();
                show(result);
                turn += 1;
            }
        }
        // Those behind one that never started.
        for (index, result) in unshown {
            progresses[index].let_through();
            show(result);
        }
    }

    /// For work that needs no order and ends at the first failure. Its warnings go into the command's report.
    pub async fn collect<T>(
        &self,
        work: impl AsyncFn(&'a Declaration, &Workspace<'a>) -> Result<T>,
    ) -> Result<Vec<T>> {
        let with_warnings = async |index: usize, workspace: &Workspace<'a>| {
            (work(&self.releases[index], workspace).await, workspace.progress.take_warnings())
        };
        let mut results = Vec::new();
        let keep = |(result, warnings)| {
            self.workspace.progress.keep_warnings(warnings);
            results.push(result);
        };
        self.run(with_warnings, |(result, _)| result.is_err(), keep).await;
        results.into_iter().collect()
    }
}
