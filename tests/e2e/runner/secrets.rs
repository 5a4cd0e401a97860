//! Canaries: no secret reaches a log, a report, an Event, a status or a Job.

use base64::prelude::*;
use helm_job_tests::*;
use serde_json::json;

use super::{fixtures::*, stage::*};

every_way!(no_secret_is_shown_even_when_others_quote_it);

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
    let print_secrets = "for name in own login; do kubectl -n $RELEASE_NAMESPACE get secret $name -o json | grep -v last-applied; done; \
                         cat /proc/[0-9]*/cmdline 2>/dev/null | grep -ac 'canary-[t]hree' || echo none in argv; false";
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
        ("", json!({"postInstall": print_secrets}), 1, "ScriptFailed", "none in argv"),
    ] {
        let message = stage.apply(&chart(template), merged(base.clone(), spec), code, reason);
        assert_contains!(message, expected);
        shown += &(message + &stage.log());
        shown += &stage.ns.kubectl(&["get", "helmcharts,jobs,events", "-o", "json"]).ok();
    }
    for canary in ["canary".into(), BASE64_STANDARD.encode("canary")] {
        let leaks: Vec<_> =
            shown.lines().filter(|line| line.replace("canary-[t]hree", "").contains(&canary)).collect();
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
