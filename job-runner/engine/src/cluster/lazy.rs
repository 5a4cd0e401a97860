//! Connecting to the cluster that was chosen.

use job_runner_core::Result;
use kube::client::retry::RetryPolicy;
use tokio::sync::OnceCell;

use super::{Reader, config::Connection, pinned_state::Access, transport::Transport};

/// Connects on first use, because some commands need no cluster.
#[derive(Clone)]
pub struct LazyCluster {
    pub connection: Connection,
    /// A failure stays too, so that a failed login is not repeated for each release.
    cluster: OnceCell<Result<Reader>>,
}

impl LazyCluster {
    /// Reads the kubeconfig at once, before any program of the user's can change it.
    pub fn new(connection: Connection) -> Self {
        connection.at_start();
        Self { connection, cluster: OnceCell::new() }
    }

    async fn connect(&self) -> Result<Reader> {
        let choice = self.connection.choose()?;
        let transport = Transport::open(&choice, &self.connection).await?;
        let _ = self.connection.pinned.access.set(Access::new(&choice, &transport)?);
        Ok(Reader {
            client: transport.clone().into_client(&choice.user, Some(RetryPolicy::server_retry()))?,
            client_without_retries: transport.into_client(&choice.user, None)?,
            clock_offset: Default::default(),
            reservations: Default::default(),
            resources: Default::default(),
            absent_namespace: Default::default(),
            is_never_ready: Default::default(),
            apis_seen_down: Default::default(),
            warnings: Default::default(),
        })
    }

    pub async fn get(&self) -> Result<&Reader> {
        self.cluster.get_or_init(|| Box::pin(self.connect())).await.as_ref().map_err(Clone::clone)
    }
}
