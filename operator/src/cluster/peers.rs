//! Gathering what one object needs to know of other HelmCharts.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
};

use crate::cache::followers::Subject;
use helm_job_api::{HelmChart, source::DataKind};
use helm_job_api::{handover::may_have_same_release, names::is_dns_subdomain, status::Action};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Secret, ServiceAccount};
use kube::{Api, ResourceExt, core::ObjectMeta};

use super::{
    members,
    objects::{Objects, unless_forbidden},
    writer,
};
use crate::{
    context::Context,
    decide::{
        Facts, PipelineState,
        dependencies::{LastEdit, Peers, awaited_healthy, direct},
        dependents::{Dependent, later_steps},
        handover::{self, Successors},
        inputs::{Versions, references, watched_release},
        pipeline::{owns, plan::last_edit},
        rights::given_account,
    },
    model::{
        names::{self, Key},
        stored::{Stored, StoredPipeline},
    },
};

impl Peers {
    /// Of what a HelmChart refers to, whether or not it exists.
    pub fn add_versions(&mut self, context: &Context, chart: &HelmChart) {
        for object in references(chart, &context.settings) {
            self.versions.entry(object).or_insert_with_key(|object| context.cache.version_of(object));
        }
    }

    pub fn add(&mut self, context: &Context, stored: Arc<Stored>) {
        self.add_versions(context, &stored.chart);
        self.charts.insert(Key::of(&stored.chart.metadata), stored);
    }
}

/// Replaces cached versions with the API server's.
pub async fn confirm_versions(context: &Context, versions: &mut Versions) -> kube::Result<()> {
    for (object, version) in versions {
        let objects = match object.kind {
            DataKind::Secret => Objects::of::<Secret>(&context.client, Some(&object.key.namespace)),
            DataKind::ConfigMap => Objects::of::<ConfigMap>(&context.client, Some(&object.key.namespace)),
        };
        *version = objects.metadata_of(&object.key.name).await?.and_then(|found| found.resource_version);
    }
    Ok(())
}

/// Replaces the cached HelmCharts that this one names in `dependsOn`. The answers to our own writes reach the cache
/// before the watch does, so it may hold a step's new spec and lack an earlier edit of what the step needs.
pub async fn confirm_dependencies(
    context: &Context,
    chart: &HelmChart,
    peers: &mut Peers,
) -> kube::Result<()> {
    for key in direct(chart, &context.settings) {
        let Some(cached) = context.cache.charts.get(&key).and(peers.charts.get(&key)) else { continue };
        if !writer::is_current(context, &**cached).await? {
            let charts = Api::<Stored>::namespaced(context.client.clone(), &key.namespace);
            match charts.get_opt(&key.name).await? {
                Some(stored) => peers.add(context, Arc::new(stored)),
                None => _ = peers.charts.remove(&key),
            }
        }
    }
    Ok(())
}

/// Notes each pipeline that was edited since the cache saw it.
pub async fn confirm_pipelines(context: &Context, peers: &mut Peers) -> kube::Result<()> {
    for (key, edit) in &mut peers.pipelines {
        let LastEdit::PassedOn(generation) = *edit else { continue };
        let pipelines = Objects::of::<StoredPipeline>(&context.client, Some(&key.namespace));
        let live = unless_forbidden(pipelines.metadata_of(&key.name).await)?.flatten();
        if live.is_some_and(|live| live.generation != Some(generation)) {
            *edit = LastEdit::Unread;
        }
    }
    Ok(())
}

/// The pipelines, other than the HelmChart's own, of which it depends on steps.
async fn other_pipelines(
    context: &Context,
    chart: &HelmChart,
    peers: &Peers,
) -> kube::Result<BTreeMap<Key, LastEdit>> {
    let pipeline_of = |chart: &HelmChart| {
        names::pipeline_of(&chart.metadata).map(|owner| Key::new(chart.own_namespace(), &owner.name))
    };
    let own = pipeline_of(chart);
    let mut steps: BTreeMap<Key, Vec<&HelmChart>> = BTreeMap::new();
    for stored in peers.charts.values() {
        if let Some(key) = pipeline_of(&stored.chart).filter(|key| Some(key) != own.as_ref()) {
            steps.entry(key).or_default().push(&stored.chart);
        }
    }
    let mut found = BTreeMap::new();
    for (key, mut steps) in steps {
        let mut stored = context.cache.pipelines.get(&key);
        if stored.is_none() && steps.iter().any(|step| peers.unserved.contains(&Key::of(&step.metadata))) {
            let api = Api::<StoredPipeline>::namespaced(context.client.clone(), &key.namespace);
            stored = unless_forbidden(api.get_opt(&key.name).await)?.flatten().map(Arc::new);
        }
        let Some(stored) = stored.filter(|it| it.pipeline.metadata.deletion_timestamp.is_none()) else {
            continue;
        };
        steps.retain(|step| owns(&stored.pipeline, step));
        found.insert(key, last_edit(&stored, &steps));
    }
    Ok(found)
}

