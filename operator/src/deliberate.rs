//! Faults that the simulator puts into the operator, to show that its checks can fail. Without the feature
//! `deliberate-faults` none is compiled. With it, only a call of [`switch_on`] enables one.

#[cfg(feature = "deliberate-faults")]
pub use switch::{Fault, is_on, switch_on};

/// Runs a statement if the fault is on.
macro_rules! fault {
    ($fault:ident, $statement:expr) => {
        #[cfg(feature = "deliberate-faults")]
        if $crate::deliberate::is_on($crate::deliberate::Fault::$fault) {
            $statement;
        }
    };
}
pub(crate) use fault;

#[cfg(feature = "deliberate-faults")]
mod switch {
    use std::cell::Cell;

    #[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
    pub enum Fault {
        /// A run's Job, pod and input are taken from the cache, where a fresh read is due.
        RunNotReadAgain,
        /// So are a release's records, before drift is reported.
        RecordsNotReadAgain,
        /// A run's grants are not revoked when it ends.
        GrantNotRevoked,
        /// The input that holds a report is deleted before status has that report.
        ReportDeletedEarly,
        /// A dependency counts as Ready as soon as it exists.
        DependencyNotAwaited,
        /// A wave does not wait for the steps before it.
        EarlierWaveNotAwaited,
        /// A HelmChart of a wave starts a change with no turn.
        TurnNotAwaited,
        /// A wave does not wait for the soak of the steps before it.
        SoakIgnored,
        /// A HelmChart starts a change outside its windows.
        WindowIgnored,
        /// A deleted HelmChart does not wait for those that depend on it.
        DependentNotAwaited,
        /// Nothing shows that a HelmChart was deleted with `--cascade=orphan`.
        OrphanMarkerIgnored,
        /// A release is uninstalled although something else declares it.
        SuccessorIgnored,
        /// A change to a Secret wakes no HelmChart.
        SecretChangeMissed,
        /// Any value of the `approve` annotation approves the plan in status.
        AnyPlanApproved,
        /// A shared Job's account stays when its pod has ended.
        AccountNotRemoved,
        /// A Job is annotated with its HelmChart's values.
        ValuesInJob,
    }

    thread_local!(static ON: Cell<Option<Fault>> = const { Cell::new(None) });

    /// For the operators that this thread runs.
    pub fn switch_on(fault: Option<Fault>) {
        ON.set(fault);
    }

    pub fn is_on(fault: Fault) -> bool {
        ON.get() == Some(fault)
    }
}
