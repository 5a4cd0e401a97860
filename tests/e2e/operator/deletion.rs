//! Deletion, in every order.

use super::*;

#[test]
fn foreground_deletion_uninstalls_without_the_values_and_files_and_leaves_nothing() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let secret = json!([{"secretRef": {"name": "values"}}]);
    scene.ns.apply(values_secret("values", "hi"));
    let script = "kubectl create configmap uninstalled";
    scene
        .install("app", json!({"valuesFrom": secret, "jobVars": {"files": secret}, "postUninstall": script}));

    scene.ns.kubectl(&["delete", "hchart/app", "secret/values", "--cascade=foreground", "--timeout=2m"]).ok();
    assert!(scene.ns.revisions("app").is_empty() && scene.ns.get("configmaps", "app").is_none());
    assert!(scene.ns.get("configmaps", "uninstalled").is_some());
    scene.await_nothing_left_of("app");
}

#[test]
fn deleting_a_second_helmchart_for_the_same_release_uninstalls_nothing() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    scene.install("app", json!({}));
    scene.create("second", json!({"release": {"name": "app"}, "helmValues": {"greeting": "mine"}}));
    scene.ns.await_stalled("second", "OwnedByOther");

    scene.ns.delete("helmcharts", "second");
    scene.await_nothing_left_of("second");
    assert_eq!(
        (scene.greeting("app"), scene.ns.revisions("app")),
        (json!("hello"), vec!["deployed".to_owned()])
    );
}

#[test]
fn an_account_that_is_gone_at_delete_is_named_along_with_orphan() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    scene.create("app", json!({"serviceAccountName": "deployer"}));
    assert_contains!(ns.await_stalled("app", "PodNotStarted"), "`deployer`");
    let subject = format!("--serviceaccount={}:deployer", ns.name);
    ns.kubectl(&["create", "rolebinding", "deployer", "--clusterrole=admin", &subject]).ok();
    ns.kubectl(&["create", "serviceaccount", "deployer"]).ok();
    ns.await_revision("app", 1);
    assert!(
        ns.made_for("app", "serviceaccounts").is_empty() && ns.made_for("app", "rolebindings").is_empty()
    );

    ns.delete("serviceaccounts", "deployer");
    ns.delete("helmcharts", "app");
    assert_contains!(ns.await_stalled("app", "PodNotStarted"), "`deployer`", "Orphan");
    ns.edit_chart("app", json!({"deletionPolicy": "Orphan"}));
    scene.await_nothing_left_of("app");
    assert_eq!((scene.greeting("app"), ns.revisions("app")), (json!("hello"), vec!["deployed".to_owned()]));
}

#[test]
fn deleting_a_namespace_never_hangs_and_warns_of_what_may_be_left() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    scene.create("ready", json!({}));
    scene.install("stuck", json!({"preUninstall": "exit 1", "retries": 0}));
    ns.delete("helmcharts", "stuck");
    assert_contains!(ns.await_stalled("stuck", "ScriptFailed"), "Orphan");
    ns.await_ready("ready");

    ns.kubectl(&["delete", "namespace", &ns.name, "--timeout=2m"]).ok();
    let about = format!("--field-selector=involvedObject.name={},type=Warning", ns.name);
    let warnings = cmd("kubectl", &["get", "events", "-n", "default", &about]).ok();
    assert_contains!(
        warnings,
        format!("{}/ready", ns.name),
        format!("{}/stuck", ns.name),
        "objects elsewhere"
    );
}

#[test]
fn a_helmchart_can_be_deleted_after_the_namespace_of_its_release() {
    let (operator, scene, target) = (ExclusiveOperator::take(), Scene::new(), Namespace::restricted());
    let ns = &scene.ns;
    operator.restart(&[&format!("--trusted-namespaces={}", ns.name)]);
    scene.install("away", json!({"release": {"namespace": target.name}}));

    ns.kubectl(&["delete", "namespace", &target.name, "--wait=false"]).ok();
    ns.delete("helmcharts", "away");
    scene.await_nothing_left_of("away");
    let warnings = || ns.kubectl(&["get", "events", "--field-selector=reason=NotUninstalled"]).ok();
    wait_until("the warning", || warnings().contains(&format!("{}/away", target.name)));
}

