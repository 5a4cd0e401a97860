//! What one run over one release owns. Nothing of it is shared with another release.

use std::cell::{Cell, RefCell, RefMut};
use tokio::sync::OnceCell;

use helm_job_api::{
    HelmChart, HelmChartSpec, Reason, Report, RunRequest,
    release_record::{owner_identity, remote_owner_identity},
    report::ReleaseInfo,
};
use job_runner_core::{
    Failure, Result,
    address::Collection,
    api_error::{ApiResult, unless_forbidden},
    formats::manifest::Document,
    health::Checks,
    record::{History, state::State},
};
use k8s_openapi::api::core::v1::Secret;
use kube::{api::VersionMatch, core::ObjectMeta};
use serde_json::Value;

use crate::{
    cluster::{Reader, labelled},
    history,
    input::Declaration,
    os::{Cancellation, Progress},
    render::Workspace,
    trust::{RecordTrust, cluster_identity},
};

/// What a run is asked to do.
#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    Apply {
        force: bool,
    },
    Check,
    /// With no `revision`, to the newest earlier one that worked.
    Rollback {
        revision: Option<u32>,
    },
    Uninstall,
    /// Leaves the release of a removed step or file as it is, and no longer its pipeline's or inventory's.
    Disown,
}

pub struct ReleaseRun<'a> {
    pub declared: &'a Declaration,
    pub workspace: &'a Workspace<'a>,
    /// Holds the HelmChart, what it reads, and its export.
    pub home: &'a Reader,
    /// Holds the release and its Lease.
    pub target: &'a Reader,
    /// Set where someone with fewer rights may write the records too.
    pub record_trust: Option<RecordTrust>,
    /// On the command line: the release is a HelmChart's, and this run looks at it, or rolls it back, for that one.
    pub stands_in: Cell<bool>,
    health_checks: OnceCell<Checks>,
    is_in_config_maps: OnceCell<bool>,
    report: RefCell<Report>,
    /// Of the last [`Self::first_history`].
    snapshot: RefCell<Option<history::Snapshot>>,
    /// The resourceVersion of the last Secret that this run wrote.
    secrets_version: RefCell<Option<String>>,
}

/// How a run succeeded.
pub struct Done(pub Reason, pub String);

/// A report that says only which release it is about.
pub fn blank_report(chart: &HelmChart) -> Report {
    let (name, namespace) = (chart.release_name().into(), chart.release_namespace().into());
    Report { release: Some(ReleaseInfo { name, namespace, revision: 0 }), ..Report::new(Reason::Done, "") }
}

impl<'a> ReleaseRun<'a> {
    /// `workspace` must be this run's own, and aimed at its release.
    pub async fn open(workspace: &'a Workspace<'a>, declared: &'a Declaration) -> Result<Self> {
        let driver = std::env::var("HELM_DRIVER").unwrap_or_default();
        if !["", "secret", "secrets"].contains(&driver.as_str()) {
            let message =
                format!("HELM_DRIVER is `{driver}`, and only releases stored in Secrets are supported");
            let hint =
                "unset HELM_DRIVER; for a release in ConfigMaps, the run then says how to move its records";
            return Err(Failure::invalid(message, hint));
        }
        let home = workspace.store.home.get().await?;
        assert_eq!(
            workspace.remote.is_some(),
            declared.chart.is_remote(),
            "the workspace is aimed elsewhere"
        );
        let (mut target, mut report) = (home, blank_report(&declared.chart));
        if let Some(remote) = &workspace.remote {
            report.cluster = Some(Box::pin(cluster_identity::confirm(declared, remote, home)).await?);
            target = &remote.cluster;
        }
        if declared.request.as_ref().is_some_and(|request| request.namespace_awaits_approval) {
            target.take_as_absent(declared.chart.release_namespace());
        }
        let last_revision = declared.request.as_ref().map(|request| request.last_revision);
        let record_trust = match declared.flags.trusts_records {
            true => None,
            false => RecordTrust::find(target, &declared.chart, last_revision).await?,
        };
        Ok(Self {
            record_trust,
            declared,
            workspace,
            home,
            target,
            stands_in: false.into(),
            health_checks: OnceCell::new(),
            is_in_config_maps: OnceCell::new(),
            report: report.into(),
            snapshot: RefCell::default(),
            secrets_version: RefCell::default(),
        })
    }

