//! Gathering the workloads that a HelmChart's `Healthy` follows.

use helm_job_api::{HelmChart, status::HelmChartStatus};

use crate::{
    context::Context,
    decide::{Facts, health, inputs::watched_release},
    model::workload::WorkloadId,
};

/// Sets them from the cache.
pub fn note(context: &Context, chart: &HelmChart, status: &HelmChartStatus, facts: &mut Facts) {
    let cached = &context.cache.workloads;
    let release = watched_release(chart, &context.settings)
        .filter(|_| status.last_health.is_some() && cached.is_current());
    facts.workloads = release.map(|release| {
        let ids: Vec<_> = match health::listed_workloads(status, facts) {
            Some(names) => {
                names.iter().filter_map(|name| WorkloadId::parse(name, &release.namespace)).collect()
            }
            None => cached.marked_as(&release).filter(|id| health::may_follow_unlisted(chart, id)).collect(),
        };
        let watched = ids.into_iter().filter(|id| context.settings.watches(&id.key.namespace));
        watched.map(|id| (id.clone(), cached.get(&id).filter(|view| view.release == release))).collect()
    });
}

/// Replaces them with the API server's.
pub async fn confirm(context: &Context, chart: &HelmChart, facts: &mut Facts) -> kube::Result<()> {
    let release = watched_release(chart, &context.settings);
    for (id, view) in facts.workloads.iter_mut().flatten() {
        let found = context.cache.workloads.read(&context.client, id, context.clock).await?;
        *view = found.filter(|view| Some(&view.release) == release.as_ref());
    }
    Ok(())
}
