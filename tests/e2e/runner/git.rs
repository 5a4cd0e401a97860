//! Charts from git, and from the cluster.

use std::os::unix::fs::symlink;

use base64::prelude::*;
use helm_job_tests::*;
use serde_json::{Value, json};

use super::{fixtures::*, private_sources::*, stage::*, tls::mutual_tls_server};

every_way!(a_secret_opens_a_repository_over_https_and_ssh, dependencies_and_values_files_come_along);
alone!(a_moved_branch_is_followed_only_as_the_policy_says, a_chart_in_a_config_map_is_installed);

fn from_git(url: &str, git: Value) -> Value {
    json!({"url": url, "git": merged(json!({"path": "charts/web"}), git)})
}

fn release(source: &Value, over: Value) -> Value {
    helm_chart(APP, json!({"chart": merged(source.clone(), over)}))
}

/// With the chart `web`, and the id of its commit.
fn repository(ns: &Namespace) -> (Repository, String) {
    let repository = Repository::new(ns);
    let commit = repository.put("charts/web", &Chart::settings("web")).commit();
    (repository, commit)
}

fn a_secret_opens_a_repository_over_https_and_ssh(stage: &Stage) {
    let (ns, (repository, commit)) = (&stage.ns, repository(&stage.ns));
    let (server, ssh) = (mutual_tls_server(ns), SshServer::start(ns, &repository));
    server.require_authorization(LOGIN);
    let (https, over_ssh) =
        (from_git(&server.serve_git(&repository), json!({})), from_git(&ssh.url, json!({"ref": commit})));
    let tls = json!({"ca.crt": read(ns, "ca.crt"), "tls.crt": read(ns, "client.crt"), "tls.key": read(ns, "client.key")});
    let login = |password| merged(tls.clone(), json!({"username": "user", "password": password}));
    let (other_key, other_host) = ssh_key(ns, "other");
    let false_host = format!("{} {other_host}", ssh.known_hosts.split(' ').next().unwrap());

    let refused = with_secret(stage, &https, "wrong", login("canary-wrong"), 1, "Unauthorized");
    assert!(!(refused + &stage.log()).contains("canary"));
    with_secret(
        stage,
        &over_ssh,
        "stranger",
        json!({"identity": ssh.identity, "known_hosts": false_host}),
        3,
        "VerificationFailed",
    );
    with_secret(
        stage,
        &over_ssh,
        "other",
        json!({"identity": other_key, "known_hosts": ssh.known_hosts}),
        1,
        "Unauthorized",
    );
    with_secret(stage, &https, "right", login("password\n"), 0, "Installed");
    let as_from_windows = ssh.identity.trim_end().replace('\n', "\r\n");
    with_secret(
        stage,
        &over_ssh,
        "key",
        json!({"identity": as_from_windows, "known_hosts": ssh.known_hosts}),
        0,
        "Unchanged",
    );
    if stage.in_job {
        assert_eq!(ns.object("helmcharts", APP)["status"]["chart"]["commit"], commit);
    }
}

#[test]
fn a_repository_may_have_sha256_ids_and_a_url_may_name_only_the_user() {
    let (stage, server) = (Stage::alone(Helm::V4), Server::start());
    let (ns, repository) = (&stage.ns, Repository::new(&stage.ns));
    std::fs::remove_dir_all(repository.folder.join(".git")).unwrap();
    repository.git(&["init", "--quiet", "--object-format=sha256"]).ok();
    let commit = repository.put("charts/web", &Chart::settings("web")).commit();
    server.require_authorization(LOGIN);
    let url = server.serve_git(&repository);
    let logins = ns.file("logins", url.replace("://", "://user:password@").replace("/repo", "\n"));
    let settings = ns.file("settings", format!("[credential]\nhelper = store --file {logins}\n"));
    let manifest = release(&from_git(&url.replace("://", "://user@"), json!({})), json!({}));
    let apply = || ns.run_manifest(Helm::V4, "apply", &manifest).env("GIT_CONFIG_GLOBAL", &settings).run();
    assert_eq!(apply().reports(0, "Installed")["chart"]["commit"], commit[..40]);
    repository.write("charts/web/values.yaml", "greeting: later").commit();
    apply().reports(0, "Unchanged");
}

#[test]
fn a_token_follows_only_the_redirect_that_adds_dot_git() {
    let (stage, server) = (Stage::alone(Helm::V4), Server::start());
    let (url, token) = (server.serve_git(&repository(&stage.ns).0), json!({"bearerToken": "canary"}));
    server.require_authorization("Bearer canary");
    server.redirect("repo/info/refs", "/repo.git/info/refs?service=git-upload-pack");
    let source = from_git(&url, json!({}));
    assert_contains!(
        with_secret(&stage, &source, "token", token.clone(), 1, "SourceUnreachable"),
        "redirects"
    );
    symlink("repo", stage.ns.path("git/repo.git")).unwrap();
    with_secret(&stage, &source, "token", token, 0, "Installed");
}

