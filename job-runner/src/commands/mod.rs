//! One file for each command.

mod batch;

use clap::CommandFactory;
use helm_job_api::validate::{Caller, validate, validate_release};

use self::batch::Verb;
use crate::{
    Failure, Result,
    cli::{Cli, Command, RunArgs, Selection},
    cluster::LazyCluster,
    context::Context,
    helm::Helm,
    input::{Sources, Target},
    reporter::Reporter,
    ui,
};

/// Gives the exit code.
pub async fn run(cli: Cli, reporter: &Reporter) -> Result<u8> {
    let helm = Helm::new(cli.helm, cli.cluster.clone());
    let context = Context {
        helm,
        sources: Sources::new(LazyCluster::new(cli.cluster)),
        managed: false,
        inherited: false,
    };
    match cli.command {
        Command::Apply { force, run } => act(context, &run, Verb::Apply { force }, reporter).await,
        Command::Uninstall(run) => act(context, &run, Verb::Uninstall, reporter).await,
        Command::Check(run) => act(context, &run, Verb::Check, reporter).await,
        //DISPATCH
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "job-runner", &mut script);
            ui::data(&String::from_utf8_lossy(&script)).map(|()| 0)
        }
    }
}

async fn act(context: Context, args: &RunArgs, verb: Verb, reporter: &Reporter) -> Result<u8> {
    let mut context = Context { managed: args.managed, inherited: args.inherited, ..context };
    let targets = select(&mut context, &args.selection, verb != Verb::Uninstall)?;
    batch::run(&context, targets, verb, reporter).await
}

/// Every release is validated before any is touched.
fn select(context: &mut Context, selection: &Selection, needs_chart: bool) -> Result<Vec<Target>> {
    let targets = selection.targets(&mut context.sources, needs_chart)?;
    let caller = if context.managed { Caller::Operator } else { Caller::CommandLine };
    for target in &targets {
        let checked =
            if needs_chart { validate(&target.chart, caller) } else { validate_release(&target.chart) };
        checked.map_err(|invalid| match target.origin.as_str() {
            "" => Failure::invalid(invalid.problem, "correct the command line"),
            origin => Failure::invalid(invalid.to_string(), "correct that field").within(origin),
        })?;
    }
    Ok(targets)
}
