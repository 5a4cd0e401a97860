//! The workloads that helm has made. The operator works without these watches, so nothing waits for one that fails.

use std::{fmt::Debug, time::Duration};

use helm_job_api::health::WATCHED;
use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet},
        batch::v1::Job,
    },
};
use kube::{Api, Client, Resource, runtime::watcher::Config};
use tokio::time::{Instant, sleep};

use super::table::{Row, Table};
use crate::{
    clock::Clock,
    model::{
        names::Key,
        workload::{Workload, WorkloadId, WorkloadView},
    },
    settings::Settings,
};

/// The ReplicaSets of a Deployment have the labels of its pods.
const MADE_BY_HELM: &str = "app.kubernetes.io/managed-by=Helm,!pod-template-hash";
/// For how long a watch may fail before what it has shown counts for nothing.
const STALE_AFTER: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(100);

trait Kind:
    Resource<DynamicType = (), Scope = NamespaceResourceScope> + Default + Clone + Debug + Send + 'static
{
}
impl<K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Default + Clone + Debug + Send + 'static>
    Kind for K
{
}

impl Row for WorkloadView {}

/// In the order of [`WATCHED`].
#[derive(Default)]
pub struct Workloads([Table<WorkloadView>; WATCHED.len()]);

impl Workloads {
    fn table(&self, kind: &str) -> &Table<WorkloadView> {
        &self.0[WATCHED.iter().position(|(_, watched)| *watched == kind).expect("the kind is watched")]
    }

    async fn mirror<K: Kind>(
        &self,
        client: &Client,
        settings: &Settings,
        clock: Clock,
        changed: &impl Fn(&Key),
    ) {
        let table = self.table(&K::kind(&()));
        let api = match settings.watched_namespace() {
            Some(namespace) => Api::namespaced(client.clone(), namespace),
            None => Api::all(client.clone()),
        };
        let to_row = |workload: Workload<K>| {
            let before = table.get(&Key::of(workload.meta()));
            WorkloadView::of(workload, before, clock.now())
        };
        table
            .mirror(api, Config::default().labels(MADE_BY_HELM), to_row, |_, row| changed(&row.release))
            .await;
    }

    /// Never returns. `changed` gets the release of each workload whose health changes.
    pub async fn watch(&self, client: &Client, settings: &Settings, clock: Clock, changed: impl Fn(&Key)) {
        tokio::join!(
            self.mirror::<DaemonSet>(client, settings, clock, &changed),
            self.mirror::<Deployment>(client, settings, clock, &changed),
            self.mirror::<ReplicaSet>(client, settings, clock, &changed),
            self.mirror::<StatefulSet>(client, settings, clock, &changed),
            self.mirror::<Job>(client, settings, clock, &changed),
        );
    }

    pub fn is_current(&self) -> bool {
        let now = Instant::now();
        self.0
            .iter()
            .all(|table| table.watch.filled.initialized() && table.watch.failing_for(now) < STALE_AFTER)
    }

    pub async fn filled_or_failing(&self) {
        for Table { watch, .. } in &self.0 {
            while !watch.filled.initialized() && watch.failing_for(Instant::now()).is_zero() {
                sleep(POLL).await;
            }
        }
    }

    pub fn get(&self, id: &WorkloadId) -> Option<WorkloadView> {
        self.table(id.kind).get(&id.key)
    }

    /// Those in a release's own namespace that are marked as its.
    pub fn marked_as(&self, release: &Key) -> impl Iterator<Item = WorkloadId> {
        WATCHED.into_iter().flat_map(move |(_, kind)| {
            let keys = self.table(kind).keys_in(&release.namespace, |row| row.release == *release);
            keys.into_iter().map(move |key| WorkloadId { kind, key })
        })
    }

    /// As the API server has it.
    pub async fn read(
        &self,
        client: &Client,
        id: &WorkloadId,
        clock: Clock,
    ) -> kube::Result<Option<WorkloadView>> {
        match id.kind {
            "DaemonSet" => self.read_as::<DaemonSet>(client, id, clock).await,
            "Deployment" => self.read_as::<Deployment>(client, id, clock).await,
            "ReplicaSet" => self.read_as::<ReplicaSet>(client, id, clock).await,
            "StatefulSet" => self.read_as::<StatefulSet>(client, id, clock).await,
            _ => self.read_as::<Job>(client, id, clock).await,
        }
    }

    async fn read_as<K: Kind>(
        &self,
        client: &Client,
        id: &WorkloadId,
        clock: Clock,
    ) -> kube::Result<Option<WorkloadView>> {
        let found =
            Api::<Workload<K>>::namespaced(client.clone(), &id.key.namespace).get_opt(&id.key.name).await?;
        Ok(found.map(|workload| WorkloadView::of(workload, self.get(id), clock.now())))
    }
}
