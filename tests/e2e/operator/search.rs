//! What runs where: the images in status, and the filters of `list`.

use super::*;
use crate::runner::fixtures::{Widgets, account, as_hook, job};

/// A chart whose Deployment has no pods, and a container for each of `.Values.images`.
fn with_images(name: &str) -> Chart {
    let template = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: {{ .Release.Name }} }\nspec:\n  replicas: 0\n  \
        selector: {matchLabels: {app: a}}\n  template:\n    metadata: {labels: {app: a}}\n    spec:\n      containers:\n\
        {{- range $index, $image := .Values.images }}\n        - {name: c{{ $index }}, image: {{ quote $image }} }\n{{- end }}\n";
    Chart::empty(name).template("web", template)
}

impl Scene {
    fn found(&self, filters: &[&str]) -> Vec<String> {
        let entries = self.json(&[&["list"], filters].concat());
        entries.as_array().unwrap().iter().map(|entry| entry["name"].as_str().unwrap().into()).collect()
    }
}

#[test]
fn list_finds_releases_by_image_and_chart_as_they_are_deployed() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    let [old, new] = ["1.4.0", "2.0.0"].map(|it| scene.repository.publish(&with_images("shop").version(it)));
    let many = Vec::from_iter((0..100).map(|number| format!("example.com/team/service-{number:03}:1")));
    scene.create("many", json!({"chart": new, "helmValues": {"images": many}}));
    scene.create("plain", json!({}));
    let web =
        scene.install("web", json!({"chart": old, "helmValues": {"images": ["nginx:1.25", "redis:7"]}}));
    assert_eq!(web["status"]["images"], json!(["nginx:1.25", "redis:7"]));
    assert_eq!(ns.await_ready("many")["status"]["images"], json!(many), "more than a report holds");
    ns.await_ready("plain");
    assert_eq!(scene.found(&["--image", "docker.io/library/nginx:1.2*"]), ["web"]);
    assert_eq!(scene.found(&["--image", "*/service-099"]), ["many"]);
    assert_eq!(scene.found(&["--chart", "shop"]), ["many", "web"]);
    assert_eq!(scene.found(&["--chart", "shop@<2"]), ["web"]);
    assert_eq!(scene.found(&["--chart", "shop@>=2", "--image", "nginx"]), [""; 0]);

    ns.edit_chart("web", json!({"helmValues": {"images": ["nginx:1.27"]}}));
    ns.await_revision("web", 2);
    assert_eq!(scene.found(&["--image", "redis"]), [""; 0]);
    ns.helm(Helm::V4, &["rollback", "web", "1"]).ok();
    ns.await_chart("web", "at revision 3", |chart| chart["status"]["shown"]["revision"] == 3);
    assert_eq!(scene.found(&["--image", "redis"]), ["web"]);
    assert_eq!(scene.found(&["--image", "nginx:1.27"]), [""; 0]);

    let failing = with_images("shop")
        .version("3.0.0")
        .template("hook", as_hook(&job("hook", &busybox(), "false"), "post-upgrade"));
    let failing = scene.repository.publish(&failing);
    ns.edit_chart("web", json!({"chart": failing, "helmValues": {"images": ["nginx:1.29"]}, "retries": 0}));
    ns.await_stalled("web", "HookFailed");
    assert_eq!(scene.json(&["list", "--image", "nginx:1.29"])[0]["unfinishedRevision"], 4);
    assert_eq!([scene.found(&["--chart", "shop@3"]), scene.found(&["--image", "redis"])], [["web"], ["web"]]);
}

#[test]
fn a_status_without_images_starts_no_job_and_is_never_left_out() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let ns = &scene.ns;
    let chart = scene.repository.publish(&with_images("shop"));
    scene.install("web", json!({"chart": chart, "helmValues": {"images": ["nginx:1.25"]}}));
    let older = json!({"status": {"images": null, "apis": null, "contentsRevision": null}}).to_string();
    ns.kubectl(&["patch", "hchart", "web", "--subresource=status", "--type=merge", "-p", &older]).ok();
    assert_eq!(scene.found(&["--image", "nginx"]), ["web"]);
    assert_eq!(scene.found(&["--image", "redis"]), [""; 0]);

    let reader = account(ns, "reader", "view");
    ns.kubectl(&["create", "role", "list", "--verb=list", "--resource=helmcharts,helmpipelines"]).ok();
    ns.kubectl(&["create", "rolebinding", "list", "--role=list", "--user", &reader]).ok();
    let list = || scene.cli(&["list", "--image", "redis"]).env("HELM_KUBEASUSER", &reader).run();
    let listed = eventually("the role to hold", || Some(list()).filter(|it| it.code == 0));
    assert_contains!(listed.stdout, "web", "unknown");
    assert_contains!(listed.stderr, "cannot be told whether they match", "secrets");
    assert_eq!(ns.runs("web"), 1);

    scene.cli(&["reconcile", "web"]).ok();
    assert_eq!((list().stdout, ns.revisions("web").len()), (String::new(), 1));
}

#[test]
fn list_finds_an_api_that_was_deprecated_after_the_release_was_made() {
    let (_operator, scene) = (shared_operator(), Scene::new());
    let (ns, widgets) = (&scene.ns, Widgets::new(&scene.ns, "old"));
    widgets.install(ns, &[]);
    let chart = scene.repository.publish(&Chart::empty("widget").template("it", widgets.widget("it", "{}")));
    let rules = json!([{"apiGroups": [widgets.group], "resources": ["widgets"], "verbs": ["*"]}]);
    ns.apply(json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "widgets"}, "rules": rules}));
    let accounts = format!("--group=system:serviceaccounts:{}", ns.name);
    ns.kubectl(&["create", "rolebinding", "widgets", "--role=widgets", &accounts]).ok();
    scene.create("plain", json!({}));
    scene.install("user", json!({"chart": chart}));
    ns.await_ready("plain");
    assert_eq!(scene.found(&["--deprecated"]), [""; 0]);
    let mut crd = widgets.crd(&[]);
    crd["spec"]["versions"][0]["deprecated"] = true.into();
    ns.apply(crd);
    wait_until("the release to be found", || scene.found(&["--deprecated"]) == ["user"]);
    assert_contains!(scene.cli(&["list", "--deprecated"]).ok(), format!("{}/v1/Widget", widgets.group));
}
