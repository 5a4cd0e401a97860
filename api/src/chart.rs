//! The HelmChart resource. Doc comments on its fields are what `kubectl explain` prints.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::api::rbac::v1::PolicyRule;
use kube_core::ObjectMeta;
use serde::{Deserialize, Serialize};

pub use crate::recreate::Recreate;
use crate::{
    duration,
    job_vars::JobVars,
    json::Json,
    names::{PREDECESSORS_ANNOTATION, REMOVED_ANNOTATION, ROLLBACK_ANNOTATION},
    post_render::PostRenderer,
    resource::{any_object, choices, fields, namespaced_resource},
    source::{ChartSource, Decryption, KeyRef, ValuesSource},
    status::HelmChartStatus,
    window::Window,
};

/// One Helm release.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct HelmChart {
    #[serde(default)]
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    pub spec: HelmChartSpec,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub export: Option<Export>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<HelmChartStatus>,
}
namespaced_resource!(HelmChart, "helmcharts");

fields! {
    pub struct HelmChartSpec {
        required {
            pub chart: ChartSource,
        }
        pub release: Release,
        /// Values from Secrets and ConfigMaps; later entries win.
        #[schemars(length(max = 100))]
        pub values_from: Vec<ValuesSource>,
        /// Values as text, over valuesFrom. Keeps `null`, which client-side kubectl apply drops from helmValues.
        #[serde(rename = "helmValuesYAML")]
        pub helm_values_yaml: String,
        /// Values, over helmValuesYAML.
        #[schemars(schema_with = "any_object")]
        pub helm_values: Json,
        /// Keys for values that sops has encrypted.
        pub decryption: Decryption,
        /// How CRDs are applied.
        pub crds: Crds,
        /// Run in order on the rendered manifests.
        #[schemars(length(max = 50))]
        pub post_renderers: Vec<PostRenderer>,
        /// Wait until the release's objects are ready, and on uninstall until they are gone. Default true.
        pub wait: Option<bool>,
        /// Also wait until Jobs have completed.
        pub wait_for_jobs: bool,
        /// On Helm 4: Watcher (default), or Legacy to wait as Helm 3 does, and so for no custom resource.
        pub wait_strategy: Option<WaitStrategy>,
        /// Apply on the server, which needs Helm 4. A change makes a revision. Unset keeps the way the release was
        /// first applied.
        pub server_side: Option<bool>,
        /// Do not check the values against the chart's schema.
        pub skip_schema_validation: bool,
        /// Let templates look names up with getHostByName.
        #[serde(rename = "enableDNS")]
        pub enable_dns: bool,
        /// The limit for each wait, hook, script and post-renderer, such as 90s. Default 5m.
        #[schemars(pattern(duration::PATTERN))]
        pub timeout: Option<String>,
        /// Run the chart's hooks. Default true.
        pub chart_hooks: Option<bool>,
        /// Run the chart's tests; a failure fails the run.
        pub test: bool,
        /// Keep (default) leaves a failed revision. Rollback returns to the last good one; it never uninstalls.
        pub on_failure: OnFailure,
        /// Further runs after a retryable failure. Default 3.
        pub retries: Option<u32>,
        /// Take over objects or a release that belong to something else.
        pub adopt: bool,
        /// Let an upgrade, a rollback or a removal delete the release's PersistentVolumeClaims and volumes. By
        /// default they are kept.
        pub prune_volumes: bool,
        /// Objects to delete and create again when an immutable field changes.
        #[schemars(length(max = 100))]
        pub recreate: Vec<Recreate>,
        /// Bash, run before each install or upgrade.
        pub pre_install: String,
        /// Bash, run after each install or upgrade.
        pub post_install: String,
        /// Bash, run before the uninstall.
        pub pre_uninstall: String,
        /// Bash, run after the uninstall.
        pub post_uninstall: String,
        /// HelmCharts that must be Ready first.
        pub depends_on: Vec<Dependency>,
        /// A change starts only inside an Allow window, if there is one, and never inside a Deny window.
        #[schemars(length(max = 20))]
        pub windows: Vec<Window>,
        /// Automatic (default), or Manual: a change is planned first, and made once that plan is approved.
        pub approval: ApprovalMode,
        /// CEL expressions that say when objects of a kind are healthy.
        #[schemars(length(max = 50))]
        pub health_checks: Vec<HealthCheck>,
        /// Start no Jobs.
        pub suspend: Option<bool>,
        /// How often to look for drift and newer versions, such as 1h. Unset means never.
        #[schemars(pattern(duration::PATTERN))]
        pub interval: Option<String>,
        /// What to do about changes made by hand.
        pub drift: Drift,
        /// Uninstall (default) removes the release with this object, but for its PersistentVolumeClaims and volumes.
        /// Orphan leaves it.
        pub deletion_policy: Option<DeletionPolicy>,
        /// Run as this account; the operator then grants nothing.
        pub service_account_name: Option<String>,
        pub rbac: Rbac,
        /// Install in another cluster. Values, locks and the export stay in this one.
        pub kube_config: Option<KubeConfig>,
        /// Run before the cluster has a network: on the host's, on a node that is not Ready. In a trusted namespace.
        pub bootstrap: bool,
        pub job_vars: JobVars,
    }
}

