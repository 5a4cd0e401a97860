//! Installing, upgrading and removing the operator, with its chart and with install.yaml.

mod approve_verb;
mod crd_deletion;
mod lifecycle;
mod make_targets;
mod rendering;
mod settings;
mod takeover;

use helm_job_tests::*;
use serde_json::{Value, json};

const NAME: &str = "helm-job-operator";
const CRD: &str = "helmcharts.plugin-helm-chart.kloudlite.github.com";

fn chart() -> String {
    project_path("deploy/helm-job-operator")
}

fn documents(text: &str) -> Vec<Value> {
    let all: Vec<Value> = serde_saphyr::from_multiple(text).unwrap();
    all.into_iter().filter(|document| !document.is_null()).collect()
}

/// What `helm template` gives for a release in `namespace`.
fn template(helm: Helm, namespace: &str, flags: &[&str]) -> Output {
    cmd(helm.program(), &["template", NAME, &chart(), "-n", namespace, "--kube-version=1.34.0"])
        .args(flags)
        .run()
}

/// install.yaml for these images; an empty name is the chart's default.
fn installer(operator_image: &str, runner_image: &str) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    cmd(&project_path("deploy/render-installer"), &[file.path().to_str().unwrap()])
        .env("IMG", operator_image)
        .env("RUNNER_IMG", runner_image)
        .ok();
    std::fs::read_to_string(file.path()).unwrap()
}

/// A manifest without its Namespace and CRDs, which other tests need.
fn operator_only(manifest: &str) -> String {
    let is_shared = |kind: &Value| kind == "Namespace" || kind == "CustomResourceDefinition";
    let items: Vec<_> = documents(manifest).into_iter().filter(|item| !is_shared(&item["kind"])).collect();
    json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()
}

fn kubectl(args: &[&str], manifest: &str) -> Output {
    cmd("kubectl", args).args(&["-f", "-"]).stdin(manifest).run()
}

/// What a takeover would change: the operator's pod template, its rights, and who has them.
fn installed_state(namespace: &str) -> [Value; 3] {
    let deployment = request("GET", &format!("{}/{NAME}", collection("deployments", Some(namespace))), None);
    [
        deployment.unwrap()["spec"].take(),
        get_cluster_wide("clusterroles", NAME).unwrap(),
        get_cluster_wide("clusterrolebindings", NAME).unwrap(),
    ]
}

/// Waits until the operator in `namespace` is up, and has it install a release.
fn assert_operates(namespace: &str) {
    cmd("kubectl", &["-n", namespace, "rollout", "status", "deployment", NAME, "--timeout=2m"]).ok();
    let (ns, repository) = (Namespace::restricted(), Server::start());
    ns.create_chart("app", json!({"chart": repository.publish(&Chart::settings("settings"))}));
    ns.await_ready("app");
    assert_eq!(ns.revisions("app"), ["deployed"]);
}

/// The right to replace the deployed operator. Dropping it removes the test's and deploys that again.
struct Deployed {
    /// A file with the deployed release's values.
    values: String,
    scratch: Namespace,
    _alone: ExclusiveOperator,
}

impl Deployed {
    fn take() -> Self {
        let (alone, scratch) = (ExclusiveOperator::take(), Namespace::absent());
        let values = cmd("helm", &["get", "values", NAME, "-n", OPERATOR_NAMESPACE, "-o", "json"]).ok();
        Self { values: scratch.file("values.json", values), scratch, _alone: alone }
    }

    fn uninstall(&self) {
        cmd("helm", &["uninstall", NAME, "-n", OPERATOR_NAMESPACE, "--ignore-not-found", "--wait"]).ok();
    }
}

impl Drop for Deployed {
    fn drop(&mut self) {
        self.uninstall();
        let kinds = "deployments,services,configmaps,serviceaccounts,roles,rolebindings,clusterroles,\
            clusterrolebindings";
        let ours = format!("app.kubernetes.io/name={NAME}");
        cmd("kubectl", &["delete", kinds, "--all-namespaces", "--cascade=foreground", "-l", &ours]).ok();
        // kubectl misreads an empty list of these from Kubernetes 1.30.
        for kind in ["validatingadmissionpolicies", "validatingadmissionpolicybindings"] {
            let path = format!("/apis/admissionregistration.k8s.io/v1/{kind}");
            request("DELETE", &format!("{path}?labelSelector=app.kubernetes.io/name%3D{NAME}"), None)
                .unwrap();
        }
        cmd("job-runner", &["apply", NAME, &chart(), "-n", OPERATOR_NAMESPACE, "--values", &self.values])
            .ok();
    }
}
