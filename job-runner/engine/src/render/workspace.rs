//! What a run renders with.

use std::rc::Rc;

use job_runner_core::Result;

use crate::{
    cluster::Remote,
    helm::Helm,
    input::{DataStore, Declaration},
    os::{Cancellation, Progress},
    source::{Downloads, FetchContext},
};

pub struct Workspace<'a> {
    pub helm: Helm,
    pub store: &'a DataStore,
    pub downloads: &'a Downloads,
    pub progress: Progress,
    pub cancellation: Cancellation,
    /// Set by [`Self::aimed_at`] a release in another cluster.
    pub remote: Option<Rc<Remote>>,
}

impl Workspace<'_> {
    pub fn fetch_context(&self) -> FetchContext<'_> {
        let Self { helm, store, downloads, progress, cancellation, .. } = self;
        FetchContext { helm, store, downloads, progress, cancellation }
    }

    /// For one release among others: its warnings, its processes and its stop are its own.
    pub fn for_run(&self, progress: Progress) -> Self {
        let cancellation = self.cancellation.child();
        Self {
            helm: self.helm.for_run(cancellation.clone()),
            store: self.store,
            downloads: self.downloads,
            progress,
            cancellation,
            remote: self.remote.clone(),
        }
    }

    /// The same, with a helm for the release's cluster.
    pub async fn aimed_at(&self, declared: &Declaration) -> Result<Self> {
        let remote = self.store.remote(declared).await?;
        let connection = remote.as_ref().map_or(&self.store.home.connection, |remote| &remote.connection);
        Ok(Self {
            helm: self.helm.connected_by(connection),
            store: self.store,
            downloads: self.downloads,
            progress: self.progress.clone(),
            cancellation: self.cancellation.clone(),
            remote,
        })
    }
}
