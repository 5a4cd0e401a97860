//! Merging `spec.jobVars` into a Job. They place and feed the pod, and cannot weaken it.

use std::collections::BTreeMap;

use helm_job_api::{
    job_vars::{FILES_FOLDER, FileSource, JobVars, Resources, SecurityContext},
    names::GROUP,
    source::DataKind,
    status::Action,
};
use k8s_openapi::{
    api::{
        batch::v1::Job,
        core::v1::{
            ConfigMapProjection, EnvVar, LocalObjectReference, PodSecurityContext, PodSpec,
            ProjectedVolumeSource, ResourceRequirements, SecretProjection, Volume, VolumeMount,
            VolumeProjection,
        },
    },
    apimachinery::pkg::{api::resource::Quantity, util::intstr::IntOrString},
};
use kube::core::ObjectMeta;

pub fn merge(job: &mut Job, vars: &JobVars, action: Action) {
    // An uninstall must not wait for a Secret that was deleted along with the HelmChart, nor a rollback for one that
    // the bad edit has named.
    let optional = !action.reads_inputs();
    let template = &mut job.spec.get_or_insert_default().template;
    add_metadata(&mut job.metadata, vars);
    add_metadata(template.metadata.get_or_insert_default(), vars);

    let pod = template.spec.get_or_insert_default();
    pod.node_selector.get_or_insert_default().extend(vars.node_selector.clone());
    pod.tolerations = Some(vars.tolerations.clone());
    pod.affinity = vars.affinity.as_deref().cloned();
    pod.priority_class_name = Some(vars.priority_class_name.clone()).filter(|name| !name.is_empty());
    let pull_secrets =
        vars.image_pull_secrets.iter().map(|secret| LocalObjectReference { name: secret.name.clone() });
    pod.image_pull_secrets = Some(pull_secrets.collect());
    mount_files(pod, &vars.files, optional);
    set_ids(pod.security_context.get_or_insert_default(), &vars.security_context);

    let container = &mut pod.containers[0];
    if !vars.image.is_empty() {
        container.image = Some(vars.image.clone());
    }
    set_env(container.env.get_or_insert_default(), &vars.env, optional);
    set_resources(container.resources.get_or_insert_default(), &vars.resources);
}

/// Keys that identify our Jobs and their pods, or that choose a security profile.
fn is_reserved(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    ["job-name", "controller-uid"].contains(&key)
        || [GROUP, "batch.kubernetes.io"].contains(&domain)
        || domain.ends_with(".security.beta.kubernetes.io")
        || domain.ends_with(".security.alpha.kubernetes.io")
}

/// The one default of ours that may be changed. On GKE Autopilot it makes each Job an extended-duration pod, which costs more.
const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

fn add_metadata(metadata: &mut ObjectMeta, vars: &JobVars) {
    if vars.annotations.contains_key(SAFE_TO_EVICT) {
        metadata.annotations.get_or_insert_default().remove(SAFE_TO_EVICT);
    }
    for (ours, theirs) in
        [(&mut metadata.labels, &vars.labels), (&mut metadata.annotations, &vars.annotations)]
    {
        for (key, value) in theirs.iter().filter(|(key, _)| !is_reserved(key)) {
            ours.get_or_insert_default().entry(key.clone()).or_insert_with(|| value.clone());
        }
    }
}

fn set_env(env: &mut Vec<EnvVar>, theirs: &[EnvVar], optional: bool) {
    env.retain(|ours| theirs.iter().all(|var| var.name != ours.name));
    for mut var in theirs.iter().cloned() {
        if let Some(source) = var.value_from.as_mut().filter(|_| optional) {
            source.secret_key_ref.iter_mut().for_each(|key| key.optional = Some(true));
            source.config_map_key_ref.iter_mut().for_each(|key| key.optional = Some(true));
        }
        env.push(var);
    }
}

/// The runner's image has this user.
const IMAGE_USER: i64 = 65532;

/// An uninstall runs even if the spec is invalid, so an id that validation refuses is left out here too.
fn set_ids(ours: &mut PodSecurityContext, theirs: &SecurityContext) {
    let allowed = |id: u32| SecurityContext::IDS.contains(&id).then_some(i64::from(id));
    ours.run_as_group = theirs.run_as_group.and_then(allowed);
    // containerd starts no pod that has a group and no user.
    ours.run_as_user = theirs.run_as_user.and_then(allowed).or(ours.run_as_group.map(|_| IMAGE_USER));
    ours.fs_group = theirs.fs_group.and_then(allowed);
    let groups = Vec::from_iter(theirs.supplemental_groups.iter().copied().filter_map(allowed));
    ours.supplemental_groups = (!groups.is_empty()).then_some(groups);
}

fn mount_files(pod: &mut PodSpec, files: &[FileSource], optional: bool) {
    if files.is_empty() {
        return;
    }
    let sources = files.iter().filter_map(FileSource::reference).map(|(kind, object)| {
        let (name, optional, mut source) = (object.name.clone(), Some(optional), VolumeProjection::default());
        match kind {
            DataKind::Secret => source.secret = Some(SecretProjection { name, optional, items: None }),
            DataKind::ConfigMap => {
                source.config_map = Some(ConfigMapProjection { name, optional, items: None })
            }
        }
        source
    });
    // Executable, so that a file can be a post-renderer.
    let projected =
        Some(ProjectedVolumeSource { default_mode: Some(0o555), sources: Some(sources.collect()) });
    pod.volumes.get_or_insert_default().push(Volume { name: "files".into(), projected, ..Volume::default() });
    pod.containers[0].volume_mounts.get_or_insert_default().push(VolumeMount {
        name: "files".into(),
        mount_path: FILES_FOLDER.into(),
        read_only: Some(true),
        ..VolumeMount::default()
    });
}

