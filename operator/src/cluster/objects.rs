//! Creating and deleting objects for a HelmChart, without ever taking over someone else's.

use helm_job_api::HelmChart;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, ListParams, PostParams, Preconditions},
    core::ObjectMeta,
};
use serde::Serialize;
use serde_json::json;

use crate::model::names;

#[derive(Debug, thiserror::Error)]
pub enum MakeError {
    #[error("{0} already exists and was not made for this HelmChart")]
    Foreign(String),
    #[error("cannot create {object}: {}", api_message(.source))]
    Request { object: String, source: Box<kube::Error> },
}

fn api_message(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        other => other.to_string(),
    }
}

/// `None` if the operator lacks the right, as it may with narrower RBAC than the chart's default.
pub fn unless_forbidden<T>(answer: kube::Result<T>) -> kube::Result<Option<T>> {
    match answer {
        Err(kube::Error::Api(status)) if status.is_forbidden() => Ok(None),
        other => other.map(Some),
    }
}

/// One kind of object, in one namespace or across the cluster.
pub struct Objects {
    pub api: Api<DynamicObject>,
    resource: ApiResource,
}

impl Objects {
    pub fn of<K: Resource<DynamicType = ()>>(client: &Client, namespace: Option<&str>) -> Self {
        Self::at(client, ApiResource::erase::<K>(&()), namespace)
    }

    pub fn at(client: &Client, resource: ApiResource, namespace: Option<&str>) -> Self {
        let api = match namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
            None => Api::all_with(client.clone(), &resource),
        };
        Self { api, resource }
    }

    /// Makes sure that the HelmChart has this object, and gives its UID. A binding of ours is
    /// replaced if it binds anything else, as `roleRef` cannot be changed.
    pub async fn ensure(
        &self,
        chart: &HelmChart,
        wanted: &(impl Resource + Serialize),
    ) -> Result<String, MakeError> {
        let (name, manifest) = (wanted.name_any(), json!(wanted));
        let object = format!("{} `{name}`", self.resource.kind);
        let failed = |source| MakeError::Request { object: object.clone(), source: Box::new(source) };
        if let Some(found) = self.api.get_opt(&name).await.map_err(failed)? {
            if !names::is_made_for(chart, &found.metadata) {
                return Err(MakeError::Foreign(object));
            }
            let uid = found.metadata.uid.unwrap_or_default();
            if ["roleRef", "subjects"].iter().all(|field| found.data[field] == manifest[field]) {
                return Ok(uid);
            }
            self.delete(&name, &uid).await.map_err(failed)?;
        }
        let wanted = serde_json::from_value(manifest).map_err(kube::Error::SerdeError).map_err(failed)?;
        let params = PostParams { field_manager: Some(names::OPERATOR.into()), ..PostParams::default() };
        Ok(self.api.create(&params, &wanted).await.map_err(failed)?.metadata.uid.unwrap_or_default())
    }

    /// What `keep` takes from the objects with these labels. Small pages bound the memory.
    pub async fn gather<T>(
        &self,
        labels: &str,
        keep: impl Fn(ObjectMeta) -> Option<T>,
    ) -> kube::Result<Vec<T>> {
        let (mut kept, mut params) = (Vec::new(), ListParams::default().labels(labels).limit(100));
        loop {
            let page = self.api.list_metadata(&params).await?;
            kept.extend(page.items.into_iter().filter_map(|found| keep(found.metadata)));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(kept);
            }
        }
    }

    /// Deletes the object if it exists and was made for this HelmChart.
    pub async fn remove(&self, chart: &HelmChart, name: &str) -> kube::Result<()> {
        match self.api.get_metadata_opt(name).await? {
            Some(found) if names::is_made_for(chart, &found.metadata) => {
                self.delete(name, &found.metadata.uid.unwrap_or_default()).await
            }
            _ => Ok(()),
        }
    }

    /// Deletes exactly this object, with its dependents.
    pub async fn delete(&self, name: &str, uid: &str) -> kube::Result<()> {
        let only_this = Preconditions { uid: Some(uid.into()), resource_version: None };
        self.api.delete_opt(name, &DeleteParams::background().preconditions(only_this)).await.map(drop)
    }
}