fields! {
    /// The name and namespace cannot be added, changed or removed later.
    pub struct Release {
        /// Default metadata.name. At most 53 characters.
        #[schemars(length(min = 1, max = 53))]
        pub name: Option<String>,
        /// Default metadata.namespace.
        #[schemars(length(min = 1, max = 63))]
        pub namespace: Option<String>,
        /// Create the namespace. No uninstall removes it.
        pub create_namespace: bool,
        /// Revisions to keep; 0 keeps all. Default $HELM_MAX_HISTORY, or 10.
        pub max_history: Option<u32>,
        /// Of each new revision, as `helm history` shows it.
        pub description: String,
        /// Labels for the release's record, set without a new revision. The value "null" removes one.
        pub labels: BTreeMap<String, String>,
    }
}

fields! {
    pub struct KubeConfig {
        required {
            /// A Secret with a kubeconfig (default key value) that names no file and no program.
            pub secret_ref: KeyRef,
        }
    }
}

fields! {
    pub struct Crds {
        /// For crds/ folders: Apply (default), Create only missing ones, or Skip.
        pub policy: CrdPolicy,
        /// Permit a change that drops a stored version or removes a field in use.
        pub allow_unsafe: bool,
    }
}

impl KubeConfig {
    const DEFAULT_KEY: &str = "value";

    pub fn key(&self) -> &str {
        self.secret_ref.key.as_deref().unwrap_or(Self::DEFAULT_KEY)
    }

    /// What its cluster is called in messages and lists: `SECRET`, or `SECRET/KEY`. Clusters store it.
    pub fn cluster_name(&self) -> String {
        match self.key() {
            Self::DEFAULT_KEY => self.secret_ref.name.clone(),
            key => format!("{}/{key}", self.secret_ref.name),
        }
    }

    pub fn of_cluster_name(text: &str) -> Self {
        let (name, key) = text.split_once('/').map_or((text, None), |(name, key)| (name, Some(key.into())));
        Self { secret_ref: KeyRef { name: name.into(), key } }
    }
}

fields! {
    pub struct Dependency {
        required {
            /// The HelmChart's name.
            pub name: String,
        }
        /// Default its own. Another needs a trusted namespace.
        pub namespace: Option<String>,
        /// Also wait for its Healthy condition.
        pub healthy: bool,
        /// Also wait until its current revision has been Healthy for this long without a break, such as 2h.
        #[schemars(pattern(duration::PATTERN))]
        pub healthy_for: Option<String>,
        /// Take exactly the chart that it runs: the version and the digest, or the commit. For one entry at most.
        pub promote: bool,
    }
}

impl Dependency {
    /// `namespace/name`, for a HelmChart in the namespace `home`.
    pub fn key(&self, home: &str) -> String {
        format!("{}/{}", self.namespace.as_deref().unwrap_or(home), self.name)
    }

    pub fn soak(&self) -> Option<Duration> {
        self.healthy_for.as_deref().and_then(duration::parse)
    }

    pub fn must_be_healthy(&self) -> bool {
        self.healthy || self.healthy_for.is_some()
    }
}

fields! {
    /// The object's top-level fields are the variables. The first true one of inProgress, failed and current decides.
    pub struct HealthCheck {
        required {
            /// Only its group counts.
            pub api_version: String,
            /// The object is healthy.
            pub current: String,
        }
        /// Without it, every kind of the group that has no check of its own.
        pub kind: String,
        /// The object is still being worked on.
        pub in_progress: String,
        /// The object will not recover, so a wait ends at once.
        pub failed: String,
    }
}

impl HealthCheck {
    /// Empty for the core group.
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub fn is_for(&self, group: &str, kind: &str) -> bool {
        self.group() == group && (self.kind.is_empty() || self.kind == kind)
    }
}

fields! {
    pub struct Drift {
        /// Report (default), Correct or Ignore changes made by hand.
        pub mode: DriftMode,
        /// Fields that may differ from the release. Upgrades and rollbacks leave them alone too.
        pub ignore: Vec<DriftIgnore>,
    }
}

fields! {
    /// Fields that may differ from the release. An empty kind or name matches any.
    pub struct DriftIgnore {
        /// Empty matches any.
        pub kind: String,
        /// Empty matches any.
        pub name: String,
        /// JSON pointers, such as /spec/replicas. None means the whole object.
        pub paths: Vec<String>,
    }
}

fields! {
    /// What the operator grants to the Job's own account.
    pub struct Rbac {
        /// Namespace, or Cluster in a trusted namespace. Default the operator's --default-scope.
        pub scope: Option<Scope>,
        /// Extra rules for the release's Role, in a trusted namespace.
        pub rules: Vec<PolicyRule>,
    }
}

