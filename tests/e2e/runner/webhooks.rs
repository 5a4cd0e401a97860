//! A real webhook in a pod: failures that pass by themselves, and what it alters.

use base64::prelude::*;
use helm_job_tests::*;
use serde_json::json;

use super::{fixtures::*, stage::*};

alone!(
    a_chart_is_installed_in_one_run_though_its_own_webhook_must_come_up_first,
    a_quotas_conflict_does_not_fail_an_install,
    a_plan_shows_what_a_new_webhook_does_to_an_unchanged_object,
);

/// An operator's chart: a CRD, and a webhook for it whose certificate is new in each render.
fn operator(stage: &Stage, widgets: &Widgets, start: &str) -> Chart {
    let mut web =
        yaml(&deployment("webhook", &Helm::V4.runner_image(), &format!("{start} bash /tls/webhook.sh")));
    let pod = &mut web["spec"]["template"]["spec"];
    pod["volumes"] = json!([{"name": "tls", "secret": {"secretName": "webhook"}}]);
    pod["containers"][0]["volumeMounts"] = json!([{"name": "tls", "mountPath": "/tls"}]);
    pod["containers"][0]["readinessProbe"] = json!({"tcpSocket": {"port": 8443}, "periodSeconds": 1});
    let (name, group) = (&stage.ns.name, &widgets.group);
    let uid = &get_cluster_wide("namespaces", name).unwrap()["metadata"]["uid"];
    let certified = format!(
        r#"{{{{ $cert := genSelfSignedCert "w" nil (list "webhook.{name}.svc") 1 }}}}
apiVersion: v1
kind: Secret
metadata: {{name: webhook}}
data: {{tls.crt: {{{{ b64enc $cert.Cert }}}}, tls.key: {{{{ b64enc $cert.Key }}}}, webhook.sh: {{{{ .Files.Get "webhook.sh" | b64enc }}}} }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {{name: {name}, ownerReferences: [{{apiVersion: v1, kind: Namespace, name: {name}, uid: {uid}}}]}}
webhooks:
- name: admit.{group}
  clientConfig: {{service: {{namespace: {name}, name: webhook}}, caBundle: {{{{ b64enc $cert.Cert }}}} }}
  rules: [{{apiGroups: [{group}], apiVersions: [v1], resources: [widgets], operations: [CREATE]}}]
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: 5
"#
    );
    let service = "{apiVersion: v1, kind: Service, metadata: {name: webhook}, spec: {selector: {app: webhook}, ports: [{port: 443, targetPort: 8443}]}}";
    Chart::empty("operator")
        .file("webhook.sh", include_str!("webhook.sh"))
        .template("crd", widgets.crd_yaml(&["a"]))
        .template("certified", certified)
        .template("service", service)
        .template("deployment", web.to_string())
}

/// Helm makes PodTemplates between the two, which gives the API server time to learn of the webhook.
fn with_widget(operator: &Chart, widgets: &Widgets) -> Chart {
    let filler = "{{ range until 60 }}\n---\napiVersion: v1\nkind: PodTemplate\nmetadata:\n  name: t{{ . }}\n\
                  template: {spec: {containers: [{name: a, image: a}]} }\n{{ end }}";
    Chart::empty("demo")
        .subchart(operator)
        .template("filler", filler)
        .template("widget", widgets.widget("w", "{a: b}"))
}

fn is_admitted(stage: &Stage, widgets: &Widgets) -> bool {
    stage.ns.object(&widgets.resource(), "w")["metadata"]["labels"]["admitted"] == "yes"
}

fn a_chart_is_installed_in_one_run_though_its_own_webhook_must_come_up_first(stage: &Stage) {
    let widgets = Widgets::new(&stage.ns, "own");
    let chart = with_widget(&operator(stage, &widgets, ""), &widgets);
    let chart = chart.template("login", as_hook(GENERATED_LOGIN, "pre-install"));
    let once = config_map("once", "\n  text: |\n    first try");
    let once = format!(
        "{{{{ if not (lookup `v1` `ConfigMap` .Release.Namespace `once`) }}}}\n{once}---\n{{{{ end }}}}"
    );
    let token = |name| config_map(name, "{token: '{{ $token }}'}");
    let tokens = format!(
        "{{{{ $token := randAlpha 20 }}}}\n{}---\n{}",
        token("object"),
        as_hook(&token("late"), "post-install")
    );
    let chart = chart.template("once", once).template("tokens", tokens);
    stage.apply(&chart, json!({"timeout": "2m", "preInstall": "echo prepared"}), 0, "Installed");
    let password = stage.ns.object("secrets", "login")["data"]["password"].take();
    let password = String::from_utf8(BASE64_STANDARD.decode(password.as_str().unwrap()).unwrap()).unwrap();
    stage.ns.edited_record(APP, 1, |first_try| assert_contains!(first_try["hooks"].to_string(), &password));
    assert!(is_admitted(stage, &widgets));
    assert_eq!(stage.ns.object("configmaps", "once")["data"]["text"], "first try\n");
    assert_eq!(
        stage.ns.object("configmaps", "late")["data"],
        stage.ns.object("configmaps", "object")["data"]
    );
    assert_eq!(stage.log().matches("preInstall: prepared").count(), 1);
    assert_eq!(stage.revisions().last().unwrap(), "deployed");
    stage.apply(&chart, json!({"preInstall": "echo prepared"}), 0, "Unchanged");
}

#[test]
fn a_webhook_that_never_comes_up_is_given_up_at_the_timeout_and_anothers_is_not_waited_for() {
    let stage = Stage::alone(Helm::V4);
    let widgets = Widgets::new(&stage.ns, "down");
    let chart = with_widget(&operator(&stage, &widgets, "exit 1;"), &widgets);
    assert_contains!(stage.apply(&chart, json!({"timeout": "5s"}), 1, "NotReady"), "Deployment `webhook`");
    assert_eq!(stage.revisions(), ["failed"]);

    let other = Chart::empty("other").template("widget", widgets.widget("w", "{}"));
    let message = stage.apply(&other, json!({"release": {"name": "other"}}), 1, "ApplyFailed");
    assert_contains!(message, "failed calling webhook");
    assert!(stage.ns.list(&widgets.resource()).is_empty());
}

fn a_quotas_conflict_does_not_fail_an_install(stage: &Stage) {
    let widgets = Widgets::new(&stage.ns, "quota");
    stage.apply(
        &operator(stage, &widgets, "CONFLICT=yes"),
        json!({"release": {"name": "operator"}}),
        0,
        "Installed",
    );
    let widget = widgets.widget("w\n  labels: {a: b}", "{a: b}");
    wait_until("the webhook to answer", || {
        stage.ns.kubectl(&["create", "--dry-run=server", "-f", "-"]).stdin(&widget).run().code == 0
    });
    stage.apply(&Chart::empty("demo").template("widget", widget), json!({}), 0, "Installed");
    assert!(is_admitted(stage, &widgets));
    // Helm 3 may try again by itself.
    assert!(stage.helm == Helm::V3 || stage.log().contains("ResourceQuota"), "{}", stage.log());
}

fn a_plan_shows_what_a_new_webhook_does_to_an_unchanged_object(stage: &Stage) {
    let (ns, widgets) = (&stage.ns, Widgets::new(&stage.ns, "later"));
    stage.apply(&operator(stage, &widgets, ""), json!({"release": {"name": "operator"}}), 0, "Installed");
    let patch = json!([{"op": "replace", "path": "/webhooks/0/rules/0/operations", "value": ["UPDATE"]}]);
    ns.kubectl(&["patch", "mutatingwebhookconfiguration", &ns.name, "--type=json", "-p", &patch.to_string()])
        .ok();
    let widget = widgets.widget("w\n  labels: {a: b}", "{a: b}");
    wait_until("creations to pass the webhook by", || {
        let created =
            ns.kubectl(&["create", "--dry-run=server", "-o", "json", "-f", "-"]).stdin(&widget).run();
        created.code == 0 && !created.stdout.contains("admitted")
    });
    let chart = Chart::empty("demo").template("widget", widget);
    stage.apply(&chart, json!({}), 0, "Installed");
    wait_until("the webhook to answer", || {
        let path = collection(&widgets.resource(), Some(&ns.name)) + "/w?dryRun=All";
        let answer = request("PUT", &path, Some(&ns.object(&widgets.resource(), "w")));
        answer.is_ok_and(|stored| stored["metadata"]["labels"]["admitted"] == "yes")
    });

    let newer = chart.version("2.0.0");
    let plan = stage.command("plan", &newer, json!({})).run().reports(0, "Planned");
    assert_eq!(changes(&plan), ["update Widget"]);
    assert!(!is_admitted(stage, &widgets));
    stage.apply(&newer, json!({}), 0, "Upgraded");
    assert!(is_admitted(stage, &widgets));
}
