//! A release record, a HelmChart with status, locks and a bundle.

use helm_job_tests::*;
use serde_json::{Value, json};

const RECORD: &str = "sh.helm.release.v1.web.v1";

fn path(name: &str) -> String {
    project_path(&format!("tests/stored/v1/{name}"))
}

fn text(name: &str) -> String {
    std::fs::read_to_string(path(name)).unwrap()
}

/// Pushes the bundle to the namespace's own repositories, and gives the lock for them.
fn push_bundle(ns: &Namespace) -> String {
    let registry = format!("{}/{}", env("E2E_REGISTRY"), ns.name);
    ns.job_runner(Helm::V4, &["bundle", "push", &path("bundle.tar"), &registry, "--plain-http"]).ok()
}

#[test]
fn a_stored_release_is_up_to_date_on_both_helms_and_can_be_uninstalled() {
    let mut ns = Namespace::absent();
    // The record names its namespace.
    ns.name = "stored-v1".into();
    wait_until("an earlier run's namespace to go", || get_cluster_wide("namespaces", &ns.name).is_none());
    let ns = ns.create();
    push_bundle(&ns);
    ns.kubectl(&["create", "-f", &path("release.json")]).ok();
    let mut chart: Value = text("helmchart.json").parse().unwrap();
    chart["spec"]["chart"]["url"] = format!("oci://{}/{}", env("E2E_REGISTRY"), ns.name).into();
    let run = |helm, action| ns.run_request(helm, json!({"action": action}), &chart).run();

    let before = [RECORD, "web-exports"].map(|name| ns.object("secrets", name));
    for helm in [Helm::V3, Helm::V4] {
        assert_contains!(run(helm, "Apply").reports(0, "Unchanged")["message"], "up to date at revision 1");
        assert_contains!(run(helm, "Check").reports(0, "Unchanged")["message"], "matches revision 1");
    }
    assert_eq!([RECORD, "web-exports"].map(|name| ns.object("secrets", name)), before);

    run(Helm::V4, "Uninstall").reports(0, "Uninstalled");
    assert!(ns.list("secrets").is_empty() && ns.list("deployments").is_empty());
}

#[test]
fn stored_locks_and_the_stored_bundle_pin_the_same_image() {
    const DIGEST: &str = "sha256:9a3af5ee08f966cab0d60f2096dfae2547866e20a4f529f4768e1c3ae51d9d9e";
    let ns = Namespace::absent();
    let pod = json!({"kind": "Pod", "spec": {"containers": [{"image": "node.test:5000/stored/web:1"}]}});
    let relocated = format!("{}/{}/stored/web", env("E2E_REGISTRY"), ns.name);
    for (lock, repository) in [
        (path("images.yml"), "node.test:5000/stored/web"),
        (path("kbld.yml"), "node.test:5000/stored/web"),
        (ns.file("relocated.yml", push_bundle(&ns)), &relocated),
    ] {
        let pinned = ns.job_runner(Helm::V4, &["post-render", "--image-lock", &lock]).stdin(pod.to_string());
        assert_eq!(yaml(&pinned.ok())["spec"]["containers"][0]["image"], format!("{repository}@{DIGEST}"));
    }
    cmd("crane", &["validate", "--insecure", "--remote", &format!("{relocated}@{DIGEST}")]).ok();
}
