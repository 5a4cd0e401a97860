//! The sandbox on Linux: Landlock for files and other processes, and seccomp for the network.

use std::{
    io,
    path::{Path, PathBuf},
};

use helm_job_api::job_vars::FILES_FOLDER;
use landlock::{
    ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, RulesetStatus,
    path_beneath_rules,
};
use nix::libc;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

/// Older kernels enforce the part that they know, which always covers reading and writing.
const LANDLOCK: ABI = ABI::V3;
/// Landlock itself closes the memory, variables and descriptors of processes outside the sandbox.
const READABLE_MOUNTS: [&str; 3] = [FILES_FOLDER, "/proc", "/sys"];
const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];
/// Marks the system calls of the x32 ABI, which seccomp takes for the same architecture.
const X32: i64 = 0x4000_0000;

/// Holds for this thread and all that it starts, for good.
pub fn enter(writable: &Path) -> io::Result<()> {
    let mounts = mount_points(&std::fs::read_to_string("/proc/self/mountinfo")?);
    let mut readable = Vec::from(READABLE_MOUNTS.map(PathBuf::from));
    add_unmounted(Path::new("/"), &mounts, &mut readable);
    if restrict_files(&readable, writable).map_err(io::Error::other)? == RulesetStatus::NotEnforced {
        return Err(io::Error::other("its kernel or container runtime has no Landlock"));
    }
    forbid_sockets().map_err(io::Error::other)
}

fn mount_points(mountinfo: &str) -> Vec<PathBuf> {
    let escapes = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];
    let unescaped =
        |path: &str| escapes.iter().fold(path.to_owned(), |path, (from, to)| path.replace(from, to));
    let paths = mountinfo.lines().filter_map(|line| line.split(' ').nth(4));
    paths.filter(|path| *path != "/").map(|path| unescaped(path).into()).collect()
}

/// Adds all beneath `folder` that is the image's own. Whatever is mounted into a pod may be a credential.
fn add_unmounted(folder: &Path, mounts: &[PathBuf], found: &mut Vec<PathBuf>) {
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        let path = entry.path();
        // A rule for a link would hold for its target.
        if path.is_symlink() || mounts.contains(&path) {
            continue;
        }
        if mounts.iter().any(|mount| mount.starts_with(&path)) {
            add_unmounted(&path, mounts, found);
        } else {
            found.push(path);
        }
    }
}

fn restrict_files(readable: &[PathBuf], writable: &Path) -> Result<RulesetStatus, RulesetError> {
    let status = Ruleset::default()
        .handle_access(AccessFs::from_all(LANDLOCK))?
        .create()?
        .add_rules(path_beneath_rules(["/"], AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(readable, AccessFs::from_read(LANDLOCK)))?
        .add_rules(path_beneath_rules(DEVICES, AccessFs::from_file(LANDLOCK)))?
        .add_rules(path_beneath_rules([writable], AccessFs::from_all(LANDLOCK)))?
        .restrict_self()?;
    Ok(status.ruleset)
}

fn forbid_sockets() -> Result<(), seccompiler::Error> {
    let calls = [libc::SYS_socket, libc::SYS_io_uring_setup].into_iter().flat_map(|call| [call, call | X32]);
    let filter = SeccompFilter::new(
        calls.map(|call| (call, Vec::new())).collect(),
        SeccompAction::Allow,
        SeccompAction::Errno(libc::EACCES as u32),
        std::env::consts::ARCH.try_into()?,
    )?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::scratch;

    #[test]
    fn neither_a_mount_nor_a_folder_above_it_nor_a_link_is_readable() {
        let root = scratch::folder().unwrap();
        let at = |path: &str| root.path().join(path);
        for folder in ["usr/bin", "run/lock", "run/the secrets/token"] {
            std::fs::create_dir_all(at(folder)).unwrap();
        }
        std::os::unix::fs::symlink(at("run"), at("link")).unwrap();
        let mountinfo =
            format!("1 0 0:1 / / rw\n2 1 0:2 / {}/run/the\\040secrets ro\n", root.path().display());
        let mut found = Vec::new();
        add_unmounted(root.path(), &mount_points(&mountinfo), &mut found);
        found.sort();
        assert_eq!(found, [at("run/lock"), at("usr")]);
    }
}
