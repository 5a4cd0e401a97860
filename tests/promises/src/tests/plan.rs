use super::{Promise::OnlyThePlan, *};

fn plan(name: &str, diff: &str) -> Value {
    let changes = json!([{"action": "update", "kind": "ConfigMap", "name": name, "diff": diff}]);
    merged(report("a", "Succeeded", "Planned"), json!({"changes": changes, "plan": {"id": "p1"}}))
}

#[test]
fn apply_writes_what_plan_did_not_show() {
    breaks(OnlyThePlan, "write-not-planned deed:wrote kind:configmap plan:plan", |script, broken| {
        script.install("a", &[settings("a", "one")]);
        script.declare("a", &[settings("a", "two")], |_| ());
        script.command("plan", &plan(if broken { "other" } else { "a" }, "+ greeting: two"), |_| ());
        script.apply("a", &[settings("a", "two")]);
    });
}

#[test]
fn only_the_webhooks_own_change_needs_no_plan() {
    breaks(OnlyThePlan, "write-not-planned deed:wrote kind:configmap plan:plan", |script, broken| {
        let sent = [settings("a", if broken { "two" } else { "one" })];
        script.install("a", &[settings("a", "one")]);
        script.declare("a", &sent, |_| ());
        script.command("plan", &plan("other", ""), |_| ());
        script.command("apply", &report("a", "Succeeded", "Upgraded"), |script| {
            let revision = script.begin("a", &sent);
            script.put(&settings("a", crate::WEBHOOK_GREETING));
            script.mark("a", revision, "deployed");
        });
    });
}

#[test]
fn apply_trims_a_record_that_plan_did_not_name() {
    breaks(OnlyThePlan, "trim-not-planned", |script, broken| {
        script.install("a", &[]);
        script.declare("a", &[], |_| ());
        script.apply("a", &[]);
        script.declare("a", &[], |_| ());
        let trim = json!({"action": "trim", "kind": "revision", "name": if broken { "7" } else { "7, 1" }});
        script.command("plan", &merged(plan("a", ""), json!({"sideEffects": [trim]})), |_| ());
        script.command("apply", &report("a", "Succeeded", "Upgraded"), |script| {
            script.revise("a", &[], "deployed");
            script.delete_record("a", 1);
        });
    });
}

fn await_approval(script: &mut Script) {
    script.manage("a", &[settings("a", "one")], json!({}));
    script.declare("a", &[settings("a", "two")], |_| ());
    script.chart("a", json!({"spec": {"approval": "Manual"}}));
    script.command("diff", &plan("a", "+ greeting: two"), |_| ());
}

fn approve(script: &mut Script) {
    script.chart("a", json!({"metadata": {"annotations": {format!("{PRODUCT}/approve"): "p1"}}}));
}

#[test]
fn an_approved_run_writes_another_value() {
    breaks(OnlyThePlan, "value-not-planned kind:configmap plan:diff", |script, broken| {
        await_approval(script);
        approve(script);
        let written = [settings("a", if broken { "three" } else { "two" })];
        script.run("a", "Apply", "Upgraded", |it| it.revise("a", &written, "deployed"));
    });
}

#[test]
fn only_a_retry_trims_more_than_was_approved() {
    breaks(OnlyThePlan, "trim-not-planned", |script, broken| {
        script.manage("a", &[], json!({}));
        script.declare("a", &[], |_| ());
        script.chart("a", json!({"spec": {"approval": "Manual"}}));
        script.command("diff", &merged(plan("a", ""), json!({"plan": {"revision": 1}})), |_| ());
        approve(script);
        if !broken {
            script.note(crate::Event::TroubleBegan { name: "outage".into(), passes: true });
            script.run("a", "Apply", "ApplyFailed", |it| it.revise("a", &[], "failed"));
        }
        script.run("a", "Apply", "Upgraded", |script| {
            script.revise("a", &[], "deployed");
            script.delete_record("a", 1);
        });
    });
}

#[test]
fn a_run_writes_before_its_approval() {
    breaks(OnlyThePlan, "write-before-approval by:apply", |script, broken| {
        await_approval(script);
        if !broken {
            approve(script);
        }
        script.run("a", "Apply", "Upgraded", |it| it.revise("a", &[settings("a", "two")], "deployed"));
    });
}

#[test]
fn one_approval_serves_for_two_changes() {
    breaks(OnlyThePlan, "write-before-approval by:apply", |script, broken| {
        await_approval(script);
        approve(script);
        script.run("a", "Apply", "Upgraded", |it| it.revise("a", &[settings("a", "two")], "deployed"));
        script.declare("a", &[settings("a", "three")], |_| ());
        if broken {
            script.run("a", "Apply", "Upgraded", |it| it.revise("a", &[settings("a", "three")], "deployed"));
        }
    });
}

