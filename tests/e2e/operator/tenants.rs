//! What a HelmChart can reach, from an untrusted namespace and from a trusted one.

use super::*;

/// The kind and namespace of each grant that a HelmChart has for its current run.
fn grants_of(chart: &Value) -> Vec<String> {
    let is_its_grant = |grant: &Value| {
        let label =
            |key| &grant["metadata"]["labels"][format!("plugin-helm-chart.kloudlite.github.com/{key}")];
        *label("helmchart-uid") == chart["metadata"]["uid"] && label("granted-to").is_string()
    };
    let of_kind = |kind| {
        let grants = list_cluster_wide(kind).into_iter().filter(is_its_grant);
        grants.map(move |grant| format!("{kind} {}", grant["metadata"]["namespace"].as_str().unwrap_or("-")))
    };
    ["clusterrolebindings", "rolebindings", "roles"].into_iter().flat_map(of_kind).collect()
}

#[test]
fn an_untrusted_namespace_is_refused_more_rights_and_told_how_to_get_them() {
    let (_operator, scene, other) = (shared_operator(), Scene::new(), Namespace::restricted());
    for (field, spec) in [
        ("scope", json!({"rbac": {"scope": "Cluster"}})),
        ("rules", json!({"rbac": {"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]}})),
        ("namespace", json!({"release": {"namespace": other.name}})),
        ("dependsOn", json!({"dependsOn": [{"name": "db", "namespace": other.name}]})),
        ("values", json!({"valuesFrom": [{"secretRef": {"name": "values", "namespace": other.name}}]})),
    ] {
        let name = &field.to_lowercase();
        scene.create(name, spec);
        let message = scene.ns.await_stalled(name, "NotTrusted");
        assert_contains!(message, field, "--trusted-namespaces", "serviceAccountName");
        assert!(scene.ns.made_for(name, "serviceaccounts").is_empty());
    }
    assert!(scene.ns.list("jobs").is_empty() && other.list("rolebindings").is_empty());
}

#[test]
fn a_job_in_an_untrusted_namespace_can_neither_read_nor_write_outside_it() {
    let (_operator, scene, other) = (shared_operator(), Scene::new(), Namespace::restricted());
    other.apply(values_secret("values", "private"));
    let elsewhere =
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: stray, namespace: {}}}", other.name);
    let chart = scene.repository.publish(&Chart::empty("stray").template("stray", elsewhere));
    scene.create("writer", json!({"chart": chart}));
    let script = format!("kubectl get secret values -n {}", other.name);
    scene.create("reader", json!({"preInstall": script, "retries": 0}));

    assert_contains!(scene.ns.await_stalled("writer", "Forbidden"), "serviceAccountName");
    assert_contains!(scene.ns.await_stalled("reader", "ScriptFailed"), "forbidden");
    assert!(other.get("configmaps", "stray").is_none());
    scene.create("holder", json!({"preInstall": GATE}));
    scene.await_gate();
    let account = scene.ns.made_for("holder", "serviceaccounts").remove(0);
    let identity = format!("--as=system:serviceaccount:{}:{}", scene.ns.name, name_of(&account));
    scene.ns.kubectl(&["auth", "can-i", "create", "secrets", &identity]).ok();
    for (verb, resource) in [("patch", "namespaces"), ("update", "resourcequotas"), ("list", "nodes")] {
        assert_contains!(scene.ns.kubectl(&["auth", "can-i", verb, resource, &identity]).run().stdout, "no");
    }
    scene.open_gate();
}

#[test]
fn a_user_with_edit_cannot_take_the_account_of_a_job() {
    let _operator = shared_operator();
    for scene in [Scene::new(), Scene::sharing()] {
        let ns = &scene.ns;
        ns.kubectl(&["create", "rolebinding", "dev", "--clusterrole=edit", "--user=dev"]).ok();
        scene.create("app", json!({"preInstall": GATE}));
        scene.await_gate();
        let pod = ns.list("pods").remove(0);
        let (pod_name, account) = (name_of(&pod), pod["spec"]["serviceAccountName"].as_str().unwrap());
        let create = |object: Value| ns.kubectl(&["--as=dev", "create", "-f", "-"]).stdin(object.to_string());
        let named = |api: &str, kind: &str, field: &str, content: Value| json!({"apiVersion": api, "kind": kind, "metadata": {"name": "mine"}, field: content});
        let mut spec = yaml(&pod_spec(&busybox(), "true", "Never"));
        spec["serviceAccountName"] = account.into();
        let mut owned = named("v1", "Pod", "spec", spec.clone());
        owned["metadata"]["ownerReferences"] = pod["metadata"]["ownerReferences"].clone();
        owned["metadata"]["ownerReferences"][0]["blockOwnerDeletion"] = false.into();
        let job = json!({"template": {"spec": spec}});
        let mut token = named("v1", "Secret", "type", "kubernetes.io/service-account-token".into());
        token["metadata"]["annotations"] = json!({"kubernetes.io/service-account.name": account});
        let mut input = named("v1", "Secret", "stringData", json!({"request.json": "{}"}));
        input["metadata"]["name"] = format!("{}0", name_of(&ns.made_for("app", "secrets")[0])).into();
        let impersonated = format!("--as=system:serviceaccount:{}:{account}", ns.name);
        let before = ["pods", "jobs", "secrets", "rolebindings"].map(|resource| ns.list(resource).len());
        for attempt in [
            ns.kubectl(&["--as=dev", "create", "token", account]),
            ns.kubectl(&["--as=dev", "exec", pod_name, "--", "true"]),
            ns.kubectl(&["--as=dev", "set", "image", &format!("pod/{pod_name}"), "*=other"]),
            ns.kubectl(&[
                &impersonated,
                "create",
                "rolebinding",
                "more",
                "--clusterrole=admin",
                "--user=dev",
            ]),
            create(owned),
            create(named("batch/v1", "Job", "spec", job.clone())),
            create(named(
                "batch/v1",
                "CronJob",
                "spec",
                json!({"schedule": "@daily", "jobTemplate": {"spec": job}}),
            )),
            create(token),
            create(input),
        ] {
            assert_contains!(attempt.run().exits(1).stderr, "HelmChart's Job");
        }
        assert_eq!(
            ["pods", "jobs", "secrets", "rolebindings"].map(|resource| ns.list(resource).len()),
            before
        );
        ns.kubectl(&["--as=dev", "label", "pod", pod_name, "seen=true"]).ok();
        ns.kubectl(&["--as=dev", "create", "token", "default"]).ok();
        scene.open_gate();
        ns.await_ready("app");
    }
}

#[test]
fn only_a_namespaces_admins_can_write_helmcharts() {
    let ns = Namespace::restricted();
    for role in ["admin", "edit", "view"] {
        ns.kubectl(&[
            "create",
            "rolebinding",
            role,
            &format!("--clusterrole={role}"),
            &format!("--user={role}"),
        ])
        .ok();
    }
    let can =
        |user: &str, args: &[&str]| ns.kubectl(&["auth", "can-i", "--as", user]).args(args).run().code == 0;
    wait_until("the roles to hold", || {
        can("admin", &["create", "helmcharts"]) && can("edit", &["get", "helmcharts"])
    });
    assert!(!can("edit", &["create", "helmcharts"]));
    assert!(can("view", &["get", "pods"]) && !can("view", &["get", "helmcharts"]));
    assert!(!can("admin", &["patch", "helmcharts", "--subresource=status"]));
}

#[test]
fn a_trusted_namespace_has_rights_elsewhere_only_while_its_job_runs() {
    let (operator, scene) = (ExclusiveOperator::take(), Scene::new());
    let (ns, target, data) = (&scene.ns, Namespace::absent(), Namespace::restricted());
    operator.restart(&[&format!("--trusted-namespaces={}", ns.name)]);
    data.apply(values_secret("values", "from-afar"));
    let rule = json!({"apiGroups": [""], "resources": ["podtemplates"], "verbs": ["list"]});
    scene.create(
        "away",
        json!({
            "release": {"namespace": target.name, "createNamespace": true},
            "valuesFrom": [{"secretRef": {"name": "values", "namespace": data.name}}],
            "rbac": {"rules": [rule]},
            "preInstall": format!("kubectl get podtemplates -n {}; {GATE}", target.name),
        }),
    );
    let wide = json!({"rbac": {"scope": "Cluster"}, "preInstall": format!("kubectl get nodes; {GATE}")});
    scene.create("wide", wide.clone());
    scene.create("restored", wide.clone());
    scene.create("vanishing", wide);
    let running = |name| ns.await_chart(name, "running", |chart| chart["status"]["jobName"].is_string());
    let (away, wide, vanishing) = (running("away"), running("wide"), running("vanishing"));
    assert_eq!(grants_of(&wide), ["clusterrolebindings -"]);
    assert_contains!(
        grants_of(&away).join(","),
        format!("rolebindings {}", target.name),
        format!("roles {}", data.name)
    );

    // A restore replaces a HelmChart so quickly that no pass finds it missing.
    let restored = running("restored");
    assert_eq!(grants_of(&restored).len(), 1);
    operator.while_paused(|| {
        ns.patch("helmcharts", "restored", json!({"metadata": {"finalizers": null}}));
        ns.delete("helmcharts", "restored");
        scene.create("restored", json!({"suspend": true}));
    });
    wait_until("the replaced HelmChart's grant to go", || grants_of(&restored).is_empty());

    // A HelmChart that goes while the operator is down leaves its grant to the sweep at start-up.
    operator.stop();
    ns.patch("helmcharts", "vanishing", json!({"metadata": {"finalizers": null}}));
    ns.delete("helmcharts", "vanishing");
    assert_eq!(grants_of(&vanishing).len(), 1);
    operator.restart(&[&format!("--trusted-namespaces={}", ns.name)]);
    wait_until("the sweep", || grants_of(&vanishing).is_empty());

    scene.open_gate();
    for name in ["away", "wide"] {
        assert_eq!(grants_of(&ns.await_ready(name)), [""; 0]);
    }
    assert_eq!(target.object("configmaps", "away")["data"]["greeting"], "from-afar");
    ns.delete("helmcharts", "away");
    ns.await_gone("away");
    assert!(target.revisions("away").is_empty() && grants_of(&away).is_empty());

    ns.edit_chart("wide", json!({"preInstall": "sleep 999"}));
    wait_until("a new grant", || !grants_of(&wide).is_empty());
    ns.kubectl(&["delete", "namespace", &ns.name, "--wait=false"]).ok();
    ns.await_gone("wide");
    assert_eq!(grants_of(&wide), [""; 0]);
}

#[test]
fn a_helmchart_that_leaves_the_selector_during_a_run_loses_its_grant_once_the_job_has_ended() {
    let (operator, scene) = (ExclusiveOperator::take(), Scene::new());
    let (ns, trusted) = (&scene.ns, format!("--trusted-namespaces={}", scene.ns.name));
    operator.restart(&[&trusted, "--selector=!paused"]);
    scene.create(
        "app",
        json!({"rbac": {"scope": "Cluster"}, "preInstall": format!("{GATE}; kubectl get nodes")}),
    );
    scene.await_gate();
    let chart = ns.patch("helmcharts", "app", json!({"metadata": {"labels": {"paused": "yes"}}}));
    assert_eq!(grants_of(&chart).len(), 1);
    scene.open_gate();
    ns.kubectl(&["wait", "jobs", "--all", "--for=condition=Complete", "--timeout=2m"]).ok();
    operator.restart(&[&trusted, "--selector=!paused"]);
    wait_until("the sweep", || grants_of(&chart).is_empty());
    assert_eq!(ns.object("helmcharts", "app")["status"]["phase"], "RUNNING");

    ns.patch("helmcharts", "app", json!({"metadata": {"labels": null}}));
    ns.await_ready("app");
    wait_until("the run's input to be removed", || ns.made_for("app", "secrets").is_empty());
    assert_eq!(ns.runs("app"), 1);
}

#[test]
fn an_object_that_merely_has_the_operators_name_is_neither_used_nor_deleted() {
    let (_operator, ns, server) = (shared_operator(), Namespace::restricted(), Server::start());
    ns.create_chart(
        "app",
        json!({"chart": server.publish(&Chart::settings("demo")), "suspend": true, "retries": 0, "jobVars": dedicated()}),
    );
    let uid = ns.await_reason("app", "Suspended")["metadata"]["uid"].take();
    let name = format!("app-{}-runner", &sha256(uid.as_str().unwrap().as_bytes())["sha256:".len()..][..10]);
    ns.kubectl(&["create", "serviceaccount", &name]).ok();
    let before = ns.object("serviceaccounts", &name);

    ns.edit_chart("app", json!({"suspend": false}));
    assert_contains!(ns.await_stalled("app", "PodNotStarted"), name, "was not made for this HelmChart");
    assert!(ns.list("jobs").is_empty() && ns.list("rolebindings").is_empty());
    ns.delete("helmcharts", "app");
    ns.await_gone("app");
    assert_eq!(ns.object("serviceaccounts", &name), before);
}

#[test]
fn a_tenant_can_neither_weaken_the_pod_nor_pass_off_a_failure_as_success() {
    let (_operator, ns, server) = (shared_operator(), Namespace::restricted(), Server::start());
    let report =
        json!({"version": 1, "outcome": "Succeeded", "reason": "Installed", "message": "all is well"});
    let apparmor = "container.apparmor.security.beta.kubernetes.io/runner";
    let job_vars = json!({
        "labels": {HELMCHART_LABEL: "other", "sidecar.istio.io/inject": "true"},
        "annotations": {apparmor: "unconfined"},
    });
    let script = format!("echo '{report}' >/dev/termination-log; kill -KILL $(cat /proc/1/task/1/children)");
    let chart = server.publish(&Chart::settings("demo"));
    ns.create_chart("app", json!({"chart": chart, "retries": 0, "preInstall": script, "jobVars": job_vars}));
    assert!(!ns.await_stalled("app", "RunnerDied").contains("all is well") && ns.revisions("app").is_empty());

    let pod = ns.made_for("app", "pods").remove(0);
    assert_contains!(pod["status"]["containerStatuses"], "all is well");
    assert_eq!(pod["metadata"]["labels"]["sidecar.istio.io/inject"], "false");
    assert!(pod["metadata"]["annotations"][apparmor].is_null());
}

#[test]
fn a_given_account_gets_no_grant_and_its_own_rights_judge_what_the_job_reads() {
    let (_operator, scene, other) = (shared_operator(), Scene::new(), Namespace::restricted());
    let ns = &scene.ns;
    other.apply(values_secret("values", "private"));
    ns.kubectl(&["create", "serviceaccount", "own"]).ok();
    ns.kubectl(&[
        "create",
        "rolebinding",
        "own",
        "--clusterrole=admin",
        &format!("--serviceaccount={}:own", ns.name),
    ])
    .ok();
    let values = json!([{"secretRef": {"name": "values", "namespace": other.name}}]);
    scene.create("app", json!({"serviceAccountName": "own", "valuesFrom": values}));
    assert_contains!(ns.await_stalled("app", "Forbidden"), ":own\" cannot get resource \"secrets\"");
    assert!(ns.made_for("app", "rolebindings").is_empty() && other.list("rolebindings").is_empty());

    let pod = ns.made_for("app", "pods").remove(0)["spec"].take();
    let container = &pod["containers"][0];
    assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], true);
    assert!(
        container["resources"]["limits"]["memory"].is_string()
            && pod["securityContext"]["runAsUser"].is_null()
    );
}
