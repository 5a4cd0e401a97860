//! Whether a deleted HelmChart takes a release with it.
//!
//! Status alone cannot tell. A restore from backup brings a HelmChart back without it, and with owner
//! references that make the garbage collector delete it; and a pod may start before its status says so.

use helm_job_api::{
    HelmChart, Reason,
    chart::DeletionPolicy,
    status::{Action, HelmChartStatus, LeftOut, Run, RunResult},
    validate::validate_release,
};
use jiff::SignedDuration;

use super::{Observed, PipelineState, rights::given_account};
use crate::model::{names, release_record};

/// How soon the collector deletes an object whose owner is missing, with time to learn of a new kind.
const COLLECTED_WITHIN: SignedDuration = SignedDuration::from_secs(60);

#[derive(Debug, PartialEq)]
pub enum Removal {
    Uninstall,
    /// A pod that was given up may yet have started, and written a release.
    AwaitPod(String),
    /// There is no release, or it is to stay.
    Nothing,
    /// No release is known of, and no Job could look for one; this is the warning.
    Unknown(String),
    /// A release stays that `deletionPolicy` would have had uninstalled; this is the warning.
    Leave(String),
    /// The same, because something else declares it; this is the Event.
    HandOver(String),
}

fn last_uninstall(status: &HelmChartStatus) -> Option<&Run> {
    status.last_run.as_ref().filter(|run| run.action == Action::Uninstall)
}

pub fn has_uninstalled(status: &HelmChartStatus) -> bool {
    last_uninstall(status).is_some_and(Run::succeeded)
}

/// Whether the release is known to be someone else's.
pub fn is_anothers(observed: &Observed) -> bool {
    let (chart, status) = (&observed.stored.chart, observed.status);
    match &observed.facts.records {
        Some(records) => {
            release_record::newest(records).is_some_and(|newest| newest.owner.is_some())
                && !release_record::belong_to(records, chart)
        }
        None => {
            chart.predecessors().next().is_none()
                && status.last_run.as_ref().is_some_and(|run| run.ended_with(Reason::OwnedByOther))
                && status.chart.is_none()
        }
    }
}

/// Whether status leaves it open that there is a release, so that records and pods must be looked at.
pub fn is_in_doubt(status: &HelmChartStatus) -> bool {
    !status.needs_uninstall && !has_uninstalled(status)
}

/// Whether a Job could reach a release whose records are not watched.
pub fn may_reach_unwatched(chart: &HelmChart) -> bool {
    (given_account(chart).is_some() || chart.is_remote()) && validate_release(chart).is_ok()
}

/// Whether only a Job can tell if there is a release, as its records are not watched.
fn needs_job_to_look(observed: &Observed) -> bool {
    is_in_doubt(observed.status)
        && observed.facts.records.is_none()
        && may_reach_unwatched(&observed.stored.chart)
}

/// Whether no Job can look, which does not hold up the deletion. One that was refused or did not start is retried first.
fn cannot_look(observed: &Observed) -> bool {
    let (spec, facts) = (&observed.stored.chart.spec, observed.facts);
    let is_given_up = |run: &Run| {
        let is_replaced = run.inputs.is_empty() || run.ended_with(Reason::IncompatibleRunner);
        let will_be_retried = |result: &RunResult| result.retryable && run.retry < spec.retry_limit();
        run.result.as_ref().is_some_and(|result| !is_replaced && !will_be_retried(result))
    };
    last_uninstall(observed.status).is_some_and(is_given_up) || facts.account_missing
}

fn may_have_release(observed: &Observed) -> bool {
    let (chart, status, facts) = (&observed.stored.chart, observed.status, observed.facts);
    if !is_in_doubt(status) {
        return status.needs_uninstall;
    }
    if let Some(records) = &facts.records {
        return release_record::belong_to(records, chart);
    }
    chart.predecessors().next().is_some() || needs_job_to_look(observed) && !cannot_look(observed)
}

/// Whether the garbage collector deleted this HelmChart for an owner reference that a restore made stale.
fn was_collected(observed: &Observed) -> bool {
    let metadata = &observed.stored.chart.metadata;
    // A pipeline waits for its steps to go, so one that is gone did not ask for this.
    if names::pipeline_of(metadata).is_some() {
        return observed.facts.pipeline == PipelineState::Gone;
    }
    // Other owners cannot be looked up. What shows is a short life in which no revision was made.
    let lifetime = metadata.creation_timestamp.as_ref().zip(metadata.deletion_timestamp.as_ref());
    let mut applies = observed.status.history.iter().filter(|run| run.action == Action::Apply);
    metadata.owner_references.as_ref().is_some_and(|owners| !owners.is_empty())
        && lifetime.is_some_and(|(created, deleted)| deleted.0.duration_since(created.0) < COLLECTED_WITHIN)
        && applies.all(|run| matches!(run.reason.parse(), Ok(Reason::Unchanged | Reason::Corrected)))
}

