//! Gathering the facts that a decision needs: from the cache, and from the API server before a
//! step that a lagging watch would make wrong.

use helm_job_api::{
    HelmChart, HelmPipeline, Reason,
    chart::DeletionPolicy,
    names::{is_dns_label, is_dns_subdomain},
    release_record::selector,
    status::{Action, Run},
};
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{Namespace, Pod, Secret, ServiceAccount},
};
use kube::{Api, Client, api::ListParams};
use tokio::time::Instant;

use super::{
    deletion,
    events::last_warning,
    kloudlite_job,
    objects::{Objects, unless_forbidden},
    peers,
};
use crate::{
    cache::followers::Subject,
    context::Context,
    decide::{
        Facts, PipelineState, conditions, dependencies,
        inputs::{references, watched_release},
        progress::warnings_matter,
        record::never_started,
        removal::has_uninstalled,
        rights::given_account,
    },
    deliberate::fault,
    model::{
        kloudlite,
        names::{self, Key},
        release_record::RecordView,
        slim::Slim,
        views::{InputView, JobView, PodView},
    },
};

pub async fn is_terminating(client: &Client, namespace: &str) -> kube::Result<bool> {
    let answer = unless_forbidden(Objects::of::<Namespace>(client, None).metadata_of(namespace).await)?;
    Ok(answer.is_some_and(|found| found.is_none_or(|found| found.deletion_timestamp.is_some())))
}

/// The same, but a "no" may be a moment old, so that a burst of deletions shares it.
async fn is_terminating_lately(context: &Context, namespace: &str) -> kube::Result<bool> {
    let now = Instant::now();
    if context.active_namespaces.has(namespace, now) {
        return Ok(false);
    }
    let answer = is_terminating(&context.client, namespace).await?;
    if !answer {
        context.active_namespaces.note(namespace, now);
    }
    Ok(answer)
}

/// The shared Job that has the HelmChart's run, or was given up and may yet start it.
fn shared_job(chart: &HelmChart, active: Option<&Run>) -> Option<Key> {
    let given_up = || {
        let last = chart.status.as_ref()?.last_run.as_ref()?;
        last.shared
            .as_ref()
            .filter(|shared| shared.is_first && (last.result.is_none() || never_started(last)))
    };
    let shared = active.map_or_else(given_up, |run| run.shared.as_ref())?;
    Some(Key::new(chart.own_namespace(), &shared.job_name))
}

/// Has the HelmChart woken by whatever these facts rest on.
pub fn follow(context: &Context, chart: &HelmChart, run: Option<&Run>, facts: &Facts) {
    let mut charts = dependencies::direct(chart, &context.settings);
    // Only one that may have to wait needs more than its own: a long pipeline would square the list.
    if chart.status.as_ref().is_none_or(|status| status.is_ready != Some(true)) {
        charts.extend(facts.upstream.charts.keys().cloned());
    }
    charts.extend(facts.dependents.iter().map(|other| Key::of(&other.stored.chart.metadata)));
    let subjects = (facts.versions.keys().cloned().map(Subject::Data))
        .chain(watched_release(chart, &context.settings).map(Subject::Release))
        .chain(shared_job(chart, run).map(Subject::SharedJob))
        .chain(charts.into_iter().map(Subject::Chart));
    context.cache.follow(&Key::of(&chart.metadata), subjects.collect());
}

/// For a deleted HelmChart whose uninstall has not begun.
async fn add_cause_of_deletion(context: &Context, chart: &HelmChart, facts: &mut Facts) -> kube::Result<()> {
    let goes_with_pipelines = async {
        let is_deleting = facts.pipeline == PipelineState::Deleting;
        Ok(is_deleting && deletion::is_crd_deleted::<HelmPipeline>(context, &chart.metadata).await?)
    };
    let is_orphaned = async {
        match chart.spec.deletion_policy {
            // The way out of a stuck deletion must not need the marker.
            Some(DeletionPolicy::Orphan) => Ok(Some(false)),
            _ => deletion::has_orphaned_dependents(&context.client, chart).await,
        }
    };
    let (with_charts, with_pipelines, is_orphaned) =
        tokio::try_join!(deletion::is_own_crd_deleted(context, chart), goes_with_pipelines, is_orphaned,)?;
    facts.is_crd_deleted = with_charts || with_pipelines;
    facts.has_orphaned_dependents = is_orphaned == Some(true);
    facts.lacks_orphan_marker = is_orphaned.is_none();
    Ok(())
}

