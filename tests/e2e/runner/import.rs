//! `import`, and taking over what another tool has installed.

use helm_job_tests::*;
use serde_json::{Value, json};

use super::{fixtures::*, sops::AgeKey, stage::*};

alone!(a_release_of_flux_is_taken_over_with_its_pods, what_argo_cd_applied_is_adopted_with_its_pods);

/// With the chart's version on its pods, as `helm create` has it.
fn labelled_chart() -> Chart {
    let web = deployment("web", &busybox(), "sleep 9999");
    let label = r#"metadata: {labels: {app: web, chart: "{{ .Chart.Version | replace `+` `_` }}"} }"#;
    Chart::settings("demo").template("web", web.replace("metadata: {labels: {app: web} }", label))
}

fn imported(stage: &Stage, documents: &[Value]) -> Output {
    let text = Vec::from_iter(documents.iter().map(Value::to_string)).join("\n---\n");
    stage.ns.job_runner(stage.helm, &["import", "-f", "-", "-n", &stage.ns.name]).stdin(text).run()
}

fn pod_template(stage: &Stage) -> Value {
    stage.ns.object("deployments", "web")["spec"]["template"].take()
}

fn a_release_of_flux_is_taken_over_with_its_pods(stage: &Stage) {
    let ns = &stage.ns;
    let url = format!("{}/demo", labelled_chart().push(ns)["url"].as_str().unwrap());
    // Flux's version for a chart from an OCIRepository.
    stage
        .plain_helm(stage.helm, &labelled_chart().version("1.0.0+0123456789ab"), &["--set=greeting=hi"])
        .ok();
    let before = pod_template(stage);
    let convert = |reference: Value| {
        let source = json!({"url": url, "ref": reference, "insecure": true, "interval": "1m"});
        let images = json!([{"name": "unused", "newTag": "2"}]);
        let spec = json!({
            "chartRef": {"kind": "OCIRepository", "name": "demo"}, "interval": "1h", "values": {"greeting": "hi"}, "upgrade": {"force": true},
            "commonMetadata": {"labels": {"team": "web"}}, "postRenderers": [{"kustomize": {"images": images}}],
        });
        let object = |group, kind, name, spec| json!({"apiVersion": format!("{group}.toolkit.fluxcd.io/v1"), "kind": kind, "metadata": {"name": name}, "spec": spec});
        imported(
            stage,
            &[object("helm", "HelmRelease", APP, spec), object("source", "OCIRepository", "demo", source)],
        )
        .exits(0)
    };
    let output = convert(json!({"tag": "1.0.0"}));
    assert!(
        output.stderr.contains("spec.upgrade.force has no")
            && output.stdout.contains("# spec.upgrade.force has no"),
        "{output}"
    );
    for reason in ["Upgraded", "Unchanged"] {
        ns.run_manifest(stage.helm, "apply", &output.stdout).run().reports(0, reason);
    }
    let as_range = output.stdout.replace("version: \"1.0.0\"", "version: \"1.x\"");
    ns.run_manifest(stage.helm, "apply", as_range).args(&["--force"]).run().reports(0, "Upgraded");
    assert_eq!((pod_template(stage), stage.setting("greeting")), (before, "hi".into()));
    assert_eq!(ns.object("deployments", "web")["metadata"]["labels"]["team"], "web");

    labelled_chart().version("1.1.0").push(ns);
    ns.run_manifest(stage.helm, "apply", convert(json!({"semver": "1.x"})).stdout)
        .run()
        .reports(0, "Upgraded");
    assert_eq!(stage.setting("version"), "1.1.0");
}

