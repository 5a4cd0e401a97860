//! Status of both resources. Every field is optional, so that older shapes still read.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, MicroTime, Time};

use crate::{
    Reason,
    approval::ApprovalInfo,
    cluster_info::ClusterInfo,
    notice::Notifications,
    report::{ChartInfo, HealthInfo, PlanInfo, ReleaseInfo},
    resource::{choices, fields},
    rollback_request::RollbackRequest,
};

fields! {
    pub struct HelmChartStatus {
        /// The generation that this status is about.
        pub observed_generation: i64,
        /// Ready, Reconciling, Stalled, JobCreated, JobCompleted, Healthy and Drifted.
        pub conditions: Vec<Condition>,
        /// SUCCEEDED if Ready, FAILED if Stalled, RUNNING during a Job, else PENDING.
        pub phase: String,
        /// Whether Ready is True.
        pub is_ready: Option<bool>,
        /// The last generation that was Ready.
        pub last_ready_generation: i64,
        /// RunResult if Ready tells how the last run ended. Applying during a run that is past its plan.
        pub ready_topic: ReadyTopic,
        /// The revision that the last run left.
        pub release: Option<ReleaseInfo>,
        /// Of the revision that helm marks `deployed`. It has no version if there is none, or that is not known.
        pub chart: Option<ChartInfo>,
        /// The images in the objects and hooks of the deployed revision. A part that came from a Secret is masked.
        pub images: Vec<String>,
        /// The APIs of those objects and hooks, as `apiVersion/Kind`.
        pub apis: Vec<String>,
        /// The revision that `images` and `apis` are of. Absent while they are not known.
        pub contents_revision: u32,
        /// Of the run that made the revision or failed, with those of the API server.
        pub warnings: Vec<String>,
        /// With `kubeConfig`: the cluster that has the release. A kubeconfig for another is refused.
        pub cluster: Option<Box<ClusterInfo>>,
        /// The id and the counts of a plan that awaits approval.
        pub plan: Option<PlanInfo>,
        /// The programs that a Job may run under `approval: Manual` before its plan is approved.
        pub approved_programs: Programs,
        /// One short line, for `kubectl get`.
        pub summary: String,
        /// The version and the revision for `kubectl get`. They follow a change that someone else makes.
        pub shown: ShownRelease,
        /// The Job of the newest run.
        pub job_name: String,
        /// The Job of the newest run that failed. It is kept for its logs.
        pub last_failed_job_name: String,
        /// The run that is under way, or ended last.
        pub last_run: Option<Run>,
        /// The number of the last run, if that was a rollback that changed nothing, and so is not `lastRun`.
        pub last_run_number: u32,
        /// The number of the newest run that was to roll back.
        pub last_rollback_run: u32,
        /// The last five runs, newest first, without checks that made no revision.
        pub history: Vec<PastRun>,
        /// The last value of the force-reconcile annotation that started a run.
        pub force_token: String,
        /// A runner has started, so there may be a release to uninstall.
        pub needs_uninstall: bool,
        /// The ControllerRevision that loses its owner if this HelmChart is deleted with --cascade=orphan.
        pub orphan_marker: String,
        /// While lastRun is a check: the result of the apply before it, which still stands.
        pub last_apply: Option<RunResult>,
        /// What the last check of this revision found.
        pub last_check: Option<RunResult>,
        /// What a run last found of the release's objects. The Healthy condition adds what has happened since.
        pub last_health: Option<LastHealth>,
        /// When the last run ended that changed the release. A soak starts no earlier.
        pub changed_at: Option<MicroTime>,
        /// With `promote`: the chart that the dependency runs, and that this one is to run.
        pub promoted: Option<Box<ChartInfo>>,
        /// The last request of `job-runner reconcile --now`.
        pub skip_request: Option<SkipRequest>,
        /// Set while a run that is due waits for dependencies.
        pub waiting: Option<Waiting>,
        /// With `upgradePolicy: Newest`: the version that waits.
        pub followed: Followed,
        /// The revision that a rollback on request returned to, until someone resumes it.
        pub rolled_back_to: String,
        /// What has become of the request in the rollback annotation.
        pub rollback: Option<Box<RollbackStatus>>,
        /// What has been told to the operator's receivers, and what is still to be.
        pub notifications: Notifications,
        /// The last run that looked found no deployed release.
        pub lacks_release: bool,
        /// Kloudlite's operator ran this, and no run of ours has succeeded yet.
        pub inherited: bool,
    }
}

fields! {
    /// Digests of what in a spec chooses the programs of its Job.
    pub struct Programs {
        /// Of the image, variables, files and annotations.
        pub job_vars: String,
        /// Of the `exec` post-renderers, and the versions of objects that may hold programs.
        pub commands: String,
    }
}

fields! {
    pub struct LastHealth {
        pub found: HealthInfo,
        /// The release's newest revision then, if that is known.
        pub revision: u32,
        pub at: Option<Time>,
        /// It was taken from the condition that an earlier version of the operator wrote.
        pub is_migrated: bool,
    }
}

