//! All that a story can hold. Pairs are counted over these.

use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

/// Declares each group as an enum, and `Feature` as any one of their members.
macro_rules! groups {
    ($($(#[$about:meta])* $group:ident { $($members:tt)* })+) => {
        $(
            $(#[$about])*
            #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
            #[derive(strum::Display, strum::EnumIter)]
            pub enum $group { $($members)* }

            impl From<$group> for Feature {
                fn from(member: $group) -> Self {
                    Self::$group(member)
                }
            }
        )+

        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
        #[serde(untagged)]
        pub enum Feature { $(#[strum(transparent)] $group($group)),+ }

        impl Feature {
            pub fn all() -> Vec<Self> {
                let mut all = Vec::new();
                $(all.extend($group::iter().map(Self::$group));)+
                all
            }
        }
    };
}

groups! {
    /// Of a chart. A step adds or drops one.
    Part {
        Claim,
        /// A generated Secret that `lookup` keeps, and a workload that reads it beside the claim.
        Password,
        /// A StatefulSet whose claims go with it.
        Database,
        /// A Secret that a controller fills in.
        BlankSecret,
        Workload,
        Autoscaled,
        /// A CRD in crds/ that all releases ship, and an object of it whose readiness takes time.
        Widget,
        /// The CRD has one more field, which the object uses.
        NewField,
        /// Its controller gives `observedGeneration` as text, and keeps the old status until it is done.
        TextGeneration,
        /// An object with a finalizer, and the workload that takes it off.
        Finalizer,
        /// A CRD among the templates, and an object that is gated on `.Capabilities`.
        CrdTemplate,
        OwnNamespace,
        HookJob,
        /// The hook is deleted when it has succeeded or failed.
        HookCleanup,
        /// The hook's log is not UTF-8.
        OddBytes,
        /// A hook whose object a finalizer holds for a moment when it is deleted.
        PostHook,
        HookSecret,
        DeleteHook,
        Lookup,
        Random,
        TextBlock,
        Subchart,
        /// A ConfigMap that cannot be changed, and that every edit changes.
        Immutable,
        NodePort,
        /// One that `HandOver` gives away.
        Extra,
        /// A ConfigMap whose name is the same in every release.
        Shared,
        SharedClaim,
        /// The password in a ConfigMap, as JSON and in base64.
        SecretEncoded,
        /// The same, escaped for a URL, and cut short.
        SecretInUrl,
        /// The same, from a Secret by `lookup`.
        SecretLookup,
    }
    /// Of a spec. A step sets or clears one.
    Setting {
        /// Each choice that is the default is written out. The settings below override it.
        SpelledOut,
        Approval,
        RollbackOnFailure,
        PruneVolumes,
        Adopt,
        Recreate,
        ShortHistory,
        NoWait,
        LegacyWait,
        NoHooks,
        Tests,
        ClientSide,
        HealthChecks,
        CreateCrdsOnly,
        Interval,
        DriftCorrect,
        DriftIgnore,
        DriftOff,
        /// A range of versions, and the newest in it.
        Follow,
        Orphan,
        /// The manifest says `suspend: false`.
        NotSuspended,
        NoRetries,
        Dedicated,
        PodSettings,
        /// Fields that must make no difference to these charts.
        Switches,
        Labels,
        /// Values from every source, each of which overrides the one before.
        LayeredValues,
        SecretValues,
        Sops,
        /// A password in `helmValues`, which the chart puts in a Secret and `preInstall` prints.
        InlinePassword,
        /// It exports, and reads the export of what it depends on.
        Export,
        Patches,
        ImageLock,
        /// A post-renderer that prints the last document late, from the background.
        SlowRenderer,
        /// A post-renderer that writes to the cluster.
        WritingRenderer,
        Scripts,
        KubectlScript,
        NoisyScript,
        PrintingScript,
        BackgroundScript,
        ContextScript,
        /// Windows that let every change through.
        OpenWindows,
    }
    /// Where the chart comes from, if not from an open repository. A step changes to one, or back.
    Source {
        Login,
        Oci,
        Git,
        GitRange,
        /// A branch has the name of the tag that is asked for.
        GitShadowed,
        InConfigMap,
        Folder,
    }
    /// How a release is declared from the start.
    Place {
        /// As a step of the pipeline.
        Step,
        /// It depends on the release before it.
        Needs,
        NeedsHealthy,
        /// It waits until that one has been Healthy for some seconds.
        Soaks,
        /// It takes that one's chart, whatever parts and source the story gives it.
        Promotes,
        /// As the one member of a step with `forEach`. A later step is then a wave too.
        EachCluster,
        /// The same. With the operator, the pipeline is then in the operator's namespace.
        EachNamespace,
        /// That step prunes, and sets the other fields of `forEach`.
        Pruned,
        /// In the operator's namespace.
        Trusted,
        KubeConfig,
        /// Plain helm has installed it.
        Inherited,
        /// The same, with its records in ConfigMaps.
        InConfigMaps,
    }
    /// What holds for a whole story.
    Frame {
        Operator,
        CommandLine,
        Helm3,
        Helm4,
        PlanFirst,
        Parallel,
        Kustomize,
        Variables,
        /// `-l` leaves the second release out.
        Selector,
        /// `-f` names only the file of the step's release.
        OneFile,
        /// Someone else may write the namespace's Secrets, so runs from outside it are guarded.
        Tenant,
        /// A trusted HelmChart's Jobs may write widgets, and no CRD.
        FewRights,
        /// A quota leaves room for one Job of the operator's.
        OneJob,
        /// Troubles last to the end, and runs get ten retries.
        Stormy,
        /// What all steps have in common is in the pipeline's `defaults`.
        Defaults,
    }
    /// An edit that cannot succeed. The next edit of that release mends it.
    Defect {
        FailingHook,
        SlowHook,
        NeverReady,
        /// The widget stays unready, with a message that sounds like a fault of the cluster.
        StuckWidget,
        FailingPreInstall,
        FailingPostInstall,
        FailingTest,
        FailingTemplate,
        MissingVersion,
        InvalidObject,
        TooLarge,
        /// The subchart is a git submodule.
        Submodule,
    }
    /// What people do.
    Action {
        Edit,
        EditAll,
        /// Breaks the release before this one, and edits this one, at once.
        EditBehindFailure,
        /// A new version of the chart.
        Publish,
        RenameObjects,
        RenameRelease,
        /// To another HelmChart or file, or out of the pipeline.
        Move,
        MoveIntoPipeline,
        RenamePipeline,
        /// Moves the shared objects to the next release, which adopts them.
        PassOn,
        /// Deletes the HelmChart, the step or the file. The next edit declares it again.
        Remove,
        /// The same, and declares it again.
        Reinstall,
        RemoveInForeground,
        RemoveAndOrphan,
        /// Deletes the HelmChart of a step that the pipeline still has.
        DeleteStep,
        Uninstall,
        Reapply,
        /// Applies again until a failing release has several records.
        KeepTrying,
        Force,
        Suspend,
        Resume,
        Rollback,
        Restore,
        /// Runs the commands that only read.
        Look,
        Check,
        /// Runs `apply` on a release that the operator manages.
        ApplyByHand,
        /// Plans files that cannot be read, with the password at the place of the mistake.
        Typo,
        HandEdit,
        HandDelete,
        BreakPods,
        /// Another release takes an object, and the chart then drops it.
        HandOver,
        PlainUpgrade,
        PlainRollback,
        PlainUninstall,
        ChangeLookup,
        RotateSecret,
        RelabelSecret,
        /// An edit in a freeze that soon ends.
        EditInFreeze,
        /// An edit in a freeze that lasts, and `--now`.
        EditNow,
        /// A member stops matching its step, and then matches again.
        Deselect,
        /// With `--local`, and so not in a Job.
        RollbackLocally,
        /// Suspends all until a time that soon comes, with a reason, and edits this one.
        SuspendAllBriefly,
        /// Suspends all, edits this one, and resumes all.
        SuspendAndResumeAll,
        ReconcileAll,
    }
    /// What surrounds the product misbehaves, until things have next come to rest.
    Trouble {
        SourceAway,
        LoginRefused,
        SecretQuota,
        JobQuota,
        LeaseQuota,
        WebhookDown,
        /// A webhook puts its own value into the release's ConfigMap.
        WebhookMutates,
    }
    /// Something of the product's, or of the cluster's, dies in the middle of an edit.
    Fault {
        /// With SIGKILL, in a pod or on the command line.
        KillRunner,
        /// With SIGTERM.
        InterruptRunner,
        /// One run of a shared Job, whose others go on.
        KillOneRun,
        /// A shared Job with several runs under way is killed, evicted or deleted, or its pod is.
        EndCrowdedJob,
        /// With no grace period, so that the next run starts while this one may still write.
        DeleteRunnerPod,
        EvictRunnerPod,
        DeleteJob,
        /// A second runner for the same HelmChart starts while its Job is writing, as after a node's partition.
        RivalRunner,
        /// A runner is stopped while its helm goes on, until a rival has taken its Lease and written.
        PauseRunner,
        /// With no grace period, so that its successor starts while it may still run.
        DeleteOperatorPod,
        /// With SIGKILL, so that its successor has to wait for the Lease to expire.
        KillOperator,
        RegistryOutage,
        RestartApiServer,
    }
}

impl Feature {
    /// What must be there too, for this to mean anything.
    pub fn needs(self) -> Vec<Self> {
        use self::{Action as A, Defect as D, Part as P, Setting as S};
        match self {
            Self::Part(P::NewField | P::Finalizer) => vec![P::Widget.into()],
            Self::Part(P::TextGeneration) => vec![S::HealthChecks.into()],
            Self::Action(A::ApplyByHand) => vec![Frame::Tenant.into()],
            Self::Part(P::HookCleanup | P::OddBytes) => vec![P::HookJob.into()],
            Self::Part(P::Password) => vec![P::Claim.into()],
            Self::Part(P::SecretEncoded | P::SecretInUrl) => vec![S::SecretValues.into()],
            Self::Setting(S::Recreate) => vec![P::Immutable.into()],
            Self::Setting(S::HealthChecks) => vec![P::Widget.into(), P::PostHook.into()],
            Self::Setting(S::CreateCrdsOnly) => vec![P::Widget.into()],
            Self::Setting(S::ImageLock) => vec![P::Workload.into()],
            Self::Setting(S::PrintingScript) => vec![S::SecretValues.into()],
            Self::Setting(S::DriftCorrect | S::Follow) => vec![S::Interval.into()],
            Self::Setting(S::Export) | Self::Place(Place::NeedsHealthy | Place::Soaks | Place::Promotes) => {
                vec![Place::Needs.into()]
            }
            Self::Place(Place::EachCluster) => vec![Place::Step.into(), Place::KubeConfig.into()],
            Self::Place(Place::EachNamespace) | Self::Frame(Frame::Defaults) => vec![Place::Step.into()],
            Self::Frame(Frame::Selector) => vec![Place::Needs.into()],
            Self::Frame(Frame::FewRights) => vec![P::NewField.into(), Place::Trusted.into()],
            Self::Defect(D::FailingHook | D::SlowHook) => vec![P::HookJob.into()],
            Self::Defect(D::NeverReady) | Self::Action(A::BreakPods) => vec![P::Workload.into()],
            Self::Defect(D::StuckWidget) => vec![P::Widget.into()],
            Self::Defect(D::FailingTest) => vec![S::Tests.into()],
            Self::Defect(D::FailingTemplate) | Self::Action(A::RotateSecret | A::RelabelSecret) => {
                vec![S::SecretValues.into()]
            }
            Self::Defect(D::Submodule) => vec![P::Subchart.into()],
            Self::Action(A::EditBehindFailure) => vec![Place::Needs.into()],
            Self::Action(A::RenamePipeline | A::DeleteStep) => vec![Place::Step.into()],
            Self::Action(A::PassOn) => vec![P::SharedClaim.into()],
            Self::Action(A::HandOver) => vec![P::Extra.into()],
            Self::Action(A::ChangeLookup) => vec![P::Lookup.into()],
            Self::Fault(_) => vec![P::Workload.into()],
            _ => Vec::new(),
        }
    }

    /// Whether it is that, or needs it.
    pub fn brings(self, other: Self) -> bool {
        self == other || self.needs().into_iter().any(|needed| needed.brings(other))
    }

    /// The one way of running that it has a meaning in.
    pub fn only_in(self) -> Option<Frame> {
        use self::{Action as A, Frame as F, Setting as S};
        match self {
            Self::Fault(Fault::KillRunner | Fault::InterruptRunner) => None,
            Self::Setting(S::Approval | S::Interval | S::Follow | S::NotSuspended | S::NoRetries)
            | Self::Setting(S::Dedicated | S::PodSettings)
            | Self::Place(Place::Trusted)
            | Self::Frame(F::Operator | F::FewRights | F::OneJob | F::Stormy)
            | Self::Action(
                A::RemoveInForeground | A::RemoveAndOrphan | A::DeleteStep | A::Restore | A::ApplyByHand,
            )
            | Self::Action(
                A::RollbackLocally | A::SuspendAllBriefly | A::SuspendAndResumeAll | A::ReconcileAll,
            )
            | Self::Trouble(Trouble::JobQuota)
            | Self::Fault(_) => Some(F::Operator),
            Self::Source(Source::Folder)
            | Self::Frame(F::CommandLine | F::PlanFirst | F::Parallel | F::Kustomize)
            | Self::Frame(F::Variables | F::Selector | F::OneFile)
            | Self::Action(A::Uninstall | A::Check | A::Typo) => Some(F::CommandLine),
            _ => None,
        }
    }

    /// Whether the two can be in one story.
    pub fn goes_with(self, other: Self) -> bool {
        let is_either = |one: Frame, another: Frame| {
            [self, other] == [one.into(), another.into()] || [other, self] == [one.into(), another.into()]
        };
        let has_one_way = self.only_in().zip(other.only_in()).is_none_or(|(one, another)| one == another);
        let has_both = |one: Self, another: Self| {
            self.brings(one) && other.brings(another) || other.brings(one) && self.brings(another)
        };
        // Two releases of one chart would both claim these.
        let shared = [Part::NodePort, Part::CrdTemplate, Part::Shared, Part::SharedClaim];
        let conflicts = shared.into_iter().any(|part| has_both(Place::Promotes.into(), part.into()))
            || has_both(Place::EachNamespace.into(), Place::KubeConfig.into());
        has_one_way
            && !conflicts
            && !is_either(Frame::Helm3, Frame::Helm4)
            && !is_either(Frame::Kustomize, Frame::OneFile)
    }

    /// Whether it disturbs every story on the cluster, and so belongs only to the mix that runs alone.
    pub fn is_cluster_wide(self) -> bool {
        use Fault::*;
        matches!(
            self,
            Self::Fault(DeleteOperatorPod | KillOperator | RegistryOutage | RestartApiServer)
                | Self::Frame(Frame::Stormy)
        )
    }

    /// Whether a release can start with it.
    pub fn is_of_release(self) -> bool {
        matches!(self, Self::Part(_) | Self::Setting(_) | Self::Source(_) | Self::Place(_))
    }
}
