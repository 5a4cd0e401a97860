//! The Secrets and Namespaces that a pipeline's `forEach` may match.

use std::time::Duration;

use helm_job_api::{
    HelmChart, HelmPipeline, Reason,
    names::is_dns_subdomain,
    pipeline::{Member, MemberKind, Step, assign_members},
};
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::ResourceExt;

use super::objects::Objects;
use crate::{
    context::Context,
    decide::{
        conditions::{Readiness, Stage},
        pipeline::plan,
    },
    model::{labels::Labels, names::Key},
    settings::Settings,
};

const RECHECK_LIST: Duration = Duration::from_secs(5);

fn may_list_namespaces(home: &str, settings: &Settings) -> bool {
    settings.trusts(home) && settings.watched_namespace().is_none()
}

/// Why a pipeline's members are not known.
pub enum Unknown {
    /// The first list of namespaces is under way.
    NotYet,
    Refused(Readiness),
}

fn namespaces(context: &Context, home: &str, step: &Step) -> Result<Vec<Member>, Unknown> {
    let refuse = |reason, problem: String| {
        let message = format!("spec.pipeline[{}].forEach.namespaces: {problem}", step.index);
        Readiness::new(Stage::Stalled, reason, message)
    };
    if !may_list_namespaces(home, &context.settings) {
        let problem = format!(
            "reaches beyond namespace `{home}`, which is not trusted\nhint: ask an administrator to add `{home}` to \
             --trusted-namespaces, of an operator without --watch-namespace"
        );
        return Err(Unknown::Refused(refuse(Reason::NotTrusted, problem)));
    }
    let table = context.cache.namespaces();
    if !table.watch.filled.initialized() {
        if !table.watch.is_failing(tokio::time::Instant::now()) {
            return Err(Unknown::NotYet);
        }
        let problem = "the operator cannot list namespaces, so nothing was changed\nhint: its log says why; it needs the \
                       rights to list and watch them";
        return Err(Unknown::Refused(refuse(Reason::Forbidden, problem.into()).recheck_in(RECHECK_LIST)));
    }
    Ok(table.pick_in("", |key, row| (!row.is_terminating).then(|| row.labels.of_member(&key.name))))
}

/// Gives the steps their members. A watch that fails keeps what it last saw, so no failure reads as an empty list.
pub fn assign(context: &Context, home: &str, steps: &mut [Step]) -> Result<(), Unknown> {
    let first_with =
        |kind| steps.iter().find(|step| step.for_each.as_ref().is_some_and(|it| it.kind() == kind));
    let namespaces =
        first_with(MemberKind::Namespace).map(|step| namespaces(context, home, step)).transpose()?;
    let secrets = first_with(MemberKind::Cluster).map(|_| {
        context
            .cache
            .secrets
            .pick_in(home, |key, row| (!row.labels.is_empty()).then(|| row.labels.of_member(&key.name)))
    });
    let candidates = |kind| {
        if kind == MemberKind::Cluster { &secrets } else { &namespaces }.as_deref().unwrap_or_default()
    };
    assign_members(steps, candidates).map_err(|error| Unknown::Refused(plan::invalid(error.reason(), error)))
}

/// What would be the member of this pipeline that has the HelmChart's release.
fn candidate(pipeline: &HelmPipeline, owner: &HelmChart, settings: &Settings) -> Option<(MemberKind, Key)> {
    let home = pipeline.namespace().filter(|_| pipeline.fans_out(owner.release_name()))?;
    let found = match &owner.spec.kube_config {
        Some(config) => (MemberKind::Cluster, Key::new(&home, &config.secret_ref.name)),
        None if may_list_namespaces(&home, settings) => {
            (MemberKind::Namespace, Key::new("", owner.release_namespace()))
        }
        None => return None,
    };
    is_dns_subdomain(&found.1.name).then_some(found)
}

/// The HelmCharts that a pipeline declares for the cluster or the namespace of this one's release, written or not.
pub fn cached_for(context: &Context, pipeline: &HelmPipeline, owner: &HelmChart) -> Vec<HelmChart> {
    let Some((kind, key)) = candidate(pipeline, owner, &context.settings) else { return Vec::new() };
    let labels = match kind {
        MemberKind::Cluster => context.cache.secrets.get(&key).map(|row| row.labels),
        MemberKind::Namespace => {
            context.cache.namespace(&key.name).filter(|it| !it.is_terminating).map(|it| it.labels)
        }
    };
    labels.map(|labels| pipeline.member_charts(kind, &labels.of_member(&key.name))).unwrap_or_default()
}

/// The same, by the labels that the API server has now.
pub async fn live_for(
    context: &Context,
    pipeline: &HelmPipeline,
    owner: &HelmChart,
) -> kube::Result<Vec<HelmChart>> {
    let Some((kind, key)) = candidate(pipeline, owner, &context.settings) else { return Ok(Vec::new()) };
    let found = match kind {
        MemberKind::Cluster => {
            Objects::of::<Secret>(&context.client, Some(&key.namespace)).metadata_of(&key.name).await?
        }
        MemberKind::Namespace => {
            let found = Objects::of::<Namespace>(&context.client, None).metadata_of(&key.name).await?;
            found.filter(|it| it.deletion_timestamp.is_none())
        }
    };
    Ok(found
        .map(|it| pipeline.member_charts(kind, &Labels::of(&it).of_member(&key.name)))
        .unwrap_or_default())
}
