//! Why a run or a wait ended as it did: one enum for reports, conditions, Events and metrics.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
pub enum Outcome {
    Succeeded,
    Failed,
    Invalid,
    Refused,
}

impl Outcome {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Succeeded => 0,
            Self::Failed => 1,
            Self::Invalid => 2,
            Self::Refused => 3,
        }
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumIter,
    strum::EnumString,
    strum::IntoStaticStr,
)]
pub enum Reason {
    Installed,
    Upgraded,
    Unchanged,
    /// Objects that were missing were put back, with no new revision.
    Corrected,
    Uninstalled,
    /// A command that writes no release has finished.
    Done,
    /// `plan` found changes.
    Planned,

    InvalidSpec,
    ChartNotFound,
    ValuesNotFound,
    DecryptionFailed,
    RenderFailed,
    /// The Job's image has a runner that cannot read the operator's request.
    IncompatibleRunner,

    VerificationFailed,
    ImageNotLocked,
    UnsafeCRDChange,
    OwnedByOther,
    ReleaseBusy,
    ImmutableField,
    /// A Job that ends with this has succeeded: it was to make the plan.
    AwaitingApproval,
    /// A dependency has not been Healthy for long enough.
    Soaking,
    OutsideWindow,

    SourceUnreachable,
    Unauthorized,
    PostRenderFailed,
    Forbidden,
    ScriptFailed,
    HookFailed,
    NotReady,
    TestFailed,
    ExportFailed,
    RolledBack,
    ReleaseTooLarge,
    Interrupted,
    /// A wait for readiness was given up for a newer edit.
    Superseded,
    ClusterUnreachable,
    /// The API server rejected an object.
    ApplyFailed,
    HelmFailed,

    // From the operator.
    Queued,
    Progressing,
    DependencyNotReady,
    DependencyCycle,
    /// More members of a step have failed than `maxFailed` allows.
    RolloutHalted,
    Suspended,
    /// Someone else has uninstalled the release.
    ReleaseMissing,
    NotTrusted,
    /// The cluster's CRD lacks a field of status.
    OutdatedCRD,
    PodNotStarted,
    RunnerDied,

    /// A fault of ours or of the machine, or a reason from a newer runner.
    #[serde(other)]
    InternalError,
}

impl Reason {
    /// The outcome when this stops a run before it has changed anything.
    pub fn outcome(self) -> Outcome {
        use Reason::*;
        match self {
            Installed | Upgraded | Unchanged | Corrected | Uninstalled | Done | Planned => Outcome::Succeeded,
            InvalidSpec | ChartNotFound | ValuesNotFound | DecryptionFailed | RenderFailed
            | IncompatibleRunner | OutdatedCRD | DependencyCycle => Outcome::Invalid,
            VerificationFailed | ImageNotLocked | UnsafeCRDChange | OwnedByOther | ReleaseBusy
            | ImmutableField | AwaitingApproval | Soaking | OutsideWindow | NotTrusted => Outcome::Refused,
            _ => Outcome::Failed,
        }
    }

    /// Whether a change only waits for its time.
    pub fn is_timed_wait(self) -> bool {
        matches!(self, Self::Soaking | Self::OutsideWindow)
    }

    /// Whether the same inputs may succeed later. A report can override this.
    pub fn is_retryable(self) -> bool {
        use Reason::*;
        match self {
            ReleaseBusy | Soaking | OutsideWindow => true,
            Forbidden | ReleaseTooLarge | PostRenderFailed => false,
            _ => self.outcome() == Outcome::Failed,
        }
    }
}