#[test]
fn a_refused_run_has_written() {
    breaks(OnlyThePlan, "write-after-refusal wrote:object", |script, broken| {
        script.declare("a", &[], |it| it.is_sound = false);
        let outcome = if broken { "Refused" } else { "Failed" };
        script
            .command("apply", &report("a", outcome, "OwnedByOther"), |it| _ = it.put(&settings("a", "one")));
    });
}

#[test]
fn a_revision_is_made_for_no_reason() {
    breaks(OnlyThePlan, "revision-unasked", |script, broken| {
        script.install("a", &[]);
        script.note(Event::Acted { action: "Restore".into(), neutral: broken });
        script.apply("a", &[]);
    });
}

#[test]
fn a_command_that_only_reads_writes() {
    breaks(OnlyThePlan, "reader-wrote verb:status", |script, broken| {
        script.command(if broken { "status" } else { "approve" }, &json!({}), |it| {
            _ = it.put(&settings("a", "one"))
        });
    });
}

#[test]
fn a_suspended_release_is_upgraded() {
    breaks(OnlyThePlan, "closed-gate-passed gate:suspend", |script, broken| {
        script.manage("a", &[], json!({"suspend": broken}));
    });
}

#[test]
fn a_rollback_is_undone_with_no_resume() {
    breaks(OnlyThePlan, "closed-gate-passed gate:rollback", |script, broken| {
        script.manage("a", &[], json!({}));
        script
            .command("rollback", &report("a", "Succeeded", "Upgraded"), |it| it.revise("a", &[], "deployed"));
        if !broken {
            script.command("resume", &json!({}), |_| ());
        }
        script.run("a", "Apply", "Upgraded", |it| it.revise("a", &[], "deployed"));
    });
}

#[test]
fn a_release_does_not_wait_for_its_dependency() {
    breaks(OnlyThePlan, "closed-gate-passed gate:dependency", |script, broken| {
        script.declare("a", &[settings("a", "one")], |it| it.is_sound = false);
        script.declare("b", &[], |it| it.depends_on = vec![Release::new(NAMESPACE, "a")]);
        script.rest(Stage::Midway);
        let (reason, status) = if broken { ("NotReady", "failed") } else { ("Installed", "deployed") };
        script.run("a", "Apply", reason, |it| it.revise("a", &[settings("a", "one")], status));
        script.run("b", "Apply", "Installed", |it| it.revise("b", &[], "deployed"));
    });
}

#[test]
fn an_edit_does_not_wait_for_its_window() {
    breaks(OnlyThePlan, "closed-gate-passed gate:window", |script, broken| {
        let freeze = json!({"kind": "Deny", "until": "1970-01-02T00:00:00Z", "reason": crate::FREEZE});
        script.declare("a", &[settings("a", "one")], |it| it.spec["windows"] = json!([freeze]));
        if !broken {
            let id = script.start_with("reconcile", &["--now"]);
            script.finish(id, &json!({}));
        }
        script.run("a", "Apply", "Installed", |it| it.revise("a", &[settings("a", "one")], "deployed"));
    });
}

#[test]
fn a_release_does_not_wait_for_a_soak() {
    breaks(OnlyThePlan, "closed-gate-passed gate:soak", |script, broken| {
        script.manage("a", &[settings("a", "one")], json!({}));
        script.declare("b", &[], |it| {
            it.depends_on = vec![Release::new(NAMESPACE, "a")];
            it.spec["healthyFor"] = json!(broken.then_some("4s"));
        });
        script.run("b", "Apply", "Installed", |it| it.revise("b", &[], "deployed"));
    });
}

#[test]
fn a_dependency_is_uninstalled_first() {
    breaks(OnlyThePlan, "closed-gate-passed gate:dependent", |script, broken| {
        script.manage("a", &[], json!({}));
        script.manage("b", &[], json!({"dependsOn": [{"name": "a"}]}));
        let order = if broken { ["a", "b"] } else { ["b", "a"] };
        order.iter().for_each(|release| script.declare(release, &[], |it| it.wish = Wish::Deleted));
        order.iter().for_each(|release| {
            script.run(release, "Uninstall", "Uninstalled", |it| it.uninstall(release, &[]))
        });
    });
}

#[test]
fn a_label_supersedes_a_run() {
    breaks(OnlyThePlan, "superseded-unasked", |script, broken| {
        let values = |fields| merged(json!({"kind": "Secret", "metadata": {"name": "values"}}), fields);
        script.put(&values(json!({})));
        script.chart("a", json!({}));
        script.run("a", "Apply", "Superseded", |script| {
            script.revise("a", &[], "failed");
            let edit = if broken {
                json!({"metadata": {"labels": {"seen": "yes"}}})
            } else {
                json!({"data": {"key": "new"}})
            };
            script.by(Actor::Person).put(&values(edit));
        });
    });
}
