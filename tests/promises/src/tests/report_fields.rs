use super::{Promise::TrueReports, *};

type Story = fn(&mut Script, bool);

fn said(outcome: &str, reason: &str, fields: Value) -> Value {
    merged(report("a", outcome, reason), fields)
}

/// An install on the command line, whose report has these fields.
fn install(script: &mut Script, objects: &[Value], fields: Value) {
    script.declare("a", objects, |_| ());
    script
        .command("apply", &said("Succeeded", "Installed", fields), |it| it.revise("a", objects, "deployed"));
}

fn fail(script: &mut Script, reason: &str, fields: Value) {
    script.declare("a", &[], |it| it.is_sound = false);
    script.command("apply", &said("Failed", reason, fields), |_| ());
}

const STORIES: [(&str, Story); 23] = [
    ("version", |it, broken| install(it, &[], json!({"version": 1 + u8::from(broken)}))),
    ("outcome", |it, broken| fail(it, if broken { "Unchanged" } else { "HelmFailed" }, json!({}))),
    ("outcome", |script, broken| {
        script.declare("a", &[], |it| it.spec = json!({"approval": "Manual"}));
        let id = script.start_with("apply", if broken { &[] } else { &["--request"] });
        script.finish(id, &said("Succeeded", "AwaitingApproval", json!({"plan": {"revision": 0}})));
    }),
    ("reason", |script, broken| {
        let status = if broken { "failed" } else { "deployed" };
        script.command("apply", &report("a", "Succeeded", "Installed"), |it| it.revise("a", &[], status));
    }),
    ("message", |it, broken| {
        fail(it, "HelmFailed", json!({"message": if broken { "no" } else { "no\nhint: go" }}))
    }),
    ("retryable", |script, broken| {
        script.trouble(true);
        fail(script, "ClusterUnreachable", json!({"retryable": !broken}));
    }),
    ("release", |it, broken| install(it, &[], json!({"release": {"revision": 1 + u8::from(broken)}}))),
    ("chart", |it, broken| {
        install(it, &[], json!({"chart": {"version": if broken { "2.0.0" } else { "1.1.0" }}}))
    }),
    ("deployed", |script, broken| {
        script.install("a", &[]);
        let deployed =
            if broken { json!({"revision": 0}) } else { json!({"version": "1.1.0", "revision": 1}) };
        fail(script, "HelmFailed", json!({"deployed": deployed}));
    }),
    ("following", |it, broken| install(it, &[], json!({"following": {"isUnknown": broken}}))),
    ("cluster", |it, broken| install(it, &[], json!({"cluster": broken.then(|| json!({"server": "far"}))}))),
    ("crdsApplied", |it, broken| install(it, &[], json!({"crdsApplied": u8::from(broken)}))),
    ("imagesPinned", |it, broken| install(it, &[], json!({"imagesPinned": u8::from(broken)}))),
    ("durationMs", |it, broken| install(it, &[], json!({"durationMs": if broken { 60_000 } else { 5 }}))),
    ("warnings", |script, broken| {
        let pod = json!({"spec": {"nodeSelector": {DEPRECATED_LABEL: "linux"}}});
        let web = object("Deployment", "web", "a", json!({"spec": {"template": pod}}));
        install(script, &[web], json!({"warnings": [if broken { "" } else { DEPRECATED_LABEL }]}));
    }),
    ("drift", |script, broken| {
        script.install("a", &[settings("a", "one")]);
        script.by(Actor::Person).put(&settings("a", "two"));
        let drift = (!broken).then(|| json!({"message": "it differs"}));
        script.command("check", &said("Succeeded", "Unchanged", json!({"drift": drift})), |_| ());
    }),
    ("drift", |script, broken| {
        script.install("a", &[settings("a", "one")]);
        let drift = broken.then(|| json!({"message": "it differs"}));
        script.command("check", &said("Succeeded", "Unchanged", json!({"drift": drift})), |_| ());
    }),
    ("health", |script, broken| {
        let health = json!({"healthy": broken, "message": "web is down"});
        install(script, &[object("Deployment", "web", "a", json!({}))], json!({"health": health}));
    }),
    ("plan", |script, broken| {
        script.manage("a", &[], json!({}));
        let plan = json!({"plan": {"revision": u8::from(!broken)}, "requestVersion": 1});
        let pod = pod_ending_with(said("Succeeded", "AwaitingApproval", plan));
        script.run("a", "Apply", "AwaitingApproval", |it| _ = it.put(&pod));
    }),
    ("contents", |script, broken| {
        let pod = object(
            "Pod",
            "web",
            "a",
            json!({"apiVersion": "v1", "spec": {"containers": [{"image": "web:1"}]}}),
        );
        let images = Vec::from_iter((!broken).then_some("web:1"));
        install(script, &[pod], json!({"contents": {"revision": 1, "images": images, "apis": ["v1/Pod"]}}));
    }),
    ("rolledBackTo", |it, broken| install(it, &[], json!({"rolledBackTo": broken.then_some(1)}))),
    ("runs", |script, broken| {
        let annotations =
            json!({format!("{PRODUCT}/report"): report("a", "Succeeded", "Installed").to_string()});
        let input = json!({"kind": "Secret", "metadata": {"name": "input", "annotations": annotations}});
        script.by(Actor::Job("pod".into())).put(&input);
        let summary =
            json!({"outcome": "Succeeded", "runs": {"succeeded": u8::from(!broken)}, "requestVersion": 1});
        script.by(Actor::Cluster).put(&pod_ending_with(summary));
    }),
    ("requestVersion", |script, broken| {
        let report = said("Succeeded", "Installed", json!({"requestVersion": u8::from(!broken)}));
        script.by(Actor::Cluster).put(&pod_ending_with(report));
    }),
];

#[test]
fn each_field_is_caught_when_it_is_untrue() {
    for (field, story) in STORIES {
        breaks(TrueReports, &format!("field-wrong field:{field}"), story);
    }
    let mut fields = Vec::from(STORIES.map(|(field, _)| field));
    fields.dedup();
    assert_eq!(fields, judged().report_fields);
}

#[test]
fn a_diff_names_another_step_member_or_plan() {
    for field in ["step", "member", "stepPlan"] {
        breaks(TrueReports, &format!("field-wrong field:{field}"), |script, broken| {
            let noted =
                json!({format!("{}/membership", crate::PRODUCT): r#"{"step": "it", "member": "it"}"#});
            script.chart("a", json!({"metadata": {"annotations": noted}}));
            script.put(&json!({"kind": "HelmPipeline", "metadata": {"name": "p"}, "status": {"steps": [{"plan": "it"}]}}));
            let fields = json!({field: if broken { "other" } else { "it" }});
            script.command("diff", &said("Succeeded", "Unchanged", fields), |_| ());
        });
    }
}

#[test]
fn a_field_that_nothing_judges_is_a_finding() {
    breaks(TrueReports, "field-wrong field:novel", |script, broken| {
        install(script, &[], if broken { json!({"novel": 1}) } else { json!({}) });
    });
}
