//! No install takes over another.

use super::*;

const APPLY_MODES: [&[&str]; 2] = [&["apply"], &["apply", "--server-side", "--force-conflicts"]];

/// A new policy takes a moment to be enforced.
fn await_guard() {
    let other = operator_only(&template(Helm::V4, "default", &[]).exits(0).stdout);
    wait_until("the policy to be enforced", || {
        kubectl(&["apply", "--dry-run=server"], &other).stderr.contains("ValidatingAdmissionPolicy")
    });
}

/// Both helms and job-runner refuse the chart in this namespace, and leave no release.
fn assert_chart_is_refused(namespace: &str, owner: &str) {
    for helm in [Helm::V3, Helm::V4] {
        let install = cmd(helm.program(), &["install", "second", &chart(), "-n", namespace]);
        assert_contains!(install.run().exits(1).stderr, NAME, "invalid ownership metadata");
    }
    let apply = cmd("job-runner", &["apply", "second", &chart(), "-n", namespace, "--output", "json"]);
    assert_contains!(apply.run().reports(3, "OwnedByOther")["message"], owner);
    assert!(!cmd("helm", &["list", "-n", namespace]).ok().contains("second"));
}

/// The chart rendered for another namespace and given to kubectl gets no rights and no Deployment.
fn assert_manifests_are_refused_in(other: &Namespace, reason: &str) {
    let manifest = operator_only(&template(Helm::V4, &other.name, &[]).exits(0).stdout);
    for mode in APPLY_MODES {
        assert_contains!(kubectl(mode, &manifest).exits(1).stderr, reason, "is not for this namespace");
        assert!(other.list("deployments").is_empty());
    }
}

#[test]
fn nothing_takes_over_a_release() {
    let _deployed = Deployed::take();
    await_guard();
    let (before, owner) = (installed_state(OPERATOR_NAMESPACE), format!("{OPERATOR_NAMESPACE}/{NAME}"));
    let reason = format!("belongs to Helm release {owner}");
    for mode in APPLY_MODES {
        let refusal = kubectl(mode, &installer("other.test/operator:1", "")).exits(1).stderr;
        assert_contains!(refusal, reason, "deployments.apps", "clusterrolebindings.rbac");
    }
    assert_manifests_are_refused_in(&Namespace::restricted(), &reason);
    assert_chart_is_refused(&Namespace::restricted().name, &owner);
    assert_eq!(installed_state(OPERATOR_NAMESPACE), before);
}

#[test]
fn install_yaml_works_upgrades_and_is_taken_over_only_on_request() {
    let deployed = Deployed::take();
    deployed.uninstall();
    let manifest = |helm: Helm| installer(&env("E2E_OPERATOR_IMAGE"), &helm.runner_image());
    kubectl(&["apply"], &manifest(Helm::V3)).exits(0);
    await_guard();
    kubectl(&["apply"], &manifest(Helm::V4)).exits(0);
    assert_operates(OPERATOR_NAMESPACE);
    let before = installed_state(OPERATOR_NAMESPACE);
    assert_contains!(before[0], Helm::V4.runner_image());

    assert_chart_is_refused(OPERATOR_NAMESPACE, "no release");
    assert_chart_is_refused(&Namespace::restricted().name, "no release");
    let reason = format!("belongs to the operator in namespace {OPERATOR_NAMESPACE}");
    assert_manifests_are_refused_in(&Namespace::restricted(), &reason);
    assert_eq!(installed_state(OPERATOR_NAMESPACE), before);

    cmd("job-runner", &["apply", NAME, &chart(), "-n", OPERATOR_NAMESPACE, "--take-ownership"])
        .args(&["--values", &deployed.values])
        .ok();
    assert_contains!(kubectl(&["apply"], &manifest(Helm::V3)).exits(1).stderr, "belongs to Helm release");
}

#[test]
fn install_yaml_over_a_release_for_one_namespace_stops_the_operator_with_the_way_back() {
    let (deployed, ns) = (Deployed::take(), Namespace::restricted());
    deployed.uninstall();
    let upgrade = || {
        cmd("helm", &["upgrade", "--install", NAME, &chart(), "-n", OPERATOR_NAMESPACE, "--wait"])
            .args(&["--values", &deployed.values, "--set", &format!("watchNamespace={}", ns.name)])
            .ok();
        request("GET", &format!("{}/{NAME}", collection("deployments", Some(OPERATOR_NAMESPACE))), None)
            .unwrap()["spec"]
            .take()
    };
    let (before, manifest) = (upgrade(), operator_only(&installer(&env("E2E_OPERATOR_IMAGE"), "")));
    let ours = format!("--selector=app.kubernetes.io/name={NAME}");
    for mode in APPLY_MODES {
        kubectl(mode, &manifest).exits(0);
        let report = eventually("the operator to stop", || {
            let pods = cmd("kubectl", &["describe", "pods", "-n", OPERATOR_NAMESPACE, &ours]).run().stdout;
            pods.contains("its flags were overwritten").then_some(pods)
        });
        assert_contains!(report, format!("watchNamespace: {}", ns.name), "kubectl delete -f install.yaml -l");
        kubectl(&["delete", &ours, "--cascade=foreground"], &manifest).exits(0);
        assert_eq!(upgrade(), before);
    }
}

#[test]
fn a_release_for_one_namespace_beside_an_operator_for_all_is_reported() {
    let (operator, home, ns) = (ExclusiveOperator::take(), Namespace::restricted(), Namespace::restricted());
    let values = format!("watchNamespace={},replicas=0", ns.name);
    home.helm(Helm::V4, &["install", NAME, &chart(), "--skip-crds", "--set", &values]).ok();
    operator.restart(&[]);
    let filter = format!("--field-selector=reason=TwoOperators,involvedObject.name={}", ns.name);
    let event = eventually("the Event", || {
        Some(cmd("kubectl", &["get", "events", "-n", "default", &filter]).ok())
            .filter(|found| !found.is_empty())
    });
    assert_contains!(event, "Warning", format!("{}/{NAME}", ns.name), OPERATOR_NAMESPACE);
    home.helm(Helm::V4, &["uninstall", NAME]).ok();
}
