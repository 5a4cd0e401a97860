use super::{Promise::ItEnds, *};

#[test]
fn a_failed_run_trims_the_last_good_revision() {
    breaks(ItEnds, "last-good-trimmed", |script, broken| {
        script.manage("a", &[], json!({}));
        script.declare("a", &[], |it| it.is_sound = false);
        script.run("a", "Apply", "TestFailed", |it| it.revise("a", &[], "deployed"));
        script.run("a", "Apply", "TestFailed", |script| {
            script.revise("a", &[], "deployed");
            script.delete_record("a", if broken { 1 } else { 2 });
        });
    });
}

#[test]
fn a_good_revision_that_only_the_history_tells_of_is_trimmed() {
    breaks(ItEnds, "last-good-trimmed", |script, broken| {
        script.manage("a", &[], json!({}));
        script.declare("a", &[], |_| {});
        script.chart("a", json!({"status": {"lastRun": {"number": 999, "action": "Apply", "result": null}}}));
        script.by(Actor::Job("pod".into())).revise("a", &[], "deployed");
        script.chart("a", json!({"status": {"history": [{"reason": "Upgraded", "revision": 2}]}}));
        script.declare("a", &[], |it| it.is_sound = false);
        script.run("a", "Apply", "TestFailed", |script| {
            script.revise("a", &[], "deployed");
            script.delete_record("a", if broken { 2 } else { 1 });
        });
    });
}

#[test]
fn a_passing_trouble_stalls_a_helm_chart() {
    breaks(ItEnds, "stalled-by-passing-trouble reason:Unauthorized", |script, broken| {
        script.declare("a", &[], |_| ());
        script.trouble(broken);
        script.run("a", "Apply", "Unauthorized", |_| ());
    });
}

#[test]
fn failed_installs_pile_up() {
    breaks(ItEnds, "history-over-limit run:install", |script, broken| {
        script
            .declare("a", &[], |it| (it.is_sound, it.spec) = (false, json!({"release": {"maxHistory": 2}})));
        for revision in 1..=3 {
            script.run("a", "Apply", "NotReady", |script| {
                script.revise("a", &[], "failed");
                if revision == 3 && !broken {
                    script.delete_record("a", 1);
                }
            });
        }
    });
}

#[test]
fn a_superseded_upgrade_is_never_rolled_back() {
    breaks(ItEnds, "rollback-missing", |script, broken| {
        script.manage("a", &[], json!({"onFailure": "Rollback"}));
        script.declare("a", &[], |it| it.is_sound = false);
        script.run("a", "Apply", "Superseded", |script| {
            script.revise("a", &[], "failed");
            script.chart("a", json!({"spec": {"chart": "newer"}}));
        });
        if broken {
            script.run("a", "Apply", "ChartNotFound", |_| ());
        } else {
            script.run("a", "Apply", "RolledBack", |it| it.revise("a", &[], "deployed"));
        }
    });
}

#[test]
fn a_sound_spec_stays_unready() {
    breaks(ItEnds, "sound-spec-not-ready reason:ImmutableField", |script, broken| {
        script.declare("a", &[], |it| it.excuses.extend((!broken).then(|| "ImmutableField".into())));
        script.chart("a", json!({"status": {"conditions": [condition("Ready", "False", "ImmutableField")]}}));
        script.rest(Stage::Mended);
    });
}

/// With `objects`, the uninstall is done.
fn delete(script: &mut Script, objects: Option<&[Value]>) {
    script.manage("a", &[settings("a", "one")], json!({}));
    script.declare("a", &[], |it| it.wish = Wish::Deleted);
    let Some(objects) = objects else { return script.run("a", "Uninstall", "HookFailed", |_| ()) };
    script.run("a", "Uninstall", "Uninstalled", |it| it.uninstall("a", objects));
    let chart = script.chart("a", json!({}));
    script.delete(&chart);
}

#[test]
fn a_deletion_does_not_finish() {
    breaks(ItEnds, "deletion-stuck reason:HookFailed", |script, broken| {
        delete(script, (!broken).then_some(&[settings("a", "one")]));
        script.rest(Stage::Deleted);
    });
}

#[test]
fn an_object_outlasts_its_release() {
    breaks(ItEnds, "object-left-behind kind:configmap", |script, broken| {
        delete(script, Some(&Vec::from_iter((!broken).then(|| settings("a", "one")))));
        script.rest(Stage::Deleted);
    });
}

#[test]
fn a_grant_outlasts_its_run() {
    breaks(ItEnds, "left-behind kind:clusterrolebinding", |script, broken| {
        let labels = json!({format!("{PRODUCT}/granted-to"): "a"});
        let grant = json!({"kind": "ClusterRoleBinding", "metadata": {"name": "grant", "labels": labels}});
        script.by(Actor::Operator).put(&grant);
        script.manage("a", &[], json!({}));
        if !broken {
            script.delete(&grant);
        }
        script.rest(Stage::Mended);
    });
}

#[test]
fn a_killed_runs_record_stays_pending() {
    breaks(ItEnds, "record-unfinished status:pending-upgrade", |script, broken| {
        script.declare("a", &[], |_| ());
        script.by(Actor::Job("killed".into())).revise(
            "a",
            &[],
            if broken { "pending-upgrade" } else { "failed" },
        );
        script.apply("a", &[]);
        script.rest(Stage::Mended);
    });
}

#[test]
fn a_command_never_exits() {
    breaks(ItEnds, "command-hung verb:apply", |script, broken| {
        let id = script.start("apply");
        if !broken {
            script.trouble(true);
        }
        script.note(Event::Finished(Output { id, code: None, ..Output::default() }));
    });
}
