//! `check`: live objects against their release.

use helm_job_tests::*;
use serde_json::{Value, json};

use super::{fixtures::*, stage::*};

on_both_helms!(
    check_names_what_differs_and_corrects_only_if_asked,
    check_follows_the_range_only_if_asked_and_spares_a_manual_fix
);

fn check_names_what_differs_and_corrects_only_if_asked(helm: Helm) {
    let stage = Stage::alone(helm);
    let random = "apiVersion: v1\nkind: Secret\nmetadata: {name: random}\nstringData: {password: 'x{{ randAlpha 20 }}' }";
    let chart = Chart::settings("demo")
        .with_deployment()
        .template("random", random)
        .template("gone", config_map("gone", "{}"));
    let check = |drift: Value| {
        stage.command("check", &chart, json!({"drift": drift})).run().reports(0, "Unchanged")["drift"].take()
    };
    stage.apply(&chart, json!({"wait": false}), 0, "Installed");
    stage.ns.patch("configmaps", APP, json!({"metadata": {"labels": {"added": "by-someone"}}}));
    assert_eq!(check(json!({})), Value::Null);

    let password = stage.ns.secret_text("random", "password");
    stage.ns.patch("secrets", "random", json!({"stringData": {"password": "changed"}}));
    stage.ns.patch("deployments", "web", json!({"spec": {"replicas": 0}}));
    stage.ns.delete("configmaps", "gone");
    let before = stage.snapshot();
    assert_contains!(
        check(json!({}))["message"],
        "Secret `random` differs at /data/password",
        "Deployment `web` differs at /spec/replicas",
        "ConfigMap `gone` is missing"
    );
    assert_eq!((check(json!({"mode": "Ignore"})), stage.snapshot()), (Value::Null, before));

    let keeps_key = json!({"mode": "Correct", "ignore": [{"kind": "Secret", "paths": ["/data/password"]}, {"kind": "Deployment"}]});
    stage.ns.patch(
        "secrets",
        "random",
        json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "someone"}}}),
    );
    assert_eq!(
        (check(keeps_key)["corrected"].take(), stage.ns.secret_text("random", "password")),
        (json!(true), "changed".into())
    );

    let correct = json!({"mode": "Correct", "ignore": [{"kind": "Deployment", "paths": ["/spec/replicas"]}]});
    assert_eq!(check(correct.clone())["corrected"], true);
    assert_eq!(
        (
            stage.ns.secret_text("random", "password"),
            &stage.ns.object("deployments", "web")["spec"]["replicas"]
        ),
        (password, &json!(0))
    );
    assert!(
        stage.ns.get("configmaps", "gone").is_some()
            && check(correct).is_null()
            && stage.revisions() == ["deployed"]
    );
}

fn check_follows_the_range_only_if_asked_and_spares_a_manual_fix(helm: Helm) {
    let stage = Stage::alone(helm);
    let chart = Chart::settings("demo");
    stage.apply(&chart, json!({}), 0, "Installed");
    for version in ["1.1.0", "2.0.0"] {
        stage.server.publish(&chart.clone().version(version));
    }
    let check = |policy, mode, reason| {
        let spec = json!({"chart": {"version": "1.x", "upgradePolicy": policy}, "drift": {"mode": mode}});
        let report = stage.command("check", &chart, spec).run().reports(0, reason);
        assert_eq!(report["chart"]["latestVersion"], "2.0.0");
        stage.setting("version")
    };
    assert_eq!(check("OnChange", "Report", "Unchanged"), "1.0.0");
    assert_eq!(check("Newest", "Report", "Upgraded"), "1.1.0");
    stage.ns.helm(helm, &["rollback", APP, "1"]).ok();
    assert_eq!(check("Newest", "Report", "Unchanged"), "1.0.0");
    assert_eq!(check("Newest", "Correct", "Upgraded"), "1.1.0");
}
