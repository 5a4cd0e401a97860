use super::{Promise::TrueReports, *};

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
            &merged(
                report("a", "Failed", "ScriptFailed"),
                json!({"message": format!("{message}\nhint: go on")}),
            ),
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
