//! Whether a namespace's own RoleBindings let anyone else write release records there.

use std::collections::BTreeSet;

use helm_job_api::names::DEPLOYER_ROLE_PREFIX;
use job_runner_core::{
    address::Collection,
    api_error::{ApiError, ApiResult},
    formats::manifest::{HOOK_ANNOTATION, RELEASE_NAMESPACE_ANNOTATION},
};
use k8s_openapi::api::rbac::v1::{ClusterRole, PolicyRule, Role, RoleBinding, Subject};
use kube::ResourceExt;

use crate::cluster::Reader;

fn writes_records(rule: &PolicyRule) -> bool {
    let has =
        |list: &[String], wanted: &[&str]| list.iter().any(|it| it == "*" || wanted.contains(&it.as_str()));
    let names = rule.resource_names.as_deref().unwrap_or_default();
    has(&rule.verbs, &["create", "update", "patch"])
        && has(rule.api_groups.as_deref().unwrap_or_default(), &[""])
        && has(rule.resources.as_deref().unwrap_or_default(), &["secrets"])
        && (names.is_empty() || names.iter().any(|name| name.starts_with("sh.helm.")))
}

/// Whether a binding is for the workloads of a release in its namespace, for one of the operator's Jobs, or for the
/// account that `rbac` prints.
fn is_for_software(binding: &RoleBinding) -> bool {
    let annotations = binding.annotations();
    let is_installed = annotations.contains_key(HOOK_ANNOTATION)
        || annotations.get(RELEASE_NAMESPACE_ANNOTATION) == binding.metadata.namespace.as_ref()
        || binding.labels().contains_key(helm_job_api::names::HELMCHART_LABEL)
        || binding.role_ref.name.starts_with(DEPLOYER_ROLE_PREFIX)
            && binding.role_ref.name == binding.name_any();
    is_installed && binding.subjects.iter().flatten().all(|subject| subject.kind == "ServiceAccount")
}

fn user_name(subject: &Subject, namespace: &str) -> String {
    match subject.kind.as_str() {
        "ServiceAccount" => {
            format!(
                "system:serviceaccount:{}:{}",
                subject.namespace.as_deref().unwrap_or(namespace),
                subject.name
            )
        }
        _ => subject.name.clone(),
    }
}

async fn role_writes_records(cluster: &Reader, namespace: &str, kind: &str, name: &str) -> ApiResult<bool> {
    let rules = match kind {
        "Role" => cluster
            .get::<Role>(&Collection::of::<Role>(Some(namespace)).object(name))
            .await
            .map(|role| role?.rules),
        _ => cluster
            .get::<ClusterRole>(&Collection::of::<ClusterRole>(None).object(name))
            .await
            .map(|role| role?.rules),
    };
    match rules {
        Err(ApiError { code: 403, .. }) => Ok(name != "view"),
        rules => Ok(rules?.iter().flatten().any(writes_records)),
    }
}

/// `None` if this account may not look.
pub async fn exist(cluster: &Reader, namespace: &str) -> ApiResult<Option<bool>> {
    let all = Collection::of::<RoleBinding>(Some(namespace));
    let mut bindings: Vec<RoleBinding> = match cluster.list(&all, Default::default()).await {
        Err(ApiError { code: 403, .. }) => return Ok(None),
        listed => listed?,
    };
    bindings.retain(|binding| !is_for_software(binding));
    let me = if bindings.is_empty() { String::new() } else { cluster.own_name().await.unwrap_or_default() };
    let of_others =
        bindings.iter().filter(|it| it.subjects.iter().flatten().any(|who| user_name(who, namespace) != me));
    for (kind, name) in BTreeSet::from_iter(of_others.map(|it| (&it.role_ref.kind, &it.role_ref.name))) {
        if role_writes_records(cluster, namespace, kind, name).await? {
            return Ok(Some(true));
        }
    }
    Ok(Some(false))
}
