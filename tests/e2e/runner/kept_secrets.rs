//! The Secrets that stay with a kept claim, and their generated values.

use helm_job_tests::*;
use serde_json::{Value, json};

use super::{fixtures::*, stage::*};

every_way!(a_later_install_takes_the_data_back_with_its_password);
alone!(
    the_password_outlasts_an_install_that_fails,
    the_password_of_a_hook_is_not_made_anew,
    an_upgrade_that_drops_a_database_keeps_its_password
);

const KEPT_LABEL: &str = "plugin-helm-chart.kloudlite.github.com/kept-by";

/// A password that is generated, a copy of it, a setting, and a blank for a controller.
const LOGIN: &str = "{{ $password := randAlpha 20 }}
apiVersion: v1
kind: Secret
metadata:
  name: login
stringData: {password: 'x{{ $password }}', url: 'db://x{{ $password }}@db', host: '{{ .Values.greeting }}', token: ''}";

fn set_that_reads_the_login() -> Value {
    let mut set = yaml(&stateful_set("db", 1, "whenDeleted: Delete"));
    set["spec"]["template"]["spec"]["containers"][0]["envFrom"] = json!([{"secretRef": {"name": "login"}}]);
    set
}

fn database(login: &str) -> Chart {
    Chart::settings("demo")
        .template("db", set_that_reads_the_login().to_string())
        .template("login", login)
        .template("unread", secret("unread", json!({})).to_string())
}

fn spec(greeting: &str) -> Value {
    json!({"wait": false, "helmValues": {"greeting": greeting}})
}

impl Stage {
    /// What must be the same once the data is taken back.
    fn data(&self) -> [Value; 4] {
        let [password, url] = ["password", "url"].map(|key| self.ns.secret_text("login", key).into());
        [self.await_uid("persistentvolumeclaims", "data-db-0"), self.uid("secrets", "login"), password, url]
    }

    fn uninstall_the_rest(&self) -> Value {
        let message = if self.in_job {
            self.uninstall();
            self.ns.await_event(APP, "Uninstalled")["message"].take()
        } else {
            let command =
                self.ns.job_runner(self.helm, &["uninstall", APP, "--prune-volumes=false", "-o", "json"]);
            command.run().reports(0, "Uninstalled")["message"].take()
        };
        wait_until("the pod to go", || self.ns.get("pods", "db-0").is_none());
        message
    }

    fn is_marked_as_kept(&self) -> [bool; 2] {
        [("secrets", "login"), ("persistentvolumeclaims", "data-db-0")]
            .map(|(resource, name)| self.ns.object(resource, name)["metadata"]["labels"][KEPT_LABEL] == APP)
    }
}

fn a_later_install_takes_the_data_back_with_its_password(stage: &Stage) {
    let (ns, chart) = (&stage.ns, database(LOGIN));
    stage.apply(&chart, spec("old"), 0, "Installed");
    let filling = json!({"stringData": {"token": "issued"}}).to_string();
    ns.kubectl(&["patch", "secret", "login", "--field-manager=issuer", "--type=merge", "-p", &filling]).ok();
    let before = stage.data();

    let command = format!("`kubectl delete -n {} pvc/data-db-0 secret/login`", ns.name);
    assert_contains!(stage.uninstall_the_rest(), command);
    assert_eq!((stage.is_marked_as_kept(), ns.get("secrets", "unread")), ([true; 2], None));

    stage.apply(&chart, spec("new"), 0, "Installed");
    assert_eq!((stage.data(), stage.is_marked_as_kept()), (before, [false; 2]));
    assert_eq!(["host", "token"].map(|key| ns.secret_text("login", key)), ["new", "issued"]);
    assert!(!stage.log().contains(&ns.secret_text("login", "password")));
}

