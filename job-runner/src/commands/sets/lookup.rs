//! Looking at a release that a pipeline or an inventory lists, and that the files no longer have.

use std::collections::{HashMap, hash_map::Entry};

use helm_job_api::{
    HelmChart, Reason, cluster_info::ClusterInfo, handover, names::ORPHAN_LABEL, pipeline::Membership,
    set::Standing, validate::validate_release,
};
use jiff::Timestamp;
use job_runner_core::{Result, address::Collection, failure::Kind, record::History};
use job_runner_engine::{
    input::{DataStore, Declaration, Declarations, Set},
    owner,
    render::Workspace,
    run::ReleaseRun,
};

use super::member::Member;

pub struct Leftover {
    pub member: Member,
    /// Enough to uninstall it.
    pub declared: Declaration,
    pub standing: Standing,
    /// The name of its chart, once it has been looked up.
    pub chart: String,
    pub installed_at: Option<Timestamp>,
}

enum Found {
    /// Its records. There are none if the files have it after all, by way of another kubeconfig.
    Records(History),
    /// Its cluster cannot be asked, for this cause.
    Unknown(String),
}

/// The cluster of each release, by its full name. Each is asked once, as a whole fleet may have releases of one name.
#[derive(Default)]
pub struct Clusters(HashMap<String, Result<ClusterInfo>>);

async fn identify(store: &DataStore, declared: &Declaration) -> Result<ClusterInfo> {
    let namespace = declared.chart.release_namespace();
    Ok(match store.remote(declared).await? {
        Some(remote) => remote.identify(namespace).await?,
        None => store.home.get().await?.identify(namespace).await?,
    })
}

impl Clusters {
    async fn of(&mut self, store: &DataStore, declared: &Declaration) -> Result<ClusterInfo> {
        match self.0.entry(declared.full_release()) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(unknown) => unknown.insert(identify(store, declared).await).clone(),
        }
    }

    /// `None` unless one of `others` is, or may be, the same release by way of another kubeconfig.
    async fn twin_among<'a>(
        &mut self,
        store: &DataStore,
        leftover: &Declaration,
        others: impl Iterator<Item = &'a Declaration>,
    ) -> Result<Option<Found>> {
        let release = leftover.release();
        for twin in others.filter(|other| other.release() == release) {
            let (one, other) = (self.of(store, leftover).await?, self.of(store, twin).await?);
            let can_tell = |it: &ClusterInfo| !it.id.is_empty() || !it.namespace_id.is_empty();
            if one.is_same_as(&other) {
                return Ok(Some(Found::Records(History::default())));
            } else if !can_tell(&one) || !can_tell(&other) {
                return Ok(Some(Found::Unknown(format!("it may be the same as `{}`", twin.full_release()))));
            }
        }
        Ok(None)
    }
}

async fn look(
    workspace: &Workspace<'_>,
    clusters: &mut Clusters,
    leftover: &Declaration,
    all: &Declarations,
) -> Result<Found> {
    match clusters.twin_among(workspace.store, leftover, all.all()).await? {
        Some(found) => Ok(found),
        None => history(workspace, leftover).await.map(Found::Records),
    }
}

pub async fn history(workspace: &Workspace<'_>, declared: &Declaration) -> Result<History> {
    let aimed = workspace.aimed_at(declared).await?;
    let mut declared = declared.clone();
    declared.flags.trusts_records = true;
    ReleaseRun::open(&aimed, &declared).await?.history().await
}

impl Leftover {
    pub fn new(set: &Set, member: Member, standing: Standing) -> Self {
        let mut chart = member.chart();
        let noted = Membership { member: member.member.clone(), ..Membership::default() };
        chart.set_membership(Some(&noted).filter(|it| !it.member.is_empty()));
        let declared = Declaration { chart, removed_from: Some(set.clone()), ..Declaration::default() };
        Self { member, declared, standing, chart: String::new(), installed_at: None }
    }

    pub async fn may_be_among(
        &self,
        workspace: &Workspace<'_>,
        clusters: &mut Clusters,
        others: impl Iterator<Item = &Declaration>,
    ) -> bool {
        !matches!(clusters.twin_among(workspace.store, &self.declared, others).await, Ok(None))
    }

    /// A HelmChart in the cluster that waits to take the release over.
    async fn successor(&self, store: &DataStore) -> Result<Option<String>> {
        let mut owner = self.declared.chart.clone();
        owner.spec.chart.name.clone_from(&self.chart);
        let charts = Collection::of::<HelmChart>(Some(owner.own_namespace()));
        // The operator may not be installed, or this user may not see its resources.
        let found = store.home.get().await?.list::<HelmChart>(&charts, Default::default()).await;
        let mut staying =
            found.into_iter().flatten().filter(|other| other.metadata.deletion_timestamp.is_none());
        Ok(staying.find(|other| handover::declares(other, &owner, false)).map(|other| other.name().into()))
    }

    /// Corrects its standing by what the cluster says. A kubeconfig that has gone with its file holds up nothing else.
    pub async fn look_up(
        &mut self,
        workspace: &Workspace<'_>,
        clusters: &mut Clusters,
        all: &Declarations,
    ) -> Result<()> {
        if validate_release(&self.declared.chart).is_err() {
            self.standing = Standing::NotOurs;
            return Ok(());
        }
        let found = match Box::pin(look(workspace, clusters, &self.declared, all)).await {
            Err(failure) if failure.kind == Kind::StoredInConfigMaps => Found::Records(History::default()),
            Err(failure) if self.declared.chart.is_remote() && failure.reason != Reason::Interrupted => {
                Found::Unknown(failure.message)
            }
            found => found?,
        };
        let history = match found {
            Found::Records(history) => history,
            Found::Unknown(cause) => {
                self.standing = Standing::InDoubt(cause);
                return Ok(());
            }
        };
        let is_member =
            |record: &&_| self.declared.removed_from.iter().any(|set| owner::is_member(record, set));
        let Some(record) = history.last().filter(is_member) else {
            self.standing = Standing::NotOurs;
            return Ok(());
        };
        self.chart.clone_from(&history.body.chart.metadata.name);
        self.installed_at = history.body.info.first_deployed.as_ref().and_then(|time| time.parse().ok());
        if record.label(ORPHAN_LABEL).is_some() && !matches!(self.standing, Standing::InDoubt(_)) {
            self.standing = Standing::Orphaned;
        }
        if self.standing == Standing::Removable
            && let Some(name) = self.successor(workspace.store).await?
        {
            self.standing = Standing::InDoubt(format!("HelmChart `{name}` in the cluster declares it"));
        }
        Ok(())
    }
}
