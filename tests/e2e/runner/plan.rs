//! `plan` and `template`.

use helm_job_tests::*;
use serde_json::{Value, json};

use super::{fixtures::*, stage::*};

on_both_helms!(
    a_plan_shows_masked_changes_and_writes_nothing,
    a_plan_checks_the_guards,
    a_plan_looks_up_and_asks_the_server_while_a_revision_is_unfinished,
    a_plan_that_cannot_render_yet_says_so_and_deletes_nothing,
    template_gives_the_final_manifests_without_a_cluster
);

fn a_plan_shows_masked_changes_and_writes_nothing(helm: Helm) {
    let stage = Stage::alone(helm);
    let kind = Widgets::new(&stage.ns, "a");
    let own_secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: own}\nstringData: {same: canary-same, key: 'canary-{{ .Chart.Version }}' }";
    let chart = |fields| {
        Chart::settings("demo").file("crds/w.yaml", kind.crd_yaml(fields)).template("own", own_secret)
    };
    let first = chart(&["a"])
        .template("w", kind.widget("w", "{}"))
        .template("hook", as_hook(&config_map("hook", "{}"), "pre-upgrade"));
    let spec = |greeting| json!({"valuesFrom": [{"secretRef": {"name": "values", "key": "token"}, "targetPath": "token"}], "helmValues": {"greeting": greeting}});
    stage.ns.apply(secret("values", json!({"token": "canary-old"})));
    let with_script = merged(spec("hello"), json!({"preInstall": "false"}));
    let plan = stage.command("plan", &first, with_script).args(&["--exit-code"]).run().reports(4, "Planned");
    assert_eq!(
        changes(&plan),
        ["create ConfigMap", "create CustomResourceDefinition", "create Secret", "create Widget"]
    );
    assert!(kind.live().is_none() && stage.snapshot().is_empty() && stage.ns.list("leases").is_empty());

    stage.apply(&first, spec("hello"), 0, "Installed");
    stage.command("plan", &first, spec("hello")).args(&["--exit-code"]).run().reports(0, "Unchanged");

    stage.ns.apply(secret("values", json!({"token": "canary-new"})));
    let (second, before) = (
        chart(&["a", "b"])
            .version("2.0.0")
            .template("hook", as_hook(&config_map("hook", "{}"), "pre-upgrade")),
        stage.snapshot(),
    );
    let plan = stage.command("plan", &second, spec("bonjour")).run().reports(0, "Planned");
    assert_eq!(
        changes(&plan),
        [
            "delete Widget",
            "update ConfigMap",
            "create ConfigMap",
            "update CustomResourceDefinition",
            "update Secret"
        ]
    );
    let show = |format| {
        stage
            .ns
            .job_runner(helm, &["plan", "-f", "-", "-o", format])
            .stdin(stage.manifest(&second, spec("bonjour")).to_string())
    };
    let (text, markdown) = (show("text").ok(), show("markdown").ok());
    assert_contains!(
        text,
        "-  greeting: hello\n",
        "+  greeting: bonjour",
        "+ v1.spec.b\n",
        "*** (new)",
        "demo 1.0.0 -> 2.0.0",
        "3 to update, 1 to delete"
    );
    assert!(text.find("delete Widget").unwrap() < text.find("update ConfigMap").unwrap(), "{text}");
    assert!(!text.contains(" b:\n"), "{text}");
    assert_contains!(show("text").args(&["--full"]).ok(), " b:\n");
    assert_contains!(
        markdown,
        "### upgrade release",
        "<details><summary>update Secret own</summary>",
        "```diff\n"
    );
    assert!(!format!("{text}{markdown}{plan}").contains("canary") && !text.contains('\u{1b}'), "{text}");
    assert_contains!(show("text").env("CLICOLOR_FORCE", "1").ok(), "\u{1b}[32m+  greeting");
    assert!(
        !stage.command("plan", &first, json!({})).ok().contains("canary"),
        "a value that is no longer read from its Secret"
    );
    assert_eq!((stage.snapshot(), kind.live_fields()), (before, vec!["a".into()]));
}

