//! Carrying out a history's actions. Each says in words what it did, or gives `None` if it found nothing to act on.

mod charts;
pub mod closing;
mod faults;
mod pipelines;
mod rollouts;

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};

use crate::{
    cluster::Cluster,
    declared::Declared,
    history::{Action, Home, Place, Resource, Token},
    names::{
        API_VERSION, AWAY, CRDS, DEPLOYER, FORCE, NOW, RECEIVER, ROLLBACK, SUSPENSION, TRUSTED, UNFORCED,
    },
    store::{Actor, Key, Kind, Object, START, Store},
    world::World,
};

impl Resource {
    fn kind(self) -> Kind {
        match self {
            Self::HelmChart => Kind::HelmChart,
            Self::HelmPipeline => Kind::HelmPipeline,
        }
    }
}

/// The first object at or after a place, or else the first of all.
fn find(store: &Store, kind: Kind, at: Place) -> Option<Arc<Object>> {
    let from = at.key(kind);
    store.all(kind).find(|object| object.key >= from).or(store.all(kind).next()).cloned()
}

fn nth_of<T: Clone>(all: &[T], nth: usize) -> Option<T> {
    all.get(nth.checked_rem(all.len())?).cloned()
}

fn referenced_data(store: &Store, nth: usize) -> Option<Key> {
    let all = store.all(Kind::HelmChart).flat_map(|chart| Declared::of(&chart.json).referenced());
    nth_of(&Vec::from_iter(all), nth)
}

fn annotate(store: &mut Store, key: &Key, name: &str, value: &str) {
    let _ = store.patch(key, &json!({"metadata": {"annotations": {name: value}}}), false);
}

/// Creates a HelmChart or HelmPipeline, and first its namespace if that has gone.
fn declare(store: &mut Store, key: &Key, mut object: Value) -> Option<()> {
    if store.create(&Kind::Namespace.key("", &key.namespace), json!({})).is_ok() {
        furnish(store, &key.namespace);
    }
    object["apiVersion"] = json!(API_VERSION);
    object["kind"] = json!(key.kind.to_string());
    store.create(key, object).ok().map(drop)
}

/// Its Secret goes with the operator's namespace.
fn restore_receiver(store: &mut Store) {
    let address = json!({"stringData": {"url": "https://receiver.example.com"}});
    let _ = store.create(&Kind::Secret.key(TRUSTED, RECEIVER), address);
}

/// Gives a namespace what specs may refer to, where it lacks that.
fn furnish(store: &mut Store, namespace: &str) {
    let _ = store.create(&Kind::ServiceAccount.key(namespace, DEPLOYER), json!({}));
    restore_receiver(store);
    let secrets = ["values", "variable", "kubeconfig"].map(|name| Kind::Secret.key(namespace, name));
    for key in secrets.iter().chain([&Kind::ConfigMap.key(namespace, "values")]) {
        let _ = store.create(key, json!({"data": {"values.yaml": "e30="}}));
    }
}

/// Makes what a new cluster with the operator's CRDs has.
pub fn install(store: &mut Store) {
    let endpoints = json!({"addressType": "IPv4", "ports": [{"port": 6443}], "endpoints": [{"addresses": ["192.0.2.1"]}]});
    let homes = [Home::Trusted, Home::Tenant].map(Home::namespace);
    for name in ["default", "kube-system"].iter().chain(&homes) {
        store.create(&Kind::Namespace.key("", name), json!({})).expect("the store is empty");
    }
    for name in CRDS {
        store.create(&Kind::CustomResourceDefinition.key("", name), json!({})).expect("the store is empty");
    }
    store.create(&Kind::EndpointSlice.key("default", "kubernetes"), endpoints).expect("the store is empty");
    homes.iter().for_each(|home| furnish(store, home));
    rollouts::add_sites(store);
}

fn delete(store: &mut Store, key: &Key) -> Option<String> {
    store.get(key)?;
    store.discard(key);
    Some(format!("delete {key}"))
}

