//! `dependsOn` on the way out: whom a deleted HelmChart waits for.

use std::{collections::BTreeSet, sync::Arc};

use helm_job_api::{
    HelmChart, HelmPipeline, Reason,
    names::{RELEASE_NAME_ANNOTATION, RELEASE_NAMESPACE_ANNOTATION},
    status::HelmChartStatus,
};
use kube::ResourceExt;

use super::{
    Observed, PipelineState,
    conditions::{Readiness, Stage},
    dependencies::upstream,
    removal::may_reach_unwatched,
};
use crate::{
    deliberate::fault,
    model::{
        names::{self, Key},
        release_record::{self, RecordView},
        stored::Stored,
    },
};

/// A HelmChart that depends on another, or a step that does and is about to get its HelmChart.
#[derive(Clone, Debug)]
pub struct Dependent {
    pub stored: Arc<Stored>,
    /// Of its release; `None` if they are not watched.
    pub records: Option<Vec<RecordView>>,
}

impl Dependent {
    /// Where records are not watched, only a run can tell. A HelmChart that was restored or made again has had none.
    fn is_unknown(&self) -> bool {
        let chart = &self.stored.chart;
        let holds = |test: fn(&HelmChartStatus) -> bool| chart.status.as_ref().is_some_and(test);
        self.records.is_none()
            && (may_reach_unwatched(chart) || holds(|status| status.needs_uninstall))
            && !holds(|status| status.release.is_some() || status.lacks_release)
    }

    pub fn may_be_installed(&self) -> bool {
        let chart = &self.stored.chart;
        let status = chart.status.clone().unwrap_or_default();
        let has_release = match &self.records {
            Some(records) => release_record::belong_to(records, chart),
            None => {
                status.release.is_some()
                    || status.plan.as_ref().is_some_and(|plan| plan.revision > 0)
                    || chart.predecessors().next().is_some()
            }
        };
        has_release || self.is_unknown() || status.inherited || status.active_run().is_some()
    }

    /// Whether it is an object of this HelmChart's release, so that only the uninstall deletes it.
    fn is_part_of(&self, chart: &HelmChart) -> bool {
        let mark = |key| self.stored.chart.annotations().get(key).map(String::as_str);
        !chart.is_remote()
            && mark(RELEASE_NAME_ANNOTATION) == Some(chart.release_name())
            && mark(RELEASE_NAMESPACE_ANNOTATION) == Some(chart.release_namespace())
    }
}

/// The HelmCharts of the steps that need this one, directly or not. One between them may go at once, as an orphan does.
pub fn later_steps(pipeline: &HelmPipeline, helm_chart: &str) -> Vec<Key> {
    let (mut needed, mut later) = (BTreeSet::new(), Vec::new());
    for step in pipeline.steps().unwrap_or_default() {
        let is_later = step.needs.iter().any(|need| needed.contains(need));
        if is_later || step.charts().any(|chart| chart.name() == helm_chart) {
            later.extend(step.charts().filter(|_| is_later).map(|chart| Key::of(&chart.metadata)));
            needed.insert(step.name);
        }
    }
    later
}

/// Why a deleted HelmChart cannot go yet: dependents go first. If it has no release, only those that are going too count.
pub fn before_removal(observed: &Observed, has_release: bool) -> Option<Readiness> {
    fault!(DependentNotAwaited, return None);
    let (chart, facts) = (&observed.stored.chart, observed.facts);
    // In a cycle, each would wait for the other.
    let upstream: BTreeSet<_> = upstream(observed).into_iter().map(|(key, _)| key).collect();
    let key = |other: &Dependent| Key::of(&other.stored.chart.metadata);
    let dependents = || {
        facts.dependents.iter().filter(|other| !upstream.contains(&key(other)) && !other.is_part_of(chart))
    };
    let is_going = |other: &&Dependent| {
        let metadata = &other.stored.chart.metadata;
        metadata.deletion_timestamp.is_some()
            || facts.pipeline == PipelineState::Deleting
                && names::pipeline_of(metadata) == names::pipeline_of(&chart.metadata)
    };
    let message = if let Some(other) = dependents().find(is_going) {
        format!("waiting for HelmChart `{}`, which depends on this one, to be deleted first", key(other))
    } else {
        let other = dependents().find(|other| has_release && other.may_be_installed())?;
        let is = if other.is_unknown() { "may be" } else { "is" };
        let removal = match names::pipeline_of(&other.stored.chart.metadata) {
            Some(_) => "remove that step from its HelmPipeline",
            None => "delete that one",
        };
        format!(
            "waiting for HelmChart `{}`, which depends on this one and {is} installed\nhint: {removal}, or take this \
             one out of its spec.dependsOn",
            key(other)
        )
    };
    Some(Readiness::new(Stage::Waiting, Reason::DependencyNotReady, message))
}
