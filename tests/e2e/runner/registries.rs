//! Registries and repositories as they are run elsewhere, and what we send to them.

use helm_job_tests::*;
use serde_json::{Value, json};

use super::{fixtures::*, stage::*};

/// Pushes the chart, and gives its repository.
fn pushed(stage: &Stage, chart: &Chart) -> String {
    format!(
        "{}/{}",
        chart.push(&stage.ns)["url"].as_str().unwrap().trim_start_matches("oci://"),
        chart.name()
    )
}

fn declared(repository: &str, version: &str) -> Value {
    helm_chart(
        APP,
        json!({"chart": {"url": format!("oci://{repository}"), "version": version, "plainHTTP": true}}),
    )
}

#[test]
fn a_chart_behind_an_index_is_the_one_that_helm_pulls() {
    let stage = Stage::alone(Helm::V4);
    let repository = pushed(&stage, &Chart::settings("demo"));
    crane(&["index", "append", "-m", &format!("{repository}:1.0.0"), "-t", &format!("{repository}:2.0.0")]);
    let args = ["template", APP, &format!("oci://{repository}"), "--version=2.0.0", "--plain-http"];
    for command in [stage.ns.helm(Helm::V4, &args), stage.ns.job_runner(Helm::V4, &args)] {
        assert_contains!(command.ok(), r#"version: "1.0.0""#);
    }
}

#[test]
fn a_chart_whose_tag_is_not_its_version_stays_installed() {
    for (inside, asked) in [("v1.0.0", "1.0.0"), ("v1.0.0", "1.x"), ("0.1.0", "")] {
        let stage = Stage::alone(Helm::V4);
        let source = pushed(&stage, &Chart::settings("demo").version(inside));
        let repository = format!("{source}-promoted/demo");
        crane(&["copy", &format!("{source}:{inside}"), &format!("{repository}:1.0.0")]);
        stage.apply_manifest(declared(&repository, asked), 0, "Installed");
        stage.apply_manifest(declared(&repository, asked), 0, "Unchanged");
    }
}

#[test]
fn outdated_sees_tags_with_a_v() {
    let stage = Stage::alone(Helm::V4);
    let [repository, _] =
        ["v1.0.0", "v1.2.0"].map(|version| pushed(&stage, &Chart::settings("demo").version(version)));
    stage.apply_manifest(declared(&repository, "v1.0.0"), 0, "Installed");
    let row = yaml(&stage.ns.run_manifest(Helm::V4, "outdated", declared(&repository, "v1.0.0")).ok());
    assert_eq!([&row["installed"], &row["inRange"], &row["newest"]], ["v1.0.0", "v1.0.0", "v1.2.0"]);
}

#[test]
fn what_a_registry_or_a_credential_helper_says_is_in_the_report() {
    let stage = Stage::alone(Helm::V4);
    let host = stage.server.url.trim_start_matches("http://");
    let manifest = declared(&format!("{host}/demo"), "1.0.0");
    for (statuses, code, reason) in
        [(&[403][..], 1, "Unauthorized"), (&[429; 4], 1, "SourceUnreachable"), (&[404], 2, "ChartNotFound")]
    {
        stage.server.fail_next(statuses);
        assert_contains!(
            stage.apply_manifest(manifest.clone(), code, reason),
            format!("the test's own {}", statuses[0])
        );
    }

    stage.server.require_authorization("Basic none");
    script(&stage.ns, "docker-credential-cloud", "echo your SSO session has expired; exit 1");
    stage.ns.file("docker/config.json", json!({"credHelpers": {host: "cloud"}}).to_string());
    let path = format!("{}:{}", stage.ns.path(""), env("PATH"));
    let report =
        stage.ns.run_manifest(Helm::V4, "apply", manifest).env("PATH", path).run().reports(1, "Unauthorized");
    assert_contains!(report["message"], "`docker-credential-cloud` failed", "your SSO session has expired");
    assert!(stage.revisions().is_empty());
}

#[test]
fn a_push_asks_for_the_right_to_push_though_the_challenge_names_no_scope() {
    let (stage, tokens) = (Stage::alone(Helm::V4), Server::start());
    let (ns, host) = (&stage.ns, stage.server.url.trim_start_matches("http://"));
    stage.server.require_authorization("Bearer never");
    stage
        .server
        .challenge_with(&format!("Bearer realm=\"{}\"", tokens.file("token", r#"{"token": "granted"}"#)));
    let (archive, bundle) = (ns.file("demo.tgz", Chart::settings("demo").archive()), ns.path("bundle.tar"));
    ns.job_runner(Helm::V4, &["bundle", "pack", APP, &archive, "--out", &bundle]).ok();
    ns.job_runner(Helm::V4, &["bundle", "push", &bundle, &format!("{host}/mirror"), "--plain-http"])
        .run()
        .exits(1);
    assert_eq!(tokens.take_requests()[0].query, "scope=repository%3Amirror%2Fdemo%3Apull%2Cpush");
}

#[test]
fn a_download_carries_what_helms_carries() {
    let stage = Stage::alone(Helm::V4);
    stage.server.publish(&Chart::settings("demo"));
    let values = stage.server.file("values.yaml", "greeting: from-afar");
    let args =
        ["template", APP, "demo", "--repo", &format!("{}?key=k", stage.server.url), "--values", &values];
    let [theirs, ours] =
        [stage.ns.helm(Helm::V4, &args), stage.ns.job_runner(Helm::V4, &args)].map(|command| {
            assert_contains!(command.ok(), "from-afar");
            let seen =
                stage.server.take_requests().into_iter().find(|seen| seen.path.ends_with(".tgz")).unwrap();
            (
                seen.query,
                seen.headers["accept"].clone(),
                seen.headers["user-agent"].as_bytes().starts_with(b"Helm/4."),
            )
        });
    assert_eq!(ours, theirs);
}

#[test]
fn plain_http_reaches_a_registry_that_an_index_or_a_dependency_names() {
    let stage = Stage::alone(Helm::V4);
    let repository = pushed(&stage, &Chart::settings("demo"));
    let entry = json!({"apiVersion": "v2", "name": "demo", "version": "1.0.0", "urls": [format!("oci://{repository}:1.0.0")]});
    stage.server.file("index.yaml", json!({"apiVersion": "v1", "entries": {"demo": [entry]}}).to_string());
    let mut parent = Chart::empty("parent");
    let registry = format!("oci://{}", repository.trim_end_matches("/demo"));
    parent.metadata["dependencies"] = json!([{"name": "demo", "version": "1.0.0", "repository": registry}]);
    let folder = parent.folder(&stage.ns);
    for source in [["demo", "--repo", &stage.server.url], [&folder, "--dependency-update", "--devel"]] {
        for command in
            [stage.ns.job_runner(Helm::V4, &["template", APP]), stage.ns.helm(Helm::V4, &["template", APP])]
        {
            assert_contains!(command.args(&source).args(&["--plain-http"]).ok(), "greeting");
        }
    }
}

#[test]
fn pass_credentials_and_insecure_skip_tls_verify_are_fields_too() {
    let stage = Stage::alone(Helm::V4);
    write_certificates(&stage.ns);
    let (chart, other) = (Chart::settings("demo"), Server::start());
    let entry = json!({"version": "1.0.0", "urls": [other.file("demo.tgz", chart.archive())]});
    stage.server.file("index.yaml", json!({"entries": {"demo": [entry]}}).to_string());
    other.require_authorization("Basic dXNlcjpwYXNzd29yZA==");
    stage.ns.apply(secret("login", json!({"username": "user", "password": "password"})));
    let untrusted = super::certificates::TlsServer::start(&stage.ns, "server", "");
    for (source, field, refusal, success) in [
        (
            json!({"url": stage.server.url, "name": "demo", "secretRef": {"name": "login"}}),
            "passCredentials",
            "Unauthorized",
            "Installed",
        ),
        (
            json!({"url": format!("https://127.0.0.1:{}/demo.tgz", untrusted.port)}),
            "insecureSkipTLSVerify",
            "SourceUnreachable",
            "Unchanged",
        ),
    ] {
        stage.apply_manifest(helm_chart(APP, json!({"chart": source})), 1, refusal);
        stage.apply_manifest(
            helm_chart(APP, json!({"chart": merged(source, json!({field: true}))})),
            0,
            success,
        );
    }
}

#[test]
fn an_empty_page_of_tags_does_not_end_the_list() {
    let (ns, server) = (Namespace::absent(), Server::start());
    let pages = [("v2/demo/tags/list", json!(["1.0.0"])), ("second", json!([])), ("third", json!(["1.1.0"]))];
    for (index, (path, tags)) in pages.iter().enumerate() {
        server.file(path, json!({"tags": tags}).to_string());
        pages.get(index + 1).inspect(|(next, _)| server.continue_at(path, next));
    }
    let url = format!("{}/demo", server.url.replace("http://", "oci://"));
    let output =
        ns.job_runner(Helm::V4, &["template", "app", &url, "--version", "9.x", "--plain-http"]).run();
    assert_contains!(output.exits(2).stderr, "the newest is 1.1.0");
}
