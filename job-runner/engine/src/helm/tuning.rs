//! Settings that make one run of helm cheaper, and change nothing that it does.

use std::io;

use tokio::process::Command;

use crate::os::{scratch, usage};

/// Of a chart's files and its values. With more, helm's start is not what costs.
const SMALL_INPUT: usize = 256 << 10;

/// A discovery cache for one helm, which without one asks the API server nine times in an upgrade.
pub struct DiscoveryCache(scratch::TempDir);

impl DiscoveryCache {
    pub fn for_command(command: &mut Command) -> io::Result<Self> {
        let folder = scratch::folder()?;
        command.env("KUBECACHEDIR", folder.path().join("cache"));
        Ok(Self(folder))
    }

    /// Call it after changing a CRD under helm.
    pub fn clear(&self) -> io::Result<()> {
        match std::fs::remove_dir_all(self.0.path().join("cache")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }
}

/// With a small chart, a sixth of helm's CPU time is garbage collection while it starts. This trades some 20 MiB for that.
pub fn collect_garbage_less(command: &mut Command, input_bytes: usize) {
    if input_bytes < SMALL_INPUT && ["GOGC", "GOMEMLIMIT"].iter().all(|name| std::env::var_os(name).is_none())
    {
        command.env("GOGC", "400");
        // A small chart can render much.
        command.envs(usage::memory_limit().map(|limit| ("GOMEMLIMIT", (limit / 2).to_string())));
    }
}