/// Whether the user has asked for the release to stay.
pub fn is_orphaned(observed: &Observed) -> bool {
    let chart = &observed.stored.chart;
    chart.spec.deletion_policy == Some(DeletionPolicy::Orphan)
        || names::has_finalizer(&chart.metadata, "orphan")
        || observed.facts.has_orphaned_dependents
}

/// Whether even the operator's own image has refused the uninstall.
fn has_no_runner(observed: &Observed) -> bool {
    let chart = &observed.stored.chart;
    let had_default_image = |run: &Run| {
        run.leaves_out >= LeftOut::Image
            || chart.spec.job_vars.image.is_empty() && Some(run.generation) == chart.metadata.generation
    };
    last_uninstall(observed.status)
        .is_some_and(|run| run.ended_with(Reason::IncompatibleRunner) && had_default_image(run))
}

/// Why the deletion is no request to uninstall, if it is none.
fn reason_to_stay(observed: &Observed) -> Option<Removal> {
    let (chart, facts) = (&observed.stored.chart, observed.facts);
    let release = format!("release `{}/{}`", chart.release_namespace(), chart.release_name());
    let removal = match chart.is_remote() {
        true => "an uninstall in its cluster".into(),
        false => format!("`job-runner uninstall {} -n {}`", chart.release_name(), chart.release_namespace()),
    };
    let leave = |cause: &str, taker: &str| {
        let hint = format!("{taker} takes it up again; {removal} removes it");
        Some(Removal::Leave(format!("{cause}, so {release} stays\nhint: {hint}")))
    };
    let is_step = names::pipeline_of(&chart.metadata).is_some();
    if facts.is_crd_deleted {
        leave("the operator's CRDs are being deleted", "a HelmChart of the same name")
    } else if is_step && facts.pipeline == PipelineState::Staying {
        Some(Removal::HandOver(format!(
            "{release} stays, as its HelmPipeline still has the step and makes it again"
        )))
    } else if let Some(successor) = facts.successors.declaring.first() {
        Some(match is_anothers(observed) {
            true => Removal::Nothing,
            false => Removal::HandOver(format!("{release} stays, and is handed over to {successor}")),
        })
    } else if was_collected(observed) {
        let cause =
            "this HelmChart seems to have been deleted for a stale owner reference, as after a restore";
        leave(cause, "its HelmPipeline, or a HelmChart of the same name,")
    } else if observed.stored.is_declared_by_user {
        leave("someone has applied a HelmChart of this step's name", "applying that once more")
    } else if has_no_runner(observed) {
        leave("the operator's runner image cannot read its requests", "a HelmChart of the same name")
    } else {
        None
    }
}

/// Whether a release that a run is writing now would be uninstalled afterwards.
pub fn takes_release_along(observed: &Observed) -> bool {
    !is_orphaned(observed) && !observed.facts.release_namespace_gone && reason_to_stay(observed).is_none()
}

pub fn removal(observed: &Observed) -> Removal {
    let (chart, status, facts) = (&observed.stored.chart, observed.status, observed.facts);
    let (home, target, release) = (chart.own_namespace(), chart.release_namespace(), chart.release_name());
    if is_orphaned(observed) {
        return Removal::Nothing;
    }
    let has_release = may_have_release(observed);
    // A release's records go with its namespace, where no Job can be given rights any more.
    if facts.namespace_terminating || facts.release_namespace_gone {
        let cause = match facts.namespace_terminating {
            true => format!("namespace `{home}` is being deleted and accepts no Job"),
            false => format!("namespace `{target}` is gone or being deleted"),
        };
        let warning = match (chart.is_remote(), &status.cluster) {
            (true, cluster) => format!(
                "{cause}, so release `{target}/{release}` stays in the cluster at {}\nhint: uninstall it there",
                cluster.as_ref().map_or("its kubeconfig's address", |it| &it.server)
            ),
            (false, _) => format!(
                "{cause}, so release `{target}/{release}` was not uninstalled and may have left objects \
                 elsewhere\nhint: look for objects annotated meta.helm.sh/release-name={release}"
            ),
        };
        return if has_release || status.active_run().is_some() {
            Removal::Leave(warning)
        } else {
            Removal::Nothing
        };
    }
    match (has_release, &facts.unfinished_pod) {
        (true, _) => reason_to_stay(observed).unwrap_or(Removal::Uninstall),
        (false, Some(pod)) if is_in_doubt(status) => Removal::AwaitPod(pod.clone()),
        (false, _) if needs_job_to_look(observed) && reason_to_stay(observed).is_none() => {
            Removal::Unknown(format!(
                "no Job could look for release `{target}/{release}`, so it stays if there is one\nhint: `helm status \
                 {release} -n {target}` shows that in its cluster"
            ))
        }
        (false, _) => Removal::Nothing,
    }
}
