//! Fetching what a chart folder and its subcharts depend on and do not hold. Helm works on copies, as
//! `helm dependency build` adds, replaces and deletes files, and looks at one chart only.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use job_runner_core::{
    Failure, Result,
    formats::{
        chart::{self, Chart, Files, packed_as},
        yaml,
    },
    limits,
};

use super::{
    FetchContext,
    dependencies::{self, Access, registries},
    origin::Origin,
    outline::{Member, Outline, incomplete},
};
use crate::{input::without_dots, os::scratch};

const DEPENDENCY_FILES: [&str; 4] = ["Chart.yaml", "Chart.lock", "requirements.yaml", "requirements.lock"];

pub(super) struct Completion<'a> {
    origin: Origin<'a>,
    access: &'a Access,
    context: &'a FetchContext<'a>,
    /// Those that the outermost chart names. No other gets its login.
    own_registries: BTreeSet<String>,
    /// The folders of the charts that hold the current one, the outermost first.
    holders: Vec<PathBuf>,
    builds: usize,
    /// The first failure to fetch something that the values may switch off.
    put_off: Option<Failure>,
}

fn local_folder(chart: &Path, repository: &str) -> Option<PathBuf> {
    Some(without_dots(&chart.join(repository.strip_prefix("file://")?)))
}

/// Every text that may be a dependency's `repository`, as helm matches the names of fields in more ways than one.
fn possible_repositories(files: &Files) -> Result<BTreeSet<String>> {
    let mut texts = BTreeSet::new();
    for name in DEPENDENCY_FILES {
        for document in files.get(name).map_or(Ok(Vec::new()), |content| yaml::load(name, content))? {
            texts.extend(document.json.node().leaves().filter_map(|leaf| Some(leaf.as_str()?.into())));
        }
    }
    Ok(texts)
}

fn repositories(chart: &Member) -> BTreeSet<String> {
    chart.dependencies.iter().map(|dependency| dependency.repository.clone()).collect()
}

fn outline_of(files: &Files) -> Result<Outline> {
    Ok(Outline::of(Chart::from_files(files)?.files()))
}

/// Writes a chart below `mirror` at its absolute path, so that relative paths between charts hold.
fn write_copy(mirror: &Path, folder: &Path, files: &Files) -> Result<PathBuf> {
    let copy = mirror.join(without_dots(folder).strip_prefix("/").expect("the path is absolute"));
    for (path, content) in files {
        chart::write(&copy, path, content)?;
    }
    Ok(copy)
}

impl<'a> Completion<'a> {
    /// Gives the files of the chart in `folder` with what could be fetched, and why the rest could not.
    pub async fn run(
        files: Files,
        folder: &Path,
        origin: Origin<'a>,
        access: &'a Access,
        context: &'a FetchContext<'a>,
    ) -> Result<(Files, Option<Failure>)> {
        let own_registries = registries(&repositories(outline_of(&files)?.root()));
        let mut completion =
            Self { origin, access, context, own_registries, holders: Vec::new(), builds: 0, put_off: None };
        let files = completion.complete(files, folder, &BTreeSet::new()).await?;
        Ok((files, completion.put_off))
    }

    async fn complete(
        &mut self,
        mut files: Files,
        folder: &Path,
        libraries: &BTreeSet<String>,
    ) -> Result<Files> {
        let is_built = self.fill_own_gaps(&mut files, folder, libraries).await?;
        let outline = outline_of(&files)?;
        let gaps = outline.gaps(libraries);
        let libraries = libraries | &outline.libraries();
        self.holders.push(folder.into());
        for subchart in outline.subcharts(outline.root()) {
            if !gaps.iter().any(|gap| gap.holder.folder.starts_with(&subchart.folder)) {
                continue;
            }
            let Some(archive) = packed_as(&subchart.folder) else {
                Box::pin(self.complete_unpacked(&mut files, folder, subchart, &libraries)).await?;
                continue;
            };
            // Any other archive is a published one, or need not be of what its folder holds now.
            let entries =
                outline.root().dependencies.iter().filter(|entry| is_built && entry.is_met_by(subchart));
            if let Some(source) =
                entries.filter_map(|entry| local_folder(folder, &entry.repository)).next_back()
            {
                let found = self.origin.read(&source).await?;
                let completed = Box::pin(self.complete(found, &source, &libraries)).await?;
                files.insert(archive, Chart::from_files(&completed)?.archive);
            }
        }
        self.holders.pop();
        Ok(files)
    }