/// Naming a resource drops both its defaults, which could otherwise contradict what was set.
fn set_resources(ours: &mut ResourceRequirements, theirs: &Resources) {
    let quantities = |amounts: &BTreeMap<String, IntOrString>| -> BTreeMap<_, _> {
        let text = |amount: &IntOrString| match amount {
            IntOrString::Int(number) => number.to_string(),
            IntOrString::String(text) => text.clone(),
        };
        amounts.iter().map(|(name, amount)| (name.clone(), Quantity(text(amount)))).collect()
    };
    let (mut requests, mut limits) = (quantities(&theirs.requests), quantities(&theirs.limits));
    for (name, range) in [("cpu", &theirs.cpu), ("memory", &theirs.memory)] {
        let Some(range) = range else { continue };
        for (amounts, amount) in [(&mut requests, &range.min), (&mut limits, &range.max)] {
            if !amount.is_empty() {
                amounts.entry(name.into()).or_insert_with(|| Quantity(amount.clone()));
            }
        }
    }
    for (defaults, own) in [(&mut ours.requests, &requests), (&mut ours.limits, &limits)] {
        let amounts = defaults.get_or_insert_default();
        amounts.retain(|name, _| !requests.contains_key(name) && !limits.contains_key(name));
        amounts.extend(own.clone());
    }
}

#[cfg(test)]
mod tests {
    use helm_job_api::{names::HELMCHART_LABEL, status::Run};
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::job_json;

    fn pod(vars: &Value, action: Action) -> Value {
        job_json(json!({"jobVars": vars}), &Run { action, ..Run::default() })["spec"]["template"].take()
    }

    #[test]
    fn our_labels_and_security_profiles_cannot_be_changed() {
        let vars = json!({
            "labels": {HELMCHART_LABEL: "other", "sidecar.istio.io/inject": "true", "job-name": "x", "team": "a"},
            "annotations": {"container.apparmor.security.beta.kubernetes.io/runner": "unconfined"},
        });
        let mut expected = pod(&json!({}), Action::Apply);
        expected["metadata"]["labels"]["team"] = "a".into();
        assert_eq!(pod(&vars, Action::Apply), expected);
    }

    #[test]
    fn a_pod_may_be_made_evictable_but_gets_no_root_or_host_path() {
        let weaker = json!({"runAsUser": 0, "runAsGroup": 0, "fsGroup": 0, "supplementalGroups": [0], "runAsNonRoot": false});
        let vars = json!({"annotations": {SAFE_TO_EVICT: "true"}, "securityContext": weaker, "volumes": [{"hostPath": {}}]});
        let mut expected = pod(&json!({}), Action::Apply);
        assert_eq!(expected["metadata"]["annotations"][SAFE_TO_EVICT].take(), "false");
        expected["metadata"]["annotations"][SAFE_TO_EVICT] = "true".into();
        assert_eq!(pod(&vars, Action::Apply), expected);
    }

    #[test]
    fn ids_are_added_to_the_security_context() {
        let mut ids = json!({"runAsUser": 1, "runAsGroup": 2, "fsGroup": 3, "supplementalGroups": [4, 5]});
        let context = pod(&json!({"securityContext": ids}), Action::Apply)["spec"]["securityContext"].take();
        ids["runAsNonRoot"] = true.into();
        ids["seccompProfile"] = json!({"type": "RuntimeDefault"});
        assert_eq!(context, ids);
    }

    #[test]
    fn only_a_group_to_run_as_brings_a_user() {
        let user = |ids| {
            pod(&json!({"securityContext": ids}), Action::Apply)["spec"]["securityContext"]["runAsUser"]
                .take()
        };
        assert_eq!(user(json!({"runAsGroup": 2})), 65532);
        assert_eq!(user(json!({"fsGroup": 3, "supplementalGroups": [4]})), json!(null));
    }

    #[test]
    fn naming_a_resource_replaces_both_its_defaults() {
        for (resources, requests, limits) in [
            (json!({}), json!({"cpu": "50m", "memory": "64Mi"}), json!({"memory": "1Gi"})),
            (json!({"limits": {"memory": "32Mi"}}), json!({"cpu": "50m"}), json!({"memory": "32Mi"})),
            (
                json!({"requests": {"cpu": 1, "memory": "2Gi"}}),
                json!({"cpu": "1", "memory": "2Gi"}),
                json!({}),
            ),
            (
                json!({"cpu": {"min": "10m", "max": "20m"}}),
                json!({"cpu": "10m", "memory": "64Mi"}),
                json!({"cpu": "20m", "memory": "1Gi"}),
            ),
        ] {
            let pod = pod(&json!({"resources": resources}), Action::Apply);
            assert_eq!(
                pod["spec"]["containers"][0]["resources"],
                json!({"requests": requests, "limits": limits})
            );
        }
    }

    #[test]
    fn only_an_uninstall_starts_without_its_files_and_variables() {
        let vars = json!({
            "files": [{"configMapRef": {"name": "scripts"}}],
            "env": [{"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "api", "key": "token"}}}],
        });
        let optional = |action| pod(&vars, action).to_string().matches(r#""optional":true"#).count();
        assert_eq!((optional(Action::Apply), optional(Action::Uninstall)), (0, 2));
    }
}
