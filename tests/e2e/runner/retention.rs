//! Which records `maxHistory` spares, and a record that will not fit.

use helm_job_tests::*;
use serde_json::json;

use super::{fixtures::*, stage::*};

alone!(
    retries_do_not_trim_the_last_revision_that_worked,
    failed_installs_are_trimmed_but_for_those_with_objects_to_remove,
);

fn retries_do_not_trim_the_last_revision_that_worked(stage: &Stage) {
    let chart = Chart::settings("demo");
    let spec = |greeting: &str, script: &str| json!({"release": {"maxHistory": 2}, "helmValues": {"greeting": greeting}, "postInstall": script});
    stage.apply(&chart, spec("good", ""), 0, "Installed");
    for _ in 0..3 {
        stage.apply(&chart, spec("bad", "false"), 1, "ScriptFailed");
        assert_eq!(stage.revisions(), ["superseded", "deployed"]);
    }
    stage.ns.job_runner(stage.helm, &["rollback", APP]).ok();
    assert_eq!(stage.setting("greeting"), "good");

    stage.apply(&chart, spec("better", ""), 0, "Upgraded");
    let plan = stage.command("plan", &chart, spec("best", "")).run().reports(0, "Planned");
    assert_eq!([&plan["sideEffects"][0]["action"], &plan["sideEffects"][0]["name"]], ["trim", "5"]);
}

fn failed_installs_are_trimmed_but_for_those_with_objects_to_remove(stage: &Stage) {
    let chart = Chart::settings("demo");
    let broken = chart.clone().template("bad", as_hook(&config_map("BAD", "{}"), "post-install"));
    let spec = json!({"release": {"maxHistory": 2}});
    stage.apply(&broken.clone().template("extra", config_map("extra", "{}")), spec.clone(), 1, "HookFailed");
    for _ in 0..3 {
        stage.apply(&broken, spec.clone(), 1, "HookFailed");
        assert_eq!(stage.revisions().len(), 2);
    }
    stage.apply(&chart, spec, 0, "Installed");
    assert_eq!((stage.ns.get("configmaps", "extra"), stage.revisions().len()), (None, 2));
}

#[test]
fn a_record_that_will_not_fit_is_refused_before_any_write_and_one_that_just_fits_is_not() {
    let stage = Stage::alone(Helm::V4);
    let widgets = Widgets::new(&stage.ns, "large");
    let with_noise = |lines: u32| {
        let noise: String =
            (0..lines).map(|number| sha256(&number.to_be_bytes()).replace("sha256:", "")).collect();
        Chart::settings("demo").file("crds/widgets.yaml", widgets.crd_yaml(&["a"])).file("noise", noise)
    };
    let too_large = with_noise(17_200);
    assert_contains!(
        stage.plain_helm(Helm::V4, &too_large, &["--skip-crds"]).run().exits(1).stderr,
        "Too long"
    );
    let spec = json!({"preInstall": "kubectl create configmap ran"});
    assert_contains!(
        stage.command("plan", &too_large, spec.clone()).run().reports(1, "ReleaseTooLarge")["message"],
        "1 MiB"
    );
    stage.refuses(&too_large, spec, 1, "ReleaseTooLarge");
    assert_eq!((widgets.live(), stage.ns.get("configmaps", "ran")), (None, None));

    stage.apply(&with_noise(16_700), json!({}), 0, "Installed");
}
