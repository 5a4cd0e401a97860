//! Which kinds the cluster serves, and where.

use serde::Deserialize;

use super::{ApiResult, Cluster, for_all, found, object_path};
use crate::formats::manifest::{Document, each, text_at};

const AGGREGATED: &str =
    "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";

#[derive(Clone, Debug, Deserialize)]
pub struct Resource {
    #[serde(rename = "name")]
    pub plural: String,
    pub kind: String,
    pub namespaced: bool,
}

impl Cluster {
    /// Asks about one group version only, so that a broken aggregated API elsewhere does no harm.
    async fn resources(&self, api_version: &str) -> ApiResult<Vec<Resource>> {
        if let Some(known) = self.resources.borrow().get(api_version) {
            return Ok(known.clone());
        }
        let is_well_formed = match api_version.split_once('/') {
            Some((group, version)) => [group, version].into_iter().all(helm_job_api::names::is_dns_subdomain),
            None => api_version == "v1",
        };
        let root = if api_version == "v1" { "api" } else { "apis" };
        let list = if is_well_formed { self.get(&format!("/{root}/{api_version}")).await? } else { None };
        let resources: Vec<Resource> = each(&list.unwrap_or_default()["resources"])
            .filter_map(|resource| Resource::deserialize(resource).ok())
            .filter(|resource| !resource.plural.contains('/'))
            .collect();
        self.resources.borrow_mut().insert(api_version.into(), resources.clone());
        Ok(resources)
    }

    pub async fn resource(&self, api_version: &str, kind: &str) -> ApiResult<Option<Resource>> {
        Ok(self.resources(api_version).await?.into_iter().find(|resource| resource.kind == kind))
    }

    /// Where an object lives, or `None` if its kind is not served or it has no name.
    pub async fn path_of(&self, document: &Document, release_namespace: &str) -> ApiResult<Option<String>> {
        let resource = self.resource(document.api_version(), document.kind()).await?;
        Ok(resource.filter(|_| !document.name().is_empty()).map(|resource| {
            let namespace = resource.namespaced.then(|| document.namespace_or(release_namespace));
            object_path(document.api_version(), &resource.plural, namespace, document.name())
        }))
    }

    pub fn forget_resources(&self) {
        self.resources.borrow_mut().clear();
    }

    /// Every `group/version` and `group/version/Kind`, as `.Capabilities.APIVersions` lists them.
    pub async fn served_apis(&self) -> ApiResult<Vec<String>> {
        let (mut apis, mut to_ask) = (Vec::new(), vec!["v1".to_owned()]);
        let groups = found(self.send("GET", "/apis", AGGREGATED, None).await)?.unwrap_or_default();
        for group in each(&groups["items"]) {
            for version in each(&group["versions"]) {
                let api = format!("{}/{}", text_at(group, "/metadata/name"), text_at(version, "/version"));
                let kinds =
                    each(&version["resources"]).map(|resource| text_at(resource, "/responseKind/kind"));
                apis.extend(kinds.map(|kind| format!("{api}/{kind}")));
                apis.push(api);
            }
        }
        // A server without aggregated discovery names only the versions.
        let versions = each(&groups["groups"]).flat_map(|group| each(&group["versions"]));
        to_ask.extend(versions.map(|version| text_at(version, "/groupVersion").to_owned()));
        let ask = async |api: &String| ApiResult::Ok(self.resources(api).await.unwrap_or_default());
        for (api, resources) in to_ask.iter().zip(for_all(&to_ask, ask).await?) {
            apis.extend(resources.iter().map(|resource| format!("{api}/{}", resource.kind)));
            apis.push(api.clone());
        }
        Ok(apis)
    }

    pub async fn version(&self) -> ApiResult<String> {
        Ok(text_at(&self.get("/version").await?.unwrap_or_default(), "/gitVersion").to_owned())
    }
}
