//! Checks of a HelmChart that need no cluster and no chart.

mod source;

use crate::{
    HelmChart,
    chart::{HealthCheck, Recreate},
    duration,
    job_vars::REFUSED_ID,
    names::{is_dns_label, is_dns_subdomain, is_label},
    post_render::PostRenderer,
};

/// A field and what is wrong with it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct Invalid {
    pub field: String,
    pub problem: String,
}

/// Who runs the HelmChart. Only the command line can read a chart or values from a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    Operator,
    CommandLine,
}

fn require(holds: bool, field: &str, problem: impl Into<String>) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid { field: field.into(), problem: problem.into() }) }
}

fn object_name(field: &str, name: &str) -> Result<(), Invalid> {
    let problem = format!("`{name}` is not a valid name; use lower-case letters, digits, `-` and `.`");
    require(is_dns_subdomain(name), field, problem)
}

fn namespace(field: &str, name: Option<&str>) -> Result<(), Invalid> {
    let Some(name) = name else { return Ok(()) };
    let problem =
        format!("`{name}` is not a valid namespace; use up to 63 lower-case letters, digits and `-`");
    require(is_dns_label(name), field, problem)
}

fn length_of_time(field: &str, text: &Option<String>) -> Result<(), Invalid> {
    let Some(text) = text else { return Ok(()) };
    let problem = format!("`{text}` is not a duration between 1ms and a year, such as 90s, 5m or 1h");
    require(duration::parse(text).is_some(), field, problem)
}

/// The first problem, if there is one.
pub fn validate(chart: &HelmChart, caller: Caller) -> Result<(), Invalid> {
    let spec = &chart.spec;
    validate_release(chart)?;
    source::chart(&spec.chart, caller)?;
    length_of_time("spec.timeout", &spec.timeout)?;
    length_of_time("spec.interval", &spec.interval)?;
    for (key, value) in &spec.release.labels {
        record_label(key, value)?;
    }
    for (index, values) in spec.values_from.iter().enumerate() {
        source::values(&format!("spec.valuesFrom[{index}]"), values, caller)?;
    }
    if let Some(secret) = &spec.decryption.secret_ref {
        object_name("spec.decryption.secretRef", &secret.name)?;
    }
    for (index, renderer) in spec.post_renderers.iter().enumerate() {
        post_renderer(&format!("spec.postRenderers[{index}]"), renderer)?;
    }
    for (index, file) in spec.job_vars.files.iter().enumerate() {
        let field = format!("spec.jobVars.files[{index}]");
        require(file.reference().is_some(), &field, "set exactly one of secretRef and configMapRef")?;
    }
    if let Some(field) = spec.job_vars.security_context.refused_field() {
        return Err(Invalid {
            field: format!("spec.jobVars.securityContext.{field}"),
            problem: REFUSED_ID.into(),
        });
    }
    for (index, rule) in spec.recreate.iter().enumerate() {
        let field = format!("spec.recreate[{index}].kind");
        require(!rule.kind.is_empty(), &field, "is required")?;
        let loses_data = Recreate::NEVER.iter().any(|kind| kind.eq_ignore_ascii_case(&rule.kind));
        require(!loses_data, &field, format!("a {} is never recreated, as that loses data", rule.kind))?;
    }
    for dependency in &spec.depends_on {
        object_name("spec.dependsOn", &dependency.name)?;
        namespace("spec.dependsOn", dependency.namespace.as_deref())?;
        length_of_time("spec.dependsOn[].healthyFor", &dependency.healthy_for)?;
    }
    let promoting = spec.depends_on.iter().filter(|other| other.promote).count();
    require(promoting <= 1, "spec.dependsOn[].promote", "is set on several entries; keep one")?;
    for (index, window) in spec.windows.iter().enumerate() {
        let invalid = |(field, problem)| Invalid { field: format!("spec.windows[{index}].{field}"), problem };
        window.check().map_err(invalid)?;
    }
    health_checks(&spec.health_checks)?;
    for path in spec.drift.ignore.iter().flat_map(|ignore| &ignore.paths) {
        let problem = format!("`{path}` is not a JSON pointer, such as /spec/replicas");
        require(path.starts_with('/'), "spec.drift.ignore", problem)?;
    }
    if let Some(account) = spec.service_account_name.as_deref().filter(|name| !name.is_empty()) {
        object_name("spec.serviceAccountName", account)?;
    }
    if let Some(export) = chart.complete_export() {
        object_name("export.viaSecret", &export.via_secret)?;
    }
    Ok(())
}

