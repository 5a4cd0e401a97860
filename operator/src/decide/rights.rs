//! Which account a Job runs as and what it is granted. The namespace is the trust boundary.

use std::collections::BTreeMap;

use helm_job_api::{HelmChart, chart::Scope, references::DataRef, status::Action};
use k8s_openapi::api::rbac::v1::PolicyRule;

use crate::settings::Settings;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rights {
    /// `spec.serviceAccountName`. Without it, the operator's account has the namespace role at home.
    pub given_account: Option<String>,
    /// Further rights, for as long as the run lasts.
    pub grants: Vec<Grant>,
    /// The release's namespace, if it must exist before rights can be granted in it.
    pub namespace_to_create: Option<String>,
    /// The pod is on the host's network.
    pub is_bootstrap: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Grant {
    ClusterAdmin,
    NamespaceRole { namespace: String },
    Rules { namespace: String, rules: Vec<PolicyRule> },
}

impl Rights {
    /// What can be granted while `namespace_to_create` does not exist.
    pub fn without_new_namespace(mut self) -> Self {
        let absent = self.namespace_to_create.take();
        self.grants.retain(|grant| match grant {
            Grant::ClusterAdmin => true,
            Grant::NamespaceRole { namespace } | Grant::Rules { namespace, .. } => {
                Some(namespace) != absent.as_ref()
            }
        });
        self
    }
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "{field} reaches beyond namespace `{namespace}`, which is not trusted\nhint: remove it and set \
     spec.serviceAccountName to an account that an administrator has given the rights, or ask them to add \
     `{namespace}` to the operator's --trusted-namespaces"
)]
pub struct NotTrusted {
    field: &'static str,
    namespace: String,
}

pub fn given_account(chart: &HelmChart) -> Option<&str> {
    chart.spec.service_account_name.as_deref().filter(|name| !name.is_empty())
}

/// The first field that only a trusted namespace may use. An uninstall or a rollback goes on without the rights
/// that it may not have, so that a refused edit cannot make a HelmChart undeletable.
fn field_needing_trust(chart: &HelmChart, action: Action) -> Option<&'static str> {
    let (spec, applies, we_grant) = (&chart.spec, action.reads_inputs(), given_account(chart).is_none());
    let is_elsewhere =
        |namespace: &Option<String>| namespace.as_deref().is_some_and(|n| n != chart.own_namespace());
    let mut values = spec.values_from.iter().filter_map(|source| source.reference());
    [
        ("spec.rbac.scope: Cluster", applies && spec.rbac.scope == Some(Scope::Cluster)),
        ("spec.bootstrap", applies && spec.bootstrap),
        ("spec.rbac.rules", applies && !spec.rbac.rules.is_empty()),
        ("spec.release.namespace", we_grant && !chart.is_remote() && is_elsewhere(&spec.release.namespace)),
        ("spec.valuesFrom", applies && we_grant && values.any(|(_, object)| is_elsewhere(&object.namespace))),
        ("spec.dependsOn", applies && spec.depends_on.iter().any(|other| is_elsewhere(&other.namespace))),
    ]
    .into_iter()
    .find_map(|(field, is_used)| is_used.then_some(field))
}

pub fn rights(chart: &HelmChart, action: Action, settings: &Settings) -> Result<Rights, NotTrusted> {
    let is_trusted = settings.trusts(chart.own_namespace());
    if !is_trusted && let Some(field) = field_needing_trust(chart, action) {
        return Err(NotTrusted { field, namespace: chart.own_namespace().into() });
    }
    let base = Rights {
        given_account: given_account(chart).map(str::to_owned),
        is_bootstrap: is_trusted && chart.spec.bootstrap,
        ..Rights::default()
    };
    if base.given_account.is_some() || !is_trusted {
        return Ok(base);
    }
    let rules = rules(chart, action).into_iter().map(|(namespace, rules)| Grant::Rules { namespace, rules });
    if chart.is_remote() {
        return Ok(Rights { grants: rules.collect(), ..base });
    }
    if chart.spec.rbac.scope.unwrap_or(settings.default_scope) == Scope::Cluster {
        return Ok(Rights { grants: vec![Grant::ClusterAdmin], ..base });
    }
    let target = Some(chart.release_namespace().to_owned()).filter(|target| target != chart.own_namespace());
    let role = target.clone().map(|namespace| Grant::NamespaceRole { namespace });
    Ok(Rights {
        grants: role.into_iter().chain(rules).collect(),
        namespace_to_create: target
            .filter(|_| chart.spec.release.create_namespace && action == Action::Apply),
        ..base
    })
}

