//! Gathering the facts that a decision needs: from the cache, and from the API server before a
//! step that a lagging watch would make wrong.

use helm_job_api::{HelmChart, names::is_dns_subdomain, source::DataKind, status::Run};
use jiff::Timestamp;
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{ConfigMap, Namespace, Pod, Secret, ServiceAccount},
};
use kube::{Api, api::ListParams};

use super::{events::last_warning, objects::Objects};
use crate::{
    controller::Context,
    decide::{Facts, access::given_account, inputs::references, progress::warnings_matter},
    job::view::{JobView, PodView},
    names::{self, Key},
};

/// Makes no request for a HelmChart that is neither running nor being deleted.
pub async fn from_cache(context: &Context, chart: &HelmChart, run: Option<&Run>) -> kube::Result<Facts> {
    let (cache, namespace) = (&context.cache, chart.own_namespace());
    let objects = references(chart, &context.settings);
    cache.follow(&Key::of(&chart.metadata), &objects);
    let mut facts = Facts::at(Timestamp::now());
    facts.versions = objects.into_iter().map(|object| (object.clone(), cache.version_of(&object))).collect();
    if chart.metadata.deletion_timestamp.is_some() {
        let found = Api::<Namespace>::all(context.client.clone()).get_metadata_opt(namespace).await?;
        facts.namespace_terminating = found.is_none_or(|found| found.metadata.deletion_timestamp.is_some());
    }
    if let Some(run) = run {
        facts.set_job(chart, run, cache.jobs.get(&Key::new(namespace, &names::job(chart, run.number))));
        facts.set_pod(run, cache.pods.starting_with(&Key::new(namespace, &names::job_prefix(chart))));
        let newest = facts.pod.as_ref().map(|pod| &pod.uid).or(facts.job.as_ref().map(|job| &job.uid));
        if let Some(uid) = newest.filter(|_| warnings_matter(run, &facts)) {
            facts.warning = last_warning(&context.client, namespace, uid).await?;
        }
    }
    Ok(facts)
}

/// Replaces cached facts with the API server's, and adds those that no watch supplies.
pub async fn confirm(
    context: &Context,
    chart: &HelmChart,
    run: Option<&Run>,
    facts: &mut Facts,
) -> kube::Result<()> {
    let (client, namespace) = (&context.client, chart.own_namespace());
    for (object, version) in &mut facts.versions {
        let objects = match object.kind {
            DataKind::Secret => Objects::of::<Secret>(client, Some(&object.key.namespace)),
            DataKind::ConfigMap => Objects::of::<ConfigMap>(client, Some(&object.key.namespace)),
        };
        let found = objects.api.get_metadata_opt(&object.key.name).await?;
        *version = found.and_then(|found| found.metadata.resource_version);
    }
    if let Some(name) = given_account(chart) {
        let accounts = Objects::of::<ServiceAccount>(client, Some(namespace));
        facts.account_missing =
            !is_dns_subdomain(name) || accounts.api.get_metadata_opt(name).await?.is_none();
    }
    if let Some(run) = run {
        let job =
            Api::<Job>::namespaced(client.clone(), namespace).get_opt(&names::job(chart, run.number)).await?;
        facts.set_job(chart, run, job.map(JobView::of));
        let ours = ListParams::default().labels(&format!("{}={}", names::UID_LABEL, names::uid(chart)));
        let pods = Api::<Pod>::namespaced(client.clone(), namespace).list(&ours).await?;
        facts.set_pod(run, pods.into_iter().map(PodView::of).collect());
    }
    facts.confirmed = true;
    Ok(())
}
