//! Upgrading and removing the operator's release.

use super::*;

/// A copy of the chart in `folder` of the scratch space.
fn copy_of_chart(scratch: &Namespace, folder: &str) -> String {
    std::fs::create_dir_all(scratch.path(folder)).unwrap();
    cmd("cp", &["-r", &chart(), &scratch.path(folder)]).ok();
    scratch.path(&format!("{folder}/{NAME}"))
}

fn plain_helm_upgrades_the_crds_and_uninstalls_only_the_operator(helm: Helm) {
    let (deployed, home) = (Deployed::take(), Namespace::restricted());
    deployed.uninstall();
    let upgrade = |chart: &str| {
        home.helm(helm, &["upgrade", "--install", NAME, chart, "--wait", "--values", &deployed.values]).ok();
        home.helm(helm, &["get", "hooks", NAME]).ok()
    };
    assert_eq!(upgrade(&chart()).trim(), "", "current CRDs need no hook");
    let (ns, repository) = (Namespace::restricted(), Server::start());
    ns.create_chart("app", json!({"chart": repository.publish(&Chart::settings("settings"))}));
    let before = ns.await_ready("app");

    let newer = copy_of_chart(&deployed.scratch, "newer");
    let crds = format!("{newer}/crds/crds.yaml");
    let text = std::fs::read_to_string(&crds).unwrap();
    std::fs::write(&crds, text.replace("name: Message\n", "name: Renamed\n")).unwrap();
    upgrade(&newer);
    assert_contains!(get_cluster_wide("customresourcedefinitions", CRD).unwrap()["spec"], "Renamed");
    assert!(get_cluster_wide("clusterrolebindings", "helm-job-operator-crds").is_none());

    home.helm(helm, &["uninstall", NAME, "--wait"]).ok();
    assert!(home.list("deployments").is_empty() && get_cluster_wide("clusterrolebindings", NAME).is_none());
    assert_eq!(get_cluster_wide("namespaces", &home.name).unwrap()["status"]["phase"], "Active");
    assert_eq!(ns.object("helmcharts", "app"), before);
    assert_eq!(ns.revisions("app"), ["deployed"]);
}

on_both_helms!(plain_helm_upgrades_the_crds_and_uninstalls_only_the_operator);

#[test]
fn the_chart_works_as_a_subchart_beside_a_helmchart() {
    let (deployed, home, repository) = (Deployed::take(), Namespace::restricted(), Server::start());
    deployed.uninstall();
    let app = helm_chart("app", json!({"chart": repository.publish(&Chart::settings("settings"))}));
    let values = yaml(&std::fs::read_to_string(&deployed.values).unwrap());
    let platform = Chart::empty("platform")
        .file("values.yaml", json!({"global": {"region": "eu"}, NAME: values}).to_string())
        .template("app", app.to_string())
        .folder(&home);
    copy_of_chart(&home, "charts/platform/charts");

    home.job_runner(Helm::V4, &["apply", "platform", &platform]).ok();
    home.await_ready("app");
    assert_eq!(home.object("configmaps", "app")["data"]["greeting"], "hello");
    home.create_chart("unrelated", app["spec"].clone());
    let unrelated = home.await_ready("unrelated");

    home.job_runner(Helm::V4, &["uninstall", "platform", "--timeout", "1m"]).ok();
    assert!(home.get("helmcharts", "app").is_none() && home.revisions("app").is_empty());
    assert!(home.list("deployments").is_empty());
    assert_eq!(home.object("helmcharts", "unrelated"), unrelated);
}
