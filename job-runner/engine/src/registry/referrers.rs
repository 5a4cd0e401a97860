//! Manifests that are about another one. A registry lists them itself, or else clients keep an index under a tag.

use job_runner_core::Result;
use reqwest::Method;
use serde_json::json;

use super::{Contents, Descriptor, Manifest, OCI_INDEX, Registry, Scope};
use crate::net::http;

fn index_tag(digest: &str) -> String {
    digest.replace(':', "-")
}

impl Registry {
    /// Empty if the registry has no such API. They say so in many ways, even with a web page.
    async fn listed_by_api(&self, repository: &str, digest: &str) -> Result<Vec<Descriptor>> {
        let request = self.request(Method::GET, repository, &format!("referrers/{digest}"))?;
        let response = self.send(Scope::pull(repository), request.header("accept", OCI_INDEX)).await?;
        if response.status().is_client_error() && response.status() != 429 {
            return Ok(Vec::new());
        }
        let read = |body: &[u8]| Some(serde_json::from_slice::<Contents>(body).unwrap_or_default().manifests);
        self.all_pages(repository, "referrers", http::successful(response).await?, read).await
    }

    async fn listed_under_tag(&self, repository: &str, digest: &str) -> Result<Vec<Descriptor>> {
        let index = self.manifest_if_any(repository, &index_tag(digest)).await?;
        Ok(index.map(|index| index.contents.manifests).unwrap_or_default())
    }

    pub async fn referrers(&self, repository: &str, digest: &str) -> Result<Vec<Descriptor>> {
        let listed = self.listed_by_api(repository, digest).await?;
        // Also where a registry has gained the API since.
        if listed.is_empty() { self.listed_under_tag(repository, digest).await } else { Ok(listed) }
    }

    /// Sees to it that a manifest which has been pushed is among the referrers of `digest`.
    pub async fn list_referrer(&self, repository: &str, digest: &str, referrer: Descriptor) -> Result<()> {
        if self.referrers(repository, digest).await?.iter().any(|known| known.digest == referrer.digest) {
            return Ok(());
        }
        let mut listed = self.listed_under_tag(repository, digest).await?;
        listed.push(referrer);
        let index = json!({"schemaVersion": 2, "mediaType": OCI_INDEX, "manifests": listed});
        let index = Manifest::new(OCI_INDEX, index.to_string().into()).expect("it is an index");
        self.push_manifest(repository, &index_tag(digest), &index).await
    }
}
