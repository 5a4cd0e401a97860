//! Passwords, private CAs and client certificates, and where they may go.

use base64::prelude::*;
use helm_job_tests::*;
use serde_json::{Value, json};

use super::{fixtures::*, stage::*, tls::mutual_tls_server};

every_way!(a_secret_opens_a_repository_with_mutual_tls);
on_both_helms!(added_repositories_work_on_their_own, a_private_registry_takes_every_kind_of_login);

pub(super) const LOGIN: &str = "Basic dXNlcjpwYXNzd29yZA==";

pub(super) fn with_secret(
    stage: &Stage,
    source: &Value,
    name: &str,
    data: Value,
    code: i32,
    reason: &str,
) -> String {
    stage.ns.apply(secret(name, data));
    let message = stage.apply_manifest(
        helm_chart(APP, json!({"chart": merged(source.clone(), json!({"secretRef": {"name": name}}))})),
        code,
        reason,
    );
    assert!(code == 0 || stage.revisions().is_empty());
    message
}

fn a_secret_opens_a_repository_with_mutual_tls(stage: &Stage) {
    let server = mutual_tls_server(&stage.ns);
    server.require_authorization(LOGIN);
    let source = server.publish(&Chart::settings("demo"));
    let file = |name| read(&stage.ns, name);
    let (login, client) = (
        json!({"username": "user", "password": "password\n"}),
        json!({"tls.crt": file("client.crt"), "tls.key": file("client.key")}),
    );
    let tls = merged(client.clone(), json!({"ca.crt": file("client.crt") + &file("ca.crt")}));
    assert_contains!(with_secret(stage, &source, "no-ca", client, 1, "SourceUnreachable"), "ca.crt");
    with_secret(stage, &source, "no-login", tls.clone(), 1, "Unauthorized");
    with_secret(stage, &source, "all", merged(tls, login), 0, "Installed");
}

#[test]
fn a_password_goes_only_to_its_own_host() {
    let (stage, other) = (Stage::alone(Helm::V4), Server::start());
    let chart = Chart::settings("demo");
    let (source, archive) = (stage.server.publish(&chart), other.file("demo.tgz", chart.archive()));
    stage.server.require_authorization(LOGIN);
    let login = json!({"username": "user", "password": "password"});
    stage.server.redirect("demo-1.0.0.tgz", "/moved.tgz");
    stage.server.redirect("moved.tgz", &archive);
    with_secret(&stage, &source, "login", login.clone(), 0, "Installed");
    stage.server.file(
        "index.yaml",
        json!({"entries": {"demo": [{"version": "1.0.0", "urls": [archive]}]}}).to_string(),
    );
    with_secret(&stage, &source, "login", login, 0, "Unchanged");
    assert_eq!(
        other.take_requests().into_iter().map(|seen| seen.authorization).collect::<Vec<_>>(),
        [None, None]
    );

    let in_url = |password: &str| {
        let url = stage.server.url.replace("://", &format!("://user:{password}@"));
        stage.ns.job_runner(Helm::V4, &["apply", APP, "demo", "--repo", &url, "-o", "json"]).run()
    };
    in_url("pass%77ord").reports(0, "Unchanged");
    let refused = in_url("mistaken");
    refused.reports(1, "Unauthorized");
    assert!(!(refused.stdout + &refused.stderr).contains("mistaken"));
}

fn added_repositories_work_on_their_own(helm: Helm) {
    let stage = Stage::alone(helm);
    let server = mutual_tls_server(&stage.ns);
    server.require_authorization(LOGIN);
    let source = server.publish(&Chart::settings("demo"));
    let [ca, certificate, key] = ["ca.crt", "client.crt", "client.key"].map(|name| stage.ns.path(name));
    let add = ["repo", "add", "ours", &server.url, "--username", "user", "--password", "password"];
    stage.ns.helm(helm, &add).args(&["--ca-file", &ca, "--cert-file", &certificate, "--key-file", &key]).ok();
    stage.ns.job_runner(helm, &["apply", APP, "ours/demo", "-o", "json"]).run().reports(0, "Installed");
    stage.apply_manifest(helm_chart(APP, json!({"chart": source})), 0, "Unchanged");
}

