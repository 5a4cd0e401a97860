//! Keeping helm inside a checkout. It follows links, and reads any folder that a `file://` dependency names.

use std::path::{Path, PathBuf};

use helm_job_api::Reason;
use job_runner_core::{Failure, Result};

use super::submodules::{self, resolve};

/// A commit's files, from which the links that lead out or nowhere have been removed. All its paths are real ones.
pub struct Confinement {
    root: PathBuf,
    pub removed_links: Vec<PathBuf>,
    /// The submodules and the removed links, each with the refusal of a chart that needs it.
    absent: Vec<(PathBuf, Failure)>,
}

fn leaves(what: String) -> Failure {
    Failure::invalid(format!("{what} leads out of the repository, or nowhere"), "commit the files themselves")
}

fn outward_links(root: &Path) -> Result<Vec<PathBuf>> {
    let (mut folders, mut outward) = (vec![root.to_owned()], Vec::new());
    while let Some(folder) = folders.pop() {
        for entry in std::fs::read_dir(folder)? {
            let entry = entry?;
            let (path, kind) = (entry.path(), entry.file_type()?);
            if kind.is_dir() {
                folders.push(path);
            } else if kind.is_symlink() && !path.canonicalize().is_ok_and(|target| target.starts_with(root)) {
                outward.push(path);
            }
        }
    }
    Ok(outward)
}

impl Confinement {
    /// `submodules` are paths within `root`.
    pub(super) fn new<'a>(root: &Path, submodules: impl Iterator<Item = &'a str>) -> Result<Self> {
        let root = root.canonicalize()?;
        let absent = submodules.map(|path| (root.join(path), submodules::not_fetched(path))).collect();
        let mut confinement = Self { removed_links: outward_links(&root)?, root, absent };
        let mut links = Vec::new();
        for link in &confinement.removed_links {
            let shown =
                format!("the link `{}`", link.strip_prefix(&confinement.root).unwrap_or(link).display());
            let into_submodule = confinement.why_absent(link).map(|failure| failure.within(&shown));
            links.push((link.clone(), into_submodule.unwrap_or_else(|| leaves(shown))));
        }
        confinement.removed_links.iter().try_for_each(std::fs::remove_file)?;
        confinement.absent.extend(links);
        Ok(confinement)
    }

    /// The refusal for a path that leads into a submodule, or through a removed link.
    pub fn why_absent(&self, place: &Path) -> Option<Failure> {
        let place = resolve(place)?;
        self.absent.iter().find(|(absent, _)| place.starts_with(absent)).map(|(_, failure)| failure.clone())
    }

    fn inside(&self, place: &Path) -> Option<PathBuf> {
        place.canonicalize().ok().filter(|found| found.starts_with(&self.root))
    }

    /// The chart's folder or archive.
    pub(super) fn chart_at(&self, path: &str) -> Result<PathBuf> {
        let place = self.root.join(path);
        if let Some(chart) = self.inside(&place).filter(|it| it.is_file() || it.join("Chart.yaml").exists()) {
            return Ok(chart);
        }
        Err(self.why_absent(&place.join("Chart.yaml")).unwrap_or_else(|| {
            let message = format!("there is no chart at `{}`", if path.is_empty() { "." } else { path });
            Failure::new(Reason::ChartNotFound, message, "set chart.git.path to the folder of a Chart.yaml")
        }))
    }

    /// `folder` is where `repository` leads.
    pub fn check_dependency(&self, folder: &Path, repository: &str) -> Result<()> {
        self.inside(folder).map(drop).ok_or_else(|| leaves(format!("the dependency `{repository}`")))
    }
}
