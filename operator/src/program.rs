//! The process: its command line, log, listeners and signals.

use std::{error::Error, io::Write, process::ExitCode, sync::Arc};

use clap::{Parser, Subcommand};
use helm_job_api::inbox::Signer;
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::OnceCell,
};
use tracing_subscriber::{EnvFilter, filter::filter_fn, prelude::*};

use crate::{
    clock::Clock,
    cluster::policies,
    context::Context,
    controller::{self, leader},
    model,
    serve::{self, metrics, probes},
    settings::{LogFormat, Settings},
};

/// Turns HelmChart and HelmPipeline resources into hardened Kubernetes Jobs.
#[derive(Parser)]
#[command(version, args_conflicts_with_subcommands = true)]
pub struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    pub settings: Settings,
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

/// `RUST_LOG` chooses among our own lines only: libraries log whole answers, with every tenant's values in them.
fn start_logging(format: LogFormat) {
    let chosen = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info"));
    let our_own = filter_fn(|line| line.target().starts_with("helm_job_"));
    let logs =
        tracing_subscriber::fmt().with_env_filter(chosen).with_ansi(false).with_writer(std::io::stderr);
    match format {
        LogFormat::Json => {
            logs.json().flatten_event(true).with_span_list(false).finish().with(our_own).init()
        }
        LogFormat::Text => logs.finish().with(our_own).init(),
    }
}

async fn connect() -> Result<kube::Client, Box<dyn Error>> {
    let builder = kube::client::ClientBuilder::try_from(kube::Config::infer().await?)?;
    Ok(builder.with_layer(&tower::util::MapResponseLayer::new(model::reserved_key::defuse)).build())
}

#[tokio::main(flavor = "current_thread")]
async fn operate(settings: Settings) -> Result<(), Box<dyn Error>> {
    start_logging(settings.log_format);
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let client = connect()
        .await
        .map_err(|error| format!("cannot find a cluster: {error}\nhint: run in a pod, or set KUBECONFIG"))?;
    let settings = settings.with_environment(client.default_namespace());
    settings.check_install()?;
    if settings.require_approve_verb {
        policies::require_verb(&client).await?;
    }
    let probes = serve::listen("--health-probe-bind-address", &settings.health_probe_bind_address).await?;
    let metrics = serve::listen("--metrics-bind-address", &settings.metrics_bind_address).await?;
    let context = Arc::new(Context::new(client, settings, Clock::System, Signer::generate()));
    let lease = OnceCell::new();
    // Every step can be taken again from status, so stopping needs no draining.
    let result = tokio::select! {
        () = controller::run(&context, &lease) => Err("lost the Lease, so another replica may be acting\nhint: a restart rejoins the election".into()),
        problem = probes::keep_contact(&context) => Err(problem.into()),
        served = serve::serve(probes, probes::routes(&context)) => served.map_err(Into::into),
        served = serve::serve(metrics, metrics::routes(&context)) => served.map_err(Into::into),
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    };
    if let Some(lease) = lease.get() {
        leader::hand_over(lease).await;
    }
    result
}

pub fn main() -> ExitCode {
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
