//! What a HelmChart asks for, whatever has run so far.

use helm_job_api::{
    Reason,
    status::Action,
    validate::{Caller, validate, validate_release},
};
use kube::ResourceExt;

use super::{
    Observed, PipelineState,
    conditions::{Readiness, Stage},
    dependencies, dependents,
    inputs::{Digests, digests},
    removal,
    removal::{Removal, is_orphaned, removal},
    rights::{Rights, rights},
    rollback,
};

pub enum Goal {
    /// A run like this one has succeeded.
    Run(Wanted),
    /// No run can start.
    Hold(Readiness),
    /// The HelmChart can go.
    Disappear,
}

impl Goal {
    pub fn is_rollback(&self) -> bool {
        matches!(self, Self::Run(wanted) if wanted.action == Action::Rollback)
    }
}

pub struct Wanted {
    pub action: Action,
    pub digests: Digests,
    pub rights: Rights,
}

pub fn goal(observed: &Observed) -> Goal {
    let chart = &observed.stored.chart;
    if chart.metadata.deletion_timestamp.is_none() {
        if let Some((noted, _)) = rollback::pending(observed) {
            let of_request =
                |it: Wanted| Wanted { digests: Digests { inputs: noted.token.clone(), ..it.digests }, ..it };
            return wanted(observed, Action::Rollback).map(of_request).map_or_else(Goal::Hold, Goal::Run);
        }
        if let Some(revision) = chart.rolled_back_to() {
            return Goal::Hold(rollback::holding(chart, observed.status, revision));
        }
        return match (wanted(observed, Action::Apply), dependencies::cycle(observed)) {
            (Err(readiness), _) | (_, Some(readiness)) => Goal::Hold(readiness),
            (Ok(wanted), None) => Goal::Run(wanted),
        };
    }
    let removal = removal(observed);
    let wait = |message: &str| Goal::Hold(Readiness::new(Stage::Waiting, Reason::Progressing, message));
    if let Removal::AwaitPod(pod) = &removal {
        return wait(&format!("waiting for pod `{pod}` to stop, in case it has begun to install"));
    }
    if removal != Removal::Uninstall {
        // One with nothing to uninstall still keeps the order between those before it and those after.
        let keeps_order = matches!(removal, Removal::Nothing | Removal::Unknown(_))
            && !(chart.spec.depends_on.is_empty() || is_orphaned(observed) || observed.facts.is_crd_deleted);
        let waiting = keeps_order.then(|| dependents::before_removal(observed, false)).flatten();
        return waiting.map_or(Goal::Disappear, Goal::Hold);
    }
    if let Some(readiness) = dependents::before_removal(observed, !removal::is_anothers(observed)) {
        return Goal::Hold(readiness);
    }
    if observed.facts.awaits_later_waves {
        let message = "waiting for the later steps of its HelmPipeline to be deleted first";
        return Goal::Hold(Readiness::new(Stage::Waiting, Reason::DependencyNotReady, message));
    }
    if let Some(other) = &observed.facts.successors.possible {
        return wait(&format!(
            "waiting for the first run of HelmChart `{other}`, whose kubeconfig may lead to the same release\nhint: let \
             that one run, or delete it"
        ));
    }
    // Until then the collector would delete whatever an uninstall is given.
    if chart.finalizers().iter().any(|name| name == "foregroundDeletion") {
        return wait("waiting for the garbage collector before uninstalling");
    }
    // That note is what has the uninstall planned first.
    if observed.facts.pipeline == PipelineState::LacksStep
        && chart.spec.needs_approval()
        && !chart.is_removed_step()
        && !chart.membership().is_some_and(|it| it.left)
    {
        return wait("waiting for its HelmPipeline to note that the step is removed");
    }
    wanted(observed, Action::Uninstall).map_or_else(Goal::Hold, Goal::Run)
}

fn wanted(observed: &Observed, action: Action) -> Result<Wanted, Readiness> {
    let chart = &observed.stored.chart;
    let checked = match action {
        Action::Apply | Action::Check => validate(chart, Caller::Operator),
        Action::Uninstall | Action::Rollback => validate_release(chart),
    };
    let unreadable =
        observed.stored.unreadable.clone().filter(|it| action.reads_inputs() || it.bars_uninstall);
    if let Some(problem) = unreadable.map(|it| it.problem).or(checked.err().map(|error| error.to_string())) {
        let message = format!("{problem}\nhint: correct the field; nothing was changed");
        return Err(Readiness::new(Stage::Stalled, Reason::InvalidSpec, message));
    }
    let rights = rights(chart, action, observed.settings)
        .map_err(|refusal| Readiness::new(Stage::Stalled, Reason::NotTrusted, refusal.to_string()))?;
    Ok(Wanted { action, digests: digests(chart, action, &observed.facts.versions), rights })
}