fn what_argo_cd_applied_is_adopted_with_its_pods(stage: &Stage) {
    let (ns, chart) = (&stage.ns, labelled_chart());
    stage.server.publish(&chart);
    let flags = [
        r"--set=a.b\.c[1]=7",
        r"--set=list={1,x}",
        r"--set=text=a\,b",
        "--set-string=id=007",
        "--set=flag=TRUE",
    ];
    ns.apply(ns.helm(stage.helm, &["template", APP, &chart.folder(ns)]).args(&flags).ok());
    let before = (pod_template(stage), stage.setting("values"), stage.uid("deployments", "web"));
    let parameters =
        [(r"a.b\.c[1]", "7"), ("list", "{1,x}"), ("text", "a,b"), ("id", "007"), ("flag", "TRUE")];
    let parameters =
        parameters.map(|(name, value)| json!({"name": name, "value": value, "forceString": name == "id"}));
    let source = json!({"repoURL": stage.server.url, "chart": "demo", "targetRevision": "1.0.0", "helm": {"parameters": parameters}});
    let spec = json!({"source": source, "destination": {"server": "https://kubernetes.default.svc", "namespace": ns.name}});
    let application = json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": APP, "namespace": "argocd"}, "spec": spec});
    ns.run_manifest(stage.helm, "apply", imported(stage, &[application]).exits(0).stdout)
        .run()
        .reports(0, "Installed");
    assert_eq!((pod_template(stage), stage.setting("values"), stage.uid("deployments", "web")), before);
}

#[test]
fn what_cannot_be_converted_is_named_and_the_rest_is_printed() {
    let stage = Stage::alone(Helm::V4);
    let of_k3s = |name, spec| json!({"apiVersion": "helm.cattle.io/v1", "kind": "HelmChart", "metadata": {"name": name}, "spec": spec});
    let good = of_k3s("good", json!({"chart": "oci://r.test/a", "odd\nkind: Secret": "canary"}));
    let output = imported(&stage, &[of_k3s("bad", json!({"chart": "no-repository"})), good]).exits(2);
    assert_contains!(output.stderr, "stdin:1: HelmChart `bad` is not converted", "converted 1 of 2");
    assert_eq!(yaml(&output.stdout)["kind"], "HelmChart");
    assert!(!output.to_string().contains("canary"), "{output}");
    assert_contains!(imported(&stage, &[json!({"a": 1})]).exits(2).stderr, "helmfile build");
}

/// As people write one, with its source.
fn flux_release(metadata: &str, values: &str) -> String {
    format!(
        "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {{name: web, {metadata} }}\n\
         spec: {{chartRef: {{kind: OCIRepository, name: web}}, values: {values} }}\n---\n\
         apiVersion: source.toolkit.fluxcd.io/v1\nkind: OCIRepository\nmetadata: {{name: web}}\nspec: {{url: 'oci://r.test/web'}}\n"
    )
}

#[test]
fn variables_are_filled_in_as_flux_would() {
    let ns = Namespace::absent();
    let import = |metadata| {
        let command = ns.job_runner(Helm::V4, &["import", "-f", "-", "--var", "N=3"]);
        command.stdin(flux_release(metadata, "{count: '${N}'}")).run().exits(0)
    };
    assert_eq!(yaml(&import("").stdout)["spec"]["helmValues"]["count"], 3);
    let output = import("annotations: {kustomize.toolkit.fluxcd.io/substitute: disabled}");
    assert_eq!(yaml(&output.stdout)["spec"]["helmValues"]["count"], "${N}");
    assert_contains!(output.stderr, "are no variables");
}

