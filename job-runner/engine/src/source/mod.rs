//! Finding and fetching a chart. Helm is only ever given a local archive, so it sees no credentials.

mod asked_for;
mod completeness;
mod completion;
mod dependencies;
mod fetch;
mod folder;
mod folder_files;
pub mod git;
mod index;
mod oci;
mod origin;
pub mod outline;
mod provenance;
mod repository;
mod skim;
mod store;
pub mod version;

use std::{collections::BTreeMap, path::PathBuf};

use base64::prelude::*;
use helm_job_api::{
    Reason, duration,
    source::{DataKind, KeyRef},
};
pub use index::scan as scan_index;
use job_runner_core::{Failure, Result, formats::chart::Published, limits, record::InstalledCommit};
pub use store::{Downloads, STORE_VARIABLE};
use url::Url;
use version::Range;

use self::{git::Git, oci::OciChart, origin::Origin, repository::Repository};
use crate::{
    helm::Helm,
    input::{self, DataStore, Declaration},
    net::{Credentials, RegistryLogin, credentials, http::Http},
    os::{Cancellation, Progress},
    signature::Subject,
};

pub enum Source {
    Repository(Box<Repository>),
    Oci(Box<OciChart>),
    Archive(Box<Http>, Url),
    Path(PathBuf),
    Git(Box<Git>),
    /// From a ConfigMap.
    Stored(Vec<u8>),
}

/// What a release has now, which `upgradePolicy: OnChange` keeps.
#[derive(Clone, Copy, Default)]
pub struct Installed<'a> {
    /// Its name and version.
    pub chart: Option<(&'a str, &'a str)>,
    pub commit: Option<InstalledCommit<'a>>,
    /// It is kept under any policy.
    pub stays: bool,
}

/// What a fetch works with.
pub struct FetchContext<'a> {
    pub store: &'a DataStore,
    pub helm: &'a Helm,
    pub progress: &'a Progress,
    pub downloads: &'a Downloads,
    pub cancellation: &'a Cancellation,
}

/// The best versions that a source lists.
#[derive(Default)]
pub struct Versions {
    pub in_range: Option<String>,
    /// The newest stable one.
    pub newest: Option<String>,
    /// For git, that of `in_range`. The other two then name tags, and not the chart's versions.
    pub commit: Option<String>,
    /// With `git.semver`, the newest version tag of each commit that has one.
    pub tags: BTreeMap<String, String>,
}

#[derive(Clone)]
struct Download {
    archive: Vec<u8>,
    published: Published,
}

fn no_such_version(chart: &str, range: &Range, newest: Option<&str>) -> Failure {
    let wanted =
        if range.text.is_empty() { "stable version".into() } else { format!("version `{}`", range.text) };
    let hint = match newest {
        Some(newest) => format!("set chart.version (--version) to one that exists; the newest is {newest}"),
        None => "check chart.name; a prerelease needs a range such as >=0.0.0-0".into(),
    };
    Failure::new(Reason::ChartNotFound, format!("{chart} has no {wanted}"), hint)
}

fn fetch_time(declared: &Declaration) -> std::time::Duration {
    declared.chart.spec.step_timeout().max(limits::SHORTEST_FETCH)
}

/// A server can stay within the limits on each answer and still never finish.
async fn in_time<T>(declared: &Declaration, fetch: impl Future<Output = Result<T>>) -> Result<T> {
    let limit = fetch_time(declared);
    tokio::time::timeout(limit, fetch).await.unwrap_or_else(|_| {
        let (host, limit) = (declared.chart_host().unwrap_or("the chart's source"), duration::format(limit));
        let message = format!("{host} had not finished answering after the limit of {limit}");
        Err(Failure::new(
            Reason::SourceUnreachable,
            message,
            "check the server, or raise `timeout` (--timeout) if it is only slow",
        ))
    })
}

/// k3s has the archive as base64 text, and so may a ConfigMap's `data`.
pub(crate) async fn stored_archive(
    declared: &Declaration,
    reference: &KeyRef,
    store: &DataStore,
) -> Result<Vec<u8>> {
    let (object, key) =
        (declared.chart.local(DataKind::ConfigMap, &reference.name), reference.key.as_deref());
    let bytes =
        store.key(declared, object, key.unwrap_or("chart.tgz")).await.map_err(|failure| {
            match failure.reason {
                Reason::ValuesNotFound => Failure { reason: Reason::ChartNotFound, ..failure },
                _ => failure,
            }
        })?;
    let text: Vec<_> = bytes.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
    Ok(BASE64_STANDARD.decode(text).unwrap_or(bytes))
}

