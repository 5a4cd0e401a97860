//! The commands on HelmCharts and HelmPipelines in the cluster. Each has only the user's own rights.

mod approve;
mod bulk;
mod control;
mod diff;
mod follow;
mod graph;
mod history;
mod list;
mod logs;
mod lookup;
mod member_plans;
mod requested_rollback;
mod rollback;
mod search;
mod status;
mod step_rollback;
mod step_table;
mod suspension;
mod target;

use helm_job_api::{HelmChart, Reason, Report, suspension::Suspension, validate::validate_release};
use job_runner_core::{Failure, Result, plan::Detail};
use job_runner_engine::{
    cluster::Reader,
    input::Declaration,
    os::{Progress, terminal},
    render::Workspace,
    run::ReleaseRun,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
pub use logs::FIRST_LINE;
pub use lookup::{declaration, declarations};

use crate::{
    cli::{ManagedCommand, Output},
    output::reporter::Reporter,
};

/// What every one of these commands works with.
struct Session<'a> {
    workspace: &'a Workspace<'a>,
    cluster: &'a Reader,
    namespace: String,
    prints_json: bool,
    reporter: &'a Reporter,
}

impl<'a> Session<'a> {
    fn progress(&self) -> &Progress {
        &self.workspace.progress
    }

    fn print_json(&self, value: &impl serde::Serialize) -> Result<()> {
        terminal::data(&format!("{}\n", serde_json::json!(value)))
    }

    /// Says that a command has done what it was asked, and gives its exit code.
    fn done(&self, reason: Reason, message: String) -> u8 {
        self.progress().note(&message);
        self.reporter.deliver(Report::new(reason, message));
        0
    }

    /// What [`open`] needs.
    async fn aim(&self, declared: &Declaration) -> Result<Workspace<'a>> {
        aim(self.workspace, declared).await
    }
}

async fn aim<'w>(workspace: &Workspace<'w>, declared: &Declaration) -> Result<Workspace<'w>> {
    validate_release(&declared.chart)
        .map_err(|invalid| Failure::invalid(invalid.to_string(), "correct the name"))?;
    workspace.aimed_at(declared).await
}

/// A run that only reads the release.
async fn open<'r>(aimed: &'r Workspace<'r>, declared: &'r Declaration) -> Result<ReleaseRun<'r>> {
    ReleaseRun::open(aimed, declared).await
}

/// For a command that only shows a release, so that it matters nothing who wrote its records.
fn to_look_at(chart: HelmChart) -> Declaration {
    let mut declared = Declaration::of_stored(chart);
    declared.flags.trusts_records = true;
    declared
}

/// The usual hint is about a Job's account.
pub fn for_user(failure: Failure) -> Failure {
    match failure.reason {
        Reason::Forbidden => {
            Failure { hint: "this command has only your own rights; ask for that one".into(), ..failure }
        }
        _ => failure,
    }
}

/// Gives the exit code.
pub async fn run(workspace: &Workspace<'_>, command: &ManagedCommand, reporter: &Reporter) -> Result<u8> {
    let home = &workspace.store.home;
    let session = &Session {
        workspace,
        cluster: home.get().await?,
        namespace: lookup::namespace(home)?,
        prints_json: command.output() == Output::Json,
        reporter,
    };
    let shown = |code: u8| {
        reporter.done("done");
        code
    };
    let work = async {
        match command {
            ManagedCommand::List { scope, filters, .. } => {
                list::run(session, scope, filters).await.map(|()| shown(0))
            }
            ManagedCommand::Status(named) => status::run(session, &named.name).await.map(|()| shown(0)),
            ManagedCommand::History(named) => history::run(session, &named.name).await.map(|()| shown(0)),
            ManagedCommand::Logs { named, follow, failed } => {
                logs::run(session, &named.name, *follow, *failed).await.map(|()| shown(0))
            }
            ManagedCommand::Diff { named, force, full, exit_code } => {
                let options = diff::Options { force: *force, detail: Detail::of(*full) };
                diff::run(session, &named.name, options, *exit_code).await
            }
            ManagedCommand::Approve { named, id, following } => {
                approve::run(session, &named.name, id.as_deref(), following).await
            }
            &ManagedCommand::Reconcile { ref chosen, force, now, ref following } => match &chosen.name {
                Some(name) => control::reconcile(session, name, force, now, following).await,
                None => {
                    bulk::run(session, &chosen.scope(), bulk::Verb::Reconcile { force, now, following }).await
                }
            },
            ManagedCommand::Suspend { chosen, reason, until } => {
                let wanted =
                    Suspension { reason: reason.clone().unwrap_or_default(), until: until.map(Time) };
                match &chosen.name {
                    Some(name) => suspension::suspend(session, name, &wanted).await,
                    None => bulk::run(session, &chosen.scope(), bulk::Verb::Suspend(wanted)).await,
                }
            }
            ManagedCommand::Resume { chosen, following } => match &chosen.name {
                Some(name) => control::resume(session, name, following).await,
                None => bulk::run(session, &chosen.scope(), bulk::Verb::Resume(following)).await,
            },
            ManagedCommand::Rollback(args) => {
                let subject = session.find_release(&args.named.name).await?;
                match subject.as_step_with_members() {
                    Some(step) => step_rollback::run(session, &step, args).await,
                    None => rollback::run(session, subject, args).await,
                }
            }
        }
    };
    let result = match command {
        // Its helm must wind down.
        ManagedCommand::Rollback(_) => Box::pin(work).await,
        _ => workspace.cancellation.unless_requested(Box::pin(work)).await.map_err(|failure| {
            match failure.reason {
                Reason::Interrupted => {
                    Failure { hint: "whatever the operator was asked to do goes on".into(), ..failure }
                }
                _ => failure,
            }
        }),
    };
    result.map_err(for_user)
}
