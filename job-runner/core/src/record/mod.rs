//! Reading Helm's release records: one Secret for each revision.

mod body;
mod go_gzip;
pub mod originals;
pub mod retention;
pub mod secret_places;
pub mod size;
pub mod state;
mod storage;
mod trust;

use std::{
    cell::RefCell,
    collections::{BTreeMap, HashMap},
    rc::Rc,
};

pub use body::{Body, HookEntry, Phase, RollbackDue, StoredHook, parse_stored};
pub use helm_job_api::release_record::{Record, Status};
use helm_job_api::{
    names::{
        COMMIT_LABEL, CRD_NAMES_ANNOTATION, GIT_SOURCE_LABEL, IGNORED_FIELDS_ANNOTATION,
        ROLLBACK_DUE_ANNOTATION, WAIT_DUE_ANNOTATION,
    },
    release_record,
    report::ChartInfo,
};
use k8s_openapi::api::core::v1::Secret;
use kube_core::{ObjectMeta, ResourceExt};
pub use storage::{Draft, chart_files, decode, hooks_named};
pub use trust::{Trust, Unsealed, commit_seal, is_local};

use crate::{Result, address::Address, api_error::ApiResult, formats::manifest::Document};

/// Labels to set, or with `None` to remove.
pub type LabelChanges = BTreeMap<String, Option<String>>;

pub fn label_changes<'a>(labels: impl IntoIterator<Item = (&'a str, Option<String>)>) -> LabelChanges {
    labels.into_iter().map(|(key, value)| (key.into(), value)).collect()
}

pub fn has_labels(record: &Record, labels: &LabelChanges) -> bool {
    labels.iter().all(|(key, value)| record.label(key) == value.as_deref())
}

pub fn address(namespace: &str, release: &str, revision: u32) -> Address {
    Address::secret(namespace, &format!("{}{revision}", release_record::name_prefix(release)))
}

/// Someone's copy of a record has its labels, but not its name.
pub fn record_in(metadata: &ObjectMeta, release: &str) -> Option<Record> {
    let record = Record::from_labels(metadata.labels.clone()?)?;
    (*metadata.name.as_ref()? == address("", release, record.revision).name).then_some(record)
}

fn body_in(secret: &Secret) -> Result<Body> {
    let mut body = decode(secret)?;
    let names = secret.annotations().get(CRD_NAMES_ANNOTATION);
    body.crd_names = names.iter().flat_map(|names| names.split(',')).map(String::from).collect();
    let ignored = secret.annotations().get(IGNORED_FIELDS_ANNOTATION);
    body.ignored_fields = ignored.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
    let due = secret.annotations().get(ROLLBACK_DUE_ANNOTATION);
    body.rollback_due = due.and_then(|text| serde_json::from_str(text).ok());
    body.is_wait_due = secret.annotations().contains_key(WAIT_DUE_ANNOTATION);
    Ok(body)
}

/// Where a [`History`] gets the older records from, as it needs them.
pub trait RecordSource {
    fn secret(&self, address: &Address) -> impl Future<Output = ApiResult<Option<Secret>>>;
}

#[derive(Clone, Default)]
pub struct History {
    namespace: String,
    name: String,
    /// Oldest first.
    pub records: Vec<Record>,
    /// Of the newest record.
    pub body: Rc<Body>,
    /// Of the others, as far as they have been read.
    earlier: RefCell<HashMap<u32, Rc<Body>>>,
    /// `None` where every record counts as the run's own.
    pub trust: Option<Trust>,
}

#[derive(Clone, Copy, Debug)]
pub struct InstalledCommit<'a> {
    pub commit: &'a str,
    /// The [`git::request_of`] that led to it.
    pub request: &'a str,
}

/// How many records are read in search of one that a run wrote.
const SEARCHED: usize = 20;

/// A record with its documents read.
#[derive(Default)]
pub struct Revision {
    pub record: Record,
    pub body: Rc<Body>,
    pub objects: Vec<Document>,
    pub hooks: Vec<StoredHook>,
    /// Someone with fewer rights may have written it, so it proves nothing.
    pub is_foreign: bool,
}

/// The revisions whose objects may exist.
#[derive(Default)]
pub struct Past {
    /// The one that helm compares with.
    pub base: Option<Revision>,
    /// Those that helm knows nothing of, oldest first.
    pub others: Vec<Revision>,
    /// If `base` is foreign, the newest that is not.
    pub last_own: Option<Revision>,
}

impl Revision {
    pub fn hook_documents(&self) -> Vec<Document> {
        self.hooks.iter().map(|hook| hook.document.clone()).collect()
    }
}

impl Past {
    /// The revision whose hooks an uninstall runs.
    pub fn own_base(&self) -> Option<&Revision> {
        self.base.as_ref().filter(|base| !base.is_foreign).or(self.last_own.as_ref())
    }

    pub fn revisions(&self) -> impl DoubleEndedIterator<Item = &Revision> {
        self.others.iter().chain(&self.base)
    }
}

impl History {
    /// `records` are oldest first. [`Self::with_newest`] completes it.
    pub fn new(namespace: &str, name: &str, records: Vec<Record>) -> Self {
        Self { namespace: namespace.into(), name: name.into(), records, ..Self::default() }
    }

    pub fn address_of(&self, record: &Record) -> Address {
        address(&self.namespace, &self.name, record.revision)
    }

    /// `secret` is `None` if the record has just been deleted.
    pub fn with_newest(mut self, secret: Option<Secret>) -> Result<Self> {
        if let Some((last, secret)) = self.records.last_mut().zip(secret) {
            let body = body_in(&secret)?;
            // Helm believes the body, not the label.
            (last.status, self.body) = (body.info.status, body.into());
        }
        Ok(self)
    }

