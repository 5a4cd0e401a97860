//! `run`: what the operator has asked for.

use std::path::Path;

use helm_job_api::{
    Reason, RunRequest,
    request::{INCOMPATIBLE_RUNNER, INCOMPATIBLE_RUNNER_HINT},
    status::Action,
    validate::Caller,
};
use job_runner_core::{Failure, Result};
use job_runner_engine::{
    input::{DataStore, Declaration, job_environment},
    os::read_file,
    supersession,
    verbs::Verb,
};

pub fn read(file: &Path) -> Result<RunRequest> {
    RunRequest::parse(&read_file(file)?).ok_or_else(|| {
        Failure::new(Reason::IncompatibleRunner, INCOMPATIBLE_RUNNER, INCOMPATIBLE_RUNNER_HINT)
    })
}

pub fn verb(request: &RunRequest) -> Verb {
    match request.action {
        Action::Apply => Verb::Apply { force: request.forced },
        Action::Check => Verb::Check,
        Action::Uninstall => Verb::Uninstall,
        Action::Rollback => {
            Verb::Rollback { revision: request.rollback.as_ref().map(|it| it.revision).filter(|it| *it > 0) }
        }
    }
}

/// An uninstall or a rollback needs only the release's name.
pub fn chart_reader(request: &RunRequest) -> Option<Caller> {
    request.action.reads_inputs().then_some(Caller::Operator)
}

/// Gives a release its request. An approval that was given for other files, variables or another cluster is dropped.
pub async fn attach(request: &RunRequest, declared: &mut Declaration, store: &mut DataStore) {
    store.remember_reads();
    supersession::note_job_inputs(declared, store).await;
    declared.job_environment = job_environment(declared, store).await;
    let mut request = request.clone();
    request.approval.take_if(|approval| {
        let planned_in = &approval.plan.environment;
        !planned_in.is_empty() && *planned_in != declared.job_environment
    });
    declared.request = Some(request);
}
