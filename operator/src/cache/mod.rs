//! What the operator keeps in memory: HelmCharts and HelmPipelines, a summary of its own Jobs, pods and
//! inputs, of release records and of workloads, the resourceVersion of each Secret and ConfigMap, and the labels of each
//! Secret and, once a pipeline selects them, of each Namespace.

pub mod followers;
mod table;
mod watch_state;
mod workloads;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use helm_job_api::{
    inbox::{JOB_LABEL, State},
    pipeline::MemberKind,
    source::DataKind,
};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use kube::{Api, Client, Resource, core::NamespaceResourceScope, runtime::watcher::Config};
use tokio::{sync::SetOnce, time::Instant};

use self::{
    followers::{Followers, Subject},
    table::{Row, Table},
    watch_state::WatchState,
};
use crate::{
    clock::Clock,
    decide::{inputs::Reference, record::kept_shared_jobs},
    deliberate::fault,
    model::{
        labels::{NamespaceView, SecretView},
        names::{self, Item, Key, UID_LABEL},
        release_record::{self, RecordView},
        slim::{Metadata, Slim},
        stored::{Stored, StoredPipeline},
        views::{InputView, JobView, PodView},
    },
    settings::Settings,
};

#[derive(Default)]
pub struct Cache {
    pub charts: Table<Arc<Stored>>,
    pub pipelines: Table<Arc<StoredPipeline>>,
    pub jobs: Table<JobView>,
    pub pods: Table<PodView>,
    pub inputs: Table<InputView>,
    records: Table<RecordView>,
    /// All but release records.
    pub secrets: Table<SecretView>,
    namespaces: Table<NamespaceView>,
    /// Starts the watch of namespaces, for which most operators have no need and no right.
    needs_namespaces: SetOnce<()>,
    config_maps: Table<String>,
    pub workloads: workloads::Workloads,
    followers: Mutex<Followers>,
}

impl Row for String {}
impl Row for NamespaceView {}
impl Row for SecretView {
    fn is_displaced_by(&self, newer: &Self) -> bool {
        self.labels != newer.labels
    }
}
impl Row for JobView {}
impl Row for PodView {}
impl Row for InputView {}
impl Row for RecordView {}
impl<K: Resource + PartialEq> Row for Arc<K> {
    fn is_older_than(&self, other: &Self) -> bool {
        let version = |stored: &Self| stored.meta().resource_version.as_deref()?.parse::<u128>().ok();
        version(self).zip(version(other)).is_some_and(|(own, other)| own < other)
    }

    fn is_displaced_by(&self, newer: &Self) -> bool {
        let (own, newer) = (self.meta(), newer.meta());
        own.uid != newer.uid || own.owner_references != newer.owner_references
    }
}

fn version<K>(Slim(object): Metadata<K>) -> String {
    object.metadata.resource_version.unwrap_or_default()
}

fn pipeline_of(step: &Stored) -> Option<Item> {
    let owner = names::pipeline_of(step.meta())?;
    Some(Item::Pipeline(Key::new(step.chart.own_namespace(), &owner.name)))
}

fn selects(stored: &StoredPipeline, kind: MemberKind) -> bool {
    stored.pipeline.spec.pipeline.iter().filter_map(|step| step.for_each.as_ref()).any(|it| it.kind() == kind)
}

/// A kind, in every namespace that the operator serves.
pub fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(
    client: &Client,
    settings: &Settings,
) -> Api<K> {
    match settings.watched_namespace() {
        Some(namespace) => Api::namespaced(client.clone(), namespace),
        None => Api::all(client.clone()),
    }
}

