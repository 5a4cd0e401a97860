//! Kubeconfigs, plugins and OIDC logins that plain helm works with.

use base64::prelude::*;
use helm_job_tests::*;
use serde_json::{Value, json};

use super::{fixtures::*, stage::*};

alone!(
    every_form_of_kubeconfig_that_helm_reads_is_read,
    a_plugin_runs_once_with_the_users_own_cache,
    an_oidc_login_is_renewed_once_and_saved,
    a_command_stays_on_its_cluster_whatever_becomes_of_the_kubeconfig,
);

const EXEC: &str = "client.authentication.k8s.io/v1beta1";

fn token(stage: &Stage) -> String {
    account(&stage.ns, "user", "admin");
    stage.ns.kubectl(&["create", "token", "user"]).ok().trim().into()
}

fn with_user(user: Value) -> Value {
    let mut config = admin_kubeconfig();
    config["users"][0]["user"] = user;
    config
}

/// `tag` makes a revision, so that helm has to log in too.
fn apply(stage: &Stage, kubeconfig: &str, tag: &str) -> Cmd {
    stage
        .command("apply", &Chart::settings("demo"), json!({"helmValues": {"tag": tag}}))
        .env("KUBECONFIG", kubeconfig)
}

fn list(stage: &Stage, kubeconfig: &str) -> Cmd {
    stage.ns.helm(stage.helm, &["list"]).env("KUBECONFIG", kubeconfig)
}

fn every_form_of_kubeconfig_that_helm_reads_is_read(stage: &Stage) {
    let (ns, token) = (&stage.ns, token(stage));
    let file = |name: &str, config: &Value| ns.file(&format!("kube/{name}"), config.to_string());
    ns.file("kube/token", format!("{token}\n"));
    let mut wrapped = with_user(
        json!({"token": token, "client-certificate-data": "", "client-key-data": "", "exec": null}),
    );
    let cluster = &mut wrapped["clusters"][0]["cluster"];
    let lines = Vec::from_iter(cluster["certificate-authority-data"].as_str().unwrap().as_bytes().chunks(76));
    cluster["certificate-authority-data"] = String::from_utf8(lines.join(&b'\n')).unwrap().into();
    cluster["certificate-authority"] = "".into();
    cluster["server"] = format!("{}/", cluster["server"].as_str().unwrap()).into();
    let blank = file(
        "blank",
        &json!({"apiVersion": "v1", "kind": "Config", "current-context": "", "clusters": null}),
    );
    let (wrapped, shadowed) =
        (file("wrapped", &wrapped), file("shadowed", &with_user(json!({"token": "wrong"}))));
    let unused_plugin = json!({"token": token, "exec": {"apiVersion": EXEC, "command": "false"}});
    for kubeconfig in [
        format!(":{}:{blank}:{}:{wrapped}:{shadowed}", ns.path("missing"), ns.file("empty", "")),
        file("relative", &with_user(json!({"tokenFile": "token"}))),
        file("unused-plugin", &with_user(unused_plugin)),
    ] {
        list(stage, &kubeconfig).ok();
        apply(stage, &kubeconfig, &kubeconfig).ok();
    }
    assert_eq!(stage.revisions().len(), 3);
}

