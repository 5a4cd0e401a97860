//! A short list that job-runner keeps in an annotation, out of the reach of a release's own namespace.

use helm_job_api::{
    HelmChart,
    chart::KubeConfig,
    names::{
        CLUSTER_ANNOTATION, MEMBERS_ANNOTATION, SEALS_ANNOTATION_PREFIX, STEPS_ANNOTATION, hash,
        is_dns_subdomain,
    },
};
use job_runner_core::{
    Result,
    address::Address,
    api_error::{ApiError, ApiResult},
};
use serde_json::json;

use super::access::StoreAccess;
use crate::cluster::{Change, Reader};

/// For a list that something else writes to at the same moment.
const ATTEMPTS: u32 = 5;

#[derive(Clone, Debug)]
pub struct StoredList {
    /// The namespace of a Secret that exists only for this, or `None` for a Namespace.
    secret_namespace: Option<String>,
    holder: Address,
    annotation: String,
}

#[derive(Default)]
pub struct Contents {
    pub entries: Option<Vec<String>>,
    /// The holder's resourceVersion, if it exists.
    pub version: Option<String>,
}

impl StoredList {
    fn secret(namespace: &str, name: &str, annotation: String) -> Self {
        Self {
            secret_namespace: Some(namespace.into()),
            holder: Address::secret(namespace, name),
            annotation,
        }
    }

    /// For the seals of a release in another namespace than its HelmChart.
    pub fn at_home(chart: &HelmChart) -> Option<Self> {
        let (home, namespace, release) =
            (chart.own_namespace(), chart.release_namespace(), chart.release_name());
        let name = format!("job-runner.seals.{namespace}.{release}");
        (home != namespace && !chart.is_remote())
            .then(|| Self::secret(home, &name, format!("{SEALS_ANNOTATION_PREFIX}{release}")))
    }

    /// For the seals of a release. A namespace's admins cannot change the Namespace itself.
    pub(crate) fn on_namespace(chart: &HelmChart) -> Self {
        let annotation = format!("{SEALS_ANNOTATION_PREFIX}{}", chart.release_name());
        Self { secret_namespace: None, holder: Address::namespace(chart.release_namespace()), annotation }
    }

    /// For the steps of a pipeline that runs without the operator. `pipeline` is `namespace/name`.
    pub fn of_steps(pipeline: &str) -> Self {
        let (namespace, name) = pipeline.split_once('/').unwrap_or_default();
        let readable = Some(format!("job-runner.steps.{name}")).filter(|name| is_dns_subdomain(name));
        let name = readable.unwrap_or_else(|| format!("job-runner.steps.{}", hash(name, 32)));
        Self::secret(namespace, &name, STEPS_ANNOTATION.into())
    }

    /// For the cluster that the command line has put a release in, by way of one kubeconfig Secret.
    pub fn of_cluster_identity(chart: &HelmChart) -> Self {
        let cluster = chart.spec.kube_config.as_ref().map(KubeConfig::cluster_name).unwrap_or_default();
        let (namespace, release) = (chart.release_namespace(), chart.release_name());
        let name =
            format!("job-runner.cluster.{release}.{}", hash(&format!("{namespace}/{release}@{cluster}"), 16));
        Self::secret(chart.own_namespace(), &name, CLUSTER_ANNOTATION.into())
    }

    /// For the releases of an inventory. `inventory` is `namespace/name`.
    pub fn of_inventory(inventory: &str) -> Self {
        let (namespace, name) = inventory.split_once('/').unwrap_or_default();
        Self::secret(namespace, &format!("job-runner.inventory.{name}"), MEMBERS_ANNOTATION.into())
    }

    /// The name of the Secret or Namespace that holds it.
    pub fn holder_name(&self) -> &str {
        &self.holder.name
    }

    pub async fn read(&self, cluster: &Reader) -> ApiResult<Contents> {
        let holder = cluster.get_metadata(&self.holder).await?.unwrap_or_default();
        let text = holder.annotations.and_then(|mut annotations| annotations.remove(&self.annotation));
        let entries = text.map(|text| text.split_whitespace().map(String::from).collect());
        Ok(Contents { entries, version: holder.resource_version })
    }

    /// Changes what it holds; `None` is nothing at all.
    pub async fn update(
        &self,
        cluster: &Reader,
        change: impl Fn(Option<Vec<String>>) -> Option<Vec<String>>,
    ) -> Result<()> {
        for attempt in 1.. {
            let found = self.read(cluster).await?;
            let entries = change(found.entries.clone());
            if entries == found.entries {
                break;
            }
            let annotations = json!({&self.annotation: entries.as_ref().map(|entries| entries.join(" "))});
            let metadata = json!({"name": self.holder.name, "resourceVersion": found.version, "annotations": annotations});
            let holder = json!({"metadata": metadata});
            let write = match (&self.secret_namespace, &found.version, &entries) {
                (Some(_), _, None) => Change::delete(None),
                (Some(_), None, _) => Change::Create(&holder),
                _ => Change::Merge(&holder),
            };
            match cluster.commit_own(&StoreAccess::grant(), &self.holder, write).await {
                Err(ApiError { code: 409, .. }) if attempt < ATTEMPTS => {}
                written => return Ok(written.map(drop)?),
            }
        }
        Ok(())
    }

    pub(crate) async fn is_writable(&self, cluster: &Reader) -> ApiResult<bool> {
        let name = &self.holder.name;
        let Some(namespace) = &self.secret_namespace else {
            return cluster.may("patch", "", "namespaces", name).await;
        };
        let (may, home) =
            (|verb| cluster.may_on_secret(verb, namespace, name), Address::namespace(namespace));
        let rights = tokio::try_join!(may("get"), may("create"), may("patch"))?;
        Ok(rights == (true, true, true) && !matches!(cluster.get_metadata(&home).await, Ok(None)))
    }
}
