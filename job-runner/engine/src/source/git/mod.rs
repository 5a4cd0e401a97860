//! Charts in a git repository, through git itself.

mod confinement;
mod references;
mod remote;
pub(super) mod submodules;

use std::{path::PathBuf, time::Duration};

pub(super) use confinement::Confinement;
use helm_job_api::{
    Reason,
    names::hash,
    source::{ChartSource, GitSource},
};
use job_runner_core::{Failure, Result, limits, record::InstalledCommit};
use references::{References, Target, as_stored, is_commit};
use remote::Remote;

use super::{Versions, version::Range};
use crate::{net::Credentials, os::Cancellation};

pub struct Git {
    url: String,
    spec: GitSource,
    credentials: Credentials,
    limit: Duration,
    cancellation: Cancellation,
}

/// A commit's files. They go when this is dropped.
pub(super) struct Checkout<'a> {
    remote: Remote<'a>,
    pub commit: String,
    /// The chart's folder or archive.
    pub chart: PathBuf,
    pub confinement: Confinement,
}

impl Checkout<'_> {
    /// Names the repository in place of the temporary folder.
    pub fn explain(&self, failure: Failure) -> Failure {
        let folder = self.remote.path("files").canonicalize().unwrap_or_default().display().to_string();
        let message = failure.message.replace(&format!("{folder}/"), "").replace(&folder, ".");
        Failure { message, ..failure }.within(at(&self.remote, &self.commit))
    }
}

fn at(remote: &Remote, commit: &str) -> String {
    format!("{} at {}", remote.url, short(commit))
}

pub fn short(commit: &str) -> &str {
    commit.get(..12).unwrap_or(commit)
}

/// What a spec asks of git, as release records hold it. `None` for another source.
pub fn request_of(source: &ChartSource) -> Option<String> {
    let GitSource { reference, semver, path } = source.git.as_ref()?;
    Some(hash(
        &serde_json::json!([remote::split_login(&source.url).0, reference, semver, path]).to_string(),
        32,
    ))
}

impl Git {
    pub(super) fn new(
        source: &ChartSource,
        credentials: Credentials,
        limit: Duration,
        cancellation: &Cancellation,
    ) -> Self {
        let (url, spec) = (source.url.clone(), source.git.clone().unwrap_or_default());
        Self { url, spec, credentials, limit, cancellation: cancellation.clone() }
    }

    fn range(&self) -> Result<Option<Range>> {
        let text = Some(&self.spec.semver).filter(|text| !text.is_empty());
        text.map(|text| Range::of_field("spec.chart.git.semver", text)).transpose()
    }

    async fn list(&self) -> Result<(Remote<'_>, References)> {
        let mut remote = Remote::open(&self.url, &self.credentials, self.limit, &self.cancellation).await?;
        // The options spare us a forge's references of pull requests.
        let listing = match self.spec.reference.as_str() {
            _ if self.range()?.is_some() => remote.list(&["--tags"], &[]).await?,
            "" | "HEAD" => remote.list(&[], &["HEAD"]).await?,
            whole if whole.starts_with("refs/") => {
                remote.list(&[], &[whole, &format!("{whole}^{{}}")]).await?
            }
            _ => remote.list(&["--heads", "--tags"], &[]).await?,
        };
        Ok((remote, References::parse(&listing)))
    }

    fn newest(&self, remote: &Remote, references: &References) -> Result<Target> {
        let (found, wanted) = match (self.range()?, self.spec.reference.as_str()) {
            (Some(range), _) => (references.newest_tag(&range), format!("tag in the range `{}`", range.text)),
            (None, "") => (references.named(&self.spec), "default branch".into()),
            (None, name) => (references.named(&self.spec), format!("branch or tag `{name}`")),
        };
        found.ok_or_else(|| {
            Failure::new(
                Reason::ChartNotFound,
                format!("{} has no {wanted}", remote.url),
                "correct chart.git, or push it",
            )
        })
    }