/// A user whose plugin notes each call, and answers with `status`.
fn plugin(stage: &Stage, name: &str, status: Value) -> Value {
    let answer = json!({"kind": "ExecCredential", "apiVersion": EXEC, "status": status});
    let (calls, answer) =
        (stage.ns.path("calls"), stage.ns.file(&format!("{name}.json"), answer.to_string()));
    script(
        &stage.ns,
        name,
        &format!(r#"echo "$KUBECACHEDIR $OWN $KUBERNETES_EXEC_INFO" >>{calls}; cat {answer}"#),
    );
    let env = json!([{"name": "OWN", "value": "own-value"}]);
    json!({"exec": {"apiVersion": EXEC, "command": format!("./{name}"), "env": env, "provideClusterInfo": true}})
}

fn a_plugin_runs_once_with_the_users_own_cache(stage: &Stage) {
    let admin = &admin_kubeconfig()["users"][0]["user"];
    let pem = |key| {
        admin[key].as_str().map(|data| String::from_utf8(BASE64_STANDARD.decode(data).unwrap()).unwrap())
    };
    let as_admin = json!({"token": admin["token"], "clientCertificateData": pem("client-certificate-data"), "clientKeyData": pem("client-key-data")});
    for (name, status) in [("by-token", json!({"token": token(stage)})), ("as-admin", as_admin)] {
        let kubeconfig = stage.ns.file("arn:aws", with_user(plugin(stage, name, status)).to_string());
        let (ambient, flag) = (
            stage.ns.file("ambient", with_user(json!({"token": "wrong"})).to_string()),
            ["--kubeconfig", &kubeconfig],
        );
        list(stage, &ambient).args(&flag).ok();
        stage.ns.file("calls", "");
        apply(stage, &ambient, name).args(&flag).env("KUBECACHEDIR", "/users/cache").ok();
        let calls = read(&stage.ns, "calls");
        assert_eq!(calls.lines().count(), 1, "{calls}");
        assert_contains!(calls, "/users/cache own-value ", r#""interactive":false"#, r#""server":"https://"#);
    }
}

#[test]
fn a_refused_login_is_renewed_and_a_plugins_failure_is_told() {
    let stage = Stage::alone(Helm::V4);
    let run = |exec: Value| {
        let user = json!({"exec": merged(json!({"apiVersion": EXEC}), exec)});
        apply(&stage, &stage.ns.file("kubeconfig", with_user(user).to_string()), "").run()
    };
    let missing = run(json!({"command": "absent-plugin", "installHint": "get it from your cloud"}));
    assert_contains!(
        missing.reports(1, "Unauthorized")["message"],
        "`absent-plugin` is not installed",
        "from your cloud"
    );
    let failing = run(json!({"command": "sh", "args": ["-c", "echo your session has expired >&2; exit 3"]}));
    assert_contains!(
        failing.reports(1, "Unauthorized")["message"],
        "`sh` failed",
        "your session has expired"
    );
    let garbled = run(json!({"command": "echo", "args": ["token: canary"]}));
    assert!(
        !garbled.reports(1, "Unauthorized").to_string().contains("canary") && stage.revisions().is_empty()
    );

    let answer = |token: &str| {
        json!({"kind": "ExecCredential", "apiVersion": EXEC, "status": {"token": token}}).to_string()
    };
    let (now, next) =
        (stage.ns.file("now", answer("revoked")), stage.ns.file("next", answer(&token(&stage))));
    run(json!({"command": "sh", "args": ["-c", format!("cat {now}; cp {next} {now}")]}))
        .reports(0, "Installed");
}

fn an_oidc_login_is_renewed_once_and_saved(stage: &Stage) {
    // An account's token is a JWT that this cluster takes.
    let grant =
        json!({"access_token": "a", "id_token": token(stage), "refresh_token": "second-refresh-token"});
    let endpoint = stage.server.file("token", grant.to_string());
    stage.server.file(".well-known/openid-configuration", json!({"token_endpoint": endpoint}).to_string());
    let expired = format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp":1}"#));
    let config = json!({"idp-issuer-url": stage.server.url, "client-id": "c", "id-token": expired, "refresh-token": "first"});
    let kubeconfig = stage.ns.file(
        "kubeconfig",
        with_user(json!({"auth-provider": {"name": "oidc", "config": config}})).to_string(),
    );

    let spec = json!({"preInstall": "kubectl get configmaps -n $RELEASE_NAMESPACE"});
    stage
        .command("apply", &Chart::settings("demo"), spec)
        .env("KUBECONFIG", &kubeconfig)
        .run()
        .reports(0, "Installed");
    list(stage, &kubeconfig).ok();
    assert_eq!(stage.server.take_requests().iter().filter(|seen| seen.path == "/token").count(), 1);
    assert_contains!(read(&stage.ns, "kubeconfig"), "second-refresh-token");
}

fn a_command_stays_on_its_cluster_whatever_becomes_of_the_kubeconfig(stage: &Stage) {
    let ns = &stage.ns;
    ns.file("kube/token", token(stage));
    let mut config = with_user(json!({"tokenFile": "token"}));
    let context = config["contexts"][0].clone();
    let elsewhere =
        json!({"name": "elsewhere", "cluster": {"server": format!("{}/elsewhere", stage.server.url)}});
    config["clusters"].as_array_mut().unwrap().push(elsewhere);
    let switched = json!({"name": "elsewhere", "context": {"cluster": "elsewhere"}});
    config["contexts"].as_array_mut().unwrap().push(switched);
    let file = ns.file("kube/config", config.to_string());

    let edit = format!("kubectl --kubeconfig {file} config");
    let name = context["name"].as_str().unwrap();
    let changes = [
        format!("kubectl config use-context elsewhere; {edit} use-context elsewhere"),
        format!("{edit} set-context {name} --cluster elsewhere --user nobody --namespace other"),
        format!("rm {file}"),
    ];
    let chart = stage.server.publish(&Chart::settings("demo"));
    let still_there = format!(
        "test $(kubectl config current-context) = {name}; kubectl get configmap -n $RELEASE_NAMESPACE $RELEASE_NAME"
    );
    let release = |(index, change)| {
        let spec = json!({"chart": chart, "preInstall": change, "postInstall": still_there});
        format!("---\n{}\n", helm_chart(&format!("r{index}"), spec))
    };
    let manifests: String = changes.iter().enumerate().map(release).collect();
    ns.run_manifest(stage.helm, "apply", manifests).env("KUBECONFIG", &file).ok();
    assert_eq!(["r0", "r1", "r2"].map(|release| ns.revisions(release)), [["deployed"]; 3]);
    assert!(stage.server.take_requests().iter().all(|seen| !seen.path.starts_with("/elsewhere")));
}
