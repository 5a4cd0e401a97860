//! Reading Helm's release records: one Secret for each revision.

mod body;
pub mod state;

use helm_job_api::names::UNFINISHED_LABEL;
use std::{collections::BTreeMap, rc::Rc};

pub use body::{Body, Phase, StoredHook, decode, encode, parse_stored};
pub use helm_job_api::release_record::{Record, Status};
use helm_job_api::{names::CRD_NAMES_ANNOTATION, release_record};
use k8s_openapi::api::core::v1::Secret;
use kube::{ResourceExt, core::ObjectMeta};

use crate::{
    Result,
    cluster::{Address, Cluster, Collection, labelled},
    formats::manifest::Document,
};

/// Labels to set, or with `None` to remove.
pub type LabelChanges = BTreeMap<&'static str, Option<String>>;

pub fn has_labels(record: &Record, labels: &LabelChanges) -> bool {
    labels.iter().all(|(key, value)| record.label(key) == value.as_deref())
}

pub fn address(namespace: &str, release: &str, revision: u32) -> Address {
    Address::secret(namespace, &format!("{}{revision}", release_record::name_prefix(release)))
}

#[derive(Default)]
pub struct History {
    namespace: String,
    name: String,
    /// Oldest first.
    pub records: Vec<Record>,
    /// Of the newest record.
    pub body: Rc<Body>,
}

/// A record with its documents read.
#[derive(Default)]
pub struct Revision {
    pub record: Record,
    pub body: Rc<Body>,
    pub objects: Vec<Document>,
    pub hooks: Vec<StoredHook>,
}

/// The revisions whose objects may exist.
#[derive(Default)]
pub struct Past {
    /// The one that helm compares with.
    pub base: Option<Revision>,
    /// Those that helm knows nothing of, oldest first.
    pub others: Vec<Revision>,
}

impl Revision {
    pub fn hook_documents(&self) -> Vec<Document> {
        self.hooks.iter().map(|hook| hook.document.clone()).collect()
    }
}

impl Past {
    pub fn revisions(&self) -> impl DoubleEndedIterator<Item = &Revision> {
        self.others.iter().chain(&self.base)
    }
}

impl History {
    pub async fn load(cluster: &Cluster, namespace: &str, name: &str) -> Result<Self> {
        // Someone's copy of a record has its labels, but not its name.
        let record = |secret: ObjectMeta| {
            Record::from_labels(secret.labels?)
                .filter(|record| secret.name == Some(address(namespace, name, record.revision).name))
        };
        let own = labelled(&release_record::selector(name));
        let secrets = cluster.list_metadata(&Collection::of::<Secret>(Some(namespace)), own).await?;
        let mut records: Vec<_> = secrets.into_iter().filter_map(record).collect();
        records.sort_by_key(|record| record.revision);
        let mut history =
            Self { namespace: namespace.into(), name: name.into(), records, body: Rc::default() };
        if !history.records.is_empty()
            && let Some(body) = history.read(cluster, history.revision()).await?
            && let Some(last) = history.records.last_mut()
        {
            // Helm believes the body, not the label.
            (last.status, history.body) = (body.info.status, body.into());
        }
        Ok(history)
    }

    /// `None` if the record has just been deleted.
    async fn read(&self, cluster: &Cluster, revision: u32) -> Result<Option<Body>> {
        let Some(secret) = cluster.get::<Secret>(&address(&self.namespace, &self.name, revision)).await?
        else {
            return Ok(None);
        };
        let mut body: Body = decode(&secret)?;
        let names = secret.annotations().get(CRD_NAMES_ANNOTATION);
        body.crd_names = names.iter().flat_map(|names| names.split(',')).map(String::from).collect();
        Ok(Some(body))
    }

    pub async fn open(&self, cluster: &Cluster, record: &Record) -> Result<Revision> {
        let body = match record.revision == self.revision() {
            true => self.body.clone(),
            false => self.read(cluster, record.revision).await?.unwrap_or_default().into(),
        };
        Ok(Revision { record: record.clone(), objects: body.objects()?, hooks: body.hooks(), body })
    }

    /// Reads these records. One of them may be `base`.
    pub async fn past(
        &self,
        cluster: &Cluster,
        records: Vec<&Record>,
        base: Option<&Record>,
    ) -> Result<Past> {
        let mut past = Past::default();
        for record in records {
            let revision = self.open(cluster, record).await?;
            if Some(record) == base { past.base = Some(revision) } else { past.others.push(revision) }
        }
        Ok(past)
    }

    pub fn last(&self) -> Option<&Record> {
        self.records.last()
    }

    /// The newest record, unless the release was uninstalled and only its history kept.
    pub fn live(&self) -> Option<&Record> {
        self.last().filter(|record| record.status != Status::Uninstalled)
    }

    pub fn revision(&self) -> u32 {
        self.last().map_or(0, |record| record.revision)
    }

    /// Oldest first. There are several only after two helms wrote at once.
    pub fn all_deployed(&self) -> Vec<&Record> {
        self.records.iter().filter(|record| record.status == Status::Deployed).collect()
    }

    pub fn deployed(&self) -> Option<&Record> {
        self.all_deployed().pop()
    }

    /// The inputs label of the newest revision, if a run completed it and nothing has come after or beside it.
    pub fn completed_inputs(&self) -> Option<&str> {
        self.last()?.completed_inputs().filter(|_| self.all_deployed().len() == 1)
    }

    /// Whether the newest revision is of a run that did not succeed, even if helm did, or is its rollback.
    pub fn ends_in_unfinished_run(&self) -> bool {
        self.live().is_some_and(|last| last.label(UNFINISHED_LABEL) == Some(&last.revision.to_string()))
    }

    pub fn installed_chart(&self) -> Option<(&str, &str)> {
        let chart = &self.body.chart.metadata;
        self.live().map(|_| (chart.name.as_str(), chart.version.as_str()))
    }

    /// Every revision whose objects may exist: the deployed ones and the failures since.
    pub fn in_effect(&self) -> Vec<&Record> {
        in_effect(&self.records)
    }

    /// The same for an uninstall, which may itself have moved the newest record on.
    pub fn in_effect_at_uninstall(&self) -> Vec<&Record> {
        let Some((last, earlier)) = self.records.split_last() else { return Vec::new() };
        // A revision that succeeded has superseded the deployed one and removed what it dropped.
        let has = |status| earlier.iter().any(|record| record.status == status);
        let was_replaced = !has(Status::Deployed) && has(Status::Superseded);
        let earlier = if was_replaced { Vec::new() } else { in_effect(earlier) };
        earlier.into_iter().chain([last]).collect()
    }
}

fn in_effect(records: &[Record]) -> Vec<&Record> {
    let last_with =
        |statuses: &[Status]| records.iter().rposition(|record| statuses.contains(&record.status));
    // A failed rollback supersedes the failed revision and leaves the deployed one as it is.
    let start =
        last_with(&[Status::Deployed, Status::Uninstalled]).or_else(|| last_with(&[Status::Superseded]));
    let (before, since) =
        records.split_at(start.map_or(0, |at| at + usize::from(records[at].status == Status::Uninstalled)));
    let is_beside_deployed = since.first().is_some_and(|record| record.status == Status::Deployed);
    before
        .iter()
        .filter(|record| is_beside_deployed && record.status == Status::Deployed)
        .chain(since)
        .collect()
}
