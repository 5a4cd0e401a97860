//! The helm program: finding it, telling 3 from 4, and running it.

pub mod bridge;
mod errors;
mod query;
pub mod tuning;
mod version;

use std::{rc::Rc, time::Duration};
use tokio_util::sync::CancellationToken;

pub use errors::{NOT_READY_HINT, classify, error_text, left_wait_early, server_warning};
use helm_job_api::{HelmChart, Reason, duration};
use job_runner_core::{Failure, Result};
pub use query::Query;
use tokio::{process::Command, sync::OnceCell};
use version::{OLDEST_3, OLDEST_4, Version};

use crate::{
    cluster::Connection,
    os::{
        Cancellation,
        process::{Finished, Process},
    },
    transaction::access::WriteAccess,
};

/// For commands that wait for nothing in the cluster.
pub const LOCAL_TIMEOUT: Duration = Duration::from_secs(300);
const INSTALL_HINT: &str = "install the newest Helm 3 or 4, or name it with --helm or HELM_BIN";

#[derive(Clone, Copy)]
struct Build {
    is_v4: bool,
    has_known_wait: bool,
}

#[derive(Clone)]
pub struct Helm {
    connection: Connection,
    build: Rc<OnceCell<Build>>,
    cancellation: Cancellation,
    stop: CancellationToken,
}

impl Helm {
    pub fn new(connection: Connection, cancellation: Cancellation) -> Self {
        Self { connection, build: Rc::default(), cancellation, stop: CancellationToken::new() }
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

    /// Refuses a helm that is missing, or too old for the guards. Call it before a command does anything.
    pub async fn require_supported(&self) -> Result<()> {
        self.is_v4().await.map(drop)
    }

    /// Fails for a helm that is not supported.
    pub async fn is_v4(&self) -> Result<bool> {
        Ok(self.build().await?.is_v4)
    }

    /// Whether its `--wait` has the rules of [`job_runner_core::health::kstatus`].
    pub async fn has_known_wait(&self) -> Result<bool> {
        Ok(self.build().await?.has_known_wait)
    }

    async fn build(&self) -> Result<Build> {
        // Starting helm only to ask would slow every run.
        let detect = async || {
            let built = version::build_info(&self.connection.helm).unwrap_or_default();
            let major = match version::supported_major(&built) {
                Some(major) => major,
                None => self.ask_version().await?.major,
            };
            Ok(Build { is_v4: major == 4, has_known_wait: version::has_known_wait(&built) })
        };
        self.build.get_or_try_init(detect).await.copied()
    }

    async fn ask_version(&self) -> Result<Version> {
        let finished = self.run(self.command(Query::Version), LOCAL_TIMEOUT).await?;
        let problem = match Version::parse(&String::from_utf8_lossy(&finished.stdout)) {
            Some(old) if old.is_too_old() => {
                format!(
                    "is Helm {old}, and the oldest that the guards work with are {OLDEST_3} and {OLDEST_4}"
                )
            }
            Some(version @ Version { major: 3 | 4, .. }) => return Ok(version),
            _ => "is not Helm 3 or 4".into(),
        };
        let message = format!("`{}` {problem}", self.connection.helm.display());
        Err(Failure::new(Reason::HelmFailed, message, INSTALL_HINT).retryable(false))
    }

    pub async fn is_4_0_or_4_1(&self) -> Result<bool> {
        Ok(matches!(self.ask_version().await?, Version { major: 4, minor: 0 | 1, .. }))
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
