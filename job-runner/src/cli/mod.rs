//! The command line.

mod selection;

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
pub use selection::Selection;

use crate::cluster::ClusterArgs;

/// Runs Helm safely: CRDs first, guards before any write, recovery without uninstalling.
#[derive(Parser)]
#[command(
    name = "job-runner",
    version,
    after_help = "\
Examples:
  job-runner apply -f app.yaml
  job-runner apply web oci://registry.example.com/charts/web --version 1.2.3 --values prod.yaml
  job-runner plan -f releases/ --exit-code

Exit codes:
  0 done   1 failed   2 invalid input   3 refused by a guard   4 changes found"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Write the last report, as JSON, to this file
    #[arg(long, global = true, value_name = "PATH", help_heading = "Output")]
    pub report: Option<PathBuf>,
    /// The helm program
    #[arg(
        long,
        global = true,
        env = "HELM_BIN",
        default_value = "helm",
        value_name = "PATH",
        help_heading = "Cluster"
    )]
    pub helm: PathBuf,
    #[command(flatten)]
    pub cluster: ClusterArgs,
}

#[derive(Subcommand)]
pub enum Command {
    /// Install or upgrade releases; with unchanged inputs, do nothing
    #[command(after_help = "\
Examples:
  job-runner apply -f app.yaml -f secrets.yaml -n shop
  job-runner apply web ./chart --set replicas=3 --image-lock images.yml
  job-runner apply nats nats/nats --version '~1.2' --create-namespace -n nats")]
    Apply {
        /// Make a new revision even if nothing changed
        #[arg(long)]
        force: bool,
        #[command(flatten)]
        run: RunArgs,
    },
    /// Uninstall releases, last first; CRDs and namespaces stay
    #[command(
        after_help = "Examples:\n  job-runner uninstall -f app.yaml\n  job-runner uninstall web -n shop"
    )]
    Uninstall(RunArgs),
    /// Compare live objects with their release, as spec.interval does
    #[command(after_help = "Example:\n  job-runner check -f app.yaml --output json")]
    Check(RunArgs),
    //COMMANDS
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(job-runner completions bash)")]
    Completions { shell: clap_complete::Shell },
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Output {
    #[default]
    Text,
    Json,
}

#[derive(Args)]
pub struct RunArgs {
    /// With json, print one report line for each release
    #[arg(short, long, value_enum, default_value_t, help_heading = "Output")]
    pub output: Output,
    /// Set by the operator: the HelmChart owns its release
    #[arg(long, hide = true)]
    pub managed: bool,
    /// Set by the operator for a HelmChart that Kloudlite's operator ran before
    #[arg(long, hide = true, requires = "managed")]
    pub inherited: bool,
    #[command(flatten)]
    pub selection: Selection,
}