impl World {
    pub fn act(&mut self, action: &Action) -> Option<String> {
        let Cluster { store, runners, .. } = &mut self.cluster;
        store.actor = Actor::User;
        match *action {
            Action::Create { at, release, target, ref settings } => {
                charts::create(store, at, target.spec(release), settings)
            }
            Action::Edit { at, setting } => charts::edit(store, at, setting),
            Action::Rename { at, to } => charts::rename(store, at, to),
            Action::RollBack { at } => charts::roll_back(store, &runners.releases, at),
            Action::AskForRollback { at, revision } => {
                let chart = find(store, Kind::HelmChart, at)?;
                let request = json!({"revision": revision, "id": store.version().to_string()}).to_string();
                annotate(store, &chart.key, ROLLBACK, &request);
                Some(format!("ask for a rollback of {} with {request}", chart.key))
            }
            Action::SuspendFor { what, at, seconds } => {
                let object = find(store, what.kind(), at)?;
                let note = json!({"until": (START + Duration::from_secs(store.now.as_secs() + seconds)).to_string()});
                let patch = json!({"metadata": {"annotations": {SUSPENSION: note.to_string()}}, "spec": {"suspend": true}});
                store.patch(&object.key, &patch, false).ok()?;
                Some(format!("suspend {} for {seconds} s", object.key))
            }
            Action::Resume { at } => charts::resume(store, at),
            Action::Replace { at } => charts::replace(store, at),
            Action::RemoveFinalizer { at } => charts::remove_finalizer(store, at),
            Action::Approve { nth, is_right, on_pipeline } => {
                charts::approve(store, nth, is_right, on_pipeline)
            }
            Action::ByHand { at, change } => {
                let release = charts::change_by_hand(store, &mut runners.releases, at, change)?;
                Some(format!("by hand: {change:?} on {release}"))
            }
            Action::CreatePipeline { at, ref steps } => pipelines::create(store, at, steps),
            Action::EditPipeline { at, setting } => pipelines::edit(store, at, setting),
            Action::AddStep { at, ref step } => pipelines::add_step(store, at, step),
            Action::EditStep { at, nth, setting } => pipelines::edit_step(store, at, nth, setting),
            Action::RemoveStep { at, nth } => pipelines::remove_step(store, at, nth),
            Action::MoveStep { at, nth, to, to_pipeline } => {
                pipelines::move_step(store, at, nth, to, to_pipeline)
            }
            Action::RenamePipeline { at, to } => pipelines::rename(store, at, to),
            Action::CreateRollout { at, over, ref defaults, ref first, ref waves } => {
                rollouts::create(store, at, over, defaults, first.as_ref(), waves)
            }
            Action::EditDefaults { at, setting } => rollouts::edit_defaults(store, at, setting),
            Action::EditWave { at, nth, setting } => rollouts::edit_wave(store, at, nth, setting),
            Action::RollBackWave { at, nth } => rollouts::roll_back(store, &runners.releases, at, nth),
            Action::ResumeWaves { at } => rollouts::resume(store, at),
            Action::LabelSite { nth, ring } => Some(rollouts::label_site(store, nth, ring)),
            Action::DeleteSite { kind, nth } => rollouts::delete_site(store, kind, nth),
            Action::Restore { what, at, steps } => pipelines::restore(store, what.kind(), at, steps),
            Action::Delete { what, at, cascade } => {
                let object = find(store, what.kind(), at)?;
                store.delete(&object.key, cascade, &Value::Null).ok()?;
                Some(format!("delete {} ({cascade:?})", object.key))
            }
            Action::Force { what, at, token } => {
                let object = find(store, what.kind(), at)?;
                let token = match token {
                    Token::Unique => store.version().to_string(),
                    Token::True => "true".into(),
                    Token::IfNeeded => format!("{UNFORCED}{}", store.version()),
                    Token::Now => format!("{UNFORCED}{NOW}{}", START + store.now),
                };
                annotate(store, &object.key, FORCE, &token);
                Some(format!("force {} with `{token}`", object.key))
            }
            Action::Rotate { nth } => {
                let key = referenced_data(store, nth)?;
                let content = json!({"data": {"values.yaml": format!("{:08}", store.version())}});
                store.patch(&key, &content, false).or_else(|_| store.create(&key, content)).ok()?;
                Some(format!("rotate {key}"))
            }
            Action::DeleteData { nth } => delete(store, &referenced_data(store, nth)?),
            Action::PublishVersion => {
                runners.releases.newest_patch += 1;
                Some(format!("publish version 1.0.{}", runners.releases.newest_patch))
            }
            Action::DeleteAccount { home } => {
                delete(store, &Kind::ServiceAccount.key(home.namespace(), DEPLOYER))
            }
            Action::CreateAccount { home } => {
                let key = Kind::ServiceAccount.key(home.namespace(), DEPLOYER);
                store.create(&key, json!({})).ok().map(|_| format!("create {key}"))
            }
            Action::DeleteNamespace { home } => {
                delete(store, &Kind::Namespace.key("", home.map_or(AWAY, Home::namespace)))
            }
            Action::DeleteCrds => {
                CRDS.iter().for_each(|name| store.discard(&Kind::CustomResourceDefinition.key("", name)));
                Some("delete the CRDs, and install them again once they have gone".into())
            }
            Action::Lag { watch, seconds } => self.lag(watch, seconds),
            Action::BreakWatch { watch, has_expired } => self.break_watch(watch, has_expired),
            Action::Sabotage { after, only_writes, fault } => self.sabotage(after, only_writes, fault),
            Action::Restart { down_seconds } => self.restart(down_seconds),
            Action::LosePod { nth, loss } => self.lose_pod(nth, loss),
            Action::DeleteJob { nth } => faults::delete_job(store, nth),
            Action::DeleteInput { nth } => faults::delete_input(store, nth),
            Action::JobQuota { jobs } => {
                store.job_quota = jobs;
                Some(
                    jobs.map_or("lift the quota on Jobs".into(), |jobs| {
                        format!("set a quota of {jobs} Jobs")
                    }),
                )
            }
            Action::UncountedQuota { seconds } => self.add_uncounted_quota(seconds),
            Action::Outage { is_remote_cluster, seconds } => self.outage(is_remote_cluster, seconds),
            Action::ReceiverOutage { fault, seconds } => {
                self.receiver.fault = Some((fault, store.now + Duration::from_secs(seconds)));
                Some(format!("the receiver of notifications fails for {seconds} s ({fault:?})"))
            }
            Action::DenyEgress { seconds } => self.deny_egress(seconds),
        }
    }
}
