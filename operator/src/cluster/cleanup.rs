//! Deleting what was made for a HelmChart that has gone. The garbage collector would, but it misses an
//! owner that is deleted and made again while its watch is broken.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
};

use helm_job_api::HelmChart;
use k8s_openapi::api::{
    apps::v1::ControllerRevision,
    batch::v1::Job,
    core::v1::{Secret, ServiceAccount},
    rbac::v1::RoleBinding,
};
use kube::{Client, core::ObjectMeta};
use tracing::info;

use super::objects::{Objects, unless_forbidden};
use crate::{
    context::Context,
    model::names::{self, Item, Key, UID_LABEL},
};

/// A sweep looks for all but Secrets, so those go first.
pub async fn remove(client: &Client, chart: &HelmChart) -> kube::Result<()> {
    let home = Some(chart.own_namespace());
    let (own, prefix) = (format!("{UID_LABEL}={}", names::uid(chart)), names::job_prefix(chart));
    for kind in [
        Objects::of::<Secret>(client, home),
        Objects::of::<Job>(client, home),
        Objects::of::<RoleBinding>(client, home),
        Objects::of::<ServiceAccount>(client, home),
        Objects::of::<ControllerRevision>(client, home),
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

/// Whether [`remove`] could find anything but an input. Its lists by label cost the API server as much as the
/// namespace holds.
pub async fn has_had_own_job(context: &Context, chart: &HelmChart) -> kube::Result<bool> {
    let (home, last) =
        (chart.own_namespace(), chart.status.as_ref().and_then(|status| status.last_run.as_ref()));
    let accounts = Objects::of::<ServiceAccount>(&context.client, Some(home));
    Ok(last.is_none_or(|run| run.shared.is_none())
        || !context.cache.jobs.starting_with(&Key::new(home, &names::job_prefix(chart))).is_empty()
        || accounts.metadata_of(&names::account(chart)).await?.is_some())
}

/// Enough of a HelmChart to name what was made for it.
fn stand_in(key: &Key, uid: &str) -> HelmChart {
    let [namespace, name, uid] = [&key.namespace, &key.name, uid].map(|text| Some(text.to_owned()));
    HelmChart {
        metadata: ObjectMeta { namespace, name, uid, ..ObjectMeta::default() },
        ..HelmChart::default()
    }
}

/// The HelmCharts, with their UIDs, that have an account, a binding, a marker, an input or a Job and are not in the cache.
/// Each shared Job that has one of these is looked at in a pass of its own.
async fn unknown_owners(context: &Context) -> kube::Result<BTreeSet<(Key, String)>> {
    let (client, cache, watched) = (&context.client, &context.cache, context.settings.watched_namespace());
    // Anyone can write our label and annotation, so they count only where `remove` would take the object.
    let is_orphan = |object: &Key, owner: &Key, uid: &str| {
        owner.is_legal()
            && owner.namespace == object.namespace
            && cache.charts.get(owner).is_none_or(|stored| names::uid(&stored.chart) != uid)
            && object.name.starts_with(&names::job_prefix(&stand_in(owner, uid)))
    };
    let jobs = cache.jobs.keys_where(|key, job| is_orphan(key, &job.chart, &job.owner));
    let jobs = jobs.iter().filter_map(|key| cache.jobs.get(key));
    let mut owners: BTreeSet<_> = jobs.map(|job| (job.chart, job.owner)).collect();
    let inputs = cache.inputs.keys_where(|key, input| is_orphan(key, &input.chart, &input.chart_uid));
    owners.extend(
        inputs.iter().filter_map(|key| cache.inputs.get(key)).map(|input| (input.chart, input.chart_uid)),
    );
    let shared_jobs =
        cache.jobs.rows_where(|job| job.shared.is_some()).into_iter().filter_map(|job| job.shared);
    let shared_jobs = RefCell::new(BTreeSet::from_iter(shared_jobs));
    let owner = |found: ObjectMeta| {
        let object = Key::of(&found);
        shared_jobs.borrow_mut().extend(names::shared_job_of(&found));
        Key::of_owner(&found)
            .zip(found.labels?.remove(UID_LABEL))
            .filter(|(key, uid)| is_orphan(&object, key, uid))
    };
    for kind in [
        Objects::of::<ServiceAccount>(client, watched),
        Objects::of::<RoleBinding>(client, watched),
        Objects::of::<ControllerRevision>(client, watched),
    ] {
        owners.extend(unless_forbidden(kind.gather(UID_LABEL, owner).await)?.into_iter().flatten());
    }
    shared_jobs.take().into_iter().for_each(|job| context.wake(Item::SharedJob(job)));
    Ok(owners)
}

/// Removes the accounts and Jobs of every HelmChart that has gone. It is safe at any time: a HelmChart exists
/// before its accounts and Jobs do, and is looked for after they are listed, whatever `--selector` says.
pub async fn sweep(context: &Context) -> kube::Result<()> {
    let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
    for (key, uid) in unknown_owners(context).await? {
        by_namespace.entry(key.namespace.clone()).or_default().push((key, uid));
    }
    let mut outcome = Ok(());
    for (namespace, owners) in by_namespace {
        let charts = Objects::of::<HelmChart>(&context.client, Some(&namespace));
        let existing = BTreeSet::from_iter(charts.gather("", |found| found.uid).await?);
        for (key, uid) in owners.iter().filter(|(_, uid)| !existing.contains(uid)) {
            info!(helmchart = %key, "removing what is left of a HelmChart that has gone");
            outcome = outcome.and(remove(&context.client, &stand_in(key, uid)).await);
        }
    }
    outcome
}
