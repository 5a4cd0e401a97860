//! What every release of one invocation shares.

use crate::{Result, cluster::Cluster, helm::Helm, input::DataStore};

pub struct Context {
    pub helm: Helm,
    pub store: DataStore,
    /// Whether the operator started this run, so that the HelmChart owns its release.
    pub managed: bool,
    /// Whether the HelmChart comes from Kloudlite, whose releases and exports carry no mark of their owner.
    pub inherited: bool,
}

impl Context {
    pub async fn cluster(&self) -> Result<&Cluster> {
        self.store.cluster.get().await
    }
}
