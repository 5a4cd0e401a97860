//! Releases that were installed as steps of a pipeline, and are steps no longer.
//!
//! In the pipeline's own namespace the label alone counts: whoever can write it there can write the list too.

use std::collections::{BTreeSet, HashSet};

use helm_job_api::{
    Reason,
    chart::DeletionPolicy,
    pipeline::{RemovedStep, keeps_release, step_chart_name},
    set::Standing,
    text,
    window::Window,
};
use job_runner_core::{
    Result,
    address::Collection,
    api_error::{ApiError, unless_forbidden},
};
use job_runner_engine::{
    cluster::{Reader, labelled},
    input::{DataStore, Declaration, Declarations, Pipeline, Set},
    owner,
    render::Workspace,
    verbs::Verb,
};
use k8s_openapi::api::core::v1::Secret;
use kube::core::ObjectMeta;

use super::{
    list,
    lookup::{Clusters, Leftover},
    member::Member,
};

const NAMED_LEFT: usize = 10;

fn namespace_of(key: &str) -> &str {
    key.split('/').next().unwrap_or_default()
}

fn set_of(pipeline: &Pipeline) -> Set {
    Set::Pipeline(pipeline.key.clone())
}

pub(super) async fn listed(cluster: &Reader, pipeline: &Pipeline) -> Result<Vec<Member>> {
    Ok(unless_forbidden(list::read(cluster, &set_of(pipeline)).await)?.unwrap_or_default())
}

/// The releases with the pipeline's label: in every namespace, or if that is forbidden, in these.
async fn labelled_releases(
    cluster: &Reader,
    pipeline: &Pipeline,
    namespaces: BTreeSet<&str>,
) -> Result<BTreeSet<String>> {
    let (label, value) = owner::membership_label(&set_of(pipeline));
    let own = labelled(&format!("owner=helm,status!=superseded,{label}={value}"));
    let list =
        async |namespace| cluster.list_metadata(&Collection::of::<Secret>(namespace), own.clone()).await;
    let mut records = Vec::new();
    match list(None).await {
        Err(ApiError { code: 403, .. }) => {
            for namespace in namespaces {
                records.extend(list(Some(namespace)).await.unwrap_or_default());
            }
        }
        everywhere => records = everywhere?,
    }
    let release = |record: ObjectMeta| Some(format!("{}/{}", record.namespace?, record.labels?.get("name")?));
    Ok(records.into_iter().filter_map(release).collect())
}

/// As when it was a step, so that its seals and its export are found.
fn as_step(pipeline: &Pipeline, mut member: Member) -> Leftover {
    let home = namespace_of(&pipeline.key);
    let chart = Declaration::of_listed(&pipeline.key, &member.release).chart;
    let name = step_chart_name(
        home,
        chart.release_namespace(),
        chart.release_name(),
        chart.spec.kube_config.as_ref(),
    );
    member.key = format!("{home}/{name}");
    let standing = match pipeline.removed_step {
        RemovedStep::Uninstall => Standing::Removable,
        RemovedStep::Orphan => Standing::Orphaned,
        RemovedStep::Wait => Standing::Suspended,
    };
    Leftover::new(&set_of(pipeline), member, standing)
}

/// Those of a former member's step. A removed step's own are gone with its spec, so it has what all others share.
fn windows_for(declarations: &Declarations, pipeline: &Pipeline, step: &str) -> Vec<Window> {
    let waves =
        || declarations.waves.iter().filter(|wave| wave.pipeline == pipeline.key).map(|wave| &wave.step);
    if let Some(own) = waves().find(|it| it.name == step) {
        return own.chart.spec.windows.clone();
    }
    let releases = declarations.all().filter(|it| it.pipeline.as_ref() == Some(&pipeline.key));
    let mut others =
        releases.map(|it| &it.chart).chain(waves().map(|it| &it.chart)).map(|it| &it.spec.windows);
    let mut shared = others.next().cloned().unwrap_or_default();
    others.for_each(|windows| shared.retain(|window| windows.contains(window)));
    shared
}