fn dependencies_and_values_files_come_along(stage: &Stage) {
    let (ns, repository, charts) = (&stage.ns, Repository::new(&stage.ns), Server::start());
    let part = |name: &str| Chart::empty(name).template("map", config_map(name, "{a: b}"));
    charts.publish(&part("remote"));
    let mut chart =
        Chart::settings("web").file("env/prod.yaml", "greeting: of-the-file\nlevel: 1\nlist: [a, b]");
    chart.metadata["dependencies"] = json!([
        {"name": "remote", "version": "^1", "repository": charts.url},
        {"name": "local", "version": "1.0.0", "repository": "file://../local"},
    ]);
    repository.put("charts/web", &chart).put("charts/local", &part("local")).write(".gitignore", "*.tgz");
    ns.helm(stage.helm, &["dependency", "update", &ns.path("git/repo/charts/web")]).ok();
    repository.commit();
    charts.publish(&part("remote").version("1.1.0").template("new", config_map("past-the-lock", "{}")));
    charts.take_requests();

    stage.server.require_authorization(LOGIN);
    ns.apply(secret("login", json!({"username": "user", "password": "password"})));
    let source = merged(
        from_git(&stage.server.serve_git(&repository), json!({})),
        json!({"secretRef": {"name": "login"}}),
    );
    let missing =
        stage.apply_manifest(release(&source, json!({"valuesFiles": ["env/dev.yaml"]})), 2, "ValuesNotFound");
    assert_contains!(missing, "no file `env/dev.yaml`");
    let mut manifest = release(&source, json!({"valuesFiles": ["./env/prod.yaml"]}));
    manifest["spec"]["helmValues"] = json!({"level": 2});
    stage.apply_manifest(manifest, 0, "Installed");
    assert_eq!(
        (stage.setting("greeting"), &yaml(&stage.setting("values"))["level"]),
        ("of-the-file".into(), &json!(2))
    );
    assert_eq!(
        ["remote", "local", "past-the-lock"].map(|name| ns.get("configmaps", name).is_some()),
        [true, true, false]
    );
    assert!(charts.take_requests().iter().all(|request| request.authorization.is_none()));
}

fn a_moved_branch_is_followed_only_as_the_policy_says(stage: &Stage) {
    let (repository, first) = repository(&stage.ns);
    repository.git(&["tag", "--annotate", "--message=first", "v1.0.0"]).ok();
    let url = stage.server.serve_git(&repository);
    let run = |verb, git: Value, policy: &str, reason| {
        let manifest = release(&from_git(&url, git), json!({"upgradePolicy": policy}));
        stage.ns.run_manifest(stage.helm, verb, manifest).run().reports(0, reason)["chart"]["commit"].take()
    };
    let main = || json!({"ref": "main"});
    assert_eq!(run("apply", main(), "OnChange", "Installed"), first);
    assert!(
        stage
            .server
            .take_requests()
            .iter()
            .any(|request| String::from_utf8_lossy(&request.body).contains("deepen 1"))
    );

    let second = repository.write("charts/web/values.yaml", "greeting: second").commit();
    repository.git(&["tag", "v1.1.0"]).ok();
    assert_eq!(run("apply", main(), "OnChange", "Unchanged"), first);
    assert_eq!(run("apply", json!({"semver": "^1"}), "OnChange", "Unchanged"), first);
    let in_range = release(&from_git(&url, json!({"semver": "^1"})), json!({}));
    let outdated = yaml(&stage.ns.run_manifest(stage.helm, "outdated", in_range).ok());
    assert_eq!([&outdated["installed"], &outdated["inRange"]], ["v1.0.0", "v1.1.0"]);
    assert_eq!(run("check", json!({"semver": "^1"}), "Newest", "Upgraded"), second);
    let third = repository.write("README.md", "not of the chart").commit();
    assert_eq!(run("apply", main(), "Newest", "Unchanged"), third);
    assert_eq!((stage.revisions().len(), stage.setting("greeting")), (2, "second".into()));
    assert_eq!(run("apply", json!({"ref": "v1.0.0"}), "OnChange", "Upgraded"), first);
    assert_eq!(run("apply", json!({"ref": second[..8]}), "OnChange", "Upgraded"), second);

    // A revision has the last commit that gave its chart. Helm's own rollback copies the labels with the rest.
    stage.ns.helm(stage.helm, &["rollback", APP, "1"]).ok();
    let history = yaml(&stage.ns.job_runner(stage.helm, &["history", APP, "-o", "json"]).ok());
    let commits = Vec::from_iter(history.as_array().unwrap().iter().map(|past| &past["commit"]));
    assert_eq!(commits, [&first, &third, &first, &second, &first]);
    assert_contains!(
        stage.ns.job_runner(stage.helm, &["history", APP]).ok(),
        format!("web 1.0.0 at {}", &third[..12])
    );

    let mut failing = release(&from_git(&url, main()), json!({"upgradePolicy": "Newest"}));
    failing["spec"]["postInstall"] = "false".into();
    stage.ns.run_manifest(stage.helm, "apply", failing).run().reports(1, "ScriptFailed");
    let history = yaml(&stage.ns.job_runner(stage.helm, &["history", APP, "-o", "json"]).ok());
    assert_eq!([&history[5]["revision"], &history[5]["commit"]], [&json!(6), &Value::Null]);
}

