//! HelmPipelines. Each step is a HelmChart whose `dependsOn` holds the step's `needs`, so the order
//! of runs and of uninstalls is decided where it is for any HelmChart.

pub mod plan;
pub mod removed;
pub mod status;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use helm_job_api::{HelmChart, HelmPipeline, names::label_value, pipeline::Step};
use jiff::Timestamp;
use kube::ResourceExt;

use crate::{
    decide::{conditions::Readiness, dependencies::Peers},
    model::names::{self, Key, PIPELINE_LABEL},
    settings::Settings,
};

/// A pipeline, and the HelmCharts that it owns or that have the name of one of its steps.
pub struct Observed<'a> {
    pub pipeline: &'a HelmPipeline,
    /// From [`plan::steps`].
    pub steps: &'a Result<Vec<Step>, Readiness>,
    pub peers: &'a Peers,
    /// Of a deleted pipeline: the HelmCharts that are missing and have a release, as after a restore.
    pub unattended: &'a [String],
    /// The HelmCharts of removed steps whose releases something else declares.
    pub handed_over: &'a [String],
    pub settings: &'a Settings,
    pub now: Timestamp,
}

impl Observed<'_> {
    pub fn is_deleting(&self) -> bool {
        self.pipeline.metadata.deletion_timestamp.is_some()
    }

    fn is_suspended(&self) -> bool {
        self.pipeline.spec.suspend == Some(true)
    }

    fn valid_steps(&self) -> &[Step] {
        self.steps.as_deref().unwrap_or_default()
    }

    /// The HelmChart of the step's name, whoever's it is.
    fn namesake(&self, step: &Step) -> Option<&HelmChart> {
        self.peers.charts.get(&Key::of(&step.chart.metadata)).map(|stored| &stored.chart)
    }

    /// Whether a HelmChart has this pipeline's label and no owner, as some tools restore it, and as
    /// `--cascade=orphan` leaves it.
    fn is_disowned(&self, chart: &HelmChart) -> bool {
        chart.labels().get(PIPELINE_LABEL) == Some(&label_value(&self.pipeline.name_any()))
            && chart.owner_references().is_empty()
    }

    /// All that still shows of `--cascade=orphan` once the collector has taken its finalizer off.
    pub fn has_disowned_step(&self) -> bool {
        self.valid_steps().iter().filter_map(|step| self.namesake(step)).any(|chart| self.is_disowned(chart))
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
        self.valid_steps().iter().filter_map(|step| self.namesake(step)).find(is_stale)
    }

    fn chart_of(&self, step: &Step) -> Option<&HelmChart> {
        self.namesake(step).filter(|chart| owns(self.pipeline, chart))
    }

    pub fn owned(&self) -> impl Iterator<Item = &HelmChart> {
        self.peers.charts.values().map(|stored| &stored.chart).filter(|chart| owns(self.pipeline, chart))
    }

    /// The HelmCharts of steps that are no longer in the spec.
    pub fn removed(&self) -> impl Iterator<Item = &HelmChart> {
        let declared: HashSet<_> = self.valid_steps().iter().map(|step| step.chart.name()).collect();
        self.owned().filter(move |chart| !declared.contains(chart.name()))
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

    fn is_ready(&self, step: &Step) -> bool {
        self.chart_of(step).is_some_and(|chart| self.peers.is_ready(chart, self.settings))
    }
}

pub fn owns(pipeline: &HelmPipeline, chart: &HelmChart) -> bool {
    names::pipeline_of(&chart.metadata)
        .is_some_and(|owner| Some(&owner.uid) == pipeline.metadata.uid.as_ref())
}