/// Everything that the HelmChart depends on, directly or not. It asks the API server only for those
/// that the operator's flags may keep out of the cache.
pub async fn upstream(context: &Context, chart: &HelmChart) -> kube::Result<Peers> {
    let settings = &context.settings;
    let (mut peers, mut seen, mut next) = (Peers::default(), BTreeSet::new(), direct(chart, settings));
    while let Some(key) = next.pop() {
        if !seen.insert(key.clone()) {
            continue;
        }
        if let Some(stored) = context.cache.charts.get(&key) {
            peers.add(context, stored);
        } else if settings.selector.is_some() || !settings.watches(&key.namespace) {
            let api = Api::<Stored>::namespaced(context.client.clone(), &key.namespace);
            let found = unless_forbidden(api.get_opt(&key.name).await)?.flatten();
            peers.charts.extend(found.map(|stored| (key.clone(), Arc::new(stored))));
            peers.unserved.insert(key.clone());
        }
        next.extend(peers.charts.get(&key).iter().flat_map(|stored| direct(&stored.chart, settings)));
    }
    peers.pipelines = other_pipelines(context, chart, &peers).await?;
    let asked = chart.status.iter().flat_map(|it| &it.waiting).flat_map(|it| &it.health_of);
    for (key, stored) in peers.charts.iter().filter(|(key, _)| asked.clone().any(|it| *it == key.to_string()))
    {
        let Some(name) = given_account(&stored.chart) else { continue };
        let accounts = Objects::of::<ServiceAccount>(&context.client, Some(&key.namespace));
        if !is_dns_subdomain(name)
            || matches!(unless_forbidden(accounts.metadata_of(name).await)?, Some(None))
        {
            peers.missing_accounts.insert(key.clone(), name.into());
        }
    }
    Ok(peers)
}

fn as_dependent(context: &Context, stored: Arc<Stored>) -> Dependent {
    let records =
        watched_release(&stored.chart, &context.settings).map(|release| context.cache.records_of(&release));
    Dependent { stored, records }
}

/// The steps that name a HelmChart in `dependsOn`, and have none of their own just now, as in a hand-over.
fn unwritten_dependents(context: &Context, key: &Key) -> Vec<Arc<Stored>> {
    let may_name_it = |stored: &Arc<StoredPipeline>| {
        let mut named = stored.pipeline.spec.pipeline.iter().flat_map(|step| &step.spec.depends_on);
        stored.pipeline.metadata.deletion_timestamp.is_none() && named.any(|other| other.name == key.name)
    };
    let mut found = Vec::new();
    for stored in context.cache.pipelines.rows_where(may_name_it) {
        for mut chart in
            stored.pipeline.step_charts().filter(|it| direct(it, &context.settings).contains(key))
        {
            if context.cache.charts.get(&Key::of(&chart.metadata)).is_none() {
                handover::inherit_predecessors(&stored.pipeline, &mut chart);
                found.push(Arc::new(Stored { chart, ..Stored::default() }));
            }
        }
    }
    found
}

/// Those that name this HelmChart in `dependsOn`, and may; and if its pipeline is being deleted, the later steps.
pub fn dependents(context: &Context, chart: &HelmChart, pipeline: PipelineState) -> Vec<Dependent> {
    let (cache, key) = (&context.cache, Key::of(&chart.metadata));
    let mut found = cache.charts.rows_where(|other| direct(&other.chart, &context.settings).contains(&key));
    found.extend(unwritten_dependents(context, &key));
    let owner = names::pipeline_of(&chart.metadata).filter(|_| pipeline == PipelineState::Deleting);
    let is_sibling = |other: &Arc<Stored>| names::pipeline_of(&other.chart.metadata) == owner;
    // While a step that needs it directly is left, that is enough to wait for.
    if !found.iter().any(is_sibling)
        && let Some(stored) =
            owner.and_then(|owner| cache.pipelines.get(&Key::new(&key.namespace, &owner.name)))
    {
        let later = later_steps(&stored.pipeline, chart.name());
        found.extend(later.iter().filter_map(|later| cache.charts.get(later)).filter(is_sibling));
    }
    found.into_iter().map(|stored| as_dependent(context, stored)).collect()
}

