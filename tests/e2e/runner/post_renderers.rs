//! Patches and programs between helm's render and its apply.

use helm_job_tests::*;
use proptest::{collection::vec, prelude::*, strategy::ValueTree, test_runner::TestRunner};
use serde_json::{Value, json};

use super::{fixtures::*, stage::*};

every_way!(patches_and_programs_run_in_order);
on_both_helms!(
    a_failing_or_silent_program_changes_nothing,
    a_program_is_judged_by_what_it_changes,
    a_chart_that_renders_nothing_installs,
    every_other_value_arrives_as_from_plain_helm,
);

fn patches_and_programs_run_in_order(stage: &Stage) {
    let twin = annotated(
        &config_map(APP, "{greeting: hook}"),
        "helm.sh/hook: pre-install, helm.sh/hook-delete-policy: hook-succeeded",
    );
    let chart = Chart::settings("demo").template("twin", twin);
    let edit = "sed s/patched/patched-then-edited/";
    stage.ns.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "tools"}, "data": {"edit": format!("#!/bin/sh\n{edit}")}}));
    let program = if stage.in_job { "/files/edit".into() } else { script(&stage.ns, "edit", edit) };
    let json_patch = "- {op: add, path: /data/added, value: 'no'}";
    let patches = json!([{"patch": config_map(APP, "{greeting: patched}")}, {"target": {"kind": "ConfigMap"}, "patch": json_patch}]);
    let renderers = json!([{"patches": patches}, {"exec": {"command": [program]}}]);
    stage.apply(
        &chart,
        json!({"postRenderers": renderers, "jobVars": {"files": [{"configMapRef": {"name": "tools"}}]}}),
        0,
        "Installed",
    );
    assert_eq!([stage.setting("greeting"), stage.setting("added")], ["patched-then-edited", "no"]);
}

fn a_failing_or_silent_program_changes_nothing(helm: Helm) {
    let stage = Stage::alone(helm);
    let kind = Widgets::new(&stage.ns, "a");
    stage.apply(&Chart::settings("demo"), json!({}), 0, "Installed");
    let chart = Chart::settings("demo").file("crds/w.yaml", kind.crd_yaml(&["a"]));
    for (body, timeout, expected) in [
        ("exit 3", "1m", "exited with code 3"),
        ("sleep 1000", "3s", "did not finish within 3s"),
        ("cat; sleep 1000 &", "3s", "a process in the background that holds its stdout open"),
        ("cat; sleep 1000 & exit 3", "3s", "exited with code 3"),
        ("true", "1m", "printed no manifests"),
        ("printf '# a comment\\n---\\n'", "1m", "printed no manifests"),
        ("echo 'a: b: c'", "1m", "invalid YAML"),
        ("echo 'status: fine'", "1m", "no apiVersion"),
    ] {
        let spec = json!({"timeout": timeout, "postRenderers": [{"exec": {"command": ["sh", "-c", format!("echo policy says no >&2; {body}")]}}]});
        assert_contains!(stage.refuses(&chart, spec, 1, "PostRenderFailed"), expected, "policy says no");
    }
    let missing = json!({"postRenderers": [{"exec": {"command": ["no-such-program"]}}]});
    assert_contains!(
        stage.refuses(&chart, missing, 1, "PostRenderFailed"),
        "no-such-program",
        "jobVars.image"
    );
    let unmatched = json!({"postRenderers": [{"patches": [{"patch": config_map("absent", "{}")}]}]});
    assert_contains!(stage.refuses(&chart, unmatched, 1, "PostRenderFailed"), "kustomize", "absent");
    assert!(kind.live().is_none());
}

#[test]
fn a_programs_output_is_read_to_its_end() {
    let stage = Stage::alone(Helm::V4);
    let late = stage.ns.file("late.yaml", format!("\n---\n{}", config_map("late", "{}")));
    // The first prints long after the program has exited. The second holds only stderr, and is not waited for.
    let body = format!("cat; (sleep 1; cat {late}) & sleep 1000 >/dev/null &");
    let spec = json!({"postRenderers": [{"exec": {"command": ["sh", "-c", body]}}]});
    stage.apply(&Chart::settings("demo"), spec, 0, "Installed");
    assert!(stage.ns.get("configmaps", "late").is_some());
}

fn a_program_is_judged_by_what_it_changes(helm: Helm) {
    let stage = Stage::alone(helm);
    let chart = Chart::settings("demo")
        .with_deployment()
        .template("random", config_map("random", "{key: 'x{{ randAlpha 9 }}' }"))
        .folder(&stage.ns);
    let wrapper = script(
        &stage.ns,
        "wrapper",
        &format!("exec job-runner post-render --image-lock {}", stage.ns.path("lock.yml")),
    );
    let apply = |digit: &str, reason| {
        let image = format!("mirror.example/web@sha256:{}", digit.repeat(64));
        stage.ns.file("lock.yml", images_lock(&[(&busybox(), &image)]));
        stage
            .ns
            .job_runner(
                helm,
                &["apply", APP, &chart, "--post-renderer", &wrapper, "--wait=false", "-o", "json"],
            )
            .run()
            .reports(0, reason);
        assert_eq!(image_of(&stage.ns.object("deployments", "web")), image);
    };
    apply("1", "Installed");
    apply("1", "Unchanged");
    apply("2", "Upgraded");
}

fn a_chart_that_renders_nothing_installs(helm: Helm) {
    let stage = Stage::alone(helm);
    let renderers = json!([{"exec": {"command": ["cat"]}}, {"imageLock": {"inline": images_lock(&[])}}]);
    stage.apply(
        &Chart::empty("demo").template("blank", "# nothing here"),
        json!({"postRenderers": renderers}),
        0,
        "Installed",
    );
    assert_eq!(stage.revisions(), ["deployed"]);
}

