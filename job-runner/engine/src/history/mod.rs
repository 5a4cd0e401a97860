//! Reading a release's records from the cluster.

mod config_maps;

pub use config_maps::{is_in_config_maps, stored_in_config_maps};
use helm_job_api::release_record;
use job_runner_core::{
    Result,
    address::{Address, Collection},
    api_error::ApiResult,
    record::{History, RecordSource, address, record_in},
};
use k8s_openapi::api::core::v1::Secret;
use kube::{ResourceExt, api::ListParams, core::ObjectMeta};

use crate::cluster::{Reader, labelled};

/// For lists of whole records, which can be a megabyte each.
pub const PAGE_SIZE: u32 = 20;

impl RecordSource for Reader {
    async fn secret(&self, address: &Address) -> ApiResult<Option<Secret>> {
        self.get(address).await
    }
}

pub async fn load(cluster: &Reader, namespace: &str, name: &str) -> Result<History> {
    let (history, _) = listed(cluster, namespace, name, labelled(&release_record::selector(name))).await?;
    let newest = newest_secret(cluster, &history).await?;
    history.with_newest(newest)
}

/// A history, and the resourceVersion of its newest record.
#[derive(Clone)]
pub struct Snapshot {
    pub history: History,
    version: Option<String>,
}

/// As [`load`], where an edit of an older record in the last moments does not matter.
///
/// For an exact list, many API servers read every Secret of the namespace from etcd. So this takes the list from
/// their cache, and then makes sure that the newest record there is unchanged and has no successor.
pub async fn load_quickly(cluster: &Reader, namespace: &str, name: &str) -> Result<Snapshot> {
    let cached = labelled(&release_record::selector(name)).match_any();
    let (history, version) = listed(cluster, namespace, name, cached).await?;
    let next = address(namespace, name, history.revision().saturating_add(1));
    let (newest, next) = tokio::try_join!(newest_secret(cluster, &history), cluster.get_metadata(&next))?;
    if next.is_none() && newest.as_ref().and_then(Secret::resource_version) == version {
        return Ok(Snapshot { history: history.with_newest(newest)?, version });
    }
    Ok(Snapshot { history: load(cluster, namespace, name).await?, version: None })
}

impl Snapshot {
    /// Whether [`load_quickly`] would take it. Only a list shows that a release still has no record.
    pub async fn is_current(&self, cluster: &Reader, namespace: &str, name: &str) -> ApiResult<bool> {
        let Some(version) = &self.version else { return Ok(false) };
        let revision = self.history.revision();
        let [newest, next] = [revision, revision.saturating_add(1)].map(|it| address(namespace, name, it));
        let (newest, next) = tokio::try_join!(cluster.get_metadata(&newest), cluster.get_metadata(&next))?;
        Ok(next.is_none() && newest.and_then(|it| it.resource_version).as_ref() == Some(version))
    }
}

/// With the resourceVersion of the newest record, and without its body.
async fn listed(
    cluster: &Reader,
    namespace: &str,
    name: &str,
    params: ListParams,
) -> Result<(History, Option<String>)> {
    let record = |secret: ObjectMeta| Some((record_in(&secret, name)?, secret.resource_version));
    let secrets = cluster.list_metadata(&Collection::of::<Secret>(Some(namespace)), params).await?;
    let mut found: Vec<_> = secrets.into_iter().filter_map(record).collect();
    found.sort_by_key(|(record, _)| record.revision);
    let (records, mut versions): (_, Vec<_>) = found.into_iter().unzip();
    Ok((History::new(namespace, name, records), versions.pop().flatten()))
}

async fn newest_secret(cluster: &Reader, history: &History) -> ApiResult<Option<Secret>> {
    let Some(last) = history.last() else { return Ok(None) };
    cluster.get(&history.address_of(last)).await
}
