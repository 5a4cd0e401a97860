//! A client of the OCI distribution API, over the same HTTP rules as chart repositories.

mod login;
mod manifest;
mod pages;
mod pool;
mod reference;
mod referrers;

use std::{cell::RefCell, collections::HashMap};

use helm_job_api::Reason;
use job_runner_core::{Failure, Result, formats::digest};
use login::Scope;
pub use manifest::{Contents, Descriptor, Manifest};
pub use pool::{PlainHttp, Registries, about_image};
pub use reference::Reference;
use reqwest::{Method, Response, StatusCode};
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;
use url::Url;

use crate::{
    net::{
        Credentials, RegistryLogin,
        http::{self, BodySource, Http, Request, header, successful},
    },
    os::Progress,
};

pub const CHART_LAYER: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";
pub const PROVENANCE_LAYER: &str = "application/vnd.cncf.helm.chart.provenance.v1.prov";
pub const OCI_MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub const OCI_INDEX: &str = "application/vnd.oci.image.index.v1+json";
const DOCKER_TYPES: &str = "application/vnd.docker.distribution.manifest.list.v2+json,application/vnd.docker.distribution.manifest.v2+json";
pub const MANIFEST_BYTES: u64 = 8 << 20;

pub struct Registry {
    http: Http,
    host: String,
    root: Url,
    login: OnceCell<Result<Option<RegistryLogin>, String>>,
    /// The `Authorization` header that last worked for each scope.
    authorizations: RefCell<HashMap<Scope, String>>,
}

fn corrupt(what: &str, expected: &str, found: &str) -> Failure {
    let message = format!("{what} should have digest {expected}, but has {found}");
    Failure::new(Reason::VerificationFailed, message, "the registry or a proxy changed it; push it again")
}

/// An address in a header is relative to the request.
fn linked(response: &Response, address: &str) -> Result<Url> {
    response.url().join(address).map_err(|error| http::unreachable(response.url(), error))
}

impl Registry {
    pub fn new(host: &str, plain_http: bool, credentials: Credentials, progress: &Progress) -> Result<Self> {
        let address = if host == reference::DOCKER_HUB { "registry-1.docker.io" } else { host };
        let root = Url::parse(&format!("{}://{address}/v2/", if plain_http { "http" } else { "https" }))
            .map_err(|error| {
                Failure::invalid(format!("`{host}` is not a registry: {error}"), "write host or host:port")
            })?;
        Ok(Self {
            http: Http::new(root.clone(), credentials, progress),
            host: host.into(),
            root,
            login: OnceCell::new(),
            authorizations: RefCell::default(),
        })
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn has_tls(&self) -> bool {
        self.root.scheme() == "https"
    }

    pub fn credentials(&self) -> &Credentials {
        &self.http.credentials
    }

    fn request(&self, method: Method, repository: &str, path: &str) -> Result<Request<'static>> {
        let url = self.root.join(&format!("{repository}/{path}"));
        Ok(Request::new(method, url.map_err(|error| http::unreachable(&self.root, error))?))
    }

    /// Sends a request, and logs in if the registry itself asks for that.
    async fn send(&self, scope: Scope, mut request: Request<'_>) -> Result<Response> {
        let known = self.authorizations.borrow().get(&scope).cloned();
        let is_home = |url: &Url| url.origin() == self.root.origin();
        request.headers.extend(known.filter(|_| is_home(&request.url)).map(|value| ("authorization", value)));
        let response = self.http.send(&request).await?;
        if response.status() != StatusCode::UNAUTHORIZED || !is_home(response.url()) || !is_home(&request.url)
        {
            return Ok(response);
        }
        let challenge = header(response.headers(), "www-authenticate");
        let Some(authorization) = self.answer(challenge, &scope).await? else { return Ok(response) };
        self.authorizations.borrow_mut().insert(scope, authorization.clone());
        request.headers.retain(|(name, _)| *name != "authorization");
        self.http.send(&request.header("authorization", authorization)).await
    }

    /// The same, where any status but success is a failure.
    async fn demand(&self, scope: Scope, request: Request<'_>) -> Result<Response> {
        successful(self.send(scope, request).await?).await.map_err(|failure| self.with_login_problem(failure))
    }