fn a_private_registry_takes_every_kind_of_login(helm: Helm) {
    let stage = Stage::alone(helm);
    let ns = &stage.ns;
    write_certificates(ns);
    let users = password_file(ns);
    let tls = json!({"certificate": ns.path("server.crt"), "key": ns.path("server.key")});
    let registry = Registry::start_with(
        ns,
        json!({"http": {"tls": tls}, "auth": {"htpasswd": {"realm": "r", "path": users}}}),
    );
    let (ca, url, image) =
        (ns.path("ca.crt"), format!("oci://{}/charts", registry.host), format!("{}/web:1", registry.host));
    let chart =
        Chart::settings("demo").template("image", config_map("image", &format!("{{image: '{image}'}}")));
    let source = json!({"url": url, "name": "demo"});
    let docker_config =
        json!({"auths": {&registry.host: {"auth": BASE64_STANDARD.encode("user:password")}}}).to_string();

    let credentials = ["--ca-file", &ca, "--username", "user", "--password", "password"];
    ns.helm(helm, &["push", &ns.file("demo.tgz", chart.archive()), &url]).args(&credentials).ok();
    let trusting = |data| merged(data, json!({"ca.crt": read(ns, "ca.crt")}));
    with_secret(
        &stage,
        &source,
        "wrong",
        trusting(json!({"username": "user", "password": "mistaken"})),
        1,
        "Unauthorized",
    );
    with_secret(
        &stage,
        &source,
        "pair",
        trusting(json!({"username": "user", "password": "password"})),
        0,
        "Installed",
    );
    with_secret(
        &stage,
        &source,
        "docker",
        trusting(json!({".dockerconfigjson": docker_config})),
        0,
        "Unchanged",
    );

    let run = |verb| ns.job_runner(helm, &[verb, APP, &format!("{url}/demo"), "--ca-file", &ca]).run();
    assert_contains!(run("apply").exits(1).stderr, "401");
    ns.helm(helm, &["registry", "login", &registry.host]).args(&credentials).ok();
    run("apply").exits(0);
    ns.helm(helm, &["registry", "logout", &registry.host]).ok();
    ns.file("docker/config.json", docker_config);
    cmd("crane", &["copy", "--insecure", &busybox(), &image]).env("DOCKER_CONFIG", ns.path("docker")).ok();
    assert_contains!(
        run("lock").exits(0).stdout,
        format!("{}/web@{}", registry.host, crane(&["digest", &busybox()]))
    );
}

/// Docker Hub and most hosted registries hand out tokens from a service of their own.
#[test]
fn a_registrys_token_service_gets_the_login_and_its_blob_store_gets_nothing() {
    let (stage, tokens, store) = (Stage::alone(Helm::V4), Server::start(), Server::start());
    let archive = Chart::settings("demo").archive();
    tokens.require_authorization(LOGIN);
    let realm = tokens.file("token", r#"{"token": "granted"}"#);
    stage.server.require_authorization("Bearer granted");
    stage.server.challenge_with(&format!("Bearer realm=\"{realm}\",service=\"test\""));
    let layer = json!({"mediaType": "application/vnd.cncf.helm.chart.content.v1.tar+gzip", "digest": sha256(&archive)});
    stage.server.file("v2/demo/manifests/1.0.0", json!({"layers": [layer]}).to_string());
    stage.server.redirect(&format!("v2/demo/blobs/{}", sha256(&archive)), &store.file("blob", "tampered"));
    let source = json!({"url": stage.server.url.replace("http", "oci"), "name": "demo", "version": "1.0.0", "plainHTTP": true});
    let login = json!({"username": "user", "password": "password"});
    with_secret(&stage, &source, "login", login.clone(), 3, "VerificationFailed");
    store.file("blob", archive);
    with_secret(&stage, &source, "login", login, 0, "Installed");
    assert_eq!(
        store.take_requests().into_iter().map(|seen| seen.authorization).collect::<Vec<_>>(),
        [None, None]
    );
}
