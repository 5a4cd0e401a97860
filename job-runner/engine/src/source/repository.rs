//! Charts in a classic repository, and archives at a URL.

use std::io::{Read, Seek, Write};

use helm_job_api::{Reason, json::Node, source::ChartSource};
use job_runner_core::{
    Failure, Result,
    formats::{chart::Published, digest},
    limits,
};
use url::Url;

use super::{
    ARCHIVE_BYTES, Download, Versions, index, no_such_version,
    oci::OciChart,
    store, unless_missing,
    version::{Best, Range},
};
use crate::{
    net::http::{self, Http, shown},
    os::scratch,
};

pub struct Repository {
    http: Http,
    /// Ends in a slash.
    root: Url,
    pub chart: String,
    /// For a registry that the index names.
    plain_http: bool,
}

#[derive(Clone)]
struct Entry {
    version: String,
    url: String,
    /// In hex, or empty.
    digest: String,
}

impl Entry {
    fn listed_digest(&self) -> String {
        format!("sha256:{}", self.digest.trim_start_matches("sha256:").to_lowercase())
    }
}

impl Repository {
    pub fn new(http: Http, mut root: Url, chart: &str, plain_http: bool) -> Self {
        root.set_path(&format!("{}/", root.path().trim_end_matches("/index.yaml").trim_end_matches('/')));
        Self { http, root, chart: chart.into(), plain_http }
    }

    /// A relative address keeps the repository's query, which may hold a token.
    fn resolve(&self, address: &str) -> Result<Url> {
        let mut url = self
            .root
            .join(address)
            .map_err(|error| http::unreachable(&self.root, format!("it lists a malformed URL: {error}")))?;
        if Url::parse(address).is_err() && self.root.query().is_some() && url.origin() == self.root.origin() {
            url.set_query(self.root.query());
        }
        Ok(url)
    }

    /// The best entry in the range, and the newest stable one.
    async fn search(&self, range: &Range) -> Result<[Option<Entry>; 2]> {
        let url = self.resolve("index.yaml")?;
        let response = self.http.get(&url, ("accept-encoding", "gzip")).await?;
        let is_compressed = http::header(response.headers(), "content-encoding") == "gzip";
        let mut file = scratch::file()?;
        http::stream(response, limits::INDEX_BYTES, |piece| Ok(file.write_all(piece)?)).await?;
        file.rewind()?;

        let (chart, mut best) =
            (self.chart.clone(), [Best::new(range.clone()), Best::new(Range::parse("")?)]);
        let scan = move || {
            let text: Box<dyn Read> = if is_compressed {
                Box::new(flate2::read::MultiGzDecoder::new(file))
            } else {
                Box::new(file)
            };
            let mut text = text.take(limits::INDEX_BYTES + 1);
            let mut count = 0;
            let is_index = index::scan(&mut text, &chart, &mut |entry| {
                let (entry, text) =
                    (entry.node(), |node: Option<Node>| node.and_then(Node::to_text).unwrap_or_default());
                let entry = Entry {
                    version: text(entry.get("version")),
                    url: text(entry.get("urls").and_then(|urls| urls.items().next())),
                    digest: text(entry.get("digest")),
                };
                best.iter_mut().for_each(|best| best.offer(&entry.version, &entry));
                count += 1;
            });

            (text.limit() > 0).then(|| (is_index, count, best.map(Best::into_item)))
        };
        let not_found = |problem: String, hint| {
            Failure::new(Reason::ChartNotFound, format!("{} {problem}", shown(&url)), hint)
        };
        let too_large = || {
            let message = limits::exceeded(format!("{}, unpacked,", shown(&url)), limits::INDEX_BYTES);
            Failure::invalid(message, "check that the address is the one you meant")
        };
        match tokio::task::spawn_blocking(scan).await.map_err(std::io::Error::other)?.ok_or_else(too_large)? {
            (Err(cause), ..) => Err(Failure {
                hint: "try again, as it may have been cut off; if this lasts, its publisher must correct it"
                    .into(),
                ..http::unreachable(&url, format!("it is not a valid index: {cause}"))
            }),
            (Ok(false), ..) => Err(not_found("is not a chart repository's index".into(), "check chart.url")),
            (Ok(true), 0, _) => {
                Err(not_found(format!("lists no chart `{}`", self.chart), "check chart.name"))
            }
            (Ok(true), _, entries) => Ok(entries),
        }
    }

    pub(super) async fn versions(&self, range: &Range) -> Result<Versions> {
        let [in_range, newest] = self.search(range).await?.map(|entry| entry.map(|entry| entry.version));
        Ok(Versions { in_range, newest, ..Versions::default() })
    }

    /// Only a warning: helm does not look, and many repositories repack a chart without indexing it again.
    fn compare_digest(&self, entry: &Entry, archive: &[u8]) {
        let (listed, found) = (entry.listed_digest(), digest::of(archive));
        if !entry.digest.is_empty() && listed != found {
            self.http.progress.warn(format!(
                "the index lists {} {} with the digest {listed:.71}, but its archive has {found}; set chart.digest to insist on one",
                self.chart, entry.version
            ));
        }
    }

    pub(super) async fn download(&self, range: &Range, signed: bool) -> Result<Download> {
        let [entry, newest] = self.search(range).await?;
        let Some(entry) = entry.filter(|entry| !entry.url.is_empty()) else {
            let chart = format!("chart `{}` in {}", self.chart, shown(&self.root));
            return Err(no_such_version(&chart, range, newest.as_ref().map(|entry| entry.version.as_str())));
        };
        match entry.url.strip_prefix("oci://") {
            Some(address) => {
                let credentials = &self.http.credentials;
                let is_home = address.split('/').next() == Some(self.root.authority());
                let credentials = if is_home || credentials.passes_login_on {
                    credentials.clone()
                } else {
                    credentials.for_other_hosts()
                };
                let spec = ChartSource { plain_http: self.plain_http, ..ChartSource::default() };
                let chart = OciChart::new(address, &spec, credentials, &self.http.progress)?;
                let mut download = chart.download(&Range::parse(&entry.version)?, signed).await?;
                download.published.asked_as = entry.version;
                Ok(download)
            }
            None => {
                let url = self.resolve(&entry.url)?;
                let mut download = download_archive(&self.http, &url, &entry.listed_digest(), signed).await?;
                self.compare_digest(&entry, &download.archive);
                download.published.asked_as = entry.version;
                Ok(download)
            }
        }
    }
}

/// `digest` is what the source lists for it, if anything.
pub(super) async fn download_archive(http: &Http, url: &Url, digest: &str, signed: bool) -> Result<Download> {
    let fetch = async |url: &Url| {
        http::body(
            http.get(url, ("accept", "application/gzip,application/octet-stream")).await?,
            ARCHIVE_BYTES,
        )
        .await
    };
    let archive = store::by_digest(digest, fetch(url)).await?;
    let mut signature = url.clone();
    signature.set_path(&format!("{}.prov", url.path()));
    let provenance = match signed {
        true => match fetch(&signature).await {
            // As a bucket that may not be listed answers for what it lacks.
            Err(refusal) if refusal.reason == Reason::Unauthorized => None,
            other => unless_missing(other)?,
        },
        false => None,
    };
    Ok(Download { archive, published: Published { provenance, ..Published::default() } })
}
