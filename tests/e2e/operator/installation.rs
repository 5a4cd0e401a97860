//! The operator's own chart.

use super::*;

fn render(helm: Helm, values: &[&str]) -> Output {
    let chart = project_path("deploy/helm-job-operator");
    cmd(helm.program(), &["template", "operator", &chart, "-n", "ops", "--kube-version=1.34.0"])
        .args(values)
        .run()
}

fn the_chart_takes_images_by_tag_or_digest_and_never_owns_its_namespace(helm: Helm) {
    let digest = format!("sha256:{}", "a".repeat(64));
    let values = format!("image.registry=r.test,image.tag=12345678,runner.image.digest={digest}");
    let manifests = render(helm, &["--set", &values]).exits(0).stdout;
    assert_contains!(manifests, "r.test/helm-job-operator:12345678", format!("job-runner@{digest}"));
    assert_contains!(manifests, "--trusted-namespaces=ops\"");
    assert!(!manifests.contains("kind: Namespace"));
    assert_contains!(render(helm, &["--set", "image.tga=1"]).exits(1).stderr, "tga");
}

fn without_trusted_namespaces_the_operator_cannot_grant_cluster_wide_rights(helm: Helm) {
    let (trusting, closed) =
        (render(helm, &[]).exits(0), render(helm, &["--set-json", "trustedNamespaces=[]"]).exits(0));
    assert_contains!(closed.stdout, "--trusted-namespaces=\"");
    for right in ["cluster-admin", "clusterrolebindings", "escalate"] {
        assert!(trusting.stdout.contains(right) && !closed.stdout.contains(right), "{right}");
    }
}

on_both_helms!(
    the_chart_takes_images_by_tag_or_digest_and_never_owns_its_namespace,
    without_trusted_namespaces_the_operator_cannot_grant_cluster_wide_rights,
);
