//! Deleting the CRDs deletes every HelmChart and HelmPipeline, and no release.

use super::*;

fn crds() -> String {
    format!("{}/crds/crds.yaml", chart())
}

/// Puts the CRDs back when it is dropped.
struct Releases {
    ns: Namespace,
    _repository: Server,
}

impl Releases {
    fn install(ns: Namespace) -> Self {
        let repository = Server::start();
        let spec = json!({"chart": repository.publish(&Chart::settings("settings")), "pruneVolumes": true});
        ns.create_chart("app", spec.clone());
        let step = json!({"chart": spec["chart"], "release": {"name": "step"}});
        ns.apply(helm_pipeline("p", json!({"pipeline": [step]})));
        ns.await_ready("app");
        ns.await_pipeline_ready("p");
        Self { ns, _repository: repository }
    }

    fn assert_outlast_the_crds(&self) {
        wait_until("the CRDs to go", || {
            cmd("kubectl", &["get", "-f", &crds(), "--ignore-not-found"]).ok().is_empty()
        });
        assert_eq!([self.ns.revisions("app"), self.ns.revisions("step")], [["deployed"]; 2]);
        wait_until("the Jobs' accounts to go", || self.ns.list("rolebindings").len() <= 1);
    }
}

impl Drop for Releases {
    fn drop(&mut self) {
        cmd("kubectl", &["apply", "--server-side", "--force-conflicts", "-f", &crds()]).run();
        cmd("kubectl", &["wait", "--for=condition=Established", "-f", &crds()]).run();
    }
}

fn delete_crds() {
    cmd("kubectl", &["delete", "--wait=false", "-f", &crds()]).ok();
}

#[test]
fn an_operator_that_comes_back_later_uninstalls_nothing() {
    let operator = ExclusiveOperator::take();
    let releases = Releases::install(Namespace::restricted());
    operator.stop();
    delete_crds();
    releases.ns.await_chart("app", "deleted", |chart| chart["metadata"]["deletionTimestamp"].is_string());
    operator.restart(&[]);
    releases.assert_outlast_the_crds();
}

#[test]
fn nor_does_an_operator_that_may_read_no_crd() {
    let (deployed, home, ns) = (Deployed::take(), Namespace::restricted(), Namespace::restricted());
    wait_until("other tests' resources to go", || {
        list_cluster_wide("helmcharts").is_empty() && list_cluster_wide("helmpipelines").is_empty()
    });
    deployed.uninstall();
    let watched = format!("--set=watchNamespace={}", ns.name);
    home.helm(Helm::V4, &["install", NAME, &chart(), "--wait", "--values", &deployed.values, &watched]).ok();
    let releases = Releases::install(ns);
    delete_crds();
    releases.assert_outlast_the_crds();
}
