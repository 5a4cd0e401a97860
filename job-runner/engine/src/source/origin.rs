//! Reading a chart folder only if all of it is there: git may have left out submodules and LFS files.

use std::path::{Path, PathBuf};

use helm_job_api::Reason;
use job_runner_core::{
    Failure, Result,
    formats::chart::{Files, LFS_HINT, is_lfs_pointer},
};

use super::{
    folder_files,
    git::{Confinement, submodules},
};
use crate::os::Cancellation;

/// Where a chart folder and its `file://` dependencies lie.
#[derive(Clone, Copy)]
pub(super) enum Origin<'a> {
    Machine(&'a Cancellation),
    Commit(&'a Confinement),
}

/// One failure that names them all.
fn refuse_all(failures: Vec<Failure>) -> Result<()> {
    let mut distinct = Vec::new();
    for failure in failures {
        if !distinct.contains(&failure) {
            distinct.push(failure);
        }
    }
    distinct.into_iter().reduce(|all, next| all.with_detail(&next.message)).map_or(Ok(()), Err)
}

impl Origin<'_> {
    async fn absences(self, places: &[PathBuf]) -> Result<Vec<Failure>> {
        let mut failures = Vec::new();
        for place in places {
            failures.extend(match self {
                Self::Machine(cancellation) => submodules::why_absent(place, cancellation).await?,
                Self::Commit(confinement) => confinement.why_absent(place),
            });
        }
        Ok(failures)
    }

    /// Refuses places whose content is known to have been left out.
    pub async fn check_present(self, places: &[PathBuf]) -> Result<()> {
        refuse_all(self.absences(places).await?)
    }

    /// Refuses the folder of a `file://` dependency that has been left out, or that helm may not read.
    pub async fn check_dependency(self, folder: &Path, repository: &str) -> Result<()> {
        self.check_present(&[folder.join("Chart.yaml")]).await?;
        match self {
            Self::Machine(_) => Ok(()),
            Self::Commit(confinement) => confinement.check_dependency(folder, repository),
        }
    }

    pub async fn read(self, folder: &Path) -> Result<Files> {
        let removed_links = match self {
            Self::Machine(_) => &[][..],
            Self::Commit(confinement) => &confinement.removed_links,
        };
        let found = folder_files::read(folder, removed_links)?;
        let mut failures = self.absences(&found.empty_folders).await?;
        failures.extend(self.absences(&found.broken_links).await?);
        for (path, _) in found.files.iter().filter(|(_, content)| is_lfs_pointer(content)) {
            let message =
                format!("{} is a Git LFS pointer, and not the file itself", folder.join(path).display());
            failures.push(Failure::new(Reason::ChartNotFound, message, LFS_HINT));
        }
        refuse_all(failures)?;
        match found.broken_links.first() {
            Some(link) => Err(folder_files::unreadable(link, "it is a link that leads nowhere")),
            None => Ok(found.files),
        }
    }
}