fn the_password_outlasts_an_install_that_fails(stage: &Stage) {
    let chart = database(LOGIN);
    stage.apply(&chart, spec("old"), 0, "Installed");
    let before = stage.data();
    stage.uninstall_the_rest();

    let broken = chart.clone().template("bad", as_hook(&config_map("BAD", "{}"), "post-install"));
    stage.apply(&broken, spec("new"), 1, "HookFailed");
    for _ in 0..2 {
        stage.apply(&chart, merged(spec("new"), json!({"wait": true, "timeout": "2s"})), 1, "NotReady");
        assert_eq!(stage.data(), before);
    }
    stage.apply(&chart, spec("new"), 0, "Installed");
    assert_eq!((stage.data(), stage.is_marked_as_kept()), (before, [false; 2]));
}

fn the_password_of_a_hook_is_not_made_anew(stage: &Stage) {
    let chart = database(&as_hook(LOGIN, "pre-install"));
    stage.apply(&chart, spec("old"), 0, "Installed");
    let before = stage.data();
    assert_contains!(stage.uninstall_the_rest(), "secret/login");
    stage.apply(&chart, spec("old"), 0, "Installed");
    assert_eq!(stage.data(), before);
}

fn an_upgrade_that_drops_a_database_keeps_its_password(stage: &Stage) {
    let chart = database(LOGIN);
    stage.apply(&chart, spec("old"), 0, "Installed");
    let before = stage.data();
    stage.apply(&Chart::settings("demo"), spec("old"), 0, "Upgraded");
    assert_contains!(stage.log(), "Secret `login` is kept");
    assert_eq!((stage.is_marked_as_kept(), stage.ns.get("secrets", "unread")), ([true; 2], None));
    stage.apply(&chart, spec("old"), 0, "Upgraded");
    assert_eq!((stage.data(), stage.is_marked_as_kept()), (before, [false; 2]));
}

#[test]
fn a_password_in_another_step_is_kept_whichever_goes_first() {
    for order in [["login", "db"], ["db", "login"]] {
        let stage = Stage::alone(Helm::V4);
        let step = |name: &str| {
            let template = if name == "db" { set_that_reads_the_login().to_string() } else { LOGIN.into() };
            let chart = stage.server.publish(&Chart::empty(name).template("it", template));
            merged(spec("old"), json!({"release": {"name": name}, "chart": chart}))
        };
        let apply = |steps: Value| {
            stage.ns.run_manifest(stage.helm, "apply", helm_pipeline("p", json!({"pipeline": steps}))).ok()
        };
        apply(json!(order.map(step)));
        let before = stage.data();
        assert_contains!(apply(json!([])), "pvc/data-db-0", "secret/login");
        apply(json!(order.map(step)));
        assert_eq!(stage.data(), before, "{order:?}");
    }
}

#[test]
fn what_an_operator_runs_keeps_its_password_even_if_that_has_an_owner() {
    let stage = &Stage::alone(Helm::V4);
    let (ns, kind) = (&stage.ns, Widgets::new(&stage.ns, "a"));
    kind.install(ns, &["a"]);
    let chart = Chart::settings("demo").template("login", LOGIN).template("w", kind.widget("w", "{}"));
    stage.apply(&chart, spec("old"), 0, "Installed");
    let uid = stage.uid(&kind.resource(), "w");
    let owner =
        json!({"apiVersion": format!("{}/v1", kind.group), "kind": "Widget", "name": "w", "uid": uid});
    let owned = json!({"metadata": {"ownerReferences": [owner]}});
    let retaining = json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain"}}});
    ns.apply(merged(merged(set_that_reads_the_login(), retaining), owned.clone()));
    ns.patch("secrets", "login", owned);
    let before = stage.data();

    let said = ns.job_runner(stage.helm, &["uninstall", APP, "--prune-volumes=false"]).run().exits(0);
    assert_contains!(said, "pvc/data-db-0 secret/login");
    assert_contains!(ns.object("secrets", "login")["metadata"]["ownerReferences"], "Namespace");
    assert_eq!((stage.data(), stage.is_marked_as_kept()), (before, [true; 2]));
}