impl Source {
    pub async fn open(declared: &Declaration, context: &FetchContext<'_>) -> Result<Self> {
        let (spec, FetchContext { store, progress, .. }) = (&declared.chart.spec.chart, context);
        if let Some(reference) = &spec.config_map_ref {
            return stored_archive(declared, reference, store).await.map(Self::Stored);
        }
        let credentials = input::credentials(declared, store).await?;
        if spec.git.is_some() {
            return Ok(Self::Git(
                Git::new(spec, credentials, fetch_time(declared), context.cancellation).into(),
            ));
        }
        if let Some(address) = spec.url.strip_prefix("oci://") {
            return Ok(Self::Oci(Box::new(OciChart::new(address, spec, credentials, progress)?)));
        }
        let path = spec.url.strip_prefix("file://").unwrap_or(&spec.url);
        if path.contains("://") {
            return Self::at_url(&spec.url, &spec.name, spec.plain_http, credentials, progress);
        }
        if declared.locate(path).exists() {
            return Ok(Self::Path(declared.locate(path)));
        }
        let (alias, name) = path.split_once('/').unwrap_or((path, &spec.name));
        match credentials::added_repositories()?.iter().find(|entry| entry["name"] == alias) {
            Some(entry) => {
                let credentials = credentials.or(Credentials::of_added_repository(entry)?);
                Self::at_url(
                    entry["url"].as_str().unwrap_or_default(),
                    name,
                    spec.plain_http,
                    credentials,
                    progress,
                )
            }
            None => {
                Origin::Machine(context.cancellation)
                    .check_present(&[declared.beside(path), path.into()])
                    .await?;
                Err(Failure::new(
                    Reason::ChartNotFound,
                    format!("`{path}` is neither a path nor a chart of an added repository"),
                    "check the path, run `helm repo add`, or give a URL",
                ))
            }
        }
    }

    fn at_url(
        address: &str,
        name: &str,
        plain_http: bool,
        mut credentials: Credentials,
        progress: &Progress,
    ) -> Result<Self> {
        let malformed = |cause: &dyn std::fmt::Display| {
            Failure::invalid(format!("spec.chart.url: {cause}"), "correct the URL")
        };
        let mut url = Url::parse(address).map_err(|error| malformed(&error))?;
        if let Some(login) = crate::net::proxy::login(&url) {
            credentials.login.get_or_insert(login);
            url.set_username("")
                .and_then(|()| url.set_password(None))
                .map_err(|()| malformed(&"it has no host"))?;
        }
        if let Some(RegistryLogin::Password(user, password)) = credentials.given_login(url.authority()) {
            credentials.login = Some((user, password));
        }
        let holds_url = |entry: &&serde_json::Value| {
            let root = entry["url"].as_str().unwrap_or_default().trim_end_matches('/');
            url.as_str()
                .strip_prefix(root)
                .is_some_and(|rest| !root.is_empty() && (rest.is_empty() || rest.starts_with('/')))
        };
        if let Some(entry) = credentials::added_repositories()?.iter().find(holds_url) {
            credentials = credentials.or(Credentials::of_added_repository(entry)?);
        }
        let http = Http::new(url.clone(), credentials, progress);
        if name.is_empty() || url.path().ends_with(".tgz") || url.path().ends_with(".tar.gz") {
            return Ok(Self::Archive(Box::new(http), url));
        }
        Ok(Self::Repository(Box::new(Repository::new(http, url, name, plain_http))))
    }

    /// `None` for a source that holds one version and lists none.
    pub async fn versions(&self, declared: &Declaration) -> Result<Option<Versions>> {
        let range = &Range::parse(&declared.chart.spec.chart.version)?;
        match self {
            Self::Repository(repository) => in_time(declared, repository.versions(range)).await.map(Some),
            Self::Oci(chart) => in_time(declared, chart.versions(range)).await.map(Some),
            Self::Git(git) => git.versions().await.map(Some),
            Self::Archive(..) | Self::Path(_) | Self::Stored(_) => Ok(None),
        }
    }

    /// Where a chart that was fetched from here is signed, if this is a registry.
    pub fn subject<'a>(&'a self, published: &'a Published) -> Option<Subject<'a>> {
        let Self::Oci(chart) = self else { return None };
        Some(chart.subject(published.manifest.as_ref()?))
    }

    /// The chart's name, where the source tells it without a download.
    pub fn chart_name(&self) -> Option<&str> {
        match self {
            Self::Repository(repository) => Some(&repository.chart),
            Self::Oci(chart) => chart.name(),
            Self::Archive(..) | Self::Path(_) | Self::Git(_) | Self::Stored(_) => None,
        }
    }
}

/// A missing .prov file is for `verify` to refuse.
fn unless_missing<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(failure) if failure.reason == Reason::ChartNotFound => Ok(None),
        other => other.map(Some),
    }
}

const ARCHIVE_BYTES: u64 = limits::MANIFEST_BYTES;
