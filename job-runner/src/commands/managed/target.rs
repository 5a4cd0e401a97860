//! A HelmChart or a HelmPipeline, and what its status says.

use helm_job_api::{
    HelmChart, HelmPipeline, Outcome, Reason,
    conditions::{self, DRIFTED, HEALTHY},
    names::API_VERSION,
    pipeline::ForEach,
    report::ChartInfo,
    status::{ReadyTopic, StepStatus},
    suspension::{Suspension, Suspensions},
};
use job_runner_core::{
    address::{Address, Collection},
    api_error::ApiResult,
};
use job_runner_engine::{
    cluster::Reader,
    source::version::Version,
    store::{self, OwnKind},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, OwnerReference};
use kube::{ResourceExt, api::Patch, core::ObjectMeta};
use serde::Serialize;
use serde_json::Value;

use crate::cli::program;

#[derive(Clone)]
pub enum Target {
    Chart(Box<HelmChart>),
    Pipeline(Box<HelmPipeline>),
    Step(Box<Step>),
}

/// A step that its pipeline speaks for, as it has many HelmCharts or none yet.
#[derive(Clone)]
pub struct Step {
    pipeline: HelmPipeline,
    name: String,
    /// Ready and Stalled, as its entry in the pipeline's status implies them.
    conditions: Vec<Condition>,
}

fn conditions_of_step(pipeline: &HelmPipeline, name: &str) -> Option<Vec<Condition>> {
    let status = pipeline.status.as_ref()?;
    let Some(shown) = status.steps.iter().find(|it| it.name == name && !it.reason.is_empty()) else {
        // The spec was refused.
        return Some(status.conditions.clone());
    };
    let ready = conditions::find(&status.conditions, "Ready")?;
    let condition = |(kind, phase): (&str, &str)| Condition {
        type_: kind.into(),
        status: if shown.phase == phase { "True" } else { "False" }.into(),
        reason: shown.reason.clone(),
        message: shown.message.clone(),
        ..ready.clone()
    };
    Some([("Ready", "SUCCEEDED"), ("Stalled", "FAILED")].map(condition).into())
}

pub const SUSPENDED: &str = "suspended";

/// What needs someone's attention.
#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Flags {
    pub awaiting_approval: bool,
    pub drifted: bool,
    pub outdated: bool,
    pub suspended: bool,
    pub unhealthy: bool,
}

impl Flags {
    pub fn words(self) -> Vec<&'static str> {
        let all = [
            (self.awaiting_approval, "awaiting approval"),
            (self.unhealthy, "unhealthy"),
            (self.drifted, "drifted"),
            (self.suspended, SUSPENDED),
            (self.outdated, "outdated"),
        ];
        all.into_iter().filter_map(|(holds, word)| holds.then_some(word)).collect()
    }
}

/// The HelmPipeline that a HelmChart is a step of.
pub fn pipeline_of(chart: &HelmChart) -> Option<&OwnerReference> {
    chart
        .owner_references()
        .iter()
        .find(|owner| owner.kind == "HelmPipeline" && owner.api_version == API_VERSION)
}

/// The newest version at the source, if it is newer than the installed one.
pub fn newer_version(chart: &ChartInfo) -> Option<&str> {
    (Version::parse(&chart.latest_version)? > Version::parse(&chart.version)?)
        .then_some(&chart.latest_version)
}

impl From<HelmChart> for Target {
    fn from(chart: HelmChart) -> Self {
        Self::Chart(chart.into())
    }
}

impl From<HelmPipeline> for Target {
    fn from(pipeline: HelmPipeline) -> Self {
        Self::Pipeline(pipeline.into())
    }
}

impl Target {
    pub fn of_step(pipeline: HelmPipeline, name: &str) -> Self {
        let conditions = conditions_of_step(&pipeline, name).unwrap_or_default();
        Self::Step(Step { pipeline, name: name.into(), conditions }.into())
    }

    /// Also that of a step.
    pub fn pipeline(&self) -> Option<&HelmPipeline> {
        match self {
            Self::Chart(_) => None,
            Self::Pipeline(pipeline) => Some(pipeline),
            Self::Step(step) => Some(&step.pipeline),
        }
    }

