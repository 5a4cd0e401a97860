//! Which files a command has read, so that one which it passed over is not taken for one that is gone.

use std::{
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
};

use super::files;
use crate::{Result, formats::yaml};

/// Where a release is declared. Inventories store it, and a later command may run in another folder or checkout.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    /// The absolute path of its git checkout, or else of the working folder, or else of the folder that was named.
    /// Empty in format 2, whose `file` starts in the folder that was named.
    pub root: String,
    /// From there. Empty for stdin.
    pub file: String,
    /// From there too: the kustomization that `-k` named.
    pub kustomization: String,
}

/// The same for every way to name a file. A link to a file is itself the file.
fn absolute(file: &Path) -> PathBuf {
    let whole = std::path::absolute(file).unwrap_or_else(|_| file.into());
    let folder = whole.parent().and_then(|folder| folder.canonicalize().ok());
    folder.zip(whole.file_name()).map_or(whole.clone(), |(folder, name)| folder.join(name))
}

fn working_folder() -> Option<PathBuf> {
    Path::new(".").canonicalize().ok()
}

impl Place {
    /// `named` is the folder that `-f` or `-k` named, if one did.
    pub(super) fn of(file: &Path, named: Option<&Path>, kustomization: Option<&Path>) -> Self {
        let file = absolute(file);
        let checkout = file.ancestors().find(|folder| folder.join(".git").exists()).map(PathBuf::from);
        let named = named.and_then(|folder| Path::new(".").join(folder).canonicalize().ok());
        let roots = [checkout, working_folder(), named, file.parent().map(PathBuf::from)];
        let root = roots.into_iter().flatten().find(|root| file.starts_with(root)).unwrap_or_default();
        let from_root = |path: &Path| path.strip_prefix(&root).unwrap_or(path).display().to_string();
        Self {
            file: from_root(&file),
            kustomization: kustomization.map(|it| from_root(&absolute(it))).unwrap_or_default(),
            root: root.display().to_string(),
        }
    }
}

#[derive(Default)]
pub struct Coverage {
    /// The folders that were named or hold a file that was, the working folder, and all above them.
    near: BTreeSet<PathBuf>,
    read: HashSet<PathBuf>,
    /// With not even a comment, as a command that failed leaves them.
    blank: Vec<PathBuf>,
    /// In subfolders, without `-R`.
    skipped: Vec<PathBuf>,
    /// The arguments that held no document.
    pub empty: Vec<String>,
}

fn shown(file: &Path) -> String {
    let from_here = working_folder().and_then(|here| file.strip_prefix(here).ok());
    from_here.unwrap_or(file).display().to_string()
}

impl Coverage {
    /// Takes note of an argument of `-f` or `-k`.
    pub(super) fn add_argument(&mut self, path: &Path, skips_subfolders: bool) -> Result<()> {
        let named = Path::new(".").join(path).canonicalize().ok();
        for start in named.into_iter().chain(working_folder()) {
            self.near.extend(start.ancestors().filter(|it| it.is_dir()).map(PathBuf::from));
        }
        if skips_subfolders && path.is_dir() {
            self.skipped.extend(files::below(path)?.iter().map(|file| absolute(file)));
        }
        Ok(())
    }

    pub(super) fn add_read(&mut self, file: &Path) {
        self.read.insert(absolute(file));
    }

    /// For a file that held no document.
    pub(super) fn add_if_blank(&mut self, file: &Path, bytes: &[u8]) {
        if yaml::decode("", bytes).is_ok_and(|text| text.split_whitespace().all(|word| word == "---")) {
            self.blank.push(absolute(file));
        }
    }

    /// For a file that turned out to hold no manifest.
    pub(super) fn take_as_unread(&mut self, file: &Path) {
        self.read.remove(&absolute(file));
    }

    fn passed_over_file(&self, root: &str, file: &str, is_in_other_copy: bool) -> Option<String> {
        let name = Path::new(file).file_name()?;
        let exists = |path: &PathBuf| path.symlink_metadata().is_ok();
        let as_recorded = Some(Path::new(root).join(file)).filter(|_| !root.is_empty() && !is_in_other_copy);
        let found: Vec<_> = match as_recorded.filter(exists) {
            Some(path) => vec![path],
            None if self.near.contains(Path::new(root)) && !is_in_other_copy => Vec::new(),
            None => self.near.iter().rev().map(|folder| folder.join(file)).filter(exists).collect(),
        };
        // One that is not where it was may have been moved.
        let is_it =
            |path: &&PathBuf| found.contains(path) || found.is_empty() && path.file_name() == Some(name);
        if let Some(blank) = self.blank.iter().find(is_it) {
            return Some(format!("its file {} is empty; delete that to prune it", shown(blank)));
        }
        let unread = found.first().or(self.skipped.iter().find(is_it))?;
        let was_read = found.iter().any(|path| self.read.contains(path));
        (!was_read).then(|| format!("its file {} is there and was not read", shown(unread)))
    }

    /// Why a release that was declared here may not be meant to go, though no file that was read has it.
    /// `is_in_other_copy`: the command reads another copy of the tree than the one at the place's root.
    pub fn passed_over(&self, place: &Place, is_in_other_copy: bool) -> Option<String> {
        let files = [&place.file, &place.kustomization];
        files.into_iter().find_map(|file| self.passed_over_file(&place.root, file, is_in_other_copy))
    }
}