/// What the HelmChart's pipeline has last told it.
fn add_orders(context: &Context, chart: &HelmChart, facts: &mut Facts) {
    let Some(owner) = names::pipeline_of(&chart.metadata) else { return };
    let orders = context.waves.orders(&Key::new(chart.own_namespace(), &owner.name));
    facts.turn = orders.turns.get(chart.name()).cloned();
    facts.health_awaited_since = facts.health_awaited_since.max(orders.looks.get(chart.name()).copied());
    // Its own `dependsOn` may lead to a later wave, which then waits for it.
    let waits_for_it = |other: &HelmChart| {
        names::pipeline_of(&other.metadata) == Some(owner)
            && other.membership().is_some()
            && orders.uninstalls.contains(other.name())
    };
    facts.awaits_later_waves = facts.pipeline == PipelineState::Deleting
        && chart.membership().is_some()
        && !orders.uninstalls.contains(chart.name())
        && !facts.upstream.charts.values().any(|other| waits_for_it(&other.chart));
}

async fn is_account_missing(client: &Client, chart: &HelmChart) -> kube::Result<bool> {
    let Some(name) = given_account(chart) else { return Ok(false) };
    let accounts = Objects::of::<ServiceAccount>(client, Some(chart.own_namespace()));
    Ok(!is_dns_subdomain(name) || accounts.metadata_of(name).await?.is_none())
}

/// Makes no request for a HelmChart at rest, unless it depends on one that is not watched, or lacks its account.
pub async fn from_cache(context: &Context, chart: &HelmChart, run: Option<&Run>) -> kube::Result<Facts> {
    let (cache, namespace) = (&context.cache, chart.own_namespace());
    let mut facts = Facts::at(context.clock.now());
    let may_start = run.is_none() && chart.metadata.deletion_timestamp.is_none();
    let is_inherited =
        kloudlite::has_finalizer(&chart.metadata) || chart.status.iter().any(|it| it.inherited);
    if is_inherited && chart.status.iter().all(|status| status.last_run.is_none()) {
        facts.kloudlite_job = kloudlite_job::running(&context.client, &chart.metadata).await?;
    }
    facts.pipeline = peers::pipeline_state(context, chart).await?;
    if chart.metadata.deletion_timestamp.is_some() {
        facts.namespace_terminating = is_terminating_lately(context, namespace).await?;
        let is_uninstalling = run.is_some_and(|run| run.action == Action::Uninstall);
        if !is_uninstalling && !chart.status.as_ref().is_some_and(has_uninstalled) {
            add_cause_of_deletion(context, chart, &mut facts).await?;
        }
        let target = chart.release_namespace();
        if target != namespace
            && !chart.is_remote()
            && is_dns_label(target)
            && context.settings.trusts(namespace)
        {
            facts.release_namespace_gone = is_terminating(&context.client, target).await?;
        }
    }
    // A member that lacks it has no turn, so it never gets as far as `confirm`.
    if may_start
        && chart.membership().is_some()
        && conditions::is_kept_from_starting_by(chart, Reason::PodNotStarted)
    {
        facts.account_missing = is_account_missing(&context.client, chart).await?;
    }
    facts.upstream = peers::upstream(context, chart).await?;
    // Nothing is awaited from here to `follow`, so no change can slip between reading and following.
    if chart.metadata.deletion_timestamp.is_some() {
        facts.dependents = peers::dependents(context, chart, facts.pipeline);
        facts.successors = peers::successors(context, chart);
    }
    // Without it, one that waits for an uninstall would call itself queued in every other pass.
    if may_start && chart.status.as_ref().is_some_and(|status| status.is_ready == Some(false)) {
        facts.uninstaller = peers::uninstaller(context, chart);
    }
    facts.health_awaited_since = peers::health_awaited_since(context, &Key::of(&chart.metadata));
    add_orders(context, chart, &mut facts);
    let objects = references(chart, &context.settings);
    facts.versions = objects.into_iter().map(|object| (object.clone(), cache.version_of(&object))).collect();
    facts.records = watched_release(chart, &context.settings).map(|release| cache.records_of(&release));
    follow(context, chart, run, &facts);
    if let Some(run) = run {
        facts.set_job(chart, run, cache.jobs.get(&Key::new(namespace, &names::job(chart, run))));
        let input = |name: &str| cache.inputs.get(&Key::new(namespace, name));
        facts.set_input(chart, run, input(&names::run(chart, run.number)));
        facts.first_input = facts.job.as_ref().and_then(|job| input(&job.first_input));
    }
    let prefixes = [Key::new(namespace, &names::job_prefix(chart))].into_iter().chain(shared_job(chart, run));
    facts.set_pods(chart, run, prefixes.flat_map(|prefix| cache.pods.starting_with(&prefix)).collect());
    if let Some(run) = run {
        let newest = facts.pod.as_ref().map(|pod| &pod.uid).or(facts.job.as_ref().map(|job| &job.uid));
        if let Some(uid) = newest.filter(|_| warnings_matter(run, &facts)) {
            facts.warning = last_warning(context, namespace, uid).await?;
        }
    }
    Ok(facts)
}