    pub(super) async fn versions(&self) -> Result<Versions> {
        let (remote, references) = self.list().await?;
        let Target { commit, tag } = self.newest(&remote, &references)?;
        let newest =
            references.newest_tag(&Range::parse("")?).filter(|_| tag.is_some()).and_then(|it| it.tag);
        let tags = if tag.is_some() { references.version_tags() } else { Default::default() };
        Ok(Versions {
            in_range: tag.or(Some(short(&commit).into())),
            newest,
            commit: Some(as_stored(&commit)),
            tags,
        })
    }

    /// Gives the commit's whole id, if the repository has it.
    async fn download(remote: &Remote<'_>, commit: &str) -> Result<Option<String>> {
        let fetch = ["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"];
        let shallow = [&fetch[..], &["--depth=1"]].concat();
        // Not every server hands out a single commit, and none one whose id is cut short.
        if !is_commit(commit) || remote.connected(&shallow, &[commit]).await.is_err() {
            remote
                .connected(&fetch, &["+refs/heads/*:refs/remotes/all/*", "+refs/tags/*:refs/remotes/tags/*"])
                .await?;
        }
        let found =
            remote.local(&["rev-parse", "--verify", "--quiet", &format!("{commit}^{{commit}}")]).await;
        Ok(found.ok().map(|id| id.trim().to_owned()))
    }

    /// A few small objects can stand for any amount of files.
    fn check_size(remote: &Remote<'_>, commit: &str, listing: &str) -> Result<()> {
        let size = |line: &str| line.split_whitespace().nth(3)?.parse::<u64>().ok();
        if listing.split('\0').filter_map(size).map(|bytes| bytes.max(4096)).sum::<u64>()
            <= limits::CHECKOUT_BYTES
        {
            return Ok(());
        }
        let message = limits::exceeded(at(remote, commit), limits::CHECKOUT_BYTES);
        Err(Failure::invalid(message, "publish the chart to a registry, or keep it in a smaller repository"))
    }

    pub(super) async fn check_out(
        &self,
        source: &ChartSource,
        installed: Option<InstalledCommit<'_>>,
    ) -> Result<Checkout<'_>> {
        let ((remote, references), range) = (self.list().await?, self.range()?);
        let still_fits = |installed: &InstalledCommit| {
            Some(installed.request) == request_of(source).as_deref()
                || range.as_ref().is_some_and(|range| references.has_tag_at(range, installed.commit))
        };
        let kept = installed.filter(|it| is_commit(it.commit)).filter(still_fits);
        let wanted = match kept {
            Some(installed) => installed.commit.to_owned(),
            None => self.newest(&remote, &references)?.commit,
        };
        if references.are_sha256() {
            remote.begin_again_with_sha256().await?;
        }
        let commit = Self::download(&remote, references.completed(&wanted)).await?.ok_or_else(|| {
            let hint = match kept {
                Some(_) => "that is the installed one, which upgradePolicy OnChange keeps; name another in chart.git.ref, or set Newest",
                None => "correct chart.git.ref, or push it",
            };
            Failure::new(Reason::ChartNotFound, format!("{} has no commit {wanted}", remote.url), hint)
        })?;
        let listing = remote.local(&["ls-tree", "-r", "-l", "-z", &commit]).await?;
        Self::check_size(&remote, &commit, &listing)?;
        let files = remote.path("files");
        std::fs::create_dir(&files)?;
        remote
            .local(&["--work-tree", &files.to_string_lossy(), "read-tree", "--reset", "-u", &commit])
            .await?;
        let confinement = Confinement::new(&files, submodules::listed_in(&listing))?;
        let chart = confinement.chart_at(&self.spec.path);
        let checkout = Checkout { remote, commit: as_stored(&commit), chart: PathBuf::new(), confinement };
        Ok(Checkout { chart: chart.map_err(|failure| checkout.explain(failure))?, ..checkout })
    }
}