    async fn complete_unpacked(
        &mut self,
        files: &mut Files,
        folder: &Path,
        subchart: &Member,
        libraries: &BTreeSet<String>,
    ) -> Result<()> {
        let prefix = &subchart.folder;
        let (within, rest): (Files, Files) =
            std::mem::take(files).into_iter().partition(|(path, _)| path.starts_with(prefix));
        let within =
            within.into_iter().map(|(path, content)| (path[prefix.len()..].into(), content)).collect();
        // If it is a link, its `file://` paths start where it really lies.
        let completed = self.complete(within, &folder.join(prefix).canonicalize()?, libraries).await?;
        *files = rest;
        files.extend(completed.into_iter().map(|(path, content)| (format!("{prefix}{path}"), content)));
        Ok(())
    }

    /// Gives whether helm has filled charts/.
    async fn fill_own_gaps(
        &mut self,
        files: &mut Files,
        folder: &Path,
        libraries: &BTreeSet<String>,
    ) -> Result<bool> {
        let outline = outline_of(files)?;
        let mut gaps = outline.gaps(libraries);
        gaps.retain(|gap| gap.is_outermost());
        if gaps.is_empty() {
            return Ok(false);
        }
        // An unpacked copy may have been edited, so it is never replaced.
        let can_be_fetched = gaps.iter().all(|gap| {
            !gap.dependency.repository.is_empty()
                && gap.misfits.iter().all(|copy| packed_as(&copy.folder).is_some())
        });
        let mut cause = None;
        if can_be_fetched {
            match self.build(files, folder, &outline).await {
                Ok(()) => return Ok(true),
                Err(failure) => cause = Some(failure),
            }
        }
        if self.holders.is_empty() || gaps.iter().any(|gap| !gap.misfits.is_empty()) {
            return Err(incomplete(&gaps, cause));
        }
        self.put_off = self.put_off.take().or(cause);
        Ok(false)
    }

    fn check_limits(&mut self, folder: &Path) -> Result<()> {
        self.builds += 1;
        let problem = if self.holders.iter().any(|holder| holder == folder) {
            format!("{} depends on itself", folder.display())
        } else if self.holders.len() > limits::SUBCHART_DEPTH {
            format!("subcharts are nested deeper than the limit of {}", limits::SUBCHART_DEPTH)
        } else if self.builds > limits::INCOMPLETE_SUBCHARTS {
            format!("more subcharts lack dependencies than the limit of {}", limits::INCOMPLETE_SUBCHARTS)
        } else {
            return Ok(());
        };
        Err(Failure::invalid(problem, "flatten the chart's dependencies"))
    }

    /// Replaces the archives of the listed dependencies with those that helm fetches.
    async fn build(&mut self, files: &mut Files, folder: &Path, outline: &Outline) -> Result<()> {
        self.check_limits(folder)?;
        let chart = outline.root();
        self.context.progress.note(format!("fetching the dependencies of chart `{}`", chart.name));
        let mirror = scratch::folder()?;
        for repository in possible_repositories(files)? {
            let Some(source) = local_folder(folder, &repository) else { continue };
            self.origin.check_dependency(&source, &repository).await?;
            if source.join("Chart.yaml").exists() {
                write_copy(mirror.path(), &source, &self.origin.read(&source).await?)?;
            }
        }
        let copy = write_copy(mirror.path(), folder, files)?;

        let repositories = repositories(chart);
        let without_login = self.access.for_other_hosts();
        let is_own = self.holders.is_empty()
            || !self.own_registries.is_empty() && registries(&repositories) == self.own_registries;
        let access = if is_own { self.access } else { &without_login };
        dependencies::build(&copy, &repositories, access, self.context.helm).await.map_err(|failure| {
            Failure { message: failure.message.replace(&*mirror.path().to_string_lossy(), ""), ..failure }
        })?;

        // Helm also deletes the archives that are not listed, though it renders them.
        let is_listed =
            |subchart: &&Member| chart.dependencies.iter().any(|entry| entry.name == subchart.name);
        for archive in outline.subcharts(chart).filter(is_listed).filter_map(|it| packed_as(&it.folder)) {
            files.remove(&archive);
        }
        for entry in std::fs::read_dir(copy.join("charts"))? {
            let path = format!("charts/{}", entry?.file_name().display());
            if path.ends_with(".tgz") {
                files.insert(path.clone(), std::fs::read(copy.join(path))?);
            }
        }
        Ok(())
    }
}
