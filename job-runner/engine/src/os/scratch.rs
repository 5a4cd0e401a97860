//! Temporary files. They may hold values and manifests, and outlive a SIGKILL, so only their owner can read them.

use std::{
    fs::{File, Permissions},
    io::{self, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::Path,
};

pub use tempfile::TempDir;

pub fn folder() -> io::Result<TempDir> {
    folder_in(&std::env::temp_dir())
}

pub fn folder_in(parent: &Path) -> io::Result<TempDir> {
    tempfile::Builder::new()
        .prefix("job-runner-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(parent)
}

/// One that has no name.
pub fn file() -> io::Result<File> {
    tempfile::tempfile()
}

/// For a file in a [`folder`] that may hold secrets.
pub fn write(path: &Path, content: impl AsRef<[u8]>) -> io::Result<()> {
    File::options().write(true).create_new(true).mode(0o600).open(path)?.write_all(content.as_ref())
}
