//! Telling a submodule that has not been checked out from a folder that is only empty.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use helm_job_api::Reason;
use job_runner_core::{Failure, Result};

use super::remote::git;
use crate::os::{
    Cancellation,
    process::{Process, is_on_path},
};

/// What starts the entry of a submodule in git's listings.
const MODE: &str = "160000 ";
const LISTING_TIME: Duration = Duration::from_secs(60);
/// Of links and missing folders together. Links may loop.
const RESOLVING_STEPS: usize = 256;

/// The paths of the submodules in the output of `git ls-tree -z` or `git ls-files --stage -z`.
pub fn listed_in(listing: &str) -> impl Iterator<Item = &str> {
    listing.split('\0').filter_map(|entry| Some(entry.strip_prefix(MODE)?.split_once('\t')?.1))
}

pub fn not_fetched(path: &str) -> Failure {
    let message = format!("the chart needs the submodule `{path}`, which chart.git does not fetch");
    let hint = "commit its files, make it a dependency from a repository, or name its own repository in chart.url; \
        list it in .helmignore if the chart does not need it";
    Failure::new(Reason::ChartNotFound, message, hint)
}

/// The real path of `place` or, if that does not exist, of the first thing on the way there that does not.
pub fn resolve(place: &Path) -> Option<PathBuf> {
    let mut place = std::path::absolute(place).ok()?;
    for _ in 0..RESOLVING_STEPS {
        if let Ok(found) = place.canonicalize() {
            return Some(found);
        }
        let parent = place.parent()?;
        place = match (place.read_link(), parent.canonicalize()) {
            (Ok(target), _) => parent.join(target),
            (Err(_), Ok(parent)) => return Some(parent.join(place.file_name()?)),
            (Err(_), Err(_)) => parent.to_owned(),
        };
    }
    None
}

/// An exported or copied checkout has this file, and no index.
fn is_in_gitmodules(folder: &Path) -> bool {
    folder.ancestors().skip(1).any(|root| {
        let text = std::fs::read_to_string(root.join(".gitmodules")).unwrap_or_default();
        let mut settings = text.lines().filter_map(|line| line.split_once('='));
        settings
            .any(|(key, value)| key.trim() == "path" && root.join(value.trim().trim_matches('"')) == folder)
    })
}

/// `git add` makes a submodule of a nested repository, and writes no .gitmodules.
async fn is_in_index(folder: &Path, cancellation: &Cancellation) -> Result<bool> {
    let root = folder.ancestors().skip(1).find(|root| root.join(".git").exists());
    let Some(root) = root.filter(|_| is_on_path("git")) else { return Ok(false) };
    let mut command = git();
    command.arg("-C").arg(root).args(["-c", "core.fsmonitor=false", "--literal-pathspecs"]);
    command.args(["ls-files", "--stage", "-z", "--"]).arg(folder);
    let listed =
        Process::new(command, LISTING_TIME).run(cancellation, Reason::InvalidSpec, "check git").await?;
    Ok(listed_in(&String::from_utf8_lossy(&listed.stdout)).any(|path| root.join(path) == folder))
}

/// The refusal for a path on this machine that is, or leads into, a submodule that is not checked out.
pub async fn why_absent(place: &Path, cancellation: &Cancellation) -> Result<Option<Failure>> {
    let resolved = resolve(place).unwrap_or_default();
    let Some(folder) = resolved.ancestors().find(|folder| folder.exists()) else { return Ok(None) };
    let is_empty =
        folder.read_dir().is_ok_and(|entries| entries.flatten().all(|it| it.file_name() == ".git"));
    if !is_empty || !(is_in_gitmodules(folder) || is_in_index(folder, cancellation).await?) {
        return Ok(None);
    }
    let message = format!("the chart needs the submodule {}, which is not checked out", folder.display());
    let hint = "run `git submodule update --init --recursive`, or list it in .helmignore if the chart does not need it";
    Ok(Some(Failure::new(Reason::ChartNotFound, message, hint)))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_path_resolves_to_the_first_thing_that_is_missing() {
        let scratch = crate::os::scratch::folder().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        std::fs::create_dir(root.join("module")).unwrap();
        for (link, target) in [("near", "module/a/b"), ("far", "near"), ("loop", "loop")] {
            symlink(target, root.join(link)).unwrap();
        }
        for (path, expected) in [
            ("module", Some("module")),
            ("module/a/b", Some("module/a")),
            ("far/c", Some("module/a")),
            ("module/../gone/a", Some("gone")),
            ("loop", None),
        ] {
            assert_eq!(resolve(&root.join(path)), expected.map(|it| root.join(it)), "{path}");
        }
    }
}
