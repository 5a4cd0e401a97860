//! Every decision, as pure functions of what was observed. [`decide`] is the way in.

pub mod approval;
mod backoff;
pub mod conditions;
mod decision;
pub mod dependencies;
pub mod dependents;
pub mod deployed;
pub mod drift;
pub mod following;
mod goal;
pub mod handover;
pub mod health;
pub mod inputs;
mod interval;
pub mod notices;
pub mod pipeline;
mod programs;
pub mod progress;
pub mod record;
pub mod removal;
pub mod rights;
pub mod rollback;
pub mod sharing;
pub mod step_rollbacks;
pub mod summary;
pub mod suspension;
#[cfg(test)]
mod tests;
pub mod timing;

pub use decision::{Decision, Signal, decide, unchanged_by};
use std::collections::BTreeMap;

use crate::model::{
    names::Key,
    workload::{WorkloadId, WorkloadView},
};
use helm_job_api::{
    HelmChart,
    names::FORCE_ANNOTATION,
    run_token::RunToken,
    status::{HelmChartStatus, Run},
};
use jiff::Timestamp;
use kube::ResourceExt;
use kube::core::ObjectMeta;

use crate::{
    model::{
        names,
        release_record::RecordView,
        stored::Stored,
        views::{InputView, JobView, PodView},
    },
    settings::Settings,
};

pub struct Observed<'a> {
    pub stored: &'a Stored,
    /// Stands for the stored status, and may hold changes that are not written yet.
    pub status: &'a HelmChartStatus,
    pub facts: &'a Facts,
    pub settings: &'a Settings,
}

/// What is known of the cluster around one HelmChart.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub now: Timestamp,
    pub versions: inputs::Versions,
    /// The release's records; `None` if they are not watched for this HelmChart.
    pub records: Option<Vec<RecordView>>,
    /// Those HelmCharts that exist of all that this one depends on, directly or not.
    pub upstream: dependencies::Peers,
    /// The HelmCharts that depend on this one. Looked up only for one that is being deleted.
    pub dependents: Vec<dependents::Dependent>,
    /// What else declares its release. Looked up only for a HelmChart that is being deleted.
    pub successors: handover::Successors,
    /// It is being deleted because its CRD is, or its pipeline's.
    pub is_crd_deleted: bool,
    /// It is being deleted, and the garbage collector has orphaned what it owned.
    pub has_orphaned_dependents: bool,
    /// It is being deleted, and has nothing that would show that.
    pub lacks_orphan_marker: bool,
    /// The release's workloads, with `None` for one that is missing; `None` if they are not watched.
    pub workloads: Option<BTreeMap<WorkloadId, Option<WorkloadView>>>,
    /// Since when the latest of those has waited that ask for a look at this one's health.
    pub health_awaited_since: Option<Timestamp>,
    /// A HelmChart whose uninstall of this one's release is under way. For one that is Ready or new, looked up only
    /// when facts are confirmed.
    pub uninstaller: Option<Key>,
    pub pipeline: PipelineState,
    /// For a HelmChart of a wave: what its pipeline lets it do.
    pub turn: Option<timing::Turn>,
    /// Its pipeline is being deleted, and has not said that the later waves are gone.
    pub awaits_later_waves: bool,
    /// A pod of the HelmChart's that is at work or may yet start.
    pub unfinished_pod: Option<String>,
    /// A Job of Kloudlite's operator that is still at work on the release.
    pub kloudlite_job: Option<String>,
    /// The Job of the run under way.
    pub job: Option<JobView>,
    /// That Job's pod.
    pub pod: Option<PodView>,
    /// The input of the run under way.
    pub input: Option<InputView>,
    /// The input of the first run of that Job.
    pub first_input: Option<InputView>,
    /// The newest Warning Event of a pod or Job that is slow to start.
    pub warning: Option<String>,
    /// Looked up only for a HelmChart that is being deleted.
    pub namespace_terminating: bool,
    /// The release is in another namespace, which is gone or terminating. Looked up only for a HelmChart
    /// that is being deleted, in a trusted namespace.
    pub release_namespace_gone: bool,
    /// `spec.serviceAccountName` names no account. Looked up only when facts are confirmed.
    pub account_missing: bool,
    /// These come from the API server, not from watches. `records` do only if they show drift or decide a removal.
    pub confirmed: bool,
}

