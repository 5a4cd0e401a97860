//! Lists that a registry hands out in pages, each of which links to the next.

use std::collections::HashSet;

use job_runner_core::{Result, formats::digest, limits};
use reqwest::{Method, Response};

use super::{Registry, Scope, linked};
use crate::net::http::{self, Request, header};

#[derive(serde::Deserialize)]
struct TagPage {
    #[serde(default, deserialize_with = "job_runner_core::formats::null_as_empty")]
    tags: Vec<String>,
}

impl Registry {
    /// The entries of `first` and of the pages after it. `read` gives `None` for a page that it cannot parse.
    pub(super) async fn all_pages<T>(
        &self,
        repository: &str,
        what: &str,
        first: Response,
        read: impl Fn(&[u8]) -> Option<Vec<T>>,
    ) -> Result<Vec<T>> {
        let endless = |cause: &str| {
            http::unreachable(&self.root, format!("the {what} of {repository} {cause}")).retryable(false)
        };
        let (mut entries, mut visited, mut bytes) = (Vec::new(), HashSet::new(), 0);
        let mut response = first;
        loop {
            let link = header(response.headers(), "link").split(['<', '>']).nth(1);
            let next = link.map(|link| linked(&response, link)).transpose()?;
            let body = http::body(response, limits::FILE_BYTES).await?;
            bytes += body.len() as u64;
            let page = read(&body)
                .ok_or_else(|| http::unreachable(&self.root, format!("its list of {what} is not JSON")))?;
            let is_empty = page.is_empty();
            entries.extend(page);
            let Some(url) = next else { return Ok(entries) };
            if !visited.insert(digest::of(url.as_str())) {
                // Some registries answer the last link with no entries, and with that link again.
                if is_empty {
                    return Ok(entries);
                }
                return Err(endless("never end: a page links back to itself or to an earlier one"));
            }
            if visited.len() >= limits::LIST_PAGES || bytes > limits::FILE_BYTES {
                let (pages, size) = (limits::LIST_PAGES, limits::show(limits::FILE_BYTES));
                return Err(endless(&format!("go on past the limit of {pages} pages or {size}")));
            }
            response = self.demand(Scope::pull(repository), Request::new(Method::GET, url)).await?;
        }
    }

    pub async fn tags(&self, repository: &str) -> Result<Vec<String>> {
        let request = self.request(Method::GET, repository, "tags/list")?;
        let first = self.demand(Scope::pull(repository), request).await?;
        let read = |body: &[u8]| serde_json::from_slice(body).ok().map(|page: TagPage| page.tags);
        self.all_pages(repository, "tags", first, read).await
    }
}