/// A YAML node as a chart might spell it, for a key at an indentation of four.
fn spelling() -> impl Strategy<Value = String> {
    let scalars = "(yes|No|on|OFF|y|n|0755|0o17|089|0x1F|1_000|1e3|1\\.10|-\\.5|\\+1|1:30|2001-01-01|9007199254740993|\
                   '0755'|\"no\"|!!str 1|a#b|a b|\"\\\\u0085\\\\t\"|'it''s'|é🦀|\\$\\(x\\)|\\*anchor|\\[on, \\*anchor\\]|\\{on: 1, <<: \\*map\\}|\\{\\}|\\[\\])";
    let block = ("[|>][-+]?", "[a-c]{1,3}", vec("( {0,2}[a#:-]{1,3}( a)?)?", 0..4)).prop_map(
        |(header, first, rest)| {
            [first].iter().chain(&rest).fold(header, |text, line| format!("{text}\n      {line}"))
        },
    );
    prop_oneof![2 => scalars.boxed(), 1 => block.boxed()]
}

/// A block that ends a document, for a key at an indentation of two, with what a template may leave after it.
fn final_block() -> impl Strategy<Value = String> {
    let first = r"([a-c]{1,3}|é🦀|\{\{ randNumeric 9 \}\})";
    let line = "( {0,2}[a#:-]{1,3}( a| )?)?";
    let tail = "(|\n|\n\n|\n\n\n|\n  |\n      \n|\n# comment\n)";
    ("[|>][-+]?", first, vec(line, 0..3), tail).prop_map(|(header, first, rest, tail)| {
        [first].iter().chain(&rest).fold(header, |text, line| format!("{text}\n    {line}")) + &tail
    })
}

const WIDGETS: usize = 48;

/// Objects, hooks and items of Lists, at the end of a file and before a separator.
fn spelled_widgets(kind: &Widgets) -> Vec<String> {
    let mut seeded = TestRunner::deterministic();
    let widget = |number: usize| {
        let (values, last) = (vec(spelling(), 6), final_block()).new_tree(&mut seeded).unwrap().current();
        let values: String =
            values.iter().enumerate().map(|(index, value)| format!("    k{index}: {value}\n")).collect();
        let image = if number.is_multiple_of(2) { "web:1" } else { "none" };
        let spec = format!(
            "\n  first: [&anchor 010, &map {{m: off}}]\n  notes: *notes\n  image: {image}\n  values:\n{values}  last: LAST"
        );
        let is_hook = number > 10 && number % 4 == 1;
        let notes = if is_hook { "helm.sh/hook: 'post-install,post-upgrade'" } else { "a: b" };
        let widget = kind
            .widget(&format!("w{number}"), &spec)
            .replace("metadata:\n", &format!("metadata:\n  annotations: &notes {{ {notes} }}\n"))
            .replace("LAST\n", &last);
        match number % 8 {
            2 | 4 => format!("apiVersion: v1\nkind: List\nitems:\n- {}", widget.replace('\n', "\n  ")),
            _ => widget,
        }
    };
    (0..WIDGETS).map(widget).collect()
}

/// With each generated digit as a zero.
fn spec_of(widget: &Value) -> Value {
    let mut spec = widget["spec"].clone();
    spec["last"] = spec["last"].as_str().unwrap().replace(|it: char| it.is_ascii_digit(), "0").into();
    spec
}

fn every_other_value_arrives_as_from_plain_helm(helm: Helm) {
    let (stage, plain) = (Stage::alone(helm), Namespace::restricted());
    let kind = Widgets::new(&stage.ns, "a");
    let mut crd = kind.crd(&[]);
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"] =
        json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let documents = spelled_widgets(&kind);
    let mut chart = Chart::empty("demo").file("crds/w.json", crd.to_string());
    for (index, file) in documents.chunks(3).enumerate() {
        chart = chart.template(&format!("t{index}"), file.join("\n---\n"));
    }
    let pinned = format!("mirror.example/web@sha256:{}", "1".repeat(64));
    let patch = json!({"target": {"name": "w[0-9]"}, "patch": "- {op: add, path: /spec/patched, value: 1}"});
    let renderers =
        json!([{"imageLock": {"inline": images_lock(&[("web:1", &pinned)])}}, {"patches": [patch]}]);
    let compare = |is_post_rendered: bool| {
        let (ours, theirs) = (stage.ns.list(&kind.resource()), plain.list(&kind.resource()));
        assert_eq!((ours.len(), theirs.len()), (WIDGETS, WIDGETS));
        for (ours, theirs) in ours.iter().zip(&theirs) {
            let name = theirs["metadata"]["name"].as_str().unwrap();
            let mut expected = spec_of(theirs);
            if is_post_rendered && expected["image"] == "web:1" {
                expected["image"] = pinned.as_str().into();
            }
            if is_post_rendered && name.len() == 2 {
                expected["patched"] = 1.into();
            }
            assert_eq!(spec_of(ours), expected, "{:?}", documents[name[1..].parse::<usize>().unwrap()]);
        }
    };

    // The chart's kind is served only for the second run.
    stage.apply(&chart, json!({"wait": false, "postRenderers": renderers}), 0, "Installed");
    plain.helm(helm, &["install", APP, &chart.folder(&plain), "--skip-crds"]).ok();
    compare(true);
    stage.apply(&chart, json!({"wait": false}), 0, "Upgraded");
    compare(false);
}
