//! Running a program that nobody has approved, where it can neither read the Job's token nor use any other.
//!
//! It may read the image and the Job's files, and write to a temporary folder. It has no network, and cannot look
//! into other processes. Where the kernel cannot see to that, the program does not start.

#[cfg(target_os = "linux")]
mod linux;

use std::{
    ffi::OsString,
    io,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
};

#[cfg(target_os = "linux")]
use linux::enter;
use tokio::process::Command;

use super::scratch::{self, TempDir};

/// The first argument of the process that enters the sandbox, and then becomes the program.
pub const VERB: &str = "__sandbox";
const COMMON_FOLDER: &str = "/tmp";

#[cfg(not(target_os = "linux"))]
fn enter(_: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Whether nothing that the runner or helm reads or writes is in `/tmp`, as the operator sets such a Job up.
fn is_common_folder_free() -> bool {
    let own = [
        Some(scratch::root()),
        Some(std::env::temp_dir()),
        std::env::home_dir(),
        std::env::current_dir().ok(),
    ];
    let is_elsewhere = |folder: PathBuf| folder.canonicalize().is_ok_and(|it| !it.starts_with(COMMON_FOLDER));
    own.into_iter().all(|folder| folder.is_some_and(is_elsewhere))
}

/// A command that runs `program` in the sandbox, and a folder to keep for as long as it runs.
pub fn command(program: &Path) -> io::Result<(Command, TempDir)> {
    let own_folder = scratch::folder()?;
    let writable = if is_common_folder_free() { Path::new(COMMON_FOLDER) } else { own_folder.path() };
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(VERB).arg(writable).arg(program);
    Ok((command, own_folder))
}

/// Returns only if the program was not started. `args` are those after [`VERB`].
pub fn run(args: &[OsString]) -> io::Error {
    let [writable, program, args @ ..] = args else { return io::ErrorKind::InvalidInput.into() };
    if let Err(error) = enter(writable.as_ref()) {
        return io::Error::other(format!("it was not started, as this node cannot sandbox it: {error}"));
    }
    let mut command = std::process::Command::new(program);
    command.args(args).current_dir(writable).env("HOME", writable).env("TMPDIR", writable);
    io::Error::other(format!("cannot start `{}`: {}", program.display(), command.exec()))
}
