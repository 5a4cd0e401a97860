//! A block that ends a document, which Helm 4 cuts for its post-renderer. `post_renderers.rs` tries every spelling.

use helm_job_tests::*;
use serde_json::{Value, json};

use super::{fixtures::*, stage::*};

/// The first of two documents, whose key `text` is last.
fn with_block(name: &str, text: &str) -> String {
    format!("{}---\n# more\n", config_map(name, &format!("\n  text: |\n    {text}")))
}

fn text(stage: &Stage, name: &str) -> Value {
    stage.ns.object("configmaps", name)["data"]["text"].take()
}

#[test]
fn what_lookup_renders_keeps_its_line_break_while_the_charts_kinds_are_not_served() {
    let stage = Stage::alone(Helm::V4);
    let kind = Widgets::new(&stage.ns, "a");
    stage.ns.apply(config_map("found", "{}"));
    let looked_up = with_block("looked-up", "key");
    let looked_up =
        format!("{{{{ if lookup `v1` `ConfigMap` .Release.Namespace `found` }}}}\n{looked_up}{{{{ end }}}}");
    let metadata_last =
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: noted\n  annotations:\n    a: |\n      b";
    let chart = Chart::empty("demo")
        .template("crd", kind.crd_yaml(&[]))
        .template("widget", kind.widget("w", "{}"))
        .template("noted", metadata_last)
        .subchart(&Chart::empty("part").template("looked-up", looked_up));
    assert_contains!(stage.command("plan", &chart, json!({})).ok(), r"text: |\n");
    stage.apply(&chart, json!({"wait": false}), 0, "Installed");
    assert_eq!(text(&stage, "looked-up"), "key\n");
    assert_eq!(stage.ns.object("configmaps", "noted")["metadata"]["annotations"]["a"], "b\n");
}

#[test]
fn only_a_chart_with_a_final_block_is_rendered_twice() {
    let stage = Stage::alone(Helm::V4);
    let helm =
        script(&stage.ns, "counted", &format!(r#"echo "$1" >>{}; exec helm "$@""#, stage.ns.path("calls")));
    let renders = |chart: &Chart| {
        stage.ns.file("calls", "");
        stage.command("apply", chart, json!({})).env("HELM_BIN", &helm).ok();
        read(&stage.ns, "calls").lines().filter(|verb| *verb != "version").count()
    };
    let inner = config_map("inner", "\n  text: |\n    key\n  last: \"\"");
    assert_eq!(renders(&Chart::empty("demo").template("inner", inner)), 1);
    assert_eq!(renders(&Chart::empty("demo").template("last", with_block("last", "key"))), 2);
}

#[test]
fn a_program_that_edits_a_final_block_is_given_all_of_it_and_makes_one_revision() {
    let stage = Stage::alone(Helm::V4);
    let chart = Chart::empty("demo").template("last", with_block("last", "before"));
    let spec = json!({"postRenderers": [{"exec": {"command": ["sed", "s/before/after/"]}}]});
    stage.apply(&chart, spec.clone(), 0, "Installed");
    assert_eq!(text(&stage, "last"), "after\n");
    stage.apply(&chart, spec, 0, "Unchanged");
}

#[test]
fn a_cut_release_stays_until_it_is_forced_and_a_forced_plan_finds_it() {
    let stage = Stage::alone(Helm::V4);
    let chart = Chart::empty("demo").template("last", with_block("last", "key"));
    let run = |verb, flags: &[&str]| stage.command(verb, &chart, json!({})).args(flags).run();
    run("apply", &[]).reports(0, "Installed");
    assert!(changes(&run("plan", &["--force"]).reports(0, "Planned")).is_empty());

    let cut = |body: &mut Value| body["manifest"] = config_map("last", "{text: key}").into();
    stage.ns.apply(stage.ns.edited_record(APP, 1, cut));
    stage.ns.patch("configmaps", "last", json!({"data": {"text": "key"}}));
    run("apply", &[]).reports(0, "Unchanged");
    assert_eq!(changes(&run("plan", &["--force"]).reports(0, "Planned")), ["update ConfigMap"]);
    run("apply", &["--force"]).reports(0, "Upgraded");
    assert_eq!(text(&stage, "last"), "key\n");
    run("check", &[]).exits(0);
}