#[test]
fn nothing_is_left_even_where_the_garbage_collector_does_not_act() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    scene.install("app", json!({}));
    scene.ns.kubectl(&["delete", "hchart/app", "--cascade=orphan", "--timeout=2m"]).ok();
    assert_eq!(scene.ns.revisions("app"), ["deployed"]);
    scene.await_nothing_left_of("app");
}

#[test]
fn a_helmchart_waits_for_those_that_depend_on_it_unless_it_is_orphaned() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    scene.create("db", json!({}));
    scene.create("cache", json!({"deletionPolicy": "Orphan"}));
    scene.create("saved", json!({}));
    scene.install("app", json!({"dependsOn": [{"name": "db"}, {"name": "cache"}, {"name": "saved"}]}));
    ns.kubectl(&["delete", "hchart", "db", "cache", "--wait=false"]).ok();
    assert_contains!(ready_message(&ns.await_reason("db", "DependencyNotReady")), "/app`");
    ns.await_gone("cache");
    assert_eq!(ns.revisions("db"), ["deployed"]);

    // A foreground deletion that waits can still be turned into an orphaning.
    ns.kubectl(&["delete", "hchart", "saved", "--wait=false", "--cascade=foreground"]).ok();
    ns.await_chart("saved", "only ours", |chart| {
        !chart["metadata"]["finalizers"].to_string().contains("foreground")
    });
    wait_until("a new marker", || !ns.made_for("saved", "controllerrevisions").is_empty());
    ns.kubectl(&["delete", "hchart", "saved", "--cascade=orphan", "--timeout=2m"]).ok();
    assert_eq!(ns.revisions("saved"), ["deployed"]);

    ns.edit_chart("app", json!({"dependsOn": [{"name": "app"}]}));
    ns.await_gone("db");
    ns.kubectl(&["delete", "hchart", "app", "--timeout=2m"]).ok();
    assert!(ns.revisions("db").is_empty() && ns.revisions("app").is_empty());
}

#[test]
fn a_sweep_removes_what_an_earlier_helmchart_of_the_same_name_left_and_nothing_else() {
    let (operator, scene) = (ExclusiveOperator::take(), Scene::new());
    let ns = &scene.ns;
    let names = || {
        let made = ["jobs", "serviceaccounts", "rolebindings", "controllerrevisions"]
            .map(|resource| ns.made_for("app", resource));
        made.concat().iter().map(|object| name_of(object).to_owned()).collect::<Vec<_>>()
    };
    scene.install("app", json!({"jobVars": dedicated()}));
    let old = ns.made_for("app", "serviceaccounts")[0]["metadata"].take();
    let add_account =
        |metadata| ns.apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}));

    // Orphaned objects stand for those that the garbage collector has lost sight of.
    operator.stop();
    ns.patch("helmcharts", "app", json!({"metadata": {"finalizers": null}}));
    ns.kubectl(&["delete", "hchart/app", "--cascade=orphan", "--timeout=2m"]).ok();
    let left = names();
    assert_eq!(left.len(), 4);
    add_account(json!({"name": "copy", "labels": old["labels"], "annotations": old["annotations"]}));
    scene.create("app", json!({"jobVars": dedicated()}));
    operator.restart(&[]);
    ns.await_ready("app");
    wait_until("the sweep", || names().iter().all(|name| !left.contains(name)));
    let kept = names();
    assert_eq!(kept.len(), 5, "{kept:?}");

    // A HelmChart that another operator serves is not in this one's cache, and has not gone. The second
    // account, named for the digest of its owner's UID, shows when the sweep has run.
    let account = json!({"name": "gone-2bd806c97f-runner", "labels": {
        "plugin-helm-chart.kloudlite.github.com/helmchart-uid": "alice",
    }, "annotations": {"plugin-helm-chart.kloudlite.github.com/made-for": format!("{}/gone", ns.name)}});
    operator.stop();
    add_account(account);
    operator.restart(&["--selector=shard=other"]);
    wait_until("the next sweep", || ns.get("serviceaccounts", "gone-2bd806c97f-runner").is_none());
    assert_eq!((names(), ns.revisions("app")), (kept, vec!["deployed".to_owned()]));
}
