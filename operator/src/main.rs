//! Turns HelmChart resources into hardened Jobs. It never runs helm and never reads a chart.
//!
//! ```text
//! cluster::cache ─▶ controller ─▶ reconcile ─▶ decide (pure) ─▶ Step
//!       ▲                             │
//!       └──── API server ◀────────────┘ status, Jobs, grants, Events
//! ```

mod cluster;
mod controller;
mod decide;
#[cfg(test)]
mod fixtures;
mod job;
mod names;
mod probes;
mod reconcile;
mod settings;
mod slots;
mod stored;
mod work_queue;

use std::{error::Error, io::Write, process::ExitCode};

use clap::{Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use crate::{controller::Controller, settings::Settings};

/// Turns HelmChart resources into hardened Kubernetes Jobs.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Subcommand)]
enum Command {
    /// Print the CustomResourceDefinitions.
    Crds,
}

fn crds() -> String {
    let document = |definition| serde_saphyr::to_string(&definition).expect("JSON is valid YAML");
    helm_job_api::crd::definitions().map(|definition| format!("---\n{}", document(definition))).concat()
}

#[tokio::main(flavor = "current_thread")]
async fn operate(settings: Settings) -> Result<(), Box<dyn Error>> {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info"));
    tracing_subscriber::fmt().with_env_filter(filter).with_ansi(false).with_writer(std::io::stderr).init();
    let client = kube::Client::try_default()
        .await
        .map_err(|error| format!("cannot find a cluster: {error}\nhint: run in a pod, or set KUBECONFIG"))?;
    let settings = settings.with_environment(client.default_namespace());
    let probes = probes::listen(&settings.health_probe_bind_address).await?;
    let controller = Controller::new(client, settings);
    let probes = probes::serve(probes, controller.context());
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // Every step can be taken again from status, so stopping needs no draining.
    tokio::select! {
        () = controller.run() => {}
        served = probes => served?,
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    Ok(())
}

fn main() -> ExitCode {
    let cli = Cli::parse();
    let result = match cli.command {
        Some(Command::Crds) => std::io::stdout().write_all(crds().as_bytes()).map_err(Into::into),
        None => operate(cli.settings),
    };
    if let Err(error) = result {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_charts_crds_are_fresh() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/helm-job-operator/crds/crds.yaml");
        let committed = std::fs::read_to_string(path).unwrap();
        assert!(committed.trim_end() == super::crds().trim_end(), "{path} is stale; run `make manifests`");
    }
}