    pub fn chart(&self) -> &'a HelmChart {
        &self.declared.chart
    }

    pub fn spec(&self) -> &'a HelmChartSpec {
        &self.chart().spec
    }

    pub fn name(&self) -> &'a str {
        self.chart().release_name()
    }

    pub fn namespace(&self) -> &'a str {
        self.chart().release_namespace()
    }

    pub fn progress(&self) -> &'a Progress {
        &self.workspace.progress
    }

    pub fn cancellation(&self) -> &'a Cancellation {
        &self.workspace.cancellation
    }

    /// What the release's records name as their owner after this run. Without the operator, they name none.
    pub fn identity(&self) -> Option<String> {
        let home = &self.request()?.home;
        Some(if self.chart().is_remote() {
            remote_owner_identity(self.chart(), home)
        } else {
            owner_identity(self.chart())
        })
    }

    /// Whether a fingerprint is that of the HelmChart's own cluster. One that cannot be checked is not.
    pub async fn is_home(&self, fingerprint: &str) -> bool {
        let told = self.report().cluster.as_ref().map(|it| it.home.clone()).filter(|home| !home.is_empty());
        match told {
            Some(home) => home == fingerprint,
            None => {
                let found = self.home.identify(self.chart().own_namespace()).await;
                found.is_ok_and(|found| found.id == fingerprint || found.namespace_id == fingerprint)
            }
        }
    }

    /// Whether a record's owner is this run's HelmChart, whoever started the run.
    pub async fn is_own_chart(&self, owner: &str) -> bool {
        match owner.split_once('@') {
            Some((name, home)) => {
                self.chart().is_remote() && name == owner_identity(self.chart()) && self.is_home(home).await
            }
            None => !self.chart().is_remote() && owner == owner_identity(self.chart()),
        }
    }

    /// `None` without the operator.
    pub fn request(&self) -> Option<&'a RunRequest> {
        self.declared.request.as_ref()
    }

    /// The object of the release's cluster that a document names.
    pub async fn live(&self, document: &Document) -> ApiResult<Option<Value>> {
        let Some(address) = self.target.address_of(document, self.namespace()).await? else {
            return Ok(None);
        };
        self.target.get(&address).await
    }

    /// The same, where one that this account may not read counts as missing.
    pub async fn live_unless_forbidden(&self, document: &Document) -> ApiResult<Option<Value>> {
        let Some(address) = self.target.address_of(document, self.namespace()).await? else {
            return Ok(None);
        };
        Ok(unless_forbidden(self.target.get(&address).await)?.flatten())
    }

    /// Fails for a bad expression.
    pub async fn compile_health_checks(&self) -> Result<()> {
        self.health_checks.get_or_try_init(|| Checks::compile(&self.spec().health_checks)).await.map(drop)
    }

    /// A verb that acts on the spec has refused a bad expression by now; to any other there are none.
    pub async fn health_checks(&self) -> &Checks {
        self.health_checks
            .get_or_init(async || Checks::compile(&self.spec().health_checks).await.unwrap_or_default())
            .await
    }

    pub fn is_inherited(&self) -> bool {
        self.request().is_some_and(|request| request.inherited)
    }

    pub fn report(&self) -> RefMut<'_, Report> {
        self.report.borrow_mut()
    }

    pub fn report_revision(&self, revision: u32) {
        self.report().release.get_or_insert_default().revision = revision;
    }

    pub fn note_write(&self, written: &Value) {
        // A version of one cluster means nothing to another.
        if written["kind"] == "Secret" && !self.chart().is_remote() {
            self.secrets_version.replace(written["metadata"]["resourceVersion"].as_str().map(Into::into));
        }
    }

    /// The Secrets with these labels in the namespace of exports, with all that earlier runs wrote. After a write of
    /// this run's, the API server can vouch for that from its cache, and need not read the whole namespace from etcd.
    pub async fn secrets_labelled(&self, selector: &str) -> Result<Vec<ObjectMeta>> {
        let (secrets, version) = (
            Collection::of::<Secret>(Some(self.chart().export_namespace())),
            self.secrets_version.borrow().clone(),
        );
        if let Some(version) = version
            && let cached = labelled(selector).at(&version).matching(VersionMatch::NotOlderThan)
            && let Ok(found) = self.home.list_metadata(&secrets, cached).await
        {
            return Ok(found);
        }
        Ok(self.home.list_metadata(&secrets, labelled(selector)).await?)
    }

    /// Reads the release's records, and notes the newest revision for the report.
    pub async fn history(&self) -> Result<History> {
        self.noted(history::load(self.target, self.namespace(), self.name()).await?).await
    }

    /// A rollback of a HelmChart's release has its spec, and needs no note.
    pub fn ignored_fields_to_note(&self) -> &[helm_job_api::chart::DriftIgnore] {
        if self.request().is_none() { &self.spec().drift.ignore } else { &[] }
    }

    /// As [`Self::history`], before the run has written anything. A guarded run must see even the latest forgery.
    pub async fn first_history(&self) -> Result<History> {
        if self.record_trust.is_some() {
            return self.history().await;
        }
        let (cluster, namespace, name) = (self.target, self.namespace(), self.name());
        let snapshot = match self.snapshot.take() {
            Some(earlier) if earlier.is_current(cluster, namespace, name).await? => earlier,
            _ => history::load_quickly(cluster, namespace, name).await?,
        };
        self.snapshot.replace(Some(snapshot.clone()));
        self.noted(snapshot.history).await
    }

    /// Asks once in a run, and only about a release that would otherwise be installed.
    async fn refuse_records_in_config_maps(&self, history: &History) -> Result<()> {
        let look = async || match State::of(history).is_upgraded_next() {
            true => Ok(false),
            false => history::is_in_config_maps(self.target, self.namespace(), self.name()).await,
        };
        if *self.is_in_config_maps.get_or_try_init(look).await? {
            return Err(history::stored_in_config_maps(self.namespace(), self.name()));
        }
        Ok(())
    }

    async fn noted(&self, mut history: History) -> Result<History> {
        Box::pin(self.refuse_records_in_config_maps(&history)).await?;
        if let Some(record_trust) = &self.record_trust {
            history.trust = Some(record_trust.trust(self.target).await?);
        }
        self.report_revision(history.revision());
        Ok(history)
    }
}

impl std::fmt::Display for ReleaseRun<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "release `{}`", self.declared.full_release())
    }
}