/// Replaces cached facts with the API server's, and adds those that no watch supplies. A list of records costs
/// the API server as much as the namespace has Secrets, so it is made only if `records_matter`.
pub async fn confirm(
    context: &Context,
    chart: &HelmChart,
    run: Option<&Run>,
    facts: &mut Facts,
    records_matter: bool,
) -> kube::Result<()> {
    let (client, namespace) = (&context.client, chart.own_namespace());
    if run.is_none_or(|run| run.job_uid.is_empty()) && chart.metadata.deletion_timestamp.is_none() {
        peers::confirm_pipelines(context, &mut facts.upstream).await?;
        peers::confirm_dependencies(context, chart, &mut facts.upstream).await?;
        facts.uninstaller = peers::uninstaller(context, chart);
    }
    peers::confirm_versions(context, &mut facts.versions).await?;
    peers::confirm_versions(context, &mut facts.upstream.versions).await?;
    if chart.metadata.deletion_timestamp.is_some() {
        peers::confirm_before_uninstall(context, chart, facts).await?;
        // One that seems installed holds the uninstall up as it is.
        for dependent in facts.dependents.iter_mut().filter(|dependent| !dependent.may_be_installed()) {
            if let Some(release) = watched_release(&dependent.stored.chart, &context.settings) {
                dependent.records = Some(records(client, &release).await?);
            }
        }
    }
    facts.account_missing = is_account_missing(client, chart).await?;
    fault!(
        RunNotReadAgain,
        if run.is_some() {
            facts.confirmed = true;
            return Ok(());
        }
    );
    if let Some(run) = run {
        let job =
            Api::<Slim<Job>>::namespaced(client.clone(), namespace).get_opt(&names::job(chart, run)).await?;
        facts.set_job(chart, run, job.map(|Slim(job)| JobView::of(job)));
    }
    if run.is_some() || chart.metadata.deletion_timestamp.is_some() && records_matter {
        let owners = [names::uid(chart).into()].into_iter().chain(shared_job(chart, run).map(|job| job.name));
        facts.set_pods(chart, run, pods(client, namespace, &Vec::from_iter(owners)).await?);
    }
    // These come after the pod, so that a run that has ended is never seen with what was there before its end.
    if let Some(run) = run {
        let secrets = Objects::of::<Secret>(client, Some(namespace));
        let input =
            async |name: &str| kube::Result::<_>::Ok(secrets.metadata_of(name).await?.map(InputView::of));
        facts.set_input(chart, run, input(&names::run(chart, run.number)).await?);
        facts.first_input = match facts.job.as_ref().filter(|job| is_dns_subdomain(&job.first_input)) {
            Some(job) => input(&job.first_input).await?,
            None => None,
        };
    }
    // A turn may have been taken back meanwhile.
    add_orders(context, chart, facts);
    facts.confirmed = true;
    fault!(RecordsNotReadAgain, return Ok(()));
    if let Some(release) = watched_release(chart, &context.settings).filter(|_| records_matter) {
        facts.records = Some(records(client, &release).await?);
    }
    Ok(())
}

/// Those with one of these as their [`names::owner`].
pub async fn pods(client: &Client, namespace: &str, owners: &[String]) -> kube::Result<Vec<PodView>> {
    let selector = format!("{} in ({})", names::UID_LABEL, owners.join(","));
    let pods = Api::<Slim<Pod>>::namespaced(client.clone(), namespace);
    let found = pods.list(&ListParams::default().labels(&selector)).await?;
    Ok(found.into_iter().map(|Slim(pod)| PodView::of(pod)).collect())
}

pub async fn records(client: &Client, release: &Key) -> kube::Result<Vec<RecordView>> {
    let secrets = Objects::of::<Secret>(client, Some(&release.namespace));
    secrets.gather(&selector(&release.name), |metadata| Some(RecordView::of(metadata))).await
}
