//! Values that configure the operator, in a running pod.

use super::*;

#[test]
fn a_release_for_one_namespace_runs_with_two_replicas_and_no_cluster_wide_object() {
    let (deployed, home, ns) = (Deployed::take(), Namespace::restricted(), Namespace::restricted());
    deployed.uninstall();
    let values = json!({
        "watchNamespace": ns.name, "selector": "team in (a,b)", "replicas": 2, "maxTimeout": "10m",
        "defaultJobVars": {"annotations": {"owners": "a,b"}},
    });
    let values = home.file("values.json", values.to_string());
    let upgrade = || {
        home.helm(Helm::V4, &["upgrade", "--install", NAME, &chart(), "--wait"]).args(&[
            "--values",
            &deployed.values,
            "--values",
            &values,
        ])
    };
    upgrade().ok();
    for object in documents(&home.helm(Helm::V4, &["get", "manifest", NAME]).ok()) {
        assert!(object["metadata"]["namespace"].is_string(), "{object}");
    }

    let repository = Server::start();
    let spec = json!({"chart": repository.publish(&Chart::settings("settings"))});
    ns.create_chart("unselected", spec.clone());
    let mut app = helm_chart("app", spec);
    app["metadata"]["labels"] = json!({"team": "b"});
    ns.apply(app);
    ns.await_ready("app");
    assert_eq!(ns.made_for("app", "pods")[0]["metadata"]["annotations"]["owners"], "a,b");
    assert_eq!(ns.made_for("app", "jobs")[0]["spec"]["activeDeadlineSeconds"], 600);
    assert!(ns.object("helmcharts", "unselected")["metadata"]["finalizers"].is_null());
    assert_contains!(home.object("leases", NAME)["spec"]["holderIdentity"], NAME);
    let metrics = format!("/api/v1/namespaces/{}/services/{NAME}-metrics:metrics/proxy/metrics", home.name);
    assert_contains!(cmd("kubectl", &["get", "--raw", &metrics]).ok(), "helm_job_leader");

    upgrade().args(&["--set", "replicas=1"]).ok();
    ns.delete("helmcharts", "app");
    ns.await_gone("app");
    assert!(ns.revisions("app").is_empty());
}