/// Checks only which release is meant, which is all that an uninstall needs.
pub fn validate_release(chart: &HelmChart) -> Result<(), Invalid> {
    let name = chart.release_name();
    let field = if chart.spec.release.name.is_some() { "spec.release.name" } else { "metadata.name" };
    let too_long = format!(
        "release name `{name}` has {} characters and Helm allows 53; set a shorter spec.release.name",
        name.len()
    );
    require(name.len() <= 53, field, too_long)?;
    object_name(field, name)?;
    if let Some(config) = &chart.spec.kube_config {
        object_name("spec.kubeConfig.secretRef", &config.secret_ref.name)?;
    }
    namespace("metadata.namespace", chart.metadata.namespace.as_deref())?;
    namespace("spec.release.namespace", chart.spec.release.namespace.as_deref())
}

/// The runner compiles the expressions, so that the operator needs no interpreter.
fn health_checks(checks: &[HealthCheck]) -> Result<(), Invalid> {
    for (index, check) in checks.iter().enumerate() {
        let field = |name| format!("spec.healthChecks[{index}].{name}");
        for (name, text) in [("apiVersion", &check.api_version), ("current", &check.current)] {
            require(!text.trim().is_empty(), &field(name), "is required")?;
        }
        let lacks_version = !check.api_version.contains('/') && check.api_version != "v1";
        require(!lacks_version, &field("apiVersion"), "must be GROUP/VERSION, or v1")?;
        let is_twin = |other: &HealthCheck| (other.group(), &other.kind) == (check.group(), &check.kind);
        require(
            !checks[..index].iter().any(is_twin),
            &field("kind"),
            "has an earlier check; keep one of the two",
        )?;
    }
    Ok(())
}

fn record_label(key: &str, value: &str) -> Result<(), Invalid> {
    const FIELD: &str = "spec.release.labels";
    const OF_HELM: [&str; 6] = ["name", "owner", "status", "version", "createdAt", "modifiedAt"];
    require(is_label(key, value), FIELD, format!("`{key}={value}` is not a valid label"))?;
    let prefix = key.split_once('/').map(|(prefix, _)| prefix);
    require(
        prefix != Some(crate::names::GROUP) && !OF_HELM.contains(&key),
        FIELD,
        format!("the label `{key}` is reserved"),
    )
}

