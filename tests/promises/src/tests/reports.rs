use super::{Promise::TrueReports, *};

#[test]
fn a_success_has_a_failed_record() {
    breaks(TrueReports, "reason-against-records reason:Installed", |script, broken| {
        let status = if broken { "failed" } else { "deployed" };
        script.command("apply", &report("a", "Succeeded", "Installed"), |it| it.revise("a", &[], status));
    });
}

#[test]
fn a_revision_is_another() {
    breaks(TrueReports, "revision-wrong", |script, broken| {
        let said = merged(
            report("a", "Succeeded", "Installed"),
            json!({"release": {"revision": 1 + u8::from(broken)}}),
        );
        script.command("apply", &said, |it| it.revise("a", &[], "deployed"));
    });
}

#[test]
fn up_to_date_lacks_an_object() {
    breaks(TrueReports, "up-to-date-but-missing", |script, broken| {
        script.install("a", &[settings("a", "one")]);
        if broken {
            script.by(Actor::Person).delete(&settings("a", "one"));
        }
        script.command("apply", &report("a", "Succeeded", "Unchanged"), |_| ());
    });
}

#[test]
fn a_reason_names_what_did_not_happen() {
    breaks(TrueReports, "reason-without-cause reason:ClusterUnreachable", |script, broken| {
        script.declare("a", &[], |it| it.is_sound = false);
        if !broken {
            script.trouble(true);
        }
        script.command("apply", &report("a", "Failed", "ClusterUnreachable"), |_| ());
    });
}

#[test]
fn a_scripts_last_words_are_missing() {
    breaks(TrueReports, "last-words-missing reason:ScriptFailed", |script, broken| {
        script.declare("a", &[], |it| (it.is_sound, it.spec) = (false, json!({"preInstall": LAST_WORDS})));
        let message = if broken { "warning 300" } else { LAST_WORDS };
        script.command(
            "apply",
            &merged(report("a", "Failed", "ScriptFailed"), json!({"message": message})),
            |_| (),
        );
    });
}

#[test]
fn plan_passes_what_apply_cannot_do() {
    breaks(TrueReports, "failure-unforeseen reason:ReleaseTooLarge", |script, broken| {
        script.declare("a", &[], |it| it.is_sound = false);
        let failure = report("a", "Failed", "ReleaseTooLarge");
        script.command(
            "plan",
            &if broken { report("a", "Succeeded", "Planned") } else { failure.clone() },
            |_| (),
        );
        script.command("apply", &failure, |_| ());
    });
}

#[test]
fn a_correction_changes_nothing() {
    breaks(TrueReports, "corrected-but-not", |script, broken| {
        let said = merged(report("a", "Succeeded", "Done"), json!({"drift": {"corrected": true}}));
        script.command("check", &said, |it| _ = (!broken).then(|| it.put(&settings("a", "one"))));
    });
}

#[test]
fn health_is_that_of_the_last_generation() {
    breaks(TrueReports, "done-before-ready", |script, broken| {
        let status = json!({"observedGeneration": if broken { "1" } else { "2" }});
        let widget =
            object("Widget", "widget", "a", json!({"metadata": {"generation": 2}, "status": status}));
        script.declare("a", &[], |it| it.spec = json!({"healthChecks": [{"kind": "Widget"}]}));
        script.apply("a", &[widget]);
    });
}

#[test]
fn the_exit_code_or_the_file_disagrees_with_the_reports() {
    let finish = |script: &mut Script, code, in_file: &str| {
        let id = script.start("apply");
        let stdout = report("a", "Failed", "ReleaseBusy").to_string();
        let report = json!({"outcome": in_file}).to_string();
        script.note(Event::Finished(Output { id, code: Some(code), stdout, report, ..Output::default() }));
    };
    breaks(TrueReports, "exit-code-wrong file:Failed", |script, broken| {
        finish(script, i32::from(!broken), "Failed")
    });
    breaks(TrueReports, "report-file-wrong file:Succeeded", |script, broken| {
        finish(script, 1, if broken { "Succeeded" } else { "Failed" });
    });
}

#[test]
fn list_gives_another_version() {
    breaks(TrueReports, "listing-wrong verb:list", |script, broken| {
        script.manage("a", &[], json!({}));
        let entry = merged(
            report("a", "", "Installed"),
            json!({"chart": {"version": if broken { "1.0.0" } else { "1.1.0" }}}),
        );
        script.command("list", &json!([entry]), |_| ());
    });
}

#[test]
fn ready_outlasts_its_release() {
    breaks(TrueReports, "ready-but-gone", |script, broken| {
        script.manage("a", &[], json!({}));
        script.by(Actor::PlainHelm).uninstall("a", &[]);
        if !broken {
            script.chart("a", json!({"status": {"conditions": [condition("Ready", "False", "Gone")]}}));
        }
        script.rest(Stage::Midway);
    });
}

#[test]
fn ready_hides_a_failed_revision() {
    breaks(TrueReports, "ready-but-failed", |script, broken| {
        script.manage("a", &[], json!({}));
        script.run("a", "Check", if broken { "Unchanged" } else { "RunnerDied" }, |script| {
            script.trouble(true);
            script.revise("a", &[], "failed");
        });
        script.rest(Stage::Midway);
    });
}

#[test]
fn healthy_outlasts_the_pods() {
    breaks(TrueReports, "healthy-but-not", |script, broken| {
        script.manage("a", &[object("Deployment", "web", "a", json!({}))], json!({}));
        let healthy = condition("Healthy", if broken { "True" } else { "False" }, "");
        script.chart("a", json!({"status": {"conditions": [healthy]}}));
        script.rest(Stage::Midway);
    });
}

#[test]
fn plain_helms_revision_is_not_noticed() {
    breaks(TrueReports, "change-unreported", |script, broken| {
        script.manage("a", &[], json!({}));
        script.by(Actor::PlainHelm).revise("a", &[], "deployed");
        let drifted = condition("Drifted", if broken { "False" } else { "True" }, "");
        script.chart(
            "a",
            json!({"status": {"conditions": [condition("Ready", "True", "Installed"), drifted]}}),
        );
        script.rest(Stage::Midway);
    });
}
