//! What a command remembers of its cluster, so that its programs can be [pinned](super::pinned) to it.

use std::sync::OnceLock;

use tokio_util::task::AbortOnDropHandle;

use super::kubeconfig::{Kubeconfig, Plugin, Server, User};
use crate::os::scratch;

/// What a command has chosen.
#[derive(Default)]
pub struct Pinned {
    pub(super) at_start: OnceLock<AtStart>,
    /// Set once it has connected.
    pub(super) access: OnceLock<Access>,
}

/// The user's kubeconfig when the command began.
pub(super) struct AtStart {
    pub has_files: bool,
    pub config: Result<Kubeconfig, String>,
}

/// How another program reaches the same server as the same user.
pub(super) struct Access {
    pub server: Server,
    pub user: User,
    pub _lent: Option<LentLogin>,
}

/// See [`lending`](super::lending).
pub struct LentLogin {
    pub plugin: Plugin,
    pub _folder: scratch::TempDir,
    pub _server: AbortOnDropHandle<()>,
}
