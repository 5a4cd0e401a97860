//! A release's export.

use helm_job_tests::*;
use serde_json::{Value, json};

use super::{fixtures::*, stage::*};

every_way!(an_export_is_exact_owns_only_itself_and_goes_with_its_release);

fn an_export_is_exact_owns_only_itself_and_goes_with_its_release(stage: &Stage) {
    const AWKWARD: &str = "a \"b\" 'c'\nd: #e\n";
    stage.ns.apply(secret("source", json!({"key": AWKWARD})));
    let exporting = |name: &str, template: &str| -> Value {
        merged(
            stage.manifest(&Chart::settings("demo"), json!({})),
            json!({"export": {"viaSecret": name, "template": template}}),
        )
    };
    let template = "password: {{ secret \"source/key\" }}\ngreeting: \"{{ config (printf \"%s/greeting\" .HelmReleaseName) }}!\"";
    stage.apply_manifest(exporting("first", template), 0, "Installed");
    assert_eq!(
        [stage.ns.secret_text("first", "password"), stage.ns.secret_text("first", "greeting")],
        [AWKWARD, "hello!"]
    );

    let before = ["first", "source"].map(|name| stage.ns.object("secrets", name));
    assert_contains!(
        stage.apply_manifest(exporting("first", "a: {{ secret \"source/absent\" }}"), 1, "ExportFailed"),
        "no key `absent`"
    );
    assert_contains!(
        stage.apply_manifest(exporting("source", template), 1, "ExportFailed"),
        "is not the export of"
    );
    assert_eq!(before, ["first", "source"].map(|name| stage.ns.object("secrets", name)));

    if !stage.in_job {
        let plan = |name| {
            stage.ns.run_manifest(stage.helm, "plan", exporting(name, template)).args(&["--exit-code"]).run()
        };
        plan("first").reports(0, "Unchanged");
        plan("source").reports(1, "ExportFailed");
        assert_contains!(
            plan("second").reports(4, "Planned")["message"],
            "1 to create, 0 to update, 1 to delete"
        );
    }
    stage.apply_manifest(exporting("second", template), 0, "Unchanged");
    assert!(stage.ns.get("secrets", "first").is_none() && stage.ns.get("secrets", "second").is_some());
    stage.uninstall();
    assert!(stage.ns.get("secrets", "second").is_none() && stage.ns.get("secrets", "source").is_some());
}