fn cached_candidates(context: &Context, owner: &HelmChart) -> (Vec<Arc<Stored>>, Vec<Arc<StoredPipeline>>) {
    let charts = context.cache.charts.rows_where(|other| may_have_same_release(&other.chart, owner));
    (charts, context.cache.pipelines.rows_where(|other| handover::may_have_release(&other.pipeline, owner)))
}

/// What else declares the HelmChart's release.
pub fn successors(context: &Context, owner: &HelmChart) -> Successors {
    let (charts, pipelines) = cached_candidates(context, owner);
    let with_members =
        |it: Arc<StoredPipeline>| (it.clone(), members::cached_for(context, &it.pipeline, owner));
    handover::successors(
        owner,
        charts,
        &Vec::from_iter(pipelines.into_iter().map(with_members)),
        &context.settings,
    )
}

/// The names of those of a pipeline's HelmCharts whose releases something else declares.
pub fn handed_over(context: &Context, undeclared: &[&HelmChart]) -> HashSet<String> {
    let is_declared = |chart: &&&HelmChart| !successors(context, chart).declaring.is_empty();
    if undeclared.len() <= MOST_SINGLE_READS {
        return undeclared.iter().filter(is_declared).map(|chart| chart.name().into()).collect();
    }
    // A search for each of many members would take the square of their number.
    let place = |chart: &HelmChart| {
        let cluster = chart.status.as_ref().and_then(|it| Some(it.cluster.as_ref()?.id.clone()));
        (chart.release_namespace().to_owned(), chart.release_name().to_owned(), cluster.unwrap_or_default())
    };
    let own: HashSet<_> = undeclared.iter().map(|chart| Key::of(&chart.metadata)).collect();
    let others = context.cache.charts.rows_where(|other| !own.contains(&Key::of(&other.chart.metadata)));
    let places: HashSet<_> = others.iter().map(|other| place(&other.chart)).collect();
    let may_be_declared = |chart: &&&HelmChart| {
        let (namespace, name, _) = place(chart);
        let has_step = |it: &Arc<StoredPipeline>| {
            handover::may_have_release(&it.pipeline, chart)
                && (it.pipeline.step_charts().any(|step| may_have_same_release(&step, chart))
                    || !members::cached_for(context, &it.pipeline, chart).is_empty())
        };
        places.contains(&place(chart))
            || places.contains(&(namespace, name, String::new()))
            || context.cache.pipelines.rows_where(|_| true).iter().any(has_step)
    };
    undeclared.iter().filter(may_be_declared).filter(is_declared).map(|chart| chart.name().into()).collect()
}

/// Past this many, one list costs less.
const MOST_SINGLE_READS: usize = 10;

/// The pipelines that may be handed the HelmChart's release, as the API server has them. They have a watch of their
/// own, which may lag.
async fn live_pipelines(context: &Context, owner: &HelmChart) -> kube::Result<Vec<Arc<StoredPipeline>>> {
    let version = |found: ObjectMeta| Some((Key::of(&found), found.resource_version));
    let mut pipelines = Vec::new();
    for namespace in context.settings.home_and_trusted(owner.own_namespace()) {
        let listed = Objects::of::<StoredPipeline>(&context.client, namespace).gather("", version).await?;
        let (mut known, mut unknown) = (Vec::new(), Vec::new());
        for (key, version) in listed {
            match context.cache.pipelines.get(&key) {
                Some(cached) if cached.pipeline.metadata.resource_version == version => known.push(cached),
                _ => unknown.push(key),
            }
        }
        let api = |namespace: Option<&str>| match namespace {
            Some(namespace) => Api::<StoredPipeline>::namespaced(context.client.clone(), namespace),
            None => Api::all(context.client.clone()),
        };
        // `--selector` keeps those of other operators out of the cache, however many there are.
        if unknown.len() > MOST_SINGLE_READS {
            pipelines.extend(api(namespace).list(&Default::default()).await?.into_iter().map(Arc::new));
            continue;
        }
        pipelines.extend(known);
        for key in unknown {
            pipelines.extend(api(Some(&key.namespace)).get_opt(&key.name).await?.map(Arc::new));
        }
    }
    pipelines.retain(|stored| handover::may_have_release(&stored.pipeline, owner));
    Ok(pipelines)
}

