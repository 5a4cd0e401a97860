//! Which files a command has read, so that one which it passed over is not taken for one that is gone.

use std::{
    cell::OnceCell,
    collections::{BTreeSet, HashSet},
    path::{Path, PathBuf},
};

use job_runner_core::{Result, formats::yaml};

use super::files;
use crate::os::read_file;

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
    /// As [`is_blank`] says.
    blank: Vec<PathBuf>,
    /// In subfolders, without `-R`.
    skipped: Vec<PathBuf>,
    /// The files beside those that were read, looked for when they are first needed.
    neighbours: OnceCell<Vec<PathBuf>>,
    /// The arguments that held no document.
    pub empty: Vec<String>,
}

/// With not even a comment, as a command that failed leaves a file.
fn is_blank(text: &str) -> bool {
    text.split_whitespace().all(|word| ["---", "...", "null", "~"].contains(&word))
}

/// Whether a file that was not read is blank, or may declare a release: any, or one of this name.
fn may_declare(file: &Path, name: Option<&str>) -> bool {
    let Ok(text) = read_file(file).and_then(|bytes| yaml::decode("", &bytes)) else {
        return false;
    };
    let has = |wanted: &str| {
        text.split(|it: char| !it.is_alphanumeric() && it != '-' && it != '.').any(|word| word == wanted)
    };
    is_blank(&text) || (has("HelmChart") || has("HelmPipeline")) && name.is_none_or(has)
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

    /// Stdin has no folder, and so no neighbours.
    pub(super) fn add_read(&mut self, file: &Path) {
        self.read.extend((file != Path::new("-")).then(|| absolute(file)));
    }

    /// For a file that held no document.
    pub(super) fn add_if_blank(&mut self, file: &Path, bytes: &[u8]) {
        if yaml::decode("", bytes).is_ok_and(|text| is_blank(&text)) {
            self.blank.push(absolute(file));
        }
    }

    /// For a file that turned out to hold no manifest.
    pub(super) fn take_as_unread(&mut self, file: &Path) {
        self.read.remove(&absolute(file));
    }

    fn read_folders(&self) -> BTreeSet<&Path> {
        self.read.iter().filter_map(|file| file.parent()).collect()
    }

    /// Where a file may have been moved to.
    fn unread(&self) -> impl Iterator<Item = &PathBuf> {
        let neighbours = self
            .neighbours
            .get_or_init(|| self.read_folders().into_iter().flat_map(files::directly_in).collect());
        self.skipped.iter().chain(neighbours).filter(|file| !self.read.contains(*file))
    }

    /// Where a file is now if a folder above it has been renamed.
    fn under_renamed_folder(&self, root: &str, file: &str) -> Vec<PathBuf> {
        let is_gone = |folder: &&Path| !root.is_empty() && !Path::new(root).join(folder).exists();
        let rests = Path::new(file)
            .ancestors()
            .skip(1)
            .filter(is_gone)
            .flat_map(|it| Path::new(file).strip_prefix(it));
        let paths = rests.flat_map(|rest| self.near.iter().map(move |folder| folder.join(rest)));
        paths.filter(|path| may_declare(path, None)).collect()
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
        let found = if found.is_empty() { self.under_renamed_folder(root, file) } else { found };
        // One that is not where it was may have been moved.
        let is_it =
            |path: &&PathBuf| found.contains(path) || found.is_empty() && path.file_name() == Some(name);
        if let Some(blank) = self.blank.iter().find(is_it) {
            return Some(format!("its file {} is empty; delete that to prune it", shown(blank)));
        }
        let unread =
            found.first().or_else(|| self.unread().filter(is_it).find(|path| may_declare(path, None)))?;
        let was_read = found.iter().any(|path| self.read.contains(path));
        (!was_read).then(|| format!("its file {} is there and was not read", shown(unread)))
    }

    /// Format 2 noted no file for `-f FILE` and `-k`, and for a folder no path to it. So any file nearby may be the one.
    fn passed_over_any(&self, release: &str) -> Option<String> {
        if let Some(blank) = self.blank.first() {
            return Some(format!("{} is empty, and may be its file; delete that to prune it", shown(blank)));
        }
        let below =
            self.read_folders().into_iter().flat_map(|folder| files::below(folder).unwrap_or_default());
        let mut unread = self.unread().cloned().chain(below.filter(|file| !self.read.contains(file)));
        let file = unread.find(|file| may_declare(file, Some(release)))?;
        Some(format!(
            "{} was not read, and may be its file; if it is not, use `job-runner uninstall`",
            shown(&file)
        ))
    }

    /// Why a release that was declared here may not be meant to go, though no file that was read has it.
    /// `is_in_other_copy`: the command reads another copy of the tree than the one at the place's root.
    pub fn passed_over(&self, release: &str, place: &Place, is_in_other_copy: bool) -> Option<String> {
        let files = [&place.file, &place.kustomization];
        let known =
            files.into_iter().find_map(|file| self.passed_over_file(&place.root, file, is_in_other_copy));
        known.or_else(|| place.root.is_empty().then(|| self.passed_over_any(release))?)
    }
}