    fn manifest_request(&self, method: Method, repository: &str, version: &str) -> Result<Request<'static>> {
        let request = self.request(method, repository, &format!("manifests/{version}"))?;
        Ok(request.header("accept", format!("{OCI_INDEX},{OCI_MANIFEST},{DOCKER_TYPES}")))
    }

    /// By tag or by digest, which is then checked.
    pub async fn manifest(&self, repository: &str, version: &str) -> Result<Manifest> {
        let response = self
            .demand(Scope::pull(repository), self.manifest_request(Method::GET, repository, version)?)
            .await?;
        let media_type = header(response.headers(), "content-type").to_owned();
        let bytes = http::body(response, MANIFEST_BYTES).await?;
        let found = digest::of(&bytes);
        if digest::is_valid(version) && version != found {
            return Err(corrupt(&format!("a manifest of {repository}"), version, &found));
        }
        let contents = serde_json::from_slice(&bytes)
            .map_err(|_| http::unreachable(&self.root, "its answer is not an OCI manifest"))?;
        Ok(Manifest { bytes, contents, media_type, digest: found })
    }

    pub async fn manifest_if_any(&self, repository: &str, version: &str) -> Result<Option<Manifest>> {
        match self.manifest(repository, version).await {
            Err(missing) if missing.reason == Reason::ChartNotFound => Ok(None),
            found => found.map(Some),
        }
    }

    /// The digest behind a tag; for a multi-arch image, that of its index. HEAD spares a pull quota.
    pub async fn resolve(&self, repository: &str, tag: &str) -> Result<String> {
        let response =
            self.send(Scope::pull(repository), self.manifest_request(Method::HEAD, repository, tag)?).await?;
        match header(response.headers(), "docker-content-digest") {
            found if response.status().is_success() && digest::is_valid(found) => Ok(found.into()),
            _ => Ok(self.manifest(repository, tag).await?.digest),
        }
    }

    /// Hands a blob to `sink` piece by piece, and fails at the end if its digest is wrong.
    pub async fn stream_blob(
        &self,
        repository: &str,
        expected: &str,
        limit: u64,
        mut sink: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        if !digest::is_valid(expected) {
            return Err(http::unreachable(&self.root, "a manifest names a blob without a SHA-256 digest")
                .retryable(false));
        }
        let response = self
            .demand(
                Scope::pull(repository),
                self.request(Method::GET, repository, &format!("blobs/{expected}"))?,
            )
            .await?;
        let mut hasher = Sha256::new();
        let hash_and_sink = |piece: &[u8]| {
            hasher.update(piece);
            sink(piece)
        };
        http::stream(response, limit, hash_and_sink).await?;
        let found = digest::finish(hasher);
        if found == expected {
            Ok(())
        } else {
            Err(corrupt(&format!("a blob of {repository}"), expected, &found))
        }
    }

    pub async fn blob(&self, repository: &str, digest: &str, limit: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.stream_blob(repository, digest, limit, |piece| {
            Ok(std::io::Write::write_all(&mut bytes, piece)?)
        })
        .await?;
        Ok(bytes)
    }

    /// Uploads a blob unless the repository has it.
    pub async fn push_blob(
        &self,
        repository: &str,
        digest: &str,
        size: u64,
        body: BodySource<'_>,
    ) -> Result<()> {
        let probe = self.request(Method::HEAD, repository, &format!("blobs/{digest}"))?;
        if self.send(Scope::push(repository), probe).await?.status().is_success() {
            return Ok(());
        }
        let start = self.request(Method::POST, repository, "blobs/uploads/")?.header("content-length", "0");
        let started = self.demand(Scope::push(repository), start).await?;
        let mut url = linked(&started, header(started.headers(), "location"))?;
        url.query_pairs_mut().append_pair("digest", digest);
        let upload = Request { body: Some(body), ..Request::new(Method::PUT, url) };
        let upload = upload
            .header("content-type", "application/octet-stream")
            .header("content-length", size.to_string());
        self.demand(Scope::push(repository), upload).await.map(drop)
    }

    pub async fn push_manifest(&self, repository: &str, version: &str, manifest: &Manifest) -> Result<()> {
        let body = || Ok(manifest.bytes.clone().into());
        let request = Request {
            body: Some(&body),
            ..self.request(Method::PUT, repository, &format!("manifests/{version}"))?
        };
        let response = self
            .demand(Scope::push(repository), request.header("content-type", &manifest.media_type))
            .await?;
        match header(response.headers(), "docker-content-digest") {
            stored if stored.is_empty() || stored == manifest.digest => Ok(()),
            stored => Err(corrupt(&format!("the manifest pushed to {repository}"), &manifest.digest, stored)),
        }
    }
}