/// By namespace: `rbac.rules`, and the right to read each object in `valuesFrom` that no role covers.
fn rules(chart: &HelmChart, action: Action) -> BTreeMap<String, Vec<PolicyRule>> {
    let target = Some(chart.release_namespace()).filter(|_| !chart.is_remote());
    let mut rules = BTreeMap::from_iter(target.map(|it| (it.to_owned(), chart.spec.rbac.rules.clone())));
    for DataRef { kind, namespace, name } in
        chart.read_by_runner().into_iter().filter(|_| action == Action::Apply)
    {
        if namespace != chart.own_namespace() && Some(namespace) != target {
            rules.entry(namespace.into()).or_default().push(PolicyRule {
                api_groups: Some(vec![String::new()]),
                resources: Some(vec![format!("{kind}s").to_lowercase()]),
                resource_names: Some(vec![name.into()]),
                verbs: vec!["get".into()],
                non_resource_urls: None,
            });
        }
    }
    rules.retain(|_, rules| !rules.is_empty());
    rules
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{Action::*, *};
    use crate::fixtures::{chart, settings};

    fn summary(spec: &Value, action: Action, flags: &[&str]) -> String {
        let describe = |grant: &Grant| match grant {
            Grant::ClusterAdmin => "cluster".to_owned(),
            Grant::NamespaceRole { namespace } => format!("role in {namespace}"),
            Grant::Rules { namespace, rules } => format!("{} in {namespace}", rules[0].verbs[0]),
        };
        match rights(&chart(spec.clone()), action, &settings(flags)) {
            Ok(rights) => rights.grants.iter().map(describe).collect::<Vec<_>>().join(", "),
            Err(refusal) => format!("refused {}", refusal.field),
        }
    }

    #[test]
    fn only_a_trusted_namespace_is_granted_anything_beyond_itself() {
        let values = |namespace| json!([{"secretRef": {"name": "s", "namespace": namespace}}]);
        let (cluster, away) = (json!({"scope": "Cluster"}), json!({"namespace": "apps"}));
        let edge = json!({"secretRef": {"name": "edge"}});
        for (spec, action, untrusted, trusted) in [
            (json!({}), Apply, "", ""),
            (json!({"bootstrap": true}), Apply, "refused spec.bootstrap", ""),
            (json!({"kubeConfig": edge, "release": away}), Apply, "", ""),
            (json!({"kubeConfig": edge, "rbac": cluster}), Apply, "refused spec.rbac.scope: Cluster", ""),
            (
                json!({"kubeConfig": edge, "release": away, "valuesFrom": values("apps")}),
                Apply,
                "refused spec.valuesFrom",
                "get in apps",
            ),
            (json!({"release": {"namespace": "shop"}, "valuesFrom": values("shop")}), Apply, "", ""),
            (json!({"rbac": cluster}), Apply, "refused spec.rbac.scope: Cluster", "cluster"),
            (json!({"rbac": cluster}), Uninstall, "", "cluster"),
            (
                json!({"rbac": {"rules": [{"verbs": ["list"]}]}}),
                Apply,
                "refused spec.rbac.rules",
                "list in shop",
            ),
            (json!({"release": away}), Apply, "refused spec.release.namespace", "role in apps"),
            (json!({"release": away}), Uninstall, "refused spec.release.namespace", "role in apps"),
            (json!({"valuesFrom": values("data")}), Apply, "refused spec.valuesFrom", "get in data"),
            (json!({"valuesFrom": values("data")}), Uninstall, "", ""),
            (
                json!({"dependsOn": [{"name": "db", "namespace": "data"}]}),
                Apply,
                "refused spec.dependsOn",
                "",
            ),
            (
                json!({"serviceAccountName": "a", "release": away, "valuesFrom": values("data")}),
                Apply,
                "",
                "",
            ),
            (
                json!({"serviceAccountName": "a", "rbac": cluster}),
                Apply,
                "refused spec.rbac.scope: Cluster",
                "",
            ),
        ] {
            assert_eq!(summary(&spec, action, &[]), untrusted, "{action} {spec}");
            assert_eq!(summary(&spec, action, &["--trusted-namespaces=shop"]), trusted, "{action} {spec}");
        }
    }

    #[test]
    fn an_uninstall_outside_a_trusted_namespace_does_not_get_the_hosts_network() {
        let of = |flags| {
            rights(&chart(json!({"bootstrap": true})), Uninstall, &settings(flags)).unwrap().is_bootstrap
        };
        assert_eq!([of(&[]), of(&["--trusted-namespaces=shop"])], [false, true]);
    }

    #[test]
    fn the_default_scope_holds_only_where_it_is_trusted_and_not_overridden() {
        let flags = ["--default-scope=Cluster", "--trusted-namespaces=*"];
        assert_eq!(summary(&json!({}), Apply, &flags), "cluster");
        assert_eq!(summary(&json!({}), Apply, &flags[..1]), "");
        assert_eq!(summary(&json!({"kubeConfig": {"secretRef": {"name": "edge"}}}), Apply, &flags), "");
        assert_eq!(summary(&json!({"rbac": {"scope": "Namespace"}}), Apply, &flags), "");
    }
}