impl Cache {
    /// Keeps the cache current for ever, and calls `wake` with each object that a change concerns.
    pub async fn watch(&self, client: &Client, settings: &Settings, clock: Clock, wake: impl Fn(Item)) {
        let wake_chart = |key: &Key| wake(Item::Chart(key.clone()));
        let wake_followers = |subject| self.followers_of(&subject).iter().for_each(wake_chart);
        let wake_readers = |kind, key: &Key| {
            for reader in self.followers_of(&Subject::Data(Reference { kind, key: key.clone() })) {
                wake_chart(&reader);
                // A step that has already run with this version will write nothing that wakes its pipeline.
                self.charts.get(&reader).and_then(|stored| pipeline_of(&stored)).into_iter().for_each(&wake);
            }
        };
        let wake_users = |chart: &Key, shared_job: &Option<Key>| match shared_job {
            Some(job) => {
                wake(Item::SharedJob(job.clone()));
                wake_followers(Subject::SharedJob(job.clone()));
            }
            None => wake_chart(chart),
        };
        let all = Config::default;
        let selected = || Config { label_selector: settings.selector.clone(), ..all() };
        let ours = || all().labels(UID_LABEL);
        let secrets = |relation| all().fields(&format!("type{relation}helm.sh/release.v1"));
        let record = |Slim(secret): Metadata<Secret>| RecordView::of(secret.metadata);
        let secret = |Slim(secret): Metadata<Secret>| SecretView::of(secret.metadata);
        let watch_namespaces = async {
            self.needs_namespaces.wait().await;
            let row = |Slim(namespace): Metadata<Namespace>| NamespaceView::of(namespace.metadata);
            let changed = |_: &Key, _: &NamespaceView| {
                let selecting = self.pipelines.keys_where(|_, it| selects(it, MemberKind::Namespace));
                selecting.into_iter().map(Item::Pipeline).for_each(&wake);
            };
            self.namespaces.mirror(Api::all(client.clone()), all(), row, changed).await;
        };
        tokio::join!(
            self.charts.mirror(api(client, settings), selected(), Arc::new, |key, stored| {
                wake_chart(key);
                self.concerned_by(stored).into_iter().for_each(&wake);
                let kept = stored.chart.status.iter().flat_map(kept_shared_jobs);
                if self.charts.get(key).is_none() {
                    kept.for_each(|job| wake(Item::SharedJob(Key::new(&key.namespace, job))));
                    self.pipelines_in_need_of(key).into_iter().map(Item::Pipeline).for_each(&wake);
                }
            }),
            self.pipelines.mirror(api(client, settings), selected(), Arc::new, |key, _| wake(
                Item::Pipeline(key.clone())
            )),
            self.jobs.mirror(
                api(client, settings),
                ours(),
                |Slim(job)| JobView::of(job),
                |_, job| wake_users(&job.chart, &job.shared)
            ),
            self.pods.mirror(
                api(client, settings),
                ours(),
                |Slim(pod)| PodView::of(pod),
                |_, pod| wake_users(&pod.chart, &pod.shared_job)
            ),
            self.inputs.mirror(
                api(client, settings),
                all().labels(JOB_LABEL),
                |Slim(secret): Metadata<Secret>| InputView::of(secret.metadata),
                |key, input| {
                    // That it was made, and has started, decides nothing.
                    if input.report.is_some()
                        || input.state == Some(State::Waiting)
                        || input.is_deleted
                        || self.inputs.get(key).is_none()
                    {
                        wake_chart(&input.chart);
                    }
                }
            ),
            self.records.mirror(api(client, settings), secrets("="), record, |key, _| {
                release_record::release_of(key).map(Subject::Release).into_iter().for_each(wake_followers);
            }),
            self.secrets.mirror(api(client, settings), secrets("!="), secret, |key, row| {
                fault!(SecretChangeMissed, return);
                wake_readers(DataKind::Secret, key);
                if !row.labels.is_empty() {
                    let selecting =
                        self.pipelines.keys_in(&key.namespace, |it| selects(it, MemberKind::Cluster));
                    selecting.into_iter().map(Item::Pipeline).for_each(&wake);
                }
            }),
            watch_namespaces,
            self.config_maps.mirror(api(client, settings), all(), version::<ConfigMap>, |key, _| {
                wake_readers(DataKind::ConfigMap, key);
            }),
            self.workloads
                .watch(client, settings, clock, |release| wake_followers(Subject::Release(release.clone()))),
        );
    }

    /// The first call starts their watch.
    pub fn namespaces(&self) -> &Table<NamespaceView> {
        let _ = self.needs_namespaces.set(());
        &self.namespaces
    }

    pub fn namespace(&self, name: &str) -> Option<NamespaceView> {
        self.namespaces.get(&Key::new("", name))
    }

    /// Whether the watch, if there is one, knows that a namespace is gone or going.
    pub fn is_namespace_gone(&self, name: &str) -> bool {
        self.namespaces.watch.filled.initialized() && self.namespace(name).is_none_or(|it| it.is_terminating)
    }

    pub fn followers_of(&self, subject: &Subject) -> Vec<Key> {
        let mut followers = self.followers.lock().unwrap().of(subject);
        if let Subject::Release(key) = subject {
            followers.extend(self.charts.get(key).map(|_| key.clone()));
        }
        followers
    }

    /// Those that may be waiting for this HelmChart's name. Until one has it, nothing holds a release that was handed to it.
    fn pipelines_in_need_of(&self, chart: &Key) -> Vec<Key> {
        self.pipelines.keys_in(&chart.namespace, |stored| {
            let pipeline = &stored.pipeline;
            pipeline.status.as_ref().is_none_or(|status| status.is_ready != Some(true))
                && pipeline.metadata.deletion_timestamp.is_none()
                && pipeline.has_step(&chart.name)
        })
    }

    /// The other objects that a change to this HelmChart concerns.
    pub fn concerned_by(&self, stored: &Stored) -> Vec<Item> {
        let key = Key::of(stored.meta());

        let charts = self.followers_of(&Subject::Chart(key)).into_iter().map(Item::Chart);
        charts.chain(pipeline_of(stored)).collect()
    }

    fn watches(&self) -> [&WatchState; 8] {
        [
            &self.charts.watch,
            &self.pipelines.watch,
            &self.jobs.watch,
            &self.pods.watch,
            &self.inputs.watch,
            &self.records.watch,
            &self.secrets.watch,
            &self.config_maps.watch,
        ]
    }

    pub fn is_filled(&self) -> bool {
        self.watches().iter().all(|watch| watch.filled.initialized())
    }

    /// Until this returns, an absent Secret or Job may only be one that has not been listed yet.
    pub async fn filled(&self) {
        for watch in self.watches() {
            watch.filled.wait().await;
        }
        self.workloads.filled_or_failing().await;
    }

    /// For how long the worst watch has been failing.
    pub fn stale_for(&self, now: Instant) -> Duration {
        self.watches().iter().map(|watch| watch.failing_for(now)).max().unwrap_or_default()
    }

    /// From now on, changes to these objects wake the HelmChart, as do those to the release of its own name. Most follow
    /// only that, and so take no memory here.
    pub fn follow(&self, chart: &Key, mut subjects: Vec<Subject>) {
        subjects.retain(|subject| !matches!(subject, Subject::Release(key) if key == chart));
        self.followers.lock().unwrap().set(chart, subjects);
    }

    pub fn version_of(&self, object: &Reference) -> Option<String> {
        match object.kind {
            DataKind::Secret => self.secrets.get(&object.key).map(|secret| secret.version),
            DataKind::ConfigMap => self.config_maps.get(&object.key),
        }
    }

    pub fn records_of(&self, release: &Key) -> Vec<RecordView> {
        let is_own = |secret: &Key| release_record::release_of(secret).as_ref() == Some(release);
        self.records.starting_with_where(&release_record::prefix(release), is_own)
    }
}
