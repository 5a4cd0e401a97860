//! Installing, upgrading and uninstalling.

use helm_job_tests::*;
use serde_json::json;

use super::{fixtures::*, stage::*};

on_both_helms!(
    a_release_is_a_real_helm_release,
    values_layer_in_order_and_a_removed_one_restores_the_default,
    scripts_run_around_changes_only,
    bad_input_names_its_cause_and_changes_nothing,
    release_settings_and_chart_hooks_are_honoured,
    a_manual_upgrade_is_not_taken_for_ours,
);

fn a_release_is_a_real_helm_release(helm: Helm) {
    let stage = Stage::alone(helm);
    let chart = Chart::settings("demo").with_deployment();
    let report = stage.command("apply", &chart, json!({})).run().reports(0, "Installed");
    assert_eq!(report["release"], json!({"name": APP, "namespace": stage.ns.name, "revision": 1}));
    assert_eq!(
        report["chart"],
        json!({"name": "demo", "version": "1.0.0", "appVersion": "9.1", "digest": sha256(&chart.archive())})
    );
    assert_eq!(stage.ns.object("deployments", "web")["status"]["availableReplicas"], 1);
    assert_contains!(stage.ns.helm(helm.other(), &["list"]).ok(), "demo-1.0.0", "deployed");

    stage.apply(&chart, json!({"helmValues": {"greeting": "hi"}}), 0, "Upgraded");
    stage.ns.helm(helm, &["rollback", APP, "1"]).ok();
    assert_eq!(stage.setting("greeting"), "hello");

    stage.uninstall();
    assert!(stage.ns.get("deployments", "web").is_none() && stage.ns.list("leases").is_empty());
    stage.command("uninstall", &chart, json!({})).run().reports(0, "Unchanged");
}

fn values_layer_in_order_and_a_removed_one_restores_the_default(helm: Helm) {
    let stage = Stage::alone(helm);
    let chart = Chart::settings("demo").file("values.yaml", "greeting: hello\ndropped: x\n");
    stage.ns.apply(secret("first", json!({"values.yaml": "{a: 1, b: 1, c: 1, d: 1}", "text": "a,b=$(c)\n"})));
    stage.ns.apply(config_map("second", "{other: '{b: 2, c: 2, d: 2}'}"));
    let spec = json!({
        "valuesFrom": [
            {"secretRef": {"name": "first", "key": "text"}, "targetPath": "deep.text"},
            {"secretRef": {"name": "first"}},
            {"configMapRef": {"name": "second", "key": "other"}},
            {"secretRef": {"name": "absent"}, "optional": true},
        ],
        "helmValuesYAML": "{c: 3, d: 3, dropped: null}",
        "helmValues": {"d": 4, "greeting": "hi", "deep": {"text": "loses"}},
    });
    stage.apply(&chart, spec, 0, "Installed");
    assert_eq!(
        yaml(&stage.setting("values")),
        json!({"a": 1, "b": 2, "c": 3, "d": 4, "greeting": "hi", "deep": {"text": "a,b=$(c)\n"}})
    );

    stage.apply(&chart, json!({}), 0, "Upgraded");
    assert_eq!(yaml(&stage.setting("values")), json!({"greeting": "hello", "dropped": "x"}));
}

fn scripts_run_around_changes_only(helm: Helm) {
    let stage = Stage::alone(helm);
    let chart = Chart::settings("demo");
    let script = |name| {
        let found =
            "$(kubectl -n \"$RELEASE_NAMESPACE\" get configmap \"$RELEASE_NAME\" --ignore-not-found -o name)";
        (name, format!("echo \"{name} {found}\" >>{}", stage.ns.path("log")))
    };
    let spec = serde_json::Value::from_iter(
        ["preInstall", "postInstall", "preUninstall", "postUninstall"].map(script),
    );
    stage.apply(&chart, spec.clone(), 0, "Installed");
    stage.apply(&chart, merged(spec.clone(), json!({"timeout": "1m"})), 0, "Unchanged");
    assert_eq!(stage.revisions(), ["deployed"]);

    // A failed postUninstall keeps the record, so that the next run does it again.
    let failing = merged(spec.clone(), json!({"postUninstall": "echo no luck; false; true"}));
    assert_contains!(
        stage.command("uninstall", &chart, failing).run().reports(1, "ScriptFailed")["message"],
        "postUninstall",
        "no luck"
    );
    stage.command("uninstall", &chart, spec).run().reports(0, "Uninstalled");
    assert_eq!(
        read(&stage.ns, "log"),
        "preInstall \npostInstall configmap/app\npreUninstall configmap/app\npostUninstall \n"
    );
}

fn bad_input_names_its_cause_and_changes_nothing(helm: Helm) {
    let stage = Stage::alone(helm);
    let chart = Chart::settings("demo");
    stage.apply(&chart, json!({}), 0, "Installed");
    for (spec, reason, expected) in [
        (json!({"helmValeus": {}}), "InvalidSpec", "did you mean `helmValues`"),
        (json!({"chart": {"version": 1.1}}), "InvalidSpec", "spec.chart.version must be a string"),
        (json!({"release": {"name": "a".repeat(54)}}), "InvalidSpec", "allows 53"),
        (json!({"helmValuesYAML": "a: b\nc: d: e"}), "InvalidSpec", "spec.helmValuesYAML:2"),
        (json!({"chart": {"name": "other"}}), "ChartNotFound", "no chart `other`"),
        (json!({"chart": {"version": "9.9.9"}}), "ChartNotFound", "the newest is 1.0.0"),
        (
            json!({"valuesFrom": [{"secretRef": {"name": "absent"}}]}),
            "ValuesNotFound",
            "/absent` does not exist",
        ),
    ] {
        assert_contains!(stage.refuses(&chart, spec, 2, reason), expected);
    }
    for template in ["{{ .Values.no.such }}", "kind: a: b"] {
        assert_contains!(
            stage.refuses(&chart.clone().template("broken", template), json!({}), 2, "RenderFailed"),
            "broken.yaml"
        );
    }
}

