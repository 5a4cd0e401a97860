//! Inventories and pipelines on the command line: gathering the facts for [`helm_job_api::set`]. A pipeline is an
//! inventory that always prunes.
//!
//! A release is a member if the set lists it and its newest record has the set's label. The list alone could name
//! anyone's release, and the label alone could be put on by anyone.

mod inventory;
mod list;
mod lookup;
mod member;
pub mod steps;

use std::collections::{BTreeSet, HashMap, HashSet};

use helm_job_api::set::{self, Declared, Fate, Hold, Origin, Progress, Standing};
pub use inventory::Inventory;
use job_runner_core::{Failure, Result};
use job_runner_engine::{
    input::{Declaration, Declarations, Place, Set},
    render::Workspace,
    verbs::Verb,
};
pub use lookup::history;

use self::{lookup::Leftover, member::Member};

/// The members that the files no longer hold, and what decides their fate.
#[derive(Default)]
pub struct Leftovers {
    /// As [`Declarations::all`] has them.
    declared: Vec<Declared>,
    all: Vec<Leftover>,
    /// Why the removed steps are not known. It does not keep the declared releases from being applied.
    pub failure: Option<Failure>,
}

pub struct Removal {
    index: usize,
    pub declared: Declaration,
    /// An uninstall, or for an orphan, the end of its link to the set.
    pub verb: Verb,
}

fn origin(pipeline: Option<&str>, place: &Place, chart: &str) -> Origin {
    Origin { pipeline: pipeline.unwrap_or_default().into(), file: place.file.clone(), chart: chart.into() }
}

/// `last_applied` is given for one that this run does not apply, and that so still needs what it did then.
fn as_declared(declared: &Declaration, progress: Progress, last_applied: Option<&Member>) -> Declared {
    let mut needs = declared.needs.clone();
    needs.extend(last_applied.into_iter().flat_map(Member::needs));
    Declared {
        key: declared.key(),
        needs,
        origin: origin(
            declared.pipeline.as_deref(),
            &declared.place,
            declared.chart.spec.chart.likely_name(),
        ),
        progress,
    }
}

impl Leftover {
    fn is_step(&self) -> bool {
        matches!(self.declared.removed_from, Some(Set::Pipeline(_)))
    }

    fn as_removed(&self) -> set::Removed {
        let pipeline = match &self.declared.removed_from {
            Some(Set::Pipeline(key)) => Some(key.as_str()),
            _ => self.member.pipeline(),
        };
        set::Removed {
            key: self.member.key.clone(),
            needs: self.member.needs(),
            origin: origin(pipeline, &self.member.place, &self.chart),
            standing: self.standing.clone(),
        }
    }
}

impl Leftovers {
    /// Reads the lists, so it comes before they are written. Warns of each member that stays whatever the run does.
    pub async fn find(
        workspace: &Workspace<'_>,
        declarations: &Declarations,
        inventory: Option<&Inventory<'_>>,
        verb: Verb,
    ) -> Result<Self> {
        let mut found = Self::default();
        let mut listed = Vec::new();
        if let Some(inventory) = inventory {
            listed = list::read(inventory.cluster, &inventory.set()).await?;
            found.all = inventory.leftovers(workspace, &listed).await?;
        }
        found.failure = found.add_steps(workspace, declarations, verb, &mut listed).await.err();
        if found.all.is_empty() {
            return Ok(found);
        }
        for Leftover { member, declared, .. } in &mut found.all {
            declared.flags.lacks_pre_uninstall = member.has_pre_uninstall;
            declared.chart.spec.prune_volumes &= !declarations.keeps_volumes;
            if declarations.skips_hooks {
                declared.chart.spec.chart_hooks = Some(false);
            }
        }
        let listed: HashMap<_, _> = listed.iter().map(|member| (&member.release, member)).collect();
        for (index, declared) in declarations.all().enumerate() {
            let is_skipped = index >= declarations.releases.len() || declared.chart.spec.is_suspended();
            let progress = if is_skipped { Progress::Skipped } else { Progress::Applied };
            let last_applied =
                listed.get(&declared.full_release()).filter(|_| is_skipped || verb == Verb::Uninstall);
            found.declared.push(as_declared(declared, progress, last_applied.copied()));
        }
        found.rule_out_replacements(workspace, declarations).await;
        found.refuse_if_an_argument_is_empty(declarations)?;
        found.warn(workspace, verb);
        Ok(found)
    }