fn post_renderer(field: &str, renderer: &PostRenderer) -> Result<(), Invalid> {
    let exactly_one = |set: &[bool]| set.iter().filter(|set| **set).count() == 1;
    let kinds = [renderer.patches.is_some(), renderer.exec.is_some(), renderer.image_lock.is_some()];
    require(exactly_one(&kinds), field, "set exactly one of patches, exec and imageLock")?;
    if let Some(exec) = &renderer.exec {
        require(exec.command.first().is_some_and(|c| !c.is_empty()), field, "exec.command names no program")?;
    }
    if let Some(lock) = &renderer.image_lock {
        let sources = [
            lock.config_map_ref.is_some(),
            lock.secret_ref.is_some(),
            lock.inline.is_some(),
            lock.path.is_some(),
        ];
        let problem = "imageLock needs exactly one of configMapRef, secretRef, inline and path";
        require(exactly_one(&sources), field, problem)?;
        for reference in lock.config_map_ref.iter().chain(&lock.secret_ref) {
            object_name(field, &reference.name)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn problem(name: &str, mut spec: Value) -> Option<String> {
        spec.as_object_mut().unwrap().entry("chart").or_insert(json!({"url": "oci://example.com/app"}));
        let chart = serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec})).unwrap();
        validate(&chart, Caller::Operator).err().map(|invalid| invalid.to_string())
    }

    #[test]
    fn each_problem_names_its_field() {
        let long = "a".repeat(54);
        assert_eq!(problem(&long, json!({"release": {"name": "short"}})), None);
        for (name, spec, expected) in [
            (long.as_str(), json!({}), "metadata.name: release name"),
            ("a", json!({"release": {"name": "--flag"}}), "spec.release.name: `--flag`"),
            ("a", json!({"chart": {"url": "./local"}}), "spec.chart.url: must start with"),
            (
                "a",
                json!({"recreate": [{"kind": "namespace"}]}),
                "spec.recreate[0].kind: a namespace is never",
            ),
            (
                "a",
                json!({"healthChecks": [{"apiVersion": "a.io", "kind": "A", "current": "true"}]}),
                "spec.healthChecks[0].apiVersion: must be GROUP/VERSION",
            ),
            (
                "a",
                json!({"healthChecks": (["a.io/v1", "a.io/v2"].map(|it| json!({"apiVersion": it, "kind": "A", "current": "true"})))}),
                "spec.healthChecks[1].kind: has an earlier check",
            ),
            ("a", json!({"chart": {}}), "spec.chart.url: is required"),
            (
                "a",
                json!({"chart": {"configMapRef": {"name": "c"}, "git": {}}}),
                "spec.chart.configMapRef: stands",
            ),
            (
                "a",
                json!({"chart": {"url": "oci://a/b", "valuesFiles": ["../x"]}}),
                "spec.chart.valuesFiles: `../x`",
            ),
            ("a", json!({"valuesFrom": [{"path": "/etc/passwd"}]}), "spec.valuesFrom[0].path: works only"),
            ("a", json!({"chart": {"url": "oci://a/b", "cosign": {}}}), "spec.chart.cosign: set keyRef"),
            (
                "a",
                json!({"chart": {"url": "oci://a/b", "cosign": {"identity": "me"}}}),
                "spec.chart.cosign: set keyRef",
            ),
            (
                "a",
                json!({"chart": {"url": "https://a/b", "cosign": {"keyRef": {"name": "k"}}}}),
                "spec.chart.cosign: needs an oci://",
            ),
            (
                "a",
                json!({"chart": {"url": "oci://a/b", "credentialHelper": "../x"}}),
                "spec.chart.credentialHelper: must be",
            ),
            (
                "a",
                json!({"kubeConfig": {"secretRef": {"name": "../x"}}}),
                "spec.kubeConfig.secretRef: `../x`",
            ),
            (
                "a",
                json!({"jobVars": {"securityContext": {"runAsUser": 1, "supplementalGroups": [1, 0]}}}),
                "spec.jobVars.securityContext.supplementalGroups: must be from 1",
            ),
            ("a", json!({"windows": [{"kind": "Deny", "until": "noon"}]}), "spec.windows[0].until: `noon`"),
            ("a", json!({"dependsOn": [{"name": "b", "healthyFor": "0s"}]}), "spec.dependsOn[].healthyFor"),
            (
                "a",
                json!({"dependsOn": [{"name": "b", "promote": true}, {"name": "c", "promote": true}]}),
                "spec.dependsOn[].promote",
            ),
            ("a", json!({"timeout": "0s"}), "spec.timeout: `0s`"),
            ("a", json!({"valuesFrom": [{}]}), "spec.valuesFrom[0]: set exactly one"),
            ("a", json!({"valuesFrom": [{"secretRef": {"name": "../x"}}]}), "spec.valuesFrom[0]: `../x`"),
            ("a", json!({"postRenderers": [{"imageLock": {}}]}), "spec.postRenderers[0]: imageLock needs"),
        ] {
            let found = problem(name, spec).unwrap_or_default();
            assert!(found.starts_with(expected), "{found}");
        }
    }
}
