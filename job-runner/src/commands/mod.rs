//! One file for each command.

mod batch;
mod lock;
mod outdated;
mod plan;
mod plan_output;
mod post_render;
mod rbac;
pub mod reporter;
mod template;

use clap::CommandFactory;
use helm_job_api::validate::{Caller, validate, validate_release};

use self::batch::Verb;
use crate::{
    Failure, Result,
    bundle::{self, Destination},
    cli::{BundleCommand, Cli, Command, RunArgs, Selection},
    cluster::{Connection, LazyCluster},
    commands::reporter::Reporter,
    helm::Helm,
    input::{DataStore, Declaration},
    os::{stop, ui},
    render::context::Context,
};

/// The exit code of `plan --exit-code` and `lock --check` when they find changes.
const CHANGES_FOUND: u8 = 4;

/// Gives the exit code.
pub async fn run(cli: Cli, reporter: &Reporter) -> Result<u8> {
    let connection = Connection::from(cli.cluster);
    let helm = Helm::new(cli.helm, connection.clone());
    let mut code = 0;
    let mut context = Context {
        helm,
        store: DataStore::new(LazyCluster::new(connection)),
        managed: false,
        inherited: false,
    };
    match cli.command {
        Command::Apply { force, run } => return act(context, &run, Verb::Apply { force }, reporter).await,
        Command::Uninstall(run) => return act(context, &run, Verb::Uninstall, reporter).await,
        Command::Check(run) => return act(context, &run, Verb::Check, reporter).await,
        Command::Plan(args) => {
            let declarations = preview(&mut context, &args.selection)?;
            return plan::run(&context, &declarations, &args, reporter).await;
        }
        Command::Template(args) => {
            let declarations = preview(&mut context, &args.selection)?;
            template::run(&context, &declarations, &args).await?;
        }
        Command::Lock(args) => {
            let declarations = preview(&mut context, &args.render.selection)?;
            code = stop::unless_requested(lock::run(&context, &declarations, &args)).await?;
        }
        Command::PostRender { image_lock, allow_unlocked } => post_render::run(&image_lock, !allow_unlocked)?,
        Command::Bundle(BundleCommand::Pack { out, render }) => {
            let declarations = preview(&mut context, &render.selection)?;
            stop::unless_requested(bundle::pack(&context, &declarations, &render.assumptions(), &out))
                .await?;
        }
        Command::Bundle(BundleCommand::Push(args)) => {
            let destination = Destination {
                registry: &args.registry,
                plain_http: args.plain_http,
                credentials: args.credentials.load()?,
            };
            stop::unless_requested(bundle::push(&args.tar, destination, args.lock_out.as_deref())).await?;
        }
        Command::Outdated { output, selection } => {
            let declarations = select(&mut context, &selection, true)?;
            return stop::unless_requested(outdated::run(&context, &declarations, output, reporter)).await;
        }
        Command::Rbac { service_account, render } => {
            let declarations = preview(&mut context, &render.selection)?;
            rbac::run(&context, &declarations, &render, service_account.as_deref()).await?;
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "job-runner", &mut script);
            ui::data(&String::from_utf8_lossy(&script))?;
        }
    }
    reporter.done(if code == 0 { "done" } else { "changes were found" });
    Ok(code)
}

/// Releases for a command that installs nothing, so that their exports may not exist yet.
fn preview(context: &mut Context, selection: &Selection) -> Result<Vec<Declaration>> {
    let declarations = select(context, selection, true)?;
    declarations.iter().for_each(|declared| context.store.expect_export(&declared.chart));
    Ok(declarations)
}

async fn act(context: Context, args: &RunArgs, verb: Verb, reporter: &Reporter) -> Result<u8> {
    let mut context = Context { managed: args.managed, inherited: args.inherited, ..context };
    let declarations = select(&mut context, &args.selection, verb != Verb::Uninstall)?;
    for declared in &declarations {
        context.store.register_job_secrets(&declared.chart, context.managed).await;
    }
    batch::run(&context, declarations, verb, reporter).await
}

/// Every release is validated before any is touched.
fn select(context: &mut Context, selection: &Selection, needs_chart: bool) -> Result<Vec<Declaration>> {
    let declarations = selection.declarations(&mut context.store, needs_chart)?;
    let caller = if context.managed { Caller::Operator } else { Caller::CommandLine };
    for declared in &declarations {
        let checked =
            if needs_chart { validate(&declared.chart, caller) } else { validate_release(&declared.chart) };
        checked.map_err(|invalid| match declared.origin.as_str() {
            "" => Failure::invalid(invalid.problem, "correct the command line"),
            origin => Failure::invalid(invalid.to_string(), "correct that field").within(origin),
        })?;
    }
    Ok(declarations)
}
