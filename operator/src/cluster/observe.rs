//! Gathering the facts that a decision needs: from the cache, and from the API server before a
//! step that a lagging watch would make wrong.

use helm_job_api::{
    HelmChart,
    names::{is_dns_label, is_dns_subdomain},
    release_record::selector,
    status::Run,
};
use jiff::Timestamp;
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{Namespace, Pod, Secret, ServiceAccount},
};
use kube::{Api, Client, api::ListParams};

use super::{
    events::last_warning,
    kloudlite_job,
    objects::{Objects, unless_forbidden},
    peers,
};
use crate::{
    cache::followers::Subject,
    context::Context,
    decide::{
        Facts, dependencies,
        inputs::{references, watched_release},
        progress::warnings_matter,
        rights::given_account,
    },
    model::{
        kloudlite,
        names::{self, Key},
        release_record::RecordView,
        slim::Slim,
        views::{JobView, PodView},
    },
};

pub async fn is_terminating(client: &Client, namespace: &str) -> kube::Result<bool> {
    let answer = unless_forbidden(Objects::of::<Namespace>(client, None).metadata_of(namespace).await)?;
    Ok(answer.is_some_and(|found| found.is_none_or(|found| found.deletion_timestamp.is_some())))
}

/// Has the HelmChart woken by whatever these facts rest on.
fn follow(context: &Context, chart: &HelmChart, facts: &Facts) {
    let mut charts = dependencies::direct(chart, &context.settings);
    // Only one that may have to wait needs more than its own: a long pipeline would square the list.
    if chart.status.as_ref().is_none_or(|status| status.is_ready != Some(true)) {
        charts.extend(facts.upstream.charts.keys().cloned());
    }
    charts.extend(facts.dependents.iter().map(|other| Key::of(&other.chart.metadata)));
    let subjects = (facts.versions.keys().cloned().map(Subject::Data))
        .chain(watched_release(chart, &context.settings).map(Subject::Release))
        .chain(charts.into_iter().map(Subject::Chart));
    context.cache.follow(&Key::of(&chart.metadata), subjects.collect());
}

/// Makes no request for a HelmChart at rest, unless it depends on one that is not watched.
pub async fn from_cache(context: &Context, chart: &HelmChart, run: Option<&Run>) -> kube::Result<Facts> {
    let (cache, namespace) = (&context.cache, chart.own_namespace());
    let mut facts = Facts::at(Timestamp::now());
    let is_inherited =
        kloudlite::has_finalizer(&chart.metadata) || chart.status.iter().any(|it| it.inherited);
    if is_inherited && chart.status.iter().all(|status| status.last_run.is_none()) {
        facts.kloudlite_job = kloudlite_job::running(&context.client, &chart.metadata).await?;
    }
    facts.pipeline = peers::pipeline_state(context, chart).await?;
    if chart.metadata.deletion_timestamp.is_some() {
        facts.namespace_terminating = is_terminating(&context.client, namespace).await?;
        let target = chart.release_namespace();
        if target != namespace && is_dns_label(target) && context.settings.trusts(namespace) {
            facts.release_namespace_gone = is_terminating(&context.client, target).await?;
        }
    }
    facts.upstream = peers::upstream(context, chart).await?;
    // Nothing is awaited from here to `follow`, so no change can slip between reading and following.
    if chart.metadata.deletion_timestamp.is_some() {
        facts.dependents = peers::dependents(context, &Key::of(&chart.metadata));
    }
    let objects = references(chart, &context.settings);
    facts.versions = objects.into_iter().map(|object| (object.clone(), cache.version_of(&object))).collect();
    facts.records = watched_release(chart, &context.settings).map(|release| cache.records_of(&release));
    follow(context, chart, &facts);
    if let Some(run) = run {
        facts.set_job(chart, run, cache.jobs.get(&Key::new(namespace, &names::job(chart, run.number))));
    }
    facts.set_pods(run, cache.pods.starting_with(&Key::new(namespace, &names::job_prefix(chart))));
    if let Some(run) = run {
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
    peers::confirm_versions(context, &mut facts.versions).await?;
    peers::confirm_versions(context, &mut facts.upstream.versions).await?;
    if let Some(name) = given_account(chart) {
        let accounts = Objects::of::<ServiceAccount>(client, Some(namespace));
        facts.account_missing = !is_dns_subdomain(name) || accounts.metadata_of(name).await?.is_none();
    }
    if let Some(run) = run {
        let job = Api::<Slim<Job>>::namespaced(client.clone(), namespace)
            .get_opt(&names::job(chart, run.number))
            .await?;
        facts.set_job(chart, run, job.map(|Slim(job)| JobView::of(job)));
    }
    if run.is_some() || chart.metadata.deletion_timestamp.is_some() {
        let ours = ListParams::default().labels(&format!("{}={}", names::UID_LABEL, names::uid(chart)));
        let pods = Api::<Slim<Pod>>::namespaced(client.clone(), namespace).list(&ours).await?;
        facts.set_pods(run, pods.into_iter().map(|Slim(pod)| PodView::of(pod)).collect());
    }
    // After the pod, so that a run that has ended is never judged by records from before its end.
    if let Some(release) = watched_release(chart, &context.settings) {
        facts.records = Some(records(client, &release).await?);
    }
    facts.confirmed = true;
    Ok(())
}

pub async fn records(client: &Client, release: &Key) -> kube::Result<Vec<RecordView>> {
    let secrets = Objects::of::<Secret>(client, Some(&release.namespace));
    secrets.gather(&selector(&release.name), |metadata| Some(RecordView::of(metadata))).await
}
