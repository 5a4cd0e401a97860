use super::{Promise::TrueReports, *};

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

/// A release that is installed and Ready, and then has this condition beside or in place of that.
fn show(script: &mut Script, shown: Value) {
    let ready = condition("Ready", "True", "Installed");
    let conditions = if shown["type"] == "Ready" { json!([shown]) } else { json!([ready, shown]) };
    script.chart("a", json!({"status": {"conditions": conditions}}));
    script.rest(Stage::Midway);
}

#[test]
fn each_condition_is_caught_when_it_holds_with_no_cause() {
    let all = [
        ("Reconciling", "reconciling-wrong"),
        ("Stalled", "stalled-wrong"),
        ("JobCreated", "job-created-wrong"),
        ("Drifted", "drifted-but-not"),
    ];
    for (kind, check) in all {
        breaks(TrueReports, check, |script, broken| {
            script.manage("a", &[], json!({}));
            show(script, condition(kind, if broken { "True" } else { "False" }, ""));
        });
    }
}

#[test]
fn a_release_that_is_there_is_said_to_be_missing() {
    breaks(TrueReports, "missing-but-there", |script, broken| {
        script.manage("a", &[], json!({}));
        show(script, condition("Ready", "False", if broken { "ReleaseMissing" } else { "Queued" }));
    });
}

#[test]
fn a_job_that_succeeded_is_not_completed() {
    breaks(TrueReports, "job-completed-wrong", |script, broken| {
        script.manage("a", &[], json!({}));
        let report = merged(report("a", "Succeeded", "Unchanged"), json!({"requestVersion": 1}));
        script.run("a", "Apply", "Unchanged", |it| _ = it.put(&pod_ending_with(report)));
        show(script, condition("JobCompleted", if broken { "False" } else { "True" }, ""));
    });
}

#[test]
fn unhealthy_outlasts_a_recovery() {
    breaks(TrueReports, "unhealthy-but-up", |script, broken| {
        let status =
            json!({"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "availableReplicas": 1});
        let web = object("Deployment", "web", "a", json!({"spec": {"replicas": 1}, "status": status}));
        script.manage("a", &[web], json!({}));
        let healthy = condition("Healthy", if broken { "False" } else { "True" }, "");
        show(script, merged(healthy, json!({"message": "Deployment `web` has no pod"})));
    });
}

#[test]
fn a_condition_that_nothing_judges_is_a_finding() {
    breaks(TrueReports, "condition-not-judged", |script, broken| {
        script.manage("a", &[], json!({}));
        show(script, condition(if broken { "Novel" } else { "Healthy" }, "True", ""));
    });
}
