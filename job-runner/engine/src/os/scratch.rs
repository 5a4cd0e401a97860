//! Temporary files. They may hold values and manifests, and outlive a SIGKILL, so only their owner can read them.

use std::{
    fs::{File, Permissions},
    io::{self, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

pub use tempfile::TempDir;

/// In a Job: a folder for the runner alone. `/tmp` is the scripts'.
pub const FOLDER_VARIABLE: &str = "HELM_JOB_SCRATCH";

/// Where [`folder`] makes them.
pub fn root() -> PathBuf {
    std::env::var_os(FOLDER_VARIABLE)
        .filter(|path| !path.is_empty())
        .map_or_else(std::env::temp_dir, Into::into)
}

pub fn folder() -> io::Result<TempDir> {
    folder_in(&root())
}

pub fn folder_in(parent: &Path) -> io::Result<TempDir> {
    // The dot keeps it from a script's `rm -r "$TMPDIR"/*`.
    tempfile::Builder::new()
        .prefix(".job-runner-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(parent)
}

/// One that has no name.
pub fn file() -> io::Result<File> {
    tempfile::tempfile_in(root())
}

/// For a file in a [`folder`] that may hold secrets.
pub fn write(path: &Path, content: impl AsRef<[u8]>) -> io::Result<()> {
    File::options().write(true).create_new(true).mode(0o600).open(path)?.write_all(content.as_ref())
}
