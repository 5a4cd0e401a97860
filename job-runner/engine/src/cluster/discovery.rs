//! Which kinds the cluster serves, and where.

use std::{cell::RefCell, collections::HashMap, rc::Rc, time::Duration};

use helm_job_api::api_servers;
use job_runner_core::{
    address::{Address, Collection},
    api_error::{ApiError, ApiResult},
    formats::manifest::{Document, apis_of, each, text_at},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, ObjectMeta};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Reader, for_all, found};

const JSON: &str = "application/json";
const AGGREGATED: &str =
    "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json";

/// Namespaced kinds without which Kubernetes does not work. Many releases have no others, and need no discovery.
const EVERYWHERE: [(&str, &str, &str); 9] = [
    ("v1", "ConfigMap", "configmaps"),
    ("v1", "PersistentVolumeClaim", "persistentvolumeclaims"),
    ("v1", "Pod", "pods"),
    ("v1", "Secret", "secrets"),
    ("v1", "Service", "services"),
    ("v1", "ServiceAccount", "serviceaccounts"),
    ("apps/v1", "DaemonSet", "daemonsets"),
    ("apps/v1", "Deployment", "deployments"),
    ("apps/v1", "StatefulSet", "statefulsets"),
];

#[derive(Clone, Debug, Deserialize)]
pub struct Resource {
    #[serde(rename = "name")]
    pub plural: String,
    pub kind: String,
    pub namespaced: bool,
}

/// The resources of each group version asked about so far.
pub(super) type Known = Rc<RefCell<HashMap<String, Vec<Resource>>>>;

impl Reader {
    /// A document of discovery, or an empty one if there is none.
    async fn discover<T: DeserializeOwned + Default>(&self, path: &str, media: &str) -> ApiResult<T> {
        let request = http::Request::get(path).header("accept", media).body(Vec::new());
        let request =
            request.map_err(|error| ApiError::new(400, format!("cannot ask for {path}: {error}")))?;
        Ok(found(self.send(request).await)?.unwrap_or_default())
    }

    /// Asks about one group version only, so that a broken aggregated API elsewhere does no harm.
    async fn resources(&self, api_version: &str) -> ApiResult<Vec<Resource>> {
        // An answer that another release has since made stale goes into the map that it has dropped.
        let known = self.resources.borrow().clone();
        if let Some(known) = known.borrow().get(api_version) {
            return Ok(known.clone());
        }
        let is_well_formed = match api_version.split_once('/') {
            Some((group, version)) => [group, version].into_iter().all(helm_job_api::names::is_dns_subdomain),
            None => api_version == "v1",
        };
        let root = if api_version == "v1" { "api" } else { "apis" };
        let list = if is_well_formed {
            self.discover(&format!("/{root}/{api_version}"), JSON).await?
        } else {
            Value::Null
        };
        let resources: Vec<Resource> = each(&list["resources"])
            .filter_map(|resource| Resource::deserialize(resource).ok())
            .filter(|resource| !resource.plural.contains('/'))
            .collect();
        known.borrow_mut().insert(api_version.into(), resources.clone());
        Ok(resources)
    }

    pub async fn resource(&self, api_version: &str, kind: &str) -> ApiResult<Option<Resource>> {
        if let Some((.., plural)) = EVERYWHERE.iter().find(|known| (known.0, known.1) == (api_version, kind))
        {
            return Ok(Some(Resource { plural: (*plural).into(), kind: kind.into(), namespaced: true }));
        }
        Ok(self.resources(api_version).await?.into_iter().find(|resource| resource.kind == kind))
    }

    /// Where an object lives, or `None` if its kind is not served or it has no name.
    pub async fn address_of(
        &self,
        document: &Document,
        release_namespace: &str,
    ) -> ApiResult<Option<Address>> {
        let resource = self.resource(document.api_version(), document.kind()).await?;
        Ok(resource.filter(|_| !document.name().is_empty()).map(|resource| {
            let namespace = resource.namespaced.then(|| document.namespace_or(release_namespace));
            Collection::new(document.api_version(), &resource.plural, namespace).object(document.name())
        }))
    }

    /// Each `group/version`, the preferred one first.
    async fn versions_of(&self, group: &str) -> ApiResult<Vec<String>> {
        if !helm_job_api::names::is_dns_subdomain(group) {
            return Ok(Vec::new());
        }
        let group: APIGroup = self.discover(&format!("/apis/{group}"), JSON).await?;
        Ok(group
            .preferred_version
            .into_iter()
            .chain(group.versions)
            .map(|version| version.group_version)
            .collect())
    }

    /// Whether any version serves `plural.group`, which is the name of its CRD.
    pub async fn serves_resource(&self, name: &str) -> ApiResult<bool> {
        let (plural, group) = name.split_once('.').unwrap_or_default();
        for version in self.versions_of(group).await? {
            if self.resources(&version).await?.iter().any(|resource| resource.plural == plural) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether every version that a CRD serves is there.
    pub async fn serves_kind_of(&self, crd: &Value) -> ApiResult<bool> {
        for api in apis_of(crd).iter().step_by(2) {
            let (api_version, kind) = api.rsplit_once('/').unwrap_or_default();
            if self.resource(api_version, kind).await?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Moves a stored document to a version that serves its kind, if its own no longer does. False if none does.
    pub async fn move_to_served_version(&self, document: &mut Document) -> ApiResult<bool> {
        if self.resource(document.api_version(), document.kind()).await?.is_some() {
            return Ok(true);
        }
        for version in self.versions_of(document.group()).await? {
            if self.resource(&version, document.kind()).await?.is_some() {
                document.edit()["apiVersion"] = version.into();
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Waits until every API server has these CRDs as they are now. Helm, a hook or the next release may reach any.
    pub async fn await_crds_everywhere(&self, crds: &[&Address], limit: Duration) -> ApiResult<()> {
        let found = for_all(crds, async |crd| self.get_metadata(crd).await).await?;
        let version = |metadata: Option<ObjectMeta>| metadata?.resource_version?.parse::<u64>().ok();
        let versions = crds.iter().zip(found).filter_map(|(crd, metadata)| Some((version(metadata)?, crd)));
        if let Some((newest, crd)) = versions.max_by_key(|(version, _)| *version) {
            let collection = crd.collection.request();
            api_servers::await_version(&self.client, &collection, &crd.name, &newest.to_string(), limit)
                .await;
        }
        Ok(())
    }

    pub fn forget_resources(&self) {
        self.resources.take();
    }

    /// Every `group/version` and `group/version/Kind`, as `.Capabilities.APIVersions` lists them.
    pub async fn served_apis(&self) -> ApiResult<Vec<String>> {
        let (mut apis, mut to_ask) = (Vec::new(), vec!["v1".to_owned()]);
        let groups: Value = self.discover("/apis", AGGREGATED).await?;
        for group in each(&groups["items"]) {
            // That is an aggregated API that is down, which helm leaves out too.
            for version in each(&group["versions"]).filter(|version| version["freshness"] != "Stale") {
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

    /// The OpenAPI v3 document of a group version that is served. It is null until that is published.
    pub async fn open_api(&self, group: &str, version: &str) -> ApiResult<Value> {
        self.discover(&format!("/openapi/v3/apis/{group}/{version}"), JSON).await
    }

    pub async fn version(&self) -> ApiResult<String> {
        Ok(text_at(&self.discover("/version", JSON).await?, "/gitVersion").to_owned())
    }
}