/// The first installed first. Warns of each release elsewhere that has the pipeline's label and is not on its list.
pub(super) async fn leftovers(
    workspace: &Workspace<'_>,
    declarations: &Declarations,
    pipeline: &Pipeline,
    listed: &[Member],
    verb: Verb,
) -> Result<Vec<Leftover>> {
    let in_files: HashSet<_> = declarations.all().map(Declaration::full_release).collect();
    let steps = declarations.waves.iter().filter(|wave| wave.pipeline == pipeline.key).map(|wave| &wave.step);
    let (mut found, mut clusters) = (Vec::new(), Clusters::default());
    for member in listed.iter().filter(|member| !in_files.contains(&member.release)) {
        let mut step = as_step(pipeline, member.clone());
        let release = step.declared.chart.release_name();
        let is_left = verb != Verb::Uninstall
            && !member.step.is_empty()
            && keeps_release(steps.clone(), &member.step, &member.member, release);
        if is_left {
            step.standing = Standing::OutOfScope;
            found.push(step);
            continue;
        }
        match step.look_up(workspace, &mut clusters, declarations).await {
            // This account may have no rights where the step was.
            Err(failure) if failure.reason == Reason::Forbidden => {
                step.standing = Standing::InDoubt(failure.message)
            }
            looked_up => looked_up?,
        }
        found.push(step);
    }

    let left = found.iter().filter(|it| it.standing == Standing::OutOfScope);
    let left = text::listed(left.map(|it| format!("`{}`", it.member.release)), NAMED_LEFT);
    if !left.is_empty() {
        workspace
            .progress
            .warn(format!("no longer selected, and left installed until forEach.prune is set: {left}"));
    }

    let home = namespace_of(&pipeline.key);
    let listed: HashSet<_> = listed.iter().map(|member| &member.release).collect();
    let named = declarations.releases.iter().map(|declared| declared.chart.release_namespace());
    let mut unlisted =
        labelled_releases(workspace.store.home.get().await?, pipeline, named.chain([home]).collect()).await?;
    unlisted.retain(|release| !in_files.contains(release) && !listed.contains(release));
    for release in unlisted {
        let mut step = as_step(pipeline, Member::of_release(&release));
        // A listed step's kubeconfig may lead to this cluster.
        let known = found.iter().map(|it| &it.declared).chain(declarations.all());
        if step.may_be_among(workspace, &mut clusters, known).await {
            continue;
        }
        let looked_up = step.look_up(workspace, &mut clusters, declarations).await;
        if namespace_of(&release) == home {
            looked_up?;
            found.push(step);
        } else if looked_up.is_ok() && step.standing == Standing::Removable {
            workspace.progress.warn(format!(
                "release `{release}` is labelled as a step of pipeline `{}`, which has no record of it, and is \
                 left as it is; if it was a step, run `job-runner uninstall {} -n {}`",
                pipeline.key,
                step.declared.chart.release_name(),
                namespace_of(&release)
            ));
        }
    }
    for step in found.iter_mut().filter(|_| verb != Verb::Uninstall) {
        step.declared.chart.spec.windows = windows_for(declarations, pipeline, &step.member.step);
    }
    found.sort_by_key(|step| step.installed_at);
    Ok(found)
}

/// Puts each pipeline's steps on its list. Gives a warning for each list that is needed and cannot be written.
pub async fn record(store: &DataStore, declarations: &Declarations) -> Vec<String> {
    let mut warnings = Vec::new();
    for pipeline in declarations.chosen_pipelines() {
        let is_listed = |step: &&Declaration| {
            let spec = &step.chart.spec;
            step.pipeline.as_ref() == Some(&pipeline.key)
                && spec.deletion_policy != Some(DeletionPolicy::Orphan)
                && !spec.is_suspended()
        };
        let steps: Vec<_> = declarations.releases.iter().filter(is_listed).collect();
        let is_away = |step: &&Declaration| {
            step.chart.release_namespace() != step.chart.own_namespace() || step.chart.is_remote()
        };
        if !steps.is_empty()
            && let Ok(cluster) = store.home.get().await
            && let Err(failure) = list::record(
                cluster,
                &set_of(pipeline),
                steps.iter().copied().map(Member::of_step).collect(),
                true,
            )
            .await
            && steps.iter().any(is_away)
        {
            warnings.push(format!(
                "pipeline `{}` cannot list its steps in a Secret of its own namespace, so a step elsewhere will \
                 stay when it is removed: {}",
                pipeline.key, failure.message
            ));
        }
    }
    warnings
}

/// Takes releases off the pipelines' lists. An entry that stays does no harm without the label.
pub async fn forget(store: &DataStore, pipelines: BTreeSet<&str>, gone: &[String]) {
    for pipeline in pipelines.into_iter().filter(|_| !gone.is_empty()) {
        if let Ok(cluster) = store.home.get().await {
            let _ = list::forget(cluster, &Set::Pipeline(pipeline.into()), gone).await;
        }
    }
}
