//! What `-k` adds to kustomize: where a relative path starts, references to other namespaces, and errors with no secret.

use helm_job_tests::*;
use serde_json::{Value, json};

/// `apps/base` has the HelmChart `app`, which reads `values.yaml` and, if it finds one, `more.yaml`.
fn tree() -> Namespace {
    let ns = Namespace::absent();
    let from = json!([{"path": "values.yaml"}, {"path": "more.yaml", "optional": true}]);
    let chart = json!({"url": Chart::settings("demo").folder(&ns)});
    ns.file("apps/base/app.yaml", helm_chart("app", json!({"chart": chart, "valuesFrom": from})).to_string());
    ns.file("apps/base/values.yaml", "{greeting: base, fromBase: 1}");
    ns.file("apps/base/kustomization.yaml", "resources: [app.yaml]");
    ns
}

fn run(ns: &Namespace, verb: &str, folder: &str) -> Cmd {
    ns.job_runner(Helm::V4, &[verb, "-k", folder]).dir(&ns.dir)
}

#[track_caller]
fn values(command: Cmd) -> Value {
    yaml(yaml(&command.ok())["data"]["values"].as_str().unwrap())
}

#[test]
fn a_path_starts_beside_the_file_that_wrote_it_and_then_in_each_kustomization() {
    let ns = tree();
    ns.file("apps/prod/values.yaml", "greeting: prod");
    ns.file("apps/prod/more.yaml", "more: prod");
    ns.file("apps/prod/patches/values.yaml", "greeting: patch");
    let whole = helm_chart("app", json!({"valuesFrom": [{"path": "values.yaml"}]})).to_string();
    ns.file("apps/prod/patches/whole.yaml", &whole);
    ns.file("clusters/one/kustomization.yaml", "resources: [link]");
    std::os::unix::fs::symlink("../../apps/prod", ns.path("clusters/one/link")).unwrap();
    let step = |target: Value, step: Value| json!({"target": target, "patch": json!([step]).to_string()});
    let appended = json!({"op": "add", "path": "/spec/valuesFrom/-", "value": {"path": "values.yaml"}});
    let annotated = json!({"op": "add", "path": "/metadata/annotations", "value": {"a": "b"}});
    let with = |patches: Value| {
        ns.file(
            "apps/prod/kustomization.yaml",
            json!({"resources": ["../base"], "patches": patches}).to_string(),
        );
        run(&ns, "template", "clusters/one").env("TMPDIR", ns.path("apps/base"))
    };
    let as_written = json!({"greeting": "base", "fromBase": 1, "more": "prod"});
    for (patches, expected) in [
        (json!([]), as_written.clone()),
        (json!([step(json!({"kind": "HelmChart"}), annotated)]), as_written.clone()),
        (json!([step(json!({"group": "helm.cattle.io"}), appended.clone())]), as_written.clone()),
        (json!([step(json!({"name": "other"}), appended.clone())]), as_written),
        (json!([{"patch": whole}]), json!({"greeting": "prod"})),
        (json!([{"path": "patches/whole.yaml"}]), json!({"greeting": "patch"})),
        (
            json!([step(json!({"name": "app"}), appended.clone())]),
            json!({"greeting": "prod", "fromBase": 1, "more": "prod"}),
        ),
    ] {
        assert_eq!(values(with(patches.clone())), expected, "{patches}");
    }
    let renamed =
        step(json!({"name": "app"}), json!({"op": "add", "path": "/metadata/name", "value": "new"}));
    ns.file("clusters/one/kustomization.yaml", "{resources: [link], labels: [{pairs: {later: a}}]}");
    for patches in [
        json!([step(json!({"name": "a.+"}), appended.clone())]),
        json!([renamed, step(json!({"name": "new"}), appended.clone())]),
        json!([step(json!({"labelSelector": "later=a"}), appended)]),
    ] {
        let refusal = with(patches).run().exits(2);
        assert_contains!(refusal.stderr, "base/values.yaml", "prod/values.yaml", "which differ");
        assert_eq!(refusal.stdout, "");
    }
}

#[test]
fn a_reference_to_another_namespace_gets_its_prefix_and_suffix() {
    let ns = tree();
    let far = json!({"name": "shared", "namespace": "platform"});
    let spec = json!({"chart": {"url": ns.path("charts/demo")}, "valuesFrom": [{"configMapRef": far}], "dependsOn": [far]});
    let mut other = helm_chart("shared", json!({"chart": {"url": "oci://r.test/a"}}));
    other["metadata"]["namespace"] = "platform".into();
    ns.file("far/all.yaml", format!("{}\n---\n{other}", helm_chart("app", spec)));
    let generators = json!([
        {"name": "shared", "namespace": "platform", "literals": ["values.yaml=greeting: far"]},
        {"name": "shared", "literals": ["values.yaml=greeting: near"]},
    ]);
    let kustomization =
        json!({"resources": ["all.yaml"], "namePrefix": "prod-", "configMapGenerator": generators});
    ns.file("far/kustomization.yaml", kustomization.to_string());
    let printed =
        ns.job_runner(Helm::V4, &["manifests", "-k", &ns.path("far")]).env("HELM_NAMESPACE", "").ok();
    let objects: Vec<_> = printed.split("---\n").skip(1).map(yaml).collect();
    let is_far = |it: &&Value| it["kind"] == "ConfigMap" && it["metadata"]["namespace"] == "platform";
    let spec = &objects.iter().find(|it| it["metadata"]["name"] == "prod-app").unwrap()["spec"];
    assert_eq!(
        spec["valuesFrom"][0]["configMapRef"]["name"],
        objects.iter().find(is_far).unwrap()["metadata"]["name"]
    );
    assert_eq!(spec["dependsOn"][0]["name"], "prod-shared");
}

#[test]
fn an_error_of_kustomize_is_passed_on_without_the_secrets_that_it_quotes() {
    let ns = tree();
    ns.file("apps/prod/latin1.env", b"PASSWORD=canary\xa7\n");
    ns.file("apps/prod/nameless.yaml", "{apiVersion: v1, kind: Secret, stringData: {a: canary}}");
    for (fields, cause) in [
        ("secretGenerator: [{name: a, literals: ['a=canary]', 'b: canary-2']}]", "expected key=value"),
        ("secretGenerator: [{name: a, envs: [latin1.env]}]", "env source files"),
        ("resources: [nameless.yaml]", "missing metadata.name"),
        ("patches: [{patch: 'stringData: {a: canary'}]", "unable to parse"),
        (r#"patches: [{patch: "stringData:\n  a: canary"}]"#, "unable to parse"),
        (r#"patchesStrategicMerge: ["stringData:\n  a: canary"]"#, "PatchStrategicMergeTransformer"),
        ("secretGenerator: [{name: a, literals: [*canary]}]", "unknown anchor"),
        (
            "generators: ['{apiVersion: builtin, kind: SecretGenerator, metadata: {name: a}, literals: [canary]}']",
            "expected key=value",
        ),
    ] {
        ns.file("apps/prod/kustomization.yaml", fields);
        let said = run(&ns, "template", "apps/prod").run().exits(2).stderr;
        assert!(said.contains(cause) && !said.contains("canary") && !said.contains("99 97 110"), "{said}");
    }
}
