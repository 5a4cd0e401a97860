//! A release's records: Secrets with the labels that helm and the runner give them.

use std::sync::Arc;

use helm_job_api::names::hash;
use serde_json::{Value, json};

use crate::{
    declared::Release,
    names::{INPUTS, OWNER, OWNER_NAMESPACE},
    store::{Key, Kind, Object, Store, Written, text},
};

#[derive(Clone)]
pub struct Record(pub Arc<Object>);

/// What a revision was made of.
#[derive(Clone, Debug, PartialEq)]
pub struct Contents {
    pub chart: String,
    pub version: String,
    pub values: String,
}

impl Contents {
    pub fn chart_digest(&self) -> String {
        format!("sha256:{}", hash(&format!("{} {}", self.chart, self.version), 64))
    }

    pub fn image(&self) -> String {
        format!("example.com/{}:{}", self.chart, self.version)
    }

    pub fn digest(&self) -> String {
        hash(&format!("{} {} {}", self.chart, self.version, self.values), 32)
    }
}

impl Record {
    pub fn revision(&self) -> u32 {
        self.0.label("version").and_then(|revision| revision.parse().ok()).unwrap_or_default()
    }

    pub fn status(&self) -> &str {
        self.0.label("status").unwrap_or_default()
    }

    pub fn owner(&self) -> Option<String> {
        Some(format!("{}/{}", self.0.label(OWNER_NAMESPACE)?, self.0.label(OWNER)?))
    }

    /// Whether a whole run succeeded with this revision, and it is still deployed.
    pub fn is_completed(&self) -> bool {
        let prefix = format!("{}-", self.revision());
        self.status() == "deployed" && self.0.label(INPUTS).is_some_and(|label| label.starts_with(&prefix))
    }

    pub fn contents(&self) -> Contents {
        let field = |name| text(&self.0.json["data"][name]).into();
        Contents { chart: field("chart"), version: field("version"), values: field("values") }
    }

    /// Does nothing if the record has gone.
    pub fn relabel(&self, store: &mut Store, labels: Value) {
        let _ = store.patch(&self.0.key, &json!({"metadata": {"labels": labels}}), false);
    }
}

impl Release {
    fn record_key(&self, revision: &str) -> Key {
        let name = &format!("sh.helm.release.v1.{}.v{revision}", self.name);
        match &self.cluster {
            Some(cluster) => Kind::RemoteRecord.key(&format!("{cluster}.{}", self.namespace), name),
            None => Kind::Secret.key(&self.namespace, name),
        }
    }

    pub fn of_record(record: &Object) -> Self {
        let place = &record.key.namespace;
        let (cluster, namespace) =
            place.split_once('.').map_or((None, &place[..]), |(it, rest)| (Some(it), rest));
        let name = record.label("name").unwrap_or_default().into();
        Self { cluster: cluster.map(Into::into), namespace: namespace.into(), name }
    }

    pub fn records(&self, store: &Store) -> Vec<Record> {
        let mut records = Vec::from_iter(store.starting_with(self.record_key("")).cloned().map(Record));
        records.sort_by_key(Record::revision);
        records
    }

    pub fn newest(&self, store: &Store) -> Option<Record> {
        self.records(store).pop()
    }

    pub fn deployed(&self, store: &Store) -> Option<Record> {
        self.records(store).into_iter().rfind(|record| record.status() == "deployed")
    }

    /// Adds a pending revision. As helm does, it copies the labels of the one before, under `labels`.
    pub fn begin_revision(&self, store: &mut Store, contents: &Contents, labels: &Value) -> Written {
        let newest = self.newest(store);
        let revision = (newest.as_ref().map_or(0, Record::revision) + 1).to_string();
        let status = if newest.is_some() { "pending-upgrade" } else { "pending-install" };
        let mut all = newest.map_or(json!({}), |newest| newest.0.json["metadata"]["labels"].clone());
        json_patch::merge(&mut all, labels);
        json_patch::merge(
            &mut all,
            &json!({"owner": "helm", "name": self.name, "version": revision, "status": status}),
        );
        let data = json!({"chart": contents.chart, "version": contents.version, "values": contents.values});
        let record = json!({"type": "helm.sh/release.v1", "metadata": {"labels": all}, "data": data});
        store.create(&self.record_key(&revision), record)
    }

    pub fn mark_deployed(&self, store: &mut Store, record: &Record) {
        if let Some(before) = self.deployed(store) {
            before.relabel(store, json!({"status": "superseded"}));
        }
        record.relabel(store, json!({"status": "deployed"}));
    }

    pub fn purge(&self, store: &mut Store) {
        for record in self.records(store) {
            store.discard(&record.0.key);
        }
    }
}