/// The HelmPipeline that a HelmChart is a step of.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum PipelineState {
    /// Also for a HelmChart that is no step.
    #[default]
    Staying,
    /// It stays, and no longer has the step. Looked up only for a HelmChart that is being deleted.
    LacksStep,
    /// It is being deleted, and takes its steps along.
    Deleting,
    /// None has the UID in the owner reference. Looked up only for a HelmChart that is being deleted.
    Gone,
}

impl Facts {
    pub fn at(now: Timestamp) -> Self {
        Self { now, ..Self::default() }
    }

    /// Takes the Job of the run's name, unless it is someone else's or a replacement.
    pub fn set_job(&mut self, chart: &HelmChart, run: &Run, job: Option<JobView>) {
        let is_recorded = |job: &JobView| run.job_uid.is_empty() || job.uid == run.job_uid;
        self.job = job.filter(|job| job.owner == names::job_owner(chart, run) && is_recorded(job));
    }

    /// Takes the Secret of the run's name, unless it is someone else's, was given to another Job or was withdrawn.
    pub fn set_input(&mut self, chart: &HelmChart, run: &Run, input: Option<InputView>) {
        let is_own =
            |input: &InputView| input.chart_uid == names::uid(chart) && input.job == names::job(chart, run);
        self.input = input.filter(|input| is_own(input) && !input.is_withdrawn());
    }

    /// Once a run has ended or was moved.
    pub fn forget_job(&mut self) {
        (self.job, self.pod, self.warning, self.input, self.first_input) = Default::default();
    }

    /// Takes the pod of the run's Job. A report from any other pod counts for nothing.
    pub fn set_pods(&mut self, chart: &HelmChart, run: Option<&Run>, mut pods: Vec<PodView>) {
        // A run that joined a Job is taken back for certain, so that Job's pod holds nothing up.
        let has_joined = run.and_then(|run| run.shared.as_ref()).is_some_and(|shared| !shared.is_first);
        let holds_up =
            |pod: &&PodView| pod.may_yet_write(self.now) && !(has_joined && pod.shared_job.is_some());
        self.unfinished_pod = pods.iter().find(holds_up).map(|pod| pod.name.clone());
        let Some(run) = run else { return };
        let job_uid = self.job.as_ref().map_or(&run.job_uid, |job| &job.uid);
        if !job_uid.is_empty() {
            self.pod = pods.into_iter().find(|pod| pod.job_uid == *job_uid);
            return;
        }
        // A Job that was deleted before it was recorded is known only by its pod's name.
        let prefix = format!("{}-", names::job(chart, run));
        pods.retain(|pod| !has_joined && pod.name.starts_with(&prefix) && !pod.job_uid.is_empty());
        self.pod = pods.pop().filter(|_| pods.is_empty());
    }
}

fn force_token(chart: &HelmChart) -> Option<&str> {
    chart.annotations().get(FORCE_ANNOTATION).map(String::as_str).filter(|token| !token.is_empty())
}

pub fn has_new_force_token(observed: &Observed) -> bool {
    force_token(&observed.stored.chart).is_some_and(|token| token != observed.status.force_token)
}

/// Whether a token that an object had before the operator first saw it comes from its backup, and so has had its run.
/// `true` does not, as it is removed once taken, nor does a time since the object was made.
fn is_from_backup(token: &str, metadata: &ObjectMeta) -> bool {
    let parsed = RunToken::parse(token);
    let asked_at = parsed.time.zip(metadata.creation_timestamp.as_ref());
    token != "true"
        && parsed.is_forced
        && asked_at.is_none_or(|(asked, made)| asked.as_second() <= made.0.as_second())
}

/// Whether status is about to say something new that rests on a watch, which may lag.
pub fn has_news(observed: &Observed) -> bool {
    drift::is_news(observed) || deployed::is_news(observed) || health::is_news(observed)
}