#[test]
fn the_kustomizations_in_a_tree_are_followed_and_what_stays_unknown_suspends_a_release() {
    let (ns, server) = (Namespace::absent(), Server::start());
    let wide = "apiVersion: monitoring.example.com/v1\nkind: Monitor\nmetadata: {name: web}\n";
    let source = server.publish(&Chart::settings("web").template("monitor", wide));
    let of_flux = |group: &str, kind: &str, name: &str, spec: Value| {
        json!({"apiVersion": format!("{group}.toolkit.fluxcd.io/v1"), "kind": kind, "metadata": {"name": name}, "spec": spec}).to_string()
    };
    let release = |name: &str, values: Value| {
        let chart =
            json!({"spec": {"chart": "web", "sourceRef": {"kind": "HelmRepository", "name": "charts"}}});
        ns.file(
            &format!("repo/apps/base/{name}.yaml"),
            of_flux("helm", "HelmRelease", name, json!({"chart": chart, "values": values})),
        );
    };
    release("plain", json!({"zones": "${ZONES}", "hash": "$$2y", "size": "${SIZE:=1}"}));
    release("private", json!({"password": "${PASSWORD}"}));
    release("unlisted", json!({}));
    ns.file(
        "repo/apps/base/charts.yaml",
        of_flux("source", "HelmRepository", "charts", json!({"url": source["url"]})),
    );
    ns.file("repo/apps/base/kustomization.yaml", "resources: [plain.yaml, private.yaml, charts.yaml]");
    let patch = of_flux("helm", "HelmRelease", "plain", json!({"values": {"patched": true}}));
    ns.file("repo/apps/prod/patch.yaml", patch);
    ns.file("repo/apps/prod/kustomization.yaml", "{resources: [../base], patches: [{path: patch.yaml}]}");
    let from = json!([{"kind": "ConfigMap", "name": "settings"}, {"kind": "Secret", "name": "keys"}]);
    let post_build = json!({"substitute": {"ENV": "prod"}, "substituteFrom": from});
    let apps = json!({"path": "./apps/prod", "targetNamespace": "shop", "postBuild": post_build});
    ns.file("repo/cluster/apps.yaml", of_flux("kustomize", "Kustomization", "apps", apps));
    ns.file("repo/cluster/settings.yaml", config_map("settings", "{ZONES: '[a, b]'}"));
    ns.file("repo/cluster/keys.yaml", secret("keys", json!({"PASSWORD": "canary"})).to_string());

    let output = cmd("job-runner", &["import", "-R", "-f", "repo"]).dir(&ns.dir).run().exits(0);
    let charts: Vec<_> = output.stdout.split("---\n").skip(1).map(yaml).collect();
    let found = charts
        .iter()
        .map(|it| json!([it["metadata"]["name"], it["metadata"]["namespace"], it["spec"]["suspend"]]));
    assert_eq!(
        Value::from_iter(found),
        json!([["plain", "shop", null], ["private", "shop", true], ["unlisted", null, true]])
    );
    assert_eq!(
        charts[0]["spec"]["helmValues"],
        json!({"zones": ["a", "b"], "hash": "$2y", "size": 1, "patched": true})
    );
    assert_contains!(
        output.stderr,
        "`PASSWORD` is from Secret `keys`",
        "no kustomization lists",
        "more rights for its Monitor"
    );
    assert!(!output.to_string().contains("canary"), "{output}");
}

/// Imports a bootstrapped repository whose folder `apps` has one release. `cluster` has the specs of more Flux
/// Kustomizations, by their namespaces, and the bootstrap's own is patched with `own`.
fn import_fleet(own: Value, cluster: Value, files: &[(&str, &str)]) -> (Value, String) {
    let ns = Namespace::absent();
    let of_flux = |namespace: &str, name: &str, mut spec: Value| {
        spec["path"] = if name == "apps" { "./apps" } else { "./clusters/prod" }.into();
        spec["sourceRef"] = spec.get("sourceRef").cloned().unwrap_or(json!({"name": "flux-system"}));
        let metadata = json!({"name": name, "namespace": namespace});
        json!({"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization", "metadata": metadata, "spec": spec}).to_string()
    };
    ns.file("repo/clusters/prod/flux-system/sync.yaml", of_flux("flux-system", "flux-system", json!({})));
    let patches = json!([{"patch": of_flux("flux-system", "flux-system", own)}]);
    let kustomization = json!({"resources": ["sync.yaml"], "patches": patches});
    ns.file("repo/clusters/prod/flux-system/kustomization.yaml", kustomization.to_string());
    for (namespace, mut spec) in cluster.as_object().unwrap().clone() {
        spec["targetNamespace"] = spec.get("targetNamespace").cloned().unwrap_or(namespace.clone().into());
        ns.file(&format!("repo/clusters/prod/{namespace}.yaml"), of_flux(&namespace, "apps", spec));
    }
    ns.file("repo/apps/web.yaml", flux_release("", "{stage: '${STAGE:=dev}'}"));
    files.iter().for_each(|(path, text)| _ = ns.file(&format!("repo/{path}"), text));
    let output = cmd("job-runner", &["import", "-R", "-f", "repo"]).dir(&ns.dir).run().exits(0);
    let charts = output.stdout.split("---\n").skip(1).map(yaml);
    let row = |it: Value| {
        json!([it["metadata"]["namespace"], it["spec"]["helmValues"]["stage"], it["spec"]["suspend"]])
    };
    (charts.map(row).collect(), output.stderr)
}

