//! What a chart lacks is fetched, or the run is refused and names it.

use std::os::unix::fs::symlink;

use helm_job_tests::*;
use serde_json::{Value, json};

use super::{fixtures::*, stage::*};

alone!(
    dependencies_are_fetched_at_every_depth_into_a_copy,
    a_published_chart_may_lack_only_what_is_switched_off
);

const POINTER: &str = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n";

/// Renders a ConfigMap that is named after the chart or its alias, and its version.
fn part(name: &str, dependencies: Value) -> Chart {
    let mut chart =
        Chart::empty(name).template("map", config_map("'{{ .Chart.Name }}-{{ .Chart.Version }}'", "{}"));
    chart.metadata["dependencies"] = dependencies;
    chart
}

fn leaf(name: &str) -> Chart {
    part(name, json!([]))
}

fn needs(name: &str, repository: &str) -> Value {
    json!({"name": name, "version": "1.x", "repository": repository})
}

fn rendered(stage: &Stage, source: &Value) -> Vec<String> {
    let manifest = helm_chart(APP, json!({"chart": source})).to_string();
    let text = stage.ns.job_runner(stage.helm, &["template", "-f", "-"]).stdin(manifest).ok();
    let documents = text.split("---\n").filter(|document| document.contains("kind:"));
    let mut names: Vec<String> =
        documents.map(|it| yaml(it)["metadata"]["name"].as_str().unwrap().into()).collect();
    names.sort();
    names
}

#[track_caller]
fn refusal(stage: &Stage, source: &Value) -> String {
    let before = stage.snapshot();
    let message = stage.apply_manifest(helm_chart(APP, json!({"chart": source})), 2, "ChartNotFound");
    assert_eq!(stage.snapshot(), before);
    message
}

/// The chart at `path` from git, and from the checkout.
fn both_ways(stage: &Stage, repository: &Repository, path: &str) -> [Value; 2] {
    [
        json!({"url": stage.server.serve_git(repository), "git": {"path": path}}),
        json!({"url": repository.folder.join(path)}),
    ]
}

fn dependencies_are_fetched_at_every_depth_into_a_copy(stage: &Stage) {
    let (repository, charts) = (Repository::new(&stage.ns), Server::start());
    charts.publish(&leaf("db"));
    let aliased = merged(needs("db", &charts.url), json!({"alias": "main"}));
    let shop = part("shop", json!([needs("api", "file://../libs/api"), aliased]))
        .file("charts/db-0.9.0.tgz", leaf("db").version("0.9.0").archive())
        .file("charts/unlisted-1.0.0.tgz", leaf("unlisted").archive());
    let requirements = json!({"dependencies": [needs("db", &charts.url)]});
    let mut old = leaf("old").file("requirements.yaml", requirements.to_string());
    old.metadata["apiVersion"] = "v1".into();
    let unreachable = merged(needs("off", "file://../gone"), json!({"condition": "off.enabled"}));
    repository
        .put("shop", &shop)
        .put("shop/charts/old", &old)
        .put("libs/api", &part("api", json!([needs("queue", "file://../queue")])))
        .put(
            "libs/queue",
            &part("queue", json!([unreachable])).file("values.yaml", "'off': {enabled: false}"),
        )
        .commit();
    for source in both_ways(stage, &repository, "shop") {
        let expected = ["api", "db", "main", "old", "queue", "shop", "unlisted"];
        assert_eq!(rendered(stage, &source), expected.map(|name| format!("{name}-1.0.0")));
    }
    assert_eq!(repository.git(&["status", "--porcelain"]).ok(), "");
}

fn a_published_chart_may_lack_only_what_is_switched_off(stage: &Stage) {
    let optional = json!({"name": "db", "version": "1.x", "alias": "store", "condition": "store.enabled"});
    let mut api = part("api", json!([optional]));
    api.metadata["type"] = "library".into();
    let mut chart = Chart::settings("shop").subchart(&api).file("logo.png", POINTER);
    chart.metadata["kubeVersion"] = "<1.35.0-0".into();
    let message = stage.refuses(&chart, json!({}), 2, "ChartNotFound");
    assert_contains!(message, "`api` depends on `db 1.x` as `store`, which is not in its charts/");
    stage.apply(&chart, json!({"helmValues": {"api": {"store": {"enabled": false}}}}), 0, "Installed");
    assert_contains!(stage.log(), "Git LFS pointers in place of logo.png");
}

#[test]
fn what_git_has_left_out_of_a_chart_is_named() {
    let stage = Stage::alone(Helm::V4);
    let repository = Repository::new(&stage.ns);
    repository
        .submodule("vendor")
        .put("holding", &leaf("holding"))
        .submodule("holding/charts/db")
        .put("depending", &part("depending", json!([needs("holding", "file://../holding")])))
        .put("vendoring", &part("vendoring", json!([needs("db", "file://../vendor/db")])))
        .put("linking", &leaf("linking"))
        .write("shared/a.txt", "")
        .put("large", &leaf("large").file("charts/db.tgz", POINTER).file("data.bin", POINTER))
        .put("stale", &part("stale", json!([needs("db", "")])))
        .put("stale/charts/db", &leaf("db").version("2.0.0"))
        .put("whole", &leaf("whole").file(".helmignore", "docs/\n*.png").file("logo.png", POINTER))
        .submodule("whole/docs");
    symlink("../shared", repository.folder.join("linking/files")).unwrap();
    symlink("../vendor/b.txt", repository.folder.join("shared/b.txt")).unwrap();
    std::fs::create_dir(repository.folder.join("whole/charts")).unwrap();
    repository.commit();
    for (path, expected) in [
        ("holding", ["submodule", "holding/charts/db"]),
        ("depending", ["submodule", "holding/charts/db"]),
        ("vendor", ["submodule", "vendor"]),
        ("vendor/web", ["submodule", "vendor"]),
        ("vendoring", ["submodule", "`db 1.x`"]),
        ("linking", ["submodule", "vendor"]),
        ("large", ["large/charts/db.tgz is a Git LFS pointer", "large/data.bin"]),
        ("stale", ["`db 1.x`", "holds version 2.0.0"]),
    ] {
        for source in both_ways(&stage, &repository, path) {
            assert_contains!(refusal(&stage, &source), expected[0], expected[1]);
        }
    }
    for source in both_ways(&stage, &repository, "whole") {
        assert_eq!(rendered(&stage, &source), ["whole-1.0.0"]);
    }

    std::fs::remove_dir_all(repository.folder.join(".git")).unwrap();
    repository.write(".gitmodules", "[submodule \"db\"]\n\tpath = holding/charts/db\n");
    let exported = json!({"url": repository.folder.join("holding")});
    assert_contains!(refusal(&stage, &exported), "holding/charts/db, which is not checked out");
}
