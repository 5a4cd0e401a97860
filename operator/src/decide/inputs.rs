//! What a run depends on, as two digests that status keeps.
//!
//! A digest that changed with the operator's version would run every release again on an upgrade.
//! So they hold nothing of the operator's settings, and unset fields leave no trace in them.

use std::collections::BTreeMap;

use helm_job_api::{
    HelmChart, HelmChartSpec,
    chart::WaitStrategy,
    job_vars::JobVars,
    json::{Json, MapBuilder},
    names::{hash, is_dns_label, is_dns_subdomain},
    source::{DEFAULT_VALUES_KEY, DataKind},
    status::Action,
    validate::validate_release,
};
use serde_json::{Value, json};

use super::rights::given_account;
use crate::{model::names::Key, settings::Settings};

/// A Secret or ConfigMap that a run reads.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    pub kind: DataKind,
    pub key: Key,
}

/// The resourceVersion of each referenced object; `None` if it does not exist.
pub type Versions = BTreeMap<Reference, Option<String>>;

#[derive(Clone, Debug, PartialEq)]
pub struct Digests {
    pub inputs: String,
    /// As `inputs`, without the versions of referenced objects, and the same whether or not defaults are written out.
    pub spec: String,
    pub job_settings: String,
}

/// The objects whose changes start a run. One in another namespace counts only if the operator
/// itself grants access to it; otherwise a tenant could learn when it changes.
pub fn references(chart: &HelmChart, settings: &Settings) -> Vec<Reference> {
    let home = chart.own_namespace();
    let may_look_away = settings.trusts(home) && given_account(chart).is_none();
    (chart.read_by_runner().into_iter().chain(chart.given_to_pod()))
        .filter(|object| (object.namespace == home || may_look_away) && settings.watches(object.namespace))
        .filter(|object| is_dns_label(object.namespace) && is_dns_subdomain(object.name))
        .map(|object| Reference { kind: object.kind, key: Key::new(object.namespace, object.name) })
        .collect()
}

/// The release, if its records may tell this HelmChart of drift. A tenant learns nothing of another namespace.
pub fn watched_release(chart: &HelmChart, settings: &Settings) -> Option<Key> {
    let (home, namespace) = (chart.own_namespace(), chart.release_namespace());
    let may_look = (namespace == home || settings.trusts(home)) && settings.watches(namespace);
    (may_look && !chart.is_remote() && validate_release(chart).is_ok())
        .then(|| Key::new(namespace, chart.release_name()))
}

fn digest(canonical: &str) -> String {
    hash(canonical, 32)
}

/// With sorted keys, and without making a tree of the values.
fn canonical(mut spec: HelmChartSpec) -> Json {
    let (values, mut fields) = (std::mem::take(&mut spec.helm_values), MapBuilder::default());
    for (key, value) in json!(spec).as_object().into_iter().flatten() {
        fields.insert(key, &value.into());
    }
    if values != Json::default() {
        fields.insert("helmValues", &values);
    }
    fields.finish()
}

fn with_defaults(mut spec: HelmChartSpec, chart: &HelmChart) -> HelmChartSpec {
    spec.wait = Some(spec.waits());
    spec.wait_strategy.get_or_insert(WaitStrategy::Watcher);
    spec.chart_hooks = Some(spec.runs_chart_hooks());
    spec.release.name = Some(chart.release_name().into());
    spec.release.namespace = Some(chart.release_namespace().into());
    spec.release.max_history = Some(spec.max_history());
    for source in &mut spec.values_from {
        for reference in source.secret_ref.iter_mut().chain(&mut source.config_map_ref) {
            reference.key.get_or_insert_with(|| DEFAULT_VALUES_KEY.into());
            reference.namespace.get_or_insert_with(|| chart.own_namespace().into());
        }
    }
    for lock in spec.post_renderers.iter_mut().filter_map(|step| step.image_lock.as_mut()) {
        lock.strict = Some(lock.is_strict());
    }
    spec
}

/// `inputs`, with all that `settings` has of what [`digests`] takes out of the inputs of an apply.
pub fn with_settings_of(settings: &HelmChartSpec, inputs: &HelmChartSpec) -> HelmChartSpec {
    let JobVars { image, env, files, .. } = inputs.job_vars.clone();
    HelmChartSpec {
        suspend: settings.suspend,
        retries: settings.retries,
        interval: settings.interval.clone(),
        deletion_policy: settings.deletion_policy,
        depends_on: settings.depends_on.clone(),
        windows: settings.windows.clone(),
        drift: settings.drift.clone(),
        approval: settings.approval,
        pre_uninstall: settings.pre_uninstall.clone(),
        post_uninstall: settings.post_uninstall.clone(),
        job_vars: JobVars { image, env, files, ..settings.job_vars.clone() },
        rbac: settings.rbac.clone(),
        service_account_name: settings.service_account_name.clone(),
        timeout: settings.timeout.clone(),
        bootstrap: settings.bootstrap,
        ..inputs.clone()
    }
}