/// Before an uninstall or a hand-over: asks the API server for what the cache may lack. `--selector` hides objects
/// of both kinds.
pub async fn confirm_before_uninstall(
    context: &Context,
    owner: &HelmChart,
    facts: &mut Facts,
) -> kube::Result<()> {
    let home = owner.own_namespace();
    let (mut charts, mut pipelines) = cached_candidates(context, owner);
    // Those of a stranger inherit nothing, but their steps may be waiting for the release to go.
    pipelines.retain(|it| {
        it.pipeline.namespace().is_some_and(|other| other != home && !context.settings.trusts(&other))
    });
    pipelines.extend(live_pipelines(context, owner).await?);
    if context.settings.selector.is_some() {
        let all = Api::<Stored>::namespaced(context.client.clone(), home).list(&Default::default()).await?;
        for hidden in
            all.into_iter().filter(|it| context.cache.charts.get(&Key::of(&it.chart.metadata)).is_none())
        {
            let hidden = Arc::new(hidden);
            if direct(&hidden.chart, &context.settings).contains(&Key::of(&owner.metadata)) {
                facts.dependents.push(as_dependent(context, hidden.clone()));
            }
            charts.push(hidden);
        }
    }
    let mut with_members = Vec::new();
    for stored in pipelines.into_iter().filter(|it| it.pipeline.metadata.deletion_timestamp.is_none()) {
        let members = members::live_for(context, &stored.pipeline, owner).await?;
        with_members.push((stored, members));
    }
    facts.successors = handover::successors(owner, charts, &with_members, &context.settings);
    Ok(())
}

pub fn health_awaited_since(context: &Context, key: &Key) -> Option<Timestamp> {
    let since = |dependent: Key| {
        let chart = &context.cache.charts.get(&dependent)?.chart;
        let since = chart.status.as_ref()?.waiting.as_ref()?.since.as_ref()?.0;
        awaited_healthy(chart, &context.settings).contains(key).then_some(since)
    };
    context.cache.followers_of(&Subject::Chart(key.clone())).into_iter().filter_map(since).max()
}

/// The HelmChart whose uninstall of this one's release is under way. A run would find that release still its. A tenant
/// holds up nobody in another namespace.
pub fn uninstaller(context: &Context, chart: &HelmChart) -> Option<Key> {
    let is_uninstalling = |other: &HelmChart| {
        other
            .status
            .iter()
            .filter_map(|status| status.active_run())
            .any(|run| run.action == Action::Uninstall)
            && (other.own_namespace() == chart.own_namespace()
                || context.settings.trusts(other.own_namespace()))
            && may_have_same_release(other, chart)
    };
    context.cache.charts.keys_where(|_, other| is_uninstalling(&other.chart)).pop()
}

pub async fn pipeline_state(context: &Context, chart: &HelmChart) -> kube::Result<PipelineState> {
    let Some(owner) = names::pipeline_of(&chart.metadata) else { return Ok(PipelineState::Staying) };
    let state = |pipeline: &ObjectMeta| match pipeline.deletion_timestamp {
        Some(_) if !names::has_finalizer(pipeline, "orphan") => PipelineState::Deleting,
        _ => PipelineState::Staying,
    };
    if chart.metadata.deletion_timestamp.is_none() {
        let cached = context.cache.pipelines.get(&Key::new(chart.own_namespace(), &owner.name));
        return Ok(cached.map(|stored| state(&stored.pipeline.metadata)).unwrap_or_default());
    }
    // The garbage collector may have acted on a deletion that our watch has not shown yet.
    let pipelines = Api::<StoredPipeline>::namespaced(context.client.clone(), chart.own_namespace());
    let live = pipelines.get_opt(&owner.name).await?;
    let Some(live) = live.filter(|live| live.pipeline.metadata.uid.as_ref() == Some(&owner.uid)) else {
        return Ok(PipelineState::Gone);
    };
    Ok(match state(&live.pipeline.metadata) {
        PipelineState::Staying if live.unreadable.is_none() && !live.pipeline.declares(chart) => {
            PipelineState::LacksStep
        }
        state => state,
    })
}
