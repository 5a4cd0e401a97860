//! Files that a command writes for the user. They appear whole or not at all.

use std::{
    fs::Permissions,
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use job_runner_core::{Failure, Result};
use tempfile::NamedTempFile;

use crate::os::terminal;

pub struct OutputFile {
    path: PathBuf,
    draft: NamedTempFile,
}

fn cannot_write(path: &Path, error: std::io::Error) -> Failure {
    Failure::invalid(
        format!("cannot write {}: {error}", path.display()),
        "check that its folder exists, is writable and has room",
    )
}

impl OutputFile {
    pub fn create(path: &Path) -> Result<Self> {
        // Through a link, and never in place of a device or a pipe.
        let target = path.canonicalize().unwrap_or(std::path::absolute(path)?);
        let permissions = match target.metadata() {
            Ok(existing) if existing.is_file() => existing.permissions(),
            Ok(_) => return Err(cannot_write(path, std::io::Error::other("it is not a regular file"))),
            Err(_) => Permissions::from_mode(0o666),
        };
        let draft =
            tempfile::Builder::new().permissions(permissions).tempfile_in(target.parent().unwrap_or(&target));
        Ok(Self { draft: draft.map_err(|error| cannot_write(path, error))?, path: target })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.draft.write_all(bytes).map_err(|error| cannot_write(&self.path, error))
    }

    pub fn finish(self) -> Result<()> {
        self.draft.persist(&self.path).map(drop).map_err(|error| cannot_write(&self.path, error.error))
    }
}

/// To a file, or with no path or `-`, to stdout.
pub fn write_text(path: Option<&Path>, text: &str) -> Result<()> {
    let Some(path) = path.filter(|path| *path != Path::new("-")) else { return terminal::data(text) };
    let mut file = OutputFile::create(path)?;
    file.write(text.as_bytes())?;
    file.finish()
}
