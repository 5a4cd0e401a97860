//! Whatever a tenant stores affects only that object, and what the operator was given stays out of its log.

use super::*;

fn operator_log() -> String {
    cmd("kubectl", &["-n", OPERATOR_NAMESPACE, "logs", "deployment/helm-job-operator"]).ok()
}

#[test]
fn no_object_keeps_the_operator_from_starting_or_from_serving_others() {
    let (operator, tenant, other) = (ExclusiveOperator::take(), Scene::new(), Scene::new());
    let replace = |resource: &str, patch: String| {
        tenant
            .ns
            .kubectl(&["patch", resource, "--type=merge", "--patch-file", &tenant.ns.file("patch", patch)])
            .ok()
    };
    tenant.install("deep", json!({}));
    replace(
        "hchart/deep",
        format!(r#"{{"spec": {{"helmValues": {{"password": "canary", "a": {} }}}}}}"#, nested(200)),
    );
    tenant.ns.apply(tenant.pipeline(&[]));
    let step = format!(
        r#"{{"release": {{"name": "a"}}, "chart": {{"url": "oci://a/b"}}, "helmValues": {} }}"#,
        nested(200)
    );
    replace("hpipe/platform", format!(r#"{{"spec": {{"pipeline": [{step}]}}}}"#));
    let reserved = json!({"$serde_json::private::RawValue": "{"});
    let spec = json!({"chart": tenant.chart, "helmValues": {"a": reserved}});
    tenant.ns.kubectl(&["create", "-f", "-"]).stdin(helm_chart("reserved", spec).to_string()).ok();
    // As trees, these would take more than the operator's memory limit.
    for name in ["wide-1", "wide-2", "wide-3"] {
        let spec = json!({"chart": tenant.chart, "suspend": true, "helmValues": {"a": vec![json!({"b": 0}); 150_000]}});
        tenant.ns.kubectl(&["create", "-f", "-"]).stdin(helm_chart(name, spec).to_string()).ok();
    }
    for kind in ["Secret", "ConfigMap", "ServiceAccount"] {
        tenant.ns.create_with_odd_metadata(
            kind,
            "odd",
            json!({"plugin-helm-chart.kloudlite.github.com/helmchart-uid": "x"}),
        );
    }

    operator.restart(&[]);
    other.install("app", json!({}));
    let stalled = "-o=jsonpath={.status.conditions[?(@.type=='Stalled')].message}";
    let too_deep = "nested deeper than the limit of 120";
    for (resource, problem) in
        [("hchart/deep", too_deep), ("hpipe/platform", too_deep), ("hchart/reserved", "is reserved")]
    {
        tenant.ns.kubectl(&["wait", resource, "--for=condition=Stalled", "--timeout=2m"]).ok();
        assert_contains!(tenant.ns.kubectl(&["get", resource, stalled]).ok(), problem);
    }
    tenant.ns.kubectl(&["delete", "hchart,hpipe", "--all", "--timeout=2m"]).ok();
    assert!(tenant.ns.revisions("deep").is_empty());
    let log = operator_log();
    assert!(["canary", "cannot watch", "cannot sweep"].iter().all(|text| !log.contains(text)), "{log}");
}

#[test]
fn the_log_holds_no_answer_at_any_level_and_default_job_vars_are_masked() {
    let (operator, scene) = (ExclusiveOperator::take(), Scene::new());
    let ns = &scene.ns;
    operator.stop();
    ns.apply(values_secret("given", "canary-given"));
    let token =
        json!({"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "given", "key": "values.yaml"}}});
    let defaults = ns.file(
        "defaults.json",
        json!({"env": [token], "files": [{"secretRef": {"name": "given"}}]}).to_string(),
    );
    let running = cmd("helm-job-operator", &["--health-probe-bind-address=0", "--watch-namespace", &ns.name])
        .args(&["--default-job-vars", &defaults, "--runner-image", &Helm::V4.runner_image()])
        .env("RUST_LOG", "trace")
        .spawn();
    let script =
        "echo $TOKEN $(</files/values.yaml) $(</var/run/secrets/kubernetes.io/serviceaccount/token); false";
    scene.create(
        "app",
        json!({"preInstall": script, "retries": 0, "helmValues": {"password": "canary-inline"}}),
    );
    assert_contains!(ns.await_stalled("app", "ScriptFailed"), "*** *** ***");
    ns.kubectl(&["delete", "hchart/app", "--timeout=2m"]).ok();

    let log = running.stderr_so_far();
    assert!(log.contains("ScriptFailed") && !log.contains("canary"), "{log}");
    assert!(log.lines().all(|line| line.contains(r#""target":"helm_job_"#)), "{log}");
}