#[test]
fn a_tenant_cannot_choose_the_commit() {
    let stage = Stage::alone(Helm::V4);
    let (ns, (repository, first)) = (&stage.ns, repository(&stage.ns));
    ns.admit_tenant();
    let manifest =
        release(&from_git(&stage.server.serve_git(&repository), json!({"ref": "main"})), json!({}));
    stage.apply_manifest(manifest.clone(), 0, "Installed");
    repository.write("charts/web/values.yaml", "greeting: second").commit();
    assert_eq!(
        ns.run_manifest(Helm::V4, "apply", &manifest).run().reports(0, "Unchanged")["chart"]["commit"],
        first
    );

    repository.git(&["switch", "--quiet", "--create", "proposal"]).ok();
    let proposed = repository.write("charts/web/values.yaml", "greeting: of-the-tenant").commit();
    let labels = json!({"plugin-helm-chart.kloudlite.github.com/commit": proposed});
    ns.patch("secrets", "sh.helm.release.v1.app.v1", json!({"metadata": {"labels": labels}}));
    stage.apply_manifest(manifest, 0, "Upgraded");
    assert_eq!(stage.setting("greeting"), "second");
}

#[test]
fn nothing_leads_out_of_the_checkout_or_becomes_an_option() {
    let stage = Stage::alone(Helm::V4);
    let (ns, (repository, _)) = (&stage.ns, repository(&stage.ns));
    let (outside, witness) = (Chart::settings("outside").folder(ns), ns.path("witness"));
    let mut dependent = Chart::empty("dependent");
    dependent.metadata["dependencies"] =
        json!([{"name": "outside", "version": "1.0.0", "Repository": format!("file://{outside}")}]);
    repository
        .put("dependent", &dependent)
        .put("linking", &Chart::empty("linking"))
        .put("inward", &Chart::settings("inward"));
    for (target, link) in [
        (&*outside, "linked"),
        ("/etc/hostname", "linking/stolen"),
        ("../charts/web/values.yaml", "inward/more.yaml"),
    ] {
        symlink(target, repository.folder.join(link)).unwrap();
    }
    repository.commit();
    let (url, touch) = (stage.server.serve_git(&repository), format!("--upload-pack=touch${{IFS}}{witness}"));
    for (source, reason, expected) in [
        (from_git(&url, json!({"path": "linked"})), "InvalidSpec", "the link `linked` leads out"),
        (from_git(&url, json!({"path": "linking"})), "InvalidSpec", "the link `linking/stolen` leads out"),
        (from_git(&url, json!({"path": "dependent"})), "InvalidSpec", "the dependency `file://"),
        (from_git(&url, json!({"path": "../x"})), "InvalidSpec", "git.path"),
        (from_git(&url, json!({"ref": touch})), "InvalidSpec", "git.ref"),
        (from_git(&format!("{touch}:x"), json!({})), "InvalidSpec", "chart.url"),
        (from_git(&url, json!({"path": "--help"})), "ChartNotFound", "no chart at `--help`"),
        (from_git(&url, json!({"ref": "absent"})), "ChartNotFound", "no branch or tag `absent`"),
        (from_git(&url, json!({"ref": "a".repeat(40)})), "ChartNotFound", "has no commit aaaa"),
        (from_git(&url, json!({"semver": "9.x"})), "ChartNotFound", "no tag in the range"),
        (from_git(&format!("{url}-other"), json!({})), "ChartNotFound", "is not a git repository"),
    ] {
        assert_contains!(stage.apply_manifest(release(&source, json!({})), 2, reason), expected);
    }
    assert!(stage.revisions().is_empty() && !std::fs::exists(witness).unwrap());
    stage.apply_manifest(
        release(&from_git(&url, json!({"path": "inward"})), json!({"valuesFiles": ["more.yaml"]})),
        0,
        "Installed",
    );
}

fn a_chart_in_a_config_map_is_installed(stage: &Stage) {
    let (source, archive) = (json!({"configMapRef": {"name": "chart"}}), Chart::settings("web").archive());
    assert_contains!(
        stage.apply_manifest(release(&source, json!({})), 2, "ChartNotFound"),
        "ConfigMap",
        "does not exist"
    );
    let data = json!({"chart.tgz": BASE64_STANDARD.encode(&archive)});
    stage.ns.apply(
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "chart"}, "binaryData": data}),
    );
    stage.apply_manifest(release(&source, json!({"digest": sha256(b"")})), 3, "VerificationFailed");
    assert!(stage.revisions().is_empty());
    stage.apply_manifest(release(&source, json!({"digest": sha256(&archive)})), 0, "Installed");
    assert_eq!(stage.setting("greeting"), "hello");
}
