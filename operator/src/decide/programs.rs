//! Under `approval: Manual`, no program that an unapproved edit chose gets the Job's token.
//!
//! Planning takes a Job. An `exec` post-renderer can be kept in a sandbox there. An image, a variable or an injected
//! container cannot, so an edit of those is approved first, as a plan of its own that needs no Job.

use helm_job_api::{
    HelmChart, Reason,
    names::hash,
    report::PlanInfo,
    source::DataKind,
    status::{Action, LeftOut, Programs},
};
use serde_json::json;

use super::{
    Observed, approval,
    conditions::{Readiness, Stage},
    inputs::{Reference, digests},
};
use crate::model::names::{self, Key};

/// The variables by which the runner and its tools find programs, or settings that name programs. One that ends in `_`
/// stands for all that start so.
const LOADING_VARIABLES: &str = "PATH LD_ GCONV_PATH BASH_ ENV HOME XDG_ HELM_ KUBECONFIG KUBERC GIT_ SSH_ DOCKER_CONFIG \
    SOPS_AGE_KEY_CMD SOPS_GPG_EXEC GNUPGHOME AWS_CONFIG_FILE GOOGLE_EXTERNAL_ACCOUNT_ \
    NODE_OPTIONS PERL5OPT PERL5LIB PYTHONPATH RUBYOPT JAVA_TOOL_OPTIONS";

fn commands(chart: &HelmChart) -> Vec<&Vec<String>> {
    chart.spec.post_renderers.iter().filter_map(|step| Some(&step.exec.as_ref()?.command)).collect()
}

/// A HelmChart with nothing but the `jobVars` that the pod gets.
fn pod(observed: &Observed) -> HelmChart {
    let chart = &observed.stored.chart;
    let defaults = observed.settings.default_job_vars.clone().unwrap_or_default();
    let mut pod = HelmChart::default();
    pod.metadata.namespace.clone_from(&chart.metadata.namespace);
    pod.spec.job_vars = chart.spec.job_vars.clone().over(&defaults);
    pod
}

/// Whether the content of the pod's Secrets and ConfigMaps may be a program that runs outside the sandbox.
fn loads_given_objects(pod: &HelmChart) -> bool {
    let is_loading = |name: &str| {
        LOADING_VARIABLES
            .split(' ')
            .any(|known| name == known || known.ends_with('_') && name.starts_with(known))
    };
    pod.spec.job_vars.env.iter().any(|variable| is_loading(&variable.name))
}

fn declared(observed: &Observed) -> Programs {
    let chart = &observed.stored.chart;
    let pod = pod(observed);
    let mut versions = Vec::new();
    // A command that is not kept in the sandbox by its files may run what a variable holds.
    let may_run_variables = !commands(chart).is_empty() && chart.spec.job_vars.files.is_empty();
    if loads_given_objects(&pod) || may_run_variables {
        for object in chart.given_to_pod() {
            let reference = Reference { kind: object.kind, key: Key::new(object.namespace, object.name) };
            versions.push(observed.facts.versions.get(&reference));
        }
    }
    Programs {
        job_vars: hash(&json!(chart.spec.job_vars.programs()).to_string(), 32),
        commands: hash(&json!([commands(chart), versions]).to_string(), 32),
    }
}

/// Whether the spec chooses a program that no sandbox holds, or gives a Secret to one that it does.
fn escapes_sandbox(observed: &Observed) -> bool {
    let chart = &observed.stored.chart;
    let own = &chart.spec.job_vars;
    let pod = pod(observed);
    let has_secrets = pod.given_to_pod().iter().any(|object| object.kind == DataKind::Secret);
    !own.image.is_empty()
        || !own.env.is_empty()
        || !own.annotations.is_empty()
        || !own.files.is_empty() && loads_given_objects(&pod)
        || !commands(chart).is_empty() && has_secrets
}

/// A rollback needs no approval. Nor does a deletion, unless it is of a step that its pipeline has lost.
fn needs_no_approval(chart: &HelmChart, action: Action) -> bool {
    action == Action::Rollback || action == Action::Uninstall && !chart.is_removed_step()
}

fn are_unapproved(observed: &Observed) -> bool {
    observed.stored.chart.spec.needs_approval()
        && escapes_sandbox(observed)
        && declared(observed) != observed.status.approved_programs
}

/// The plan that has to be approved before a run can start. Each edit gives it another id.
pub fn plan(observed: &Observed, action: Action) -> Option<PlanInfo> {
    let chart = &observed.stored.chart;
    if needs_no_approval(chart, action) || !are_unapproved(observed) {
        return None;
    }
    let digest = hash(&json!(declared(observed)).to_string(), 32);
    let generation = chart.metadata.generation.unwrap_or_default();
    let id = hash(&format!("{} {generation} {digest}", names::uid(chart)), 12);
    Some(PlanInfo { id, digest, programs: true, ..PlanInfo::default() })
}

pub fn awaiting(chart: &HelmChart, plan: &PlanInfo) -> Readiness {
    let what = "spec.jobVars choose programs that would have the Job's token while it plans";
    Readiness::new(Stage::Suspended, Reason::AwaitingApproval, approval::request(chart, &plan.id, what))
}

/// Whether an operator that kept no record of programs has run this spec with an approval, or without needing one.
fn were_in_use(observed: &Observed) -> bool {
    let (chart, status) = (&observed.stored.chart, observed.status);
    let Some(last) = status.last_run.as_ref().filter(|run| run.spec.is_empty()) else { return false };
    let was_let_through = last.approval.is_some()
        || status.last_ready_generation == last.generation
        || status.outcome().is_some_and(|result| result.succeeded)
        || status.plan.as_ref().is_some_and(|plan| !plan.programs) && approval::given(observed).is_some();
    was_let_through
        && status.approved_programs == Programs::default()
        && (Some(last.generation) == chart.metadata.generation
            || last.inputs == digests(chart, last.action.as_declared(), &observed.facts.versions).inputs)
}

/// The programs that status should now call approved, if it does not yet.
pub fn newly_approved(observed: &Observed, action: Action) -> Option<Programs> {
    let chart = &observed.stored.chart;
    if commands(chart).is_empty() && !escapes_sandbox(observed) {
        return None;
    }
    let programs = Some(declared(observed)).filter(|it| *it != observed.status.approved_programs)?;
    let named = approval::given(observed).zip(plan(observed, action));
    let is_named = named.is_some_and(|(given, plan)| given.plan.id == plan.id);
    (!chart.spec.needs_approval() || is_named || were_in_use(observed)).then_some(programs)
}

/// Files can change with no edit, so with those even an approved command may start a program that nobody has seen.
pub fn needs_sandbox(observed: &Observed, action: Action) -> bool {
    let chart = &observed.stored.chart;
    action.reads_inputs()
        && chart.spec.needs_approval()
        && !commands(chart).is_empty()
        && (!chart.spec.job_vars.files.is_empty() || declared(observed) != observed.status.approved_programs)
}

/// The Job of a run that waits for no approval does without what has none.
pub fn left_out(observed: &Observed, action: Action) -> LeftOut {
    let is_edited = || declared(observed).job_vars != observed.status.approved_programs.job_vars;
    if needs_no_approval(&observed.stored.chart, action) && are_unapproved(observed) && is_edited() {
        LeftOut::Programs
    } else {
        LeftOut::Nothing
    }
}
