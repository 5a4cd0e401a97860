//! The user's bash scripts.

use helm_job_api::Reason;
use job_runner_core::{
    Failure, Result,
    plan::{Plan, Script},
};
use tokio::process::Command;

use super::{seals, writer::Writer};
use crate::{
    os::{process::Process, scratch},
    secrets,
};

/// Runs a script from a file, under `errexit`, `nounset` and `pipefail`, against the release's cluster and namespace.
/// Does nothing unless the plan has it.
pub(super) async fn run(writer: &Writer<'_>, plan: &Plan, script: Script) -> Result<()> {
    let Some(text) = plan.script(script) else { return Ok(()) };
    seals::seal_what_is_there(writer).await?;
    let name = &script.to_string();
    let run = writer.run;
    secrets::learn_live(run).await?;
    let folder = scratch::folder()?;
    let file = folder.path().join(name);
    scratch::write(&file, text)?;
    let mut command = Command::new("bash");
    command.args(["-euo", "pipefail"]).arg(&file);
    command
        .env("RELEASE_NAME", run.name())
        .env("RELEASE_NAMESPACE", run.namespace())
        .env("HELM_NAMESPACE", run.namespace());

    // In a Job, nobody else can write a kubeconfig meanwhile, and a script that does so means to use it.
    let may_write_own = run.request().is_some();
    let connection = run.workspace.helm.connection();
    let kubeconfig = connection.direct_script(&mut command, run.namespace(), may_write_own)?;
    // What it starts in the background may need both.
    kubeconfig.into_iter().chain([folder]).for_each(|folder| run.cancellation().keep(folder));

    let finished = Process::new(command, run.spec().step_timeout())
        .run_shown(
            name,
            run.progress(),
            run.cancellation(),
            Reason::ScriptFailed,
            "scripts need bash on PATH",
        )
        .await?;
    if finished.succeeded() {
        return Ok(());
    }
    let failure = Failure::new(
        Reason::ScriptFailed,
        format!("{name} {}", finished.end),
        "correct the script; it runs again with the next attempt",
    );
    Err(failure.with_detail(&finished.stderr))
}