    pub fn step_name(&self) -> Option<&str> {
        if let Self::Step(step) = self { Some(&step.name) } else { None }
    }

    /// What a pipeline's status says of its steps, or of this one.
    pub fn step_statuses(&self) -> impl Iterator<Item = &StepStatus> {
        let all =
            self.pipeline().and_then(|it| it.status.as_ref()).into_iter().flat_map(|status| &status.steps);
        all.filter(|it| self.step_name().is_none_or(|name| it.name == name))
    }

    pub fn step_status(&self) -> Option<&StepStatus> {
        self.step_name().and(self.step_statuses().next())
    }

    /// A step's place in `spec.pipeline`.
    pub fn step_index(&self) -> Option<usize> {
        let name = self.step_name()?;
        let steps = self.pipeline()?.steps().ok()?;
        steps.iter().find(|step| step.name == name).map(|step| step.index)
    }

    pub fn for_each(&self) -> Option<&ForEach> {
        self.pipeline()?.spec.pipeline[self.step_index()?].for_each.as_ref()
    }

    pub fn kind(&self) -> &'static str {
        if self.chart().is_some() { "HelmChart" } else { "HelmPipeline" }
    }

    pub fn chart(&self) -> Option<&HelmChart> {
        if let Self::Chart(chart) = self { Some(chart) } else { None }
    }

    pub fn metadata(&self) -> &ObjectMeta {
        match self {
            Self::Chart(chart) => &chart.metadata,
            Self::Pipeline(pipeline) => &pipeline.metadata,
            Self::Step(step) => &step.pipeline.metadata,
        }
    }

    pub fn name(&self) -> &str {
        self.metadata().name.as_deref().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.metadata().namespace.as_deref().unwrap_or_default()
    }

    /// How a command line names exactly this. A step may have the name of its pipeline.
    pub fn argument(&self) -> String {
        match self.chart() {
            Some(chart) if pipeline_of(chart).is_some_and(|owner| owner.name == chart.name()) => {
                format!("hchart/{}", self.name())
            }
            Some(_) => self.name().into(),
            None => match self.step_name() {
                Some(step) => {
                    shlex::try_quote(&format!("hpipe/{}/{step}", self.name())).unwrap_or_default().into()
                }
                None => format!("hpipe/{}", self.name()),
            },
        }
    }

    /// A command on this that the user could run next, in backticks.
    pub fn command(&self, verb: &str) -> String {
        let (verb, flags) =
            verb.split_once(' ').map_or((verb, String::new()), |(verb, flags)| (verb, format!(" {flags}")));
        let cluster = program::cluster_flags();
        let flags = cluster
            .iter()
            .fold(flags, |all, flag| format!("{all} {}", shlex::try_quote(flag).unwrap_or_default()));
        format!("`{} {verb} {} -n {}{flags}`", program::name(), self.argument(), self.namespace())
    }

    pub fn address(&self) -> Address {
        let of =
            if self.chart().is_some() { Collection::of::<HelmChart> } else { Collection::of::<HelmPipeline> };
        of(Some(self.namespace())).object(self.name())
    }

    pub async fn patch(&self, cluster: &Reader, patch: &Patch<Value>) -> ApiResult<()> {
        let kind = if self.chart().is_some() { OwnKind::HelmChart } else { OwnKind::HelmPipeline };
        store::patch(cluster, kind, self.namespace(), self.name(), patch).await
    }

    pub fn conditions(&self) -> &[Condition] {
        match self {
            Self::Chart(chart) => chart.status.as_ref().map_or(&[], |status| &status.conditions),
            Self::Pipeline(pipeline) => pipeline.status.as_ref().map_or(&[], |status| &status.conditions),
            Self::Step(step) => &step.conditions,
        }
    }

    /// `None` unless it is True or False.
    pub fn holds(&self, kind: &str) -> Option<bool> {
        conditions::find(self.conditions(), kind)?.status.to_lowercase().parse().ok()
    }

    /// `None` until the operator has seen the current spec.
    pub fn ready(&self) -> Option<&Condition> {
        conditions::find(self.conditions(), "Ready")
            .filter(|ready| ready.observed_generation == self.metadata().generation)
    }

    /// What [`Self::ready`] of a HelmChart tells of.
    pub fn ready_topic(&self) -> ReadyTopic {
        let status = self.ready().and(self.chart()).and_then(|chart| chart.status.as_ref());
        status.map_or(ReadyTopic::Other, |status| status.ready_topic)
    }

    /// Whether a pipeline's status still has a step with this plan.
    pub fn lists_plan(&self, id: &str) -> bool {
        self.step_statuses().any(|step| step.plan == id)
    }

    pub fn is_ready(&self) -> bool {
        self.ready().is_some_and(|ready| ready.status == "True")
    }

    pub fn reason(&self) -> Option<Reason> {
        self.ready()?.reason.parse().ok()
    }

    /// Also while a retry is to come, or under way.
    pub fn has_failed(&self) -> bool {
        let is_failure = |reason: Reason| {
            reason.outcome() == Outcome::Failed
                && !matches!(
                    reason,
                    Reason::Progressing | Reason::Queued | Reason::DependencyNotReady | Reason::Suspended
                )
        };
        self.holds("Stalled") == Some(true) || self.reason().is_some_and(is_failure)
    }

    pub fn is_rolled_back(&self) -> bool {
        self.chart().is_some_and(|chart| chart.rolled_back_to().is_some())
    }

    /// `Ready`, or the reason why not.
    pub fn state(&self) -> &str {
        match self.ready() {
            _ if self.metadata().deletion_timestamp.is_some() && !self.has_failed() => "Deleting",
            Some(_) if self.is_ready() => "Ready",
            Some(ready) => &ready.reason,
            None => "Pending",
        }
    }

    pub fn is_suspended(&self) -> bool {
        match self {
            Self::Chart(chart) => chart.spec.is_suspended(),
            Self::Pipeline(pipeline) => pipeline.spec.is_suspended(),
            Self::Step(step) => {
                let own = self.step_index().and_then(|index| step.pipeline.spec.pipeline[index].spec.suspend);
                own.unwrap_or(step.pipeline.spec.is_suspended())
            }
        }
    }

    /// Its reason and its end. A step's HelmChart has them only through `suspension::inherit`.
    pub fn suspension(&self) -> Suspension {
        let mut noted = Suspensions::of(self.metadata());
        let of_step = self.step_name().and_then(|step| noted.steps.remove(step));
        Some(of_step.unwrap_or(noted.own)).filter(|_| self.is_suspended()).unwrap_or_default()
    }

    pub fn has_run_under_way(&self) -> bool {
        match self {
            Self::Chart(chart) => chart.status.iter().any(|status| status.active_run().is_some()),
            _ => self.step_statuses().any(|step| step.phase == "RUNNING"),
        }
    }

    /// Whether the operator has yet to come to a result. A failure that will be retried is one.
    pub fn is_at_work(&self) -> bool {
        let is_on_its_way =
            |reason| matches!(reason, Reason::Progressing | Reason::Queued | Reason::DependencyNotReady);
        self.ready().is_none() || self.reason().is_some_and(is_on_its_way) || self.has_run_under_way()
    }

    /// The last value of the force-reconcile annotation that the operator has acted on.
    pub fn taken_token(&self) -> &str {
        match self {
            Self::Chart(chart) => chart.status.as_ref().map_or("", |status| &status.force_token),
            _ => self.pipeline().and_then(|it| it.status.as_ref()).map_or("", |status| &status.force_token),
        }
    }

    pub fn flags(&self) -> Flags {
        let info = self.chart().and_then(|chart| chart.status.as_ref()?.chart.as_ref());
        Flags {
            awaiting_approval: self.reason() == Some(Reason::AwaitingApproval),
            drifted: self.holds(DRIFTED) == Some(true),
            outdated: info.and_then(newer_version).is_some(),
            suspended: self.is_suspended() || self.is_rolled_back(),
            unhealthy: self.holds(HEALTHY) == Some(false),
        }
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.step_name().iter().try_for_each(|step| write!(f, "step `{step}` of "))?;
        write!(f, "{} `{}/{}`", self.kind(), self.namespace(), self.name())
    }
}
