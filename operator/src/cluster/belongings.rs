//! Deleting what was made for a HelmChart that has gone. The garbage collector would, but it misses an
//! owner that is deleted and made again while its watch is broken.

use std::collections::{BTreeMap, BTreeSet};

use helm_job_api::HelmChart;
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{Secret, ServiceAccount},
    rbac::v1::RoleBinding,
};
use kube::{Client, core::ObjectMeta};
use tracing::info;

use super::objects::{Objects, unless_forbidden};
use crate::{
    controller::Context,
    names::{self, Key, UID_LABEL},
};

/// The account goes last, so that a sweep still finds the others if this is cut short.
pub async fn remove(client: &Client, chart: &HelmChart) -> kube::Result<()> {
    let home = Some(chart.own_namespace());
    let (own, prefix) = (format!("{UID_LABEL}={}", names::uid(chart)), names::job_prefix(chart));
    for kind in [
        Objects::of::<Job>(client, home),
        Objects::of::<Secret>(client, home),
        Objects::of::<RoleBinding>(client, home),
        Objects::of::<ServiceAccount>(client, home),
    ] {
        // Someone's copy has our labels, but not our name.
        let is_ours = |key: &Key| key.name.starts_with(&prefix);
        let ours = |found: ObjectMeta| Some(Key::of(&found)).filter(is_ours).zip(found.uid);
        for (key, uid) in kind.gather(&own, ours).await? {
            kind.delete(&key.name, &uid).await?;
        }
    }
    Ok(())
}

/// The HelmCharts, with their UIDs, that have an account, a binding or a Job and are not in the cache.
async fn unknown_owners(context: &Context) -> kube::Result<BTreeSet<(Key, String)>> {
    let (client, cache, watched) = (&context.client, &context.cache, context.settings.watched_namespace());
    let is_unknown = |key: &Key, uid: &str| {
        key.is_legal() && cache.charts.get(key).is_none_or(|stored| names::uid(&stored.chart) != uid)
    };
    let jobs = cache.jobs.rows_where(|job| is_unknown(&job.chart, &job.chart_uid));
    let mut owners: BTreeSet<_> = jobs.into_iter().map(|job| (job.chart, job.chart_uid)).collect();
    let owner = |found: ObjectMeta| {
        Key::of_owner(&found).zip(found.labels?.remove(UID_LABEL)).filter(|(key, uid)| is_unknown(key, uid))
    };
    for kind in [Objects::of::<ServiceAccount>(client, watched), Objects::of::<RoleBinding>(client, watched)]
    {
        owners.extend(unless_forbidden(kind.gather(UID_LABEL, owner).await)?.into_iter().flatten());
    }
    owners.retain(|(key, _)| context.settings.watches(&key.namespace));
    Ok(owners)
}

/// Removes the belongings of every HelmChart that has gone. It is safe at any time: a HelmChart exists
/// before its belongings do, and is looked for after they are listed, whatever `--selector` says.
pub async fn sweep(context: &Context) -> kube::Result<()> {
    let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
    for (key, uid) in unknown_owners(context).await? {
        by_namespace.entry(key.namespace).or_default().push((key.name, uid));
    }
    for (namespace, owners) in by_namespace {
        let charts = Objects::of::<HelmChart>(&context.client, Some(&namespace));
        let existing = BTreeSet::from_iter(charts.gather("", |found| found.uid).await?);
        for (name, uid) in owners.into_iter().filter(|(_, uid)| !existing.contains(uid)) {
            let (namespace, name, uid) = (Some(namespace.clone()), Some(name), Some(uid));
            let metadata = ObjectMeta { namespace, name, uid, ..ObjectMeta::default() };
            info!(helmchart = %Key::of(&metadata), "removing what is left of a HelmChart that has gone");
            remove(&context.client, &HelmChart { metadata, ..HelmChart::default() }).await?;
        }
    }
    Ok(())
}
