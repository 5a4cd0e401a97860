//! The files that `-f` stands for.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use job_runner_core::{Failure, Result, formats::yaml};

use crate::os::read_file;

const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// Of the subfolders that are not read, in search of a manifest to point `-R` out for.
const FILES_GLANCED_AT: usize = 500;

#[derive(Clone)]
pub struct ManifestFile {
    pub path: PathBuf,
    /// The folder that was named. `None` if the file was named itself.
    pub named_folder: Option<PathBuf>,
}

pub(super) fn display_name(file: &Path) -> String {
    if file == Path::new("-") { "stdin".into() } else { file.display().to_string() }
}

pub(super) fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

pub(super) fn is_kustomization(file: &Path) -> bool {
    KUSTOMIZATIONS.iter().any(|name| file.ends_with(name))
}

/// The .yaml, .yml and .json files by name, and then the subfolders, but for hidden ones and charts.
pub(super) fn list(folder: &Path) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let entries = std::fs::read_dir(folder).and_then(|all| all.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> = entries.map_err(|error| {
        Failure::invalid(format!("cannot list {}: {error}", folder.display()), "check the path")
    })?;
    entries.sort();
    let (mut folders, mut files): (Vec<_>, Vec<_>) = entries.into_iter().partition(|entry| entry.is_dir());
    folders.retain(|folder| !is_hidden(folder) && !folder.join("Chart.yaml").exists());
    // A link that leads nowhere is kept, so that it fails. Editors make hidden ones.
    files.retain(|file| {
        let is_manifest = file.extension().is_some_and(|end| end == "yaml" || end == "yml" || end == "json");
        (is_manifest || is_kustomization(file)) && (file.is_file() || !file.exists() && !is_hidden(file))
    });
    Ok((files, folders))
}

/// Follows links, and enters each folder once. Stops once it has `most` files.
fn walk(folders: Vec<PathBuf>, most: usize) -> Result<Vec<PathBuf>> {
    let (mut pending, mut seen, mut found) =
        (Vec::from_iter(folders.into_iter().rev()), HashSet::new(), Vec::new());
    while let Some(folder) = pending.pop().filter(|_| found.len() < most && seen.len() < most) {
        if seen.insert(folder.canonicalize().unwrap_or_else(|_| folder.clone())) {
            let (files, folders) = list(&folder)?;
            found.extend(files);
            pending.extend(folders.into_iter().rev());
        }
    }
    Ok(found)
}

pub(super) fn directly_in(folder: &Path) -> Vec<PathBuf> {
    list(folder).unwrap_or_default().0
}

/// Some of the manifests in a folder's subfolders.
pub(super) fn below(folder: &Path) -> Result<Vec<PathBuf>> {
    Ok(walk(list(folder)?.1, FILES_GLANCED_AT).unwrap_or_default())
}

pub(super) fn kustomization_in(folder: &Path) -> Option<PathBuf> {
    KUSTOMIZATIONS.iter().map(|name| folder.join(name)).find(|file| file.is_file())
}

/// Those of a folder, or else the path itself.
pub(super) fn manifests_in(path: &Path, is_recursive: bool) -> Result<Vec<PathBuf>> {
    match (path.is_dir(), is_recursive) {
        (false, _) => Ok(vec![path.into()]),
        (true, false) => Ok(list(path)?.0),
        (true, true) => walk(vec![path.into()], usize::MAX),
    }
}

/// The first of the files near these folders that holds a text, and the line.
pub(super) fn search(folders: Vec<PathBuf>, text: &str) -> Option<(PathBuf, usize)> {
    walk(folders, FILES_GLANCED_AT).ok()?.into_iter().find_map(|file| {
        let content = yaml::decode("", &read_file(&file).ok()?).ok()?;
        Some((file, content.lines().position(|line| line.contains(text))? + 1))
    })
}

pub(super) fn advice_on_subfolders(path: &Path, is_recursive: bool) -> Result<Option<String>> {
    if !path.is_dir() || is_recursive {
        return Ok(None);
    }
    let skipped = search(list(path)?.1, "apiVersion");
    Ok(skipped.map(|(file, _)| format!("subfolders are skipped, with {}; -R reads them too", file.display())))
}

/// Also gives advice on what it skipped.
pub(super) fn expand(path: &Path, is_recursive: bool) -> Result<(Vec<ManifestFile>, Vec<String>)> {
    let (kustomizations, files): (Vec<_>, Vec<_>) =
        manifests_in(path, is_recursive)?.into_iter().partition(|file| is_kustomization(file));
    let mut advice = Vec::from_iter(kustomizations.first().map(|file| {
        let folder = file.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
        format!("{} is skipped; `-k {}` builds it", file.display(), folder.display())
    }));
    advice.extend(advice_on_subfolders(path, is_recursive)?);
    let found = |file| ManifestFile { path: file, named_folder: path.is_dir().then(|| path.into()) };
    Ok((files.into_iter().map(found).collect(), advice))
}
