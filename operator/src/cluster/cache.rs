//! What the operator keeps in memory: HelmCharts, a summary of its own Jobs and pods, and the
//! resourceVersion, and nothing else, of each Secret and ConfigMap.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex},
};

use helm_job_api::source::DataKind;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, Client, Resource, core::PartialObjectMeta, runtime::watcher::Config};
use tokio::sync::SetOnce;

use super::table::{Row, Table};
use crate::{
    decide::inputs::Reference,
    job::view::{JobView, PodView},
    names::{Key, UID_LABEL},
    stored::Stored,
};

#[derive(Default)]
pub struct Cache {
    pub charts: Table<Arc<Stored>>,
    pub jobs: Table<JobView>,
    pub pods: Table<PodView>,
    secrets: Table<String>,
    config_maps: Table<String>,
    followers: Mutex<Followers>,
}

/// Which HelmCharts refer to which objects.
#[derive(Default)]
struct Followers {
    by_object: BTreeSet<(Reference, Key)>,
    by_chart: HashMap<Key, Vec<Reference>>,
}

impl Row for String {}
impl Row for JobView {}
impl Row for PodView {}
impl Row for Arc<Stored> {
    fn is_older_than(&self, other: &Self) -> bool {
        let version = |stored: &Self| stored.meta().resource_version.as_deref()?.parse::<u128>().ok();
        version(self).zip(version(other)).is_some_and(|(own, other)| own < other)
    }
}

fn version<K>(object: PartialObjectMeta<K>) -> String {
    object.metadata.resource_version.unwrap_or_default()
}

impl Cache {
    /// Keeps the cache current for ever, and calls `wake` with each HelmChart that a change concerns.
    pub async fn watch(&self, client: &Client, wake: impl Fn(Key)) {
        let wake_followers = |kind, key: &Key| {
            let object = Reference { kind, key: key.clone() };
            let followers = self.followers.lock().unwrap();
            let from_first = followers.by_object.range((object.clone(), Key::default())..);
            from_first.take_while(|(other, _)| *other == object).for_each(|(_, chart)| wake(chart.clone()));
        };
        let ours = || Config::default().labels(UID_LABEL);
        let no_release_records = Config::default().fields("type!=helm.sh/release.v1");
        tokio::join!(
            self.charts
                .mirror(Api::all(client.clone()), Config::default(), Arc::new, |key, _| wake(key.clone())),
            self.jobs.mirror(Api::all(client.clone()), ours(), JobView::of, |_, job| wake(job.chart.clone())),
            self.pods.mirror(Api::all(client.clone()), ours(), PodView::of, |_, pod| wake(pod.chart.clone())),
            self.secrets.mirror(Api::all(client.clone()), no_release_records, version::<Secret>, |key, _| {
                wake_followers(DataKind::Secret, key);
            }),
            self.config_maps.mirror(
                Api::all(client.clone()),
                Config::default(),
                version::<ConfigMap>,
                |key, _| {
                    wake_followers(DataKind::ConfigMap, key);
                }
            ),
        );
    }

    fn first_lists(&self) -> [&SetOnce<()>; 5] {
        [
            &self.charts.filled,
            &self.jobs.filled,
            &self.pods.filled,
            &self.secrets.filled,
            &self.config_maps.filled,
        ]
    }

    pub fn is_filled(&self) -> bool {
        self.first_lists().iter().all(|list| list.initialized())
    }

    /// Until this returns, an absent Secret or Job may only be one that has not been listed yet.
    pub async fn filled(&self) {
        for list in self.first_lists() {
            list.wait().await;
        }
    }

    pub fn charts_with_active_runs(&self) -> Vec<Key> {
        self.charts
            .keys_where(|_, stored| stored.chart.status.iter().any(|status| status.active_run().is_some()))
    }

    /// From now on, changes to these objects and no others wake the HelmChart.
    pub fn follow(&self, chart: &Key, objects: &[Reference]) {
        let mut followers = self.followers.lock().unwrap();
        for old in followers.by_chart.remove(chart).unwrap_or_default() {
            followers.by_object.remove(&(old, chart.clone()));
        }
        if !objects.is_empty() {
            followers.by_object.extend(objects.iter().map(|object| (object.clone(), chart.clone())));
            followers.by_chart.insert(chart.clone(), objects.to_vec());
        }
    }

    pub fn version_of(&self, object: &Reference) -> Option<String> {
        match object.kind {
            DataKind::Secret => self.secrets.get(&object.key),
            DataKind::ConfigMap => self.config_maps.get(&object.key),
        }
    }
}
