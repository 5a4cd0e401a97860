//! Canaries: no secret reaches a log, a report, an Event, a status or a Job.

use base64::prelude::*;
use helm_job_tests::*;
use serde_json::json;

use super::{fixtures::*, stage::*};

every_way!(no_secret_is_shown_even_when_others_quote_it);
alone!(
    no_layout_of_helms_shows_a_secret,
    a_plan_masks_the_secrets_of_every_revision_in_effect,
    a_script_cannot_print_the_releases_own_secrets,
    a_diff_masks_what_depends_on_a_secret_and_shows_the_rest,
    a_plan_names_what_goes_with_a_dropped_subchart,
    pre_install_cannot_print_a_secret_of_a_chart_that_does_not_render_yet,
    while_helm_runs_no_secret_is_in_argv_or_in_a_file_that_others_can_read,
);

const FROM_SECRET: &str = "canary \"one\" <&>";
const RENDERED: &str = "canary-two";
const PASSWORD: &str = "canary-three";

fn no_secret_is_shown_even_when_others_quote_it(stage: &Stage) {
    stage.ns.apply(secret("values", json!({"values.yaml": json!({"token": FROM_SECRET}).to_string(), "broken": format!("a: {PASSWORD}: b")})));
    stage.ns.apply(secret("login", json!({"username": "user", "password": PASSWORD})));
    stage
        .server
        .require_authorization(&format!("Basic {}", BASE64_STANDARD.encode(format!("user:{PASSWORD}"))));
    let base =
        json!({"chart": {"secretRef": {"name": "login"}}, "valuesFrom": [{"secretRef": {"name": "values"}}]});
    let rendered =
        format!("apiVersion: v1\nkind: Secret\nmetadata:\n  name: own\nstringData: {{key: {RENDERED}}}\n");
    let chart = |template: &str| Chart::empty("demo").template("own", &rendered).template("leak", template);
    let print_secrets = "for name in own login; do kubectl -n $RELEASE_NAMESPACE get secret $name -o json | grep -E '\"(key|password)\": '; done; false";
    let mut shown = String::new();
    for (template, spec, code, reason, expected) in [
        (
            "",
            json!({"valuesFrom": [{"secretRef": {"name": "values", "key": "broken"}}]}),
            2,
            "InvalidSpec",
            "key `broken`:1",
        ),
        (
            "{{ fail (printf `%s %q %s %s` .Values.token .Values.token (toJson .Values.token) (b64enc .Values.token)) }}",
            json!({}),
            2,
            "RenderFailed",
            "*** \"***\" \"***\" ***",
        ),
        (&config_map("{{ quote .Values.token }}", "{}"), json!({}), 1, "ApplyFailed", "***"),
        (
            "",
            json!({"postRenderers": [{"exec": {"command": ["sh", "-c", "cat >&2; false"]}}]}),
            1,
            "PostRenderFailed",
            "***",
        ),
        (
            &as_hook(&pod("leak", &busybox(), &format!("echo {RENDERED}; false")), "post-install"),
            json!({}),
            1,
            "HookFailed",
            "| ***",
        ),
        ("", json!({"postInstall": print_secrets}), 1, "ScriptFailed", r#""password": "***""#),
    ] {
        let message = stage.apply(&chart(template), merged(base.clone(), spec), code, reason);
        assert_contains!(message, expected);
        shown += &(message + &stage.log());
        // Alone, it does not hold the operator, whose CRDs another test may have removed.
        let kinds = if stage.in_job { "helmcharts,jobs,events" } else { "jobs,events" };
        shown += &stage.ns.kubectl(&["get", kinds, "-o", "json"]).ok();
    }
    for canary in ["canary".into(), BASE64_STANDARD.encode("canary")] {
        let leaks: Vec<_> = shown.lines().filter(|line| line.contains(&canary)).collect();
        assert!(leaks.is_empty(), "{leaks:#?}");
    }
}

#[test]
fn what_the_pod_is_given_and_what_a_deleted_secret_gave_stay_secret() {
    let _operator = shared_operator();
    let stage = Stage::new(Way { helm: Helm::V4, in_job: true });
    stage.ns.apply(secret("pod", json!({"variable": "canary-one"})));
    stage.ns.apply(secret("files", json!({"file": "canary-two"})));
    stage.ns.apply(secret("values", json!({"values.yaml": "greeting: canary-three"})));
    let spec = json!({
        "valuesFrom": [{"secretRef": {"name": "values"}}],
        "jobVars": {
            "env": [{"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "pod", "key": "variable"}}}],
            "files": [{"secretRef": {"name": "files"}}],
        },
        "postInstall": "echo given $TOKEN $(</files/file)",
        "preUninstall": "echo stored $(kubectl get configmap app -o jsonpath={.data.greeting}); false",
    });
    stage.apply(&Chart::settings("demo"), spec, 0, "Installed");
    assert_contains!(stage.log(), "given *** ***");
    stage.ns.delete("helmcharts", APP);
    stage.ns.delete("secrets", "values");
    assert_contains!(ready_message(&stage.ns.await_reason(APP, "ScriptFailed")), "stored ***");
}

fn from_secret(stage: &Stage, password: &str) -> serde_json::Value {
    stage.ns.apply(secret("password", json!({"p": password})));
    json!({"valuesFrom": [{"secretRef": {"name": "password", "key": "p"}, "targetPath": "greeting"}]})
}

fn no_layout_of_helms_shows_a_secret(stage: &Stage) {
    let words = "ZQ's  \"ZQ\" \\ZQ <ZQ&> ".repeat(12);
    let layouts = [
        "toYaml",
        "toYamlPretty",
        "toJson",
        "toRawJson",
        "toPrettyJson",
        "toToml",
        "toYaml | nindent 8",
        "toYaml | quote",
        "toYaml | toJson | toYaml",
        "toJson | toJson | squote",
        "toJson | b64enc",
        "toYaml | b64enc",
    ];
    let printed =
        layouts.map(|layout| format!("(dict `deep` (dict `er` .Values) | {layout}) \"\\n\"")).join(" ");
    let failing = Chart::empty("demo").template("leak", format!("{{{{ fail (print {printed}) }}}}"));
    let quiet = Chart::empty("demo")
        .template("leak", config_map("leak", &format!("{{a: {{{{ print {printed} | toJson }}}} }}")));
    for password in [
        format!("{words}ZQ"),
        format!("ZQ\u{1b}\t\u{a0}\u{85}\u{2028}🦀{words}ZQ"),
        format!("ZQ\n  ZQ \n{words}\n\nZQ\n"),
    ] {
        let spec = from_secret(stage, &password);
        let script = json!({"postInstall": "kubectl -n $RELEASE_NAMESPACE get configmap leak -o jsonpath={.data.a}; false"});
        for (verb, chart, spec) in [
            ("apply", &failing, spec.clone()),
            ("plan", &quiet, spec.clone()),
            ("apply", &quiet, merged(spec, script)),
        ] {
            let output = stage.command(verb, chart, spec).run();
            let shown = output.stdout + &output.stderr;
            // `ZQ` at each of its three offsets in base64.
            assert!(
                shown.contains("***") && ["ZQ", "WlE", "pRJ", "aUS"].iter().all(|part| !shown.contains(part)),
                "{shown}"
            );
        }
    }
}

fn a_plan_masks_the_secrets_of_every_revision_in_effect(stage: &Stage) {
    let chart = Chart::settings("demo");
    let with = |spec, tag: &str| merged(spec, json!({"helmValues": {"tag": tag}}));
    stage.apply(&chart, with(from_secret(stage, "canary-live"), "old-tag"), 0, "Installed");
    let failing = chart.clone().template("hook", as_hook(&config_map("Invalid_Name", "{}"), "pre-upgrade"));
    let rotated = from_secret(stage, "canary-failed");
    stage.apply(&failing, with(rotated.clone(), "old-tag"), 1, "HookFailed");

    let plan = stage.command("plan", &chart, with(rotated, "new-tag")).ok();
    assert!(!plan.contains("canary") && plan.contains("old-tag"), "{plan}");
    let inline = stage.command("plan", &chart, json!({"helmValues": {"greeting": "from-a-vault"}})).ok();
    assert!(!inline.contains("canary") && inline.contains("from-a-vault"), "{inline}");
}

fn a_diff_masks_what_depends_on_a_secret_and_shows_the_rest(stage: &Stage) {
    let chart = |more: &str| {
        let data = "\n  url: pg://app:{{ urlquery .Values.greeting }}@db\n  cut: {{ trunc 4 .Values.greeting }}\n  \
                    found: x-{{ (lookup `v1` `Secret` .Release.Namespace `found`).data.p | b64dec | upper }}\n  \
                    seen: {{ (lookup `v1` `ConfigMap` .Release.Namespace `seen`).data.p }}\n  tag: {{ .Values.tag }}\n  \
                    kept: {{ dig `data` `kept` (urlquery .Values.greeting) (lookup `v1` `ConfigMap` .Release.Namespace `app`) }}\n  \
                    first: '{{ if .Release.IsInstall }}{{ trunc 5 .Values.greeting }}{{ end }}'";
        Chart::empty("demo").template("app", config_map("app", data) + more)
    };
    let store = |age: &str| {
        stage.ns.apply(secret("found", json!({"p": format!("zq-{age}")})));
        stage.ns.apply(config_map("seen", &format!("{{p: seen-{age}}}")));
        merged(
            from_secret(stage, &format!("ZQ{age}*@1")),
            json!({"helmValues": {"tag": format!("tag-{age}")}}),
        )
    };
    stage.apply(&chart(""), store("old"), 0, "Installed");
    let spec = store("new");
    let readable = ["-  tag: tag-old", "+  tag: tag-new", "+  seen: seen-new", "pg://app:***@db", "x-***"];
    for (more, expected) in [
        ("", &readable[..]),
        ("{{ if not (hasPrefix `ZQ` .Values.greeting) }}{{ fail `no` }}{{ end }}", &readable),
        ("{{ $_ := index (splitList `@` .Values.greeting) 1 }}", &readable[..3]),
        ("{{ $_ := index (splitList `Q` .Values.greeting) 1 }}", &readable[..1]),
    ] {
        let plan = stage.command("plan", &chart(more), spec.clone()).ok();
        assert!(!plan.contains("ZQ") && expected.iter().all(|line| plan.contains(line)), "{more}: {plan}");
    }
    let invalid = "\n---\n".to_owned()
        + &config_map("x{{ (lookup `v1` `Secret` .Release.Namespace `found`).data.p | b64dec }}_", "{}");
    let refusal = stage.command("plan", &chart(&invalid), spec).run().exits(1).stderr;
    assert!(refusal.contains("x***_") && !refusal.contains("zq-"), "{refusal}");
    let without = Chart::empty("demo").template("other", config_map("other", "{}"));
    let plan = stage.command("plan", &without, json!({})).ok();
    assert!(!plan.contains("ZQ") && plan.contains("-  tag: tag-old"), "{plan}");
}

/// A folder has no earlier version to render again.
fn a_plan_names_what_goes_with_a_dropped_subchart(stage: &Stage) {
    let (chart, spec) = (Chart::settings("demo"), from_secret(stage, "canary"));
    let cache = Chart::empty("cache")
        .template("primary", config_map("{{ .Release.Name }}-cache-primary", "{}"))
        .template("backup", as_hook(&config_map("app-cache-backup", "{}"), "pre-delete"))
        .template("named", config_map("{{ .Values.global.name }}", "{}"));
    stage.ns.apply(secret("name", json!({"p": "cache-canaryname"})));
    let named = json!({"secretRef": {"name": "name", "key": "p"}, "targetPath": "global.name"});
    let values = json!({"valuesFrom": [spec["valuesFrom"][0], named]});
    let run = |verb, chart: &Chart| {
        let source = json!({"chart": {"url": chart.folder(&stage.ns)}});
        let manifest = helm_chart(APP, merged(values.clone(), source));
        let file = stage.ns.file("app.json", manifest.to_string());
        stage.ns.job_runner(stage.helm, &[verb, "-f", &file]).ok()
    };
    run("apply", &chart.clone().subchart(&cache));
    let plan = run("plan", &chart.version("2.0.0"));
    assert_contains!(plan, "2 to delete", "ConfigMap app-cache-primary", "ConfigMap app-cache-backup");
    assert!(!plan.contains("canary"), "{plan}");
}

fn pre_install_cannot_print_a_secret_of_a_chart_that_does_not_render_yet(stage: &Stage) {
    let own =
        "apiVersion: v1\nkind: Secret\nmetadata: {name: own}\nstringData: {a: '{{ .Values.password }}'}\n";
    let chart = Chart::empty("demo").template("own", own).template("later", "{{ index (list) 1 }}");
    let spec = json!({"helmValues": {"password": "canary-new", "plain": "readable"}, "preInstall": "echo canary-new readable >&2; false"});
    assert_contains!(stage.apply(&chart, spec, 1, "ScriptFailed"), "*** readable");
}

fn a_script_cannot_print_the_releases_own_secrets(stage: &Stage) {
    let own = |name: &str| {
        format!(
            "apiVersion: v1\nkind: Secret\nmetadata:\n  name: {name}\nstringData: {{a: canary{{{{ randAlpha 9 }}}} }}\n"
        )
    };
    let chart = Chart::empty("demo")
        .template("own", own("own"))
        .template("hook", as_hook(&own("hook"), "pre-install"));
    let print = "kubectl -n $RELEASE_NAMESPACE get secret own hook -o go-template='{{ range .items }}{{ range .data }}{{ base64decode . }},{{ end }}{{ end }}'";
    stage.apply(&chart, json!({"postInstall": print}), 0, "Installed");
    assert_contains!(stage.log(), "postInstall: ***,***,");
    stage.ns.patch("secrets", "own", json!({"stringData": {"b": "canary-by-hand"}}));
    let message = stage.apply(&chart, json!({"preInstall": format!("{print}; false")}), 1, "ScriptFailed");
    assert_contains!(message, "***,***,***,");
}

fn while_helm_runs_no_secret_is_in_argv_or_in_a_file_that_others_can_read(stage: &Stage) {
    let [password, login] = ["value", "login"].map(|kind| format!("canary-{kind}-{}", stage.ns.name));
    stage.ns.apply(secret("login", json!({"username": "user", "password": login})));
    stage.server.require_authorization(&format!("Basic {}", BASE64_STANDARD.encode(format!("user:{login}"))));
    // Helm waits for its post-renderer.
    let gate = Gate::new(&stage.ns);
    let held = json!({"chart": {"secretRef": {"name": "login"}}, "postRenderers": [{"exec": {"command": ["sh", "-c", format!("{}; cat", gate.script())]}}]});
    let temporary = stage.ns.path("tmp");
    std::fs::create_dir(&temporary).unwrap();
    let spec = merged(from_secret(stage, &password), held);
    let running = stage.command("apply", &Chart::settings("demo"), spec).env("TMPDIR", &temporary).spawn();
    gate.await_run();

    let processes = std::fs::read_dir("/proc").unwrap().flatten();
    let given = processes
        .flat_map(|process| ["cmdline", "environ"].map(|file| std::fs::read(process.path().join(file))));
    let given: Vec<_> =
        given.flatten().map(|bytes| String::from_utf8_lossy(&bytes).replace('\0', " ")).collect();
    let helm = format!("{} install {APP} --namespace {}", stage.helm.program(), stage.ns.name);
    assert!(given.iter().any(|text| text.starts_with(&helm)), "helm is not running");
    assert!(given.iter().all(|text| !text.contains(&password) && !text.contains(&login)));

    let holders = cmd("grep", &["-rlf", &stage.ns.file("pattern", &password), &temporary]).ok();
    assert_eq!(cmd("stat", &["--format=%a", holders.trim()]).ok(), "600\n");
    assert_eq!(cmd("find", &[&temporary, "-mindepth", "1", "-maxdepth", "1", "-perm", "/077"]).ok(), "");
    gate.open();
    running.wait().reports(0, "Installed");
}
