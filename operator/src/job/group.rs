//! Which runs may share a Job: those that would each get the same pod, with the same rights.

use helm_job_api::{HelmChart, names::hash, status::Run};
use serde_json::json;

use super::manifest::job_vars;
use crate::{
    decide::{inputs::Reference, rights::Rights},
    model::names::Key,
    settings::Settings,
};

/// Equal for runs that may share. `version_of` gives an object's resourceVersion.
pub fn group(
    chart: &HelmChart,
    run: &Run,
    rights: &Rights,
    settings: &Settings,
    version_of: impl Fn(&Reference) -> Option<String>,
) -> String {
    let mut pod = HelmChart::default();
    (pod.metadata.namespace, pod.spec.job_vars) =
        (chart.metadata.namespace.clone(), job_vars(chart, run, settings).as_digested());
    // A pod takes its variables once, and its files late, so a change to those needs a new pod.
    let given = pod.given_to_pod().into_iter();
    let versions: Vec<_> = given
        .map(|it| version_of(&Reference { kind: it.kind, key: Key::new(it.namespace, it.name) }))
        .collect();
    let starts_without_them = !run.action.reads_inputs() && !versions.is_empty();
    let rights = (&rights.given_account, format!("{:?}", rights.grants), rights.is_bootstrap);
    hash(
        &json!([chart.own_namespace(), rights, pod.spec.job_vars, versions, starts_without_them]).to_string(),
        32,
    )
}

#[cfg(test)]
mod tests {
    use helm_job_api::status::Action;
    use serde_json::Value;

    use super::*;
    use crate::{
        decide::rights::rights,
        fixtures::{chart, settings},
    };

    fn of(spec: &Value, action: Action, version: &str) -> String {
        let (chart, settings) = (chart(spec.clone()), settings(&["--trusted-namespaces=*"]));
        let rights = rights(&chart, action, &settings).unwrap();
        group(&chart, &Run { action, ..Run::default() }, &rights, &settings, |_| Some(version.into()))
    }

    #[test]
    fn only_rights_and_pod_settings_part_two_runs() {
        let far = |name| json!({"valuesFrom": [{"secretRef": {"name": name, "namespace": "data"}}]});
        let plain = json!({});
        for (one, other, share) in [
            (&plain, json!({"helmValues": {"a": 1}, "timeout": "1m", "preInstall": "true"}), true),
            (&plain, json!({"valuesFrom": [{"secretRef": {"name": "near"}}]}), true),
            (&far("a"), far("a"), true),
            (&far("a"), far("b"), false),
            (&plain, json!({"serviceAccountName": "a"}), false),
            (&plain, json!({"bootstrap": true}), false),
            (&plain, json!({"rbac": {"scope": "Cluster"}}), false),
            (&plain, json!({"rbac": {"rules": [{"verbs": ["list"]}]}}), false),
            (&plain, json!({"release": {"namespace": "apps"}}), false),
            (&plain, json!({"jobVars": {"image": "other"}}), false),
            (&plain, json!({"jobVars": {"securityContext": {"runAsUser": 7}}}), false),
            (&plain, json!({"jobVars": {"env": [{"name": "A"}]}}), false),
        ] {
            assert_eq!(of(one, Action::Apply, "1") == of(&other, Action::Apply, "1"), share, "{other}");
        }
        assert_eq!(of(&plain, Action::Uninstall, "1"), of(&plain, Action::Check, "2"));
    }

    #[test]
    fn a_pod_is_not_reused_once_what_it_was_given_has_changed() {
        let spec = json!({"jobVars": {"files": [{"secretRef": {"name": "keys"}}]}});
        assert_ne!(of(&spec, Action::Apply, "1"), of(&spec, Action::Apply, "2"));
        assert_ne!(of(&spec, Action::Apply, "1"), of(&spec, Action::Uninstall, "1"));
    }
}
