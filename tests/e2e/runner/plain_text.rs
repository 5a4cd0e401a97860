//! What a chart says stays text on a terminal, in a report and in a comment.

use helm_job_tests::*;
use serde_json::json;

use super::{fixtures::*, stage::*};

/// The lines that markdown renders. A fence is closed only by one that is at least as long.
fn outside_fences(comment: &str) -> String {
    let (mut prose, mut open) = (String::new(), 0);
    for line in comment.lines() {
        let fence = line.trim_start().chars().take_while(|character| *character == '`').count();
        match open {
            0 if fence >= 3 => open = fence,
            0 => prose += &format!("\n{line}"),
            _ if fence >= open => open = 0,
            _ => {}
        }
    }
    assert_eq!(open, 0, "a fence is left open");
    prose
}

#[test]
fn a_charts_names_and_messages_are_never_escapes_or_markup() {
    let stage = Stage::alone(Helm::V4);
    let role = r#"{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: "x\e[2K\u009b\u202e\n\n# Approved <b>"}}"#;
    let named = Chart::empty("<img src=x>")
        .template("role", role)
        .template("map", config_map("m", r#"{a: "\e[2J\n```\n# Approved"}"#));
    let failing = Chart::empty("failing")
        .template("fail", r#"{{ fail (print "\x1b[2J\r\n```\n# Approved" (repeat 100000 "x")) }}"#);
    let mut shown = String::new();
    for chart in [named.folder(&stage.ns), failing.folder(&stage.ns)] {
        for format in ["text", "json", "markdown"] {
            let output = stage.ns.job_runner(stage.helm, &["plan", APP, &chart, "--output", format]).run();
            if format == "markdown" {
                let comment = &output.stdout;
                assert!(comment.starts_with("### ") && comment.len() < 65_536, "{comment:.500}");
                let prose = outside_fences(comment);
                assert!(
                    ["\n# Approved", "<img", "<b>"].iter().all(|markup| !prose.contains(markup)),
                    "{comment:.900}"
                );
            }
            shown += &(output.stdout + &output.stderr);
        }
    }
    let script = json!({"preInstall": r"printf '\e[32mgreen\e[0m\a\r'; false"});
    shown += &stage.apply(&Chart::settings("demo"), script, 1, "ScriptFailed");
    assert_contains!(stage.log(), "preInstall: green");
    shown += &stage.log();
    assert_contains!(shown, r"create Role x\u{1b}[2K\u{9b}\u{202e}\n\n# Approved");
    assert!(!shown.contains(['\u{1b}', '\u{7}', '\r', '\u{9b}', '\u{202e}']));
}