#[test]
fn a_bootstrapped_repository_is_followed_once_with_the_patches_of_its_own_kustomization() {
    let with = |stage: &str| json!({"postBuild": {"substitute": {"STAGE": stage}}});
    let (found, said) =
        import_fleet(with("prod"), json!({"a": with("${STAGE}"), "b": with("b"), "c": {}}), &[]);
    assert_eq!(found, json!([["a", "prod", null], ["b", "b", null], ["c", "${STAGE:=dev}", null]]));
    assert!(!said.contains("is left out"), "{said}");
}

#[test]
fn what_flux_may_not_have_applied_from_these_files_is_suspended() {
    let settings = config_map("settings", "{STAGE: test}");
    let from = |names: &[&str]| {
        let references = Vec::from_iter(names.iter().map(|name| json!({"kind": "ConfigMap", "name": name})));
        json!({"postBuild": {"substituteFrom": references}})
    };
    let none = ("README.md", "");
    for (spec, file, cause) in [
        (json!({"kubeConfig": {"secretRef": {"name": "far"}}}), none, "it is in another cluster"),
        (json!({"suspend": true}), none, "its Flux Kustomization is suspended"),
        (json!({"sourceRef": {"name": "team"}}), none, "reads the source `team`"),
        (json!({}), (".sourceignore", "/apps/*.yaml"), "a .sourceignore keeps its file"),
        (
            from(&["settings"]),
            ("clusters/test/settings.yaml", &settings),
            "ConfigMap `settings`, which the input lacks",
        ),
        (
            from(&["settings", "more"]),
            ("clusters/prod/settings.yaml", &settings),
            "ConfigMap `more`, which the input lacks",
        ),
    ] {
        let (found, said) = import_fleet(json!({}), json!({"a": spec}), &[file]);
        assert_eq!(found, json!([["a", "${STAGE:=dev}", true]]), "{cause}");
        assert_contains!(said, cause);
    }
}

#[test]
fn a_values_file_of_helmfile_with_an_address_of_vals_suspends_its_release() {
    let ns = Namespace::absent();
    let built = format!(
        "#  Source: {}\nfilepath: f\nreleases: [{{name: a, chart: ./c, values: [v.yaml]}}]",
        ns.path("helmfile.yaml")
    );
    for (values, is_suspended) in [("a: ref+vault://b", true), ("a: b # ref+vault://b", false)] {
        ns.file("v.yaml", values);
        let printed = ns.job_runner(Helm::V4, &["import", "-f", "-"]).stdin(&built).ok();
        assert_eq!(yaml(&printed)["spec"]["suspend"] == true, is_suspended, "{printed}");
    }
}

#[test]
fn a_kustomization_that_does_not_parse_suspends_what_it_may_change() {
    let ns = Namespace::absent();
    ns.file("tree/web.yaml", flux_release("", "{}"));
    ns.file("tree/apps.yaml", "kind: Kustomization\nspec: [\n");
    let output = ns.job_runner(Helm::V4, &["import", "-n", "a", "-f", &ns.path("tree")]).run().exits(0);
    assert_eq!(yaml(&output.stdout)["spec"]["suspend"], true);
    assert_contains!(output.stderr, "a file that may change it does not parse", "apps.yaml");
}

#[test]
fn a_release_that_is_encrypted_or_does_not_parse_counts_as_not_converted() {
    let (ns, release) = (Namespace::absent(), flux_release("", "{password: canary}"));
    ns.file("tree/good.yaml", &release);
    ns.file("tree/template.yaml", "a: {{ .b }\n");
    ns.file("tree/broken.yaml", "kind: HelmRelease\nspec: [\n");
    AgeKey::new().encrypt(&ns, "tree/secret.yaml", &release, &["--encrypted-regex", "^values$"]);
    let output = ns.job_runner(Helm::V4, &["import", "-f", &ns.path("tree")]).run().exits(2);
    assert_contains!(output.stderr, "converted 1 of 3", "broken.yaml", "sops has encrypted it", "is skipped");
    assert!(!output.stdout.contains("ENC["), "{output}");
}
