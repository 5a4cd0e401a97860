//! Charts on this machine.

use std::{io::Read, path::Path};

use helm_job_api::Reason;
use job_runner_core::{
    Failure, Result,
    formats::chart::{self, Chart, Published},
    limits,
};

use super::{
    ARCHIVE_BYTES, Download, FetchContext, completion::Completion, dependencies::Access, folder_files,
    origin::Origin, outline::Outline,
};
use crate::{
    helm::{Helm, LOCAL_TIMEOUT, Query, error_text},
    os::{read_file, scratch},
};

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
    let provenance = signature.map(|file| read_file(&file)).transpose()?;
    Ok(Download { archive, published: Published { provenance, ..Published::default() } })
}

/// The chart in a folder, with any missing dependency fetched. The folder is only read.
pub(super) async fn package(
    folder: &Path,
    origin: Origin<'_>,
    access: &Access,
    context: &FetchContext<'_>,
) -> Result<Chart> {
    let folder = &std::path::absolute(folder)?;
    if !folder.join("Chart.yaml").exists() {
        origin.check_present(&[folder.join("Chart.yaml")]).await?;
        let message = format!("{} is not a valid chart: it has no Chart.yaml", folder.display());
        return Err(Failure::new(Reason::ChartNotFound, message, "check the path"));
    }
    let files = origin.read(folder).await?;
    let as_found = Chart::from_files(&files).map_err(|failure| failure.within(folder.display()))?;
    if Outline::of(as_found.files()).gaps(&Default::default()).is_empty() {
        return through_helm(folder, folder, as_found, context.helm).await;
    }
    let (files, fetch_failure) = Completion::run(files, folder, origin, access, context).await?;
    let copy = scratch::folder()?;
    for (path, content) in &files {
        chart::write(copy.path(), path, content)?;
    }
    let mut chart = through_helm(folder, copy.path(), Chart::from_files(&files)?, context.helm).await?;
    chart.fetch_failure = fetch_failure;
    Ok(chart)
}

/// `helm package` checks `completed`, which is the folder or its copy. What that writes is the chart, as stored digests
/// are of that. Where it would lose something or refuses what an install takes, the chart is `own_files`.
async fn through_helm(folder: &Path, completed: &Path, own_files: Chart, helm: &Helm) -> Result<Chart> {
    let output = scratch::folder()?;
    let mut command = helm.command(Query::Package);
    command.arg(completed).arg("--destination").arg(output.path());
    let packaged = helm.run(command, LOCAL_TIMEOUT).await?;
    let chart = match std::fs::read_dir(output.path())?.flatten().next().filter(|_| packaged.succeeded()) {
        Some(_) if own_files.is_changed_by_packaging() || folder_files::is_mounted(folder) => own_files,
        Some(archive) => Chart::from_archive(read_archive(&archive.path(), false)?.archive)?,
        None if packaged.stderr.contains("JSON in values.schema.json") => own_files,
        None => {
            let message = format!("{} is not a valid chart", folder.display());
            let failure = Failure::new(Reason::RenderFailed, message, "try `helm lint` on it");
            return Err(failure.with_detail(&error_text(&packaged)));
        }
    };
    Ok(chart.identified_by_content())
}
