//! Which imported releases need more than a Job has by default, which is to be its namespace's admin.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashSet},
    time::Duration,
};

use helm_job_api::{HelmChart, Reason};
use job_runner_core::{Result, formats::manifest::Document};
use job_runner_engine::{
    cluster::for_all,
    input::Declaration,
    os::Progress,
    render::{Assumptions, Inputs, Workspace},
};

use crate::{
    commands::rbac::seems_cluster_wide,
    import::{Converted, Item, Outcome},
};

const RENDER_TIME: Duration = Duration::from_secs(20);
/// The built-in groups with a dot in which `admin` may write.
const GROUPS_OF_ADMIN: [&str; 3] = ["networking.k8s.io", "rbac.authorization.k8s.io", "coordination.k8s.io"];
const ONLY_READ_BY_ADMIN: [&str; 5] =
    ["ControllerRevision", "Endpoints", "LimitRange", "PodTemplate", "ResourceQuota"];

/// What an object is, if `admin` may not write it. Few CRDs give it rights on their objects.
fn beyond_admin(document: &Document, namespace: &str) -> Option<String> {
    let (group, kind) = (document.group(), document.kind());
    if seems_cluster_wide(kind)
        || ONLY_READ_BY_ADMIN.contains(&kind)
        || group.contains('.') && !GROUPS_OF_ADMIN.contains(&group)
    {
        return Some(kind.into());
    }
    let own = document.namespace_or(namespace);
    (own != namespace).then(|| format!("{kind} in `{own}`"))
}

/// Without all that needs a cluster, a key or a program. `None` if its rights are not the operator's to give.
fn declaration(converted: &Converted) -> Option<Declaration> {
    let mut chart: HelmChart = serde_json::from_value(converted.chart().clone()).ok()?;
    chart.metadata.namespace.get_or_insert_with(|| "default".into());
    let spec = &mut chart.spec;
    spec.post_renderers.clear();
    spec.values_from.retain(|source| source.path.is_some());
    (spec.chart.secret_ref, spec.chart.cosign, spec.chart.credential_helper) = Default::default();
    (spec.service_account_name.is_none() && spec.kube_config.is_none())
        .then(|| Declaration { chart, ..Declaration::default() })
}

async fn needs_of(declared: &Declaration, workspace: &Workspace<'_>) -> Result<BTreeSet<String>> {
    let mut inputs = Inputs::load(workspace, declared, Default::default()).await?;
    let documents = inputs.render_offline(Assumptions::default()).await?;
    Ok(documents.iter().filter_map(|it| beyond_admin(it, declared.chart.release_namespace())).collect())
}

/// Adds a note to each release that does. Gives those whose chart could not be rendered.
pub async fn note_needs(items: &mut [Item], workspace: &Workspace<'_>) -> Result<Vec<String>> {
    let unreachable = RefCell::new(HashSet::new());
    let check = async |item: &mut Item| {
        let Outcome::Converted(converted) = &mut item.outcome else { return Ok(None) };
        let Some(declared) = declaration(converted) else { return Ok(None) };
        let (host, own) = (declared.chart_host().map(String::from), workspace.for_run(Progress::silent()));
        let is_tried =
            !unreachable.borrow().contains(&host) && declared.chart.spec.chart.config_map_ref.is_none();
        if is_tried {
            match tokio::time::timeout(RENDER_TIME, Box::pin(needs_of(&declared, &own))).await {
                Ok(Ok(needs)) => {
                    let list = Vec::from_iter(needs).join(", ");
                    let note =
                        format!("a Job needs more rights for its {list}; `job-runner rbac` prints them");
                    converted.notes.extend((!list.is_empty()).then_some(note));
                    return Ok(None);
                }
                Ok(Err(failure)) if failure.reason != Reason::SourceUnreachable => {}
                _ => _ = host.is_some() && unreachable.borrow_mut().insert(host),
            }
        }
        Result::<_>::Ok(Some(declared.key()))
    };
    Ok(for_all(items, check).await?.into_iter().flatten().collect())
}
