//! `kubeConfig`: releases in other clusters.

use super::{
    other_cluster::{OtherCluster, TOKEN},
    *,
};
use crate::runner::{fixtures::*, stage::merged};

const OWNER_CLUSTER: &str = "plugin-helm-chart.kloudlite.github.com/owner-cluster";

/// For the release `web` in the namespace `apps`, of the cluster in this Secret.
fn through(secret: &str, rest: Value) -> Value {
    let release = json!({"name": "web", "namespace": "apps", "createNamespace": true});
    merged(json!({"kubeConfig": {"secretRef": {"name": secret}}, "release": release}), rest)
}

fn greeting(cluster: &OtherCluster) -> String {
    cluster.kubectl(&["get", "configmap/web", "-n", "apps", "-o", "jsonpath={.data.greeting}"]).ok()
}

#[test]
fn a_tenant_runs_a_release_in_another_cluster_and_keeps_its_inputs_at_home() {
    let (mut edge, _operator, scene) = (OtherCluster::start(), shared_operator(), Scene::new());
    let (ns, hook) =
        (&scene.ns, as_hook("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: hook", "pre-install"));
    ns.apply(edge.secret("edge", TOKEN));
    ns.apply(values_secret("values", "from-home"));
    let spec = json!({
        "chart": scene.repository.publish(&Chart::settings("hooked").template("hook", hook)),
        "valuesFrom": [{"secretRef": {"name": "values"}}],
        "postInstall": "kubectl -n $RELEASE_NAMESPACE create configmap script; cat $KUBECONFIG",
    });
    let mut manifest = helm_chart("far", through("edge", spec));
    manifest["export"] =
        json!({"viaSecret": "exported", "template": r#"greeting: {{ config "web/greeting" }}"#});
    ns.apply(manifest);
    let status = ns.await_ready("far")["status"].take();
    assert_eq!(edge.names("configmaps"), ["hook", "script", "web"]);
    assert_contains!(edge.helm(&["status", "web", "-n", "apps"]).ok(), "deployed");
    assert_eq!(
        (ns.secret_text("exported", "greeting"), greeting(&edge)),
        ("from-home".into(), "from-home".into())
    );
    assert_eq!(status["cluster"]["server"], edge.address());
    assert!(
        ns.revisions("web").is_empty()
            && ns.list("leases").is_empty()
            && status["lastRun"]["hasGrants"].is_null()
    );
    assert!(!ns.job_log(status["jobName"].as_str().unwrap()).contains(TOKEN));
    assert_contains!(scene.cli(&["status", "far"]).ok(), format!("apps/web@{}/edge", ns.name), "ConfigMap");
    let moved =
        ns.kubectl(&["patch", "hchart/far", "--type=merge", "-p", r#"{"spec": {"kubeConfig": null}}"#]);
    assert_contains!(moved.run().exits(1).stderr, "cannot be added or removed");

    edge.kubectl(&["patch", "configmap/web", "-n", "apps", "-p", r#"{"data": {"greeting": "by-hand"}}"#])
        .ok();
    ns.edit_chart("far", json!({"interval": "2s"}));
    ns.await_chart("far", "drifted", |chart| condition(chart, "Drifted")["status"] == "True");
    edge.stop();
    let lost = ns
        .await_chart("far", "of unknown health", |chart| condition(chart, "Healthy")["status"] == "Unknown");
    assert_contains!(condition(&lost, "Healthy")["message"], edge.address());

    ns.edit_chart("far", json!({"retries": 0}));
    ns.delete("helmcharts", "far");
    let waiting = ns.await_reason("far", "ClusterUnreachable");
    assert_contains!(ready_message(&waiting), edge.address(), "next try", "deletionPolicy: Orphan");
    edge.resume();
    ns.await_gone("far");
    assert_eq!(
        (edge.names("secrets"), edge.names("configmaps")),
        (vec![], vec!["hook".into(), "script".into()])
    );
    assert!(ns.get("secrets", "exported").is_none());
}

#[test]
fn a_release_stays_with_its_cluster_and_with_its_owner() {
    let ([edge, other], _operator, scene) =
        ([(); 2].map(|()| OtherCluster::start()), shared_operator(), Scene::new());
    let ns = &scene.ns;
    scene.create("keyless", through("missing", json!({})));
    assert_contains!(ns.await_stalled("keyless", "ValuesNotFound"), "spec.kubeConfig", "missing");
    ns.delete("helmcharts", "keyless");
    ns.await_gone("keyless");

    ns.apply(edge.secret("edge", TOKEN));
    scene.install("far", through("edge", json!({})));
    scene.create("rival", through("edge", json!({})));
    assert_contains!(ns.await_stalled("rival", "OwnedByOther"), format!("HelmChart `{}/far`\n", ns.name));
    ns.delete("helmcharts", "rival");
    ns.await_gone("rival");

    ns.apply(other.secret("edge", TOKEN));
    assert_contains!(
        ready_message(&ns.await_reason("far", "VerificationFailed")),
        edge.address(),
        other.address()
    );
    let file = helm_chart("far", through("edge", json!({"chart": scene.chart})));
    ns.run_manifest(Helm::V4, "uninstall", file).run().reports(3, "VerificationFailed");
    assert!(other.names("secrets").is_empty());
    ns.apply(edge.secret("edge", TOKEN));
    ns.await_revision("far", 1);

    // As a HelmChart of the same name in a third cluster would have left it.
    let relabel = |home: &str| {
        edge.kubectl(&[
            "label",
            "secrets",
            "--all",
            "-n",
            "apps",
            "--overwrite",
            &format!("{OWNER_CLUSTER}={home}"),
        ])
        .ok()
    };
    relabel("elsewhere");
    ns.edit_chart("far", json!({"helmValues": {"greeting": "new"}}));
    assert_contains!(ns.await_stalled("far", "OwnedByOther"), "of another cluster (elsewhere)");
    ns.edit_chart("far", json!({"adopt": true}));
    ns.await_revision("far", 2);
    scene.cli(&["rollback", "far", "--local"]).ok();
    let chart = ns.await_chart("far", "drifted", |chart| condition(chart, "Drifted")["status"] == "True");
    assert_eq!(chart["status"]["shown"], json!({"version": "unknown"}));
    assert_eq!(condition(&chart, "Healthy")["status"], "Unknown");
    assert_contains!(scene.cli(&["list"]).ok(), " ?  -  ");
    scene.cli(&["resume", "far"]).ok();
    assert_eq!(greeting(&edge), "new");
    scene.cli(&["rollback", "far"]).ok();
    let chart = ns.await_reason("far", "RolledBack");
    assert_eq!(chart["status"]["shown"], json!({"version": "1.0.0", "revision": 5}));
    scene.cli(&["resume", "far"]).ok();

    ns.apply(other.secret("edge", TOKEN));
    ns.delete("helmcharts", "far");
    let is_refused = |chart: &Value| {
        chart["status"]["lastRun"]["action"] == "Uninstall"
            && condition(chart, "Ready")["reason"] == "VerificationFailed"
    };
    assert_contains!(ready_message(&ns.await_chart("far", "refused", is_refused)), "deletionPolicy: Orphan");
    ns.edit_chart("far", json!({"deletionPolicy": "Orphan"}));
    ns.await_gone("far");
    assert_eq!(greeting(&edge), "new");

    ns.apply(edge.secret("one", TOKEN));
    ns.apply(other.secret("two", TOKEN));
    ns.apply(scene.pipeline(&[
        through("one", json!({})),
        through("two", json!({})),
        json!({"release": {"name": "web"}}),
    ]));
    ns.await_pipeline_ready("platform");
    assert_eq!([edge.names("configmaps"), other.names("configmaps")], [["web"], ["web"]]);
    let history = scene.json(&["history", "platform"]);
    let mut clusters =
        Vec::from_iter(history.as_array().unwrap().iter().filter_map(|it| it["release"]["cluster"].as_str()));
    clusters.dedup();
    assert_eq!(clusters, ["one", "two"].map(|secret| format!("{}/{secret}", ns.name)));
    scene.cli(&["suspend", "web.apps.two"]).ok();
    let steps = ns.object("helmpipelines", "platform")["spec"]["pipeline"].take();
    assert_eq!([0, 1, 2].map(|at| steps[at]["suspend"] == true), [false, true, false]);
    ns.await_chart("web.apps.two", "suspended", |chart| chart["spec"]["suspend"] == true);
    scene.cli(&["resume", "web.apps.two"]).ok();
    ns.delete("helmpipelines", "platform");
    wait_until("the pipeline to go", || ns.get("helmpipelines", "platform").is_none());
    assert!(
        edge.names("secrets").is_empty()
            && other.names("secrets").is_empty()
            && ns.revisions("web").is_empty()
    );
}

#[test]
fn an_export_stays_with_its_release_when_the_helmchart_is_renamed() {
    let (edge, scene) = (OtherCluster::start(), Scene::new());
    let ns = &scene.ns;
    ns.apply(edge.secret("edge", TOKEN));
    let run = |verb, name, release: &str, export: &str| {
        let spec = json!({"chart": scene.chart, "release": {"name": release}});
        let mut manifest = helm_chart(name, through("edge", spec));
        manifest["export"] = json!({"viaSecret": export, "template": "from: {{ .HelmReleaseName }}"});
        ns.run_manifest(Helm::V4, verb, manifest).run()
    };
    let exports = || ["first", "second", "others"].map(|name| ns.get("secrets", name).is_some());
    run("apply", "old", "web", "first").reports(0, "Installed");
    run("apply", "rival", "rival", "others").reports(0, "Installed");
    run("apply", "new", "web", "first").exits(0);
    assert_contains!(
        run("apply", "rival", "rival", "first").reports(1, "ExportFailed")["message"],
        "not the export"
    );
    assert_eq!(ns.secret_text("first", "from"), "web");

    run("apply", "newer", "web", "second").exits(0);
    assert_eq!(exports(), [false, true, true]);
    run("uninstall", "newest", "web", "second").reports(0, "Uninstalled");
    assert_eq!(exports(), [false, false, true]);

    let label = "plugin-helm-chart.kloudlite.github.com/export-of";
    ns.patch("secrets", "others", json!({"metadata": {"labels": {label: "remote_heir"}}}));
    run("uninstall", "rival", "rival", "others").reports(0, "Uninstalled");
    assert_eq!(exports(), [false, false, true], "it was handed over");
}

#[test]
fn pruning_a_replaced_release_leaves_the_export_of_its_successor() {
    let (edge, scene) = (OtherCluster::start(), Scene::new());
    let ns = &scene.ns;
    ns.apply(edge.secret("edge", TOKEN));
    for release in ["old", "new"] {
        let spec = json!({"chart": scene.chart, "release": {"name": release}});
        let mut manifest = helm_chart("db", through("edge", spec));
        manifest["export"] = json!({"viaSecret": "exported", "template": "port: '5432'"});
        ns.run_manifest(Helm::V4, "apply", manifest).args(&["--inventory", "all", "--prune"]).ok();
    }
    assert_eq!(edge.names("secrets"), ["sh.helm.release.v1.new.v1"]);
    assert_eq!(ns.secret_text("exported", "port"), "5432");
}

#[test]
fn the_command_line_follows_the_field_and_prunes_in_the_right_cluster() {
    let ([edge, other], scene) = ([(); 2].map(|()| OtherCluster::start()), Scene::new());
    let ns = &scene.ns;
    for (cluster, name) in [(&edge, "one"), (&edge, "renamed"), (&other, "two")] {
        ns.apply(cluster.secret(name, TOKEN));
    }
    let apply = |helm, secrets: &[&str]| {
        let manifest =
            |name: &&str| helm_chart(name, through(name, json!({"chart": scene.chart}))).to_string();
        let command =
            ns.run_manifest(helm, "apply", Vec::from_iter(secrets.iter().map(manifest)).join("\n---\n"));
        // Helm would send this to any cluster.
        let token = admin_kubeconfig()["users"][0]["user"]["token"].as_str().unwrap_or_default().to_owned();
        command.args(&["--inventory", "all", "--prune"]).env("HELM_KUBETOKEN", token).run()
    };
    apply(Helm::V3, &["one", "two"]).reports(0, "Installed");
    assert_eq!([edge.names("configmaps"), other.names("configmaps")], [["web"], ["web"]]);
    assert_contains!(
        apply(Helm::V4, &["renamed"]).exits(0).stderr,
        format!("uninstalled release `apps/web@{}/two`", ns.name)
    );
    assert_eq!(
        (edge.names("secrets"), other.names("secrets")),
        (vec!["sh.helm.release.v1.web.v1".into()], vec![])
    );

    ns.apply(other.secret("renamed", TOKEN));
    assert_contains!(
        apply(Helm::V4, &["renamed"]).reports(3, "VerificationFailed")["message"],
        "job-runner.cluster.web."
    );
    assert!(other.names("secrets").is_empty());
    ns.apply(edge.secret("renamed", "limited"));
    assert_contains!(apply(Helm::V4, &["renamed"]).reports(1, "Forbidden")["message"], "the user in Secret");
    ns.apply(edge.secret("renamed", "expired"));
    assert_contains!(
        apply(Helm::V4, &["renamed"]).reports(1, "Unauthorized")["message"],
        "put a valid login in"
    );

    let manifest = helm_chart("one", through("one", json!({"chart": scene.chart})));
    let roles = ns.job_runner(Helm::V4, &["rbac", "-f", "-"]).stdin(manifest.to_string()).ok();
    assert_contains!(roles, "kube-system");
    assert!(!roles.contains(&format!("namespace: {}", ns.name)), "{roles}");

    let pipeline = |secrets: &[&str]| {
        let step = |name: &&str| through(name, json!({"release": {"name": "step"}}));
        ns.run_manifest(Helm::V4, "apply", scene.pipeline(&Vec::from_iter(secrets.iter().map(step)))).run()
    };
    pipeline(&["one", "two"]).reports(0, "Installed");
    pipeline(&["two"]).reports(0, "Uninstalled");
    assert_eq!([edge.names("configmaps"), other.names("configmaps")], [["web"], ["step"]]);
}