fields! {
    pub struct Waiting {
        pub since: Option<Time>,
        /// The dependencies whose health is to be looked at again, as `namespace/name`.
        pub health_of: Vec<String>,
    }
}

fields! {
    /// It lapses with the next edit, or after six hours.
    pub struct SkipRequest {
        /// The value of the force-reconcile annotation.
        pub token: String,
        /// The generation that it was made for.
        pub generation: i64,
        /// When the operator first saw it.
        pub at: Option<Time>,
    }
}

fields! {
    pub struct Followed {
        /// When the last run began that left no newer version in range.
        pub newest_at: Option<Time>,
        /// A version or commit that waits for its dependencies, a soak, a window or its turn.
        pub held_back: String,
        pub held_since: Option<Time>,
    }
}

fields! {
    pub struct ShownRelease {
        pub version: String,
        pub revision: u32,
    }
}

choices! {
    /// RunResult: how the last run ended. Applying: a run under way that is past its plan.
    pub enum ReadyTopic { #[default] Other, RunResult, Applying }
}

choices! { pub enum Action { #[default] Apply, Uninstall, Check, Rollback } }

choices! {
    /// Each includes those before it.
    #[derive(PartialOrd, Ord)]
    pub enum LeftOut {
        #[default]
        Nothing,
        Image,
        Programs,
    }
}

impl Action {
    /// What the HelmChart asks for while this is done: a check serves an apply.
    pub fn as_declared(self) -> Self {
        if self == Self::Check { Self::Apply } else { self }
    }

    /// Whether it needs the chart and the values. The others go by the release's records.
    pub fn reads_inputs(self) -> bool {
        matches!(self, Self::Apply | Self::Check)
    }
}

fields! {
    /// One run of job-runner. It is recorded here before it is given to a Job.
    pub struct Run {
        /// Counts every run of this HelmChart, from 1.
        pub number: u32,
        pub action: Action,
        /// Absent if the run has a Job of its own.
        pub shared: Option<SharedJob>,
        /// Empty until the Job exists.
        pub job_uid: String,
        /// A digest of what decides the release. A change starts a run.
        pub inputs: String,
        /// The same, without the versions of referenced objects.
        pub spec: String,
        /// A digest of the Job's rights, placement and limits. A change starts a run after a failure.
        pub job_settings: String,
        /// How many runs with the same digests failed before this one.
        pub retry: u32,
        pub forced: bool,
        /// It was asked for, as by `job-runner reconcile`.
        pub requested: bool,
        /// It was asked to wait for no soak and no window.
        pub skips_waits: bool,
        /// The HelmChart's generation when the run began.
        pub generation: i64,
        /// Under `approval: Manual`: the release's newest record when the run began.
        pub seen_record: String,
        /// The plan that the run may carry out.
        pub approval: Option<Approval>,
        /// For a rollback: what was asked for.
        pub rollback: Option<Box<RollbackRequest>>,
        /// For a rollback that has ended: the value that it gave the rolled-back-to annotation.
        pub held_at: String,
        /// A check that only looks at health, for a dependent that waits for it.
        pub only_health: bool,
        /// Set if dependencies take followed versions first: the one that they have had their turn at, or nothing.
        pub cleared_version: Option<String>,
        /// For an uninstall: why the attempt before it failed.
        pub earlier_failure: Option<Box<RunResult>>,
        /// The runner has been told that a newer edit is waiting.
        pub superseded: bool,
        /// The runner has been told that a referenced object was written.
        pub rereads: bool,
        /// With `onFailure: Rollback`: a digest of what decides whether its pod can start and act.
        pub rollback_pod: String,
        /// Its `exec` post-renderers are kept from the Job's token.
        pub sandboxed: bool,
        /// What of `spec.jobVars` an uninstall or a rollback does without.
        pub leaves_out: LeftOut,
        /// How many runs in a row, up to this one, undid a change made by hand.
        pub corrections: u32,
        /// The runner may take over what Kloudlite's operator left unmarked.
        pub inherited: bool,
        /// How many earlier owners had handed the release over when the run began.
        pub predecessors: u32,
        /// The run has rights that are revoked when it ends.
        pub has_grants: bool,
        pub started_at: Option<Time>,
        /// Absent while the run lasts.
        pub result: Option<RunResult>,
    }
}

fields! {
    pub struct Approval {
        pub plan: PlanInfo,
        /// An earlier run had this approval, and may have done a part of the plan.
        pub is_retry: bool,
        /// The approver's name. Absent if the approval gave none.
        pub by: String,
        /// No admission policy has checked that name.
        pub unverified: bool,
    }
}

impl Approval {
    pub fn info(&self) -> ApprovalInfo {
        ApprovalInfo { plan: self.plan.id.clone(), by: self.by.clone(), unverified: self.unverified }
    }
}

fields! {
    /// A run's place in a Job that may serve other HelmCharts too.
    pub struct SharedJob {
        pub job_name: String,
        /// The Job was made for this run.
        pub is_first: bool,
        pub given_at: Option<Time>,
        /// The run was lost in a Job that served others, so the cause may not be its own.
        pub had_company: bool,
    }
}

fields! {
    pub struct RunResult {
        pub succeeded: bool,
        pub reason: String,
        pub message: String,
        pub retryable: bool,
        /// The run had changed something before it met a cause that otherwise changes nothing.
        pub has_changed: bool,
        pub finished_at: Option<Time>,
    }
}

fields! {
    pub struct PastRun {
        pub job_name: String,
        pub action: Action,
        pub reason: String,
        pub revision: u32,
        pub chart_version: String,
        /// It was asked to wait for no soak and no window.
        pub skipped_waits: bool,
        /// The plan that it carried out, and who approved that.
        pub approval: Option<ApprovalInfo>,
        pub finished_at: Option<Time>,
    }
}

fields! {
    pub struct RollbackStatus {
        /// A digest of the annotation's value.
        pub token: String,
        /// Set if a run was applying when the request came: the revision that it began with.
        pub interrupted_at: u32,
        /// While its run lasts: the one before. That is the last run again if the rollback changes nothing.
        pub earlier_run: Option<Box<Run>>,
        /// The revision that it has returned to, or begun to.
        pub revision: u32,
        /// Absent until it has ended.
        pub result: Option<RunResult>,
    }
}

impl HelmChartStatus {
    /// The run that has been recorded and has not ended.
    pub fn active_run(&self) -> Option<&Run> {
        self.last_run.as_ref().filter(|run| run.result.is_none())
    }

    /// The number of the newest run, or 0.
    pub fn newest_run_number(&self) -> u32 {
        self.last_run.as_ref().map_or(0, |run| run.number).max(self.last_run_number)
    }

    /// The result that readiness rests on: the last run's, unless that is only a check.
    pub fn outcome(&self) -> Option<&RunResult> {
        let run = self.last_run.as_ref()?;
        if run.action == Action::Check { self.last_apply.as_ref() } else { run.result.as_ref() }
    }
}

impl Run {
    pub fn succeeded(&self) -> bool {
        self.result.as_ref().is_some_and(|result| result.succeeded)
    }

    pub fn ended_with(&self, reason: Reason) -> bool {
        self.result.as_ref().is_some_and(|result| result.reason.parse() == Ok(reason))
    }
}

fields! {
    pub struct HelmPipelineStatus {
        /// The generation that this status is about.
        pub observed_generation: i64,
        /// As a HelmChart's. It is Stalled only when no step can go on.
        pub conditions: Vec<Condition>,
        /// PENDING, RUNNING, FAILED or SUCCEEDED.
        pub phase: String,
        /// Whether Ready is True.
        pub is_ready: Option<bool>,
        /// The last generation that was Ready.
        pub last_ready_generation: i64,
        /// One for each step.
        pub steps: Vec<StepStatus>,
        /// One short line, for `kubectl get`.
        pub summary: String,
        /// The last value of the force-reconcile annotation that was passed on to the steps.
        pub force_token: String,
        /// The last request of `job-runner reconcile --now`.
        pub skip_request: Option<SkipRequest>,
        /// What has been told to the operator's receivers, and what is still to be.
        pub notifications: Notifications,
        /// Kloudlite's operator ran this, and its steps have no HelmCharts yet.
        pub inherited: bool,
    }
}

fields! {
    pub struct StepStatus {
        /// The step's.
        pub name: String,
        /// The HelmChart that runs it. Absent with `forEach`.
        pub helm_chart: String,
        /// That HelmChart's.
        pub phase: String,
        /// Of its release.
        pub revision: u32,
        /// Of its Ready condition.
        pub reason: String,
        /// Of its Ready condition.
        pub message: String,
        /// The id of its plan, while that awaits approval. With `forEach`, one id for the plans of all members.
        pub plan: String,
        /// With `forEach`: how far its members are.
        pub members: Option<MemberCounts>,
        /// For a wave: a digest of the spec that its members are to have.
        pub spec: String,
        /// For a wave: since when the steps before it have let it change. Their health is looked at once more after this.
        pub due_since: Option<Time>,
        /// With `forEach`: when its members last began to change.
        pub rollout: Option<RolloutTimes>,
    }
}

fields! {
    /// `job-runner rollback` tells by these which members a roll-out has reached.
    pub struct RolloutTimes {
        /// When the first member got its turn.
        pub started_at: Option<MicroTime>,
        /// The same for the last one before it that upgraded a member.
        pub earlier_started_at: Option<MicroTime>,
        /// Every member has had its turn, so the next one begins another roll-out.
        pub is_over: bool,
    }
}

/// Its counts are written even where they are 0.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize, schemars::JsonSchema,
)]
#[serde(default)]
pub struct MemberCounts {
    /// Those that match.
    pub total: u32,
    /// Those that have begun to apply the step as it is now.
    pub updated: u32,
    /// Those that have done so, and are Ready.
    pub ready: u32,
    /// Those that have failed, or were rolled back.
    pub failed: u32,
    /// Those that no longer match, and still have their release.
    pub left: u32,
}