fn release_settings_and_chart_hooks_are_honoured(helm: Helm) {
    let (stage, elsewhere) = (Stage::alone(helm), Namespace::absent());
    let chart = Chart::settings("demo").template("hook", as_hook(&config_map("hooked", "{}"), "pre-install"));
    let spec = json!({"release": {"name": "other", "namespace": elsewhere.name, "maxHistory": 2}, "chartHooks": false});
    assert_contains!(stage.apply(&chart, spec.clone(), 2, "InvalidSpec"), "createNamespace");
    assert!(get_cluster_wide("namespaces", &elsewhere.name).is_none());

    let spec = merged(spec, json!({"release": {"createNamespace": true}}));
    stage.apply(&chart, spec.clone(), 0, "Installed");
    for _ in 0..2 {
        stage.command("apply", &chart, spec.clone()).args(&["--force"]).run().reports(0, "Upgraded");
    }
    assert_eq!(elsewhere.revisions("other"), ["superseded", "deployed"]);
    assert!(
        elsewhere.get("configmaps", "other").is_some() && elsewhere.get("configmaps", "hooked").is_none()
    );
}

fn a_manual_upgrade_is_not_taken_for_ours(helm: Helm) {
    let stage = Stage::alone(helm);
    let chart = Chart::settings("demo");
    stage.apply(&chart, json!({}), 0, "Installed");
    stage.plain_helm(helm, &chart, &["--set", "greeting=manual"]).ok();
    stage.apply(&chart, json!({}), 0, "Upgraded");
    assert_eq!(stage.setting("greeting"), "hello");
}

/// If this fails, every release that an earlier version wrote would get a new revision.
#[test]
fn the_stored_digest_of_inputs_never_changes() {
    let stage = Stage::alone(Helm::V4);
    let chart = Chart::empty("demo").template("map", config_map("map", "{}")).folder(&stage.ns);
    let lock = images_lock(&[]);
    let renderers = json!([{"patches": [{"patch": config_map("map", "{a: b}")}]}, {"exec": {"command": ["cat"]}}, {"imageLock": {"inline": lock}}]);
    let spec = json!({"chart": {"url": chart}, "helmValues": {"a": 1}, "preInstall": "true", "postRenderers": renderers});
    stage.apply_manifest(helm_chart(APP, spec), 0, "Installed");
    let labels = &stage.ns.object("secrets", "sh.helm.release.v1.app.v1")["metadata"]["labels"];
    assert_eq!(
        labels["plugin-helm-chart.kloudlite.github.com/inputs"],
        "1-189dbca241f917f6476ef197e1740716-534399e34d216761"
    );
}

#[test]
fn a_release_in_config_maps_is_refused_until_its_records_are_moved_as_the_hint_says() {
    let stage = Stage::alone(Helm::V4);
    let chart = Chart::settings("demo");
    stage.plain_helm(stage.helm, &chart, &[]).env("HELM_DRIVER", "configmap").ok();
    let before = stage.snapshot();
    let by_manifest =
        ["apply", "plan", "check", "uninstall"].map(|verb| stage.command(verb, &chart, json!({})));
    let by_name =
        ["rollback", "uninstall"].map(|verb| stage.ns.job_runner(stage.helm, &[verb, APP, "-o", "json"]));
    for command in by_manifest.into_iter().chain(by_name) {
        assert_contains!(command.run().reports(2, "InvalidSpec")["message"], "has its records in ConfigMaps");
    }
    let deletion = stage
        .ns
        .run_request(stage.helm, json!({"action": "Uninstall"}), stage.manifest(&chart, json!({})))
        .run();
    assert_contains!(deletion.reports(0, "Unchanged")["message"], "in ConfigMaps, and is left as it is");
    assert_eq!(stage.snapshot(), before);

    let message = stage.refuses(&chart, json!({}), 2, "InvalidSpec");
    cmd("bash", &["-euo", "pipefail", "-c", message.rsplit('`').nth(1).unwrap()]).ok();
    stage.apply(&chart, json!({}), 0, "Upgraded");
    assert_eq!(stage.revisions(), ["superseded", "deployed"]);
}

#[test]
fn an_account_that_may_not_list_config_maps_installs_and_an_unchanged_run_does_not_ask() {
    let stage = Stage::alone(Helm::V4);
    let front = ApiFront::start(&stage.ns);
    let chart = Chart::empty("demo").template("secret", secret("only", json!({})).to_string());
    for (reason, asks) in [("Installed", true), ("Unchanged", false)] {
        front.refuse("/configmaps");
        stage
            .command("apply", &chart, json!({}))
            .env("KUBECONFIG", &front.kubeconfig)
            .run()
            .reports(0, reason);
        assert_eq!(front.has_refused(), asks);
    }
}