fields! {
    /// A Secret in the release's namespace, or with kubeConfig in the HelmChart's, written after each successful run.
    pub struct Export {
        /// The Secret's name.
        pub via_secret: String,
        /// A Go template that gives a flat YAML map. It can call `secret "name/key"` and `config "name/key"`.
        pub template: String,
    }
}

choices! { pub enum ApprovalMode { #[default] Automatic, Manual } }
choices! { pub enum CrdPolicy { #[default] Apply, Create, Skip } }
choices! { pub enum WaitStrategy { #[default] Watcher, Legacy } }
choices! { pub enum OnFailure { #[default] Keep, Rollback } }
choices! { pub enum DriftMode { #[default] Report, Correct, Ignore } }
choices! { pub enum DeletionPolicy { #[default] Uninstall, Orphan } }
choices! { pub enum Scope { #[default] Namespace, Cluster } }

impl HelmChart {
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub fn own_namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or("default")
    }

    pub fn release_name(&self) -> &str {
        self.spec.release.name.as_deref().unwrap_or(self.name())
    }

    pub fn release_namespace(&self) -> &str {
        self.spec.release.namespace.as_deref().unwrap_or(self.own_namespace())
    }

    pub(crate) fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(key).map(String::as_str)
    }

    /// The HelmCharts that have handed their release over to this one, as its records name an owner.
    pub fn predecessors(&self) -> impl Iterator<Item = &str> {
        self.annotation(PREDECESSORS_ANNOTATION).into_iter().flat_map(|all| all.split(','))
    }

    /// The revision that a rollback on request returned to, until the operator has taken in that it is resumed.
    pub fn rolled_back_to(&self) -> Option<&str> {
        let noted = self.status.as_ref().map(|status| &*status.rolled_back_to).filter(|it| !it.is_empty());
        self.annotation(ROLLBACK_ANNOTATION).or(noted)
    }

    /// Whether it is a step that its pipeline has noted as removed.
    pub fn is_removed_step(&self) -> bool {
        self.annotation(REMOVED_ANNOTATION).is_some()
    }

    /// Whether the release is in another cluster.
    pub fn is_remote(&self) -> bool {
        self.spec.kube_config.is_some()
    }

    /// In the HelmChart's own cluster, which need not have the namespace of a release in another.
    pub fn export_namespace(&self) -> &str {
        if self.is_remote() { self.own_namespace() } else { self.release_namespace() }
    }

    /// The export, if it has both its fields. Kloudlite ignores half of one too.
    pub fn complete_export(&self) -> Option<&Export> {
        self.export.as_ref().filter(|export| !export.via_secret.is_empty() && !export.template.is_empty())
    }
}

/// Fields with their defaults. A duration that does not parse reads as unset; `validate` rejects it.
impl HelmChartSpec {
    pub fn waits(&self) -> bool {
        self.wait.unwrap_or(true)
    }

    pub fn has_scripts(&self) -> bool {
        let scripts = [&self.pre_install, &self.post_install, &self.pre_uninstall, &self.post_uninstall];
        scripts.iter().any(|script| !script.trim().is_empty())
    }

    pub fn runs_chart_hooks(&self) -> bool {
        self.chart_hooks.unwrap_or(true)
    }

    pub fn is_suspended(&self) -> bool {
        self.suspend.unwrap_or(false)
    }

    /// Whether `drift.ignore` has a whole object, which may then be gone too.
    pub fn ignores_object(&self, kind: &str, name: &str) -> bool {
        let mut whole = self.drift.ignore.iter().filter(|rule| rule.paths.is_empty());
        whole.any(|rule| ["", kind].contains(&rule.kind.as_str()) && ["", name].contains(&rule.name.as_str()))
    }

    pub fn promoting_dependency(&self) -> Option<&Dependency> {
        self.depends_on.iter().find(|other| other.promote)
    }

    /// Whether it takes a newer version with no edit. One that promotes takes only what its dependency has.
    pub fn follows_versions(&self) -> bool {
        self.chart.upgrade_policy == crate::source::UpgradePolicy::Newest
            && self.promoting_dependency().is_none()
    }

    /// Whether an interval check may write to the release.
    pub fn may_change_in_check(&self) -> bool {
        self.follows_versions() || self.drift.mode == DriftMode::Correct
    }

    pub fn needs_approval(&self) -> bool {
        self.approval == ApprovalMode::Manual
    }

    pub fn retry_limit(&self) -> u32 {
        self.retries.unwrap_or(3)
    }

    pub fn max_history(&self) -> u32 {
        self.release.max_history.unwrap_or(10)
    }

    pub fn step_timeout(&self) -> Duration {
        self.timeout.as_deref().and_then(duration::parse).unwrap_or(Duration::from_secs(300))
    }

    pub fn check_interval(&self) -> Option<Duration> {
        self.interval.as_deref().and_then(duration::parse)
    }
}