    pub async fn open(&self, cluster: &impl RecordSource, record: &Record) -> Result<Revision> {
        let body = self.body_of(cluster, record).await?;
        let is_foreign = !self.is_own(record, &body);
        // Whoever wrote a foreign one must not be able to stop the run with it.
        let objects = if is_foreign { body.objects().unwrap_or_default() } else { body.objects()? };
        let hooks = if is_foreign { body.hooks() } else { body.all_hooks()? };
        Ok(Revision { record: record.clone(), objects, hooks, body, is_foreign })
    }

    pub async fn body_of(&self, cluster: &impl RecordSource, record: &Record) -> Result<Rc<Body>> {
        if record.revision == self.revision() {
            return Ok(self.body.clone());
        }
        if let Some(known) = self.earlier.borrow().get(&record.revision) {
            return Ok(known.clone());
        }
        let secret = cluster.secret(&self.address_of(record)).await?;
        let body = Rc::new(secret.as_ref().map(body_in).transpose()?.unwrap_or_default());
        self.earlier.borrow_mut().insert(record.revision, body.clone());
        Ok(body)
    }

    pub fn is_own(&self, record: &Record, body: &Body) -> bool {
        self.trust.as_ref().is_none_or(|trust| trust.vouches_for(record, body, &self.namespace))
    }

    /// The newest record that is not foreign.
    pub async fn last_own(&self, cluster: &impl RecordSource) -> Option<(&Record, Rc<Body>)> {
        for record in self.records.iter().rev().take(SEARCHED) {
            if let Some(body) =
                self.body_of(cluster, record).await.ok().filter(|body| self.is_own(record, body))
            {
                return Some((record, body));
            }
        }
        None
    }

    /// Reads these records. One of them may be `base`.
    pub async fn past(
        &self,
        cluster: &impl RecordSource,
        records: Vec<&Record>,
        base: Option<&Record>,
    ) -> Result<Past> {
        let mut past = Past::default();
        for record in records {
            let revision = self.open(cluster, record).await?;
            if Some(record) == base { past.base = Some(revision) } else { past.others.push(revision) }
        }
        if past.base.as_ref().is_some_and(|base| base.is_foreign)
            && let Some((record, _)) = self.last_own(cluster).await
        {
            past.last_own = Some(self.open(cluster, record).await?);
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
        let last = self.last()?;
        last.completed_inputs().filter(|_| self.all_deployed().len() == 1 && self.is_own(last, &self.body))
    }

    /// Whether the newest revision is of a run that did not succeed, even if helm did, or is its rollback.
    pub fn ends_in_unfinished_run(&self) -> bool {
        self.live().is_some_and(Record::is_of_unfinished_run)
    }

    /// Whether the newest revision is a rollback that has succeeded.
    pub fn ends_in_rollback(&self) -> bool {
        self.body.rolled_back_to().is_some() && self.deployed().map(|it| it.revision) == Some(self.revision())
    }

    /// Whether helm completed it, and its run then passed its checks, tests and script. The rollback of a run that
    /// failed is as good as what it returned to.
    pub async fn has_worked<'a>(
        &'a self,
        cluster: &impl RecordSource,
        mut record: &'a Record,
    ) -> Result<bool> {
        if !matches!(record.status, Status::Deployed | Status::Superseded) {
            return Ok(false);
        }
        while record.is_of_unfinished_run() {
            let target = self.body_of(cluster, record).await?.rolled_back_to();
            let Some(target) = target.filter(|target| *target < record.revision) else { return Ok(false) };
            let Some(original) = self.records.iter().find(|it| it.revision == target) else { break };
            record = original;
        }
        Ok(true)
    }

    /// That of the newest revision, whatever has become of it.
    pub fn chart_name(&self) -> Option<&str> {
        self.live().map(|_| self.body.chart.metadata.name.as_str())
    }

    /// The chart of the revision that helm marks `deployed`.
    pub async fn deployed_chart(&self, cluster: &impl RecordSource) -> Result<Option<ChartInfo>> {
        let Some(record) = self.live().and(self.deployed()) else { return Ok(None) };
        let body = self.body_of(cluster, record).await?;
        Ok(Some(ChartInfo { revision: record.revision, ..body.chart_info() }))
    }

    /// What says which version is installed: the deployed revision, or if a tenant may have written that, the last
    /// of the run's own that was deployed.
    pub async fn last_deployed_own(&self, cluster: &impl RecordSource) -> Option<Rc<Body>> {
        let deployed = self.live().and(self.deployed())?;
        let was_deployed = |it: &&Record| {
            *it == deployed || it.revision < deployed.revision && it.status == Status::Superseded
        };
        for record in self.records.iter().rev().filter(was_deployed).take(SEARCHED) {
            if let Some(body) =
                self.body_of(cluster, record).await.ok().filter(|body| self.is_own(record, body))
            {
                return Some(body);
            }
        }
        self.body_of(cluster, deployed).await.ok()
    }

    /// That of the deployed revision. A label is not sealed with its record, so a guarded run has a seal of it too.
    pub fn installed_commit(&self) -> Option<InstalledCommit<'_>> {
        let record = self.live().and(self.deployed())?;
        let (commit, request) = (record.label(COMMIT_LABEL)?, record.label(GIT_SOURCE_LABEL)?);
        let is_believed =
            |trust: &Trust| trust.unsealed != Unsealed::Foreign || trust.seals.contains(&commit_seal(commit));
        self.trust.as_ref().is_none_or(is_believed).then_some(InstalledCommit { commit, request })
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
