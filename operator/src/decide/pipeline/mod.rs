//! HelmPipelines. Each step is a HelmChart whose `dependsOn` holds the step's `needs`, so the order
//! of runs and of uninstalls is decided where it is for any HelmChart. Only [`waves`] are ordered here.

pub mod left;
pub mod plan;
pub mod removed;
mod retired;
pub mod status;
#[cfg(test)]
mod tests;
pub mod waves;

use std::collections::{BTreeSet, HashSet};

use helm_job_api::{
    HelmChart, HelmPipeline, Reason,
    names::label_value,
    pipeline::Step,
    run_token::RunToken,
    status::{HelmPipelineStatus, ReadyTopic},
};
use jiff::Timestamp;
use kube::ResourceExt;

use crate::{
    decide::{
        conditions::{self, Readiness, Stage},
        dependencies::Peers,
    },
    model::names::{self, Key, PIPELINE_LABEL},
    settings::Settings,
};

/// A pipeline, and the HelmCharts that it owns or that have the name of one of its steps.
pub struct Observed<'a> {
    pub pipeline: &'a HelmPipeline,
    /// Stands for the stored status, and may hold changes that are not written yet.
    pub status: &'a HelmPipelineStatus,
    /// From [`plan::steps`], with their members.
    pub steps: &'a Result<Vec<Step>, Readiness>,
    pub peers: &'a Peers,
    /// Of a deleted pipeline: the HelmCharts that are missing and have a release, as after a restore.
    pub unattended: &'a HashSet<String>,
    /// The HelmCharts of removed steps whose releases something else declares.
    pub handed_over: &'a HashSet<String>,
    /// Those that members were for, and that are known to be gone or going.
    pub gone_namespaces: &'a BTreeSet<String>,
    pub settings: &'a Settings,
    pub now: Timestamp,
}

impl Observed<'_> {
    pub fn is_deleting(&self) -> bool {
        self.pipeline.metadata.deletion_timestamp.is_some()
    }

    fn is_suspended(&self) -> bool {
        self.pipeline.spec.is_suspended()
    }

    fn name(&self) -> &str {
        self.pipeline.metadata.name.as_deref().unwrap_or_default()
    }

    fn valid_steps(&self) -> &[Step] {
        self.steps.as_deref().unwrap_or_default()
    }

    /// The HelmCharts of all steps and members, as the pipeline declares them.
    pub fn declared(&self) -> impl Iterator<Item = &HelmChart> {
        self.valid_steps().iter().flat_map(Step::charts)
    }

    /// The HelmChart of a declared one's name, whoever's it is.
    pub fn namesake(&self, declared: &HelmChart) -> Option<&HelmChart> {
        self.peers.charts.get(&Key::of(&declared.metadata)).map(|stored| &stored.chart)
    }

    /// Whether a HelmChart has this pipeline's label and no owner, as some tools restore it, and as
    /// `--cascade=orphan` leaves it.
    fn is_disowned(&self, chart: &HelmChart) -> bool {
        chart.labels().get(PIPELINE_LABEL) == Some(&label_value(&self.pipeline.name_any()))
            && chart.owner_references().is_empty()
    }

    /// All that still shows of `--cascade=orphan` once the collector has taken its finalizer off.
    pub fn has_disowned_step(&self) -> bool {
        self.declared().filter_map(|chart| self.namesake(chart)).any(|chart| self.is_disowned(chart))
    }

    /// A deleted pipeline adopts nothing, as it may have orphaned its steps.
    fn may_adopt(&self, chart: &HelmChart) -> bool {
        !self.is_deleting() && self.is_disowned(chart) && chart.metadata.deletion_timestamp.is_none()
    }

    /// A step's HelmChart that names an earlier pipeline of this name as its owner. The garbage collector
    /// deletes it, and may have decided to already, so adopting it would have its release uninstalled.
    pub fn stale_step(&self) -> Option<&HelmChart> {
        let is_stale = |chart: &&HelmChart| {
            names::pipeline_of(&chart.metadata).is_some_and(|owner| owner.name == self.pipeline.name_any())
                && !owns(self.pipeline, chart)
        };
        self.declared().filter_map(|chart| self.namesake(chart)).find(is_stale)
    }

    fn chart_of(&self, declared: &HelmChart) -> Option<&HelmChart> {
        self.namesake(declared).filter(|chart| owns(self.pipeline, chart))
    }

    pub fn owned(&self) -> impl Iterator<Item = &HelmChart> {
        self.peers.charts.values().map(|stored| &stored.chart).filter(|chart| owns(self.pipeline, chart))
    }

    /// Whether someone has applied a HelmChart of their own over this one, in time to keep it.
    fn is_declared_by_user(&self, chart: &HelmChart) -> bool {
        chart.metadata.deletion_timestamp.is_none()
            && self
                .peers
                .charts
                .get(&Key::of(&chart.metadata))
                .is_some_and(|stored| stored.is_declared_by_user)
    }

    /// For a step that is no wave.
    fn is_ready(&self, step: &Step) -> bool {
        self.chart_of(&step.chart).is_some_and(|chart| self.peers.is_ready(chart, self.settings))
    }
}

pub fn owns(pipeline: &HelmPipeline, chart: &HelmChart) -> bool {
    names::pipeline_of(&chart.metadata)
        .is_some_and(|owner| Some(&owner.uid) == pipeline.metadata.uid.as_ref())
}

/// What a HelmChart's status says, unless it has been overtaken by an edit or a changed input.
fn chart_readiness(observed: &Observed, chart: Option<&HelmChart>) -> Readiness {
    let pending = || Readiness::new(Stage::Waiting, Reason::Progressing, "waiting for its turn");
    let Some((chart, ready)) = chart.and_then(|chart| Some((chart, conditions::current(chart, "Ready")?)))
    else {
        return pending();
    };
    let holds = |kind| conditions::holds(chart, kind);
    let status = chart.status.as_ref().expect("it has a condition");
    let tells_of_last_run = match &status.plan {
        Some(plan) => !plan.programs,
        None => status.ready_topic == ReadyTopic::RunResult,
    };
    if tells_of_last_run
        && chart.metadata.deletion_timestamp.is_none()
        && (!observed.peers.has_run_current_inputs(chart, observed.settings)
            || observed.peers.newly_offered(chart, observed.settings).is_some())
    {
        return pending();
    }
    // It is about to take that up.
    let is_noted = |token: &&str| status.skip_request.as_ref().is_some_and(|it| it.token == *token);
    if super::force_token(chart)
        .filter(|token| RunToken::parse(token).skips_waits)
        .is_some_and(|it| !is_noted(&it))
        && ready.reason.parse().is_ok_and(Reason::is_timed_wait)
    {
        return pending();
    }
    let stage = match () {
        () if holds("Ready") => Stage::Ready,
        () if holds("Stalled") => Stage::Stalled,
        () if status.active_run().is_some() && status.plan.is_none() => Stage::Running,
        () if holds("Reconciling") => Stage::Waiting,
        () => Stage::Suspended,
    };
    Readiness::new(stage, &ready.reason, &ready.message)
}
