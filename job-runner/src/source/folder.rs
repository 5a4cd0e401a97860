//! Charts on this machine.

use std::{
    collections::HashSet,
    io::Read,
    path::{Path, PathBuf},
};

use helm_job_api::Reason;

use super::{ARCHIVE_BYTES, Download};
use crate::os::scratch;
use crate::{
    Failure, Result,
    formats::chart::Chart,
    helm::{Helm, LOCAL_TIMEOUT, error_text},
    os::Progress,
};
use crate::{formats::yaml, limits};

pub(super) fn read_archive(path: &Path, signed: bool) -> Result<Download> {
    let mut archive = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(ARCHIVE_BYTES + 1).read_to_end(&mut archive))
        .map_err(|error| {
            Failure::new(
                Reason::ChartNotFound,
                format!("cannot read {}: {error}", path.display()),
                "check the path",
            )
        })?;
    if archive.len() as u64 > ARCHIVE_BYTES {
        let message = limits::exceeded(path.display(), ARCHIVE_BYTES);
        return Err(Failure::invalid(message, "leave large files out with .helmignore"));
    }
    let signature = Some(path.with_added_extension("prov")).filter(|file| signed && file.exists());
    let provenance = signature.map(|file| yaml::read_file(&file)).transpose()?;
    Ok(Download { archive, provenance })
}

/// Removes what `helm dependency` adds to the user's folder, so that no stale copy hides a later edit.
struct Additions<'a> {
    folder: &'a Path,
    before: HashSet<PathBuf>,
}

impl<'a> Additions<'a> {
    fn dependency_files(folder: &Path) -> Vec<PathBuf> {
        let subcharts = std::fs::read_dir(folder.join("charts")).into_iter().flatten().flatten();
        let fixed = ["Chart.lock", "requirements.lock", "charts"].map(|name| folder.join(name));
        subcharts.map(|entry| entry.path()).chain(fixed).filter(|path| path.exists()).collect()
    }

    fn track(folder: &'a Path) -> Self {
        Self { folder, before: Self::dependency_files(folder).into_iter().collect() }
    }
}

impl Drop for Additions<'_> {
    fn drop(&mut self) {
        for path in Self::dependency_files(self.folder).into_iter().filter(|path| !self.before.contains(path))
        {
            let _ = std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir(&path));
        }
    }
}

/// Has helm package a folder, which honours .helmignore, after fetching any missing dependency.
pub(super) async fn package(folder: &Path, helm: &Helm, progress: &Progress) -> Result<Chart> {
    let folder = &std::path::absolute(folder)?;
    let output = scratch::folder()?;
    let run = async |args: &[&str], to_output: bool| {
        let mut command = helm.command(args);
        command.arg(folder);
        if to_output {
            command.arg("--destination").arg(output.path());
        }
        helm.run(command, LOCAL_TIMEOUT).await
    };
    let mut packaged = run(&["package"], true).await?;
    if packaged.stderr.contains("missing in charts/") {
        progress.note(format!("fetching the dependencies of {}", folder.display()));
        let _additions = Additions::track(folder);
        let built = run(&["dependency", "build"], false).await?;
        if !built.succeeded() {
            let message = format!("cannot fetch the dependencies of {}", folder.display());
            let hint = "run `helm dependency build` there; it may need `helm repo add` first";
            return Err(
                Failure::new(Reason::SourceUnreachable, message, hint).with_detail(&error_text(&built))
            );
        }
        packaged = run(&["package"], true).await?;
    }
    let Some(archive) = std::fs::read_dir(output.path())?.flatten().next().filter(|_| packaged.succeeded())
    else {
        let reason =
            if folder.join("Chart.yaml").exists() { Reason::RenderFailed } else { Reason::ChartNotFound };
        let failure = Failure::new(
            reason,
            format!("{} is not a valid chart", folder.display()),
            "try `helm lint` on it",
        );
        return Err(failure.with_detail(&error_text(&packaged)));
    };
    Ok(Chart::from_archive(read_archive(&archive.path(), false)?.archive)?.identified_by_content())
}
