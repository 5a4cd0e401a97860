//! A history: how the cluster is set up, and what people and faults then do to it. It fixes everything that happens.

pub mod generate;
mod setting;
mod wave;

use serde::{Deserialize, Serialize};

pub use self::{
    setting::{DriftMode, Home, Image, Outcome, Place, Setting, Target, Window},
    wave::{Limit, Ring, SiteKind, Wave, WaveSetting},
};
pub use crate::store::Cascade;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct History {
    pub setup: Setup,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Setup {
    /// The time that a request takes to arrive, and its answer to return.
    pub latency_ms: u64,
    /// Unless 0, it seeds a further delay of up to twice the latency for each request.
    pub jitter: u64,
    pub kubelet_ms: u64,
    pub collector_ms: u64,
    /// The operator's flags.
    pub max_concurrent_jobs: u8,
    pub share_jobs: bool,
    #[serde(default)]
    pub has_receiver: bool,
    /// The watches that lag until the faults end, each by so many seconds.
    #[serde(default)]
    pub slow_watches: Vec<(Watch, u64)>,
    /// Until the faults end, one request in so many is struck.
    #[serde(default)]
    pub recurring: Option<(u64, RequestFault)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    pub action: Action,
    /// The time until the next step.
    pub pause_ms: u64,
}

/// One that acts on an existing object takes the first at or after the place that it names, so that few do nothing.
/// `nth` counts round in the same way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::EnumDiscriminants)]
#[strum_discriminants(name(ActionKind), derive(PartialOrd, Ord, strum::EnumIter))]
pub enum Action {
    Create {
        at: Place,
        release: Option<char>,
        target: Target,
        settings: Vec<Setting>,
    },
    Edit {
        at: Place,
        setting: Setting,
    },
    /// Declares a release anew under another name, and deletes its HelmChart.
    Rename {
        at: Place,
        to: Place,
    },
    /// `job-runner rollback --local`.
    RollBack {
        at: Place,
    },
    /// `job-runner rollback`, which leaves that to the operator. Revision 0 is the previous one.
    AskForRollback {
        at: Place,
        revision: u8,
    },
    /// `job-runner suspend --until`.
    SuspendFor {
        what: Resource,
        at: Place,
        seconds: u64,
    },
    /// `job-runner resume`.
    Resume {
        at: Place,
    },
    /// Replaces a HelmChart that is rolled back with its manifest, which has no annotation and no `suspend`.
    Replace {
        at: Place,
    },
    RemoveFinalizer {
        at: Place,
    },
    CreatePipeline {
        at: Place,
        steps: Vec<PipelineStep>,
    },
    /// Sets one of the defaults for its steps.
    EditPipeline {
        at: Place,
        setting: Setting,
    },
    AddStep {
        at: Place,
        step: PipelineStep,
    },
    EditStep {
        at: Place,
        nth: usize,
        setting: Setting,
    },
    RemoveStep {
        at: Place,
        nth: usize,
    },
    /// To another pipeline, which is made if need be, or else to a HelmChart.
    MoveStep {
        at: Place,
        nth: usize,
        to: Place,
        to_pipeline: bool,
    },
    RenamePipeline {
        at: Place,
        to: Place,
    },
    /// A pipeline with `defaults`, and a step with `forEach` for each wave.
    CreateRollout {
        at: Place,
        over: SiteKind,
        defaults: Vec<Setting>,
        first: Option<PipelineStep>,
        waves: Vec<Wave>,
    },
    EditDefaults {
        at: Place,
        setting: Setting,
    },
    EditWave {
        at: Place,
        nth: usize,
        setting: WaveSetting,
    },
    /// `job-runner rollback` of a step with `forEach`.
    RollBackWave {
        at: Place,
        nth: usize,
    },
    /// `job-runner resume` of every such step of a pipeline.
    ResumeWaves {
        at: Place,
    },
    /// Labels the Namespace and the Secrets of this name, and makes those that have gone.
    LabelSite {
        nth: usize,
        ring: Option<Ring>,
    },
    DeleteSite {
        kind: SiteKind,
        nth: usize,
    },
    Delete {
        what: Resource,
        at: Place,
        cascade: Cascade,
    },
    Force {
        what: Resource,
        at: Place,
        token: Token,
    },
    /// Approves the `nth` plan that waits, or names one that is not it. With an odd `nth`, the approval has a name.
    Approve {
        nth: usize,
        is_right: bool,
        on_pipeline: bool,
    },
    /// Loses an object and brings it back from a backup; a pipeline, with its steps.
    Restore {
        what: Resource,
        at: Place,
        steps: RestoredSteps,
    },
    /// Changes, or brings back, the `nth` of the Secrets and ConfigMaps that HelmCharts refer to.
    Rotate {
        nth: usize,
    },
    DeleteData {
        nth: usize,
    },
    ByHand {
        at: Place,
        change: ManualChange,
    },
    PublishVersion,
    DeleteAccount {
        home: Home,
    },
    CreateAccount {
        home: Home,
    },
    /// With none, the namespace that only holds releases.
    DeleteNamespace {
        home: Option<Home>,
    },
    DeleteCrds,
    /// For a minute, a watch shows each change late.
    Lag {
        watch: Watch,
        seconds: u64,
    },
    /// If it has expired, what it has not shown is lost, and the operator must list again.
    BreakWatch {
        watch: Watch,
        has_expired: bool,
    },
    /// It strikes one of the operator's requests, after letting some pass.
    Sabotage {
        after: u32,
        only_writes: bool,
        fault: RequestFault,
    },
    Restart {
        down_seconds: u64,
    },
    LosePod {
        nth: usize,
        loss: PodLoss,
    },
    DeleteJob {
        nth: usize,
    },
    DeleteInput {
        nth: usize,
    },
    /// `None` lifts it.
    JobQuota {
        jobs: Option<usize>,
    },
    /// A new quota refuses until its controller has counted it.
    UncountedQuota {
        seconds: u64,
    },
    Outage {
        is_remote_cluster: bool,
        seconds: u64,
    },
    ReceiverOutage {
        fault: ReceiverFault,
        seconds: u64,
    },
    /// A pod that starts meanwhile cannot reach the API server.
    DenyEgress {
        seconds: u64,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PipelineStep {
    pub release: char,
    pub target: Target,
    pub starts_at_once: bool,
    pub settings: Vec<Setting>,
}

/// Declares enums without fields that a history can hold, and a generator can choose among.
macro_rules! choices {
    ($($(#[$meta:meta])* pub enum $name:ident $body:tt)*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[derive(serde::Serialize, serde::Deserialize, strum::VariantArray)]
        pub enum $name $body
    )*};
}
use choices;

choices! {
    pub enum Resource { HelmChart, HelmPipeline }

    pub enum Token { Unique, True, IfNeeded, Now }

    /// How a backup brings back the HelmCharts of steps.
    pub enum RestoredSteps { NotAtAll, WithoutOwner, WithStaleOwner }

    pub enum ManualChange { HelmUpgrade, HelmUninstall, EditObjects, BreakWorkload, MendWorkload }

    pub enum Watch { HelmCharts, HelmPipelines, Jobs, Pods, Inputs, Records, Secrets, ConfigMaps, Workloads, Namespaces }

    pub enum ReceiverFault { Unavailable, Hangs, LosesAnswer }

    pub enum PodLoss { Evicted, OutOfMemory, Deleted, Removed, NodeLost }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RequestFault {
    /// The request is carried out, and the connection then breaks.
    LoseAnswer,
    /// The same, but the operator waits.
    NeverAnswer,
    /// This many requests in a row.
    Refuse { code: u16, count: u32 },
    /// The operator dies just before the request arrives, or just after.
    Crash { is_carried_out: bool, down_seconds: u64 },
}

impl History {
    /// YAML, with a line for each step.
    pub fn to_yaml(&self) -> String {
        let steps = self.steps.iter().map(|step| format!("- {}\n", serde_json::json!(step)));
        format!("setup: {}\nsteps:\n{}", serde_json::json!(self.setup), String::from_iter(steps))
    }

    pub fn from_yaml(text: &str) -> Result<Self, String> {
        let value = serde_saphyr::from_str(text).map_err(|error| error.to_string())?;
        serde_json::from_value(value).map_err(|error| error.to_string())
    }
}