    async fn add_steps(
        &mut self,
        workspace: &Workspace<'_>,
        declarations: &Declarations,
        verb: Verb,
        listed: &mut Vec<Member>,
    ) -> Result<()> {
        for pipeline in declarations.chosen_pipelines() {
            let own = steps::listed(workspace.store.home.get().await?, pipeline).await?;
            self.all.extend(steps::leftovers(workspace, declarations, pipeline, &own, verb).await?);
            listed.extend(own);
        }
        Ok(())
    }

    /// A release that is installed replaces nothing by being skipped now. A skipped step may still use a removed one.
    async fn rule_out_replacements(&mut self, workspace: &Workspace<'_>, declarations: &Declarations) {
        let mut asked = HashSet::new();
        loop {
            let suspect =
                |(_, fate)| if let Fate::Stay(Hold::NotReplaced(key)) = fate { Some(key) } else { None };
            let suspects: HashSet<_> =
                self.fates().into_iter().filter_map(suspect).filter(|key| !asked.contains(key)).collect();
            if suspects.is_empty() {
                return;
            }
            for (member, declared) in self.declared.iter_mut().zip(declarations.all()) {
                if suspects.contains(&member.key)
                    && lookup::history(workspace, declared).await.is_ok_and(|it| it.deployed().is_some())
                {
                    member.origin =
                        Origin { pipeline: std::mem::take(&mut member.origin.pipeline), ..Origin::default() };
                    if member.origin.pipeline.is_empty() {
                        member.progress = Progress::Applied;
                    }
                }
            }
            asked.extend(suspects);
        }
    }

    fn refuse_if_an_argument_is_empty(&self, declarations: &Declarations) -> Result<()> {
        let pruned = self.removals().into_iter().find(|removal| !self.all[removal.index].is_step());
        let Some((empty, pruned)) = declarations.coverage.empty.first().zip(pruned) else { return Ok(()) };
        Err(Failure::invalid(
            format!(
                "{empty} is empty, and --prune would remove release `{}`",
                pruned.declared.full_release()
            ),
            "check what should have filled it, or leave it out",
        ))
    }

    fn warn(&self, workspace: &Workspace<'_>, verb: Verb) {
        for (index, fate) in self.fates() {
            let Leftover { member, declared, .. } = &self.all[index];
            let gone = format!("release `{}` is no longer {}", member.release, declared.former_place());
            match fate {
                // What needs it is about to go.
                Fate::Stay(Hold::NeededBy(_)) if verb == Verb::Uninstall => {}
                Fate::Stay(hold) => workspace.progress.warn(format!("{gone}, and stays, as {hold}")),
                Fate::Uninstall if member.has_scripts => {
                    workspace.progress.warn(format!(
                        "{gone}, so it is uninstalled without its preUninstall and postUninstall"
                    ));
                }
                _ => {}
            }
        }
    }

    fn fates(&self) -> Vec<(usize, Fate)> {
        set::fates(&self.declared, &Vec::from_iter(self.all.iter().map(Leftover::as_removed)))
    }

    /// Those that are due, in order.
    pub fn removals(&self) -> Vec<Removal> {
        let removal = |(index, fate): (usize, Fate)| {
            let verb = match fate {
                Fate::Uninstall => Verb::Uninstall,
                Fate::Orphan => Verb::Disown,
                _ => return None,
            };
            Some(Removal { index, declared: self.all[index].declared.clone(), verb })
        };
        self.fates().into_iter().filter_map(removal).collect()
    }

    /// `index` is that of one of the files' chosen releases.
    pub fn note_result(&mut self, index: usize, verb: Verb, has_succeeded: bool) {
        let Some(member) = self.declared.get_mut(index) else { return };
        if !has_succeeded {
            member.progress = Progress::Pending;
        } else if verb == Verb::Uninstall {
            member.needs.clear();
        }
    }

    pub fn note_removal(&mut self, removal: &Removal, has_succeeded: bool) {
        self.all[removal.index].standing = if has_succeeded { Standing::NotOurs } else { Standing::Leaving };
    }

    /// Why members that were to go have stayed, if some have.
    pub fn obstacle(&self) -> Option<Hold> {
        self.fates().into_iter().find_map(|(_, fate)| match fate {
            Fate::Stay(hold @ (Hold::Awaits(_) | Hold::Behind(_))) => Some(hold),
            _ => None,
        })
    }

    /// The releases that are gone, or are no longer their set's.
    pub fn gone(&self) -> impl Iterator<Item = String> {
        self.all.iter().filter(|it| it.standing == Standing::NotOurs).map(|it| it.member.release.clone())
    }

    /// The pipelines that those were steps of.
    pub fn pipelines_of_gone(&self) -> BTreeSet<&str> {
        self.all
            .iter()
            .filter(|it| it.standing == Standing::NotOurs)
            .filter_map(|it| it.member.pipeline())
            .collect()
    }
}
