//! `--inventory` and `--prune`.

use std::collections::{HashMap, HashSet};

use helm_job_api::set::Standing;
use job_runner_core::{Failure, Result, address::Address};
use job_runner_engine::{
    cluster::Reader,
    input::{Declaration, Declarations, Set},
    render::Workspace,
};
use kube::core::{Selector, SelectorExt};

use super::{
    list,
    lookup::{Clusters, Leftover},
    member::Member,
};

pub struct Inventory<'a> {
    /// `namespace/name`.
    pub key: String,
    pub prunes: bool,
    pub selector: Option<&'a Selector>,
    pub declarations: &'a Declarations,
    pub cluster: &'a Reader,
}

impl Inventory<'_> {
    pub(super) fn set(&self) -> Set {
        Set::Inventory(self.key.clone())
    }

    fn unwritten(&self, failure: Failure) -> Failure {
        let hint =
            "it is a Secret in the namespace of -n, or of the context; that must exist and be writable";
        Failure { hint: hint.into(), ..failure.within(format!("cannot write inventory `{}`", self.key)) }
    }

    pub async fn record(&self) -> Result<()> {
        let Declarations { releases, left_out, .. } = self.declarations;
        let members = releases.iter().map(Member::of).collect();
        list::record(self.cluster, &self.set(), members, left_out.is_empty())
            .await
            .map_err(|it| self.unwritten(it))
    }

    /// The same before the run, in case that dies, unless a release has yet to make the namespace.
    pub async fn record_ahead(&self) -> Result<()> {
        let namespace = self.key.split('/').next().unwrap_or_default();
        let is_missing = matches!(self.cluster.get_metadata(&Address::namespace(namespace)).await, Ok(None));
        if is_missing { Ok(()) } else { self.record().await }
    }

    pub async fn forget(&self, releases: &[String]) -> Result<()> {
        list::forget(self.cluster, &self.set(), releases).await.map_err(|failure| self.unwritten(failure))
    }

    /// The roots of other copies of the tree, such as an earlier checkout: a member from there is now read elsewhere.
    fn other_copies<'m>(&self, listed: &'m [Member]) -> HashSet<&'m str> {
        let now: HashMap<_, _> = self.declarations.all().map(|it| (it.full_release(), &it.place)).collect();
        let has_moved = |member: &&Member| {
            let was = &member.place;
            now.get(&member.release).is_some_and(|now| now.root != was.root && now.file == was.file)
        };
        listed.iter().filter(has_moved).map(|member| member.place.root.as_str()).collect()
    }

    /// As far as the files and the list can tell.
    fn standing(&self, member: &Member, is_in_other_copy: bool) -> Standing {
        if self.selector.is_some_and(|selector| !selector.matches(&member.labels)) {
            return Standing::OutOfScope;
        }
        match self.declarations.coverage.passed_over(
            member.chart().release_name(),
            &member.place,
            is_in_other_copy,
        ) {
            Some(cause) => Standing::InDoubt(cause),
            None if member.is_orphaned => Standing::Orphaned,
            None if member.is_suspended => Standing::Suspended,
            None => Standing::Removable,
        }
    }

    /// The members that the files no longer hold. A pipeline that is still there sees to its own steps.
    pub(super) async fn leftovers(
        &self,
        workspace: &Workspace<'_>,
        listed: &[Member],
    ) -> Result<Vec<Leftover>> {
        let in_files: HashSet<_> = self.declarations.all().map(Declaration::full_release).collect();
        let other_copies = self.other_copies(listed);
        let (mut found, mut clusters) = (Vec::new(), Clusters::default());
        for member in listed.iter().filter(|member| !in_files.contains(&member.release)) {
            let pipeline = self.declarations.pipelines.iter().find(|it| member.pipeline() == Some(&it.key));
            let standing = match pipeline {
                Some(pipeline) if pipeline.is_chosen => continue,
                Some(_) => Standing::OutOfScope,
                None => self.standing(member, other_copies.contains(member.place.root.as_str())),
            };
            let mut leftover = Leftover::new(&self.set(), member.clone(), standing);
            if leftover.standing != Standing::OutOfScope {
                leftover.look_up(workspace, &mut clusters, self.declarations).await?;
            }
            if !self.prunes && matches!(leftover.standing, Standing::Removable | Standing::Orphaned) {
                let release = &member.release;
                workspace.progress.warn(format!(
                    "release `{release}` is no longer in the files, and stays until --prune is given"
                ));
                leftover.standing = Standing::OutOfScope;
            }
            found.push(leftover);
        }
        Ok(found)
    }
}
