//! The helm program: finding it, telling 3 from 4, and running it.

pub mod bridge;
mod errors;
mod query;
pub mod tuning;

use std::{path::Path, rc::Rc, time::Duration};
use tokio_util::sync::CancellationToken;

pub use errors::{classify, error_text};
use helm_job_api::{HelmChart, Reason, duration};
use job_runner_core::{Failure, Result};
use object::{Object, ObjectSection};
pub use query::Query;
use tokio::{process::Command, sync::OnceCell};

use crate::{
    cluster::Connection,
    os::{
        Cancellation,
        process::{Finished, Process, find_on_path},
    },
    transaction::access::WriteAccess,
};

/// For commands that wait for nothing in the cluster.
pub const LOCAL_TIMEOUT: Duration = Duration::from_secs(300);
const INSTALL_HINT: &str = "install Helm 3.19 or 4, or name it with --helm or HELM_BIN";

#[derive(Clone)]
pub struct Helm {
    connection: Connection,
    is_v4: Rc<OnceCell<bool>>,
    cancellation: Cancellation,
    stop: CancellationToken,
}

/// Starting helm only to ask would slow every run, and Go records the main module in the binary.
fn is_v4_by_build_info(program: &Path) -> Option<bool> {
    let file = if program.components().count() > 1 { program.into() } else { find_on_path(program)? };
    let cache = object::ReadCache::new(std::fs::File::open(file).ok()?);
    let binary = object::File::parse(&cache).ok()?;
    let section =
        binary.section_by_name(".go.buildinfo").or_else(|| binary.section_by_name("__go_buildinfo"))?;
    let info = String::from_utf8_lossy(section.data().ok()?);
    [(3, false), (4, true)]
        .into_iter()
        .find(|(major, _)| info.contains(&format!("path\thelm.sh/helm/v{major}/")))
        .map(|(_, is_v4)| is_v4)
}

impl Helm {
    pub fn new(connection: Connection, cancellation: Cancellation) -> Self {
        Self { connection, is_v4: Rc::default(), cancellation, stop: CancellationToken::new() }
    }

    /// The same helm, whose processes belong to another run.
    pub fn for_run(&self, cancellation: Cancellation) -> Self {
        Self { cancellation, ..self.clone() }
    }

    /// The same helm, for another cluster.
    pub fn connected_by(&self, connection: &Connection) -> Self {
        Self { connection: connection.clone(), ..self.clone() }
    }

    /// The same helm, whose processes can be stopped while their run goes on.
    pub fn until(&self, stop: CancellationToken) -> Self {
        Self { stop, ..self.clone() }
    }

    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    pub async fn is_v4(&self) -> Result<bool> {
        let detect = async || {
            if let Some(is_v4) = is_v4_by_build_info(&self.connection.helm) {
                return Ok(is_v4);
            }
            let finished = self.run(self.command(Query::Version), LOCAL_TIMEOUT).await?;
            match finished.stdout.trim_ascii_start() {
                [b'v', major @ (b'3' | b'4'), b'.', ..] => Ok(*major == b'4'),
                _ => {
                    let message = format!("`{}` is not Helm 3 or 4", self.connection.helm.display());
                    Err(Failure::new(Reason::HelmFailed, message, INSTALL_HINT).retryable(false))
                }
            }
        };
        self.is_v4.get_or_try_init(detect).await.copied()
    }

    /// From 4.2 on, a post-renderer gets documents that are trimmed as far as they ever will be.
    pub async fn trims_after_post_rendering(&self) -> Result<bool> {
        let finished = self.run(self.command(Query::Version), LOCAL_TIMEOUT).await?;
        let version = finished.stdout.trim_ascii_start();
        Ok(version.starts_with(b"v4.0.") || version.starts_with(b"v4.1."))
    }

    pub fn command(&self, query: Query) -> Command {
        self.with_args(query.args())
    }

    pub fn release_command(&self, query: Query, chart: &HelmChart) -> Command {
        on_release(self.command(query), chart)
    }

    pub(crate) fn writing_command(&self, _: &WriteAccess, args: &[&str], chart: &HelmChart) -> Command {
        on_release(self.with_args(args), chart)
    }

    fn with_args(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.connection.helm);
        // Debug output holds values and manifests.
        command.args(args).env_remove("HELM_DEBUG");
        // No shared discovery cache: another helm on this machine may put back what was served before our CRDs.
        command.env("KUBECACHEDIR", "/dev/null/none");
        command
    }

    pub async fn run(&self, mut command: Command, limit: Duration) -> Result<Finished> {
        let _kubeconfig = self.connection.direct_helm(&mut command)?;
        let process = Process { stop: self.stop.clone(), ..Process::new(command, limit) };
        process.run(&self.cancellation, Reason::HelmFailed, INSTALL_HINT).await
    }
}

/// Names the release, and the time limit for each of its hooks and waits.
fn on_release(mut command: Command, chart: &HelmChart) -> Command {
    command.args([chart.release_name(), "--namespace", chart.release_namespace()]);
    command.args(["--timeout", &duration::format(chart.spec.step_timeout())]);
    command
}

/// Helm applies `timeout` to each hook and wait by itself; this only ends a helm that hangs.
pub fn backstop(timeout: Duration) -> Duration {
    timeout * 10 + LOCAL_TIMEOUT
}
