//! The HelmPipeline as it is written.

use kube_core::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::{
    defaults::{self, Defaults},
    for_each::ForEach,
};
use crate::{
    HelmChartSpec,
    chart::{DeletionPolicy, Export, KubeConfig, Rbac},
    duration,
    job_vars::JobVars,
    json::Json,
    names::shorten,
    resource::{fields, is_default, namespaced_resource},
    status::HelmPipelineStatus,
};

/// Helm releases that are installed in order and uninstalled in reverse.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct HelmPipeline {
    #[serde(default)]
    #[schemars(skip)]
    pub metadata: ObjectMeta,
    pub spec: HelmPipelineSpec,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<HelmPipelineStatus>,
}
namespaced_resource!(HelmPipeline, "helmpipelines");

/// The steps, and defaults for them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase", try_from = "WrittenSpec")]
#[schemars(!try_from, extend("x-kubernetes-validations" = [
    {
        "rule": "has(self.defaults) && has(self.defaults.release) && has(self.defaults.release.name) || self.pipeline.all(step, has(step.release) && has(step.release.name))",
        "message": "a step needs release.name",
    },
    {
        "rule": "has(self.defaults) && has(self.defaults.chart) || self.pipeline.all(step, has(step.chart) && has(step.chart.url) != has(step.chart.configMapRef))",
        "message": "a step's chart.url is required, or else chart.configMapRef",
    },
]))]
pub struct HelmPipelineSpec {
    /// Up to 200 steps. Each has every field of a HelmChart's spec, with release.name required.
    #[schemars(length(max = 200))]
    pub pipeline: Vec<StepSpec>,
    /// Any field of a HelmChart's spec, for every step. A step's own wins: maps merge by key, and lists are taken whole.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "defaults::schema")]
    pub defaults: Defaults,
    /// For what a step and `defaults` leave unset.
    #[serde(default, skip_serializing_if = "is_default")]
    pub job_vars: JobVars,
    /// For steps that set none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rbac: Rbac,
    /// For steps that set none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub service_account_name: Option<String>,
    /// For steps that set none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deletion_policy: Option<DeletionPolicy>,
    /// For steps that set none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: Option<bool>,
}

fields! {
    /// Every field of a HelmChart's spec, with release.name required.
    #[schemars(transform = defaults::make_partial)]
    pub struct StepSpec {
        required {
            #[serde(flatten)]
            pub spec: HelmChartSpec,
        }
        /// Default release.name.
        pub name: Option<String>,
        /// Steps that must be Ready first. Default the step before; [] starts at once.
        pub needs: Option<Vec<String>>,
        /// As beside a HelmChart's spec. viaSecret defaults to RELEASE-exports, and gets `.CLUSTER` for each cluster.
        pub export: Option<Export>,
        /// One release for each cluster or namespace that matches.
        pub for_each: Option<ForEach>,
        /// Every step that it needs, or promotes from, must have been Healthy for this long, such as 2h.
        #[schemars(pattern(duration::PATTERN))]
        pub healthy_for: Option<String>,
        /// Take exactly the chart that this earlier step runs.
        pub promote_from: Option<String>,
    }
}

/// A step or the defaults, as text whose fields have the right types.
#[derive(Default, Deserialize)]
#[serde(try_from = "Json")]
struct Written(Json);

impl Written {
    fn over(&self, defaults: &Self) -> serde_json::Result<StepSpec> {
        serde_json::from_str(defaults::merged(&defaults.0, &self.0).as_str())
    }
}

impl TryFrom<Json> for Written {
    type Error = serde_json::Error;

    fn try_from(text: Json) -> serde_json::Result<Self> {
        let written = Self(text);
        written.over(&Self::default()).map(|_| written)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WrittenSpec {
    pipeline: Vec<Written>,
    #[serde(default)]
    defaults: Written,
    #[serde(default)]
    job_vars: JobVars,
    #[serde(default)]
    rbac: Rbac,
    service_account_name: Option<String>,
    deletion_policy: Option<DeletionPolicy>,
    suspend: Option<bool>,
}

impl TryFrom<WrittenSpec> for HelmPipelineSpec {
    type Error = serde_json::Error;

    fn try_from(written: WrittenSpec) -> serde_json::Result<Self> {
        let WrittenSpec {
            pipeline,
            defaults,
            job_vars,
            rbac,
            service_account_name,
            deletion_policy,
            suspend,
        } = written;
        Ok(Self {
            pipeline: pipeline.iter().map(|step| step.over(&defaults)).collect::<Result<_, _>>()?,
            defaults: serde_json::from_str(defaults.0.as_str())?,
            job_vars,
            rbac,
            service_account_name,
            deletion_policy,
            suspend,
        })
    }
}

/// What becomes of the release of a step that is no longer in its pipeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RemovedStep {
    /// Once all remaining steps have succeeded.
    Uninstall,
    /// It stays, and is no longer the pipeline's.
    Orphan,
    /// Nothing, until the pipeline is resumed.
    Wait,
}

impl HelmPipelineSpec {
    /// For steps that set none.
    pub fn default_suspend(&self) -> Option<bool> {
        self.suspend.max(self.defaults.suspend)
    }

    pub fn is_suspended(&self) -> bool {
        self.default_suspend() == Some(true)
    }

    /// For steps that set none.
    pub fn default_deletion_policy(&self) -> Option<DeletionPolicy> {
        self.defaults.deletion_policy.or(self.deletion_policy)
    }

    pub fn removed_step(&self) -> RemovedStep {
        match self.default_deletion_policy() {
            _ if self.is_suspended() => RemovedStep::Wait,
            Some(DeletionPolicy::Orphan) => RemovedStep::Orphan,
            _ => RemovedStep::Uninstall,
        }
    }
}

/// The name of the HelmChart for a step of a pipeline in the namespace `home`.
pub fn step_chart_name(home: &str, namespace: &str, release: &str, cluster: Option<&KubeConfig>) -> String {
    match cluster {
        Some(config) => {
            let cluster = config.cluster_name().to_lowercase().replace(['/', '_'], "-").replace("-.", "-");
            shorten(&format!("{release}.{namespace}.{}", cluster.trim_end_matches(['-', '.'])), 253)
        }
        None if namespace == home => release.into(),
        None => format!("{release}.{namespace}"),
    }
}