/// A field counts as an input unless it is taken out here.
pub fn digests(chart: &HelmChart, action: Action, versions: &Versions) -> Digests {
    use std::mem::take;
    let mut spec = chart.spec.clone();
    if action != Action::Uninstall {
        spec.chart = chart.chart_to_run();
    }
    // These say when to run.
    (spec.suspend, spec.retries, spec.interval, spec.deletion_policy) = Default::default();
    (spec.depends_on, spec.windows, spec.drift, spec.approval) = Default::default();
    if action == Action::Apply {
        (spec.pre_uninstall, spec.post_uninstall) = Default::default();
    }
    // These say where and as whom. Scripts and post-renderers can see the image, variables and files.
    let mut placement = spec.job_vars.as_digested();
    let (image, env, files) =
        (take(&mut placement.image), take(&mut placement.env), take(&mut placement.files));
    spec.job_vars = JobVars { image, env, files, ..JobVars::default() };
    let mut job_settings = vec![
        json!(placement),
        json!(take(&mut spec.rbac)),
        json!(spec.service_account_name.take()),
        json!(spec.timeout.take()),
    ];
    job_settings.extend(take(&mut spec.bootstrap).then_some(json!("bootstrap")));
    // A rollback's inputs are its request, so a corrected image counts here.
    job_settings.extend((action == Action::Rollback).then(|| json!(spec.job_vars)));

    let versions = versions
        .iter()
        .map(|(object, version)| json!([object.kind.to_string(), object.key.to_string(), version]));
    let (export, versions) = (json!(chart.complete_export()), Value::from_iter(versions));
    let meant = format!("{},{export}", canonical(with_defaults(spec.clone(), chart)).as_str());
    let inputs = format!("[{},{export},{versions}]", canonical(spec).as_str());
    Digests {
        inputs: digest(&inputs),
        spec: digest(&meant),
        job_settings: digest(&json!(job_settings).to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{chart, settings};

    fn full_spec() -> Value {
        json!({
            "chart": {"url": "oci://example.com/web", "secretRef": {"name": "login"}, "keyringRef": {"name": "ring"}},
            "helmValues": {"b": [1, 2.5, null], "a": {"z": true, "y": "é"}},
            "valuesFrom": [{"secretRef": {"name": "near"}}, {"configMapRef": {"name": "far", "namespace": "data"}}],
            "postRenderers": [{"imageLock": {"configMapRef": {"name": "lock"}}}],
            "timeout": "1m",
            "jobVars": {
                "files": [{"secretRef": {"name": "file"}}, {"secretRef": {"name": "../not-a-name"}}],
                "env": [{"name": "A", "valueFrom": {"configMapKeyRef": {"name": "env", "key": "a"}}}],
                "tolerations": [{"operator": "Exists"}],
            },
        })
    }

    #[test]
    fn stored_digests_never_change() {
        let chart = chart(full_spec());
        let versions =
            references(&chart, &settings(&[])).into_iter().map(|object| (object, Some("7".into())));
        let found = digests(&chart, Action::Apply, &versions.collect());
        assert_eq!(
            [found.inputs, found.job_settings],
            ["018cad151115674347ddee11460a673b", "dfbfbffdbaea3b3a511bbb3ef97234ed"]
        );
    }

    #[test]
    fn each_field_counts_in_the_right_digest() {
        let of = |spec| digests(&chart(spec), Action::Apply, &Versions::new());
        let plain = of(json!({}));
        for (spec, expected) in [
            (json!({"helmValues": {"a": 1}}), (true, false)),
            (json!({"postInstall": "true"}), (true, false)),
            (json!({"jobVars": {"env": [{"name": "A"}]}}), (true, false)),
            (json!({"jobVars": {"nodeSelector": {"a": "b"}}}), (false, true)),
            (json!({"timeout": "1m"}), (false, true)),
            (json!({"bootstrap": true}), (false, true)),
            (json!({"serviceAccountName": "a"}), (false, true)),
            (
                json!({"suspend": false, "retries": 9, "deletionPolicy": "Orphan", "interval": "1h"}),
                (false, false),
            ),
            (json!({"preUninstall": "true", "helmValues": {}, "approval": "Manual"}), (false, false)),
            (
                json!({"windows": [{"kind": "Deny"}], "dependsOn": [{"name": "a", "promote": true}]}),
                (false, false),
            ),
        ] {
            let found = of(spec.clone());
            let edited = chart(spec.clone()).spec;
            assert_eq!(with_settings_of(&edited, &chart(json!({})).spec) != edited, expected.0, "{spec}");
            assert_eq!(
                (found.inputs != plain.inputs, found.job_settings != plain.job_settings),
                expected,
                "{spec}"
            );
        }
    }

    #[test]
    fn another_namespace_is_followed_only_where_the_operator_grants_access() {
        let names = |account: &str, flags: &[&str]| {
            let mut chart = chart(full_spec());
            chart.spec.service_account_name = Some(account.into());
            references(&chart, &settings(flags))
                .into_iter()
                .map(|object| object.key.name)
                .collect::<Vec<_>>()
                .join(" ")
        };
        assert_eq!(names("", &["--trusted-namespaces=shop"]), "login ring lock near far file env");
        assert_eq!(names("", &[]), "login ring lock near file env");
        assert_eq!(names("deployer", &["--trusted-namespaces=shop"]), "login ring lock near file env");
    }
}