fn a_plan_looks_up_and_asks_the_server_while_a_revision_is_unfinished(helm: Helm) {
    let stage = Stage::alone(helm);
    let found = "(lookup `v1` `Secret` .Release.Namespace `login`)";
    let login = format!(
        "apiVersion: v1\nkind: Secret\nmetadata: {{name: login}}\n\
         data: {{password: {{{{ dig `data` `password` (randAlpha 20 | b64enc) {found} }}}} }}"
    );
    let fixed = config_map("fixed", "{greeting: '{{ .Values.greeting }}'}") + "\nimmutable: true";
    let chart = Chart::settings("demo").template("login", login).template("fixed", fixed);
    let spec = |greeting| json!({"recreate": [{"kind": "ConfigMap"}], "helmValues": {"greeting": greeting}});
    stage.apply(&chart, spec("hello"), 0, "Installed");
    let held = chart.clone().template("held", held_hook("held", "pre-upgrade"));
    let running = stage.command("apply", &held, spec("hello")).spawn();
    await_held_hook(&stage.ns, "held");

    let plan = stage.command("plan", &chart, spec("bonjour")).run().reports(0, "Planned");
    assert_contains!(plan["warnings"], "pending-upgrade");
    assert_eq!(changes(&plan), ["replace ConfigMap", "update ConfigMap"]);
    let_hook_go(&stage.ns, "held");
    running.wait().reports(0, "Upgraded");
}

fn a_plan_checks_the_guards(helm: Helm) {
    let stage = Stage::alone(helm);
    let kind = Widgets::new(&stage.ns, "a");
    kind.install(&stage.ns, &["used"]);
    stage.ns.apply(format!("{}---\n{}", kind.widget("w", "{used: x}"), config_map("taken", "{}")));
    let chart = Chart::settings("demo");
    let strict = json!({"postRenderers": [{"imageLock": {"inline": images_lock(&[])}}]});
    for (chart, spec, reason) in [
        (chart.clone().file("crds/w.yaml", kind.crd_yaml(&["other"])), json!({}), "UnsafeCRDChange"),
        (chart.clone().template("taken", config_map("taken", "{}")), json!({}), "OwnedByOther"),
        (chart.with_deployment(), strict, "ImageNotLocked"),
    ] {
        stage.command("plan", &chart, spec).run().reports(3, reason);
        assert!(stage.snapshot().is_empty() && kind.live_fields() == ["used"]);
    }
}

fn a_plan_that_cannot_render_yet_says_so_and_deletes_nothing(helm: Helm) {
    let stage = Stage::alone(helm);
    stage.ns.apply(config_map("site", "{region: eu}"));
    let data = "{region: '{{ (lookup `v1` `ConfigMap` .Release.Namespace `site`).data.region }}', \
        monitored: '{{ .Capabilities.APIVersions.Has `example.com/v1` }}'}";
    let chart = Chart::empty("demo").template("settings", config_map("app", data));
    stage.apply(&chart, json!({}), 0, "Installed");
    let kind = Widgets::new(&stage.ns, "a");
    let chart = chart.file("crds/widgets.yaml", kind.crd_yaml(&["a"]));
    let plan = stage.command("plan", &chart, json!({"postInstall": "true"})).run().reports(0, "Planned");
    assert_eq!(changes(&plan), ["create CustomResourceDefinition"]);
    // Helm 3 can look up without a dry run.
    let is_partial = plan["warnings"].to_string().contains("this plan leaves their objects out");
    assert_eq!(is_partial, matches!(helm, Helm::V4));
    assert_eq!(plan["sideEffects"][0]["name"], "postInstall");
}

fn template_gives_the_final_manifests_without_a_cluster(helm: Helm) {
    let stage = Stage::alone(helm);
    let kind = Widgets::new(&stage.ns, "a");
    let gated = format!(
        "{{{{ if .Capabilities.APIVersions.Has \"{}/v1\" }}}}\n{}{{{{ end }}}}",
        kind.group,
        kind.widget("w", "{image: 'web:1'}")
    );
    let chart = Chart::empty("demo")
        .template("crd", kind.crd_yaml(&["a"]))
        .template("gated", gated)
        .template("hook", as_hook(&job("j", "web:1", "true"), "pre-install"));
    let pinned = format!("mirror.example/web@sha256:{}", "1".repeat(64));
    let manifest = stage.manifest(
        &chart,
        json!({"postRenderers": [{"imageLock": {"inline": images_lock(&[("web:1", &pinned)])}}]}),
    );
    let output = stage
        .ns
        .job_runner(helm, &["template", "-f", "-"])
        .stdin(manifest.to_string())
        .env("KUBECONFIG", "absent")
        .ok();
    let documents: Vec<Value> = serde_saphyr::from_multiple(&output).unwrap();
    assert_eq!(documents[0]["metadata"]["annotations"]["helm.sh/resource-policy"], "keep");
    assert_eq!(
        (documents.len(), &documents[1]["spec"]["image"], image_of(&documents[2])),
        (3, &json!(pinned), pinned.as_str())
    );
}
