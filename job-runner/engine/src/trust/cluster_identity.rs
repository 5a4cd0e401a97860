//! Which cluster a release with `kubeConfig` is in. Its kubeconfig may come to name another, where it would be
//! installed a second time, or be taken for uninstalled.

use base64::prelude::*;
use helm_job_api::{HelmChart, Reason, cluster_info::ClusterInfo};
use job_runner_core::{Failure, Result, address::Collection, api_error::ApiError};

use crate::{
    cluster::{Reader, Remote},
    input::Declaration,
    store::StoredList,
};

/// As one word, for a list.
pub fn as_word(cluster: &ClusterInfo) -> String {
    BASE64_STANDARD.encode(serde_json::json!(cluster).to_string())
}

/// Where the command line has noted it. An account that may not read that has noted nothing.
async fn noted(home: &Reader, list: &StoredList) -> Result<Option<ClusterInfo>> {
    let words = match list.read(home).await {
        Err(ApiError { code: 403, .. }) => None,
        contents => contents?.entries,
    };
    Ok(words.and_then(|words| serde_json::from_slice(&BASE64_STANDARD.decode(words.first()?).ok()?).ok()))
}

/// Where the operator has it, if the file is of a HelmChart that it runs, and this account may see that.
async fn of_operator(home: &Reader, chart: &HelmChart) -> Option<ClusterInfo> {
    let address = Collection::of::<HelmChart>(Some(chart.own_namespace())).object(chart.name());
    home.get::<HelmChart>(&address).await.ok()??.status?.cluster.map(|cluster| *cluster)
}

fn unreached(declared: &Declaration, remote: &Remote, error: ApiError) -> Failure {
    let secret = declared.chart.kubeconfig_secret().expect("it is remote");
    let failure = Failure::from(error);
    let failure = match failure.reason {
        Reason::Unauthorized => Failure { hint: format!("put a valid login in {secret}"), ..failure },
        _ => Failure::new(
            Reason::ClusterUnreachable,
            failure.message,
            format!(
                "check that the cluster is up and can be reached from here, and the kubeconfig in {secret}"
            ),
        ),
    };
    failure.within(format!("the cluster at {}", remote.address()))
}

/// Refuses another cluster than the one that has the release.
pub async fn confirm(declared: &Declaration, remote: &Remote, home: &Reader) -> Result<ClusterInfo> {
    let (chart, list) = (&declared.chart, StoredList::of_cluster_identity(&declared.chart));
    let found = remote
        .identify(chart.release_namespace())
        .await
        .map_err(|error| unreached(declared, remote, error))?;
    let (known, is_managed) = match &chart.status {
        _ if let Some(request) = &declared.request => (request.cluster.clone(), true),
        Some(status) if declared.is_from_cluster => (status.cluster.as_deref().cloned(), true),
        _ => match of_operator(home, chart).await {
            Some(known) => (Some(known), true),
            None => (noted(home, &list).await?, false),
        },
    };
    if let Some(known) = known.as_ref().filter(|known| !known.is_same_as(&found)) {
        let message = format!(
            "release `{}` is in the cluster that was at {}, and {} now leads to a different one, at {}",
            declared.release(),
            known.server,
            chart.kubeconfig_secret().expect("it is remote"),
            found.server,
        );
        let anew = match is_managed {
            true => "delete the HelmChart with deletionPolicy Orphan and create it again".into(),
            false => format!("delete Secret `{}/{}`", chart.own_namespace(), list.holder_name()),
        };
        let hint = format!(
            "restore the kubeconfig; or to leave that release and start anew in this cluster, {anew}"
        );
        let caveat = match known.id.is_empty() || found.id.is_empty() {
            true => {
                "its user may not get the Namespace kube-system, so a new address or authority looks like that too"
            }
            false => "",
        };
        return Err(Failure::new(Reason::VerificationFailed, message, hint).with_detail(caveat));
    }
    let home = match &declared.request {
        Some(request) => request.home.clone(),
        None => known.unwrap_or_default().home,
    };
    Ok(ClusterInfo { home, ..found })
}
